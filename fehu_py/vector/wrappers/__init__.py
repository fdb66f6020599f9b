"""Wrappers for any vector environment, in any array library. See docs/training.md."""

from fehu_py._core.pickling import name_publicly
from fehu_py.vector.wrappers.base import VectorWrapper
from fehu_py.vector.wrappers.convert import ConvertArrays
from fehu_py.vector.wrappers.maps import (
    ClipAction,
    ClipObservation,
    ClipReward,
    FlattenObservation,
    MapAction,
    MapObservation,
    MapReward,
    RescaleAction,
)
from fehu_py.vector.wrappers.normalize import NormalizeObservation, NormalizeReward
from fehu_py.vector.wrappers.statistics import RecordEpisodeStatistics

__all__ = [
    "ClipAction",
    "ClipObservation",
    "ClipReward",
    "ConvertArrays",
    "FlattenObservation",
    "MapAction",
    "MapObservation",
    "MapReward",
    "NormalizeObservation",
    "NormalizeReward",
    "RecordEpisodeStatistics",
    "RescaleAction",
    "VectorWrapper",
]

name_publicly(__name__)
