from collections.abc import Callable
from typing import Any

from gymnasium import Env
from stable_baselines3.common.vec_env import VecEnv

def make_vec_env(
    env_id: str | Callable[..., Env[Any, Any]], n_envs: int = ..., seed: int | None = ...
) -> VecEnv: ...
