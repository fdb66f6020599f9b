"""How failure is reported: the exceptions, `Result`, and the words for a place and an object."""

import contextlib
import enum
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeAlias, TypeVar, final

import attrs
import numpy as np

Path: TypeAlias = tuple[str | int, ...]

R = TypeVar("R")

_LONGEST_QUOTE = 60
# The punctuation after a URL in a sentence is no part of its token.
_TOKEN_IN_URL = re.compile(r"(?<=token=)[^\s&]*[^\s&,:']")


class FehuError(Exception):
    """The base of every exception that this library raises.

    `reason` says what is wrong, and `path` holds the keys and indices that lead to it.
    """

    def __init__(self, reason: str, path: Path = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return format_problem(self.path, self.reason)

    def under(self, *steps: str | int) -> Self:
        """Put `steps` in front of the path, and return this error."""
        self.path = steps + self.path
        return self

    def explained(
        self, after: str = "", *, before: str = "", kind: "type[FehuError] | None" = None
    ) -> "FehuError":
        """Return an error with this path, whose reason has more words.

        Args:
            after: What follows the reason, such as " (in episode 3)" or "; pass infos=False".
            before: What goes in front of it.
            kind: The class of the new error, if not this one's.
        """
        return (kind or type(self))(before + self.reason + after, self.path)


class ArgumentError(FehuError, ValueError):
    """An argument has the right type and a wrong value."""


class ArgumentTypeError(FehuError, TypeError):
    """An argument has the wrong type."""


class ElementError(FehuError, ValueError):
    """Data does not fit the space or the format that it was given to."""

    # True if a guard refused an action before anything had stepped, so a recording can go on.
    changed_nothing = False


class BoxBoundError(ElementError):
    """A number lies past a bound of a Box or a scalar, so `clip` would correct it."""


class ObservationError(ElementError):
    """An environment gave an observation outside its space: its own fault, not its caller's."""


class EmptyMaskError(ArgumentError):
    """A mask or a set of probabilities allows no element at all."""


class UnsupportedSpaceError(FehuError, ValueError, TypeError):
    """The operation has no meaning for this space, or for the part of it at `path`."""


class StateError(FehuError, RuntimeError):
    """The call came at the wrong time, such as a step before a reset."""


class IllegalAction(FehuError, ValueError):
    """Raise this in `_step` to refuse a move that the rules forbid, before anything has changed.

    The episode goes on, and so does its recording. Any other exception cuts a recording off.
    """


class MissingExtraError(FehuError, ModuleNotFoundError):  # type: ignore[misc]  # both have a `path`
    """An optional dependency is not installed."""


def located(steps: Sequence[str | int | Path], results: Iterable[R]) -> list[R]:
    """Collect lazy `results`. An error in one gains the matching step or path in front."""
    done: list[R] = []
    try:
        done.extend(results)  # It keeps what it had taken when `results` raises.
    except FehuError as error:
        step = steps[len(done)]
        error.under(*step if isinstance(step, tuple) else [step])
        raise
    return done


def call_at(path: Path, function: Callable[..., R], *arguments: object) -> R:
    """Call a function on the part at `path`, which goes in front of an error's own."""
    try:
        return function(*arguments)
    except FehuError as error:
        error.under(*path)
        raise


def each_item(function: Callable[[Any], R], items: Collection[Any]) -> list[R]:
    """Call `function` on each item. An error gains that item's position in its path."""
    return located(range(len(items)), map(function, items))


@contextlib.contextmanager
def under(*steps: str | int) -> Iterator[None]:
    """Put `steps` in front of the path of an error. A hot path calls `FehuError.under` itself."""
    try:
        yield
    except FehuError as error:
        error.under(*steps)
        raise


@contextlib.contextmanager
def explaining(
    after: str = "", *, before: str = "", kind: type[FehuError] | None = None
) -> Iterator[None]:
    """Add words to an error, as `FehuError.explained` does. A hot path calls that itself."""
    try:
        yield
    except FehuError as error:
        raise error.explained(after, before=before, kind=kind) from None


def key_step(key: object) -> str | int:
    """Return the step of a path that leads to a Map's entry, whatever object its key is."""
    if isinstance(key, enum.Enum):
        return str(key.name)
    return key if isinstance(key, str | int) else printable(str(key)[:_LONGEST_QUOTE])


def bad_key(error: FehuError) -> FehuError:
    """Blame the key of a Map's entry. That is never a `BoxBoundError`, which advises clipping."""
    return error.explained(before="the key: ", kind=ElementError)


def repeated_key() -> ElementError:
    """Refuse an entry of a Map that would overwrite another."""
    return ElementError("this key is repeated: give each key once")


def format_path(path: Path) -> str:
    """Spell a path as in `goal.pos[1]`. A key that is not a plain name is quoted."""
    spelled = (f".{step}" if _is_plain_name(step) else f"[{describe(step)}]" for step in path)
    return "".join(spelled).removeprefix(".")


def format_problem(path: Path, reason: str) -> str:
    """Join a place and what is wrong there."""
    return f"{format_path(path)}: {reason}" if path else reason


def describe(x: object) -> str:
    """Name an object in a few printable characters, without its `repr`. This never raises."""
    try:
        return _describe(x)
    except Exception:  # A mock or a proxy may claim a class that it cannot live up to.
        return "an object that cannot be inspected"


def _describe(x: object) -> str:
    if x is None or type(x) in (bool, float):
        return repr(x)
    if type(x) is int:
        return repr(x) if x.bit_length() <= 128 else f"an integer of {x.bit_length()} bits"
    if isinstance(x, str):
        return str.__repr__(without_tokens(x[:_LONGEST_QUOTE])) + (
            "..." if len(x) > _LONGEST_QUOTE else ""
        )
    if isinstance(x, np.number | np.bool_):
        return str(x)
    if isinstance(x, np.ndarray):
        return f"an array of {x.dtype.name} with shape {x.shape}"
    if type(x) in (list, tuple):
        return f"a {type(x).__name__} of length {len(x)}"  # type: ignore[arg-type]
    if isinstance(x, type):
        return f"the class {printable(x.__name__)}"
    return f"an object of type {printable(type(x).__name__)}"


def describe_exception(error: BaseException) -> str:
    """Name an exception from someone else's code, on one short line."""
    try:
        return printable(f"{type(error).__name__}: {error}"[:300])
    except Exception:
        return describe(error)


def unreadable(x: object, error: Exception) -> FehuError:
    """Return why `x` was refused. A foreign object's own code may raise anything."""
    if isinstance(error, FehuError):
        return error
    return ElementError(f"reading {describe(x)} raised {describe_exception(error)}")


def without_tokens(text: str) -> str:
    """Hide the token of each server's URL, which may have been passed in the wrong place."""
    return _TOKEN_IN_URL.sub("...", text)


def printable(text: str) -> str:
    """Escape control characters, so that users' text stays text on a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _is_plain_name(step: str | int) -> bool:
    return (
        isinstance(step, str)
        and len(step) <= _LONGEST_QUOTE
        and step.isidentifier()
        and step.isprintable()
    )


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
            set_ok_value(self, value)

    def unwrap(self) -> T_co:
        """Return the value."""
        return self.value


# The slot's own setter takes two thirds of the time of the `__init__` that attrs would write.
set_ok_value = vars(Ok)["value"].__set__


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
