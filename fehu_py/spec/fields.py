"""The table of a spec's fields, from which `repr`, pickles and documents take names and defaults.

The table is the constructor's signature: each argument is also an attribute of the same name.
"""

import inspect
from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from fehu_py._core.frozen_arrays import core_of

REQUIRED: Final = inspect.Parameter.empty

_TABLES: dict[type, Mapping[str, Any]] = {}


def fields_of(cls: type) -> Mapping[str, Any]:
    """Map each field of a spec class, in order, to its default or to `REQUIRED`."""
    if cls not in _TABLES:
        _TABLES[cls] = {name: x.default for name, x in inspect.signature(cls).parameters.items()}
    return _TABLES[cls]


def has_default(spec: Any, name: str) -> bool:
    """Return whether a field holds its default, so that it may be left out."""
    field, default = getattr(spec, name), fields_of(type(spec))[name]
    if default is REQUIRED:
        return False
    if default is None and name in ("low", "high"):  # A scalar holds None as its dtype's limit.
        default = getattr(type(spec)(dtype=spec.dtype), name)
    return bool(
        (core_of(field) == default).all() if type(field) is np.ndarray else field == default
    )
