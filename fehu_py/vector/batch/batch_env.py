"""`BatchEnv`: an environment that is written for many copies at once."""

import abc
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, TypedDict, final

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from fehu_py._core.arguments import dtype_argument, ordered_argument, shape_argument
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError, describe, under
from fehu_py._core.numbers import CAST, to_array
from fehu_py._core.rng import env_stream, make_rng, replace_env_stream, unseeded_rng
from fehu_py.env import Info
from fehu_py.env.declared import given_or_declared, note_declared_spaces
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_observation, in_step
from fehu_py.env.layers import refuse_lossy_copy, refuse_overrides
from fehu_py.spaces.base import (
    Space,
    rng_argument,
)
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.vector.base import Autoreset, Options, Seed, options_of, refuse_ended, rows_by_options
from fehu_py.vector.batch.guards import ArrayVectorEnv, Outcomes
from fehu_py.vector.batch.infos import (
    FinalObservations,
    LazyInfos,
    fetched,
    has_rows,
    info_reader,
    no_info,
)
from fehu_py.vector.batch.library import ArrayLibrary, array_library, both
from fehu_py.vector.snapshots import copy_of_data
from fehu_py.vector.step import VectorStep

_SPACES = "observation_space", "action_space"


class _Rows(TypedDict):
    """A mask, with its number of true items: counting them again would wait for the device."""

    mask: Any
    size: int


