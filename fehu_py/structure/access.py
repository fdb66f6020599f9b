"""What an operation may ask of a space, beyond its public calls."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from numpy.random import Generator

from fehu_py._core.numbers import Rule
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.scalars import Float
from fehu_py.spaces.view import View

T = TypeVar("T")
S = TypeVar("S", bound=Space[Any])


def view_of(space: Space[Any]) -> View:
    """Return the shape of a space, with the functions that take its elements apart."""
    return space._view


def admit(space: Space[T], x: object, rule: Rule) -> T:
    """Return `x` in the declared type, or raise `ElementError` if `rule` makes it no member."""
    return space._admit(x, rule)


def admitter(space: Space[T]) -> Callable[[Any, Rule], T]:
    """Return `admit` for one space, which saves a call on a hot path."""
    return space._admit


def open_sides(space: Space[Any]) -> tuple[bool, bool]:
    """Say whether the lower and the upper bound are open, so that no float is moved onto it."""
    return space._open_sides if isinstance(space, Box | Float) else (False, False)


def plan(space: S, key: Hashable, make: Callable[[S], T]) -> T:
    """Return `make(space)`, which is called once for each space and key."""
    found: T | None = space._plans.get(key)
    if found is None:
        found = space._plans[key] = make(space)
    return found


def plans_of(space: Space[Any]) -> dict[Hashable, Any]:
    """Return the cache behind `plan`. Copies and pickles leave it out."""
    return space._plans


def fresh(space: S) -> S:
    """Return an equal space that has no random stream of its own."""
    return space._unseeded_copy()


def stream_of(space: Space[Any]) -> Generator | None:
    """Return the space's own random stream, if it was seeded."""
    return space._own_stream


def set_stream(space: Space[Any], rng: Generator | None) -> None:
    """Give the space this random stream, or none."""
    space._own_stream = rng
