"""A pool that release 0.1.0 pickled goes on as it did there.

`python -m tests.vector.test_released_pickles`, under that release, wrote the file.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import VectorEnv

FILE = Path(__file__).with_name("pools-0.1.0.pickle")
MODES = "same_step", "next_step"


class Drift(fh.Env):
    """The release could pickle a pool only if both spaces were products of Boxes."""

    def __init__(self):
        space = fh.Dict(x=fh.Box(-1, 1, (1,)))
        super().__init__(observation_space=space, action_space=space)

    def _reset(self, seed, options):
        self.steps = 0
        return {"x": self.rng.random(1, np.float32)}, {}

    def _step(self, action):
        self.steps += 1
        return fh.Step(action, self.rng.random(), terminated=self.steps == 2)


def play(envs, count):
    steps = [envs.step({"x": np.zeros((2, 1), np.float32)}) for _ in range(count)]
    return [(step[0]["x"].tolist(), step[1].tolist(), step[2].tolist()) for step in steps]


@pytest.mark.parametrize("autoreset", MODES)
def test_it_goes_on_with_its_episodes(autoreset):
    saved, expected = pickle.loads(FILE.read_bytes())[autoreset]
    with pickle.loads(saved) as envs:
        assert play(envs, len(expected)) == expected


def write():
    stored = {}
    for autoreset in MODES:
        with VectorEnv([Drift] * 2, autoreset=autoreset) as envs:
            envs.reset(seed=0)
            play(envs, 2)
            stored[autoreset] = pickle.dumps(envs), play(envs, 5)
    with FILE.open("xb") as file:
        pickle.dump(stored, file)


if __name__ == "__main__":
    from tests.vector import test_released_pickles  # The pickle must name this module.

    test_released_pickles.write()