class BatchEnv(ArrayVectorEnv[Obs, Act]):
    """An environment written for many copies at once, with no Python loop over them.

    A subclass defines `_reset`, `_step` and `_observe`. It may define `_close`, and `_render` to
    give a list of frames. The base checks and copies every batch, and restarts the episodes that
    end. Under "next_step" it resets an ended row both before and after the following `_step`, and
    discards what that step gave for it. A row's info is made only when it is read.

    Refused actions raise `ElementError`, and nothing steps. After a bad observation, reward, flag
    or info, or an exception in one of the methods, `reset` is needed.

    `get_attr`, `set_attr` and `call` split the attributes and the methods' results that the class
    names, as in `per_row = ("position", "action_masks")`. The rows share all else. An unlisted
    array or list of `num_envs` rows could be either, and is refused: read it from `unwrapped`. A
    method is called once, and `call_at` can confine it to some rows only if it takes a `mask`.

    On a device, rewards are float64, or float32 if it has no float64. Without int64, integers are
    held as int32, and one that does not fit is refused. Parts that are no arrays, such as Text,
    stay on the host. These are refused: an array on another device, floats for an integer space, a
    dtype that the library cannot compute with, and a space whose members only Python code can
    tell, such as a `Derived` that leaves some out.

    The guards wait for a device twice a step, for one number each time, and under "same_step" once
    more when an episode ends. `ClipAction`, `RescaleAction` and `RecordEpisodeStatistics` each add
    a wait, and the normalisers none. A batch comes to the host only when an info is read, to word
    an error or a first warning, or to judge a float at the edge of the rounding margin.

    Args:
        num_envs: How many copies there are. Each is one row of every batch.
        observation_space: The space of one copy's observations. By default it comes from the
            class's first type parameter.
        action_space: The space of one copy's actions, by default from the second.
        autoreset: When an ended episode restarts: "same_step" (also for None), "next_step" or
            "disabled".
        xp: The array module that batches belong to: `numpy` (also for None), `torch`, `jax.numpy`
            or any Array API namespace. All but NumPy need the `arrays` extra.
        device: One of that library's devices, or None for its default.
        out_of_bounds: What happens to an observation past a bound: "raise", "warn" or "clip".
        render_mode: What `render` draws.
        metadata: Facts for other libraries, such as `render_fps`.
        indices: Confirms that batches hold the indices of a Choice. It is needed where an option
            equals another's index, as in `Literal[-1, 0, 1]` or an IntEnum that starts at 1.

    >>> from fehu_py import Discrete
    >>> class Corridors(BatchEnv[int, int]):
    ...     def __init__(self, n):
    ...         super().__init__(n, observation_space=Discrete(3), action_space=Discrete(2))
    ...         self.position = np.zeros(n, int)
    ...     def _reset(self, mask, options):
    ...         self.position[mask] = 0
    ...     def _step(self, actions):
    ...         self.position += actions
    ...         return -actions, self.position == 2, np.zeros(self.num_envs, bool)
    ...     def _observe(self):
    ...         return self.position
    >>> envs = Corridors(3)
    >>> _ = envs.reset(), envs.step(np.array([1, 1, 0]))
    >>> step = envs.step(np.array([1, 0, 0]))
    >>> step.observations, step.final_observations
    (array([0, 1, 0]), array([2, 1, 0]))
    """

    per_row: ClassVar[Sequence[str]] = ()
    _gives_stepped = True

    # Two underscores keep these apart from a subclass's own attributes.
    __rng: Generator | None = None
    __has_lasting_rng = False

    def __init__(
        self,
        num_envs: int,
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
        autoreset: Autoreset | None = None,
        xp: Any = None,
        device: Any = None,
        out_of_bounds: OutOfBounds = "raise",
        render_mode: str | None = None,
        metadata: dict[str, Any] | None = None,
        indices: bool = False,
    ) -> None:
        super().__init__(
            num_envs,
            observation_space=given_or_declared(
                self, BatchEnv, "observation_space", observation_space
            ),
            action_space=given_or_declared(self, BatchEnv, "action_space", action_space),
            autoreset=autoreset,
            render_mode=render_mode,
            out_of_bounds=out_of_bounds,
            metadata=metadata,
            indices=indices,
        )
        self._like = array_library(xp, device).like
        # Making the guards now refuses a space that the library cannot hold.
        with under("observation_space"):
            self._guards.observations(self)
        with under("action_space"):
            self._guards.actions  # noqa: B018
        self.__sent: Any = None
        # Each row's latest observation, as `_observe` gave it. Nobody else has this batch.
        self.__latest: Any = None
        self.__ended: _Rows | None = None  # The rows that wait for a reset.
        self.__resetting: _Rows | None = None  # Those that `_reset` is working on.
        self.__kept_options: Options = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_overrides(cls, BatchEnv, "_reset, _step and _observe")
        ordered_argument("per_row", cls.per_row)  # `("name")` would match parts of the name.
        note_declared_spaces(cls, BatchEnv)

    def __getstate__(self) -> object:
        if self.__latest is not None:
            refuse_lossy_copy(self, vars(self).values())
        return super().__getstate__()

    @abc.abstractmethod
    def _reset(self, mask: Any, options: Info | None) -> None:
        """Restart the rows where the bool array `mask` is true, and leave the others alone.

        If rows were given different options, it is called once for each of these. For many rows,
        and on a device, one dict that holds arrays is faster.
        """

    @abc.abstractmethod
    def _step(self, actions: Any) -> tuple[Any, Any, Any] | tuple[Any, Any, Any, Info]:
        """Apply a checked batch of actions, which is this method's to keep. No row has ended.

        Return arrays of rewards, terminated and truncated, and perhaps a dict of arrays as info.
        """

    @abc.abstractmethod
    def _observe(self) -> Any:
        """Return the batch of observations. It is copied, so it may be the state itself.

        After a reset, only the masked rows are taken from it.
        """

    @property
    def rng(self) -> Generator:
        """The one NumPy stream of the whole batch. Spaces draw from it while the hooks run."""
        if self.__rng is None:
            self.__rng = unseeded_rng()
        return self.__rng

    @rng.setter
    def rng(self, rng: Generator) -> None:
        rng_argument(rng)
        if self.__rng is not None:
            replace_env_stream(self.__rng, rng)
        self.__rng, self.__has_lasting_rng = rng, True

    def uniform(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: int | Sequence[int],
        *,
        where: Any = None,
        dtype: Any = np.float32,
    ) -> Any:
        """Draw from `rng`, and return an array on the device. Every library gets the same numbers.

        Args:
            low: The least number, or an array of them that broadcasts to `shape`.
            high: The greatest.
            shape: The shape of the whole array. With `where`, it starts with `num_envs`.
            where: A mask such as `_reset` gets. Only its rows are drawn, and the others are zero.
            dtype: A float type, of NumPy or of `xp`.
        """
        library, floats = self._library, self._library.read_dtype(dtype)
        if floats is not np.float32 and dtype_argument(floats).kind != "f":
            raise ArgumentError("dtype must be a float type: draw integers with self.rng.integers")
        sizes = shape if type(shape) is tuple else shape_argument("shape", shape)
        bounds, rows = [low, high], None
        if where is not None:
            if sizes[:1] != (self.num_envs,):
                raise ArgumentError(
                    f"with where=, shape is that of all {self.num_envs} rows: "
                    f"write {(self.num_envs, *sizes)}, not {sizes}"
                )
            rows = self.__resetting
            if rows is None or where is not rows["mask"]:
                rows = self.__rows(self._checked_mask(where))
        try:
            if type(low) is not float or type(high) is not float:
                bounds = [self.__bound(bound, sizes, rows) for bound in bounds]
            draw: Any = self.rng.uniform
            drawn = draw(*bounds, sizes if rows is None else (rows["size"], *sizes[1:])).astype(
                floats
            )
        except (ValueError, TypeError, OverflowError) as error:
            raise ArgumentError(
                f"low and high must be finite, in that order, and broadcast to {sizes}: {error}"
            ) from None
        return library.put(drawn) if rows is None else library.spread(drawn, rows["mask"])

    def __bound(self, bound: Any, sizes: tuple[int, ...], rows: _Rows | None) -> Any:
        """Bring a bound of `uniform` to the host. If each row has its own, keep those of `rows`."""
        bound = np.asarray(self._library.fetch(bound))
        if rows is None or bound.ndim < len(sizes) or len(bound) == 1:
            return bound
        return np.broadcast_to(bound, sizes)[self._library.fetch(rows["mask"])]

    @final
    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        if isinstance(seed, list):
            raise ArgumentError(f"the rows of {self!r} share one stream: give one seed, not a list")
        if seed is not None or not self.__has_lasting_rng:
            self.rng = unseeded_rng() if seed is None else make_rng(seed)
        try:
            self.__keep(copy_of_data(options) if keep_options else None, mask)
            chosen = self._library.put(np.ones(self.num_envs, bool)) if mask is None else mask
            if (rows := self.__rows(chosen))["size"]:
                self.__restart(rows, options)
                self.__observe(None if mask is None else rows)
            if self.__ended is not None:
                left = None if mask is None else self.__rows(self.__ended["mask"] & ~mask)
                self.__ended = left if left is not None and left["size"] else None
            observations = self._guards.checked_observations(self, self.__latest)
            return observations, LazyInfos(self.num_envs, no_info)
        except Exception as error:
            self._fail("reset", error)  # Even an ArgumentError may have left rows half reset.
            raise

    @final
    def _send(self, actions: Any) -> None:
        if self.__ended is not None and self.autoreset == "disabled":
            refuse_ended(self, np.flatnonzero(self._library.fetch(self.__ended["mask"])).tolist())
        self.__sent = self._guards.checked_actions(self, actions)

    @final
    def _receive(self) -> VectorStep:
        """Step every row, and restart the ended ones as `autoreset` says."""
        skipped = self.__ended
        # Under "next_step", this step is the reset of those rows. `_step` cannot leave rows out and
        # must see no ended one, so they are reset before it, and again to undo its work.
        if skipped is not None:
            self.__restart(skipped, self.__kept_options)
        outcomes, read_info = self.__read_result(self.__run(self._step, self.__sent), skipped)
        self.__observe()
        if skipped is not None:
            self.__restart(skipped, self.__kept_options)
            self.__observe(skipped)
        observations, (rewards, terminated, truncated), ended = self.__checked_step(outcomes)
        final, self.__ended, is_sparse = None, ended, read_info is no_info
        if ended is not None and self.autoreset == "same_step":
            self.__restart(ended, self.__kept_options)
            self.__observe(ended)
            final, self.__ended = observations, None
            observations = self._guards.checked_observations(self, self.__latest)
            finals = FinalObservations(
                self.single_observation_space, self._library, final, ended["mask"]
            )
            read_info = partial(finals.info_of, read_info)
        infos = LazyInfos(self.num_envs, read_info, is_sparse)
        stepped = None if skipped is None else ~skipped["mask"]
        return VectorStep(observations, rewards, terminated, truncated, infos, final, stepped)

    def _get_attr(self, name: str) -> list[Any]:
        return value_by_row(
            self._library, self.num_envs, self.__as_declared(name, self.__attribute(name))
        )

    def _set_attr(self, name: str, values: list[Any]) -> None:
        if name.removeprefix("single_") in (*_SPACES, "num_envs", "autoreset", "out_of_bounds"):
            raise ArgumentError(f"{self!r} keeps the {name} it began with: give it to __init__")
        old = self.__as_declared(name, getattr(self, name))
        setattr(self, name, value_of_rows(self._library, name, old, values))

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        found, check = self.__attribute(name), partial(self.__as_declared, name)
        return call_for_rows(
            self._library, self.num_envs, indices, name, found, args, kwargs, check
        )

    def __as_declared(self, name: str, value: Any) -> Any:
        """Return `value`, if it has one row for each environment just when `per_row` says so."""
        n = self.num_envs
        is_split = has_rows(self._library, n, value) or (
            isinstance(value, list) and len(value) == n
        )
        if is_split and name not in self.per_row:
            raise ArgumentError(
                f"{describe(name)} has {n} items, and may be shared or have one for each "
                "environment: to split it, name it in the class's per_row; to use it whole, use "
                "envs.unwrapped"
            )
        if name in self.per_row and not (is_split or callable(value)):
            raise ArgumentError(
                f"{describe(name)} is in per_row, so it must be an array or a list of {n} rows, "
                f"got {describe(value)}"
            )
        return value

    def __attribute(self, name: str) -> Any:
        """Read an attribute for the rows, whose spaces are the single ones."""
        return getattr(self, f"single_{name}" if name in _SPACES else name)

    def __run(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the subclass's hooks, while spaces draw from `rng`."""
        token = env_stream.set(self.__rng)
        try:
            return hook(*arguments)
        finally:
            env_stream.reset(token)

    def __rows(self, mask: Any) -> _Rows:
        return {"mask": mask, "size": int(self._library.count(mask))}

    def __keep(self, options: Options, mask: Any) -> None:
        """Note the options that the automatic resets of the masked rows will get."""
        if mask is not None and not (options is None and self.__kept_options is None):
            n = self.num_envs
            pairs = zip(options_of(self.__kept_options, n), options_of(options, n), strict=True)
            chosen = self._library.fetch(mask).tolist()
            options = [pair[is_new] for pair, is_new in zip(pairs, chosen, strict=True)]
        self.__kept_options = options

    def __restart(self, rows: _Rows, options: Options) -> None:
        """Call `_reset` for these rows, once for each of their different options."""
        library = self._library
        if not isinstance(options, list):
            self.__resetting = {"mask": library.copy(rows["mask"]), "size": rows["size"]}
            self.__run(self._reset, self.__resetting["mask"], options and copy_of_data(options))
            self.__resetting = None
            return
        chosen = np.flatnonzero(library.fetch(rows["mask"])).tolist()
        for own, group in rows_by_options(chosen, options):
            mask = library.put(np.isin(np.arange(self.num_envs), group))
            self.__restart(_Rows(mask=mask, size=len(group)), own)

    def __observe(self, rows: _Rows | None = None) -> None:
        """Take the observations of these rows, or of all, from `_observe`."""
        guard, batch = self._guards.observations(self), self.__run(self._observe)
        try:
            if rows is None:
                self.__latest = guard.hold(batch)
            else:
                self.__latest = guard.replace_rows(self.__latest, batch, rows["mask"])
        except ElementError as error:
            raise in_observation(error, self) from None

    def __read_result(
        self, result: Any, skipped: _Rows | None
    ) -> tuple[Outcomes, Callable[[int], Info]]:
        """Take apart what `_step` returned, and discard what it gave for the `skipped` rows."""
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise ArgumentTypeError(
                f"_step of {self!r} must return (rewards, terminated, truncated), and perhaps an "
                f"info, got {describe(result)}; observations come from _observe"
            )
        library = self._library
        try:
            read = no_info if len(result) == 3 else info_reader(library, self.num_envs, result[3])
            if skipped is None:
                return result[:3], read
            outcomes = self._guards.outcomes.without_rows(result[:3], skipped["mask"])
        except ElementError as error:
            raise in_step(error, self) from None
        if read is no_info:
            return outcomes, read
        is_skipped = fetched(library, skipped["mask"])
        return outcomes, lambda row: {} if is_skipped()[row] else read(row)

    def __checked_step(self, outcomes: Outcomes) -> tuple[Any, Outcomes, _Rows | None]:
        """Check the observations and the outcomes, and find the ended rows, in one wait."""
        try:
            observations, passed = self._guards.observations(self).quick_check(self.__latest)
        except ElementError as error:
            raise in_observation(error, self) from None
        try:
            checked, outcomes_passed = self._guards.outcomes.quick_check(outcomes)
            ended, passed = checked[1] | checked[2], both(passed, outcomes_passed)
            count = self._library.count(ended)
            size = int(count if passed is True else self.xp.where(passed, count, -1))
            if size < 0:
                self._guards.outcomes.check_on_host(outcomes)
        except ElementError as error:
            raise in_step(error, self) from None
        if size < 0:
            self._guards.checked_observations(self, self.__latest)  # It raises, or warns.
            size = int(count)
        return observations, checked, {"mask": ended, "size": size} if size else None


# These serve `get_attr`, `set_attr` and `call` for any object that holds all the rows at once.


def value_by_row(library: ArrayLibrary, n: int, value: Any) -> list[Any]:
    """Split an array or a list of `n` rows. Anything else is the value of every row."""
    if has_rows(library, n, value):
        array = np.array(library.fetch(value))
        return list(array) if array.ndim > 1 else list(array.tolist())
    own = copy_of_data(value)
    return own if isinstance(own, list) and len(own) == n else [own] * n


def value_of_rows(library: ArrayLibrary, name: str, old: Any, values: list[Any]) -> Any:
    """Invert `value_by_row`, into the form that the attribute `name` has now."""
    if has_rows(library, len(values), old):
        like = library.fetch(old)
        with under("values"):
            array = to_array(list(map(library.fetch, values)), like.dtype, like.shape, CAST)
        return array if isinstance(old, np.ndarray) else library.put(array)
    if isinstance(old, list) and len(old) == len(values):
        return copy_of_data(values)
    first = values[0]
    if not all(value is first or np.array_equal(value, first) for value in values):
        raise ArgumentError(
            f"all rows share the attribute {describe(name)}, so the values must be equal: "
            "make it an array with one row for each environment, which a BatchEnv names in per_row"
        )
    return copy_of_data(first)


def call_for_rows(
    library: ArrayLibrary,
    n: int,
    rows: list[int],
    name: str,
    found: Any,
    args: Any,
    kwargs: Any,
    check: Callable[[Any], Any] = lambda result: result,
) -> list[Any]:
    """Give these rows' part of what the attribute `name` holds, or returns if it is a method.

    A method is called once. Only a parameter named `mask` can confine it to some rows.
    """
    if callable(found):
        mask = np.isin(np.arange(n), rows)
        if "mask" in inspect.signature(found).parameters:
            kwargs = {"mask": library.put(mask)} | kwargs
        elif not mask.all():
            raise ArgumentError(
                f"the method {describe(name)} acts on every row at once: use call(), or give it a "
                "parameter named mask, which gets a bool array of the rows"
            )
        found = found(*args, **kwargs)
    values = value_by_row(library, n, check(found))
    return [values[row] for row in rows]
