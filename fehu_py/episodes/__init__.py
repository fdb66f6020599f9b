"""Record, load, sample and replay episodes. See docs/episodes.md. It needs the `episodes` extra."""

from fehu_py._core.pickling import name_publicly
from fehu_py.episodes.episode import Episode, collect, replay
from fehu_py.episodes.files import EpisodeFileError
from fehu_py.episodes.loading import Episodes, load
from fehu_py.episodes.minibatches import Minibatch
from fehu_py.episodes.recorders import Recorder, VectorRecorder
from fehu_py.episodes.saving import save

__all__ = [
    "Episode",
    "EpisodeFileError",
    "Episodes",
    "Minibatch",
    "Recorder",
    "VectorRecorder",
    "collect",
    "load",
    "replay",
    "save",
]

name_publicly(__name__)
