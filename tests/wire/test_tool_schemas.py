"""Tools have the form that MCP takes and, if strict, keep to OpenAI's subset of JSON Schema."""

import asyncio
import dataclasses
import datetime
import decimal
import json
import math
import re
import uuid
from typing import Any, NotRequired, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import fehu_py as fh
from fehu_py import wire
from tests.effort import examples
from tests.routes.cases import cases_of, every_family
from tests.sample_spaces import PATCH
from tests.wire.tools import CALLS, Say, subschemas

# From "Supported schemas" in OpenAI's guide to structured outputs.
STRICT_KEYWORDS = {
    *("type", "anyOf", "enum", "const", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "format", "minLength", "maxLength", "minimum", "maximum"),
}
STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uuid"}


def schema_of(record, *, strict=False):
    [tool] = wire.tool_schemas(fh.Union(tool=record), strict=strict)
    return tool["inputSchema"]


def field_of(space, *, strict=False):
    return schema_of(fh.Dict(x=space), strict=strict)["properties"]["x"]


def record_with(annotation, **default):
    field = "x", annotation, dataclasses.field(**default)
    return fh.space_of(dataclasses.make_dataclass("Tool", [field]))


def refused_path(record):
    with pytest.raises(fh.UnsupportedSpaceError, match="strict=False") as caught:
        schema_of(record, strict=True)
    assert schema_of(record)["type"] == "object"
    return caught.value.path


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


def test_the_limits_of_int64_and_infinities_are_left_out():
    assert field_of(fh.Map(fh.Text(), fh.Int()))["additionalProperties"] == {"type": "integer"}
    assert field_of(fh.Tuple(fh.Int(0), fh.Float(0)))["prefixItems"] == [
        {"type": "integer", "minimum": 0},
        {"type": "number", "minimum": 0},
    ]
    assert field_of(fh.Optional(fh.Float()))["anyOf"] == [{"type": "number"}, {"type": "null"}]


@pytest.mark.parametrize("strict", [False, True])
def test_a_default_of_infinity_can_be_written(strict):
    schema = schema_of(record_with(float | None, default=math.inf), strict=strict)
    assert Draft202012Validator(schema).is_valid({"x": "inf"})


@pytest.mark.parametrize("name", ["a.b", "a b", "é", "a\n", "a" * 65])
def test_a_name_that_a_client_would_refuse(name):
    with pytest.raises(fh.UnsupportedSpaceError) as caught:
        wire.tool_schemas(fh.OneOf([fh.Dict(), fh.Dict()], labels=["A-z_9" + "a" * 59, name]))
    assert caught.value.path == (name,)


@every_family
def test_a_strict_schema_keeps_to_the_subset_and_takes_the_members(family):
    taken = 0
    for space, members in cases_of(family):
        try:
            schema = schema_of(record := fh.Dict(x=space), strict=True)
        except fh.UnsupportedSpaceError as error:
            assert error.path[:2] == ("tool", "x")
            continue
        parts = list(subschemas(json.loads(json.dumps(schema, allow_nan=False))))
        for part in parts:
            assert part.keys() <= STRICT_KEYWORDS
            assert ("type" in part) != ("anyOf" in part)
            assert part.get("format", "date") in STRICT_FORMATS
            assert ("items" in part) == (part.get("type") == "array")
            if part.get("type") == "object":
                assert part["required"] == list(part["properties"])
                assert part["additionalProperties"] is False
        for data in (wire.to_plain(record, {"x": x}) for x in members):
            # Infinities, the extremes of a format, and Maps that are left out cannot be written.
            if not re.search(r'inf"|format=|Map|Json', json.dumps(data) + repr(record.spec)):
                Draft202012Validator(schema).validate(data)
                taken += 1
    assert taken


def test_strict_defaults_are_required_and_told():
    say = wire.tool_schemas(CALLS, strict=True)[2]["inputSchema"]
    assert say["required"] == ["text", "urgent"]
    assert say["properties"]["urgent"] == {"type": "boolean", "description": "Default: false"}


