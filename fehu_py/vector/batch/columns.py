"""The guard of one column of a batch: on the host by the space itself, or on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fehu_py._core.errors import BoxBoundError, ElementError
from fehu_py._core.frozen_arrays import operand
from fehu_py._core.numbers import COPY, INT_RANGES, PASS, Array, Policy
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler.jobs import membership_test, validator
from fehu_py.spaces.numeric.bounds_checks import inside
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.numeric.overshoot import rounding_margins
from fehu_py.spaces.stacking import batched
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary, both, by_row


class Guard:
    """The base of the guards of batches. It joins their two halves, `screen` and `review`."""

    screen: Callable[..., tuple[Any, Any]]
    review: Callable[..., Any]

    def validate(self, x: Any, warn: Callable[[Any], None] | None = None) -> Any:
        """Return a checked copy, after one wait for the device. `warn` gets what was reviewed."""
        copy, passed = self.screen(x)
        if not passed:
            on_host = self.review(x)
            if warn is not None:
                warn(on_host)
        return copy


class HostColumn(Guard):
    """Guards a column with its compiled validator. As it stands, the column is a tuple of rows."""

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

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and a verdict on whether it needs no `review`.

        The verdict is a bool, or on a device an array of one bool. A fault may also raise at once.
        """
        try:
            return self._validate(x), True
        except BoxBoundError:
            # Only "warn" lets the number pass. Any other policy raises again.
            return validator(self._space, self._policy)(x), False

    def review(self, x: Any) -> Any:
        """Return a NumPy column as the space admits it, or raise.

        Under "warn", an array that has left its bounds once is not held to them again.
        """
        validated, is_inside = HostColumn.screen(self, x)
        if not is_inside and self._space.shape:
            self._validate, self._watches_bounds = validator(self._space, PASS), False
        return validated


class NumpyColumn(HostColumn):
    """Guards a NumPy array. Once the held one has passed, only its replaced rows are checked."""

    def __init__(self, leaf: Numbers[Any, Any], n: int, policy: Policy) -> None:
        super().__init__(leaf, n, policy)
        self._dtype, self._shape = leaf.dtype, (n, *leaf.array_shape)
        self._is_member = membership_test(self._space)
        # The bounds of every row, since NumPy is slow to broadcast one short row.
        self._low, self._high = (
            np.broadcast_to(operand(bound, self._shape), self._shape)
            for bound in (leaf.lows, leaf.highs)
        )
        self._held, self._held_is_member = np.empty(0, object), False

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form, into the same array each time."""
        x = self._formed(x)
        # A new array would lie just behind `x`, and some processors copy ten times slower there.
        if self._held.dtype is not x.dtype:
            self._held = np.empty(self._shape, x.dtype)
        self._held[...], self._held_is_member = x, False
        return self._held

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`. It may be changed in place."""
        x, rows = self._formed(x), mask.nonzero()[0]
        if held.dtype is not x.dtype:
            held = held.astype(np.result_type(held, x))
        held[rows] = new = x.take(rows, 0)
        self._held_is_member &= (
            0 not in inside(new, self._low[: len(new)], self._high[: len(new)]).tobytes()
        )
        return held

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and whether it needs no `review`."""
        if x is self._held and x.dtype is self._dtype:
            self._held_is_member = self._held_is_member or self._is_member(x)
            if self._held_is_member:
                return x.copy(), True
        return HostColumn.screen(self, x)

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
        # The last numbers that pass with no review.
        limits = _with_half_margins(low, high, leaf.open_sides) if snaps else (low, high)
        self._limits = library.put(limits[0]), library.put(limits[1])

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form."""
        return self._library.copy(self._formed(x))

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`."""
        xp = self._library.xp
        return xp.where(by_row(mask, held, xp), self._formed(x), held)

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and whether it needs no `review`."""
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

    def review(self, x: Any) -> Any:
        """Return the column on the host, as the space admits it, or raise."""
        return super().review(self._library.fetch(x))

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


def column_guard(
    leaf: Space[Any], n: int, library: ArrayLibrary, policy: Policy, takes_host_data: bool
) -> HostColumn:
    """Return the guard for a column of `n`. Only arrays live on a device."""
    if not isinstance(leaf, Numbers):
        return HostColumn(leaf, n, policy)
    if isinstance(library, DeviceLibrary):
        return DeviceColumn(leaf, n, policy, library, takes_host_data)
    return NumpyColumn(leaf, n, policy)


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
