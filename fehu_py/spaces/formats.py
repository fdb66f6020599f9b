"""The formats of a Text: how a date, a UUID or the like is spelled, read and drawn.

This module imports msgspec, so it is loaded only when a space has a format.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, Final, NamedTuple
from uuid import UUID

import msgspec
from numpy.random import Generator

from fehu_py._core.errors import ElementError, describe
from fehu_py._core.rng import random_below

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")
_YEARS_AND_DAYS = re.compile(r"(?<=P)([0-9]{1,7})Y(?:([0-9]{1,9})D)?")
_MINUTE = timedelta(minutes=1)
_PAST_MICROSECONDS = re.compile(r"(?<=\.[0-9]{6})[0-9]+")
_FIRST_DRAWN, _DAYS_DRAWN = datetime(2000, 1, 1), 40 * 365


class Format(NamedTuple):
    """One format. The first of its `edges` is an ordinary text, which messages show."""

    cls: type
    noun: str
    convert: Callable[[Any], Any]
    draw: Callable[[Generator], object]
    edges: tuple[str, ...]
    # Refuses an instance of `cls` that would come back as another, if there are any.
    check: Callable[[Any], None] | None = None
    spell: Callable[[Any], str] = msgspec.to_builtins

    def parse(self, text: object) -> Any:
        """Return the object that a text spells, or raise `ElementError`."""
        try:
            if isinstance(text, str):
                return self.convert(text)
        except (ValueError, msgspec.ValidationError):
            pass
        raise ElementError(f"expected {self.noun}, such as {self.edges[0]!r}, got {describe(text)}")

    def allows(self, text: str) -> bool:
        """Say whether a text has this format."""
        try:
            self.parse(text)
        except ElementError:
            return False
        return True


def _require_finite(x: Decimal) -> None:
    if not x.is_finite():
        raise ElementError(f"expected a finite Decimal, got {describe(str(x))}")


def _require_whole_minutes(x: datetime | time) -> None:
    if (offset := x.utcoffset()) and offset % _MINUTE:
        raise ElementError(
            f"text holds an offset in whole minutes, and this is {offset.total_seconds()} "
            "seconds: convert it to UTC"
        )


def _date(text: str) -> date:
    # Five times as fast as msgspec, but it would also take "20240229" and "2024-W09-4".
    if len(text) != 10 or text[7] != "-":
        raise ValueError
    return date.fromisoformat(text)


def _duration(text: str) -> timedelta:
    # pydantic writes each 365 days as a year, which msgspec does not read.
    in_days = _YEARS_AND_DAYS.sub(lambda m: f"{int(m[1]) * 365 + int(m[2] or 0)}D", text)
    return msgspec.convert(in_days, timedelta)


def _decimal(text: str) -> Decimal:
    if not (number := msgspec.convert(text, Decimal)).is_finite():
        raise ValueError
    return number


def _uri(text: str) -> str:
    if not _SCHEME.match(text):
        raise ValueError
    return text.encode().decode()  # This refuses a lone surrogate.


def _draw_duration(rng: Generator) -> timedelta:
    return timedelta(days=random_below(rng, 30), seconds=random_below(rng, 24 * 3600))


def _draw_moment(rng: Generator) -> datetime:
    """Draw a naive moment, one in UTC or one with another offset, each as likely."""
    zones = None, UTC, timezone(timedelta(minutes=30 * (random_below(rng, 49) - 24)))
    moment = _FIRST_DRAWN + timedelta(seconds=random_below(rng, _DAYS_DRAWN * 24 * 3600))
    return moment.replace(tzinfo=zones[random_below(rng, 3)])


def _to_the_microsecond(cls: type) -> Callable[[str], Any]:
    # msgspec would round further digits up, and so make midnight of "23:59:59.9999999".
    return lambda text: msgspec.convert(_PAST_MICROSECONDS.sub("", text), cls)


FORMATS: Final = {
    "date": Format(
        date,
        "a date that exists",
        _date,
        lambda rng: _draw_moment(rng).date(),
        ("2024-02-29", "0001-01-01", "9999-12-31"),
    ),
    "date-time": Format(
        datetime,
        "a date and time that exist",
        _to_the_microsecond(datetime),
        _draw_moment,
        (
            *("2024-02-29T13:30:00Z", "2024-02-29T13:30:00-03:30"),
            *("0001-01-01T00:00:00", "9999-12-31T23:59:59.999999"),
        ),
        _require_whole_minutes,
    ),
    "time": Format(
        time,
        "a time of day",
        _to_the_microsecond(time),
        lambda rng: _draw_moment(rng).timetz(),
        ("13:30:00", "00:00:00Z", "23:59:59.999999+05:45"),
        _require_whole_minutes,
    ),
    "duration": Format(
        timedelta,
        "an ISO 8601 duration",
        _duration,
        _draw_duration,
        ("P2DT30S", "P0D", "-P999999999D", "P999999999DT86399.999999S"),
    ),
    "uuid": Format(
        UUID,
        "a UUID",
        lambda text: msgspec.convert(text, UUID),
        lambda rng: UUID(bytes=rng.bytes(16), version=4),
        ("6f1c2a9e-3b7d-4e58-9a10-c4d2e8b5f703", str(UUID(int=0)), str(UUID(int=2**128 - 1))),
    ),
    "decimal": Format(
        Decimal,
        "a finite decimal number",
        _decimal,
        lambda rng: Decimal(f"{random_below(rng, 110_000) - 10_000}E-2"),
        ("1.10", "0", "-0.01", "1E+30", "0.1234567890123456789012345678901234567890"),
        _require_finite,
    ),
    "uri": Format(
        str,
        "a URL",
        _uri,
        lambda rng: f"https://example.com/{rng.bytes(4).hex()}",
        ("https://example.com/", "http://example.com:8080/a%20b?c=d#e"),
        spell=str,
    ),
}
