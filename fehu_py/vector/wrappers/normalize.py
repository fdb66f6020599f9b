"""Wrappers that scale observations and rewards by their running statistics."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fehu_py._core.arguments import real_argument
from fehu_py._core.errors import UnsupportedSpaceError
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.leaf_maps import At, float_leaves, with_leaves
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.scalars import Float
from fehu_py.vector.base import BaseVectorEnv, Options, Seed, vector_env_argument
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper, stepped_or_none
from fehu_py.vector.wrappers.state import (
    Normalizer,
    count_in,
    deviation,
    first_moments,
    standardized,
    widened,
)


class NormalizeObservation(VectorWrapper[Any, Act], Normalizer[Any, Act]):
    """Centres and scales each float leaf of the observations, which becomes an unbounded float32.

    The statistics count every observation that is returned. Final observations are scaled by the
    same statistics.

    Args:
        envs: The inner vector environment.
        epsilon: Added to the variance, to keep from dividing by zero.
        at: The key or path of the one part to normalise. None takes every float, and refuses a
            space with goals, or with a float inside an Optional, a Union or a Sequence. `()` takes
            the floats that it can reach, and refuses neither.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> envs = NormalizeObservation(from_gymnasium(gymnasium.make_vec("CartPole-v1", 1000)))
    >>> observations, _ = envs.reset(seed=0)
    >>> observations.std(axis=0).round(2)
    array([1., 1., 1., 1.], dtype=float32)
    """

    _runs_user_code = False

    def __init__(
        self, envs: BaseVectorEnv[Any, Act], epsilon: float = 1e-8, *, at: At = None
    ) -> None:
        space = vector_env_argument(envs).single_observation_space
        chosen = float_leaves(space, at, type(self).__name__, "the space")
        keys = {columns_of(space).paths[position][:1] for position in chosen}
        if at is None and {("achieved_goal",), ("desired_goal",)} <= keys:
            raise UnsupportedSpaceError(
                "NormalizeObservation would give achieved_goal and desired_goal each its own "
                'scale, so that they could not be compared: give at="observation", or at=() to '
                "load a state that was saved with the goals scaled"
            )
        scaled = {position: _unbounded_float32(numbers) for position, numbers in chosen.items()}
        super().__init__(envs, observation_space=with_leaves(space, scaled))
        self.epsilon = _epsilon_argument(epsilon)
        self._positions = list(chosen)
        self._moments = [
            first_moments(self._library, numbers.array_shape) for numbers in chosen.values()
        ]

    def _settings(self) -> dict[str, Any]:
        paths = columns_of(self.envs.single_observation_space).paths
        return {"parts": [list(paths[i]) for i in self._positions], "epsilon": self.epsilon}

    def _reset_inner(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        result = super()._reset_inner(seed, mask, options, keep_options)
        self._learn(result[0], mask)
        return result

    def _receive_inner(self) -> VectorStep:
        step = self.envs.receive()
        self._learn(step[0], None)
        return step

    def _learn(self, observations: Any, mask: Any) -> None:
        if not self._frozen:
            columns = columns_of(self.envs.single_observation_space).split(observations)
            for position, moments in zip(self._positions, self._moments, strict=True):
                count_in(self._library, moments, widened(self._library, columns[position]), mask)

    def _map_observations(self, observations: Any) -> Any:
        leaves = columns_of(self.envs.single_observation_space)
        columns = list(leaves.split(observations))
        for position, moments in zip(self._positions, self._moments, strict=True):
            columns[position] = standardized(
                self._library, moments, columns[position], self.epsilon
            )
        return leaves.join(columns)


class NormalizeReward(VectorWrapper[Obs, Act], Normalizer[Obs, Act]):
    """Divides rewards by the standard deviation of the discounted return. It does not centre them.

    A return takes in the last reward of its episode, and then starts again from zero.

    Args:
        envs: The inner vector environment.
        gamma: The discount, from 0 to 1. Give it the one that the agent learns with.
        epsilon: Added to the variance, to keep from dividing by zero.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> envs = NormalizeReward(from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)), gamma=0.9)
    >>> _ = envs.reset(seed=0)
    >>> [envs.step([0, 1]).rewards[0].round(1).item() for _ in range(3)]
    [100.0, 2.2, 1.4]
    """

    _runs_user_code = False

    def __init__(
        self, envs: BaseVectorEnv[Obs, Act], gamma: float = 0.99, epsilon: float = 1e-8
    ) -> None:
        super().__init__(envs)
        self.gamma = real_argument("gamma", gamma, "from 0 to 1", 0, 1)
        self.epsilon = _epsilon_argument(epsilon)
        library = self._library
        self._moments = [first_moments(library, ())]
        self._returns = library.zeros((self.num_envs,), library.widest_float)

    def _settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "epsilon": self.epsilon}

    def _after_reset(
        self, observations: Any, infos: Sequence[Info], mask: Any
    ) -> tuple[Any, Sequence[Info]]:
        xp, returns = self.xp, self._returns
        self._returns = xp.zeros_like(returns) if mask is None else xp.where(mask, 0.0, returns)
        return observations, infos

    def _after_step(self, step: VectorStep) -> VectorStep:
        moments = self._moments[0]
        returns = self._returns * self.gamma + step.rewards
        if not self._frozen:
            count_in(self._library, moments, returns, stepped_or_none(self, step))
        self._returns = self.xp.where(step.terminated | step.truncated, 0.0, returns)
        return step.replace(rewards=step.rewards / deviation(self._library, moments, self.epsilon))


def _unbounded_float32(numbers: Numbers) -> Space[Any]:
    return (
        Float(dtype=np.float32)
        if numbers.python_type
        else Box(-np.inf, np.inf, numbers.array_shape)
    )


def _epsilon_argument(x: object) -> float:
    return real_argument("epsilon", x, "above 0 and finite", math.ulp(0), sys.float_info.max)
