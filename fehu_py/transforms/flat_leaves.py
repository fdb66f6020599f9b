"""How each leaf lies in a flat vector: numbers as they are, one-hot blocks, character codes."""

import contextlib
import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Set
from functools import cache, cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES
from fehu_py._core.errors import ArgumentError, ElementError, located
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import (
    CAST,
    EXACT_INTEGERS,
    FIT,
    INT_RANGES,
    Array,
    DType,
    first_index,
    integers_as_floats,
    to_array,
)
from fehu_py.spaces.base import plain_validator, validate
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler import unchanged
from fehu_py.spaces.numeric.clipping import saturate
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import sized_tuple
from fehu_py.spaces.stacking import batched
from fehu_py.spaces.text import Text


class FlatLayout:
    """How one built-in space lies in `size` numbers. Making one allocates nothing of that size.

    `dtype` is the default for the vector, and None if the space has no leaves. Each method works
    from the offset `at`. The vector starts out as zeros, so a layout need not write those.
    """

    # False if `read` always makes new objects, so that the vector need not be copied for it.
    gives_views = True
    # The largest length, index or character code that the vector must hold.
    largest_code = 1
    # The dtypes of the arrays that lie in the vector as they are.
    box_dtypes: Set[DType] = frozenset()

    def __init__(self, size: int, dtype: DType | None) -> None:
        self.size = size
        self.dtype = dtype

    def encode(self, x: Any, dtype: DType) -> Array:
        """Return a new vector that holds one element."""
        out = np.zeros(self.size, dtype)
        self.write(x, out, 0)
        return out

    @abstractmethod
    def write(self, x: Any, out: Array, at: int) -> None:
        """Write one element into a vector."""

    @abstractmethod
    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        """Read one element from a vector."""

    @abstractmethod
    def write_bounds(self, low: Array, high: Array) -> None:
        """Fill in the bounds of this layout's own numbers."""

    @cached_property
    def prefers_float32(self) -> bool:
        """Whether reading is faster from a float32 vector, which its float Boxes can view."""
        return {dtype.itemsize for dtype in self.box_dtypes if dtype.kind == "f"} == {4}

    def encode_batch(self, batch: Any, n: int, dtype: DType) -> Array:
        """Return a new matrix that holds `n` elements."""
        out = np.zeros((n, self.size), dtype)
        self.write_batch(batch, out, 0)
        return out

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        """Write a batch into the rows of a matrix. Kinds of fixed size do it with no loop."""
        rows = sized_tuple(batch, len(out))
        located(range(len(out)), map(self.write, rows, out, repeat(at)))

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        """Read a batch from the rows of a matrix."""
        return tuple(located(range(len(flat)), map(self.read, flat, repeat(at), repeat(argmax))))


def rounded_flags(scores: Array) -> Array:
    """Read a network's output as flags, each set from 0.5 up. NaN stays, to be refused."""
    return np.where(np.isnan(scores), scores, scores >= 0.5)


def _largest_exact_integer(dtype: DType) -> int:
    """Return how far the integers from zero all fit a dtype."""
    return int(EXACT_INTEGERS[dtype]) if dtype.kind == "f" else INT_RANGES[dtype][1]


def widened_for(code: int, dtype: DType | None) -> DType:
    """Return `dtype`, or a wider one if a length or an index up to `code` needs that."""
    smallest = np.min_scalar_type(code)
    if dtype is None:
        return smallest
    return dtype if code <= _largest_exact_integer(dtype) else np.result_type(dtype, smallest)


def require_codes_fit(layout: FlatLayout, dtype: DType) -> None:
    """Refuse a dtype that would change a length, an index or a character code."""
    if layout.largest_code > _largest_exact_integer(dtype):
        raise ArgumentError(
            f"dtype {DTYPE_NAMES[dtype]} cannot hold this space's lengths, branch indices or "
            f"character codes, which reach {layout.largest_code}"
        )


