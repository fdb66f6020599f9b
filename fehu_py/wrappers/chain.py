"""`Transform`: the base of built-in wrappers, a whole stack of which is stepped by one function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeAlias, TypeGuard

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
from fehu_py.spaces.compiler.code import Code

# All that decides which layers form a chain, and which guards it needs between them.
_SETTINGS = ("env", "observation_space", "action_space", "out_of_bounds", "_Env__phase")
# The variables of the generated step that hold its result.
_FIELDS = "observation, reward, terminated, truncated, info"


class Transform(Wrapper[Obs, Act, InnerObs, InnerAct], Generic[Obs, Act, InnerObs, InnerAct]):
    """A wrapper that declares what it does to a step, and has no `_step` of its own.

    Transforms that lie directly on one another form a chain, which the outermost one steps. Its
    two guards stand for those of every layer with the same spaces, so no value is checked twice.

    A subclass that does define `_step` is in no chain, and has all the guards on both sides.
    """

    # At most one of these is true. It says which value goes through the function `_f`.
    _maps_actions = False
    _maps_observations = False
    _f: Callable[[Any], Any]
    # CAST if `_f` only reads an observation, which then need not be copied for it.
    # None if `_f` sees to the inner guard itself.
    _inner_policy: ClassVar[Policy | None] = COPY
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
        if chain is None or not chain.is_current(self):
            chain = self.__chain = _Chain(self)
        return chain.step(action)


_Layer: TypeAlias = Transform[Any, Any, Any, Any]


class _Chain:
    """One step through a transform and those that lie directly beneath it, as one flat function.

    Every step first asks `is_current`. So a space or an `env` that is replaced in the middle of an
    episode is heeded at once. To read either function, pass it to `inspect.getsource`.
    """

    def __init__(self, outermost: _Layer) -> None:
        self._layers = layers = [outermost]
        # A layer that is not running stays out of the chain, and so refuses the step itself.
        while _has_no_step(outermost) and _has_no_step(inner := layers[-1].env):
            if phase_of(inner) != "running":
                break
            layers.append(inner)
        self.is_current = self._compile_is_current()
        self._code = code = Code("step_chain", "action")
        self._write_actions()
        self._write_base_step(step_without_guards if _has_no_step(outermost) else Env.step)
        with code.block("try:"):
            for layer in reversed(layers):
                self._write_results(layer)
        with code.block("except Exception as error:"):
            code.add(self._call(_fail, "layer", "error"), "raise")
        code.add(f"return {self._call(step_of, f'({_FIELDS})')}")
        self.step: Callable[[Any], Step[Any]] = code.build()

    def _compile_is_current(self) -> Callable[[_Layer], bool]:
        code = Code("is_current", "outermost")
        tests = [f"outermost is {code.constant(self._layers[0], 'layer')}"]  # Not in a copy of it.
        for layer in self._layers:
            for name in _SETTINGS:
                setting = code.constant(getattr(layer, name), "setting")
                tests.append(f"{code.constant(layer, 'layer')}.{name} is {setting}")
        code.add(f"return {' and '.join(tests)}")
        return code.build()

    def _write_actions(self) -> None:
        for layer in self._layers:
            if layer._maps_actions:
                self._code.add(f"action = {self._call(layer._inner_action, 'action')}")
            else:
                guard = f"action = {self._call(checked_action, self._name(layer.env), 'action')}"
                self._write_guard(layer, guard, "action_space")

    def _write_base_step(self, step: Callable[..., Step[Any]]) -> None:
        last = self._layers[-1]
        self._code.add(f"{_FIELDS} = {self._call(step, self._name(last.env), 'action')}")
        self._code.when("terminated or truncated", self._call(self._end_from, self._name(last)))

    def _write_results(self, layer: _Layer) -> None:
        code, inner = self._code, self._name(layer.env)
        use_stream = self._call(env_stream.set, "layer._Env__rng")
        code.add(f"layer = {self._name(layer)}")
        policy = self._name(layer._inner_policy)
        guard = f"observation = {self._call(checked_observation, inner, 'observation', policy)}"
        if layer._maps_observations:
            if layer._inner_policy is not None:
                code.add(guard)
            code.add(use_stream, f"observation = {self._call(layer._f, 'observation')}")
        else:
            self._write_guard(layer, guard, "observation_space", "out_of_bounds")
        if layer._maps_rewards:
            code.add(use_stream, f"reward = {self._call(layer._f, 'reward')}")
            is_odd = "type(reward) is not float or reward != reward"
            code.when(is_odd, f"reward = {self._call(checked_reward, 'reward')}")
        if layer._watches_steps:
            watch = self._call(layer._after_step, "reward, terminated, truncated, info")
            code.add(f"truncated, info = {watch}")
            code.when("truncated", self._call(self._end_from, "layer"))

    def _write_guard(self, layer: _Layer, guard: str, *settings: str) -> None:
        """Write a guard of `layer.env`, unless the same settings let the layer's own do for it."""
        if layer is self._layers[-1]:
            # What lies beneath the chain may replace its spaces at any time, even during its step.
            inner, outer = self._name(layer.env), self._name(layer)
            self._code.when(" or ".join(f"{inner}.{n} is not {outer}.{n}" for n in settings), guard)
        elif any(getattr(layer.env, name) is not getattr(layer, name) for name in settings):
            self._code.add(guard)

    def _name(self, constant: object) -> str:
        return self._code.constant(constant, "layer" if isinstance(constant, Env) else "constant")

    def _call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._code.constant(function, 'function')}({', '.join(arguments)})"

    def _end_from(self, innermost: _Layer) -> None:
        """End the episode of a layer and of those around it. The outermost ends its own."""
        for layer in self._layers[1 : self._layers.index(innermost) + 1]:
            layer._Env__phase = "ended"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A copy of the wrapper makes its own.


def _fail(layer: _Layer, error: Exception) -> None:
    """Account for an error that came after the environment beneath `layer` had stepped."""
    if isinstance(error, StepFieldError | IllegalAction):
        fail_step(layer, error)
    if isinstance(error, ElementError):
        error.changed_nothing = False  # A function may step an environment of its own.


def _has_no_step(env: object) -> TypeGuard[_Layer]:
    return isinstance(env, Transform) and type(env)._step is Transform._step
