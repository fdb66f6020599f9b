"""Copies of infos and results, so that an environment may go on using its own arrays."""

from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

_IMMUTABLE = frozenset({int, float, bool, str, type(None), np.float32, np.float64, np.int64})


def snapshot(x: Any) -> Any:
    """Copy the arrays, dicts, lists, deques, sets and tuples in `x`. Other objects are kept.

    `copy.deepcopy` would fail on a lock or a file, and would copy a whole simulator.
    """
    # Most infos hold only numbers, and this is four times as fast on those.
    if type(x) is dict and _IMMUTABLE.issuperset(map(type, x.values())):
        return x.copy()
    return _copy(x, {})


def _copy(x: Any, copies: dict[int, Any]) -> Any:
    if type(x) in _IMMUTABLE:
        return x
    if id(x) in copies:
        return copies[id(x)]
    if isinstance(x, np.ndarray) or type(x) in (set, bytearray):
        return x.copy()
    if type(x) in (dict, OrderedDict, defaultdict):
        mapping = copies[id(x)] = x.copy()
        for key, item in x.items():
            if type(item) not in _IMMUTABLE:
                mapping[key] = _copy(item, copies)
        return mapping
    if type(x) in (list, deque):
        items = copies[id(x)] = [] if type(x) is list else deque[Any](maxlen=x.maxlen)
        items.extend([_copy(item, copies) for item in x])
        return items
    if type(x) is tuple:
        return tuple([_copy(item, copies) for item in x])
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return x._make([_copy(item, copies) for item in x])
    return x
