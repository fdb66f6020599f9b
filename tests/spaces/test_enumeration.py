"""`cardinality`, `elements`, `index_of` and `element_at`."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing.strategies import elements, specs
from tests.refusals import raises_at
from tests.sample_spaces import CELL, Cell, Even, Move, Switch, same_element

TWO = fh.Discrete(2)


@pytest.mark.parametrize(
    ("space", "members"),
    [
        (fh.Discrete(3, start=-1), [-1, 0, 1]),
        (fh.Box([1, -1], [2, 0], dtype=np.int8), list(np.int8([[1, -1], [1, 0], [2, -1], [2, 0]]))),
        (fh.Box(0, 1, (), bool), [np.array(False), np.array(True)]),
        (fh.Box(0, 9, (0,), np.int8), [np.int8([])]),
        (fh.MultiBinary(2), list(np.int8([[0, 0], [0, 1], [1, 0], [1, 1]]))),
        (fh.MultiDiscrete([1, 2], start=5), list(np.int64([[5, 5], [5, 6]]))),
        (fh.Text(2, charset="ba"), ["", "b", "a", "bb", "ba", "ab", "aa"]),
        (fh.Text(3, min_length=2, charset="a"), ["aa", "aaa"]),
        (fh.Tuple(), [()]),
        (fh.Tuple(Switch(), TWO), [("off", 0), ("off", 1), ("on", 0), ("on", 1)]),
        (fh.Dict(b=TWO, a=fh.Discrete(1)), [{"b": 0, "a": 0}, {"b": 1, "a": 0}]),
        (fh.Sequence(TWO, max_length=1), [(), (0,), (1,)]),
        (fh.Sequence(TWO, max_length=1, stack=True), [np.int64(x) for x in ([], [0], [1])]),
        (fh.OneOf(TWO, fh.Tuple()), [(0, 0), (0, 1), (1, ())]),
        (fh.Choice(Move), list(Move)),
        (CELL, [Cell(row, column) for column in range(1, 5) for row in range(3)]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_members_in_order(space, members):
    assert space.cardinality() == len(members)
    assert same_element(list(space.elements()), members)
    assert list(map(space.index_of, members)) == list(range(len(members)))


@given(specs().map(fh.from_spec), st.data())
def test_index_of_inverts_element_at(space, data):
    count = space.cardinality()
    assume(count is not None)
    assert type(count) is int
    for i in (0, count - 1, data.draw(st.integers(0, 2**64)) % count):
        assert space.index_of(space.element_at(i)) == i
    x = data.draw(elements(space))
    assert same_element(space.element_at(space.index_of(x)), x)


def test_huge_spaces_are_counted_exactly_and_listed_lazily():
    space = fh.MultiDiscrete([1000] * 1000)
    assert space.cardinality() == 1000**1000
    assert [x.sum() for x in itertools.islice(space.elements(), 3)] == [0, 1, 2]
    assert space.index_of([999] * 1000) == 1000**1000 - 1
    assert fh.Box(0, 255, (210, 160, 3), np.uint8).cardinality() == 1 << 8 * 100_800
    assert fh.Box(-np.inf, np.inf, (), np.int64).cardinality() == 2**64
    text = fh.Text(300, charset="abc")
    for word in ("c" * 299, "a" * 300):
        assert text.element_at(text.index_of(word)) == word


@pytest.mark.parametrize(
    "space", [fh.Box(0, 1), fh.Sequence(TWO), fh.Graph(TWO), fh.OneOf(fh.Dict(a=fh.Box(0, 1)))]
)
def test_floats_and_unbounded_spaces_are_not_finite(space):
    assert space.cardinality() is None
    for call in (space.elements, lambda: space.element_at(0), lambda: space.index_of(None)):
        with pytest.raises(fh.UnsupportedSpaceError, match="not finite"):
            call()


def test_a_huge_part_is_not_counted_beside_one_that_is_not_finite():
    huge, floats = fh.Text(2**31), fh.Box(0, 1)
    for space in (fh.Tuple(huge, floats), fh.OneOf(huge, floats), fh.Sequence(huge)):
        assert space.cardinality() is None


def test_a_partial_space_is_refused_with_its_path():
    with raises_at(fh.UnsupportedSpaceError, "a", 1):
        fh.Dict(a=fh.Tuple(TWO, Even())).cardinality()


def test_a_bad_index_or_element_is_refused():
    for i in (-1, 2, 10**5000, 1.0, True):
        with pytest.raises(fh.FehuError, match=r"^i "):
            TWO.element_at(i)
    with raises_at(fh.ElementError):
        TWO.index_of(2)
