"""Wrappers that show observations, or take actions, as padded arrays."""

from typing import Any, Generic

from fehu_py._core.errors import ElementError
from fehu_py._core.numbers import CAST
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs, checked_observation, env_argument
from fehu_py.env.guards import in_action
from fehu_py.spaces.base import Space, has_settings, is_partial
from fehu_py.transforms.padding import pad_space, padder, unpad
from fehu_py.wrappers.maps import Inner, MapAction, MapObservation


class PadObservation(MapObservation[Any, Act, Inner], Generic[Act, Inner]):
    """Gives each observation as the arrays of one fixed shape that `pad` makes of it.

    Args:
        env: An environment in whose observations every list has a largest length.
    """

    _inner_policy = None

    def __init__(self, env: Env[Inner, Act]) -> None:
        space = env_argument("env", env).observation_space
        super().__init__(env, pad_space(space), self._padded)
        self._source, self._target = space, self.observation_space
        self._spec_says_all = not (is_partial(space) or has_settings(space))

    def _padded(self, observation: Inner) -> Any:
        pad, env = padder(self._source), self.env
        # `pad` checks all but the bounds, which this wrapper's own guard tests an array at a time.
        # The inner guard would test them item by item, so it runs only if it may decide otherwise.
        if (
            self._spec_says_all
            and env.out_of_bounds == self.out_of_bounds
            and env.observation_space is self._source
            and self.observation_space is self._target
        ):
            try:
                return pad(observation)
            except Exception:
                pass  # The guard words the error, and ends the episode.
        return pad(checked_observation(env, observation, CAST))


class PadAction(MapAction[Obs, Any, Inner], Generic[Obs, Inner]):
    """Takes each action as padded arrays, and passes on what `unpad` makes of them.

    Arrays that stand for no action, such as too few items for a list, are a refused action.

    Args:
        env: An environment in whose actions every list has a largest length.
    """

    def __init__(self, env: Env[Obs, Inner]) -> None:
        space = env_argument("env", env).action_space
        super().__init__(env, pad_space(space), self._unpadded)
        self._target = space

    def _unpadded(self, action: Any) -> Inner:
        return unpad_action(self._target, action, self)


def unpad_action(space: Space[Inner], arrays: Any, env: object) -> Inner:
    """Do as `unpad` does, and raise its error as an action that `env` has refused."""
    try:
        return unpad(space, arrays)
    except ElementError as error:
        refusal = in_action(error, env)
        refusal.changed_nothing = True
        raise refusal from error.__cause__
