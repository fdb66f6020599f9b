"""A random generator that several environments share gives no two workers the same numbers."""

import copy
import functools
import random
import subprocess
import sys

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import VectorEnv
from tests.leaks import ROOT

PROGRAM = """
import random
from random import gauss

import numpy as np
from numpy.random import uniform

import fehu_py as fh
from fehu_py.vector import VectorEnv

NEW, OLD, PLAIN = np.random.default_rng(0), np.random.RandomState(7), random.Random(7)

class Dice(fh.Env[int, int]):
    own = np.random.Generator(np.random.SFC64(0))

    def _reset(self, seed, options):
        if seed is not None:
            random.seed(seed), np.random.seed(seed)
        shared = [NEW.random(), OLD.rand(), PLAIN.random(), self.own.random()]
        return 0, {"built in": [gauss(), uniform()], "shared": shared}

    def _step(self, action):
        return fh.Step(0)

def draws(workers):
    with VectorEnv([Dice] * 3, workers=workers) as envs:
        return [*envs.reset()[1], *envs.reset(seed=0)[1]]

if __name__ == "__main__":
    first, again, here = draws(3), draws(3), draws(0)
    print(len({x for info in first for numbers in info.values() for x in numbers}))
    print([info["shared"] for info in first] == [info["shared"] for info in again])
    print([info["built in"] for info in first[3:]] == [info["built in"] for info in here[3:]])
"""


@pytest.mark.parametrize("has_file", [True, False], ids=["script", "notebook"])
def test_globals_and_class_attributes(tmp_path, has_file):
    (tmp_path / "train.py").write_text(PROGRAM)
    arguments = [tmp_path / "train.py"] if has_file else ["-c", PROGRAM]
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["36", "True", "True"], "")


class Die(fh.Env[int, int]):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def _reset(self, seed, options):
        return 0, {}

    def _step(self, action):
        return fh.Step(0)

    def roll(self):
        return self.source.random()


def rolls(factories, workers):
    with VectorEnv(factories, workers=workers) as envs:
        return envs.call("roll")


@pytest.mark.parametrize(
    "factory_of",
    [
        lambda source: functools.partial(Die, source),
        lambda source: lambda: Die(source),
        lambda source: lambda source=source: Die(source),
    ],
    ids=["partial", "closure", "default"],
)
def test_the_argument_of_several_factories(factory_of):
    source = random.Random(0)
    assert len(set(rolls([factory_of(source)] * 4, workers=2))) == 4
    assert source.getstate() == random.Random(0).getstate()


def test_a_generator_that_is_not_shared_is_copied_exactly():
    def factories():
        template = Die(np.random.default_rng(5))
        own = [functools.partial(Die, np.random.default_rng(seed)) for seed in (0, 1)]
        return [own[0], lambda: copy.deepcopy(template), own[1], lambda: copy.deepcopy(template)]

    assert rolls(factories(), workers=2) == rolls(factories(), workers=0)
