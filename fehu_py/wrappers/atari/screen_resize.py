"""`Resize` for an Atari screen, most of which is as it was a step ago."""

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.numbers import CAST
from fehu_py.env import Env
from fehu_py.spaces.box import Box
from fehu_py.wrappers.atari import opencv
from fehu_py.wrappers.maps import MapObservation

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
            self._small_bands[changed] = opencv.by_area(rows, 84, 2 * count).reshape(count, -1)
        return self._small_bands.reshape(_SMALL_SHAPE)
