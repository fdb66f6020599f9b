"""`Value`: one form for the elements of every space, in Fehu's ten variants.

Values are frozen and hashable. Two are equal when they have the same variant, shape and
numbers, whatever the dtype's width or the order of Dict keys. NaN equals NaN.

>>> of({"lives": 3, "done": False}) == Dict({"done": Bool(False), "lives": Int(3)})
True
"""

from __future__ import annotations

import dataclasses
import enum
import math
from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import repeat
from types import MappingProxyType
from typing import Any, TypeAlias, assert_never, final

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fehu_py._core.arguments import (
    DTYPES,
    MAX_VALUE_DEPTH,
    Integer,
    bool_argument,
    dtype_argument,
    fields_argument,
    int_argument,
    ordered_argument,
    shape_argument,
    text_argument,
)
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError, describe, located
from fehu_py._core.frozen_arrays import Immutable, PortableArray, freeze
from fehu_py._core.numbers import (
    FIT,
    MEMBER,
    Array,
    array_argument,
    foreign_array,
    shape_of,
    to_array,
)

__all__ = [
    "Bool",
    "BoolArray",
    "Dict",
    "Float",
    "FloatArray",
    "Int",
    "IntArray",
    "List",
    "Null",
    "String",
    "Value",
    "of",
    "to_python",
]


def _to_bool(x: bool | np.bool_) -> bool:
    return x if type(x) is bool else bool_argument("Bool's value", x)


def _to_int(x: Integer) -> int:
    return x if type(x) is int else int_argument("Int's value", x)


def _to_float(x: float | np.floating[Any]) -> float:
    return float(x if isinstance(x, float) else to_array(x, DTYPES["float64"], (), FIT))


def _to_str(x: str) -> str:
    return text_argument("String's value", x)


def _frozen_array(x: object, kinds: str, default: str) -> Array:
    """Copy `x`, in its own dtype if that is one of `kinds`."""
    dtype = DTYPES[default]
    if hasattr(x, "__array__"):
        x = foreign_array(x)
        if x.dtype.kind in kinds:
            dtype = dtype_argument(x.dtype)
    else:
        x = array_argument("the array", x)
    return freeze(to_array(x, dtype, shape_argument("the array's shape", shape_of(x)), MEMBER))


def _to_ints(x: ArrayLike) -> NDArray[np.integer[Any]]:
    try:
        return _frozen_array(x, "iu", "int64")
    except ElementError as error:
        try:
            return _frozen_array(x, "iu", "uint64")
        except ElementError:
            raise error from None


def _to_floats(x: ArrayLike) -> NDArray[np.floating[Any]]:
    return _frozen_array(x, "f", "float64")


def _to_bools(x: ArrayLike) -> NDArray[np.bool_]:
    return _frozen_array(x, "b", "bool")


def _float_key(x: float) -> Hashable:
    return None if math.isnan(x) else x


def _array_key(x: Array) -> Hashable:
    if x.dtype.kind == "f":
        # One spelling for each NaN, and for zero.
        return x.shape, np.add(np.where(np.isnan(x), np.nan, x), 0.0, dtype=np.float64).tobytes()
    if x.dtype.kind == "b":
        return x.shape, x.tobytes()
    # The sign tells apart an int64 and a uint64 that have the same bits.
    return x.shape, bool((x < 0).any()), x.astype(np.uint64).tobytes()


@final
@attrs.frozen
class Null:
    """No value."""


@final
@attrs.frozen
class Bool:
    """One bool.

    Args:
        value: True or False.
    """

    value: bool = attrs.field(converter=_to_bool)


@final
@attrs.frozen
class Int:
    """One integer, of any size.

    Args:
        value: A Python or NumPy integer, and no bool.
    """

    value: int = attrs.field(converter=_to_int)


@final
@attrs.frozen
class Float:
    """One float64.

    Args:
        value: A number. NaN and the infinities are allowed.
    """

    value: float = attrs.field(converter=_to_float, eq=_float_key)


@final
@attrs.frozen
class String:
    """Text that UTF-8 can carry.

    Args:
        value: A string with no lone surrogate.
    """

    value: str = attrs.field(converter=_to_str)


class _PicklesPortably(Immutable):
    __slots__ = ()

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), (PortableArray(self.value),)


