"""Checking every number of some small arrays at once, on their bytes.

The bytes are read as one big integer, in which each number has a lane. A lane's top bit selects
one of two ranges for its other bits, and with the top bit cleared, adding a constant carries into
it exactly when those bits reach a limit. So a dozen integer operations check any mix of dtypes.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import TypeAlias

from fehu_py._core.numbers import Array

# One lane of each of six constants: the top bit, two addends for each of its two states, and the
# top bit again if those differ.
Lane: TypeAlias = tuple[bytes, ...]

# Past here an array's own test costs less than its share of the packed one.
_MOST_BYTES = 160

_from_bytes = int.from_bytes


def is_worth_packing(bound: Array) -> bool:
    """Say whether to test the arrays that are like `bound` by their bytes."""
    # A bool array that views other memory may hold any byte for True.
    return sys.byteorder == "little" and bound.nbytes <= _MOST_BYTES and bound.dtype.kind != "b"


def _lanes_of(low: Array, high: Array) -> list[Lane]:
    """Describe each item of an array, in row-major order."""
    lane = functools.partial(_lane, low.dtype.kind, low.itemsize)
    return list(map(lane, _ranks(low), _ranks(high)))


def _ranks(bound: Array) -> list[int]:
    """Return integers in the order of the numbers. A float's bits are a sign and a magnitude."""
    if bound.dtype.kind != "f":
        return list(map(int, bound.ravel().tolist()))
    top = 1 << (8 * bound.itemsize - 1)
    patterns = bound.ravel().view(f"u{bound.itemsize}").tolist()
    return [bits if bits < top else top - bits for bits in patterns]


@functools.lru_cache(maxsize=1024)
def _lane(kind: str, size: int, low: int, high: int) -> Lane:
    top = 1 << (8 * size - 1)
    if kind == "f":
        with_top_bit = -high, -low
    elif kind == "i":
        with_top_bit = low + top, high + top
    else:
        with_top_bit = low - top, high - top
    constants = [top]
    for least, most in ((low, high), with_top_bit):
        least, most = max(least, 0), min(most, top - 1)
        constants += (top - least, top + most) if least <= most else (0, top)
    constants.append(0 if constants[1:3] == constants[3:5] else top)
    return tuple(constant.to_bytes(size, "little") for constant in constants)


def packed_bounds_test(bounds: Iterable[tuple[Array, Array]]) -> Callable[[bytes], bool]:
    """Return the test of whether arrays, end to end, are each within its bounds. NaN is not."""
    lanes = [lane for low, high in bounds for lane in _lanes_of(low, high)]
    columns = (_from_bytes(b"".join(column), "little") for column in zip(*lanes, strict=True))
    tops, from_clear, to_clear, from_set, to_set, lopsided = columns
    other_bits = ((1 << tops.bit_length()) - 1) ^ tops

    def test(data: bytes) -> bool:
        bits = _from_bytes(data, "little")
        rest = bits & other_bits
        if_clear = (rest + from_clear) & (to_clear - rest)
        if if_clear & tops == tops and not bits & lopsided:  # The usual case needs no more.
            return True
        if_set = (rest + from_set) & (to_set - rest)
        return (if_clear ^ ((if_clear ^ if_set) & bits)) & tops == tops

    return test
