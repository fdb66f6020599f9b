"""`SharedBatch`: a batch that several processes can write and read."""

import struct
from collections.abc import Sequence
from mmap import mmap
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, final

from fehu_py._core.arguments import int_argument
from fehu_py._core.errors import StateError, UnsupportedSpaceError, under
from fehu_py._core.limits import MAX_ITEMS
from fehu_py._core.numbers import MEMBER
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spec import GraphSpec, SequenceSpec, Spec
from fehu_py.spec.composites import children_of
from fehu_py.transforms.shared.columns import ArrayColumn, Columns, MessageColumn, Packed

if TYPE_CHECKING:
    from fehu_py.transforms.shared.segment import Segment

T = TypeVar("T")

_LENGTH = struct.Struct("Q")


@final
class SharedBatch(Generic[T]):
    """Slots for `n` elements of `space`, in shared memory. Pickle it to reach another process.

    It holds every kind of bounded size: all but a Graph and a Sequence with no `max_length`.
    There is no lock, so give each writer its own slots, and read once they have finished. The
    process that made it removes the memory, on `close`, on garbage collection or at exit.

    >>> from fehu_py import Discrete, Text, Tuple
    >>> with SharedBatch(Tuple(Discrete(9), Text()), 2) as shared:
    ...     shared.write(0, (4, "left"))
    ...     shared.write(1, (7, "up"))
    ...     shared.read()
    (array([4, 7]), ('left', 'up'))
    """

    def __init__(self, space: Space[T], n: int) -> None:
        from fehu_py.transforms.shared.segment import Segment  # multiprocessing is slow to import.

        size = self._lay_out(space_argument("space", space), int_argument("n", n, 0, MAX_ITEMS))
        self._segment = Segment.create(size)

    def _lay_out(self, space: Space[T], n: int) -> int:
        self._space, self._n, self._columns = space, n, Columns(space)
        self._regions: list[_Rows | _Messages] = []
        size = 0
        for column in self._columns.columns:
            region = (
                _Rows(column, size) if isinstance(column, ArrayColumn) else _Messages(column, size)
            )
            self._regions.append(region)
            size += region.stride * n
        return size

    @property
    def space(self) -> Space[T]:
        """The space of one slot."""
        return self._space

    def __len__(self) -> int:
        return self._n

    def write(self, i: int, x: T) -> None:
        """Put a member in slot `i`. Anything else raises `ElementError`, and changes nothing."""
        memory, space = self._memory(), self._space
        if type(i) is not int or not 0 <= i < self._n:
            i = int_argument("i", i, 0, self._n - 1)
        cells = self._columns.cells(space._to_builtin(space._admit(x, MEMBER)))
        for region, cell in zip(self._regions, cells):  # noqa: B905  # The keyword costs 100 ns.
            region.put(memory, i, cell)

    def read(self) -> Any:
        """Return a copy of the batch, laid out as by `concatenate`.

        A slot that was never written holds zeros, and the first edge value of a kind whose size
        varies, such as the shortest Text.
        """
        return self._columns.unpack(self._read_packed(), self._n)

    def close(self) -> None:
        """Give up the memory. In the process that made it, also remove it."""
        self._segment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"SharedBatch({self._space!r}, {self._n})"

    def __getstate__(self) -> "tuple[Space[T], int, Segment]":
        self._memory()
        return self._space, self._n, self._segment

    def __setstate__(self, state: "tuple[Space[T], int, Segment]") -> None:
        space, n, self._segment = state
        self._lay_out(space, n)

    def _memory(self) -> mmap:
        memory = self._segment.memory
        if memory.closed:
            raise StateError(f"{self!r} is closed")
        return memory

    def _write_packed(self, first: int, packed: Sequence[Packed]) -> None:
        """Fill the slots from `first` on with rows that `Columns.pack` has checked."""
        memory = self._memory()
        for region, part in zip(self._regions, packed, strict=True):
            region.put_all(memory, first, part)

    def _read_packed(self) -> list[Packed]:
        memory = self._memory()
        return [region.get_all(memory, self._n) for region in self._regions]


class _Rows:
    """Where an array's rows lie, end to end."""

    def __init__(self, column: ArrayColumn, offset: int) -> None:
        self._offset, self.stride = offset, column.cell_size

    def put(self, memory: mmap, i: int, data: bytes) -> None:
        start = self._offset + i * self.stride
        memory[start : start + len(data)] = data

    put_all = put

    def get_all(self, memory: mmap, n: int) -> Packed:
        return bytearray(memoryview(memory)[self._offset : self._offset + n * self.stride])


class _Messages:
    """Where a column's messages lie: each slot is a length, and room for the longest."""

    def __init__(self, column: MessageColumn, offset: int) -> None:
        if (most := column.codec.max_size) is None:
            with under(*column.path):
                _require_bounded(column.leaf.spec)
        self._column, self._offset = column, offset
        self.stride = _LENGTH.size + (most or 0)
        self._blank = b""

    def put(self, memory: mmap, i: int, message: bytes) -> None:
        start = self._offset + i * self.stride
        data = _LENGTH.pack(len(message)) + message
        memory[start : start + len(data)] = data

    def put_all(self, memory: mmap, first: int, messages: Packed) -> None:
        for i, message in enumerate(messages, first):
            self.put(memory, i, message)

    def get_all(self, memory: mmap, n: int) -> Packed:
        messages = []
        for slot in range(self._offset, self._offset + n * self.stride, self.stride):
            start, (length,) = slot + _LENGTH.size, _LENGTH.unpack_from(memory, slot)
            messages.append(memory[start : start + length] or self._blank_message())
        return messages

    def _blank_message(self) -> bytes:
        if not self._blank:
            leaf = self._column.leaf
            self._blank = self._column.cell(leaf._unpack(leaf._some_edge_values()[0]))
        return self._blank


def _require_bounded(spec: Spec) -> None:
    """Raise at the outermost part that has no largest element."""
    if isinstance(spec, GraphSpec) or (isinstance(spec, SequenceSpec) and spec.max_length is None):
        raise UnsupportedSpaceError(
            f"this {spec.kind} has no largest element, so shared memory cannot hold it: "
            "use a Sequence with a max_length, or send elements with fehu_py.wire.Codec"
        )
    for step, child in children_of(spec):
        with under(step):
            _require_bounded(child)
