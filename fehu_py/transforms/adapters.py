"""Adapters that let a policy for Discrete or Box actions drive a MultiDiscrete."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fehu_py._core.arguments import Integer, int_argument, ordered_argument
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError, describe
from fehu_py._core.numbers import CAST, MEMBER
from fehu_py.spaces.base import (
    validate,
)
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete, MultiDiscrete
from fehu_py.spec.spelling import spell_items


class DiscreteToMultiDiscrete(Discrete):
    """A Discrete whose actions, when it is called on them, become those of a MultiDiscrete.

    Action 0 is the no-op, all zeros. Action `i + 1` sets axis `i` to its maximum. Unless
    `options` is a mapping, each axis must be able to hold 0.

    Args:
        multi_discrete: The space of the converted actions, with one row of sizes.
        options: A list of the axes that actions 1, 2 and so on set, in place of all axes. Or a
            mapping that gives each action, from 0 on, in full.

    >>> pad = MultiDiscrete.from_ranges([[0, 4], [0, 1], [0, 1]])
    >>> DiscreteToMultiDiscrete(pad)(1), DiscreteToMultiDiscrete(pad, [2, 0])(1)
    (array([4, 0, 0]), array([0, 0, 1]))
    >>> DiscreteToMultiDiscrete(pad, {0: [0, 0, 0], 1: [2, 1, 0]})(1)
    array([2, 1, 0])
    """

    def __init__(
        self,
        multi_discrete: MultiDiscrete[Any],
        options: Iterable[Integer] | Mapping[int, ArrayLike] | None = None,
    ) -> None:
        self._target = _target_argument(multi_discrete)
        self._axes: list[int] = []
        self._table: dict[int, list[int]] = {}
        if isinstance(options, Mapping):
            self._table = _read_table(self._target, options)
        else:
            self._axes = _read_axes(self._target, options)
            _require_no_op(self._target, range(self._target.shape[0]))
        super().__init__(len(self._table) or len(self._axes) + 1)

    @property
    def multi_discrete(self) -> MultiDiscrete[Any]:
        """The space of the converted actions."""
        return self._target

    def __call__(self, action: Integer) -> NDArray[Any]:
        """Convert an action. Raises `ElementError` if it is not a member.

        Args:
            action: A member of this space.
        """
        index = validate(self, action, CAST)
        if self._table:
            return np.array(self._table[index], self._target.dtype)
        converted = np.zeros(self._target.shape, self._target.dtype)
        if index:
            axis = self._axes[index - 1]
            converted[axis] = self._target.high[axis]
        return converted

    def __repr__(self) -> str:
        if self._table:
            rows = (f"{key}: [{spell_items(map(str, row))}]" for key, row in self._table.items())
            return f"DiscreteToMultiDiscrete({self._target!r}, {{{spell_items(rows)}}})"
        return f"DiscreteToMultiDiscrete({self._target!r}, [{spell_items(map(str, self._axes))}])"


class BoxToMultiDiscrete(Box[np.float32]):
    """A Box whose actions, when it is called on them, round to those of a MultiDiscrete.

    Args:
        multi_discrete: The space of the converted actions, with one row of sizes.
        options: The axis that each number drives, in place of all axes. The others hold 0, which
            must be in their range.

    >>> pad = MultiDiscrete.from_ranges([[0, 4], [0, 1], [0, 1]])
    >>> BoxToMultiDiscrete(pad, [2, 0])([0.74, 3.02])
    array([3, 0, 1])
    """

    def __init__(
        self, multi_discrete: MultiDiscrete[Any], options: Iterable[Integer] | None = None
    ) -> None:
        target = self._target = _target_argument(multi_discrete)
        axes = self._axes = _read_axes(target, options)
        _require_no_op(target, sorted(set(range(target.shape[0])).difference(axes)))
        self._driven = MultiDiscrete(target.nvec[axes], start=target.low[axes], dtype=target.dtype)
        super().__init__(self._driven.low, self._driven.high, dtype=np.float32)

    @property
    def multi_discrete(self) -> MultiDiscrete[Any]:
        """The space of the converted actions."""
        return self._target

    def __call__(self, action: ArrayLike) -> NDArray[Any]:
        """Round an action, with halves to even, and clamp it. NaN raises `ElementError`.

        Args:
            action: An array of this space's shape.
        """
        converted = np.zeros(self._target.shape, self._target.dtype)
        converted[self._axes] = self._driven.clip(action)
        return converted

    def __repr__(self) -> str:
        return f"BoxToMultiDiscrete({self._target!r}, [{spell_items(map(str, self._axes))}])"


def _target_argument(space: MultiDiscrete[Any]) -> MultiDiscrete[Any]:
    if not isinstance(space, MultiDiscrete):
        raise ArgumentTypeError(f"multi_discrete must be a MultiDiscrete, got {describe(space)}")
    if len(space.shape) != 1:
        raise ArgumentError(f"multi_discrete must be one row of sizes, got shape {space.shape}")
    return space


def _read_axes(target: MultiDiscrete[Any], options: object) -> list[int]:
    [count] = target.shape
    if options is None:
        return list(range(count))
    if isinstance(options, Mapping):
        raise ArgumentTypeError("options must be a list of axes here, not a mapping")
    given = ordered_argument("options", options)
    axes = [int_argument("each axis in options", axis, 0, count - 1) for axis in given]
    if len(set(axes)) != len(axes):
        raise ArgumentError("options names an axis twice")
    return axes


def _require_no_op(target: MultiDiscrete[Any], axes: Iterable[int]) -> None:
    low, high = target.low, target.high
    for axis in axes:
        if not low[axis] <= 0 <= high[axis]:
            raise ArgumentError(
                f"axis {axis} must be able to hold 0, the no-op, "
                f"but its range is {low[axis]} to {high[axis]}"
            )


def _read_table(target: MultiDiscrete[Any], options: Mapping[Any, object]) -> dict[int, list[int]]:
    if not options:
        raise ArgumentError("options must map at least one action")
    table: dict[int, list[int]] = {}
    for key, row in options.items():
        index = int_argument("each key of options", key, 0, len(options) - 1)
        try:
            table[index] = validate(target, row, MEMBER).tolist()
        except ElementError as error:
            raise ArgumentError(str(error.under("options", index))) from None
    return table
