"""Wrappers for pictures, whose axes are height, width and then channels."""

import functools
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import int_argument, shape_argument
from fehu_py.env.base import Act, Env
from fehu_py.spaces.box import Box
from fehu_py.wrappers.maps import MapObservation, Scalar
from fehu_py.wrappers.needs import box_of, unsuitable

_PIXEL_DTYPES = ("uint8", "uint16", "float32", "float64")


class Grayscale(MapObservation[NDArray[Scalar], Act, NDArray[Scalar]], Generic[Scalar, Act]):
    """Turns RGB frames of shape `(height, width, 3)` into their luma, `(height, width)`.

    The weights are OpenCV's, and a pixel that is grey already keeps its value.
    """

    observation_space: Box[Scalar]

    def __init__(self, env: Env[NDArray[Scalar], Act]) -> None:
        from fehu_py.wrappers.atari import opencv

        box = _pixels_of(self, env)
        if len(box.shape) != 3 or box.shape[2] != 3:
            need = "RGB frames of shape (height, width, 3)"
            raise unsuitable(self, need, env, "observation_space")
        space = Box(box.low.min(axis=2), box.high.max(axis=2), box.shape[:2], box.dtype)
        super().__init__(env, space, opencv.luma)


class Resize(MapObservation[NDArray[Scalar], Act, NDArray[Scalar]], Generic[Scalar, Act]):
    """Resamples frames to shape `(height, width)` by pixel area. A last axis of channels stays."""

    observation_space: Box[Scalar]

    def __init__(self, env: Env[NDArray[Scalar], Act], width: int, height: int) -> None:
        from fehu_py.wrappers.atari import opencv

        box = _pixels_of(self, env)
        if len(box.shape) not in (2, 3):
            need = "frames of shape (height, width) or (height, width, channels)"
            raise unsuitable(self, need, env, "observation_space")
        size = int_argument("height", height, 1), int_argument("width", width, 1)
        shape = shape_argument("the resized shape", (*size, *box.shape[2:]))
        low = np.broadcast_to(box.low.min(axis=(0, 1)), shape)
        high = np.broadcast_to(box.high.max(axis=(0, 1)), shape)
        space = Box(low, high, shape, box.dtype)
        super().__init__(env, space, functools.partial(opencv.resample, space))


def _pixels_of(wrapper: object, env: Env[Any, Any]) -> Box:
    box = box_of(wrapper, env)
    if box.dtype.name not in _PIXEL_DTYPES or 0 in box.shape:
        need = f"pixels of {', '.join(_PIXEL_DTYPES[:-1])} or {_PIXEL_DTYPES[-1]}"
        raise unsuitable(wrapper, need, env, "observation_space")
    return box
