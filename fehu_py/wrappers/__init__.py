"""Wrappers that change an environment's observations, actions, rewards or episodes.

Each derives its spaces and its static types from the environment that it wraps. Importing this
package loads no extra: the wrappers for images, video and Atari do when they are called.

>>> import gymnasium
>>> from fehu_py.interop.gymnasium import from_gymnasium
>>> pendulum = from_gymnasium(gymnasium.make("Pendulum-v1"))
>>> env = TimeLimit(StackFrames(ClipAction(pendulum), 2), max_episode_steps=1)
>>> env.reset(seed=0)[0].shape, env.step([100.0]).truncated
((3, 2), True)
"""

from fehu_py._core.pickling import name_publicly
from fehu_py.wrappers.atari import AtariEnv, AtariFrames, make_atari
from fehu_py.wrappers.atari.arcade import EpisodicLife, FireReset, Noop
from fehu_py.wrappers.atari.images import Grayscale, Resize
from fehu_py.wrappers.episodes import RecordEpisodeStatistics, TimeLimit
from fehu_py.wrappers.frames import MaxAndSkip, StackFrames
from fehu_py.wrappers.maps import (
    ClipAction,
    ClipObservation,
    ClipReward,
    FlattenObservation,
    MapAction,
    MapObservation,
    MapReward,
    RescaleAction,
)
from fehu_py.wrappers.padding import FlattenAction, PadAction, PadObservation
from fehu_py.wrappers.restarts import RestartOnError
from fehu_py.wrappers.video import RecordVideo

__all__ = [
    "AtariEnv",
    "AtariFrames",
    "ClipAction",
    "ClipObservation",
    "ClipReward",
    "EpisodicLife",
    "FireReset",
    "FlattenAction",
    "FlattenObservation",
    "Grayscale",
    "MapAction",
    "MapObservation",
    "MapReward",
    "MaxAndSkip",
    "Noop",
    "PadAction",
    "PadObservation",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RescaleAction",
    "Resize",
    "RestartOnError",
    "StackFrames",
    "TimeLimit",
    "make_atari",
]

name_publicly(__name__)
