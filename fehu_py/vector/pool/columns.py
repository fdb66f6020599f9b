"""A batch as it goes to and from a group: one column for each leaf, in a form that pickles fast.

A *row* is a checked copy of one element's leaves, in which an array is its bytes. So nothing that
happens to the element afterwards can reach the batch. The bounds of arrays are left to their
columns, where one test does for all rows.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, Self, TypeAlias

import numpy as np

from fehu_py._core.numbers import FIT, Array, Policy
from fehu_py.spaces.base import Space, validate
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler import membership_test
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import ArraySpace, Numbers
from fehu_py.spaces.stacking import batched, stack
from fehu_py.transforms.segment import Segment

# ruff: noqa: B905  # A strict `zip` takes twice as long to start, on every step.


Row: TypeAlias = Sequence[Any]

# One leaf of some rows: a bytearray of its arrays, end to end, or else a list of its elements.
Packed: TypeAlias = Any


class ArrayColumn:
    """The column of a leaf whose elements are arrays of one shape."""

    def __init__(self, leaf: ArraySpace[Any, Any], policy: Policy) -> None:
        self._leaf, self._policy = leaf, policy
        self.row_size = leaf.lows.nbytes
        self._shape, self._dtype = leaf.shape, leaf.dtype
        self._membership_tests: dict[int, Callable[[Array], bool]] = {}  # By the number of rows.

    def pack(self, items: Sequence[bytes], outside: list[object]) -> Packed:
        """Join this leaf of each row, and test all its bounds at once."""
        n, packed = len(items), bytearray().join(items)
        if n not in self._membership_tests:
            self._membership_tests[n] = membership_test(batched(self._leaf, n))
        if self._membership_tests[n](batch := self.unpack(packed, n)):
            return packed
        batch = validate(batched(self._leaf, n), batch, self._policy)
        if self._policy.bounds == "warn":  # A leaf is warned of once. From now on only NaN matters.
            outside.append(self)
            self._leaf = Box(-np.inf, np.inf, self._leaf.shape, batch.dtype)
            self._membership_tests.clear()
        return bytearray(batch.tobytes())

    def cut(self, batch: Array) -> Packed:
        """Pack a batch that has been checked."""
        return bytearray(batch.tobytes())

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return the batch, which takes over the memory of `packed`."""
        return np.ndarray((n, *self._shape), self._dtype, packed)

    def elements(self, packed: Packed, n: int) -> Iterable[Any]:
        """Return the elements, which take over the memory of `packed`."""
        return self._leaf._rows(self.unpack(packed, n), copy=False)


class ListColumn:
    """The column of any other leaf: Python numbers, or elements that vary in size."""

    row_size = 0

    def __init__(self, leaf: Space[Any], policy: Policy) -> None:
        self._leaf, self._watches_bounds = leaf, policy.bounds == "warn"
        self._dtype = leaf.dtype if isinstance(leaf, Numbers) else None

    def pack(self, items: Sequence[Any], outside: list[object]) -> Packed:
        """Join this leaf of each row."""
        if self._watches_bounds and not all(map(self._leaf.contains, items)):
            outside.append(self)
            # A number is warned of once, but a ragged element may hold other numbers.
            self._watches_bounds = self._dtype is None
        return list(items)

    def cut(self, batch: Any) -> Packed:
        """Pack a batch that has been checked."""
        return list(batch) if self._dtype is None else batch.tolist()

    def unpack(self, packed: Packed, n: int) -> Any:
        """Return the batch. It holds copies, since a group keeps its rows for a masked reset."""
        return stack(self._leaf, packed) if self._dtype is None else np.array(packed, self._dtype)

    def elements(self, packed: list[Any], n: int) -> Iterable[Any]:
        """Return the elements themselves."""
        return packed


class Columns:
    """The columns of a space. `policy` says what `pack` does with a number past a bound."""

    def __init__(self, space: Space[Any], policy: Policy = FIT) -> None:
        self._leaves = columns_of(space)
        self.columns = [
            ArrayColumn(leaf, policy) if isinstance(leaf, ArraySpace) else ListColumn(leaf, policy)
            for leaf in self._leaves.spaces
        ]
        self._packers = [column.pack for column in self.columns]
        # A lone column skips the loops over leaves, which saves a twentieth of a short step.
        self._only = self.columns[0] if self._leaves.is_single else None

    def pack(self, rows: Sequence[Row], outside: list[object]) -> list[Packed]:
        """Join rows, and finish checking them. An error's path starts at its row.

        A column that accepts a number outside its bounds, under "warn", adds itself to `outside`.
        """
        if self._only:
            return [self._only.pack(next(zip(*rows)), outside)]
        return self._leaves.each_column(self._packers, zip(*rows), repeat(outside))

    def cut(self, batch: Any, shares: Sequence[range]) -> list[list[Packed]]:
        """Pack each share of the rows of a checked batch, which is not used again."""
        if self._only:
            return [[self._only.cut(batch[rows.start : rows.stop])] for rows in shares]
        pairs = list(zip(self.columns, self._leaves.split(batch)))
        return [[column.cut(x[rows.start : rows.stop]) for column, x in pairs] for rows in shares]

    def unpack(self, packed: Sequence[Packed], n: int) -> Any:
        """Put a batch together."""
        if self._only:
            return self._only.unpack(packed[0], n)
        pairs = zip(self.columns, packed)
        return self._leaves.join([column.unpack(part, n) for column, part in pairs])

    def leaves_by_row(self, packed: Sequence[Packed], n: int) -> Iterable[Sequence[Any]]:
        """Give the leaves of each element, as `joiner` takes them."""
        if self._only:
            return zip(self._only.elements(packed[0], n))
        by_leaf = [column.elements(part, n) for column, part in zip(self.columns, packed)]
        return zip(*by_leaf) if by_leaf else repeat((), n)


def joined(packed: list[Packed] | None, more: list[Packed]) -> list[Packed]:
    """Return the columns of `packed`, if there are any, with the rows of `more` after its own."""
    if packed is None:
        return more
    for position, part in enumerate(more):
        if part is not None:  # Those are in shared memory.
            packed[position] += part
    return packed


# A column of fewer bytes is quicker to send in the workers' replies.
_LEAST_SHARED_BYTES = 4096


class SharedColumns:
    """The large array columns of the observations, which reach the caller in one shared block."""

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
