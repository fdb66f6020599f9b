"""`Optional`: None, or an element of another space."""

from __future__ import annotations

from typing import Any, TypeVar

from fehu_py import value
from fehu_py._core.errors import ArgumentError
from fehu_py._core.numbers import Policy
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.compiler import compiled_contains
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec import OptionalSpec
from fehu_py.value import Value

T = TypeVar("T")

# The branch of None: a space with one member, which takes no room in any layout.
_NOTHING = Tuple()


class Optional(Sum[T | None, OptionalSpec], is_kind=True):
    """None, or an element of `base`. `sample` gives None half of the time.

    A mask is a pair, for None and for the base, in which False forbids that side.

    Args:
        base: The space of the other elements. It must not hold None itself.

    >>> from fehu_py import Int
    >>> list(Optional(Int(1, 2)).elements())
    [None, 1, 2]
    """

    __slots__ = ("_base",)

    is_optional = True
    contains = compiled_contains

    def __init__(self, base: Space[T]) -> None:
        if space_argument("base", base).contains(None):
            raise ArgumentError(f"{base!r} holds None already, so use it as it is")
        super().__init__(OptionalSpec(base._spec), [base])

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._base: Space[T] = self._subspaces[0]
        self.branches, self._labels, self.branch_paths = (_NOTHING, self._base), None, ((), ())

    @property
    def base(self) -> Space[T]:
        """The space of the elements that are not None."""
        return self._base

    def choose(self, x: Any, policy: Policy) -> tuple[int, Any]:
        """Return the index of the branch of `x` under `policy`, and its unchecked item there."""
        return (0, ()) if x is None else (1, x)

    def wrap(self, index: int, item: T) -> T | None:
        """Make the element that is `item` in the branch `index`."""
        return item if index else None

    def _choose_value(self, v: Value) -> tuple[int, Value]:
        return (0, value.List()) if type(v) is value.Null else (1, v)

    def _wrap_value(self, index: int, item: Value) -> Value:
        return item if index else value.Null()

    def _near_miss_values(self) -> list[Value]:
        misses = [miss for miss in self._base._near_miss_values() if miss != value.Null()]
        return misses or [value.Bool(False)]  # A base with no other miss is no Bool.

    def _element_classes(self) -> set[type]:
        return {type(None), *self._base._element_classes()}
