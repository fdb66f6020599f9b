"""The `out_of_bounds` setting: what it does to an observation, and where one left its bounds."""

from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple, TypeAlias, assert_never

import numpy as np

from fehu_py._core.errors import ArgumentError, Path, describe, key_step
from fehu_py._core.numbers import PASS, SNAP, Policy
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.clipping import first_overshoot
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import RowTuple, batch_length, batched
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spaces.typed.derived import Derived, to_base

OutOfBounds: TypeAlias = Literal["raise", "warn", "clip"]

# How a guard reads an observation under each setting.
GUARD_POLICIES: Final[dict[OutOfBounds, Policy]] = {
    "raise": SNAP,
    "warn": PASS,
    "clip": Policy(cast=True, copy=True, bounds="clip"),
}


def out_of_bounds_argument(x: object) -> OutOfBounds:
    """Return `x`, which must be one of the three settings."""
    for setting in GUARD_POLICIES:
        if isinstance(x, str) and x == setting:
            return setting
    raise ArgumentError(f"out_of_bounds must be 'raise', 'warn' or 'clip', got {describe(x)}")


def inherited_setting(inner: OutOfBounds) -> OutOfBounds:
    """Return the setting for what an environment has given. After "clip" that is in bounds."""
    return "warn" if inner == "warn" else "raise"


class Overshoot(NamedTuple):
    """A number past a bound. `leaf` is `path` without the indices into arrays, rows and items."""

    path: Path
    leaf: Path
    reason: str


def overshoots(space: Space[Any], x: Any, path: Path = (), leaf: Path = ()) -> Iterator[Overshoot]:
    """Give the first number past a bound in each array of an element that a guard has passed."""
    while isinstance(space, Derived):
        x, space = space.base._validate(to_base(space, x), PASS), space.base
    match space := underlying(space):
        case Numbers():
            array, low, high = np.asarray(x, space.dtype), space.lows, space.highs
            if np.count_nonzero(outside := np.asarray((array < low) | (array > high))):
                reason, index = first_overshoot(array, low, high, outside)
                yield Overshoot(path + index, leaf, reason)
        case Text() | Json():
            return
        case Product():
            # `split` would refuse an instance that the guards let through.
            for step, part, item in zip(space.part_keys, space.parts, space._split(x), strict=True):
                own = leaf if isinstance(space, RowTuple) else (*leaf, step)
                yield from overshoots(part, item, (*path, step), own)
        case Sum():
            branch, item = space.choose(x, PASS)
            steps = space.branch_paths[branch]
            own = leaf + (steps if space.labels or space.is_optional else (branch,))
            yield from overshoots(space.branches[branch], item, path + steps, own)
        case SequenceSpace() if space.stack:
            yield from _in_batch(space.base, x, path, leaf)
        case SequenceSpace():
            for position, item in enumerate(x):
                yield from overshoots(space.base, item, (*path, position), leaf)
        case Map():
            for key, item in x.items():
                yield from overshoots(space.key, key, (*path, key_step(key)), leaf)
                yield from overshoots(space.value, item, (*path, key_step(key)), leaf)
        case Graph():
            for step, rows, batch in (
                ("nodes", space.node_space, x.nodes),
                ("edges", space.edge_space, x.edges),
            ):
                if rows is not None and batch is not None:
                    yield from _in_batch(rows, batch, (*path, step), (*leaf, step))
        case _:
            assert_never(space)


def _in_batch(space: Space[Any], batch: Any, path: Path, leaf: Path) -> Iterator[Overshoot]:
    return overshoots(batched(space, batch_length(space, batch)), batch, path, leaf)
