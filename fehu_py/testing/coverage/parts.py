"""The tallies of a whole space: one for each leaf, each choice of a branch and each length."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeAlias, assert_never

import numpy as np

from fehu_py._core.errors import format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import FIT, PASS
from fehu_py.spaces.base import (
    Space,
    builtin_of,
)
from fehu_py.spaces.compiler.jobs import Convert, to_builtin, unchanged
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import batch_length, stack, validate_batch
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec.composites import has_leaves
from fehu_py.testing.coverage.rows import Range
from fehu_py.testing.coverage.tallies import CategoryTally, NumberTally
from fehu_py.transforms.comparison import branch_names
from fehu_py.transforms.rows import joined_batches

# Counts a checked batch of one part.
Count: TypeAlias = Callable[[Any], None]

# A Discrete with more values than this is summed up as numbers, not value by value.
_MOST_COUNTED_VALUES = 4096
_MOST_ITEMS_APART = 32
# Batches wait until they hold about this many numbers, since NumPy is quick only on many.
_NUMBERS_AT_ONCE = 2**12
_NUMBERS_IN_A_RAGGED_ELEMENT = 256


class Tallies:
    """Counts the elements of a space, whose place in the table is spelled `part`."""

    def __init__(self, space: Space[Any], part: str) -> None:
        self._space = space
        self._builtin = builtin = builtin_of(space)
        self._tallies: list[NumberTally | CategoryTally] = []
        self._count = self._counter(builtin, part)
        views = map(underlying, leaves_of(builtin).spaces)
        size = sum(
            v.lows.size if isinstance(v, Numbers) else _NUMBERS_IN_A_RAGGED_ELEMENT for v in views
        )
        self._rows_at_once = _NUMBERS_AT_ONCE // max(size, 1)
        self._waiting: list[Any] = []
        self._waiting_rows = 0

    def add_element(self, x: Any) -> None:
        """Check an element, whose numbers may lie past their bounds, and count it."""
        element = to_builtin(self._space, PASS)(x)
        self.add_checked(stack(self._builtin, [element]), 1)

    def add_batch(self, batch: Any) -> None:
        """Do the same for a batch."""
        if has_leaves(self._builtin.spec):  # Any other batch has no length, and no numbers.
            n = batch_length(self._builtin, batch)
            self.add_checked(validate_batch(self._builtin, batch, n, PASS), n)

    def add_checked(self, batch: Any, n: int) -> None:
        """Count a checked batch of `n` rows, which must not change afterwards."""
        self._waiting.append(batch)
        self._waiting_rows += n
        if max(self._waiting_rows, len(self._waiting)) >= self._rows_at_once:
            self.counted()

    def counted(self) -> list[NumberTally | CategoryTally]:
        """Count what is waiting, and return the tally of each line of the table."""
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        if waiting:
            self._count(joined_batches(self._builtin, waiting))
        return self._tallies

    def _new(self, tally: NumberTally | CategoryTally) -> Count:
        self._tallies.append(tally)
        return tally.add

    def _counter(self, space: Space[Any], part: str) -> Count:
        """Make the tallies of a part, and return what gives each of them its share of a batch."""
        match view := underlying(space):
            case Numbers():
                return self._numbers(view, part)
            case Text():
                count_lengths = self._new(CategoryTally(f"{part} (length)", _lengths(view)))
                return lambda texts: count_lengths(list(map(len, texts)))
            case Product():
                places = [_beneath(part, step) for step in view.part_keys]
                return _each_to_its_own(list(map(self._counter, view.parts, places)), view.split)
            case Sum():
                return self._sum(view, part)
            case SequenceSpace():
                as_batch = unchanged if view.stack else partial(stack, view.base)
                return self._runs(view.base, part, _lengths(view), as_batch)
            case Graph():
                return self._network(view, part)
            case _:
                assert_never(view)

    def _numbers(self, view: Numbers, part: str) -> Count:
        size, lows, highs = view.lows.size, core_of(view.lows), core_of(view.highs)
        if not size:
            return self._new(NumberTally(part, None))
        if max(lows.size, highs.size) > 1 and size <= _MOST_ITEMS_APART:
            # Items that have bounds of their own are different quantities.
            places = [_beneath(part, *index) for index in np.ndindex(view.array_shape)]
            ranges = map(_declared, view.lows.ravel().tolist(), view.highs.ravel().tolist())
            counts = list(map(self._new, map(NumberTally, places, ranges)))
            return _each_to_its_own(counts, lambda column: column.reshape(-1, size).T)
        if view.python_type is bool:
            return self._new(CategoryTally(part, (0, 1), ["False", "True"]))
        low, high = lows.min().item(), highs.max().item()
        is_discrete = view.python_type and view.is_categorical
        if is_discrete and (view.labels or high - low < _MOST_COUNTED_VALUES):
            return self._new(CategoryTally(part, (low, high), view.labels))
        return self._new(NumberTally(part, _declared(low, high)))

    def _sum(self, view: Sum, part: str) -> Count:
        names = branch_names(view)
        places = [_beneath(part, step) for step in view.branch_keys]
        count_indices = self._new(CategoryTally(f"{part} (branch)", (0, len(names) - 1), names))
        counts = list(map(self._counter, view.branches, [part] * 2 if view.is_optional else places))

        def count(column: Sequence[Any]) -> None:
            chosen = [view.choose(x, FIT) for x in column]
            count_indices(indices := [index for index, _ in chosen])
            for index in set(indices):
                counts[index](stack(view.branches[index], [x for i, x in chosen if i == index]))

        return count

    def _runs(self, item: Space[Any], part: str, lengths: Range, as_batch: Convert) -> Count:
        """Count elements of which `as_batch` makes a batch of `item`, and their lengths."""
        count_lengths = self._new(CategoryTally(f"{part} (length)", lengths))
        count_items, has_rows = self._counter(item, f"{part}[*]"), has_leaves(item.spec)

        def count(column: Sequence[Any]) -> None:
            if batches := list(map(as_batch, column)):
                sizes = map(partial(batch_length, item), batches) if has_rows else map(len, column)
                count_lengths(list(sizes))
                count_items(joined_batches(item, batches))

        return count

    def _network(self, view: Graph, part: str) -> Count:
        any_length, edges = (0, math.inf), view.edge_space
        counts = [self._runs(view.node_space, f"{part}.nodes", any_length, attrgetter("nodes"))]
        if edges is not None:
            no_edges = stack(edges, [])
            as_batch = lambda x: no_edges if x.edges is None else x.edges  # noqa: E731
            counts.append(self._runs(edges, f"{part}.edges", any_length, as_batch))
        return _each_to_its_own(counts, lambda graphs: [graphs] * len(counts))


def _each_to_its_own(counts: Sequence[Count], split: Callable[[Any], Any]) -> Count:
    def count(batch: Any) -> None:
        for count_share, share in zip(counts, split(batch), strict=True):
            count_share(share)

    return count


def _declared(low: float, high: float) -> Range:
    """Put an infinity for the limit of a 64-bit integer, which stands in for no bound."""
    has_no_low, has_no_high = low == -(2**63), high in (2**63 - 1, 2**64 - 1)
    return -math.inf if has_no_low else low, math.inf if has_no_high else high


def _lengths(view: Text | SequenceSpace) -> Range:
    return view.min_length, math.inf if view.max_length is None else view.max_length


def _beneath(part: str, *steps: str | int) -> str:
    return part + format_path(("_", *steps))[1:]
