"""The flat layouts of the leaves: numbers as they are, one-hot blocks, and character codes."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import CAST, FIT, Array, DType, first_index, to_array
from fehu_py.spaces import stacking
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.numeric.array import ArraySpace
from fehu_py.spaces.numeric.clipping import saturate
from fehu_py.spaces.text import Text
from fehu_py.transforms.flat.layout import FlatLayout, choose_conversion


class NumbersLayout(FlatLayout):
    """A Box or a MultiBinary: its numbers, in row-major order."""

    space: ArraySpace[Any]

    def __init__(self, space: ArraySpace[Any]) -> None:
        super().__init__(space, math.prod(space.shape), space.dtype)
        self._shape = space.shape
        # A Box's bounds are not checked here, but a 2 in a MultiBinary is an unknown category.
        self._rule = FIT if isinstance(space, Box) else CAST
        self._conversions: dict[DType, Callable[[Array], Array] | None] = {}

    def box_dtypes(self) -> set[DType]:
        return {self.space.dtype}

    def _converted(self, x: Array, dtype: DType) -> Array:
        if dtype not in self._conversions:
            self._conversions[dtype] = choose_conversion(x.dtype, dtype)
        convert = self._conversions[dtype]
        return x if convert is None else convert(x)

    def encode(self, x: Any, dtype: DType) -> Array:
        """Copy once, with no zeros to write over."""
        array = self.space._admit(x, self._rule)
        if dtype is self.dtype:
            return array.flatten()
        return self._converted(array, dtype).astype(dtype, order="C").ravel()

    def write(self, x: Any, out: Array, at: int) -> None:
        array = self.space._admit(x, self._rule)
        if out.dtype is not self.dtype:
            array = self._converted(array, out.dtype)
        out[at : at + self.size] = array if array.ndim == 1 else array.ravel()

    def read(self, flat: Array, at: int, argmax: bool) -> Array:
        block = flat if len(flat) == self.size else flat[at : at + self.size]
        if len(self._shape) != 1:
            block = block.reshape(self._shape)
        if self._rule is CAST:
            return self.space._admit(block, CAST)
        if block.dtype is self.dtype:
            return block
        return to_array(block, self.space.dtype, self._shape, CAST if argmax else FIT)

    def write_bounds(self, low: Array, high: Array) -> None:
        for target, bound in ((low, self.space.low), (high, self.space.high)):
            core = core_of(bound)
            target.reshape(self._shape)[...] = saturate(core, target.dtype, core.shape)

    def _rows(self, batch: Any, n: int, dtype: DType) -> Array:
        array = stacking.batched(self.space, n)._admit(batch, self._rule)
        return self._converted(array, dtype)

    def encode_batch(self, batch: Any, n: int, dtype: DType) -> Array:
        """Copy once, with no zeros to write over."""
        return self._rows(batch, n, dtype).astype(dtype, order="C").reshape(n, self.size)

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        rows = self._rows(batch, len(out), out.dtype)
        out[:, at : at + self.size] = rows.reshape(len(out), self.size)

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        block = flat[:, at : at + self.size].reshape(len(flat), *self._shape)
        if self._rule is CAST:
            return stacking.batched(self.space, len(flat))._admit(block, CAST)
        return to_array(block, self.space.dtype, block.shape, CAST if argmax else FIT)


class _OneHotLayout(FlatLayout):
    """A block for each category, all zeros but for one 1."""

    def write_bounds(self, low: Array, high: Array) -> None:
        high[:] = 1

    @cached_property
    def _blocks(self) -> tuple[Array, Array, Array]:
        """The size, the offset and the first value of each block."""
        row: Any = stacking.batched(self.space, 1)
        sizes = row.nvec.ravel().astype(np.intp)
        # A uint64 start wraps here, and wraps back when it is added to an index.
        return sizes, np.add.accumulate(sizes) - sizes, row.start.ravel().astype(np.intp)

    @cached_property
    def _shifts(self) -> Array:
        """What turns each item's value into its position among the blocks."""
        _, offsets, starts = self._blocks
        shifts: Array = offsets - starts
        return shifts

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        n, width = out.shape
        values = stacking.batched(self.space, n)._admit(batch, CAST)
        positions = values.reshape(n, len(self._shifts)).astype(np.intp)
        positions += self._shifts + at
        positions += np.arange(n)[:, None] * width
        out.reshape(-1)[positions] = 1

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Array:
        shape = (len(flat), *(self.space.shape or ()))
        positions = self._hot_positions(flat[:, at : at + self.size], argmax, shape)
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

    def _read_by_definition(self, flat: Array, at: int, argmax: bool) -> Array:
        block = flat[None, at : at + self.size]
        return self._hot_positions(block, argmax, self.space.shape or ()).ravel()


