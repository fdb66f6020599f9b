# Only what the examples use, so that mypy checks them without Stable-Baselines3 and torch.
from typing import Any, Self

from gymnasium import Env
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

class PPO:
    def __init__(
        self,
        policy: str,
        env: Env[Any, Any] | VecEnv | str,
        *,
        learning_rate: float = ...,
        n_steps: int = ...,
        batch_size: int = ...,
        n_epochs: int = ...,
        gamma: float = ...,
        ent_coef: float = ...,
        seed: int | None = ...,
        device: str = ...,
    ) -> None: ...
    def learn(self, total_timesteps: int) -> Self: ...
    def predict(
        self, observation: NDArray[Any] | dict[str, NDArray[Any]], *, deterministic: bool = ...
    ) -> tuple[NDArray[Any], tuple[NDArray[Any], ...] | None]: ...
