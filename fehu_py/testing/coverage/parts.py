"""The tallies of a whole space: one for each leaf, each choice of a branch and each length.

They keep spaces and not views, which have no pickle, so that a report can be saved.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, assert_never

import numpy as np

from fehu_py._core.errors import format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import FIT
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
_MOST_ITEMS_APART = 32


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
    lows, highs = core_of(view.low), core_of(view.high)
    if max(lows.size, highs.size) > 1 and view.low.size <= _MOST_ITEMS_APART:
        return _ItemsTally(view, part)
    if view.python_type is bool:
        return CategoryTally(part, (0, 1), ["False", "True"])
    low, high = lows.min().item(), highs.max().item()
    is_discrete = view.python_type and view.is_categorical
    if is_discrete and (view.labels or high - low < _MOST_COUNTED_VALUES):
        return CategoryTally(part, (low, high), view.labels)
    return NumberTally(part, _declared(low, high))


def _declared(low: float, high: float) -> Range:
    """Put an infinity for the limit of a 64-bit integer, which stands in for no bound."""
    has_no_low, has_no_high = low == -(2**63), high in (2**63 - 1, 2**64 - 1)
    return -math.inf if has_no_low else low, math.inf if has_no_high else high


def _lengths(view: Characters | Repeat) -> Range:
    return view.min_length, math.inf if view.max_length is None else view.max_length


def _beneath(part: str, *steps: str | int) -> str:
    return part + format_path(("_", *steps))[1:]


class _Tallies:
    """A part that is counted by several tallies."""

    _tallies: Sequence[Tally]

    def rows(self) -> list[CoverageRow]:
        return [row for tally in self._tallies for row in tally.rows()]


class _ItemsTally(_Tallies):
    """A small array whose items have bounds of their own, and so are different quantities."""

    def __init__(self, view: Numbers, part: str) -> None:
        self._tallies = [
            NumberTally(
                _beneath(part, *index), _declared(view.low.item(index), view.high.item(index))
            )
            for index in np.ndindex(view.shape)
        ]

    def add(self, x: Any) -> None:
        for tally, number in zip(self._tallies, x.flat, strict=True):
            tally.add(number)

    def add_column(self, column: Any) -> None:
        items = column.reshape(len(column), len(self._tallies)).T
        for tally, numbers in zip(self._tallies, items, strict=True):
            tally.add_column(numbers)


class _ProductTally(_Tallies):
    def __init__(self, builtin: Space[Any], part: str) -> None:
        self._space, leaves = builtin, leaves_of(builtin)
        places = [_beneath(part, *path) for path in leaves.paths]
        self._tallies = list(map(tally_of, leaves.spaces, places))

    def add(self, x: Any) -> None:
        for tally, leaf in zip(self._tallies, leaves_of(self._space).split(x), strict=True):
            tally.add(leaf)

    def add_column(self, column: Any) -> None:
        for tally, leaf in zip(self._tallies, leaves_of(self._space).split(column), strict=True):
            tally.add_column(leaf)


class _VaryingTally(_Tallies, ABC):
    """A part whose elements vary in size, so that its batch is a tuple of them."""

    def __init__(self, *tallies: Tally) -> None:
        self._tallies = tallies

    @abstractmethod
    def add(self, x: Any) -> None: ...

    def add_column(self, column: Any) -> None:
        for x in column:
            self.add(x)


class _TextTally(_VaryingTally):
    def __init__(self, view: Characters, part: str) -> None:
        self._lengths = CategoryTally(f"{part} (length)", _lengths(view))
        super().__init__(self._lengths)

    def add(self, x: Any) -> None:
        self._lengths.add(len(x))


class _SumTally(_VaryingTally):
    def __init__(self, view: Sum, part: str) -> None:
        self._space, names = view.space, branch_names(view)
        self._indices = CategoryTally(f"{part} (branch)", (0, len(names) - 1), names)
        places = [_beneath(part, step) for step in view.labels or range(len(names))]
        self._branches = list(
            map(tally_of, view.branches, [part] * 2 if view.is_optional else places)
        )
        super().__init__(self._indices, *self._branches)

    def add(self, x: Any) -> None:
        view = view_of(self._space)
        assert isinstance(view, Sum)
        index, item = view.choose(x, FIT)
        self._indices.add(index)
        self._branches[index].add(item)


class _RepeatTally(_VaryingTally):
    def __init__(self, view: Repeat, part: str) -> None:
        self._space = view.space
        self._lengths = CategoryTally(f"{part} (length)", _lengths(view))
        self._items = tally_of(view.item, f"{part}[*]")
        super().__init__(self._lengths, self._items)

    def add(self, x: Any) -> None:
        view = view_of(self._space)
        assert isinstance(view, Repeat)
        self._lengths.add(view.length_of(x))
        if view.is_stacked:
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
