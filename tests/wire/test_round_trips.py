"""Documents give back the exact specs and values that went in. For elements, see tests/routes."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fehu_py as fh
from fehu_py import value, wire
from fehu_py._core.arguments import DTYPES
from fehu_py._core.frozen_arrays import core_of
from tests.routes.cases import every_family, spaces_of
from tests.sample_spaces import every_space, same_element

FORMS = {
    "json": (wire.to_json, wire.spec_from_json, wire.value_from_json),
    "messagepack": (wire.to_bytes, wire.spec_from_bytes, wire.value_from_bytes),
}
every_form = pytest.mark.parametrize(
    ("write", "read_spec", "read_value"), FORMS.values(), ids=FORMS
)


def refuse(word):
    raise AssertionError(f"strict JSON has no {word}")


def bits(v):
    """Spell a value so that a different bit, dtype, shape or key order shows."""
    match v:
        case value.List(items):
            return [bits(item) for item in items]
        case value.Dict(fields):
            return "Dict", [(key, bits(item)) for key, item in fields.items()]
        case value.Float(x) | value.FloatArray(x) | value.IntArray(x) | value.BoolArray(x):
            array = np.asarray(x)
            return type(v), array.dtype, array.shape, array.tobytes()
    return v


@st.composite
def arrays_of_any_bits(draw):
    dtype = draw(st.sampled_from(list(DTYPES.values())))
    shape = draw(arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    if dtype.kind != "f" or draw(st.booleans()):
        return draw(arrays.arrays(dtype, shape))
    return draw(arrays.arrays(f"u{dtype.itemsize}", shape)).view(dtype)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | arrays_of_any_bits(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
).map(value.of)


@every_family
def test_specs_come_back_even_if_their_keys_are_sorted(family):
    for spec in (space.spec for space in spaces_of(family)):
        for write, read_spec, _ in FORMS.values():
            assert read_spec(write(spec)).unwrap() == spec
        document = json.loads(wire.to_json(spec), parse_constant=refuse)
        assert wire.spec_from_json(json.dumps(document, sort_keys=True)).unwrap() == spec


@given(values)
def test_values(v):
    json.loads(wire.to_json(v), parse_constant=refuse)
    for write, _, read_value in FORMS.values():
        assert bits(read_value(write(v)).unwrap()) == bits(v)


@every_space
def test_a_codec_pickles(space):
    codec, x = wire.Codec(space), space.sample(rng=np.random.default_rng(0))
    copy = pickle.loads(pickle.dumps(codec))
    assert copy.space == space
    assert same_element(copy.decode(codec.encode(x)).unwrap(), x)


@every_form
@pytest.mark.parametrize(
    "x",
    [
        *(2**64 - 1, 2**64, -(2**63), -(2**63) - 1, [10**5000], -0.0, 5e-324, "\0\u2028\U0001f600"),
        *(float("inf"), -float("inf"), float("nan"), -float("nan")),
        np.array([0x7F800001, 0xFFC00000, 0x7FC00000, 0x80000000], np.uint32).view(np.float32),
        np.array([0x7C01, 0xFE00, 0xFC00, 1], np.uint16).view(np.float16),
        np.array(0x7FF0000000000001, np.uint64).view(np.float64)[()],
        np.array([2**64 - 1, 0], np.uint64),
        np.zeros((2, 0, 3), np.int8),
    ],
)
def test_hard_numbers_keep_every_bit(write, read_spec, read_value, x):
    assert bits(read_value(write(value.of(x))).unwrap()) == bits(value.of(x))


@pytest.mark.parametrize("size", [(2, 3), (70, 90)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint16", "bool"])
@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(x.dtype.newbyteorder(">")),
    ],
    ids=["fortran", "strided", "reversed", "big_endian"],
)
def test_an_arrays_layout_in_memory_does_not_show(disguise, dtype, size):
    box = fh.Box(0, 1 if dtype == "bool" else 1000, size, dtype)
    x = box.sample(rng=np.random.default_rng(0))
    stacked = fh.Sequence(fh.Box(box.low[0], box.high[0], dtype=dtype), stack=True)
    for space in (box, stacked):
        codec = wire.Codec(space)
        assert same_element(codec.decode(codec.encode(disguise(x))).unwrap(), x)
        assert wire.to_plain(space, disguise(x)) == x.tolist()
    for write, read_spec, read_value in FORMS.values():
        assert same_element(read_value(write(value.of(disguise(x)))).unwrap().value, x)
        spec = fh.BoxSpec(0, disguise(x), dtype=dtype)
        assert read_spec(write(spec)).unwrap() == fh.BoxSpec(0, x, dtype=dtype)


@every_form
def test_image_and_batch_specs_stay_small(write, read_spec, read_value):
    assert len(write(fh.BoxSpec(0, 255, (210, 160, 3), np.uint8))) < 200
    by_channel = np.broadcast_to([1, 2, 3], (4096, 224, 224, 3))
    sizes = np.broadcast_to([3, 4], (10**6, 2))
    for spec in (fh.BoxSpec(0, by_channel), fh.MultiDiscreteSpec(sizes, sizes - sizes[0, 0])):
        assert len(write(spec)) < 300
        copy = read_spec(write(spec)).unwrap()
        assert copy == spec
        assert core_of(copy.high).size <= 3


@every_form
def test_bounds_that_vary_along_different_axes(write, read_spec, read_value):
    for n in (3, 200):
        rows, columns = np.broadcast_arrays(np.arange(n)[:, None], np.arange(n) + n)
        for spec in (fh.BoxSpec(rows, columns), fh.MultiDiscreteSpec(columns, rows)):
            assert read_spec(write(spec)).unwrap() == spec


def test_narrow_float_bounds_are_short_and_exact():
    assert '"low": [-1.2, -0.07]' in wire.to_json(fh.BoxSpec([-1.2, -0.07], 1))
    every_half = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    # Its shortest digits, 7.038531e-26, come back as its neighbour if they pass through float64.
    twice_rounded = np.array([0x15AE43FD, 0x15AE43FE, 0x7F7FFFFF, 1], np.uint32).view(np.float32)
    for high in (every_half, twice_rounded):
        spec = fh.BoxSpec(0, high, dtype=high.dtype)
        assert wire.spec_from_json(wire.to_json(spec)).unwrap() == spec


def test_both_specs_of_an_environment():
    both = wire.EnvSpecs(fh.BoxSpec(0, 1, (2,)), fh.DiscreteSpec(3))
    assert wire.env_specs_from_json(wire.to_json(both)).unwrap() == both
