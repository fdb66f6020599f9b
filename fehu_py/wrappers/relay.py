"""`Relay`: the base of built-in wrappers, in a stack of which no value is checked twice."""

from typing import TYPE_CHECKING, Any, ClassVar, Generic

from fehu_py.env.driving import checked_action, checked_observation, step_without_guards
from fehu_py.env.environment import Act, Env, Obs
from fehu_py.env.step import Step, step_of
from fehu_py.env.wrapper import InnerAct, InnerObs, Wrapper


class _PlannedOn:
    """An attribute that `_plan_relay` goes by. Assigning it drops the shortcut that was planned.

    With no `__get__`, a read goes straight to the instance's dict, and runs no Python code.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, relay: object, value: object) -> None:
        vars(relay)[self._name] = value
        vars(relay).pop("_relay", None)


class Relay(Wrapper[Obs, Act, InnerObs, InnerAct], Generic[Obs, Act, InnerObs, InnerAct]):
    """A wrapper whose `_step` calls `_relay` in place of `env.step`.

    An action that this layer's guard has passed is neither checked nor copied again on its way
    in. An observation goes out unchecked, and this layer's guard does the work of both.

    One relay calls the `_step` of the next directly. So a `_step` that calls the user's code sets
    `env_stream` for it, and one that ends an episode by itself refuses to go on with it.
    """

    # True if `_step` changes the value, and so applies the inner guard on that side itself.
    _maps_actions = False
    _maps_observations = False
    _is_built_in: ClassVar[bool] = True

    if not TYPE_CHECKING:
        env, observation_space, action_space = _PlannedOn(), _PlannedOn(), _PlannedOn()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._is_built_in = cls.__module__.startswith("fehu_py.")
        if not cls._is_built_in:
            # The user's `_step` may change what passes through it, so nothing can be left out.
            cls._relay = Wrapper._step  # type: ignore[method-assign, assignment]

    def _step(self, action: Any) -> Step[Any]:
        return self._relay(action)

    def _relay(self, action: InnerAct) -> Step[InnerObs]:
        """Step `env`, with those of its guards that this layer's own do not repeat.

        That is decided on every step, since an environment may replace its spaces as it goes.
        """
        env = self.env
        if env.action_space is not self.action_space and not self._maps_actions:
            action = checked_action(env, action)
        step = step_without_guards(env, action)
        if self._maps_observations or _observe_alike(self, env):
            return step
        return step_of((checked_observation(env, step[0]), *step[1:]))

    def _plan_relay(self) -> None:
        """Let `_relay` be the inner `_step` for this episode, if it would have nothing to check."""
        env = self.env
        vars(self).pop("_relay", None)
        if (
            isinstance(env, Relay)
            and env._is_built_in
            and self._is_built_in
            and (self._maps_actions or env.action_space is self.action_space)
            and (self._maps_observations or _observe_alike(self, env))
        ):
            self._relay = env._step  # type: ignore[method-assign]


def _observe_alike(outer: Env[Any, Any], inner: Env[Any, Any]) -> bool:
    return (
        inner.observation_space is outer.observation_space
        and inner.out_of_bounds == outer.out_of_bounds
    )
