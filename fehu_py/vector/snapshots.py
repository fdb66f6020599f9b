"""Copies of infos and results, so that an environment may go on using its own objects."""

import copy
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.arguments import DTYPES

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, type(None), *[dtype.type for dtype in DTYPES.values()]}
)

# The copy that has been made of each object, by its `id`.
_Copies: TypeAlias = dict[int, Any]


def snapshot(x: Any) -> Any:
    """Copy an info deeply. An object in it that cannot be copied, such as a lock, is kept."""
    # Most infos hold only numbers, and this is four times as fast on those.
    if type(x) is dict and _IMMUTABLE.issuperset(map(type, x.values())):
        return x.copy()
    return _copy(x, {}, _copied_if_possible)


def copy_of_data(x: Any) -> Any:
    """Copy the arrays and the standard containers in `x`, and keep all other objects.

    This suits arguments and attributes, which may be a whole simulator or a shared policy.
    """
    return _copy(x, {}, lambda other: other)


def _copied_if_possible(x: object) -> object:
    try:
        return copy.deepcopy(x)
    except Exception:
        return x


def _copy(x: Any, copies: _Copies, copy_other: Callable[[Any], Any]) -> Any:
    kind = type(x)
    if kind in _IMMUTABLE:
        return x
    if id(x) in copies:
        return copies[id(x)]
    if (isinstance(x, np.ndarray) and not x.dtype.hasobject) or kind is bytearray:
        return x.copy()
    if kind in (dict, OrderedDict, defaultdict):
        mapping = copies[id(x)] = x.copy()
        for key, item in x.items():
            if type(item) not in _IMMUTABLE:
                mapping[key] = _copy(item, copies, copy_other)
        return mapping
    if kind in (list, deque):
        items = copies[id(x)] = [] if kind is list else deque[Any](maxlen=x.maxlen)
        items.extend([_copy(item, copies, copy_other) for item in x])
        return items
    if kind is tuple or (isinstance(x, tuple) and hasattr(x, "_make")):
        parts = [_copy(item, copies, copy_other) for item in x]
        return tuple(parts) if kind is tuple else x._make(parts)
    return copy_other(x.copy() if kind in (set, np.ndarray) else x)
