"""Batched environments and vector wrappers on torch's tensors, and the PPO example."""

import re
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch

import fehu_py as fh
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import ConvertArrays
from tests.batch import library_cases as cases
from tests.batch.envs import Puppet, Walkers
from tests.vector.test_generators import Die

PPO = Path(__file__).parents[2] / "examples" / "cart_pole_ppo.py"


class TestTorch(cases.DeviceCases):
    xp = torch


class TestConformance(cases.BatchEnvConformance):
    xp = torch


class TestStack(cases.StackConformance):
    xp = torch


@pytest.mark.parametrize(
    "make", [lambda: Walkers(2, xp=torch), lambda: ConvertArrays(Walkers(2), torch)]
)
def test_a_networks_output_is_an_action_whatever_its_float_type_or_gradient(make):
    envs = make()
    envs.reset()
    for dtype in (torch.bfloat16, torch.float16, torch.float64):
        actions = torch.full((2, 1), 0.5, dtype=dtype, requires_grad=True)
        assert envs.step(actions).rewards.tolist() == [0.5, 0.5]
        with pytest.raises(fh.ElementError, match=r"\[0\]\[0\]: 2.0 is above"):
            envs.step(actions * 4)
    with pytest.raises(fh.ElementError, match="got one on meta"):
        envs.step(torch.zeros((2, 1), device="meta"))


def test_a_dtype_that_torch_cannot_compare_is_refused():
    with pytest.raises(fh.UnsupportedSpaceError, match=r"no uint16.*signed"):
        Puppet(fh.Box(0, 9, (), np.uint16), xp=torch)


def test_ppo_learns_resumes_and_films(tmp_path):
    def train(updates):
        command = [sys.executable, PPO, tmp_path, "--updates", str(updates)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    first, second = train(5), train(30)
    assert "resuming" not in first
    assert second.startswith("resuming after update 5\nupdate 10:")
    returns = [int(number) for number in re.findall(r"mean return (\d+)", first + second)]
    assert returns[0] < 100 < 200 < max(returns)
    length = int(re.search(r"stayed up for (\d+)", second)[1])
    assert length > 200
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "cart_pole.mp4")[0] == length + 1


def test_a_torch_generator_is_not_copied_to_several_workers():
    def holding(source):
        return lambda: Die(source)

    with pytest.raises(fh.ArgumentError, match="Generator in the factories would be copied"):
        VectorEnv([holding([torch.Generator()])] * 2, workers=2)
    with VectorEnv([holding(torch.default_generator)] * 2, workers=2) as envs:
        assert envs.reset()[0].tolist() == [0, 0]


def test_numpy_checks_a_tensor_on_the_cpu_and_the_action_keeps_its_gradient(monkeypatch):
    envs = Puppet(fh.Box(0, 1, (2,)), fh.Box(0, 1, ()), xp=torch)
    envs.reset()
    monkeypatch.delattr(envs.xp, "all")  # Torch's own verdict would need it.
    actions = torch.full((3,), 0.5, requires_grad=True)
    observations = envs.step(actions).observations
    assert envs.actions[0].requires_grad
    assert envs.actions[0].data_ptr() != actions.data_ptr()
    assert observations.data_ptr() != envs.shown.data_ptr()
