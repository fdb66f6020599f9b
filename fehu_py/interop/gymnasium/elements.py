"""Elements and batches as Gymnasium's spaces sample them, and back.

The conversions are planned once for a pair of spaces. Where both libraries spell a part alike the
plan is `unchanged`, so that a plain Box or Dict costs nothing on the way in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import starmap
from operator import call
from typing import Any, NamedTuple, assert_never

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from fehu_py._core.errors import ElementError, call_at, describe, each_item, located, under
from fehu_py._core.numbers import CAST, FIT, INT_RANGES, PASS, shape_of, to_array
from fehu_py.interop.gymnasium.specs import is_custom, paired_parts
from fehu_py.spaces.base import Space, builtin_of, is_builtin, validate
from fehu_py.spaces.compiler import Convert, from_builtin, to_builtin, unchanged
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text

# Gymnasium sees an Optional as a OneOf, whose first branch has one member that stands for None.
# It sees an Omittable likewise, since its Dict has every key.
_NONE, _BRANCH = Discrete(1), Discrete(2)

_MOST_READY_MADE_INTEGERS = 256


class Converter(NamedTuple):
    """The conversions between the elements of one of our spaces and of a Gymnasium space.

    What goes to Gymnasium must be a member. What comes from it is not checked against the bounds,
    so a guard must validate it next. Each raises `ElementError` on what it cannot convert.
    """

    to_gymnasium: Convert
    from_gymnasium: Convert
    batch_to_gymnasium: Convert
    batch_from_gymnasium: Convert


def converter(ours: Space[Any], theirs: spaces.Space[Any]) -> Converter:
    """Plan the conversions. `theirs` is a space that `ours` was built as, or may stand in for."""
    return Converter(*_element_pair(ours, theirs), *_batch_pair(ours, theirs))


def converters(ours: object, theirs: object, prefix: str = "") -> Iterable[Converter]:
    """Plan the conversions of two environments' observations, and then those of their actions.

    `prefix` goes before the names of their spaces: "single_" for vector environments.
    """
    names = f"{prefix}observation_space", f"{prefix}action_space"
    return [converter(getattr(ours, name), getattr(theirs, name)) for name in names]


class _Pair(NamedTuple):
    """The conversion to Gymnasium's form, and the one back."""

    outward: Convert = unchanged
    inward: Convert = unchanged


_UNCHANGED = _Pair()


def _element_pair(ours: Space[Any], theirs: spaces.Space[Any]) -> _Pair:
    """Plan for the space's own elements, which may be typed."""
    if is_custom(theirs):
        return _UNCHANGED
    outward, inward = pair = _builtin_pair(ours, theirs)
    if is_builtin(ours):
        return pair
    # A user's `_to_base` may give a list where the base holds an array, so both ways validate.
    untyped, typed = to_builtin(ours, PASS), from_builtin(ours, PASS)
    return _Pair(lambda x: outward(untyped(x)), lambda x: typed(inward(x)))


def _builtin_pair(ours: Space[Any], theirs: spaces.Space[Any]) -> _Pair:
    """Plan for the built-in elements of `ours`."""
    if is_custom(theirs):  # Its elements are its stand-in's own, and not the built-in ones.
        return _UNCHANGED if is_builtin(ours) else _Pair(from_builtin(ours), to_builtin(ours))
    space, parts = underlying(builtin_of(ours)), paired_parts(underlying(ours), theirs).values()
    match space:
        case Numbers() if isinstance(theirs, spaces.Discrete):
            return _Pair(_numpy_integer(space, theirs))
        case Numbers() if space.python_type is not None:
            return _scalar_pair(space.dtype, np.dtype(theirs.dtype))
        case Numbers():
            return _array_pair(space.dtype, np.dtype(theirs.dtype))
        case Text() | Json() | Map():
            return _UNCHANGED
        case Product():
            return _composite(partial(_by_part, space), starmap(_builtin_pair, parts))
        case Sum() if space.is_optional:
            return _optional_pair(space.nothing, *starmap(_builtin_pair, parts))
        case Sum():
            return _composite(partial(_by_branch, space), starmap(_builtin_pair, parts))
        case SequenceSpace():
            ((item, their_item),) = parts
            if space.stack:
                return _batch_pair(item, their_item)
            return _rows_pair(_builtin_pair(item, their_item))
        case Graph():
            return _composite(_by_graph_part, starmap(_batch_pair, parts))
        case _:
            assert_never(space)