@cache
def _conversion(source: DType, target: DType) -> Callable[[Array], Array]:
    """Return what makes a Box's numbers safe to assign to the vector."""
    if source.kind != "f" and target.kind == "f":
        may_round = INT_RANGES[source][1] > EXACT_INTEGERS[target]
        return partial(integers_as_floats, dtype=target) if may_round else unchanged
    if np.can_cast(source, target):
        return unchanged
    return lambda x: to_array(x, target, x.shape, CAST)


class ArrayLayout(FlatLayout):
    """A Box or a MultiBinary: its numbers, in row-major order."""

    dtype: DType

    def __init__(self, space: Numbers) -> None:
        super().__init__(math.prod(space.array_shape), space.dtype)
        self._space, self._shape, self._validate = space, space.array_shape, plain_validator(space)
        # A Box's bounds are not checked here, but a 2 in a MultiBinary is an unknown category.
        self._policy = CAST if space.is_categorical else FIT
        self._holds_flags = space.is_categorical or space.dtype.kind == "b"
        self.box_dtypes = {space.dtype}

    def encode(self, x: Any, dtype: DType) -> Array:
        """Copy once, with no zeros to write over."""
        array: Array = self._validate(x, self._policy)
        if dtype is self.dtype:
            return array.flatten()
        return _conversion(self.dtype, dtype)(array).astype(dtype, order="C").ravel()

    def write(self, x: Any, out: Array, at: int) -> None:
        array: Array = self._validate(x, self._policy)
        if out.dtype is not self.dtype:
            array = _conversion(self.dtype, out.dtype)(array)
        out[at : at + self.size] = array if array.ndim == 1 else array.ravel()

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        block = flat if len(flat) == self.size else flat[at : at + self.size]
        if argmax and self._holds_flags:
            block = rounded_flags(block)
        if len(self._shape) != 1:
            block = block.reshape(self._shape)
        if self._policy is CAST:
            return self._validate(block, CAST)
        if block.dtype is self.dtype:
            return block
        return to_array(block, self.dtype, self._shape, CAST if argmax else FIT)

    def write_bounds(self, low: Array, high: Array) -> None:
        for target, bound in ((low, self._space.lows), (high, self._space.highs)):
            core = core_of(bound)
            target.reshape(self._shape)[...] = saturate(core, target.dtype, core.shape)

    def _rows(self, batch: Any, n: int, dtype: DType) -> Array:
        array = validate(batched(self._space, n), batch, self._policy)
        return _conversion(self.dtype, dtype)(array)

    def encode_batch(self, batch: Any, n: int, dtype: DType) -> Array:
        """Copy once, with no zeros to write over."""
        return self._rows(batch, n, dtype).astype(dtype, order="C").reshape(n, self.size)

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        rows = self._rows(batch, len(out), out.dtype)
        out[:, at : at + self.size] = rows.reshape(len(out), self.size)

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        block = flat[:, at : at + self.size].reshape(len(flat), *self._shape)
        if argmax and self._holds_flags:
            block = rounded_flags(block)
        if self._policy is CAST:
            return validate(batched(self._space, len(flat)), block, CAST)
        return to_array(block, self.dtype, block.shape, CAST if argmax else FIT)


class ScalarLayout(ArrayLayout):
    """A Float, an Int or a Bool: one number, as in a Box of shape `()`."""

    encode = FlatLayout.encode

    def __init__(self, space: Numbers, python_type: type[float]) -> None:
        super().__init__(space)
        self._python_type = python_type
        # In this range, the dtype holds whatever the Python type does. A narrow float has none.
        no_range, float_range = (1, 0), (-math.inf, math.inf)
        self._safe_range = INT_RANGES.get(self.dtype) or (
            float_range if self.dtype == np.float64 else no_range
        )

    def write(self, x: Any, out: Array, at: int) -> None:
        number = self._validate(x, FIT)
        # A number this small neither overflows nor, as an integer, rounds. So it needs no array.
        if out.dtype is self.dtype or abs(number) <= EXACT_INTEGERS.get(out.dtype, -1):
            out[at] = number
        else:
            out[at] = _conversion(self.dtype, out.dtype)(np.array(number, self.dtype))

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        number, (low, high) = flat.item(at), self._safe_range
        if flat.dtype is self.dtype:
            return number
        if low <= number <= high and (converted := self._python_type(number)) == number:
            return converted
        return super().read(flat, at, argmax).item()


