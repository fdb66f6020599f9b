"""`Transform`: the base of built-in wrappers, a whole stack of which is stepped by one loop."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeGuard

from numpy.random import Generator

from fehu_py._core.errors import ElementError, IllegalAction
from fehu_py._core.numbers import COPY, Policy
from fehu_py._core.rng import env_stream
from fehu_py.env.environment import (
    Act,
    Env,
    Obs,
    checked_action,
    checked_observation,
    fail_step,
    phase_of,
    step_without_guards,
)
from fehu_py.env.lifecycle import Phase
from fehu_py.env.step import Info, Step, StepFieldError, checked_reward, step_of
from fehu_py.env.wrapper import InnerAct, InnerObs, Wrapper

# All that decides which layers form a chain, and which guards it needs between them.
_settings_of = operator.attrgetter(
    "env", "observation_space", "action_space", "out_of_bounds", "_Env__phase"
)


class Transform(Wrapper[Obs, Act, InnerObs, InnerAct], Generic[Obs, Act, InnerObs, InnerAct]):
    """A wrapper that declares what it does to a step, and has no `_step` of its own.

    Transforms that lie directly on one another form a chain, which the outermost one steps. Its
    two guards stand for those of every layer with the same spaces, so no value is checked twice.

    A subclass that does define `_step` is in no chain, and has all the guards on both sides.
    """

    # At most one of these is true. It says which value goes through the function `_f`.
    _maps_actions = False
    _maps_observations = False
    _maps_rewards = False
    _f: Callable[[Any], Any]
    # CAST if `_f` only reads an observation, which then need not be copied for it.
    _inner_policy: ClassVar[Policy] = COPY
    # True if the layer defines `_after_step`.
    _watches_steps = False

    __chain: _Chain | None = None  # Made by the first step.

    # Private attributes of `Env`, which the chain reads and sets on behalf of each layer.
    _Env__phase: Phase
    _Env__rng: Generator

    def _inner_action(self, action: Act) -> InnerAct:
        """Turn an action into a member of the inner space, if `_maps_actions`."""
        env_stream.set(self._Env__rng)  # `Env.step` restores the caller's stream.
        return checked_action(self.env, self._f(action))

    def _after_step(
        self, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> tuple[bool, Info]:
        """See a step, if `_watches_steps`, and return its `truncated` and its info."""
        return truncated, info

    def _step(self, action: Any) -> Step[Any]:
        chain = self.__chain
        if (
            chain is None
            or chain.layers[0] is not self  # As in a shallow copy.
            or [*map(_settings_of, chain.layers)] != chain.settings
        ):
            chain = self.__chain = _Chain(self)
        for function in chain.action_functions:
            action = function(action)

        # What lies beneath the chain may replace its spaces at any time, even during its step.
        layer = chain.last
        base = layer.env
        if base.action_space is not layer.action_space and chain.passes_actions:
            action = checked_action(base, action)
        observation, reward, terminated, truncated, info = chain.step_base(base, action)
        if chain.passes_observations and not _observe_alike(layer, base):
            observation = checked_observation(base, observation)

        if terminated or truncated:
            chain.end_episodes_from(layer)

        try:
            for stage, layer, function in chain.result_stages:
                if stage == "watch":
                    truncated, info = function(reward, terminated, truncated, info)
                    if truncated:
                        chain.end_episodes_from(layer)
                elif stage == "reward":
                    env_stream.set(layer._Env__rng)
                    reward = function(reward)
                    if type(reward) is not float or reward != reward:
                        reward = checked_reward(reward)
                elif stage == "observation":
                    observation = checked_observation(layer.env, observation, layer._inner_policy)
                    env_stream.set(layer._Env__rng)
                    observation = function(observation)
                else:
                    observation = function(observation)
        except (StepFieldError, IllegalAction) as error:
            fail_step(layer, error)
        except ElementError as error:
            error.changed_nothing = False  # A function may step an environment of its own.
            raise
        return step_of((observation, reward, terminated, truncated, info))


_Stage: TypeAlias = tuple[
    Literal["guard", "observation", "reward", "watch"],
    Transform[Any, Any, Any, Any],
    Callable[..., Any],
]


class _Chain:
    """The work of one step through a transform and through those that lie directly beneath it.

    It holds while each layer's `settings` are the same, which every step compares. So a space or
    an `env` that is replaced in the middle of an episode is heeded at once.
    """

    def __init__(self, outermost: Transform[Any, Any, Any, Any]) -> None:
        layers = [outermost]
        is_declared = _has_no_step(outermost)
        # A layer that is not running stays out of the chain, and so refuses the step itself.
        while is_declared and _has_no_step(inner := layers[-1].env):
            if phase_of(inner) != "running":
                break
            layers.append(inner)
        self.layers, self.last = layers, layers[-1]
        self.settings = [*map(_settings_of, layers)]
        self.passes_actions = not self.last._maps_actions
        self.passes_observations = not self.last._maps_observations
        self.step_base: Callable[..., Step[Any]] = step_without_guards if is_declared else Env.step
        self.action_functions: list[Callable[[Any], Any]] = []
        self.result_stages: list[_Stage] = []
        for layer in layers:
            if layer._maps_actions:
                self.action_functions.append(layer._inner_action)
            elif layer is not self.last and layer.env.action_space is not layer.action_space:
                self.action_functions.append(functools.partial(checked_action, layer.env))
        for layer in reversed(layers):
            if layer._maps_observations:
                self.result_stages.append(("observation", layer, layer._f))
            elif layer is not self.last and not _observe_alike(layer, layer.env):
                guard = functools.partial(checked_observation, layer.env)
                self.result_stages.append(("guard", layer, guard))
            if layer._maps_rewards:
                self.result_stages.append(("reward", layer, layer._f))
            if layer._watches_steps:
                self.result_stages.append(("watch", layer, layer._after_step))

    def end_episodes_from(self, innermost: Transform[Any, Any, Any, Any]) -> None:
        """End the episode of a layer and of those around it. The outermost ends its own."""
        for layer in self.layers[1 : self.layers.index(innermost) + 1]:
            layer._Env__phase = "ended"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A copy of the wrapper makes its own.


def _has_no_step(env: object) -> TypeGuard[Transform[Any, Any, Any, Any]]:
    return isinstance(env, Transform) and type(env)._step is Transform._step


def _observe_alike(outer: Env[Any, Any], inner: Env[Any, Any]) -> bool:
    return (
        inner.observation_space is outer.observation_space
        and inner.out_of_bounds == outer.out_of_bounds
    )
