"""The infos of a vector environment: ours are a dict for each row, Gymnasium's one of columns.

Beside each column `key` Gymnasium keeps a mask `_key`, which says which rows have that key.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fehu_py._core.errors import ElementError, describe
from fehu_py._core.numbers import Array
from fehu_py.env import Info
from fehu_py.vector.batch.infos import LazyInfos
from fehu_py.vector.snapshots import snapshot


def by_row(columns: object, n: int) -> Sequence[Info]:
    """Copy Gymnasium's infos, and give a dict for each row, which is made when it is first read."""
    if isinstance(columns, Mapping):
        return LazyInfos(n, partial(_row_of, snapshot(columns), n), is_sparse=not columns)
    if isinstance(columns, list) and len(columns) == n:  # `DictInfoToList` has been at them.
        return [snapshot(info) for info in columns]
    raise ElementError(f"expected a dict of arrays, got {describe(columns)}", ("info",))


def _row_of(columns: Mapping[str, Any], n: int, row: int) -> Info:
    info: Info = {}
    masks = {f"_{key}" for key in columns}
    for key, column in columns.items():
        mask = columns.get(f"_{key}")
        if key in masks or (mask is not None and not mask[row]):
            continue
        if isinstance(column, Mapping):
            info[key] = _row_of(column, n, row)
        elif isinstance(column, np.ndarray) and column.shape == (n,):
            info[key] = column.item(row)
        else:
            sizes = (len(column),) if isinstance(column, list) else getattr(column, "shape", ())
            info[key] = column[row] if tuple(sizes[:1]) == (n,) else column
    return info


def by_key(infos: Mapping[int, Info], n: int) -> Info:
    """Turn the infos of some environments, by index, into Gymnasium's layout."""
    columns: dict[str, dict[int, Any]] = {}
    for index, info in infos.items():
        for key, item in info.items():
            columns.setdefault(key, {})[index] = item
    result: Info = {}
    for key, column in columns.items():
        is_nested = all([isinstance(item, dict) for item in column.values()])
        result[key] = by_key(column, n) if is_nested else _stacked(column, n)
        result[f"_{key}"] = mask = np.zeros(n, bool)
        mask[list(column)] = True
    return result


def _stacked(column: Mapping[int, Any], n: int) -> Array:
    """Make an array of numbers if that changes none of them, and else one of objects.

    Gymnasium takes the dtype of the first item, so that 0 beside 0.5 gives two zeros.
    """
    items = list(column.values())
    if not all(
        [isinstance(item, int | float | np.number | np.bool_ | np.ndarray) for item in items]
    ):
        return object_column(column, n)
    try:
        rows = np.array(items)
    except ValueError:  # Their shapes differ.
        return object_column(column, n)
    if rows.dtype == object or (rows.dtype.kind == "f" and any(map(_is_huge_integer, items))):
        return object_column(column, n)
    array = np.zeros((n, *rows.shape[1:]), rows.dtype)
    array[list(column)] = rows
    return array


def _is_huge_integer(x: Any) -> bool:
    """Say whether float64 might round `x`."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "iu" and bool(((x > 2**53) | (x < -(2**53))).any())
    return isinstance(x, int | np.integer) and abs(int(x)) > 2**53


def object_column(column: Mapping[int, Any], n: int) -> Array:
    """Make an array of `n` objects, with None in the rows that `column` lacks."""
    array = np.full(n, None, object)
    for index, item in column.items():
        array[index] = item
    return array
