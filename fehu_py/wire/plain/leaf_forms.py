"""What a plain form is, and the forms of numbers, labels and arrays."""

import math
import struct
from collections.abc import Callable
from operator import countOf
from typing import Any, NamedTuple

import attrs
import numpy as np

from fehu_py._core.errors import located
from fehu_py._core.numbers import LARGEST_FLOATS, MEMBER, Shape, innermost_items
from fehu_py.structure import Numbers, OutOfBounds, admitter_under, passing, view_of
from fehu_py.wire.codec.leaf_layouts import struct_code
from fehu_py.wire.codec.packed_bounds import is_worth_packing, lanes_of, packed_bounds_test
from fehu_py.wire.documents.number_forms import HEX_INTEGER, INFINITIES, write_float, write_lists
from fehu_py.wire.plain.advice import expected, number_wanted, wrong_label

# By a dtype's kind, the types of JSON that are its numbers with no conversion.
_NUMBER_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}

_ndarray = np.ndarray


@attrs.frozen
class Form:
    """Converts one space's elements to plain data and back. Both calls raise on a non-member.

    Only `read` gives the path. What `write` refuses, `checking.refusal` explains.
    """

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class Style(NamedTuple):
    """The two arguments that `to_plain` and `from_plain` share."""

    indices: bool
    setting: OutOfBounds


def label_form(view: Numbers, labels: tuple[str, ...]) -> Form:
    """Spell a labelled Discrete as its label."""
    admit, start = view.admit, int(view.low)
    by_label = {label: start + index for index, label in enumerate(labels)}

    def read(data: Any) -> int:
        if isinstance(data, str) and data in by_label:
            return by_label[data]
        raise wrong_label(data, labels)

    return Form(lambda x: labels[admit(x, MEMBER) - start], read)


def number_form(view: Numbers, setting: OutOfBounds) -> Form:
    """Spell a Python number as itself, but for the infinities."""
    admit, low, high = admitter_under(view.space, setting), view.low.item(), view.high.item()
    own_type = view.python_type
    if own_type is float:
        low, high = max(low, -LARGEST_FLOATS[view.dtype]), min(high, LARGEST_FLOATS[view.dtype])
        own_type = float if view.dtype.itemsize == 8 else None  # A narrow one must be rounded.

    def write(x: Any) -> Any:
        if type(x) is own_type and low <= x <= high:
            return x
        number = admit(x, MEMBER)
        return write_float(number) if type(number) is float else number

    def read(data: Any) -> Any:
        if type(data) is own_type and low <= data <= high:
            return data
        return admit(_numbers(data, view, ()), MEMBER)

    return Form(write, read)


def array_form(view: Numbers, setting: OutOfBounds) -> Form:
    """Spell an array as nested lists."""
    admit, dtype, shape = admitter_under(view.space, setting), view.dtype, view.shape
    size, is_flat = math.prod(shape), len(shape) == 1
    # `struct` converts a list faster than NumPy does, and refuses what overflows.
    pack = struct.Struct(f"={size}{struct_code(dtype)}").pack
    usual_type, are_numbers = type(dtype.type().item()), _NUMBER_TYPES[dtype.kind].issuperset
    is_finite_member = _finite_member_test(view, setting)

    def write(x: Any) -> Any:
        if is_finite_member and type(x) is _ndarray and x.dtype is dtype and x.shape == shape:
            if is_finite_member(x.tobytes()):
                return x.tolist()
        return write_lists(admit(x, MEMBER))

    def read(data: Any) -> Any:
        if type(data) is list and shape:
            items = data if is_flat else innermost_items(data, shape)
            # Counting one type is quicker than looking each up.
            if items is not None and (
                countOf(map(type, items), usual_type) == size or are_numbers(map(type, items))
            ):
                try:
                    packed = pack(*items)
                except (struct.error, OverflowError):  # The other way says which item.
                    pass
                else:
                    x = _ndarray(shape, dtype, bytearray(packed))
                    return x if is_finite_member and is_finite_member(packed) else admit(x, MEMBER)
        return admit(_numbers(data, view, shape), MEMBER)

    return Form(write, read)


def _finite_member_test(view: Numbers, setting: OutOfBounds) -> Callable[[bytes], bool] | None:
    """For a small array, return the test on its bytes that it is in bounds and has no infinity."""
    bounds = view_of(passing(view.space, setting))
    assert isinstance(bounds, Numbers)
    low, high = bounds.low, bounds.high
    if not is_worth_packing(low.nbytes, 1):
        return None
    if largest := LARGEST_FLOATS.get(view.dtype):
        low, high = np.maximum(low, -largest), np.minimum(high, largest)
    return packed_bounds_test(lanes_of(low, high))


def _numbers(data: Any, view: Numbers, shape: Shape) -> object:
    """Read infinities, whole floats and hex in nested lists, and refuse JSON's other types."""
    if isinstance(data, np.ndarray | np.generic):
        return data  # The space judges it.
    if shape:
        if not isinstance(data, list | tuple) or len(data) != shape[0]:
            raise expected(number_wanted(view, shape), data)
        return located(range(len(data)), (_numbers(row, view, shape[1:]) for row in data))
    kind = view.dtype.kind
    if type(data) in _NUMBER_TYPES[kind]:
        return data
    if kind == "f" and type(data) is str and data in INFINITIES:
        return INFINITIES[data]
    if kind in "iu" and type(data) is float and data.is_integer():
        return int(data)
    if kind in "iu" and type(data) is str and HEX_INTEGER.fullmatch(data):
        return int(data, 16)  # JavaScript's numbers are exact only up to 2**53.
    raise expected(number_wanted(view, ()), data)
