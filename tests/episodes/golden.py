"""The episodes in `version_1/`, which use every form of column that docs/episode-files.md defines.

Those files never change: they stand for what users have stored. `record` is how they were made,
with the last episode left in its journal.
"""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import fehu_py as fh
from fehu_py.episodes import Recorder, collect

FOLDER = Path(__file__).parent / "version_1"


class Item(enum.Enum):
    BOX = enum.auto()
    PALLET = enum.auto()


@dataclass(frozen=True)
class Move:
    dx: Annotated[float, fh.Float(-1, 1)]


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Wait:
    pass


@dataclass(frozen=True)
class View:
    battery: Annotated[float, fh.Float(0, 1)]
    carrying: Item | None
    cell: tuple[int, bool]
    route: tuple[int, ...]
    lidar: Annotated[Any, fh.Box(0, 9, (2, 2), np.float16)]
    camera: Annotated[Any, fh.Box(0, 255, (32, 32), np.uint8)]
    shelves: Annotated[Any, fh.Graph(fh.Box(0, 9, (1,)), fh.Discrete(2))]
    trail: Annotated[Any, fh.Sequence(fh.MultiBinary(2), stack=True)]
    gear: Annotated[Any, fh.OneOf(fh.Discrete(3, start=-1), fh.MultiDiscrete([2, 3]))]


class Robot(fh.Env[View, Move | Say | Wait]):
    def _reset(self, seed, options):
        self.t = 0
        return self.view(), {"at": (0, np.float32(0.5))}

    def _step(self, action):
        self.t += 1
        info = {"t": self.t, "mask": np.array([True, False])} if self.t % 2 else {}
        return fh.Step(self.view(), self.t / 2, terminated=self.t == 3, info=info)

    def view(self):
        t = self.t
        edges = (np.array([1]), np.array([[0, t]], np.int32)) if t else (None, None)
        return View(
            battery=1 - t / 4,
            carrying=[None, Item.PALLET, Item.BOX, None][t],
            cell=(-t, t == 1),
            route=tuple(range(t)),
            lidar=np.array([[t, 0.1], [2, 3]], np.float16),
            camera=np.eye(32, dtype=np.uint8) * t,
            shelves=fh.GraphInstance(np.ones((t + 1, 1), np.float32), *edges),
            trail=np.ones((t, 2), np.int8),
            gear=(1, np.array([1, 2])) if t % 2 else (0, -1),
        )


def policy(view):
    return [Move(-0.5), Say("Hello, wörld."), Wait()][len(view.route)]


def played():
    return list(collect(Robot(), policy, episodes=3, seed=10))


def record(folder):
    """Record two episodes into Parquet, and return the recorder that has a third in its journal."""
    with Recorder(Robot(), folder) as env:
        list(collect(env, policy, episodes=2, seed=10))
    env = Recorder(Robot(), folder)
    list(collect(env, policy, episodes=1, seed=12))
    return env
