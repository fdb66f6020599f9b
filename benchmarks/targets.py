"""What each group of cases aims for, and which cases fall short."""

import dataclasses
import statistics
from collections.abc import Callable

from benchmarks.timing import Timing


@dataclasses.dataclass(frozen=True)
class Target:
    """`words` states it. `mean` bounds the geometric mean, and `each` judges one case."""

    words: str
    mean: float = 0
    each: Callable[[Timing], bool] = lambda timing: True


def _at_least(ratio: float) -> Target:
    return Target(f"each {ratio:g}x", each=lambda timing: timing.speedup >= ratio)


def _at_most_more(microseconds: float) -> Target:
    return Target(
        f"at most {microseconds:g} µs more",
        each=lambda timing: timing.ours - timing.peer <= microseconds,
    )


def _close_behind(timing: Timing) -> bool:
    return timing.ours <= timing.peer * 1.1 + 0.5


_HOT = Target("mean 10x, each 1x", 10, lambda timing: timing.speedup >= 1)
_CLOSE = Target("each within 10% + 0.5 µs", each=_close_behind)
_NONE = Target("none")

_BY_GROUP = {
    "contains": _HOT,
    "sample": _HOT,
    "unseen spaces": _HOT,
    "transforms, composites": Target(f"mean 2x, {_CLOSE.words}", 2, _close_behind),
    "transforms, leaves": _CLOSE,
    "transforms, batches of ragged kinds": _CLOSE,
    "unseen transforms": _CLOSE,
    "SharedBatch": _CLOSE,
    "batched, small elements": _at_least(30),
    "batched, images": _at_least(5),
    "Codec, small arrays": Target("mean 3x", 3),
    "Codec, large arrays": _at_least(1),
    "guards": _at_most_more(3),
    "make_atari": _at_least(1.15),
}
_BY_PEER = {"ALE C++": Target("within 5%", each=lambda timing: timing.ours <= timing.peer * 1.05)}
# These two are stated for CartPole alone.
_ON_CARTPOLE = {"vector, in process": _at_most_more(2), "vector, 2 workers": _at_least(4)}


def target_of(timing: Timing) -> Target:
    if target := _ON_CARTPOLE.get(timing.group):
        return Target(
            f"CartPole: {target.words}", each=lambda t: "CartPole" not in t.name or target.each(t)
        )
    return _BY_PEER.get(timing.peer_name) or _BY_GROUP.get(timing.group, _NONE)


def mean_speedup(timings: list[Timing]) -> float:
    return statistics.geometric_mean(timing.speedup for timing in timings)
