"""Drawing numbers: between bounds, and under masks or probabilities."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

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
from fehu_py._core.frozen_arrays import core_of, operand
from fehu_py._core.numbers import CAST, LARGEST_FLOATS, Array, DType, Shape, first_index, to_array
from fehu_py._core.rng import make_rng, random_below, random_remainders, random_words
from fehu_py.spaces.base import Draw, mask_name
from fehu_py.spec.leaves import ArraySpec, spans

# Reading masks and probabilities, and drawing categories under them.


T = TypeVar("T")

_MOST_REJECTIONS = 10_000

_BOOL, _INT8, _FLOAT64 = DTYPES["bool"], DTYPES["int8"], DTYPES["float64"]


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


# Drawing arrays between bounds: exact on integers, and always finite on floats.
# A seeded space in a checkpoint must go on with the same draws, so no sampler may change its
# output.


# Takes the bounds' shape, or that shape after one leading axis. It must not be `()`.
ArraySampler: TypeAlias = Callable[[Generator, Shape], Array]

# Enough for the 4,096 states of a gamepad with twelve buttons.
_MOST_TABLE_BYTES = 2**16

# With `out` by position, these take three quarters of the time of `+=` on small arrays.
_add: Callable[[Array, Array, Array], Array] = np.add
_multiply: Callable[[Array, Array, Array], Array] = np.multiply


def choose_sampler(low: Array, high: Array) -> ArraySampler:
    """Return the fastest sampler for these compact bounds."""
    dtype, shape = low.dtype, low.shape
    if not low.size:
        return lambda rng, shape: np.empty(shape, dtype)
    lows, highs = core_of(low), core_of(high)
    if dtype.kind == "f":
        return (
            _half_floats(lows, highs, shape) if dtype.itemsize == 2 else _floats(lows, highs, shape)
        )
    if dtype.kind == "b":
        as_bytes = _integers(lows.view(np.uint8), highs.view(np.uint8), shape)
        return lambda rng, shape: as_bytes(rng, shape).view(dtype)
    return _integers(lows, highs, shape)


def table_sampler(spec: ArraySpec) -> ArraySampler | None:
    """Return a sampler of one element at a time that copies it from a list, if they are few."""
    if spec.dtype.kind == "f" or not 0 < spec.low.size <= 16:
        return None
    counts = [steps + 1 for steps in spans(spec.low, spec.high).ravel().tolist()]
    if (count := math.prod(counts)) * spec.low.nbytes > _MOST_TABLE_BYTES:
        return None
    members = _every_member(spec, tuple(counts))
    return lambda rng, shape: members[random_below(rng, count)].copy()


@functools.lru_cache(maxsize=64)  # Equal leaves share one table.
def _every_member(spec: ArraySpec, counts: tuple[int, ...]) -> Array:
    steps = np.indices(counts).reshape(len(counts), -1).T.astype(spec.dtype, order="C")
    members: Array = steps.reshape(-1, *spec.shape) + spec.low
    return members


def _integers(low: Array, high: Array, shape: Shape) -> ArraySampler:
    span, dtype = spans(low, high), low.dtype
    offset = operand(low, shape) if np.count_nonzero(low) else None
    if not np.count_nonzero(span & np.add(span, 1)):
        return _power_of_two_ranges(operand(span.astype(dtype), shape), offset, dtype)
    if span.max() < 2**32:
        return _narrow_ranges(operand(np.asarray(np.add(span, 1)), shape), offset, dtype)
    lows, highs = operand(low, shape), operand(high, shape)
    return lambda rng, shape: rng.integers(lows, highs, shape, dtype, endpoint=True)


def _power_of_two_ranges(span: Array, offset: Array | None, dtype: DType) -> ArraySampler:
    """Keep the low bits of raw words, eight bytes of samples from each."""
    itemsize = dtype.itemsize
    keeps_all_bits = not np.count_nonzero(~span)

    def draw(rng: Generator, shape: Shape) -> Array:
        words = random_words(rng, (math.prod(shape) * itemsize + 7) // 8)
        out: Array = np.ndarray(shape, dtype, words)
        if not keeps_all_bits:
            out &= span
        return out if offset is None else _add(out, offset, out)

    return draw


def _narrow_ranges(count: Array, offset: Array | None, dtype: DType) -> ArraySampler:
    if offset is None and dtype is DTYPES["int64"]:  # The usual MultiDiscrete needs no more.
        return lambda rng, shape: random_remainders(rng, count, shape)

    def draw(rng: Generator, shape: Shape) -> Array:
        out: Array = random_remainders(rng, count, shape).astype(dtype, copy=False)
        return out if offset is None else _add(out, offset, out)

    return draw


def _floats(low: Array, high: Array, shape: Shape) -> ArraySampler:
    """Sum a uniform, a normal and an exponential term, each weighted zero where it has no say.

    No clamp is needed: the largest uniform draw times the rounded width is never above the
    true width, and rounding keeps order.
    """
    dtype = low.dtype
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    bounded = has_low & has_high
    start = np.where(has_low, low, np.where(has_high, high, 0))
    end = np.where(bounded, high, start)
    # A width past the dtype's range is drawn at half scale, which is exact, and then doubled.
    with np.errstate(over="ignore"):
        scale = np.where(np.isinf(end - start), 2, 1).astype(dtype)
    start, end = start / scale, end / scale

    def prepared(x: Any, neutral: int) -> Array | None:
        array = np.asarray(x, dtype)
        return operand(array, shape) if np.count_nonzero(array != neutral) else None

    weights: list[tuple[Callable[..., Any], Any, Any]] = [
        (Generator.random, bounded, end - start),
        (Generator.standard_normal, ~has_low & ~has_high, ~has_low & ~has_high),
        (Generator.standard_exponential, has_low != has_high, has_low * 1 - has_high),
    ]
    terms = [(source, prepared(weight, 1)) for source, used, weight in weights if used.any()]
    (first_source, first_weight), other_terms = terms[0], terms[1:]
    offset, factor = prepared(start, 0), prepared(scale, 1)

    if not other_terms and first_weight is not None and offset is not None and factor is None:
        weight, shift = first_weight, offset  # The usual Box needs none of the tests below.
        return lambda rng, shape: _add(
            _multiply(x := first_source(rng, shape, dtype), weight, x), shift, x
        )

    def draw(rng: Generator, shape: Shape) -> Array:
        out: Array = first_source(rng, shape, dtype)
        if first_weight is not None:
            _multiply(out, first_weight, out)
        for source, weight in other_terms:
            _add(out, source(rng, shape, dtype) * weight, out)
        if offset is not None:
            _add(out, offset, out)
        if factor is not None:
            out *= factor
        return out

    return draw


def _half_floats(low: Array, high: Array, shape: Shape) -> ArraySampler:
    """Draw float32 and round, since NumPy's generators make no float16."""
    wide = _floats(low.astype(np.float32), high.astype(np.float32), shape)
    largest = LARGEST_FLOATS[DTYPES["float16"]]
    return lambda rng, shape: wide(rng, shape).clip(-largest, largest).astype(np.float16)
