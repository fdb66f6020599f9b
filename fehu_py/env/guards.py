"""The guards on actions and observations, and the words in which they name their environment."""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from fehu_py._core.errors import (
    BoxBoundError,
    ElementError,
    FehuError,
    ObservationError,
    Path,
    format_problem,
)
from fehu_py._core.numbers import COPY, PASS, SNAP
from fehu_py._core.rng import env_stream
from fehu_py.spaces.base import (
    Space,
    planned,
    validate,
)
from fehu_py.spaces.compiler import validator
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, OutOfBounds, overshoots

T = TypeVar("T")


class BoundsWarning(UserWarning):
    """An observation has left its bounds, and `out_of_bounds="warn"` has let it pass."""


@planned
def action_guard(space: Space[T]) -> Callable[[Any], T]:
    """Return what gives a checked copy of an action. Rounding past a bound is forgiven."""
    return validator(space, SNAP)


@planned
def member_copier(space: Space[T]) -> Callable[[Any], T]:
    """Return what gives a checked copy of an observation that is within its bounds."""
    return validator(space, COPY)


def warn_of_bounds(space: Space[Any], x: object, env: object, warned: set[Path]) -> None:
    """Warn of the numbers in an observation, or in a batch, that are past their bounds.

    Each leaf gets one `BoundsWarning`, and is then in `warned`.
    """
    if env_stream.get() is not None:  # An outer environment is running, and it will warn.
        return
    for path, leaf, reason in overshoots(space, x):
        if leaf not in warned:
            warned.add(leaf)
            message = (
                f"{format_problem(path, reason)} (in an observation from {env!r}; it passes "
                'unchanged, as will later ones, and out_of_bounds="clip" would move them)'
            )
            warnings.warn(message, BoundsWarning, stacklevel=_callers_level())


def guarded_observation(
    space: Space[T], x: object, out_of_bounds: OutOfBounds, warned: set[Path] | None, env: object
) -> T:
    """Return a checked copy of an observation from `env`. Raises `ObservationError`.

    With a batched space, `x` is a batch. If `warned` is None, "warn" lets numbers pass in silence.
    """
    try:
        if out_of_bounds != "warn" or warned is None:
            return validate(space, x, GUARD_POLICIES[out_of_bounds])
        with contextlib.suppress(BoxBoundError):
            return validate(space, x, COPY)
        observation = validate(space, x, PASS)
    except ElementError as error:
        raise in_observation(error, env) from None
    warn_of_bounds(space, observation, env, warned)
    return observation


def in_observation(error: ElementError, env: object) -> FehuError:
    """Say in an error whose observation it is about."""
    advice = ""
    if isinstance(error, BoxBoundError):
        advice = '; out_of_bounds="warn" lets such a number pass, and "clip" moves it to the bound'
    return error.explained(f" (in an observation from {env!r}{advice})", kind=ObservationError)


def in_action(error: ElementError, env: object, advice: str = "") -> ElementError:
    """Say in an error whose action it is about."""
    return ElementError(f"{error.reason} (in an action for {env!r}{advice})", error.path)


def clipping_advice(space: Space[Any], error: ElementError) -> str:
    """Name the wrapper that would clip a refused action of `space`, if there is one."""
    leaves = leaves_of(space)
    for path, leaf in zip(leaves.paths, leaves.spaces, strict=True):
        if isinstance(error, BoxBoundError) and error.path[: len(path)] == path:
            if isinstance(numbers := underlying(leaf), Numbers):
                at = "" if numbers.dtype.kind == "f" or not path else f", with at={path!r},"
                return f"; the ClipAction wrapper{at} clips such actions"
    return ""


def in_step(error: ElementError, env: object) -> FehuError:
    """Say in an error whose reward, flag or info it is about."""
    return error.explained(f" (in a step from {env!r})", kind=ElementError)


def _callers_level() -> int:
    """Return the `stacklevel` at which a warning points at the line that called this library."""
    level, frame = 0, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fehu_py."):
        level, frame = level + 1, frame.f_back
    return level
