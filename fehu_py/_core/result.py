"""`Result`: a value, or the place and the reason that there is none."""

from typing import TYPE_CHECKING, Generic, NoReturn, TypeAlias, TypeVar, final

import attrs

from fehu_py._core.errors import ArgumentTypeError, ElementError, FehuError, Path, format_problem

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class _HasNoTruth:
    __slots__ = ()

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError(
            "a Result is neither true nor false: match on Ok and Err, or call unwrap()"
        )


@final
@attrs.frozen
class Ok(_HasNoTruth, Generic[T_co]):
    """A success, holding `value`."""

    value: T_co

    if not TYPE_CHECKING:

        def __init__(self, value):
            _set_value(self, value)

    def unwrap(self) -> T_co:
        """Return the value."""
        return self.value


# The slot's own setter takes two thirds of the time of the `__init__` that attrs would write.
_set_value = vars(Ok)["value"].__set__


@final
@attrs.frozen
class Err(_HasNoTruth):
    """A refusal: `path` leads to the place, and `reason` says what is wrong there.

    >>> print(Err(("goal", "pos", 1), "5.0 is above the upper bound 1.0"))
    goal.pos[1]: 5.0 is above the upper bound 1.0
    """

    path: Path
    reason: str

    @classmethod
    def of(cls, error: FehuError) -> "Err":
        """Make the refusal that says the same as `error`."""
        return cls(error.path, error.reason)

    def unwrap(self) -> NoReturn:
        """Raise this refusal as an `ElementError`."""
        raise ElementError(self.reason, self.path)

    def __str__(self) -> str:
        return format_problem(self.path, self.reason)


Result: TypeAlias = Ok[T] | Err
