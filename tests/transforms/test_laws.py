"""The laws of flat vectors and batches, over every family of spaces."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.transforms import flat_offsets
from tests.routes.cases import cases_of, every_family, spaces_of
from tests.routes.routes import MOST_FLAT_NUMBERS
from tests.routes.typed_spaces import same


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
        assert same(fh.unflatten(space, flat, argmax=True), x)
        assert same(fh.unflatten(space, flat.tolist()), x)
    batch = fh.concatenate(space, [x for x, _ in pairs])
    matrix = np.array([flat for _, flat in pairs], box.dtype).reshape(len(pairs), *box.shape)
    assert same(fh.unflatten_batch(space, matrix), batch)
    assert same(fh.unflatten_batch(space, matrix, argmax=True), batch)
    if has_leaves(space.spec):
        assert same(fh.flatten_batch(space, batch), matrix)
        if "OneOf" in repr(space.spec) or "Optional" in repr(space.spec):  # Many rows are grouped.
            many = fh.concatenate(space, [x for x, _ in pairs] * 32)
            assert same(fh.flatten_batch(space, many), np.tile(matrix, (32, 1)))


def check_batch_laws(space, rows):
    batch = fh.concatenate(space, rows)
    batched = fh.batch_space(space, len(rows))
    assert same(batched.check(batch).unwrap(), batch)
    assert same(fh.concatenate(space, rows, fh.create_empty_array(space, len(rows))), batch)
    if has_leaves(space.spec):
        assert same(list(fh.iterate(space, batch)), rows)
    else:
        with pytest.raises(fh.UnsupportedSpaceError, match="no leaves"):
            fh.iterate(space, batch)


@every_family
@pytest.mark.parametrize("n", [0, 1, 9])
def test_the_laws(family, n):
    cases = cases_of(family)
    for space, members in cases if n > 1 or family == "named" else cases[n::4]:
        rows = (members * n)[:n]
        check_batch_laws(space, rows)
        if not space.is_np_flattenable:
            with pytest.raises(fh.UnsupportedSpaceError):
                fh.flatdim(space)
        elif fh.flatdim(space) < MOST_FLAT_NUMBERS:
            check_flat_laws(space, rows)


def test_the_rows_of_a_batched_sample_are_members():
    rng = np.random.default_rng(0)
    for number, space in enumerate(spaces_of("generated")):
        if has_leaves(space.spec):
            n = number % 4
            rows = list(fh.iterate(space, fh.batch_space(space, n).sample(rng=rng)))
            assert len(rows) == n
            assert all(row in space for row in rows), space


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
        assert same(fh.unflatten(space, flat, argmax=argmax), expected)
