"""How a document spells the bounds of an array spec: no larger than they are stored."""

import math
from typing import Any

import numpy as np

from fehu_py._core.arguments import shape_argument
from fehu_py._core.errors import ElementError, located
from fehu_py._core.frozen_arrays import core_of, stretch
from fehu_py._core.numbers import Array, DType, Shape
from fehu_py.wire.documents.number_forms import (
    read_items,
    read_number,
    shortened,
    write_items,
    write_lists,
)
from fehu_py.wire.documents.strict import anything, integer, list_of, read_object

# A spec compares its two bounds item by item. Where one varies by row and the other by column,
# that is the product of their sizes, which must stay in proportion to the document.
_MOST_PAIRS_AN_ITEM = 64


def write_bounds(first: Array, second: Array, *, binary: bool) -> tuple[Any, Any]:
    """Spell `low` and `high`, or `nvec` and `start`."""
    if not first.size:
        return 1, 1  # There are no items to bound, so any valid number gives the same spec.
    a, b = core_of(first), core_of(second)
    if _is_too_crossed(a, b):
        b = np.broadcast_arrays(a, b)[1]
    return _write_core(a, first.shape, binary), _write_core(b, first.shape, binary)


def _write_core(core: Array, shape: Shape, binary: bool) -> Any:
    if core.size == 1:
        return write_lists(shortened(core.reshape(())))
    if not binary:
        core = shortened(core)
        if core.shape == shape:
            return write_lists(core)
    return {"shape": list(core.shape), "data": write_items(core, binary=binary)}


def read_bound(data: object, dtype: DType, shape: Shape | None) -> Any:
    """Return a number, nested lists or a compact array, for a spec's constructor to check."""
    if not isinstance(data, dict):
        return _read_lists(data, dtype)
    # A block: items in row-major order, where an axis of size 1 repeats.
    block = read_object(data, {"shape": list_of(integer), "data": anything})
    own = shape_argument("shape", block["shape"])
    shape = own if shape is None else shape
    if len(own) != len(shape) or any(a not in (1, b) for a, b in zip(own, shape, strict=True)):
        raise ElementError(f"the shape {own} does not repeat to the space's shape {shape}")
    return stretch(read_items(block["data"], dtype, own), shape)


def _read_lists(data: object, dtype: DType) -> Any:
    if type(data) is not list:
        return read_number(data, dtype)
    if set(map(type, data)) <= {int, float}:
        return data
    return located(range(len(data)), (_read_lists(item, dtype) for item in data))


def require_proportion(first: object, second: object) -> None:
    """Refuse two blocks that would cost far more to compare than to read."""
    if not isinstance(first, np.ndarray) or not isinstance(second, np.ndarray):
        return
    if first.shape == second.shape and _is_too_crossed(core_of(first), core_of(second)):
        raise ElementError(
            "the two bounds vary along different axes, and are too large for that: "
            "write one of them out along both"
        )


def _is_too_crossed(a: Array, b: Array) -> bool:
    return math.prod(map(max, a.shape, b.shape)) > _MOST_PAIRS_AN_ITEM * (a.size + b.size) > 0
