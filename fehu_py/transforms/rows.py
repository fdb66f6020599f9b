"""Picking, replacing and joining the rows of batches on the host. Nothing is checked."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.numbers import Array
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of

# One leaf of a batch: an array with a leading axis, or else a tuple of elements.
Column: TypeAlias = Array | tuple[Any, ...]
# The positions of some rows.
Rows: TypeAlias = Sequence[int] | Array


def picked(column: Column, rows: Rows) -> Column:
    """Return a new column of these rows."""
    if isinstance(column, np.ndarray):
        return column.take(rows, 0)
    return tuple([column[row] for row in rows])


def picked_rows(space: Space[Any], batch: Any, rows: Rows) -> Any:
    """Return a new batch of these rows."""
    return columns_of(space).map_columns(repeat(lambda column: picked(column, rows)), batch)


def with_rows(space: Space[Any], batch: Any, rows: Rows, others: Any) -> Any:
    """Return a copy of a batch in which `rows` hold the rows of the batch `others`."""

    def replaced(column: Column, items: Column) -> Column:
        if isinstance(column, np.ndarray):
            column = column.copy()
            column[rows] = items
            return column
        by_row = dict(zip(rows, items, strict=True))
        return tuple([by_row.get(row, item) for row, item in enumerate(column)])

    return columns_of(space).map_columns(repeat(replaced), batch, others)


def joined(*columns: Column) -> Column:
    """Concatenate one or more columns into a new one."""
    is_tuple = type(columns[0]) is tuple
    return tuple(chain.from_iterable(columns)) if is_tuple else np.concatenate(columns)


def joined_batches(space: Space[Any], batches: Sequence[Any]) -> Any:
    """Concatenate one or more batches."""
    return columns_of(space).map_columns(repeat(joined), *batches)
