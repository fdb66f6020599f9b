"""The one rule for turning any object into numbers of a dtype, or saying why not."""

import functools
import math
import operator
from collections.abc import Sequence
from itertools import repeat
from typing import Any, Final, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES, shape_argument
from fehu_py._core.errors import ElementError, Path, describe, describe_exception, located

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


class Policy(NamedTuple):
    """How strictly an object is read. Under no policy does a number wrap or overflow.

    Args:
        cast: Also rounds wider floats, and takes whole floats and anything with `__array__`.
        copy: Gives an element that shares nothing which can change with its input.
        bounds: What happens to a number past the bound of a Box or a scalar. "raise" refuses it,
            "warn" lets it pass, and "clip" moves it onto the bound. "snap" moves it only if
            rounding took it past. "ignore" tests no bound, length or charset of any kind, and asks
            only that each number fit its dtype exactly.
    """

    cast: bool = False
    copy: bool = False
    bounds: Literal["raise", "warn", "clip", "snap", "ignore"] = "raise"

    def for_keys(self) -> "Policy":
        """Return the policy for a Map's keys. Clipping one would give its value to another."""
        return self._replace(bounds="raise") if self.bounds == "clip" else self


# Membership, as `contains` defines it.
MEMBER: Final = Policy()
CAST: Final = Policy(cast=True)
# For flat vectors and batches.
FIT: Final = Policy(cast=True, bounds="ignore")
# For the guards.
COPY: Final = Policy(cast=True, copy=True)
SNAP: Final = Policy(cast=True, copy=True, bounds="snap")
PASS: Final = Policy(cast=True, copy=True, bounds="warn")

