"""The part of an observation batch that reaches the caller through shared memory."""

from collections.abc import Sequence

from fehu_py.spaces.tuple import Tuple
from fehu_py.transforms.shared.columns import ArrayColumn, Column, Columns, Packed
from fehu_py.transforms.shared.shared_batch import SharedBatch

# A slot takes the room of the longest message, which for a generous `max_length` is a waste.
_LARGEST_SHARED_MESSAGE = 1 << 20


class SharedColumns:
    """A `SharedBatch` of the columns that suit one. The others stay in the workers' replies."""

    def __init__(self, columns: Columns, n: int) -> None:
        self._positions = [i for i, column in enumerate(columns.columns) if _suits(column)]
        self._batch = SharedBatch(Tuple([columns.columns[i].leaf for i in self._positions]), n)

    def put(self, first: int, packed: list[Packed]) -> list[Packed]:
        """Write a worker's rows. Return `packed`, with None for each column that was written."""
        self._batch._write_packed(first, [packed[i] for i in self._positions])
        for i in self._positions:
            packed[i] = None
        return packed

    def fill(self, packed: list[Packed]) -> None:
        """Copy the shared columns out, into their places in `packed`."""
        for i, part in zip(self._positions, self._batch._read_packed(), strict=True):
            packed[i] = part

    def seal(self) -> None:
        """Remove the memory's name once all have it, so that no crash can leave it behind."""
        self._batch._segment.unlink()

    def close(self) -> None:
        """Give up the memory."""
        self._batch.close()


def gathered(
    columns: Columns, replies: Sequence[list[Packed]], shared: SharedColumns | None
) -> list[Packed]:
    """Join each worker's columns into those of the whole batch."""
    packed = replies[0]
    if len(replies) > 1:
        for position, piece in enumerate(packed):
            if piece is not None:
                packed[position] = columns.columns[position].merge(
                    [own[position] for own in replies]
                )
    if shared is not None:
        shared.fill(packed)
    return packed


def _suits(column: Column) -> bool:
    if isinstance(column, ArrayColumn):
        return True
    most = column.codec.max_size
    return most is not None and most <= _LARGEST_SHARED_MESSAGE
