"""`Relay`: the base of built-in wrappers, in a stack of which no value is checked twice."""

from typing import Any, Generic

from fehu_py.env.environment import (
    Act,
    Obs,
    checked_action,
    checked_observation,
    step_without_guards,
)
from fehu_py.env.step import Step, step_of
from fehu_py.env.wrapper import InnerAct, InnerObs, Wrapper


class Relay(Wrapper[Obs, Act, InnerObs, InnerAct], Generic[Obs, Act, InnerObs, InnerAct]):
    """A wrapper whose `_step` calls `_step_inner` in place of `env.step`.

    An action that this layer's guard has passed is neither checked nor copied again on its way
    in. An observation goes out unchecked, and this layer's guard does the work of both.
    """

    # True if `_step` changes the value, and so applies the inner guard on that side itself.
    _maps_actions = False
    _maps_observations = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("fehu_py."):
            # The user's `_step` may change what passes through it, so nothing can be left out.
            cls._step_inner = Wrapper._step  # type: ignore[method-assign, assignment]

    def _step(self, action: Any) -> Step[Any]:
        return self._step_inner(action)

    def _step_inner(self, action: InnerAct) -> Step[InnerObs]:
        """Step `env`, with those of its guards that this layer's own do not repeat.

        That is decided on every step, since an environment may replace its spaces as it goes.
        """
        env = self.env
        if env.action_space is not self.action_space and not self._maps_actions:
            action = checked_action(env, action)
        step = step_without_guards(env, action)
        if self._maps_observations or (
            env.observation_space is self.observation_space
            and env.out_of_bounds == self.out_of_bounds
        ):
            return step
        return step_of((checked_observation(env, step[0]), *step[1:]))
