"""The same vectors, bounds and batches as the installed Gymnasium, wherever it has an answer."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import utils as their_batches
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from tests.effort import examples
from tests.sample_spaces import same_element

IS_CURRENT = tuple(map(int, gymnasium.__version__.split(".")[:2])) >= (1, 4)
pytestmark = pytest.mark.skipif(not IS_CURRENT, reason="we follow the layout of Gymnasium 1.4")

shapes = st.lists(st.integers(1, 3), min_size=1, max_size=2).map(tuple)
integer_dtypes = st.sampled_from([np.int64, np.int32, np.int16, np.int8])


@st.composite
def boxes(draw):
    shape = draw(shapes)
    dtype = draw(
        st.sampled_from(
            ["float32", "float64", "float16", "int64", "int8", "uint8", "uint32", "bool"]
        )
    )
    if dtype == "bool":
        return fh.Box(0, 1, shape, dtype)
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    low = rng.integers(0 if dtype[0] == "u" else -9, 9, shape)
    high = low + rng.integers(0, 9, shape)
    if dtype[0] == "f":
        low, high = np.where(low < -5, -np.inf, low / 7), np.where(high > 9, np.inf, high / 7)
    return fh.Box(low, high, shape, dtype)


@st.composite
def multi_discretes(draw):
    shape, rng = draw(shapes), np.random.default_rng(draw(st.integers(0, 99)))
    sizes, start = rng.integers(1, 5, shape), rng.integers(-3, 3, shape)
    return fh.MultiDiscrete(sizes, start=start, dtype=draw(integer_dtypes))


leaves = st.one_of(
    st.builds(fh.Discrete, st.integers(1, 9), start=st.integers(-4, 4), dtype=integer_dtypes),
    boxes(),
    st.builds(fh.MultiBinary, shapes),
    multi_discretes(),
    st.builds(fh.Text, st.integers(1, 5), charset=st.sampled_from(["cab", "01", "zé "])),
)


def composites(children):
    parts = st.lists(children, min_size=1, max_size=3)
    fields = st.dictionaries(st.sampled_from("cab"), children, min_size=1)
    return st.one_of(
        parts.map(fh.Tuple),
        parts.map(fh.OneOf),
        st.builds(fh.Dict, fields, sort_keys=st.booleans()),
    )


spaces = st.recursive(leaves, composites, max_leaves=6)


@pytest.mark.filterwarnings("ignore:.*precision lowered")  # Gymnasium's own flatten_space warns.
@examples(300)
@given(spaces, st.integers(0, 99))
def test_flat_vectors_dtypes_and_bounds(space, seed):
    theirs, x = to_gymnasium(space), space.sample(rng=np.random.default_rng(seed))
    assert fh.flatdim(space) == gymnasium.spaces.flatdim(theirs)
    flat = gymnasium.spaces.flatten(theirs, x)
    assert same_element(fh.flatten(space, x), flat)
    assert same_element(fh.unflatten(space, flat), x)
    assert fh.flatten_space(space) == from_gymnasium(gymnasium.spaces.flatten_space(theirs))


@examples(200)
def as_tuples(x):
    """Our `out` has lists where sizes vary, so that they can be filled."""
    if isinstance(x, dict):
        return {key: as_tuples(part) for key, part in x.items()}
    return tuple(map(as_tuples, x)) if isinstance(x, tuple | list) else x


@given(spaces, st.integers(1, 3), st.integers(0, 99))
def test_batches(space, n, seed):
    theirs, rng = to_gymnasium(space), np.random.default_rng(seed)
    rows = [space.sample(rng=rng) for _ in range(n)]
    out = their_batches.create_empty_array(theirs, n)
    if "OneOf" not in repr(space):
        assert same_element(as_tuples(fh.create_empty_array(space, n)), out)
    batch = their_batches.concatenate(theirs, rows, out)
    assert same_element(fh.concatenate(space, rows), batch)
    assert same_element(list(fh.iterate(space, batch)), rows)
    their_space = from_gymnasium(their_batches.batch_space(theirs, n))
    differences = fh.diff_spec(their_space.spec, fh.batch_space(space, n).spec)
    # Gymnasium makes a Box of a MultiBinary or a MultiDiscrete, and may sort a Dict's keys.
    assert all(d.reason.startswith(("Box became Multi", "key order")) for d in differences)
    assert {d.kind for d in differences} <= {"layout"}
