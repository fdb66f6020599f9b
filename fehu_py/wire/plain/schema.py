"""`json_schema`: the plain form of a space, in JSON Schema's draft 2020-12."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, assert_never

import numpy as np

from fehu_py._core.errors import FehuError
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import COPY, LARGEST_FLOATS, Array, DType, Shape
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    space_argument,
    validate,
)
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.wire.plain import to_plain
from fehu_py.wire.plain.advice import wanted
from fehu_py.wire.plain.writing import INTEGER_KEY, LINK, omittable_keys

Schema: TypeAlias = dict[str, Any]


def json_schema(space: Space[Any]) -> Schema:
    """Describe the data that `to_plain` writes, with its records' docstrings and defaults.

    The limits of a float32 or a float16 take in the numbers that round onto the bound, so the
    `maximum` of `Box(0, 1)` is 1.0000000596046448. A `format` is only a hint: a naive datetime,
    for one, is no RFC 3339 `date-time`.

    Args:
        space: The space to describe.

    >>> from fehu_py import Choice
    >>> json_schema(Choice(["low", "high"]))["enum"]
    ['low', 'high']
    """
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | schema_of(space_argument("space", space))


def schema_of(space: Space[Any]) -> Schema:
    """Describe a space in new dicts, which the caller may change."""
    match kind := underlying(space):
        case Numbers() if kind.labels:
            return {"type": "string", "enum": list(kind.labels)}
        case Numbers():
            return _numbers(core_of(kind.lows), core_of(kind.highs), kind.array_shape)
        case Text():
            return _text(kind)
        case Product():
            return _with_notes(kind, _fields(kind))
        case Json():
            return {}
        case Map():
            return _map(kind)
        case Sum() if kind.nothing is not None:
            return _list(schema_of(kind.branches[1]), 0, 1)
        case Sum() if kind.is_optional:
            return {"anyOf": [schema_of(kind.branches[1]), {"type": "null"}]}
        case Sum() if kind.labels:
            named = zip(kind.labels, kind.branches, strict=True)
            return {"anyOf": [_object({label: schema_of(branch)}) for label, branch in named]}
        case Sum():
            numbered = enumerate(kind.branches)
            return {
                "anyOf": [
                    _tuple([{"type": "integer", "const": i}, schema_of(branch)])
                    for i, branch in numbered
                ]
            }
        case SequenceSpace() if kind.stack:
            return _batch(kind.base, kind.min_length, kind.max_length)
        case SequenceSpace():
            return _list(schema_of(kind.base), kind.min_length, kind.max_length)
        case Graph():
            return _graph(kind)
        case _:
            assert_never(kind)


def _object(properties: dict[str, Schema]) -> Schema:
    keys = {"properties": properties, "required": list(properties)}
    return {"type": "object", **keys, "additionalProperties": False}


def _tuple(items: list[Schema]) -> Schema:
    first, count = items[0] if items else {"type": "null"}, len(items)
    if items.count(first) == count:
        return _list(first, count, count)
    # No item is left for `items` to describe, but OpenAI refuses an array without it.
    return _list({}, count, count) | {"prefixItems": items}


def _list(item: Schema, least: int, most: int | None) -> Schema:
    return {"type": "array", "items": item, **_lengths("Items", least, most)}


def _lengths(noun: str, least: int, most: int | None) -> Schema:
    limits = {f"min{noun}": least or None, f"max{noun}": most}
    return {key: limit for key, limit in limits.items() if limit is not None}


def _product(space: Product, parts: list[Schema]) -> Schema:
    if not space.is_keyed:
        return _tuple(parts)
    named = dict(zip(map(str, space.part_keys), parts, strict=True))
    # A model writes the keys in this order, so a reason can come before its answer.
    order = (space.notes and space.notes.field_order) or named
    return _object({key: named[key] for key in order})


def _fields(space: Product) -> Schema:
    schema = _product(space, list(map(schema_of, space.parts)))
    for key in omittable_keys(space):
        schema["properties"][key] = schema["properties"][key]["items"]
        schema["required"].remove(key)
    return schema


def _map(space: Map) -> Schema:
    keys = schema_of(space.key)
    if keys["type"] == "integer":
        words = wanted(space.key, indices=False)  # No keyword bounds a number that is in a string.
        keys = {"pattern": f"^({INTEGER_KEY.pattern})$", "description": f"Each key is {words}."}
    schema = {"type": "object", "additionalProperties": schema_of(space.value)}
    names = {} if keys == {"type": "string"} else {"propertyNames": keys}
    return schema | names | _lengths("Properties", space.min_length, space.max_length)


def _with_notes(space: Product, schema: Schema) -> Schema:
    if (notes := space.notes) is None:
        return schema
    for key, part in zip(map(str, space.part_keys), space.parts, strict=True):
        field = schema["properties"][key]
        if key in notes.field_docs:
            field["description"] = notes.field_docs[key]
        is_required = key in schema["required"]
        if (
            is_required
            and key in notes.defaults
            and (default := _default(part, notes.defaults[key])) is not None
        ):
            field.update(default)
            schema["required"].remove(key)
    return {"title": notes.name, **({"description": notes.doc} if notes.doc else {}), **schema}


def _default(space: Space[Any], make: Callable[[], Any]) -> Schema | None:
    """Spell a default if it is always the same. None says that it is no member, so is no use."""
    try:
        first, second = (to_plain(space, validate(space, make(), COPY)) for _ in range(2))
    except FehuError:
        return None
    return {"default": first} if first == second else {}


def _batch(rows: Space[Any], least: int = 0, most: int | None = None) -> Schema:
    if isinstance(space := underlying(rows), Product):
        return _product(space, [_batch(part, least, most) for part in space.parts])
    return _list(schema_of(builtin_of(rows)), least, most)


def _graph(space: Graph) -> Schema:
    sides = [({"type": "null"}, {"type": "null"})]
    if space.edge_space is not None:
        sides.append((_batch(space.edge_space), _batch(LINK)))
    graphs = (
        {"nodes": _batch(space.node_space), "edges": e, "edge_links": links} for e, links in sides
    )
    return {"anyOf": list(map(_object, graphs))}


def _text(space: Text) -> Schema:
    schema = {"type": "string", **_lengths("Length", space.min_length, space.max_length)}
    if space.format:
        schema["format"] = space.format
    if space.charset is not None:
        # In some dialects, `^[...]*$` would let a final line break through.
        schema["not"] = {"pattern": f"[^{_character_ranges(space.charset)}]"}
    return schema


def _character_ranges(charset: str) -> str:
    runs = itertools.groupby(enumerate(sorted(charset)), lambda pair: ord(pair[1]) - pair[0])
    return "".join(_character_range([char for _, char in run]) for _, run in runs)


def _character_range(run: Sequence[str]) -> str:
    escaped = [f"\\{char}" if char in "\\[]^-" else char for char in run]
    return "".join(escaped) if len(run) < 3 else f"{escaped[0]}-{escaped[-1]}"


def _numbers(low: Array, high: Array, shape: Shape) -> Schema:
    """Describe nested lists. The bounds are cores, with size 1 on each axis that repeats."""
    if not shape:
        return _number(low.item(), high.item(), low.dtype)
    if not shape[0]:
        return _tuple([])
    if len(low) == len(high) == 1 or not low.size:
        return _list(_numbers(low[0], high[0], shape[1:]), shape[0], shape[0])
    rows = range(shape[0])
    return _tuple([_numbers(low[i % len(low)], high[i % len(high)], shape[1:]) for i in rows])


def _number(low: float, high: float, dtype: DType) -> Schema:
    if dtype.kind == "b":
        return {"type": "boolean"} | ({"const": low} if low == high else {})
    if dtype.kind != "f":
        return {"type": "integer", "minimum": low, "maximum": high}
    ends = {
        "minimum": 0.0 - _last_rounding_to(-low, dtype),
        "maximum": _last_rounding_to(high, dtype),
    }
    number = {"type": "number"} | {key: end for key, end in ends.items() if math.isfinite(end)}
    words = [str(bound) for bound in (low, high) if math.isinf(bound)]
    return {"anyOf": [number, {"type": "string", "enum": words}]} if words else number


def _last_rounding_to(high: float, dtype: DType) -> float:
    """Return the largest float64 that rounds to a finite number of the dtype, up to `high`."""
    if dtype.itemsize == 8:
        return high
    bound = dtype.type(min(high, LARGEST_FLOATS[dtype]))
    with np.errstate(all="ignore"):
        above, below = (float(np.nextafter(bound, dtype.type(end))) for end in (np.inf, -np.inf))
        step = above - float(bound) if math.isfinite(above) else float(bound) - below
        halfway = float(bound) + step / 2
        return halfway if dtype.type(halfway) <= bound else math.nextafter(halfway, -math.inf)
