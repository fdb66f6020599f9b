"""The kinds whose numbers are categories: `Discrete`, `MultiDiscrete` and `MultiBinary`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, overload

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py import value
from fehu_py._core.arguments import DTYPES, Integer, dtype_argument
from fehu_py._core.errors import ArgumentError, ElementError, FehuError
from fehu_py._core.frozen_arrays import core_of, with_leading_axis
from fehu_py._core.numbers import (
    INTEGER_TYPES,
    MEMBER,
    Array,
    Policy,
    Shape,
    first_index,
    shape_of,
    to_int,
)
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Space, expect_variant
from fehu_py.spaces.box import Box
from fehu_py.spaces.numeric.clipping import out_of_bounds, saturate
from fehu_py.spaces.numeric.numbers import ArraySpace, Numbers, ScalarT
from fehu_py.spaces.numeric.sampling import (
    ArraySampler,
    Categories,
    blockwise_sampler,
    choose_sampler,
    nested_masks,
    part_draws,
    read_mask_array,
    read_weights,
)
from fehu_py.spec import DiscreteSpec, MultiBinarySpec, MultiDiscreteSpec
from fehu_py.spec.leaves import ShapeLike, bounds_of, own_shape, read_numbers
from fehu_py.value import Value

# Below this, single draws beat the fixed cost of an array.
_FEW_DRAWS = 6


class Discrete(Numbers[int, DiscreteSpec], is_kind=True):
    """The `n` integers from `start` on. They are categories; for a quantity see `Int`.

    Args:
        n: The number of members.
        start: The smallest member.
        dtype: The integer type of batches, flat vectors and messages.
        labels: A name for each member. They are part of the spec, and plain data uses them.

    >>> Discrete(3, start=-1).sample(mask=[1, 0, 0])
    -1
    """

    __slots__ = ("_first", "_last", "_n")

    python_type = int
    is_categorical = is_one_hot = True

    def __init__(
        self,
        n: Integer,
        *,
        start: Integer = 0,
        dtype: DTypeLike = np.int64,
        labels: Iterable[str] | None = None,
    ) -> None:
        super().__init__(DiscreteSpec(n, start, dtype, labels))

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._dtype, self._shape = self._spec.dtype, ()
        self._n, self._first = self._spec.n, self._spec.start
        self._last = self._first + self._n - 1

    @property
    def n(self) -> int:
        """The number of members."""
        return self._n

    @property
    def start(self) -> int:
        """The smallest member."""
        return self._first

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # An integer needs no conversion, and a miss needs no message.
        if type(x) is int:
            return self._first <= x <= self._last
        if type(type(x)) is type and type(x) in INTEGER_TYPES:  # A metaclass may not hash.
            return self._first <= int(x) <= self._last
        return super().contains(x)

    def _validate(self, x: Any, policy: Policy) -> int:
        number = x if type(x) is int else to_int(x, self._spec.dtype, policy)
        if self._first <= number <= self._last or policy.bounds == "ignore":
            return number
        is_below = number < self._first
        raise ElementError(out_of_bounds(number, self._first, self._last, is_below=is_below))

    def _sample(self, rng: Generator) -> int:
        return self._first + random_below(rng, self._n)

    @cached_property
    def _sampler(self) -> ArraySampler:
        return choose_sampler(*bounds_of(self._spec))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[int]:
        if n < _FEW_DRAWS:
            return super()._sample_many(rng, n)
        numbers: list[int] = self._sampler(rng, (n,)).tolist()
        return numbers

    def _masked(self, mask: Any, weighted: bool) -> Draw[int]:
        return Categories(mask, self._n, weighted, self._first).draw

    def _pack(self, x: int) -> Value:
        return value.Int(x)

    def _unpack(self, v: Value) -> int:
        return self._validate(expect_variant(v, value.Int).value, MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        edges = [self._first, self._last]
        if thorough:
            edges += [x for x in (0, self._first + 1, self._last - 1) if x in self]
        return [value.Int(edge) for edge in edges]

    def _near_miss_values(self) -> list[Value]:
        return [
            value.Int(self._first - 1),
            value.Int(self._last + 1),
            value.Float(float(self._first)),
        ]

    def _nearest(self, x: Any) -> int:
        number = x if type(x) is int else int(saturate(x, self.dtype, ()))
        return min(max(number, self._first), self._last)

    def _count_members(self) -> int:
        return self._n

    def _member_index(self, x: int) -> int:
        return x - self._first

    def _member_at(self, i: int) -> int:
        return self._first + i

    def _column_space(self, n: int) -> Space[Any]:
        nvec = with_leading_axis(np.array(self._n), n)
        return MultiDiscrete(nvec, start=self._first, dtype=self.dtype)


class MultiDiscrete(ArraySpace[MultiDiscreteSpec, ScalarT], is_kind=True):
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


class MultiBinary(ArraySpace[MultiBinarySpec, np.int8], is_kind=True):
    """Int8 arrays of zeros and ones, of size or shape `n`.

    In a mask, 0 and 1 fix an item and 2 leaves it free, so bools are refused as ambiguous. A
    probability is each item's chance of 1.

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
