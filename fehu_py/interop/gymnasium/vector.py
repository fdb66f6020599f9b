"""One of our vector environments as a Gymnasium one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentTypeError, describe, located
from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import Array
from fehu_py.env.base import Info
from fehu_py.interop.gymnasium.elements import converter
from fehu_py.interop.gymnasium.envs import gymnasium_metadata
from fehu_py.interop.gymnasium.spaces import build_space
from fehu_py.vector import BaseVectorEnv, EnvError

with needs_extra("gymnasium"):
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space

_MODES = {"same_step": AutoresetMode.SAME_STEP, "next_step": AutoresetMode.NEXT_STEP}


class GymnasiumVectorEnv(VectorEnv[Any, Any, Any]):
    """Our vector environment `fehu_env` as a Gymnasium one. `to_gymnasium` makes one.

    Infos come as one dict of arrays, with a mask `_key` beside each `key`. Most of Gymnasium's
    vector wrappers need a `fehu_env` that was made with `autoreset="next_step"`.
    """

    def __init__(self, env: BaseVectorEnv[Any, Any]) -> None:
        if not isinstance(env, BaseVectorEnv):
            raise ArgumentTypeError(
                f"env must be a fehu_py vector environment, got {describe(env)}"
            )
        self.fehu_env = env
        self.num_envs, self.render_mode = env.num_envs, env.render_mode
        specs = env.single_observation_space.spec, env.single_action_space.spec
        self.single_observation_space, self.single_action_space = located(
            ("observation_space", "action_space"), map(build_space, specs)
        )
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self.metadata = {**_own_metadata(env), "autoreset_mode": _MODES[env.autoreset]}
        observations = converter(env.single_observation_space, self.single_observation_space)
        self._export_batch = observations.batch_to_gymnasium
        self._export_final = observations.to_gymnasium

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """Start every episode afresh."""
        observations, infos = self.fehu_env.reset(seed=seed, options=options)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        return self._export_batch(observations), _by_key(dict(enumerate(infos)), self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        """Apply a batch of actions."""
        observations, rewards, terminated, truncated, infos = self.fehu_env.step(actions)
        finals = {}
        if self.fehu_env.autoreset == "same_step":
            for index in np.flatnonzero(terminated | truncated).tolist():
                finals[index] = self._export_final(infos[index].pop("final_observation"))
        info = _by_key(dict(enumerate(infos)), self.num_envs)
        if finals:
            info["final_obs"] = _objects(finals, self.num_envs)
            info["_final_obs"] = terminated | truncated
        return self._export_batch(observations), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        """Return what each environment draws."""
        return tuple(self.fehu_env.render())

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, or read an attribute."""
        return tuple(self.fehu_env.call(name, *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each environment. As in Gymnasium, a method is called."""
        return self.call(name)

    def close_extras(self, **kwargs: Any) -> None:
        """Close `fehu_env`."""
        self.fehu_env.close()

    def __del__(self) -> None:
        """Leave `fehu_env` open. Gymnasium 1.2 would close it, though the caller may hold it."""


def _own_metadata(env: BaseVectorEnv[Any, Any]) -> dict[str, Any]:
    try:
        metadata = env.call("metadata")[0]
    except EnvError:  # Our own environments need have none.
        metadata = {}
    return gymnasium_metadata(metadata, env.render_mode)


def _by_key(infos: Mapping[int, Info], n: int) -> Info:
    """Turn the infos of some environments, by index, into Gymnasium's layout."""
    columns: dict[str, dict[int, Any]] = {}
    for index, info in infos.items():
        for key, item in info.items():
            columns.setdefault(key, {})[index] = item
    result: Info = {}
    for key, column in columns.items():
        is_nested = all([isinstance(item, dict) for item in column.values()])
        result[key] = _by_key(column, n) if is_nested else _stacked(column, n)
        result[f"_{key}"] = mask = np.zeros(n, bool)
        mask[list(column)] = True
    return result


def _stacked(column: Mapping[int, Any], n: int) -> Array:
    """Make an array of numbers if that changes none of them, and else one of objects.

    Gymnasium takes the dtype of the first item, so that 0 beside 0.5 gives two zeros.
    """
    items = list(column.values())
    if not all(
        [isinstance(item, int | float | np.number | np.bool_ | np.ndarray) for item in items]
    ):
        return _objects(column, n)
    try:
        rows = np.array(items)
    except ValueError:  # Their shapes differ.
        return _objects(column, n)
    if rows.dtype == object or (rows.dtype.kind == "f" and any(map(_is_huge_integer, items))):
        return _objects(column, n)
    array = np.zeros((n, *rows.shape[1:]), rows.dtype)
    array[list(column)] = rows
    return array


def _is_huge_integer(x: Any) -> bool:
    """Say whether float64 might round `x`."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "iu" and bool(((x > 2**53) | (x < -(2**53))).any())
    return isinstance(x, int | np.integer) and abs(int(x)) > 2**53


def _objects(column: Mapping[int, Any], n: int) -> Array:
    array = np.full(n, None, object)
    for index, item in column.items():
        array[index] = item
    return array