class DiscreteLayout(_OneHotLayout):
    """One block."""

    space: Discrete

    def __init__(self, space: Discrete) -> None:
        super().__init__(space, space.n, space.dtype)
        self._start = space.start

    def write(self, x: Any, out: Array, at: int) -> None:
        out[at + self.space._admit(x, CAST) - self._start] = 1

    def read(self, flat: Array, at: int, argmax: bool) -> int:
        block = flat[at : at + self.size]
        # A block that is plainly one-hot needs only one search.
        hot = block.nonzero()[0]
        if len(hot) != 1 or block.item(position := hot.item()) != 1:
            position = self._read_by_definition(flat, at, argmax).item()
        return self._start + int(position)


class MultiDiscreteLayout(_OneHotLayout):
    """A block for each item, in row-major order."""

    space: MultiDiscrete[Any]

    def __init__(self, space: MultiDiscrete[Any]) -> None:
        sizes = core_of(space.nvec)
        repeats = space.nvec.size // max(sizes.size, 1)
        super().__init__(space, sum(sizes.ravel().tolist()) * repeats, space.dtype)

    def write(self, x: Any, out: Array, at: int) -> None:
        values = self.space._admit(x, CAST).ravel()
        out[at:][values.astype(np.intp, copy=False) + self._shifts] = 1

    def read(self, flat: Array, at: int, argmax: bool) -> Array:
        block = flat[at : at + self.size]
        # As many ones as blocks, which give a member, must lie one in each block.
        hot = block.nonzero()[0]
        if len(hot) == len(self._shifts) and 0 not in (block[hot] == 1).tobytes():
            if self.space.contains(values := (hot - self._shifts).reshape(self.space.shape)):
                return values.astype(self.space.dtype, copy=False)
        positions = self._read_by_definition(flat, at, argmax)
        element: Array = (positions - self._shifts).astype(self.dtype).reshape(self.space.shape)
        return element


class TextLayout(FlatLayout):
    """Each character's position in the charset, padded with the charset's length."""

    space: Text

    def __init__(self, space: Text) -> None:
        super().__init__(space, space.max_length, DTYPES["int32"])
        self._padding = len(space.charset)

    def largest_code(self) -> int:
        return self._padding

    def write_bounds(self, low: Array, high: Array) -> None:
        high[:] = self._padding

    @cached_property
    def _code_of_point(self) -> Array:
        points = self.space._code_points
        table = np.zeros(int(points.max()) + 1, np.int32)
        table[points] = np.arange(len(points))
        return table

    def _codes(self, text: str) -> Array:
        return self._code_of_point.take(np.frombuffer(text.encode("utf-32-le"), "<u4"))

    def write(self, x: Any, out: Array, at: int) -> None:
        text = self.space._admit(x, CAST)
        out[at : at + len(text)] = self._codes(text)
        out[at + len(text) : at + self.size] = self._padding

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        # Plain strings are judged together. Row by row, a fault gets its path.
        if type(batch) is tuple and len(batch) == len(out) and set(map(type, batch)) == {str}:
            lengths, joined = np.fromiter(map(len, batch), np.intp), "".join(batch)
            allows = self.space._lengths.allows
            shortest, longest = int(lengths.min()), int(lengths.max())
            if allows(shortest) and allows(longest) and self.space._spells(joined):
                block = out[:, at : at + self.size]
                block[...] = self._padding
                block[np.arange(self.size) < lengths[:, None]] = self._codes(joined)
                return
        super().write_batch(batch, out, at)

    @cached_property
    def _code_space(self) -> Box[np.int64]:
        return Box(0, self._padding, (self.size,), np.int64)

    def read(self, flat: Array, at: int, argmax: bool) -> str:
        codes = self._code_space._admit(flat[at : at + self.size], CAST)
        is_character = (codes != self._padding).tobytes()
        length = is_character.count(1)
        if 0 <= (gap := is_character.find(0)) < length:
            raise ElementError("a character follows the padding", (is_character.index(1, gap),))
        return self.space._admit(self.space._spell(codes[:length]), CAST)
