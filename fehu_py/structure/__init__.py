"""The one door from operations into spaces. Nothing outside uses a space's private names.

- `view_of` shows any space as one of six shapes, for an operation to match on.
- `crossing_of` converts between a space's own elements and built-in ones.
- `leaves_of` walks the nested products of an element, and `columns_of` those of a batch.
- `admit` checks an element under a rule, and `plan` keeps what an operation has worked out.
"""

from fehu_py.spaces.base import rng_argument, space_argument
from fehu_py.spaces.crossing import Convert, by_branch, by_part, crossing_of, unchanged
from fehu_py.spaces.graph import admit_links
from fehu_py.spaces.leaves import columns_of, leaves_of
from fehu_py.spaces.numeric.clipping import saturate
from fehu_py.spaces.numeric.overshoot import rounding_margins
from fehu_py.spaces.stacking import admit_batch, batch_length, batched, batching_of, stack, unstack
from fehu_py.spaces.tuple import sized_tuple
from fehu_py.spaces.typed.annotations.generics import type_arguments
from fehu_py.spaces.view import Characters, Network, Numbers, Product, Repeat, Sum, View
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
    Admit,
    OutOfBounds,
    admitter_under,
    inherited_setting,
    out_of_bounds_argument,
    overshoots,
    passing,
    unbounded,
)

__all__ = [
    "GUARD_RULES",
    "Admit",
    "Characters",
    "Convert",
    "Network",
    "Numbers",
    "OutOfBounds",
    "Product",
    "Repeat",
    "Sum",
    "View",
    "admit",
    "admit_batch",
    "admit_links",
    "admitter",
    "admitter_under",
    "batch_length",
    "batched",
    "batching_of",
    "by_branch",
    "by_part",
    "columns_of",
    "crossing_of",
    "fresh",
    "inherited_setting",
    "leaves_of",
    "open_sides",
    "out_of_bounds_argument",
    "overshoots",
    "passing",
    "plan",
    "plans_of",
    "rng_argument",
    "rounding_margins",
    "saturate",
    "set_stream",
    "sized_tuple",
    "space_argument",
    "stack",
    "stream_of",
    "type_arguments",
    "unbounded",
    "unchanged",
    "unstack",
    "view_of",
]
