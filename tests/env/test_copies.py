"""A copy of an environment goes on as the original would, or is refused."""

import copy
import pickle

import gymnasium
import pytest
from gymnasium.utils import EzPickle

import fehu_py as fh
from fehu_py import wrappers as w
from fehu_py.interop.gymnasium import from_gymnasium
from tests.env.scripted import Dice, Scripted, started

every_way = pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"]
)


class Forgetful(gymnasium.Env, EzPickle):
    observation_space = action_space = gymnasium.spaces.Discrete(9)

    def __init__(self):
        EzPickle.__init__(self)
        self.time = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}


class Arm:
    def __init__(self, simulator):
        self.simulator, self.itself = simulator, self


class Holding(Scripted):
    def __init__(self, simulator):
        super().__init__()
        self.simulator = simulator


class Saving(Holding):
    def __getstate__(self):
        return {**vars(self), "simulator": self.simulator.time}


class ItselfForgetful(Scripted, EzPickle):
    def __init__(self):
        Scripted.__init__(self)
        EzPickle.__init__(self)


@every_way
@pytest.mark.parametrize(
    "make",
    [
        lambda: w.TimeLimit(from_gymnasium(gymnasium.wrappers.TimeLimit(Forgetful(), 9)), 9),
        lambda: Holding(Forgetful()),
        lambda: Holding({"left": gymnasium.Wrapper(Forgetful())}),
        lambda: Holding([Arm(Forgetful())]),
        ItselfForgetful,
    ],
)
def test_an_ezpickle_can_be_copied_only_before_a_reset(clone, make):
    env = make()
    assert clone(env).reset()[0] == 0
    with pytest.raises(fh.StateError, match=r"cannot be copied .*Forgetful is an EzPickle"):
        clone(started(env))


@every_way
def test_an_environment_may_save_its_simulator_itself(clone):
    assert clone(started(Saving(Forgetful()))).simulator == 0


@every_way
def test_a_copy_of_a_stack_steps_its_own_layers(clone):
    env = started(w.ClipReward(w.RecordEpisodeStatistics(w.TimeLimit(Dice(), 2))))
    twin = clone(env)
    steps = [twin.step(0)[:4], twin.step(0)[:4]]
    assert steps == [env.step(0)[:4], env.step(0)[:4]]
    assert list(twin.env.length_queue) == list(env.env.length_queue) == [2]


def test_a_pickle_of_a_stack_names_public_modules():
    data = pickle.dumps(started(w.RecordEpisodeStatistics(w.TimeLimit(fh.Wrapper(Dice()), 2))), 0)
    modules = {line.partition(b"cfehu_py")[2] for line in data.splitlines() if b"cfehu_py" in line}
    assert modules == {b"", b".wrappers"}
