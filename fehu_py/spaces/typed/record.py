"""`record`: a Dict whose elements are instances of the user's class, so mypy knows each field."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, TypeVar, overload

import attrs

from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    describe,
    printable,
)
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.typed.record_spaces import GuardedRecord, Record

T = TypeVar("T")


@attrs.frozen(repr=False)
class _Placeholder:
    space: Space[Any]

    def __repr__(self) -> str:
        return f"<field({self.space!r}): a placeholder for record(...) to read, not an element>"


def field(space: Space[T]) -> T:
    """Stand for an element of `space` in the template that `record` reads.

    To mypy the result is an element. At run time it is a placeholder.
    """
    return _Placeholder(space_argument("space", space))  # type: ignore[return-value]


@overload
def record(cls: type[T], /, **spaces: Space[Any]) -> Space[T]: ...
@overload
def record(template: T, /) -> Space[T]: ...
def record(template: Any, /, **spaces: Space[Any]) -> Space[Any]:
    """Make the space of a TypedDict, attrs class, dataclass or NamedTuple.

    Pass an instance that holds a `field(space)` in each field, and mypy checks them all. A class
    with validators or converters would choke on those: pass the class, and the spaces by name.
    The spec is that of the sorted `Dict` with the same fields.

    >>> from typing import NamedTuple
    >>> from fehu_py import Discrete
    >>> class Cell(NamedTuple):
    ...     row: int
    ...     column: int
    >>> record(Cell(row=field(Discrete(1)), column=field(Discrete(1, start=4)))).sample()
    Cell(row=0, column=4)
    """
    if isinstance(template, type):
        return _from_class(template, spaces)
    if spaces:
        raise ArgumentTypeError("record takes spaces by name only after a class, not a template")
    if isinstance(template, dict):
        return Dict({key: _read_field(key, item) for key, item in template.items()}, sort_keys=True)
    names = _constructor_names(type(template))
    fields = {name: _read_field(name, getattr(template, name)) for name in names}
    return _record_of(type(template), fields)


def _from_class(cls: type[Any], spaces: Mapping[str, Space[Any]]) -> Space[Any]:
    # `typing.is_typeddict` does not know the TypedDict of typing_extensions.
    is_typed_dict = issubclass(cls, dict) and hasattr(cls, "__required_keys__")
    if is_typed_dict:
        required, known = cls.__required_keys__, cls.__required_keys__ | cls.__optional_keys__
    else:
        required = known = set(_constructor_names(cls))
    name = printable(cls.__name__)
    if unknown := sorted(spaces.keys() - known):
        raise ArgumentError(f"{name} has no field {describe(unknown[0])}")
    if missing := sorted(required - spaces.keys()):
        raise ArgumentError(f"the field {describe(missing[0])} of {name} needs a space")
    return Dict(spaces, sort_keys=True) if is_typed_dict else _record_of(cls, spaces)


def _record_of(cls: type[T], spaces: Mapping[str, Space[Any]]) -> Space[T]:
    has_hooks = hasattr(cls, "__post_init__") or hasattr(cls, "__attrs_post_init__")
    if attrs.has(cls):
        has_hooks |= any(item.validator or item.converter for item in attrs.fields(cls))
    return (GuardedRecord if has_hooks else Record)(cls, spaces, _constructor_names(cls))


def _read_field(name: str, item: object) -> Space[Any]:
    if isinstance(item, _Placeholder):
        return item.space
    if isinstance(item, dict) or (not isinstance(item, type) and _is_record_class(type(item))):
        return record(item)
    raise ArgumentTypeError(
        f"the template's field {describe(name)} must be field(space), got {describe(item)}"
    )


def _is_record_class(cls: type[Any]) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or attrs.has(cls) or dataclasses.is_dataclass(cls)


def _constructor_names(cls: type[Any]) -> dict[str, str]:
    """Map each field that the constructor takes to the keyword that it takes it by."""
    if not _is_record_class(cls) or cls is _Placeholder:
        raise ArgumentTypeError(
            f"record needs a TypedDict, attrs class, dataclass or NamedTuple, got {describe(cls)}"
        )
    if attrs.has(cls):
        return {item.name: item.alias for item in attrs.fields(cls) if item.init}
    if dataclasses.is_dataclass(cls):
        return {item.name: item.name for item in dataclasses.fields(cls) if item.init}
    return {name: name for name in typing.cast("Any", cls)._fields}
