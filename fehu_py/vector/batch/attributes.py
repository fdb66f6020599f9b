"""One value for each row, from the attributes and methods of an object that holds all the rows."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentError, ElementError, describe
from fehu_py._core.numbers import CAST, to_array
from fehu_py.vector.batch.infos import has_rows
from fehu_py.vector.batch.library import ArrayLibrary
from fehu_py.vector.snapshots import copy_of_data


def as_declared(library: ArrayLibrary, n: int, is_per_row: bool, name: str, value: Any) -> Any:
    """Return `value`, if it has `n` rows just when the class says so. A method has no need to."""
    is_split = has_rows(library, n, value) or (isinstance(value, list) and len(value) == n)
    if is_split and not is_per_row:
        raise ArgumentError(
            f"{describe(name)} has {n} items, and may be shared or have one for each environment: "
            "to split it, name it in the class's per_row; to use it whole, use envs.unwrapped"
        )
    if is_per_row and not (is_split or callable(value)):
        raise ArgumentError(
            f"{describe(name)} is in per_row, so it must be an array or a list of {n} rows, "
            f"got {describe(value)}"
        )
    return value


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
        try:
            array = to_array([library.fetch(row) for row in values], like.dtype, like.shape, CAST)
        except ElementError as error:
            raise error.under("values") from None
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
    """Give these rows' part of what the attribute `name` holds, or returns if it is a method."""
    if callable(found):
        found = found(*args, **_mask_keyword(library, n, name, found, rows) | kwargs)
    values = value_by_row(library, n, check(found))
    return [values[row] for row in rows]


def _mask_keyword(
    library: ArrayLibrary, n: int, name: str, method: Any, rows: list[int]
) -> dict[str, Any]:
    """Return the keyword that confines one call of `method` to `rows`, or refuse the call."""
    mask = np.zeros(n, bool)
    mask[rows] = True
    if "mask" in inspect.signature(method).parameters:
        return {"mask": library.put(mask)}
    if not mask.all():
        raise ArgumentError(
            f"the method {describe(name)} acts on every row at once: use call(), or give it a "
            "parameter named mask, which gets a bool array of the rows"
        )
    return {}
