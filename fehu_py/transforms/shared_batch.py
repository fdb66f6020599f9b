"""`SharedBatch`: a batch that several processes can write and read.

Each leaf has a region of the memory, with one slot for each row. Only validated data is put there.
"""

import math
import struct
import time
from collections.abc import Callable, Iterator
from mmap import mmap
from typing import Any, Generic, Self, TypeVar, final

import numpy as np

from fehu_py._core.arguments import MAX_ITEMS, int_argument
from fehu_py._core.errors import StateError, UnsupportedSpaceError
from fehu_py._core.numbers import FIT, Array, Policy
from fehu_py.spaces.base import Space, builtin_of, is_partial, space_argument
from fehu_py.spaces.compiler import row_maker, validator
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.spec.composites import unbounded_part
from fehu_py.transforms.padding import blank_of

_LENGTH = struct.Struct("Q")


T = TypeVar("T")

# The memory starts with two counts for each slot: of the writes begun, and of those finished.
_COUNT_SIZE = 8
_SECONDS_TO_WAIT_FOR_WRITERS = 5.0


@final
class SharedBatch(Generic[T]):
    """Slots for `n` elements of `space`, in shared memory. Pickle it to reach another process.

    Give each writer its own slots. The process that made it removes the memory, on `close`, on
    garbage collection or at exit.

    Args:
        space: The space of one slot. Its size must be bounded: it can hold no Graph, Map or Json,
            and no Sequence or Text without a `max_length`.
        n: The number of slots.
        out_of_bounds: What `write` does with a number past a Box's or a scalar's bound: "raise"
            refuses it, "warn" lets it pass in silence, and "clip" moves it onto the bound.

    >>> from fehu_py import Discrete, Text, Tuple
    >>> with SharedBatch(Tuple(Discrete(9), Text()), 2) as shared:
    ...     shared.write(0, (4, "left"))
    ...     shared.write(1, (7, "up"))
    ...     shared.read()
    (array([4, 7]), ('left', 'up'))
    """

    def __init__(self, space: Space[T], n: int, *, out_of_bounds: OutOfBounds = "raise") -> None:
        if (found := unbounded_part(space_argument("space", space).spec)) is not None:
            path, part = found
            raise UnsupportedSpaceError(
                f"this {part.kind} has no fixed size, so shared memory cannot hold it: use "
                "a Sequence or a Text with a max_length, or send elements with fehu_py.wire.Codec",
                path,
            )
        self._open(space, int_argument("n", n, 0, MAX_ITEMS), out_of_bounds_argument(out_of_bounds))
        self._fill_with_blanks()

    def _open(
        self, space: Space[T], n: int, out_of_bounds: OutOfBounds, name: str | None = None
    ) -> None:
        """Give each leaf a region of the memory that has this name, or else of new memory."""
        from fehu_py.transforms.segment import Segment  # multiprocessing is slow to import.

        self._space, self._n, self._out_of_bounds = space, n, out_of_bounds
        self._leaves = columns_of(space)
        self._make_row = row_maker(space, Policy(bounds=out_of_bounds))
        self._regions: list[_ArrayRegion | _MessageRegion] = []
        size = 2 * _COUNT_SIZE * n
        for leaf in self._leaves.spaces:
            self._regions.append(
                _ArrayRegion(leaf, n, size)
                if isinstance(leaf, Numbers)
                else _MessageRegion(leaf, n, size)
            )
            size = self._regions[-1].end
        self._undecoded = [i for i, own in enumerate(self._regions) if type(own) is _MessageRegion]
        self._segment = Segment.create(size) if name is None else Segment(name, max(size, 1))
        counts = memoryview(self._segment.memory)[: 2 * _COUNT_SIZE * n].cast("Q")
        self._begun, self._finished = counts[:n], counts[n:]

    @property
    def space(self) -> Space[T]:
        """The space of one slot."""
        return self._space

    def __len__(self) -> int:
        return self._n

    def write(self, i: int, x: T) -> None:
        """Put a member in a slot. Anything else raises `ElementError`, and changes nothing.

        Args:
            i: The slot, from 0.
            x: The element.
        """
        memory = self._memory()
        if type(i) is not int or not 0 <= i < self._n:
            i = int_argument("i", i, 0, self._n - 1)
        if self._out_of_bounds == "clip" and is_partial(self._space):
            validator(self._space, Policy(bounds="clip"))(x)  # Clipped, it may be no member.
        row = self._make_row(x)
        count = self._begun[i] = self._begun[i] + 1
        for region, leaf in zip(self._regions, row):  # noqa: B905  # The keyword costs 100 ns.
            start, data = region.start + i * region.slot_size, region.slot_data(leaf)
            memory[start : start + len(data)] = data
        self._finished[i] = count

    def read(self) -> Any:
        """Return a copy of the batch, laid out as by `concatenate`.

        It waits for any write that is under way, so no row is half old and half new. A slot that
        was never written holds the numbers nearest to zero, and the first edge value of a kind
        whose size varies, such as the shortest Text.

        Raises `StateError` if a write was cut short, or the writers leave no gap for five seconds.
        """
        memory, deadline = self._memory(), None
        while True:
            finished = self._finished.tobytes()
            copies: list[Any] = [region.copy(memory) for region in self._regions]
            if self._begun.tobytes() == finished:
                # Messages are decoded only now that none of them can be half written.
                for position in self._undecoded:
                    copies[position] = tuple(copies[position])
                return self._leaves.join(copies)
            deadline = deadline or time.monotonic() + _SECONDS_TO_WAIT_FOR_WRITERS
            if time.monotonic() > deadline:
                raise StateError(
                    f"{self!r} is still being written: pause its writers while you read, and "
                    "write again any slot whose writer was killed"
                )
            time.sleep(1e-4)

    def close(self) -> None:
        """Give up the memory. In the process that made it, also remove it."""
        self._begun.release()
        self._finished.release()
        self._segment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"SharedBatch({self._space!r}, {self._n})"

    def __getstate__(self) -> tuple[Space[T], int, OutOfBounds, str]:
        self._memory()
        return self._space, self._n, self._out_of_bounds, self._segment.name

    def __setstate__(self, state: tuple[Space[T], int, OutOfBounds, str]) -> None:
        self._open(*state)

    def _fill_with_blanks(self) -> None:
        """Make each slot hold a member, which the zeros of new memory may not be."""
        builtin, memory = builtin_of(self._space), self._memory()
        row = row_maker(builtin, FIT)(blank_of(builtin))
        for region, leaf in zip(self._regions, row, strict=True):
            if (data := np.frombuffer(region.slot_data(leaf), np.uint8)).any():
                slots = np.ndarray((self._n, region.slot_size), np.uint8, memory, region.start)
                slots[:, : len(data)] = data

    def _memory(self) -> mmap:
        memory = self._segment.memory
        if memory.closed:
            raise StateError(f"{self!r} is closed")
        return memory


