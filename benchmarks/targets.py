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


def _by_name(ratios: dict[str, float]) -> Target:
    """Set a ratio for each case whose name starts with one of the keys. The rest have none."""

    def each(timing: Timing) -> bool:
        return all(timing.speedup >= x for key, x in ratios.items() if timing.name.startswith(key))

    return Target("; ".join(f"{key} {x:g}x" for key, x in ratios.items()), each=each)


_HOT = Target("mean 12x, each 1.5x", 12, lambda timing: timing.speedup >= 1.5)
_CLOSE = Target("each within 10% + 0.5 µs", each=_close_behind)
_NONE = Target("none")

_BY_GROUP = {
    "contains": _HOT,
    "sample": _HOT,
    "unseen spaces": _HOT,
    "contains, scalars": _at_least(0.5),
    "contains, a megabyte of text": _at_least(0.9),
    "contains, a megabyte of JSON": _at_least(0.5),
    "transforms, composites": Target(f"mean 2x, {_CLOSE.words}", 2, _close_behind),
    "transforms, annotated records": Target("mean 2x", 2),
    "transforms, leaves": _CLOSE,
    "unseen transforms": _CLOSE,
    "SharedBatch": _CLOSE,
    "batched, small elements": _at_least(30),
    "batched, images": _at_least(5),
    "Codec, small arrays": Target("mean 3.5x", 3.5),
    "Codec, large arrays": _at_least(1),
    "Codec, records of scalars": _at_least(3),
    "plain data, both ways": Target("mean 1x", 1),
    "from_plain, tool calls": _at_least(0.9),
    "from_plain, a map and a date": _by_name({"dataclass": 0.6, "pydantic model": 0.4}),
    "guards": _at_most_more(1.2),
    "wrappers": _by_name({"Box: clip": 0.9, "Dict": 1, "Box: three": 0.2}),
    "make_atari": _at_least(1.2),
    "vector, in process": Target("mean 0.97x", 0.97),
    "vector, 2 workers": _by_name(
        {
            "16 CartPoles, bridged": 5,
            "16 Pendulums": 4.5,
            "16 MountainCars": 4.2,
            "16 Acrobots": 2.6,
        }
    ),
    "typed vector, in process": _at_least(0.8),
    "typed vector, 2 workers": _by_name({"16 Docks": 6.5, "16 Warehouses": 3.2}),
    "padded vector, in process": _at_least(0.9),
    "padded vector, 2 workers": _at_least(3),
    "games as rows, in process": _at_least(0.95),
    "games as rows, 2 workers": _at_least(1.15),
    "first use": _by_name({"make, reset": 0.8}),
    "BatchEnv": _by_name({"4,096": 1.5}),
    "BatchEnv, base class": _by_name({"4,096": 0.74}),
    "wrappers of vectors": _at_least(1),
    "serving, small": _at_least(4),
    "serving, image": _at_least(8),
    "serving, threads": Target("under 10 ms", each=lambda timing: timing.ours < 10_000),
    "episodes, recording": _by_name({"CartPole": 15}),
    "episodes, reading": _by_name({"CartPole": 8}),
    "episodes, size": _by_name({"CartPole": 4}),
    "episodes, minibatches": _at_least(10),
    "episodes, minibatch memory": _at_least(1),
    "episodes, memory": _at_least(0.9),
    "episodes, longest wait": _at_least(1),
}
# These come first.
_BY_GROUP_AND_PEER = {
    ("make_atari", "ALE C++"): _at_least(0.95),
    ("BatchEnv", "EnvPool"): _by_name({"4,096": 20}),
    ("SB3 VecEnv.step", "SubprocVecEnv"): _at_least(2.5),
    ("episodes, minibatches", "reading in order"): _at_least(0.5),
    ("episodes, recording", "savez_compressed"): _at_least(1),
    ("episodes, reading", "savez_compressed"): _NONE,
    ("episodes, size", "savez_compressed"): _at_least(1),
}


def target_of(timing: Timing) -> Target:
    general = _BY_GROUP.get(timing.group, _NONE)
    return _BY_GROUP_AND_PEER.get((timing.group, timing.peer_name), general)


def mean_speedup(timings: list[Timing]) -> float:
    return statistics.geometric_mean(timing.speedup for timing in timings)
