"""Wrappers that map one value of each step: the observation, the action or the reward."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fehu_py import old_pickles
from fehu_py._core.arguments import function_argument
from fehu_py._core.numbers import CAST
from fehu_py.env import Env, Info
from fehu_py.env.environment import Act, Obs, env_argument
from fehu_py.env.leaf_maps import (
    At,
    LeafMap,
    clip,
    clipping,
    narrowing,
    reaches_seat_rewards,
    rescale,
    rescaling,
)
from fehu_py.spaces.base import (
    Space,
    space_argument,
)
from fehu_py.spaces.box import Box
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.transforms import flatten, flatten_space
from fehu_py.wrappers.chain import Transform
from fehu_py.wrappers.parts import map_leaves

if TYPE_CHECKING:
    from fehu_py.wrappers.parts import BoxForActions, BoxForObservations

Inner = TypeVar("Inner")


class MapObservation(Transform[Obs, Act, Inner, Act], Generic[Obs, Act, Inner]):
    """Gives `f(observation)`.

    Args:
        env: The inner environment.
        space: The space of what `f` returns.
        f: The function. The observation that it gets is its own, to keep or to change.
        out_of_bounds: What happens if `f` gives a number past a bound, as for `Wrapper`.
    """

    _maps_observations = True

    def __init__(
        self,
        env: Env[Inner, Act],
        space: Space[Obs],
        f: Callable[[Inner], Obs],
        *,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        super().__init__(
            env, observation_space=space_argument("space", space), out_of_bounds=out_of_bounds
        )
        self._f = function_argument("f", f)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._f(observation), info


class MapAction(Transform[Obs, Act, Obs, Inner], Generic[Obs, Act, Inner]):
    """Gives `f(action)` to the inner environment.

    Args:
        env: The inner environment.
        space: The space of the actions that `f` takes.
        f: The function. What it returns must be an action of `env`.
    """

    _maps_actions = True

    def __init__(self, env: Env[Obs, Inner], space: Space[Act], f: Callable[[Act], Inner]) -> None:
        super().__init__(env, action_space=space_argument("space", space))
        self._f = function_argument("f", f)


class MapReward(Transform[Obs, Act, Obs, Act]):
    """Gives `f(reward)`.

    Args:
        env: The inner environment.
        f: The function. It must return one number, and not NaN.
    """

    _maps_rewards = True

    def __init__(
        self, env: Env[Obs, Act], f: Callable[[float], float | np.floating[Any] | np.integer[Any]]
    ) -> None:
        super().__init__(env)
        self._f = function_argument("f", f)


class _BoundedAction(MapAction[Obs, Act, Act]):
    """What `ClipAction` and `RescaleAction` share: their function gives only new members."""

    action_space: BoxForActions
    _new_leaf: Callable[..., Any] = staticmethod(clip)

    def __init__(self, env: Env[Obs, Act], plan: LeafMap) -> None:
        super().__init__(env, plan.space, self._mapped)
        self._target, self._constants = env.action_space, plan.constants

    def _mapped(self, action: Act) -> Act:
        return map_leaves(self.action_space, self._target, self._new_leaf, self._constants, action)

    def _inner_action(self, action: Act) -> Act:
        is_member = self.env.action_space is self._target
        return self._mapped(action) if is_member else super()._inner_action(action)


class ClipAction(_BoundedAction[Obs, Act]):
    """Moves each number of an action into the inner bounds. Its own space has none there.

    An integer keeps the bounds of its dtype. NaN is still refused, as it has no nearest member.

    Args:
        env: An environment whose actions are a Box, a scalar, or a composite with floats in it.
        at: The key or path of the one part to clip. By default, every float leaf is.
    """

    def __init__(self, env: Env[Obs, Act], *, at: At = None) -> None:
        inner = env_argument("env", env).action_space
        plan = clipping(inner, at, f"the action space of {env!r}")
        super().__init__(env, plan)

    def _inner_action(self, action: Act) -> Act:
        # On a few numbers, the test takes a third of the time of the clipping that it spares.
        box = self.env.action_space
        if box is self._target and type(box) is Box and box.contains(action):
            return action
        return super()._inner_action(action)

    __setstate__ = old_pickles.restore_clip_action


class RescaleAction(_BoundedAction[Obs, Act]):
    """Takes actions between `low` and `high`, and maps them in a line onto the inner bounds.

    A record that enforces its own bounds, as pydantic's `Field(ge=0, le=40)` does, could not hold
    the new numbers, and is refused: write `Annotated[float, Float(0, 40)]`. Here, as in every
    wrapper that changes a leaf, a `Derived` space above that leaf gives way to its base.

    Args:
        env: An environment whose actions are floats with finite bounds, or hold some.
        low: What stands for the inner lower bound: one number, or one for each item.
        high: What stands for the inner upper bound.
        at: The key or path of the one part to rescale. By default every float is, and a space
            with one inside an Optional, a Union, a Sequence or a Map is refused. `()` skips those.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> RescaleAction(from_gymnasium(gymnasium.make("Pendulum-v1"))).action_space.high
    array([1.], dtype=float32)
    """

    _new_leaf = staticmethod(rescale)

    def __init__(
        self, env: Env[Obs, Act], low: ArrayLike = -1, high: ArrayLike = 1, *, at: At = None
    ) -> None:
        inner = env_argument("env", env).action_space
        plan = rescaling(inner, low, high, at, f"the action space of {env!r}")
        super().__init__(env, plan)


class MapLeaves(MapObservation[Obs, Act, Obs]):
    """The base of the wrappers that put some leaves of an observation through `_new_leaf`."""

    observation_space: BoxForObservations
    _inner_policy = CAST
    _new_leaf: Callable[..., Any]

    def __init__(self, env: Env[Any, Act], plan: LeafMap) -> None:
        super().__init__(env, plan.space, self._mapped)
        self._source, self._constants = env.observation_space, plan.constants

    def _mapped(self, observation: Obs) -> Obs:
        space: Space[Obs] = self.observation_space
        return map_leaves(self._source, space, self._new_leaf, self._constants, observation)


class ClipObservation(MapLeaves[Obs, Act]):
    """Moves each number of an observation between `low` and `high`.

    Its space is the part of the inner one that lies between them.

    Args:
        env: An environment that shows a Box, a scalar, or a composite with floats in it.
        low: The smallest number: one for all, or one for each item.
        high: The largest number.
        at: The key or path of the one part to clip. By default every float is, and a space with
            one inside an Optional, a Union, a Sequence or a Map is refused. `()` skips those.
    """

    _new_leaf = staticmethod(clip)

    def __init__(
        self, env: Env[Obs, Act], low: ArrayLike, high: ArrayLike, *, at: At = None
    ) -> None:
        inner = env_argument("env", env).observation_space
        plan = narrowing(inner, low, high, at, f"the observation space of {env!r}")
        super().__init__(env, plan)
        self._maps_seat_rewards = reaches_seat_rewards(inner, plan.constants)


class ClipReward(MapReward[Obs, Act]):
    """Gives the sign of each reward: -1.0, 0.0 or 1.0.

    Gymnasium's wrapper of this name takes two limits. For those, use `MapReward`.

    Args:
        env: The inner environment.
    """

    def __init__(self, env: Env[Obs, Act]) -> None:
        super().__init__(env, self._clipped)

    def _clipped(self, reward: float) -> float:
        return _sign(reward)


class FlattenObservation(MapObservation[NDArray[Any], Act, Inner], Generic[Act, Inner]):
    """Gives each observation as the one vector that `flatten` makes of it.

    Args:
        env: An environment whose observations have a largest size.
    """

    observation_space: Box
    _inner_policy = CAST

    def __init__(self, env: Env[Inner, Act]) -> None:
        space = env_argument("env", env).observation_space
        super().__init__(env, flatten_space(space), functools.partial(flatten, space))
        if self.observation_space == space and isinstance(space, Box):  # It is flat already.
            self.observation_space, self._maps_observations = space, False


def _sign(reward: float) -> float:
    return 1.0 if reward > 0 else -1.0 if reward < 0 else 0.0
