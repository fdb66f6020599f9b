"""`Recorder` and `VectorRecorder`: wrappers that add each episode to a folder."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentTypeError, ElementError, IllegalAction, StateError, under
from fehu_py._core.numbers import Array
from fehu_py._core.pickling import cached_property
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import guarded_observation
from fehu_py.env.statistics import statistics_keys
from fehu_py.episodes.buffer import EpisodeBuffer
from fehu_py.episodes.infos import info_text, options_text
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of
from fehu_py.vector import BaseVectorEnv, VectorStep, VectorWrapper
from fehu_py.vector.base import Options, Seed, options_of, seeds_of
from fehu_py.vector.batch.infos import is_sparse
from fehu_py.vector.batch.library import ArrayLibrary, array_library


class Recorder(Wrapper[Obs, Act]):
    """Adds every episode of `env` to a folder, which other recorders may share.

    An episode is safe from a crash as soon as its last `step` has returned. `reset` and `close`
    keep one that they cut off, if it has a step. A step that raises cuts its episode off too,
    unless the action was refused before anything had stepped, by a guard or with `IllegalAction`.
    If `close` raises, call it again to finish the work.

    Infos keep their keys and types: numbers, text, bytes, NumPy's scalars and arrays, and dicts,
    lists, tuples, sets and deques of those. A file cannot name your classes, so a record comes
    back as a dict, an Enum member as its name, and a tensor as an array. A `StrEnum` or `IntEnum`
    member that is a key comes back as its value. Any other object raises, and the episode is cut
    off before that step. Options must come back exactly, so `reset` refuses your classes in them.

    A copy or a pickle of a recorder goes on into the same folder, with the episode that was under
    way. A forked process must `reset` before it records.

    Args:
        env: The environment to record. Wrappers beneath the recorder are recorded too. SQL ignores
            case, so a new folder refuses two fields such as `v` and `V`.
        folder: Where the files go. If it has episodes already, they must have the same specs. It
            is made if need be, and again if it is moved or removed. It can be copied while it is
            recorded, also over an earlier copy. Machines can share it if `flock` holds between
            them.
        infos: Whether to keep the infos. If not, they load as empty dicts.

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
        self._buffer.observations.put(0, self._storable(observation))
        self._buffer.start(0, info, seed, stored_options)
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
        except ElementError as error:
            self._is_behind = not error.changed_nothing
            raise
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


