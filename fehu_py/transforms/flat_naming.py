"""What each number of a flat vector stands for, in a space or in its padded form."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import Path, format_path
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.kinds import Structure, underlying
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import Sum
from fehu_py.transforms.flat import flatdim, flatten_space
from fehu_py.transforms.padding import pad_space

_Steps: TypeAlias = tuple[str | int | range, ...]


def flat_names(space: Space[Any], *, padded: bool = False) -> list[str]:
    """Name each number of the flat vector, in order.

    A name is a path, with `=` before a one-hot block's category. `#` marks a number that is no
    field, such as a length, or one that the branches of a Union share.

    Args:
        space: The space of the elements.
        padded: Names the flat vector of `pad_space(space)`, which is how `FlattenAction` lays
            out its actions.

    >>> from fehu_py import Choice, Dict, Sequence
    >>> space = Dict(lights=Sequence(Choice(["red", "green"]), max_length=1))
    >>> flat_names(space)
    ['lights#length', 'lights[0]=red', 'lights[0]=green']
    >>> flat_names(space, padded=True)
    ['lights[0]#mask', 'lights[0]=red', 'lights[0]=green']
    """
    padded = bool_argument("padded", padded)
    flatten_space(pad_space(space) if padded else space)  # It refuses what has no flat vector.
    if not padded:
        return list(_names(space, ()))
    return [
        name
        for source in padded_sources(space)
        for path in source.paths()
        for name in _padded_names(source.kind, path)
    ]


class PaddedSource(NamedTuple):
    """The part of a space that one leaf of its padded form stands for."""

    # A leaf, or the Sum or the Sequence whose tag the padded leaf is.
    kind: Structure
    # Where it is in an element. A range stands for all the slots of a Sequence.
    steps: _Steps

    def paths(self) -> Iterator[Path]:
        """Give its path in each slot, in row-major order."""
        return product(*(step if isinstance(step, range) else [step] for step in self.steps))


def padded_sources(space: Space[Any], steps: _Steps = ()) -> Iterator[PaddedSource]:
    """Give the source of each leaf of `pad_space(space)`, in order.

    The padded form alone does not say enough: a batch has lost its labels, and a mask its
    `min_length`.
    """
    match kind := underlying(builtin_of(space)):
        case Product():
            for key, part in zip(kind.part_keys, kind.parts, strict=True):
                yield from padded_sources(part, (*steps, key))
        case Sum() if kind.is_optional:
            yield PaddedSource(kind, steps)
            yield from padded_sources(kind.branches[1], steps)
        case Sum():
            yield PaddedSource(kind, steps)
            for key, branch in zip(kind.branch_keys, kind.branches, strict=True):
                yield from padded_sources(branch, (*steps, key))
        case Sequence():
            slots = (*steps, range(kind.max_length or 0))
            yield PaddedSource(kind, slots)
            yield from padded_sources(kind.base, slots)
        case _:
            yield PaddedSource(kind, steps)


def _padded_names(kind: Structure, path: Path) -> Iterator[str]:
    match kind:
        case Sum() if kind.is_optional:
            yield _flag_name(kind, path)
        case Sum():
            yield from (f"{format_path(path)}#branch={key}" for key in kind.branch_keys)
        case Sequence():
            yield f"{format_path(path)}#mask"
        case _:
            yield from _names(kind, path)


def _flag_name(kind: Sum, path: Path) -> str:
    """An Omittable may hold an Optional at the same path, so their flags have different names."""
    return f"{format_path(path)}#{'present' if kind.nothing is None else 'given'}"


def _names(space: Space[Any], path: Path) -> Iterator[str]:
    match kind := underlying(builtin_of(space)):
        case Numbers() if kind.is_one_hot:
            for index in np.ndindex(kind.array_shape):
                item, numbers = (*path, *index), range(kind.lows[index], int(kind.highs[index]) + 1)
                yield from (f"{format_path(item)}={label}" for label in kind.labels or numbers)
        case Numbers():
            yield from (format_path((*path, *index)) for index in np.ndindex(kind.array_shape))
        case Product():
            for key, part in zip(kind.part_keys, kind.parts, strict=True):
                yield from _names(part, (*path, key))
        case Sum() if kind.is_optional:
            yield _flag_name(kind, path)
            yield from _names(kind.branches[1], path)
        case Sum():
            yield f"{format_path(path)}#branch"
            yield from (f"{format_path(path)}#{i}" for i in range(flatdim(kind) - 1))
        case Sequence():
            yield f"{format_path(path)}#length"
            for slot in range(kind.max_length or 0):
                yield from _names(kind.base, (*path, slot))
        case _:  # A Text has a number for each character.
            yield from (format_path((*path, i)) for i in range(flatdim(kind)))
