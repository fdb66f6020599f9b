"""Comparing users' own objects, which may hold arrays."""

import dataclasses
from collections.abc import Mapping

import attrs
import numpy as np


def same_data(a: object, b: object) -> bool:
    """Say whether `a == b`, where arrays are equal if their dtypes and items are. Never raises."""
    if a is b:
        return True
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    if type(a) is type(b):
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            return len(a) == len(b) and all(map(same_data, a, b))
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            return a.keys() == b.keys() and all(same_data(a[key], b[key]) for key in a)
        if (names := compared_fields(a)) is not None:
            return all(same_data(getattr(a, name, None), getattr(b, name, None)) for name in names)
    try:
        return bool(a == b) or (a != a and b != b)
    except Exception:  # Two tensors, or two objects that hold arrays, cannot say.
        return False


def compared_fields(x: object) -> list[str] | None:
    """Name the fields that `==` compares, if `x` is of a dataclass or an attrs class."""
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        return [field.name for field in dataclasses.fields(x) if field.compare]
    if attrs.has(cls := type(x)):
        return [field.name for field in attrs.fields(cls) if field.eq]
    return None
