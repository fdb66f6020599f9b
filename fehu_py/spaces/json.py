"""`Json`: any data that JSON can hold."""

from __future__ import annotations

import marshal
import math
from collections.abc import Iterable
from itertools import filterfalse, repeat
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.arguments import MAX_JSON_DEPTH, MAX_JSON_INTEGER_BITS, MAX_JSON_NODES
from fehu_py._core.errors import ElementError, call_at, describe, located
from fehu_py._core.numbers import MEMBER, Policy
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Kind
from fehu_py.spaces.text import ANY_TEXT, ANY_UNICODE
from fehu_py.spec import JsonSpec
from fehu_py.value import Value

_LEVELS_DRAWN = 2
_LISTS = list, tuple
_ALWAYS_MEMBERS = frozenset({bool, type(None)})
# The last version that writes a list twice if it is held twice, so that no two copies are one.
_MARSHAL_VERSION = 2
_EDGES: list[JsonValue] = [
    None,
    False,
    True,
    0,
    1,
    1.0,
    "",
    "1",
    [],
    {},
    {"b": [None, 0.5], "a": {"": "\0é"}},
]
_RARE_EDGES: list[JsonValue] = [
    -0.0,
    5e-324,
    1.7976931348623157e308,
    2**64,
    -(2**63) - 1,
    ANY_UNICODE.examples,
]


class Json(Kind["JsonValue", JsonSpec], is_kind=True):
    """None, bools, integers, finite floats, text, and lists and text-keyed dicts of those.

    A tuple is taken as a list, and a NumPy scalar as its number. An element nests to at most 64
    levels, and holds at most 2**22 values. An integer has at most 1,024 bits.

    >>> {"ids": [1, 2], "next": None} in Json()
    True
    >>> print(Json().check({"ids": [1, {2}]}))  # doctest: +ELLIPSIS
    ids[1]: JSON cannot hold an object of type set: ...
    """

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(JsonSpec())

    def _validate(self, x: Any, policy: Policy) -> Any:
        if not _is_json_already(x):
            return _converted(x, MAX_JSON_DEPTH)
        return marshal.loads(marshal.dumps(x, _MARSHAL_VERSION)) if policy.copy else x

    def _sample(self, rng: Generator) -> JsonValue:
        return _drawn(rng, _LEVELS_DRAWN)

    def _pack(self, x: JsonValue) -> Value:
        return value.of(x)

    def _unpack(self, v: Value) -> Any:
        if not issubclass(type(v), Value):
            raise ElementError(f"expected a Value, got {describe(v)}")
        return self._validate(value.to_python(v), MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        return list(map(value.of, _EDGES + _RARE_EDGES if thorough else _EDGES))

    def _near_miss_values(self) -> list[Value]:
        misses = math.nan, [math.inf], {"a": np.zeros(1)}, 2**MAX_JSON_INTEGER_BITS
        return list(map(value.of, misses))

    def _element_classes(self) -> set[type]:
        return set(map(type, _EDGES))


if TYPE_CHECKING:
    JsonValue: TypeAlias = (
        bool | int | float | str | list["JsonValue"] | dict[str, "JsonValue"] | None
    )
else:  # A form that `|`, pydantic, msgspec and `space_of` all take.
    JsonValue = Annotated[Any, Json()]


def _is_json_already(x: object) -> bool:
    """Say whether `x` is a member that holds only JSON's own types. Refuses too many values.

    It goes level by level, so a list that holds another many times over is stopped in time.
    """
    level, room, is_json = [x], MAX_JSON_NODES - 1, True
    for depth in range(MAX_JSON_DEPTH + 1):
        below: list[Any] = []
        keys: list[Any] = []
        item: Any
        for item in () if _ALWAYS_MEMBERS.issuperset(map(type, level)) else level:
            if (cls := type(item)) is str:
                if not item.isascii():
                    try:  # This is `ANY_UNICODE.allows`, whose call would double the time.
                        item.encode()
                    except UnicodeEncodeError:
                        is_json = False
            elif cls is int:
                if item.bit_length() > MAX_JSON_INTEGER_BITS:
                    is_json = False
            elif cls is float:
                if item - item:  # Only NaN and the infinities leave a remainder.
                    is_json = False
            elif cls is not bool and item is not None:
                if isinstance(item, dict):
                    keys += item
                    below += item.values()
                elif isinstance(item, _LISTS):
                    below += item
                if cls is not dict and cls is not list:
                    is_json = False
                if len(below) > room:
                    raise ElementError(
                        f"Json holds at most {MAX_JSON_NODES:,} values, and this holds more, or "
                        "holds itself: send less at a time"
                    )
        is_json = is_json and {str}.issuperset(map(type, keys))
        is_json = is_json and all(map(ANY_UNICODE.allows, filterfalse(str.isascii, keys)))
        if not below:
            # An empty list on the last level is one too deep. `_converted` tells.
            return is_json and depth < MAX_JSON_DEPTH
        level, room = below, room - len(below)
    return False


def _converted(x: Any, levels_left: int) -> Any:
    """Define membership: return a copy of `x` in JSON's own types."""
    if x is None or type(x) is bool:
        return x
    if isinstance(x, str):
        return ANY_TEXT._validate(x, MEMBER)
    if isinstance(x, int):
        if x.bit_length() > MAX_JSON_INTEGER_BITS:
            raise ElementError(f"JSON readers refuse {describe(int(x))}: write it as a string")
        return int(x)
    if isinstance(x, float | np.float32 | np.float16):
        if not math.isfinite(x):
            raise ElementError(f"JSON has no {float(x)}: write None or a string in its place")
        return float(x)
    if isinstance(x, np.integer | np.bool_):
        return x.item()
    if not isinstance(x, dict | list | tuple):
        raise ElementError(
            f"JSON cannot hold {describe(x)}: convert it to a string, a number, a list or a dict"
        )
    if not levels_left:
        raise ElementError(
            f"Json nests to at most {MAX_JSON_DEPTH} levels, and this is deeper, or holds itself"
        )
    if not isinstance(x, dict):
        return located(range(len(x)), map(_converted, x, repeat(levels_left - 1)))
    keys = list(map(_key, x))
    return dict(zip(keys, located(keys, map(_converted, x.values(), repeat(levels_left - 1)))))  # noqa: B905


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise ElementError(f"a key in JSON is a string, got {describe(key)}: convert it with str")
    return call_at((key,), ANY_TEXT._validate, key, MEMBER)


def _drawn(rng: Generator, levels_left: int) -> JsonValue:
    sort = random_below(rng, 7 if levels_left else 5)
    if sort < 5:
        number = random_below(rng, 2001) - 1000
        return (None, number > 0, number, number / 8, ANY_TEXT._sample(rng))[sort]
    items: Iterable[JsonValue] = (_drawn(rng, levels_left - 1) for _ in range(random_below(rng, 4)))
    return list(items) if sort == 5 else {ANY_TEXT._sample(rng): item for item in items}
