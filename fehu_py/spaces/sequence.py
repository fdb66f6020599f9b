"""`Sequence`: any allowed number of elements of one space."""

from __future__ import annotations

import collections.abc
from collections.abc import Iterable
from itertools import cycle, islice, repeat
from typing import Any, ClassVar, Literal, overload

from numpy.random import Generator
from typing_extensions import TypeVar

from fehu_py import value
from fehu_py._core.arguments import Integer, bool_argument
from fehu_py._core.errors import (
    ArgumentError,
    EmptyMaskError,
    each_item,
    located,
)
from fehu_py._core.numbers import MEMBER, Policy
from fehu_py.spaces import numbering, stacking
from fehu_py.spaces.base import Draw, Space, expect_variant, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.lengths import HasLengths
from fehu_py.spaces.numeric.sampling import nested_masks
from fehu_py.spec import SequenceSpec
from fehu_py.value import Value

T = TypeVar("T", default=Any)
A = TypeVar("A")


class Sequence(HasLengths[T, SequenceSpec], is_kind=True):
    """Tuples of elements of `base` or, with `stack=True`, batches of them.

    A mask is a pair: a length, a list of lengths or None, and a mask for every item or None.

    Args:
        base: The space of each item.
        min_length: The fewest items.
        max_length: The most items, or None for no bound.
        stack: Makes an element one batch of its items.
        as_list: Makes an element a list, as `space_of(list[A])` does.

    >>> from fehu_py import Discrete
    >>> Sequence(Discrete(3), max_length=4).sample(mask=(2, [0, 0, 1]))
    (2, 2)
    >>> Sequence(Discrete(3), stack=True).sample(mask=(2, [0, 0, 1]))
    array([2, 2])
    """

    __slots__ = ("_as_list", "_base", "_is_stacked")

    _arguments: ClassVar[dict[str, Any]] = {"_as_list": False}

    contains = compiled_contains

    @overload
    def __init__(
        self: Sequence[tuple[A, ...]],
        base: Space[A],
        *,
        min_length: Integer = 0,
        max_length: Integer | None = None,
        stack: Literal[False] = False,
    ) -> None: ...
    @overload
    def __init__(
        self: Sequence[list[A]],
        base: Space[A],
        *,
        min_length: Integer = 0,
        max_length: Integer | None = None,
        as_list: Literal[True],
    ) -> None: ...
    @overload
    def __init__(
        self: Sequence[Any],
        base: Space[Any],
        *,
        min_length: Integer = 0,
        max_length: Integer | None = None,
        stack: bool = False,
        as_list: bool = False,
    ) -> None: ...
    def __init__(
        self,
        base: Space[Any],
        *,
        min_length: Integer = 0,
        max_length: Integer | None = None,
        stack: bool = False,
        as_list: bool = False,
    ) -> None:
        spec = SequenceSpec(space_argument("base", base)._spec, min_length, max_length, stack)
        self._as_list = bool_argument("as_list", as_list)
        if spec.stack and self._as_list:
            raise ArgumentError("give either stack=True or as_list=True, not both")
        super().__init__(spec, [base])

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._base, self._is_stacked = self._subspaces[0], self._spec.stack

    @property
    def base(self) -> Space[Any]:
        """The space of each item."""
        return self._base

    @property
    def stack(self) -> bool:
        """Whether an element is one batch, and not a tuple."""
        return self._is_stacked

    def __repr__(self) -> str:
        as_list = ", as_list=True" if self._as_list else ""
        return f"Sequence({self._spec.spelled_arguments(self._base)}{as_list})"

    def length_of(self, x: Any) -> int:
        """Return the number of items in `x`, which must be allowed. No item is checked."""
        if not self._is_stacked:
            return len(self.lengths.items_of(x, MEMBER))
        self.lengths.require(length := stacking.batch_length(self._base, x))
        return length

    def items_of(self, x: Any) -> collections.abc.Sequence[Any]:
        """Return the items of `x`, which is in its declared type."""
        return list(stacking.unstack(self._base, x)) if self._is_stacked else x

    def element_of(self, items: collections.abc.Sequence[Any]) -> Any:
        """Make the element of these `items`."""
        if self._is_stacked:
            return stacking.stack(self._base, items)
        return list(items) if self._as_list else tuple(items)

    def _validate(self, x: Any, policy: Policy) -> Any:
        if not self._is_stacked:
            items = self.lengths.items_of(x, policy)
            validated = map(self._base._validate, items, repeat(policy))
            return self.element_of(located(range(len(items)), validated))
        length = stacking.batch_length(self._base, x)
        if policy.bounds != "ignore":
            self.lengths.require(length)
        return stacking.validate_batch(self._base, x, length, policy)

    def _sample(self, rng: Generator) -> Any:
        length = self.lengths.draw(rng)
        if self._is_stacked:
            return stacking.sample_batch(self._base, rng, length)
        return self.element_of(self._base._sample_many(rng, length))

    def _masked(self, mask: Any, weighted: bool) -> Draw[Any]:
        length_mask, item_mask = nested_masks(mask, 2, weighted, "a length and the items'")
        try:
            draw_item, has_items = self._base._draw_for(item_mask, weighted), True
        except EmptyMaskError:
            draw_item, has_items = self._base._sample, False
        draw_length = self.lengths.masked(length_mask, has_items=has_items, weighted=weighted)
        return lambda rng: self.element_of([draw_item(rng) for _ in range(draw_length(rng))])

    def _pack(self, x: Any) -> Value:
        return value.List(each_item(self._base._pack, self.items_of(x)))

    def _unpack(self, v: Value) -> Any:
        items = expect_variant(v, value.List).items
        self.lengths.require(len(items))
        return self.element_of(each_item(self._base._unpack, items))

    def _edge_values(self, thorough: bool) -> list[Value]:
        shortest, longest = self.min_length, self.max_length
        edges = self._base._some_edge_values(thorough)
        rows: list[Iterable[Value]] = [edges[:1] * shortest]
        if longest != 0:
            rows += [[edge] * max(shortest, 1) for edge in edges]
            # Only the first edges, the smallest, fill it: nested Sequences would multiply.
            length = shortest + 2 if longest is None else longest
            rows.append(islice(cycle(edges[:2]), length))
        return [value.List(row) for row in rows]

    def _near_miss_values(self) -> list[Value]:
        shortest, longest = self.min_length, self.max_length
        filler = self._base._some_edge_values()[:1]
        misses: list[Value] = []
        if longest != 0:
            member = value.List(filler * max(shortest, 1))
            misses += [member.with_item(0, miss) for miss in self._base._near_miss_values()]
        if shortest:
            misses.append(value.List(filler * (shortest - 1)))
        if longest is not None:
            misses.append(value.List(filler * (longest + 1)))
        return [*misses, value.Null()]

    def _count_members(self) -> int:
        longest = self.max_length or 0
        return numbering.count_words(self._base._finite_count(), self.min_length, longest)

    def _member_index(self, x: Any) -> int:
        letters = each_item(self._base._member_index, self.items_of(x))
        return numbering.word_index(letters, self._base._finite_count(), self.min_length)

    def _member_at(self, i: int) -> Any:
        letters = numbering.word_at(i, self._base._finite_count(), self.min_length)
        return self.element_of([self._base._member_at(letter) for letter in letters])

    def _type_marker(self) -> type | None:
        return list if self._as_list else None

    def _type_key(self) -> object:
        # A batch holds the built-in's elements, whatever the base's own type is.
        is_builtin = self._is_stacked and not self._is_partial and not self._has_settings
        return None if is_builtin else super()._type_key()

    def _element_classes(self) -> set[type]:
        if self._is_stacked:
            return stacking.batched(self._base, 1)._element_classes()
        return {list if self._as_list else tuple}
