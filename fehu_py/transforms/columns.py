"""A batch as plain bytes, one column for each leaf, which is how it crosses between processes.

A cell is one element's part of a column. Making it copies the data, so nothing that happens to
the element afterwards can reach the batch.
"""

import math
import operator
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fehu_py.errors import ElementError, Path, located
from fehu_py.numbers import CAST, Array, DType, to_array
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.product import Product
from fehu_py.spaces.ragged import Ragged
from fehu_py.wire.codec import Codec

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
        return pieces[0] if len(pieces) == 1 else bytearray().join(pieces)

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return the batch, which takes over the memory of `packed`."""
        return np.ndarray((n, *self._shape), self._dtype, packed)


class DiscreteColumn(ArrayColumn):
    """A Discrete, whose elements are Python ints."""

    def __init__(self, leaf: Space[Any], path: Path) -> None:
        super().__init__(leaf, path)
        self._to_bytes = struct.Struct(self._dtype.char).pack

    def cell(self, x: Any) -> bytes:
        """Check and convert, as `check(cast=True)` does."""
        return self._to_bytes(self.leaf._admit(x, CAST))

    def pack(self, cells: Sequence[bytes]) -> Packed:
        """Join cells."""
        return bytearray().join(cells)


class MessageColumn:
    """A leaf whose elements vary in size. A cell is a `Codec` message."""

    def __init__(self, leaf: Space[Any], path: Path) -> None:
        self.leaf, self.path = leaf, path
        self.codec = Codec(leaf)

    def cell(self, x: Any) -> bytes:
        """Check and convert, as `check(cast=True)` does."""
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


Column: TypeAlias = ArrayColumn | MessageColumn


class Columns:
    """The columns of a space. All that goes in and comes out is the built-in's."""

    def __init__(self, space: Space[Any]) -> None:
        self._space = space._builtin
        self._is_leaf = not isinstance(self._space, Product)
        self.split = _splitter(self._space)
        self.columns = list(_columns_of(self._space, ()))

    def cells(self, x: Any) -> list[bytes]:
        """Take an element apart."""
        if self._is_leaf:
            return [self.columns[0].cell(x)]
        parts, cells = self.split(x), []
        for column, part in zip(self.columns, parts):  # noqa: B905  # The keyword costs 100 ns.
            try:
                cells.append(column.cell(part))
            except ElementError as error:
                raise error.under(*column.path) from None
        return cells

    def pack(self, rows: Sequence[Sequence[bytes]]) -> list[Packed]:
        """Finish checking what `cells` gave. Raises `RowError`."""
        packed = []
        for column, cells in zip(self.columns, zip(*rows, strict=True), strict=True):
            try:
                packed.append(column.pack(cells))
            except ElementError as error:
                raise _in_row(error, column) from None
        return packed

    def cut(self, batch: Any, n: int, shares: Iterable[range]) -> list[list[Packed]]:
        """Check a batch of `n` as `check(cast=True)` does, and copy out each share of its rows.

        Raises `RowError` if one row is at fault, and else `ElementError`.
        """
        checked: list[tuple[Column, Any]] = []
        for column, part in zip(self.columns, self.split(batch), strict=True):
            try:
                checked.append((column, column.leaf._batched(n)._admit(part, CAST)))
            except ElementError as error:
                if not error.path:
                    raise error.under(*column.path) from None
                raise _in_row(error, column) from None
        return [[column.cut(part, rows) for column, part in checked] for rows in shares]

    def unpack(self, packed: Sequence[Packed], n: int) -> Any:
        """Put a batch together."""
        if self._is_leaf:
            return self.columns[0].unpack(packed[0], n)
        pairs = zip(self.columns, packed, strict=True)
        return _join(self._space, iter([column.unpack(part, n) for column, part in pairs]))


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
