"""`Float`, `Int` and `Bool`: one of Python's own numbers, by the rules of a Box of shape `()`."""

import math
import struct
import sys
from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from fehu_py import value
from fehu_py._core.arguments import DTYPE_NAMES, Integer, bool_argument, dtype_argument
from fehu_py._core.errors import ArgumentTypeError, ElementError, describe, located
from fehu_py._core.numbers import (
    CAST,
    COMMON_NUMPY_NUMBERS,
    FIT,
    INT_RANGES,
    LARGEST_FLOATS,
    Array,
    Policy,
)
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Space, expect_variant
from fehu_py.spaces.box import Box
from fehu_py.spaces.numeric.numbers import Numbers, Writes
from fehu_py.spaces.numeric.sampling import Categories
from fehu_py.spec import ScalarSpec
from fehu_py.spec.spelling import spell_call, spell_field
from fehu_py.value import Value

N = TypeVar("N", bound=float)

_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)
_HALF_OF_LARGEST = sys.float_info.max / 2
# An Int with a missing bound draws numbers that are on average nine away from zero.
_CHANCE_TO_STOP = 0.1


class Scalar(Numbers[N, ScalarSpec], is_kind=True):
    """What the three share. Each has fast paths for its own type, and asks a Box about the rest."""

    __slots__ = ("_high", "_low")

    python_type: type[N]
    _variant: ClassVar[type[value.Float | value.Int | value.Bool]]

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._dtype, self._shape = self._spec.dtype, ()
        self._low: Any = self._spec.low
        self._high: Any = self._spec.high

    @property
    def low(self) -> N:
        """The smallest member."""
        return self.python_type(self._low)

    @property
    def high(self) -> N:
        """The largest member."""
        return self.python_type(self._high)

    def _as_box(self, shape: tuple[int, ...]) -> Box[Any]:
        return Box(self._low, self._high, shape, self._dtype)

    @cached_property
    def _box(self) -> Box[Any]:
        return self._as_box(())

    def _require_own_sort(self, x: object) -> None:
        """Refuse a bool for a number and a number for a bool, both of which a Box would take."""
        if type(x) in (int, float) or type(x) in COMMON_NUMPY_NUMBERS:
            is_bool = False
        else:  # This also reads the dtype of another library's array.
            is_bool = type(x) is bool or "bool" in str(getattr(x, "dtype", ""))
        if is_bool and self.python_type is not bool:
            raise ElementError(f"expected a number and not a bool, got {describe(x)}")
        if not is_bool and self.python_type is bool:
            raise ElementError(f"expected True or False, got {describe(x)}")

    def _validate(self, x: Any, policy: Policy) -> N:
        self._require_own_sort(x)
        number: N = self._box._validate(x, policy).item()
        return number

    def _masked(self, mask: Any, weighted: bool) -> Draw[N]:
        count = self._member_count
        if count is None:
            return super()._masked(mask, weighted)
        draw = Categories(mask, count, weighted, int(self._low)).draw
        return lambda rng: self.python_type(draw(rng))

    def _pack(self, x: Any) -> Value:
        return self._variant(x)

    def _unpack(self, v: Value) -> N:
        return self._validate(expect_variant(v, self._variant).value, CAST)

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [self._pack(value.to_python(v).item()) for v in self._box._edge_values(thorough)]

    def _nearest(self, x: Any) -> N:
        self._require_own_sort(x)
        number: N = self._box._nearest(x).item()
        return number

    def _count_members(self) -> int:
        return int(self._high - self._low + 1)

    def _member_index(self, x: N) -> int:
        return int(x - self._low)

    def _member_at(self, i: int) -> N:
        return self.python_type(self._low + i)

    def _column_space(self, n: int) -> Space[Any]:
        return self._as_box((n,))

    def _stack_column(self, rows: Sequence[Any], out: Any, writes: Writes) -> Array:
        if set(map(type, rows)) != {self.python_type}:
            rows = located(range(len(rows)), map(self._validate, rows, repeat(FIT)))
        return super()._stack_column(rows, out, writes)


