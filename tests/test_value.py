"""The ten variants of `Value`."""

import collections
import copy
import dataclasses
import pickle

import attrs
import msgspec
import numpy as np
import pydantic
import pytest

import fehu_py as fh
from fehu_py import value as v
from tests.sample_spaces import Gear, Move

DISTINCT = [
    *(v.Null(), v.Bool(True), v.Int(1), v.Int(2**80), v.Float(1), v.Float(np.nan), v.String("1")),
    *(v.IntArray(x) for x in (1, [1], [[1]], [-1], [2**64 - 1], [], np.zeros((0, 2), int))),
    *(v.FloatArray(x) for x in ([1], [np.nan], [0.1], np.float32([0.1]), [])),
    *(v.BoolArray([True]), v.BoolArray([]), v.List(), v.Dict()),
    *(v.List([v.Int(1), v.Null()]), v.List([v.Null(), v.Int(1)]), v.Dict({"a": v.IntArray([1])})),
]


def test_variant_shape_and_numbers_all_count():
    for i, a in enumerate(DISTINCT):
        assert [a == b for b in DISTINCT] == [i == j for j in range(len(DISTINCT))]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (v.Float(np.nan), v.Float(-float("nan"))),
        (v.Float(0.0), v.Float(-0.0)),
        (v.Int(np.uint8(3)), v.Int(3)),
        (v.IntArray(range(2)), v.IntArray([0, 1])),
        (v.IntArray(np.uint8([1, 2])), v.IntArray([1, 2])),
        (v.IntArray(np.int8([-1])), v.IntArray(np.array([-1], ">i8"))),
        (v.IntArray(np.arange(4).reshape(2, 2).T), v.IntArray([[0, 2], [1, 3]])),
        (v.FloatArray(np.float16([np.nan, -0.0, 0.5])), v.FloatArray([-np.nan, 0, 0.5])),
        (v.Dict({"a": v.Int(1), "b": v.Null()}), v.Dict([("b", v.Null()), ("a", v.Int(1))])),
        (v.List([v.Int(1), v.Int(2)]).with_item(0, v.Null()), v.List([v.Null(), v.Int(2)])),
        (v.Dict({"a": v.Int(1)}).with_field("a", v.Null()), v.Dict({"a": v.Null()})),
    ],
)
def test_width_layout_and_key_order_do_not_count(a, b):
    assert a == b == pickle.loads(pickle.dumps(a))
    assert hash(a) == hash(b)


@pytest.mark.parametrize("value", DISTINCT, ids=repr)
def test_values_survive_copy_pickle_and_python(value):
    data = pickle.dumps(value)
    assert b"multiarray" not in data  # NumPy has moved that private module before.
    assert pickle.loads(data) == copy.deepcopy(value) == v.of(v.to_python(value)) == value


def test_an_array_is_a_read_only_copy_in_its_own_dtype():
    frame = np.zeros((210, 160, 3), np.uint8)
    held = v.IntArray(frame)
    frame[0] = 1
    for twin in (held, copy.deepcopy(held), pickle.loads(pickle.dumps(held))):
        assert (twin.value.dtype, twin.value.nbytes, twin.value.max()) == (np.uint8, 100_800, 0)
        with pytest.raises(ValueError, match="WRITEABLE"):
            twin.value.flags.writeable = True
    assert v.to_python(held).flags.writeable


def test_containers_are_frozen():
    with pytest.raises(AttributeError):
        v.List().items = ()
    with pytest.raises(TypeError):
        v.Dict().fields["a"] = v.Null()


def test_values_match_by_position():
    match v.of({"at": (1, None)}):
        case v.Dict({"at": v.List([v.Int(number), v.Null()])}):
            assert number == 1
        case other:
            pytest.fail(repr(other))


@pytest.mark.parametrize(
    "cls",
    [
        dataclasses.make_dataclass("Cell", ["row", "move"]),
        attrs.make_class("Cell", ["row", "move"]),
        collections.namedtuple("Cell", ["row", "move"]),
        msgspec.defstruct("Cell", ["row", "move"]),
        pydantic.create_model("Cell", row=(int, ...), move=(Move, ...)),
    ],
    ids=["dataclass", "attrs", "named_tuple", "struct", "pydantic"],
)
def test_of_reads_records_and_enums(cls):
    assert v.to_python(v.of([cls(row=2, move=Move.JUMP)])) == [{"row": 2, "move": "JUMP"}]
    with pytest.raises(fh.ArgumentTypeError, match="no Value stands for the class Cell"):
        v.of(cls)


def test_an_enum_that_is_a_number_stays_equal_to_it():
    assert v.to_python(v.of(Gear.HIGH)) == Gear.HIGH


def test_of_reads_an_info_dict():
    info = {"ok": np.True_, "n": np.int8(3), "r": np.float32(0.5), "s": np.str_("a"), "t": (None,)}
    plain = v.to_python(v.of(info))
    assert plain == {"ok": True, "n": 3, "r": 0.5, "s": "a", "t": [None]}
    assert list(map(type, plain.values())) == [bool, int, float, str, list]


@pytest.mark.parametrize(
    ("variant", "payload"),
    [
        *((v.Bool, 1), (v.Int, 1.0), (v.Int, True), (v.Float, "1"), (v.Float, 10**400)),
        *((v.String, b"a"), (v.String, "\ud800"), (v.IntArray, [1.5]), (v.IntArray, [2**64])),
        *((v.IntArray, [-1, 2**63]), (v.IntArray, [[1], [1, 2]]), (v.IntArray, np.ones(2))),
        *((v.FloatArray, ["1"]), (v.FloatArray, [1j]), (v.BoolArray, [2]), (v.List, [1])),
        *((v.List, None), (v.Dict, {1: v.Null()}), (v.Dict, [("a", v.Null())] * 2)),
        (v.to_python, 1),
    ],
    ids=lambda x: getattr(x, "__name__", type(x).__name__),
)
def test_a_wrong_payload_is_refused(variant, payload):
    with pytest.raises(fh.FehuError):
        variant(payload)


def test_of_names_the_place_of_what_it_cannot_convert():
    with pytest.raises(fh.ArgumentTypeError, match=r"^a\[1\]: .* set"):
        v.of({"a": [0, {1}]})
