"""The guards of a vector environment that checks whole batches, in the library that holds them.

Reading a result from a device makes the program wait for it, so a check has two halves.
`quick_check` works on the device, and gives a verdict that the caller can join with others and read
once. Only if that is false does `check_on_host` fetch the batch, to say what is wrong.
"""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    BoxBoundError,
    ElementError,
    FehuError,
    UnsupportedSpaceError,
    explaining,
)
from fehu_py._core.numbers import COPY, INT_RANGES, PASS, Array, Policy
from fehu_py._core.pickling import PicklesWithoutCaches, cached_property
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_observation, in_step
from fehu_py.spaces.base import Space, is_partial
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler import membership_test, validator
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.clipping import rounding_margins
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, OutOfBounds
from fehu_py.spaces.stacking import batched, unstack
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary, both, library_of, with_axes_of

_USE_CONCATENATE = (
    "; to make a batch of these actions, call fh.concatenate(envs.single_action_space, actions)"
)


class Guard:
    """The base of the guards of batches. It joins the two halves of a check."""

    quick_check: Callable[..., tuple[Any, Any]]
    check_on_host: Callable[..., Any]

    def validate(self, x: Any, warn: Callable[[Any], None] | None = None) -> Any:
        """Return a checked copy, after one wait for the device. `warn` gets a doubtful batch."""
        copy, passed = self.quick_check(x)
        if not passed:
            on_host = self.check_on_host(x)
            if warn is not None:
                warn(on_host)
        return copy


