"""`RecordEpisodeStatistics` for a vector environment."""

import bisect
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.statistics import (
    MONITOR_ATTRIBUTE,
    EpisodeStatistics,
    statistics_info,
    statistics_keys,
)
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.infos import LazyInfos, is_sparse
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper


class RecordEpisodeStatistics(VectorWrapper[Obs, Act], EpisodeStatistics):
    """Adds `info["episode"]` to each row whose episode ends, and to its `final_info` if it has one.

    The entry holds the return `r`, the number of steps `l` and the seconds `t`. `return_queue`,
    `length_queue` and `time_queue` hold these for the latest episodes. Put it beneath
    `NormalizeReward`, or it adds up the scaled rewards.

    Args:
        envs: The inner vector environment.
        buffer_length: How many episodes the queues keep.
        stats_key: The entry's key. One that an inner layer uses is refused.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> envs = RecordEpisodeStatistics(from_gymnasium(gymnasium.make_vec("MountainCar-v0", 2)))
    >>> _ = envs.reset(seed=0), [envs.step([1, 1]) for _ in range(200)]
    >>> list(envs.return_queue)
    [-200.0, -200.0]
    """

    _runs_user_code = False

    def __init__(
        self, envs: BaseVectorEnv[Obs, Act], *, buffer_length: int = 100, stats_key: str = "episode"
    ) -> None:
        super().__init__(envs)
        self.start_statistics(buffer_length, stats_key, vector_statistics_keys(envs))
        library, n = self._library, self.num_envs
        self._returns = library.zeros((n,), library.widest_float)
        # A row's length is the steps taken since it started, so no step needs to count by row.
        self._steps = 0
        self._first_steps, self._start_times = np.zeros(n, np.int64), np.zeros(n)

    def _after_reset(
        self, observations: Any, infos: Sequence[Info], mask: Any
    ) -> tuple[Any, Sequence[Info]]:
        library, xp = self._library, self.xp
        rows = slice(None) if mask is None else library.fetch(mask)
        self._first_steps[rows], self._start_times[rows] = self._steps, time.perf_counter()
        returns = self._returns
        self._returns = xp.zeros_like(returns) if mask is None else xp.where(mask, 0.0, returns)
        return observations, infos

    def _after_step(self, step: VectorStep) -> VectorStep:
        _, rewards, terminated, truncated, infos = step
        self._steps += 1
        self._returns, ended = self._returns + rewards, terminated | truncated
        if not int(self._library.count(ended)):
            return step
        rows = self._library.fetch(ended).nonzero()[0]
        now = time.perf_counter()
        returns = self._library.fetch(self._returns)[rows].tolist()
        lengths = (self._steps - self._first_steps[rows]).tolist()
        seconds = (now - self._start_times[rows]).round(6).tolist()
        self.return_queue.extend(returns)
        self.length_queue.extend(lengths)
        self.time_queue.extend(seconds)
        self._returns = self.xp.where(ended, 0.0, self._returns)
        # Under "next_step" the next step is the reset, which is no part of a length.
        self._first_steps[rows] = self._steps + (self.autoreset == "next_step")
        self._start_times[rows] = now
        key, ended_rows = self.stats_key, rows.tolist()

        def read(row: int) -> Info:
            info, at = infos[row], bisect.bisect_left(ended_rows, row)
            if at == len(rows) or ended_rows[at] != row:
                return info
            figures = returns[at], lengths[at], seconds[at]
            info = statistics_info(info, key, *figures)
            if "final_info" in info:
                info["final_info"] = statistics_info(info["final_info"], key, *figures)
            return info

        return step.replace(infos=LazyInfos(self.num_envs, read, is_sparse(infos)))


def vector_statistics_keys(envs: BaseVectorEnv[Any, Any]) -> list[str]:
    """List the keys that the layers of `envs` and of its rows put statistics under.

    The rows may be in other processes, so their wrappers are known by their attributes.
    """
    ours = [key for keys in row_values(envs, "stats_keys") for key in keys]
    gymnasiums = row_values(envs, "_stats_key")
    monitors = ["episode" for _ in row_values(envs, MONITOR_ATTRIBUTE)]
    return [*statistics_keys(envs), *ours, *gymnasiums, *monitors]


def row_values(envs: BaseVectorEnv[Any, Any], name: str) -> list[Any]:
    """Return an attribute of each row, or an empty list if some row lacks it."""
    try:
        return envs.get_attr(name)
    except AttributeError:
        return []
