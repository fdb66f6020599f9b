"""The pixel work of the image wrappers. Importing this module loads OpenCV."""

import numpy as np

from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import Array
from fehu_py.spaces.box import Box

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
    return np.asarray(np.clip(0.299 * red + 0.587 * green + 0.114 * blue, darkest, brightest))


def by_area(frame: Array, width: int, height: int) -> Array:
    """Resize a frame by pixel area. An axis of one channel is dropped."""
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)


def resample(space: Box, frame: Array) -> Array:
    """Resize a frame by pixel area, to a member of `space`."""
    height, width = space.shape[:2]
    if frame.ndim == 3 and frame.shape[2] > _MOST_CHANNELS:
        groups = np.split(frame, range(_MOST_CHANNELS, frame.shape[2], _MOST_CHANNELS), axis=2)
        resized = np.dstack([by_area(group, width, height) for group in groups])
    else:
        resized = by_area(frame, width, height).reshape(space.shape)
    # Rounding can leave a mean just past the pixels that it is the mean of.
    return resized if space.contains(resized) else space.clip(resized)
