"""`Env`: a typed environment whose guards are always on."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, Generic, NoReturn, SupportsIndex, TypeVar, final

from numpy.random import Generator

from fehu_py._core.arguments import Integer, int_argument, options_argument, text_argument
from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    IllegalAction,
    ObservationError,
    Path,
    StateError,
    describe,
    printable,
)
from fehu_py._core.extras import foreign_env_advice, is_gymnasiums
from fehu_py._core.numbers import COPY, Policy
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import env_stream, layer_rng, replace_env_stream, unseeded_rng
from fehu_py.env.declared import given_or_declared, note_declared_spaces
from fehu_py.env.guards import (
    action_guard,
    clipping_advice,
    guarded_observation,
    in_action,
    in_step,
    member_copier,
)
from fehu_py.env.layers import Layer, layers_of, refuse_lossy_copy, refuse_overrides
from fehu_py.env.lifecycle import Phase, require_open, wrong_phase
from fehu_py.env.step import Info, Step, StepFieldError, nan_reward
from fehu_py.spaces.base import (
    Space,
    rng_argument,
)
from fehu_py.spaces.compiler import validator
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument

Obs = TypeVar("Obs")
Act = TypeVar("Act")

_new_tuple = tuple.__new__


class Env(Layer, Generic[Obs, Act]):
    """An environment. Subclasses define `_reset` and `_step`, and may define `_render`, `_close`.

    `reset`, `step`, `render` and `close` are final. They refuse a call at the wrong time, and an
    action or an observation that `check(cast=True)` refuses. Each side gets a copy of its own, in
    the declared type. A record is copied with its fields replaced, not through its constructor,
    and the options of a Choice are shared. An info, and the options of `reset`, are new dicts that
    hold the same values.

    A float that passes a bound by rounding alone is moved onto it, though never onto an open
    bound, nor in an observation under "warn". The margin is four epsilons times
    `max(|bound|, min(|other finite bound|, 1000))`. The epsilon is float64's if both the number
    and the space are float64, and else float32's.

    An exception from `_step` passes through and leaves the episode open. After one from `_reset`,
    call `reset` again. The methods cannot be async: call `asyncio.run` in a plain one.

    Each argument may instead be assigned in the class body, or before `super().__init__()`. To
    let mypy see `action_space.n`, annotate `action_space: Discrete` in the class body.

    Args:
        observation_space: By default it is `space_of` the class's first type parameter.
        action_space: By default it is `space_of` the second.
        render_mode: What `render` should give, such as "rgb_array".
        out_of_bounds: What happens to an observation whose only fault is a number past a bound.
            "raise", the default, refuses it. "warn" lets it pass, with one `BoundsWarning` for
            each leaf, from the outermost wrapper or vector environment. "clip" moves the number
            onto the bound. A number that the dtype cannot hold is always refused.

    >>> class Corridor(Env[int, bool]):
    ...     def _reset(self, seed: int | None, options: Info | None) -> tuple[int, Info]:
    ...         self.position = 0
    ...         return self.position, {}
    ...     def _step(self, action: bool) -> Step[int]:
    ...         self.position += action
    ...         return Step(self.position, terminated=self.position == 2)
    >>> with Corridor() as env:
    ...     env.reset(seed=0), env.step(True).observation
    ((0, {}), 1)
    """

    observation_space: Space[Obs]
    action_space: Space[Act]
    render_mode: str | None
    out_of_bounds: OutOfBounds = "raise"
    # True if `_step` hands its action to another environment, whose refusal is then its own.
    _forwards_actions = False

    # Two underscores keep these apart from a subclass's own attributes.
    # The first two have no default here, which would make them slower to read on every step.
    __phase: Phase
    __rng: Generator | None
    __was_given_rng = False
    __close_was_cut_short = False
    __warned_leaves: set[Path] | None = None  # None if its owner gives the warnings.

    def __init__(
        self,
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
        render_mode: str | None = None,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        self.observation_space = given_or_declared(
            self, Env, "observation_space", observation_space
        )
        self.action_space = given_or_declared(self, Env, "action_space", action_space)
        if render_mode is None:
            render_mode = getattr(self, "render_mode", None)
        self.render_mode = (
            None if render_mode is None else text_argument("render_mode", render_mode)
        )
        self.out_of_bounds = out_of_bounds_argument(
            self.out_of_bounds if out_of_bounds is None else out_of_bounds
        )
        self.__phase = "new"
        self.__rng = self.__rng if self.__was_given_rng else None
        self.__warned_leaves = set()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_overrides(cls, Env, "_reset and _step")
        if not isinstance(cls.out_of_bounds, str | property):
            raise ArgumentTypeError(
                f"{cls.__name__} defines out_of_bounds, which is the guards' setting: rename it"
            )
        if cls._beneath is Layer._beneath:  # A wrapper has the spaces of what lies beneath it.
            note_declared_spaces(cls, Env)

    @abc.abstractmethod
    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        """Start an episode. `self.rng` is seeded already; `seed` is for an inner simulator."""

    @abc.abstractmethod
    def _step(self, action: Act) -> Step[Obs]:
        """Apply an action, which is a member in its declared type, and this method's to keep."""

    def _render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        return None

    def _close(self) -> None:
        """Release what the environment holds. It is called once, and again only if it raised."""
        return None

    @property
    def rng(self) -> Generator:
        """This environment's stream. Spaces draw from it while `_reset` and `_step` run.

        That holds even for a space with its own seed, but not inside an `rng_scope` that those
        methods open. A generator that you assign is used at once, until a reset with a seed.
        """
        try:
            rng = self.__rng
        except AttributeError:  # A constructor may ask before it calls `super().__init__`.
            rng = None
        if rng is None:
            rng = self.__rng = unseeded_rng()
        return rng

    @rng.setter
    def rng(self, rng: Generator) -> None:
        rng_argument(rng)
        if (old := getattr(self, "_Env__rng", None)) is not None:
            replace_env_stream(old, rng)
        self.__rng, self.__was_given_rng = rng, True

    @property
    def unwrapped(self) -> Env[Any, Any]:
        """The environment beneath all wrappers."""
        return self

    def get_wrapper_attr(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it. Raises `AttributeError`.

        The search goes on into a Gymnasium environment beneath.

        Args:
            name: The attribute's name.
        """
        try:
            return getattr(self, name)
        except AttributeError:
            if (inner := self._beneath()) is None:
                raise
        return inner.get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        """Set the attribute on the outermost layer that has it.

        If none has, this raises `AttributeError`: a misspelled name would else change nothing.

        Args:
            name: The attribute's name.
            value: Its new value.
        """
        if hasattr(self, name):
            setattr(self, name, value)
        elif (inner := self._beneath()) is not None:
            inner.set_wrapper_attr(name, value)
        else:
            raise AttributeError(f"{self!r} has no attribute {describe(name)}")

    @final
    def reset(
        self, *, seed: Integer | None = None, options: Info | None = None
    ) -> tuple[Obs, Info]:
        """Start an episode, and return its first observation and an info.

        Args:
            seed: Starts `rng` afresh. With None the stream goes on. The first one then comes
                from the `rng_scope` in force, or else from entropy.
            options: A dict for `_reset` to read.
        """
        phase = self._lifecycle_phase()
        require_open(self, phase)
        options_argument(options)
        is_reentered = phase == "failed" and env_stream.get() is self.__rng
        if seed is not None:
            seed = int_argument("seed", seed, 0)
            self.__rng = layer_rng(seed, self._stream_depth())
        elif self._lasting_stream() is None:
            self.__rng = unseeded_rng()
        self.__phase = "failed"
        token = env_stream.set(self.__rng)
        try:
            result = self._reset(seed, options.copy() if isinstance(options, dict) else options)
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
        self.__phase = "running"
        return observation, dict(result[1])

    @final
    def step(self, action: Act) -> Step[Obs]:
        """Apply an action.

        Args:
            action: A member of `action_space`. One that is refused raises `ElementError`, and
                leaves the episode as it was.
        """
        # The usual case of each guard is written out here, which saves a tenth of their time.
        try:
            space: Space[Any] = self.action_space
            action = (space._plans.get(action_guard) or action_guard(space))(action)
        except Exception as error:
            self.__refuse_action(action, error)
        observation, reward, terminated, truncated, info = self._unguarded_step(action)
        try:
            space = self.observation_space
            observation = (space._plans.get(member_copier) or member_copier(space))(observation)
        except Exception:
            observation = self.__apply_out_of_bounds(observation)
        return _new_tuple(Step, (observation, reward, terminated, truncated, info))

    @final
    def render(self) -> Any:
        """Draw the current state, as `render_mode` asks."""
        require_open(self, self._lifecycle_phase())
        return self._render()

    @final
    def close(self) -> None:
        """Release what the environment holds. Closing again does nothing, unless this raised."""
        if self._lifecycle_phase() != "closed" or self.__close_was_cut_short:
            try:
                self.__phase, self.__close_was_cut_short = "closed", False
                self._close()
            except BaseException:
                self.__close_was_cut_short = True
                raise

    def __repr__(self) -> str:
        return printable(type(self).__name__)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        reduced = super().__reduce_ex__(protocol)
        if getattr(self, "_Env__phase", "new") not in ("new", "closed"):
            # What is saved counts, since a subclass's `__getstate__` may deal with its simulator.
            states = [state for state in reduced[2:3] if isinstance(state, dict)]
            refuse_lossy_copy(self, [self, *(item for state in states for item in state.values())])
        return reduced

    # The parts of `step`. The end of this module names them for other packages.

    @final
    def _unguarded_step(self, action: Act) -> Step[Obs]:
        """Step with every check but the two on spaces, which the caller makes.

        The action must be a member that this environment may keep. The observation may be a buffer
        that the next step rewrites: check and copy it at once, as `out_of_bounds` says.
        """
        try:
            is_running = self.__phase == "running"
        except AttributeError:
            is_running = False
        if not is_running:
            raise wrong_phase(self, self._lifecycle_phase())
        inner_steps = self._steps_beneath()
        token = env_stream.set(self.__rng)
        try:
            step = self._step(action)
            self._steps_ever_taken[0] += 1
            if type(step) is not Step:
                step = self.__as_step(step)
            if step[1] != step[1]:
                raise nan_reward()
        except StepFieldError as error:
            self._fail_step(error)
        except ObservationError:  # An inner layer gave it.
            self.__phase = "failed"
            raise
        except ElementError as error:
            error.changed_nothing &= self._forwards_actions and self._steps_beneath() == inner_steps
            raise
        except IllegalAction as error:
            if self._steps_beneath() == inner_steps:
                raise
            self._fail_step(error)
        finally:
            env_stream.reset(token)
        if step[2] or step[3]:
            self.__phase = "ended"
        return step

    @final
    def _fail_step(self, error: StepFieldError | IllegalAction) -> NoReturn:
        """End the episode for a bad field, or for a move that was refused too late to undo."""
        self.__phase = "failed"
        if isinstance(error, StepFieldError):
            raise in_step(error, self).with_traceback(error.__traceback__) from None
        raise StateError(
            f"{self!r} had already stepped its inner environment when the move was refused "
            f"({error}), so the episode cannot go on: call reset()"
        ) from error

    @final
    def _checked_action(self, action: object) -> Act:
        """Return a checked copy of an action."""
        try:
            return action_guard(self.action_space)(action)
        except Exception as error:
            self.__refuse_action(action, error)

    @final
    def _checked_observation(self, observation: object, policy: Policy = COPY) -> Obs:
        """Return a checked copy of an observation, which CAST omits. A refusal ends the episode."""
        try:
            return validator(self.observation_space, policy)(observation)
        except Exception:
            return self.__apply_out_of_bounds(observation)

    @cached_property
    def _steps_ever_taken(self) -> list[int]:
        """One number, in a list so that counting calls no `__setattr__`, as a bridge has."""
        return [0]

    def _steps_beneath(self) -> int:
        """Count the steps of a wrapper's inner environment, which a refusal cannot undo."""
        return 0

    def _advice_on(self, action: object, error: ElementError) -> str:
        """Return the way out that the error for a refused action ends with, if there is one."""
        return clipping_advice(self.action_space, error)

    @final
    def _lifecycle_phase(self) -> Phase:
        try:
            return self.__phase
        except AttributeError:
            raise StateError(f"{type(self).__name__}.__init__ must call super().__init__") from None

    @final
    def _lasting_stream(self) -> Generator | None:
        """Return the stream that a reset with no seed would go on with, if there is one."""
        return None if self.__phase == "new" and not self.__was_given_rng else self.__rng

    @final
    def _silence_bounds_warnings(self) -> None:
        """Give no `BoundsWarning` from now on, since this environment's owner gives them."""
        self.__warned_leaves = None

    @final
    def _swap_out_of_bounds(self, settings: list[OutOfBounds] | None = None) -> list[OutOfBounds]:
        """Give each layer its setting, or all "raise", and return the settings that they had."""
        layers = [layer for layer in layers_of(self) if isinstance(layer, Env)]
        before = [layer.out_of_bounds for layer in layers]
        for position, layer in enumerate(layers):
            layer.out_of_bounds = "raise" if settings is None else settings[position]
        layers[-1]._pass_on_strictness(settings is None)
        return before

    def __refuse_action(self, action: object, error: Exception) -> NoReturn:
        # A call at the wrong time is the more useful news.
        if (phase := self._lifecycle_phase()) != "running":
            raise wrong_phase(self, phase) from None
        if not isinstance(error, ElementError):
            raise error
        refusal = in_action(error, self, self._advice_on(action, error))
        refusal.changed_nothing = True
        raise refusal from None

    def __apply_out_of_bounds(self, observation: object) -> Obs:
        """Apply `out_of_bounds` to an observation that is no exact member."""
        phase, self.__phase = self.__phase, "failed"
        setting, warned = out_of_bounds_argument(self.out_of_bounds), self.__warned_leaves
        checked = guarded_observation(self.observation_space, observation, setting, warned, self)
        self.__phase = phase
        return checked

    def __as_step(self, result: object) -> Step[Obs]:
        if not isinstance(result, tuple) or len(result) != 5:
            self.__phase = "failed"
            raise ArgumentTypeError(f"_step of {self!r} must return a Step, got {describe(result)}")
        return Step(*result)


def env_argument(name: str, x: Env[Obs, Act]) -> Env[Obs, Act]:
    """Return `x`, which must be one of our environments."""
    if not isinstance(x, Env):
        is_class = isinstance(x, type) and issubclass(x, Env)
        advice = "; call it to make one" if is_class else foreign_env_advice(x)
        raise ArgumentTypeError(f"{name} must be a fehu_py Env, got {describe(x)}{advice}")
    return x


def metadata_of(env: Env[Any, Any]) -> dict[str, Any]:
    """Return a copy of the outermost layer's `metadata`. Our own environments need have none."""
    try:
        return dict(env.get_wrapper_attr("metadata"))
    except (AttributeError, TypeError, ValueError):
        return {}


# The parts of `Env.step`, for a package that runs environments on behalf of its own caller.
# A vector environment checks a whole batch at once, and a server leaves warnings to its client.
# Whoever leaves out a guard here takes over its check and its copy.
# Each takes the environment first. They are the methods themselves, to save a call on every step.
checked_action = Env._checked_action
checked_observation = Env._checked_observation
fail_step = Env._fail_step
phase_of = Env._lifecycle_phase
silence_bounds_warnings = Env._silence_bounds_warnings
step_without_guards = Env._unguarded_step
swap_out_of_bounds = Env._swap_out_of_bounds


def stream_states(env: Env[Any, Any]) -> frozenset[str]:
    """Return the state of each layer's stream that a reset with no seed would go on with.

    Two environments that have one in common would draw the same numbers.
    """
    layers = layers_of(env)
    streams = [layer._lasting_stream() for layer in layers if isinstance(layer, Env)]
    if is_gymnasiums(layers[-1], "Env"):
        streams.append(layers[-1].np_random)
    return frozenset(repr(rng.bit_generator.state) for rng in streams if rng is not None)
