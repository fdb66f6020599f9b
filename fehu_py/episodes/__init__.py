"""Play, record, load and replay episodes. See docs/episodes.md. It needs the `episodes` extra."""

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

# Pickles and tracebacks then name the public place, which stays when files move.
for _cls in (Episode, EpisodeFileError, Episodes, Recorder, VectorRecorder):
    _cls.__module__ = __name__
