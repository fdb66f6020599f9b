"""The form of a batch: a space's built-in products, with one column in place of each leaf.

The column of a numeric leaf is one array with a leading axis. That of any other leaf is a tuple
of its elements. So a batch holds built-in elements, such as the indices of a Choice.
"""

import operator
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator

from fehu_py._core.errors import (
    ArgumentError,
    ElementError,
    FehuError,
    describe,
    each_item,
    located,
)
from fehu_py._core.numbers import FIT, Policy
from fehu_py.spaces.base import Space, builtin_of, planned
from fehu_py.spaces.compiler import from_builtin, to_builtin
from fehu_py.spaces.leaves import columns_of, leaves_of
from fehu_py.spaces.numeric.numbers import Numbers, Writes
from fehu_py.spaces.product import sized_tuple
from fehu_py.spaces.scalars import Int
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec.composites import require_leaves

T = TypeVar("T")

_FIT_AND_COPY = Policy(cast=True, copy=True, bounds="ignore")
_MOST_CACHED_SIZES = 128
_LARGEST_CACHED_SIZE = 4096


class RowTuple(Tuple[Any], is_kind=True):
    """The batched space of a leaf that is not numeric: a Tuple whose positions are rows."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuple, (self._subspaces,)


class _TupleColumn:
    """The column of a leaf whose elements vary in size. It has the calls of a `Numbers`."""

    def __init__(self, leaf: Space[Any]) -> None:
        self._leaf = leaf
        self._is_text = isinstance(leaf, Text)

    def _column_space(self, n: int) -> Space[Any]:
        return RowTuple([builtin_of(self._leaf)] * n)

    def _column_length(self, column: Any) -> int:
        if not isinstance(column, (tuple, list)):
            raise ElementError(f"expected a batch, as a tuple of elements, got {describe(column)}")
        return len(column)

    def _stack_column(self, rows: Sequence[Any], out: Any, writes: Writes) -> tuple[Any, ...]:
        # As in a numeric column, a buffer that the caller uses again must not change the batch.
        column = tuple(self._converted(rows, to_builtin, _FIT_AND_COPY))
        if type(out) is list:
            writes.append((out, column))
        return column

    def _unstack_column(self, column: Any, n: int, copy: bool) -> Iterator[Any]:
        policy = _FIT_AND_COPY if copy else FIT
        return iter(self._converted(sized_tuple(column, n), from_builtin, policy))

    def _converted(self, rows: Sequence[Any], job: Any, policy: Policy) -> Sequence[Any]:
        if self._is_text and operator.countOf(map(type, rows), str) == len(rows):
            return tuple(rows)  # These need no conversion.
        return each_item(job(self._leaf, policy), rows)


_Column: TypeAlias = Numbers[Any, Any] | _TupleColumn


class Batching(Generic[T]):
    """Makes and reads the batches of one space. Bounds are not checked, and no number changes."""

    def __init__(self, space: Space[T]) -> None:
        self._space, self._elements = space, leaves_of(space)
        self._batches = columns_of(space)
        self._columns: list[_Column] = [
            leaf if isinstance(leaf, Numbers) else _TupleColumn(leaf)
            for leaf in self._batches.spaces
        ]
        # The column of a lone leaf takes the elements as they are, which saves a pass over them.
        self._is_one_column = self._batches.is_single and (
            space._is_builtin or isinstance(self._columns[0], _TupleColumn)
        )
        if self._is_one_column and not space._is_builtin:
            self._columns = [_TupleColumn(space)]
        positions = [(position,) for position in range(len(space._subspaces))]
        self._is_flat_tuple = (
            space._is_builtin and isinstance(space, Tuple) and self._batches.paths == positions
        )
        self._stacks = [column._stack_column for column in self._columns]
        self._unstacks = [column._unstack_column for column in self._columns]
        # An empty array can claim any length for free, so rows are counted in one with data.
        has_data = [0 not in (leaf.shape or ()) for leaf in self._batches.spaces]
        self._measured = has_data.index(True) if any(has_data) else 0
        self._spaces: dict[int, Space[Any]] = {}

    def space(self, n: int) -> Space[Any]:
        """Return the space of batches of `n`. It is shared: do not seed it or hand it out."""
        found = self._spaces.get(n)
        if found is None:
            found = self._batches.with_spaces([column._column_space(n) for column in self._columns])
            # A large batch of Text is a large Tuple, too costly to keep for each size.
            if len(self._spaces) >= (_MOST_CACHED_SIZES if n <= _LARGEST_CACHED_SIZE else 1):
                self._spaces.clear()
            self._spaces[n] = found
        return found

    def length(self, batch: Any) -> int:
        """Read the number of rows from one column, and check no more than that takes."""
        if self._is_one_column:
            return self._columns[0]._column_length(batch)
        return self._length_of(self._batches.split(batch))

    def _length_of(self, columns: Sequence[Any]) -> int:
        if not columns:
            require_leaves("space", self._space.spec)
        position = self._measured
        try:
            return self._columns[position]._column_length(columns[position])
        except FehuError as error:
            error.under(*self._batches.paths[position])
            raise

    def stack(self, elements: Sequence[T], out: Any = None) -> Any:
        """Make a batch of elements, perhaps in the columns of `out`. A refusal leaves those."""
        writes: Writes = []
        if self._is_one_column:
            batch = self._stacks[0](elements, out, writes)
        else:
            leaves, rows = self._batches, each_item(self._elements.split, elements)
            by_leaf = zip(*rows, strict=True) if rows else repeat(())
            try:
                outs = repeat(None) if out is None else leaves.split(out)
            except ElementError as error:
                raise error.explained(before="out: ", kind=ArgumentError) from None
            batch = leaves.join(leaves.each_column(self._stacks, by_leaf, outs, repeat(writes)))
            _detach_from_out(writes)
        for target, source in writes:
            target[:] = source
        return batch

    def unstack(self, batch: Any, n: int | None = None, copy: bool = False) -> Iterator[T]:
        """Check the form of the whole batch, and iterate over its elements."""
        columns = (batch,) if self._is_one_column else self._batches.split(batch)
        n = self._length_of(columns) if n is None else n
        if self._is_one_column:
            return self._unstacks[0](batch, n, copy)
        by_leaf = self._batches.each(self._unstacks, columns, repeat(n), repeat(copy))
        rows = zip(*by_leaf, strict=True) if by_leaf else repeat((), n)
        if self._is_flat_tuple:  # Its rows are its elements.
            return rows  # type: ignore[return-value]
        return iter(located(range(n), map(self._elements.join, rows)))


def _detach_from_out(writes: Writes) -> None:
    """Copy rows that may be views of an array in `out`, before one leaf overwrites another."""
    for position, (target, rows) in enumerate(writes):
        # Rows that were stacked into one array, or that go into a list, are copies already.
        if type(rows) is not np.ndarray and type(target) is not list:
            arrays = [other for other, _ in writes if type(other) is not list]
            if any(np.may_share_memory(row, array) for array in arrays for row in rows):
                writes[position] = target, np.array(rows)


@planned
def batching_of(space: Space[T]) -> Batching[T]:
    """Return the space's batching."""
    return Batching(space)


