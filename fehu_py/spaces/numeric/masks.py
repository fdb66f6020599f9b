"""Reading masks and probabilities, and drawing categories under them."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import (
    ArgumentError,
    ElementError,
    EmptyMaskError,
    FehuError,
    describe,
    format_path,
)
from fehu_py._core.numbers import CAST, Array, DType, Shape, first_index, to_array
from fehu_py._core.rng import make_rng, random_below, random_remainders
from fehu_py.spaces.base import Draw

T = TypeVar("T")

_MOST_REJECTIONS = 10_000

_BOOL, _INT8, _FLOAT64 = DTYPES["bool"], DTYPES["int8"], DTYPES["float64"]


def mask_name(weighted: bool) -> str:
    """Return the name of the argument of `sample` that is being read."""
    return "probability" if weighted else "mask"


def read_mask_array(mask: object, dtype: DType, shape: Shape, weighted: bool) -> Array:
    """Convert a mask exactly, from a list or from any numeric dtype."""
    try:
        return to_array(mask, dtype, shape, CAST)
    except ElementError as error:
        raise ArgumentError(str(error.under(mask_name(weighted)))) from None


def read_weights(mask: object, shape: Shape, weighted: bool) -> Array:
    """Return a mask's zeros and ones, or finite weights that are not negative."""
    if not weighted:
        # Gymnasium's usual form. Converting it would cost more than the draw.
        if type(mask) is np.ndarray and mask.dtype is _INT8 and mask.shape == shape:
            if not mask.tobytes().translate(None, b"\0\1"):
                return mask
        return read_mask_array(mask, _BOOL, shape, weighted)
    weights = read_mask_array(mask, _FLOAT64, shape, weighted)
    if weights.size and not (
        weights.item(weights.argmin()) >= 0 and weights.item(weights.argmax()) < np.inf
    ):
        index = first_index(~((weights >= 0) & (weights < np.inf)))
        raise ArgumentError(
            f"probability{format_path(index)} is {weights[index]}, "
            "but weights must be finite and not negative"
        )
    return weights


def nested_masks(mask: Any, count: int, weighted: bool, of_what: str) -> Sequence[Any]:
    """Return the `count` parts of a composite's mask."""
    is_nested = isinstance(mask, (tuple, list)) or (isinstance(mask, np.ndarray) and mask.ndim > 0)
    if not is_nested or len(mask) != count:
        raise ArgumentError(
            f"{mask_name(weighted)} must be a tuple of {count} ({of_what}), got {describe(mask)}"
        )
    parts: Sequence[Any] = mask
    return parts


def allows_nothing(weighted: bool) -> EmptyMaskError:
    """Make the error for a mask under which nothing can be drawn."""
    return EmptyMaskError(f"the {mask_name(weighted)} allows no element")


def part_draws(steps: Sequence[str | int], results: Iterator[Draw[Any]]) -> list[Draw[Any]]:
    """Collect the sampler of every part of a product from a `map`, which outlives an error."""
    draws = []
    empty: EmptyMaskError | None = None
    for step in steps:
        try:
            draws.append(next(results))
        except EmptyMaskError as error:
            # A OneOf or a Sequence forgives this one, so it must not hide a malformed mask.
            empty = empty or error.under(step)
        except FehuError as error:
            error.under(step)
            raise
    if empty:
        raise empty
    return draws


def draw_accepted(draw: Draw[T], rng: Generator) -> T:
    """Draw again for as long as a user's class refuses the result, within reason."""
    for _ in range(_MOST_REJECTIONS):
        try:
            return draw(rng)
        except ElementError as error:
            refusal = error
    raise EmptyMaskError(f"{_MOST_REJECTIONS} draws in a row were refused; the last: {refusal}")


def accepting_sampler(draw: Draw[T]) -> Draw[T]:
    """Return `draw_accepted` for a masked sampler, or raise now if the mask leaves nothing."""
    draw_accepted(draw, make_rng(0))
    return functools.partial(draw_accepted, draw)


class Categories:
    """The numbers `start + i` for which a mask of length `n` allows `i`."""

    __slots__ = ("_allowed", "_start", "_totals")

    def __init__(self, mask: object, n: int, weighted: bool, start: int = 0) -> None:
        weights = read_weights(mask, (n,), weighted)
        self._start = start
        self._allowed: Array = weights.nonzero()[0]
        if not len(self._allowed):
            raise allows_nothing(weighted)
        self._totals: Array | None = None
        if weighted:
            # Scaling by the largest keeps the sum of huge weights finite.
            self._totals = np.add.accumulate(weights[self._allowed] / weights[weights.argmax()])

    def draw(self, rng: Generator) -> int:
        """Draw one number."""
        totals = self._totals
        if totals is None:
            position = random_below(rng, len(self._allowed))
        else:
            position = int(totals.searchsorted(rng.random() * totals.item(-1)))
        index: int = self._allowed.item(position)
        return self._start + index

    def draw_indices(self, rng: Generator, count: int) -> Array:
        """Draw `count` indices into the mask."""
        if self._totals is None:
            return self._allowed[random_remainders(rng, len(self._allowed), (count,))]
        positions: Array = self._totals.searchsorted(rng.random(count) * self._totals[-1])
        return self._allowed[positions]


def blockwise_sampler(weights: Array, sizes: Array, weighted: bool) -> Draw[Array]:
    """Draw one index in each block of a flat mask, with no loop over the blocks."""
    offsets = np.add.accumulate(sizes) - sizes
    allowed = weights.nonzero()[0]
    first = allowed.searchsorted(offsets)
    counts = allowed.searchsorted(offsets + sizes) - first
    if np.count_nonzero(counts) != len(counts):
        raise allows_nothing(weighted).under(int(counts.argmin()))
    if not weighted or not len(sizes):
        limits = counts.astype(np.uint64)
        return lambda rng: allowed[first + random_remainders(rng, limits, limits.shape)] - offsets
    # Scaling each block by its largest weight keeps a faint block from vanishing in the sum.
    kept = weights[allowed]
    totals = np.add.accumulate(kept / np.maximum.reduceat(kept, first).repeat(counts))
    last = first + counts - 1
    ends = totals[last]
    starts = np.concatenate([[0.0], ends[:-1]])

    def draw(rng: Generator) -> Array:
        points = starts + rng.random(len(sizes)) * (ends - starts)
        indices: Array = allowed[np.minimum(totals.searchsorted(points, "right"), last)] - offsets
        return indices

    return draw
