from typing import Any

from gymnasium import Space

class _Env:
    agents: list[Any]
    possible_agents: list[Any]
    def observation_space(self, agent: Any) -> Space[Any]: ...
    def action_space(self, agent: Any) -> Space[Any]: ...

class ParallelEnv(_Env): ...

class AECEnv(_Env):
    agent_selection: Any
    rewards: dict[Any, float]
    _cumulative_rewards: dict[Any, float]
    terminations: dict[Any, bool]
    truncations: dict[Any, bool]
    infos: dict[Any, dict[str, Any]]
    def last(self) -> tuple[Any, float, bool, bool, dict[str, Any]]: ...
    def step(self, action: Any) -> None: ...
