"""The rows of the coverage table, and the running summaries of a space's parts behind them.

Their memory does not grow with a run.
"""

import collections
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, assert_never, final

import attrs
import numpy as np
from numpy.typing import ArrayLike

from fehu_py._core.errors import format_path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import FIT, PASS, Array
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import (
    Space,
    builtin_of,
)
from fehu_py.spaces.compiler import Convert, to_builtin, unchanged
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import batch_length, stack, validate_batch
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec.composites import has_leaves
from fehu_py.transforms.batches import joined_batches
from fehu_py.transforms.comparison import branch_names

Range: TypeAlias = tuple[float, float]

HEADER = ["part", "count", "declared", "seen", "histogram", "remark"]

_BARS = " ▁▂▃▄▅▆▇█"


class Histogram(NamedTuple):
    """The `counts` in bins of equal width, from `low` to `high`."""

    low: float
    high: float
    counts: tuple[int, ...]


@final
@attrs.frozen
class CoverageRow:
    """What was seen of one part.

    Args:
        part: Its place, such as `observation.items[*].size` or `observation.items (length)`.
        count: How many times it was seen.
        declared: The smallest and the largest number that the space allows, if it says.
        seen: The smallest and the largest number that came, if any did.
        histogram: How the numbers were spread. Past 65,536 numbers it counts a random sample.
        names: For options and branches, the name of each number in `declared`.
        missing: The options, branches or lengths that never came, such as `3 to 8`.
        remark: What stands out, or "".
    """

    part: str
    count: int
    declared: Range | None = None
    seen: Range | None = None
    histogram: Histogram | None = None
    names: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()
    remark: str = ""

    def cells(self) -> list[str]:
        """Return the text under each heading of the table."""
        declared, seen = _spell_range(self.declared), _spell_range(self.seen)
        bars = ""
        if self.histogram is not None:
            low, high, counts = self.histogram
            heights = (math.ceil(count * (len(_BARS) - 1) / (max(counts) or 1)) for count in counts)
            bars = f"|{''.join(_BARS[height] for height in heights)}|"
            if self.names is None:
                bars = f"{_spell_number(low)} {bars} {_spell_number(high)}"
        if self.names is not None:
            declared = _spell_names(self.names)
            seen = f"{len(self.names) - len(self.missing)} of {len(self.names)}"
            if self.histogram is not None and len(self.histogram.counts) == len(self.names):
                counted = zip(self.histogram.counts, self.names, strict=True)
                seen = _spell_names(tuple(f"{count} {name}" for count, name in counted if count))
        return [self.part, str(self.count), declared, seen, bars, self.remark]

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as data for JSON, with None in place of an infinity."""
        plain = attrs.asdict(self, recurse=False)
        for name in ("declared", "seen"):
            plain[name] = plain[name] and [x if math.isfinite(x) else None for x in plain[name]]
        plain["histogram"] = self.histogram and self.histogram._asdict()
        return plain


def _spell_number(x: float) -> str:
    """Spell an integer in full, and a float to four digits."""
    return f"{x + 0.0:.4g}" if isinstance(x, float) else str(int(x))  # -0.0 + 0.0 is 0.0.


def _spell_range(ends: Range | None) -> str:
    """Spell a range, or its only number."""
    if ends is None:
        return ""
    low, high = ends
    return _spell_number(low) if low == high else f"{_spell_number(low)} to {_spell_number(high)}"


def _spell_names(names: tuple[str, ...], most: int = 4) -> str:
    """List the first few names, each cut to a width that suits a table."""
    shown = [name if len(name) <= 24 else name[:21] + "..." for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")


_BINS = 10
_LARGEST_SAMPLE = 2**16
# A bound past this stands in for no bound, so a histogram up to it would show nothing.
_LARGEST_REAL_BOUND = 1e9


class _NumberTally:
    """The extremes of each item of an array, and a random sample of all its numbers."""

    def __init__(self, part: str, declared: Range | None) -> None:
        self._part, self._declared = part, declared
        self._count = 0
        self._extremes: tuple[Array, Array] | None = None
        self._sample: Array = np.zeros(0)
        self._sampled_share, self._rng = 1.0, make_rng(0)

    def add(self, column: Array) -> None:
        """Count an array with one element in each row."""
        self._count += len(column)
        if not column.size:
            return
        lows, highs = self._extremes or (column[0], column[0])
        self._extremes = np.minimum(lows, column.min(0)), np.maximum(highs, column.max(0))
        while self._sample.size + column.size * self._sampled_share > _LARGEST_SAMPLE:
            self._sampled_share /= 2
            self._sample = self._sample[self._rng.random(self._sample.size) < 0.5]
        numbers = column.ravel()
        if self._sampled_share < 1:
            size = self._rng.binomial(numbers.size, self._sampled_share)
            numbers = numbers[self._rng.integers(numbers.size, size=size)]
        self._sample = np.concatenate([self._sample, numbers])

    def row(self) -> CoverageRow:
        """Sum up what has been counted."""
        if self._extremes is None:
            remark = "" if self._count else "never seen"
            return CoverageRow(self._part, self._count, self._declared, remark=remark)
        lows, highs = self._extremes
        seen = lows.min().item(), highs.max().item()
        constant, remark = np.count_nonzero(lows == highs), ""
        if seen[0] == seen[1]:
            remark = "" if seen == self._declared else f"always {_spell_number(seen[0])}"
        elif constant:
            remark = f"{constant} of its {lows.size} numbers never changed"
        histogram = _histogram(self._sample, None, self._declared, seen)
        return CoverageRow(self._part, self._count, self._declared, seen, histogram, remark=remark)


class _CategoryTally:
    """How often each integer of a range came. They are options or branches if they have `names`."""

    def __init__(self, part: str, declared: Range, names: Iterable[str] | None = None) -> None:
        self._part, self._declared = part, declared
        self._names = None if names is None else tuple(names)
        self._counts: collections.Counter[int] = collections.Counter()

    def add(self, column: ArrayLike) -> None:
        """Count some integers."""
        numbers, counts = np.unique(column, return_counts=True)
        self._counts.update(dict(zip(map(int, numbers), counts.tolist(), strict=True)))

    def row(self) -> CoverageRow:
        """Sum up what has been counted."""
        numbers, missing = sorted(self._counts), self._missing()
        seen = histogram = None
        remark = "never seen"
        if numbers:
            seen = numbers[0], numbers[-1]
            counts = [self._counts[number] for number in numbers]
            histogram = _histogram(np.array(numbers, float), counts, self._declared, seen)
            remark = f"never {_spell_names(missing)}" if missing else ""
            if len(numbers) == 1 and missing:
                remark = f"always {_spell_names((self._name(numbers[0]),))}"
        count = self._counts.total()
        ranges = self._declared, seen
        return CoverageRow(self._part, count, *ranges, histogram, self._names, missing, remark)

    def _name(self, number: int) -> str:
        return self._names[number - int(self._declared[0])] if self._names else str(number)

    def _missing(self) -> tuple[str, ...]:
        low, high = self._declared
        if self._names is not None:
            return tuple(n for i, n in enumerate(self._names, int(low)) if i not in self._counts)
        numbers = sorted(self._counts)
        gaps = zip([low, *(n + 1 for n in numbers)], [*(n - 1 for n in numbers), high], strict=True)
        return tuple(
            f"{first} or more" if last == math.inf else _spell_range((first, last))
            for first, last in gaps
            if first <= last
        )


def _histogram(
    numbers: Array, counts: Sequence[int] | None, declared: Range | None, seen: Range
) -> Histogram | None:
    """Spread the numbers over the declared range where that is a real one, else over their own."""
    is_finite = np.isfinite(numbers)
    if not is_finite.all():
        numbers = numbers[is_finite]
        seen = (numbers.min().item(), numbers.max().item()) if numbers.size else (0, 0)
    low, high = seen
    if declared is not None:
        low = min(low, declared[0]) if abs(declared[0]) <= _LARGEST_REAL_BOUND else low
        high = max(high, declared[1]) if abs(declared[1]) <= _LARGEST_REAL_BOUND else high
    # Halving first keeps the widest range of floats from overflowing.
    if not (half_width := high / 2 - low / 2) or not numbers.size:
        return None
    bins = _BINS if isinstance(low, float) else min(_BINS, int(high - low) + 1)
    positions = ((numbers / 2 - low / 2) / half_width * bins).astype(int).clip(0, bins - 1)
    return Histogram(low, high, tuple(map(int, np.bincount(positions, counts, bins))))


# Counts a checked batch of one part.
Count: TypeAlias = Callable[[Any], None]

# A Discrete with more values than this is summed up as numbers, not value by value.
_MOST_COUNTED_VALUES = 4096
_MOST_ITEMS_APART = 32
# Batches wait until they hold about this many numbers, since NumPy is quick only on many.
_NUMBERS_AT_ONCE = 2**12
_NUMBERS_IN_A_RAGGED_ELEMENT = 256
_JSON_TYPES = {type(None): "None"} | {x: x.__name__ for x in (bool, int, float, str, list, dict)}


class Tallies:
    """Counts the elements of a space, whose place in the table is spelled `part`."""

    def __init__(self, space: Space[Any], part: str) -> None:
        self._space = space
        self._builtin = builtin = builtin_of(space)
        self._tallies: list[_NumberTally | _CategoryTally] = []
        self._count = self._counter(builtin, part)
        leaves = map(underlying, leaves_of(builtin).spaces)
        size = sum(
            v.lows.size if isinstance(v, Numbers) else _NUMBERS_IN_A_RAGGED_ELEMENT for v in leaves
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

    def counted(self) -> list[_NumberTally | _CategoryTally]:
        """Count what is waiting, and return the tally of each line of the table."""
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        if waiting:
            self._count(joined_batches(self._builtin, waiting))
        return self._tallies

    def _new(self, tally: _NumberTally | _CategoryTally) -> Count:
        self._tallies.append(tally)
        return tally.add

    def _counter(self, space: Space[Any], part: str) -> Count:
        """Make the tallies of a part, and return what gives each of them its share of a batch."""
        match kind := underlying(space):
            case Numbers():
                return self._numbers(kind, part)
            case Text():
                count_lengths = self._new(_CategoryTally(f"{part} (length)", _lengths(kind)))
                return lambda texts: count_lengths(list(map(len, texts)))
            case Product():
                places = [_beneath(part, step) for step in kind.part_keys]
                return _split_among(list(map(self._counter, kind.parts, places)), kind.split)
            case Sum():
                return self._sum(kind, part)
            case SequenceSpace():
                as_batch = unchanged if kind.stack else partial(stack, kind.base)
                return self._sequences(kind.base, part, _lengths(kind), as_batch)
            case Json():
                count_types = self._new(
                    _CategoryTally(f"{part} (type)", (0, 6), _JSON_TYPES.values())
                )
                return lambda column: count_types(
                    [list(_JSON_TYPES).index(type(x)) for x in column]
                )
            case Map():
                return self._map(kind, part)
            case Graph():
                return self._graph(kind, part)
            case _:
                assert_never(kind)

    def _numbers(self, space: Numbers, part: str) -> Count:
        size, lows, highs = space.lows.size, core_of(space.lows), core_of(space.highs)
        if not size:
            return self._new(_NumberTally(part, None))
        if max(lows.size, highs.size) > 1 and size <= _MOST_ITEMS_APART:
            # Items that have bounds of their own are different quantities.
            places = [_beneath(part, *index) for index in np.ndindex(space.array_shape)]
            ranges = map(_declared, space.lows.ravel().tolist(), space.highs.ravel().tolist())
            counts = list(map(self._new, map(_NumberTally, places, ranges)))
            return _split_among(counts, lambda column: column.reshape(-1, size).T)
        if space.python_type is bool:
            return self._new(_CategoryTally(part, (0, 1), ["False", "True"]))
        low, high = lows.min().item(), highs.max().item()
        is_discrete = space.python_type and space.is_categorical
        if is_discrete and (space.labels or high - low < _MOST_COUNTED_VALUES):
            return self._new(_CategoryTally(part, (low, high), space.labels))
        return self._new(_NumberTally(part, _declared(low, high)))

    def _sum(self, space: Sum, part: str) -> Count:
        names = branch_names(space)
        places = [_beneath(part, step) for step in space.branch_keys]
        count_indices = self._new(_CategoryTally(f"{part} (branch)", (0, len(names) - 1), names))
        counts = list(
            map(self._counter, space.branches, [part] * 2 if space.is_optional else places)
        )

        def count(column: Sequence[Any]) -> None:
            chosen = [space.choose(x, FIT) for x in column]
            count_indices(indices := [index for index, _ in chosen])
            for index in set(indices):
                counts[index](stack(space.branches[index], [x for i, x in chosen if i == index]))

        return count

    def _sequences(self, item: Space[Any], part: str, lengths: Range, as_batch: Convert) -> Count:
        """Count elements of which `as_batch` makes a batch of `item`, and their lengths."""
        count_lengths = self._new(_CategoryTally(f"{part} (length)", lengths))
        count_items, has_rows = self._counter(item, f"{part}[*]"), has_leaves(item.spec)

        def count(column: Sequence[Any]) -> None:
            if batches := list(map(as_batch, column)):
                sizes = map(partial(batch_length, item), batches) if has_rows else map(len, column)
                count_lengths(list(sizes))
                count_items(joined_batches(item, batches))

        return count

    def _map(self, space: Map, part: str) -> Count:
        count_lengths = self._new(_CategoryTally(f"{part} (length)", _lengths(space)))
        count_keys = self._counter(space.key, f"{part} (keys)")
        count_values = self._counter(space.value, f"{part}[*]")

        def count(column: Sequence[Any]) -> None:
            count_lengths(list(map(len, column)))
            count_keys(stack(space.key, [key for x in column for key in x]))
            count_values(stack(space.value, [item for x in column for item in x.values()]))

        return count

    def _graph(self, space: Graph, part: str) -> Count:
        any_length, edges = (0, math.inf), space.edge_space
        counts = [
            self._sequences(space.node_space, f"{part}.nodes", any_length, attrgetter("nodes"))
        ]
        if edges is not None:
            no_edges = stack(edges, [])
            as_batch = lambda x: no_edges if x.edges is None else x.edges  # noqa: E731
            counts.append(self._sequences(edges, f"{part}.edges", any_length, as_batch))
        return _split_among(counts, lambda graphs: [graphs] * len(counts))


def _split_among(counts: Sequence[Count], split: Callable[[Any], Any]) -> Count:
    def count(batch: Any) -> None:
        for count_share, share in zip(counts, split(batch), strict=True):
            count_share(share)

    return count


def _declared(low: float, high: float) -> Range:
    """Put an infinity for the limit of a 64-bit integer, which stands in for no bound."""
    has_no_low, has_no_high = low == -(2**63), high in (2**63 - 1, 2**64 - 1)
    return -math.inf if has_no_low else low, math.inf if has_no_high else high


def _lengths(space: Text | SequenceSpace | Map) -> Range:
    return space.min_length, math.inf if space.max_length is None else space.max_length


def _beneath(part: str, *steps: str | int) -> str:
    return part + format_path(("_", *steps))[1:]
