"""Hypothesis strategies: the members of a space, and specs of every kind."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar, assert_never, get_args

import numpy as np

from fehu_py import spec as kinds
from fehu_py._core.arguments import DTYPES, int_argument
from fehu_py._core.errors import ElementError
from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import INT_RANGES, Array, DType, Shape
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    is_builtin,
    space_argument,
)
from fehu_py.spaces.compiler import from_builtin
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import stack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec import Spec
from fehu_py.spec.composites import LeafSpec, has_leaves
from fehu_py.spec.leaves import DEFAULT_CHARSET, FORMAT_NAMES

with needs_extra("hypothesis"):
    from hypothesis import strategies as st

T = TypeVar("T")

# Hypothesis gives up on an example of many choices. Anything longer is built from this many.
_MOST_DRAWN = 16
# A longest Text or Sequence past this is too slow to be worth reaching.
_LONGEST_REACHED = 1000

_SEEDS = st.integers(0, 2**32 - 1)
_ANY_CHARACTER = st.characters(exclude_categories=["Cs"])  # That is, no lone surrogate.
_ANY_TEXT, _FINITE = st.text(_ANY_CHARACTER), st.floats(allow_nan=False, allow_infinity=False)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | _FINITE | _ANY_TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_ANY_TEXT, inner),
    max_leaves=6,
)


def elements(space: Space[T]) -> st.SearchStrategy[T]:
    """Generate members of `space` in their declared type, bounds and infinities among them.

    They shrink toward zero, toward the first option, and toward the fewest parts.

    Args:
        space: Any space.

    >>> from hypothesis import find
    >>> from fehu_py import Discrete, Sequence
    >>> find(elements(Sequence(Discrete(100))), lambda items: max(items, default=0) > 41)
    (42,)
    """
    builtins = _builtin_elements(builtin_of(space_argument("space", space)))
    return builtins if is_builtin(space) else _converted(space, builtins)


@st.composite
def _converted(draw: st.DrawFn, space: Space[T], builtins: st.SearchStrategy[Any]) -> T:
    try:
        return from_builtin(space)(draw(builtins))
    except ElementError:
        # Filtering would starve on a space that accepts little of its base.
        return draw(_samples(space))


def _samples(space: Space[T]) -> st.SearchStrategy[T]:
    return _SEEDS.map(lambda seed: space.sample(rng=make_rng(seed)))


def _builtin_elements(space: Space[Any]) -> st.SearchStrategy[Any]:
    match kind := underlying(space):
        case Numbers() if kind.python_type:
            return _numbers(kind.dtype, kind.lows.item(), kind.highs.item()).map(kind.python_type)
        case Numbers():
            return _small_arrays(kind) if kind.lows.size <= _MOST_DRAWN else _large_arrays(kind)
        case Text() if kind.format:
            edges = [kind.unpack(edge).unwrap() for edge in kind.boundary_values()]
            return st.sampled_from(edges) | _samples(kind)
        case Json():
            return _JSON
        case Map():
            return _maps(kind)
        case Text():
            characters = st.sampled_from(kind.charset) if kind.charset else _ANY_CHARACTER
            return _runs(characters, kind.min_length, kind.max_length).map("".join)
        case Product():
            return st.tuples(*map(_builtin_elements, kind.parts)).map(kind.join)
        case Sum():
            branches = enumerate(map(_builtin_elements, kind.branches))
            return st.one_of([items.map(partial(kind.wrap, index)) for index, items in branches])
        case SequenceSpace():
            runs = _runs(_builtin_elements(kind.base), kind.min_length, kind.max_length)
            return runs.map(kind.element_of)
        case Graph():
            return _graphs(kind)
        case _:
            assert_never(kind)


def _numbers(dtype: DType, low: Any, high: Any) -> st.SearchStrategy[Any]:
    if dtype.kind == "f":
        width: Any = 8 * dtype.itemsize
        return st.floats(low, high, width=width) | st.sampled_from([low, high])
    # Draws past a bound land on it. Unlike a bound picked from a list, they shrink like any number.
    low, high = int(low), int(high)
    margin = (high - low) // 2
    return st.integers(low - margin, high + margin).map(lambda number: min(max(number, low), high))


def _array(numbers: Sequence[Any], dtype: DType, shape: Shape) -> Array:
    return np.array(numbers, dtype).reshape(shape)


def _small_arrays(space: Numbers) -> st.SearchStrategy[Array]:
    lows, highs = space.lows.ravel().tolist(), space.highs.ravel().tolist()
    items = st.tuples(*map(partial(_numbers, space.dtype), lows, highs))
    # The items are drawn even where a corner replaces them: Hypothesis shrinks toward fewer draws.
    corners = st.none() | st.sampled_from([lows, highs])
    numbers = st.builds(lambda corner, drawn: corner or drawn, corners, items)
    return numbers.map(partial(_array, dtype=space.dtype, shape=space.array_shape))


@st.composite
def _large_arrays(draw: st.DrawFn, space: Numbers) -> Array:
    """Draw a background, and then a few items one by one."""
    background = draw(st.sampled_from(["zero", "low", "high", "noise"]))
    array: Array
    if background == "zero":
        array = space.clip(np.zeros(space.array_shape, space.dtype))
    elif background == "noise":
        array = space.sample(rng=make_rng(draw(_SEEDS)))
    else:
        array = (space.lows if background == "low" else space.highs).copy()
    for i in draw(st.lists(st.integers(0, array.size - 1), max_size=_MOST_DRAWN)):
        array.flat[i] = draw(_numbers(space.dtype, space.lows.item(i), space.highs.item(i)))
    return array


def _runs(
    items: st.SearchStrategy[T], shortest: int, longest: int | None
) -> st.SearchStrategy[list[T]]:
    """Generate lists of an allowed length. A long one repeats its first items."""
    if longest is not None and longest <= _MOST_DRAWN:
        return st.lists(items, min_size=shortest, max_size=longest)
    lengths = st.just(shortest)
    if longest is not None and longest <= _LONGEST_REACHED:
        lengths |= st.integers(shortest, longest) | st.just(longest)
    patterns = st.lists(items, min_size=min(shortest, _MOST_DRAWN), max_size=_MOST_DRAWN)
    return st.builds(_repeated, patterns, lengths)


def _repeated(pattern: list[T], length: int) -> list[T]:
    return list(itertools.islice(itertools.cycle(pattern), max(length, len(pattern))))


@st.composite
def _maps(draw: st.DrawFn, space: Map) -> dict[Any, Any]:
    entries = st.tuples(_builtin_elements(space.key), _builtin_elements(space.value))
    drawn = dict(draw(_runs(entries, space.min_length, space.max_length)))
    # Keys that came twice may have made it too short.
    return drawn if len(drawn) >= space.min_length else draw(_samples(space))


@st.composite
def _graphs(draw: st.DrawFn, space: Graph) -> GraphInstance:
    rows = draw(st.lists(_builtin_elements(space.node_space), max_size=4))
    nodes = stack(space.node_space, rows)
    if rows and space.edge_space is not None:
        ends = st.integers(0, len(rows) - 1)
        linked = st.tuples(st.tuples(ends, ends), _builtin_elements(space.edge_space))
        if pairs := draw(st.lists(linked, max_size=4)):
            links, edges = zip(*pairs, strict=True)
            batch = stack(space.edge_space, edges)
            return GraphInstance(nodes, batch, np.array(links, np.int32))
    return GraphInstance(nodes, None, None)


def specs(*, max_depth: int = 3) -> st.SearchStrategy[Spec]:
    """Generate specs of every kind, dtype and nesting, with bounds out to each dtype's limits.

    Their elements are small. They shrink toward the fewest parts.

    Args:
        max_depth: How many composites may enclose a leaf, up to 8. With 0 it gives leaves.

    >>> from hypothesis import find
    >>> find(specs(max_depth=0), lambda spec: spec.kind == "Discrete")
    DiscreteSpec(1)
    """
    return _specs(int_argument("max_depth", max_depth, 0, 8), True)


_ALL_DTYPES = st.sampled_from([DTYPES["float32"], *DTYPES.values()])
_INTEGER_DTYPES = st.sampled_from([DTYPES["int64"], *(d for d in INT_RANGES if d.kind != "b")])
_SCALAR_DTYPES = (
    st.sampled_from([DTYPES[name] for name in ("float64", "int64", "bool")]) | _ALL_DTYPES
)
_SIZES = st.sampled_from([1, 2, 3, 1, 2, 3, 0])
_SHAPES = st.lists(_SIZES, max_size=3).map(tuple) | st.sampled_from([(2,), (5,), (17,), (6, 6)])
_NAMES = st.text("abc", min_size=1, max_size=2) | st.text(max_size=3)
_KEYS: list[Spec] = [
    *(
        kinds.TextSpec(None, 0, None),
        kinds.TextSpec(2, 0, "ab"),
        kinds.TextSpec(None, 0, None, "date"),
    ),
    *(kinds.ScalarSpec(dtype=np.int64), kinds.ScalarSpec(0, 2, np.uint8)),
]
_CHARSETS = st.sampled_from([DEFAULT_CHARSET, None]) | st.text(
    'ab \0\n"é€\U0001f600', min_size=1, max_size=5
)


@st.composite
def _specs(draw: st.DrawFn, depth: int, may_hold_graph: bool) -> Spec:
    # A sample of a Graph has up to a hundred parts, so Graphs of Graphs are slow.
    allowed = [kind for kind in get_args(Spec) if may_hold_graph or kind is not kinds.GraphSpec]
    kind: type[Spec] = draw(st.sampled_from(allowed if depth else get_args(LeafSpec)))
    children = _specs(depth - 1, may_hold_graph and kind is not kinds.GraphSpec)
    match kind:
        case kinds.DiscreteSpec:
            return draw(_discrete_specs())
        case kinds.BoxSpec:
            dtype, shape = draw(_ALL_DTYPES), draw(_SHAPES)
            return kinds.BoxSpec(*draw(_bounds(dtype, shape)), shape, dtype)
        case kinds.MultiBinarySpec:
            return kinds.MultiBinarySpec(draw(_SHAPES.filter(lambda shape: shape[-1:] != (0,))))
        case kinds.MultiDiscreteSpec:
            return draw(_multi_discrete_specs())
        case kinds.ScalarSpec:
            dtype = draw(_SCALAR_DTYPES)
            low, high = (None, None) if dtype.kind == "b" else draw(_ranges(dtype))
            return kinds.ScalarSpec(low, high, dtype)
        case kinds.JsonSpec:
            return kinds.JsonSpec()
        case kinds.TextSpec:
            if draw(st.integers(0, 3)) == 3:
                return kinds.TextSpec(None, 0, None, draw(st.sampled_from(FORMAT_NAMES)))
            shortest, spare = draw(st.integers(0, 3)), draw(st.sampled_from([*range(6), None]))
            longest = None if spare is None else shortest + spare
            return kinds.TextSpec(longest, shortest, draw(_CHARSETS))
        case kinds.TupleSpec:
            return kinds.TupleSpec(draw(st.lists(children, max_size=3)))
        case kinds.DictSpec:
            return kinds.DictSpec(draw(st.dictionaries(_NAMES, children, max_size=3)))
        case kinds.SequenceSpec:
            base, shortest = draw(children), draw(st.integers(0, 2))
            longest = draw(st.none() | st.integers(shortest, 3) | st.just(3))
            is_stacked = has_leaves(base) and draw(st.booleans())
            return kinds.SequenceSpec(base, shortest, longest, is_stacked)
        case kinds.OneOfSpec:
            branches = draw(st.lists(children, min_size=1, max_size=3))
            return kinds.OneOfSpec(branches, draw(_labels(len(branches))))
        case kinds.OptionalSpec:
            base = draw(children)
            is_refused = isinstance(base, kinds.OptionalSpec | kinds.OmittableSpec | kinds.JsonSpec)
            return base if is_refused else kinds.OptionalSpec(base)
        case kinds.OmittableSpec:
            base = draw(children)
            return base if isinstance(base, kinds.OmittableSpec) else kinds.OmittableSpec(base)
        case kinds.MapSpec:
            key = draw(st.sampled_from(_KEYS) | _discrete_specs())
            longest = draw(st.none() | st.integers(1, 3))
            return kinds.MapSpec(key, draw(children), draw(st.integers(0, 1)), longest)
        case kinds.GraphSpec:
            rows = children.filter(has_leaves)
            return kinds.GraphSpec(draw(rows), draw(st.none() | rows))
        case _:
            assert_never(kind)


@st.composite
def _ranges(draw: st.DrawFn, dtype: DType) -> tuple[Any, Any]:
    """Draw a low and a high bound: mostly a few steps apart, but also the dtype's whole range."""
    if dtype.kind == "f":
        ends = st.integers(-3, 3).map(float) | _numbers(dtype, -math.inf, math.inf)
        low, high = sorted([draw(ends), draw(ends)])
        return (-low, high) if low == math.inf else (low, -high if high == -math.inf else high)
    lowest, highest = INT_RANGES[dtype]
    low = draw(st.integers(max(lowest, -2), min(highest, 2)) | _numbers(dtype, lowest, highest))
    near = st.integers(low, min(low + 4, highest))
    return low, draw(near if draw(st.integers(0, 3)) < 3 else _numbers(dtype, low, highest))


