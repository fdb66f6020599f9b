"""Batches: many elements of one space, as arrays with a leading axis.

Every call here takes the single space. A batch holds the built-in's elements: a batch of records
is a dict, and a batch of a Choice holds indices.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain, repeat
from typing import Any, TypeAlias, TypeVar, assert_never

import attrs
import numpy as np

from fehu_py._core.arguments import MAX_ITEMS, Integer, int_argument
from fehu_py._core.errors import ArgumentTypeError, ElementError, describe
from fehu_py._core.numbers import Array
from fehu_py._core.rng import side_rng
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    is_builtin,
    planned,
    set_stream,
    space_argument,
    stream_of,
)
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import from_spec, underlying
from fehu_py.spaces.leaves import columns_of, leaves_of
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import (
    batched,
    batching_of,
    needs_row_by_row_draws,
    unstack,
    with_batching_advice,
)
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text

T = TypeVar("T")


def batch_space(space: Space[Any], n: Integer = 1) -> Space[Any]:
    """Return the space of batches of `n`. Its `sample` and `contains` are the batched operations.

    Arrays gain an axis, a Discrete becomes a MultiDiscrete, a scalar becomes a Box, Tuple and Dict
    recurse, and the rest become a Tuple of `n`. If `space` leaves out some elements of its spec, or
    has an Int that lacks a bound, `sample` draws each row from `space`.

    Args:
        space: The space of one row. If it was seeded, the result gets a stream that follows from
            its present state, and that draws other numbers.
        n: The number of rows.

    >>> from fehu_py import Box, Dict, Discrete
    >>> batch_space(Dict(move=Discrete(4), aim=Box(0, 1, (2,))), 3)
    Dict([('move', MultiDiscrete([4, 4, 4])), ('aim', Box(0.0, 1.0, (3, 2)))])
    """
    batches = from_spec(batched(space_argument("space", space), _count(n)).spec)
    if (stream := stream_of(space)) is not None:
        set_stream(batches, side_rng(int(deepcopy(stream).integers(2**63)), ()))
    if needs_row_by_row_draws(space):
        vars(batches)["_sample"] = _RowSampler(space, _count(n))  # Its class stays the plain kind.
    return batches


@attrs.frozen
class _RowSampler:
    """Draws a batch as the single space draws its rows."""

    space: Space[Any]
    n: int

    def __call__(self, rng: np.random.Generator) -> Any:
        return concatenate(self.space, [self.space.sample(rng=rng) for _ in range(self.n)])

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles hold only public names, so that private ones can change. This one loads as
        # `batch_space(space, n)._sample`.
        return getattr, (_BatchSpaceRecipe(self.space, self.n), "_sample")


class _BatchSpaceRecipe(_RowSampler):
    """Pickles as the call `batch_space(space, n)`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return batch_space, (self.space, self.n)


def concatenate(space: Space[T], elements: Iterable[T], out: Any = None) -> Any:
    """Stack elements into a batch, and return it.

    Raises `ElementError` on a wrong shape or a number that the dtype would change, and then
    leaves `out` as it was. Bounds are not checked.

    Args:
        space: The space of one element.
        elements: The rows.
        out: What `create_empty_array` gave. It is filled, and the batch shares its arrays.

    >>> from fehu_py import Dict, Discrete
    >>> concatenate(Dict(move=Discrete(4)), [{"move": 1}, {"move": 3}])
    {'move': array([1, 3])}
    """
    if type(elements) is not list:
        if not isinstance(elements, Iterable):
            raise ArgumentTypeError(f"elements must be iterable, got {describe(elements)}")
        elements = list(elements)
    return batching_of(space_argument("space", space)).stack(elements, out)


def iterate(space: Space[T], batch: Any, *, copy: bool = True) -> Iterator[T]:
    """Invert `concatenate`. The whole batch is checked and copied at once.

    So the rows outlive the next use of the batch's arrays. Bounds are not checked. A space with no
    leaves, such as an empty Dict, is refused, since its batch has no length.

    Args:
        space: The space of one row.
        batch: The rows, laid out as by `concatenate`.
        copy: False lets the rows be views of `batch`, which is faster for images.

    >>> from fehu_py import Dict, Discrete
    >>> list(iterate(Dict(move=Discrete(4)), {"move": [1, 3]}))
    [{'move': 1}, {'move': 3}]
    """
    try:
        return _unstacker(space_argument("space", space))(batch, None, copy)
    except ElementError as error:
        # Gymnasium's `iterate` takes the batched space, whose member the batch then is.
        if space.contains(batch):
            raise error.explained("; iterate takes the single space, not the batched one") from None
        raise with_batching_advice(error, space, batch) from None


