"""A pool that an earlier release pickled goes on as it did there.

`python -m tests.vector.test_released_pickles FUNCTION`, under each release, wrote its file.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import VectorEnv
from tests.sample_spaces import same_element

FILE = Path(__file__).with_name("pools-0.1.0.pickle")
FILE_0_2 = FILE.with_name("pools-0.2.0.pickle")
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


def test_a_reset_that_was_due_is_no_step():
    saved, _ = pickle.loads(FILE.read_bytes())["next_step"]
    with pickle.loads(saved) as envs:
        step = envs.step({"x": np.zeros((2, 1), np.float32)})
    assert step.restarted.all()
    assert not step.stepped.any()


def test_a_pool_that_saved_no_observations_takes_a_mask_after_one_step():
    saved, expected = pickle.loads(FILE.read_bytes())["same_step"]
    with pickle.loads(saved) as envs:
        with pytest.raises(fh.StateError, match="step once"):
            envs.reset(mask=[True, False])
        assert play(envs, 1) == expected[:1]
        assert envs.reset(mask=[True, False])[0]["x"][1].tolist() == expected[0][0][1]


class Draws(fh.Env):
    def __init__(self, space):
        super().__init__(observation_space=space, action_space=fh.Discrete(2))

    def _reset(self, seed, options):
        return self.observation_space.sample(rng=self.rng), {}

    def _step(self, action):
        return fh.Step(self.observation_space.sample(rng=self.rng))


LEAVES = {
    "box": fh.Box(0, 1, (2,)),
    "float": fh.Float(0, 1),
    "bool": fh.Bool(),
    "choice": fh.Choice(["a", "b", "c"]),
    "ragged": fh.Sequence(fh.Box(0, 1, (1,)), min_length=1),
}


@pytest.mark.parametrize("name", [*LEAVES, "all", pytest.param("workers", marks=pytest.mark.slow)])
def test_a_masked_reset_gives_the_observations_that_were_saved(name):
    saved, expected = pickle.loads(FILE_0_2.read_bytes())[name]
    with pickle.loads(saved) as envs:
        assert same_element(envs.reset(mask=[False, True, False])[0], expected)


def write_0_2():
    stored = {}
    for name, space in (LEAVES | dict.fromkeys(["all", "workers"], fh.Dict(LEAVES))).items():
        with VectorEnv([partial(Draws, space)] * 3, workers=2 * (name == "workers")) as envs:
            envs.reset(seed=0)
            envs.step([0, 0, 0])
            stored[name] = pickle.dumps(envs), envs.reset(mask=[False, True, False])[0]
    with FILE_0_2.open("xb") as file:
        pickle.dump(stored, file)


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

    getattr(test_released_pickles, sys.argv[1])()
