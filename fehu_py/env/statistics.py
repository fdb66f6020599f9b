"""What `RecordEpisodeStatistics` keeps and reports, for a single or a vector environment."""

from collections import deque
from collections.abc import Collection

from fehu_py._core.arguments import int_argument, text_argument
from fehu_py._core.errors import ArgumentError, describe
from fehu_py.env.layers import is_gymnasiums_wrapper, layers_of
from fehu_py.env.step import Info

# Stable-Baselines3's `Monitor` has this, and reports under "episode".
MONITOR_ATTRIBUTE = "episode_times"


class EpisodeStatistics:
    """A mixin with the figures of recent episodes, and the key that reports them in an info."""

    @property
    def stats_keys(self) -> list[str]:
        """Its own `stats_key`, and those of the layers beneath it."""
        return statistics_keys(self)

    def start_statistics(
        self, buffer_length: int, stats_key: str, inner_keys: Collection[str]
    ) -> None:
        """Check `buffer_length`, and that `stats_key` is not among the `inner_keys` in use."""
        length = int_argument("buffer_length", buffer_length, 0, 2**31 - 1)
        self.stats_key = text_argument("stats_key", stats_key)
        if self.stats_key in inner_keys:
            raise _key_is_taken(self.stats_key)
        self.return_queue: deque[float] = deque(maxlen=length)
        self.length_queue: deque[int] = deque(maxlen=length)
        self.time_queue: deque[float] = deque(maxlen=length)


def statistics_info(info: Info, key: str, total: float, length: int, seconds: float) -> Info:
    """Return a copy of `info` with an episode's figures under `key`, named as in Gymnasium."""
    if key in info:
        raise _key_is_taken(key)
    return {**info, key: {"r": total, "l": length, "t": seconds}}


def statistics_keys(env: object) -> list[str]:
    """List the keys under which the layers of `env`, of any library, report statistics."""
    layers = layers_of(env)
    ours = [layer.stats_key for layer in layers if isinstance(layer, EpisodeStatistics)]
    theirs = [vars(layer) for layer in layers if is_gymnasiums_wrapper(layer)]
    monitors = ["episode" for attributes in theirs if MONITOR_ATTRIBUTE in attributes]
    return [*ours, *(each["_stats_key"] for each in theirs if "_stats_key" in each), *monitors]


def _key_is_taken(key: str) -> ArgumentError:
    return ArgumentError(
        f"the inner environment writes info[{describe(key)}] already, and RecordEpisodeStatistics "
        "would replace it: give this one another stats_key"
    )
