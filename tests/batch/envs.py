"""Batched environments for the tests. They run on any array library."""

import numpy as np

import fehu_py as fh
from fehu_py.vector import BatchEnv
from fehu_py.vector.batch.library import array_library


class Walkers(BatchEnv):
    """The conformance suite's `Walker`, for many rows."""

    per_row = ("position", "steps", "stride", "scaled")

    def __init__(self, n, **options):
        spaces = {"observation_space": fh.Box(-100, 100, (2,)), "action_space": fh.Box(-1, 1, (1,))}
        super().__init__(n, **spaces | options)
        self.position = self.xp.zeros(n, dtype=self.xp.float32, device=self.device)
        self.steps = self.xp.zeros(n, dtype=self.xp.int32, device=self.device)
        self.stride = self.position + 1

    def _reset(self, mask, options):
        self.position = self.xp.where(mask, options["start"] if options else 0.0, self.position)
        self.steps = self.xp.where(mask, 0, self.steps)

    def _step(self, actions):
        self.position += actions[:, 0] * self.stride
        self.steps += 1
        return actions[:, 0], self.position >= 2, self.steps >= 4, {"steps": self.steps}

    def _observe(self):
        return self.xp.stack([self.position, self.xp.astype(self.steps, self.xp.float32)], axis=1)

    def scaled(self, factor, mask):
        return self.stride * factor


class Puppet(BatchEnv):
    """Observes `shown`, and gives `result` from `_step`, whatever a test sets them to."""

    def __init__(self, observation_space, action_space=None, n=3, **options):
        action_space = fh.Discrete(2) if action_space is None else action_space
        options["indices"] = True
        super().__init__(
            n, observation_space=observation_space, action_space=action_space, **options
        )
        self.show(self.observation_space.sample(rng=np.random.default_rng(0)))
        self.give(np.zeros(n, np.float32), np.zeros(n, bool), np.zeros(n, bool))
        self.actions, self.resets = [], []

    def show(self, batch):
        self.shown = moved(self, batch)

    def give(self, *result):
        self.result = moved(self, result)

    def _reset(self, mask, options):
        self.resets.append((mask, options))

    def _step(self, actions):
        self.actions.append(actions)
        return self.result

    def _observe(self):
        return self.shown


def moved(envs, x):
    """Put the NumPy arrays of a batch on the device of `envs`."""
    library = array_library(envs.xp, envs.device)
    return _each_array(lambda array: library.put(array.copy()), x, np.ndarray)


def on_host(envs, x):
    """Invert `moved`. Each array must be on the device of `envs`."""
    library = array_library(envs.xp, envs.device)
    like = library.zeros((1,), np.dtype(bool))

    def fetch(array):
        assert array.device == like.device
        return np.array(library.fetch(array))

    return _each_array(fetch, x, type(like))


def _each_array(function, x, array_type):
    if isinstance(x, dict):
        return {key: _each_array(function, item, array_type) for key, item in x.items()}
    if type(x) is tuple:
        return tuple(_each_array(function, item, array_type) for item in x)
    return function(x) if isinstance(x, array_type) else x
