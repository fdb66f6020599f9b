"""Stable-Baselines3 takes our environments through `to_gymnasium`, and learns on them."""

import importlib
from pathlib import Path

import pytest
import torch
from stable_baselines3.common.env_checker import check_env

from fehu_py.interop.gymnasium import to_gymnasium


@pytest.fixture
def example(monkeypatch):
    """Import an example as its own folder's programs do."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module


def test_the_grid_world_passes_its_checker(example):
    check_env(to_gymnasium(example("grid_world").make_env()))


def test_ppo_learns_the_grid_world(example):
    torch.set_num_threads(1)  # The network is tiny, and threads only compete.
    world, train = example("grid_world"), example("grid_world_ppo").train

    def solved(policy):
        return [world.route(policy, start) is not None for start in world.STARTS]

    assert not any(solved(train(timesteps=0)))
    assert all(solved(train()))
