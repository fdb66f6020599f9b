"""`Numbers`, the base of every numeric kind, and `ArraySpace`, for those that hold arrays."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from typing_extensions import TypeVar

from fehu_py import value
from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ArgumentError, ElementError, describe
from fehu_py._core.frozen_arrays import core_of, operand
from fehu_py._core.numbers import (
    CAST,
    FIT,
    INTEGER_TYPES,
    LARGEST_FLOATS,
    MEMBER,
    Array,
    DType,
    Policy,
    Shape,
    first_index,
    needs_cast,
    shape_of,
    to_array,
)
from fehu_py._core.pickling import cached_property
from fehu_py.spaces import numbering
from fehu_py.spaces.base import Kind, Space, expect_variant
from fehu_py.spaces.numeric.bounds import (
    BoundsTest,
    choose_bounds_test,
    choose_list_test,
    inside,
)
from fehu_py.spaces.numeric.clipping import apply_policy, first_overshoot, refuse_nan, saturate
from fehu_py.spaces.numeric.sampling import ArraySampler, choose_sampler, table_sampler
from fehu_py.spec import BoxSpec
from fehu_py.spec.leaves import ArraySpec, NumbersSpec, bounds_of, spans
from fehu_py.value import Value

T = TypeVar("T", default=Any)
S = TypeVar("S", bound=NumbersSpec, default=NumbersSpec)

# Pairs of a column of `out` and what to put there, held back until the whole batch has passed.
Writes: TypeAlias = list[tuple[Any, Any]]

_SMALL_BYTES = 16_384
_FLOAT64 = DTYPES["float64"]
# NumPy reads more than we do: a range, a buffer, what lies under a mask.
_PLAIN_ROWS = INTEGER_TYPES | {np.ndarray, float, np.float16, np.float32, np.float64}


class Numbers(Kind[T, S], is_kind=True):
    """Arrays between bounds or, if there is a `python_type`, single Python numbers."""

    __slots__ = ("_dtype", "_shape")

    _dtype: DType
    _shape: Shape
    python_type: type[float] | None = None
    # Whether the numbers name categories, so that no setting relaxes their bounds.
    is_categorical: ClassVar[bool] = False
    # Whether each item takes a one-hot block in a flat vector.
    is_one_hot: ClassVar[bool] = False

    @property
    def dtype(self) -> DType:
        """The dtype of batches, flat vectors and messages."""
        return self._dtype

    @property
    def array_shape(self) -> Shape:
        """The shape of an element, which for a Python number is `()`."""
        return self._shape

    @property
    def lows(self) -> Array:
        """The smallest value of each item, as an array of that shape."""
        return bounds_of(self._spec)[0]

    @property
    def highs(self) -> Array:
        """The largest value of each item."""
        return bounds_of(self._spec)[1]

    @property
    def open_sides(self) -> tuple[bool, bool]:
        """Whether the lower and the upper bound are open, so that no float is moved onto it."""
        return getattr(self, "_open_sides", (False, False))

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A name for each member, or None."""
        return getattr(self._spec, "labels", None)

    def _element_classes(self) -> set[type]:
        return {self.python_type or np.ndarray}

    @abstractmethod
    def _column_space(self, n: int) -> Space[Any]:
        """Return the space of arrays that hold `n` elements."""

    def _column_length(self, column: object) -> int:
        if isinstance(column, (list, tuple)):
            return len(column)
        found = column.shape if type(column) is np.ndarray else shape_of(column)
        if not found or found[1:] != self._shape:
            wanted = ", ".join(["n", *map(str, self._shape)]) if self._shape else "n,"
            raise ElementError(f"expected a batch with shape ({wanted}), got {describe(column)}")
        return found[0]

    def _stack_column(self, rows: Sequence[Any], out: Any, writes: Writes) -> Array:
        """Stack rows by the FIT policy or, given `out`, add to `writes` how to fill that."""
        dtype, shape = self._dtype, self._shape
        full = (len(rows), *shape)
        if out is None:
            return _stacked(rows, dtype, full)
        if not (
            isinstance(out, np.ndarray)
            and out.shape == full
            and out.dtype == dtype
            and out.flags.writeable
        ):
            raise ArgumentError(
                f"out must be a writable array of {dtype.name} with shape {full}, "
                f"got {describe(out)}"
            )
        # Large rows go straight into `out`, which saves a copy, unless they are views of it.
        is_direct = out.nbytes > _SMALL_BYTES * len(rows) and all(
            type(row) is np.ndarray
            and row.dtype == dtype
            and row.shape == shape
            and not np.may_share_memory(row, out)
            for row in rows
        )
        writes.append((out, rows if is_direct else _stacked(rows, dtype, full)))
        return out

    def _unstack_column(self, column: Any, n: int, copy: bool) -> Iterator[T]:
        """Check a column of `n` by the FIT policy at once, and iterate over its rows."""
        return self._rows(to_array(column, self._dtype, (n, *self._shape), FIT), copy)

    def _rows(self, column: Array, copy: bool) -> Iterator[T]:
        numbers: list[T] = column.tolist()
        return iter(numbers)


