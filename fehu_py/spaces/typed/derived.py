"""`Derived`: the base class of a user's own space."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from numpy.random import Generator

from fehu_py._core.errors import ElementError, UnsupportedSpaceError, describe_exception, printable
from fehu_py._core.numbers import DType, Rule, Shape
from fehu_py._core.result import Ok
from fehu_py.spaces.base import Draw, Space, space_argument
from fehu_py.spaces.numeric.masks import accepting_sampler
from fehu_py.value import Value

T = TypeVar("T")
B = TypeVar("B")


class Derived(Space[T], Generic[T, B], ABC):
    """A space of `T` that stands on a space of `B`. Every operation then works on it.

    Call `super().__init__(base)`, and define `_to_base` and `_from_base`. Specs, batches and
    the Gymnasium bridge show the base. A space that accepts only part of its base also
    overrides `_sample(rng)`: its edge values are then filtered, and enumeration and `clip` raise.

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

    def __init__(self, base: Space[B]) -> None:
        # Mangled, so that it cannot collide with an attribute of the subclass.
        self.__base = space_argument("base", base)
        super().__init__(base._spec, [base])
        self._is_builtin = False
        self._is_partial |= type(self)._sample is not Derived._sample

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

    def __wrap(self, b: B) -> T:
        x: T = self.__convert(self._from_base, b)
        if self._is_partial:
            self.__convert(self._to_base, x)  # Either conversion may be the one that refuses.
        return x

    def _admit(self, x: Any, rule: Rule) -> T:
        b = self.__base._admit(self.__convert(self._to_base, x), rule)
        element: T = self.__convert(self._from_base, b)
        return element

    def _sample(self, rng: Generator) -> T:
        """Draw a member from `rng`. Override this if only part of the base is accepted."""
        return self.__wrap(self.__base._sample(rng))

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        draw_base = self.__base._masked(mask, weighted)

        def draw(rng: Generator) -> T:
            return self.__wrap(draw_base(rng))

        return accepting_sampler(draw) if self._is_partial else draw

    def _pack(self, x: T) -> Value:
        return self.__base._pack(self.__in_base(x))

    def __in_base(self, x: T) -> B:
        """Convert a member, into the base's declared type."""
        return self.__base.check(self.__convert(self._to_base, x), cast=True).unwrap()

    def _unpack(self, v: Value) -> T:
        return self.__wrap(self.__base._unpack(v))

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
        return self.__wrap(self.__base._nearest(self.__convert(self._to_base, x)))

    def _count_members(self) -> int | None:
        self.__require_whole_base("enumeration")
        return self.__base.cardinality()

    def _member_index(self, x: T) -> int:
        return self.__base._member_index(self.__in_base(x))

    def _member_at(self, i: int) -> T:
        return self.__wrap(self.__base._member_at(i))

    def _type_key(self) -> Hashable:
        return type(self), self.__base._type_key()

    def _over(self, subspaces: list[Space[Any]]) -> Space[Any]:
        return subspaces[0]

    def _to_builtin(self, x: Any) -> Any:
        return self.__base._to_builtin(self.__convert(self._to_base, x))

    def _from_builtin(self, x: Any) -> T:
        return self.__wrap(self.__base._from_builtin(x))
