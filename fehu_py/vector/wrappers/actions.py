"""The vector twins of `ClipAction` and `RescaleAction`."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from fehu_py.env.environment import Obs
from fehu_py.env.leaf_maps import At, LeafMap, clip, clipping, rescale, rescaling
from fehu_py.spaces.leaves import columns_of
from fehu_py.vector.base import BaseVectorEnv, vector_env_argument
from fehu_py.vector.wrappers.base import VectorWrapper


class _MapActionLeaves(VectorWrapper[Obs, Any]):
    """Applies the `LeafMap` of a single wrapper to whole columns, on their device."""

    _runs_user_code = False
    _new_leaf: Callable[..., Any] = staticmethod(clip)

    def __init__(self, envs: BaseVectorEnv[Obs, Any], action_map: LeafMap) -> None:
        super().__init__(envs, action_space=action_map.space)
        self._constants = {
            position: [self._library.put(constant) for constant in constants]
            for position, constants in action_map.constants.items()
        }

    def _map_actions(self, actions: Any) -> Any:
        leaves = columns_of(self.single_action_space)
        columns = list(leaves.split(actions))
        for position, constants in self._constants.items():
            columns[position] = self._new_leaf(columns[position], *constants, self.xp)
        return leaves.join(columns)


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
            with one inside an Optional, a Union or a Sequence. `()` passes those over.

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
