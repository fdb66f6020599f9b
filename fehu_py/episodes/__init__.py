"""Play, record, load and replay episodes. See docs/episodes.md. It needs the `episodes` extra."""

from fehu_py._core.naming import name_publicly
from fehu_py.episodes.episode import Episode, collect
from fehu_py.episodes.loading import Episodes, load
from fehu_py.episodes.recorder import Recorder
from fehu_py.episodes.replaying import replay
from fehu_py.episodes.storage.errors import EpisodeFileError
from fehu_py.episodes.vector_recorder import VectorRecorder

__all__ = [
    "Episode",
    "EpisodeFileError",
    "Episodes",
    "Recorder",
    "VectorRecorder",
    "collect",
    "load",
    "replay",
]

name_publicly(__name__)
