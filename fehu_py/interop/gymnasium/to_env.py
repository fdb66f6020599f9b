"""One of our environments as a Gymnasium one."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from numpy.random import Generator

from fehu_py._core.errors import ElementError
from fehu_py.env import Env, Info, Wrapper
from fehu_py.env.environment import env_argument, metadata_of
from fehu_py.env.guards import in_action
from fehu_py.env.layers import layers_of
from fehu_py.interop.gymnasium.bridge import Bridge, seeded_apart
from fehu_py.interop.gymnasium.elements import converters
from fehu_py.interop.gymnasium.specs import build_spaces

UNKNOWN_SEED = -1  # As Gymnasium marks it.


class ToGymnasium(Bridge, gymnasium.Env[Any, Any]):
    """One of our environments, `fehu_env`, as a Gymnasium one. `to_gymnasium` makes one.

    Its elements are those of its Gymnasium spaces: a dict for a record, an index for a Choice.

    `action_space.seed(n)` gives other samples than a plain Gymnasium space would. Those would be
    the very numbers that the environment draws after `reset(seed=n)`.

    `spec` is the registration of the Gymnasium environment beneath, if there is one. It lists our
    wrappers, and `gymnasium.make(spec)` refuses to build the environment without them.

    Args:
        env: Our environment.
    """

    def __init__(self, env: Env[Any, Any]) -> None:
        self.fehu_env = env_argument("env", env)
        self.observation_space, self.action_space = build_spaces(
            env.observation_space, env.action_space
        )
        self.metadata = gymnasium_metadata(metadata_of(env), env.render_mode)
        self.spec = _spec_of(env)
        self._followed = {"observation_space": None, "action_space": None}
        self._plan_conversions()
        self._follow_seeds(env)

    @property
    def render_mode(self) -> str | None:
        """The environment's render mode."""
        return self.fehu_env.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        for layer in self._our_layers():
            layer.render_mode = mode

    @property
    def np_random(self) -> Generator:
        """The innermost environment's stream.

        Assigning one makes every layer draw from it, until the next reset with a seed.
        """
        innermost = layers_of(self.fehu_env)[-1]
        if isinstance(innermost, gymnasium.Env):
            return innermost.np_random
        rng: Generator = innermost.rng
        innermost.rng = rng  # Assigning it keeps an unseeded first reset from replacing it.
        return rng

    @np_random.setter
    def np_random(self, rng: Generator) -> None:
        for layer in self._our_layers():
            layer.rng = rng
        if isinstance(innermost := layers_of(self.fehu_env)[-1], gymnasium.Env):
            innermost.np_random = rng
        self._np_random_seed = UNKNOWN_SEED

    _np_random = np_random  # Gymnasium's checker reads this.

    @property
    def np_random_seed(self) -> int:
        """The seed of `np_random`, or -1 if that is not known."""
        if isinstance(innermost := layers_of(self.fehu_env)[-1], gymnasium.Env):
            return innermost.np_random_seed
        return UNKNOWN_SEED if self._np_random_seed is None else self._np_random_seed

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode.

        Args:
            seed: Seeds the environment's stream.
            options: A dict for the environment to read.
        """
        observation, info = self.fehu_env.reset(seed=seed, options=options)
        if seed is not None:
            self._np_random_seed = int(seed)
        self._follow_seeds(self.fehu_env)
        return self._observations.to_gymnasium(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Apply an action.

        Args:
            action: A member of `action_space`. One that is refused raises `ElementError`, and
                leaves the episode as it was.
        """
        try:
            action = self._actions.from_gymnasium(action)
        except ElementError as error:
            raise in_action(error, self.fehu_env) from None
        observation, reward, terminated, truncated, info = self.fehu_env.step(action)
        return self._observations.to_gymnasium(observation), reward, terminated, truncated, info

    def render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        return self.fehu_env.render()

    def close(self) -> None:
        """Close the environment."""
        self.fehu_env.close()

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it, be that one of ours.

        Args:
            name: The attribute's name.
        """
        try:
            return getattr(self, name)
        except AttributeError:
            return self.fehu_env.get_wrapper_attr(name)

    def has_wrapper_attr(self, name: str) -> bool:
        """Say whether any layer has the attribute.

        Args:
            name: The attribute's name.
        """
        try:
            self.get_wrapper_attr(name)
        except AttributeError:
            return False
        return True

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set the attribute on the outermost layer that has it. Return whether it was set.

        Args:
            name: The attribute's name.
            value: Its new value.
            force: Whether to set it on the bridge if no layer has it.
        """
        if hasattr(self, name) or not self.has_wrapper_attr(name):
            return super().set_wrapper_attr(name, value, force=force)
        self.fehu_env.set_wrapper_attr(name, value)
        return True

    def __str__(self) -> str:
        return f"<{type(self).__name__}({self.fehu_env!r})>"

    def _plan_conversions(self) -> None:
        seeded_apart(self.action_space)
        self._observations, self._actions = converters(self.fehu_env, self)

    def _inner_has(self, name: str) -> bool:
        return self.has_wrapper_attr(name)

    def _our_layers(self) -> list[Env[Any, Any]]:
        return [layer for layer in layers_of(self.fehu_env) if isinstance(layer, Env)]


def gymnasium_metadata(metadata: Mapping[str, Any], render_mode: str | None) -> dict[str, Any]:
    """Copy an environment's `metadata`, and list its render mode there."""
    modes = list(metadata.get("render_modes", ()))
    if render_mode is not None and render_mode not in modes:
        modes.append(render_mode)
    return {**metadata, "render_modes": modes}


def _spec_of(env: Env[Any, Any]) -> EnvSpec | None:
    """Return the registration of the Gymnasium environment beneath `env`, if there is one.

    Our wrappers are listed as Gymnasium lists one whose arguments it does not know. So
    `gymnasium.make(spec)` refuses, where it would else build the environment without them.
    """
    layers = layers_of(env)
    spec = next((layer.spec for layer in layers if isinstance(layer, gymnasium.Env)), None)
    if spec is None:
        return None
    wrappers = list(takewhile(lambda layer: isinstance(layer, Wrapper), layers))
    limits = [getattr(layer, "max_episode_steps", None) for layer in (spec, *wrappers)]
    listed = [
        WrapperSpec(kind.__name__, f"{kind.__module__}:{kind.__name__}", None)
        for kind in map(type, reversed(wrappers))
    ]
    return dataclasses.replace(
        spec,
        max_episode_steps=min(filter(None, limits), default=None),
        additional_wrappers=(*spec.additional_wrappers, *listed),
    )
