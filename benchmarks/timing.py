"""Timing one of our calls beside a peer's, interleaved in one process."""

import dataclasses
import statistics
import timeit
from collections.abc import Callable

ROUNDS = 7
# Seeds the randomly drawn spaces. Change it after tuning, so that they stay unseen.
UNSEEN_SEED = 3
SECONDS_A_ROUND = 0.02


@dataclasses.dataclass(frozen=True)
class Case:
    """Two calls that do the same work. One call covers `operations` of the unit reported.

    `ours` and `peer` may be statements over `names`, which spares a fast call a lambda's cost.
    """

    group: str
    name: str
    ours: Callable[[], object] | str
    peer: Callable[[], object] | str
    peer_name: str = "Gymnasium"
    operations: int = 1
    seconds_a_round: float = SECONDS_A_ROUND
    names: dict[str, object] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Timing:
    """What one operation costs each side, in `unit`. A time is the median of the rounds."""

    group: str
    name: str
    peer_name: str
    ours: float
    peer: float
    unit: str = "us"

    @property
    def speedup(self) -> float:
        return self.peer / self.ours


def measure(case: Case) -> Timing:
    timers = [timeit.Timer(call, globals=dict(case.names)) for call in (case.ours, case.peer)]
    counts = [_calls_a_round(timer, case.seconds_a_round) for timer in timers]
    rounds: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        for timer, count, times in zip(timers, counts, rounds, strict=True):
            times.append(timer.timeit(count) / count / case.operations * 1e6)
    ours, peer = map(statistics.median, rounds)
    return Timing(case.group, case.name, case.peer_name, ours, peer)


def _calls_a_round(timer: timeit.Timer, seconds: float) -> int:
    timer.timeit(1)  # The first call may choose a sampler or a layout.
    count = 1
    while (elapsed := timer.timeit(count)) < seconds / 4:
        count *= 4
    return max(1, round(count * seconds / elapsed))
