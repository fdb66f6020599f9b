"""What a layout is, and the layouts of numbers, arrays and text."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from fehu_py._core.errors import ElementError, Path, describe
from fehu_py._core.numbers import MEMBER, Array, DType, Shape, first_index
from fehu_py.structure import Admit, Characters, Numbers

Buffer: TypeAlias = bytes | bytearray | memoryview
# Appends the pieces of an element to a list, for one `join` at the end.
Write: TypeAlias = Callable[[Any, list[Any]], None]
# Takes a message and a position, and returns the element there and the position after it.
Read: TypeAlias = Callable[[Buffer, int], tuple[Any, int]]
# Returns the bytes of an element of a fixed size. It checks all but their bounds.
Gather: TypeAlias = Callable[[Any], bytes]
# Inverts that. The element's arrays are views of the bytes.
Build: TypeAlias = Callable[[bytearray], Any]

# Every length, count and branch index.
COUNT: Final = struct.Struct("<Q")

# Up to here `tobytes` costs less than handing `join` the array's own memory.
_SMALL_BYTES = 4096
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}

_ndarray = np.ndarray


class Layout(NamedTuple):
    """How one space's elements lie in a message. Both calls raise on a non-member.

    Only `read` gives the path. What `write` refuses, the space's own `check` explains.
    """

    write: Write
    read: Read
    # The range of an element's size in bytes. The two are equal for a fixed layout.
    fewest: int
    most: int | None
    # If an element is nothing but numbers and arrays at fixed offsets, how many. Otherwise 0.
    number_leaves: int = 0
    # If it is a packed layout: how to get the bytes, test their bounds and get the element back.
    packed: tuple[Gather, Callable[[Buffer], bool], Build] | None = None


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


def sent_dtype(dtype: DType) -> DType:
    """Return the dtype that an array is cast to, for its bytes to be those of the wire."""
    # A bool array that views other memory may hold any byte for True; the cast makes it 1.
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")


def array_reader(dtype: DType, shape: Shape) -> Callable[[Buffer, int], Array]:
    """Return what copies an array out of a message. It checks bools, and no bounds."""
    sent, size, is_bool = sent_dtype(dtype), math.prod(shape) * dtype.itemsize, dtype.kind == "b"

    def read(data: Buffer, at: int) -> Array:
        if at + size > len(data):
            raise cut_short(data, at + size)
        x: Array = _ndarray(shape, sent, data, at)
        if is_bool and np.count_nonzero(odd := x > 1):
            index = first_index(odd)
            raise _odd_bool(x[index], index)
        return x.astype(dtype)

    return read


def _odd_bool(byte: int, path: Path) -> ElementError:
    return ElementError(f"a bool is the byte 0 or 1, got {byte}", path)


def array_layout(view: Numbers, admit: Admit) -> Layout:
    """Lay out an array as its items alone."""
    size = math.prod(view.shape) * view.dtype.itemsize
    read_numbers, sent = array_reader(view.dtype, view.shape), sent_dtype(view.dtype)

    def write(x: Any, pieces: list[Any]) -> None:
        array = admit(x, MEMBER).astype(sent, "C", copy=False)
        pieces.append(array if size > _SMALL_BYTES else array.tobytes())

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        return admit(read_numbers(data, at), MEMBER), at + size

    return Layout(write, read, size, size, 1)


def struct_code(dtype: DType) -> str:
    """Return the letter by which `struct` knows a dtype, at its standard size."""
    if dtype.kind in "bf":
        return dtype.char
    code = _INTEGER_CODES[dtype.itemsize]
    return code.upper() if dtype.kind == "u" else code


def number_layout(view: Numbers, admit: Admit) -> Layout:
    """Lay out a Python number as one item of its dtype."""
    form, is_bool = struct.Struct("<" + struct_code(view.dtype)), view.python_type is bool
    pack, unpack_from, size = form.pack, form.unpack_from, form.size

    def write(x: Any, pieces: list[Any]) -> None:
        pieces.append(pack(admit(x, MEMBER)))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        if (end := at + size) > len(data):
            raise cut_short(data, end)
        if is_bool and data[at] > 1:
            raise _odd_bool(data[at], ())
        return admit(unpack_from(data, at)[0], MEMBER), end

    return Layout(write, read, size, size, 1)


def write_integers(view: Numbers, items: Sequence[Any]) -> bytes | None:
    """Write the items of a Sequence of integers in one go, if they are plainly members."""
    if set(map(type, items)) == {int} and min(items) in view.space and max(items) in view.space:
        return struct.pack(f"<{len(items)}{struct_code(view.dtype)}", *items)
    return None


def read_integers(view: Numbers, data: Buffer, at: int, n: int) -> tuple[int, ...] | None:
    """Invert `write_integers`, in a message that has room for `n` of them."""
    items = struct.unpack_from(f"<{n}{struct_code(view.dtype)}", data, at)
    return items if items and min(items) in view.space and max(items) in view.space else None


def text_layout(view: Characters) -> Layout:
    """Lay out a string as the number of its UTF-8 bytes, and those bytes."""
    admit = view.admit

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

    widest = 4 if view.charset is None else len(max(view.charset).encode())
    most = None if view.max_length is None else COUNT.size + view.max_length * widest
    return Layout(write, read, COUNT.size + view.min_length, most)
