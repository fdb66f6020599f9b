"""Masks and probabilities, for every kind."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import fehu_py as fh
from tests.sample_spaces import CELL, Cell, Even, Move, Switch
from tests.spaces.frequencies import assert_frequencies, assert_uniform

TWO, THREE = fh.Discrete(2), fh.Discrete(3, start=10)
MULTI, TEXT = fh.MultiDiscrete([3, 2], start=[10, 0]), fh.Text(2, charset="abc")
GRID = fh.MultiDiscrete([[2, 2], [2, 2]], dtype=np.int8)
GRAPH = fh.Graph(THREE, TWO)


def hashable(x):
    if isinstance(x, np.ndarray):
        return tuple(x.ravel().tolist())
    if isinstance(x, dict):
        x = tuple(x.values())
    return tuple(map(hashable, x)) if isinstance(x, tuple) else x


def draws(space, count=400, **arguments):
    rng = np.random.default_rng(0)
    samples = [space.sample(rng=rng, **arguments) for _ in range(count)]
    assert all(map(space.contains, samples))
    return list(map(hashable, samples))


def names(x):
    return type(x).__name__


# Zeros and ones mean the same as a mask and as weights.
@pytest.mark.parametrize("argument", ["mask", "probability"])
@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        *[(THREE, np.array([1, 0, 1], t), [10, 12]) for t in ("i1", "?", "u8", "f4", ">i4")],
        (THREE, [True, False, True], [10, 12]),
        (fh.Choice(Move), (0, 1, 1), [Move.RIGHT, Move.JUMP]),
        (Switch(), [0, 1], ["on"]),
        (Even(), [0, 1, 1, 1, 1, 1, 0, 0, 0, 0], [2, 4]),
        (MULTI, ([1, 0, 1], np.int8([0, 1])), [(10, 1), (12, 1)]),
        (MULTI, np.array([1, 0, 1, 0, 1], bool), [(10, 1), (12, 1)]),
        (MULTI, ([0, 1, 0], None), [(11, 0), (11, 1)]),
        (fh.MultiDiscrete([3, 3]), np.array([[0, 1, 1], [1, 0, 0]]), [(1, 0), (2, 0)]),
        (fh.MultiDiscrete(3), [1, 0, 1], [(0,), (2,)]),
        (fh.MultiDiscrete([256], start=-128, dtype=np.int8), np.arange(256) == 255, [(127,)]),
        (GRID, (([1, 0], [0, 1]), ([1, 1], [1, 0])), [(0, 1, 0, 0), (0, 1, 1, 0)]),
        (GRID, np.array([[[1, 0], [0, 1]], [[1, 1], [1, 0]]]), [(0, 1, 0, 0), (0, 1, 1, 0)]),
        (TEXT, (2, [1, 0, 1]), ["aa", "ac", "ca", "cc"]),
        (TEXT, (None, [0, 1, 0]), ["", "b", "bb"]),
        (TEXT, (1, None), ["a", "b", "c"]),
        (TEXT, (None, [0, 0, 0]), [""]),
        (fh.Tuple(THREE, TWO), ([0, 0, 1], None), [(12, 0), (12, 1)]),
        (fh.Tuple(TWO, TWO), np.eye(2), [(0, 1)]),
        (fh.Dict(a=TWO, b=THREE), {"b": [1, 0, 0], "a": None}, [(0, 10), (1, 10)]),
        (CELL, {"row": [0, 0, 1], "column": [1, 0, 0, 1]}, [Cell(2, 1), Cell(2, 4)]),
        (fh.Sequence(TWO), ([0, 2], [0, 1]), [(), (1, 1)]),
        (fh.Sequence(TWO), (None, [0, 0]), [()]),
        (fh.Sequence(TWO, stack=True), (np.int64(1), None), [(0,), (1,)]),
        (fh.OneOf(TWO, THREE), ([0, 1], [1, 0, 0]), [(0, 1), (1, 10)]),
        (fh.OneOf(THREE, TWO), ([0, 0, 0], None), [(1, 0), (1, 1)]),
        (fh.OneOf(fh.Tuple(TWO, TWO), TWO), ((None, [0, 0]), [1, 0]), [(1, 0)]),
    ],
    ids=names,
)
def test_exactly_what_is_allowed_is_drawn_evenly(space, mask, allowed, argument):
    assert_uniform(draws(space, 200, **{argument: mask}), allowed)


@pytest.mark.parametrize(
    ("space", "weights", "chances"),
    [
        (THREE, np.float32([0.25, 0, 0.750001]), {10: 1, 12: 3}),
        (THREE, [1.7e308, 1.7e308, 0.85e308], {10: 2, 11: 2, 12: 1}),
        (TWO, [5e-324, 1.5e-323], {0: 1, 1: 3}),
        (MULTI, ([1, 0, 3], [0, 9]), {(10, 1): 1, (12, 1): 3}),
        (MULTI, [0, 1e300, 0, 1e-300, 3e-300], {(11, 0): 1, (11, 1): 3}),
        (fh.MultiBinary(3), [0, 0.25, 1], {(0, 0, 1): 3, (0, 1, 1): 1}),
        (TEXT, (1, [3, 0, 1]), {"a": 3, "c": 1}),
        (fh.Sequence(TWO), (1, [1, 3]), {(0,): 1, (1,): 3}),
        (fh.Dict(a=fh.Choice(["x", "y"])), {"a": [1, 3]}, {("x",): 1, ("y",): 3}),
    ],
    ids=names,
)
def test_weights_are_normalised(space, weights, chances):
    assert_frequencies(draws(space, 1000, probability=weights), chances)


def test_multi_binary_fixes_zeros_and_ones_and_frees_twos():
    allowed = [(0, 1, *free) for free in itertools.product([0, 1], repeat=2)]
    assert_uniform(draws(fh.MultiBinary([2, 2]), mask=[[0, 1], [2, 2]]), allowed)


def test_a_graph_takes_one_mask_for_all_rows_or_one_for_each():
    def sample(mask):
        return GRAPH.sample(mask, num_nodes=2, num_edges=3)

    assert hashable(sample(([0, 1, 0], [0, 1]))[:2]) == ((11, 11), (1, 1, 1))
    each = ([0, 0, 1], [1, 0, 0]), ([1, 0], [0, 1], [1, 0])
    assert hashable(sample(each)[:2]) == ((12, 10), (0, 1, 0))
    assert GRAPH.sample((None, [0, 0])).edges is None


def test_a_branch_whose_own_class_refuses_all_that_its_mask_allows_is_never_chosen():
    assert set(draws(fh.OneOf(Even(), TWO), 3, mask=([0, 1] * 5, [0, 1]))) == {(1, 1)}


@pytest.mark.parametrize("argument", ["mask", "probability"])
@pytest.mark.parametrize(
    ("space", "mask", "path"),
    [
        (TWO, [0, 0], ()),
        (MULTI, [1, 1, 1, 0, 0], (1,)),
        (GRID, np.array([[[1, 1], [1, 1]], [[0, 0], [1, 1]]]), (1, 0)),
        (GRID, ((None, None), ([0, 0], None)), (1, 0)),
        (TEXT, (1, [0, 0, 0]), ()),
        (fh.Dict(a=fh.Tuple(TWO)), {"a": ([0, 0],)}, ("a", 0)),
        (fh.Sequence(TWO, min_length=1), (None, [0, 0]), ()),
        (fh.Sequence(TWO), ([], None), ()),
        (fh.OneOf(TWO, TWO), ([0, 0], [0, 0]), ()),
        (GRAPH, ([0, 0, 0], None), ("nodes",)),
    ],
    ids=names,
)
def test_a_mask_that_allows_nothing_is_refused(space, mask, path, argument):
    with pytest.raises(fh.EmptyMaskError, match=argument) as caught:
        space.sample(**{argument: mask})
    assert caught.value.path == path


@pytest.mark.parametrize("argument", ["mask", "probability"])
@pytest.mark.parametrize(
    ("space", "mask"),
    [
        *[(TWO, x) for x in ([1], [1, 1, 1], [[1, 1]], 1, "11", [-1, 1], [np.nan, 1], [np.inf, 1])],
        *[(MULTI, x) for x in ([1] * 4, ([1] * 3,), ([1] * 3, [1] * 3), np.ones((2, 3)), (), 1)],
        (MULTI, ([0, 0, 0], [1])),
        *[(fh.MultiBinary(2), x) for x in ([1], [3, 0], [-1, 0], [257, 0])],
        (fh.Box(0, 1), [1]),
        *[(TEXT, x) for x in ([1, 1, 1], (3, None), (1.0, None), (None, [1]))],
        *[(fh.Tuple(TWO, TWO), x) for x in ([None], [1, 1], {0: None, 1: None})],
        *[(fh.Dict(a=TWO), x) for x in ({}, {"a": None, "b": None}, [None], {"a": [1]})],
        *[(fh.Sequence(TWO, max_length=2), x) for x in (1, (3, None), (0, [1]), ([1, -1], None))],
        *[(fh.OneOf(TWO, TWO), x) for x in ([None], [1, 1], (None, [1]))],
        (fh.OneOf(fh.Tuple(TWO, TWO), TWO), (([0, 0], [1]), None)),
        *[(GRAPH, x) for x in ([None], ([1], None), (None, [1]))],
        (fh.Graph(TWO), (None, [1, 1])),
    ],
    ids=names,
)
def test_a_malformed_mask_is_refused_before_any_draw(space, mask, argument):
    rng = np.random.default_rng(0)
    with pytest.raises(fh.FehuError) as caught:
        space.sample(rng=rng, **{argument: mask})
    assert not isinstance(caught.value, fh.EmptyMaskError)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("space", "arguments", "message"),
    [
        (TWO, {"mask": [2, 0]}, r"mask\[0\]"),
        (TWO, {"mask": np.int8([1, 2])}, r"mask\[1\]"),
        (TWO, {"mask": [0.5, 0.5]}, r"mask\[0\]"),
        (TWO, {"mask": [1, 1], "probability": [1, 1]}, "not both"),
        (fh.MultiBinary(2), {"mask": [True, False]}, "ambiguous"),
        (fh.MultiBinary(2), {"mask": np.ones(2, bool)}, "ambiguous"),
    ],
    ids=names,
)
def test_an_ambiguous_mask_is_refused(space, arguments, message):
    with pytest.raises(fh.ArgumentError, match=message):
        space.sample(**arguments)


@pytest.mark.slow
def test_masks_are_checked_under_python_dash_o():
    program = (
        "import fehu_py as fh\n"
        "for mask in ([0, 0], [1]):\n"
        "    try: fh.Discrete(2).sample(mask)\n"
        "    except fh.FehuError as error: print(type(error).__name__)"
    )
    output = subprocess.check_output([sys.executable, "-O", "-c", program], text=True)
    assert output.split() == ["EmptyMaskError", "ArgumentError"]