class HostColumn(Guard):
    """Guards a column with its compiled validator. Here the column is a tuple of rows."""

    def __init__(self, leaf: Space[Any], n: int, policy: Policy) -> None:
        self._space, self._policy = batched(leaf, n), policy
        self._watches_bounds = policy.bounds == "warn"
        self._validate = validator(self._space, COPY if self._watches_bounds else policy)

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form, to be kept until the next `hold`.

        It is not held to its bounds, since some rows may be replaced first.
        """
        return validator(self._space, PASS)(x)

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`. It may be changed in place."""
        return tuple([b if m else a for m, a, b in zip(mask, held, self.hold(x), strict=True)])

    def quick_check(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and a verdict on whether it needs no `check_on_host`.

        The verdict is a bool, or on a device an array of one bool. A fault may also raise at once.
        """
        try:
            return self._validate(x), True
        except BoxBoundError:
            # Only "warn" lets the number pass. Any other policy raises again.
            return validator(self._space, self._policy)(x), False

    def check_on_host(self, x: Any) -> Any:
        """Return a NumPy column as the space validates it, or raise.

        Under "warn", an array that has left its bounds once is not held to them again.
        """
        validated, is_inside = HostColumn.quick_check(self, x)
        if not is_inside and self._space.shape:
            self._validate, self._watches_bounds = validator(self._space, PASS), False
        return validated


class NumpyColumn(HostColumn):
    """Guards a NumPy array."""

    def __init__(self, leaf: Numbers[Any, Any], n: int, policy: Policy) -> None:
        super().__init__(leaf, n, policy)
        self._dtype, self._shape = leaf.dtype, (n, *leaf.array_shape)
        self._held = np.empty(0, object)

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form, into the same array each time."""
        x = self._formed(x)
        # A new array would lie just behind `x`, and some processors copy ten times slower there.
        if self._held.dtype is not x.dtype:
            self._held = np.empty(self._shape, x.dtype)
        self._held[...] = x
        return self._held

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`. It may be changed in place."""
        x, rows = self._formed(x), mask.nonzero()[0]
        if held.dtype is not x.dtype:
            held = held.astype(np.result_type(held, x))
        held[rows] = x.take(rows, 0)
        return held

    def _formed(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.shape == self._shape and x.dtype.kind in "biuf":
            return x
        return super().hold(x)


class DeviceColumn(HostColumn):
    """Guards an array where it is. Its verdict is an array too, so that nothing waits for it."""

    def __init__(
        self,
        leaf: Numbers[Any, Any],
        n: int,
        policy: Policy,
        library: DeviceLibrary,
        takes_host_data: bool,
    ) -> None:
        super().__init__(leaf, n, policy)
        self._shape = (n, *leaf.array_shape)
        self._library, self._takes_host_data = library, takes_host_data
        self._held_as, self._dtype = library.held_as(leaf.dtype), library.dtype(leaf.dtype)
        self._is_float, self._is_bool = leaf.dtype.kind == "f", leaf.dtype.kind == "b"
        low, high = leaf.lows, leaf.highs
        least, most = INT_RANGES.get(self._held_as, (-np.inf, np.inf))
        if self._held_as != leaf.dtype:  # No number on the device can lie past these.
            low, high = np.asarray(np.maximum(low, least)), np.asarray(np.minimum(high, most))
        if self._is_float:
            low, high = (
                _apart_from_zero(low, library),
                np.asarray(-_apart_from_zero(-high, library)),
            )
        self._bounds = library.put(low), library.put(high)
        self._has_bounds = bool(np.any(low > least) or np.any(high < most))
        # Under "snap" only floats move, and under "clip" all numbers but categories.
        snaps = self._has_bounds and policy.bounds == "snap" and self._is_float
        self._clamps = snaps or (
            self._has_bounds and policy.bounds == "clip" and not leaf.is_categorical
        )
        self._refuses_overshoot = policy.bounds == "snap" or leaf.is_categorical
        # The last numbers that pass without a check on the host.
        limits = _with_half_margins(low, high, leaf.open_sides) if snaps else (low, high)
        self._limits = library.put(limits[0]), library.put(limits[1])

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form."""
        return self._library.copy(self._formed(x))

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`."""
        xp = self._library.xp
        return xp.where(with_axes_of(mask, held, xp), self._formed(x), held)

    def quick_check(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and whether it needs no `check_on_host`."""
        library, given = self._library, self._formed(x)
        x, passed = library.cast(given, self._held_as)
        # NumPy checks a tensor on the CPU faster, and needs no copy to see it.
        if library.shares_memory_with_numpy and membership_test(self._space)(library.fetch(x)):
            return (library.copy(x) if x is given else x), passed
        if self._has_bounds and (self._refuses_overshoot or self._watches_bounds):
            low, high = self._limits
            # Bools have no order in the Array API.
            is_inside = (x | ~low) & (high | ~x) if self._is_bool else (x >= low) & (x <= high)
            passed = both(passed, library.xp.all(is_inside))
        elif self._is_float:
            passed = both(passed, library.xp.all(x == x))  # Only NaN is refused.
        if not self._clamps:
            return (library.copy(x) if x is given else x), passed
        xp, (low, high) = library.xp, self._bounds
        return (x | low) & high if self._is_bool else xp.minimum(xp.maximum(x, low), high), passed

    def check_on_host(self, x: Any) -> Any:
        """Return the column on the host, as the space validates it, or raise."""
        return super().check_on_host(self._library.fetch(x))

    def _formed(self, x: Any) -> Any:
        library = self._library
        if self._takes_host_data and isinstance(x, np.ndarray | list | tuple):
            return library.put(self._validate(x))
        library.require(x, self._shape)
        if x.dtype == self._dtype:
            return x
        is_float = library.xp.isdtype(x.dtype, "real floating")
        if (is_float and self._is_float) or not (is_float or library.numpy_dtype(x.dtype) is None):
            return x
        raise ElementError(f"expected {self._held_as}, got {x.dtype}: convert it with xp.astype")


def _apart_from_zero(low: Array, library: DeviceLibrary) -> Array:
    """Raise a positive lower bound that the device takes for zero to the least normal number.

    JAX does that with a subnormal number, which is what an open bound at zero is.
    """
    tiny = np.finfo(low.dtype).smallest_normal
    is_subnormal = (low > 0) & (low < tiny)
    if not is_subnormal.any():
        return low
    return np.where(is_subnormal & library.fetch(library.put(np.asarray(low)) == 0), tiny, low)


@np.errstate(all="ignore")
def _with_half_margins(low: Array, high: Array, is_open: tuple[bool, bool]) -> tuple[Array, Array]:
    """Move each closed bound outward by half of the least margin that rounding is allowed.

    However that rounds, it stays within the whole margin. The host judges what lies beyond.
    """
    below, above = rounding_margins(low, high, float(np.finfo(np.result_type(low, np.float32)).eps))
    lower, higher = np.asarray(low - below / 2, low.dtype), np.asarray(high + above / 2, low.dtype)
    return (
        np.where(is_open[0] | ~np.isfinite(lower), low, lower),
        np.where(is_open[1] | ~np.isfinite(higher), high, higher),
    )


class _Columns(Guard):
    """Does for a batch what `HostColumn` does for a column, by giving each to its own guard."""

    def __init__(self, space: Space[Any], n: int, columns: list[HostColumn]) -> None:
        self._space, self._n, self._leaves, self._columns = space, n, columns_of(space), columns
        self.hold = partial(self._leaves.map_columns, [column.hold for column in columns])
        self.check_on_host = partial(
            self._leaves.map_columns, [column.check_on_host for column in columns]
        )
        self._quick_checks = [column.quick_check for column in columns]

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        replacers = [partial(column.replace_rows, mask=mask) for column in self._columns]
        return self._leaves.map_columns(replacers, held, x)

    def quick_check(self, x: Any) -> tuple[Any, Any]:
        leaves, copies, passed = self._leaves, [], True
        for copy, verdict in leaves.each_column(self._quick_checks, leaves.split(x)):
            copies.append(copy)
            passed = both(passed, verdict)
        batch = leaves.join(copies)
        if is_partial(self._space):  # Building each row's element shows one that is no member.
            unstack(self._space, batch, self._n)
        return batch, passed


BatchGuard: TypeAlias = HostColumn | _Columns


def _batch_guard(
    space: Space[Any],
    n: int,
    library: ArrayLibrary,
    out_of_bounds: OutOfBounds = "raise",
    takes_host_data: bool = False,
) -> BatchGuard:
    """Return the guard for batches of `n` elements of `space`.

    The path of its errors starts with the row, where the fault lies in one. With
    `takes_host_data`, a device's guard also takes NumPy arrays and lists, and moves them.
    """
    if is_partial(space) and not library.is_numpy:
        raise UnsupportedSpaceError(
            f"only Python code can tell the members of {space!r}, so they cannot be checked "
            f"in {library}: use from_spec(space.spec), or NumPy"
        )
    leaves, policy = columns_of(space), GUARD_POLICIES[out_of_bounds]

    def guard(leaf: Space[Any]) -> HostColumn:
        if not isinstance(leaf, Numbers):  # Only arrays live on a device.
            return HostColumn(leaf, n, policy)
        if isinstance(library, DeviceLibrary):
            return DeviceColumn(leaf, n, policy, library, takes_host_data)
        return NumpyColumn(leaf, n, policy)

    columns = leaves.each(repeat(guard), leaves.spaces)
    return columns[0] if leaves.is_single and not is_partial(space) else _Columns(space, n, columns)


# A step's rewards, terminated and truncated.
Outcomes: TypeAlias = tuple[Any, Any, Any]


class OutcomeGuard(Guard):
    """Checks the three arrays as the columns of one batch. Rewards become the widest float."""

    def __init__(self, n: int, library: ArrayLibrary) -> None:
        reward, flag = Box(-np.inf, np.inf, (), library.widest_float), Box(0, 1, (), np.bool_)
        self._guard = _batch_guard(Dict(reward=reward, terminated=flag, truncated=flag), n, library)
        self._library, self._shape = library, (n,)

    def quick_check(self, outcomes: Outcomes) -> tuple[Outcomes, Any]:
        """Return copies, and a verdict on whether they need no `check_on_host`. It may raise."""
        rewards, terminated, truncated = outcomes
        # The usual arrays need no walk and no search for overflow, which saves two thirds.
        if (
            type(rewards) is type(terminated) is type(truncated) is np.ndarray
            and rewards.shape == terminated.shape == truncated.shape == self._shape
            and rewards.dtype.char in "fd"
            and terminated.dtype.char == truncated.dtype.char == "?"
            and self._library.is_numpy
        ):
            least = rewards.item(rewards.argmin())  # It is NaN if any is.
            return (rewards.astype(np.float64), terminated.copy(), truncated.copy()), least == least
        batch, passed = self._guard.quick_check(_as_batch(outcomes))
        return (batch["reward"], batch["terminated"], batch["truncated"]), passed

    def check_on_host(self, outcomes: Outcomes) -> None:
        """Raise what is wrong with outcomes whose verdict was false, if the fault was theirs."""
        self._guard.check_on_host(_as_batch(outcomes))

    def without_rows(self, outcomes: Outcomes, mask: Any) -> Outcomes:
        """Return copies that have no reward and no end in the masked rows."""
        xp, device = self._library.xp, self._library.device
        held = self._guard.hold(_as_batch(outcomes))
        return tuple(
            xp.where(mask, xp.zeros((), dtype=x.dtype, device=device), x) for x in held.values()
        )


def _as_batch(outcomes: Outcomes) -> dict[str, Any]:
    if len(shape := getattr(outcomes[0], "shape", ())) > 1:
        raise ElementError(
            "vector rewards are not supported, and several agents need fehu_py.agents: give one "
            f"number for each environment, not the shape {tuple(shape)}",
            ("reward",),
        )
    return {"reward": outcomes[0], "terminated": outcomes[1], "truncated": outcomes[2]}


class VectorGuards:
    """Each `checked_` method returns a copy, and names `envs` in its errors.

    `envs` is passed again in each call. Keeping it would make a cycle, and the workers of a
    forgotten environment would then live until the garbage collector ran.
    """

    def __init__(self, envs: BaseVectorEnv[Any, Any], library: ArrayLibrary) -> None:
        self._action_space, self._n = envs.single_action_space, envs.num_envs
        self._library = library
        self._observations: dict[OutOfBounds, BatchGuard] = {}

    @cached_property
    def actions(self) -> BatchGuard:
        """The guard on actions. On a device, it also takes NumPy arrays and lists."""
        return _batch_guard(self._action_space, self._n, self._library, takes_host_data=True)

    @cached_property
    def outcomes(self) -> OutcomeGuard:
        """The guard on rewards, terminated and truncated."""
        return OutcomeGuard(self._n, self._library)

    def observations(self, envs: BaseVectorEnv[Any, Any]) -> BatchGuard:
        """Return the guard for today's `out_of_bounds`, which `check_env` changes for a while."""
        if (setting := envs.out_of_bounds) not in self._observations:
            space = envs.single_observation_space
            self._observations[setting] = _batch_guard(space, self._n, self._library, setting)
        return self._observations[setting]

    def checked_actions(self, envs: BaseVectorEnv[Any, Any], batch: Any) -> Any:
        """Check a batch of actions."""
        try:
            return self.actions.validate(batch)
        except ElementError as error:
            is_one_for_each = isinstance(batch, list | tuple) and len(batch) == self._n
            is_unbatched = is_one_for_each and all(map(self._action_space.contains, batch))
            refusal = error.explained(_USE_CONCATENATE) if is_unbatched else error
            # The path of a fault in the batch's form leads to a part, and has no row.
            path, leaves = error.path, columns_of(self._action_space).paths
            has_row = path and not any(leaf[: len(path)] == path for leaf in leaves)
            raise in_actions(refusal, envs, path[0] if has_row else None) from None

    def checked_outcomes(self, envs: BaseVectorEnv[Any, Any], outcomes: Outcomes) -> Any:
        """Check a step's rewards, terminated and truncated."""
        try:
            return self.outcomes.validate(outcomes)
        except ElementError as error:
            raise in_step(error, envs) from None

    def checked_observations(
        self, envs: BaseVectorEnv[Any, Any], batch: Any, warns: bool = True
    ) -> Any:
        """Check a batch of observations."""
        warn = envs._warn_of_bounds if warns and envs.out_of_bounds == "warn" else None
        try:
            return self.observations(envs).validate(batch, warn)
        except ElementError as error:
            raise in_observation(error, envs) from None


def in_actions(
    error: FehuError, envs: BaseVectorEnv[Any, Any], row: str | int | None = None
) -> FehuError:
    """Say in an error whose batch of actions it is about, and which row if the fault is in one."""
    what = f"a batch of actions for {envs.num_envs} environments"
    if row is not None:
        what = f"the action for environment {row}"
    return error.explained(f" (in {what} of {envs!r})", kind=ElementError)


class ArrayVectorEnv(PicklesWithoutCaches, BaseVectorEnv[Obs, Act]):
    """The base of `BatchEnv` and `VectorWrapper`. They set `_like`, an `ArrayLibrary.like`."""

    _like: Any

    @cached_property
    def _library(self) -> ArrayLibrary:
        return library_of(self._like)

    @cached_property
    def _guards(self) -> VectorGuards:
        return VectorGuards(self, self._library)

    @property
    def xp(self) -> Any:
        """The Array API namespace of the batches: `numpy`, or another's array-api-compat form."""
        return self._library.xp

    @property
    def device(self) -> Any:
        """The device that the batches are on."""
        return self._library.device

    def _checked_mask(self, mask: Any) -> Any:
        library = self._library
        if not (isinstance(library, DeviceLibrary) and library.holds(mask)):
            return library.put(super()._checked_mask(mask))
        if mask.dtype != library.xp.bool:
            raise ArgumentTypeError(f"mask must hold bools, got {mask.dtype}")
        with explaining(before="mask: ", kind=ArgumentError):
            library.require(mask, (self.num_envs,))
        return library.copy(mask)
