"""Wrappers that map one value of each step: the observation, the action or the reward."""

import functools
import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fehu_py._core.arguments import function_argument
from fehu_py.env.base import Act, Env, Info, Obs, Step, Wrapper, env_argument, step_of
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.box import Box
from fehu_py.transforms import flatten, flatten_space
from fehu_py.wrappers.needs import box_of, unsuitable

Inner = TypeVar("Inner")
Scalar = TypeVar("Scalar", bound=np.generic)


class MapObservation(Wrapper[Obs, Act, Inner, Act], Generic[Obs, Act, Inner]):
    """Gives `f(observation)`, which must be a member of `space`."""

    def __init__(self, env: Env[Inner, Act], space: Space[Obs], f: Callable[[Inner], Obs]) -> None:
        super().__init__(env, observation_space=space_argument("space", space))
        self._f = function_argument("f", f)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._f(observation), info

    def _step(self, action: Act) -> Step[Obs]:
        observation, reward, terminated, truncated, info = self._unguarded_inner_step(action)
        mapped = self._f(self.env._checked_observation(observation))
        return step_of((mapped, reward, terminated, truncated, info))


class MapAction(Wrapper[Obs, Act, Obs, Inner], Generic[Obs, Act, Inner]):
    """Takes members of `space`, and gives `f(action)` to the inner environment."""

    def __init__(self, env: Env[Obs, Inner], space: Space[Act], f: Callable[[Act], Inner]) -> None:
        super().__init__(env, action_space=space_argument("space", space))
        self._f = function_argument("f", f)

    def _step(self, action: Act) -> Step[Obs]:
        return self.env._unguarded_step(self.env._checked_action(self._f(action)))


class MapReward(Wrapper[Obs, Act]):
    """Gives `f(reward)`."""

    def __init__(
        self, env: Env[Obs, Act], f: Callable[[float], float | np.floating[Any] | np.integer[Any]]
    ) -> None:
        super().__init__(env)
        self._f = function_argument("f", f)

    def _step(self, action: Act) -> Step[Obs]:
        observation, reward, terminated, truncated, info = self._unguarded_inner_step(action)
        mapped = self._f(reward)
        if type(mapped) is float:
            return step_of((observation, mapped, terminated, truncated, info))
        return Step(observation, mapped, terminated, truncated, info)


class ClipAction(Wrapper[Obs, NDArray[Scalar]], Generic[Obs, Scalar]):
    """Moves each number of an action into the inner Box. Its own Box has infinite bounds.

    NaN is still refused, as it has no nearest member.
    """

    action_space: Box[Scalar]

    def __init__(self, env: Env[Obs, NDArray[Scalar]]) -> None:
        box = box_of(self, env, "action_space")
        super().__init__(env, action_space=Box(-np.inf, np.inf, box.shape, box.dtype))

    def _step(self, action: NDArray[Scalar]) -> Step[Obs]:
        # The guard has refused NaN, so what the inner Box clamps needs no second check.
        box: Any = self.env.action_space
        return self.env._unguarded_step(box._clamp(action))


class ClipObservation(MapObservation[NDArray[Scalar], Act, NDArray[Scalar]], Generic[Scalar, Act]):
    """Moves each number of a Box observation between `low` and `high`.

    Its space is the part of the inner Box that lies between them.
    """

    observation_space: Box[Scalar]

    def __init__(self, env: Env[NDArray[Scalar], Act], low: ArrayLike, high: ArrayLike) -> None:
        box = box_of(self, env)
        limits = Box(low, high, box.shape, box.dtype)
        lowest, highest = np.maximum(box.low, limits.low), np.minimum(box.high, limits.high)
        if np.any(lowest > highest):
            raise unsuitable(self, f"a Box that overlaps {limits!r}", env, "observation_space")
        space = Box(lowest, highest, box.shape, box.dtype)
        super().__init__(env, space, space._clamp)


class ClipReward(MapReward[Obs, Act]):
    """Gives the sign of each reward: -1.0, 0.0 or 1.0."""

    def __init__(self, env: Env[Obs, Act]) -> None:
        super().__init__(env, _sign)


class FlattenObservation(MapObservation[NDArray[Any], Act, Inner], Generic[Act, Inner]):
    """Gives each observation as the one vector that `flatten` makes of it."""

    observation_space: Box

    def __init__(self, env: Env[Inner, Act]) -> None:
        space = env_argument("env", env).observation_space
        super().__init__(env, flatten_space(space), functools.partial(flatten, space))


def _sign(reward: float) -> float:
    # NaN stays NaN, so that a fault in the environment is not passed off as no reward.
    return 1.0 if reward > 0 else -1.0 if reward < 0 else 0.0 if reward == 0 else math.nan
