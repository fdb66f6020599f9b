"""`record`: a Dict whose elements are instances of the user's class, so mypy knows each field."""

import dataclasses
import inspect
import operator
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, overload

import attrs
import numpy as np
from numpy.random import Generator

from fehu_py.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    UnsupportedSpaceError,
    describe,
    describe_exception,
    located,
    printable,
)
from fehu_py.numbers import FIT
from fehu_py.result import Err, Ok
from fehu_py.spaces.base import Draw, Space, space_argument
from fehu_py.spaces.dict import Dict, Keyed, tuple_getter
from fehu_py.spaces.masks import accepting_sampler, draw_accepted
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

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
    return GuardedRecord(cls, spaces) if has_hooks else Record(cls, spaces)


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


class Record(Keyed[T]):
    """The space that `record` makes for a class whose instances are not dicts."""

    def __init__(self, cls: type[T], spaces: Mapping[str, Space[Any]]) -> None:
        super().__init__(dict(sorted(spaces.items())))
        keywords = _constructor_names(cls)
        self._class = cls
        self._keywords = [keywords[name] for name in self._steps]
        self._is_builtin = False

    def __repr__(self) -> str:
        fields = (f"{name}={space!r}" for name, space in self._by_key.items())
        return f"record({spell_items([printable(self._class.__name__), *fields])})"

    def _type_key(self) -> Hashable:
        key: tuple[Any, ...] = self._class, super()._type_key()
        return key

    @cached_property
    def _get_fields(self) -> Callable[[Any], Sequence[Any]]:
        return tuple_getter(operator.attrgetter, self._steps)

    def _split(self, x: Any) -> Sequence[Any]:
        if not isinstance(x, self._class):
            name = printable(self._class.__name__)
            raise ElementError(f"expected an instance of {name}, got {describe(x)}")
        try:
            return self._get_fields(x)
        except AttributeError as error:
            raise ElementError(f"missing field {describe(error.name)}") from None

    @cached_property
    def _by_position(self) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
        """Put parts in the constructor's order, if it takes them so: that halves its time."""
        try:
            parameters = inspect.signature(self._class).parameters.values()
        except (NameError, ValueError):  # From Python 3.14, it evaluates the annotations.
            return None
        names = [item.name for item in parameters if item.kind is item.POSITIONAL_OR_KEYWORD]
        positions = {keyword: position for position, keyword in enumerate(self._keywords)}
        if len(names) != len(parameters) or set(names) != positions.keys():
            return None
        return tuple_getter(operator.itemgetter, [positions[name] for name in names])

    def _join(self, parts: Sequence[Any]) -> T:
        in_order = self._by_position
        try:
            if in_order is not None:
                return self._class(*in_order(parts))
            return self._class(**dict(zip(self._keywords, parts)))  # noqa: B905
        except Exception as error:
            name = printable(self._class.__name__)
            raise ElementError(f"{name} refused its fields: {describe_exception(error)}") from error

    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[T]:
        rows = list(zip(*columns, strict=True))
        return iter(located(range(len(rows)), map(self._join, rows)))

    def _rejoin(self, x: T, parts: Sequence[Any], admitted: Sequence[Any]) -> T:
        # An instance whose fields already have their types is kept: no converter runs twice.
        return x if all(map(operator.is_, parts, admitted)) else self._join(admitted)


class GuardedRecord(Record[T]):
    """The record of a class whose validators or converters may refuse or change its fields."""

    def __init__(self, cls: type[T], spaces: Mapping[str, Space[Any]]) -> None:
        super().__init__(cls, spaces)
        self._is_partial = True

    # The class has a say when `_admit` converts a field, and the product's fast path skips that.
    contains = Space.contains

    def _join(self, parts: Sequence[Any]) -> T:
        x = super()._join(parts)
        fields = self._split(x)
        # An element is rebuilt from its fields whenever it travels, which must not change it.
        if self._first_changed(parts, fields) is not None:
            again = self._split(super()._join(fields))
            if (name := self._first_changed(fields, again)) is not None:
                raise UnsupportedSpaceError(
                    f"{printable(self._class.__name__)} changes this field each time that it is "
                    "built, so no copy would equal its original: convert it outside the class",
                    (name,),
                )
        return x

    def _first_changed(self, given: Sequence[Any], kept: Sequence[Any]) -> str | None:
        """Name a field that the class has changed. Raises if it made one a non-member."""
        changed = None
        for name, before, after in zip(self._steps, given, kept, strict=True):
            if after is before:
                continue
            space = self[name]
            if isinstance(verdict := space.check(after), Err):
                reason = f"{printable(self._class.__name__)} made it a non-member: {verdict.reason}"
                raise ElementError(reason, (name, *verdict.path))
            if changed is None and not _is_same(space, space._admit(before, FIT), verdict.value):
                changed = name
        return changed

    def _sample(self, rng: Generator) -> T:
        return draw_accepted(super()._sample, rng)

    _sample_many = Space._sample_many

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        return accepting_sampler(super()._masked(mask, weighted))

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [v for v in super()._edge_values(thorough) if isinstance(self.unpack(v), Ok)]


def _is_same(space: Space[Any], a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and a.dtype.kind == "f":
        # Scaling a unit vector to length one again may move its last bits.
        return np.allclose(a, b, rtol=8 * float(np.finfo(a.dtype).eps), atol=0)
    return space._pack(a) == space._pack(b)
