"""`Tuple`: one element from each of several spaces, by position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from fehu_py import value
from fehu_py._core.arguments import ordered_argument
from fehu_py._core.errors import ArgumentTypeError
from fehu_py.spaces.base import Space, expect_variant, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spec import TupleSpec
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")
G = TypeVar("G")
H = TypeVar("H")


class Tuple(Product[T, TupleSpec], is_kind=True):
    """Tuples with one element from each space. It takes the spaces, or one iterable of them.

    Up to eight spaces, mypy knows the type at each position.

    Args:
        *parts: The space at each position, or one iterable of them.
        spaces: The same, by name.

    >>> from fehu_py import Discrete, Text
    >>> Tuple(Discrete(2), Text()).check([1, "hi"]).unwrap()
    (1, 'hi')
    """

    __slots__ = ()

    contains = compiled_contains

    @overload
    def __init__(self: Tuple[tuple[()]], /) -> None: ...
    @overload
    def __init__(self: Tuple[tuple[A]], a: Space[A], /) -> None: ...
    @overload
    def __init__(self: Tuple[tuple[A, B]], a: Space[A], b: Space[B], /) -> None: ...
    @overload
    def __init__(self: Tuple[tuple[A, B, C]], a: Space[A], b: Space[B], c: Space[C], /) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[A, B, C, D]], a: Space[A], b: Space[B], c: Space[C], d: Space[D], /
    ) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[A, B, C, D, E]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[A, B, C, D, E, F]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[A, B, C, D, E, F, G]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        g: Space[G],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[A, B, C, D, E, F, G, H]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        d: Space[D],
        e: Space[E],
        f: Space[F],
        g: Space[G],
        h: Space[H],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: Tuple[tuple[Any, ...]],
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
    ) -> None: ...
    @overload
    def __init__(self: Tuple[tuple[Any, ...]], spaces: Iterable[Space[Any]]) -> None: ...
    def __init__(self, *parts: Any, spaces: Any = None) -> None:
        children = spaces_argument(parts, spaces)
        super().__init__(TupleSpec([child._spec for child in children]), children)

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self.part_keys = range(len(self._subspaces))

    @property
    def spaces(self) -> tuple[Space[Any], ...]:
        """The space at each position."""
        return self._subspaces

    def __getitem__(self, index: int) -> Space[Any]:
        return self._subspaces[index]

    def __iter__(self) -> Iterator[Space[Any]]:
        return iter(self._subspaces)

    def __len__(self) -> int:
        return len(self._subspaces)

    def __repr__(self) -> str:
        return f"Tuple({spell_items(map(repr, self._subspaces))})"

    def _split(self, x: Any) -> Sequence[Any]:
        """Return `x`, checking only that it is a tuple or a list of the right length."""
        length = len(self._subspaces)
        return x if type(x) is tuple and len(x) == length else sized_tuple(x, length)

    split = _split

    def _element_classes(self) -> set[type]:
        return {tuple}

    def _split_mask(self, mask: Any) -> Sequence[Any]:
        # The rows of one array serve as the masks of equal spaces.
        return self._split(list(mask) if isinstance(mask, np.ndarray) and mask.ndim else mask)

    def join(self, parts: Sequence[Any]) -> Any:
        """Make a tuple of the `parts`."""
        return tuple(parts)

    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[Any]:
        return zip(*columns, strict=True)

    def _split_value(self, v: Value) -> Sequence[Value]:
        return self._split(expect_variant(v, value.List).items)

    def _join_value(self, parts: Sequence[Value]) -> Value:
        return value.List(parts)

    def _with_part(self, v: value.List, position: int, part: Value) -> Value:
        return v.with_item(position, part)

    def _misshapen_values(self, v: value.List) -> list[Value]:
        if not v.items:
            return [value.List([value.Null()])]
        return [value.List(v.items[:-1]), value.List(v.items + v.items[-1:])]


def spaces_argument(spaces: tuple[Any, ...], by_name: object = None) -> tuple[Space[Any], ...]:
    """Read arguments that are either spaces or one iterable of them, perhaps as `spaces=`."""
    if by_name is not None:
        if spaces:
            raise ArgumentTypeError("give the spaces either by position or as spaces=, not both")
        spaces = ordered_argument("spaces", by_name)
    if len(spaces) == 1 and not isinstance(spaces[0], Space) and isinstance(spaces[0], Iterable):
        spaces = ordered_argument("spaces", spaces[0])
    for position, space in enumerate(spaces):
        if not isinstance(space, Space):
            space_argument(f"spaces[{position}]", space)
    return spaces
