"""A schema is valid, and takes the JSON data that `from_plain` takes, but for hex."""

import asyncio
import dataclasses
import itertools
import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import fehu_py as fh
from fehu_py import wire
from fehu_py.spaces.base import is_partial
from fehu_py.spec.composites import children_of, leaf_specs
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples
from tests.routes.typed_spaces import typed_spaces
from tests.sample_spaces import every_space
from tests.wire.mutations import mutated_tree
from tests.wire.tools import CALLS, Say


def validator_of(space):
    schema = json.loads(json.dumps(wire.json_schema(space), allow_nan=False))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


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
        if "'0xff'" in repr(data):  # An integer is read from hex, but a schema asks for digits.
            continue
        if is_exact or isinstance(result, fh.Ok):
            assert validator.is_valid(data) == isinstance(result, fh.Ok), (data, result)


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


def test_docstrings_and_defaults_are_in_the_schema():
    drive, pick, say = wire.tool_schemas(CALLS)
    assert (drive["name"], drive["description"]) == ("Drive", "Drive along the aisle.")
    assert pick["inputSchema"]["required"] == ["move"]
    assert pick["inputSchema"]["properties"]["shelves"]["default"] == []
    text = {"type": "string", "maxLength": 20, "description": "What to tell the operator."}
    assert say == {
        "name": "Say",
        "description": "",
        "inputSchema": {
            "title": "Say",
            "type": "object",
            "properties": {"text": text, "urgent": {"type": "boolean", "default": False}},
            "required": ["text"],
            "additionalProperties": False,
        },
    }


def test_a_default_that_varies_is_not_promised():
    serial = dataclasses.field(default_factory=itertools.count().__next__)
    schema = wire.json_schema(fh.space_of(dataclasses.make_dataclass("Job", [("n", int, serial)])))
    assert schema["required"] == []
    assert "default" not in schema["properties"]["n"]


def test_what_is_no_union_of_records_gives_no_tools():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"pass Union\(its_record\)"):
        wire.tool_schemas(fh.space_of(Say))
    assert [tool["name"] for tool in wire.tool_schemas(fh.Union(fh.space_of(Say)))] == ["Say"]
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^int: .* a field of a dataclass"):
        wire.tool_schemas(fh.space_of(Say | int))


@pytest.mark.slow
def test_the_official_mcp_package_serves_our_tools():
    mcp = pytest.importorskip("mcp", reason="it is in the dev extra")
    from mcp.server.lowlevel import Server

    tools = wire.tool_schemas(CALLS)

    async def list_tools(context, params):
        return mcp.ListToolsResult(tools=[mcp.Tool.model_validate(tool) for tool in tools])

    async def call_tool(context, params):
        result = wire.from_plain(CALLS, {params.name: params.arguments})
        content = [mcp.types.TextContent(type="text", text=str(result))]
        return mcp.types.CallToolResult(content=content, is_error=isinstance(result, fh.Err))

    async def session():
        server = Server("robot", on_list_tools=list_tools, on_call_tool=call_tool)
        async with mcp.Client(server) as client:  # In this process, with no socket.
            listed = await client.list_tools()
            return listed, [await client.call_tool("Drive", {"dx": dx}) for dx in (0.5, 5)]

    listed, (good, bad) = asyncio.run(session())
    assert [tool.input_schema for tool in listed.tools] == [tool["inputSchema"] for tool in tools]
    assert (good.is_error, good.content[0].text) == (False, "Ok(value=Drive(dx=0.5))")
    assert (bad.is_error, bad.content[0].text) == (
        True,
        "Drive.dx: 5.0 is above the upper bound 1.0",
    )
