"""`Choice`: one of an Enum's members, or of a list of options."""

import contextlib
import enum
import math
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, TypeVar, overload

import attrs
import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import ordered_argument
from fehu_py._core.errors import ArgumentError, ElementError, describe, printable
from fehu_py._core.numbers import INTEGER_TYPES, MEMBER, Policy, foreign_array
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_below
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.record_class import compared_fields
from fehu_py.spec import DiscreteSpec
from fehu_py.spec.spelling import spell_call, spell_items

T = TypeVar("T")

_SCALARS = (bool, int, float, str)


class Choice(Derived[T, int], is_kind=True):
    """One of the options. The spec is a Discrete with their labels, so order is part of it.

    Labels are Enum names, or the `str` of strings, numbers and tuples of them. Other options
    need `labels`. Batches, masks, flat vectors and the Gymnasium bridge use indices.

    Args:
        options: An Enum, or distinct objects in order.
        labels: A name for each option.

    >>> speed = Choice([1, 2, 4])
    >>> 4 in speed, 0 in speed, speed.sample(mask=[0, 1, 0])
    (True, False, 2)
    """

    __slots__ = ("_has_own_labels", "_options")

    _spec: DiscreteSpec
    _arguments: ClassVar[dict[str, Any]] = {"_options": (), "_has_own_labels": False}

    @overload
    def __init__(self, options: type[T], *, labels: Iterable[str] | None = None) -> None: ...
    @overload
    def __init__(self, options: Iterable[T], *, labels: Iterable[str] | None = None) -> None: ...
    def __init__(self, options: Any, *, labels: Iterable[str] | None = None) -> None:
        self._options: tuple[T, ...] = ordered_argument("options", options)
        if not self._options:
            raise ArgumentError("options must hold at least one option")
        self._has_own_labels = labels is not None
        if labels is None:
            labels = [_label(option) for option in self._options]
        for index, option in enumerate(self._options):
            if (first := self._find(option)) != index:
                fault = "is not equal to itself" if first is None else f"repeats options[{first}]"
                raise ArgumentError(f"options[{index}] {fault}")
        super().__init__(Discrete(len(self._options), labels=labels))

    def _derive_attributes(self) -> None:
        self._subspaces = (_Indices._beneath(self),)
        super()._derive_attributes()

    @cached_property
    def _is_partial(self) -> bool:
        return False  # `_sample` is overridden only to skip the conversions.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_subspaces": ()}  # The options determine the base.

    @property
    def spec(self) -> DiscreteSpec:
        """The frozen description of this space's structure."""
        return self._spec

    @property
    def options(self) -> tuple[T, ...]:
        """The members, in the order of their indices."""
        return self._options

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each option."""
        return self._spec.labels or ()

    @property
    def n(self) -> int:
        """The number of options."""
        return len(self._options)

    def __repr__(self) -> str:
        kind = type(self._options[0])
        is_enum = issubclass(kind, enum.Enum) and self._options == tuple(kind)
        options = kind.__name__ if is_enum else f"[{spell_items(map(repr, self._options))}]"
        labels = f"[{spell_items(map(repr, self.labels))}]" if self._has_own_labels else None
        return f"Choice({printable(spell_call(options, labels=labels))})"

    @cached_property
    def _by_identity(self) -> dict[int, int]:
        return {id(option): index for index, option in enumerate(self._options)}

    @cached_property
    def _keys(self) -> list[object]:
        return [_key(option) for option in self._options]

    @cached_property
    def _by_key(self) -> dict[object, list[int]]:
        """The indices of the options, under a hashable summary of each that equal ones share."""
        indices: dict[object, list[int]] = {}
        for index, key in enumerate(self._keys):
            indices.setdefault(_summary(key), []).append(index)
        return indices

    @cached_property
    def _largest_option(self) -> int:
        return max(map(_size, self._keys))

    def _find(self, x: object) -> int | None:
        key = _key(x, self._largest_option)
        if isinstance(key, float) and key != key:
            return None
        for index in self._by_key.get(_summary(key), ()):
            if _equal(key, self._keys[index]):
                return index
        return None

    def _index(self, x: object, policy: Policy) -> int:
        # Enum members, and whatever `sample` gave, are the options themselves.
        index = self._by_identity.get(id(x))
        if index is None:
            index = self._find(x)
            if index is None and policy.cast and hasattr(x, "__array__"):
                index = self._find(foreign_array(x))
            if index is None or (
                not policy.cast and _has_float_for_int(_key(x), self._keys[index])
            ):
                options = printable(spell_items(self.labels))[:200]
                sort = type(x).__name__ if type(x) in (str, int) else None
                if sort and (classes := self._element_classes()).isdisjoint([type(x)]):
                    wanted = printable(" or ".join(sorted(cls.__name__ for cls in classes)))
                    raise ElementError(
                        f"the {sort} {describe(x)} is not one of the options, "
                        f"which are of type {wanted}: {options}"
                    )
                raise ElementError(f"{describe(x)} is not one of the options: {options}")
        return index

    def _to_base(self, x: T) -> int:
        return self._index(x, MEMBER)

    def _from_base(self, b: int) -> T:
        if not 0 <= b < len(self._options):  # A batch's bounds are not checked.
            raise ElementError(f"{b} is not the index of one of {len(self._options)} options")
        return self._options[b]

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        return id(x) in self._by_identity or super().contains(x)

    def _validate(self, x: Any, policy: Policy) -> T:
        return self._options[self._index(x, policy)]

    def _sample(self, rng: Generator) -> T:
        return self._options[random_below(rng, len(self._options))]

    def _type_key(self) -> object:
        return Choice, self._keys

    def _element_classes(self) -> set[type]:
        return set(map(type, self._options))


class _Indices(Discrete, is_kind=True):
    """The base of a Choice. Where one index is read, it does not take an IntEnum option for it."""

    __slots__ = ("_options",)

    _arguments: ClassVar[dict[str, Any]] = {"_options": ()}
    _options: tuple[object, ...]

    @classmethod
    def _beneath(cls, choice: Choice[Any]) -> Discrete:
        if not any(isinstance(x, enum.Enum) and isinstance(x, int) for x in choice._options):
            return Discrete._of(choice._spec)
        indices = cls._of(choice._spec)
        indices._options = choice._options
        return indices

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Discrete, labels=self.labels), (self.n,)

    def _validate(self, x: Any, policy: Policy) -> int:
        if isinstance(x, enum.Enum) and any(
            x is option and x.value != index for index, option in enumerate(self._options)
        ):
            raise ElementError(
                f"expected an index, got the option {describe(x.name)}: index_of gives its index"
            )
        return Discrete._validate(self, x, policy)


@attrs.frozen
class _EnumKey:
    """Stands for an Enum member, which might otherwise equal a plain int or str."""

    kind: type
    name: object


def _equal(a: object, b: object) -> bool:
    try:
        return a is b or bool(a == b)
    except Exception:  # Two dataclasses that hold arrays cannot say.
        return False


def _key(x: object, largest: float = math.inf) -> object:
    """Compare numbers by value, lists and arrays as tuples, and Enum members only as themselves."""
    if type(x) in INTEGER_TYPES:  # The usual action needs none of the slower tests below.
        return x.item() if isinstance(x, np.generic) else x
    if isinstance(x, enum.Enum):
        return _EnumKey(type(x), x.value if x.name is None else x.name)
    if isinstance(x, np.ndarray | np.generic):
        if x.size > largest:
            return object()  # It is no option, and listing a frame's pixels would be slow.
        x = x.tolist()
    if isinstance(x, list | tuple):
        return tuple([_key(item, largest) for item in x])
    if isinstance(x, Mapping):
        return {key: _key(item, largest) for key, item in x.items()}
    return x


def _summary(key: object) -> Hashable:
    """Return what can be hashed of a key. Without it, unhashable options take quadratic time."""
    with contextlib.suppress(TypeError):
        hash(key)
        return key
    if isinstance(key, np.ndarray):
        key = _key(key)
    elif isinstance(key, set):
        return frozenset(key)
    if isinstance(key, list | tuple):
        return tuple(map(_summary, key))
    if isinstance(key, Mapping):
        return frozenset([(name, _summary(item)) for name, item in key.items()])
    if (names := compared_fields(key)) is None:
        attributes = getattr(key, "__dict__", {})  # Equal objects nearly always agree in these.
        return frozenset([(name, x) for name, x in attributes.items() if type(x) in _SCALARS])
    return tuple([_summary(getattr(key, name, None)) for name in names])


def _size(key: object) -> int:
    parts = key.values() if isinstance(key, dict) else key if isinstance(key, tuple) else ()
    return 1 + sum(map(_size, parts))


def _has_float_for_int(key: object, option: object) -> bool:
    if isinstance(key, tuple) and isinstance(option, tuple):
        return any(map(_has_float_for_int, key, option))
    return isinstance(option, int) and not isinstance(key, int)


def _label(option: object) -> str:
    if isinstance(option, enum.Enum):
        return str(option.name)
    if not _spells_itself(option):
        raise ArgumentError(f"{describe(option)} has no stable name: pass labels= for the options")
    return str(_key(option))


def _spells_itself(option: object) -> bool:
    if isinstance(option, tuple):
        return all(map(_spells_itself, option))
    is_plain = isinstance(option, str | int | float | np.integer | np.floating | np.bool_)
    return is_plain and not isinstance(option, enum.Enum)
