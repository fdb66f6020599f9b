"""The table of spaces that every route and every law is tried on.

A new named space is one line in `tests/sample_spaces.py`, and a new family is one in `FAMILIES`.
A family is drawn once in each process, so the tests share its spaces and their compiled functions.
Pass `rng=` to sample one, and never seed it.
"""

import functools

import numpy as np
import pytest
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing import elements, specs
from tests.effort import scaled
from tests.routes.annotations import annotated_types
from tests.routes.typed_spaces import KINDS, generated, typed_spaces
from tests.sample_spaces import SPACES


@st.composite
def cases(draw, spaces):
    """Generate a space with two of its elements."""
    space = draw(spaces)
    return space, [draw(elements(space)), draw(elements(space))]


def _drawn(spaces, count):
    return generated(cases(spaces), scaled(count))


def _with_a_sample_and_edges(space):
    edges = [space.unpack(edge).unwrap() for edge in space.boundary_values(thorough=True)]
    return space, [space.sample(rng=np.random.default_rng(0)), *edges]


FAMILIES = {
    "named": lambda: [_with_a_sample_and_edges(space) for space in SPACES.values()],
    "generated": lambda: _drawn(specs().map(fh.from_spec), 150),
    # Left to itself, Hypothesis dwells on a few kinds.
    "typed": lambda: [
        case
        for kind in dict.fromkeys(KINDS)
        for case in _drawn(typed_spaces(kind=kind), 15 * KINDS.count(kind))
    ],
    "annotated": lambda: _drawn(annotated_types().map(lambda pair: fh.space_of(pair[0])), 80),
}

every_family = pytest.mark.parametrize("family", FAMILIES)


@functools.cache
def cases_of(family):
    """Return pairs of a space and at least two of its elements."""
    return FAMILIES[family]()


def spaces_of(family):
    return [space for space, _ in cases_of(family)]
