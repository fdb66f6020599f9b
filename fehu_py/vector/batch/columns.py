"""The guard of one column of a batch: on the host by the space itself, or on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import BoxBoundError, ElementError
from fehu_py._core.numbers import COPY, INT_RANGES, PASS, Array, DType, Policy
from fehu_py.spaces.base import Space, plain_validator
from fehu_py.spaces.kinds import underlying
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
    """Guards a NumPy array, or the tuple that holds the rows of a leaf that is no array."""

    def __init__(self, leaf: Space[Any], n: int, policy: Policy) -> None:
        view = underlying(leaf)
        self._shape = (n, *view.array_shape) if isinstance(view, Numbers) else None
        self._validate, self._policy = plain_validator(batched(leaf, n)), policy
        self._watches_bounds = policy.bounds == "warn"
        self._buffer: Array | None = None

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form, to be kept until the next `hold`.

        Its numbers are not judged, since some rows may be replaced first.
        """
        x = self._formed(x)
        if self._shape is None:
            return x
        # A new array would lie just behind `x`, and some processors copy ten times slower there.
        if self._buffer is None or self._buffer.dtype != x.dtype:
            self._buffer = np.empty(self._shape, x.dtype)
        self._buffer[...] = x
        return self._buffer

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`. It may be changed in place."""
        x = self._formed(x)
        if self._shape is None:
            return tuple([new if m else old for m, new, old in zip(mask, x, held, strict=True)])
        if held.dtype != x.dtype:
            held = held.astype(np.result_type(held, x))
        rows = mask.nonzero()[0]
        held[rows] = x.take(rows, 0)
        return held

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and a verdict on whether it needs no `review`.

        The verdict is a bool, or on a device an array of one bool. A fault may also raise at once.
        """
        if not self._watches_bounds:
            return self._validate(x, self._policy), True
        try:
            return self._validate(x, COPY), True
        except BoxBoundError:
            return self._validate(x, PASS), False

    def review(self, x: Any) -> Any:
        """Return a NumPy column as the space admits it, or raise.

        Under "warn", an array that has left its bounds once is not held to them again.
        """
        validated, is_inside = HostColumn.screen(self, x)
        if not is_inside and self._shape:
            self._watches_bounds = False
        return validated

    def _formed(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.shape == self._shape and x.dtype.kind in "biuf":
            return x
        return self._validate(x, PASS)


class DeviceColumn(HostColumn):
    """Guards an array where it is. Its verdict is an array too, so that nothing waits for it."""

    _shape: tuple[int, ...]

    def __init__(
        self,
        leaf: Space[Any],
        n: int,
        policy: Policy,
        library: DeviceLibrary,
        takes_host_data: bool,
    ) -> None:
        super().__init__(leaf, n, policy)
        view = underlying(leaf)
        assert isinstance(view, Numbers)
        self._library, self._takes_host_data = library, takes_host_data
        self._held_as, self._dtype = library.held_as(view.dtype), library.dtype(view.dtype)
        self._is_float, self._is_bool = view.dtype.kind == "f", view.dtype.kind == "b"
        low, high = view.lows, view.highs
        least, most = INT_RANGES.get(self._held_as, (-np.inf, np.inf))
        if self._held_as != view.dtype:  # No number on the device can lie past these.
            low, high = np.asarray(np.maximum(low, least)), np.asarray(np.minimum(high, most))
        if self._is_float:
            low, high = (
                _apart_from_zero(low, library),
                np.asarray(-_apart_from_zero(-high, library)),
            )
        self._bounds = library.put(low), library.put(high)
        self._has_bounds = bool(np.any(low > least) or np.any(high < most))
        # Under SNAP only floats move, and under CLIP all numbers but categories.
        moves = (
            self._is_float
            if policy.bounds == "snap"
            else policy.bounds == "clip" and not view.is_categorical
        )
        self._clamps = self._has_bounds and moves
        self._refuses_overshoot = policy.bounds == "snap" or view.is_categorical
        # The last numbers that pass, by whether the array came as float64.
        self._limits = dict.fromkeys((False, True), self._bounds)
        if policy.bounds == "snap" and self._clamps:
            for is_wide in self._limits:
                limits = _with_margins(low, high, view.open_sides, is_wide)
                self._limits[is_wide] = library.put(limits[0]), library.put(limits[1])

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
        if self._has_bounds and (self._refuses_overshoot or self._watches_bounds):
            is_wide = library.numpy_dtype(given.dtype) is DTYPES["float64"]
            passed = both(passed, library.xp.all(self._inside(x, is_wide)))
        elif self._is_float:
            passed = both(passed, library.xp.all(x == x))  # Only NaN is refused.
        if self._clamps:
            return self._clamped(x), passed
        return (library.copy(x) if x is given else x), passed

    def review(self, x: Any) -> Any:
        """Return the column on the host, as the space admits it, or raise."""
        return super().review(self._library.fetch(x))

    def _inside(self, x: Any, is_wide: bool) -> Any:
        low, high = self._limits[is_wide]
        # Bools have no order in the Array API.
        return (x | ~low) & (high | ~x) if self._is_bool else (x >= low) & (x <= high)

    def _clamped(self, x: Any) -> Any:
        xp, (low, high) = self._library.xp, self._bounds
        return (x | low) & high if self._is_bool else xp.minimum(xp.maximum(x, low), high)

    def _formed(self, x: Any) -> Any:
        library = self._library
        if self._takes_host_data and isinstance(x, np.ndarray | list | tuple):
            return library.put(self._validate(x, self._policy))
        library.require(x, self._shape)
        if x.dtype == self._dtype:
            return x
        if library.xp.isdtype(x.dtype, "real floating"):
            if self._is_float:
                return x
        elif library.numpy_dtype(x.dtype) is not None:
            return x
        raise ElementError(f"expected {self._held_as}, got {x.dtype}: convert it with xp.astype")


def column_guard(
    leaf: Space[Any], n: int, library: ArrayLibrary, policy: Policy, takes_host_data: bool
) -> HostColumn:
    """Return the guard for a column of `n`. Only arrays live on a device."""
    if isinstance(library, DeviceLibrary) and isinstance(underlying(leaf), Numbers):
        return DeviceColumn(leaf, n, policy, library, takes_host_data)
    return HostColumn(leaf, n, policy)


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
def _with_margins(
    low: Array, high: Array, is_open: tuple[bool, bool], is_wide: bool
) -> tuple[Array, Array]:
    """Return the last numbers of the bounds' dtype that have passed them by rounding alone."""
    coarser: DType = DTYPES["float64" if is_wide and low.itemsize == 8 else "float32"]
    margins = rounding_margins(low, high, float(np.finfo(coarser).eps))
    limits = []
    for bound, margin, sign, is_exact in zip((low, high), margins, (-1, 1), is_open, strict=True):
        limit = np.asarray(bound if is_exact else bound + sign * margin, bound.dtype)
        is_rounded_outward = np.abs(limit.astype(np.float64) - bound) > margin
        limits.append(np.where(is_rounded_outward, np.nextafter(limit, bound), limit))
    return limits[0], limits[1]
