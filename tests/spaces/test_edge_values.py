"""What `boundary_values` and `near_misses` list. test_laws.py checks that they are right."""

import numpy as np
import pytest
from hypothesis import given

import fehu_py as fh
from fehu_py import value
from fehu_py.testing.strategies import specs

TOP = float(np.finfo(np.float32).max)


def plain(values):
    items = map(value.to_python, values)
    return [x.tolist() if isinstance(x, np.ndarray) else x for x in items]


@pytest.mark.parametrize(
    ("space", "ends", "more"),
    [
        (fh.Discrete(9, start=-4), [-4, 4], [0, -3, 3]),
        (fh.Discrete(1), [0], []),
        (fh.Box(-np.inf, np.inf), [[-np.inf], [np.inf]], [[0], [-TOP], [TOP]]),
        (fh.Box(1, 5, (2,), np.uint8), [[1, 1], [5, 5]], [[1, 5], [5, 1], [2, 2], [4, 4]]),
        (fh.Text(5, min_length=1, charset="ab"), ["a", "aa"], ["ababa", "bb"]),
        (fh.Sequence(fh.Discrete(2), max_length=3), [[], [0], [1], [0, 1, 0]], []),
        (fh.Tuple(fh.Discrete(2), fh.Discrete(2)), [[0, 0], [1, 1]], [[0, 1], [1, 0]]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_boundary_values(space, ends, more):
    assert plain(space.boundary_values()) == ends
    assert plain(space.boundary_values(thorough=True)) == ends + more


@given(specs(max_depth=2).map(fh.from_spec))
def test_a_composite_shows_every_edge_of_its_child(child):
    other = fh.Discrete(5)
    for thorough in (False, True):
        shown = [
            {v.items[1] for v in fh.Tuple(other, child).boundary_values(thorough=thorough)},
            {v.fields["a"] for v in fh.Dict(a=child, b=other).boundary_values(thorough=thorough)},
            {v.items[1] for v in fh.OneOf(other, child).boundary_values(thorough=thorough)},
            {x for v in fh.Sequence(child).boundary_values(thorough=thorough) for x in v.items},
        ]
        assert all(edges >= set(child.boundary_values(thorough=thorough)) for edges in shown)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (fh.Discrete(3), [-1, 3, 0.0]),
        (fh.Box(0, 255, (2,), np.uint8), [np.array([-1, 0]), np.array([256, 255]), np.zeros(2)]),
        (fh.Box(0, 1), [np.array([x]) for x in (-(2.0**-149), 1 + 2.0**-23, np.nan)]),
        (fh.Box(0, TOP), [np.array([np.inf]), np.zeros(2), np.zeros(1, int)]),
        (fh.Text(2, min_length=2, charset="a"), ["a", "aaa", "!a"]),
        (fh.Dict(a=fh.Discrete(1)), [{"a": 1}, {}, {"a": 0, "unknown": None}]),
        (fh.Tuple(fh.Discrete(1), fh.Discrete(1)), [[1, 0], [0, 1], [0], [0, 0, 0]]),
        (fh.Sequence(fh.Discrete(1), min_length=2, max_length=2), [[1, 0], [0], [0, 0, 0]]),
        (fh.OneOf(fh.Discrete(1)), [[0, 1], [1, 0], [-1, 0]]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_near_misses_are_one_step_out(space, expected):
    assert set(map(value.of, expected)) <= set(space.near_misses())


def test_their_number_grows_with_the_leaves_and_not_with_an_arrays_size():
    def count(space):
        return len(space.boundary_values(thorough=True)) + len(space.near_misses())

    assert count(fh.Box(0, 1, (100, 100))) == count(fh.Box(0, 1, (2,)))
    assert count(fh.Tuple([fh.Discrete(9)] * 100)) <= 100 * count(fh.Discrete(9))
