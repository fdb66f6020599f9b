"""`record`: a Dict whose elements are instances of the user's class, so mypy knows each field."""

import re
import typing
from collections.abc import Mapping
from typing import Any, TypeVar, overload

from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.dict import Dict, Keyed
from fehu_py.spaces.typed.record import Record, require_fields
from fehu_py.spaces.typed.record_class import class_doc, is_record_class, is_typed_dict, read_class

T = TypeVar("T")


class Placeholder:
    """What `field` returns."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space

    def __repr__(self) -> str:
        return f"<field({self.space!r}): a placeholder for record(...) to read, not an element>"


def field(space: Space[T]) -> T:
    """Stand for an element of `space` in the template that `record` reads.

    To mypy the result is an element. At run time it is a placeholder.
    """
    return Placeholder(space_argument("space", space))  # type: ignore[return-value]


@overload
def record(cls: type[T], /, **spaces: Space[Any]) -> Keyed[T]: ...
@overload
def record(template: T, /) -> Keyed[T]: ...
def record(template: Any, /, **spaces: Space[Any]) -> Keyed[Any]:
    """Make the space of a dataclass, attrs class, NamedTuple, TypedDict, Struct or pydantic model.

    Pass an instance that holds a `field(space)` in each field, and mypy checks them all. A class
    with validators or converters would choke on those: pass the class, and the spaces by name.
    The spec is that of the sorted `Dict` with the same fields. To take the spaces from
    the class's annotations, see `space_of`.

    Args:
        template: An instance that holds placeholders, or the class.
        **spaces: After a class, the space of each field.

    >>> from typing import NamedTuple
    >>> from fehu_py import Discrete
    >>> class Cell(NamedTuple):
    ...     row: int
    ...     column: int
    >>> record(Cell(row=field(Discrete(1)), column=field(Discrete(1, start=4)))).sample()
    Cell(row=0, column=4)
    """
    cls = typing.get_origin(template) or template  # `Pair[int]` stands for `Pair`.
    if isinstance(cls, type):
        return record_of(cls, spaces)
    if isinstance(template, Placeholder):
        raise ArgumentTypeError("record needs a class or an instance of one, not a bare field(...)")
    if spaces:
        raise ArgumentTypeError("record takes spaces by name only after a class, not a template")
    if isinstance(template, dict):
        return Dict({key: _read_field(key, item) for key, item in template.items()}, sort_keys=True)
    names = read_class(type(template)).keywords
    fields = {name: _read_field(name, getattr(template, name)) for name in names}
    return Record(type(template), fields)


def record_of(
    cls: type[Any], spaces: Mapping[str, Space[Any]], field_docs: dict[str, str] | None = None
) -> Keyed[Any]:
    """Make the record of a class, whose fields `spaces` must match."""
    if not is_typed_dict(cls):
        return Record(cls, spaces, field_docs)
    known = cls.__required_keys__ | cls.__optional_keys__
    require_fields(cls, spaces, [key for key in known if is_required_key(cls, key)], known)
    plain = Dict(spaces, sort_keys=True)
    plain._typed_dict = cls.__name__, class_doc(cls), field_docs or {}
    return plain


def is_required_key(cls: Any, key: str) -> bool:
    """Say whether a TypedDict needs this key. Python cannot tell if its annotation is a string."""
    text = getattr(cls.__annotations__[key], "__forward_arg__", "")
    if qualifier := re.match(r"(?:[\w.]+\[)*?(?:\w+\.)?(Not)?Required\[", text):
        return not qualifier[1]
    return key in cls.__required_keys__


def _read_field(name: str, item: object) -> Space[Any]:
    if isinstance(item, Placeholder):
        return item.space
    if isinstance(item, dict) or (not isinstance(item, type) and is_record_class(type(item))):
        return record(item)
    raise ArgumentTypeError(
        f"the template's field {describe(name)} must be field(space), got {describe(item)}"
    )
