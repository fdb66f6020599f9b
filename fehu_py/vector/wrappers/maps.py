"""The wrappers that map the actions, the observations or the rewards of a whole batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py._core.arguments import function_argument
from fehu_py._core.errors import ElementError, under
from fehu_py._core.numbers import DType
from fehu_py._core.pickling import cached_property
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_observation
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
from fehu_py.spaces.base import Space, builtin_of, space_argument
from fehu_py.spaces.leaves import columns_of, leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.transforms import flatten_batch, flatten_space
from fehu_py.vector.base import BaseVectorEnv, vector_env_argument
from fehu_py.vector.batch.library import DeviceLibrary
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper, stepped_or_none


class MapObservation(VectorWrapper[Obs, Act]):
    """Gives `f(observations)`, of each whole batch.

    Args:
        envs: The inner vector environment.
        space: The space of one row of what `f` returns.
        f: A function from a batch to a batch, both in the arrays of `envs.xp`. In a step that
            resets rows, it is also called for `final_observations`.
        out_of_bounds: What happens if `f` gives a number past a bound, as for `VectorWrapper`.
    """

    def __init__(
        self,
        envs: BaseVectorEnv[Any, Act],
        space: Space[Obs],
        f: Callable[[Any], Any],
        *,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        super().__init__(
            envs, observation_space=space_argument("space", space), out_of_bounds=out_of_bounds
        )
        self._f = function_argument("f", f)

    def _map_observations(self, observations: Any) -> Any:
        return self._f(observations)


class MapAction(VectorWrapper[Obs, Act]):
    """Gives `f(actions)` to the inner vector environment.

    Args:
        envs: The inner vector environment.
        space: The space of one row of the actions that `f` takes.
        f: A function from a batch to a batch for `envs`, both in the arrays of `envs.xp`.
    """

    def __init__(
        self, envs: BaseVectorEnv[Obs, Any], space: Space[Act], f: Callable[[Any], Any]
    ) -> None:
        super().__init__(envs, action_space=space_argument("space", space))
        self._f = function_argument("f", f)

    def _map_actions(self, actions: Any) -> Any:
        return self._f(actions)


class MapReward(VectorWrapper[Obs, Act]):
    """Gives `f(rewards)`. A row that spent its step on a reset keeps its reward of zero.

    Args:
        envs: The inner vector environment.
        f: A function from an array of `envs.xp` to another, with one number for each row.
    """

    _runs_user_code = False  # It checks the rewards itself, and `f` sees nothing else.
    _maps_rewards = True

    def __init__(self, envs: BaseVectorEnv[Obs, Act], f: Callable[[Any], Any]) -> None:
        super().__init__(envs)
        self._f = function_argument("f", f)

    def _after_step(self, step: VectorStep) -> VectorStep:
        outcomes = self._f(step.rewards), step.terminated, step.truncated
        rewards = self._guards.checked_outcomes(self, outcomes)[0]
        if (stepped := stepped_or_none(self, step)) is not None:
            rewards = self.xp.where(stepped, rewards, 0.0)
        return step.replace(rewards=rewards)


class ClipReward(VectorWrapper[Obs, Act]):
    """Gives the sign of each reward: -1.0, 0.0 or 1.0.

    Args:
        envs: The inner vector environment.
    """

    _runs_user_code = False
    _maps_rewards = True

    def __init__(self, envs: BaseVectorEnv[Obs, Act]) -> None:
        super().__init__(envs)

    def _after_step(self, step: VectorStep) -> VectorStep:
        return step.replace(rewards=self.xp.sign(step.rewards))


class _MapLeaves(VectorWrapper[Obs, Act]):
    """Applies the `LeafMap` of a single wrapper to whole columns, on their device."""

    _runs_user_code = False
    _new_leaf: Callable[..., Any] = staticmethod(clip)

    def _put_constants(self, plan: LeafMap) -> None:
        self._constants = {
            position: [self._library.put(constant) for constant in constants]
            for position, constants in plan.constants.items()
        }

    def _mapped(self, space: Space[Any], batch: Any) -> Any:
        leaves = columns_of(space)
        columns = list(leaves.split(batch))
        for position, constants in self._constants.items():
            columns[position] = self._new_leaf(columns[position], *constants, self.xp)
        return leaves.join(columns)


class ClipObservation(_MapLeaves[Obs, Act]):
    """Moves each float of an observation between `low` and `high`.

    Its space is the part of the inner one that lies between them.

    Args:
        envs: The inner vector environment.
        low: The smallest number: one for all, or one for each item of a row.
        high: The largest number.
        at: The key or path of the one part to clip. None takes every float, and refuses a space
            with one inside an Optional, a Union, a Sequence or a Map. `()` passes those over.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> pendulums = from_gymnasium(gymnasium.make_vec("Pendulum-v1", 2))
    >>> ClipObservation(pendulums, -1, 1).single_observation_space
    Box(-1.0, 1.0, (3,))
    """

    _runs_user_code = False

    def __init__(
        self, envs: BaseVectorEnv[Obs, Act], low: ArrayLike, high: ArrayLike, *, at: At = None
    ) -> None:
        space = vector_env_argument(envs).single_observation_space
        plan = narrowing(space, low, high, at, "the space")
        super().__init__(envs, observation_space=plan.space)
        self._maps_seat_rewards = reaches_seat_rewards(space, plan.constants)
        self._put_constants(plan)

    def _map_observations(self, observations: Any) -> Any:
        return self._mapped(self.single_observation_space, observations)


class _MapActionLeaves(_MapLeaves[Obs, Any]):
    """What `ClipAction` and `RescaleAction` share."""

    def __init__(self, envs: BaseVectorEnv[Obs, Any], plan: LeafMap) -> None:
        super().__init__(envs, action_space=plan.space)
        self._put_constants(plan)

    def _map_actions(self, actions: Any) -> Any:
        return self._mapped(self.single_action_space, actions)


class ClipAction(_MapActionLeaves[Obs]):
    """Moves each float of an action into the inner bounds. Its own bounds there are infinite.

    Args:
        envs: The inner vector environment.
        at: The key or path of the one part to clip. None takes every float leaf.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> ClipAction(from_gymnasium(gymnasium.make_vec("Pendulum-v1", 2))).single_action_space
    Box(-np.inf, np.inf, (1,))
    """

    def __init__(self, envs: BaseVectorEnv[Obs, Any], *, at: At = None) -> None:
        super().__init__(envs, clipping(vector_env_argument(envs).single_action_space, at))


class RescaleAction(_MapActionLeaves[Obs]):
    """Takes floats between `low` and `high`, and maps them linearly onto the inner bounds.

    Args:
        envs: The inner vector environment, whose bounds must be finite.
        low: The number that stands for the inner lower bound, or one for each item.
        high: The number that stands for the inner upper bound.
        at: The key or path of the one part to rescale. None takes every float, and refuses a space
            with one inside an Optional, a Union, a Sequence or a Map. `()` passes those over.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> RescaleAction(from_gymnasium(gymnasium.make_vec("Pendulum-v1", 2))).single_action_space
    Box(-1.0, 1.0, (1,))
    """

    _new_leaf = staticmethod(rescale)

    def __init__(
        self,
        envs: BaseVectorEnv[Obs, Any],
        low: ArrayLike = -1,
        high: ArrayLike = 1,
        *,
        at: At = None,
    ) -> None:
        space = vector_env_argument(envs).single_action_space
        super().__init__(envs, rescaling(space, low, high, at))


class FlattenObservation(VectorWrapper[NDArray[Any], Act]):
    """Gives each batch as the matrix that `flatten_batch` makes of it.

    Args:
        envs: The inner vector environment.
        dtype: The matrix's NumPy dtype. By default it is one that holds every leaf.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> hands = from_gymnasium(gymnasium.make_vec("Blackjack-v1", 2))
    >>> FlattenObservation(hands, dtype=np.float32).single_observation_space
    Box(0.0, 1.0, (45,))
    """

    _runs_user_code = False

    def __init__(self, envs: BaseVectorEnv[Any, Act], *, dtype: DTypeLike | None = None) -> None:
        self._plain = builtin_of(vector_env_argument(envs).single_observation_space)
        flat = flatten_space(self._plain, dtype=dtype)
        super().__init__(envs, observation_space=flat)
        self._dtype = flat.dtype
        with under("dtype"):
            self._library.held_as(flat.dtype)

    @cached_property
    def _blocks(self) -> "list[_DeviceBlock]":
        library, leaves = self._library, leaves_of(self._plain).spaces
        assert isinstance(library, DeviceLibrary)
        return [_DeviceBlock(leaf, self._dtype, library) for leaf in leaves]

    def _map_observations(self, observations: Any) -> Any:
        try:
            if self._library.is_numpy:
                return flatten_batch(self._plain, observations, dtype=self._dtype)
            leaves = leaves_of(self._plain)
            blocks = leaves.each_column(self._blocks, leaves.split(observations))
        except ElementError as error:
            raise in_observation(error, self) from None
        return self.xp.concat(blocks, axis=1)


class _DeviceBlock:
    """Makes one leaf's part of the matrix with Array API calls, so that it stays on its device."""

    def __init__(self, leaf: Space[Any], dtype: DType, library: DeviceLibrary) -> None:
        self._leaf, self._dtype, self._library = leaf, dtype, library
        self._size = math.prod(leaf.array_shape) if isinstance(leaf, Numbers) else None
        self._one_hot: tuple[Any, Any] | None = None
        if isinstance(leaf, Numbers) and leaf.is_one_hot:
            bounds = zip(leaf.lows.ravel().tolist(), leaf.highs.ravel().tolist(), strict=True)
            # For each place in the block: which item it is about, and which category.
            places = [(i, c) for i, (low, high) in enumerate(bounds) for c in range(low, high + 1)]
            items, categories = np.array([i for i, _ in places]), [c for _, c in places]
            self._one_hot = library.put(items), library.put(np.array(categories, leaf.dtype))

    def __call__(self, column: Any) -> Any:
        library, xp = self._library, self._library.xp
        if self._size is not None:
            rows = xp.reshape(column, (column.shape[0], self._size))
            if self._one_hot is not None:
                rows = xp.take(rows, self._one_hot[0], axis=1) == self._one_hot[1]
            block, is_unchanged = library.cast(rows, self._dtype, is_exact=True)
            if is_unchanged:
                return block
        # A leaf that is no array is on the host already. For a changed number, this raises.
        return library.put(flatten_batch(self._leaf, library.fetch(column), dtype=self._dtype))
