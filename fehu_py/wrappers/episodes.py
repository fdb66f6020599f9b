"""Wrappers that count the steps of an episode."""

import time
from typing import Any

from fehu_py import old_pickles
from fehu_py._core.arguments import int_argument
from fehu_py.env import Env, Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.statistics import EpisodeStatistics, statistics_info, statistics_keys
from fehu_py.wrappers.chain import Transform


class TimeLimit(Transform[Obs, Act, Obs, Act]):
    """Truncates an episode at its `max_episode_steps`-th step, unless that step terminates it.

    Args:
        env: The inner environment.
        max_episode_steps: The most steps in an episode.
    """

    _watches_steps = True

    def __init__(self, env: Env[Obs, Act], max_episode_steps: int) -> None:
        super().__init__(env)
        self.max_episode_steps = int_argument("max_episode_steps", max_episode_steps, 1)
        self._steps = 0

    @property
    def hidden_stats_keys(self) -> list[str]:
        """The keys of the statistics beneath it, which miss each episode that it truncates."""
        return statistics_keys(self.env)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def _after_step(
        self, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> tuple[bool, Info]:
        self._steps += 1
        return truncated or (self._steps >= self.max_episode_steps and not terminated), info


class RecordEpisodeStatistics(Transform[Obs, Act, Obs, Act], EpisodeStatistics):
    """Adds `info["episode"]` to the step that ends an episode, as Gymnasium does.

    It holds the return `r`, the number of steps `l` and the seconds `t`. `return_queue`,
    `length_queue` and `time_queue` hold those of recent episodes.

    Args:
        env: The inner environment.
        buffer_length: How many episodes the queues hold.
        stats_key: The key in the info. One that an inner layer writes is refused, as "episode" is
            around `make_atari`.
    """

    _watches_steps = True

    def __init__(
        self, env: Env[Obs, Act], *, buffer_length: int = 100, stats_key: str = "episode"
    ) -> None:
        super().__init__(env)
        self.start_statistics(buffer_length, stats_key, statistics_keys(env))
        self._return, self._steps, self._start = 0.0, 0, 0.0

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        start = self.env.reset(seed=seed, options=options)
        self._return, self._steps, self._start = 0.0, 0, time.perf_counter()
        return start

    def _after_step(
        self, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> tuple[bool, Info]:
        self._return += reward
        self._steps += 1
        if not (terminated or truncated):
            return truncated, info
        seconds = round(time.perf_counter() - self._start, 6)
        info = statistics_info(info, self.stats_key, self._return, self._steps, seconds)
        self.return_queue.append(self._return)
        self.length_queue.append(self._steps)
        self.time_queue.append(seconds)
        return truncated, info

    def __getstate__(self) -> dict[str, Any]:
        # A reading of `perf_counter` means nothing in another process, so the seconds are saved.
        return {**vars(self), "_seconds": time.perf_counter() - self._start}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(old_pickles.statistics_state(state))
        self._start = time.perf_counter() - vars(self).pop("_seconds")
