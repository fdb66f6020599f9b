"""The pixel work of the image wrappers. Importing this module loads OpenCV."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import CAST, Array
from fehu_py.env import Env
from fehu_py.spaces.box import Box
from fehu_py.wrappers.maps import MapObservation

with needs_extra("atari"):
    import cv2

# OpenCV's area resampling refuses more, unless the scale is a whole number.
_MOST_CHANNELS = 4


def luma(frame: Array) -> Array:
    """Weigh the channels of an RGB frame as ITU-R BT.601 does."""
    if frame.dtype.kind != "f":
        return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    # OpenCV takes no float64, and in float32 its rounding changes grey pixels and passes bounds.
    red, green, blue = frame.transpose(2, 0, 1)
    darkest = np.minimum(np.minimum(red, green), blue)
    brightest = np.maximum(np.maximum(red, green), blue)
    return np.asarray(np.clip(_averaged(_weighed, frame), darkest, brightest))


def by_area(frame: Array, width: int, height: int) -> Array:
    """Resize a frame by pixel area. An axis of one channel is dropped."""
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)


def resample(space: Box, frame: Array) -> Array:
    """Resize a frame by pixel area, to the shape of `space`."""
    resized = _averaged(functools.partial(_by_area_to, space.shape), frame)
    if space.contains(resized):
        return resized
    # Rounding can leave a mean just past the pixels that it is the mean of.
    return np.asarray(np.clip(resized, frame.min(axis=(0, 1)), frame.max(axis=(0, 1))))


def _by_area_to(shape: tuple[int, ...], frame: Array) -> Array:
    height, width = shape[:2]
    if frame.ndim == 3 and frame.shape[2] > _MOST_CHANNELS:
        groups = np.split(frame, range(_MOST_CHANNELS, frame.shape[2], _MOST_CHANNELS), axis=2)
        return np.dstack([by_area(group, width, height) for group in groups])
    return by_area(frame, width, height).reshape(shape)


@np.errstate(all="ignore")
def _weighed(frame: Array) -> Array:
    return 0.299 * frame[..., 0] + 0.587 * frame[..., 1] + 0.114 * frame[..., 2]


def _averaged(mean: Callable[[Array], Array], frame: Array) -> Array:
    """Apply a weighted mean so that infinite pixels, as in a depth image, give no NaN.

    Infinity times a weight of zero is NaN, and so is the sum of both infinities. Here one with no
    weight is left out, and of two the heavier wins.
    """
    result = mean(frame)
    if frame.dtype.kind != "f" or not np.isnan(result).any():
        return result
    is_infinite = np.isinf(frame)
    pull = mean(np.sign(frame) * is_infinite)
    return np.where(pull, np.copysign(np.inf, pull), mean(np.where(is_infinite, 0, frame)))


SCREEN = Box(0, 255, (210, 160), np.uint8)
_SMALL_SHAPE = 84, 84

# Each 5 of the screen's rows make 2 small ones, and no other row has a share in them.
_BANDS = 42


class ScreenResize(MapObservation[NDArray[np.uint8], int, NDArray[np.uint8]]):
    """Gives what `Resize(env, 84, 84)` gives of a `SCREEN`, resampling only bands that changed.

    Resampling a whole screen takes a seventh of an Atari step.
    """

    _inner_policy = CAST

    def __init__(self, env: Env[NDArray[np.uint8], int]) -> None:
        super().__init__(env, Box(0, 255, _SMALL_SHAPE, np.uint8), self._resized)
        self._bands = np.zeros(SCREEN.shape, np.uint8).reshape(_BANDS, -1)
        self._small_bands = np.zeros(_SMALL_SHAPE, np.uint8).reshape(_BANDS, -1)

    def _resized(self, screen: NDArray[np.uint8]) -> NDArray[np.uint8]:
        bands = screen.reshape(_BANDS, -1)
        (changed,) = (bands != self._bands).any(axis=1).nonzero()
        if count := len(changed):
            self._bands[...] = bands
            rows = bands.take(changed, axis=0).reshape(5 * count, -1)
            self._small_bands[changed] = by_area(rows, 84, 2 * count).reshape(count, -1)
        return self._small_bands.reshape(_SMALL_SHAPE)
