"""`Formatted`: dates, times, UUIDs, decimals and URLs, which travel as text."""

import sys
from typing import Any, ClassVar, TypeVar

from numpy.random import Generator

from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    describe,
    describe_exception,
    printable,
)
from fehu_py._core.numbers import MEMBER, Policy
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.text import Text
from fehu_py.spaces.typed.derived import Derived, from_base

T = TypeVar("T")


class Formatted(Derived[T, str], is_kind=True):
    """Instances of exactly `cls`. The spec is that of a Text with a `format`.

    A datetime or a time travels with its offset, and without its zone's name. A Decimal must be
    finite, and keeps its digits. In text, a time's digits past the microsecond are cut.

    `sample` draws dates from 2000 to 2039, durations under 30 days, Decimals from -100 to 1,000
    and UUIDs of version 4.

    Args:
        cls: `date`, `datetime`, `time`, `timedelta`, `UUID`, `Decimal` or a URL class of pydantic.

    >>> from datetime import date
    >>> Formatted(date).pack(date(2024, 2, 29))
    String(value='2024-02-29')
    """

    __slots__ = ("_class",)

    _arguments: ClassVar[dict[str, Any]] = {"_class": None}

    def __init__(self, cls: type[T]) -> None:
        if (name := format_of(cls)) is None:
            raise ArgumentTypeError(
                "cls must be date, datetime, time, timedelta, UUID, Decimal or a URL class of "
                f"pydantic, got {describe(cls)}"
            )
        self._class: Any = cls
        super().__init__(Text(None, charset=None, format=name))

    @cached_property
    def _format(self) -> Any:
        return self._underlying._format  # type: ignore[attr-defined]

    @cached_property
    def _is_partial(self) -> bool:
        return self._format.cls is str  # A URL class takes only some URLs.

    def __repr__(self) -> str:
        return f"Formatted({printable(self._class.__name__)})"

    def _validate(self, x: Any, policy: Policy = MEMBER) -> T:
        if type(x) is not self._class:
            name = printable(self._class.__name__)
            advice = f": a subclass would come back as a plain {name}, so convert it"
            raise ElementError(
                f"expected a {name}, got {describe(x)}{advice * isinstance(x, self._class)}"
            )
        if self._format.check:
            self._format.check(x)
        return x  # type: ignore[no-any-return]

    def _to_base(self, x: T) -> str:
        return str(self._format.spell(self._validate(x)))

    def _from_base(self, b: str) -> T:
        x: T = self._format.parse(b)
        try:
            return self._class(x) if self._is_partial else x
        except ValueError as error:
            raise ElementError(f"{describe(b)} is refused: {describe_exception(error)}") from None

    def _sample(self, rng: Generator) -> T:
        drawn: Any = self._format.draw(rng)
        if not self._is_partial:
            return drawn  # type: ignore[no-any-return]
        return from_base(self, drawn.replace("https", self._url_scheme))

    @cached_property
    def _url_scheme(self) -> str:
        schema = sys.modules["pydantic"].TypeAdapter(self._class).core_schema["schema"]
        return str(schema.get("allowed_schemes", ["https"])[-1])

    def _type_marker(self) -> type:
        return self._class  # type: ignore[no-any-return]

    def _element_classes(self) -> set[type]:
        return {self._class}


def format_of(cls: object) -> str | None:
    """Name the format of this class's instances, if they have one."""
    from fehu_py.spaces.formats import FORMATS

    urls = sys.modules.get("pydantic.networks")  # Whoever has a URL class has imported it.
    if urls and isinstance(cls, type) and issubclass(cls, urls.AnyUrl):
        return "uri"
    return next((name for name, form in FORMATS.items() if form.cls is cls is not str), None)
