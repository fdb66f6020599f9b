"""What each rule does with an array that is not between its bounds."""

from typing import Final

import numpy as np

from fehu_py._core.errors import BoxBoundError, ElementError, describe
from fehu_py._core.numbers import Array, Policy, first_index

_FLOAT32_EPSILON: Final = float(np.finfo(np.float32).eps)
_FLOAT64_EPSILON: Final = float(np.finfo(np.float64).eps)
# Rescaling into a range errs by a few units in the last place of its larger end. But a huge end
# often only stands for "no bound", and must not widen the margin at the other.
_EPSILONS: Final = 4
_LARGEST_SCALE: Final = 1000.0


def out_of_bounds(x: object, low: object, high: object, *, is_below: bool) -> str:
    """Say which bound a number has passed."""
    if is_below:
        return f"{describe(x)} is below the lower bound {describe(low)}"
    return f"{describe(x)} is above the upper bound {describe(high)}"


def first_overshoot(
    x: Array, low: Array, high: Array, outside: Array
) -> tuple[str, tuple[int, ...]]:
    """Describe the first item of `x` that is flagged in `outside`, and give its index."""
    index = first_index(outside)
    is_below = bool(x[index] < low[index])
    return out_of_bounds(x[index], low[index], high[index], is_below=is_below), index


def rounding_margins(low: Array, high: Array, epsilon: float) -> tuple[Array, Array]:
    """Return, as float64, how far rounding alone can carry a float past each of two bounds."""
    lows, highs = (np.where(np.isfinite(b), np.abs(b.astype(np.float64)), 0) for b in (low, high))
    below = np.maximum(lows, np.minimum(highs, _LARGEST_SCALE))
    above = np.maximum(highs, np.minimum(lows, _LARGEST_SCALE))
    return _EPSILONS * epsilon * below, _EPSILONS * epsilon * above


def mend(
    x: Array, given: object, low: Array, high: Array, policy: Policy, open_sides: tuple[bool, bool]
) -> Array:
    """Return a new array for `x`, which has left a Box, or raise if `rule` does not allow that.

    `given` is what `x` was converted from: its own dtype says how it was rounded.
    """
    if x.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(x)):
        raise ElementError("NaN is never a member", first_index(missing))
    if policy.bounds == "warn":
        return x.copy()
    below, above = x < low, x > high
    if policy.bounds == "snap" and x.dtype.kind == "f":
        is_wide = x.dtype.itemsize == 8 and np.asarray(given).dtype.itemsize == 8
        margins = rounding_margins(low, high, _FLOAT64_EPSILON if is_wide else _FLOAT32_EPSILON)
        wide = x.astype(np.float64)
        with np.errstate(all="ignore"):
            below = below if open_sides[0] else low - wide > margins[0]
            above = above if open_sides[1] else wide - high > margins[1]
    if policy.bounds != "clip" and np.count_nonzero(outside := np.asarray(below | above)):
        raise BoxBoundError(*first_overshoot(x, low, high, outside))
    return np.asarray(np.clip(x, low, high))
