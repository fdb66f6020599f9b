"""Stable-Baselines3 on our vector environment, beside its own. Run it in `.venv-clients`."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from benchmarks.timing import Case
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv

COPIES = 16
STEPS_A_ROLLOUT = 64


def cartpole() -> gymnasium.Env[Any, Any]:
    return gymnasium.make("CartPole-v1")


def bridged_cartpole() -> Any:
    return from_gymnasium(cartpole())


def cases() -> Iterator[Case]:
    if importlib.util.find_spec("stable_baselines3") is None:
        print("clients: skipped, since Stable-Baselines3 is not installed")
        return
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    from fehu_py.interop.stable_baselines3 import to_vec_env

    # Forked workers are as fast as the default ones, and do not each import torch anew.
    peers = {
        "SubprocVecEnv": (2, lambda: SubprocVecEnv([cartpole] * COPIES, start_method="fork")),
        "DummyVecEnv": (0, lambda: DummyVecEnv([cartpole] * COPIES)),
    }
    for peer_name, (workers, make_peer) in peers.items():
        with (
            contextlib.closing(make_peer()) as peer,
            VectorEnv([bridged_cartpole] * COPIES, workers=workers) as ours,
        ):
            name = f"{COPIES} CartPoles, {'on two workers' if workers else 'in process'}"
            both = to_vec_env(ours), peer
            yield Case("SB3 VecEnv.step", name, *map(stepper, both), peer_name, 1, 0.2)
            steps = COPIES * STEPS_A_ROLLOUT
            yield Case("SB3 PPO.learn", name, *map(learner, both), peer_name, steps, 0.2)


def stepper(envs: Any) -> Any:
    rng = np.random.default_rng(0)
    envs.seed(0)
    envs.reset()
    return lambda: envs.step(rng.integers(2, size=COPIES))


def learner(envs: Any) -> Any:
    """Return a call that collects one rollout and trains on it."""
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model = PPO("MlpPolicy", envs, n_steps=STEPS_A_ROLLOUT, batch_size=256, n_epochs=4, seed=0)
    return lambda: model.learn(COPIES * STEPS_A_ROLLOUT, reset_num_timesteps=False)