class Float(Scalar[float], is_kind=True):
    """A Python `float` from `low` to `high`. Integers are converted, and bools and NaN refused.

    Args:
        low: The smallest member.
        high: The largest member.
        dtype: The float type of batches and messages. Members and bounds round to it.
        low_open: Leaves `low` itself out, so that the bound is the next number above it.
        high_open: Leaves `high` itself out.

    >>> Float(0, 1).check(1)
    Ok(value=1.0)
    >>> 0.0 in Float(0, 1, low_open=True)
    False
    """

    __slots__ = ("_is_float64", "_open_sides")

    _arguments: ClassVar[dict[str, Any]] = {"_open_sides": (False, False)}
    python_type = float
    _variant = value.Float

    def __init__(
        self,
        low: float = -math.inf,
        high: float = math.inf,
        dtype: DTypeLike = np.float64,
        *,
        low_open: bool = False,
        high_open: bool = False,
    ) -> None:
        if (dtype := dtype_argument(dtype)).kind != "f":
            raise ArgumentTypeError(
                f"dtype must be a float type, got {DTYPE_NAMES[dtype]}: see Int"
            )
        self._open_sides = (
            bool_argument("low_open", low_open),
            bool_argument("high_open", high_open),
        )
        spec = ScalarSpec(low, high, dtype)
        if low_open or high_open:
            spec = ScalarSpec(*self._step_open_bounds(spec, outward=False), dtype)
        super().__init__(spec)

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._is_float64 = self._dtype.itemsize == 8

    def __repr__(self) -> str:
        spec = ScalarSpec(*self._step_open_bounds(self._spec, outward=True), self._dtype)
        arguments = (
            []
            if spec == ScalarSpec(-math.inf, math.inf, np.float64)
            else [spec.spelled_arguments()]
        )
        arguments += compress(["low_open=True", "high_open=True"], self._open_sides)
        return f"Float({', '.join(arguments)})"

    def _step_open_bounds(self, spec: ScalarSpec, *, outward: bool) -> tuple[float, float]:
        """Return the bounds of `spec`, with each open one moved to the next number."""
        ends = np.array([spec.low, spec.high], spec.dtype)
        targets = np.array([-np.inf, np.inf] if outward else [np.inf, -np.inf], spec.dtype)
        with np.errstate(all="ignore"):
            low, high = np.where(self._open_sides, np.nextafter(ends, targets), ends).tolist()
        return low, high

    def _settings(self) -> object:
        # A guard moves a rounding error onto a closed bound, and refuses it at an open one.
        return self._open_sides if any(self._open_sides) else None

    def _as_box(self, shape: tuple[int, ...]) -> Box[Any]:
        box = super()._as_box(shape)
        box._open_sides = self._open_sides
        return box

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        if type(x) is float and self._is_float64:  # It needs no rounding.
            return self._low <= x <= self._high  # type: ignore[no-any-return]
        return super().contains(x)

    @cached_property
    def _narrowing(self) -> struct.Struct:
        return struct.Struct("<" + self._dtype.char)

    def _rounded(self, x: float) -> float:
        """Round a float that does not overflow to the dtype."""
        narrowing = self._narrowing
        rounded: float = narrowing.unpack(narrowing.pack(x))[0]
        return rounded

    def _validate(self, x: Any, policy: Policy) -> float:
        # Rounding keeps order, so a number between the bounds stays between them.
        if type(x) is float and self._low <= x <= self._high:
            if self._is_float64:
                return x
            if abs(x) <= _LARGEST_FLOAT16:
                return self._rounded(x)
        elif type(x) is np.float64 and self._is_float64 and self._low <= x <= self._high:
            return float(x)
        return super()._validate(x, policy)

    @cached_property
    def _sampled(self) -> Box[Any]:
        """The Box to draw from. A bound at the largest float counts as no bound there."""
        largest = LARGEST_FLOATS[self._dtype]
        low = -math.inf if self._low == -largest < self._high else self._low
        high = math.inf if self._high == largest > self._low else self._high
        return Box(low, high, (), self._dtype)

    def _sample(self, rng: Generator) -> float:
        low, high = self._low, self._high
        # As the Box would, with no array.
        if self._is_float64 and low > -_HALF_OF_LARGEST and high < _HALF_OF_LARGEST:
            return low + rng.random() * (high - low)  # type: ignore[no-any-return]
        return float(self._sampled._sample(rng))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[float]:
        numbers: list[float] = self._sampled._sampler(rng, (n,)).tolist()
        return numbers

    def _near_miss_values(self) -> list[Value]:
        arrays = [v.value for v in self._box._near_miss_values() if type(v) is value.FloatArray]
        return [*(value.Float(x.item()) for x in arrays if not x.ndim), value.Bool(False)]


