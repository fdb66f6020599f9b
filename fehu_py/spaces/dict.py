"""`Dict`: one element from each of several spaces, by name."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    ValuesView,
)
from itertools import repeat
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from fehu_py import value
from fehu_py._core.arguments import bool_argument, fields_argument
from fehu_py._core.errors import ElementError, describe
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.base import Space, expect_variant, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.optional import Omittable
from fehu_py.spaces.product import Product, RecordNotes
from fehu_py.spec import DictSpec
from fehu_py.spec.spelling import spell_fields
from fehu_py.value import Value

T = TypeVar("T")


class Keyed(Product[T, DictSpec], is_kind=True):
    """A product whose parts have names, and which packs to a Dict value."""

    __slots__ = ()

    part_keys: tuple[str, ...]

    contains = compiled_contains

    def __init__(self, spaces: Mapping[str, Space[Any]]) -> None:
        for key, space in spaces.items():
            if not isinstance(space, Space):
                space_argument(f"the space of {describe(key)}", space)
        spec = DictSpec({key: space._spec for key, space in spaces.items()})
        super().__init__(spec, tuple(spaces.values()))

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self.part_keys = tuple(self._spec.spaces)

    @property
    def spaces(self) -> Mapping[str, Space[Any]]:
        """The space of each key, in order and read-only."""
        return self._by_key

    @cached_property
    def _by_key(self) -> Mapping[str, Space[Any]]:
        return MappingProxyType(dict(zip(self.part_keys, self._subspaces, strict=True)))

    def __getitem__(self, key: str) -> Space[Any]:
        return self._by_key[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.part_keys)

    def __len__(self) -> int:
        return len(self.part_keys)

    @cached_property
    def _get_items(self) -> Callable[[Any], Sequence[Any]]:
        return tuple_getter(operator.itemgetter, self.part_keys)

    def _split_mapping(self, x: Any) -> Sequence[Any]:
        """Return the items of the dict `x` in order, checking only its keys."""
        if type(x) is not dict:
            if not isinstance(x, Mapping):
                raise ElementError(f"expected a dict, got {describe(x)}")
            x = dict(x)  # Looking up a missing key would add it to a defaultdict.
        if len(x) == len(self.part_keys):
            try:
                return self._get_items(x)
            except KeyError:
                pass
        missing = [f"missing key {describe(key)}" for key in self.part_keys if key not in x]
        unknown = [f"unexpected key {describe(key)}" for key in x if key not in self._by_key]
        raise ElementError(", ".join(missing[:3] + unknown[:3]))

    _split_mask = _split_mapping

    def _split_value(self, v: Value) -> Sequence[Value]:
        return self._split_mapping(expect_variant(v, value.Dict).fields)

    def _join_value(self, parts: Sequence[Value]) -> Value:
        return value.Dict(zip(self.part_keys, parts, strict=True))

    def _with_part(self, v: value.Dict, position: int, part: Value) -> Value:
        return v.with_field(self.part_keys[position], part)

    def _misshapen_values(self, v: value.Dict) -> list[Value]:
        pairs, unknown = list(v.fields.items()), "unknown"
        while unknown in v.fields:
            unknown += "_"
        longer = value.Dict([*pairs, (unknown, value.Null())])
        return [value.Dict(pairs[1:]), longer] if pairs else [longer]


class Dict(Keyed[dict[str, Any]], is_kind=True):
    """Dicts with one element from the space of each key. For per-key types, see `record`.

    A key whose space is an `Omittable` may be left out.

    Key order decides the flat and the wire layout. As in Gymnasium, a plain dict's keys are
    sorted, while pairs, an OrderedDict and keywords keep their order. `sort_keys` overrides that.

    Args:
        fields: The space of each key, as a mapping or as pairs.
        sort_keys: True sorts every key, and False none.
        **spaces: More spaces, by key.

    >>> from fehu_py import Discrete
    >>> list(Dict({"b": Discrete(2), "a": Discrete(3)})), list(Dict(b=Discrete(2), a=Discrete(3)))
    (['a', 'b'], ['b', 'a'])
    """

    __slots__ = ("_field_order", "_typed_dict")

    _arguments: ClassVar[dict[str, Any]] = {"_field_order": (), "_typed_dict": None}

    def __init__(
        self,
        fields: Mapping[str, Space[Any]] | Iterable[tuple[str, Space[Any]]] = (),
        /,
        *,
        sort_keys: bool | None = None,
        **spaces: Space[Any],
    ) -> None:
        by_key = fields_argument("spaces", fields)
        if (
            sort_keys is None
            and isinstance(fields, Mapping)
            and not isinstance(fields, OrderedDict)
        ):
            by_key = dict(sorted(by_key.items()))
        if spaces:
            by_key = fields_argument("spaces", [*by_key.items(), *spaces.items()])
        if sort_keys is not None and bool_argument("sort_keys", sort_keys):
            by_key = dict(sorted(by_key.items()))
        # For the record of a TypedDict: its name, its docstring, and those of its fields.
        self._typed_dict: tuple[str, str | None, dict[str, str]] | None = None
        self._field_order: tuple[str, ...] = ()
        super().__init__(by_key)

    def keys(self) -> KeysView[str]:
        """The keys, in order."""
        return self._by_key.keys()

    def values(self) -> ValuesView[Space[Any]]:
        """The spaces, in order."""
        return self._by_key.values()

    def items(self) -> ItemsView[str, Space[Any]]:
        """The keys with their spaces, in order."""
        return self._by_key.items()

    def __repr__(self) -> str:
        return f"Dict({spell_fields(self._by_key)})"

    @cached_property
    def absent_markers(self) -> Mapping[Any, object]:
        """For each key that an element may lack, the marker that stands for it as a part."""
        parts = self._by_key.items()
        return {key: part.nothing for key, part in parts if isinstance(part, Omittable)}

    def split(self, x: Any) -> Sequence[Any]:
        """Return the parts of `x` in order, checking only its keys."""
        if self.absent_markers and isinstance(x, Mapping):
            x = {**self.absent_markers, **x}
        return self._split_mapping(x)

    _split = split

    @property
    def notes(self) -> RecordNotes | None:
        """The name and docstrings of a TypedDict."""
        return self._typed_dict and RecordNotes(*self._typed_dict, {}, self._field_order)

    def _element_classes(self) -> set[type]:
        return {dict}

    def join(self, parts: Sequence[Any]) -> dict[str, Any]:
        """Put the `parts` under their keys, but for those that are absent."""
        x = dict(zip(self.part_keys, parts))  # noqa: B905  # The keyword costs 100 ns a call.
        for key in self.absent_markers:
            if x[key] is self.absent_markers[key]:
                del x[key]
        return x

    def _join_columns(self, columns: Sequence[Iterable[Any]]) -> Iterator[dict[str, Any]]:
        if self.absent_markers:
            return map(self.join, zip(*columns, strict=True))
        return map(dict, map(zip, repeat(self.part_keys), zip(*columns, strict=True)))


def tuple_getter(getter: Any, keys: Sequence[object]) -> Callable[[Any], Sequence[Any]]:
    """Make an `itemgetter` or an `attrgetter` that gives a tuple, also for under two keys."""
    if len(keys) < 2:
        singles = [getter(key) for key in keys]
        return lambda x: [get(x) for get in singles]
    get_all: Callable[[Any], Sequence[Any]] = getter(*keys)
    return get_all
