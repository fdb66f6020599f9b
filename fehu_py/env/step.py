"""`Step`, and the checks on a reward, a flag and an info."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, Self, TypeAlias, TypeVar, final

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, Path, describe
from fehu_py._core.numbers import CAST, COMMON_NUMPY_NUMBERS, Array, first_index, to_array

Info: TypeAlias = dict[str, Any]

Obs_co = TypeVar("Obs_co", covariant=True)

_new_tuple = tuple.__new__


class StepFieldError(ElementError):
    """A reward, a flag or an info is not of its kind. The environment adds its name to this."""


@final
class Step(tuple[Obs_co, float, bool, bool, Info], Generic[Obs_co]):
    """What one step gives. It unpacks like Gymnasium's five values, and keeps their types.

    NumPy scalars are converted, and `info` is copied, so each step has its own.

    Args:
        observation: What the agent sees next.
        reward: One number.
        terminated: Whether the task itself has ended.
        truncated: Whether the episode was cut short from outside, as by a time limit.
        info: Anything else that the environment reports.

    >>> observation, reward, terminated, truncated, info = Step(3, reward=np.float32(1))
    >>> reward, terminated, info
    (1.0, False, {})
    """

    __slots__ = ()
    __match_args__ = ("observation", "reward", "terminated", "truncated", "info")

    def __new__(
        cls,
        observation: Obs_co,
        reward: float | np.floating[Any] | np.integer[Any] = 0.0,
        terminated: bool | np.bool_ = False,
        truncated: bool | np.bool_ = False,
        info: Mapping[str, Any] | None = None,
    ) -> Self:
        """Convert the fields. Raises `ElementError` on one that is not of its kind."""
        if type(reward) is not float:
            reward = _as_reward(reward)
        if type(terminated) is not bool:
            terminated = checked_flag("terminated", terminated)
        if type(truncated) is not bool:
            truncated = checked_flag("truncated", truncated)
        own = {} if info is None else info.copy() if type(info) is dict else _own_info(info)
        return _new_tuple(cls, (observation, reward, terminated, truncated, own))

    @property
    def observation(self) -> Obs_co:
        """What the agent sees next."""
        return self[0]

    @property
    def reward(self) -> float:
        """The reward for this step."""
        return self[1]

    @property
    def terminated(self) -> bool:
        """Whether the task itself has ended."""
        return self[2]

    @property
    def truncated(self) -> bool:
        """Whether the episode was cut short from outside, as by a time limit."""
        return self[3]

    @property
    def info(self) -> Info:
        """Anything else that the environment reports."""
        return self[4]

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = zip(self.__match_args__, self, strict=True)
        return f"Step({', '.join(f'{name}={item!r}' for name, item in fields)})"


# Makes a Step, in a third of the time, of five fields that are in their types already.
step_of: Callable[[tuple[Any, float, bool, bool, Info]], Step[Any]] = partial(_new_tuple, Step)


def checked_reward(x: object) -> float:
    """Return a reward as a float. Raises `ElementError` on NaN, or on what is not one number."""
    reward = _as_reward(x)
    if reward != reward:
        raise nan_reward()
    return reward


def nan_reward(row: Path = ()) -> ElementError:
    """Make the error for a reward that is NaN, in this row of a batch."""
    return StepFieldError("NaN is no reward: it would spoil every return", (*row, "reward"))


def refuse_nan_rewards(rewards: Array) -> None:
    """Raise for the first row of a batch of rewards that is NaN."""
    if (is_nan := np.isnan(rewards)).any():
        raise nan_reward(first_index(is_nan))


def checked_flag(name: str, x: object) -> bool:
    """Return the flag `name` as a bool. Raises `ElementError` on anything but a truth value."""
    try:
        return bool(x if type(x) is np.bool_ else to_array(x, DTYPES["bool"], (), CAST))
    except ElementError:
        raise StepFieldError(f"expected True or False, got {describe(x)}", (name,)) from None


def _as_reward(x: Any) -> float:
    # These need no array, unless an int is too large for a float.
    if type(x) in COMMON_NUMPY_NUMBERS or (type(x) is int and x.bit_length() <= 64):
        return float(x)
    try:
        return float(to_array(x, DTYPES["float64"], (), CAST))
    except ElementError as error:
        reason = error.reason
    if isinstance(x, Mapping):
        reason += "; a reward has no parts: give their sum, and the parts in the info"
    elif isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0:
        reason += "; vector rewards are not supported: give one number, and the parts in the info"
    raise StepFieldError(reason, ("reward",))


def _own_info(info: object) -> Info:
    if not isinstance(info, Mapping):
        raise StepFieldError(f"expected a dict, got {describe(info)}", ("info",))
    return dict(info)
