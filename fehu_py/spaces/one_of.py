"""`OneOf`: an element from any one of several spaces, with that space's index."""

from __future__ import annotations

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar, overload

from numpy.random import Generator

from fehu_py import value
from fehu_py._core.errors import ElementError, EmptyMaskError, FehuError, located, under
from fehu_py._core.numbers import CAST, FIT, MEMBER, Rule
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Space, expect_variant
from fehu_py.spaces.caching import cached_property
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.numeric.masks import allows_nothing, nested_masks
from fehu_py.spaces.ragged import Ragged
from fehu_py.spaces.tuple import A, B, C, D, E, F, G, H, sized_tuple, spaces_argument
from fehu_py.spec import OneOfSpec
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

T = TypeVar("T")
R = TypeVar("R")


class OneOf(Ragged[T]):
    """Pairs of a branch's index and an element of that branch.

    Each branch is as likely as another. One whose mask allows nothing is never chosen.

    >>> from fehu_py import Text
    >>> OneOf(Discrete(2), Text()).contains((1, "hi"))
    True
    """

    _spec: OneOfSpec

    @overload
    def __init__(self: OneOf[tuple[Literal[0], A]], a: Space[A], /) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[Literal[0], A] | tuple[Literal[1], B]], a: Space[A], b: Space[B], /
    ) -> None: ...
    @overload
    def __init__(
        self: OneOf[tuple[Literal[0], A] | tuple[Literal[1], B] | tuple[Literal[2], C]],
        a: Space[A],
        b: Space[B],
        c: Space[C],
        /,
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
    ) -> None: ...
    @overload
    def __init__(self: OneOf[tuple[int, Any]], spaces: Iterable[Space[Any]], /) -> None: ...
    def __init__(self, *spaces: Any) -> None:
        branches = spaces_argument(spaces)
        super().__init__(OneOfSpec([branch._spec for branch in branches]), branches)

    @property
    def spec(self) -> OneOfSpec:
        """The frozen description of this space's structure."""
        return self._spec

    @property
    def spaces(self) -> tuple[Space[Any], ...]:
        """The branches."""
        return self._subspaces

    def __getitem__(self, index: int) -> Space[Any]:
        return self._subspaces[index]

    def __iter__(self) -> Iterator[Space[Any]]:
        return iter(self._subspaces)

    def __len__(self) -> int:
        return len(self._subspaces)

    def __repr__(self) -> str:
        return f"OneOf({spell_items(map(repr, self._subspaces))})"

    @cached_property
    def _indices(self) -> Discrete:
        return Discrete(len(self._subspaces))

    def _branch(self, x: Any, rule: Rule) -> tuple[int, Any]:
        """Return the checked index of an element, and the rest unchecked."""
        index, item = sized_tuple(x, 2)
        try:
            return self._indices._admit(index, CAST if rule is FIT else rule), item
        except ElementError as error:
            raise ElementError(f"no such branch: {error.reason}", (0,)) from None

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # A plain pair with a plain index goes straight to its branch's own fast path.
        if type(x) is tuple and len(x) == 2 and type(index := x[0]) is int:
            return 0 <= index < len(self._subspaces) and self._subspaces[index].contains(x[1])
        return super().contains(x)

    def _admit(self, x: Any, rule: Rule) -> Any:
        index, item = self._branch(x, rule)
        return index, _second(self._subspaces[index]._admit, item, rule)

    def _sample(self, rng: Generator) -> Any:
        index = random_below(rng, len(self._subspaces))
        return index, self._subspaces[index]._sample(rng)

    def _sample_many(self, rng: Generator, n: int) -> list[Any]:
        indices = self._indices._sample_many(rng, n)
        items = {
            index: iter(self._subspaces[index]._sample_many(rng, count))
            for index, count in Counter(indices).items()
        }
        return [(index, next(items[index])) for index in indices]

    def _masked(self, mask: Any, weighted: bool) -> Draw[Any]:
        masks = nested_masks(mask, len(self._subspaces), weighted, "one for each branch")
        draws = []
        for index, branch in enumerate(self._subspaces):
            try:
                draws.append((index, branch._draw_for(masks[index], weighted)))
            except EmptyMaskError:
                continue
            except FehuError as error:
                error.under(index)
                raise
        if not draws:
            raise allows_nothing(weighted)

        def draw(rng: Generator) -> Any:
            index, draw_item = draws[random_below(rng, len(draws))]
            return index, draw_item(rng)

        return draw

    def _pack(self, x: Any) -> Value:
        return _tagged(x[0], self._subspaces[x[0]]._pack(x[1]))

    def _unpack(self, v: Value) -> Any:
        tag, item = sized_tuple(expect_variant(v, value.List).items, 2)
        with under(0):
            number = expect_variant(tag, value.Int)
        index, item = self._branch((number.value, item), MEMBER)
        return index, _second(self._subspaces[index]._unpack, item)

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [
            _tagged(index, edge)
            for index, branch in enumerate(self._subspaces)
            for edge in branch._some_edge_values(thorough)
        ]

    def _near_miss_values(self) -> list[Value]:
        misses = [
            _tagged(index, miss)
            for index, branch in enumerate(self._subspaces)
            for miss in branch._near_miss_values()
        ]
        first, last = (self._subspaces[i]._some_edge_values()[0] for i in (0, -1))
        misses += [_tagged(-1, last), _tagged(len(self._subspaces), last)]
        return [*misses, value.List([value.Int(0), first, first]), value.Null()]

    @cached_property
    def _first_indices(self) -> list[int]:
        counts = located(range(len(self)), (branch._finite_count() for branch in self._subspaces))
        return list(itertools.accumulate(counts, initial=0))

    def _count_members(self) -> int | None:
        return self._first_indices[-1] if self._is_finite() else None

    def _member_index(self, x: Any) -> int:
        index: int = x[0]
        return self._first_indices[index] + self._subspaces[index]._member_index(x[1])

    def _member_at(self, i: int) -> Any:
        index = bisect.bisect_right(self._first_indices, i) - 1
        return index, self._subspaces[index]._member_at(i - self._first_indices[index])

    def _over(self, subspaces: list[Space[Any]]) -> Space[Any]:
        return OneOf(subspaces)

    def _to_builtin(self, x: Any) -> Any:
        if self._is_builtin:
            return x
        index, item = self._branch(x, FIT)
        return index, _second(self._subspaces[index]._to_builtin, item)

    def _from_builtin(self, x: Any) -> Any:
        return x[0], _second(self._subspaces[x[0]]._from_builtin, x[1])


def _second(hook: Callable[..., R], *arguments: object) -> R:
    """Call a branch's hook on the second half of a pair, which is where any error lies."""
    try:
        return hook(*arguments)
    except FehuError as error:
        error.under(1)
        raise


def _tagged(index: int, item: Value) -> Value:
    return value.List([value.Int(index), item])
