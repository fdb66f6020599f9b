"""`Derived`: the base class of a user's own space."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import (
    ElementError,
    Err,
    Ok,
    UnsupportedSpaceError,
    describe_exception,
    printable,
)
from fehu_py._core.numbers import MEMBER, PASS, DType, Policy, Shape
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import Draw, Space, builtin_of, space_argument
from fehu_py.spaces.numeric.sampling import accepting_sampler, draw_accepted
from fehu_py.value import Value

T = TypeVar("T")
B = TypeVar("B")


class Derived(Space[T], Generic[T, B], ABC, is_kind=True):
    """A space of `T` that stands on a space of `B`. Every operation then works on it.

    Call `super().__init__(base)`, and define `_to_base` and `_from_base`. Specs, batches and
    the Gymnasium bridge show the base. Two are equal if their classes, bases and attributes are.

    Args:
        base: The space that holds the converted elements.
        partial: Whether some elements of `base` stand for no member. Then `sample` draws until
            one does, and enumeration and `clip` raise. By default a space is partial if it
            overrides `_sample(rng)`; pass False if it does that only to be faster.

    >>> from fehu_py import Discrete
    >>> class Switch(Derived[str, int]):
    ...     def __init__(self) -> None:
    ...         super().__init__(Discrete(2))
    ...     def _to_base(self, x: str) -> int:
    ...         return ["off", "on"].index(x)
    ...     def _from_base(self, b: int) -> str:
    ...         return ["off", "on"][b]
    >>> list(Switch().elements()), "dim" in Switch()
    (['off', 'on'], False)
    """

    # Mangled, so that they cannot collide with an attribute of the subclass.
    __slots__ = ("__base", "__partial")

    _arguments: ClassVar[dict[str, Any]] = {"_Derived__partial": None}

    def __init__(self, base: Space[B], *, partial: bool | None = None) -> None:
        self.__partial = None if partial is None else bool_argument("partial", partial)
        super().__init__(space_argument("base", base)._spec, [base])

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self.__base: Space[B] = self._subspaces[0]

    @cached_property
    def _is_partial(self) -> bool:
        overrides_sample = type(self)._sample is not Derived._sample
        return self.__base._is_partial or (
            overrides_sample if self.__partial is None else self.__partial
        )

    @abstractmethod
    def _to_base(self, x: T) -> B:
        """Convert an element. Raise `ValueError` or `TypeError` if `x` is no member."""

    @abstractmethod
    def _from_base(self, b: B) -> T:
        """Invert `_to_base`. Raise `ValueError` or `TypeError` if `b` stands for no member."""

    @property
    def base(self) -> Space[B]:
        """The space that this one stands on."""
        return self.__base

    @property
    def shape(self) -> Shape | None:
        """The base's shape."""
        return self.__base.shape

    @property
    def dtype(self) -> DType | None:
        """The base's dtype."""
        return self.__base.dtype

    def __repr__(self) -> str:
        return f"{printable(type(self).__name__)}({self.__base!r})"

    @property
    def _underlying(self) -> Space[Any]:
        return self.__base._underlying

    @cached_property
    def _builtin_space(self) -> Space[Any]:
        return builtin_of(self.__base)

    def _validate(self, x: Any, policy: Policy) -> T:
        b = self.__base._validate(to_base(self, x), policy)
        # A guard may have moved `b` onto a bound that stands for no member.
        return from_base(self, b, is_new=self._is_partial and policy != MEMBER)

    def _sample(self, rng: Generator) -> T:
        """Draw a member from `rng`. Override this to draw faster, or from part of the base."""
        if self._is_partial:
            return draw_accepted(lambda rng: from_base(self, self.__base._sample(rng)), rng)
        try:
            return from_base(self, self.__base._sample(rng))
        except ElementError as error:
            raise self.__not_whole(error) from error

    def __not_whole(self, refusal: object) -> UnsupportedSpaceError:
        return UnsupportedSpaceError(
            f"{self!r} refuses an element of its base ({refusal}): "
            "say so with super().__init__(base, partial=True)"
        )

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        draw_base = self.__base._masked(mask, weighted)

        def draw(rng: Generator) -> T:
            return from_base(self, draw_base(rng))

        return accepting_sampler(draw) if self._is_partial else draw

    def _pack(self, x: T) -> Value:
        return self.__base._pack(self.__in_base(x))

    def __in_base(self, x: T) -> B:
        """Convert a member, into the base's declared type."""
        return self.__base._validate(to_base(self, x), PASS)

    def _unpack(self, v: Value) -> T:
        return from_base(self, self.__base._unpack(v))

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [v for v in self.__base._edge_values(thorough) if isinstance(self.unpack(v), Ok)]

    def _near_miss_values(self) -> list[Value]:
        return self.__base._near_miss_values()

    def __require_whole_base(self, operation: str) -> None:
        if self._is_partial:
            raise UnsupportedSpaceError(
                f"{self!r} accepts only part of its base, so it has no {operation}"
            )

    def _nearest(self, x: Any) -> T:
        self.__require_whole_base("clip")
        return from_base(self, self.__base._nearest(to_base(self, x)))

    @cached_property
    def _member_count(self) -> int | None:
        self.__require_whole_base("enumeration")
        if (count := self.__base.cardinality()) is not None:
            # The count would be wrong for a space that forgot to say that it is partial.
            for verdict in map(self.unpack, self.__base.boundary_values(thorough=True)):
                if isinstance(verdict, Err):
                    raise self.__not_whole(verdict)
        return count

    def _member_index(self, x: T) -> int:
        return self.__base._member_index(self.__in_base(x))

    def _member_at(self, i: int) -> T:
        return from_base(self, self.__base._member_at(i))

    def _type_marker(self) -> type:
        return type(self)

    def _element_classes(self) -> set[type]:
        edges = [self._unpack(v) for v in self._edge_values(False)]
        return {type(x) for x in edges or [self._sample(make_rng(0))]}


# Either of the user's conversions may be the one that refuses, so each of these can try both.


def to_base(space: Derived[T, B], x: T) -> B:
    """Convert an element to its base's."""
    return _converted(space, space._to_base, x)


def to_sent_base(space: Derived[T, B], policy: Policy, x: T) -> B:
    """As `to_base`, for an element that must come back. The result shares nothing with it."""
    b = to_base(space, x)
    if space._is_partial:
        _converted(space, space._from_base, space.base._validate(b, PASS))
    if space.base._is_builtin:
        return _own_copy(b)  # type: ignore[no-any-return]
    return space.base._validate(b, policy._replace(copy=True))  # Only the space can copy a record.


def _own_copy(b: Any) -> Any:
    """Copy arrays and their containers, which `_to_base` may fill again before they are written."""
    if type(b) is dict:
        return {key: _own_copy(part) for key, part in b.items()}
    if type(b) in (tuple, list):
        return type(b)(map(_own_copy, b))
    return b.copy() if type(b) is np.ndarray else b


def from_base(space: Derived[T, B], b: B, is_new: bool = True) -> T:
    """Invert `to_base`. `is_new` says that `b` is not what that gave."""
    x = _converted(space, space._from_base, b)
    if is_new:
        _converted(space, space._to_base, x)
    return x


def _converted(space: Space[Any], conversion: Callable[[Any], T], x: object) -> T:
    try:
        return conversion(x)
    except ElementError:
        raise
    except Exception as error:  # Any object may be offered, so any error means no member.
        name = printable(type(space).__name__)
        raise ElementError(f"{name} refused it: {describe_exception(error)}") from error
