"""Where the `n` rows of one leaf lie in a `SharedBatch`. All that is put there has been checked."""

import math
import struct
from collections.abc import Callable, Iterator
from mmap import mmap
from typing import Any

import numpy as np

from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import FIT, Array
from fehu_py.spaces.base import Space
from fehu_py.spaces.numeric.column import Numbers

_LENGTH = struct.Struct("Q")


class ArrayRegion:
    """A numeric leaf: its rows end to end, as in the batch's array."""

    def __init__(self, leaf: Numbers, n: int, start: int) -> None:
        self._leaf, self._shape, self._dtype = leaf, (n, *leaf.array_shape), leaf.dtype
        self.slot_size = leaf.dtype.itemsize * math.prod(leaf.array_shape)
        self.start, self.end = start, start + n * self.slot_size
        # In a row from `row_maker`, an array is its bytes already.
        self.slot_data: Callable[[Any], bytes] = (
            struct.Struct(leaf.dtype.char).pack if leaf.python_type else bytes
        )

    def fill_with_blanks(self, memory: mmap) -> None:
        """Move the zeros of new memory inside the bounds."""
        low, high = core_of(self._leaf.lows), core_of(self._leaf.highs)
        if (low > 0).any() or (high < 0).any():
            rows = np.ndarray(self._shape, self._dtype, memory, self.start)
            np.clip(rows, low, high, out=rows)

    def copy(self, memory: mmap) -> Array:
        """Copy the rows."""
        data = bytearray(memoryview(memory)[self.start : self.end])
        return np.ndarray(self._shape, self._dtype, data)


class MessageRegion:
    """A leaf whose elements vary in size: a slot is a length, and room for any element's bytes."""

    def __init__(self, leaf: Space[Any], n: int, start: int) -> None:
        # `import fehu_py` need not wait for the wire.
        from fehu_py.wire.codec import decoding, encoding, layout

        self._leaf = leaf
        self._encode, self._decode = encoding.encoder(leaf, FIT), decoding.decoder(leaf, FIT)
        self.slot_size = _LENGTH.size + int(layout.size_range(leaf).most)
        self.start, self.end = start, start + n * self.slot_size

    def fill_with_blanks(self, memory: mmap) -> None:
        """Put the first edge value in each slot."""
        data = self.slot_data(self._leaf.unpack(self._leaf.boundary_values()[0]).unwrap())
        for slot in range(self.start, self.end, self.slot_size):
            memory[slot : slot + len(data)] = data

    def slot_data(self, x: Any) -> bytes:
        """Return the bytes that a slot starts with when it holds `x`."""
        message = self._encode(x)
        return _LENGTH.pack(len(message)) + message

    def copy(self, memory: mmap) -> Iterator[Any]:
        """Copy the messages now, and decode each when it is asked for: a write may be under way."""
        messages = [
            memory[start : start + _LENGTH.unpack_from(memory, start - _LENGTH.size)[0]]
            for start in range(self.start + _LENGTH.size, self.end, self.slot_size)
        ]
        return (self._decode(message, 0)[0] for message in messages)
