"""Checks on the arguments of constructors and calls, and the limits on their sizes."""

import contextlib
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any, Final, TypeAlias, TypeVar

import numpy as np

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe

# The sizes past which input is refused.


MAX_SPACE_DEPTH: Final = 32
MAX_VALUE_DEPTH: Final = 128

# The leaves of one annotation. A few classes that each use the next twice can describe billions.
MAX_ANNOTATION_LEAVES: Final = 2**16

# An element of Json. Lists that each hold the next twice can describe billions of values, and the
# time to write an integer grows faster than its digits.
MAX_JSON_DEPTH: Final = 64
MAX_JSON_NODES: Final = 2**22
MAX_JSON_INTEGER_BITS: Final = 1024

# Also the longest Text or Sequence that a spec may ask for.
MAX_ITEMS: Final = 2**31

# NumPy arrays take 64 axes, but its flat iterator and broadcaster stop at 32.
MAX_AXES: Final = 32

# The size of a cardinality. Python would need many minutes for a number that is larger.
MAX_COUNT_BITS: Final = 2**27


T = TypeVar("T")

Integer: TypeAlias = int | np.integer[Any]

# The dtypes that mean the same on every platform, by their names on the wire.
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64"),
    )
}
# `dtype.name` is computed in Python on every access.
DTYPE_NAMES: dict[np.dtype[Any], str] = {dtype: name for name, dtype in DTYPES.items()}


def int_argument(name: str, x: Any, low: int | None = None, high: int | None = None) -> int:
    """Return `x` as a Python int within the inclusive limits. A bool is no integer here."""
    try:
        number = operator.index(x) if not isinstance(x, bool | np.bool_) else None
    except TypeError:
        number = None
    if number is None:
        raise ArgumentTypeError(f"{name} must be an integer, got {describe(x)}")
    if low is not None and number < low:
        raise ArgumentError(f"{name} must be at least {low}, got {describe(number)}")
    if high is not None and number > high:
        raise ArgumentError(f"{name} must be at most {high}, got {describe(number)}")
    return number


def bool_argument(name: str, x: object) -> bool:
    """Return `x` as a Python bool."""
    if not isinstance(x, bool | np.bool_):
        raise ArgumentTypeError(f"{name} must be True or False, got {describe(x)}")
    return bool(x)


def real_argument(name: str, x: Any, wanted: str, low: float, high: float) -> float:
    """Return `x` as a Python float within the inclusive limits, which `wanted` puts in words."""
    if isinstance(x, bool) or not isinstance(x, numbers.Real):
        raise ArgumentTypeError(f"{name} must be {wanted}, got {describe(x)}")
    with contextlib.suppress(OverflowError):
        if low <= (number := float(x)) <= high:
            return number
    raise ArgumentError(f"{name} must be {wanted}, got {describe(x)}")


def timeout_argument(x: object) -> float:
    """Return a number of seconds, which is infinite for None."""
    wanted = "a number of seconds above 0, or None"
    return math.inf if x is None else real_argument("timeout", x, wanted, math.ulp(0), math.inf)


def function_argument(name: str, x: T, wanted: str = "a function") -> T:
    """Return `x`, which must be callable."""
    if not callable(x):
        raise ArgumentTypeError(f"{name} must be {wanted}, got {describe(x)}")
    return x


def options_argument(x: object) -> None:
    """Refuse options for `reset` that are no mapping."""
    if x is not None and not isinstance(x, Mapping):
        raise ArgumentTypeError(f"options must be a dict or None, got {describe(x)}")


def text_argument(name: str, x: object) -> str:
    """Return `x` as a plain str that UTF-8 can carry."""
    if not isinstance(x, str):
        raise ArgumentTypeError(f"{name} must be a string, got {describe(x)}")
    try:
        return str.encode(x).decode()
    except UnicodeEncodeError:
        raise ArgumentError(f"{name} holds a lone surrogate: {describe(x)}") from None


def ordered_argument(name: str, x: object) -> tuple[Any, ...]:
    """Return the items of `x`, which must come in the same order in every process."""
    is_unordered = isinstance(x, Set) and not isinstance(x, type({}.keys()) | type({}.items()))
    is_scalar = isinstance(x, np.ndarray) and x.ndim == 0
    if not isinstance(x, Iterable) or isinstance(x, str | bytes) or is_unordered or is_scalar:
        raise ArgumentTypeError(f"{name} must be a list or other ordered items, got {describe(x)}")
    return tuple(x)


def fields_argument(name: str, x: object) -> dict[str, Any]:
    """Return a mapping, or pairs, as a dict with distinct string keys."""
    fields: dict[str, Any] = {}
    for pair in x.items() if isinstance(x, Mapping) else ordered_argument(name, x):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentTypeError(f"{name} must be a mapping or pairs, got {describe(pair)}")
        key = text_argument(f"a key of {name}", pair[0])
        if key in fields:
            raise ArgumentError(f"{name} has the duplicate key {describe(key)}")
        fields[key] = pair[1]
    return fields


def shape_argument(name: str, x: object) -> tuple[int, ...]:
    """Return a size, or a list of sizes, as a shape within the limits."""
    sizes = (x,) if isinstance(x, int | np.integer) else ordered_argument(name, x)
    if len(sizes) > MAX_AXES:
        raise ArgumentError(f"{name} has {len(sizes)} axes, and the limit is {MAX_AXES}")
    shape = tuple([int_argument(f"each size in {name}", size, 0, MAX_ITEMS) for size in sizes])
    # An empty axis must not hide huge ones, which a loop would still walk.
    if math.prod(filter(None, shape)) > MAX_ITEMS:
        raise ArgumentError(f"{name} {shape} is past the limit of 2**31 items")
    return shape


def dtype_argument(x: Any, *, integer: bool = False) -> np.dtype[Any]:
    """Return the native form of a portable dtype, so that `is` can compare it."""
    try:
        name = None if x is None else DTYPE_NAMES.get(np.dtype(x).newbyteorder("="))
    except (TypeError, ValueError, SyntaxError):
        name = None
    if name is None or (integer and DTYPES[name].kind not in "iu"):
        wanted = "an integer type" if integer else "bool, an integer type, or float16, 32 or 64"
        got = x.name if isinstance(x, np.dtype) else describe(x)
        raise ArgumentTypeError(f"dtype must be {wanted}, got {got}")
    return DTYPES[name]
