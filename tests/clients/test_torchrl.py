"""TorchRL wraps our environments through `to_gymnasium`, and sees what it sees of Gymnasium's."""

import gymnasium
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torchrl.envs import GymWrapper

from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv

MODES = {"same_step": AutoresetMode.SAME_STEP, "disabled": AutoresetMode.DISABLED}


def cartpole():
    return gymnasium.make("CartPole-v1")


def rollout(theirs):
    env = GymWrapper(theirs, categorical_action_encoding=True)
    env.set_seed(0)
    torch.manual_seed(0)
    steps = env.rollout(60, break_when_any_done=False)
    env.close()
    return steps


def assert_same(ours, theirs):
    assert theirs["next", "done"].sum() > 1
    for key in ("observation", "action", ("next", "observation"), ("next", "done")):
        torch.testing.assert_close(ours[key], theirs[key], rtol=0, atol=0)


def test_one_environment():
    assert_same(rollout(to_gymnasium(from_gymnasium(cartpole()))), rollout(cartpole()))


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_environment_on_workers(mode):
    ours = VectorEnv(
        [lambda: from_gymnasium(gymnasium.make("CartPole-v1"))] * 4, workers=2, autoreset=mode
    )
    theirs = SyncVectorEnv([cartpole] * 4, autoreset_mode=MODES[mode])
    assert_same(rollout(to_gymnasium(ours)), rollout(theirs))
