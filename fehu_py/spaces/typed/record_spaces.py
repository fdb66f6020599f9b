"""The spaces that `record` makes: Dicts whose elements are built by the user's class."""

import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.errors import (
    ElementError,
    UnsupportedSpaceError,
    describe,
    describe_exception,
    located,
    printable,
)
from fehu_py._core.numbers import FIT
from fehu_py._core.result import Err, Ok
from fehu_py.spaces.base import Draw, Space
from fehu_py.spaces.caching import cached_property
from fehu_py.spaces.dict import Keyed, tuple_getter
from fehu_py.spaces.numeric.masks import accepting_sampler, draw_accepted
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

T = TypeVar("T")

_MOST_REBUILDS = 3


class Record(Keyed[T]):
    """The space that `record` makes for a class whose instances are not dicts."""

    def __init__(
        self, cls: type[T], spaces: Mapping[str, Space[Any]], keywords: Mapping[str, str]
    ) -> None:
        """`keywords` maps each field to the name that the constructor takes it by."""
        super().__init__(dict(sorted(spaces.items())))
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
            parameters = inspect.signature(self._class, follow_wrapped=False).parameters.values()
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

    def __init__(
        self, cls: type[T], spaces: Mapping[str, Space[Any]], keywords: Mapping[str, str]
    ) -> None:
        super().__init__(cls, spaces, keywords)
        self._is_partial = True

    # The class has a say when `_admit` converts a field, and the product's fast path skips that.
    contains = Space.contains

    def _join(self, parts: Sequence[Any]) -> T:
        # An element is rebuilt from its fields whenever it travels, so changes must come to rest.
        for _ in range(_MOST_REBUILDS):
            given = [part.copy() if type(part) is np.ndarray else part for part in parts]
            x = super()._join(parts)
            parts = self._split(x)
            fields = zip(self._steps, given, parts, strict=True)
            changed = [name for name, before, after in fields if self._changed(name, before, after)]
            if not changed:
                return x
        raise UnsupportedSpaceError(
            f"{printable(self._class.__name__)} changes this field each time that it is built, "
            "so no copy would equal its original: convert it outside the class",
            (changed[0],),
        )

    def _changed(self, name: str, before: Any, after: Any) -> bool:
        """Say whether the class changed a field. Raises if it made it a non-member."""
        if after is before or _is_copy(before, after):
            return False
        space = self[name]
        if isinstance(verdict := space.check(after), Err):
            reason = f"{printable(self._class.__name__)} made it a non-member: {verdict.reason}"
            raise ElementError(reason, (name, *verdict.path))
        return not _is_close(space._pack(space._admit(before, FIT)), space._pack(verdict.value))

    def _sample(self, rng: Generator) -> T:
        return draw_accepted(super()._sample, rng)

    _sample_many = Space._sample_many

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        return accepting_sampler(super()._masked(mask, weighted))

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [v for v in super()._edge_values(thorough) if isinstance(self.unpack(v), Ok)]


def _is_copy(a: object, b: object) -> bool:
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        return False
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def _is_close(a: Value, b: Value) -> bool:
    """Allow for rounding: normalising a vector a second time still moves it a little."""
    match a, b:
        case value.FloatArray(x), value.FloatArray(y) if x.shape == y.shape:
            largest = float(np.abs(x[np.isfinite(x)]).max(initial=0))
            tolerance = max(1e-5, 4 * float(np.finfo(x.dtype).eps)) * largest
            with np.errstate(all="ignore"):
                return np.allclose(x, y, rtol=0, atol=tolerance)
        case value.List(xs), value.List(ys):
            return len(xs) == len(ys) and all(map(_is_close, xs, ys))
        case value.Dict(old), value.Dict(new):
            return all(_is_close(old[key], new[key]) for key in old)
        case _:
            return a == b
