"""Statistical checks. Each fails a fair sampler about once in a million runs."""

import collections
import math


def assert_frequencies(draws, chances):
    """Pearson's chi-squared test, with the Wilson-Hilferty approximation of its quantile."""
    counts, total = collections.Counter(draws), sum(chances.values())
    assert counts.keys() == chances.keys()
    expected = {outcome: len(draws) * chance / total for outcome, chance in chances.items()}
    statistic = sum((counts[outcome] - mean) ** 2 / mean for outcome, mean in expected.items())
    freedom = max(len(chances) - 1, 1)
    spread = 2 / (9 * freedom)
    assert statistic < freedom * (1 - spread + 4.75 * math.sqrt(spread)) ** 3


def assert_uniform(draws, outcomes):
    assert_frequencies(draws, dict.fromkeys(outcomes, 1))


def assert_follows(draws, cumulative):
    """The Kolmogorov-Smirnov test."""
    n = len(draws)
    distance = max(abs(cumulative(x) - (i + 0.5) / n) for i, x in enumerate(sorted(draws)))
    assert distance < 2.7 / math.sqrt(n)