INT_RANGES: Final[dict[DType, tuple[int, int]]] = {
    dtype: (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    for dtype in DTYPES.values()
    if dtype.kind != "f"
}
LARGEST_FLOATS: Final[dict[DType, float]] = {
    dtype: float(np.finfo(dtype).max) for dtype in DTYPES.values() if dtype.kind == "f"
}
# How far the integers from zero all fit each float type.
EXACT_INTEGERS: Final[dict[DType, float]] = {
    dtype: 2 ** (int(np.finfo(dtype).nmant) + 1) - 1 for dtype in LARGEST_FLOATS
}
# Listed by type because `np.timedelta64` is a subclass of `np.integer`.
INTEGER_TYPES: Final = frozenset({int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQ")})
# NumPy's usual scalars, which fast paths know by their type.
COMMON_NUMPY_NUMBERS: Final = frozenset({np.float32, np.float64, np.int32, np.int64})

CAST_HINT: Final = "; convert it, or check with cast=True"

_ndarray = np.ndarray
_PLAIN_SEQUENCES = frozenset({list, tuple})
# By a dtype's kind, the Python types that NumPy converts to it faithfully or not at all.
_PLAIN_NUMBERS: dict[str, set[type]] = {
    "b": {bool},
    "i": {bool, int},
    "u": {bool, int},
    "f": {bool, int, float},
}


def to_array(x: object, dtype: DType, shape: Shape, policy: Policy) -> Array:
    """Return `x` as an array of this dtype and shape (itself, if it is one), or raise."""
    if type(x) is _ndarray:
        return x if x.dtype is dtype and x.shape == shape else _from_numpy(x, dtype, shape, policy)
    if type(x) is list:
        return _from_list(x, dtype, shape, policy)
    if isinstance(x, (list, tuple)):
        return _from_list(plain_items(x), dtype, shape, policy)
    if isinstance(x, np.generic):
        return _from_numpy(np.asarray(x), dtype, shape, policy)
    if isinstance(x, np.ndarray):
        return _from_numpy(foreign_array(x), dtype, shape, policy)
    if isinstance(x, (int, float)) and not shape:
        return np.array(_from_python(x, dtype, policy), dtype)
    if policy.cast and hasattr(x, "__array__"):
        return _from_numpy(foreign_array(x), dtype, shape, policy)
    raise _misshapen(x, shape)


def to_int(x: Any, dtype: DType, policy: Policy) -> int:
    """Return `x` as a Python int, or raise. An integer need not fit `dtype`."""
    if type(x) in INTEGER_TYPES:
        return int(x)
    return int(to_array(x, dtype, (), policy))


def needs_cast(source: DType, dtype: DType) -> bool:
    """Say whether `source` is a float that only a cast may turn into `dtype`."""
    return source.kind == "f" and (dtype.kind != "f" or source.itemsize > dtype.itemsize)


def integers_as_floats(x: Array, dtype: DType) -> Array:
    """Convert an integer array to a float type, or raise if that would round an item."""
    limit = EXACT_INTEGERS[dtype]
    if not x.size or (-limit <= x.item(x.argmin()) and x.item(x.argmax()) <= limit):
        return x.astype(dtype)
    rounded = _to_floats(x, dtype, CAST)
    # Python compares an int with a float exactly, where NumPy would round the int first.
    changed = np.asarray(rounded.astype(object) != x.astype(object))
    if changed.any():
        index = first_index(changed)
        raise _rounded_integer(x[index], dtype, index)
    return rounded


def innermost_items(x: Sequence[Any], shape: Shape) -> Sequence[Any] | None:
    """List the items of plain, nested lists in row-major order. None if `shape` is not theirs."""
    if len(x) != shape[0]:
        return None
    for size in shape[1:]:
        # Counting and `iadd` take half the time of sets and `chain` on an image's many rows.
        are_lists = operator.countOf(map(type, x), list) == len(x)
        if not (are_lists or _PLAIN_SEQUENCES.issuperset(map(type, x))):
            return None
        if operator.countOf(map(len, x), size) != len(x):
            return None
        x = functools.reduce(operator.iadd, x, [])
    return x


def foreign_array(x: object) -> Array:
    """Ask an object, such as a tensor, for its array."""
    # `np.asarray` would uncover whatever lies under the mask.
    if type(x) is not np.ndarray and isinstance(x, np.ndarray) and np.ma.is_masked(x):
        raise ElementError("a masked item is no number", first_index(np.ma.getmaskarray(x)))
    try:
        return np.asarray(x)
    except Exception as error:
        raise ElementError(f"{describe(x)} gave no array: {describe_exception(error)}") from error


def plain_items(x: Sequence[Any]) -> Sequence[Any]:
    """Return a tuple's or a list's items. A subclass may misreport its length, so it is copied."""
    return x if type(x) is tuple or type(x) is list else tuple(x)


def array_argument(name: str, x: object) -> object:
    """List a range, a deque or the like. Arguments may be one, though elements may not."""
    if isinstance(x, Sequence) and not isinstance(x, str | bytes | list | tuple):
        shape_argument(f"the shape of {name}", len(x))
        return list(x)
    return x


def shape_of(x: object) -> Shape:
    """Return the shape that `x` would have as an array, going by its first items."""
    sizes: list[int] = []
    # A list may hold itself; no array has more than 64 axes.
    while isinstance(x, (list, tuple)) and len(sizes) <= 64:
        sizes.append(len(x))
        x = x[0] if x else None
    return (*sizes, *(foreign_array(x).shape if hasattr(x, "__array__") else ()))


def first_index(flags: Array) -> tuple[int, ...]:
    """Return the index of the first true item."""
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))


def _misshapen(x: object, shape: Shape) -> ElementError:
    wanted = f"an array with shape {shape}" if shape else "one number"
    return ElementError(f"expected {wanted}, got {describe(x)}")


def _from_list(x: Sequence[Any], dtype: DType, shape: Shape, policy: Policy) -> Array:
    if not shape or len(x) != shape[0]:
        raise _misshapen(x, shape)
    # One NumPy call converts plain numbers. Row by row, any failure gets its path.
    if len(shape) == 1:
        if (array := _from_plain_numbers(x, dtype, policy)) is not None:
            return array
    elif (items := innermost_items(x, shape)) is not None:
        if (array := _from_plain_numbers(items, dtype, policy)) is not None:
            return array.reshape(shape)
    rows = located(
        range(len(x)), map(to_array, x, repeat(dtype), repeat(shape[1:]), repeat(policy))
    )
    return np.array(rows, dtype).reshape(shape)


def _from_plain_numbers(items: Sequence[Any], dtype: DType, policy: Policy) -> Array | None:
    kind = dtype.kind
    if _PLAIN_NUMBERS[kind].issuperset(map(type, items)):
        try:
            if kind != "f":
                return np.array(items, dtype)
            # No item is longer than the vector. So none will round to infinity and, under FIT,
            # no integer will round at all.
            is_exact = policy.bounds == "ignore" and int in map(type, items)
            if math.hypot(*items) <= (EXACT_INTEGERS if is_exact else LARGEST_FLOATS)[dtype]:
                return np.array(items, dtype)
        except (OverflowError, FloatingPointError):
            pass
    return None


def _from_python(x: int | float, dtype: DType, policy: Policy) -> Any:
    if dtype.kind == "f":
        try:
            with np.errstate(all="ignore"):
                rounded = dtype.type(float(x))
        except OverflowError:
            raise _unfit(x, dtype) from None
        if math.isinf(rounded) and not math.isinf(x):
            raise _unfit(x, dtype)
        if policy.bounds == "ignore" and isinstance(x, int) and int(rounded) != x:
            raise _rounded_integer(x, dtype)
        return rounded
    if isinstance(x, float):
        if not x.is_integer():
            raise _fractional(x)
        if not policy.cast:
            raise ElementError(f"expected an integer, got the float {describe(x)}")
    low, high = INT_RANGES[dtype]
    if not low <= int(x) <= high:
        raise _unfit(x, dtype)
    return int(x)


def _from_numpy(x: Array, dtype: DType, shape: Shape, policy: Policy) -> Array:
    if x.shape != shape:
        raise _misshapen(x, shape)
    source = x.dtype
    if source == dtype:
        return x
    if source.kind not in "biuf":
        raise ElementError(f"expected numbers, got {describe(x)}")
    if source.kind != "f" and dtype.kind == "f" and policy.bounds == "ignore":
        return integers_as_floats(x, dtype)
    if source.kind != "f" and np.can_cast(source, dtype):
        return x.astype(dtype)
    if not policy.cast and needs_cast(source, dtype):
        got = DTYPE_NAMES.get(source) or source.name
        raise ElementError(f"expected {DTYPE_NAMES[dtype]}, got {got}{CAST_HINT}")
    return _to_floats(x, dtype, policy) if dtype.kind == "f" else _to_integers(x, dtype)


@np.errstate(all="ignore")
def _to_floats(x: Array, dtype: DType, policy: Policy) -> Array:
    rounded = x.astype(dtype)
    infinite = np.isinf(rounded)
    if 1 in infinite.tobytes() and (overflowed := infinite & np.isfinite(x)).any():
        index = first_index(overflowed)
        raise _unfit(x[index], dtype, index)
    if (
        policy.bounds == "ignore"
        and x.dtype.kind == "f"
        and np.count_nonzero(changed := rounded != x)
    ):
        if (changed := changed & ~np.isnan(x)).any():
            index = first_index(changed)
            raise ElementError(f"{x[index]} would change as {DTYPE_NAMES[dtype]}", index)
    return rounded


@np.errstate(all="ignore")
def _to_integers(x: Array, dtype: DType) -> Array:
    low, high = INT_RANGES[dtype]
    if x.dtype.kind == "f":
        if np.count_nonzero(fractional := x != np.trunc(x)):
            index = first_index(fractional)
            raise _fractional(x[index], index)
        # Unlike `high`, these two are exact as float64: each is zero or a power of two.
        outside = (x < np.float64(low)) | (x >= np.float64(high + 1))
    else:
        outside = (x < low) | (x > high)
    if np.count_nonzero(outside):
        index = first_index(outside)
        raise _unfit(x[index], dtype, index)
    return x.astype(dtype)


def _fractional(x: object, path: Path = ()) -> ElementError:
    return ElementError(f"expected an integer, got {describe(x)}", path)


def _rounded_integer(x: object, dtype: DType, path: Path = ()) -> ElementError:
    return ElementError(f"the integer {describe(x)} would round as {DTYPE_NAMES[dtype]}", path)


def _unfit(x: object, dtype: DType, path: Path = ()) -> ElementError:
    low, high = INT_RANGES.get(dtype) or (-LARGEST_FLOATS[dtype], LARGEST_FLOATS[dtype])
    return ElementError(
        f"{describe(x)} does not fit {DTYPE_NAMES[dtype]}, which holds {low} to {high}", path
    )


_STRUCT_CODES = {
    **{"b1": "?", "f2": "e", "f4": "f", "f8": "d"},
    **{"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"},
}


def struct_code(dtype: DType) -> str:
    """Return the letter by which `struct` knows a dtype, at its standard size."""
    return _STRUCT_CODES[f"{dtype.kind}{dtype.itemsize}"]
