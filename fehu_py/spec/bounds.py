"""Reading the bounds of array specs exactly, without allocating what only repeats."""

from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES, shape_argument
from fehu_py._core.errors import ArgumentError, ElementError, format_path, format_problem
from fehu_py._core.frozen_arrays import compact, core_of, stretch
from fehu_py._core.numbers import (
    CAST,
    CAST_HINT,
    INT_RANGES,
    MEMBER,
    Array,
    DType,
    Policy,
    Shape,
    first_index,
    foreign_array,
    shape_of,
    to_array,
)


def own_shape(name: str, x: object) -> Shape | None:
    """Return the shape of an array argument, or None for a bare number."""
    if isinstance(x, np.generic) or not (isinstance(x, list | tuple) or hasattr(x, "__array__")):
        return None
    return shape_argument(f"the shape of {name}", shape_of(x))


def read_numbers(name: str, x: object, dtype: DType, shape: Shape, policy: Policy) -> Array:
    """Read one number, or an array of exactly `shape`, as a compact array of that shape."""
    given = own_shape(name, x) or ()
    if given and given != shape:
        raise ArgumentError(f"{name} has shape {given}, but the space's shape is {shape}")
    try:
        if hasattr(x, "__array__"):
            x = core_of(foreign_array(x))
            given = x.shape
        return compact(to_array(x, dtype, given, policy), shape)
    except ElementError as error:
        reason = error.reason.removesuffix(CAST_HINT)
        raise ArgumentError(format_problem((name, *error.path), reason)) from None


def read_box_bounds(low: object, high: object, dtype: DType, shape: Shape) -> tuple[Array, Array]:
    """Read a Box's bounds: floats round, and on integers an infinity is the dtype's limit."""
    lows = _read_bound("low", low, -np.inf, dtype, shape)
    highs = _read_bound("high", high, np.inf, dtype, shape)
    low_core, high_core = core_of(lows), core_of(highs)
    if np.count_nonzero(crossed := low_core > high_core):
        index = first_index(crossed)
        place = format_path(index)
        raise ArgumentError(f"low{place} is above high{place}: {lows[index]} > {highs[index]}")
    return lows, highs


def read_sizes(nvec: object) -> Array:
    """Read a MultiDiscrete's sizes: int64, or uint64 if one of them needs it."""
    shape = own_shape("nvec", nvec) or ()
    if 0 in shape and not isinstance(nvec, np.ndarray):
        raise ArgumentError("nvec must list at least one size")
    try:
        sizes = read_numbers("nvec", nvec, DTYPES["int64"], shape, MEMBER)
    except ArgumentError as error:
        try:
            sizes = read_numbers("nvec", nvec, DTYPES["uint64"], shape, MEMBER)
        except ArgumentError:
            raise error from None
    if np.count_nonzero(empty := core_of(sizes) < 1):
        index = first_index(empty)
        raise ArgumentError(
            f"nvec{format_path(index)} is {sizes[index]}, but every size must be at least 1; "
            "for [min, max] pairs use MultiDiscrete.from_ranges"
        )
    return sizes


def last_values(start: Array, nvec: Array) -> Array:
    """Return `start + nvec - 1`, which must fit the dtype of `start`."""
    first, sizes = core_of(start), core_of(nvec)
    limit = INT_RANGES[start.dtype][1]
    steps = np.subtract(sizes.astype(np.uint64), 1)
    if np.count_nonzero(past := steps > spans(first, np.asarray(limit, start.dtype))):
        index = first_index(past)
        place = format_path(index)
        raise ArgumentError(
            f"start{place} {start[index]} and nvec{place} {nvec[index]} reach past {limit}, "
            f"the limit of dtype {DTYPE_NAMES[start.dtype]}"
        )
    return compact(
        np.asarray(np.add(first.astype(np.uint64), steps)).astype(start.dtype), nvec.shape
    )


def spans(low: Array, high: Array) -> Array:
    """Return `high - low` as uint64, whose wrapping makes it exact for any integers."""
    return np.asarray(np.subtract(high.astype(np.uint64), low.astype(np.uint64)))


def _read_bound(name: str, x: object, open_end: float, dtype: DType, shape: Shape) -> Array:
    if dtype.kind != "f":
        limit = INT_RANGES[dtype][open_end > 0]
        given = shape
        if isinstance(x, np.ndarray) and x.shape == shape:
            x = core_of(x)  # Closing its open ends lists every item.
            given = x.shape
        bound = read_numbers(name, _close_open_ends(name, x, open_end, limit), dtype, given, CAST)
        return stretch(core_of(bound), shape)
    bound = read_numbers(name, x, dtype, shape, CAST)
    core = core_of(bound)
    if np.count_nonzero(unusable := np.isnan(core) | (core == -open_end)):
        index = first_index(unusable)
        raise ArgumentError(f"{name}{format_path(index)} cannot be {bound[index]}")
    return bound


def _close_open_ends(name: str, x: Any, open_end: float, limit: int) -> object:
    """Put `limit` wherever `x` holds `open_end`, as Python numbers: no float holds 2**63 - 1."""
    if isinstance(x, float | np.floating):
        return limit if x == open_end else x
    if isinstance(x, np.ndarray) and not (x.dtype.kind == "f" and np.isinf(core_of(x)).any()):
        return x
    if isinstance(x, np.ndarray) and not x.ndim:
        return _close_open_ends(name, x[()], open_end, limit)
    if isinstance(x, list | tuple | np.ndarray):
        own_shape(name, x)  # Refuses a list that holds itself.
        return [_close_open_ends(name, item, open_end, limit) for item in x]
    return x
