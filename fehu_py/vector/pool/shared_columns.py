"""The large columns of an observation batch, which reach the caller through shared memory."""

from typing import Self

from fehu_py.transforms.shared.segment import Segment
from fehu_py.vector.pool.columns import Columns, Packed

# A column of fewer bytes is quicker to send in the workers' replies.
_LEAST_SHARED_BYTES = 4096


class SharedColumns:
    """One block of memory, in which the rows of each large array column lie end to end."""

    def __init__(self, row_sizes: dict[int, int], n: int) -> None:
        # For each column here: its position among all columns, its start, and the size of a row.
        self._places: list[tuple[int, int, int]] = []
        self._n, size = n, 0
        for position, row_size in row_sizes.items():
            self._places.append((position, size, row_size))
            size += n * row_size
        self.segment = Segment.create(size)

    @classmethod
    def where_worthwhile(cls, columns: Columns, n: int) -> Self | None:
        """Make room for `n` rows of the columns that are large enough, if any is."""
        sizes = enumerate([column.row_size for column in columns.columns])
        large = {position: size for position, size in sizes if n * size >= _LEAST_SHARED_BYTES}
        return cls(large, n) if large else None

    def put(self, first_row: int, packed: list[Packed]) -> None:
        """Move a worker's rows here, and leave None in their places in `packed`."""
        for position, start, row_size in self._places:
            offset = start + first_row * row_size
            self.segment.memory[offset : offset + len(packed[position])] = packed[position]
            packed[position] = None

    def fill(self, packed: list[Packed]) -> None:
        """Copy the whole columns out, into their places in `packed`."""
        with memoryview(self.segment.memory) as memory:
            for position, start, row_size in self._places:
                packed[position] = bytearray(memory[start : start + self._n * row_size])
