from collections.abc import Sequence
from typing import Any

from gymnasium import Space

class VecEnv:
    num_envs: int
    metadata: dict[str, Any]
    reset_infos: list[dict[str, Any]]
    _seeds: list[int | None]
    _options: list[dict[str, Any]]
    def __init__(
        self, num_envs: int, observation_space: Space[Any], action_space: Space[Any]
    ) -> None: ...
    def seed(self, seed: int | None = None) -> Sequence[int | None]: ...
    def close(self) -> None: ...
