"""The one door from operations into spaces. Nothing outside uses a space's private names.

- `view_of` shows any space as one of six shapes, for an operation to match on.
- `crossing_of` converts between a space's own elements and built-in ones.
- `leaves_of` walks nested products, for an element or a batch.
- `admit` checks an element under a rule, and `plan` keeps what an operation has worked out.
"""

from fehu_py.spaces.base import rng_argument, space_argument
from fehu_py.spaces.crossing import Crossing, crossing_of
from fehu_py.spaces.graph import admit_links
from fehu_py.spaces.leaves import Leaves, leaves_of
from fehu_py.spaces.numeric.clipping import saturate
from fehu_py.spaces.numeric.overshoot import rounding_margins
from fehu_py.spaces.stacking import (
    Batching,
    admit_batch,
    batch_length,
    batched,
    batching_of,
    stack,
    unstack,
)
from fehu_py.spaces.tuple import sized_tuple
from fehu_py.spaces.typed.annotations import space_of
from fehu_py.spaces.typed.annotations.generics import type_arguments
from fehu_py.spaces.view import (
    Characters,
    Conversion,
    Network,
    Numbers,
    Product,
    RecordNotes,
    Repeat,
    Sum,
    View,
)
from fehu_py.structure.access import (
    admit,
    admitter,
    fresh,
    open_sides,
    plan,
    plans_of,
    set_stream,
    stream_of,
    view_of,
)
from fehu_py.structure.bounds import (
    GUARD_RULES,
    OutOfBounds,
    Overshoot,
    out_of_bounds_argument,
    overshoots,
    unbounded,
    unbounded_part,
)

__all__ = [
    "GUARD_RULES",
    "Batching",
    "Characters",
    "Conversion",
    "Crossing",
    "Leaves",
    "Network",
    "Numbers",
    "OutOfBounds",
    "Overshoot",
    "Product",
    "RecordNotes",
    "Repeat",
    "Sum",
    "View",
    "admit",
    "admit_batch",
    "admit_links",
    "admitter",
    "batch_length",
    "batched",
    "batching_of",
    "crossing_of",
    "fresh",
    "leaves_of",
    "open_sides",
    "out_of_bounds_argument",
    "overshoots",
    "plan",
    "plans_of",
    "rng_argument",
    "rounding_margins",
    "saturate",
    "set_stream",
    "sized_tuple",
    "space_argument",
    "space_of",
    "stack",
    "stream_of",
    "type_arguments",
    "unbounded",
    "unbounded_part",
    "unstack",
    "view_of",
]
