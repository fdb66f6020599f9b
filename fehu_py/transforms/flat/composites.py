"""The flat layouts of the composites, and the choice of a layout for any space."""

from collections.abc import Sequence as Items
from itertools import accumulate, count, repeat
from typing import Any, assert_never

import numpy as np

from fehu_py import spec as specs
from fehu_py._core.errors import ElementError, FehuError, UnsupportedSpaceError, located, under
from fehu_py._core.numbers import CAST, FIT, Array, DType
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.transforms.flat.layout import FlatLayout, widened_for
from fehu_py.transforms.flat.leaves import (
    DiscreteLayout,
    MultiDiscreteLayout,
    NumbersLayout,
    TextLayout,
)


def flat_layout_of(builtin: Space[Any]) -> FlatLayout:
    """Lay a tree of built-ins out. Raises `UnsupportedSpaceError` if its size has no bound."""
    spec = builtin.spec
    space: Any = builtin  # Its class follows from its spec's.
    match spec:
        case specs.BoxSpec() | specs.MultiBinarySpec():
            return NumbersLayout(space)
        case specs.DiscreteSpec():
            return DiscreteLayout(space)
        case specs.MultiDiscreteSpec():
            return MultiDiscreteLayout(space)
        case specs.TextSpec():
            return TextLayout(space)
        case specs.TupleSpec() | specs.DictSpec():
            return ProductLayout(
                space, located(space._steps, map(flat_layout_of, space._subspaces))
            )
        case specs.OneOfSpec():
            return OneOfLayout(space, located(range(len(space)), map(flat_layout_of, space.spaces)))
        case specs.SequenceSpec():
            if spec.max_length is None:
                raise UnsupportedSpaceError(
                    "a Sequence with no max_length has no flat vector: "
                    "give it a max_length, or flatten its items one by one"
                )
            with under("base"):
                item = flat_layout_of(space.base)
            return SequenceLayout(space, item, spec.max_length)
        case specs.GraphSpec():
            raise UnsupportedSpaceError(
                "a Graph has no flat vector: pass its nodes and its edges to flatten_batch, "
                "with its node_space and its edge_space"
            )
        case _:
            assert_never(spec)


def _common_dtype(parts: Items[FlatLayout]) -> DType | None:
    dtypes = {part.dtype for part in parts if part.dtype is not None}
    return np.result_type(*dtypes) if dtypes else None


class ProductLayout(FlatLayout):
    """The parts, one after another."""

    space: Product[Any]

    def __init__(self, space: Product[Any], parts: list[FlatLayout]) -> None:
        *offsets, size = accumulate((part.size for part in parts), initial=0)
        super().__init__(space, size, _common_dtype(parts))
        self.parts = list(zip(parts, offsets, strict=True))

    def box_dtypes(self) -> set[DType]:
        return {dtype for part, _ in self.parts for dtype in part.box_dtypes()}

    def largest_code(self) -> int:
        return max((part.largest_code() for part, _ in self.parts), default=1)

    def write(self, x: Any, out: Array, at: int) -> None:
        items, position = self.space._split(x), 0
        try:
            for part, offset in self.parts:
                part.write(items[position], out, at + offset)
                position += 1
        except FehuError as error:
            error.under(self.space._steps[position])
            raise

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        items: list[Any] = []
        try:
            for part, offset in self.parts:
                items.append(part.read(flat, at + offset, argmax))
        except FehuError as error:
            error.under(self.space._steps[len(items)])
            raise
        return self.space._join(items)

    def write_bounds(self, low: Array, high: Array) -> None:
        for part, offset in self.parts:
            part.write_bounds(low[offset : offset + part.size], high[offset : offset + part.size])

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        columns = zip(self.parts, self.space._split(batch), strict=True)
        writes = (part.write_batch(column, out, at + offset) for (part, offset), column in columns)  # type: ignore[func-returns-value]
        located(self.space._steps, writes)

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        columns = (part.read_batch(flat, at + offset, argmax) for part, offset in self.parts)
        return self.space._join(located(self.space._steps, columns))


class OneOfLayout(FlatLayout):
    """The branch's index, then its vector, padded with that vector's first number."""

    space: OneOf[Any]

    def __init__(self, space: OneOf[Any], branches: list[FlatLayout]) -> None:
        dtype = widened_for(len(branches) - 1, _common_dtype(branches))
        super().__init__(space, 1 + max(branch.size for branch in branches), dtype)
        self._branches = branches

    def largest_code(self) -> int:
        return max(len(self._branches) - 1, *(branch.largest_code() for branch in self._branches))

    def write(self, x: Any, out: Array, at: int) -> None:
        index, item = self.space._branch(x, FIT)
        branch = self._branches[index]
        out[at] = index
        try:
            branch.write(item, out, at + 1)
        except FehuError as error:
            error.under(1)
            raise
        if 1 < 1 + branch.size < self.size:
            out[at + 1 + branch.size : at + self.size] = out[at + 1]

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        index, _ = self.space._branch((flat.item(at), None), CAST)
        try:
            return index, self._branches[index].read(flat, at + 1, argmax)
        except FehuError as error:
            error.under(1)
            raise

    def write_bounds(self, low: Array, high: Array) -> None:
        high[0] = len(self._branches) - 1
        lows, highs = [], []
        for branch in self._branches:
            # A branch of no numbers is padded with zeros.
            its_low, its_high = np.zeros((2, max(branch.size, 1)), low.dtype)
            branch.write_bounds(its_low[: branch.size], its_high[: branch.size])
            lows.append(its_low.min())
            highs.append(its_high.max())
        low[1:], high[1:] = min(lows), max(highs)


class SequenceLayout(FlatLayout):
    """The length, then each item's vector, then zeros."""

    space: Sequence[Any]

    def __init__(self, space: Sequence[Any], item: FlatLayout, longest: int) -> None:
        super().__init__(space, 1 + longest * item.size, widened_for(longest, item.dtype))
        self._item, self._longest = item, longest
        self._length_space = Discrete(longest + 1 - space.min_length, start=space.min_length)

    def largest_code(self) -> int:
        return max(self._longest, self._item.largest_code())

    def write(self, x: Any, out: Array, at: int) -> None:
        length, step = self.space._length_of(x), self._item.size
        self.space._lengths.require(length)
        out[at] = length
        if self.space.stack:
            self._item.write_batch(x, self._rows(out, at, length), 0)
        else:
            offsets = count(at + 1, step)
            writes = map(self._item.write, x, repeat(out), offsets)
            located(range(length), writes)

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        try:
            length = self._length_space._admit(flat.item(at), CAST)
        except ElementError as error:
            raise ElementError(f"the Sequence's length: {error.reason}") from None
        if self.space.stack:
            return self._item.read_batch(self._rows(flat, at, length), 0, argmax)
        step = self._item.size
        items = (self._item.read(flat, at + 1 + i * step, argmax) for i in range(length))
        return tuple(located(range(length), items))

    def _rows(self, flat: Array, at: int, length: int) -> Array:
        return flat[at + 1 : at + 1 + length * self._item.size].reshape(length, self._item.size)

    def write_bounds(self, low: Array, high: Array) -> None:
        shortest = self.space.min_length
        low[0], high[0] = shortest, self._longest
        if self._longest:
            lows, highs = self._rows(low, 0, self._longest), self._rows(high, 0, self._longest)
            self._item.write_bounds(lows[0], highs[0])
            lows[1:], highs[1:] = lows[0], highs[0]
            zero = np.zeros((), low.dtype)
            lows[shortest:] = np.minimum(lows[shortest:], zero)
            highs[shortest:] = np.maximum(highs[shortest:], zero)
