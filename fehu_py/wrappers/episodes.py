"""Wrappers that count the steps of an episode."""

import time
from collections import deque

from fehu_py._core.arguments import int_argument, text_argument
from fehu_py.env.base import Act, Env, Info, Obs, Step, Wrapper


class TimeLimit(Wrapper[Obs, Act]):
    """Truncates an episode at its `max_episode_steps`-th step, unless that step terminates it."""

    def __init__(self, env: Env[Obs, Act], max_episode_steps: int) -> None:
        super().__init__(env)
        self.max_episode_steps = int_argument("max_episode_steps", max_episode_steps, 1)
        self._steps = 0

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def _step(self, action: Act) -> Step[Obs]:
        step = self._unguarded_inner_step(action)
        self._steps += 1
        if self._steps < self.max_episode_steps or step.terminated:
            return step
        return Step(step.observation, step.reward, truncated=True, info=step.info)


class RecordEpisodeStatistics(Wrapper[Obs, Act]):
    """Adds `info["episode"]` to the step that ends an episode, as Gymnasium does.

    It holds the return `r`, the number of steps `l` and the seconds `t`. It replaces an inner
    layer's entry, unless the two have different `stats_key`s. `return_queue`, `length_queue` and
    `time_queue` hold the figures of the last `buffer_length` episodes.
    """

    def __init__(
        self, env: Env[Obs, Act], *, buffer_length: int = 100, stats_key: str = "episode"
    ) -> None:
        super().__init__(env)
        length = int_argument("buffer_length", buffer_length, 0, 2**31 - 1)
        self._key = text_argument("stats_key", stats_key)
        self.return_queue: deque[float] = deque(maxlen=length)
        self.length_queue: deque[int] = deque(maxlen=length)
        self.time_queue: deque[float] = deque(maxlen=length)
        self._return, self._steps, self._start = 0.0, 0, 0.0

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        start = self.env.reset(seed=seed, options=options)
        self._return, self._steps, self._start = 0.0, 0, time.perf_counter()
        return start

    def _step(self, action: Act) -> Step[Obs]:
        step = self._unguarded_inner_step(action)
        observation, reward, terminated, truncated, info = step
        self._return += reward
        self._steps += 1
        if not (terminated or truncated):
            return step
        seconds = round(time.perf_counter() - self._start, 6)
        self.return_queue.append(self._return)
        self.length_queue.append(self._steps)
        self.time_queue.append(seconds)
        statistics = {"r": self._return, "l": self._steps, "t": seconds}
        return Step(observation, reward, terminated, truncated, {**info, self._key: statistics})
