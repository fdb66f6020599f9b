"""One of our vector environments as a Gymnasium one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fehu_py._core.errors import ArgumentError
from fehu_py._core.numbers import Array
from fehu_py.env import Info
from fehu_py.interop.gymnasium.bridge import (
    SPACE_NAMES,
    Bridge,
    convert_actions,
    follow_seed,
    has_row_attribute,
    seeded_apart,
)
from fehu_py.interop.gymnasium.elements import converters
from fehu_py.interop.gymnasium.infos import by_key, object_column
from fehu_py.interop.gymnasium.specs import build_spaces
from fehu_py.interop.gymnasium.to_env import UNKNOWN_SEED, gymnasium_metadata
from fehu_py.vector import BaseVectorEnv
from fehu_py.vector.base import Autoreset, seed_argument, seeds_of, vector_env_argument
from fehu_py.vector.batch.infos import is_sparse
from fehu_py.vector.wrappers.convert import on_host

MODES: dict[Autoreset, AutoresetMode] = {
    "same_step": AutoresetMode.SAME_STEP,
    "next_step": AutoresetMode.NEXT_STEP,
    "disabled": AutoresetMode.DISABLED,
}


class GymnasiumVectorEnv(Bridge, VectorEnv[Any, Any, Any]):
    """Our vector environment `fehu_env` as a Gymnasium one. `to_gymnasium` makes one.

    Batches are NumPy arrays, and infos are one dict of arrays, with a mask `_key` beside each
    `key`. Most of Gymnasium's vector wrappers need a `fehu_env` that was made with
    `autoreset="next_step"`.

    Args:
        env: Our vector environment.
    """

    _setter = "set_attr({name}, values)"

    def __init__(self, env: BaseVectorEnv[Any, Any]) -> None:
        _require_safe_mode(vector_env_argument(env, "env"))
        self.fehu_env, self._on_host = env, on_host(env)
        self.num_envs, self.render_mode = env.num_envs, env.render_mode
        self.single_observation_space, self.single_action_space = build_spaces(
            env.single_observation_space, env.single_action_space
        )
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self.autoreset_mode = MODES[env.autoreset]
        self.metadata = gymnasium_metadata(env.metadata, env.render_mode)
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self._seeds = [UNKNOWN_SEED] * env.num_envs
        self._plan_conversions()
        for name in SPACE_NAMES:
            follow_seed(getattr(env, name), getattr(self, name))

    @property
    def np_random(self) -> Any:
        """The one stream of a natively batched environment, or else a copy of each row's."""
        if self.fehu_env.has_row_seeds:
            return self._of_each_row("np_random") or self._of_each_row("rng")
        inner: Any = self.fehu_env.unwrapped
        return inner.gymnasium_env.np_random if hasattr(inner, "gymnasium_env") else inner.rng

    @np_random.setter
    def np_random(self, rng: Any) -> None:
        raise ArgumentError("the streams of a vector environment are set by reset(seed=...)")

    @property
    def np_random_seed(self) -> Any:
        """The seed of `np_random`, or a tuple of them. One that is not known is -1."""
        if self.fehu_env.has_row_seeds:
            return self._of_each_row("np_random_seed") or tuple(self._seeds)
        return self._seeds[0]

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """Start new episodes.

        Args:
            seed: Environment `i` gets `seed + i`, or `seed[i]` from a list.
            options: A dict for each environment to read. As in Gymnasium, a bool array under
                "reset_mask" chooses which are reset, and automatic resets get no options.
        """
        mask = None
        if isinstance(options, dict) and "reset_mask" in options:
            options = dict(options)
            mask = options.pop("reset_mask")
            options = options or None
        observations, infos = self._on_host.reset(
            seed=seed, mask=mask, options=options, keep_options=False
        )
        for row, own in enumerate(seeds_of(seed_argument(seed, self.num_envs), self.num_envs)):
            if own is not None and (mask is None or mask[row]):
                self._seeds[row] = own
        info = by_key(dict(enumerate(infos)), self.num_envs)
        return self._observations.batch_to_gymnasium(observations), info

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        """Apply a batch of actions.

        Args:
            actions: A member of `action_space`.
        """
        actions = convert_actions(self._actions.batch_from_gymnasium, actions, self.fehu_env)
        observations, rewards, terminated, truncated, infos = self._on_host.step(actions)
        ended = np.flatnonzero(terminated | truncated).tolist()
        rows = {row: infos[row] for row in ended} if is_sparse(infos) else dict(enumerate(infos))
        finals = {}
        if self.fehu_env.autoreset == "same_step":
            for row in ended:
                finals[row] = self._observations.to_gymnasium(rows[row].pop("final_observation"))
        info = by_key(rows, self.num_envs)
        if finals:
            info["final_obs"] = object_column(finals, self.num_envs)
            info["_final_obs"] = terminated | truncated
        observations = self._observations.batch_to_gymnasium(observations)
        return observations, rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        """Return what each environment draws."""
        return tuple(self.fehu_env.render())

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each environment, or read an attribute.

        Args:
            name: The method or attribute.
            *args: Its arguments.
            **kwargs: Its keyword arguments.
        """
        return tuple(self.fehu_env.call(name, *args, **kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each environment. As in Gymnasium, a method is called.

        Args:
            name: The attribute's name.
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment.

        Args:
            name: The attribute's name.
            values: A list or tuple with a value for each environment, or else one for all.
        """
        is_list = isinstance(values, list | tuple)
        self.fehu_env.set_attr(name, values if is_list else [values] * self.num_envs)

    def close_extras(self, **kwargs: Any) -> None:
        """Close `fehu_env`.

        Args:
            **kwargs: Gymnasium's `timeout` and `terminate`, which are not used.
        """
        self.fehu_env.close()

    def __del__(self) -> None:
        """Leave `fehu_env` open. Gymnasium 1.2 would close it, though the caller may hold it."""

    def _of_each_row(self, name: str) -> tuple[Any, ...] | None:
        try:
            return tuple(self.fehu_env.get_attr(name))
        except AttributeError:
            return None

    def _inner_has(self, name: str) -> bool:
        return has_row_attribute(self.fehu_env.get_attr, name)

    def _plan_conversions(self) -> None:
        seeded_apart(self.single_action_space)
        seeded_apart(self.action_space)
        self._observations, self._actions = converters(self.fehu_env, self, "single_")


def _require_safe_mode(env: BaseVectorEnv[Any, Any]) -> None:
    version = gymnasium.__version__
    if not env.autoreset_was_chosen and version.startswith(("1.2.", "1.3.")):
        raise ArgumentError(
            f"{env!r} was made with no autoreset=, so it resets in the same step, and in that mode "
            f"the vector RecordEpisodeStatistics of Gymnasium {version} misses a step of each "
            'episode. Make it with autoreset="next_step", which is Gymnasium\'s default, or with '
            'autoreset="same_step" if you do not use that wrapper'
        )
