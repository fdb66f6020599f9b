"""Our vector environments for Stable-Baselines3. It needs the `stable-baselines3` extra."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fehu_py._core.errors import UnsupportedSpaceError, under
from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import Array
from fehu_py.env import Info
from fehu_py.interop.gymnasium.bridge import (
    convert_actions,
    follow_seed,
    has_row_attribute,
    seeded_apart,
)
from fehu_py.interop.gymnasium.elements import converter
from fehu_py.interop.gymnasium.specs import build_spaces, parts_of
from fehu_py.spaces.stacking import unstack
from fehu_py.vector import BaseVectorEnv
from fehu_py.vector.base import vector_env_argument
from fehu_py.vector.wrappers.convert import on_host
from fehu_py.vector.wrappers.statistics import row_values, vector_statistics_keys

with needs_extra("stable-baselines3"):
    from gymnasium import spaces
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import VecEnv

__all__ = ["ToVecEnv", "to_vec_env"]

Indices = int | Iterable[int] | None

# A pool's own `set_attr` must see these, to refuse them.
_GUARD_SETTINGS = ("observation_space", "action_space", "out_of_bounds")


def to_vec_env(envs: BaseVectorEnv[Any, Any]) -> ToVecEnv:
    """Return one of our vector environments as Stable-Baselines3's `VecEnv`.

    Its spaces and elements are those that `to_gymnasium` gives. Stable-Baselines3 counts a Discrete
    from 0, so another `start` is refused: use a Choice of the numbers, with `indices=True`.

    `RecordEpisodeStatistics` serves as its `Monitor`, around the vector or in its rows, as in
    `make_atari`. With a `TimeLimit` above that wrapper, `evaluate_policy` sums the rewards itself.

    Args:
        envs: Any vector environment. Unless its `autoreset` is "same_step", as by default, it must
            take `reset(mask=...)`, since Stable-Baselines3 wants each episode restarted at once.
    """
    return ToVecEnv(envs)


class ToVecEnv(VecEnv):
    """Our vector environment `fehu_env` as a `VecEnv`, whose methods Stable-Baselines3 documents.

    Args:
        envs: As for `to_vec_env`, which makes one.
    """

    def __init__(self, envs: BaseVectorEnv[Any, Any]) -> None:
        self.fehu_env, self._on_host = vector_env_argument(envs), on_host(envs)
        observations, actions = build_spaces(
            envs.single_observation_space, envs.single_action_space
        )
        for name, space in (("observation_space", observations), ("action_space", actions)):
            with under(name):
                _require_numbering_from_zero(space)
        follow_seed(envs.single_action_space, seeded_apart(actions))
        self._observations = converter(envs.single_observation_space, observations)
        self._actions = converter(envs.single_action_space, actions)
        super().__init__(envs.num_envs, observations, actions)
        self.metadata = envs.metadata | self.metadata

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seeds of the next `reset`, and return them.

        Args:
            seed: That of the first environment. None draws one that even EnvPool can take, whose
                seeds are signed 32-bit integers.
        """
        if seed is None:
            seed = int(np.random.randint(2**31 - self.num_envs))
        return super().seed(seed)

    def reset(self) -> Any:
        """Start every episode, with what `seed` and `set_options` were given since the last."""
        first, options = self._seeds[0], [own or None for own in self._options]
        # `seed` counts up from the first, as our `reset` does. A BatchEnv takes no list.
        is_shared = all(own is options[0] for own in options)
        observations, infos = self._on_host.reset(
            seed=first, options=options[0] if is_shared else options, keep_options=False
        )
        self.reset_infos = list(infos)
        self._seeds, self._options = [None] * self.num_envs, [{} for _ in options]
        return self._observations.batch_to_gymnasium(observations)

    def step_async(self, actions: Array) -> None:
        """Begin a step.

        Args:
            actions: One row for each environment.
        """
        actions = convert_actions(self._actions.batch_from_gymnasium, actions, self.fehu_env)
        self._on_host.send(actions)

    def step_wait(self) -> tuple[Any, Array, Array, list[Info]]:
        """Finish the step. Return observations, rewards, which episodes ended, and infos."""
        observations, rewards, terminated, truncated, lazy_infos = self._on_host.receive()
        ended, infos = terminated | truncated, list(lazy_infos)
        rows = ended.nonzero()[0].tolist()
        if self.fehu_env.autoreset == "same_step":
            for row in rows:
                start = self.reset_infos[row] = infos[row]
                final = self._observations.to_gymnasium(start.pop("final_observation"))
                infos[row] = {**start.pop("final_info"), "terminal_observation": final}
        elif rows:  # Stable-Baselines3 wants each episode restarted in the step that ends it.
            finals = list(unstack(self.fehu_env.single_observation_space, observations))
            observations, starts = self._on_host.reset(mask=ended)
            for row in rows:
                infos[row]["terminal_observation"] = self._observations.to_gymnasium(finals[row])
                self.reset_infos[row] = starts[row]
        for info, is_cut_short in zip(infos, (truncated > terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = is_cut_short
        observations = self._observations.batch_to_gymnasium(observations)
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        """Close `fehu_env`."""
        self.fehu_env.close()

    def get_images(self) -> Sequence[Any]:
        """Return what each environment draws."""
        return self.fehu_env.render()

    def has_attr(self, attr_name: str) -> bool:
        """Say whether the environments have an attribute.

        Args:
            attr_name: Its name.
        """
        return has_row_attribute(self.get_attr, attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        """Return an attribute of some environments.

        Args:
            attr_name: Its name.
            indices: One environment, several, or None for all.
        """
        is_shared = attr_name == "render_mode"  # Stable-Baselines3 asks every vector for it.
        envs = self.fehu_env
        values = [envs.render_mode] * self.num_envs if is_shared else envs.get_attr(attr_name)
        return [values[row] for row in self._rows(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        """Set an attribute of some environments, on the outermost wrapper that has it.

        Args:
            attr_name: Its name.
            value: Its new value.
            indices: One environment, several, or None for all.
        """
        envs, rows = self.fehu_env, self._rows(indices)
        if len(set(rows)) == self.num_envs:
            envs.set_attr(attr_name, [value] * self.num_envs)
        elif envs.has_row_seeds and attr_name not in _GUARD_SETTINGS and self.has_attr(attr_name):
            # Each row is an environment of its own, so the others need not be touched.
            envs.call_at(rows, "set_wrapper_attr", attr_name, value)
        else:
            old = envs.get_attr(attr_name)
            envs.set_attr(attr_name, [value if row in rows else x for row, x in enumerate(old)])

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Call a method of some environments.

        Args:
            method_name: Its name.
            *method_args: Its arguments.
            indices: One environment, several, or None for all.
            **method_kwargs: Its keyword arguments.
        """
        rows = self._rows(indices)
        return self.fehu_env.call_at(rows, method_name, *method_args, **method_kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """Say whether `info["episode"]` holds the returns, if asked about `Monitor`.

        `evaluate_policy` then reports those, and otherwise sums the rewards itself. It would wait
        for ever for the statistics of an episode that a `TimeLimit` above them had truncated.

        Args:
            wrapper_class: A Gymnasium wrapper. For any but `Monitor` the answer is False.
            indices: One environment, several, or None for all.
        """
        is_monitored = (
            wrapper_class is Monitor
            and "episode" in vector_statistics_keys(self.fehu_env)
            and not any("episode" in own for own in row_values(self.fehu_env, "hidden_stats_keys"))
        )
        return [is_monitored for _ in self._rows(indices)]

    def _rows(self, indices: Indices) -> list[int]:
        rows = range(self.num_envs)
        if indices is None:
            return list(rows)
        return [rows[i] for i in (indices if isinstance(indices, Iterable) else [indices])]


def _require_numbering_from_zero(space: spaces.Space[Any]) -> None:
    """Stable-Baselines3 ignores `start`, so it would choose and encode other numbers."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        raise UnsupportedSpaceError(
            f"Stable-Baselines3 counts from 0, but {space} does not: use a Choice of the numbers, "
            "which it sees as their positions, and give the vector environment indices=True"
        )
    for step, part in parts_of(space).items():
        with under(step):
            _require_numbering_from_zero(part)
