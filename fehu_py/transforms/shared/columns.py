"""A batch as plain bytes, one column for each leaf, which is how it crosses between processes.

A cell is one element's part of a column. Making it copies the data, so nothing that happens to
the element afterwards can reach the batch.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import ElementError, Path, located
from fehu_py._core.numbers import CAST, Array, DType, to_array
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.product import Product
from fehu_py.spaces.ragged import Ragged
from fehu_py.wire.codec.codec import Codec

# The cells of one column: end to end in a bytearray if they have one size, else a list of them.
Packed: TypeAlias = Any


class RowError(ElementError):
    """One row of a batch is no member. The path starts with its number."""


class ArrayColumn:
    """A leaf whose batch is one array. A cell is the bytes of a row."""

    def __init__(self, leaf: Space[Any], path: Path) -> None:
        self.leaf, self.path = leaf, path
        self._dtype: DType = np.dtype(leaf.dtype)
        self._shape = leaf.shape or ()
        self.cell_size = self._dtype.itemsize * math.prod(self._shape)

    def cell(self, x: Any) -> bytes:
        """Convert as `check(cast=True)` does, but leave the bounds to `pack`."""
        if type(x) is not np.ndarray or x.dtype is not self._dtype or x.shape != self._shape:
            x = to_array(x, self._dtype, self._shape, CAST)
        cell: bytes = x.tobytes()
        return cell

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells, and check all their bounds at once."""
        packed = bytearray().join(cells)
        self.leaf._batched(len(cells))._admit(self.unpack(packed, len(cells)), CAST)
        return packed

    def cut(self, batch: Array, rows: range) -> Packed:
        """Copy some rows of a batch that has been checked."""
        return bytearray(batch[rows.start : rows.stop].tobytes())

    def merge(self, pieces: Sequence[Packed]) -> Packed:
        """Join runs of rows."""
        return bytearray().join(pieces)

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return the batch, which takes over the memory of `packed`."""
        return np.ndarray((n, *self._shape), self._dtype, packed)

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the rows, in their declared type."""
        return self.leaf._unstack_rows(self.unpack(packed, n), n)


class DiscreteColumn(ArrayColumn):
    """A Discrete, whose elements are Python ints."""

    def __init__(self, leaf: Space[Any], path: Path) -> None:
        super().__init__(leaf, path)
        self._code: Any = self._dtype.char
        self._to_bytes = struct.Struct(self._code).pack

    def cell(self, x: Any) -> bytes:
        """Check and convert, as `check(cast=True)` does."""
        return self._to_bytes(self.leaf._admit(x, CAST))

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells."""
        return bytearray().join(cells)

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the ints. A memoryview gives them with no array in between."""
        return iter(memoryview(packed).cast(self._code))


