"""A batch as plain bytes, one column for each leaf, which is how it goes to and from a group.

A cell is one element's part of a column. Making it copies the data, so nothing that happens to
the element afterwards can reach the batch. All elements here are built-in ones.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import ElementError
from fehu_py._core.numbers import Array, Policy
from fehu_py.spaces.base import (
    Space,
    plain_validator,
    validate,
)
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.stacking import batched
from fehu_py.wire import Codec

# The cells of one column: end to end in a bytearray if they have one size, else a list of them.
Packed: TypeAlias = Any

_ndarray = np.ndarray


class ArrayColumn:
    """A leaf whose elements are arrays of one shape. A cell is the bytes of one."""

    def __init__(self, leaf: Space[Any], view: Numbers, policy: Policy) -> None:
        self._leaf, self._validate, self._policy = leaf, plain_validator(leaf), policy
        self._dtype, self._shape = view.dtype, view.array_shape
        self._bounds_tests: dict[int, Callable[[Array], bool]] = {}
        self.cell_size = view.dtype.itemsize * math.prod(view.array_shape)
        self.has_overshot = False

    def cell(self, x: Any) -> bytes:
        """Convert an element. One in its declared type is left for `pack` to check."""
        if type(x) is not _ndarray or x.dtype is not self._dtype or x.shape != self._shape:
            x = self._validate(x, self._policy)
        cell: bytes = x.tobytes()
        return cell

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells, and check all their bounds at once. An error's path starts at its row."""
        n, packed = len(cells), bytearray().join(cells)
        if (is_in_bounds := self._bounds_tests.get(n)) is None:
            is_in_bounds = self._bounds_tests[n] = batched(self._leaf, n).contains
        if is_in_bounds(batch := _ndarray((n, *self._shape), self._dtype, packed)):
            return packed
        mended = validate(batched(self._leaf, n), batch, self._policy)
        if self._policy.bounds == "warn":
            self.has_overshot = True
        return bytearray(mended.tobytes())

    def cut(self, batch: Array, shares: Sequence[range]) -> list[Packed]:
        """Copy each share of the rows of a batch that has been checked."""
        size, packed = self.cell_size, bytearray(batch.tobytes())
        return [packed[rows.start * size : rows.stop * size] for rows in shares]

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return the batch, which takes over the memory of `packed`."""
        return _ndarray((n, *self._shape), self._dtype, packed)

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the rows, in their declared type."""
        batch = self.unpack(packed, n)
        return iter(batch) if self._shape else (batch[row, ...] for row in range(n))


class NumberColumn(ArrayColumn):
    """A leaf whose elements are Python numbers: a Discrete, a Float, an Int or a Bool."""

    def __init__(self, leaf: Space[Any], view: Numbers, policy: Policy) -> None:
        super().__init__(leaf, view, policy)
        self._is_checked = policy.bounds != "warn" or view.is_categorical
        self._to_bytes = struct.Struct(view.dtype.char).pack

    def cell(self, x: Any) -> bytes:
        """Check and convert an element."""
        return self._to_bytes(self._validate(x, self._policy))

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells. They have been checked, but under PASS they may be past a bound."""
        return bytearray().join(cells) if self._is_checked else super().pack(cells)

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the numbers."""
        numbers: list[Any] = _ndarray(n, self._dtype, packed).tolist()
        return iter(numbers)


class MessageColumn:
    """A leaf whose elements vary in size. A cell is a `Codec` message."""

    cell_size = None

    def __init__(self, leaf: Space[Any], policy: Policy) -> None:
        self._leaf, self._policy = leaf, policy
        self._codec = Codec(leaf, out_of_bounds="warn" if policy.bounds == "warn" else "raise")
        self._has_loose_bounds = policy.bounds == "warn"
        self.has_overshot = False

    def cell(self, x: Any) -> bytes:
        """Check and convert an element."""
        if self._has_loose_bounds and not self._leaf.contains(x):
            self.has_overshot = True
        try:
            return self._codec.encode(x)  # This checks a member, which halves the usual cost.
        except ElementError:
            return self._codec.encode(validate(self._leaf, x, self._policy))

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells."""
        return list(cells)

    def cut(self, batch: Sequence[Any], shares: Sequence[range]) -> list[Packed]:
        """Copy each share of the rows of a batch that has been checked."""
        packed = list(map(self._codec.encode, batch))
        return [packed[rows.start : rows.stop] for rows in shares]

    def unpack(self, packed: Packed, n: int) -> tuple[Any, ...]:
        """Return the batch."""
        return tuple([self._codec.decode(cell).unwrap() for cell in packed])

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the rows."""
        return iter(self.unpack(packed, n))


