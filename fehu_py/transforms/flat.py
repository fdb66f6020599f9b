"""Flat vectors, for networks: Gymnasium's layout and dtype, with every step checked."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, compress, count, repeat
from typing import Any, TypeAlias, TypeVar, assert_never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py._core.arguments import DTYPES, MAX_ITEMS, bool_argument, dtype_argument
from fehu_py._core.errors import (
    ElementError,
    FehuError,
    Path,
    UnsupportedSpaceError,
    describe,
    format_path,
    located,
    under,
)
from fehu_py._core.numbers import CAST, FIT, Array, DType, Shape, foreign_array, shape_of, to_array
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    is_builtin,
    plain_validator,
    planned,
    space_argument,
)
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler import from_builtin, to_builtin
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import Structure, from_spec, underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import batch_length, stack, with_batching_advice
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec import Spec
from fehu_py.transforms.flat_leaves import (
    ArrayLayout,
    DiscreteLayout,
    FlatLayout,
    MultiDiscreteLayout,
    ScalarLayout,
    TextLayout,
    require_codes_fit,
    rounded_flags,
    widened_for,
)
from fehu_py.transforms.padding import pad_space, padded_sources

T = TypeVar("T")

_ndarray = np.ndarray
_FLOAT64 = DTYPES["float64"]

_Conversion: TypeAlias = Callable[[Any], Any] | None
# The layout, the vector's dtype, and `to_builtin` and `from_builtin` unless the space is built
# in. A named tuple would be slower to unpack.
_Plan: TypeAlias = tuple[FlatLayout, DType, _Conversion, _Conversion]


def flatdim(space: Space[Any]) -> int:
    """Return the length of the flat vector.

    Like every call here, it raises `UnsupportedSpaceError` on a Graph, a Map, Json, formatted text,
    and a Sequence or a Text with no `max_length`.

    Args:
        space: The space of the elements.

    >>> from fehu_py import Discrete, Float, Tuple
    >>> flatdim(Tuple(Discrete(3), Float()))
    4
    """
    return _layout_of(space_argument("space", space)).size


def flatten(space: Space[T], x: T, *, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Encode an element as a new vector. Categories become one-hot blocks.

    A record's fields lie in sorted order, and will stay so, since trained policies rely on it.
    `flat_names` says what each number is.

    Raises `ElementError` on a wrong shape or length, an unknown category or character, or a number
    that would change. Floats round only to a `dtype` that you ask for: to round a float64 for a
    float32 Box, call `space.check(x, cast=True)` first. Box bounds are not checked.

    Args:
        space: The space of `x`. Its vector may hold up to 2**31 numbers.
        x: The element.
        dtype: The vector's dtype. By default it is NumPy's promotion of the leaves' dtypes, widened
            if a length or a branch's index needs it. A space with no leaves gives float32.

    >>> from fehu_py import Box, Discrete, Tuple
    >>> flatten(Tuple(Discrete(3), Box(0, 1, (1,))), (1, np.array([0.5], np.float32)))
    array([0. , 1. , 0. , 0.5])
    """
    layout, flat_dtype, convert, _ = _plan(space, dtype)
    return layout.encode(x if convert is None else convert(x), flat_dtype)


def unflatten(space: Space[T], flat: ArrayLike, *, argmax: bool = False, copy: bool = True) -> T:
    """Invert `flatten`.

    Raises `ElementError` on a block that is not one-hot, or a number that a Box's dtype would
    change. The padding of a OneOf or a Sequence is not read.

    Args:
        space: The space of the element.
        flat: A vector of `flatdim(space)` numbers.
        argmax: For a network's output: take each block's first largest number, set a flag from 0.5
            up, and round floats to their Box's dtype. A flag is an Optional's first number, a Bool,
            or an item of a MultiBinary or of a Box of bools.
        copy: False lets the element's arrays be views of `flat`, which is faster for an image.

    >>> from fehu_py import Discrete
    >>> unflatten(Discrete(3), [0.1, 0.1, 0.8], argmax=True)
    2
    """
    layout, dtype, _, convert = _plan(space, None)
    if type(flat) is not _ndarray or flat.dtype is not dtype or flat.shape != (layout.size,):
        flat = _read_numbers(flat, (layout.size,), dtype)
    if flat.dtype is _FLOAT64 and layout.prefers_float32:
        flat = _narrowed_if_exact(flat)
    element: T = layout.read(flat.copy() if copy and layout.gives_views else flat, 0, argmax)
    return element if convert is None else convert(element)


