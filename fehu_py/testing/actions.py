"""The actions that `check_env` plays: edge values and random ones, all of them legal."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, assert_never

import numpy as np
from numpy.random import Generator

from fehu_py import value
from fehu_py._core.errors import EmptyMaskError, FehuError, Ok
from fehu_py._core.numbers import FIT, LARGEST_FLOATS
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.value import Value

# Played where an action has no bound: the first that lies past its other bound. Sound arithmetic
# overflows on an infinity or next to one.
_LARGE_ACTIONS = 1e2, 1e4, 1e6, 1e9
_NEARLY_LARGEST_INT64 = 2**63 - 2


def edge_actions(space: Space[Any]) -> list[Value]:
    """List the space's thorough edge values, with a large number in place of an infinite one."""
    edges: list[Value] = []
    for edge in space.boundary_values(thorough=True):
        candidates = (_finite(edge, large) for large in _LARGE_ACTIONS)
        edges += islice((v for v in candidates if isinstance(space.unpack(v), Ok)), 1)
    return list(dict.fromkeys(edges))


def _finite(v: Value, large: float) -> Value:
    if isinstance(v, value.Float) and abs(v.value) in (math.inf, *LARGEST_FLOATS.values()):
        return value.Float(math.copysign(large, v.value))
    if isinstance(v, value.Int) and abs(v.value) >= _NEARLY_LARGEST_INT64:
        return value.Int(int(math.copysign(large, v.value)))
    if isinstance(v, value.FloatArray):
        is_extreme = np.abs(v.value) >= np.finfo(v.value.dtype).max
        stand_in = np.sign(v.value).astype(np.float64) * large
        return value.FloatArray(np.where(is_extreme, stand_in, v.value))
    if isinstance(v, value.List):
        return value.List(_finite(item, large) for item in v.items)
    if isinstance(v, value.Dict):
        return value.Dict({key: _finite(item, large) for key, item in v.fields.items()})
    return v


class Chooser:
    """Chooses the actions of one episode: `edge` where that is legal, and else a random legal one.

    A mask that does not fit the space raises, unless there is an `ignore` to hand the error to.
    """

    def __init__(
        self, space: Space[Any], edge: Value | None, ignore: Callable[[FehuError], None] | None
    ) -> None:
        self.edge = edge
        self._space, self._builtin, self._ignore = space, builtin_of(space), ignore

    def action(self, mask: object, rng: Generator) -> Value:
        """Return an action that the mask allows, packed."""
        if mask is None:
            return self._space.pack(self._space.sample(rng=rng)) if self.edge is None else self.edge
        try:
            legal = self._space.sample(mask, rng=rng)
        except FehuError as error:
            if self._ignore is None or isinstance(error, EmptyMaskError):
                raise
            self._ignore(error)
            return self.action(None, rng)
        if self.edge is not None and _allows(
            self._builtin, mask, self._builtin.unpack(self.edge).unwrap()
        ):
            return self.edge
        return self._space.pack(legal)


def _allows(builtin: Space[Any], mask: Any, action: Any) -> bool:
    """Say whether a mask that fits the space is known to allow an action."""
    if mask is None or isinstance(mask, bool | np.bool_):
        return mask is None or bool(mask)
    match space := underlying(builtin):
        case Numbers() if space.python_type:
            return bool(mask[action - int(space.lows)])
        case Numbers() if space.is_one_hot:
            return _allows_each_item(space, mask, action)
        case Product():
            parts = zip(space.part_keys, space.parts, space.split(action), strict=True)
            return all(_allows(part, mask[step], item) for step, part, item in parts)
        case Sum():
            index, item = space.choose(action, FIT)
            own = (
                mask.get(space.labels[index])
                if space.labels and isinstance(mask, Mapping)
                else mask[index]
            )
            return _allows(space.branches[index], own, item)
        case Numbers() | Text() | Json() | SequenceSpace() | Map() | Graph():
            return False
        case _:
            assert_never(space)


def _allows_each_item(space: Numbers, mask: object, action: Any) -> bool:
    """Read the mask of a MultiDiscrete, which may be nested or flat."""
    sizes = (space.highs.astype(np.intp) - space.lows.astype(np.intp) + 1).ravel()
    offsets = np.cumsum(sizes) - sizes
    flags: list[bool] = []
    for part in _innermost(mask):
        if part is None:  # It frees the item whose flags start here.
            part = np.ones(sizes[offsets.searchsorted(len(flags))])
        flags += np.asarray(part, bool).flat
    chosen = offsets + (action.astype(np.intp) - space.lows.astype(np.intp)).ravel()
    return bool(np.array(flags)[chosen].all())


def _innermost(mask: object) -> Iterator[object]:
    if isinstance(mask, list | tuple):
        for part in mask:
            yield from _innermost(part)
    else:
        yield mask
