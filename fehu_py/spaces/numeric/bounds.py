"""Whether arrays lie between bounds: the definition, and the fastest way for each case."""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.frozen_arrays import core_of, operand
from fehu_py._core.numbers import INT_RANGES, LARGEST_FLOATS, Array

BoundsTest: TypeAlias = Callable[[Array], bool]

# Up to here a loop over Python numbers beats NumPy's cost per call.
_TINY = 20
# Up to here a loop over a list beats converting it.
_LONGEST_LIST = 128
# Up to here scanning bytes beats two reductions.
_FEW_BYTES = 1024
# Past here a pass over the array costs more than the call that makes it.
_MANY = 16_384
# Up to here `argmin` beats `min`, which starts slowly but never copies.
_MID_SIZED = 32_768


def inside(x: Array, low: Array, high: Array) -> Array:
    """Define being in bounds, item by item. NaN fails both comparisons."""
    return np.asarray((x >= low) & (x <= high))


def choose_bounds_test(low: Array, high: Array) -> BoundsTest:
    """Return `inside(x, low, high).all()`, for arrays with the bounds' shape and dtype."""
    lows, highs = core_of(low), core_of(high)
    if not low.size:
        return always
    if lows.size > 1 or highs.size > 1:
        return _tiny_varied(low, high) if low.size <= _TINY else _varied(low, high)
    lowest, highest = lows.item(), highs.item()
    if (lowest, highest) == INT_RANGES.get(low.dtype):
        return always
    if low.dtype.kind in "iu" and low.dtype.itemsize == 1 and low.size <= _FEW_BYTES:
        return _few_bytes(np.arange(lowest, highest + 1).astype(low.dtype).tobytes())
    # With no upper bound, NumPy has half the work.
    if low.size <= (_TINY if highest < np.inf else _TINY // 2) and low.ndim == 1:
        return _tiny_uniform(lowest, highest)
    test = _by_extremes(low, lowest, highest)
    if low.size > _MANY and low.dtype.kind == "f" and lowest == 0 and highest < np.inf:
        return _from_zero(highs, test)
    return test


def choose_list_test(low: Array, high: Array) -> Callable[[list[Any]], bool]:
    """Return a test that accepts a short, flat list of plain numbers that is surely in bounds.

    It spares converting the list. What it does not accept may still be a member.
    """
    if low.ndim != 1 or low.size > _LONGEST_LIST or low.dtype.kind == "b":
        return lambda x: False
    # Rounding keeps order, so a float between two finite bounds stays between them.
    largest = LARGEST_FLOATS.get(low.dtype, math.inf)
    lows, highs = [max(b, -largest) for b in low.tolist()], [min(b, largest) for b in high.tolist()]
    plain, size = float if low.dtype.kind == "f" else int, low.size

    def test(x: list[Any]) -> bool:
        if len(x) != size:
            return False
        i = 0
        for number in x:
            if type(number) is not plain or not lows[i] <= number <= highs[i]:
                return False
            i += 1  # noqa: SIM113
        return True

    return test


def _by_extremes(low: Array, lowest: float, highest: float) -> BoundsTest:
    floor, ceiling = INT_RANGES.get(low.dtype, (-np.inf, np.inf))
    # Either extreme is NaN if any item is, so an open side needs no pass of its own.
    if low.size > _MID_SIZED:
        if highest == ceiling:
            return lambda x: bool(x.min() >= lowest)
        return lambda x: bool((lowest == floor or x.min() >= lowest) and x.max() <= highest)
    if highest == ceiling:
        return lambda x: x.item(x.argmin()) >= lowest
    if lowest == floor:
        return lambda x: x.item(x.argmax()) <= highest
    return lambda x: x.item(x.argmin()) >= lowest and x.item(x.argmax()) <= highest


def _from_zero(high: Array, general: BoundsTest) -> BoundsTest:
    """Make one pass, not two: with no sign, floats are in the order of their bits, NaN last."""
    unsigned = DTYPES[f"uint{8 * high.itemsize}"]
    high_bits, sign_bit = high.view(unsigned).item(), 2 ** (8 * high.itemsize - 1)

    def test(x: Array) -> bool:
        top = int(x.view(unsigned).max())
        return top <= high_bits or (top == sign_bit and general(x))  # That is -0.0.

    return test


def always(x: Array) -> bool:
    """Pass any array, for bounds that leave none out."""
    return True


def _few_bytes(allowed: bytes) -> BoundsTest:
    return lambda x: not x.tobytes().translate(None, allowed)


def _tiny_uniform(lowest: float, highest: float) -> BoundsTest:
    def test(x: Array) -> bool:
        for number in x.tolist():  # noqa: SIM110  # `all` over a generator takes twice as long.
            if not lowest <= number <= highest:
                return False
        return True

    return test


def _tiny_varied(low: Array, high: Array) -> BoundsTest:
    lows, highs, is_flat = low.ravel().tolist(), high.ravel().tolist(), low.ndim == 1

    def test(x: Array) -> bool:
        i = 0  # A counter is cheaper than `zip` or `enumerate` at this size.
        for number in (x if is_flat else x.ravel()).tolist():
            if not lows[i] <= number <= highs[i]:
                return False
            i += 1  # noqa: SIM113
        return True

    return test


def _varied(low: Array, high: Array) -> BoundsTest:
    lows, highs = operand(low), operand(high)
    # Both ways of searching for a False cost a tenth of `.all()` on small arrays.
    if low.size <= _FEW_BYTES:
        return lambda x: 0 not in (x >= lows).tobytes() and 0 not in (x <= highs).tobytes()

    def test(x: Array) -> bool:
        above, below = x >= lows, x <= highs
        return bool(above.item(above.argmin()) and below.item(below.argmin()))

    return test


# Checking every number of some small arrays at once, on their bytes.
# The bytes are read as one big integer, in which each number has a lane. A lane's top bit selects
# one of two ranges for its other bits, and with the top bit cleared, adding a constant carries into
# it exactly when those bits reach a limit. So a dozen integer operations check any mix of dtypes.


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
