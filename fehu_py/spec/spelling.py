"""Short spellings of constructor arguments, for `repr` and for messages."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array

_MOST_ITEMS = 16
_LONGEST_LIST = 1000
_LONGEST_STRING = 128


def spell_call(*positional: str, **keywords: object) -> str:
    """Join arguments that are already spelled, leaving out keywords that are None."""
    named = (f"{name}={text}" for name, text in keywords.items() if text is not None)
    return ", ".join([*positional, *named])


def spell_field(spec: Any, name: str) -> str:
    """Spell one field of a spec as the argument that would give it."""
    field = getattr(spec, name)
    if name in ("low", "high", "start"):
        return spell_bound(np.asarray(field, spec.dtype))
    if isinstance(field, np.ndarray):
        return spell_array(field)
    if isinstance(field, np.dtype):
        return f"np.{DTYPE_NAMES[field]}"
    if isinstance(field, Mapping):
        return spell_fields(field)
    if isinstance(field, str) and len(field) > _LONGEST_STRING:
        return f"{field[:_LONGEST_STRING]!r}..."
    if name in ("spaces", "labels"):
        return f"[{spell_items(map(repr, field))}]"
    return repr(field)


def spell_items(items: Iterable[str]) -> str:
    """Join the first items of a list, with an ellipsis for the rest."""
    shown: list[str] = []
    for item in items:
        if len(shown) == _MOST_ITEMS or sum(map(len, shown)) > _LONGEST_LIST:
            return ", ".join([*shown, "..."])
        shown.append(item)
    return ", ".join(shown)


def spell_fields(fields: Mapping[str, Any]) -> str:
    """Spell a dict, or pairs where the `Dict` constructor would reorder a dict."""
    if all(a < b for a, b in itertools.pairwise(fields)):
        return "{" + spell_items(f"{key!r}: {item!r}" for key, item in fields.items()) + "}"
    return "[" + spell_items(map(repr, fields.items())) + "]"


def spell_array(array: Array) -> str:
    """Spell an array as nested lists. A large one shows only its first numbers."""
    if not array.size:
        return f"np.zeros({array.shape}, int)"
    if array.ndim == 0:
        return _spell_number(array[()])
    if array.ndim == 1 or array.size > _MOST_ITEMS:
        return f"[{spell_items(map(_spell_number, array.flat))}]"
    return f"[{', '.join(map(spell_array, array))}]"


def spell_bound(bound: Array) -> str:
    """Spell a compact array, as one number if all its items are the same."""
    core = core_of(bound)
    return _spell_number(core.flat[0]) if core.size == 1 else spell_array(bound)


def _spell_number(x: object) -> str:
    return str(x).replace("inf", "np.inf")