@planned
def _unstacker(space: Space[T]) -> Callable[[Any, int | None, bool], Iterator[T]]:
    """Return `Batching.unstack`, or for a space of plain numbers a way that is a third faster."""
    kind, unstack_any = underlying(space), batching_of(space).unstack
    if not isinstance(kind, Numbers) or not is_builtin(space):
        return unstack_any
    dtype, shape, are_numbers = kind.dtype, kind.array_shape, kind.python_type is not None

    def unstack_array(batch: Any, n: int | None, copy: bool) -> Iterator[Any]:
        if type(batch) is np.ndarray and batch.dtype is dtype and batch.shape[1:] == shape:
            if shape:
                return iter(batch.copy() if copy else batch)
            if are_numbers and batch.ndim:
                numbers: list[Any] = batch.tolist()
                return iter(numbers)
        return unstack_any(batch, n, copy)

    return unstack_array


def create_empty_array(space: Space[Any], n: Integer = 1) -> Any:
    """Return a batch to pass as `out`: zeros, and lists of empty elements where sizes vary.

    An empty OneOf is its branch 0, and an empty Graph or stacked Sequence has no rows.

    Args:
        space: The space of one row.
        n: The number of rows.

    >>> from fehu_py import Discrete, Text, Tuple
    >>> create_empty_array(Tuple(Discrete(4), Text()), 2)
    (array([0, 0]), ['', ''])
    """
    return _blank_maker(space_argument("space", space))(_count(n))


def _count(n: Integer) -> int:
    return n if type(n) is int and 0 <= n <= MAX_ITEMS else int_argument("n", n, 0, MAX_ITEMS)


@planned
def _blank_maker(space: Space[Any], column: type[Any] = list) -> Callable[[int], Any]:
    """Return what makes a blank batch of `n` rows. A leaf that is no array becomes a `column`."""
    match kind := underlying(builtin_of(space)):
        case Numbers():
            shape, dtype = kind.array_shape, kind.dtype
            return lambda n: np.zeros((n, *shape), dtype)
        case Text():
            text = (kind.charset or " ")[0] * kind.min_length
            return lambda n: column([text]) * n
        case Product():
            join, makers = kind.join, [_blank_maker(part, column) for part in kind.parts]
            return lambda n: join([make(n) for make in makers])
        case Sum():
            element: Any = kind.wrap(0, _blank_element(kind.branches[0]))
        case SequenceSpace():
            element = _blank_maker(kind.base, tuple)(0) if kind.stack else ()
        case Map() | Json():
            element = {}
        case Graph():
            element = GraphInstance(_blank_maker(kind.node_space, tuple)(0))
        case _:
            assert_never(kind)
    return lambda n: column([deepcopy(element) for _ in range(n)])


def _blank_element(builtin: Space[Any]) -> Any:
    leaves = leaves_of(builtin)
    return leaves.join([next(unstack(leaf, _blank_maker(leaf)(1))) for leaf in leaves.spaces])


# Picking, replacing and joining the rows of batches on the host. Nothing is checked.


# One leaf of a batch: an array with a leading axis, or else a tuple of elements.
Column: TypeAlias = Array | tuple[Any, ...]
# The positions of some rows.
Rows: TypeAlias = Sequence[int] | Array


def picked(column: Column, rows: Rows) -> Column:
    """Return a new column of these rows."""
    if isinstance(column, np.ndarray):
        return column.take(rows, 0)
    return tuple([column[row] for row in rows])


def picked_rows(space: Space[Any], batch: Any, rows: Rows) -> Any:
    """Return a new batch of these rows."""
    return columns_of(space).map_columns(repeat(lambda column: picked(column, rows)), batch)


def with_rows(space: Space[Any], batch: Any, rows: Rows, others: Any) -> Any:
    """Return a copy of a batch in which `rows` hold the rows of the batch `others`."""

    def replaced(column: Column, items: Column) -> Column:
        if isinstance(column, np.ndarray):
            column = column.copy()
            column[rows] = items
            return column
        by_row = dict(zip(rows, items, strict=True))
        return tuple([by_row.get(row, item) for row, item in enumerate(column)])

    return columns_of(space).map_columns(repeat(replaced), batch, others)


def joined(*columns: Column) -> Column:
    """Concatenate one or more columns into a new one."""
    is_tuple = type(columns[0]) is tuple
    return tuple(chain.from_iterable(columns)) if is_tuple else np.concatenate(columns)


def joined_batches(space: Space[Any], batches: Sequence[Any]) -> Any:
    """Concatenate one or more batches."""
    return columns_of(space).map_columns(repeat(joined), *batches)
