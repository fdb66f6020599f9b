"""`Env`, `Step` and `Wrapper`: typed environments whose guards are always on."""

from __future__ import annotations

import abc
import enum
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeAlias, TypeVar, final

import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import DTYPES, Integer, int_argument, options_argument, text_argument
from fehu_py._core.errors import (
    ArgumentTypeError,
    BoxBoundError,
    ElementError,
    ObservationError,
    StateError,
    describe,
    printable,
)
from fehu_py._core.numbers import CAST, to_array
from fehu_py._core.rng import draw_seeds, env_stream, make_rng, side_rng
from fehu_py.spaces.base import Space, rng_argument, space_argument
from fehu_py.spaces.box import Box

Info: TypeAlias = dict[str, Any]

Obs = TypeVar("Obs")
Act = TypeVar("Act")
Obs_co = TypeVar("Obs_co", covariant=True)
if TYPE_CHECKING:
    import typing_extensions

    InnerObs = typing_extensions.TypeVar("InnerObs", default=Obs)
    InnerAct = typing_extensions.TypeVar("InnerAct", default=Act)
else:
    InnerObs = TypeVar("InnerObs")
    InnerAct = TypeVar("InnerAct")

_new_tuple = tuple.__new__


@final
class Step(tuple[Obs_co, float, bool, bool, Info], Generic[Obs_co]):
    """What one step gives. It unpacks like Gymnasium's five values, and keeps their types.

    NumPy scalars are converted, and `info` is copied, so each step has its own.

    >>> observation, reward, terminated, truncated, info = Step(3, reward=np.float32(1))
    >>> reward, terminated, info
    (1.0, False, {})
    """

    __slots__ = ()
    __match_args__ = ("observation", "reward", "terminated", "truncated", "info")

    def __new__(
        cls,
        observation: Obs_co,
        reward: float | np.floating[Any] | np.integer[Any] = 0.0,
        terminated: bool | np.bool_ = False,
        truncated: bool | np.bool_ = False,
        info: Mapping[str, Any] | None = None,
    ) -> Self:
        """Convert the fields. Raises `ElementError` on one that is not of its kind."""
        if type(reward) is not float:
            reward = _reward(reward)
        if type(terminated) is not bool:
            terminated = _flag("terminated", terminated)
        if type(truncated) is not bool:
            truncated = _flag("truncated", truncated)
        own = {} if info is None else info.copy() if type(info) is dict else _own_info(info)
        return _new_tuple(cls, (observation, reward, terminated, truncated, own))

    @property
    def observation(self) -> Obs_co:
        """What the agent sees next."""
        return self[0]

    @property
    def reward(self) -> float:
        """The reward for this step."""
        return self[1]

    @property
    def terminated(self) -> bool:
        """Whether the task itself has ended."""
        return self[2]

    @property
    def truncated(self) -> bool:
        """Whether the episode was cut short from outside, as by a time limit."""
        return self[3]

    @property
    def info(self) -> Info:
        """Anything else that the environment reports."""
        return self[4]

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        fields = zip(self.__match_args__, self, strict=True)
        return f"Step({', '.join(f'{name}={item!r}' for name, item in fields)})"


# Makes a Step, in a third of the time, of five fields that are in their types already.
step_of: Callable[[tuple[Any, float, bool, bool, Info]], Step[Any]]
step_of = functools.partial(_new_tuple, Step)

_NUMPY_NUMBERS = frozenset({np.float32, np.float64, np.int32, np.int64})


def _scalar(name: str, x: object, dtype: str) -> Any:
    try:
        return to_array(x, DTYPES[dtype], (), CAST).item()
    except ElementError as error:
        raise error.under(name) from None


def _reward(x: Any) -> float:
    # These need no array, unless an int is too large for a float.
    if type(x) in _NUMPY_NUMBERS or (type(x) is int and x.bit_length() <= 64):
        return float(x)
    return float(_scalar("reward", x, "float64"))


def _flag(name: str, x: object) -> bool:
    try:
        return bool(x if type(x) is np.bool_ else _scalar(name, x, "bool"))
    except ElementError:
        raise ElementError(f"expected True or False, got {describe(x)}", (name,)) from None


def _own_info(info: object) -> Info:
    if not isinstance(info, Mapping):
        raise ElementError(f"expected a dict, got {describe(info)}", ("info",))
    return dict(info)


class _Phase(enum.Enum):
    """Each value says why `step` is refused in that phase."""

    NEW = "has not been reset: call reset() before step()"
    RUNNING = ""
    ENDED = "has ended its episode: call reset() before step()"
    BROKEN = "failed in its last reset, or gave a bad step: call reset() before step()"
    CLOSED = "is closed"


_RUNNING = _Phase.RUNNING


