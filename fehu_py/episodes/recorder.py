"""`Recorder`: a wrapper that adds each episode of one environment to a folder."""

import os
from typing import Any

from fehu_py._core.errors import ArgumentTypeError, ElementError
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import guarded_observation
from fehu_py.episodes.track import Track, options_text
from fehu_py.vector import BaseVectorEnv


class Recorder(Wrapper[Obs, Act]):
    """Adds every episode of `env` to a folder, which other recorders may share.

    An episode is safe from a crash as soon as its last `step` has returned. `reset` and `close`
    keep one that they cut off, if it has a step.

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

    def __init__(
        self, env: Env[Obs, Act], folder: str | os.PathLike[str], *, infos: bool = True
    ) -> None:
        if isinstance(env, BaseVectorEnv):
            raise ArgumentTypeError(f"{env!r} is a vector environment: use VectorRecorder")
        super().__init__(env)
        self._track = Track(
            folder, env.observation_space, env.action_space, env.out_of_bounds, infos
        )
        self._track.open()

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        stored_options = options_text(options)
        self._track.cut()
        observation, info = self.env.reset(seed=seed, options=options)
        self._track.start(self._storable(observation), info, seed, stored_options)
        return observation, info

    def _step(self, action: Act) -> Step[Obs]:
        track = self._track
        track.prepare_step()
        try:
            step = self.env.step(action)
            observation = self._storable(step[0])
        except (KeyboardInterrupt, ElementError):
            # The environment may have moved on, as when a guard refused its observation or reward.
            # Any other error is taken for its own refusal of the action, such as an illegal move.
            track.finish(0)
            raise
        track.add(action, observation, *step[1:])
        return step

    def _storable(self, observation: Obs) -> Obs:
        """Check an observation again if `env` has replaced its space or its setting."""
        env, track = self.env, self._track
        space, setting = track.observation_space, track.out_of_bounds
        if env.observation_space is space and env.out_of_bounds == setting:
            return observation
        checked: Obs = guarded_observation(space, observation, setting, None, self)
        return checked

    def _close(self) -> None:
        try:
            self._track.close()
        finally:
            self.env.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_track": self._track.saved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _track=Track.restored(*state["_track"]))
