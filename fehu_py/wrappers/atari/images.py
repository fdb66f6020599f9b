"""Wrappers for pictures, whose axes are height, width and then channels."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import int_argument, shape_argument
from fehu_py._core.extras import import_extra
from fehu_py._core.numbers import Array
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs
from fehu_py.env.leaf_maps import At
from fehu_py.spaces.box import Box
from fehu_py.wrappers.maps import MapLeaves
from fehu_py.wrappers.parts import Part, Scalar

_PIXEL_DTYPES = ("uint8", "uint16", "float32", "float64")


class Grayscale(MapLeaves[Obs, Act]):
    """Turns RGB frames of shape `(height, width, 3)` into their luma, `(height, width)`.

    The weights are OpenCV's, and a pixel that is grey already keeps its value. Pixels are
    uint8, uint16, float32 or float64. Infinite ones are treated as in `Resize`.

    Args:
        env: The inner environment.
        at: The key or path of the frame, in a composite.
    """

    @overload
    def __init__(self: Grayscale[NDArray[Scalar], Act], env: Env[NDArray[Scalar], Act]) -> None: ...
    @overload
    def __init__(self, env: Env[Obs, Act], *, at: At) -> None: ...
    def __init__(self, env: Env[Any, Act], *, at: At = None) -> None:
        part = _pixels_of(self, env, at)
        box = part.box
        if len(box.shape) != 3 or box.shape[2] != 3:
            raise part.refusal("RGB frames of shape (height, width, 3)")
        grey = Box(box.low.min(axis=2), box.high.max(axis=2), box.shape[:2], box.dtype)
        super().__init__(env, part.becoming(grey))

    def _new_leaf(self, frame: Array) -> Array:
        from fehu_py.wrappers.atari import opencv

        return opencv.luma(frame)


class Resize(MapLeaves[Obs, Act]):
    """Resamples frames to shape `(height, width)` by pixel area. A last axis of channels stays.

    Channels first, as in `(4, 84, 84)`, are refused: resize before you stack. Pixels are uint8,
    uint16, float32 or float64. Infinite ones, as in a depth image, stay infinite, and where both
    infinities meet, the one with more weight wins.

    Args:
        env: The inner environment.
        width: The new number of columns.
        height: The new number of rows.
        at: The key or path of the frame, in a composite.
    """

    @overload
    def __init__(
        self: Resize[NDArray[Scalar], Act], env: Env[NDArray[Scalar], Act], width: int, height: int
    ) -> None: ...
    @overload
    def __init__(self, env: Env[Obs, Act], width: int, height: int, *, at: At) -> None: ...
    def __init__(self, env: Env[Any, Act], width: int, height: int, *, at: At = None) -> None:
        part = _pixels_of(self, env, at)
        box = part.box
        if len(box.shape) not in (2, 3):
            raise part.refusal("frames of shape (height, width) or (height, width, channels)")
        if _has_channels_first(box.shape):
            need = "channels on the last axis (resize before you stack, or move that axis)"
            raise part.refusal(need)
        size = int_argument("height", height, 1), int_argument("width", width, 1)
        shape = shape_argument("the resized shape", (*size, *box.shape[2:]))
        low = np.broadcast_to(box.low.min(axis=(0, 1)), shape)
        high = np.broadcast_to(box.high.max(axis=(0, 1)), shape)
        resized = Box(low, high, shape, box.dtype)
        super().__init__(env, part.becoming(resized, resized))

    def _new_leaf(self, frame: Array, resized: Box) -> Array:
        from fehu_py.wrappers.atari import opencv

        return opencv.resample(resized, frame)


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    """Say whether a shape such as (4, 84, 84) is surely a few pictures, and not a few rows."""
    return len(shape) == 3 and shape[2] > 4 and 4 * shape[0] <= min(shape[1:])


def _pixels_of(wrapper: object, env: Env[Any, Any], at: At) -> Part:
    import_extra("fehu_py.wrappers.atari.opencv", "atari")
    part = Part(wrapper, env, at)
    if part.box.dtype.name not in _PIXEL_DTYPES or 0 in part.box.shape:
        raise part.refusal(f"pixels of {', '.join(_PIXEL_DTYPES[:-1])} or {_PIXEL_DTYPES[-1]}")
    return part
