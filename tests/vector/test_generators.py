"""A random generator that the factories would copy to several workers is refused."""

import copy
import dataclasses
import functools
import random
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv
from tests.leaks import ROOT

PROGRAM = """
import random
from random import gauss

import numpy as np
from numpy.random import uniform

import fehu_py as fh
from fehu_py.vector import VectorEnv

SOURCES = {"wind": [np.random.default_rng(0)]}

class Dice(fh.Env[int, int]):
    def _reset(self, seed, options):
        if seed is not None:
            random.seed(seed), np.random.seed(seed)
        return 0, {"drawn": [gauss(), uniform()]}

    def _step(self, action):
        return fh.Step(0)

class Windy(Dice):
    def gust(self):
        return SOURCES["wind"][0].random()

class Loaded(Dice):
    own = np.random.RandomState(7)

def draws(workers):
    with VectorEnv([Dice] * 2, workers=workers) as envs:
        return [info["drawn"] for info in (*envs.reset()[1], *envs.reset(seed=0)[1])]

if __name__ == "__main__":
    there, here = draws(2), draws(0)
    print(len({x for numbers in there for x in numbers}), there[2:] == here[2:])
    for factory in (Windy, Loaded):
        try:
            VectorEnv([factory] * 2, workers=2)
        except fh.ArgumentError as error:
            print(str(error).partition(" would be copied to 2 workers")[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("has_file", "places"),
    [(True, ["the global SOURCES", "the attribute Loaded.own"]), (False, ["the factories"] * 2)],
    ids=["script", "notebook"],
)
def test_globals_and_class_attributes(tmp_path, has_file, places):
    (tmp_path / "train.py").write_text(PROGRAM)
    arguments = [tmp_path / "train.py"] if has_file else ["-c", PROGRAM]
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    expected = ["8 True", f"a Generator in {places[0]}", f"a RandomState in {places[1]}"]
    assert (done.stdout.splitlines(), done.stderr) == (expected, "")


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


@dataclasses.dataclass
class Noise:
    source: object

    def die(self):
        return Die(self.source)


@pytest.mark.parametrize(
    ("source", "factory_of"),
    [
        (random.Random(0), lambda source: functools.partial(Die, source)),
        (np.random.RandomState(0), lambda source: lambda: Die(source)),
        (np.random.default_rng(0), lambda source: functools.partial(Die, [source])),
        (np.random.default_rng(0), lambda source: functools.partial(Die, source.normal)),
        (np.random.default_rng(0), lambda source: Noise(source).die),
        (np.random.PCG64(0), lambda source: Noise(np.random.Generator(source)).die),
    ],
    ids=["partial", "closure", "list", "its method", "dataclass", "bit generator"],
)
@pytest.mark.slow
def test_a_generator_for_several_workers_is_refused(source, factory_of):
    with pytest.raises(fh.ArgumentError, match=r"copied to 2 workers.*rng\.spawn"):
        VectorEnv([factory_of(source), factory_of(source)], workers=2)


@pytest.mark.slow
def test_each_way_out_gives_other_numbers_to_each():
    def own_stream():
        die = Die(None)
        die.source = die.rng
        return die

    spawned = [functools.partial(Die, own) for own in np.random.default_rng(0).spawn(2)]
    inside = [lambda: Noise(np.random.default_rng()).die()] * 2
    factories = [*spawned, *inside, own_stream, own_stream]
    assert len(set(rolls(factories[::2] + factories[1::2], workers=2))) == 6


@pytest.mark.slow
def test_environments_of_one_worker_may_share_a_generator():
    factories = [functools.partial(Die, random.Random(0))] * 2
    assert rolls(factories, workers=1) == rolls(factories, workers=0)


@pytest.mark.slow
def test_copies_of_an_environment_with_a_stream_are_told_apart():
    template = from_gymnasium(gymnasium.make("CartPole-v1"))
    template.reset(seed=0)
    with VectorEnv([lambda: copy.deepcopy(template)] * 2, workers=2) as envs:
        first, second = envs.reset()[0].tolist()
    assert first != second


@pytest.mark.slow
def test_a_generator_that_is_not_shared_is_copied_exactly_and_saved():
    factories = [functools.partial(Die, np.random.default_rng(seed)) for seed in (0, 1)]
    with VectorEnv(factories, workers=2) as envs, copy.deepcopy(envs) as twin:
        assert envs.call("roll") == twin.call("roll") == rolls(factories, workers=0)
