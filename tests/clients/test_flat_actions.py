"""Stable-Baselines3's PPO learns a Union of record actions, through built-in wrappers alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from stable_baselines3 import PPO

import fehu_py as fh
from fehu_py.interop.gymnasium import to_gymnasium
from fehu_py.wrappers import FlattenAction, FlattenObservation

torch.set_num_threads(1)  # The network is tiny, and threads only compete.


@dataclass(frozen=True)
class Move:
    dx: Annotated[float, fh.Float(-4, 4)]


@dataclass(frozen=True)
class Pick:
    count: Annotated[int, fh.Int(1, 3)]


@dataclass(frozen=True)
class View:
    distance: Annotated[float, fh.Float(-2, 2)]
    apples: Annotated[int, fh.Int(0, 3)]


class Orchard(fh.Env[View, Move | Pick]):
    """Pays 1 for picking just the apples that are there or, with none, for moving to the tree."""

    def _reset(self, seed, options):
        apples = int(self.rng.choice([0, 0, 1, 3]))
        self.view = View(0.0 if apples else float(self.rng.choice([-2, 2])), apples)
        return self.view, {}

    def _step(self, action):
        match action:
            case Move(dx) if not self.view.apples:
                reward = max(0, 1 - abs(dx - self.view.distance) / 4)
            case Pick(count) if self.view.apples:
                reward = 1 - abs(count - self.view.apples) / 2
            case _:
                reward = 0
        return fh.Step(self.view, reward=reward, terminated=True)


def flat_orchard():
    return to_gymnasium(FlattenAction(FlattenObservation(Orchard())))


def mean_reward(model):
    env = flat_orchard()
    actions = (model.predict(env.reset(seed=i)[0], deterministic=True)[0] for i in range(100))
    return np.mean([env.step(action)[1] for action in actions])


def test_ppo_learns_a_union_of_records():
    settings = {"n_steps": 256, "batch_size": 128, "n_epochs": 5, "learning_rate": 3e-3}
    model = PPO("MlpPolicy", flat_orchard(), seed=0, device="cpu", **settings)
    assert mean_reward(model) < 0.55  # No policy that keeps to one branch earns more.
    assert mean_reward(model.learn(4096)) > 0.85