@st.composite
def _bounds(draw: st.DrawFn, dtype: DType, shape: Shape) -> tuple[Array, Array]:
    """Draw one range for all items, or a few that take turns."""
    ranges = np.array(draw(st.lists(_ranges(dtype), min_size=1, max_size=3)), dtype)
    return np.resize(ranges[:, 0], shape), np.resize(ranges[:, 1], shape)


@st.composite
def _discrete_specs(draw: st.DrawFn) -> Spec:
    dtype = draw(_INTEGER_DTYPES)
    low, high = draw(_ranges(dtype))
    n = min(high - low + 1, 2**64 - 1)
    return kinds.DiscreteSpec(n, low, dtype, draw(_labels(n)))


def _labels(n: int) -> st.SearchStrategy[list[str] | None]:
    return (
        st.none() | st.lists(_NAMES, min_size=n, max_size=n, unique=True) if n <= 5 else st.none()
    )


@st.composite
def _multi_discrete_specs(draw: st.DrawFn) -> Spec:
    dtype, shape = draw(_INTEGER_DTYPES), draw(_SHAPES)
    low, high = draw(_bounds(dtype, shape))
    pairs = zip(low.ravel().tolist(), high.ravel().tolist(), strict=True)
    sizes = [min(last - first + 1, 2**64 - 1) for first, last in pairs]
    return kinds.MultiDiscreteSpec(_array(sizes, DTYPES["uint64"], shape), low, dtype)
