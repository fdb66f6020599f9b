"""`Map`: dicts whose keys vary."""

from collections.abc import Iterable
from itertools import cycle, islice
from typing import Any

from numpy.random import Generator
from typing_extensions import TypeVar

from fehu_py import value
from fehu_py._core.arguments import Integer
from fehu_py._core.errors import (
    ArgumentError,
    FehuError,
    UnsupportedSpaceError,
    bad_key,
    each_item,
    explaining,
    key_step,
    repeated_key,
)
from fehu_py._core.numbers import Policy
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import Draw, Space, expect_variant, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.lengths import HasLengths
from fehu_py.spaces.numeric.sampling import nested_masks, part_draws
from fehu_py.spaces.product import sized_tuple
from fehu_py.spec import MapSpec
from fehu_py.value import Value

K = TypeVar("K", default=Any)
V = TypeVar("V", default=Any)

# To find each of n equally likely keys takes about n * log(n) draws.
_MOST_DRAWS_A_KEY = 50


class Map(HasLengths[dict[K, V], MapSpec], is_kind=True):
    """Dicts from any elements of `key` to elements of `value`. They keep their order.

    For a fixed set of keys, see `Dict`. A mask is a pair, for the keys and for the values.

    Args:
        key: The space of the keys: a Text, an Int, a Discrete or a Choice, or one that stands on
            those.
        value: The space of the values.
        min_length: The fewest entries.
        max_length: The most entries, or None for no bound.

    >>> from fehu_py import Int, Text
    >>> print(Map(Text(), Int(0, 9)).check({"bolts": 3, "nuts": 12}))
    nuts: 12 is above the upper bound 9
    """

    __slots__ = ()

    contains = compiled_contains

    def __init__(
        self,
        key: Space[K],
        value: Space[V],
        *,
        min_length: Integer = 0,
        max_length: Integer | None = None,
    ) -> None:
        specs = space_argument("key", key)._spec, space_argument("value", value)._spec
        super().__init__(MapSpec(*specs, min_length, max_length), [key, value])
        if any(cls.__hash__ is None for cls in key._element_classes()):
            raise ArgumentError(f"the elements of {key!r} have no hash, so they cannot be keys")

    @property
    def key(self) -> Space[K]:
        """The space of the keys."""
        return self._subspaces[0]

    @property
    def value(self) -> Space[V]:
        """The space of the values."""
        return self._subspaces[1]

    def element_of(self, entries: Iterable[tuple[K, V]]) -> dict[K, V]:
        """Make the element of these `entries`. Raises `ElementError` if a key is repeated."""
        element: dict[K, V] = {}
        for key, item in entries:
            if key in element:
                raise repeated_key().under(key_step(key))
            element[key] = item
        return element

    def _validate(self, x: Any, policy: Policy) -> dict[K, V]:
        entries = self.lengths.mapping_of(x, policy).items()
        return self.element_of(self._validate_entry(*entry, policy) for entry in entries)

    def _validate_entry(self, key: Any, item: Any, policy: Policy) -> tuple[K, V]:
        try:
            try:
                validated = self.key._validate(key, policy.for_keys())
            except FehuError as error:
                raise bad_key(error) from None
            return validated, self.value._validate(item, policy)
        except FehuError as error:
            error.under(key_step(key))
            raise

    def _sample(self, rng: Generator) -> dict[K, V]:
        return self._drawn(rng, self.key._sample, self.value._sample)

    def _drawn(self, rng: Generator, draw_key: Draw[K], draw_value: Draw[V]) -> dict[K, V]:
        keys = dict.fromkeys([draw_key(rng) for _ in range(self.lengths.draw(rng))])
        # A key that was drawn twice makes the map shorter, though never too short.
        more = self._distinct_keys(keys, self.min_length, draw_key, rng)
        return {key: draw_value(rng) for key in more}

    def _distinct_keys(self, first: Iterable[K], n: int, draw: Draw[K], rng: Generator) -> list[K]:
        """Add drawn keys to the first ones until there are `n`, or no new one turns up."""
        keys = dict.fromkeys(first)
        for _ in range(_MOST_DRAWS_A_KEY * n):
            if len(keys) >= n:
                break
            keys[draw(rng)] = None
        if len(keys) < self.min_length:
            raise UnsupportedSpaceError(
                f"min_length is {self.min_length}, but only {len(keys)} distinct keys were drawn "
                f"from {self.key!r}: lower it, or allow more keys"
            )
        return list(keys)

    def _masked(self, mask: Any, weighted: bool) -> Draw[dict[K, V]]:
        masks = nested_masks(mask, 2, weighted, "the keys' and the values'")
        draws = map(Space._draw_for, self._subspaces, masks, [weighted] * 2)
        draw_key, draw_value = part_draws(("key", "value"), draws)
        return lambda rng: self._drawn(rng, draw_key, draw_value)

    def _pack(self, x: dict[K, V]) -> Value:
        return value.List(each_item(self._packed_entry, x.items()))

    def _packed_entry(self, entry: tuple[K, V]) -> Value:
        return value.List([self.key._pack(entry[0]), self.value._pack(entry[1])])

    def _unpack(self, v: Value) -> dict[K, V]:
        pairs = expect_variant(v, value.List).items
        self.lengths.require(len(pairs))
        return self.element_of(each_item(self._unpacked_entry, pairs))

    def _unpacked_entry(self, pair: Value) -> tuple[K, V]:
        key, item = sized_tuple(expect_variant(pair, value.List).items, 2)
        with explaining(before="the key: "):
            unpacked = self.key._unpack(key)
        return unpacked, self.value._unpack(item)

    def _edge_keys(self, n: int, thorough: bool = False) -> list[Value]:
        """List the edge values of the keys, and then others until there are `n`."""
        edges = map(self.key._unpack, self.key._some_edge_values(thorough))
        keys = self._distinct_keys(edges, n, self.key._sample, make_rng(0))
        return list(map(self.key._pack, keys))

    def _edge_values(self, thorough: bool) -> list[Value]:
        shortest, longest = self.min_length, self.max_length
        length = shortest + 2 if longest is None else longest
        keys, items = self._edge_keys(length, thorough), self.value._some_edge_values(thorough)
        # Only the first values, the smallest, fill the longest: nested Maps would multiply.
        edges: list[Value] = [
            _packed(keys[:shortest], items[:1]),
            _packed(keys[:length], items[:2]),
        ]
        count = max(len(self.key._some_edge_values(thorough)), len(items)) if length else 0
        for i in range(count):
            rotated = islice(cycle(keys), i, i + max(shortest, 1))
            edges.append(_packed(rotated, [items[i % len(items)]]))
        return edges

    def _near_miss_values(self) -> list[Value]:
        shortest, longest = self.min_length, self.max_length
        keys = self._edge_keys(shortest + 1 if longest is None else longest + 1)
        filler = self.value._some_edge_values()[:1]
        misses: list[Value] = []
        if longest != 0:
            member = _packed(keys[: max(shortest, 1)], filler)
            pairs = [[miss, *filler] for miss in self.key._near_miss_values()]
            pairs += [[keys[0], miss] for miss in self.value._near_miss_values()]
            misses += [member.with_item(0, value.List(pair)) for pair in pairs]
        if self.lengths.allows(length := max(shortest, 2)):
            misses.append(_packed([keys[0], *keys[: length - 1]], filler))
        if shortest:
            misses.append(_packed(keys[: shortest - 1], filler))
        if longest is not None and len(keys) > longest:
            misses.append(_packed(keys[: longest + 1], filler))
        return [*misses, value.Null()]

    def _element_classes(self) -> set[type]:
        return {dict}


def _packed(keys: Iterable[Value], items: list[Value]) -> value.List:
    return value.List(map(value.List, zip(keys, cycle(items))))
