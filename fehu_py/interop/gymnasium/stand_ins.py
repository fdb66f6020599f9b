"""A space of ours that stands in for a Gymnasium environment's own."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from fehu_py import spec as specs
from fehu_py._core.errors import ArgumentError, UnsupportedSpaceError, describe, located, under
from fehu_py._core.extras import needs_extra
from fehu_py.interop.gymnasium.elements import Conversion, exporter, importer, unchanged
from fehu_py.interop.gymnasium.spaces import parts_of, read_space
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.product import Product
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spec.composites import children_of
from fehu_py.spec.leaves import ArraySpec

with needs_extra("gymnasium"):
    from gymnasium import spaces

_ARRAYS = (spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete)
_COMPOSITES = (spaces.Tuple, spaces.Dict, spaces.Sequence, spaces.OneOf, spaces.Graph)
_STANDARD = (spaces.Discrete, spaces.Text, *_ARRAYS, *_COMPOSITES)


class Crossing(NamedTuple):
    """The conversions from Gymnasium's elements to ours, and back."""

    inward: Conversion
    outward: Conversion


def require_same_form(ours: Space[Any], theirs: spaces.Space[Any]) -> None:
    """Refuse a stand-in of another kind, shape or set of keys. Bounds and dtypes may differ."""
    if not isinstance(theirs, _STANDARD):
        return
    if isinstance(ours, Choice) and isinstance(theirs, spaces.Discrete):
        _require_plain_numbering(ours, theirs)
    if isinstance(ours, Derived):
        return require_same_form(ours.base, theirs)
    steps, their_parts = [step for step, _ in children_of(ours.spec)], parts_of(theirs)
    if not _has_form(ours.spec, theirs) or set(steps) != their_parts.keys():
        raise ArgumentError(f"{ours!r} cannot stand in for Gymnasium's {describe(str(theirs))}")
    for step, part in zip(steps, ours._subspaces, strict=True):
        with under(step):
            require_same_form(part, their_parts[step])


def _require_plain_numbering(ours: Choice[Any], theirs: spaces.Discrete[Any]) -> None:
    """Refuse options that look like the environment's own numbers, but would cross as others."""
    numbers = [x.value if isinstance(x, enum.Enum) else x for x in ours.options]
    their_numbers = Discrete(theirs.n, start=theirs.start)
    is_misleading = all(map(their_numbers.contains, numbers)) and numbers != list(range(ours.n))
    if is_misleading or theirs.start:
        raise ArgumentError(
            f"{ours!r} cannot stand in for Gymnasium's {theirs}: each option would cross as its "
            "position, counted from 0. List the options in the order of those numbers, or use "
            "MapAction or MapObservation"
        )


def _has_form(spec: specs.Spec, theirs: spaces.Space[Any]) -> bool:
    if isinstance(spec, ArraySpec):
        return isinstance(theirs, _ARRAYS) and spec.shape == theirs.shape
    if isinstance(spec, specs.DiscreteSpec) and isinstance(theirs, spaces.Discrete):
        # A label must name a number that the environment knows.
        return spec.labels is None or bool(spec.start == theirs.start and spec.n <= theirs.n)
    if isinstance(spec, specs.SequenceSpec) and isinstance(theirs, spaces.Sequence):
        return spec.stack == theirs.stack
    return isinstance(theirs, getattr(spaces, spec.kind))


def crossing(ours: Space[Any], theirs: spaces.Space[Any]) -> Crossing:
    """Choose the conversions. A custom space's elements are its stand-in's, and cross unchanged."""
    if not isinstance(theirs, _STANDARD):
        return Crossing(unchanged, unchanged)
    with contextlib.suppress(UnsupportedSpaceError):  # Raised if it holds a custom space.
        # Their dtypes, not ours: Gymnasium's spaces refuse a dtype that is too wide.
        return Crossing(importer(ours), exporter(ours, read_space(theirs)))
    if not isinstance(ours, Product):
        return Crossing(importer(ours), exporter(ours))
    their_parts = parts_of(theirs)
    pairs = zip(ours._steps, ours._subspaces, strict=True)
    inward, outward = zip(*[crossing(part, their_parts[step]) for step, part in pairs], strict=True)
    return Crossing(
        partial(_convert_parts, ours._plain, ours, inward),
        partial(_convert_parts, ours, ours._plain, outward),
    )


def _convert_parts(
    source: Product[Any], target: Product[Any], conversions: Sequence[Conversion], x: object
) -> Any:
    pairs = zip(conversions, source._split(x), strict=True)
    return target._join(located(source._steps, (convert(part) for convert, part in pairs)))
