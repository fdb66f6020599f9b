"""The specs of the kinds that hold no other space."""

import string
from collections import Counter
from collections.abc import Iterable, Set
from functools import cached_property
from typing import Any, ClassVar, Final, TypeAlias, final

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fehu_py._core.arguments import (
    DTYPE_NAMES,
    DTYPES,
    MAX_ITEMS,
    Integer,
    dtype_argument,
    int_argument,
    ordered_argument,
    shape_argument,
    text_argument,
)
from fehu_py._core.errors import ArgumentError, ElementError, describe, format_path, format_problem
from fehu_py._core.frozen_arrays import compact, core_of, freeze, little_endian_bytes, stretch
from fehu_py._core.numbers import (
    CAST,
    CAST_HINT,
    INT_RANGES,
    MEMBER,
    Array,
    DType,
    Policy,
    Shape,
    array_argument,
    first_index,
    foreign_array,
    shape_of,
    to_array,
)
from fehu_py.spec.identity import Part, SpecBase, bound_parts

# Reading the bounds of array specs exactly, without allocating what only repeats.


def own_shape(name: str, x: object) -> Shape | None:
    """Return the shape of an array argument, or None for a bare number."""
    if isinstance(x, np.generic) or not (isinstance(x, list | tuple) or hasattr(x, "__array__")):
        return None
    return shape_argument(f"the shape of {name}", shape_of(x))


def read_numbers(name: str, x: object, dtype: DType, shape: Shape, policy: Policy) -> Array:
    """Read one number, or an array of exactly `shape`, as a compact array of that shape."""
    given = own_shape(name, x) or ()
    if given and given != shape:
        raise ArgumentError(f"{name} has shape {given}, but the space's shape is {shape}")
    try:
        if hasattr(x, "__array__"):
            x = core_of(foreign_array(x))
            given = x.shape
        return compact(to_array(x, dtype, given, policy), shape)
    except ElementError as error:
        reason = error.reason.removesuffix(CAST_HINT)
        raise ArgumentError(format_problem((name, *error.path), reason)) from None


def read_box_bounds(low: object, high: object, dtype: DType, shape: Shape) -> tuple[Array, Array]:
    """Read a Box's bounds: floats round, and on integers an infinity is the dtype's limit."""
    lows = _read_bound("low", low, -np.inf, dtype, shape)
    highs = _read_bound("high", high, np.inf, dtype, shape)
    low_core, high_core = core_of(lows), core_of(highs)
    if np.count_nonzero(crossed := low_core > high_core):
        index = first_index(crossed)
        place = format_path(index)
        raise ArgumentError(f"low{place} is above high{place}: {lows[index]} > {highs[index]}")
    return lows, highs


def read_sizes(nvec: object) -> Array:
    """Read a MultiDiscrete's sizes: int64, or uint64 if one of them needs it."""
    shape = own_shape("nvec", nvec) or ()
    if 0 in shape and not isinstance(nvec, np.ndarray):
        raise ArgumentError("nvec must list at least one size")
    try:
        sizes = read_numbers("nvec", nvec, DTYPES["int64"], shape, MEMBER)
    except ArgumentError as error:
        try:
            sizes = read_numbers("nvec", nvec, DTYPES["uint64"], shape, MEMBER)
        except ArgumentError:
            raise error from None
    if np.count_nonzero(empty := core_of(sizes) < 1):
        index = first_index(empty)
        raise ArgumentError(
            f"nvec{format_path(index)} is {sizes[index]}, but every size must be at least 1; "
            "for [min, max] pairs use MultiDiscrete.from_ranges"
        )
    return sizes


def last_values(start: Array, nvec: Array) -> Array:
    """Return `start + nvec - 1`, which must fit the dtype of `start`."""
    first, sizes = core_of(start), core_of(nvec)
    limit = INT_RANGES[start.dtype][1]
    steps = np.subtract(sizes.astype(np.uint64), 1)
    if np.count_nonzero(past := steps > spans(first, np.asarray(limit, start.dtype))):
        index = first_index(past)
        place = format_path(index)
        raise ArgumentError(
            f"start{place} {start[index]} and nvec{place} {nvec[index]} reach past {limit}, "
            f"the limit of dtype {DTYPE_NAMES[start.dtype]}"
        )
    return compact(
        np.asarray(np.add(first.astype(np.uint64), steps)).astype(start.dtype), nvec.shape
    )


