"""`Derived`: the base class of a user's own space."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import attrs
from numpy.random import Generator

from fehu_py._core.arguments import bool_argument
from fehu_py._core.caching import cached_property
from fehu_py._core.errors import ElementError, UnsupportedSpaceError, describe_exception, printable
from fehu_py._core.numbers import PASS, DType, Rule, Shape
from fehu_py._core.result import Err, Ok
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import Draw, Space, space_argument
from fehu_py.spaces.numeric.masks import accepting_sampler, draw_accepted
from fehu_py.spaces.view import Conversion, View
from fehu_py.value import Value

T = TypeVar("T")
B = TypeVar("B")


class Derived(Space[T], Generic[T, B], ABC):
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

    def __convert(self, conversion: Callable[[Any], Any], x: object) -> Any:
        try:
            return conversion(x)
        except ElementError:
            raise
        except Exception as error:  # Any object may be offered, so any error means no member.
            name = printable(type(self).__name__)
            raise ElementError(f"{name} refused it: {describe_exception(error)}") from error

    # Either conversion may be the one that refuses, so the way up and the way down try both.

    def __up(self, b: B) -> T:
        x: T = self.__convert(self._from_base, b)
        self.__convert(self._to_base, x)
        return x

    def __down(self, x: T) -> B:
        b: B = self.__convert(self._to_base, x)
        if self._is_partial:
            self.__convert(self._from_base, self.__base._admit(b, PASS))
        return b

    def _make_view(self) -> View:
        view, down, up = self.__base._view, self.__down, self.__up
        if (inner := view.conversion) is None:
            return attrs.evolve(view, conversion=Conversion(down, up))
        both = Conversion(lambda x: inner.down(down(x)), lambda b: up(inner.up(b)))
        return attrs.evolve(view, conversion=both)

    def _admit(self, x: Any, rule: Rule) -> T:
        b = self.__base._admit(self.__convert(self._to_base, x), rule)
        # A guard may have moved `b` onto a bound that stands for no member.
        if self._is_partial and rule.copies:
            return self.__up(b)
        element: T = self.__convert(self._from_base, b)
        return element

    def _sample(self, rng: Generator) -> T:
        """Draw a member from `rng`. Override this to draw faster, or from part of the base."""
        if self._is_partial:
            return draw_accepted(lambda rng: self.__up(self.__base._sample(rng)), rng)
        try:
            return self.__up(self.__base._sample(rng))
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
            return self.__up(draw_base(rng))

        return accepting_sampler(draw) if self._is_partial else draw

    def _pack(self, x: T) -> Value:
        return self.__base._pack(self.__in_base(x))

    def __in_base(self, x: T) -> B:
        """Convert a member, into the base's declared type."""
        return self.__base._admit(self.__convert(self._to_base, x), PASS)

    def _unpack(self, v: Value) -> T:
        return self.__up(self.__base._unpack(v))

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
        return self.__up(self.__base._nearest(self.__convert(self._to_base, x)))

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
        return self.__up(self.__base._member_at(i))

    def _type_marker(self) -> type:
        return type(self)

    def _element_classes(self) -> set[type]:
        edges = [self._unpack(v) for v in self._edge_values(False)]
        return {type(x) for x in edges or [self._sample(make_rng(0))]}
