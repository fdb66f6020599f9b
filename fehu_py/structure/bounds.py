"""Bounds as advice: the `out_of_bounds` setting, and what it needs to know of a space."""

from collections.abc import Callable, Iterator
from typing import Any, Final, Literal, NamedTuple, TypeAlias, assert_never

import numpy as np

from fehu_py._core.errors import ArgumentError, BoxBoundError, Path, describe
from fehu_py._core.numbers import CLIP, PASS, SNAP, Rule
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.crossing import crossing_of
from fehu_py.spaces.from_spec import from_spec
from fehu_py.spaces.numeric.overshoot import first_overshoot
from fehu_py.spaces.product import ProductSpace
from fehu_py.spaces.stacking import RowTuple, batch_length, batched
from fehu_py.spaces.view import Characters, Network, Numbers, Product, Repeat, Sum
from fehu_py.spec import ScalarSpec
from fehu_py.structure.access import plan

OutOfBounds: TypeAlias = Literal["raise", "warn", "clip"]

Admit: TypeAlias = Callable[[Any, Rule], Any]
# The rule by which a guard admits an observation under each setting.
GUARD_RULES: Final[dict[OutOfBounds, Rule]] = {"raise": SNAP, "warn": PASS, "clip": CLIP}


def out_of_bounds_argument(x: object) -> OutOfBounds:
    """Return `x`, which must be one of the three settings."""
    for setting in GUARD_RULES:
        if isinstance(x, str) and x == setting:
            return setting
    raise ArgumentError(f"out_of_bounds must be 'raise', 'warn' or 'clip', got {describe(x)}")


def inherited_setting(inner: OutOfBounds) -> OutOfBounds:
    """Return the setting for what an environment has given. After "clip" that is in bounds."""
    return "warn" if inner == "warn" else "raise"


class Overshoot(NamedTuple):
    """A number past a bound. `leaf` is `path` less its indices into arrays, rows and items."""

    path: Path
    leaf: Path
    reason: str


def overshoots(space: Space[Any], x: Any, path: Path = (), leaf: Path = ()) -> Iterator[Overshoot]:
    """Give the first number past a bound in each array of an element that PASS has admitted."""
    view = space._view
    if view.conversion is not None:
        x = view.admit(view.conversion.down(x), PASS)
    match view:
        case Numbers():
            array, low, high = np.asarray(x, view.dtype), view.low, view.high
            if np.count_nonzero(outside := np.asarray((array < low) | (array > high))):
                reason, index = first_overshoot(array, low, high, outside)
                yield Overshoot(path + index, leaf, reason)
        case Characters():
            return
        case Product():
            # The view's own `split` would refuse an instance that the guards let through.
            assert isinstance(view.space, ProductSpace)
            for step, part, item in zip(view.steps, view.parts, view.space._split(x), strict=True):
                own = leaf if isinstance(view.space, RowTuple) else (*leaf, step)
                yield from overshoots(part, item, (*path, step), own)
        case Sum():
            branch, item = view.choose(x, PASS)
            steps = view.paths[branch]
            own = leaf + (steps if view.labels or view.is_optional else (branch,))
            yield from overshoots(view.branches[branch], item, path + steps, own)
        case Repeat() if view.is_stacked:
            yield from _in_batch(view.item, x, path, leaf)
        case Repeat():
            for position, item in enumerate(x):
                yield from overshoots(view.item, item, (*path, position), leaf)
        case Network():
            for step, rows, batch in (
                ("nodes", view.nodes, x.nodes),
                ("edges", view.edges, x.edges),
            ):
                if rows is not None and batch is not None:
                    yield from _in_batch(rows, batch, (*path, step), (*leaf, step))
        case _:
            assert_never(view)


def _in_batch(space: Space[Any], batch: Any, path: Path, leaf: Path) -> Iterator[Overshoot]:
    return overshoots(batched(space, batch_length(space, batch)), batch, path, leaf)


def unbounded(space: Space[Any]) -> Space[Any]:
    """Return the built-in twin of a space, with no bounds on its Boxes and scalars.

    Its elements lie in a message, in shared memory and in a file exactly as the space's do.
    """
    return plan(crossing_of(space).builtin, unbounded, _without_bounds)


def _without_bounds(builtin: Space[Any]) -> Space[Any]:
    view = builtin._view
    if not isinstance(view, Numbers):
        children = builtin._subspaces
        return builtin._over([unbounded(child) for child in children]) if children else builtin
    if view.is_categorical:
        return builtin
    if view.python_type is None:
        return Box(-np.inf, np.inf, view.shape, view.dtype)
    return from_spec(ScalarSpec(dtype=view.dtype))


def passing(space: Space[Any], setting: OutOfBounds) -> Space[Any]:
    """Return the built-in space of the elements that travel unchanged under a setting."""
    return unbounded(space) if setting == "warn" else crossing_of(space).builtin


def admitter_under(space: Space[Any], setting: OutOfBounds) -> Admit:
    """Return the check of a space's built-in elements. No setting relaxes anything but bounds."""
    admit = passing(space, setting)._admit

    def admit_or_clip(x: Any, rule: Rule) -> Any:
        try:
            return admit(x, rule)
        except BoxBoundError:
            return admit(unbounded(space)._admit(x, rule), CLIP)

    return admit_or_clip if setting == "clip" else admit
