"""The tallies of a whole space: one for each leaf, each choice of a branch and each length."""

import math
from abc import ABC, abstractmethod
from typing import Any, Protocol, assert_never

from fehu_py._core.errors import format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import FIT, INT_RANGES
from fehu_py.spaces.base import Space
from fehu_py.structure import (
    Characters,
    Network,
    Numbers,
    Product,
    Repeat,
    Sum,
    batch_length,
    leaves_of,
    view_of,
)
from fehu_py.testing.coverage.rows import CoverageRow, Range
from fehu_py.testing.coverage.tallies import CategoryTally, NumberTally
from fehu_py.transforms.comparison import branch_names

# A Discrete with more values than this is summed up as numbers, not value by value.
_MOST_COUNTED_VALUES = 4096


class Tally(Protocol):
    """Counts the checked, built-in elements of one part."""

    def add(self, x: Any) -> None:
        """Count one element."""

    def add_column(self, column: Any) -> None:
        """Count a batch of elements."""

    def rows(self) -> list[CoverageRow]:
        """Sum up what has been counted."""


def tally_of(builtin: Space[Any], part: str) -> Tally:
    """Make the tally of a built-in space, whose place is spelled `part`."""
    match view := view_of(builtin):
        case Numbers():
            return _numbers_tally(view, part)
        case Characters():
            return _TextTally(view, part)
        case Product():
            return _ProductTally(builtin, part)
        case Sum():
            return _SumTally(view, part)
        case Repeat():
            return _RepeatTally(view, part)
        case Network():
            return _NetworkTally(view, part)
        case _:
            assert_never(view)


def _numbers_tally(view: Numbers, part: str) -> Tally:
    if not view.low.size:
        return NumberTally(part, None)
    low, high = core_of(view.low).min().item(), core_of(view.high).max().item()
    if view.python_type is bool:
        return CategoryTally(part, (0, 1), ["False", "True"])
    if (
        view.python_type
        and view.is_categorical
        and (view.labels or high - low < _MOST_COUNTED_VALUES)
    ):
        return CategoryTally(part, (low, high), view.labels)
    if view.dtype.kind in "iu" and view.dtype.itemsize == 8:  # Its limits stand in for no bound.
        lowest, highest = INT_RANGES[view.dtype]
        low, high = -math.inf if low == lowest < 0 else low, math.inf if high == highest else high
    return NumberTally(part, (low, high))


def _lengths(view: Characters | Repeat) -> Range:
    return view.min_length, math.inf if view.max_length is None else view.max_length


def _beneath(part: str, *steps: str | int) -> str:
    return part + format_path(("_", *steps))[1:]


class _ProductTally:
    def __init__(self, builtin: Space[Any], part: str) -> None:
        self._leaves = leaves = leaves_of(builtin)
        places = [_beneath(part, *path) for path in leaves.paths]
        self._tallies = list(map(tally_of, leaves.spaces, places))

    def add(self, x: Any) -> None:
        for tally, leaf in zip(self._tallies, self._leaves.split(x), strict=True):
            tally.add(leaf)

    def add_column(self, column: Any) -> None:
        for tally, leaf in zip(self._tallies, self._leaves.split(column), strict=True):
            tally.add_column(leaf)

    def rows(self) -> list[CoverageRow]:
        return [row for tally in self._tallies for row in tally.rows()]


class _VaryingTally(ABC):
    """A part whose elements vary in size, so that its batch is a tuple of them."""

    def __init__(self, *tallies: Tally) -> None:
        self._tallies = tallies

    @abstractmethod
    def add(self, x: Any) -> None: ...

    def add_column(self, column: Any) -> None:
        for x in column:
            self.add(x)

    def rows(self) -> list[CoverageRow]:
        return [row for tally in self._tallies for row in tally.rows()]


class _TextTally(_VaryingTally):
    def __init__(self, view: Characters, part: str) -> None:
        self._lengths = CategoryTally(f"{part} (length)", _lengths(view))
        super().__init__(self._lengths)

    def add(self, x: Any) -> None:
        self._lengths.add(len(x))


class _SumTally(_VaryingTally):
    def __init__(self, view: Sum, part: str) -> None:
        self._view, names = view, branch_names(view)
        self._indices = CategoryTally(f"{part} (branch)", (0, len(names) - 1), names)
        places = [_beneath(part, step) for step in view.labels or range(len(names))]
        self._branches = list(
            map(tally_of, view.branches, [part] * 2 if view.is_optional else places)
        )
        super().__init__(self._indices, *self._branches)

    def add(self, x: Any) -> None:
        index, item = self._view.choose(x, FIT)
        self._indices.add(index)
        self._branches[index].add(item)


class _RepeatTally(_VaryingTally):
    def __init__(self, view: Repeat, part: str) -> None:
        self._view = view
        self._lengths = CategoryTally(f"{part} (length)", _lengths(view))
        self._items = tally_of(view.item, f"{part}[*]")
        super().__init__(self._lengths, self._items)

    def add(self, x: Any) -> None:
        self._lengths.add(self._view.length_of(x))
        if self._view.is_stacked:
            self._items.add_column(x)
        else:
            for item in x:
                self._items.add(item)


class _NetworkTally(_VaryingTally):
    def __init__(self, view: Network, part: str) -> None:
        self._sides = [
            (
                space,
                CategoryTally(f"{place} (length)", (0, math.inf)),
                tally_of(space, f"{place}[*]"),
            )
            for space, place in ((view.nodes, f"{part}.nodes"), (view.edges, f"{part}.edges"))
            if space is not None
        ]
        super().__init__(*(tally for _, *tallies in self._sides for tally in tallies))

    def add(self, x: Any) -> None:
        for (space, lengths, items), batch in zip(self._sides, (x.nodes, x.edges), strict=False):
            lengths.add(0 if batch is None else batch_length(space, batch))
            if batch is not None:
                items.add_column(batch)