class VectorRecorder(VectorWrapper[Obs, Act]):
    """Adds every episode of every environment in `envs` to a folder, in any autoreset mode.

    Each is stored as a `Recorder` would store it, with its true last observation and info.

    Args:
        envs: The vector environment to record.
        folder: Where the files go, as for `Recorder`.
        infos: Whether to keep the infos.

    >>> import gymnasium, tempfile
    >>> from fehu_py.episodes import load
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> from fehu_py.vector import VectorEnv
    >>> carts = VectorEnv([lambda: from_gymnasium(gymnasium.make("CartPole-v1"))] * 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with VectorRecorder(carts, folder) as envs:
    ...         _ = envs.reset(seed=7), envs.step([0, 1])
    ...     [(episode.seed, len(episode)) for episode in load(folder)]
    [(7, 1), (8, 1)]
    """

    def __init__(
        self, envs: BaseVectorEnv[Obs, Act], folder: str | os.PathLike[str], *, infos: bool = True
    ) -> None:
        if isinstance(envs, Env):
            raise ArgumentTypeError(f"{envs!r} is a single environment: use Recorder")
        super().__init__(envs)
        self._all_rows = np.arange(self.num_envs)
        # The options that each row's automatic resets use, as they are stored.
        self._kept_options: list[str | None] = [None] * self.num_envs
        self._sent_actions: Sequence[Any] = ()
        spaces = self.single_observation_space, self.single_action_space
        self._buffer = EpisodeBuffer(folder, *spaces, envs.out_of_bounds, infos, self.num_envs)
        self._buffer.open()

    @cached_property
    def _source(self) -> ArrayLibrary:
        return array_library(self.xp, self.device)

    @cached_property
    def _keys_of_the_end(self) -> set[str]:
        """Under "same_step", the keys of an info that tell of the episode that has just ended."""
        return {"final_observation", "final_info", *statistics_keys(self.envs)}

    def __getstate__(self) -> Any:
        return super().__getstate__() | {"_buffer": None, "_tape": self._buffer.saved()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._buffer = EpisodeBuffer.restored(*vars(self).pop("_tape"))

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        n = self.num_envs
        stored_options = [options_text(own) for own in options_of(options, n)]
        observations, infos = super()._reset_rows(seed, mask, options, keep_options)
        rows = self._all_rows if mask is None else np.flatnonzero(self._source.fetch(mask))
        self._buffer.cut_off(rows.tolist())
        self._buffer.save()
        # Where all rows draw from one stream, no seed would bring one row's episode back.
        seeds = seeds_of(seed if self.unwrapped.has_row_seeds else None, n)
        for row in rows.tolist():
            self._kept_options[row] = stored_options[row] if keep_options else None
        self._start(rows, observations, infos, seeds, stored_options)
        return observations, infos

    def _map_actions(self, actions: Any) -> Any:
        buffer = self._buffer
        for row in np.flatnonzero(buffer.steps % buffer.capacity == 0).tolist():
            buffer.make_room(row)
        self._sent_actions = self._columns(buffer.action_space, actions)
        return actions

    def _receive(self) -> VectorStep:
        step, buffer = super()._receive(), self._buffer
        terminated, truncated = map(self._source.fetch, step[2:4])
        has_ended = terminated | truncated
        stepped = np.flatnonzero(self._source.fetch(step.stepped))
        if buffer.keeps_infos:
            self._add_infos(stepped, step, has_ended)
        counts = buffer.steps[stepped]
        observations = self._columns(buffer.observation_space, step.final_observations)
        buffer.observations.put_rows(stepped, counts + 1, observations)
        buffer.actions.put_rows(stepped, counts, self._sent_actions)
        rewards = self._source.fetch(step.rewards)
        buffer.rewards[stepped, counts % buffer.capacity] = rewards[stepped]
        for row in np.flatnonzero(has_ended).tolist():
            buffer.end(row, buffer.steps.item(row) + 1, terminated.item(row), truncated.item(row))
        buffer.steps[stepped] = counts + 1
        buffer.save()
        restarted = np.flatnonzero(self._source.fetch(step.restarted))
        if restarted.size:
            self._start(restarted, step.observations, step.infos, None, self._kept_options)
        return step

    def _close(self) -> None:
        try:
            self._buffer.close()
        finally:
            super()._close()

    def _columns(self, space: Space[Any], batch: Any) -> list[Any]:
        """Return the leaves of a batch, as NumPy's arrays where they were a device's."""
        return list(map(self._source.fetch, columns_of(space).split(batch)))

    def _add_infos(self, rows: Array, step: VectorStep, has_ended: Array) -> None:
        episodes, ended = self._buffer.episodes, has_ended.tolist()
        infos, final_infos = step.infos, step.final_infos
        # A batch makes a row's dict only when it is read, and often knows that most are empty.
        are_empty = is_sparse(infos)
        try:
            for row in rows.tolist():
                if (episode := episodes[row]) is None or episode.infos is None:
                    continue
                if ended[row]:
                    episode.infos.append(info_text(final_infos[row]))
                elif are_empty:
                    episode.infos.append("{}")
                else:
                    episode.infos.append(info_text(infos[row]))
        except ElementError as error:
            raise error.under(row) from None

    def _start(
        self,
        rows: Array,
        observations: Any,
        infos: Sequence[Info],
        seeds: Sequence[int | None] | None,
        options: Sequence[str | None],
    ) -> None:
        """Begin an episode in each of `rows`. With no `seeds`, these were automatic resets."""
        buffer = self._buffer
        columns = self._columns(buffer.observation_space, observations)
        buffer.observations.put_rows(rows, 0, columns)
        for row in rows.tolist():
            info = infos[row] if buffer.keeps_infos else {}
            if seeds is None and self.autoreset == "same_step":
                info = {key: info[key] for key in info if key not in self._keys_of_the_end}
            with under(row):
                buffer.start(row, info, None if seeds is None else seeds[row], options[row])