class _OneHotLayout(FlatLayout):
    """A block for each item, all zeros but for a 1 at the item's category."""

    gives_views = False

    dtype: DType

    def __init__(self, space: Numbers, size: int) -> None:
        super().__init__(size, space.dtype)
        self._space, self._shape, self._validate = space, space.array_shape, plain_validator(space)

    def write_bounds(self, low: Array, high: Array) -> None:
        high[:] = 1

    @cached_property
    def _blocks(self) -> tuple[Array, Array, Array]:
        """The size, the offset and the first value of each block."""
        # A uint64 bound wraps here, and wraps back when it is added to an index.
        starts, ends = (
            bound.ravel().astype(np.intp) for bound in (self._space.lows, self._space.highs)
        )
        sizes = ends - starts + 1
        return sizes, np.add.accumulate(sizes) - sizes, starts

    @cached_property
    def _shifts(self) -> Array:
        """What turns each item's value into its position among the blocks."""
        _, offsets, starts = self._blocks
        shifts: Array = offsets - starts
        return shifts

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        n, width = out.shape
        values = validate(batched(self._space, n), batch, CAST)
        positions = values.reshape(n, len(self._shifts)).astype(np.intp)
        positions += self._shifts + at
        positions += np.arange(n)[:, None] * width
        out.reshape(-1)[positions] = 1

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Array:
        return self._values(flat[:, at : at + self.size], argmax, (len(flat), *self._shape))

    def _values(self, blocks: Array, argmax: bool, shape: tuple[int, ...]) -> Array:
        """Decode a matrix whose rows hold nothing but blocks into an array of this shape."""
        positions = self._hot_positions(blocks, argmax, shape)
        values: Array = (positions - self._shifts).astype(self.dtype).reshape(shape)
        return values

    def _hot_positions(self, blocks: Array, argmax: bool, shape: tuple[int, ...]) -> Array:
        """Return the chosen position in each block of each row. `shape` is for an error's path."""
        sizes, offsets, _ = self._blocks
        if not blocks.size:
            return np.zeros((len(blocks), len(sizes)), np.intp)
        if argmax:
            peaks = np.maximum.reduceat(blocks, offsets, axis=1)
            if np.count_nonzero(undefined := peaks != peaks):
                raise ElementError("a block holds NaN", first_index(undefined.reshape(shape)))
            is_peak = blocks == peaks.repeat(sizes, axis=1)
            peaks_at = np.where(is_peak, np.arange(self.size), self.size)
            return np.asarray(np.minimum.reduceat(peaks_at, offsets, axis=1))
        is_set = blocks != 0
        counts = np.add.reduceat(is_set, offsets, axis=1, dtype=np.intp)
        if not np.count_nonzero(wrong := counts != 1):
            rows, positions = np.divmod(is_set.ravel().nonzero()[0], self.size)
            if not np.count_nonzero(wrong := blocks[rows, positions] != 1):
                return np.asarray(positions).reshape(counts.shape)
        raise ElementError(
            "the block is not one-hot; pass argmax=True to take its largest number",
            first_index(wrong.reshape(shape)),
        )


class DiscreteLayout(_OneHotLayout):
    """One block."""

    def __init__(self, space: Numbers) -> None:
        self._start = int(space.lows)
        super().__init__(space, int(space.highs) - self._start + 1)

    def write(self, x: Any, out: Array, at: int) -> None:
        out[at + self._validate(x, CAST) - self._start] = 1

    def read(self, flat: Array, at: int, argmax: bool) -> int:
        block = flat[at : at + self.size]
        # NumPy takes a NaN for the largest number. It is refused below.
        if argmax and not math.isnan(block.item(largest := block.argmax().item())):
            return self._start + largest
        # A block that is plainly one-hot needs only one search.
        hot = block.nonzero()[0]
        if len(hot) != 1 or block.item(position := hot.item()) != 1:
            position = self._hot_positions(block[None], argmax, ()).item()
        return self._start + int(position)


