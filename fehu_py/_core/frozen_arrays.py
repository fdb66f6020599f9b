"""Arrays that nobody can write to, stored once along each axis where they repeat."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fehu_py._core.arguments import shape_argument
from fehu_py._core.numbers import Array, DType, Shape

_MOST_EXPANDED = 2**18


def freeze(array: Array, shape: Shape | None = None) -> Array:
    """Copy `array` into immutable memory. Its axes of size one stretch to `shape`."""
    if array.dtype.kind == "b":  # One that views other memory may hold any byte for True.
        array = np.asarray(array.view(np.uint8) != 0)
    # Unlike a cleared flag, the protection of `bytes` cannot be switched off again.
    frozen: Array = np.ndarray(array.shape, array.dtype, array.tobytes())
    return frozen if shape is None else stretch(frozen, shape)


def stretch(core: Array, shape: Shape) -> Array:
    """View a contiguous array as `np.broadcast_to` would, in a fifth of the time."""
    if 0 in shape:
        return np.ndarray(shape, core.dtype, b"")
    strides = [
        0 if size == 1 else step for size, step in zip(core.shape, core.strides, strict=True)
    ]
    return np.ndarray(shape, core.dtype, core, 0, [0] * (len(shape) - core.ndim) + strides)


def core_of(array: Array) -> Array:
    """Undo broadcasting: cut each axis that is stored only once down to size one."""
    if 0 not in array.strides or not array.size:
        return array
    return array[tuple([slice(None) if step else slice(1) for step in array.strides])]


def with_leading_axis(array: Array, n: int) -> Array:
    """View a compact array as `n` of itself."""
    return stretch(core_of(array), shape_argument("the batch's shape", (n, *array.shape)))


def compact(array: Array, shape: Shape) -> Array:
    """Freeze `array` as `shape`. Equal arrays get equal cores, however they were spelled."""
    core = core_of(array)
    for axis, size in enumerate(core.shape):
        if size > 1:
            first = core[(slice(None),) * axis + (slice(1),)]
            if not np.count_nonzero(core != first):
                core = first
    if core.dtype.kind == "f":
        core = np.where(core == 0, 0, core)  # -0.0 becomes 0.0
    return freeze(core, shape)


def operand(array: Array, shape: Shape | None = None) -> Array:
    """Return what broadcasts like `array` over `shape`, in the form that ufuncs run fastest on."""
    core, shape = core_of(array), array.shape if shape is None else shape
    if core.size == 1:
        return core.reshape(())
    if core.shape == shape or math.prod(shape) > _MOST_EXPANDED:
        return core
    return np.broadcast_to(core, shape).copy()


def little_endian_bytes(array: Array) -> bytes:
    """Return the items in row-major order, as fingerprints and pickles hold them."""
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def from_little_endian(data: bytes, dtype: DType, shape: Shape) -> Array:
    """Invert `little_endian_bytes`. The result may be a read-only view of `data`."""
    stored = np.frombuffer(data, dtype.newbyteorder("<"))
    return stored.astype(dtype, copy=False).view(dtype).reshape(shape)


class PortableArray:
    """Pickles as the array that it is given, naming nothing of NumPy but `ndarray`."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Any, ...]]:
        core, shape = core_of(self._array), self._array.shape
        stored = np.ascontiguousarray(core, core.dtype.newbyteorder("<")).reshape(core.shape)
        strides = stretch(stored, shape).strides
        return np.ndarray, (shape, stored.dtype.str, stored.tobytes(), 0, strides)


class Immutable:
    """An object that holds frozen arrays, and so is its own copy."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self
