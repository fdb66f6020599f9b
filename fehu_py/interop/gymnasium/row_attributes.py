"""The attributes and methods of each row of a Gymnasium vector environment."""

from __future__ import annotations

from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from fehu_py._core.errors import ArgumentError, describe
from fehu_py.env.layers import layers_of
from fehu_py.interop.gymnasium.to_vector import GymnasiumVectorEnv
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.attributes import call_for_rows, value_by_row, value_of_rows
from fehu_py.vector.batch.library import NUMPY
from fehu_py.vector.snapshots import snapshot


def row_attributes(
    env: VectorEnv[Any, Any, Any],
) -> BaseVectorEnv[Any, Any] | _SeparateRows | _NativeRows:
    """Return what has `get_attr`, `set_attr`, `call_at` and `has_row_seeds` for `env`'s rows."""
    inner = env.unwrapped
    if isinstance(inner, GymnasiumVectorEnv):
        return inner.fehu_env
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return _SeparateRows(inner)
    return _NativeRows(env)


class _SeparateRows:
    """Each row is an environment of its own."""

    has_row_seeds = True

    def __init__(self, env: SyncVectorEnv[Any, Any] | AsyncVectorEnv[Any, Any]) -> None:
        self._env = env

    def get_attr(self, name: str) -> list[Any]:
        self._require(name)
        # Gymnasium's own `get_attr` would call a method.
        return [snapshot(value) for value in self._env.call("get_wrapper_attr", name)]

    def set_attr(self, name: str, values: list[Any]) -> None:
        self._require(name)
        self._env.set_attr(name, [snapshot(value) for value in values])

    def call_at(self, indices: list[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        self._require(name)
        if isinstance(self._env, SyncVectorEnv):
            found = [self._env.envs[row].get_wrapper_attr(name) for row in indices]
            return [snapshot(each(*args, **kwargs) if callable(each) else each) for each in found]
        if sorted(indices) != list(range(self._env.num_envs)):
            raise ArgumentError(
                "Gymnasium's AsyncVectorEnv can call only all of its environments: use call(), or "
                "fehu_py.vector.VectorEnv with workers="
            )
        results = self._env.call(name, *args, **kwargs)
        return [results[row] for row in indices]

    def _require(self, name: str) -> None:
        # An AsyncVectorEnv's worker ends at any exception, and `set_attr` adds a misspelled name.
        if not all(self._env.call("has_wrapper_attr", name)):
            raise AttributeError(f"an environment of {self._env} has no attribute {describe(name)}")


class _NativeRows:
    """One object holds all the rows, as a `BatchEnv` does."""

    has_row_seeds = False

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env, self._n = env, env.num_envs

    def get_attr(self, name: str) -> list[Any]:
        return value_by_row(NUMPY, self._n, getattr(self._holder(name), name))

    def set_attr(self, name: str, values: list[Any]) -> None:
        holder = self._holder(name)
        setattr(holder, name, value_of_rows(NUMPY, name, getattr(holder, name), values))

    def call_at(self, indices: list[int], name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        found = getattr(self._holder(name), name)
        return call_for_rows(NUMPY, self._n, indices, name, found, args, kwargs)

    def _holder(self, name: str) -> object:
        layers = layers_of(self._env)
        return next((layer for layer in layers if hasattr(layer, name)), layers[-1])
