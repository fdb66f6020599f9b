"""`BaseVectorEnv`: the interface of every vector environment, with its lifecycle."""

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, NoReturn, TypeAlias, TypeVar, final, get_args

import numpy as np

from fehu_py import old_pickles
from fehu_py._core.arguments import (
    Integer,
    bool_argument,
    int_argument,
    options_argument,
    ordered_argument,
    text_argument,
)
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    FehuError,
    Path,
    StateError,
    describe,
    describe_exception,
)
from fehu_py._core.extras import foreign_env_advice
from fehu_py.env import Env, Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import warn_of_bounds
from fehu_py.env.layers import Layer
from fehu_py.env.lifecycle import Phase, wrong_phase
from fehu_py.spaces.base import (
    Space,
    space_argument,
)
from fehu_py.spaces.kinds import refuse_options_like_indices
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.spaces.stacking import batched
from fehu_py.transforms import batch_space
from fehu_py.vector.step import VectorStep

Autoreset: TypeAlias = Literal["same_step", "next_step", "disabled"]

# What `reset` hands to its hook: nothing, one for all environments, or a list with one for each.
Seed: TypeAlias = int | list[int | None] | None
Options: TypeAlias = Info | list[Info | None] | None
# Some options, and the rows that are to be reset with them.
ResetGroup: TypeAlias = tuple[Info | None, list[int]]


def autoreset_argument(x: Autoreset | None) -> Autoreset:
    """Return the name of an autoreset mode. None stands for the default."""
    if x is None:
        return "same_step"
    if text_argument("autoreset", x) not in get_args(Autoreset):
        raise ArgumentError(
            f"autoreset must be 'same_step', 'next_step' or 'disabled', got {describe(x)}"
        )
    return x


def one_for_each(name: str, x: Any, n: int) -> list[Any]:
    """Return the items of a list, tuple or array that has one for each of `n` environments."""
    if not _is_list(x):
        raise ArgumentTypeError(
            f"{name} must be a list with one item for each of {n} environments, got {describe(x)}; "
            f"to give all the same, write [value] * {n}"
        )
    if len(x) != n:
        raise ArgumentError(f"{name} must have one item for each of {n} environments, got {len(x)}")
    return list(x)


def seed_argument(x: object, n: int) -> Seed:
    """Return None, one seed, or a seed or None for each of `n` environments."""
    if not _is_list(x):
        return None if x is None else int_argument("seed", x, 0)
    return [
        None if seed is None else int_argument(f"seed[{index}]", seed, 0)
        for index, seed in enumerate(one_for_each("seed", x, n))
    ]


def seeds_of(seed: Seed, n: int) -> Sequence[int | None]:
    """Return the seed of each of `n` environments: `seed + i`, or `seed[i]`."""
    if seed is None:
        return [None] * n
    return seed if isinstance(seed, list) else range(seed, seed + n)


def vector_options_argument(x: Any, n: int) -> Options:
    """Return None, one mapping, or a mapping or None for each of `n` environments."""
    options: Options = one_for_each("options", x, n) if _is_list(x) else x
    for own in options if isinstance(options, list) else [options]:
        options_argument(own)
        if isinstance(own, Mapping) and "reset_mask" in own:
            raise ArgumentError("options['reset_mask'] is Gymnasium's: write reset(mask=...)")
    return options


def keep_options_argument(x: bool | None, options: Options, autoreset: Autoreset) -> bool:
    """Return whether automatic resets get the options. Where that matters, it is never assumed."""
    if x is None and autoreset != "disabled" and any(options_of(options, 1)):
        raise ArgumentError(
            "reset got options, and later episodes start automatically: give keep_options=True "
            "for those to get the options too, or keep_options=False for them to get none"
        )
    return x is not None and bool_argument("keep_options", x)


def options_of(options: Options, n: int) -> list[Info | None]:
    """Return the options of each of `n` environments."""
    return options if isinstance(options, list) else [options] * n


def rows_by_options(rows: Iterable[int], options: Any) -> list[ResetGroup]:
    """Group the rows that have the very same `options[row]`, so that one reset serves each."""
    groups: dict[int, ResetGroup] = {}
    for row in rows:
        groups.setdefault(id(options[row]), (options[row], []))[1].append(row)
    return list(groups.values())


def _is_list(x: object) -> bool:
    return isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.ndim > 0)


R = TypeVar("R")

# What a hook raises to say that it has refused a call and changed nothing.
_REFUSALS_OF_RESET = (ArgumentError, ArgumentTypeError, StateError)
_REFUSALS_OF_SEND = (*_REFUSALS_OF_RESET, ElementError)

