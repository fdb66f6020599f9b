"""Where the `n` rows of one leaf lie in a `SharedBatch`. All that is put there has been checked."""

import math
import struct
from collections.abc import Callable
from mmap import mmap
from typing import Any

import numpy as np

from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array
from fehu_py.spaces.base import Space
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds

_LENGTH = struct.Struct("Q")


class ArrayRegion:
    """A numeric leaf: its rows end to end, as in the batch's array."""

    def __init__(self, view: Numbers, n: int, start: int) -> None:
        self._view, self._shape, self._dtype = view, (n, *view.array_shape), view.dtype
        self.slot_size = view.dtype.itemsize * math.prod(view.array_shape)
        self._start, self._end = start, start + n * self.slot_size
        self._to_bytes: Callable[[Any], bytes] = (
            struct.Struct(view.dtype.char).pack if view.python_type else np.ndarray.tobytes
        )

    def fill_with_blanks(self, memory: mmap) -> None:
        """Move the zeros of new memory inside the bounds."""
        low, high = core_of(self._view.lows), core_of(self._view.highs)
        if (low > 0).any() or (high < 0).any():
            rows = np.ndarray(self._shape, self._dtype, memory, self._start)
            np.clip(rows, low, high, out=rows)

    def put(self, memory: mmap, i: int, x: Any) -> None:
        """Write row `i`."""
        start = self._start + i * self.slot_size
        memory[start : start + self.slot_size] = self._to_bytes(x)

    def copy(self, memory: mmap) -> Array:
        """Copy the rows."""
        data = bytearray(memoryview(memory)[self._start : self._end])
        return np.ndarray(self._shape, self._dtype, data)


class MessageRegion:
    """A leaf whose elements vary in size: a slot is a length, and room for any `Codec` message."""

    def __init__(self, leaf: Space[Any], n: int, start: int, out_of_bounds: OutOfBounds) -> None:
        from fehu_py.wire import Codec  # `import fehu_py` need not wait for the wire.

        self._leaf, self._codec = leaf, Codec(leaf, out_of_bounds=out_of_bounds)
        assert self._codec.max_size is not None
        self.slot_size = _LENGTH.size + self._codec.max_size
        self._slots = range(start, start + n * self.slot_size, self.slot_size)

    def fill_with_blanks(self, memory: mmap) -> None:
        """Put the first edge value in each slot."""
        blank = self._leaf.unpack(self._leaf.boundary_values()[0]).unwrap()
        data = self._slot_data(blank)
        for slot in self._slots:
            memory[slot : slot + len(data)] = data

    def _slot_data(self, x: Any) -> bytes:
        message = self._codec.encode(x)
        return _LENGTH.pack(len(message)) + message

    def put(self, memory: mmap, i: int, x: Any) -> None:
        """Write row `i`."""
        slot, data = self._slots[i], self._slot_data(x)
        memory[slot : slot + len(data)] = data

    def copy(self, memory: mmap) -> list[bytes]:
        """Copy the messages."""
        messages = []
        for slot in self._slots:
            start, (length,) = slot + _LENGTH.size, _LENGTH.unpack_from(memory, slot)
            messages.append(memory[start : start + length])
        return messages

    def decode(self, copied: list[bytes]) -> tuple[Any, ...]:
        """Turn what `copy` gave into this leaf's part of the batch."""
        return tuple([self._codec.decode(message).unwrap() for message in copied])