class MultiDiscreteLayout(_OneHotLayout):
    """A block for each item, in row-major order."""

    def __init__(self, space: Numbers) -> None:
        super().__init__(space, _total(space.highs) - _total(space.lows) + space.lows.size)
        self._contains = space.contains

    def write(self, x: Any, out: Array, at: int) -> None:
        values = self._validate(x, CAST).ravel()
        out[at:][values.astype(np.intp, copy=False) + self._shifts] = 1

    def read(self, flat: Array, at: int, argmax: bool) -> Array:
        block = flat[at : at + self.size]
        # As many ones as blocks, which give a member, must lie one in each block.
        hot = block.nonzero()[0]
        if len(hot) == len(self._shifts) and 0 not in (block[hot] == 1).tobytes():
            if self._contains(values := (hot - self._shifts).reshape(self._shape)):
                return values.astype(self.dtype, copy=False)
        return self._values(block[None], argmax, self._shape)


def _total(bound: Array) -> int:
    """Add up the items exactly, and without expanding an axis along which they repeat."""
    core = core_of(bound)
    total: int = sum(core.ravel().tolist())
    return total * (bound.size // max(core.size, 1))


class TextLayout(FlatLayout):
    """Each character's code, padded with the first number that is no code.

    A code is a position in the charset, or with no charset the code point.
    """

    def __init__(self, space: Text, longest: int) -> None:
        super().__init__(longest, DTYPES["int32"])
        self._validate, self._shortest = plain_validator(space), space.min_length
        self._points = None if space.charset is None else _code_points(space.charset)
        self._padding = sys.maxunicode + 1 if space.charset is None else len(space.charset)
        self.largest_code = self._padding

    def write_bounds(self, low: Array, high: Array) -> None:
        high[:] = self._padding

    @cached_property
    def _code_of_point(self) -> Array:
        """A table in which a character outside the charset, and the last entry, hold -1."""
        assert self._points is not None
        table = np.full(int(self._points.max()) + 2, -1, np.int32)
        table[self._points] = np.arange(len(self._points))
        return table

    def _codes(self, text: str) -> Array:
        points = _code_points(text)
        return points if self._points is None else self._code_of_point.take(points, mode="clip")

    def write(self, x: Any, out: Array, at: int) -> None:
        text = self._validate(x, CAST)
        out[at : at + len(text)] = self._codes(text)
        out[at + len(text) : at + self.size] = self._padding

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        # Plain strings are encoded together. Anything else goes row by row, so a fault has a path.
        if type(batch) is tuple and len(batch) == len(out) and set(map(type, batch)) == {str}:
            lengths = np.fromiter(map(len, batch), np.intp)
            with contextlib.suppress(UnicodeEncodeError):  # It is a lone surrogate.
                codes = self._codes("".join(batch))
                has_allowed_lengths = self._shortest <= lengths.min() and lengths.max() <= self.size
                if has_allowed_lengths and codes.min(initial=0) >= 0:
                    block = out[:, at : at + self.size]
                    block[...] = self._padding
                    block[np.arange(self.size) < lengths[:, None]] = codes
                    return
        super().write_batch(batch, out, at)

    @cached_property
    def _code_space(self) -> Box[np.int64]:
        return Box(0, self._padding, (self.size,), np.int64)

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        codes = validate(self._code_space, flat[at : at + self.size], CAST)
        is_character = (codes != self._padding).tobytes()
        length = is_character.count(1)
        if 0 <= (gap := is_character.find(0)) < length:
            raise ElementError("a character follows the padding", (is_character.index(1, gap),))
        codes = codes[:length]
        points = codes.astype("<u4") if self._points is None else self._points[codes]
        return self._validate(points.tobytes().decode("utf-32-le", "surrogatepass"), CAST)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
