"""A Gymnasium environment as one of ours."""

from __future__ import annotations

from typing import Any

import gymnasium

from fehu_py._core.errors import ArgumentTypeError, ElementError, StateError, describe, printable
from fehu_py._core.extras import foreign_env_advice
from fehu_py._core.numbers import MEMBER
from fehu_py._core.rng import inherited_seed
from fehu_py.env import Env, Info, Step
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_action, in_observation
from fehu_py.env.step import step_of
from fehu_py.interop.gymnasium.bridge import Bridge, is_entropy, returned_values
from fehu_py.interop.gymnasium.elements import converters
from fehu_py.interop.gymnasium.stand_ins import StandIn, default_out_of_bounds, our_spaces
from fehu_py.spaces.base import validate
from fehu_py.spaces.compiler import unchanged
from fehu_py.spaces.out_of_bounds import OutOfBounds


class FromGymnasium(Bridge, Env[Obs, Act]):
    """A Gymnasium environment, `gymnasium_env`, behind our guards. `from_gymnasium` makes one.

    Set the simulator's attributes with `set_wrapper_attr`. `unwrapped` is this bridge, which
    refuses an assignment that the simulator would not see.

    Our spaces are fixed, so a reset that assigns another `action_space` raises `StateError`. Give a
    stand-in that holds the actions of every episode.

    If nobody has seeded the environment, its first reset takes a seed from the `rng_scope` in
    force, if there is one.

    MuJoCo, Box2D and Atari environments save only their constructor's arguments. Once one has been
    reset, a copy or a pickle of its bridge is refused, since it would start over.

    Args:
        env: The Gymnasium environment.
        observation_space: As for `from_gymnasium`.
        action_space: As for `from_gymnasium`.
        out_of_bounds: As for `from_gymnasium`.
    """

    _has_started = False
    # The Gymnasium space that our `action_space` was read from. With a stand-in there is none.
    _original_actions: gymnasium.Space[Any] | None = None

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        *,
        observation_space: StandIn[Obs] | None = None,
        action_space: StandIn[Act] | None = None,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env) or isinstance(env, gymnasium.vector.VectorEnv):
            raise ArgumentTypeError(
                f"env must be a Gymnasium environment, got {describe(env)}{foreign_env_advice(env)}"
            )
        self.gymnasium_env = env
        observations, actions = our_spaces(env, "", observation_space, action_space)
        super().__init__(
            observation_space=observations,
            action_space=actions,
            render_mode=env.render_mode,
            out_of_bounds=default_out_of_bounds(out_of_bounds, observation_space),
        )
        self._original_actions = env.action_space if action_space is None else None
        given = {"observation_space": observation_space, "action_space": action_space}
        # A stand-in that is used as it was given keeps its own seed.
        self._followed = {name: None for name in given if getattr(self, name) is not given[name]}
        self._follow_seeds(env)
        self._plan_conversions()

    @property
    def metadata(self) -> dict[str, Any]:
        """The Gymnasium environment's metadata, such as its render modes and frame rate."""
        return self.gymnasium_env.metadata

    @property
    def render_mode(self) -> str | None:
        """The Gymnasium environment's render mode."""
        return self.gymnasium_env.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode != self.render_mode:  # A wrapper may report another mode than the simulator's.
            self.gymnasium_env.unwrapped.render_mode = mode

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        """Set the attribute on the outermost layer that has it, be that one of Gymnasium's.

        Args:
            name: The attribute's name. If no layer has it, this raises `AttributeError`.
            value: Its new value.
        """
        if hasattr(self, name):
            setattr(self, name, value)
        elif not self.gymnasium_env.set_wrapper_attr(name, value, force=False):
            raise AttributeError(f"no layer of {self!r} has the attribute {describe(name)}")

    def __repr__(self) -> str:
        return f"{super().__repr__()}({self._inner_name()})"

    def _plan_conversions(self) -> None:
        self._observations, self._actions = converters(self, self.gymnasium_env)

    def _require_same_action_space(self) -> None:
        before, now = self._original_actions, self.gymnasium_env.action_space
        if before is not None and now is not before and now != before:
            raise StateError(
                f"the action_space of {self._inner_name()} has changed from "
                f"{describe(str(before))} to {describe(str(now))}, but that of {self!r} is fixed: "
                "give from_gymnasium an action_space= that holds the actions of every episode"
            )

    def _inner_has(self, name: str) -> bool:
        return self.gymnasium_env.has_wrapper_attr(name)

    def _inner_name(self) -> str:
        inner = self.gymnasium_env.unwrapped
        return printable(type(inner).__name__ if inner.spec is None else inner.spec.id)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        if seed is None and not self._has_started and is_entropy(self.gymnasium_env.np_random_seed):
            seed = inherited_seed()
        result = self.gymnasium_env.reset(seed=seed, options=options)
        observation, info = returned_values(self, "reset", 2, result)
        self._require_same_action_space()
        if seed is not None or not self._has_started:
            self._has_started = True
            self._follow_seeds(self.gymnasium_env)
        return self._observation(observation), info

    def _step(self, action: Act) -> Step[Obs]:
        try:
            theirs = self._actions.to_gymnasium(action)
        except ElementError as error:
            raise in_action(error, self) from None
        result: Any = self.gymnasium_env.step(theirs)
        # Most steps need no conversion, and this takes a third of the time of the way below.
        if (
            self._observations.from_gymnasium is unchanged
            and type(result) is tuple
            and len(result) == 5
        ):
            observation, reward, terminated, truncated, info = result
            if type(terminated) is type(truncated) is bool and type(info) is dict:
                if isinstance(reward, float):  # NumPy's float64 is one.
                    return step_of((observation, float(reward), terminated, truncated, info.copy()))
        observation, *rest = returned_values(self, "step", 5, result)
        return Step(self._observation(observation), *rest)

    def _render(self) -> Any:
        return self.gymnasium_env.render()

    def _close(self) -> None:
        self.gymnasium_env.close()

    def _beneath(self) -> object:
        return self.gymnasium_env

    def _observation(self, x: object) -> Obs:
        try:
            observation: Obs = self._observations.from_gymnasium(x)
        except ElementError as error:
            raise in_observation(error, self) from None
        return observation


class GymnasiumSubject(FromGymnasium[Any, Any]):
    """The bridge that `check_env` drives. It makes no cast or copy, which could hide a fault."""

    def __init__(self, env: Any) -> None:
        self._newest: object = None
        super().__init__(env, out_of_bounds="raise")

    def original(self, observation: object) -> object:
        """Return the newest observation as the Gymnasium environment gave it."""
        return self._newest

    def __repr__(self) -> str:
        return self._inner_name()

    def _plan_conversions(self) -> None:
        super()._plan_conversions()
        convert = self._observations.from_gymnasium

        def convert_strictly(x: object) -> Any:
            self._newest = x
            return validate(self.observation_space, convert(x), MEMBER)

        self._observations = self._observations._replace(from_gymnasium=convert_strictly)
