"""`MultiDiscrete`: integer arrays in which each item has its own number of categories."""

from __future__ import annotations

from itertools import repeat
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py._core.arguments import dtype_argument
from fehu_py._core.caching import cached_property
from fehu_py._core.errors import ArgumentError, FehuError
from fehu_py._core.frozen_arrays import core_of, with_leading_axis
from fehu_py._core.numbers import MEMBER, Array, Shape, first_index, shape_of
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Space
from fehu_py.spaces.numeric.array import ArraySpace, ScalarT
from fehu_py.spaces.numeric.masks import (
    Categories,
    blockwise_sampler,
    nested_masks,
    part_draws,
    read_weights,
)
from fehu_py.spec import MultiDiscreteSpec
from fehu_py.spec.bounds import own_shape, read_numbers


class MultiDiscrete(ArraySpace[MultiDiscreteSpec, ScalarT]):
    """Integer arrays in which each item takes one of `nvec` values, from `start` on.

    A mask is one array for each item, nested as `nvec` is; or one flat array of length
    `sum(nvec)`; or, if all sizes are `k`, an array of shape `(*shape, k)`.

    Args:
        nvec: How many values each item has. Its shape is that of an element.
        start: The first value, of all items or of each.
        dtype: The integer type of an element.

    >>> MultiDiscrete([3, 2]).sample(mask=[0, 0, 1, 1, 0])
    array([2, 0])
    >>> MultiDiscrete.from_ranges([[-1, 1], [0, 4]])
    MultiDiscrete([3, 5], start=[-1, 0])
    """

    __slots__ = ()

    is_categorical = is_one_hot = True

    @overload
    def __init__(
        self: MultiDiscrete[np.int64], nvec: ArrayLike, *, start: ArrayLike = 0
    ) -> None: ...
    @overload
    def __init__(
        self, nvec: ArrayLike, *, start: ArrayLike = 0, dtype: type[ScalarT] | np.dtype[ScalarT]
    ) -> None: ...
    @overload
    def __init__(
        self: MultiDiscrete[Any], nvec: ArrayLike, *, start: ArrayLike = 0, dtype: str | type[int]
    ) -> None: ...
    def __init__(
        self, nvec: ArrayLike, *, start: ArrayLike = 0, dtype: DTypeLike = np.int64
    ) -> None:
        super().__init__(MultiDiscreteSpec(nvec, start, dtype))

    @overload
    @staticmethod
    def from_ranges(ranges: ArrayLike) -> MultiDiscrete[np.int64]: ...
    @overload
    @staticmethod
    def from_ranges(ranges: ArrayLike, *, dtype: DTypeLike) -> MultiDiscrete[Any]: ...
    @staticmethod
    def from_ranges(ranges: ArrayLike, *, dtype: DTypeLike = np.int64) -> MultiDiscrete[Any]:
        """Make the space from one inclusive `[min, max]` pair for each item.

        Args:
            ranges: The pairs.
            dtype: The integer type of an element.
        """
        shape, dtype = own_shape("ranges", ranges), dtype_argument(dtype, integer=True)
        if not shape or len(shape) < 2 or shape[-1] != 2:
            raise ArgumentError("ranges must be a list of [min, max] pairs")
        pairs = read_numbers("ranges", ranges, dtype, shape, MEMBER)
        low, high = pairs[..., 0], pairs[..., 1]
        if (low > high).any():
            pair = pairs[first_index(low > high)].tolist()
            raise ArgumentError(f"ranges holds {pair}, whose min is above its max")
        nvec = high.astype(object) - low.astype(object) + 1
        return MultiDiscrete(nvec.tolist(), start=low, dtype=dtype)

    @property
    def nvec(self) -> NDArray[np.int64]:
        """The number of values of each item, read-only. It is uint64 if a size needs that."""
        return self._spec.nvec.view()

    @property
    def start(self) -> NDArray[ScalarT]:
        """The first value of each item, read-only."""
        return self.low

    def __getitem__(self, index: Any) -> Space[Any]:
        """Return the Discrete of one item, or the MultiDiscrete of a slice of them."""
        from fehu_py.spaces.discrete import Discrete  # Its batches are MultiDiscretes.

        nvec, start = self._spec.nvec[index], self._spec.start[index]
        kind: Any = MultiDiscrete if nvec.ndim else Discrete
        part: Space[Any] = kind(nvec, start=start, dtype=self._dtype)
        return part

    def __len__(self) -> int:
        return len(self._spec.nvec)

    def __bool__(self) -> bool:
        return True  # One with no axes has no length to ask for.

    @cached_property
    def _sizes_and_starts(self) -> tuple[list[int], list[int]]:
        return self._spec.nvec.ravel().tolist(), self._spec.start.ravel().tolist()

    def _masked(self, mask: Any, weighted: bool) -> Draw[Array]:
        try:
            return self._masked_in_any_form(mask, weighted)
        except FehuError as error:
            if error.path:  # It counts the items in flat order.
                error.path = tuple(map(int, np.unravel_index(int(error.path[0]), self._shape or 1)))
            raise

    def _masked_in_any_form(self, mask: Any, weighted: bool) -> Draw[Array]:
        if isinstance(mask, (tuple, list)) and mask and self._shape:
            if mask[0] is None or shape_of(mask[0]):
                return self._masked_by_item(mask, weighted)
        sizes = self._spec.nvec.ravel().astype(np.intp)
        shape: Shape = (sum(self._sizes_and_starts[0]),)
        if len(shape_of(mask)) > 1 and core_of(self._spec.nvec).size == 1:
            shape = (*self._shape, sizes.item(0))
        draw = blockwise_sampler(read_weights(mask, shape, weighted).ravel(), sizes, weighted)
        start = self._spec.start.ravel()
        return lambda rng: (draw(rng).astype(self._dtype) + start).reshape(self._shape)

    def _masked_by_item(self, mask: Any, weighted: bool) -> Draw[Array]:
        masks = [mask]
        for size in self._shape:
            masks = [x for row in masks for x in nested_masks(row, size, weighted, "one an item")]
        sizes, starts = self._sizes_and_starts
        draws = part_draws(
            range(len(masks)), map(_item_draw, masks, sizes, starts, repeat(weighted))
        )
        return lambda rng: np.array([draw(rng) for draw in draws], self._dtype).reshape(self._shape)

    def _column_space(self, n: int) -> Space[Any]:
        nvec, start = (with_leading_axis(x, n) for x in (self._spec.nvec, self._spec.start))
        return MultiDiscrete(nvec, start=start, dtype=self._dtype)


def _item_draw(mask: object, n: int, start: int, weighted: bool) -> Draw[int]:
    if mask is None:
        return lambda rng: start + random_below(rng, n)
    return Categories(mask, n, weighted, start).draw