Column: TypeAlias = ArrayColumn | MessageColumn


class Columns:
    """The columns of a space, which admit elements by one of the guards' rules."""

    def __init__(self, space: Space[Any], policy: Policy) -> None:
        self.leaves = columns_of(space)
        self.columns = [_column_of(leaf, policy) for leaf in self.leaves.spaces]
        self._split, self._cell_makers = self.leaves.split, [each.cell for each in self.columns]
        self._packers = [column.pack for column in self.columns]
        # A lone column needs no lists and no loops, which saves microseconds on each step.
        self._only = self.columns[0] if self.leaves.is_single else None
        # Takes an element apart, into what `pack` takes for it.
        self.row: Callable[[Any], Any] = self._only.cell if self._only else self._cells

    def pack(self, rows: Sequence[Any]) -> list[Packed]:
        """Join what `row` gave, and finish checking it. An error's path starts at its row."""
        if self._only:
            return [self._only.pack(rows)]
        return self.leaves.each_column(self._packers, zip(*rows, strict=True))

    def cut(self, batch: Any, shares: Sequence[range]) -> list[Sequence[Packed]]:
        """Return the packed columns of each share of a batch that has been checked."""
        if self._only:
            return list(zip(self._only.cut(batch, shares)))
        pairs = zip(self.columns, self.leaves.split(batch), strict=True)
        pieces = zip(*[column.cut(part, shares) for column, part in pairs], strict=True)
        return list(pieces) or [()] * len(shares)

    def has_overshot(self) -> bool:
        """Say whether PASS may have let a number past a bound through since the last call."""
        answer = False
        for column in self.columns:
            if column.has_overshot:
                answer, column.has_overshot = True, False
        return answer

    def merge(self, pieces: Sequence[list[Packed]]) -> list[Packed]:
        """Join the packed columns of several runs of rows, by adding the others to the first."""
        packed = pieces[0]
        for piece in pieces[1:]:
            for position, part in enumerate(piece):
                if part is not None:  # Those are in shared memory.
                    packed[position] += part
        return packed

    def unpack(self, packed: Sequence[Packed], n: int) -> Any:
        """Put a batch together."""
        if self._only:
            return self._only.unpack(packed[0], n)
        pairs = zip(self.columns, packed, strict=True)
        return self.leaves.join([column.unpack(part, n) for column, part in pairs])

    def elements(self, packed: Sequence[Packed], n: int) -> Iterator[Any]:
        """Iterate over the rows of a batch."""
        if self._only:
            return self._only.elements(packed[0], n)
        pairs = zip(self.columns, packed, strict=True)
        by_leaf = [column.elements(part, n) for column, part in pairs]
        return map(self.leaves.join, zip(*by_leaf, strict=True) if by_leaf else [()] * n)

    def _cells(self, x: Any) -> list[bytes]:
        parts = self._split(x)
        cells: list[bytes] = []
        try:
            for make in self._cell_makers:  # `leaves.each`, written out for the hot path.
                cells.append(make(parts[len(cells)]))
        except ElementError as error:
            raise error.under(*self.leaves.paths[len(cells)]) from None
        return cells


def _column_of(leaf: Space[Any], policy: Policy) -> Column:
    view = underlying(leaf)
    if not isinstance(view, Numbers):
        return MessageColumn(leaf, policy)
    return (ArrayColumn if view.python_type is None else NumberColumn)(leaf, view, policy)