class Env(abc.ABC, Generic[Obs, Act]):
    """An environment. Subclasses define `_reset` and `_step`, and may define `_render`, `_close`.

    `reset`, `step`, `render` and `close` are final. They refuse a call at the wrong time, and an
    action or an observation that `check(cast=True)` refuses, so both sides get the declared type.

    >>> from fehu_py import Discrete
    >>> class Corridor(Env[int, int]):
    ...     def __init__(self) -> None:
    ...         super().__init__(observation_space=Discrete(3), action_space=Discrete(2))
    ...     def _reset(self, seed: int | None, options: Info | None) -> tuple[int, Info]:
    ...         self.position = 0
    ...         return self.position, {}
    ...     def _step(self, action: int) -> Step[int]:
    ...         self.position += action
    ...         return Step(self.position, terminated=self.position == 2)
    >>> with Corridor() as env:
    ...     env.reset(seed=0), env.step(1).observation
    ((0, {}), 1)
    """

    observation_space: Space[Obs]
    action_space: Space[Act]
    render_mode: str | None

    __was_given_rng = False

    def __init__(
        self,
        *,
        observation_space: Space[Obs],
        action_space: Space[Act],
        render_mode: str | None = None,
    ) -> None:
        self.observation_space = space_argument("observation_space", observation_space)
        self.action_space = space_argument("action_space", action_space)
        self.render_mode = (
            None if render_mode is None else text_argument("render_mode", render_mode)
        )
        self.__phase = _Phase.NEW
        if not self.__was_given_rng:
            self.__rng: Generator | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("reset", "step", "render", "close"):
            if getattr(cls, name) is not getattr(Env, name):
                raise ArgumentTypeError(
                    f"{cls.__name__} overrides {name}, which holds the guards: define _{name}"
                )

    @abc.abstractmethod
    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        """Start an episode. `self.rng` is seeded already; `seed` is for an inner simulator."""

    @abc.abstractmethod
    def _step(self, action: Act) -> Step[Obs]:
        """Apply an action, which is a member in its declared type."""

    def _render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        return None

    def _close(self) -> None:
        """Release what the environment holds. It is called once."""
        return None

    @property
    def rng(self) -> Generator:
        """This environment's stream. Spaces draw from it while `_reset` and `_step` run."""
        if self.__rng is None:
            self.__rng = self.__unseeded_stream()
        return self.__rng

    @rng.setter
    def rng(self, rng: Generator) -> None:
        self.__rng, self.__was_given_rng = rng_argument(rng), True

    @property
    def unwrapped(self) -> Env[Any, Any]:
        """The environment beneath all wrappers."""
        return self

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it. Raises `AttributeError`."""
        return getattr(self, name)

    @final
    def reset(
        self, *, seed: Integer | None = None, options: Info | None = None
    ) -> tuple[Obs, Info]:
        """Start an episode. With no seed, the first one draws it from the `rng_scope` in force."""
        self.__require_open()
        options_argument(options)
        is_reentered = self.__phase is _Phase.BROKEN and env_stream.get() is self.__rng
        if seed is not None:
            seed = int_argument("seed", seed, 0)
            self.__rng = self._seeded_stream(seed)
        elif self.__phase is _Phase.NEW and not self.__was_given_rng:
            self.__rng = self.__unseeded_stream()
        self.__phase = _Phase.BROKEN
        token = env_stream.set(self.__rng)
        try:
            result = self._reset(seed, options)
        except RecursionError as error:
            if is_reentered and not hasattr(error, "__notes__"):
                error.add_note("reset calls _reset, so _reset must not call super().reset")
            raise
        finally:
            env_stream.reset(token)
        is_pair = isinstance(result, tuple) and len(result) == 2
        if not is_pair or not isinstance(result[1], Mapping):
            got = f"{describe(result[1])} as the info" if is_pair else describe(result)
            raise ArgumentTypeError(
                f"_reset of {self!r} must return (observation, info), got {got}"
            )
        observation = self._checked_observation(result[0])
        self.__phase = _RUNNING
        return observation, dict(result[1])

    @final
    def step(self, action: Act) -> Step[Obs]:
        """Apply an action. One that is refused raises, and leaves the episode as it was."""
        try:
            running = self.__phase is _RUNNING
        except AttributeError:
            running = False
        if not running:
            self.__refuse_step()
        step = self._unguarded_step(self._checked_action(action))
        observation = self._checked_observation(step[0])
        if observation is step[0]:
            return step
        return step_of((observation, *step[1:]))

    @final
    def render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        self.__require_open()
        return self._render()

    @final
    def close(self) -> None:
        """Release what the environment holds. Closing again does nothing."""
        if self.__current_phase() is not _Phase.CLOSED:
            self.__phase = _Phase.CLOSED
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return printable(type(self).__name__)

    @final
    def _unguarded_step(self, action: Act) -> Step[Obs]:
        """Step without the two space guards, for a wrapper or a batch that makes those checks."""
        if self.__phase is not _RUNNING:
            self.__refuse_step()
        token = env_stream.set(self.__rng)
        try:
            step = self._step(action)
        finally:
            env_stream.reset(token)
        if type(step) is not Step:
            self.__phase = _Phase.BROKEN
            if not isinstance(step, tuple) or len(step) != 5:
                raise ArgumentTypeError(
                    f"_step of {self!r} must return a Step, got {describe(step)}"
                )
            try:
                step = Step(*step)
            except ElementError as error:
                raise ElementError(
                    f"{error.reason} (in a step from {self!r})", error.path
                ) from None
            self.__phase = _RUNNING
        if step[2] or step[3]:
            self.__phase = _Phase.ENDED
        return step

    @final
    def _checked_action(self, action: object) -> Act:
        try:
            return self.action_space._admit(action, CAST)
        except ElementError as error:
            can_clip = isinstance(error, BoxBoundError) and isinstance(self.action_space, Box)
            advice = "; the ClipAction wrapper clips such actions" if can_clip else ""
            raise in_action(error, self, advice) from None

    @final
    def _checked_observation(self, observation: object) -> Obs:
        try:
            return self.observation_space._admit(observation, CAST)
        except ElementError as error:
            self.__phase = _Phase.BROKEN
            raise ObservationError.of(error.reason, error.path, self) from None

    def _seeded_stream(self, seed: int) -> Generator:
        return make_rng(seed)

    def _innermost_of_any_library(self) -> Any:
        """Return the object that holds the state, beneath all wrappers of either library."""
        return self

    def __unseeded_stream(self) -> Generator:
        return make_rng(*draw_seeds(1))

    def __current_phase(self) -> _Phase:
        try:
            return self.__phase
        except AttributeError:
            raise StateError(f"{type(self).__name__}.__init__ must call super().__init__") from None

    def __require_open(self) -> None:
        if self.__current_phase() is _Phase.CLOSED:
            self.__refuse_step()

    def __refuse_step(self) -> NoReturn:
        phase = self.__current_phase()
        raise StateError(f"{self!r} {phase.value}")


class Wrapper(Env[Obs, Act], Generic[Obs, Act, InnerObs, InnerAct]):
    """An environment around another, `env`. By default it passes everything through.

    `Wrapper[Obs, Act]` keeps the inner types. One that changes them names all four, passes the
    new spaces, and overrides `_reset` and `_step`.
    """

    if not TYPE_CHECKING:

        def __class_getitem__(cls, types):
            # The defaults of the two inner types, which `TypeVar` has only from Python 3.13.
            is_short = cls is Wrapper and isinstance(types, tuple) and len(types) == 2
            return super().__class_getitem__(types * 2 if is_short else types)

    def __init__(
        self,
        env: Env[InnerObs, InnerAct],
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
    ) -> None:
        self.env = env_argument("env", env)
        inner: Env[Any, Any] = env
        super().__init__(
            observation_space=inner.observation_space
            if observation_space is None
            else observation_space,
            action_space=inner.action_space if action_space is None else action_space,
            render_mode=inner.render_mode,
        )

    @property
    def unwrapped(self) -> Env[Any, Any]:
        """The environment beneath all wrappers."""
        return self.env.unwrapped

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it. Raises `AttributeError`."""
        try:
            return getattr(self, name)
        except AttributeError:
            return self.env.get_wrapper_attr(name)

    def __repr__(self) -> str:
        return f"{super().__repr__()}({self.env!r})"

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        inner: Env[Any, Any] = self.env
        return inner.reset(seed=seed, options=options)

    def _step(self, action: Act) -> Step[Obs]:
        inner: Env[Any, Any] = self.env
        return inner.step(action)

    @final
    def _unguarded_inner_step(self, action: InnerAct) -> Step[InnerObs]:
        """Step `env` with the very action that `_step` got, and do not check it twice.

        As with `_unguarded_step`, the observation is unchecked: it must go on to this layer's guard
        untouched, or else through `env._checked_observation`.
        """
        env = self.env
        is_checked = env.action_space is self.action_space
        return env._unguarded_step(action if is_checked else env._checked_action(action))

    def _render(self) -> Any:
        return self.env.render()

    def _close(self) -> None:
        self.env.close()

    def _innermost_of_any_library(self) -> Any:
        return self.env._innermost_of_any_library()

    def _seeded_stream(self, seed: int) -> Generator:
        # The inner layers get the same seed, and must not draw the same numbers as this one.
        depth, inner = 1, self.env
        while isinstance(inner, Wrapper):
            depth, inner = depth + 1, inner.env
        return side_rng(seed, (depth,))


def in_action(error: ElementError, env: Env[Any, Any], advice: str = "") -> ElementError:
    """Say in an error whose action it is about."""
    return ElementError(f"{error.reason} (in an action for {env!r}{advice})", error.path)


def env_argument(name: str, x: Env[Obs, Act]) -> Env[Obs, Act]:
    """Return `x`, which must be one of our environments."""
    if not isinstance(x, Env):
        hint = "; convert it with from_gymnasium" if hasattr(x, "step") else ""
        raise ArgumentTypeError(f"{name} must be a fehu_py Env, got {describe(x)}{hint}")
    return x