class Int(Scalar[int], is_kind=True):
    """A Python `int` from `low` to `high`. It is a quantity; for categories see `Discrete`.

    Bools are refused. With a bound missing, `sample` draws small numbers.

    Args:
        low: The smallest member. None is the smallest that `dtype` holds.
        high: The largest member. None is the largest that `dtype` holds.
        dtype: The integer type of batches and messages.

    >>> 3 in Int(0, 9), True in Int(0, 9)
    (True, False)
    """

    __slots__ = ("_was_given_both_bounds",)

    _arguments: ClassVar[dict[str, Any]] = {"_was_given_both_bounds": False}
    python_type = int
    _variant = value.Int

    def __init__(
        self, low: Integer | None = None, high: Integer | None = None, dtype: DTypeLike = np.int64
    ) -> None:
        self._was_given_both_bounds = low is not None and high is not None
        super().__init__(ScalarSpec(low, high, dtype_argument(dtype, integer=True)))

    def __repr__(self) -> str:
        lowest, highest = INT_RANGES[self._dtype]
        low = None if self._low == lowest and lowest else self._low
        high = None if self._high == highest else self._high
        if self._settings():
            low, high = self._low, self._high
        bounds = [] if low is None and high is None else [str(low), str(high)]
        dtype = None if self._dtype == np.int64 else spell_field(self._spec, "dtype")
        return f"Int({spell_call(*bounds, dtype=dtype)})"

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        if type(x) is int:  # It needs no conversion, and a miss needs no message.
            return self._low <= x <= self._high  # type: ignore[no-any-return]
        return super().contains(x)

    def _validate(self, x: Any, policy: Policy) -> int:
        if (type(x) is int or type(x) is np.int64) and self._low <= x <= self._high:
            return int(x)
        return super()._validate(x, policy)

    def _reaches_a_limit(self) -> bool:
        """Say whether a bound is at the limit of a dtype wider than a byte, as a missing one is."""
        lowest, highest = INT_RANGES[self._dtype]
        return self._dtype.itemsize > 1 and bool(self._high == highest or self._low == lowest < 0)

    @cached_property
    def _lacks_a_bound(self) -> bool:
        """Whether to draw small numbers."""
        return self._reaches_a_limit() and not self._was_given_both_bounds

    def _settings(self) -> object:
        return "draws evenly" if self._reaches_a_limit() and self._was_given_both_bounds else None

    def _sample(self, rng: Generator) -> int:
        low, high = self.low, self.high
        if not self._lacks_a_bound:
            return low + random_below(rng, high - low + 1)
        nearest_zero = min(max(0, low), high)
        while True:
            distance = rng.geometric(_CHANCE_TO_STOP) - 1
            x = nearest_zero + (distance if random_below(rng, 2) else -1 - distance)
            if low <= x <= high:
                return x

    def _near_miss_values(self) -> list[Value]:
        past = value.Int(self._low - 1), value.Int(self._high + 1)
        return [*past, value.Float(float(self._low)), value.Bool(False)]


class Bool(Scalar[bool], is_kind=True):
    """True or False. Numbers are refused, 0 and 1 too. A mask is a pair, for False and for True.

    >>> True in Bool(), 1 in Bool()
    (True, False)
    """

    __slots__ = ()

    python_type = bool
    _variant = value.Bool

    def __init__(self) -> None:
        super().__init__(ScalarSpec(dtype=np.bool_))

    def __repr__(self) -> str:
        return "Bool()"

    def contains(self, x: object) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        return type(x) is bool or (type(x) is not int and super().contains(x))

    def _validate(self, x: Any, policy: Policy) -> bool:
        return bool(x) if type(x) is bool or type(x) is np.bool_ else super()._validate(x, policy)

    def _sample(self, rng: Generator) -> bool:
        return random_below(rng, 2) == 1

    def _near_miss_values(self) -> list[Value]:
        return [value.Int(0), value.Int(1)]