_USE_INDICES = (
    "a batch holds indices, as fehu_py.concatenate makes and fehu_py.iterate reads them. Give the "
    "vector environment indices=True to confirm that, or make the options a plain Enum"
)


class BaseVectorEnv(Layer, Generic[Obs, Act]):
    """Many environments that are stepped as one. Pools, `BatchEnv` and vector wrappers share it.

    It checks arguments and refuses a call at the wrong time. It never looks inside a batch, so
    batches may be arrays of any library. A subclass fills the hooks, and does the guarding,
    seeding and automatic resetting.

    Args:
        num_envs: How many environments there are.
        observation_space: The space of one environment's observations.
        action_space: The space of one environment's actions.
        autoreset: When an ended episode restarts: "same_step" (also for None), "next_step" or
            "disabled".
        render_mode: What `render` draws.
        out_of_bounds: What happens to an observation past a bound: "raise", "warn" or "clip".
        metadata: Facts for other libraries, such as `render_fps`.
        indices: Confirms that batches hold the indices of a Choice. It is needed where an option
            equals another's index, as in `Literal[-1, 0, 1]` or an IntEnum that starts at 1.

    Attributes:
        num_envs: How many environments there are.
        single_observation_space: The space of one environment's observations.
        single_action_space: The space of one environment's actions.
        observation_space: The space of batches of observations, as from `batch_space`.
        action_space: The space of batches of actions.
        autoreset: The mode in force.
        autoreset_was_chosen: False if that mode is only the default.
        render_mode: What `render` draws. A pool has that of its first environment.
        out_of_bounds: What happens to an observation past a bound.
        metadata: A dict of facts for other libraries. A pool has that of its first environment.
    """

    # The array library that batches belong to, and the device that they are on.
    xp: Any = np
    device: Any = "cpu"

    # Whether each row is a single environment, which its own seed reproduces.
    has_row_seeds = False

    # A wrapper takes this over.
    _was_given_indices = old_pickles.WAS_GIVEN_INDICES

    __close_was_cut_short = False
    # Whether `_receive` gives `VectorStep.stepped` wherever a row did not step. If not, `receive`
    # works that out from `__running`: the rows whose episodes have not ended, or None for all.
    _gives_stepped = False
    __running: Any = None

    def __init__(
        self,
        num_envs: int,
        *,
        observation_space: Space[Obs],
        action_space: Space[Act],
        autoreset: Autoreset | None = None,
        render_mode: str | None = None,
        out_of_bounds: OutOfBounds = "raise",
        metadata: Mapping[str, Any] | None = None,
        indices: bool = False,
    ) -> None:
        self.num_envs = int_argument("num_envs", num_envs, 1)
        self.single_observation_space: Space[Obs] = space_argument(
            "observation_space", observation_space
        )
        self.single_action_space: Space[Act] = space_argument("action_space", action_space)
        self._was_given_indices = bool_argument("indices", indices)
        if not indices:
            refuse_options_like_indices("action_space", action_space, _USE_INDICES)
            refuse_options_like_indices("observation_space", observation_space, _USE_INDICES)
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.autoreset: Autoreset = autoreset_argument(autoreset)
        self.autoreset_was_chosen = autoreset is not None
        self.render_mode = (
            None if render_mode is None else text_argument("render_mode", render_mode)
        )
        self.out_of_bounds: OutOfBounds = out_of_bounds_argument(out_of_bounds)
        self.metadata: dict[str, Any] = dict(metadata or {})
        self.__phase: Phase = "new"
        self.__is_in_a_call = False
        self.__warned_leaves: set[Path] = set()
        self.__failure, self.__is_abandoned = "", False

    @abc.abstractmethod
    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        """Reset the rows of `mask`, or all for None. Return the whole batch, and all the infos.

        `ArgumentError`, `ArgumentTypeError` and `StateError` mean that nothing has changed.
        """

    @abc.abstractmethod
    def _send(self, actions: Any) -> None:
        """Check and copy the actions, and start the step if it can run in the background.

        `ElementError` too means that nothing has changed.
        """

    @abc.abstractmethod
    def _receive(self) -> VectorStep:
        """Do the step, or wait for it."""

    @abc.abstractmethod
    def _get_attr(self, name: str) -> list[Any]:
        """Read an attribute of each environment."""

    @abc.abstractmethod
    def _set_attr(self, name: str, values: list[Any]) -> None:
        """Give each environment its value."""

    @abc.abstractmethod
    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        """Call a method of these environments, or read an attribute that is no method."""

    def _render(self) -> list[Any]:
        """Draw each environment."""
        return [None] * self.num_envs

    def _close(self) -> None:
        """Release what is held, perhaps after a failure or a `send`.

        It is called once, and again by the next `close` only if it raised.
        """

    def _checked_mask(self, mask: Any) -> Any:
        """Return a new bool array for `_reset_rows`. Integers are refused: they may be indices."""
        try:
            own = np.array(mask)
        except (TypeError, ValueError):
            own = np.array(None)
        if own.dtype != bool:
            raise ArgumentTypeError(
                f"mask must hold one bool for each environment, got {describe(mask)}"
            )
        if own.shape != (self.num_envs,):
            raise ArgumentError(f"mask must have the shape ({self.num_envs},), got {own.shape}")
        return own

    def _abandon(self) -> bool:
        """React to a failed reset or step. Return True if not even a reset can follow it."""
        return False

    @property
    def unwrapped(self) -> "BaseVectorEnv[Any, Any]":
        """The vector environment beneath all vector wrappers."""
        return self

    @final
    def reset(
        self,
        *,
        seed: Integer | Sequence[int | None] | None = None,
        mask: Any = None,
        options: Info | Sequence[Info | None] | None = None,
        keep_options: bool | None = None,
    ) -> tuple[Any, Sequence[Info]]:
        """Start new episodes. Return the whole batch of observations, and an info for each row.

        Args:
            seed: Environment `i` gets `seed + i`, or `seed[i]` from a list.
            mask: One bool for each environment. Where it is false the episode goes on, and the
                info is empty. None resets all. After a reset, the next action is always applied.
            options: One dict for all environments, or a list with a dict or None for each.
            keep_options: Whether automatic resets use these options too, until the next `reset`
                of that environment. It must come with any options, unless `autoreset` is
                "disabled".
        """
        self._require_idle()
        own_seed = seed_argument(seed, self.num_envs)
        own_options = vector_options_argument(options, self.num_envs)
        keep_options = keep_options_argument(keep_options, own_options, self.autoreset)
        if mask is not None:
            mask = self._checked_mask(mask)
            if self.__phase != "running":
                if not all(map(bool, mask)):
                    raise StateError(f"{self!r} has no episodes to go on: reset() with no mask")
                mask = None
        self.__is_in_a_call = True
        try:
            result = self._reset_rows(own_seed, mask, own_options, keep_options)
            self.__phase = "running"
            if self.__running is not None:
                self.__running = None if mask is None else self.__running | mask
        except BaseException as error:
            if not isinstance(error, _REFUSALS_OF_RESET):
                self._fail("reset", error)
            raise
        finally:
            self.__is_in_a_call = False
        return result

    @final
    def step(self, actions: Any) -> VectorStep:
        """Apply a batch of actions. One that is refused raises before any environment steps.

        Args:
            actions: A member of `action_space`, as `fehu_py.concatenate` makes from typed actions.
        """
        self.send(actions)
        return self.receive()

    @final
    def send(self, actions: Any) -> None:
        """Begin a step. Workers carry it out while the caller does something else.

        Args:
            actions: As for `step`. They are copied, so the caller may change them at once.
        """
        if self.__phase != "running" or self.__is_in_a_call:
            self.__refuse()
        # This repeats `reset` and `receive`: a shared helper would slow a light wrapper by a fifth.
        self.__is_in_a_call = True
        try:
            self._send(actions)
            self.__phase = "waiting"
        except BaseException as error:
            if not isinstance(error, _REFUSALS_OF_SEND):
                self._fail("step", error)
            raise
        finally:
            self.__is_in_a_call = False

    @final
    def receive(self) -> VectorStep:
        """Finish the step that `send` began, and return what `step` would."""
        if self.__phase != "waiting" or self.__is_in_a_call:
            self.__refuse()
        self.__is_in_a_call, self.__phase = True, "running"
        try:
            step = self._receive()
            if not self._gives_stepped and self.autoreset != "same_step":
                self.__note_ends(step)
            return step
        except BaseException as error:
            self._fail("step", error)
            raise
        finally:
            self.__is_in_a_call = False

    @final
    def get_attr(self, name: str) -> list[Any]:
        """Return an attribute of each environment. A method is not called.

        Args:
            name: The attribute, which is looked for from the outermost wrapper inwards.
        """
        return self.__ask(self._get_attr, text_argument("name", name))

    @final
    def set_attr(self, name: str, values: Sequence[Any] | np.ndarray[Any, Any]) -> None:
        """Set an attribute of each environment.

        Args:
            name: The attribute, which is set on the outermost wrapper that has it.
            values: One value for each environment.
        """
        own = one_for_each("values", values, self.num_envs)
        self.__ask(self._set_attr, text_argument("name", name), own)

    @final
    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each environment, or read an attribute. Return the results.

        Args:
            name: The method, which is looked for as by `get_attr`.
            *args: Its arguments, the same for each environment.
            **kwargs: Its keyword arguments.
        """
        return self.call_at(range(self.num_envs), name, *args, **kwargs)

    @final
    def call_at(
        self, indices: Iterable[Integer], name: str, /, *args: Any, **kwargs: Any
    ) -> list[Any]:
        """Do as `call` does, for some of the environments.

        Args:
            indices: Which environments. The results come in this order.
            name: The method or attribute.
            *args: Its arguments, the same for each environment.
            **kwargs: Its keyword arguments.
        """
        if text_argument("name", name) in ("reset", "step", "close"):
            raise ArgumentError(f"call cannot {name}: use the vector environment's own {name}")
        rows = [
            int_argument("each of indices", index, 0, self.num_envs - 1)
            for index in ordered_argument("indices", indices)
        ]
        return self.__ask(self._call, rows, name, args, kwargs)

    @final
    def render(self) -> list[Any]:
        """Return what each environment draws."""
        return self.__ask(self._render)

    @final
    def close(self) -> None:
        """Close the environments, and end any workers. Closing again only finishes what is left."""
        if self.__is_in_a_call:
            self.__refuse()
        if self.__phase != "closed" or self.__close_was_cut_short:
            self.__phase, self.__close_was_cut_short = "closed", True
            self._close()
            self.__close_was_cut_short = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_envs={self.num_envs})"

    @final
    def _require_idle(self) -> None:
        """Refuse unless it is open, and no call or step is under way."""
        if self.__is_in_a_call or self.__phase in ("waiting", "closed") or self.__is_abandoned:
            self.__refuse()

    @final
    def _fail(self, doing: str, error: BaseException) -> None:
        """Note that a call was cut short, so that the episodes cannot go on."""
        cause = error.reason if isinstance(error, FehuError) else describe_exception(error)
        self.__phase, self.__failure = "failed", f"an earlier {doing} failed: {cause}"
        self.__is_abandoned = True  # It stays so if `_abandon` is interrupted.
        self.__is_abandoned = self._abandon()

    @final
    def _warn_of_bounds(self, batch: Any) -> None:
        """Warn of each leaf of a NumPy batch that is past a bound for the first time."""
        space = batched(self.single_observation_space, self.num_envs)
        warn_of_bounds(space, batch, self, self.__warned_leaves)

    def __note_ends(self, step: VectorStep) -> None:
        """Fill in `step.stepped` if its maker did not, and keep what the next step needs for it."""
        if step._stepped is None:
            step._stepped = step.stepped if self.__running is None else self.__running
        self.__running = ~(step[2] | step[3])

    def __ask(self, hook: Callable[..., R], *arguments: Any) -> R:
        """Call a hook that steps nothing, and so leaves the episodes as they are if it raises."""
        self._require_idle()
        self.__is_in_a_call = True
        try:
            return hook(*arguments)
        finally:
            self.__is_in_a_call = False

    def __refuse(self) -> NoReturn:
        if self.__is_in_a_call:
            raise StateError(f"{self!r} is in the middle of another call")
        if self.__phase == "failed":
            way_out = "can only be closed" if self.__is_abandoned else "needs a reset()"
            raise StateError(f"{self!r} {way_out}, since {self.__failure}")
        raise wrong_phase(self, self.__phase)


def refuse_ended(envs: BaseVectorEnv[Any, Any], rows: Iterable[int]) -> NoReturn:
    """Refuse a step under `autoreset="disabled"`, since the episodes of `rows` have ended."""
    first, *others = sorted(rows)
    more = f" and {len(others)} more" if others else ""
    raise StateError(
        f"environment {first}{more} of {envs!r} ended, and autoreset is 'disabled': "
        "call reset(mask=terminated | truncated) before step()"
    )


def was_given_indices(envs: BaseVectorEnv[Any, Any]) -> bool:
    """Return the argument `indices`, for a vector environment around `envs` to take over."""
    return envs._was_given_indices


def vector_env_argument(x: BaseVectorEnv[Obs, Act], name: str = "envs") -> BaseVectorEnv[Obs, Act]:
    """Return `x`, which must be one of our vector environments."""
    if not isinstance(x, BaseVectorEnv):
        advice = foreign_env_advice(x)
        if isinstance(x, Env):
            advice = (
                "; one Env takes the wrappers of fehu_py.wrappers, and fehu_py.vector.VectorEnv "
                "takes its class or factory"
            )
        raise ArgumentTypeError(
            f"{name} must be a fehu_py vector environment, got {describe(x)}{advice}"
        )
    return x
