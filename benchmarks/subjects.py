"""The spaces that the suites time, each beside Gymnasium's twin."""

import dataclasses
import string
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py.interop.gymnasium import to_gymnasium


@dataclasses.dataclass
class Goal:
    pos: NDArray[np.float32]
    kind: int


@dataclasses.dataclass
class Robot:
    joints: NDArray[np.float32]
    speeds: NDArray[np.float32]
    contacts: NDArray[np.int8]
    goal: Goal


@dataclasses.dataclass(frozen=True)
class Subject:
    name: str
    ours: fh.Space[Any]

    @property
    def theirs(self) -> gymnasium.Space[Any]:
        return to_gymnasium(self.ours)

    @property
    def is_composite(self) -> bool:
        return self.ours.spec.depth > 0

    def elements(self, n: int) -> tuple[list[Any], list[Any]]:
        """Return the same `n` members, as our elements and as Gymnasium's."""
        rng = np.random.default_rng(0)
        ours = [self.ours.sample(rng=rng) for _ in range(n)]
        return ours, [_as_gymnasium(x) for x in ours]


def _as_gymnasium(x: Any) -> Any:
    if isinstance(x, fh.GraphInstance):
        return gymnasium.spaces.GraphInstance(*x)
    return dataclasses.asdict(x) if dataclasses.is_dataclass(x) else x


_REACH = np.linspace(1, 3, 17)
_CART = np.array([4.8, np.inf, 0.42, np.inf])
_GOAL = fh.record(Goal, pos=fh.Box(-1, 1, (3,)), kind=fh.Discrete(4))
RECORD = fh.record(
    Robot,
    joints=fh.Box(-3, 3, (7,)),
    speeds=fh.Box(-np.inf, np.inf, (7,)),
    contacts=fh.MultiBinary(4),
    goal=_GOAL,
)

SUBJECTS = {
    name: Subject(name, space)
    for name, space in {
        "Discrete": fh.Discrete(18),
        "Box 4, uniform": fh.Box(-1, 1, (4,)),
        "Box 4, per-element": fh.Box(-_REACH[:4], _REACH[:4]),
        "Box 4, partly infinite": fh.Box(-_CART, _CART),
        "Box 17, uniform": fh.Box(-1, 1, (17,)),
        "Box 17, per-element": fh.Box(-_REACH, _REACH),
        "Box 17, infinite": fh.Box(-np.inf, np.inf, (17,), np.float64),
        "Atari frame": fh.Box(0, 255, (210, 160, 3), np.uint8),
        "float image": fh.Box(0, 1, (3, 224, 224)),
        "MultiBinary": fh.MultiBinary(12),
        "MultiDiscrete": fh.MultiDiscrete([5, 3, 2, 7]),
        "Text": fh.Text(32, min_length=16),
        "Tuple": fh.Tuple(fh.Discrete(32), fh.Discrete(11), fh.Box(-1, 1, (4,))),
        "nested Dict": fh.from_spec(RECORD.spec),
        "record": RECORD,
        "Sequence": fh.Sequence(fh.Box(-1, 1, (4,))),
        "OneOf": fh.OneOf(fh.Box(-1, 1, (4,)), fh.Discrete(5)),
        "Graph": fh.Graph(fh.Box(-1, 1, (4,)), fh.Discrete(3)),
        "Dict of 200": fh.Dict(
            {f"k{i}": fh.Box(-1, 1, (3,)) if i % 2 else fh.Discrete(4) for i in range(200)}
        ),
    }.items()
}


def unseen(seed: int, count: int) -> Iterator[Subject]:
    """Draw spaces at random, so that nothing can have been tuned to them."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        space = _random_space(rng, depth=index % 3)
        yield Subject(f"random {space.spec.kind} {index}", space)


def _random_space(rng: np.random.Generator, depth: int) -> fh.Space[Any]:
    if depth:
        parts = [_random_space(rng, depth - 1) for _ in range(rng.integers(2, 5))]
        return fh.Tuple(parts) if rng.random() < 0.5 else fh.Dict(zip("abcd", parts, strict=False))
    shape = tuple(rng.integers(1, 20, rng.integers(1, 3)))
    leaves = [
        fh.Discrete(rng.integers(2, 300), start=rng.integers(-5, 5)),
        fh.Box(-rng.random(shape), rng.random(shape), dtype=np.float64),
        fh.Box(0, np.inf, shape),
        fh.Box(-7, rng.integers(1, 1000), shape, np.int16),
        fh.MultiBinary(shape),
        fh.MultiDiscrete(rng.integers(2, 12, shape[0])),
        fh.Text(rng.integers(5, 200), min_length=1, charset=string.printable),
    ]
    return leaves[rng.integers(len(leaves))]
