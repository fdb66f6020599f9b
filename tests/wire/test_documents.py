"""Spec files as people write them, and what each reader refuses."""

import json
import struct
import subprocess
import sys
from typing import Optional

import attrs
import cattrs
import cattrs.preconf.json
import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value, wire
from tests.sample_spaces import SPACES

DATE = {"kind": "Text", "max_length": None, "charset": None, "format": "date"}
TWO = {"kind": "Discrete", "n": 2}
INT8 = {"variant": "IntArray", "dtype": "int8"}
FLOAT32 = {"variant": "FloatArray", "dtype": "float32", "shape": [1]}


def box(**fields):
    return {"kind": "Box", "low": 0, "high": 1} | fields


def read_both_ways(fields, what="spec"):
    document = {"version": 1} | fields
    from_json = getattr(wire, f"{what}_from_json")(json.dumps(document))
    assert getattr(wire, f"{what}_from_bytes")(msgspec.msgpack.encode(document)) == from_json
    return from_json


@pytest.mark.parametrize(
    ("fields", "space"),
    [
        (TWO, fh.Discrete(2)),
        (TWO | {"labels": None, "start": 0, "dtype": "int64"}, fh.Discrete(2)),
        (box(), fh.Box(0, 1)),
        (box(low=0.0, high=1.0, shape=3), fh.Box(0, 1, (3,))),
        (box(low=["-inf", -1.2], high="inf"), fh.Box([-np.inf, -1.2], np.inf)),
        (box(high=[[1, 2], [3, "inf"]], dtype="int8"), fh.Box(0, [[1, 2], [3, 127]], dtype="i1")),
        (box(high=255.0, shape=[2], dtype="uint8"), fh.Box(0, 255, (2,), np.uint8)),
        (box(low=False, high=[True, 0], dtype="bool"), fh.Box(0, [1, 0], dtype=bool)),
        (box(high={"shape": [1, 2], "data": [1, 2]}, shape=[2, 2]), fh.Box(0, [[1, 2], [1, 2]])),
        ({"kind": "MultiBinary", "n": [3]}, fh.MultiBinary(3)),
        ({"kind": "MultiDiscrete", "nvec": [2, 3], "start": 1}, fh.MultiDiscrete([2, 3], start=1)),
        ({"kind": "MultiDiscrete", "nvec": 4, "shape": [2]}, fh.MultiDiscrete([4, 4])),
        ({"kind": "Text"}, fh.Text()),
        ({"kind": "Sequence", "base": TWO, "max_length": None}, fh.Sequence(fh.Discrete(2))),
        ({"kind": "Graph", "node_space": TWO, "edge_space": None}, fh.Graph(fh.Discrete(2))),
        (
            {"kind": "Dict", "spaces": {"z": TWO, "a": TWO}},
            fh.Dict(a=fh.Discrete(2), z=fh.Discrete(2)),
        ),
        (
            {"kind": "Dict", "spaces": [["z", TWO], ["a", TWO]]},
            fh.Dict(z=fh.Discrete(2), a=fh.Discrete(2)),
        ),
    ],
)
def test_a_spec_written_by_hand(fields, space):
    assert read_both_ways(fields).unwrap() == space.spec


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: bytearray(text.replace("\n", "\r\n").encode()),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True) + "\n\n",
        lambda text: json.dumps(json.loads(text), ensure_ascii=False).encode(),
    ],
    ids=["bom_text", "bom", "utf16", "crlf", "sorted_with_tabs", "unescaped"],
)
def test_a_file_as_people_save_it(save):
    spec = fh.Dict(z=SPACES["text_unicode"], é=SPACES["dict_nested"], a=SPACES["box_open"]).spec
    assert wire.spec_from_json(save(wire.to_json(spec))).unwrap() == spec


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (TWO | {"n": 3.9}, "n: expected an integer, got 3.9"),
        (TWO | {"n": "3"}, "n: expected an integer, got '3'"),
        (TWO | {"n": True}, "n: expected an integer, got True"),
        (TWO | {"n": None}, "n: expected an integer, got None"),
        (TWO | {"n": 0}, "n must be at least 1, got 0"),
        (TWO | {"labels": "ab"}, "labels: expected a list, got 'ab'"),
        (TWO | {"labels": ["a", 1]}, "labels[1]: expected a string, got 1"),
        (TWO | {"strat": 1}, "unknown key 'strat'; did you mean 'start'?"),
        (TWO | {"zzz": 1}, "unknown key 'zzz'; expected one of: n, start, dtype, labels"),
        (TWO | {"kind": "discreet"}, "unknown kind 'discreet'; did you mean 'Discrete'?"),
        (TWO | {"kind": ["Box"]}, "unknown kind a list of length 1; expected one of: Discrete,"),
        ({"knid": "Text"}, "this is no spec file of fehu_py: expected an object with the keys"),
        ({"kind": "Optional", "base": {"knid": "Text"}}, "base: unknown key 'knid'; did you mean"),
        ({"kind": "Tuple", "spaces": [{"n": 3}]}, "spaces[0]: missing key 'kind'"),
        ({"kind": "Scalar"}, "version 1 has no Scalar, Optional, labelled OneOf or open Text"),
        ({"version": 2, "kind": "Optional", "base": DATE}, "version 2 has no Map, Json"),
        ({"version": 3, **DATE, "format": "day"}, "format must be one of date, "),
        ({"version": 3, **DATE, "max_length": 10}, "a format decides the lengths"),
        ({"version": 3, "kind": "Optional", "base": {"kind": "Json"}}, "base holds None"),
        ({"version": 3, "kind": "Map", "key": {"kind": "Json"}, "value": TWO}, "key: the keys of"),
        ({"version": 3, "kind": "Map", "key": TWO, "value": TWO, "min_length": 3}, "min_length is"),
        ({"version": 2, "kind": "Scalar", "low": [1]}, "low: expected a number"),
        ({"version": 2, "kind": "Scalar", "high": True}, "high: expected a number"),
        ({"version": 2, "kind": "OneOf", "spaces": [TWO], "labels": []}, "labels has 0 names"),
        ({"kind": "Discrete"}, "missing key 'n'"),
        ({"kind": "\x1b[2J"}, "unknown kind '\\x1b[2J'"),
        (TWO | {"version": 4, "new": 1}, "the version is 4, but this release of fehu_py reads"),
        (TWO | {"version": True}, "version: expected the integer 1, 2 or 3, got True"),
        ({"variant": "Null"}, "expected a spec, got a value"),
        ({"observation_space": TWO}, "expected a spec, got an environment's two specs"),
        (box(dtype="flaot32"), "dtype: unknown dtype 'flaot32'; did you mean 'float32'?"),
        (box(dtype="O"), "dtype: unknown dtype 'O'"),
        (box(low="0.5"), 'low: expected a number, "inf" or "-inf", got \'0.5\''),
        (box(low="nan"), "low: expected a number"),
        (box(high=[1, True]), "high[1]: expected a number"),
        (box(high=[[1, 2], [3]]), "high[1]: expected an array with shape (2,)"),
        (box(high=1e39), "high: 1e+39 does not fit float32"),
        (box(high=2.5, dtype="int8"), "high: expected an integer, got 2.5"),
        (box(low=2), "low[0] is above high[0]"),
        (box(high=[1], shape=[3]), "high has shape (1,), but the space's shape is (3,)"),
        (box(shape=[2.0]), "shape[0]: expected an integer, got 2.0"),
        (box(high={"shape": [2], "data": [1, 2]}, shape=[3]), "high: the shape (2,) does not"),
        (box(high={"shape": [2], "data": [1]}), "high: expected 2 numbers for the shape (2,)"),
        ({"kind": "MultiDiscrete", "nvec": [2.9]}, "nvec[0]: expected an integer, got 2.9"),
        ({"kind": "Sequence", "base": TWO, "stack": 1}, "stack: expected true or false, got 1"),
        ({"kind": "Sequence", "base": TWO, "max_length": 2.5}, "max_length: expected an integer"),
        ({"kind": "Dict", "spaces": [["a", TWO], ["a", TWO]]}, "spaces has the duplicate key 'a'"),
        ({"kind": "Dict", "spaces": [[1, TWO]]}, "spaces[0]: expected a pair of a string and a"),
        (
            {"kind": "Dict", "spaces": [["goal", {"kind": "Tuple", "spaces": [TWO, box(lo=0)]}]]},
            "spaces.goal.spaces[1]: unknown key 'lo'; did you mean 'low'?",
        ),
    ],
)
def test_a_bad_spec_is_refused_with_its_place_and_cause(fields, message):
    assert str(read_both_ways(fields)).startswith(message)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"variant": "Int", "value": 3.9}, "value: expected an integer, got 3.9"),
        ({"variant": "Int", "value": "3"}, "value: expected an integer, got '3'"),
        ({"variant": "Bool", "value": 1}, "value: expected true or false, got 1"),
        ({"variant": "Float", "value": "1.5"}, "value: expected a number"),
        ({"variant": "String", "value": 1}, "value: expected a string, got 1"),
        ({"variant": "Null", "value": None}, "unknown key 'value'; none is expected here"),
        ({"variant": "Flaot"}, "unknown variant 'Flaot'; did you mean 'Float'?"),
        ({"variant": "List", "items": [1]}, "items[0]: expected an object, got 1"),
        (INT8 | {"shape": [1], "data": [300]}, "data[0]: 300 does not fit int8"),
        (INT8 | {"shape": [1], "data": [1.0]}, "data[0]: expected an integer"),
        (INT8 | {"shape": [1], "data": [True]}, "data[0]: expected a number, got True"),
        (INT8 | {"shape": [2**31], "data": []}, "data: expected 2147483648 numbers"),
        (FLOAT32 | {"dtype": "int8", "data": [1]}, "dtype: this variant cannot hold int8"),
        (FLOAT32 | {"data": ["nan:0x3f800000"]}, "data[0]: expected a number"),
        (FLOAT32 | {"data": ["nan:0x7ff8000000000000"]}, "data[0]: expected a number"),
        (TWO, "expected a value, got a spec"),
    ],
)
def test_a_bad_value_is_refused_with_its_place_and_cause(fields, message):
    assert str(read_both_ways(fields, "value")).startswith(message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"kind": "Text"}', 'starts with {"version": 3, "kind": ...}'),
        ('{"verison": 1, "kind": "Text"}', "got one with the keys ['verison', 'kind']"),
        ('{"version": 1, "kind": "Discrete", "n": 2, "n": 3}', "the key 'n' appears twice"),
        ('{"version": 1, "kind": "Box", "low": 0, "high": Infinity}', 'write the string "inf"'),
        ('{"version": 1, "kind": "Box", "low": 0, "high": 1e999}', "too large for float64"),
        ('{"version": 1, "kind": "Text", "charset": "\\ud800"}', "lone surrogate"),
        ('{"version": 1,\n "kind": ', "line 2, column 10: the text is cut short"),
        ('{"version": 1, "kind": "Text"} x', "line 1, column 32: Extra data, at 'x'"),
        ("// by hand\r\n{}", "line 1, column 1: Expecting value, at '// by hand'"),
        (b" \n", "the text is empty"),
        pytest.param("9" * 5000, "too many digits", id="digits"),
        (b'{"kind": "\xff"}', "byte 10 is not utf-8"),
        ("[]", "this is no spec file of fehu_py: expected an object with the keys 'version' and"),
        ('{"name": "app", "version": "1.0.0"}', "no spec file"),
        ('{"version": 3, "sources": []}', "got one with the keys ['version', 'sources']"),
        ('{"apiVersion": "v1", "kind": "Pod"}', "no spec file"),
        ("{}", "no spec file"),
        (None, "expected JSON as a string or bytes, got None"),
    ],
)
def test_bad_json(text, message):
    assert message in wire.spec_from_json(text).reason


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (wire.to_bytes(value.Null()) + b"\0", "trailing characters"),
        (wire.to_bytes(value.Null())[:-1], "truncated"),
        (b"\x82\xa1a\x01\xa1a\x02", "the key 'a' appears twice"),
        (b"\x81\x01\x01", "a key must be a string"),
        (b"\xa1\xff", "not valid MessagePack"),
        (b"\xd4\x01\x00", "this is no value file"),
        # Timestamps at the end of the year 9999, which msgspec 0.19 rounds up, and past it.
        (b"\xc7\x0c\xff" + struct.pack(">Iq", 999_999_999, 253402300799), ""),
        (b"\xc7\x0c\xff" + struct.pack(">Iq", 0, 253402300800), "not valid MessagePack"),
        (b"\x83\xa7version\x01" + b"\xa7variant\xa4Null" * 2, "'variant' appears twice"),
        (wire.to_bytes(value.BoolArray([True]))[:-1] + b"\2", "a bool is the byte 0 or 1, got 2"),
        (msgspec.msgpack.encode({"version": 1, **FLOAT32, "data": b"123"}), "expected 4 bytes"),
        ("text", "expected bytes, got 'text'"),
    ],
)
def test_bad_messagepack(data, message):
    assert message in wire.value_from_bytes(data).reason