def _batch_pair(ours: Space[Any], theirs: spaces.Space[Any]) -> _Pair:
    """Plan for batches. In both libraries numbers gain an axis, and the rest are tuples of rows."""
    if is_custom(theirs):
        return _Pair(partial(_custom_batch, ours, theirs), lambda batch: stack(ours, list(batch)))
    space = underlying(builtin_of(ours))
    if isinstance(space, Numbers):
        plan = _array_pair if space.array_shape == theirs.shape else _scalar_column_pair
        return plan(space.dtype, np.dtype(theirs.dtype))
    if isinstance(space, Product):
        parts = paired_parts(underlying(ours), theirs).values()
        return _composite(partial(_by_part, space), starmap(_batch_pair, parts))
    return _rows_pair(_builtin_pair(ours, theirs))


def _custom_batch(ours: Space[Any], theirs: spaces.Space[Any], batch: Any) -> Any:
    rows = list(unstack(ours, batch))
    out: Any = create_empty_array(theirs, len(rows))
    return concatenate(theirs, rows, out)


def _numpy_integer(space: Numbers, theirs: spaces.Discrete[Any]) -> Convert:
    dtype = np.dtype(theirs.dtype)
    (least, most), low, high = INT_RANGES[dtype], int(space.lows), int(space.highs)
    if low < least or high > most:
        return lambda x: to_array(x, dtype, (), CAST)[()]
    if high - low < _MOST_READY_MADE_INTEGERS:  # A lookup costs a fifth of making one.
        return {number: dtype.type(number) for number in range(low, high + 1)}.__getitem__
    return dtype.type


def _scalar_pair(ours: np.dtype[Any], theirs: np.dtype[Any]) -> _Pair:
    """Plan for a Python number, which Gymnasium holds in an array of one."""
    return _Pair(
        lambda x: to_array(x, theirs, (), CAST).reshape(1),
        lambda x: to_array(x, ours, (1,), CAST).item(),
    )


def _scalar_column_pair(ours: np.dtype[Any], theirs: np.dtype[Any]) -> _Pair:
    """Plan for a batch of Python numbers, which has the shape `(n, 1)` in Gymnasium."""
    return _Pair(
        lambda x: to_array(x, theirs, x.shape, CAST)[:, np.newaxis],
        lambda x: to_array(x, ours, (*shape_of(x)[:1], 1), CAST)[:, 0],
    )


def _array_pair(ours: np.dtype[Any], theirs: np.dtype[Any]) -> _Pair:
    """Plan for an array. It takes their dtype, since their spaces refuse one that is too wide."""
    return _UNCHANGED if theirs == ours else _Pair(lambda x: to_array(x, theirs, x.shape, CAST))


def _composite(combine: Callable[[list[Convert]], Convert], parts: Iterable[_Pair]) -> _Pair:
    """Plan for a composite. In each direction, `combine` makes its conversion from its parts'."""
    pairs = list(parts)
    outward, inward = [pair.outward for pair in pairs], [pair.inward for pair in pairs]
    return _Pair(combine(outward), combine(inward))


def _by_part(space: Product, converts: list[Convert]) -> Convert:
    """Return the conversion of a product that puts each part through its own."""
    if all(convert is unchanged for convert in converts):
        return unchanged
    return lambda x: space.join(located(space.part_keys, map(call, converts, space.split(x))))


def _by_branch(space: Sum, converts: list[Convert]) -> Convert:
    """Return the conversion of a OneOf that puts the item through its branch's own."""

    def convert(x: Any) -> Any:
        index, item = space.choose(x, FIT)
        return index, call_at(space.branch_paths[index], converts[index], item)

    return unchanged if all(each is unchanged for each in converts) else convert


def _optional_pair(nothing: object, base: _Pair) -> _Pair:
    def inward(x: Any) -> Any:
        index, item = sized_tuple(x, 2)
        if validate(_BRANCH, index, CAST):
            return base.inward(item)
        validate(_NONE, item, CAST)
        return nothing

    return _Pair(lambda x: (0, np.int64(0)) if x is nothing else (1, base.outward(x)), inward)


def _rows_pair(pair: _Pair) -> _Pair:
    return _Pair(*[each if each is unchanged else partial(_each_row, each) for each in pair])


def _each_row(convert: Convert, rows: Any) -> tuple[Any, ...]:
    if not isinstance(rows, tuple | list):
        raise ElementError(f"expected a tuple of elements, got {describe(rows)}")
    return tuple(each_item(convert, rows))


def _by_graph_part(converts: list[Convert]) -> Convert:
    """Return a Graph's conversion, from that of its nodes and, if it has any, that of its edges."""
    convert_nodes = converts[0]
    convert_edges = converts[1] if len(converts) > 1 else unchanged

    def convert(x: Any) -> Any:
        nodes, edges, links = sized_tuple(x, 3)
        with under("nodes"):
            nodes = convert_nodes(nodes)
        with under("edges"):
            edges = None if edges is None else convert_edges(edges)
        return spaces.GraphInstance(nodes, edges, links)  # Our guards read it as a tuple.

    return convert
