"""Batches of any space. A batch holds the built-in's elements, such as a Choice's indices."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from numpy.random import Generator

from fehu_py._core.numbers import FIT, Rule
from fehu_py.spaces.base import Space, Writes

T = TypeVar("T")


def stack(space: Space[T], elements: Sequence[T], out: Any = None) -> Any:
    """Make a batch of elements. If one is refused, `out` stays as it was."""
    writes: Writes = []
    batch = space._stack_rows(elements, out, writes)
    for target, source in writes:
        target[...] = source
    return batch


def unstack(space: Space[T], batch: Any) -> Iterator[T]:
    """Check the whole batch's form, and iterate over its elements."""
    return space._unstack_rows(batch, space._builtin._batch_length(batch))


def batch_length(space: Space[Any], batch: Any) -> int:
    """Return the number of rows that a batch seems to have."""
    return space._builtin._batch_length(batch)


def batched(space: Space[Any], n: int) -> Space[Any]:
    """Return the shared space of batches of `n`. Do not seed it or hand it to a user."""
    return space._builtin._batched(n)


def admit_batch(space: Space[Any], batch: Any, n: int, rule: Rule) -> Any:
    """Return a batch of `n` members in its declared type, or raise."""
    batch = batched(space, n)._admit(batch, rule)
    if rule is not FIT:
        require_members(space, batch)
    return batch


def require_members(space: Space[Any], batch: Any) -> None:
    """Refuse a batch of the built-in's members that holds a row which `space` leaves out."""
    if space._is_partial:
        unstack(space, batch)


def sample_batch(space: Space[Any], rng: Generator, n: int) -> Any:
    """Draw a batch of `n` members."""
    if space._is_partial:
        return stack(space, space._sample_many(rng, n))
    return batched(space, n)._sample(rng)
