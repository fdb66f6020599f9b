"""Running summaries of numbers and of categories, in memory that does not grow with a run."""

import collections
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fehu_py._core.numbers import Array
from fehu_py._core.rng import make_rng
from fehu_py.testing.coverage.rows import (
    CoverageRow,
    Histogram,
    Range,
    spell_names,
    spell_number,
    spell_range,
)

_BINS = 10
_LARGEST_SAMPLE = 2**16
# A bound past this stands in for no bound, so a histogram up to it would show nothing.
_LARGEST_REAL_BOUND = 1e9


class NumberTally:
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
            remark = "" if seen == self._declared else f"always {spell_number(seen[0])}"
        elif constant:
            remark = f"{constant} of its {lows.size} numbers never changed"
        histogram = _histogram(self._sample, None, self._declared, seen)
        return CoverageRow(self._part, self._count, self._declared, seen, histogram, remark=remark)


class CategoryTally:
    """How often each integer of a range came. They are options or branches if they have `names`."""

    def __init__(self, part: str, declared: Range, names: Sequence[str] | None = None) -> None:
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
            remark = f"never {spell_names(missing)}" if missing else ""
            if len(numbers) == 1 and missing:
                remark = f"always {spell_names((self._name(numbers[0]),))}"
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
            f"{first} or more" if last == math.inf else spell_range((first, last))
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
