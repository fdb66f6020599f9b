"""The nearest numbers between bounds, for input of any numeric type or width."""

import math
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, located
from fehu_py._core.numbers import (
    CAST,
    INT_RANGES,
    LARGEST_FLOATS,
    Array,
    DType,
    Shape,
    first_index,
    foreign_array,
    to_array,
)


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
