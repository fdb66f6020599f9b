"""`Recorder`: a wrapper that adds each episode of one environment to a folder."""

import os
from typing import Any

from fehu_py._core.errors import ArgumentTypeError, IllegalAction, StateError
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import guarded_observation
from fehu_py.episodes.storage.buffer import EpisodeBuffer
from fehu_py.episodes.storage.infos import options_text
from fehu_py.vector import BaseVectorEnv


class Recorder(Wrapper[Obs, Act]):
    """Adds every episode of `env` to a folder, which other recorders may share.

    An episode is safe from a crash as soon as its last `step` has returned. `reset` and `close`
    keep one that they cut off, if it has a step. A step that raises cuts its episode off too,
    unless the action was refused by the guard or with `IllegalAction`.

    Args:
        env: The environment to record. Wrappers beneath the recorder are recorded too.
        folder: Where the files go. It is made if need be. If it has episodes already, they must
            have the same specs.
        infos: Whether to keep the infos.

    >>> import gymnasium, tempfile
    >>> from fehu_py.episodes import collect, load
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with Recorder(from_gymnasium(gymnasium.make("CartPole-v1")), folder) as env:
    ...         played = list(collect(env, lambda observation: 0, episodes=3, seed=0))
    ...     list(load(folder)) == played
    True
    """

    # True from when `env` may have moved on, until that step is recorded.
    _is_behind = False

    def __init__(
        self, env: Env[Obs, Act], folder: str | os.PathLike[str], *, infos: bool = True
    ) -> None:
        if isinstance(env, BaseVectorEnv):
            raise ArgumentTypeError(f"{env!r} is a vector environment: use VectorRecorder")
        super().__init__(env)
        self._buffer = EpisodeBuffer(
            folder, env.observation_space, env.action_space, env.out_of_bounds, infos
        )
        self._buffer.open()

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        stored_options = options_text(options)
        self._buffer.cut_off([0])
        self._buffer.save()
        observation, info = self.env.reset(seed=seed, options=options)
        self._buffer.start(self._storable(observation), info, seed, stored_options)
        self._is_behind = False
        return observation, info

    def _step(self, action: Act) -> Step[Obs]:
        if self._is_behind or self._buffer.episodes[0] is None:
            raise StateError(
                f"the last step of {self!r} raised, which cut its episode off: call reset(). To "
                "refuse a move and go on, raise fehu_py.IllegalAction in _step"
            )
        self._buffer.make_room(0)
        self._is_behind = True
        try:
            step = self.env.step(action)
        except IllegalAction:
            self._is_behind = False
            raise
        self._buffer.add_step(action, self._storable(step[0]), step)
        self._is_behind = False
        return step

    def _storable(self, observation: Obs) -> Obs:
        """Check an observation again if `env` has replaced its space or its setting."""
        space, setting = self._buffer.observation_space, self._buffer.out_of_bounds
        if self.env.observation_space is space and self.env.out_of_bounds == setting:
            return observation
        checked: Obs = guarded_observation(space, observation, setting, None, self)
        return checked

    def _close(self) -> None:
        try:
            self._buffer.close()
        finally:
            self.env.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_buffer": None, "_track": self._buffer.saved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._buffer = EpisodeBuffer.restored(*vars(self).pop("_track"))
