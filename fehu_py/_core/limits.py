"""The sizes past which input is refused."""

from typing import Final

MAX_SPACE_DEPTH: Final = 32
MAX_VALUE_DEPTH: Final = 128

# The leaves of one annotation. A few classes that each use the next twice can describe billions.
MAX_ANNOTATION_LEAVES: Final = 2**16

# Also the longest Text or Sequence that a spec may ask for.
MAX_ITEMS: Final = 2**31

# NumPy arrays take 64 axes, but its flat iterator and broadcaster stop at 32.
MAX_AXES: Final = 32

# The size of a cardinality. Python would need many minutes for a number that is larger.
MAX_COUNT_BITS: Final = 2**27
