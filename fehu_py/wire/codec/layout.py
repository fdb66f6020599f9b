"""What writing and reading a message agree on: how numbers are spelled, and how large it can be."""

import math
import struct
from typing import Any, Final, NamedTuple, assert_never

import numpy as np

from fehu_py._core.numbers import DType
from fehu_py.spaces.base import Space, planned
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text

# Every length and count.
COUNT: Final = struct.Struct("<Q")


def tag_code(space: Sum) -> str:
    """Return the letter of the number that tells a branch: a flag, or a count."""
    return "B" if space.is_optional else "Q"


def sent_dtype(dtype: DType) -> DType:
    """Return the dtype that an array is cast to, for its bytes to be those of the wire."""
    # A bool array that views other memory may hold any byte for True; the cast makes it 1.
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("<")


def as_number(space: Space[Any]) -> Numbers | None:
    """Return the underlying space, if an element lies in a message as one Python number."""
    found = underlying(space)
    return found if isinstance(found, Numbers) and found.python_type else None


class SizeRange(NamedTuple):
    """The fewest and the most bytes of an element. The most may be infinite."""

    fewest: int
    most: float


@planned
def size_range(space: Space[Any]) -> SizeRange:
    """Work out how large an element can be."""
    match space := underlying(space):
        case Numbers():
            size = math.prod(space.array_shape) * space.dtype.itemsize
            return SizeRange(size, size)
        case Text():
            widest = 4 if space.charset is None else len(max(space.charset).encode())
            return _counted(space, SizeRange(1, widest))
        case Product():
            parts = list(map(size_range, space.parts))
            return SizeRange(sum(part.fewest for part in parts), sum(part.most for part in parts))
        case Sum():
            tag, (fewest, most) = (
                struct.calcsize(tag_code(space)),
                zip(*map(size_range, space.branches), strict=True),
            )
            return SizeRange(tag + min(fewest), tag + max(most))
        case Sequence():
            return _counted(space, size_range(space.base))
        case Map():
            key, item = size_range(space.key), size_range(space.value)
            return _counted(space, SizeRange(key.fewest + item.fewest, key.most + item.most))
        case Json():
            return SizeRange(COUNT.size + 1, math.inf)
        case Graph():
            return SizeRange(2 * COUNT.size, math.inf)
        case _:
            assert_never(space)


def _counted(space: Text | Sequence | Map, item: SizeRange) -> SizeRange:
    """Items of no size get a zero byte each, so that no count is larger than its message."""
    fewest = COUNT.size + space.min_length * (item.fewest or 1)
    if space.max_length is None or item.most == math.inf:
        return SizeRange(fewest, math.inf)
    return SizeRange(fewest, COUNT.size + space.max_length * (item.most or 1))
