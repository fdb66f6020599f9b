"""Clipping and rescaling, leaf by leaf, for single and vector wrappers alike."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    FehuError,
    Path,
    UnsupportedSpaceError,
    describe,
    under,
)
from fehu_py._core.frozen_arrays import operand
from fehu_py._core.numbers import Array
from fehu_py._core.rng import make_rng
from fehu_py.spaces.base import Space, is_partial
from fehu_py.spaces.box import Box
from fehu_py.spaces.kinds import from_spec, underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spec import ScalarSpec
from fehu_py.spec.composites import holds_floats

# A part of a composite: one key or index, a tuple of them, or None for the whole.
At: TypeAlias = str | int | Path | None
# For the position of each leaf that is to change, the other arguments of the function that does it.
Constants: TypeAlias = Mapping[int, tuple[Any, ...]]

_HOW_TO_REACH = (
    "; PadObservation and PadAction bring floats in a list, Optional or Union within reach, and "
    "MapObservation and MapAction can change those in a Map or a Graph"
)


class LeafMap(NamedTuple):
    """What a wrapper does to some leaves of an element, as data that can move to a device.

    `space` is the wrapper's own. The leaf `x` at each position in `constants` becomes
    `clip(x, *constants[position])`, or the same of `rescale`. Both also take a batch of leaves.
    """

    space: Space[Any]
    constants: Constants


def clipping(space: Space[Any], at: At, whose: str = "the space") -> LeafMap:
    """Plan `ClipAction`: from actions with no bounds to the nearest members of `space`."""
    # A float that it cannot reach keeps its bounds, so the guards still refuse one past them.
    chosen = float_leaves(space, () if at is None else at, "ClipAction", whose).items()
    unbounded = {
        i: _like(numbers, Box(-np.inf, np.inf, numbers.array_shape, numbers.dtype))
        for i, numbers in chosen
    }
    bounds = {i: _operands(numbers.lows, numbers.highs) for i, numbers in chosen}
    return LeafMap(with_leaves(space, unbounded), bounds)


def narrowing(space: Space[Any], low: ArrayLike, high: ArrayLike, at: At, whose: str) -> LeafMap:
    """Plan `ClipObservation`: from members of `space` to those between `low` and `high`."""
    leaves, bounds = {}, {}
    for i, numbers in float_leaves(space, at, "ClipObservation", whose).items():
        with under(*leaves_of(space).paths[i]):
            limits = Box(low, high, numbers.array_shape, numbers.dtype)
            lowest, highest = (
                np.maximum(numbers.lows, limits.low),
                np.minimum(numbers.highs, limits.high),
            )
            if np.any(lowest > highest):
                raise unsuitable("ClipObservation", f"a Box that overlaps {limits!r}", whose, space)
        leaves[i] = _like(numbers, Box(lowest, highest, numbers.array_shape, numbers.dtype))
        bounds[i] = _operands(lowest, highest)
    return LeafMap(with_leaves(space, leaves), bounds)


def rescaling(
    space: Space[Any], low: ArrayLike, high: ArrayLike, at: At, whose: str = "the space"
) -> LeafMap:
    """Plan `RescaleAction`: from actions between `low` and `high` onto the bounds of `space`."""
    leaves, constants = {}, {}
    for i, numbers in float_leaves(space, at, "RescaleAction", whose).items():
        with under(*leaves_of(space).paths[i]):
            if numbers.dtype.kind != "f" or not np.isfinite([numbers.lows, numbers.highs]).all():
                need = "floats with finite bounds (at= chooses one part of a composite)"
                raise unsuitable("RescaleAction", need, whose, space)
            outer = Box(low, high, numbers.array_shape, numbers.dtype)
            leaves[i], constants[i] = _like(numbers, outer), _line_between(outer, numbers)
    plan = LeafMap(with_leaves(space, leaves), constants)
    if is_partial(plan.space):
        _require_whole_range(space, plan.space, leaves, whose)
    return plan


def _require_whole_range(
    inner: Space[Any], outer: Space[Any], rescaled: Mapping[int, Space[Any]], whose: str
) -> None:
    """Refuse a record that holds a rescaled leaf to its old bounds: some actions would be lost."""
    member = leaves_of(inner).split(inner.sample(rng=make_rng(0)))
    for position in rescaled:
        for end in ("low", "high"):
            was_kept = _keeps_end(inner, member, position, end)
            if was_kept and not _keeps_end(outer, member, position, end):
                raise UnsupportedSpaceError(
                    f"RescaleAction cannot put new bounds in {whose}, since a class there refuses "
                    "or changes such numbers: give the bounds only as Annotated[X, space], or use "
                    "MapAction with a space of its own",
                    leaves_of(inner).paths[position],
                )


def _keeps_end(space: Space[Any], member: Sequence[Any], position: int, end: str) -> bool:
    """Say whether the classes in `space` keep one leaf of a member at its lower or upper bound."""
    leaves, parts = leaves_of(space), list(member)
    parts[position] = bound = copy.copy(getattr(leaves.spaces[position], end))
    try:
        return np.array_equal(leaves.split(leaves.join(parts))[position], bound)
    except FehuError:
        return False


def clip(x: Any, low: Any, high: Any, xp: Any = np) -> Any:
    """Move each number between its bounds. NumPy's own `clip` takes three times as long."""
    return xp.minimum(xp.maximum(x, low), high)