def _stacked(rows: Sequence[Any], dtype: DType, full: Shape) -> Array:
    # If NumPy arrives at our dtype and shape unaided, it has changed no number on the way. The
    # exception is a large integer beside a float64, which it rounds.
    try:
        if _PLAIN_ROWS.issuperset(map(type, rows)):
            batch = np.array(rows)
            if batch.dtype == dtype and batch.shape == full:
                if dtype is not _FLOAT64 or all([_is_float64(row) for row in rows]):
                    return batch
    except Exception:  # The general rule names the row and the cause.
        pass
    return to_array(rows, dtype, full, FIT)


def _is_float64(row: Any) -> bool:
    return type(row) is float or row.dtype is _FLOAT64


# The default lets users write a bare `Box`.
ScalarT = TypeVar("ScalarT", bound=np.generic, default=Any)
ArraySpecT = TypeVar("ArraySpecT", bound=ArraySpec)

_ndarray = np.ndarray


class ArraySpace(Numbers[NDArray[ScalarT], ArraySpecT], Generic[ArraySpecT, ScalarT], is_kind=True):
    """Arrays of one shape and dtype, with each item between its inclusive bounds."""

    __slots__ = ("_draw_one", "_open_sides", "_within")

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._shape, self._dtype = self._spec.shape, self._spec.dtype
        # Only the Boxes that stand for a Float, or for a batch of one, have an open bound.
        self._open_sides = False, False
        # Chosen on first use. A cached property would be slower to read, on every call.
        self._within: BoundsTest | None = None
        self._draw_one: ArraySampler | None = None

    @property
    def shape(self) -> Shape:
        """The shape of an element."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[ScalarT]:
        """The dtype of an element."""
        return self._dtype

    @property
    def low(self) -> NDArray[ScalarT]:
        """The smallest value of each item, read-only."""
        return self._spec.low.view()

    @property
    def high(self) -> NDArray[ScalarT]:
        """The largest value of each item, read-only."""
        return self._spec.high.view()

    def _bounds_test(self) -> BoundsTest:
        self._within = self._within or choose_bounds_test(self._spec.low, self._spec.high)
        return self._within

    @cached_property
    def _surely_holds(self) -> Callable[[list[Any]], bool]:
        return choose_list_test(self._spec.low, self._spec.high)

    @cached_property
    def _sampler(self) -> ArraySampler:
        return choose_sampler(self._spec.low, self._spec.high)

    def _choose_draw_one(self) -> ArraySampler:
        if self._shape:
            self._draw_one = table_sampler(self._spec) or self._sampler
        else:
            self._draw_one = lambda rng, shape: self._sampler(rng, (1,)).reshape(())
        return self._draw_one

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # An array of the declared type needs no conversion, and a miss needs no message.
        if type(x) is _ndarray:
            if x.dtype is self._dtype:
                return x.shape == self._shape and (self._within or self._bounds_test())(x)
            if needs_cast(x.dtype, self._dtype):
                return False
        elif type(x) is list and self._surely_holds(x):
            return True
        try:
            array = to_array(x, self._dtype, self._shape, MEMBER)
        except Exception:
            return False
        return (self._within or self._bounds_test())(array)

    def _validate(self, x: Any, policy: Policy) -> Array:
        array: Array = x
        if type(x) is not _ndarray or x.dtype is not self._dtype or x.shape != self._shape:
            array = to_array(x, self._dtype, self._shape, policy)
        if policy.bounds == "ignore" or (self._within or self._bounds_test())(array):
            return array.copy() if policy.copy else array
        low, high = self._spec.low, self._spec.high
        if isinstance(self._spec, BoxSpec):
            return apply_policy(array, x, low, high, policy, self._open_sides)
        raise ElementError(*first_overshoot(array, low, high, ~inside(array, low, high)))

    def _sample(self, rng: Generator) -> Array:
        return (self._draw_one or self._choose_draw_one())(rng, self._shape)

    def _sample_many(self, rng: Generator, n: int) -> Sequence[Array]:
        return list(self._rows(self._sampler(rng, (n, *self._shape)), copy=False))

    def _pack(self, x: Array) -> Value:
        return value.of_array(x)

    def _variant(self) -> type[value.IntArray | value.FloatArray | value.BoolArray]:
        kind = self._dtype.kind
        return (
            value.FloatArray if kind == "f" else value.BoolArray if kind == "b" else value.IntArray
        )

    def _unpack(self, v: Value) -> Array:
        array = expect_variant(v, self._variant()).value
        x = self._validate(array, CAST)
        return x if x.flags.writeable else x.copy()

    def _edge_values(self, thorough: bool) -> list[Value]:
        low, high = self._spec.low, self._spec.high
        edges = [low, high]
        if thorough:
            alternate = np.resize([True, False], self._shape)
            edges += [np.where(alternate, low, high), np.where(alternate, high, low)]
            edges.append(self._clamp(np.zeros(self._shape, self._dtype)))
            edges += [_step(low, high), _step(high, low)]
        return [self._pack(edge) for edge in edges]

    def _near_miss_values(self) -> list[Value]:
        low, high, variant = self._spec.low, self._spec.high, self._variant()
        misses: list[Array | None] = []
        if low.size:
            if variant is value.BoolArray:
                low, high = low.astype(bool), high.astype(bool)
            misses += [_one_past(low, -1), _one_past(high, 1)]
            if variant is value.FloatArray:
                misses.append(_replaced(low, (0,) * low.ndim, np.nan))
        rows = np.atleast_1d(low)
        extra = rows[:1] if len(rows) else np.zeros((1, *rows.shape[1:]), low.dtype)
        misses.append(np.concatenate([rows, extra]))
        other_variant = value.FloatArray if variant is value.IntArray else value.IntArray
        wrong_variant = other_variant(np.zeros(self._shape, np.int8))
        return [*(variant(miss) for miss in misses if miss is not None), wrong_variant]

    def _nearest(self, x: Any) -> Array:
        array = saturate(x, self._dtype, self._shape)
        refuse_nan(array)
        return self._clamp(array)

    @cached_property
    def _clamp_bounds(self) -> tuple[Array, Array]:
        return operand(self._spec.low), operand(self._spec.high)

    def _clamp(self, x: Array) -> Array:
        low, high = self._clamp_bounds
        return np.asarray(np.minimum(np.maximum(x, low), high))

    def _count_members(self) -> int:
        span = spans(core_of(self._spec.low), core_of(self._spec.high))
        count = numbering.product([steps + 1 for steps in span.ravel().tolist()])
        return numbering.power(count, math.prod(self._shape) // span.size) if span.size else 1

    @cached_property
    def _lows_and_radices(self) -> tuple[list[int], list[int]]:
        low, high = self._spec.low.ravel(), self._spec.high.ravel()
        return low.tolist(), [steps + 1 for steps in spans(low, high).tolist()]

    def _member_index(self, x: Array) -> int:
        lows, radices = self._lows_and_radices
        digits = [number - low for number, low in zip(x.ravel().tolist(), lows, strict=True)]
        return numbering.from_digits(digits, radices)

    def _member_at(self, i: int) -> Array:
        lows, radices = self._lows_and_radices
        digits = numbering.to_digits(i, radices)
        numbers = [low + digit for low, digit in zip(lows, digits, strict=True)]
        return np.array(numbers, self._dtype).reshape(self._shape)

    def _rows(self, column: Array, copy: bool) -> Iterator[Array]:
        column = column.copy() if copy else column
        # Iterating over one axis would give NumPy scalars, where the elements are 0-d arrays.
        return iter(column) if self._shape else (column[i, ...] for i in range(len(column)))


def _step(start: Array, toward: Array) -> Array:
    """Move each item to the next number of its dtype, unless it has arrived."""
    if start.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return np.asarray(np.nextafter(start, toward))
    if start.dtype.kind == "b":
        return toward
    return np.asarray(np.subtract(np.add(start, start < toward), start > toward))


def _one_past(bound: Array, direction: int) -> Array | None:
    """Move one item one step out, in a wider dtype if need be. None if no array holds that."""
    if bound.dtype.kind == "f":
        finite = np.isfinite(bound)
        index = first_index(finite)
        if not finite[index]:
            return None
        is_last = bound[index] * direction == LARGEST_FLOATS[bound.dtype]
        toward = bound.dtype.type(direction * np.inf)
        return _replaced(bound, index, toward if is_last else _step(bound[index], toward))
    innermost = bound.argmax() if direction < 0 else bound.argmin()
    index = tuple(map(int, np.unravel_index(innermost, bound.shape)))
    past = int(bound[index]) + direction
    if bound.dtype.kind == "b":
        return _replaced(bound, index, past) if past in (0, 1) else None
    for dtype in (bound.dtype, np.dtype(np.int64), np.dtype(np.uint64)):
        limits = np.iinfo(dtype)
        if limits.min <= min(past, int(bound.min())) and max(past, int(bound.max())) <= limits.max:
            return _replaced(bound.astype(dtype), index, past)
    return None


def _replaced(array: Array, index: tuple[Any, ...], number: object) -> Array:
    changed = array.copy()
    changed[index] = number
    return changed
