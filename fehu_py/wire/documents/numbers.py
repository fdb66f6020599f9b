"""How a document spells numbers, arrays and bounds, exactly, and how they are read back."""

import math
import re
from functools import partial
from typing import Any, Final

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES, shape_argument
from fehu_py._core.errors import ElementError, describe, each_item
from fehu_py._core.frozen_arrays import core_of, stretch
from fehu_py._core.numbers import MEMBER, Array, DType, Shape, to_array
from fehu_py.spaces.compiler import unchanged
from fehu_py.wire.codec.decoding import read_array
from fehu_py.wire.codec.layout import sent_dtype
from fehu_py.wire.syntax import integer, list_of, read_object

INFINITIES: Final = {"inf": math.inf, "-inf": -math.inf}
HEX_INTEGER: Final = re.compile("-?0x[0-9a-f]+")

_NAN_WITH_BITS = re.compile("nan:0x([0-9a-f]+)")


def write_integer(number: int) -> int | str:
    """Spell an integer of any size. MessagePack, and most JSON parsers, stop at 64 bits."""
    return number if -(2**63) <= number < 2**64 else hex(number)


def read_integer(data: object) -> Any:
    """Invert `write_integer`."""
    if type(data) is str and HEX_INTEGER.fullmatch(data):
        return int(data, 16)
    return integer(data)


def write_float(number: float) -> Any:
    """Spell a float64, with every bit."""
    return number if math.isfinite(number) else write_lists(np.array(number))


def read_float(data: object) -> float:
    """Invert `write_float`."""
    if type(data) is float:
        return data
    with np.errstate(invalid="ignore"):
        return float(_read_item(data, DTYPES["float64"]))


def write_lists(array: Array) -> Any:
    """Return `array.tolist()`, with a string for each float that JSON has no number for."""
    # Searching the bytes for a False costs a tenth of `.all()` on small arrays.
    if array.dtype.kind != "f" or 0 not in (is_finite := np.isfinite(array)).tobytes():
        return array.tolist()
    items = np.zeros(array.shape, object)
    items[is_finite] = array[is_finite].tolist()
    # Bits, not floats: widening a signalling NaN would change it.
    patterns, which = np.unique(_bits(array)[~is_finite], return_inverse=True)
    words = [_word(pattern) for pattern in patterns.view(array.dtype)]
    items[~is_finite] = np.array(words, object)[which]
    return items.tolist()


def _word(number: np.floating[Any]) -> str:
    bits = _bits(np.asarray(number))
    if not np.isnan(number):
        return "inf" if number > 0 else "-inf"
    return "nan" if bits == _bits(np.array(math.nan, number.dtype)) else f"nan:{int(bits):#x}"


def _bits(array: Array) -> Array:
    return array.view(DTYPES[f"uint{8 * array.itemsize}"])


def _shortened(array: Array) -> Array:
    """Swap narrow floats for the float64s of fewest digits that round to them, such as 0.6."""
    if array.dtype.kind != "f" or array.itemsize == 8:
        return array
    short = array.astype(str).astype(np.float64)
    # Rounding twice, from digits to float64 to float32, can miss by one step.
    return np.where(short.astype(array.dtype) == array, short, array)


def write_items(array: Array, *, binary: bool) -> Any:
    """Spell the items of an array in row-major order, as bytes or as a list."""
    if binary:
        return array.astype(sent_dtype(array.dtype), copy=False).tobytes()
    return write_lists(array.ravel())


def read_items(data: object, dtype: DType, shape: Shape) -> Array:
    """Invert `write_items`."""
    count = math.prod(shape)
    if type(data) is bytes:
        if len(data) != count * dtype.itemsize:
            wanted = f"{count * dtype.itemsize} bytes for {DTYPE_NAMES[dtype]} with shape {shape}"
            raise ElementError(f"expected {wanted}, got {len(data)}")
        return read_array(dtype, shape, data, 0)
    if type(data) is not list or len(data) != count:
        raise ElementError(f"expected {count} numbers for the shape {shape}, got {describe(data)}")
    if set(map(type, data)) <= _number_types(dtype):
        return to_array(data, dtype, (count,), MEMBER).reshape(shape)
    items = each_item(partial(_read_item, dtype=dtype), data)
    return np.array(items, dtype).reshape(shape)


def _read_item(data: object, dtype: DType) -> Array:
    """Read one item of an array, as an array of no axes."""
    if dtype.kind == "f" and type(data) is str:
        if data == "nan":
            return np.array(math.nan, dtype)
        if (match := _NAN_WITH_BITS.fullmatch(data)) and len(match[1]) == 2 * dtype.itemsize:
            number = read_array(dtype, (), bytes.fromhex(match[1])[::-1], 0)
            if np.isnan(number):
                return number
    if dtype.kind in "iu" and type(data) is str and HEX_INTEGER.fullmatch(data):
        data = int(data, 16)
    return to_array(read_number(data, dtype), dtype, (), MEMBER)


def read_number(data: object, dtype: DType) -> Any:
    """Read a number or an infinity. Only a bool dtype takes true and false."""
    if type(data) is str and data in INFINITIES:
        return INFINITIES[data]
    if type(data) not in _number_types(dtype):
        hint = ', "inf" or "-inf"' if dtype.kind == "f" else ""
        raise ElementError(f"expected a number{hint}, got {describe(data)}")
    return data


def _number_types(dtype: DType) -> set[type]:
    return {int, float, bool} if dtype.kind == "b" else {int, float}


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
        return write_lists(_shortened(core.reshape(())))
    if not binary:
        core = _shortened(core)
        if core.shape == shape:
            return write_lists(core)
    return {"shape": list(core.shape), "data": write_items(core, binary=binary)}


def read_bound(data: object, dtype: DType, shape: Shape | None) -> Any:
    """Return a number, nested lists or a compact array, for a spec's constructor to check."""
    if not isinstance(data, dict):
        return _read_lists(data, dtype)
    # A block: items in row-major order, where an axis of size 1 repeats.
    block = read_object(data, {"shape": list_of(integer), "data": unchanged})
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
    return each_item(partial(_read_lists, dtype=dtype), data)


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
