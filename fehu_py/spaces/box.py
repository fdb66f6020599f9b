"""`Box`: arrays of floats, integers or bools, between bounds."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py._core.errors import ArgumentError
from fehu_py._core.frozen_arrays import core_of, with_leading_axis
from fehu_py.spaces.base import Space
from fehu_py.spaces.numeric.numbers import ArraySpace, ScalarT
from fehu_py.spec import BoxSpec
from fehu_py.spec.leaves import ShapeLike


class Box(ArraySpace[BoxSpec, ScalarT], is_kind=True):
    """Arrays whose items lie between `low` and `high`, both included.

    A bound is one number or an array of the space's shape. A float bound rounds to the dtype,
    and on an integer Box an infinite bound means the dtype's limit. Any other bound that does not
    fit the dtype is refused.

    Args:
        low: The lower bounds.
        high: The upper bounds.
        shape: The shape of an element. By default it is that of the bounds, or `(1,)`.
        dtype: A float, integer or bool type.

    >>> frame = Box(0, 255, (84, 84), np.uint8)
    >>> frame.sample().shape
    (84, 84)
    >>> print(Box(-1, 1, (2,)).check([0.0, 5.0]))
    [1]: 5.0 is above the upper bound 1.0
    """

    __slots__ = ()

    @overload
    def __init__(
        self: Box[np.float32], low: ArrayLike, high: ArrayLike, shape: ShapeLike | None = None
    ) -> None: ...
    @overload
    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: type[ScalarT] | np.dtype[ScalarT] = ...,
    ) -> None: ...
    @overload
    def __init__(
        self: Box[Any],
        low: ArrayLike,
        high: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: str | type[bool] | type[int] | type[float] = ...,
    ) -> None: ...
    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(BoxSpec(low, high, shape, dtype))

    @property
    def bounded_below(self) -> NDArray[np.bool_]:
        """For each item, whether its lower bound is finite."""
        return np.asarray(np.isfinite(self._spec.low))

    @property
    def bounded_above(self) -> NDArray[np.bool_]:
        """For each item, whether its upper bound is finite."""
        return np.asarray(np.isfinite(self._spec.high))

    def is_bounded(self, manner: Literal["both", "below", "above"] = "both") -> bool:
        """Say whether every bound on the given side is finite.

        Args:
            manner: The side: "below", "above" or "both".
        """
        low, high = self._spec.low, self._spec.high
        sides = {"both": [low, high], "below": [low], "above": [high]}
        if not isinstance(manner, str) or manner not in sides:
            raise ArgumentError("manner must be 'both', 'below' or 'above'")
        return all(np.isfinite(core_of(bound)).all() for bound in sides[manner])

    def _column_space(self, n: int) -> Space[Any]:
        low, high = (with_leading_axis(bound, n) for bound in (self._spec.low, self._spec.high))
        return Box(low, high, low.shape, self._dtype)