def test_a_document_cut_anywhere_is_refused():
    spec = SPACES["dict_nested"].spec
    for document, read in [
        (wire.to_json(spec), wire.spec_from_json),
        (wire.to_bytes(spec), wire.spec_from_bytes),
    ]:
        assert all(isinstance(read(document[:n]), fh.Err) for n in range(len(document)))


@pytest.mark.parametrize("write", [wire.to_json, wire.to_bytes])
def test_writing_a_space_points_to_its_spec(write):
    with pytest.raises(fh.ArgumentTypeError, match=r"pass its \.spec"):
        write(fh.Discrete(2))


@attrs.frozen
class Config:
    rate: int
    observation: fh.Spec
    image: fh.BoxSpec
    extras: list[fh.Value]
    action: fh.Spec | None = None
    goal: Optional[fh.DiscreteSpec] = None  # noqa: UP045  # This spelling is another type.
    note: value.String | None = None


CONFIG = Config(
    30,
    SPACES["dict_nested"].spec,
    SPACES["box_open"].spec,
    [value.of({"a": [1, None]}), value.Float(np.inf)],
    goal=fh.DiscreteSpec(2),
)


@pytest.mark.parametrize("make", [cattrs.Converter, cattrs.preconf.json.make_converter])
@pytest.mark.parametrize("config", [CONFIG, attrs.evolve(CONFIG, action=fh.TextSpec(), goal=None)])
def test_specs_and_values_nest_in_a_users_config(make, config):
    converter = make()
    wire.configure(converter)
    data = json.loads(json.dumps(converter.unstructure(config), allow_nan=False))
    assert converter.structure(data, Config) == config
    assert converter.structure(data | {"rate": "30"}, Config) == config  # Its own rule stands.


@pytest.mark.parametrize(
    ("image", "message"),
    [(TWO, "expected BoxSpec, got DiscreteSpec"), (box(lo=1), "did you mean 'low'")],
)
def test_a_configured_converter_is_strict_about_ours(image, message):
    converter = cattrs.Converter(detailed_validation=False)
    wire.configure(converter)
    with pytest.raises(fh.FehuError, match=message):
        converter.structure(
            converter.unstructure(CONFIG) | {"image": image | {"version": 1}}, Config
        )


def test_data_that_holds_itself_is_refused():
    converter = cattrs.Converter()
    wire.configure(converter)
    data = {"kind": "Tuple"}
    data["spaces"] = [data, data]
    with pytest.raises(fh.ElementError, match="nests too deeply"):
        converter.structure(data | {"version": 1}, fh.Spec)


@pytest.mark.slow
def test_only_configure_loads_cattrs():
    program = """
import sys, fehu_py.wire
fehu_py.wire.Codec(fehu_py.Discrete(2)).encode(1)
print(sorted({"cattrs"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
