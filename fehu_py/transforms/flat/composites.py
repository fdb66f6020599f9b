"""The flat layouts of the composites, and the choice of a layout for any space."""

import contextlib
from collections.abc import Sequence
from itertools import accumulate, compress, count, repeat
from typing import Any, assert_never

import numpy as np

from fehu_py._core.errors import ElementError, FehuError, UnsupportedSpaceError, located, under
from fehu_py._core.numbers import CAST, FIT, Array, DType
from fehu_py.spaces.base import Space, builtin_of, plain_validator, planned
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import stack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.transforms.flat.layout import FlatLayout, rounded_flags, widened_for
from fehu_py.transforms.flat.leaves import (
    ArrayLayout,
    DiscreteLayout,
    MultiDiscreteLayout,
    ScalarLayout,
    TextLayout,
)

# With fewer rows, sorting them by branch costs more than it saves.
_FEWEST_GROUPED_ROWS = 32


@planned
def flat_layout_of(space: Space[Any]) -> FlatLayout:
    """Lay out a space's built-in twin. Raises `UnsupportedSpaceError` if its size has no bound."""
    match view := underlying(builtin_of(space)):
        case Numbers() if view.is_one_hot:
            return DiscreteLayout(view) if view.python_type else MultiDiscreteLayout(view)
        case Numbers():
            return ScalarLayout(view, view.python_type) if view.python_type else ArrayLayout(view)
        case Text():
            if view.max_length is None:
                raise UnsupportedSpaceError(
                    "a Text with no max_length has no flat vector: give it one, "
                    "as in Text(200, charset=None) or Annotated[str, MaxLen(200)]"
                )
            return TextLayout(view, view.max_length)
        case Product():
            return ProductLayout(view, located(view.part_keys, map(flat_layout_of, view.parts)))
        case Sum() if view.is_optional:
            with under("base"):
                return OptionalLayout(view, list(map(flat_layout_of, view.branches)))
        case Sum():
            return SumLayout(view, located(view.branch_keys, map(flat_layout_of, view.branches)))
        case SequenceSpace():
            if view.max_length is None:
                raise UnsupportedSpaceError(
                    "a Sequence with no max_length has no flat vector: "
                    "give it a max_length, or flatten its items one by one"
                )
            with under("base"):
                return RepeatLayout(view, flat_layout_of(view.base), view.max_length)
        case Graph():
            raise UnsupportedSpaceError(
                "a Graph has no flat vector: pass its nodes and its edges to flatten_batch, "
                "with its node_space and its edge_space"
            )
        case _:
            assert_never(view)


def _common_dtype(parts: Sequence[FlatLayout]) -> DType | None:
    dtypes = {part.dtype for part in parts if part.dtype is not None}
    return np.result_type(*dtypes) if dtypes else None


class ProductLayout(FlatLayout):
    """The parts, one after another."""

    def __init__(self, view: Product, parts: list[FlatLayout]) -> None:
        *offsets, size = accumulate((part.size for part in parts), initial=0)
        super().__init__(size, _common_dtype(parts))
        self.steps, self._split, self._join = view.part_keys, view.split, view.join
        self.parts = list(zip(parts, offsets, strict=True))
        self.box_dtypes = {dtype for part in parts for dtype in part.box_dtypes}
        self.largest_code = max((part.largest_code for part in parts), default=1)

    def write(self, x: Any, out: Array, at: int) -> None:
        items, position = self._split(x), 0
        try:
            for part, offset in self.parts:
                part.write(items[position], out, at + offset)
                position += 1
        except FehuError as error:
            error.under(self.steps[position])
            raise

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        items: list[Any] = []
        try:
            for part, offset in self.parts:
                items.append(part.read(flat, at + offset, argmax))
        except FehuError as error:
            error.under(self.steps[len(items)])
            raise
        return self._join(items)

    def write_bounds(self, low: Array, high: Array) -> None:
        for part, offset in self.parts:
            part.write_bounds(low[offset : offset + part.size], high[offset : offset + part.size])

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        columns = zip(self.parts, self._split(batch), strict=True)
        writes = (part.write_batch(column, out, at + offset) for (part, offset), column in columns)  # type: ignore[func-returns-value]
        located(self.steps, writes)

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        columns = (part.read_batch(flat, at + offset, argmax) for part, offset in self.parts)
        return self._join(located(self.steps, columns))


