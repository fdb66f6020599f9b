"""`OneOf`: an element from any one of several spaces, with that space's index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, overload

from fehu_py._core.errors import ArgumentError
from fehu_py._core.numbers import Policy
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.product import sized_tuple
from fehu_py.spaces.sum import TaggedSum
from fehu_py.spaces.tuple import A, B, C, D, E, F, G, H, spaces_argument
from fehu_py.spec import OneOfSpec, Spec
from fehu_py.spec.spelling import spell_call, spell_items

T = TypeVar("T")
Labels: TypeAlias = Iterable[str] | None


class OneOf(TaggedSum[T], is_kind=True):
    """Pairs of a branch's index and an element of that branch.

    Each branch is as likely as another. One whose mask is False, or allows nothing, is never
    chosen. For elements that need no index, see `Union`.

    Args:
        *branches: The space of each branch, or one iterable of them.
        spaces: The same, by name.
        labels: A name for each branch, which paths, masks and plain data then use. Branches
            with equal specs but different types need them, since swapping those would go unseen in
            stored data.

    >>> from fehu_py import Discrete, Text
    >>> OneOf(Discrete(2), Text()).contains((1, "hi"))
    True
    """

    __slots__ = ()

    contains = compiled_contains

    @overload
    def __init__(
        self: OneOf[tuple[Literal[0], A]], a: Space[A], /, *, labels: Labels = None
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[Literal[0], A] | tuple[Literal[1], B]],
        a: Space[A],
        b: Space[B],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[Literal[0], A] | tuple[Literal[1], B] | tuple[Literal[2], C]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[
            tuple[Literal[0], A]
            | tuple[Literal[1], B]
            | tuple[Literal[2], C]
            | tuple[Literal[3], D]
        ],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[
            tuple[Literal[0], A]
            | tuple[Literal[1], B]
            | tuple[Literal[2], C]
            | tuple[Literal[3], D]
            | tuple[Literal[4], E]
        ],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[
            tuple[Literal[0], A]
            | tuple[Literal[1], B]
            | tuple[Literal[2], C]
            | tuple[Literal[3], D]
            | tuple[Literal[4], E]
            | tuple[Literal[5], F]
        ],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[
            tuple[Literal[0], A]
            | tuple[Literal[1], B]
            | tuple[Literal[2], C]
            | tuple[Literal[3], D]
            | tuple[Literal[4], E]
            | tuple[Literal[5], F]
            | tuple[Literal[6], G]
        ],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        g: Space[G],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[
            tuple[Literal[0], A]
            | tuple[Literal[1], B]
            | tuple[Literal[2], C]
            | tuple[Literal[3], D]
            | tuple[Literal[4], E]
            | tuple[Literal[5], F]
            | tuple[Literal[6], G]
            | tuple[Literal[7], H]
        ],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        g: Space[G],
        h: Space[H],
        /,
        *,
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[int, Any]],
        a: Space[Any],
        b: Space[Any],
        c: Space[Any],
        d: Space[Any],
        e: Space[Any],
        f: Space[Any],
        g: Space[Any],
        h: Space[Any],
        i: Space[Any],
        /,
        *more: Space[Any],
        labels: Labels = None,
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[int, Any]], spaces: Iterable[Space[Any]], *, labels: Labels = None
    ) -> None: ...
    def __init__(self, *branches: Any, spaces: Any = None, labels: Labels = None) -> None:
        children = spaces_argument(branches, spaces)
        super().__init__(OneOfSpec([child._spec for child in children], labels), children)
        if labels is None and not self._is_builtin:
            _require_distinct_specs(children)

    def __repr__(self) -> str:
        labels = self._labels and f"[{spell_items(map(repr, self._labels))}]"
        return f"OneOf({spell_call(spell_items(map(repr, self._subspaces)), labels=labels)})"

    def choose(self, x: Any, policy: Policy) -> tuple[int, Any]:
        """Return the index of the branch of `x` under `policy`, and its unchecked item there."""
        index, item = sized_tuple(x, 2)
        if type(index) is not int or not 0 <= index < len(self.branches):
            index = self._checked_index(index, policy)
        return index, item

    def wrap(self, index: int, item: Any) -> Any:
        """Make the element that is `item` in the branch `index`."""
        return index, item

    _nearest = Space._nearest

    def _element_classes(self) -> set[type]:
        return {tuple}


def _require_distinct_specs(branches: Sequence[Space[Any]]) -> None:
    """Refuse branches that could be swapped with no change in the spec, but one in meaning."""
    first_of: dict[Spec, int] = {}
    for index, branch in enumerate(branches):
        first = first_of.setdefault(branch._spec, index)
        if first != index and branches[first] != branch:
            raise ArgumentError(
                f"branches {first} and {index} have equal specs but different types, so swapping "
                "them would go unseen in stored data: name the branches with labels=[...]"
            )
