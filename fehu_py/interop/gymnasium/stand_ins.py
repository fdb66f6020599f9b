"""Choosing our space for a Gymnasium environment's: its own twin, or a stand-in that fits it."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias, TypeVar, assert_never

from gymnasium import spaces

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe, located, under
from fehu_py.interop.gymnasium.bridge import seeded_stream
from fehu_py.interop.gymnasium.specs import FehuSpace, is_custom, paired_parts, parts_of, read_space
from fehu_py.spaces.base import Space, space_argument, unseeded_copy
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import Structure, from_spec, underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.union import Union

T = TypeVar("T")

# A dict replaces only some keys of a Gymnasium Dict.
StandIn: TypeAlias = Space[T] | dict[str, Any]


def our_spaces(
    env: object, prefix: str, observations: StandIn[Any] | None, actions: StandIn[Any] | None
) -> tuple[Space[Any], Space[Any]]:
    """Return our two spaces for `env`.

    `prefix` goes before the names of its spaces: "single_" for a vector environment.
    """

    def choose(name: str, stand_in: StandIn[Any] | None) -> Space[Any]:
        theirs: Any = getattr(env, prefix + name, None)
        with under(name):
            ours = _our_space(theirs, stand_in)
        # The caller may use a stand-in elsewhere, so only a copy of it follows their seed.
        if ours is stand_in and seeded_stream(ours) is None and seeded_stream(theirs) is not None:
            return unseeded_copy(ours)
        return ours

    return choose("observation_space", observations), choose("action_space", actions)


def default_out_of_bounds(chosen: OutOfBounds | None, stand_in: object) -> OutOfBounds:
    """Fill in the setting. Gymnasium's own bounds are only advice, but the caller's are meant."""
    if chosen is not None:
        return chosen
    return "warn" if stand_in is None else "raise"


def _our_space(theirs: object, stand_in: StandIn[Any] | None) -> Space[Any]:
    """Return the stand-in, if it fits the Gymnasium space, or with none that space's own twin."""
    if not isinstance(theirs, spaces.Space):
        raise ArgumentTypeError(f"expected a Gymnasium space, got {describe(theirs)}")
    if stand_in is None:
        return from_spec(read_space(theirs))
    if isinstance(stand_in, dict):
        return _with_keys_replaced(theirs, stand_in)
    _require_same_form(space_argument("a stand-in", stand_in), theirs)
    return stand_in


def _with_keys_replaced(theirs: spaces.Space[Any], stand_ins: dict[str, Any]) -> Space[Any]:
    if not isinstance(theirs, spaces.Dict):
        raise ArgumentError(
            f"a plain dict replaces keys of a Dict, but Gymnasium's space is "
            f"{describe(str(theirs))}: give a space"
        )
    parts = theirs.spaces
    for key in stand_ins:
        if key not in parts:
            keys = ", ".join(map(describe, parts))
            raise ArgumentError(f"Gymnasium's Dict has no key {describe(key)}; it has {keys}")
    chosen = (_our_space(part, stand_ins.get(key)) for key, part in parts.items())
    return Dict(list(zip(parts, located(list(parts), chosen), strict=True)))


def _require_same_form(ours: Space[Any], theirs: spaces.Space[Any]) -> None:
    """Refuse a stand-in of another kind, shape or set of keys. Bounds and dtypes may differ."""
    if is_custom(theirs):
        return
    if isinstance(ours, Choice) and isinstance(theirs, spaces.Discrete):
        _require_plain_numbering(ours, theirs)
    if isinstance(ours, Derived):
        return _require_same_form(ours.base, theirs)
    space = underlying(ours)
    if not _has_form(space, theirs):
        raise ArgumentError(f"{ours!r} cannot stand in for Gymnasium's {describe(str(theirs))}")
    if isinstance(ours, Union) and getattr(theirs, "labels", None) is None:
        _require_distinct_branches(ours, theirs)
    for step, both in paired_parts(space, theirs).items():
        with under(step):
            _require_same_form(*both)


def _require_plain_numbering(ours: Choice[Any], theirs: spaces.Discrete[Any]) -> None:
    """Refuse options that look like the environment's own numbers, but would be sent as others."""
    numbers = [x.value if isinstance(x, enum.Enum) else x for x in ours.options]
    their_numbers = Discrete(theirs.n, start=theirs.start)
    is_misleading = all(map(their_numbers.contains, numbers)) and numbers != list(range(ours.n))
    if is_misleading or theirs.start:
        raise ArgumentError(
            f"{ours!r} cannot stand in for Gymnasium's {theirs}: each option would be sent as its "
            "position, counted from 0. List the options in the order of those numbers, or use "
            "MapAction or MapObservation"
        )


def _require_distinct_branches(ours: Space[Any], theirs: spaces.Space[Any]) -> None:
    """Refuse a Union, whose order is not the one written, if another order might fit as well."""
    space, branches = underlying(ours), parts_of(theirs).values()
    assert isinstance(space, Sum)
    if any(sum(_fits(own, branch) for branch in branches) > 1 for own in space.branches):
        raise ArgumentError(
            f"{ours!r} cannot stand in for Gymnasium's {describe(str(theirs))}: a Union sorts its "
            "branches by label, and these could be mistaken for each other. Use OneOf with "
            "labels=, in Gymnasium's order"
        )


def _fits(ours: Space[Any], theirs: spaces.Space[Any]) -> bool:
    try:
        _require_same_form(ours, theirs)
    except ArgumentError:
        return False
    return True


def _has_form(space: Structure, theirs: spaces.Space[Any]) -> bool:
    """Compare the outermost level alone."""
    match space:
        case Numbers() if isinstance(theirs, spaces.Discrete):
            if space.labels is not None:  # A label must name a number that the environment knows.
                return bool(space.lows == theirs.start and len(space.labels) <= theirs.n)
            return space.python_type is int
        case Numbers():
            is_array = isinstance(theirs, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete)
            if space.python_type is None:
                return is_array and space.array_shape == theirs.shape
            return is_array and not space.is_categorical and theirs.shape == (1,)
        case Text():
            return isinstance(theirs, spaces.Text)
        case Map() | Json():
            return isinstance(theirs, FehuSpace) and theirs.space.spec == space.spec
        case Product():
            kind = spaces.Dict if space.is_keyed else spaces.Tuple
            return isinstance(theirs, kind) and set(space.part_keys) == parts_of(theirs).keys()
        case Sum():
            if not isinstance(theirs, spaces.OneOf) or len(space.branches) != len(theirs.spaces):
                return False
            if space.is_optional:
                return bool(theirs.spaces[0] == spaces.Discrete(1))
            return space.labels is None or getattr(theirs, "labels", None) in (None, space.labels)
        case SequenceSpace():
            return isinstance(theirs, spaces.Sequence) and space.stack == theirs.stack
        case Graph():
            is_graph = isinstance(theirs, spaces.Graph)
            return is_graph and (space.edge_space is not None) == ("edge_space" in parts_of(theirs))
        case _:
            assert_never(space)
