"""Environments that follow a script, so that a test knows what every episode must hold."""

import dataclasses
from typing import Any

import numpy as np

import fehu_py as fh
from fehu_py.spaces.stacking import stack
from fehu_py.vector import BatchEnv
from tests.routes.typed_spaces import same


@dataclasses.dataclass
class Script:
    """Row `r` cycles through `members` from position `r`, and ends after `lengths[r]` steps."""

    space: fh.Space[Any]
    members: list[Any]
    lengths: tuple[int, ...] = (3, 1, 4)

    def member(self, row, t):
        return self.members[(row + t) % len(self.members)]

    def outcome(self, row, t):
        """The reward tells the row. Row 0 terminates, row 1 is truncated, and row 2 is both."""
        is_last = t == self.lengths[row]
        return row + t / 1024, is_last and row != 1, is_last and row != 0

    def check(self, episode, *, has_infos=True):
        """Assert that an episode is the script's, or a start of it. Return its row."""
        row = int(episode.rewards[0])
        assert same(episode.first_observation, self.member(row, 0))
        for t, (action, step) in enumerate(episode.steps(), 1):
            assert same(action, self.member(row + 1, t))
            assert same(step.observation, self.member(row, t))
            assert step[1:4] == self.outcome(row, t)
        if has_infos:
            assert episode.infos == [{"row": row}, *({"t": t + 1} for t in range(len(episode)))]
        return row


class Scripted(fh.Env[Any, Any]):
    def __init__(self, script, row=0):
        super().__init__(observation_space=script.space, action_space=script.space)
        self.script, self.row = script, row

    def _reset(self, seed, options):
        self.t = 0
        return self.script.member(self.row, 0), {"row": self.row}

    def _step(self, action):
        self.t += 1
        observation = self.script.member(self.row, self.t)
        return fh.Step(observation, *self.script.outcome(self.row, self.t), {"t": self.t})


class ScriptedBatch(BatchEnv[Any, Any]):
    def __init__(self, script, autoreset):
        spaces = {"observation_space": script.space, "action_space": script.space}
        super().__init__(len(script.lengths), **spaces, autoreset=autoreset, indices=True)
        self.script, self.t = script, np.zeros(self.num_envs, int)

    def _reset(self, mask, options):
        self.t[mask] = 0

    def _step(self, actions):
        self.t += 1
        outcomes = [self.script.outcome(row, t) for row, t in enumerate(self.t.tolist())]
        return (*map(np.array, zip(*outcomes, strict=True)), {"t": self.t.copy()})

    def _observe(self):
        rows = [self.script.member(row, t) for row, t in enumerate(self.t.tolist())]
        return stack(self.script.space, rows)


def play(env, script, steps=None, **reset):
    """Play one episode of a single environment, or its first steps."""
    env.reset(**reset)
    row = env.get_wrapper_attr("row")
    for t in range(1, 1 + (script.lengths[row] if steps is None else steps)):
        env.step(script.member(row + 1, t))


def play_vector(envs, script, steps, **reset):
    """Step in any autoreset mode. Return `(row, length)` for each episode that has a step."""
    envs.reset(**reset)
    counts, played = [0] * envs.num_envs, []
    for _ in range(steps):
        counts = [count + 1 for count in counts]
        actions = [script.member(row + 1, count) for row, count in enumerate(counts)]
        step = envs.step(stack(script.space, actions))
        has_ended = step.terminated | step.truncated
        for row in np.flatnonzero(has_ended).tolist():
            played.append((row, counts[row]))
            counts[row] = -1 if envs.autoreset == "next_step" else 0
        if envs.autoreset == "disabled" and has_ended.any():
            envs.reset(mask=has_ended)
    return played + [(row, count) for row, count in enumerate(counts) if count > 0]


def counting(*lengths):
    """A small script, for tests of something other than the spaces."""
    members = [np.array([i, -i], np.float32) for i in range(7)]
    return Script(fh.Box(-9, 9, (2,)), members, lengths or (3, 1, 4))


class Reporter(fh.Env[int, int]):
    """Gives the infos that it was made with, one after another, and then terminates."""

    def __init__(self, infos):
        super().__init__(observation_space=fh.Discrete(1), action_space=fh.Discrete(1))
        self.infos = infos

    def _reset(self, seed, options):
        self.t = 0
        return 0, self.infos[0]

    def _step(self, action):
        self.t += 1
        return fh.Step(0, 1.0, self.t == len(self.infos) - 1, info=self.infos[self.t])
