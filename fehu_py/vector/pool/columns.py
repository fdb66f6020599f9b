"""A batch as it goes to and from a group: one column for each leaf, in a form that pickles fast.

A *row* is a checked copy of one element's leaves, in which an array is its bytes. So nothing that
happens to the element afterwards can reach the batch.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import call
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import Path
from fehu_py._core.numbers import FIT, Array, Policy
from fehu_py.spaces.base import Space, planned, validate
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler.jobs import _RowMaker, validator
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.stacking import batched

Row: TypeAlias = Sequence[Any]

# One leaf of some rows: a bytearray of its arrays, end to end, or else a list of its elements.
Packed: TypeAlias = Any


class _PoolRowMaker(_RowMaker):
    """Leaves the bounds of an array to its column, where one test does for all rows."""

    def _leaf(self, space: Space[Any], x: str, path: Path) -> Any:
        output = super()._leaf(space, x, path)
        self._untested.clear()
        return output


@planned
def pool_row_maker(space: Space[Any], policy: Policy, /) -> Callable[[Any], Row]:
    """Return what gives an element's row. `Columns.pack` must finish the check."""
    return _PoolRowMaker(policy).compile(space)


class ArrayColumn:
    """The column of a leaf whose batch is one array."""

    def __init__(self, leaf: Numbers, policy: Policy) -> None:
        self._leaf, self._policy = leaf, policy
        self._dtype, self._shape = leaf.dtype, leaf.array_shape
        self._holds_arrays = leaf.python_type is None
        self._bounds_tests: dict[int, Callable[[Array], bool]] = {}
        self.row_size = leaf.dtype.itemsize * math.prod(leaf.array_shape)
        self.has_overshot = False

    def pack(self, items: Sequence[Any]) -> Packed:
        """Join this leaf of each row, and check all its bounds at once."""
        n = len(items)
        if self._holds_arrays:
            packed = bytearray().join(items)
        else:
            packed = bytearray(struct.pack(f"{n}{self._dtype.char}", *items))
            if self._policy.bounds != "warn":  # Each number is within its bounds already.
                return packed
        if n not in self._bounds_tests:
            self._bounds_tests[n] = batched(self._leaf, n).contains
        if self._bounds_tests[n](batch := self.unpack(packed, n)):
            return packed
        batch = validate(batched(self._leaf, n), batch, self._policy)
        if self._policy.bounds == "warn":  # A leaf is warned of once. From now on only NaN matters.
            self.has_overshot, self._bounds_tests = True, {}
            self._leaf = Box(-np.inf, np.inf, self._shape, self._dtype)
        return bytearray(batch.tobytes())

    def cut(self, batch: Array, rows: range) -> Packed:
        """Pack some rows of a checked batch, for `elements`."""
        return bytearray(batch[rows.start : rows.stop].tobytes())

    def unpack(self, packed: Packed, n: int) -> Array:
        """Return the batch, which takes over the memory of `packed`."""
        return np.ndarray((n, *self._shape), self._dtype, packed)

    def elements(self, packed: Packed, n: int) -> Iterable[Any]:
        """Return the elements, which take over the memory of `packed`."""
        return self._leaf._rows(self.unpack(packed, n), copy=False)


class RaggedColumn:
    """The column of a leaf whose elements vary in size, so that its batch is a tuple of them."""

    row_size = 0

    def __init__(self, leaf: Space[Any], policy: Policy) -> None:
        self._leaf, self._watches_bounds = leaf, policy.bounds == "warn"
        self._copy = validator(leaf, FIT._replace(copy=True))
        self.has_overshot = False

    def pack(self, items: Sequence[Any]) -> Packed:
        """Join this leaf of each row."""
        if self._watches_bounds and not all(map(self._leaf.contains, items)):
            self.has_overshot = True
        return list(items)

    def cut(self, batch: Sequence[Any], rows: range) -> Packed:
        """Pack some rows of a checked batch, for `elements`."""
        return batch[rows.start : rows.stop]

    def unpack(self, packed: Packed, n: int) -> tuple[Any, ...]:
        """Return the batch. It holds copies, since a group keeps its rows for a masked reset."""
        return tuple(map(self._copy, packed))

    def elements(self, packed: Packed, n: int) -> Iterable[Any]:
        """Return the elements themselves."""
        return iter(packed)


class Columns:
    """The columns of a space. `policy` says what `pack` does with a number past a bound."""

    def __init__(self, space: Space[Any], policy: Policy = FIT) -> None:
        self._leaves = columns_of(space)
        self.columns = [
            ArrayColumn(leaf, policy) if isinstance(leaf, Numbers) else RaggedColumn(leaf, policy)
            for leaf in self._leaves.spaces
        ]
        self._packers = [column.pack for column in self.columns]
        self._unpackers = [column.unpack for column in self.columns]
        self._cutters = [column.cut for column in self.columns]
        self._readers = [column.elements for column in self.columns]

    def pack(self, rows: Sequence[Row]) -> list[Packed]:
        """Join rows, and finish checking them. An error's path starts at its row."""
        return self._leaves.each_column(self._packers, zip(*rows))  # noqa: B905  # Hot path.

    def has_overshot(self) -> bool:
        """Say whether `pack` has let a number past a bound through since the last call."""
        answer = False
        for column in self.columns:
            if column.has_overshot:
                answer, column.has_overshot = True, False
        return answer

    def cut(self, batch: Any, rows: range) -> list[Packed]:
        """Pack some rows of a checked batch, which is not used again."""
        return list(map(call, self._cutters, self._leaves.split(batch), repeat(rows)))

    def unpack(self, packed: Sequence[Packed], n: int) -> Any:
        """Put a batch together."""
        return self._leaves.join(list(map(call, self._unpackers, packed, repeat(n))))

    def leaves_by_row(self, packed: Sequence[Packed], n: int) -> Iterable[Sequence[Any]]:
        """Give the leaves of each element, as `joiner` takes them."""
        by_leaf = map(call, self._readers, packed, repeat(n))
        return zip(*by_leaf) if packed else repeat((), n)  # noqa: B905  # Hot path.


def merged(pieces: Sequence[list[Packed]]) -> list[Packed]:
    """Join the packed columns of several runs of rows, by adding the others to the first."""
    packed = pieces[0]
    for piece in pieces[1:]:
        for position, part in enumerate(piece):
            if part is not None:  # Those are in shared memory.
                packed[position] += part
    return packed
