"""The laws of flat vectors and batches, over generated specs and over typed spaces."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.testing.strategies import elements, specs
from fehu_py.transforms import flat_offsets
from tests.effort import examples
from tests.sample_spaces import every_space, same_element


@st.composite
def spaces_with_rows(draw):
    space = fh.from_spec(draw(specs()))
    return space, draw(st.lists(elements(space), max_size=3))


def flat_or_none(space, x):
    """Flatten, unless the element holds an integer that the vector's floats would round."""
    try:
        return fh.flatten(space, x)
    except fh.ElementError as error:
        assert "would round" in error.reason
        return None


def check_flat_laws(space, rows):
    box = fh.flatten_space(space)
    assert box.shape == (fh.flatdim(space),) == (len(flat_offsets(space.spec)[()]),)
    pairs = [(x, flat) for x in rows if (flat := flat_or_none(space, x)) is not None]
    for x, flat in pairs:
        assert flat in box
        assert flat.dtype == box.dtype
        assert same_element(fh.unflatten(space, flat), x)
        assert same_element(fh.unflatten(space, flat, argmax=True), x)
        assert same_element(fh.unflatten(space, flat.tolist()), x)
    batch = fh.concatenate(space, [x for x, _ in pairs])
    matrix = np.array([flat for _, flat in pairs], box.dtype).reshape(len(pairs), *box.shape)
    assert same_element(fh.unflatten_batch(space, matrix), batch)
    assert same_element(fh.unflatten_batch(space, matrix, argmax=True), batch)
    if has_leaves(space.spec):
        assert same_element(fh.flatten_batch(space, batch), matrix)
        if "OneOf" in repr(space.spec) or "Optional" in repr(space.spec):  # Many rows are grouped.
            many = fh.concatenate(space, [x for x, _ in pairs] * 32)
            assert same_element(fh.flatten_batch(space, many), np.tile(matrix, (32, 1)))


def check_batch_laws(space, rows):
    batch = fh.concatenate(space, rows)
    batched = fh.batch_space(space, len(rows))
    assert same_element(batched.check(batch).unwrap(), batch)
    assert same_element(fh.concatenate(space, rows, fh.create_empty_array(space, len(rows))), batch)
    if has_leaves(space.spec):
        assert same_element(list(fh.iterate(space, batch)), rows)
    else:
        with pytest.raises(fh.UnsupportedSpaceError, match="no leaves"):
            fh.iterate(space, batch)


@examples(300)
@given(spaces_with_rows())
def test_flat_laws_over_generated_specs(case):
    space, rows = case
    assume(space.is_np_flattenable and fh.flatdim(space) < 10**5)
    check_flat_laws(space, rows)


@examples(200)
@given(spaces_with_rows())
def test_batch_laws_over_generated_specs(case):
    check_batch_laws(*case)


@every_space
@pytest.mark.parametrize("n", [0, 1, 9])
def test_laws_over_named_spaces(space, n):
    rng = np.random.default_rng(n)
    rows = [space.sample(rng=rng) for _ in range(n)]
    check_batch_laws(space, rows)
    if space.is_np_flattenable:
        check_flat_laws(space, rows)
    else:
        with pytest.raises(fh.UnsupportedSpaceError):
            fh.flatdim(space)


@given(specs(), st.integers(0, 3))
def test_the_rows_of_a_batched_sample_are_members(spec, n):
    assume(has_leaves(spec))
    space = fh.from_spec(spec)
    rows = list(fh.iterate(space, fh.batch_space(space, n).sample(rng=np.random.default_rng(0))))
    assert len(rows) == n
    assert all(row in space for row in rows)


@given(st.data())
def test_one_hot_fast_paths_agree_with_the_batch_form(data):
    sizes = data.draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    space = data.draw(
        st.sampled_from(
            [fh.MultiDiscrete(sizes, start=-1, dtype=np.int8), fh.Discrete(sum(sizes), start=2)]
        )
    )
    numbers = st.sampled_from([0.0, 0.0, 1.0, 1.0, 2.0, -1.0, 0.5, np.nan])
    flat = np.array(data.draw(st.lists(numbers, min_size=sum(sizes), max_size=sum(sizes))))
    argmax = data.draw(st.booleans())
    try:
        [expected] = fh.iterate(space, fh.unflatten_batch(space, flat[None], argmax=argmax))
    except fh.ElementError:
        with pytest.raises(fh.ElementError):
            fh.unflatten(space, flat, argmax=argmax)
    else:
        assert same_element(fh.unflatten(space, flat, argmax=argmax), expected)