class MessageColumn:
    """A leaf whose elements vary in size. A cell is a `Codec` message."""

    def __init__(self, leaf: Space[Any], path: Path) -> None:
        self.leaf, self.path = leaf, path
        self.codec = Codec(leaf)

    def cell(self, x: Any) -> bytes:
        """Check and convert, as `check(cast=True)` does."""
        try:
            return self.codec.encode(x)  # This checks a member, which halves the usual cost.
        except ElementError:
            return self.codec.encode(self.leaf._admit(x, CAST))

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells."""
        return list(cells)

    def cut(self, batch: Sequence[Any], rows: range) -> Packed:
        """Copy some rows of a batch that has been checked."""
        return list(map(self.codec.encode, batch[rows.start : rows.stop]))

    def merge(self, pieces: Sequence[Packed]) -> Packed:
        """Join runs of rows."""
        return [cell for piece in pieces for cell in piece]

    def unpack(self, packed: Packed, n: int) -> tuple[Any, ...]:
        """Return the batch."""
        return tuple([self.codec.decode(cell).unwrap() for cell in packed])

    def elements(self, packed: Packed, n: int) -> Iterator[Any]:
        """Iterate over the rows."""
        return iter(self.unpack(packed, n))


Column: TypeAlias = ArrayColumn | MessageColumn


class Columns:
    """The columns of a space. All that goes in and comes out is the built-in's."""

    def __init__(self, space: Space[Any]) -> None:
        self._space = space._builtin
        self._is_leaf = not isinstance(self._space, Product)
        self._split = _splitter(self._space)
        self.columns = list(_columns_of(self._space, ()))
        self._cell_makers = [column.cell for column in self.columns]
        # What `pack` takes for each element. A lone cell needs no list, and so no call around it.
        self.row: Callable[[Any], Any] = self._cell_makers[0] if self._is_leaf else self.cells

    def cells(self, x: Any) -> list[bytes]:
        """Take an element apart."""
        parts = self._split(x)
        cells: list[bytes] = []
        try:
            for make in self._cell_makers:  # `located`, written out for the hot path.
                cells.append(make(parts[len(cells)]))
        except ElementError as error:
            raise error.under(*self.columns[len(cells)].path) from None
        return cells

    def pack(self, rows: Sequence[Any]) -> list[Packed]:
        """Join what `row` gave, and finish checking it. Raises `RowError`."""
        packed: list[Packed] = []
        try:
            for cells in [rows] if self._is_leaf else zip(*rows, strict=True):
                packed.append(self.columns[len(packed)].pack(cells))
        except ElementError as error:
            raise _in_row(error, self.columns[len(packed)]) from None
        return packed

    def cut(self, batch: Any, shares: Sequence[range]) -> list[list[Packed]]:
        """Check a batch as `check(cast=True)` does, and copy out each share of its rows.

        Raises `RowError` if one row is at fault, and else `ElementError`.
        """
        n = shares[-1].stop
        pieces: list[list[Packed]] = [[] for _ in shares]
        for position, part in enumerate(self._split(batch)):
            column = self.columns[position]
            try:
                part = column.leaf._batched(n)._admit(part, CAST)
            except ElementError as error:
                raise (
                    _in_row(error, column) if error.path else error.under(*column.path)
                ) from None
            for worker, rows in enumerate(shares):
                pieces[worker].append(column.cut(part, rows))
        return pieces

    def unpack(self, packed: Sequence[Packed], n: int) -> Any:
        """Put a batch together."""
        if self._is_leaf:
            return self.columns[0].unpack(packed[0], n)
        pairs = zip(self.columns, packed, strict=True)
        return _join(self._space, iter([column.unpack(part, n) for column, part in pairs]))

    def elements(self, packed: Sequence[Packed], n: int) -> Iterator[Any]:
        """Iterate over the rows of a batch."""
        if self._is_leaf:
            return self.columns[0].elements(packed[0], n)
        return self._space._unstack_rows(self.unpack(packed, n), n)


def _in_row(error: ElementError, column: Column) -> RowError:
    row, *rest = error.path
    return RowError(error.reason, (row, *column.path, *rest))


def _columns_of(space: Space[Any], path: Path) -> Iterator[Column]:
    if isinstance(space, Product):
        for step, subspace in zip(space._steps, space._subspaces, strict=True):
            yield from _columns_of(subspace, (*path, step))
    elif isinstance(space, Ragged):
        yield MessageColumn(space, path)
    else:
        yield (DiscreteColumn if isinstance(space, Discrete) else ArrayColumn)(space, path)


def _splitter(space: Space[Any]) -> Callable[[Any], Sequence[Any]]:
    """Make the function that lists the leaves of an element, or of a batch."""
    if not isinstance(space, Product):
        return lambda x: (x,)
    if not any(isinstance(subspace, Product) for subspace in space._subspaces):
        return space._split
    splitters = list(map(_splitter, space._subspaces))

    def split(x: Any) -> Sequence[Any]:
        nested = located(space._steps, map(operator.call, splitters, space._split(x)))
        return [leaf for leaves in nested for leaf in leaves]

    return split


def _join(space: Space[Any], leaves: Iterator[Any]) -> Any:
    if not isinstance(space, Product):
        return next(leaves)
    return space._join([_join(subspace, leaves) for subspace in space._subspaces])
