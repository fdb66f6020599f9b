"""A `Codec` round trip, which checks in both directions, beside pickle's, which checks nothing."""

import dataclasses
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

import fehu_py as fh
from benchmarks.timing import Case
from fehu_py.wire import Codec

OURS = "decode(encode(x))"
PICKLE = "loads(dumps(x, 5))"
PICKLE_AND_CHECKS = "contains(x); contains(loads(dumps(x, 5)))"


@dataclasses.dataclass
class Robot:
    joints: Any
    position: Any
    gripper: int


@dataclasses.dataclass(frozen=True)
class Telemetry:
    battery: float
    speed: float
    heading: float
    shelf: int
    is_blocked: bool


@dataclasses.dataclass
class Pose:
    x: float
    y: float
    is_docked: bool


JOINTS, POSITION = fh.Box(-3, 3, (7,)), fh.Box([-5, -5, 0], [5, 5, 2])
FRAME = fh.Box(0, 255, (210, 160, 3), np.uint8)

SMALL_ARRAYS: dict[str, fh.Space[Any]] = {
    "Box of 4": fh.Box(-1, 1, (4,)),
    "Box of 4, per-element bounds": fh.Box([-4.8, -np.inf, -0.4, -np.inf], [4.8, np.inf, 0.4, 9]),
    "Box of 17, infinite bounds": fh.Box(-np.inf, np.inf, (17,), np.float64),
    "Box of 17, per-element bounds": fh.Box(0, np.arange(1, 18)),
    "Box of 7x7x3 bytes": fh.Box(0, 10, (7, 7, 3), np.uint8),
    "Box of 9 bools": fh.Box(0, 1, (9,), np.bool_),
    "MultiBinary of 16": fh.MultiBinary(16),
    "MultiDiscrete of 3": fh.MultiDiscrete([5, 2, 2]),
    "Tuple": fh.Tuple(fh.Discrete(3), POSITION),
    "nested Dict": fh.Dict(
        arm=fh.Dict(joints=JOINTS, gripper=fh.Discrete(2)), at=POSITION, bumps=fh.MultiBinary(4)
    ),
    "record": fh.record(Robot, joints=JOINTS, position=POSITION, gripper=fh.Discrete(2)),
    "OneOf": fh.OneOf(JOINTS, POSITION),
    "Sequence of 8 Boxes": fh.Sequence(POSITION, min_length=8, max_length=8),
    "stacked Sequence of 8 Boxes": fh.Sequence(POSITION, min_length=8, max_length=8, stack=True),
    "Graph": fh.Graph(POSITION, fh.Discrete(3)),
    "Dict of 200 Boxes": fh.Dict({f"leaf{i}": fh.Box(-1, 1, (4,)) for i in range(200)}),
}
LARGE_ARRAYS: dict[str, fh.Space[Any]] = {
    "Atari frame": FRAME,
    "float 3x224x224 image": fh.Box(0, 1, (3, 224, 224)),
    "Dict with a frame": fh.Dict(camera=FRAME, joints=JOINTS),
    "stacked Sequence of 10,000 Boxes": fh.Sequence(POSITION, min_length=10_000, stack=True),
}
SCALARS: dict[str, fh.Space[Any]] = {
    "frozen dataclass of 5": fh.space_of(Telemetry),
    "dataclass of 3": fh.record(Pose, x=fh.Float(0, 9), y=fh.Float(0, 9), is_docked=fh.Bool()),
}
OTHERS: dict[str, fh.Space[Any]] = {
    "Discrete": fh.Discrete(6),
    "Text": fh.Text(32, min_length=32),
    "Tuple of 3 Discretes": fh.Tuple(fh.Discrete(32), fh.Discrete(11), fh.Discrete(2)),
    "Sequence of 100 Discretes": fh.Sequence(fh.Discrete(9), min_length=100, max_length=100),
}


def cases() -> Iterator[Case]:
    for group, spaces, peer, peer_name in [
        ("Codec, small arrays", SMALL_ARRAYS, PICKLE, "pickle"),
        ("Codec, large arrays", LARGE_ARRAYS, PICKLE_AND_CHECKS, "pickle and two contains"),
        ("Codec, records of scalars", SCALARS, PICKLE, "pickle"),
        ("Codec, no arrays", OTHERS, PICKLE, "pickle"),
    ]:
        for name, space in spaces.items():
            codec, x = Codec(space), space.sample(rng=np.random.default_rng(0))
            codec.decode(codec.encode(x)).unwrap()  # A refusal would be timed as a fast success.
            names = {"x": x, "encode": codec.encode, "decode": codec.decode}
            names |= {"dumps": pickle.dumps, "loads": pickle.loads, "contains": space.contains}
            yield Case(group, name, OURS, peer, peer_name=peer_name, names=names)
