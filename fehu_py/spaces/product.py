"""The core that Tuple, Dict and records share: one element from each of several spaces."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import attrgetter, call, itemgetter
from typing import Any, TypeVar

from numpy.random import Generator

from fehu_py._core.caching import cached_property
from fehu_py._core.errors import ArgumentError, ElementError, FehuError, located
from fehu_py._core.numbers import Rule
from fehu_py.spaces import numbering
from fehu_py.spaces.base import Draw, Kind, Space
from fehu_py.spaces.numeric.masks import mask_name, part_draws
from fehu_py.spaces.view import Product, RecordNotes
from fehu_py.spec.composites import ProductSpec
from fehu_py.value import Null, Value

T = TypeVar("T")
S = TypeVar("S", bound=ProductSpec)
_FEW_EQUAL_PARTS = 4


class ProductSpace(Kind[T, S]):
    """A subclass says how elements and values come apart and go together. The rest is here."""

    __slots__ = ("_steps",)

    # The key or the position that leads to each part.
    _steps: Sequence[str | int]

    @abstractmethod
    def _split(self, x: Any) -> Sequence[Any]:
        """Return the parts of an element in order, checking only the container."""

    @abstractmethod
    def _join(self, parts: Sequence[Any]) -> T:
        """Invert `_split`."""

    @abstractmethod
    def _split_to_send(self, x: Any) -> Sequence[Any]:
        """As `_split`, but refuse an element that `_join` would not give back as it is."""

    @abstractmethod
    def _split_mask(self, mask: Any, /) -> Sequence[Any]:
        """Return the parts of a mask in order."""

    @abstractmethod
    def _split_value(self, v: Value) -> Sequence[Value]:
        """Return the parts of a value in order, checking only the container."""

    @abstractmethod
    def _join_value(self, parts: Sequence[Value]) -> Value:
        """Invert `_split_value`."""

    @abstractmethod
    def _with_part(self, v: Any, position: int, part: Value) -> Value:
        """Replace one part of a value."""

    @abstractmethod
    def _misshapen_values(self, v: Any) -> list[Value]:
        """List a value with one part too few, and with one too many."""

    def _each(self, hook: str, *columns: Iterable[Any]) -> list[Any]:
        """Call a hook of every subspace with its own arguments, and extend any error's path."""
        return located(self._steps, map(call, map(attrgetter(hook), self._subspaces), *columns))

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # Unlike `_admit`, this builds no element and, on a bad leaf, no message.
        try:
            parts = self._split(x)
        except Exception:
            return False
        position = 0
        for space in self._subspaces:
            if not space.contains(parts[position]):
                return False
            position += 1  # noqa: SIM113  # `zip` costs as much as a Discrete's whole check.
        return True

    def _admit(self, x: Any, rule: Rule) -> T:
        parts = self._split(x)
        admitted: list[Any] = []
        try:
            for space in self._subspaces:  # `_each`, written out for the hot path.
                admitted.append(space._admit(parts[len(admitted)], rule))
        except FehuError as error:
            error.under(self._steps[len(admitted)])
            raise
        return self._join(admitted) if self._is_builtin else self._rejoin(x, parts, admitted, rule)

    def _rejoin(self, x: T, parts: Sequence[Any], admitted: Sequence[Any], rule: Rule) -> T:
        """Return `x` with its parts replaced by the admitted ones."""
        return self._join(admitted)

    def _sample(self, rng: Generator) -> T:
        if (draw_together := self._draw_together) is not None:
            return self._join(draw_together(rng))
        parts = []
        for space in self._subspaces:  # A comprehension is one more call in Python 3.11.
            parts.append(space._sample(rng))
        return self._join(parts)

    @cached_property
    def _draw_together(self) -> Draw[Sequence[Any]] | None:
        """Draw equal parts in one go, if they are many: one for each agent, or a batch of Text."""
        groups: dict[object, list[int]] = {}
        for position, space in enumerate(self._subspaces):
            groups.setdefault(
                space if space._is_builtin and not space._is_subclassed else position, []
            ).append(position)
        if len(self._subspaces) <= _FEW_EQUAL_PARTS * len(groups):
            return None
        runs = [(self._subspaces[group[0]], len(group)) for group in groups.values()]
        drawn_positions = list(chain.from_iterable(groups.values()))
        in_order = itemgetter(*sorted(range(len(drawn_positions)), key=drawn_positions.__getitem__))
        return lambda rng: in_order([x for space, n in runs for x in space._sample_many(rng, n)])

    def _sample_many(self, rng: Generator, n: int) -> Sequence[T]:
        if n < 2 or not self._subspaces:
            return super()._sample_many(rng, n)
        return list(self._join_columns([space._sample_many(rng, n) for space in self._subspaces]))

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        try:
            masks = self._split_mask(mask)
        except ElementError as error:
            raise ArgumentError(f"{mask_name(weighted)}: {error.reason}") from None
        draws = part_draws(
            self._steps, map(Space._draw_for, self._subspaces, masks, repeat(weighted))
        )
        return lambda rng: self._join([draw(rng) for draw in draws])

    def _pack(self, x: T) -> Value:
        return self._join_value(self._each("_pack", self._split_to_send(x)))

    def _unpack(self, v: Value) -> T:
        return self._join(self._each("_unpack", self._split_value(v)))

    def _edge_values(self, thorough: bool) -> list[Value]:
        # The children's edges go side by side, so their number adds nothing to the count.
        columns = [space._some_edge_values(thorough) for space in self._subspaces]
        count = max(map(len, columns), default=1)
        rows = [[edges[min(i, len(edges) - 1)] for edges in columns] for i in range(count)]
        if thorough:
            for shift in (0, 1):
                rows.append(
                    [edges[(i + shift) % 2 % len(edges)] for i, edges in enumerate(columns)]
                )
        return [self._join_value(row) for row in rows]

    def _near_miss_values(self) -> list[Value]:
        member = self._some_edge_values()[0]
        misses = [
            self._with_part(member, position, miss)
            for position, space in enumerate(self._subspaces)
            for miss in space._near_miss_values()
        ]
        return [*misses, *self._misshapen_values(member), Null()]

    def _nearest(self, x: Any) -> T:
        return self._join(self._each("_nearest", self._split(x)))

    @cached_property
    def _radices(self) -> list[Any]:
        return self._each("cardinality")

    def _count_members(self) -> int:
        return numbering.product(self._radices)

    def _member_index(self, x: T) -> int:
        return numbering.from_digits(self._each("_member_index", self._split(x)), self._radices)

    def _member_at(self, i: int) -> T:
        return self._join(self._parts_at(i))

    def _parts_at(self, i: int) -> Sequence[Any]:
        return self._each("_member_at", numbering.to_digits(i, self._radices))

    @abstractmethod
    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[T]:
        """Join each row of one or more columns. If a row can be refused, join them all now."""

    def _read_notes(self) -> RecordNotes | None:
        return None

    def _make_view(self) -> Product:
        functions = self._split_to_send, self._join, self._join, self._join_columns
        notes = self._read_notes()
        return Product(self, self._spec, self._steps, self._subspaces, *functions, notes)
