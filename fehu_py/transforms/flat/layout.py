"""What each part of a flat vector's layout can do, and how numbers enter the vector."""

from abc import abstractmethod
from collections.abc import Callable, Set
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import ArgumentError, located
from fehu_py._core.numbers import (
    CAST,
    EXACT_INTEGERS,
    INT_RANGES,
    Array,
    DType,
    integers_as_floats,
    to_array,
)
from fehu_py.spaces.product import sized_tuple


class FlatLayout:
    """How one built-in space lies in `size` numbers. Making one allocates nothing of that size.

    `dtype` is the default for the vector, and None if the space has no leaves. Each method works
    from the offset `at`. The vector starts out as zeros, so a layout need not write those.
    """

    # False if `read` always makes new objects, so that the vector need not be copied for it.
    gives_views = True
    # The largest length, index or character code that the vector must hold.
    largest_code = 1
    # The dtypes of the arrays that lie in the vector as they are.
    box_dtypes: Set[DType] = frozenset()

    def __init__(self, size: int, dtype: DType | None) -> None:
        self.size = size
        self.dtype = dtype

    def encode(self, x: Any, dtype: DType) -> Array:
        """Return a new vector that holds one element."""
        out = np.zeros(self.size, dtype)
        self.write(x, out, 0)
        return out

    @abstractmethod
    def write(self, x: Any, out: Array, at: int) -> None:
        """Write one element into a vector."""

    @abstractmethod
    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        """Read one element from a vector."""

    @abstractmethod
    def write_bounds(self, low: Array, high: Array) -> None:
        """Fill in the bounds of this layout's own numbers."""

    @cached_property
    def prefers_float32(self) -> bool:
        """Whether reading is faster from a float32 vector, which its float Boxes can view."""
        return {dtype.itemsize for dtype in self.box_dtypes if dtype.kind == "f"} == {4}

    def encode_batch(self, batch: Any, n: int, dtype: DType) -> Array:
        """Return a new matrix that holds `n` elements."""
        out = np.zeros((n, self.size), dtype)
        self.write_batch(batch, out, 0)
        return out

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        """Write a batch into the rows of a matrix. Kinds of fixed size do it with no loop."""
        rows = sized_tuple(batch, len(out))
        located(range(len(out)), map(self.write, rows, out, repeat(at)))

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        """Read a batch from the rows of a matrix."""
        rows = located(range(len(flat)), (self.read(row, at, argmax) for row in flat))
        return tuple(rows)


def rounded_flags(scores: Array) -> Array:
    """Read a network's output as flags, each set from 0.5 up. NaN stays, to be refused."""
    return np.where(np.isnan(scores), scores, scores >= 0.5)


def largest_exact_integer(dtype: DType) -> int:
    """Return how far the integers from zero all fit a dtype."""
    return int(EXACT_INTEGERS[dtype]) if dtype.kind == "f" else INT_RANGES[dtype][1]


def widened_for(code: int, dtype: DType | None) -> DType:
    """Return `dtype`, or a wider one if a length or an index up to `code` needs that."""
    smallest = np.min_scalar_type(code)
    if dtype is None:
        return smallest
    return dtype if code <= largest_exact_integer(dtype) else np.result_type(dtype, smallest)


def require_codes_fit(layout: FlatLayout, dtype: DType) -> None:
    """Refuse a dtype that would change a length, an index or a character code."""
    if layout.largest_code > largest_exact_integer(dtype):
        raise ArgumentError(
            f"dtype {DTYPE_NAMES[dtype]} cannot hold this space's lengths, branch indices or "
            f"character codes, which reach {layout.largest_code}"
        )


def choose_conversion(source: DType, target: DType) -> Callable[[Array], Array] | None:
    """Return what makes a Box's numbers safe to assign to the vector. None if they always are."""
    if source.kind != "f" and target.kind == "f":
        may_round = INT_RANGES[source][1] > EXACT_INTEGERS[target]
        return partial(integers_as_floats, dtype=target) if may_round else None
    if np.can_cast(source, target):
        return None
    return lambda x: to_array(x, target, x.shape, CAST)