def flatten_space(space: Space[Any], *, dtype: DTypeLike | None = None) -> Box[Any]:
    """Return the Box that holds the flat vector of every member.

    Args:
        space: The space of the elements.
        dtype: The vector's dtype, as for `flatten`.

    >>> from fehu_py import Discrete
    >>> flatten_space(Discrete(3), dtype=np.float32)
    Box(0.0, 1.0, (3,))
    """
    layout, flat_dtype, _, _ = _plan(space, dtype)
    plans, key = space._plans, (flatten_space, flat_dtype)
    if key not in plans:  # `@planned` would make a repeated call a tenth slower.
        low, high = np.zeros((2, layout.size), flat_dtype)
        layout.write_bounds(low, high)
        plans[key] = Box(low, high, dtype=flat_dtype).spec
    return from_spec(plans[key])  # type: ignore[return-value]


def flatten_batch(space: Space[Any], batch: Any, *, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Flatten each row of a batch of the single `space`, into a new `(n, flatdim)` matrix.

    Args:
        space: The space of one row.
        batch: The rows, laid out as by `concatenate`.
        dtype: The matrix's dtype, as for `flatten`.

    >>> from fehu_py import Discrete
    >>> flatten_batch(Discrete(3), [2, 0])
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    layout, flat_dtype, _, _ = _plan(space, dtype)
    try:
        return layout.encode_batch(batch, batch_length(space, batch), flat_dtype)
    except ElementError as error:
        raise with_batching_advice(error, space, batch) from None


def unflatten_batch(
    space: Space[Any], flat: ArrayLike, *, argmax: bool = False, copy: bool = True
) -> Any:
    """Invert `flatten_batch`, by the rules of `unflatten`.

    Args:
        space: The space of one row.
        flat: A matrix with one flat vector in each row.
        argmax: As for `unflatten`.
        copy: As for `unflatten`.

    >>> from fehu_py import Discrete
    >>> unflatten_batch(Discrete(3), [[0, 0, 1], [1, 0, 0]])
    array([2, 0])
    """
    layout, dtype, _, _ = _plan(space, None)
    shape = (*(shape_of(flat)[:1] or (1,)), layout.size)
    matrix = _read_numbers(flat, shape, dtype)
    return layout.read_batch(matrix.copy() if copy and layout.gives_views else matrix, 0, argmax)


def flat_offsets(spec: Spec) -> dict[Path, range]:
    """Say where the whole, and each part of its Tuples and Dicts, lies in the flat vector.

    Args:
        spec: The spec of the elements.

    >>> from fehu_py import Dict, Discrete
    >>> flat_offsets(Dict(a=Discrete(2), b=Discrete(3)).spec)
    {(): range(0, 5), ('a',): range(0, 2), ('b',): range(2, 5)}
    """
    return dict(_spans(_layout_of(from_spec(spec)), (), 0))


def _spans(layout: FlatLayout, path: Path, at: int) -> Iterator[tuple[Path, range]]:
    yield path, range(at, at + layout.size)
    if isinstance(layout, _ProductLayout):
        for step, (part, offset) in zip(layout.steps, layout.parts, strict=True):
            yield from _spans(part, (*path, step), at + offset)


def flat_names(space: Space[Any], *, padded: bool = False) -> list[str]:
    """Name each number of the flat vector, in order.

    A name is a path, with `=` before a one-hot block's category. `#` marks a number that is no
    field: `#present` for an Optional, `#given` for an Omittable, `#length`, `#mask`, `#branch`, and
    `#0`, `#1` and so on for the numbers that the branches of a Union share.

    Args:
        space: The space of the elements.
        padded: Names the flat vector of `pad_space(space)`, which is how `FlattenAction` lays
            out its actions.

    >>> from fehu_py import Choice, Dict, Sequence
    >>> space = Dict(lights=Sequence(Choice(["red", "green"]), max_length=1))
    >>> flat_names(space)
    ['lights#length', 'lights[0]=red', 'lights[0]=green']
    >>> flat_names(space, padded=True)
    ['lights[0]#mask', 'lights[0]=red', 'lights[0]=green']
    """
    padded = bool_argument("padded", padded)
    flatten_space(pad_space(space) if padded else space)  # It refuses what has no flat vector.
    if not padded:
        return list(_names(space, ()))
    return [
        name
        for source in padded_sources(space)
        for path in source.paths()
        for name in _padded_names(source.kind, path)
    ]


def _padded_names(kind: Structure, path: Path) -> Iterator[str]:
    match kind:
        case Sum() if kind.is_optional:
            yield _flag_name(kind, path)
        case Sum():
            yield from (f"{format_path(path)}#branch={key}" for key in kind.branch_keys)
        case SequenceSpace():
            yield f"{format_path(path)}#mask"
        case _:
            yield from _names(kind, path)


def _flag_name(kind: Sum, path: Path) -> str:
    """An Omittable may hold an Optional at the same path, so their flags have different names."""
    return f"{format_path(path)}#{'present' if kind.nothing is None else 'given'}"


def _names(space: Space[Any], path: Path) -> Iterator[str]:
    match kind := underlying(builtin_of(space)):
        case Numbers() if kind.is_one_hot:
            for index in np.ndindex(kind.array_shape):
                item, numbers = (*path, *index), range(kind.lows[index], int(kind.highs[index]) + 1)
                yield from (f"{format_path(item)}={label}" for label in kind.labels or numbers)
        case Numbers():
            yield from (format_path((*path, *index)) for index in np.ndindex(kind.array_shape))
        case Product():
            for key, part in zip(kind.part_keys, kind.parts, strict=True):
                yield from _names(part, (*path, key))
        case Sum() if kind.is_optional:
            yield _flag_name(kind, path)
            yield from _names(kind.branches[1], path)
        case Sum():
            yield f"{format_path(path)}#branch"
            yield from (f"{format_path(path)}#{i}" for i in range(flatdim(kind) - 1))
        case SequenceSpace():
            yield f"{format_path(path)}#length"
            for slot in range(kind.max_length or 0):
                yield from _names(kind.base, (*path, slot))
        case _:  # A Text has a number for each character.
            yield from (format_path((*path, i)) for i in range(flatdim(kind)))


def _plan(space: Space[Any], dtype: Any) -> _Plan:
    """Return the plan, which is worked out once for each space and `dtype` argument."""
    key = flatten if dtype is None else (flatten, dtype)
    try:
        found: _Plan = space._plans[key]
        return found
    except (AttributeError, KeyError, TypeError):  # A bad argument gets its message below.
        layout = _layout_of(space_argument("space", space))
    if layout.size > MAX_ITEMS:
        raise UnsupportedSpaceError(
            f"the flat vector would hold {describe(layout.size)} numbers, past the limit of 2**31"
        )
    default = DTYPES["float32"] if layout.dtype is None else layout.dtype
    flat_dtype = dtype_argument(default if dtype is None else dtype)
    require_codes_fit(layout, flat_dtype)
    conversions = (None, None) if is_builtin(space) else (to_builtin(space), from_builtin(space))
    found = space._plans[key] = (layout, flat_dtype, *conversions)
    return found


@np.errstate(all="ignore")
def _narrowed_if_exact(flat: Array) -> Array:
    """Hold the same numbers as float32, if that can: one conversion then serves every Box."""
    narrow = flat.astype(np.float32)
    return flat if 0 in (narrow == flat).tobytes() else narrow


def _read_numbers(flat: object, shape: Shape, default: DType) -> Array:
    """Return `flat` as an array of this shape, in a dtype that loses none of its numbers."""
    if hasattr(flat, "__array__"):
        array = foreign_array(flat)
        if array.shape != shape or array.dtype.kind not in "biuf":
            raise ElementError(f"expected numbers with shape {shape}, got {describe(array)}")
        return array
    try:
        return to_array(flat, default, shape, CAST)
    except ElementError:  # Scores for `argmax` are floats, whatever the default is.
        return to_array(flat, DTYPES["float64"], shape, CAST)


# With fewer rows, sorting them by branch costs more than it saves.
_FEWEST_GROUPED_ROWS = 32


@planned
def _layout_of(space: Space[Any]) -> FlatLayout:
    """Lay out `builtin_of(space)`. Raises `UnsupportedSpaceError` if its size has no bound."""
    match kind := underlying(builtin_of(space)):
        case Numbers() if kind.is_one_hot:
            return DiscreteLayout(kind) if kind.python_type else MultiDiscreteLayout(kind)
        case Numbers():
            return ScalarLayout(kind, kind.python_type) if kind.python_type else ArrayLayout(kind)
        case Text():
            if kind.format:
                raise UnsupportedSpaceError(
                    f"text of the format {describe(kind.format)} has no flat vector: turn it into "
                    "numbers first, as with MapObservation, or leave this part out"
                )
            if kind.max_length is None:
                raise UnsupportedSpaceError(
                    "a Text with no max_length has no flat vector: give it one, "
                    "as in Text(200, charset=None) or Annotated[str, MaxLen(200)]"
                )
            return TextLayout(kind, kind.max_length)
        case Product():
            return _ProductLayout(kind, located(kind.part_keys, map(_layout_of, kind.parts)))
        case Sum() if kind.is_optional:
            with under("base"):
                return _OptionalLayout(kind, list(map(_layout_of, kind.branches)))
        case Sum():
            return _SumLayout(kind, located(kind.branch_keys, map(_layout_of, kind.branches)))
        case SequenceSpace():
            if kind.max_length is None:
                raise UnsupportedSpaceError(
                    "a Sequence with no max_length has no flat vector: "
                    "give it a max_length, or flatten its items one by one"
                )
            with under("base"):
                return _SequenceLayout(kind, _layout_of(kind.base), kind.max_length)
        case Map() | Json():
            raise UnsupportedSpaceError(
                f"{kind.spec.kind} has no flat vector, since its keys vary: declare them in a "
                "record or a Dict, or leave this part out"
            )
        case Graph():
            raise UnsupportedSpaceError(
                "a Graph has no flat vector: pass its nodes and its edges to flatten_batch, "
                "with its node_space and its edge_space"
            )
        case _:
            assert_never(kind)


def _common_dtype(parts: Sequence[FlatLayout]) -> DType | None:
    dtypes = {part.dtype for part in parts if part.dtype is not None}
    return np.result_type(*dtypes) if dtypes else None


class _ProductLayout(FlatLayout):
    """The parts, one after another."""

    def __init__(self, space: Product, parts: list[FlatLayout]) -> None:
        *offsets, size = accumulate((part.size for part in parts), initial=0)
        super().__init__(size, _common_dtype(parts))
        self.steps, self._split, self._join = space.part_keys, space.split, space.join
        self.parts = list(zip(parts, offsets, strict=True))
        self.box_dtypes = {dtype for part in parts for dtype in part.box_dtypes}
        self.largest_code = max((part.largest_code for part in parts), default=1)

    def write(self, x: Any, out: Array, at: int) -> None:
        items, position = self._split(x), 0
        try:
            for part, offset in self.parts:
                part.write(items[position], out, at + offset)
                position += 1
        except FehuError as error:
            error.under(self.steps[position])
            raise

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        items: list[Any] = []
        try:
            for part, offset in self.parts:
                items.append(part.read(flat, at + offset, argmax))
        except FehuError as error:
            error.under(self.steps[len(items)])
            raise
        return self._join(items)

    def write_bounds(self, low: Array, high: Array) -> None:
        for part, offset in self.parts:
            part.write_bounds(low[offset : offset + part.size], high[offset : offset + part.size])

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        columns = zip(self.parts, self._split(batch), strict=True)
        writes = (part.write_batch(column, out, at + offset) for (part, offset), column in columns)  # type: ignore[func-returns-value]
        located(self.steps, writes)

    def read_batch(self, flat: Array, at: int, argmax: bool) -> Any:
        columns = (part.read_batch(flat, at + offset, argmax) for part, offset in self.parts)
        return self._join(located(self.steps, columns))


class _SumLayout(FlatLayout):
    """The branch's index, then its vector, padded with that vector's first number."""

    def __init__(self, space: Sum, branches: list[FlatLayout]) -> None:
        dtype = widened_for(len(branches) - 1, _common_dtype(branches))
        super().__init__(1 + max(branch.size for branch in branches), dtype)
        self._space, self._branches = space, branches
        self._validate_index = plain_validator(Discrete(len(branches)))
        self.largest_code = max(len(branches) - 1, *(branch.largest_code for branch in branches))

    def write(self, x: Any, out: Array, at: int) -> None:
        index, item = self._space.choose(x, FIT)
        branch = self._branches[index]
        out[at] = index
        try:  # `call_at` would make this a fifth slower.
            branch.write(item, out, at + 1)
        except FehuError as error:
            error.under(*self._space.branch_paths[index])
            raise
        if 1 < 1 + branch.size < self.size:
            out[at + 1 + branch.size : at + self.size] = out[at + 1]

    def write_batch(self, batch: Any, out: Array, at: int) -> None:
        if len(out) >= _FEWEST_GROUPED_ROWS:
            with contextlib.suppress(FehuError):  # Row by row, the fault gets its path.
                return self._write_by_branch(
                    sized_tuple(batch, len(out)), out[:, at : at + self.size]
                )
        super().write_batch(batch, out, at)

    def _write_by_branch(self, rows: Sequence[Any], out: Array) -> None:
        """Write the rows of each branch as one batch, which is several times faster."""
        indices, items = zip(*map(self._space.choose, rows, repeat(FIT)), strict=True)
        out[:, 0] = chosen = np.array(indices)
        for index in set(indices):
            is_own, branch = chosen == index, self._branches[index]
            own = list(compress(items, is_own.tolist()))
            block = branch.encode_batch(
                stack(self._space.branches[index], own), len(own), out.dtype
            )
            out[is_own, 1 : 1 + branch.size] = block
            if branch.size:
                out[is_own, 1 + branch.size :] = block[:, :1]

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        is_score = argmax and self._space.is_optional
        number = rounded_flags(flat[at]).item() if is_score else flat.item(at)
        try:
            index = self._validate_index(number, CAST)
        except ElementError as error:
            if self._space.is_optional:
                before = f"this starts with 0 for {self._space.nothing}, or with 1: "
                raise error.explained(before=before) from None
            raise error.explained(before="no such branch: ").under(0) from None
        try:
            return self._space.wrap(index, self._branches[index].read(flat, at + 1, argmax))
        except FehuError as error:
            error.under(*self._space.branch_paths[index])
            raise

    def write_bounds(self, low: Array, high: Array) -> None:
        high[0] = len(self._branches) - 1
        lows, highs = [], []
        for branch in self._branches:
            # A branch of no numbers is padded with zeros.
            its_low, its_high = np.zeros((2, max(branch.size, 1)), low.dtype)
            branch.write_bounds(its_low[: branch.size], its_high[: branch.size])
            lows.append(its_low.min())
            highs.append(its_high.max())
        low[1:], high[1:] = min(lows), max(highs)


class _OptionalLayout(_SumLayout):
    """A 1 and the base's vector, or all zeros for None."""

    def write_bounds(self, low: Array, high: Array) -> None:
        high[0] = 1
        self._branches[1].write_bounds(low[1:], high[1:])
        _include_zero(low[1:], high[1:])


def _include_zero(low: Array, high: Array) -> None:
    zero = np.zeros((), low.dtype)
    np.minimum(low, zero, out=low)
    np.maximum(high, zero, out=high)


class _SequenceLayout(FlatLayout):
    """The length, then each item's vector, then zeros."""

    def __init__(self, space: SequenceSpace, item: FlatLayout, longest: int) -> None:
        super().__init__(1 + longest * item.size, widened_for(longest, item.dtype))
        self._space, self._item, self._longest = space, item, longest
        lengths = Discrete(longest + 1 - space.min_length, start=space.min_length)
        self._validate_length = plain_validator(lengths)
        self.largest_code = max(longest, item.largest_code)

    def write(self, x: Any, out: Array, at: int) -> None:
        length, step = self._space.length_of(x), self._item.size
        out[at] = length
        if self._space.stack:
            self._item.write_batch(x, self._rows(out, at, length), 0)
        else:
            offsets = count(at + 1, step)
            located(range(length), map(self._item.write, x, repeat(out), offsets))

    def read(self, flat: Array, at: int, argmax: bool) -> Any:
        try:
            length = self._validate_length(flat.item(at), CAST)
        except ElementError as error:
            raise error.explained(before="the Sequence's length: ") from None
        if self._space.stack:
            return self._item.read_batch(self._rows(flat, at, length), 0, argmax)
        step = self._item.size
        items = (self._item.read(flat, at + 1 + i * step, argmax) for i in range(length))
        return tuple(located(range(length), items))

    def _rows(self, flat: Array, at: int, length: int) -> Array:
        return flat[at + 1 : at + 1 + length * self._item.size].reshape(length, self._item.size)

    def write_bounds(self, low: Array, high: Array) -> None:
        shortest = self._space.min_length
        low[0], high[0] = shortest, self._longest
        if self._longest:
            lows, highs = self._rows(low, 0, self._longest), self._rows(high, 0, self._longest)
            self._item.write_bounds(lows[0], highs[0])
            lows[1:], highs[1:] = lows[0], highs[0]
            _include_zero(lows[shortest:], highs[shortest:])
