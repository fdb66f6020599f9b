"""`tool_schemas`: the records of a Union, as tools for a language model."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import Path, UnsupportedSpaceError, describe, under
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.product import Product
from fehu_py.spaces.sum import Sum
from fehu_py.wire.plain.schema import Schema, schema_of

# OpenAI's rule. The Model Context Protocol also allows dots, and 128 characters.
_TOOL_NAME: Final = re.compile(r"[A-Za-z0-9_-]{1,64}")
# The enums that stand beside an unbounded float.
_INFINITIES: Final = ["-inf"], ["inf"], ["-inf", "inf"]
_INT64_LIMITS: Final = {"minimum": -(2**63), "maximum": 2**63 - 1}
# The formats that strict mode lacks, each with a noun and a pattern in its place. It does have
# "duration", but that allows months, which no timedelta holds.
_STRICT_PATTERNS: Final = {
    "decimal": ("A decimal number.", r"^-?[0-9]+(\.[0-9]+)?$"),
    "uri": ("A URL.", r"^[a-zA-Z][a-zA-Z0-9+.-]*:\S+$"),
    "duration": (
        "An ISO 8601 duration.",
        r"^-?P(#D|(#D)?T(#H(#M)?|#M|(#H)?(#M)?#(\.#)?S))$".replace("#", "[0-9]{1,8}"),
    ),
}


def tool_schemas(union: Space[Any], *, strict: bool = False) -> list[Schema]:
    """Describe each record of a Union as a tool, with a `name`, `description` and `inputSchema`.

    A model's call of one is read by `from_plain(union, {name: arguments})`. The schemas leave out
    the limits of int64 and the spellings of infinity, unless a field's default holds an infinity.

    Args:
        union: A Union, or a OneOf with labels, whose branches are records or Dicts. A label must
            be 1 to 64 ASCII letters, digits, underscores or hyphens.
        strict: Keeps to the subset of JSON Schema that OpenAI's strict mode takes. Every key is
            required, but a Map or Json that a call may lack is left out. It refuses any other Map,
            Json or Omittable key, a default that varies, and a tool past OpenAI's limits on size.

    >>> from fehu_py import Dict, Int, Union
    >>> [tool] = tool_schemas(Union(wait=Dict(seconds=Int(1, 60))))
    >>> tool["name"], tool["inputSchema"]["properties"]
    ('wait', {'seconds': {'type': 'integer', 'minimum': 1, 'maximum': 60}})
    """
    space, strict = underlying(space_argument("union", union)), bool_argument("strict", strict)
    if not isinstance(space, Sum) or space.labels is None:
        raise UnsupportedSpaceError(
            f"tools need names, so union must be a Union or a OneOf with labels, got {union!r}; "
            "for one tool, pass Union(its_record)"
        )
    tools = []
    for label, branch in zip(space.labels, space.branches, strict=True):
        if not isinstance(fields := underlying(branch), Product) or not fields.is_keyed:
            reason = f"a tool's arguments need names: make {branch!r} a field of a dataclass"
            raise UnsupportedSpaceError(reason, (label,))
        if not _TOOL_NAME.fullmatch(label):
            raise UnsupportedSpaceError(
                "a tool's name must be 1 to 64 ASCII letters, digits, underscores or hyphens: "
                "rename the class, or label the branch with Union(a_name=its_record)",
                (label,),
            )
        schema = schema_of(branch)
        description = schema.pop("description", "")
        _shorten(schema)
        if strict:
            with under(label):
                _make_strict(schema, Counter(), depth=0)
        tools.append({"name": label, "description": description, "inputSchema": schema})
    return tools


def _children(schema: Schema) -> Iterator[tuple[Path, Schema]]:
    """Yield the schemas directly inside this one, each with the steps that lead to its data."""
    parts = schema.get("properties") or dict(enumerate(schema.get("prefixItems", ())))
    for key, part in parts.items():
        yield (key,), part
    for child in *schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties"):
        if isinstance(child, dict) and not parts:  # A tuple's `items` describes nothing.
            yield (), child


def _shorten(schema: Schema) -> None:
    """Remove what costs a model tokens and tells it nothing."""
    if re.search('"-?inf"', json.dumps(schema.get("default"))):
        return  # A model must be able to write the default.
    if schema.get("anyOf", [{}])[-1].get("enum") in _INFINITIES:
        schema.update(schema.pop("anyOf")[0])
    for keyword, limit in _INT64_LIMITS.items():
        if schema.get(keyword) == limit:
            del schema[keyword]
    for _, child in _children(schema):
        _shorten(child)


def _make_strict(schema: Schema, totals: Counter[str], depth: int) -> None:
    """Rewrite a schema for strict mode. `depth` counts the objects around it."""
    if _is_open(schema):
        raise _not_strict(
            "has no Map or Json: give the field a default, so that it is left out, or make it a "
            "record or a list of records"
        )
    if "properties" in schema:
        _require_every_key(schema)
        depth += 1
    _check_limits(schema, totals, depth)
    for steps, child in _children(schema):
        with under(*steps):
            _make_strict(child, totals, depth)
    _replace_keywords(schema)


def _is_open(schema: Schema) -> bool:
    """Say whether this is a Map or Json, or an Optional of one."""
    if "anyOf" in schema:
        return _is_open(schema["anyOf"][0])
    return schema.get("type", "object") == "object" and "properties" not in schema


def _require_every_key(schema: Schema) -> None:
    fields = schema["properties"]
    for key in sorted(fields.keys() - schema["required"]):
        if _is_open(fields[key]):
            del fields[key]
        elif "default" not in fields[key]:
            # A model would have to invent a value, since even null is one: it is read as None.
            raise _not_strict(
                "requires every key, so a model could not leave this one absent, or to a default "
                "that varies: make it a plain field, such as `X | None = None`"
            ).under(key)
    schema["required"] = list(fields)


def _check_limits(schema: Schema, totals: Counter[str], depth: int) -> None:
    """Refuse what OpenAI would. `totals` adds up over one tool."""
    keys, labels = schema.get("properties", ()), schema.get("enum", ())
    for name in *keys, *labels:
        if '"' in name or "\n" in name:
            raise _not_strict(f"has no quote or line break in a name: rename {describe(name)}")
    length = sum(map(len, labels))
    totals.update(keys=len(keys), labels=len(labels), length=length + sum(map(len, keys)))
    for count, most, noun in (
        (depth, 10, "levels of objects"),
        (totals["keys"], 5000, "keys in a tool"),
        (totals["labels"], 1000, "labels in a tool"),
        (totals["length"], 120_000, "characters in a tool's keys and labels"),
        (length * (len(labels) > 250), 15_000, "characters in a choice of over 250 labels"),
    ):
        if count > most:
            raise _not_strict(f"takes at most {most:,} {noun}: make the tool smaller")


def _replace_keywords(schema: Schema) -> None:
    """Say in other ways what strict mode has no keyword for."""
    if "not" in schema:  # It forbids `[^charset]`.
        schema["pattern"] = f"^[{schema.pop('not')['pattern'].removeprefix('[^')}*$"
    if schema.get("format") in _STRICT_PATTERNS:
        noun, schema["pattern"] = _STRICT_PATTERNS[schema.pop("format")]
        _add_note(schema, noun)
    if "prefixItems" in schema:
        schema["items"] = {"anyOf": schema.pop("prefixItems")}
        _add_note(schema, "One item for each schema of anyOf, in that order.")
    if "default" in schema:
        _add_note(schema, f"Default: {json.dumps(schema.pop('default'), ensure_ascii=False)}")


def _add_note(schema: Schema, note: str) -> None:
    schema["description"] = f"{schema.get('description', '')}\n{note}".lstrip()


def _not_strict(reason: str) -> UnsupportedSpaceError:
    return UnsupportedSpaceError(f"strict mode {reason}, or pass strict=False")