@final
@attrs.frozen(cache_hash=True)
class IntArray(_PicklesPortably):
    """A read-only copy of an integer array. Lists become int64, or uint64 if they need it.

    Args:
        value: An array or nested lists of integers.
    """

    value: NDArray[np.integer[Any]] = attrs.field(converter=_to_ints, eq=_array_key)


@final
@attrs.frozen(cache_hash=True)
class FloatArray(_PicklesPortably):
    """A read-only copy of a float array. Lists become float64.

    Args:
        value: An array or nested lists of numbers.
    """

    value: NDArray[np.floating[Any]] = attrs.field(converter=_to_floats, eq=_array_key)


@final
@attrs.frozen(cache_hash=True)
class BoolArray(_PicklesPortably):
    """A read-only copy of a bool array.

    Args:
        value: An array or nested lists of bools.
    """

    value: NDArray[np.bool_] = attrs.field(converter=_to_bools, eq=_array_key)


@final
@attrs.frozen(init=False, slots=False, match_args=False)
class List(Immutable):
    """Values in order.

    Args:
        items: The values.
    """

    __match_args__ = ("items",)

    items: tuple[Value, ...]
    _depth: int = attrs.field(eq=False, repr=False)

    def __init__(self, items: Iterable[Value] = ()) -> None:
        items = ordered_argument("List's items", items)
        self.__attrs_init__(items, _depth_over(items))

    def with_item(self, position: int, item: Value) -> List:
        """Return a List with one item replaced, in constant time and memory.

        A Tuple of n parts has a near miss for each, and n whole copies would cost n * n.

        Args:
            position: The index of the item to replace.
            item: What takes its place.
        """
        position = range(len(self.items))[position]
        changed = List.__new__(List)
        depth = max(self._depth, _depth_over([item]))
        vars(changed).update(_change=(self.items, position, item), _depth=depth)
        return changed

    @cached_property
    def _hash(self) -> int:
        return hash(self.items)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return List, (self.items,)


class _ChangedItems:
    """The `items` of a List from `with_item`. Any other List's own attribute hides this."""

    def __get__(self, changed: List | None, owner: type[List]) -> object:
        if changed is None:
            return self
        items, position, item = vars(changed)["_change"]
        return (*items[:position], item, *items[position + 1 :])


setattr(List, "items", _ChangedItems())  # noqa: B010  # To mypy it stays a tuple.


