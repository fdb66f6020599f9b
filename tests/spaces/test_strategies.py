"""The strategies give members, reach the edges and shrink to the simplest."""

import random

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples
from tests.sample_spaces import CELL, Cell, Move, every_space, same_element

SEARCH = settings(max_examples=2000, phases=[Phase.generate])


@every_space
@examples(10)
@given(data=st.data())
def test_elements_are_members_in_their_declared_type(space, data):
    x = data.draw(elements(space))
    assert same_element(space.check(x).unwrap(), x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "simplest"),
    [
        (fh.Discrete(9, start=-4), 0),
        (fh.Box(1, 5, (2,)), np.ones(2, np.float32)),
        (fh.Box(-9, 9, (50, 50), np.int8), np.zeros((50, 50), np.int8)),
        (fh.Text(min_length=2), "aa"),
        (fh.Text(50_000, min_length=20_000), "a" * 20_000),
        (CELL, Cell(0, 1)),
        (fh.Choice(Move), Move.LEFT),
    ],
    ids=lambda x: type(x).__name__,
)
def test_elements_shrink_to_the_simplest(space, simplest):
    assert same_element(find(elements(space), lambda x: True), simplest)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_failure_does_not_stay_on_a_bound_that_it_does_not_need(seed):
    space = fh.Tuple(fh.Box(-5, 5, (2,)), fh.Discrete(100))
    speed, hit = find(elements(space), lambda x: x[1] > 41, random=random.Random(seed))
    assert (speed.tolist(), hit) == ([0, 0], 42)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "is_edge"),
    [
        (fh.Discrete(10**15), lambda x: x == 10**15 - 1),
        (fh.Box(-np.inf, np.inf, (3,)), lambda x: x[0] == -np.inf),
        (fh.Box(0, 255, (84, 84), np.uint8), lambda x: x.min() == 255),
        (fh.Text(200), lambda x: len(x) == 200),
        (fh.Graph(fh.Discrete(2), fh.Discrete(2)), lambda x: x.edges is not None),
    ],
    ids=lambda x: type(x).__name__,
)
def test_elements_reach_the_edges(space, is_edge):
    assert find(elements(space), is_edge, settings=SEARCH) in space


@pytest.mark.slow
def test_specs_reach_every_kind_and_depth():
    seen = []

    @settings(max_examples=400)
    @given(specs())
    def collect(spec):
        seen.append(spec)

    collect()
    assert len({spec.kind for spec in seen}) == 15
    assert {spec.depth for spec in seen} == {0, 1, 2, 3}


@pytest.mark.parametrize("dtype_kind", "biuf")
def test_specs_reach_a_box_of_every_kind_of_dtype(dtype_kind):
    boxes = specs(max_depth=0).filter(lambda spec: spec.kind == "Box")
    found = find(boxes, lambda spec: spec.dtype.kind == dtype_kind, settings=SEARCH)
    assert found.dtype.kind == dtype_kind


def test_specs_shrink_to_the_fewest_parts():
    assert find(specs(max_depth=0), lambda spec: spec.kind == "Text").max_length == 0
    assert find(specs(max_depth=1), lambda spec: spec.kind == "Dict") == fh.DictSpec({})


def test_elements_wants_a_space():
    with pytest.raises(fh.ArgumentTypeError, match="space must be"):
        elements(fh.DiscreteSpec(2))
