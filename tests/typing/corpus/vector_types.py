"""What a type checker must see in a pool."""

from collections.abc import Sequence
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py.vector import VectorEnv


def play(env: fh.Env[str, int]) -> None:
    envs = VectorEnv([lambda: env])
    assert_type(envs.single_observation_space.sample(), str)
    step = envs.step([0])
    assert_type(step.rewards, NDArray[np.float64])
    _, _, terminated, _, infos = step
    assert_type(terminated, NDArray[np.bool_])
    assert_type(infos, Sequence[fh.Info])
