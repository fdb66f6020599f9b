"""A schema is valid, takes what `to_plain` writes, and takes nothing that `from_plain` refuses."""

import dataclasses
import itertools
import json
import math
import pickle
import random
from typing import NamedTuple, TypedDict

import attrs
import msgspec
import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator, FormatChecker

import fehu_py as fh
from fehu_py import wire
from fehu_py.spaces.base import is_partial
from fehu_py.spaces.formats import FORMATS
from fehu_py.spec.composites import children_of, leaf_specs
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples
from tests.routes.cases import cases_of, every_family
from tests.routes.typed_spaces import typed_spaces
from tests.sample_spaces import every_space
from tests.wire.mutations import mutated_tree
from tests.wire.tools import CALLS, subschemas


def validator_of(space):
    schema = json.loads(json.dumps(wire.json_schema(space), allow_nan=False))
    Draft202012Validator.check_schema(schema)
    formats = FormatChecker(())
    for name, form in FORMATS.items():
        formats.checks(name)(lambda data, form=form: not isinstance(data, str) or form.allows(data))
    return Draft202012Validator(schema, format_checker=formats)


def relates_lists(spec):
    """JSON Schema cannot say that two lists are equally long, or that an edge's node exists."""
    is_stacked = isinstance(spec, fh.SequenceSpec) and spec.stack
    if isinstance(spec, fh.GraphSpec) or (is_stacked and len([*leaf_specs(spec.base)]) > 1):
        return True
    return any(relates_lists(child) for _, child in children_of(spec))


def assert_agreement(space, members, rounds):
    validator, rng = validator_of(space), random.Random(0)
    is_exact = not is_partial(space) and not relates_lists(space.spec)
    valid = [wire.to_plain(space, x) for x in members]
    assert all(map(validator.is_valid, valid))
    for data in (mutated_tree(data, rng) for data in valid * rounds):
        result = wire.from_plain(space, data)
        if isinstance(result, fh.Err):
            assert not (is_exact and validator.is_valid(data)), (data, result)
        elif data == wire.to_plain(space, result.value):  # Else it is another spelling, as hex is.
            assert validator.is_valid(data), data


@every_space
def test_named_spaces(space):
    edges = [space.unpack(v).unwrap() for v in space.boundary_values()[:3]]
    assert_agreement(space, [space.sample(rng=np.random.default_rng(0)), *edges], 10)


@examples(60)
@given(st.data())
def test_generated_spaces(data):
    space = fh.from_spec(data.draw(specs(max_depth=2)))
    assert_agreement(space, [data.draw(elements(space))], 30)


@examples(40)
@given(st.data())
def test_generated_typed_spaces(data):
    space = data.draw(typed_spaces())
    assert_agreement(space, [data.draw(elements(space))], 30)


def test_tool_calls():
    rng = np.random.default_rng(0)
    assert_agreement(CALLS, [CALLS.sample(rng=rng) for _ in range(20)], 40)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("high", [0, 0.1, 0.7, 1, -3, 1e-7, 65504, np.inf])
def test_a_float_is_judged_after_rounding_to_the_last_bit(dtype, high):
    for low, side in ((-np.inf, 1), (-high, -1)):
        bounds = (low, high) if side > 0 else (low, np.inf)
        schema = wire.json_schema(fh.Float(*bounds, dtype))["anyOf"][0]
        end = schema.get("maximum" if side > 0 else "minimum", side * np.finfo(float).max.item())
        for space, wrap in (
            (fh.Float(*bounds, dtype), float),
            (fh.Box(*bounds, 1, dtype), lambda x: [x]),
        ):
            assert isinstance(wire.from_plain(space, wrap(end)), fh.Ok)
            if math.isfinite(past := math.nextafter(end, side * math.inf)):
                assert isinstance(wire.from_plain(space, wrap(past)), fh.Err)


@pytest.mark.parametrize(
    "charset", ["^", "a-c", "]\\[", "+,-./", "Z[\\]^_", "&|~\n", "é\U0001f600"]
)
def test_a_charset_stays_text_in_a_pattern(charset):
    space = fh.Text(charset=charset)
    validator = validator_of(space)
    for char in {*charset, *map(chr, range(128))}:
        assert validator.is_valid(charset + char) == (char in charset)


def test_bounds_that_repeat_are_described_once():
    image = fh.Box(0, np.broadcast_to([1, 2, 3], (224, 224, 3)), dtype=np.uint8)
    assert len(json.dumps(wire.json_schema(image))) < 600


@every_family
def test_a_schema_takes_what_is_written_and_every_array_has_items(family):
    for space, members in cases_of(family):
        schema = wire.json_schema(space)
        for x in members:
            Draft202012Validator(schema).validate(wire.to_plain(space, x))
        arrays = [part for part in subschemas(schema) if part.get("type") == "array"]
        assert all(isinstance(array["items"], dict) for array in arrays)


def test_a_map_says_which_keys_it_takes():
    by_label = validator_of(fh.Map(fh.Choice(["a", "b"]), fh.Bool(), min_length=1))
    assert list(map(by_label.is_valid, [{"a": True}, {"c": True}, {}])) == [True, False, False]
    by_number = validator_of(fh.Map(fh.Int(-2, 2), fh.Bool()))
    assert [by_number.is_valid({key: True}) for key in ("-1", "01", "a")] == [True, False, False]
    assert "from -2 to 2" in by_number.schema["propertyNames"]["description"]


FIELDS = {"why": str, "answer": int, "score": int}
Reasoned = TypedDict("Reasoned", {"why": str, "answer": int, "score": int})  # noqa: UP013


@pytest.mark.parametrize(
    "cls",
    [
        dataclasses.make_dataclass("Reasoned", FIELDS.items()),
        attrs.make_class("Reasoned", {key: attrs.field(type=t) for key, t in FIELDS.items()}),
        NamedTuple("Reasoned", FIELDS.items()),
        msgspec.defstruct("Reasoned", FIELDS.items()),
        pydantic.create_model("Reasoned", **FIELDS),
        Reasoned,
    ],
)
def test_properties_are_in_the_order_of_their_declaration(cls):
    by_hand = fh.record(cls, answer=fh.Int(), score=fh.Int(), why=fh.Text())
    for space in (fh.space_of(cls), by_hand, fh.Sequence(by_hand, stack=True)):
        schema = wire.json_schema(space)
        assert list(schema["properties"]) == schema["required"] == list(FIELDS)


def test_a_typed_dicts_order_is_pickled_and_an_older_pickle_has_its_keys_sorted():
    space = fh.space_of(Reasoned)
    assert list(wire.json_schema(pickle.loads(pickle.dumps(space)))["properties"]) == list(FIELDS)
    older, state = fh.Dict.__new__(fh.Dict), space.__getstate__()
    del state["_field_order"]
    older.__setstate__(state)
    assert list(wire.json_schema(older)["properties"]) == sorted(FIELDS)


def test_a_default_that_varies_is_not_promised():
    serial = dataclasses.field(default_factory=itertools.count().__next__)
    schema = wire.json_schema(fh.space_of(dataclasses.make_dataclass("Job", [("n", int, serial)])))
    assert schema["required"] == []
    assert "default" not in schema["properties"]["n"]
