"""`MultiBinary`: arrays of zeros and ones."""

from typing import Any

import numpy as np

from fehu_py import value
from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ArgumentError
from fehu_py._core.numbers import Array, Shape
from fehu_py.spaces.base import Draw, Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.numeric.array import ArraySpace
from fehu_py.spaces.numeric.masks import read_mask_array, read_weights
from fehu_py.spec import MultiBinarySpec
from fehu_py.spec.leaves import ShapeLike
from fehu_py.value import Value


class MultiBinary(ArraySpace[MultiBinarySpec, np.int8]):
    """Int8 arrays of zeros and ones, of size or shape `n`.

    In a mask, 0 and 1 fix an item and 2 leaves it free. A probability is each item's chance of 1.

    Args:
        n: The number of items, or the shape of an element.

    >>> MultiBinary(3).sample(mask=[0, 1, 1])
    array([0, 1, 1], dtype=int8)
    """

    __slots__ = ()

    is_categorical = True

    def __init__(self, n: ShapeLike) -> None:
        super().__init__(MultiBinarySpec(n))

    @property
    def n(self) -> int | Shape:
        """The size if there is one axis, or else the shape."""
        return self._spec.n

    def _pack(self, x: Array) -> Value:
        return value.BoolArray(x.astype(bool))

    def _variant(self) -> type[value.BoolArray]:
        return value.BoolArray

    def _masked(self, mask: Any, weighted: bool) -> Draw[Array]:
        if weighted:
            chances = read_weights(mask, self._shape, weighted)
            if np.count_nonzero(chances > 1):
                raise ArgumentError(f"probability must be at most 1, got {chances.max()}")
            return lambda rng: np.asarray(rng.random(self._shape) < chances, np.int8)
        codes = read_mask_array(mask, DTYPES["int8"], self._shape, weighted)
        if codes is not mask and np.asarray(mask).dtype.kind == "b":
            raise ArgumentError(
                "a bool mask is ambiguous for MultiBinary: use 0 and 1 to fix an item, 2 to free it"
            )
        if codes.tobytes().translate(None, b"\0\1\2"):
            raise ArgumentError("mask must hold only 0, 1 and 2")
        # A random shift of 0 or 1 turns a 2 into 2 or 1; `| codes` keeps a 1. Then the low bit.
        return lambda rng: np.asarray((codes >> self._sample(rng) | codes) & _ONE)

    def _column_space(self, n: int) -> Space[Any]:
        if not n and not self._shape:
            return Box(0, 1, (0,), np.int8)  # There is no MultiBinary(0).
        return MultiBinary((n, *self._shape))


_ONE = np.ones((), np.int8)