def test_a_strict_tuple_takes_any_of_its_parts():
    pair = field_of(fh.Tuple(fh.Bool(), fh.Int()), strict=True)
    assert pair["items"] == {"anyOf": [{"type": "boolean"}, {"type": "integer"}]}
    assert (pair["minItems"], pair["maxItems"]) == (2, 2)
    assert field_of(fh.Tuple(fh.Bool(), fh.Bool()), strict=True)["items"] == {"type": "boolean"}


@pytest.mark.parametrize("charset", ["^", "^a", "a-c", "]\\["])
def test_a_strict_charset_is_a_pattern(charset):
    pattern = field_of(fh.Text(charset=charset), strict=True)["pattern"]
    assert {char for char in map(chr, range(128)) if re.fullmatch(pattern, char)} == set(charset)


@pytest.mark.parametrize(
    ("space", "usual", "unread"),
    [
        (fh.Formatted(datetime.timedelta), ["P2D", "PT1H30M", "-P2DT0.5S"], ["P1M", "P1W", "PT"]),
        (fh.Formatted(decimal.Decimal), ["1.10", "-3"], ["NaN", "1,5"]),
        (fh.Text(None, charset=None, format="uri"), ["https://example.com/a?b"], ["example.com"]),
    ],
)
@examples(50)
@given(data=st.data())
def test_what_a_strict_pattern_allows_is_read(space, usual, unread, data):
    pattern = field_of(space, strict=True)["pattern"]
    assert [text for text in usual + unread if re.search(pattern, text)] == usual
    text = data.draw(st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="utf-8")))
    assert isinstance(wire.from_plain(space, text), fh.Ok)


@pytest.mark.parametrize(
    ("annotation", "default"),
    [(dict[str, int], dict), (dict[str, Any] | None, lambda: None), (Any, lambda: 3)],
)
def test_a_map_or_json_is_left_out_if_it_has_a_default_and_else_refused(annotation, default):
    record = record_with(annotation, default_factory=default)
    assert schema_of(record, strict=True)["properties"] == {}
    assert wire.from_plain(record, {}).unwrap().x == default()
    assert refused_path(record_with(annotation)) == ("tool", "x")
    assert refused_path(record_with(list[annotation], default_factory=list)) == ("tool", "x")


def test_a_key_that_may_be_absent_is_never_offered_as_null():
    class Tagged(TypedDict):
        name: str
        tags: NotRequired[dict[str, str]]

    assert refused_path(PATCH) == ("tool", "due")
    nested = fh.Dict(edits=fh.Tuple(fh.Bool(), fh.Sequence(PATCH)))
    assert refused_path(nested) == ("tool", "edits", 1, "due")
    assert refused_path(record_with(uuid.UUID, default_factory=uuid.uuid4)) == ("tool", "x")
    assert list(schema_of(fh.space_of(Tagged), strict=True)["properties"]) == ["name"]


def nested(depth):
    return fh.Dict(x=nested(depth - 1)) if depth else fh.Bool()


def choices(count, length=1):
    return fh.Choice([str(i).zfill(length) for i in range(count)])


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (nested, 10),
        (lambda n: fh.Dict(dict.fromkeys(map(str, range(n)), fh.Bool())), 5000),
        (lambda n: fh.Dict(a=choices(500), b=choices(n)), 500),
        (lambda n: fh.Dict({"a" * 60_000: fh.Bool(), "b": choices(1, n)}), 59_999),
        (lambda n: fh.Dict(a=choices(n, 100)), 250),
        (lambda n: fh.Dict(a=choices(300, n)), 50),
    ],
)
def test_openais_limits_on_size(make, most):
    assert schema_of(make(most), strict=True)["required"]
    assert refused_path(make(most + 1))[0] == "tool"


@pytest.mark.parametrize("label", ['6" nail', "two\nlines"])
def test_a_label_that_strict_mode_cannot_spell(label):
    assert refused_path(fh.Dict(x=fh.Choice(["a", label]))) == ("tool", "x")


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