def stack(space: Space[T], elements: Sequence[T]) -> Any:
    """Make a batch of elements."""
    return batching_of(space).stack(elements)


def unstack(space: Space[T], batch: Any, n: int | None = None) -> Iterator[T]:
    """Check the form of the whole batch, and iterate over its elements, which may be views of it.

    Give the number of rows, `n`, if the space may have no leaves to read it from.
    """
    return batching_of(space).unstack(batch, n)


def batch_length(space: Space[Any], batch: Any) -> int:
    """Return the number of rows that a batch seems to have."""
    return batching_of(space).length(batch)


def with_batching_advice(error: ElementError, space: Space[Any], batch: Any) -> FehuError:
    """Name `concatenate` in the refusal of a batch, if that is a list of elements."""
    if not isinstance(batch, list | tuple) or not all(map(space.contains, batch)):
        return error
    return error.explained("; to make a batch of elements, call fh.concatenate(space, elements)")


def batched(space: Space[Any], n: int) -> Space[Any]:
    """Return the shared space of batches of `n`. Do not seed it or hand it to a user."""
    return batching_of(space).space(n)


def validate_batch(space: Space[Any], batch: Any, n: int, policy: Policy) -> Any:
    """Return a batch of `n` members in its declared type, or raise."""
    batch = batching_of(space).space(n)._validate(batch, policy)
    if space._is_partial and policy.bounds != "ignore":
        unstack(space, batch, n)  # This builds each row's element, which its class may refuse.
    return batch


@planned
def needs_row_by_row_draws(space: Space[Any]) -> bool:
    """Say whether the spec alone would draw rows that the space refuses, or integers near 2**63."""
    leaves = columns_of(space).spaces
    return space._is_partial or any(isinstance(x, Int) and x._lacks_a_bound for x in leaves)


def sample_batch(space: Space[Any], rng: Generator, n: int) -> Any:
    """Draw a batch of `n` members."""
    if space._is_partial:
        return stack(space, space._sample_many(rng, n))
    return batched(space, n)._sample(rng)
