"""What a layout is, and the layouts of numbers, arrays and text."""

import math
import struct
import sys
from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from fehu_py.errors import ElementError, describe, located
from fehu_py.numbers import MEMBER, Array, DType, Shape, first_index
from fehu_py.spaces.base import Space

Buffer: TypeAlias = bytes | bytearray | memoryview
# Appends the pieces of an element to a list, for one `join` at the end.
Write: TypeAlias = Callable[[Any, list[Any]], None]
# Takes a message and a position, and returns the element there and the position after it.
Read: TypeAlias = Callable[[Buffer, int], tuple[Any, int]]

# Every length, count and branch index.
COUNT: Final = struct.Struct("<Q")

# Up to here `tobytes` costs less than handing `join` the array's own memory.
_SMALL_BYTES = 4096
_STRUCT_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}

_ndarray = np.ndarray


class Layout(NamedTuple):
    """How one space's elements lie in a message. Both calls refuse a non-member."""

    write: Write
    read: Read
    # The range of an element's size in bytes. The two are equal for a fixed layout.
    fewest: int
    most: int | None


def as_buffer(data: Any) -> Buffer:
    """View a buffer as plain bytes, copying it only if it has gaps."""
    try:
        view = memoryview(data)
    except (TypeError, ValueError):  # A released memoryview raises the second.
        raise ElementError(f"expected bytes, got {describe(data)}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()


def cut_short(data: Buffer, end: int) -> ElementError:
    """Say that a message ends too soon."""
    return ElementError(f"the message is cut short: it has {len(data)} bytes, and needs {end}")


def read_count(data: Buffer, at: int) -> tuple[int, int]:
    """Read a length or an index."""
    if (end := at + COUNT.size) > len(data):
        raise cut_short(data, end)
    return COUNT.unpack_from(data, at)[0], end


def read_each(read: Read, data: Buffer, at: int, n: int) -> tuple[tuple[Any, ...], int]:
    """Read `n` elements, one after the other."""

    def read_next(_: int) -> Any:
        nonlocal at
        item, at = read(data, at)
        return item

    return tuple(located(range(n), map(read_next, range(n)))), at


def array_piece(x: Array) -> Array:
    """Return the items in row-major order and little-endian, copied only if they must be."""
    # A bool array that views other memory may hold any byte for True; the cast makes it 1.
    return np.ascontiguousarray(x, np.uint8 if x.dtype.kind == "b" else x.dtype.newbyteorder("<"))


def read_array(data: Buffer, at: int, dtype: DType, shape: Shape) -> tuple[Array, int]:
    """Invert `array_piece`, into an array of its own. Bounds are not checked."""
    if (end := at + math.prod(shape) * dtype.itemsize) > len(data):
        raise cut_short(data, end)
    x: Array = _ndarray(shape, dtype.newbyteorder("<"), data, at).astype(dtype)
    if dtype.kind == "b" and np.count_nonzero(odd := x.view(np.uint8) > 1):
        index = first_index(odd)
        raise ElementError(f"a bool is the byte 0 or 1, got {x.view(np.uint8)[index]}", index)
    return x, end


def array_layout(space: Space[Any], dtype: DType, shape: Shape) -> Layout:
    """Lay out an array as its items alone."""
    admit, size = space._admit, math.prod(shape) * dtype.itemsize

    def write(x: Any, pieces: list[Any]) -> None:
        pieces.append(array_piece(admit(x, MEMBER)))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        x, end = read_array(data, at, dtype, shape)
        return admit(x, MEMBER), end

    # Where memory already is the wire's form, these two take half the time on a small array.
    def write_native(x: Any, pieces: list[Any]) -> None:
        pieces.append(admit(x, MEMBER).tobytes())

    def read_native(data: Buffer, at: int) -> tuple[Any, int]:
        if (end := at + size) > len(data):
            raise cut_short(data, end)
        return admit(_ndarray(shape, dtype, data, at).copy(), MEMBER), end

    if sys.byteorder == "little" and dtype.kind != "b" and size <= _SMALL_BYTES:
        return Layout(write_native, read_native, size, size)
    return Layout(write, read, size, size)


def integer_layout(space: Space[int], dtype: DType) -> Layout:
    """Lay out a Discrete as one integer of its dtype."""
    code = _STRUCT_CODES[dtype.itemsize]
    form = struct.Struct("<" + (code.upper() if dtype.kind == "u" else code))
    admit, pack, unpack_from, size = space._admit, form.pack, form.unpack_from, form.size

    def write(x: Any, pieces: list[Any]) -> None:
        pieces.append(pack(admit(x, MEMBER)))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        if (end := at + size) > len(data):
            raise cut_short(data, end)
        return admit(unpack_from(data, at)[0], MEMBER), end

    return Layout(write, read, size, size)


def text_layout(space: Space[str], min_length: int, max_length: int, charset: str) -> Layout:
    """Lay out a string as the number of its UTF-8 bytes, and those bytes."""
    admit = space._admit

    def write(x: Any, pieces: list[Any]) -> None:
        encoded = admit(x, MEMBER).encode()
        pieces += COUNT.pack(len(encoded)), encoded

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        size, at = read_count(data, at)
        if (end := at + size) > len(data):
            raise cut_short(data, end)
        try:
            text = str(data[at:end], "utf-8")
        except UnicodeDecodeError as error:
            raise ElementError(f"the text is not UTF-8, at its byte {error.start}") from None
        return admit(text, MEMBER), end

    widest = len(max(charset).encode())
    return Layout(write, read, COUNT.size + min_length, COUNT.size + max_length * widest)
