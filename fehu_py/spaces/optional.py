"""`Optional` and `Omittable`: an element of another space, or a marker that there is none."""

from __future__ import annotations

import enum
from typing import Any, ClassVar, Final, Literal, TypeVar, overload

from fehu_py import value
from fehu_py._core.errors import ArgumentError, ElementError
from fehu_py._core.numbers import Policy
from fehu_py.spaces.base import Space, expect_variant, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec import OmittableSpec, OptionalSpec
from fehu_py.value import Value

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
S = TypeVar("S", bound=OptionalSpec | OmittableSpec)

# The branch of the marker: a space with one member, which takes no room in any layout.
_NO_ELEMENT = Tuple()


class Absent(enum.Enum):
    """The type of `ABSENT`, which stands in an `Omittable` for a key that is left out."""

    ABSENT = "absent"

    def __repr__(self) -> str:
        return "ABSENT"

    __str__ = __repr__

    def __bool__(self) -> Literal[False]:
        return False


ABSENT: Final = Absent.ABSENT


class _MarkerOrElement(Sum[T, S], is_kind=True):
    """What the two kinds share. The marker is `nothing`."""

    __slots__ = ()

    is_optional = True
    contains = compiled_contains

    def _require_no_marker(self, base: Space[Any]) -> None:
        if space_argument("base", base).contains(self.nothing):
            raise ArgumentError(f"{base!r} holds {self.nothing!r} already, so use it as it is")

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self.branches = _NO_ELEMENT, self._subspaces[0]
        self._labels, self.branch_paths = None, ((), ())

    @property
    def base(self) -> Space[Any]:
        """The space of the other elements."""
        return self._subspaces[0]

    def choose(self, x: Any, policy: Policy) -> tuple[int, Any]:
        """Return the index of the branch of `x` under `policy`, and its unchecked item there."""
        return (0, ()) if x is self.nothing else (1, x)

    def wrap(self, index: int, item: Any) -> Any:
        """Make the element that is `item` in the branch `index`."""
        return item if index else self.nothing

    def _element_classes(self) -> set[type]:
        return {type(self.nothing), *self.base._element_classes()}


class Optional(_MarkerOrElement[T | None, OptionalSpec], is_kind=True):
    """None, or an element of `base`. `sample` gives None half of the time.

    A mask is a pair, for None and for the base, in which False forbids that side.

    Args:
        base: The space of the other elements. It must not hold None itself.

    >>> from fehu_py import Int
    >>> list(Optional(Int(1, 2)).elements())
    [None, 1, 2]
    """

    __slots__ = ()

    def __init__(self, base: Space[T]) -> None:
        self._require_no_marker(base)
        super().__init__(OptionalSpec(base._spec), [base])

    @property
    def base(self) -> Space[T]:
        """The space of the elements that are not None."""
        return self._subspaces[0]

    def _choose_value(self, v: Value) -> tuple[int, Value]:
        return (0, value.List()) if type(v) is value.Null else (1, v)

    def _wrap_value(self, index: int, item: Value) -> Value:
        return item if index else value.Null()

    def _near_miss_values(self) -> list[Value]:
        misses = [miss for miss in self.base._near_miss_values() if miss != value.Null()]
        return misses or [value.Bool(False)]  # A base with no other miss is no Bool.


class Omittable(_MarkerOrElement[T, OmittableSpec], is_kind=True):
    """An element of `base` that may be absent, which is not the same as None.

    An element of a `Dict` then lacks the key. Anywhere else, as in a batch, `ABSENT` stands in its
    place. It packs to a List of no item or of one, and takes a mask as `Optional` does.

    Args:
        base: The space of the elements that are present.
        absent: The marker that a record's field holds instead, such as `msgspec.UNSET`.

    >>> from fehu_py import Dict, Int, Optional
    >>> list(Dict(limit=Omittable(Optional(Int(1, 1)))).elements())
    [{}, {'limit': None}, {'limit': 1}]
    """

    __slots__ = ("nothing",)

    _arguments: ClassVar[dict[str, Any]] = {"nothing": ABSENT}

    @overload
    def __init__(self: Omittable[B | Absent], base: Space[B]) -> None: ...
    @overload
    def __init__(self: Omittable[B | A], base: Space[B], *, absent: A) -> None: ...
    def __init__(self, base: Space[Any], *, absent: object = ABSENT) -> None:
        if absent is None:
            raise ArgumentError("an absent element is never None: for None, use Optional")
        self.nothing = absent
        self._require_no_marker(base)
        super().__init__(OmittableSpec(base._spec), [base])

    def __repr__(self) -> str:
        marker = "" if self.nothing is ABSENT else f", absent={self.nothing!r}"
        return f"Omittable({self.base!r}{marker})"

    def _choose_value(self, v: Value) -> tuple[int, Value]:
        if len(items := expect_variant(v, value.List).items) > 1:
            raise ElementError(f"expected a List of no item or of one, got {len(items)} items")
        return (1, items[0]) if items else (0, v)

    def _wrap_value(self, index: int, item: Value) -> Value:
        return value.List([item] * index)

    def _near_miss_values(self) -> list[Value]:
        misses = [value.List([miss]) for miss in self.base._near_miss_values()]
        return [*misses, value.List(self.base._some_edge_values()[:1] * 2), value.Null()]

    def _type_marker(self) -> type | None:
        return None if self.nothing is ABSENT else type(self.nothing)
