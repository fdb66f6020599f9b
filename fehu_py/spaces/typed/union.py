"""`Union`: an element from any one of several spaces, told apart by its class."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from fehu_py._core.errors import ArgumentError, ElementError, FehuError, describe, printable
from fehu_py._core.numbers import MEMBER, Policy
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.product import Product
from fehu_py.spaces.sum import TaggedSum
from fehu_py.spaces.tuple import A, B, C, D, E, F, spaces_argument
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spec import OneOfSpec
from fehu_py.spec.spelling import spell_items

T = TypeVar("T")

# What a Literal may hold.
_TAG_CLASSES = (str, int, enum.Enum)


class _Tag(NamedTuple):
    """The key that tells some Dicts apart, and the branch that each of its options stands for."""

    key: str
    branches: dict[object, int]


class Union(TaggedSum[T], is_kind=True):
    """An element of any one branch, as it is: the space of `A | B`. Its spec is a OneOf's.

    An element belongs to the branch of its exact class, else of its nearest base class, else to
    the one branch that accepts it. Several Dicts need a key whose Choice tells them apart.
    Branches are sorted by label. A mask is a dict by label, in which False forbids a branch.

    Args:
        *spaces: Branches that are labelled by the name of their class.
        **labelled: Branches by label. For mypy, annotate the result.

    >>> from fehu_py import Int, Text
    >>> space = Union(Text(), Int(0, 9))
    >>> 3 in space, "hi" in space, space.labels
    (True, True, ('int', 'str'))
    >>> print(space.check(12))
    int: 12 is above the upper bound 9
    """

    __slots__ = ()

    _builtin_class = OneOf
    contains = compiled_contains

    @overload
    def __init__(self: Union[A | B], a: Space[A], b: Space[B], /) -> None: ...
    @overload
    def __init__(self: Union[A | B | C], a: Space[A], b: Space[B], c: Space[C], /) -> None: ...
    @overload
    def __init__(
        self: Union[A | B | C | D], a: Space[A], b: Space[B], c: Space[C], d: Space[D], /
    ) -> None: ...
    @overload
    def __init__(
        self: Union[A | B | C | D | E],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: Union[A | B | C | D | E | F],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        /,
    ) -> None: ...
    @overload
    def __init__(self: Union[Any], /, *spaces: Space[Any], **labelled: Space[Any]) -> None: ...
    def __init__(self, /, *spaces: Any, **labelled: Any) -> None:
        named = [(label_of(space), space) for space in spaces_argument(spaces)]
        named += [(label, space_argument(label, space)) for label, space in labelled.items()]
        self._set_children(named)

    def _set_children(self, named: Iterable[tuple[str, Space[Any]]]) -> None:
        named = sorted(named, key=lambda pair: pair[0])
        labels, branches = [label for label, _ in named], [space for _, space in named]
        owners: dict[type, str] = {}
        is_tagged = _find_tag(branches) is not None
        for label, space in named:
            if space.contains(None):
                raise ArgumentError(
                    f"the branch {describe(label)} holds None: write Optional(Union(...)) instead"
                )
            for cls in space._element_classes():
                if cls in owners and not (cls is dict and is_tagged):
                    advice = "give each TypedDict a Literal under one key, or " * (cls is dict)
                    raise ArgumentError(
                        f"the branches {describe(owners[cls])} and {describe(label)} both hold "
                        f"{printable(cls.__name__)}, so no element could say which it belongs to: "
                        f"{advice}give each a dataclass of its own, or use OneOf with labels="
                    )
                owners[cls] = label
        for label, following in pairwise(labels):
            if label == following:
                raise ArgumentError(
                    f"two branches have the label {describe(label)}: name them, as in "
                    "Union(first=a, second=b)"
                )
        super().__init__(OneOfSpec([branch._spec for branch in branches], labels), branches)

    @cached_property
    def _by_class(self) -> dict[type, int]:
        branches = enumerate(self.branches)
        found = {cls: index for index, branch in branches for cls in branch._element_classes()}
        return {cls: index for cls, index in found.items() if not (cls is dict and self._tag)}

    @cached_property
    def _tag(self) -> _Tag | None:
        return _find_tag(self.branches)

    def __repr__(self) -> str:
        named = zip(self._labels or (), self.branches, strict=True)
        return f"Union({spell_items(f'{printable(label)}={space!r}' for label, space in named)})"

    def choose(self, x: Any, policy: Policy) -> tuple[int, Any]:
        """Return the index of the branch of `x` under `policy`, and its unchecked item there."""
        index = self._by_class.get(type(x))
        return self._search(x, policy) if index is None else index, x

    def _search(self, x: Any, policy: Policy) -> int:
        """Find the branch of an element whose exact class is none of the branches'."""
        if self._tag and isinstance(x, dict):
            key, branches = self._tag
            if isinstance(tag := x.get(key), (*_TAG_CLASSES, np.integer)) and tag in branches:
                return branches[tag]
            got = describe(tag) if key in x else "no such key"
            options = spell_items(map(describe, branches))
            raise ElementError(f"expected one of {options}, got {got}", (key,))
        # An int64 would be accepted by a Float too, but it stands for an int.
        for cls in type(x.item() if isinstance(x, np.generic) else x).__mro__:
            if cls in self._by_class:
                return self._by_class[cls]
        labels = self._labels or ()
        found = self._accepting(x, MEMBER) or self._accepting(x, policy)
        if len(found) > 1:
            fitting = " and ".join(describe(labels[index]) for index in found)
            raise ElementError(f"{describe(x)} fits {fitting}: give it the class of one of them")
        if not found:
            raise ElementError(f"expected {printable(' | '.join(labels))[:200]}, got {describe(x)}")
        return found[0]

    def _accepting(self, x: Any, policy: Policy) -> list[int]:
        found = []
        for index, branch in enumerate(self.branches):
            try:
                branch._validate(x, policy)
            except FehuError:
                continue
            found.append(index)
        return found

    def wrap(self, index: int, item: T) -> T:
        """Make the element that is `item` in the branch `index`."""
        return item

    def _type_marker(self) -> type:
        return Union

    def _element_classes(self) -> set[type]:
        return {cls for branch in self.branches for cls in branch._element_classes()}


def _find_tag(branches: Sequence[Space[Any]]) -> _Tag | None:
    """If several branches hold dicts, find a key under which each has options of its own."""
    holders = {i: space for i, space in enumerate(branches) if dict in space._element_classes()}
    dicts = {i: space for i, space in holders.items() if isinstance(space, Dict)}
    if len(dicts) < max(2, len(holders)):
        return None
    for key in dicts[min(dicts)]:
        tags = {
            i: tag for i, space in dicts.items() if isinstance(tag := space.spaces.get(key), Choice)
        }
        pairs = [(option, i) for i, tag in tags.items() for option in tag.options]
        is_literal = len(tags) == len(dicts) and all(isinstance(x, _TAG_CLASSES) for x, _ in pairs)
        if is_literal and len(dict(pairs)) == len(pairs):
            return _Tag(key, dict(pairs))
    return None


def union_of(named: Iterable[tuple[str, Space[Any]]]) -> Union[Any]:
    """Make a Union from pairs of a label and a branch, among which a label may be repeated."""
    union: Union[Any] = Union.__new__(Union)
    union._set_children(named)
    return union


def label_of(space: Space[Any]) -> str:
    """Name a branch after the class of its elements."""
    if isinstance(space, Product) and space.notes is not None:
        return space.notes.name  # The elements of a TypedDict are plain dicts.
    return "_or_".join(sorted(cls.__name__ for cls in space._element_classes()))