def rescale(x: Any, middle: Any, scale: Any, target: Any, low: Any, high: Any, xp: Any = np) -> Any:
    """Stretch numbers about `middle`, which goes to `target`. Rounding never passes a bound."""
    return clip((x - middle) * scale + target, low, high, xp)


def float_leaves(space: Space[Any], at: At, who: str, whose: str) -> dict[int, Numbers]:
    """Return the leaves that the wrapper named `who` acts on, by position in `leaves_of(space)`.

    They are the float leaves at or beneath `at`. A Box or an Int that `at` itself leads to is
    taken whatever its dtype. Raises `UnsupportedSpaceError` if there are none, or if `at` is None
    and some other leaf, such as an Optional, has floats inside it.
    """
    leaves, path = leaves_of(space), path_argument(at)
    chosen = {}
    for position in leaves.under(path):
        numbers = underlying(leaves.spaces[position])
        if (
            isinstance(numbers, Numbers)
            and not numbers.is_categorical
            and numbers.python_type is not bool
        ):
            if numbers.dtype.kind == "f" or leaves.paths[position] == path:
                chosen[position] = numbers
    if not chosen:
        need = "a Box or a Float, or a Tuple, Dict or record that holds floats"
        advice = _HOW_TO_REACH if holds_floats(space.spec) else ""
        raise unsuitable(who, need, whose, space).explained(advice).under(*path)
    for position, leaf in enumerate(leaves.spaces):
        if at is None and position not in chosen and holds_floats(leaf.spec):
            raise UnsupportedSpaceError(
                f"{who} cannot reach the floats inside this {leaf.spec.kind} of {whose}: give "
                "at=() to leave them as they are and change the others, or at= with one part"
                + _HOW_TO_REACH,
                leaves.paths[position],
            )
    return chosen


def reaches_seat_rewards(space: Space[Any], positions: Iterable[int]) -> bool:
    """Say whether one of these leaves is a seat's reward, should `space` be that of a game."""
    return any(leaves_of(space).paths[position][1:] == ("reward",) for position in positions)


def with_leaves(space: Space[Any], replaced: Mapping[int, Space[Any]]) -> Space[Any]:
    """Return `space` with other leaves at some positions. Its records keep their classes."""
    leaves = leaves_of(space)
    return leaves.with_spaces([replaced.get(position) for position in range(len(leaves.paths))])


def path_argument(at: object) -> Path:
    """Return the argument `at` as a path."""
    path = () if at is None else tuple(at) if isinstance(at, tuple | list) else (at,)
    if not all(isinstance(step, str | int) and not isinstance(step, bool) for step in path):
        raise ArgumentTypeError(
            f"at must be a key, an index or a tuple of them, got {describe(at)}"
        )
    return path


def unsuitable(who: str, need: str, whose: str, space: Space[Any]) -> UnsupportedSpaceError:
    """Say what the wrapper named `who` needs, and which space it got."""
    return UnsupportedSpaceError(f"{who} needs {need}, but {whose} is {space!r}")


def _like(numbers: Numbers, box: Box) -> Space[Any]:
    """Return `box`, or the scalar with its bounds if the leaf is a scalar."""
    if numbers.python_type is None:
        return box
    return from_spec(ScalarSpec(box.low.item(), box.high.item(), box.dtype))


def _operands(*arrays: Array) -> tuple[Array, ...]:
    return tuple(operand(np.asarray(array)) for array in arrays)


@np.errstate(all="ignore")
def _line_between(outer: Box, inner: Numbers) -> tuple[Array, ...]:
    """Return the constants of `rescale` that take the bounds of `outer` to those of `inner`."""
    # Halves, since the whole distance between two bounds may overflow.
    low, high, inner_low, inner_high = (
        np.asarray(bound, np.float64) / 2
        for bound in (outer.lows, outer.highs, inner.lows, inner.highs)
    )
    line = low + high, (inner_high - inner_low) / (high - low), inner_low + inner_high
    constants = np.array(line, inner.dtype)
    if not np.isfinite(constants).all():
        raise ArgumentError(f"low and high must be finite and well apart, got {outer!r}")
    return _operands(*constants, inner.lows, inner.highs)
