"""Batches of the kinds whose rows are arrays or integers: one array, with a leading axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentError, ElementError, describe
from fehu_py._core.numbers import FIT, INTEGER_TYPES, Array, DType, Shape, shape_of, to_array
from fehu_py.spaces.base import Writes

_SMALL_BYTES = 16_384
# NumPy reads more than we do: a range, a buffer, what lies under a mask.
_PLAIN_ROWS = INTEGER_TYPES | {np.ndarray, float, np.float16, np.float32, np.float64}


def rows_length(batch: object, shape: Shape) -> int:
    """Return the number of rows in a batch whose rows have this shape."""
    if isinstance(batch, (list, tuple)):
        return len(batch)
    found = batch.shape if type(batch) is np.ndarray else shape_of(batch)
    if not found or found[1:] != shape:
        wanted = ", ".join(["n", *map(str, shape)]) if shape else "n,"
        raise ElementError(f"expected a batch with shape ({wanted}), got {describe(batch)}")
    return found[0]


def stack_arrays(
    rows: Sequence[Any], dtype: DType, shape: Shape, out: Any, writes: Writes
) -> Array:
    """Stack rows by the FIT rule, or plan to write them into `out`."""
    full = (len(rows), *shape)
    if out is None:
        return _stacked(rows, dtype, full)
    if not (
        isinstance(out, np.ndarray)
        and out.shape == full
        and out.dtype == dtype
        and out.flags.writeable
    ):
        raise ArgumentError(
            f"out must be a writable array of {dtype.name} with shape {full}, got {describe(out)}"
        )
    # Large rows go straight into `out`, which saves a copy, unless they are views of it.
    is_direct = out.nbytes > _SMALL_BYTES * len(rows) and all(
        type(row) is np.ndarray
        and row.dtype == dtype
        and row.shape == shape
        and not np.may_share_memory(row, out)
        for row in rows
    )
    writes.append((out, rows if is_direct else _stacked(rows, dtype, full)))
    return out


def _stacked(rows: Sequence[Any], dtype: DType, full: Shape) -> Array:
    # If NumPy arrives at our dtype and shape unaided, it has changed no number on the way.
    try:
        if _PLAIN_ROWS.issuperset(map(type, rows)):
            batch = np.array(rows)
            if batch.dtype == dtype and batch.shape == full:
                return batch
    except Exception:  # The general rule names the row and the cause.
        pass
    return to_array(rows, dtype, full, FIT)
