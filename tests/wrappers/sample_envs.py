"""Small environments whose every frame is known."""

import itertools

import numpy as np

import fehu_py as fh


class Film(fh.Env):
    """Shows `frames`, one at reset and one a step, and terminates on the last.

    The reward is the step's number, unless `rewards` are given.
    """

    def __init__(self, space, frames, action_space=None, rewards=None):
        actions = fh.Discrete(3) if action_space is None else action_space
        super().__init__(observation_space=space, action_space=actions)
        self.frames, self.rewards, self.actions = frames, rewards, []

    def _reset(self, seed, options):
        self.time = 0
        return self.show(), {"time": 0}

    def _step(self, action):
        self.actions.append(action)
        self.time += 1
        reward = self.time if self.rewards is None else self.rewards[self.time - 1]
        is_last = self.time == len(self.frames) - 1
        return fh.Step(self.show(), reward, is_last, info={"time": self.time})

    def show(self):
        return self.frames[self.time]


class OneBufferFilm(Film):
    """Draws every frame over the one before."""

    def __init__(self, space, frames):
        super().__init__(space, frames)
        self.buffer = np.empty(space.shape, space.dtype)

    def show(self):
        self.buffer[...] = super().show()
        return self.buffer


class Arcade(fh.Env):
    """Shows `[game, frame]` in one buffer. Each game's script lists its lives, frame by frame.

    A game is over on its last frame, and the last script repeats. Each frame scores 2.
    """

    def __init__(self, *scripts, ending="terminated"):
        super().__init__(
            observation_space=fh.Box(0, 255, (2,), np.uint8), action_space=fh.Discrete(3)
        )
        self.scripts = itertools.chain(scripts, itertools.repeat(scripts[-1]))
        self.ending, self.screen = ending, np.zeros(2, np.uint8)
        self.game, self.resets, self.actions = 0, [], []

    def _reset(self, seed, options):
        self.resets.append((seed, options))
        self.game, self.frame, self.lives = self.game + 1, 0, next(self.scripts)
        return self.show()

    def _step(self, action):
        self.actions.append(action)
        self.frame += 1
        screen, info = self.show()
        return fh.Step(screen, 2, info=info, **{self.ending: self.frame == len(self.lives) - 1})

    def show(self):
        self.screen[:] = self.game, self.frame
        return self.screen, {"lives": self.lives[self.frame], "at": (self.game, self.frame)}


def still(space, frame=None):
    """An environment of one step, that shows this frame or else a member."""
    frame = space.sample(rng=np.random.default_rng(0)) if frame is None else frame
    return Film(space, [frame, frame])


def started(env):
    env.reset(seed=0)
    return env


def episode(env, action=0):
    """Take one action until the running episode ends, and return its steps."""
    steps = [env.step(action)]
    while not (steps[-1].terminated or steps[-1].truncated):
        steps.append(env.step(action))
    return steps