class SumLayout(FlatLayout):
    """The branch's index, then its vector, padded with that vector's first number."""

    def __init__(self, view: Sum, branches: list[FlatLayout]) -> None:
        dtype = widened_for(len(branches) - 1, _common_dtype(branches))
        super().__init__(1 + max(branch.size for branch in branches), dtype)
        self._view, self._branches = view, branches
        self._validate_index = plain_validator(Discrete(len(branches)))
        self.largest_code = max(len(branches) - 1, *(branch.largest_code for branch in branches))

    def write(self, x: Any, out: Array, at: int) -> None:
        index, item = self._view.choose(x, FIT)
        branch = self._branches[index]
        out[at] = index
        try:
            branch.write(item, out, at + 1)
        except FehuError as error:
            error.under(*self._view.branch_paths[index])
            raise
        if 1 < 1 + branch.size < self.size:
            out[at + 1 + branch.size : at + self.size] = out[at + 1]

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        if len(out) >= _FEWEST_GROUPED_ROWS:
            with contextlib.suppress(FehuError):  # Row by row, the fault gets its path.
                return self._write_by_branch(
                    sized_tuple(batch, len(out)), out[:, at : at + self.size]
                )
        super().write_batch(batch, out, at)

    def _write_by_branch(self, rows: Sequence[Any], out: Array) -> None:
        """Write the rows of each branch as one batch, which is several times faster."""
        indices, items = zip(*map(self._view.choose, rows, repeat(FIT)), strict=True)
        out[:, 0] = chosen = np.array(indices)
        for index in set(indices):
            is_own, branch = chosen == index, self._branches[index]
            own = list(compress(items, is_own.tolist()))
            block = branch.encode_batch(stack(self._view.branches[index], own), len(own), out.dtype)
            out[is_own, 1 : 1 + branch.size] = block
            if branch.size:
                out[is_own, 1 + branch.size :] = block[:, :1]

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        is_score = argmax and self._view.is_optional
        number = rounded_flags(flat[at]).item() if is_score else flat.item(at)
        try:
            index = self._validate_index(number, CAST)
        except ElementError as error:
            raise self._no_such_branch(error) from None
        try:
            return self._view.wrap(index, self._branches[index].read(flat, at + 1, argmax))
        except FehuError as error:
            error.under(*self._view.branch_paths[index])
            raise

    def _no_such_branch(self, error: ElementError) -> ElementError:
        return ElementError(f"no such branch: {error.reason}", (0,))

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


class OptionalLayout(SumLayout):
    """A 1 and the base's vector, or all zeros for None."""

    def _no_such_branch(self, error: ElementError) -> ElementError:
        return ElementError(f"an Optional starts with 0 for None, or with 1: {error.reason}")

    def write_bounds(self, low: Array, high: Array) -> None:
        high[0] = 1
        self._branches[1].write_bounds(low[1:], high[1:])
        _include_zero(low[1:], high[1:])


def _include_zero(low: Array, high: Array) -> None:
    zero = np.zeros((), low.dtype)
    np.minimum(low, zero, out=low)
    np.maximum(high, zero, out=high)


class RepeatLayout(FlatLayout):
    """The length, then each item's vector, then zeros."""

    def __init__(self, view: SequenceSpace, item: FlatLayout, longest: int) -> None:
        super().__init__(1 + longest * item.size, widened_for(longest, item.dtype))
        self._view, self._item, self._longest = view, item, longest
        lengths = Discrete(longest + 1 - view.min_length, start=view.min_length)
        self._validate_length = plain_validator(lengths)
        self.largest_code = max(longest, item.largest_code)

    def write(self, x: Any, out: Array, at: int) -> None:
        length, step = self._view.length_of(x), self._item.size
        out[at] = length
        if self._view.stack:
            self._item.write_batch(x, self._rows(out, at, length), 0)
        else:
            offsets = count(at + 1, step)
            writes = map(self._item.write, x, repeat(out), offsets)
            located(range(length), writes)

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        try:
            length = self._validate_length(flat.item(at), CAST)
        except ElementError as error:
            raise ElementError(f"the Sequence's length: {error.reason}") from None
        if self._view.stack:
            return self._item.read_batch(self._rows(flat, at, length), 0, argmax)
        step = self._item.size
        items = (self._item.read(flat, at + 1 + i * step, argmax) for i in range(length))
        return tuple(located(range(length), items))

    def _rows(self, flat: Array, at: int, length: int) -> Array:
        return flat[at + 1 : at + 1 + length * self._item.size].reshape(length, self._item.size)

    def write_bounds(self, low: Array, high: Array) -> None:
        shortest = self._view.min_length
        low[0], high[0] = shortest, self._longest
        if self._longest:
            lows, highs = self._rows(low, 0, self._longest), self._rows(high, 0, self._longest)
            self._item.write_bounds(lows[0], highs[0])
            lows[1:], highs[1:] = lows[0], highs[0]
            _include_zero(lows[shortest:], highs[shortest:])
