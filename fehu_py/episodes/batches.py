"""Cutting and joining batches, and reading those of a space that has no leaves."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fehu_py._core.numbers import Array
from fehu_py.spaces.base import Space
from fehu_py.structure import leaves_of, unstack

T = TypeVar("T")

# One leaf of a batch: an array with a leading axis, or else a tuple of elements.
Column: TypeAlias = Array | tuple[Any, ...]


def elements_of(space: Space[T], batch: Any, n: int) -> Iterator[T]:
    """Iterate over a batch of `n`. That of an empty product cannot tell its own length."""
    leaves = leaves_of(space)
    return unstack(space, batch) if leaves.paths else leaves.join_rows([], n)


def joined_columns(parts: Sequence[Sequence[Column]]) -> list[Column]:
    """Concatenate one or more batches, each given as its columns, into new columns."""
    return [
        tuple(chain.from_iterable(same)) if type(same[0]) is tuple else np.concatenate(same)
        for same in zip(*parts, strict=True)
    ]


def joined_batches(builtin: Space[Any], batches: Sequence[Any]) -> Any:
    """Concatenate one or more batches of a built-in space."""
    leaves = leaves_of(builtin)
    return leaves.join(joined_columns([leaves.split(batch) for batch in batches]))