def spans(low: Array, high: Array) -> Array:
    """Return `high - low` as uint64, whose wrapping makes it exact for any integers."""
    return np.asarray(np.subtract(high.astype(np.uint64), low.astype(np.uint64)))


def _read_bound(name: str, x: object, open_end: float, dtype: DType, shape: Shape) -> Array:
    if dtype.kind != "f":
        limit = INT_RANGES[dtype][open_end > 0]
        given = shape
        if isinstance(x, np.ndarray) and x.shape == shape:
            x = core_of(x)  # Closing its open ends lists every item.
            given = x.shape
        bound = read_numbers(name, _close_open_ends(name, x, open_end, limit), dtype, given, CAST)
        return stretch(core_of(bound), shape)
    bound = read_numbers(name, x, dtype, shape, CAST)
    core = core_of(bound)
    if np.count_nonzero(unusable := np.isnan(core) | (core == -open_end)):
        index = first_index(unusable)
        raise ArgumentError(f"{name}{format_path(index)} cannot be {bound[index]}")
    return bound


def _close_open_ends(name: str, x: Any, open_end: float, limit: int) -> object:
    """Put `limit` wherever `x` holds `open_end`, as Python numbers: no float holds 2**63 - 1."""
    if isinstance(x, float | np.floating):
        return limit if x == open_end else x
    if isinstance(x, np.ndarray) and not (x.dtype.kind == "f" and np.isinf(core_of(x)).any()):
        return x
    if isinstance(x, np.ndarray) and not x.ndim:
        return _close_open_ends(name, x[()], open_end, limit)
    if isinstance(x, list | tuple | np.ndarray):
        own_shape(name, x)  # Refuses a list that holds itself.
        return [_close_open_ends(name, item, open_end, limit) for item in x]
    return x


# The specs of the kinds that hold no other space.


ShapeLike: TypeAlias = Integer | Iterable[Integer]

FORMAT_NAMES: Final = ("date", "date-time", "time", "duration", "uuid", "decimal", "uri")
DEFAULT_CHARSET: Final = string.ascii_lowercase + string.ascii_uppercase + string.digits + " "


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class DiscreteSpec(SpecBase):
    """The `n` integers from `start` on, with one label each or none.

    Args:
        n: How many integers there are.
        start: The smallest.
        dtype: The integer type of batches and messages.
        labels: A distinct name for each integer, or None.
    """

    n: int
    start: int
    dtype: DType
    labels: tuple[str, ...] | None

    def __init__(
        self,
        n: Integer,
        start: Integer = 0,
        dtype: DTypeLike = np.int64,
        labels: Iterable[str] | None = None,
    ) -> None:
        dtype = dtype_argument(dtype, integer=True)
        lowest, highest = INT_RANGES[dtype]
        n = int_argument("n", n, 1, 2**64 - 1)
        start = int_argument("start", start)
        if start < lowest or start + n - 1 > highest:
            raise ArgumentError(
                f"start {describe(start)} and n {n} do not fit dtype {DTYPE_NAMES[dtype]}, "
                f"which holds {lowest} to {highest}"
            )
        self.__attrs_init__(n, start, dtype, read_labels(labels, n, "values"))

    def _identity(self) -> Iterable[Part]:
        return self.n, self.start, self.dtype, *(self.labels or ())


