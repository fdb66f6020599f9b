"""The rows of the coverage table, and the running summaries of a space's parts behind them.

Their memory does not grow with a run.
"""

import collections
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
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
    planned,
)
from fehu_py.spaces.compiler import to_builtin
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


class _Line(NamedTuple):
    """What the space says of one line of the table. No two lines of a space are equal."""

    part: str
    declared: Any  # A `Range`, or None for an array with no items.
    is_categorical: bool = False
    names: tuple[str, ...] | None = None
    is_optional: bool = False  # An Optional and the OneOf in it have one `part`.


class _NumberTally:
    """The extremes of each item of an array, and a random sample of all its numbers."""

    def __init__(self, line: _Line) -> None:
        self._part, self._declared = line.part, line.declared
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

    def __init__(self, line: _Line) -> None:
        self._part, self._declared, self._names = line.part, line.declared, line.names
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
        return CoverageRow(
            self._part, count, self._declared, seen, histogram, self._names, missing, remark
        )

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
        self._space, self._part = space, part
        self._builtin = builtin = builtin_of(space)
        # The batch of no rows reaches every part, in the order of the table.
        self._tallies = {
            line: _CategoryTally(line) if line.is_categorical else _NumberTally(line)
            for line, _ in _shares(builtin, part, stack(builtin, []))
        }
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
            batch = joined_batches(self._builtin, waiting)
            for line, numbers in _shares(self._builtin, self._part, batch):
                self._tallies[line].add(numbers)
        return list(self._tallies.values())


def _shares(space: Space[Any], part: str, batch: Any) -> Iterator[tuple[_Line, Any]]:
    """Take a checked batch apart, into the numbers that each line of the table counts."""
    match kind := underlying(space):
        case Numbers():
            lines = _number_lines(kind, part)
            columns = [batch] if len(lines) == 1 else batch.reshape(-1, len(lines)).T
            yield from zip(lines, columns, strict=True)
        case Text():
            yield _length_line(part, kind), list(map(len, batch))
        case Json():
            line = _Line(f"{part} (type)", (0, 6), True, tuple(_JSON_TYPES.values()))
            yield line, [list(_JSON_TYPES).index(type(x)) for x in batch]
        case Product():
            for key, own, column in zip(kind.part_keys, kind.parts, kind.split(batch), strict=True):
                yield from _shares(own, _beneath(part, key), column)
        case Sum():
            yield from _branch_shares(kind, part, batch)
        case SequenceSpace() if kind.stack:
            yield from _row_shares(kind.base, part, _length_line(part, kind), batch)
        case SequenceSpace():
            yield _length_line(part, kind), list(map(len, batch))
            yield from _item_shares(kind.base, f"{part}[*]", batch)
        case Map():
            yield _length_line(part, kind), list(map(len, batch))
            yield from _item_shares(kind.key, f"{part} (keys)", batch)
            yield from _item_shares(kind.value, f"{part}[*]", map(dict.values, batch))
        case Graph():
            for name, item in (("nodes", kind.node_space), ("edges", kind.edge_space)):
                if item is not None:
                    line = _Line(f"{part}.{name} (length)", (0, math.inf), True)
                    yield from _row_shares(
                        item, f"{part}.{name}", line, map(attrgetter(name), batch)
                    )
        case _:
            assert_never(kind)


@planned
def _number_lines(space: Numbers, part: str) -> list[_Line]:
    size, lows, highs = space.lows.size, core_of(space.lows), core_of(space.highs)
    if not size:
        return [_Line(part, None)]
    if max(lows.size, highs.size) > 1 and size <= _MOST_ITEMS_APART:
        # Items that have bounds of their own are different quantities.
        places = [_beneath(part, *index) for index in np.ndindex(space.array_shape)]
        ranges = map(_declared, space.lows.ravel().tolist(), space.highs.ravel().tolist())
        return list(map(_Line, places, ranges))
    if space.python_type is bool:
        return [_Line(part, (0, 1), True, ("False", "True"))]
    low, high = lows.min().item(), highs.max().item()
    is_discrete = space.python_type and space.is_categorical
    if is_discrete and (space.labels or high - low < _MOST_COUNTED_VALUES):
        return [_Line(part, (low, high), True, space.labels)]
    return [_Line(part, _declared(low, high))]


def _branch_shares(space: Sum, part: str, batch: Sequence[Any]) -> Iterator[tuple[_Line, Any]]:
    names, chosen = tuple(branch_names(space)), [space.choose(x, FIT) for x in batch]
    indices = [index for index, _ in chosen]
    yield _Line(f"{part} (branch)", (0, len(names) - 1), True, names, space.is_optional), indices
    for index in set(indices) or range(len(names)):
        branch, items = space.branches[index], [x for i, x in chosen if i == index]
        place = part if space.is_optional else _beneath(part, space.branch_keys[index])
        yield from _shares(branch, place, stack(branch, items))


def _item_shares(
    item: Space[Any], part: str, lists: Iterable[Iterable[Any]]
) -> Iterator[tuple[_Line, Any]]:
    return _shares(item, part, stack(item, list(chain.from_iterable(lists))))


def _row_shares(
    item: Space[Any], part: str, lengths: _Line, batches: Iterable[Any]
) -> Iterator[tuple[_Line, Any]]:
    """Take apart elements that are batches of `item`. A Graph with no edges has None for them."""
    empty = stack(item, [])
    batches = [empty if batch is None else batch for batch in batches]
    yield lengths, [batch_length(item, batch) for batch in batches]
    yield from _shares(item, f"{part}[*]", joined_batches(item, [empty, *batches]))


def _declared(low: float, high: float) -> Range:
    """Put an infinity for the limit of a 64-bit integer, which stands in for no bound."""
    has_no_low, has_no_high = low == -(2**63), high in (2**63 - 1, 2**64 - 1)
    return -math.inf if has_no_low else low, math.inf if has_no_high else high


def _length_line(part: str, space: Text | SequenceSpace | Map) -> _Line:
    longest = math.inf if space.max_length is None else space.max_length
    return _Line(f"{part} (length)", (space.min_length, longest), True)


@functools.lru_cache(maxsize=4096)
def _beneath(part: str, *steps: str | int) -> str:
    return part + format_path(("_", *steps))[1:]
