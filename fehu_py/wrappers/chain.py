"""`Transform`: the base of built-in wrappers, a whole stack of which is stepped by one loop."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic

from numpy.random import Generator

from fehu_py._core.errors import IllegalAction, ObservationError
from fehu_py._core.numbers import COPY, Policy
from fehu_py._core.rng import env_stream
from fehu_py.env.environment import (
    Act,
    Obs,
    checked_action,
    checked_observation,
    fail_step,
    step_without_guards,
)
from fehu_py.env.lifecycle import Phase
from fehu_py.env.step import Info, Step, StepFieldError, checked_reward, step_of
from fehu_py.env.wrapper import InnerAct, InnerObs, Wrapper


class Transform(Wrapper[Obs, Act, InnerObs, InnerAct], Generic[Obs, Act, InnerObs, InnerAct]):
    """A wrapper that declares what it does to a step, and has no `_step` of its own.

    Transforms that lie directly on one another form a chain, which the outermost one steps. Its
    two guards stand for those of every layer with the same spaces, so no value is checked twice.
    The chain is walked anew on each step, so whatever is replaced in a layer holds at once.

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

    # Private attributes of `Env`, which the chain reads and sets on behalf of each layer.
    _Env__phase: Phase
    _Env__rng: Generator

    def _inner_action(self, action: Act) -> InnerAct:
        """Turn an action into a member of the inner space, if `_maps_actions`."""
        return checked_action(self.env, self._f(action))

    def _after_step(
        self, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> tuple[bool, Info]:
        """See a step, if `_watches_steps`, and return its `truncated` and its info."""
        return truncated, info

    def _step(self, action: Any) -> Step[Any]:
        is_chain = type(self)._step is _step_chain
        layers: list[Transform[Any, Any, Any, Any]] = []
        inner: Any = self
        while True:
            layer, inner = inner, inner.env
            layers.append(layer)
            if layer._maps_actions:
                env_stream.set(layer._Env__rng)  # `Env.step` restores the caller's stream.
                action = layer._inner_action(action)
            elif inner.action_space is not layer.action_space:
                action = checked_action(inner, action)
            if not is_chain or type(inner)._step is not _step_chain:
                break
            # A layer that is not running ends the chain, and refuses the step in its own name.
            if inner._Env__phase != "running":
                break

        step = step_without_guards(inner, action) if is_chain else inner.step(action)
        observation, reward, terminated, truncated, info = step
        try:
            for layer in reversed(layers):
                if layer._maps_observations:
                    observation = checked_observation(inner, observation, layer._inner_policy)
                    env_stream.set(layer._Env__rng)
                    observation = layer._f(observation)
                elif (
                    inner.observation_space is not layer.observation_space
                    or inner.out_of_bounds != layer.out_of_bounds
                ):
                    observation = checked_observation(inner, observation)
                if layer._maps_rewards:
                    env_stream.set(layer._Env__rng)
                    reward = layer._f(reward)
                    if type(reward) is not float or reward != reward:
                        reward = checked_reward(reward)
                elif layer._watches_steps:
                    truncated, info = layer._after_step(reward, terminated, truncated, info)
                if (terminated or truncated) and layer is not self:
                    layer._Env__phase = "ended"
                inner = layer
        except (StepFieldError, IllegalAction) as error:
            fail_step(layer, error)
        except ObservationError:
            layer._Env__phase = "failed"
            raise
        return step_of((observation, reward, terminated, truncated, info))


_step_chain = Transform._step
