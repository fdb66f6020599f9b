"""The core that Tuple, Dict and records share: one element from each of several spaces."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from operator import attrgetter, call, itemgetter
from typing import Any, NamedTuple

from numpy.random import Generator
from typing_extensions import TypeVar

from fehu_py._core.errors import ArgumentError, ElementError, FehuError, describe, located
from fehu_py._core.numbers import Policy, plain_items
from fehu_py._core.pickling import cached_property
from fehu_py.spaces import numbering
from fehu_py.spaces.base import Draw, Kind, Space, mask_name
from fehu_py.spaces.numeric.sampling import part_draws
from fehu_py.spaces.typed.record_class import RecordClass
from fehu_py.spec import DictSpec
from fehu_py.spec.composites import ProductSpec
from fehu_py.value import Null, Value

T = TypeVar("T", default=Any)
S = TypeVar("S", bound=ProductSpec, default=ProductSpec)
_FEW_EQUAL_PARTS = 4


class RecordNotes(NamedTuple):
    """What a record's class says beyond the spec. Each default is made by calling it."""

    name: str
    doc: str | None
    field_docs: Mapping[str, str]
    defaults: Mapping[str, Callable[[], Any]]
    # The fields as they were declared, where that is known. The spec has them sorted.
    field_order: Iterable[str]


class Product(Kind[T, S], is_kind=True):
    """One element from each of `parts`.

    A subclass says how elements and values come apart and go together. The rest is here.
    """

    __slots__ = ("part_keys",)

    # The name or the position of each part.
    part_keys: Sequence[str | int]

    @property
    def parts(self) -> Sequence[Space[Any]]:
        """The space of each part."""
        return self._subspaces

    @property
    def is_keyed(self) -> bool:
        """Whether the parts have names."""
        return isinstance(self._spec, DictSpec)

    @property
    def notes(self) -> RecordNotes | None:
        """The name, docstrings and defaults of a record."""
        return None

    @property
    def record_class(self) -> RecordClass | None:
        """How to read and build an element, unless it is a tuple or a dict."""
        return None

    @property
    def absent_markers(self) -> Mapping[Any, object]:
        """For each key that a Dict's element may lack, the marker that stands for it as a part."""
        return {}

    @abstractmethod
    def _split(self, x: Any) -> Sequence[Any]:
        """Return the parts of an element in order, checking only the container."""

    @abstractmethod
    def join(self, parts: Sequence[Any]) -> T:
        """Invert `_split`."""

    @abstractmethod
    def split(self, x: Any) -> Sequence[Any]:
        """As `_split`, but refuse an element that `join` would not give back as it is."""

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
        return located(self.part_keys, map(call, map(attrgetter(hook), self._subspaces), *columns))

    def _validate(self, x: Any, policy: Policy) -> T:
        return self.join(self._validate_parts(self._split(x), policy))

    def _validate_parts(self, parts: Sequence[Any], policy: Policy) -> list[Any]:
        validated: list[Any] = []
        try:
            for space in self._subspaces:
                validated.append(space._validate(parts[len(validated)], policy))
        except FehuError as error:
            error.under(self.part_keys[len(validated)])
            raise
        return validated

    def _with_parts(self, x: T, parts: Sequence[Any]) -> T:
        """Return a copy of `x` that holds other parts."""
        return self.join(parts)

    def _restore(self, parts: Sequence[Any]) -> T:
        """As `join`, for parts that were sent or stored, which a class may not change."""
        return self.join(parts)

    def _sample(self, rng: Generator) -> T:
        if (draw_together := self._draw_together) is not None:
            return self.join(draw_together(rng))
        parts = []
        for space in self._subspaces:  # A comprehension is one more call in Python 3.11.
            parts.append(space._sample(rng))
        return self.join(parts)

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
            raise error.explained(before=f"{mask_name(weighted)}: ", kind=ArgumentError) from None
        draws = part_draws(
            self.part_keys, map(Space._draw_for, self._subspaces, masks, repeat(weighted))
        )
        return lambda rng: self.join([draw(rng) for draw in draws])

    def _pack(self, x: T) -> Value:
        return self._join_value(self._each("_pack", self.split(x)))

    def _unpack(self, v: Value) -> T:
        return self.join(self._each("_unpack", self._split_value(v)))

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
        return self.join(self._each("_nearest", self._split(x)))

    @cached_property
    def _radices(self) -> list[Any]:
        return self._each("cardinality")

    def _count_members(self) -> int:
        return numbering.product(self._radices)

    def _member_index(self, x: T) -> int:
        return numbering.from_digits(self._each("_member_index", self._split(x)), self._radices)

    def _member_at(self, i: int) -> T:
        return self.join(self._parts_at(i))

    def _parts_at(self, i: int) -> Sequence[Any]:
        return self._each("_member_at", numbering.to_digits(i, self._radices))

    @abstractmethod
    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[T]:
        """Join each row of one or more columns. If a row can be refused, join them all now."""


def sized_tuple(x: Any, length: int) -> Sequence[Any]:
    """Return `x`, which must be a tuple or a list of this length."""
    if type(x) is not tuple and isinstance(x, (tuple, list)):
        x = plain_items(x)
    if (type(x) is not tuple and type(x) is not list) or len(x) != length:
        raise ElementError(f"expected a tuple of length {length}, got {describe(x)}")
    return x