@final
@attrs.frozen(init=False, slots=False, match_args=False, repr=False)
class Dict(Immutable):
    """Values by name, from a mapping or pairs. `fields` is a read-only mapping.

    Args:
        fields: The value of each key.
    """

    __match_args__ = ("fields",)

    fields: Mapping[str, Value] = attrs.field(eq=dict)
    _depth: int = attrs.field(eq=False)

    def __init__(self, fields: Mapping[str, Value] | Iterable[tuple[str, Value]] = ()) -> None:
        by_name = fields_argument("Dict's fields", fields)
        self.__attrs_init__(MappingProxyType(by_name), _depth_over(by_name.values()))

    def with_field(self, key: str, item: Value) -> Dict:
        """Return a Dict with one field replaced. As in `List.with_item`, the rest is shared.

        Args:
            key: The name of the field to replace.
            item: What takes its place.
        """
        changed = Dict.__new__(Dict)
        fields = ChainMap({key: item}, self.fields)  # type: ignore[arg-type]  # never written to
        changed.__attrs_init__(MappingProxyType(fields), max(self._depth, _depth_over([item])))
        return changed

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.fields.items()))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Dict({dict(self.fields)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Dict, (dict(self.fields),)


Value: TypeAlias = (
    Null | Bool | Int | Float | String | IntArray | FloatArray | BoolArray | List | Dict
)

_TOO_DEEP = f"values nest to at most {MAX_VALUE_DEPTH} levels"


def _depth_over(children: Collection[object]) -> int:
    depth = 1
    for child in children:
        if type(child) is List or type(child) is Dict:
            depth = max(depth, child._depth + 1)
        elif not isinstance(child, Value):
            raise ArgumentTypeError(f"expected a Value, got {describe(child)}: see value.of")
    if depth > MAX_VALUE_DEPTH:
        raise ArgumentError(_TOO_DEEP)
    return depth


def of(obj: object) -> Value:
    """Convert Python and NumPy data, such as an info dict. What has no Value raises, with its path.

    Args:
        obj: None, numbers, strings and arrays, in lists, tuples, mappings and records. A tuple
            becomes a List. A record (a dataclass, attrs class, NamedTuple, `msgspec.Struct` or
            pydantic model) becomes a Dict of its fields. An Enum member becomes its name, unless
            it is an int or a str itself.

    >>> import enum
    >>> of({"holding": enum.Enum("Item", "BOX PALLET").BOX, "at": (2, 3)})
    Dict({'holding': String(value='BOX'), 'at': List(items=(Int(value=2), Int(value=3)))})
    """
    return _of(obj, MAX_VALUE_DEPTH)


def of_array(array: Array) -> IntArray | FloatArray | BoolArray:
    """Wrap an array in the variant that its dtype calls for."""
    if array.dtype.kind == "f":
        return FloatArray(array)
    return BoolArray(array) if array.dtype.kind == "b" else IntArray(array)


def _of(obj: object, levels_left: int) -> Value:
    match obj:
        case None:
            return Null()
        case bool() | np.bool_():
            return Bool(obj)
        case int() | np.integer():
            return Int(obj)
        case float() | np.floating():
            return Float(obj)
        case str():
            return String(obj)
        case np.ndarray():
            return of_array(obj)
        case _ if isinstance(obj, Value):
            return obj
        case enum.Enum(name=str(name)):
            return String(name)
        case _:
            return _of_container(obj, levels_left)


def _of_container(obj: object, levels_left: int) -> Value:
    if not levels_left:
        raise ArgumentError(_TOO_DEEP)
    if (fields := obj if isinstance(obj, Mapping) else record_fields(obj)) is not None:
        keys = [key if type(key) is str else text_argument("a key", key) for key in fields]
        items = located(keys, map(_of, fields.values(), repeat(levels_left - 1)))
        return Dict(dict(zip(keys, items, strict=True)))
    if isinstance(obj, list | tuple):
        return List(located(range(len(obj)), map(_of, obj, repeat(levels_left - 1))))
    raise ArgumentTypeError(f"no Value stands for {describe(obj)}")


def record_fields(obj: Any) -> dict[str, object] | None:
    """Return the fields of a record by name, or None if `obj` is no record.

    Raises `ElementError` on one that pydantic would not send as it is.
    """
    cls: Any = type(obj)
    if hasattr(cls, "__pydantic_core_schema__") and _hides_a_field(cls):
        raise ElementError(
            f"{describe(cls)} excludes a field or has a serializer, which would be ignored here "
            "(its model_dump() heeds both)"
        )
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif attrs.has(cls):
        names = list(attrs.fields_dict(cls))
    elif isinstance(obj, tuple) and hasattr(obj, "_fields"):
        names = list(obj._fields)
    elif isinstance(getattr(cls, "__struct_fields__", None), tuple):
        names = list(cls.__struct_fields__)
    elif hasattr(cls, "__pydantic_fields__"):
        return dict(obj)  # This includes any extra fields that the model allows.
    else:
        return None
    return {name: getattr(obj, name) for name in names if hasattr(obj, name)}


@lru_cache
def _hides_a_field(cls: Any) -> bool:
    return _hides(cls.__pydantic_core_schema__)


def _hides(schema: object) -> bool:
    """Search pydantic's core schema for an exclusion, or a serializer that is not its own."""
    match schema:
        case {"serialization_exclude": True} | {"serialization_exclude_if": _}:
            return True
        case {"serialization": {"function": f}} if not _is_pydantics(f):
            return True
        case dict():
            return any(map(_hides, schema.values()))
        case _:
            return isinstance(schema, list | tuple) and any(map(_hides, schema))


def _is_pydantics(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("pydantic.")


def to_python(v: Value) -> Any:
    """Convert to None, numbers, strings, writable arrays, lists and dicts.

    Args:
        v: The value to convert.

    >>> to_python(List([Int(1), Null()]))
    [1, None]
    """
    if not isinstance(v, Value):
        raise ArgumentTypeError(f"expected a Value, got {describe(v)}")
    match v:
        case Null():
            return None
        case Bool() | Int() | Float() | String():
            return v.value
        case IntArray() | FloatArray() | BoolArray():
            return v.value.copy()
        case List():
            return [to_python(item) for item in v.items]
        case Dict():
            return {key: to_python(item) for key, item in v.fields.items()}
        case _:
            assert_never(v)
