"""The two environments that stand around one of the other library's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from numpy.random import Generator

from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    ObservationError,
    describe,
    located,
    printable,
)
from fehu_py._core.extras import needs_extra
from fehu_py._core.rng import side_rng
from fehu_py.env.base import Env, Info, Step, Wrapper, env_argument, in_action
from fehu_py.interop.gymnasium.elements import converter
from fehu_py.interop.gymnasium.spaces import build_space
from fehu_py.interop.gymnasium.stand_ins import our_space
from fehu_py.spaces.base import Space

with needs_extra("gymnasium"):
    import gymnasium

Obs = TypeVar("Obs")
Act = TypeVar("Act")

_SPACE_NAMES = ("observation_space", "action_space")
_UNKNOWN_SEED = -1  # As Gymnasium marks it.


class FromGymnasium(Env[Obs, Act]):
    """A Gymnasium environment, `gymnasium_env`, behind our guards. `from_gymnasium` makes one."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise ArgumentTypeError(f"env must be a Gymnasium environment, got {describe(env)}")
        theirs = [getattr(env, name, None) for name in _SPACE_NAMES]
        observations, actions = located(
            _SPACE_NAMES, map(our_space, theirs, (observation_space, action_space))
        )
        super().__init__(
            observation_space=observations, action_space=actions, render_mode=env.render_mode
        )
        self.gymnasium_env = env
        self._has_started = False
        self._import_observation = converter(observations, env.observation_space).from_gymnasium
        self._export_action = converter(actions, env.action_space).to_gymnasium

    @property
    def metadata(self) -> dict[str, Any]:
        """The Gymnasium environment's metadata, such as its render modes and frame rate."""
        return self.gymnasium_env.metadata

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it, be that one of Gymnasium's."""
        try:
            return getattr(self, name)
        except AttributeError:
            return self.gymnasium_env.get_wrapper_attr(name)

    def __repr__(self) -> str:
        return f"{super().__repr__()}({self._inner_name()})"

    def _inner_name(self) -> str:
        inner = self.gymnasium_env.unwrapped
        return printable(type(inner).__name__ if inner.spec is None else inner.spec.id)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        # Gymnasium gives an environment that nobody has seeded 128 bits of entropy as its seed.
        if seed is None and not self._has_started and self.gymnasium_env.np_random_seed >= 2**64:
            seed = int(self.rng.integers(2**31))  # Some simulators take only an int32.
        result = self.gymnasium_env.reset(seed=seed, options=options)
        observation, info = self._values("reset", 2, result)
        self._has_started = True
        return self._observation(observation), info

    def _step(self, action: Act) -> Step[Obs]:
        try:
            theirs = self._export_action(action)
        except ElementError as error:
            raise in_action(error, self) from None
        result = self.gymnasium_env.step(theirs)
        observation, reward, terminated, truncated, info = self._values("step", 5, result)
        return Step(self._observation(observation), reward, terminated, truncated, info)

    def _render(self) -> Any:
        return self.gymnasium_env.render()

    def _close(self) -> None:
        self.gymnasium_env.close()

    def _seeded_stream(self, seed: int) -> Generator:
        # The inner environment gets the same seed, and must not draw the same numbers as this one.
        return side_rng(seed, (0,))

    def _innermost_of_any_library(self) -> Any:
        inner = self.gymnasium_env.unwrapped
        return (
            inner.fehu_env._innermost_of_any_library() if isinstance(inner, ToGymnasium) else inner
        )

    def _values(self, call: str, count: int, result: object) -> tuple[Any, ...]:
        if not isinstance(result, tuple) or len(result) != count:
            raise ArgumentTypeError(
                f"{call} of {self!r} must return {count} values, got {describe(result)}"
            )
        return result

    def _observation(self, x: object) -> Obs:
        try:
            observation: Obs = self._import_observation(x)
        except ElementError as error:
            raise ObservationError.of(error.reason, error.path, self) from None
        return observation


class ToGymnasium(gymnasium.Env[Any, Any]):
    """One of our environments, `fehu_env`, as a Gymnasium one. `to_gymnasium` makes one.

    Its elements are those of its Gymnasium spaces: a dict for a record, an index for a Choice.
    """

    def __init__(self, env: Env[Any, Any]) -> None:
        self.fehu_env = env_argument("env", env)
        self.observation_space, self.action_space = located(
            _SPACE_NAMES, map(build_space, (env.observation_space.spec, env.action_space.spec))
        )
        self.render_mode = env.render_mode
        try:
            metadata = env.get_wrapper_attr("metadata")
        except AttributeError:
            metadata = {}
        self.metadata = gymnasium_metadata(metadata, env.render_mode)
        self._export_observation = converter(
            env.observation_space, self.observation_space
        ).to_gymnasium
        self._import_action = converter(env.action_space, self.action_space).from_gymnasium

    @property
    def np_random(self) -> Generator:
        """The environment's `rng`. As in Gymnasium, assigning one reaches every inner layer."""
        return super().np_random

    @np_random.setter
    def np_random(self, rng: Generator) -> None:
        layer = self.fehu_env
        layer.rng = rng
        while isinstance(layer, Wrapper):
            layer = layer.env
            layer.rng = rng
        if isinstance(layer, FromGymnasium):
            layer.gymnasium_env.np_random = rng
        self._np_random, self._np_random_seed = rng, _UNKNOWN_SEED

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode."""
        observation, info = self.fehu_env.reset(seed=seed, options=options)
        # Gymnasium's wrappers draw from the environment's own stream, not from a copy of it.
        self._np_random = self.fehu_env.rng
        if seed is not None:
            self._np_random_seed = int(seed)
        elif self._np_random_seed is None:
            self._np_random_seed = _UNKNOWN_SEED
        return self._export_observation(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Apply an action. One that is refused raises, and leaves the episode as it was."""
        try:
            action = self._import_action(action)
        except ElementError as error:
            raise in_action(error, self.fehu_env) from None
        observation, reward, terminated, truncated, info = self.fehu_env.step(action)
        return self._export_observation(observation), reward, terminated, truncated, info

    def render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        return self.fehu_env.render()

    def close(self) -> None:
        """Close the environment."""
        self.fehu_env.close()

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it, be that one of ours."""
        try:
            return getattr(self, name)
        except AttributeError:
            return self.fehu_env.get_wrapper_attr(name)

    def has_wrapper_attr(self, name: str) -> bool:
        """Say whether any layer has the attribute."""
        try:
            self.get_wrapper_attr(name)
        except AttributeError:
            return False
        return True

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set the attribute on the outermost layer that has it or else, with `force`, here."""
        if hasattr(self, name) or not self.has_wrapper_attr(name):
            return super().set_wrapper_attr(name, value, force=force)
        layer = self.fehu_env
        while not hasattr(layer, name) and isinstance(layer, Wrapper):
            layer = layer.env
        if not hasattr(layer, name) and isinstance(layer, FromGymnasium):
            return layer.gymnasium_env.set_wrapper_attr(name, value, force=force)
        setattr(layer, name, value)
        return True

    def __str__(self) -> str:
        return f"<{type(self).__name__}({self.fehu_env!r})>"


def gymnasium_metadata(metadata: Mapping[str, Any], render_mode: str | None) -> dict[str, Any]:
    """Copy an environment's `metadata`, and list its render mode there."""
    modes = list(metadata.get("render_modes", ()))
    if render_mode is not None and render_mode not in modes:
        modes.append(render_mode)
    return {**metadata, "render_modes": modes}