def read_labels(labels: Iterable[str] | None, n: int, noun: str) -> tuple[str, ...] | None:
    """Check that `labels` is None, or `n` distinct strings. `noun` says what they name."""
    if labels is None:
        return None
    names = tuple(text_argument("each of labels", x) for x in ordered_argument("labels", labels))
    if len(names) != n:
        raise ArgumentError(f"labels has {len(names)} names for {n} {noun}")
    if len(set(names)) < n:
        raise ArgumentError(f"labels has {describe(Counter(names).most_common(1)[0][0])} twice")
    return names


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class BoxSpec(SpecBase):
    """Arrays of one shape and dtype, between inclusive bounds.

    Args:
        low: The smallest value of each item: one number, or an array of the whole shape.
        high: The largest value of each item, likewise.
        shape: The shape of an element. None is that of the bounds, or `(1,)` for two numbers.
        dtype: The type of the items. Float bounds round to it.
    """

    _positional: ClassVar[int] = 3

    low: Array
    high: Array
    shape: Shape
    dtype: DType

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        dtype = dtype_argument(dtype)
        lows, highs = array_argument("low", low), array_argument("high", high)
        if shape is None:
            given = [s for s in (own_shape("low", lows), own_shape("high", highs)) if s is not None]
            shape = max(given, key=len, default=(1,))
        shape = shape_argument("shape", shape)
        self.__attrs_init__(*read_box_bounds(lows, highs, dtype, shape), shape, dtype)

    def _identity(self) -> Iterable[Part]:
        return self.dtype, self.shape, *bound_parts(self.low), *bound_parts(self.high)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class MultiBinarySpec(SpecBase):
    """Int8 arrays of zeros and ones.

    Args:
        n: A size for one axis, or a shape.
    """

    dtype: ClassVar[DType] = DTYPES["int8"]

    n: int | Shape

    def __init__(self, n: ShapeLike) -> None:
        shape = shape_argument("n", n)
        # The other axes may be empty, as in a batch of no elements.
        if shape and shape[-1] < 1:
            raise ArgumentError(f"n must be at least 1 on its last axis, got {shape}")
        self.__attrs_init__(shape[0] if len(shape) == 1 else shape)

    @property
    def shape(self) -> Shape:
        """The shape of an element."""
        return (self.n,) if isinstance(self.n, int) else self.n

    @cached_property
    def low(self) -> Array:
        """All zeros."""
        return freeze(np.zeros((), self.dtype), self.shape)

    @cached_property
    def high(self) -> Array:
        """All ones."""
        return freeze(np.ones((), self.dtype), self.shape)

    def _identity(self) -> Iterable[Part]:
        return (self.shape,)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class MultiDiscreteSpec(SpecBase):
    """Integer arrays in which each item takes one of `nvec` values, from `start` on.

    Args:
        nvec: How many values each item can take, in the shape of an element.
        start: The smallest value: one number, or one for each item.
        dtype: The integer type of the items.
    """

    nvec: Array
    start: Array
    dtype: DType

    def __init__(self, nvec: ArrayLike, start: ArrayLike = 0, dtype: DTypeLike = np.int64) -> None:
        dtype = dtype_argument(dtype, integer=True)
        sizes = read_sizes(array_argument("nvec", nvec))
        starts = read_numbers("start", array_argument("start", start), dtype, sizes.shape, MEMBER)
        self.__attrs_init__(sizes, starts, dtype)
        self.high  # noqa: B018  # Computing it refuses a range that leaves the dtype.

    @property
    def shape(self) -> Shape:
        """The shape of an element."""
        return self.nvec.shape

    @property
    def low(self) -> Array:
        """The smallest value of each item."""
        return self.start

    @cached_property
    def high(self) -> Array:
        """The largest value of each item."""
        return last_values(self.start, self.nvec)

    def _identity(self) -> Iterable[Part]:
        return self.dtype, self.shape, *bound_parts(self.low), *bound_parts(self.high)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class ScalarSpec(SpecBase):
    """One Python float, int or bool between inclusive bounds: the spec of Float, Int and Bool.

    Args:
        low: The smallest number. None is minus infinity, or an integer dtype's own limit.
        high: The largest number, likewise. A bool takes no bounds.
        dtype: The type that holds the number in arrays and messages. Float bounds round to it.

    >>> ScalarSpec(0, None, np.uint8).high
    255
    """

    _positional: ClassVar[int] = 2
    shape: ClassVar[Shape] = ()

    low: float
    high: float
    dtype: DType

    def __init__(
        self, low: ArrayLike | None = None, high: ArrayLike | None = None, dtype: DTypeLike = float
    ) -> None:
        dtype = dtype_argument(dtype)
        ends = -np.inf if low is None else low, np.inf if high is None else high
        lowest, highest = (bound.item() for bound in read_box_bounds(*ends, dtype, ()))
        if dtype.kind == "b" and lowest == highest:
            raise ArgumentError("a bool takes no bounds, so leave low and high out")
        self.__attrs_init__(lowest, highest, dtype)

    def _identity(self) -> Iterable[Part]:
        return self.dtype, *map(little_endian_bytes, bounds_of(self))


