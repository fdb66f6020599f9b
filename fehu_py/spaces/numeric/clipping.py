"""What becomes of a number past a bound: it is refused, or moved to the nearest one within."""

import math
from typing import Any, Final

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import BoxBoundError, ElementError, describe, located
from fehu_py._core.numbers import (
    CAST,
    INT_RANGES,
    LARGEST_FLOATS,
    Array,
    DType,
    Policy,
    Shape,
    first_index,
    foreign_array,
    to_array,
)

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


def apply_policy(
    x: Array, given: object, low: Array, high: Array, policy: Policy, open_sides: tuple[bool, bool]
) -> Array:
    """Return a new array for `x`, which has left a Box, or raise if `policy` does not allow that.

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


# The nearest numbers between bounds, for input of any numeric type or width.


def saturate(x: Any, dtype: DType, shape: Shape) -> Array:
    """Return the array of this dtype that is nearest to `x`. NaN stays NaN only in floats."""
    try:
        return to_array(x, dtype, shape, CAST)
    except ElementError:
        if isinstance(x, (list, tuple)) and shape and len(x) == shape[0]:
            rows = located(range(len(x)), (saturate(row, dtype, shape[1:]) for row in x))
            return np.array(rows, dtype).reshape(shape)
        if isinstance(x, (int, float)) and not shape:
            return np.array(_nearest_number(x, dtype), dtype)
        if not hasattr(x, "__array__"):
            raise
        array = foreign_array(x)
        if array.shape != shape or array.dtype.kind not in "iuf":
            raise
    return _nearest_array(array, dtype)


def refuse_nan(x: Array) -> None:
    """Raise if an item is NaN."""
    if x.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(x)):
        raise ElementError("NaN has no nearest member", first_index(missing))


def _nearest_number(x: int | float, dtype: DType) -> float:
    if isinstance(x, float) and math.isnan(x):
        refuse_nan(np.array(x))
    if dtype.kind == "f":
        return min(max(x, -LARGEST_FLOATS[dtype]), LARGEST_FLOATS[dtype])
    low, high = INT_RANGES[dtype]
    return round(min(max(x, low), high))


def _nearest_array(x: Array, dtype: DType) -> Array:
    refuse_nan(x)
    if dtype.kind == "f":
        largest = np.float64(LARGEST_FLOATS[dtype])
        return np.where(np.isinf(x), x, np.clip(x, -largest, largest)).astype(dtype)
    low, high = INT_RANGES[dtype]
    if x.dtype.kind == "f":
        x = np.rint(x, dtype=np.promote_types(x.dtype, DTYPES["float64"]))
    # Compared as floats, 2**63 - 1 is 2**63: so the ends are put in after the conversion.
    below, above = x <= low, x >= high
    middle = np.where(below | above, 0, x).astype(dtype)
    return np.where(below, dtype.type(low), np.where(above, dtype.type(high), middle))
