"""Keeping the end of an episode safe from the reset that a `SyncVectorEnv` makes in the same step.

Gymnasium holds the final observation by reference while it resets, so an environment that reuses
its buffer would overwrite it. The workers of an `AsyncVectorEnv` are out of reach, so the bridge
refuses that mode there.
"""

from __future__ import annotations

from typing import Any

from gymnasium.vector import SyncVectorEnv, VectorEnv

from fehu_py.vector.snapshots import snapshot


def step_keeping_finals(envs: VectorEnv[Any, Any, Any], actions: Any) -> object:
    """Step `envs`. If it is a `SyncVectorEnv`, each row's end is copied before that row's reset."""
    inner: Any = envs.unwrapped
    if not isinstance(envs.unwrapped, SyncVectorEnv):
        return envs.step(actions)
    # The rows are replaced only for this call, since their owner may read or pickle `inner.envs`.
    rows, inner.envs = inner.envs, list(map(_CopiesItsEnd, inner.envs))
    try:
        return envs.step(actions)
    finally:
        inner.envs = rows


class _CopiesItsEnd:
    """Stands for one Gymnasium environment, and copies what the last step of an episode gives."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        if terminated or truncated:
            observation, info = snapshot(observation), snapshot(info)
        return observation, reward, terminated, truncated, info
