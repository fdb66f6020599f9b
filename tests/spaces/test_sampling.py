"""Samples are uniform and exact, right up to the limits of each dtype."""

import collections
import itertools
import math

import numpy as np
import pytest

import fehu_py as fh
from fehu_py._core.rng import random_below
from tests.sample_spaces import CELL, Move
from tests.spaces.frequencies import assert_follows, assert_frequencies, assert_uniform

INF = np.inf
N = 6000
GENERATORS = [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_statistical_checks_notice_a_bias(rng):
    with pytest.raises(AssertionError):
        assert_uniform(np.rint(rng.uniform(0, 4, N)), range(5))
    with pytest.raises(AssertionError):
        assert_follows(rng.random(N) ** 1.3, lambda x: x)


@pytest.mark.parametrize(
    "space",
    [
        fh.Discrete(7, start=-3),
        fh.Choice(Move),
        fh.MultiBinary([2, 2]),
        fh.MultiDiscrete([3, 4], start=[-1, 5]),
        fh.MultiDiscrete.from_ranges([[0, 4]]),
        fh.Box([0, 0, 1], 1, dtype=bool),
        fh.Box(2**60 + 1, 2**60 + 9, dtype=np.uint64),
        fh.Box(125, 127, (), np.int8),
        fh.Text(2, min_length=2, charset="a\0\U0001f600"),
        fh.Tuple([fh.Discrete(3)] * 2),
        fh.OneOf(fh.Discrete(2), fh.MultiBinary(1)),
        fh.Sequence(fh.Discrete(2), min_length=6, max_length=6),
        fh.Sequence(CELL, min_length=2, max_length=2),
        fh.Sequence(fh.MultiBinary(2), min_length=2, max_length=2, stack=True),
    ],
    ids=repr,
)
def test_every_member_is_as_likely(space, rng):
    indices = [space.index_of(space.sample(rng=rng)) for _ in range(3000)]
    assert_uniform(indices, range(space.cardinality()))


@pytest.mark.parametrize(
    "space",
    [
        fh.Text(1, charset="abc"),
        fh.Text(2, min_length=2, charset="aé\U0001f600"),
        fh.OneOf(fh.Discrete(2), fh.MultiBinary(1)),
        fh.MultiDiscrete([3, 2], start=[-128, 126], dtype=np.int8),
    ],
    ids=repr,
)
def test_parts_that_are_drawn_together_are_uniform_and_independent(space, rng):
    many, count = fh.Tuple([space, fh.Discrete(1, start=7)] * 10), space.cardinality()
    samples = [many.sample(rng=rng) for _ in range(3000)]
    assert all(map(many.contains, samples))
    pairs = collections.Counter((space.index_of(x[0]), space.index_of(x[18])) for x in samples)
    alone = collections.Counter(space.index_of(space.sample(rng=rng)) for _ in range(20_000))
    chances = {(a, b): alone[a] * alone[b] for a in range(count) for b in range(count)}
    assert_frequencies(list(pairs.elements()), chances)


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("size", [1, 3, 63, 86, 128, 300])
def test_every_character_is_as_likely(size, generator):
    charset = "".join(map(chr, range(size)))
    text = fh.Text(N, min_length=N, charset=charset).sample(rng=np.random.Generator(generator(0)))
    assert_uniform(text, charset)


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 255, np.uint8),
        (-128, 127, np.int8),
        (-100, 99, np.int8),
        (-8, 7, np.int16),
        (0, 3 * 2**30 - 1, np.uint32),
        (0, 2**62 - 1, np.int64),
        (0, 2**63 - 1, np.int64),
        (-(2**63), 2**63 - 1, np.int64),
        (0, 2**64 - 1, np.uint64),
        (0, 3 * 2**62 - 1, np.uint64),
    ],
)
def test_both_the_high_and_the_low_bits_of_integers_are_uniform(low, high, dtype, generator):
    rng, count = np.random.Generator(generator(0)), high - low + 1
    draws = [fh.Box(low, high, (N,), dtype).sample(rng=rng).tolist()]
    if count < 2**64:
        space = fh.MultiDiscrete([count] * N, start=low, dtype=dtype)
        draws.append(space.sample(rng=rng).tolist())
        space = fh.Discrete(count, start=low, dtype=dtype)
        draws.append([space.sample(rng=rng) for _ in range(N)])
    for numbers in draws:
        assert_uniform([(x - low) * 8 // count for x in numbers], range(8))
        assert_uniform([x % 4 for x in numbers], range(4))


class TopWordsFirst(np.random.Generator):
    """Its first raw words are the largest, which no remainder may use."""

    def __init__(self):
        super().__init__(np.random.MT19937(0))
        self.is_fresh = True

    def integers(self, *arguments, **keywords):
        if self.is_fresh:
            self.is_fresh = False
            return np.full(keywords["size"], 2**64 - 1, np.uint64)
        return super().integers(*arguments, **keywords)


def test_a_word_that_would_favour_small_numbers_is_drawn_again():
    assert_uniform(fh.MultiDiscrete([3] * N).sample(rng=TopWordsFirst()), range(3))


def test_random_below_reaches_past_int64(rng):
    assert_uniform([random_below(rng, 2**64) >> 62 for _ in range(1000)], range(4))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_bounded_floats_are_uniform_over_the_whole_dtype(dtype, rng):
    top = float(np.finfo(dtype).max)
    for low, high in [(-top, top), (0, top), (-1, 3)]:
        x = fh.Box(low, high, (N,), dtype).sample(rng=rng).astype(float)
        assert_follows((x / 2 - low / 2) / (high / 2 - low / 2), lambda u: u)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_each_item_follows_the_law_of_its_own_bounds(dtype, rng):
    lows, highs = np.tile([2, -INF, 1, -INF], (N, 1)), np.tile([4, INF, INF, -1], (N, 1))
    bounded, free, above, below = fh.Box(lows, highs, dtype=dtype).sample(rng=rng).T.astype(float)
    assert_follows(bounded, lambda x: (x - 2) / 2)
    assert_follows(free, lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)
    assert_follows(above, lambda x: 1 - math.exp(1 - x))
    assert_follows(below, lambda x: math.exp(x + 1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_samples_between_extreme_bounds_are_finite_members(dtype, rng):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.tiny, 1, np.nextafter(dtype(1), dtype(2)), info.max, INF]
    ends = sorted({0.0, *map(float, ends), *(-float(end) for end in ends)})
    pairs = [p for p in itertools.combinations_with_replacement(ends, 2) if p[0] < INF > -p[1]]
    spaces = [fh.Box(low, high, (500,), dtype) for low, high in pairs]
    for space in [*spaces, fh.Box(*np.array(pairs * 50).T, dtype=dtype)]:
        x = space.sample(rng=rng)
        assert x in space
        assert np.isfinite(x).all()


@pytest.mark.parametrize(
    "space",
    [
        fh.Text(4, min_length=0),
        fh.Sequence(fh.Discrete(2), min_length=2, max_length=5),
        fh.Sequence(fh.Discrete(2), max_length=3, stack=True),
    ],
    ids=repr,
)
def test_every_allowed_length_is_as_likely(space, rng):
    lengths = [len(space.sample(rng=rng)) for _ in range(2000)]
    assert_uniform(lengths, range(space.min_length, space.max_length + 1))


def test_an_unbounded_length_is_the_minimum_plus_a_geometric_number(rng):
    space = fh.Sequence(fh.Discrete(2), min_length=2)
    lengths = [min(len(space.sample(rng=rng)), 5) for _ in range(2000)]
    assert_frequencies(lengths, {2: 1 / 4, 3: 3 / 16, 4: 9 / 64, 5: 27 / 64})


def test_two_graphs_in_a_row_are_independent():
    space = fh.Graph(fh.Discrete(2), fh.Discrete(2))
    space.seed(0)
    graphs = [space.sample(num_nodes=2, num_edges=1) for _ in range(2000)]
    bits = [(g.nodes.item(0), g.edges.item(0), g.edge_links.item(0)) for g in graphs]
    pairs = [a + b for a, b in zip(bits[::2], bits[1::2], strict=True)]
    assert_uniform(pairs, list(itertools.product([0, 1], repeat=6)))


def test_a_graph_has_the_size_asked_for(rng):
    space = fh.Graph(fh.Box(0, 1, (3,)), fh.Discrete(2))
    assert space.sample(rng=rng, num_nodes=0).nodes.shape == (0, 3)
    assert space.sample(rng=rng, num_edges=0)[1:] == (None, None)
    assert space.sample(rng=rng, num_nodes=1, num_edges=2).edge_links.tolist() == [[0, 0]] * 2
    assert len(space.sample(rng=rng, num_nodes=100_000).edges) < 1_000_000
    for sizes in ({"num_nodes": -1}, {"num_nodes": 0, "num_edges": 1}, {"num_edges": 2**31}):
        with pytest.raises(fh.ArgumentError, match="num_"):
            space.sample(**sizes)


def test_writing_to_a_sample_changes_no_other(rng):
    space = fh.Sequence(fh.Box(1, 1, (2,), np.int8), min_length=3, max_length=3)
    rows = [*space.sample(rng=rng), *space.sample(rng=rng)]
    rows[0][:] = 0
    assert collections.Counter(np.ravel(rows).tolist()) == {0: 2, 1: 10}
