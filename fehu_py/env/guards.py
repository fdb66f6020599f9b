"""The guard on observations, and the words in which every guard names its environment."""

from typing import Any, Literal, TypeAlias, TypeVar

from fehu_py._core.errors import BoxBoundError, ElementError, ObservationError
from fehu_py._core.numbers import CAST
from fehu_py.spaces.base import Space

T = TypeVar("T")
OutOfBounds: TypeAlias = Literal["raise", "warn", "clip"]


class BoundsWarning(UserWarning):
    """An observation has left its bounds, and `out_of_bounds="warn"` has let it pass."""


class BoundsWarner:
    """Gives one `BoundsWarning` for each leaf of an environment's observations."""

    def warn(self, space: Space[Any], x: object, env: object) -> None:
        """Warn of each leaf of `x` that is past a bound for the first time."""


def guarded_observation(
    space: Space[T], x: object, out_of_bounds: OutOfBounds, warner: BoundsWarner | None, env: object
) -> T:
    """Return a checked copy of an observation from `env`. Raises `ObservationError`."""
    try:
        return space._admit(x, CAST)
    except ElementError as error:
        raise in_observation(error, env) from None


def in_observation(error: ElementError, env: object = None) -> ObservationError:
    """Say in an error whose observation it is about."""
    source = "" if env is None else f" from {env!r}"
    advice = ""
    if isinstance(error, BoxBoundError):
        advice = '; out_of_bounds="warn" lets such a number pass, and "clip" moves it to the bound'
    return ObservationError(f"{error.reason} (in an observation{source}{advice})", error.path)


def in_action(error: ElementError, env: object, advice: str = "") -> ElementError:
    """Say in an error whose action it is about."""
    return ElementError(f"{error.reason} (in an action for {env!r}{advice})", error.path)


def in_step(error: ElementError, env: object) -> ElementError:
    """Say in an error whose reward, flag or info it is about."""
    return ElementError(f"{error.reason} (in a step from {env!r})", error.path)
