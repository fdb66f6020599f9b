"""Scalars, Optionals, Unions and open text in flat vectors and batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from tests.sample_spaces import same_element

OPEN_TEXT = fh.Text(3, charset=None)
PAD = 0x110000


@pytest.mark.parametrize(
    ("space", "x", "vector"),
    [
        (fh.Float(), 0.1, np.array([0.1])),
        (fh.Int(0, 9), 7, np.array([7])),
        (fh.Bool(), True, np.array([True])),
        (fh.Tuple(fh.Bool(), fh.Int(), fh.Float()), (True, -3, 0.5), np.array([1, -3, 0.5])),
        (fh.Optional(fh.Discrete(2)), 1, np.array([1, 0, 1])),
        (fh.Optional(fh.Box(1, 2, (2,))), None, np.zeros(3, np.float32)),
        (fh.Union(fh.Int(), fh.Box(0, 1, (2,))), 5, np.array([0.0, 5, 5])),
        (OPEN_TEXT, "\0\U0010ffff", np.int32([0, PAD - 1, PAD])),
    ],
)
def test_flat_vectors(space, x, vector):
    assert same_element(fh.flatten(space, x), vector)
    assert same_element(fh.unflatten(space, vector), x)
    assert same_element(fh.flatten_batch(space, fh.concatenate(space, [x])), vector[None])


def test_the_flat_bounds_of_an_optional_take_in_the_zeros_of_none():
    space = fh.Optional(fh.Box([1, -5], [2, -4]))
    assert fh.flatten_space(space) == fh.Box([0, 0, -5], [1, 2, 0])


@pytest.mark.parametrize(
    ("space", "x", "dtype", "words"),
    [
        (fh.Int(), 2**24 + 1, np.float32, "would round"),
        (fh.Tuple(fh.Int(), fh.Float()), (2**53 + 1, 0.0), None, "would round"),
        (fh.Float(), 1e300, np.float32, "does not fit"),
        (fh.Float(), 0.5, np.int64, "expected an integer"),
        (fh.Int(), True, None, "bool"),
        (OPEN_TEXT, "\ud800", None, "surrogate"),
        (OPEN_TEXT, "a", np.float16, "character codes"),
        (fh.Dict(note=fh.Optional(fh.Text(None))), {}, None, "^note.base: a Text with no max"),
    ],
)
def test_what_has_no_faithful_vector_is_refused(space, x, dtype, words):
    with pytest.raises(fh.FehuError, match=words):
        fh.flatten(space, x, dtype=dtype)


@pytest.mark.parametrize("rows", [("a", "\ud800"), ("a", "long")])
def test_a_bad_text_in_a_batch_is_refused_with_its_row(rows):
    for space in (OPEN_TEXT, fh.Text(3)):
        with pytest.raises(fh.ElementError) as caught:
            fh.flatten_batch(space, rows)
        assert caught.value.path[0] == 1


@pytest.mark.parametrize(
    ("space", "vector", "words"),
    [
        (fh.Bool(), [0.5], "expected an integer"),
        (fh.Int(), [0.5], "expected an integer"),
        (fh.Optional(fh.Int()), [2, 0], "starts with 0 for None"),
        (OPEN_TEXT, [0xD800, PAD, PAD], "surrogate"),
    ],
)
def test_a_vector_that_no_element_has_is_refused(space, vector, words):
    with pytest.raises(fh.ElementError, match=words):
        fh.unflatten(space, vector)


@given(
    st.sampled_from(["bool", "uint8", "int64", "float16", "float32", "float64"]),
    st.floats() | st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0.0, 1.0, 256.0, 2.0**63]),
)
def test_a_scalar_is_read_as_a_box_of_one_number_is(dtype, number):
    scalar, box = fh.from_spec(fh.ScalarSpec(dtype=dtype)), fh.Box(-np.inf, np.inf, (), dtype)
    try:
        expected = fh.unflatten(box, np.array([number])).item()
    except fh.ElementError:
        with pytest.raises(fh.ElementError):
            fh.unflatten(scalar, np.array([number]))
    else:
        assert repr(fh.unflatten(scalar, np.array([number]))) == repr(expected)


def test_a_bad_row_among_many_branches_is_refused_with_its_row():
    with pytest.raises(fh.ElementError) as caught:
        fh.flatten_batch(fh.Optional(fh.Discrete(2)), (None, 1) * 40 + (2,))
    assert caught.value.path == (80,)


def test_scalars_batch_as_arrays_and_the_others_as_tuples():
    space = fh.Tuple(fh.Bool(), fh.Optional(fh.Int()), fh.Union(fh.Int(), OPEN_TEXT))
    rows = [(True, None, "é"), (False, 2, 3)]
    batch = fh.concatenate(space, rows)
    assert same_element(batch, (np.array([True, False]), (None, 2), ((1, "é"), (0, 3))))
    assert same_element(list(fh.iterate(space, batch)), rows)