ArraySpec: TypeAlias = BoxSpec | MultiBinarySpec | MultiDiscreteSpec
NumbersSpec: TypeAlias = DiscreteSpec | ScalarSpec | ArraySpec


def bounds_of(spec: NumbersSpec) -> tuple[Array, Array]:
    """Return the inclusive bounds in the spec's dtype, as arrays of an element's shape."""
    if isinstance(spec, ScalarSpec):
        return np.array(spec.low, spec.dtype), np.array(spec.high, spec.dtype)
    if isinstance(spec, DiscreteSpec):
        return np.array(spec.start, spec.dtype), np.array(spec.start + spec.n - 1, spec.dtype)
    return spec.low, spec.high


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class TextSpec(SpecBase):
    """Strings of `min_length` to `max_length` characters, all from `charset`.

    Args:
        max_length: The most code points in a string, or None for any number.
        min_length: The fewest.
        charset: The allowed characters, in order. None allows all of Unicode but lone surrogates.
        format: What the strings spell: "date", "date-time", "time", "duration", "uuid", "decimal"
            or "uri". It takes the place of lengths and a charset.
    """

    max_length: int | None
    min_length: int
    charset: str | None
    format: str | None

    def __init__(
        self,
        max_length: Integer | None = 64,
        min_length: Integer = 0,
        charset: Iterable[str] | None = DEFAULT_CHARSET,
        format: str | None = None,
    ) -> None:
        shortest, longest = read_lengths(min_length, max_length)
        letters = None if charset is None else _read_charset(charset)
        if format is not None and text_argument("format", format) not in FORMAT_NAMES:
            raise ArgumentError(
                f"format must be one of {', '.join(FORMAT_NAMES)}, got {describe(format)}"
            )
        if format and (shortest, longest, letters) != (0, None, None):
            raise ArgumentError(
                "a format decides the lengths and the characters: "
                f"write Text(None, charset=None, format={format!r})"
            )
        self.__attrs_init__(longest, shortest, letters, format)

    def _identity(self) -> Iterable[Part]:
        return self.min_length, self.max_length, self.charset, *filter(None, [self.format])


@final
@attrs.frozen(eq=False, repr=False, slots=False)
class JsonSpec(SpecBase):
    """Any data that JSON can hold."""


def read_lengths(min_length: Integer, max_length: Integer | None) -> tuple[int, int | None]:
    """Check the shortest and the longest length of a Text or a Sequence."""
    longest = None if max_length is None else int_argument("max_length", max_length, 0, MAX_ITEMS)
    shortest = int_argument("min_length", min_length, 0, MAX_ITEMS)
    if longest is not None and shortest > longest:
        raise ArgumentError(f"min_length {shortest} is above max_length {longest}")
    return shortest, longest


def _read_charset(charset: Iterable[str]) -> str:
    if charset is DEFAULT_CHARSET:
        return DEFAULT_CHARSET
    if not isinstance(charset, str):
        given = charset if isinstance(charset, Set) else ordered_argument("charset", charset)
        characters = [text_argument("each item of charset", item) for item in given]
        for item in characters:
            if len(item) != 1:
                raise ArgumentError(f"charset holds {describe(item)}, which is not one character")
        # A set's own order differs in each process.
        charset = "".join(sorted(characters) if isinstance(charset, Set) else characters)
    if not charset:
        raise ArgumentError("charset must hold at least one character")
    return "".join(dict.fromkeys(text_argument("charset", charset)))