class _ArrayRegion:
    """A numeric leaf: its rows end to end, as in the batch's array."""

    def __init__(self, leaf: Numbers, n: int, start: int) -> None:
        self._shape, self._dtype = (n, *leaf.array_shape), leaf.dtype
        self.slot_size = leaf.dtype.itemsize * math.prod(leaf.array_shape)
        self.start, self.end = start, start + n * self.slot_size
        # In a row from `row_maker`, an array is its bytes already.
        self.slot_data: Callable[[Any], bytes] = (
            struct.Struct(leaf.dtype.char).pack if leaf.python_type else bytes
        )

    def copy(self, memory: mmap) -> Array:
        """Copy the rows."""
        data = bytearray(memoryview(memory)[self.start : self.end])
        return np.ndarray(self._shape, self._dtype, data)


class _MessageRegion:
    """A leaf whose elements vary in size: a slot is a length, and room for any element's bytes."""

    def __init__(self, leaf: Space[Any], n: int, start: int) -> None:
        # `import fehu_py` need not wait for the wire.
        from fehu_py.wire.codec import decoding, encoding, layout

        self._encode, self._decode = encoding.encoder(leaf, FIT), decoding.decoder(leaf, FIT)
        self.slot_size = _LENGTH.size + int(layout.size_range(leaf).most)
        self.start, self.end = start, start + n * self.slot_size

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
