"""Environments of records and unions, beside the same dynamics for Gymnasium, with Dict spaces."""

import collections
import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import gymnasium
import numpy as np
from annotated_types import Interval, MaxLen
from gymnasium import spaces
from gymnasium.vector import utils

import fehu_py as fh
from benchmarks.timing import Case
from benchmarks.vector import PEERS, stepper
from examples import warehouse
from examples.warehouse import AISLE, BEAMS, REACH, Move, Say, Warehouse
from fehu_py.episodes import Recorder, collect
from fehu_py.interop.gymnasium import to_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import PadObservation

N = 16


@dataclass(frozen=True)
class View:
    offset: Annotated[float, Interval(ge=-5, le=5)]
    speed: Annotated[float, Interval(ge=-2, le=2)]


@dataclass(frozen=True)
class Push:
    force: Annotated[float, Interval(ge=-1, le=1)]


class Dock(fh.Env[View, Push]):
    """The tutorial's environment."""

    def _reset(self, seed, options):
        self.view, self.steps = View(self.rng.uniform(-3, 3), 0.0), 0
        return self.view, {}

    def _step(self, action):
        speed = min(max(self.view.speed + 0.2 * action.force, -2.0), 2.0)
        offset = min(max(self.view.offset + 0.2 * speed, -5.0), 5.0)
        self.view, self.steps = View(offset, speed), self.steps + 1
        return fh.Step(self.view, reward=-abs(offset), truncated=self.steps == 50)


def number(low, high):
    return spaces.Box(low, high, (), np.float64)


class GymnasiumDock(gymnasium.Env):
    def __init__(self):
        self.observation_space = spaces.Dict(offset=number(-5, 5), speed=number(-2, 2))
        self.action_space = spaces.Dict(force=number(-1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset, self.speed, self.steps = self.np_random.uniform(-3, 3), 0.0, 0
        return {"offset": self.offset, "speed": self.speed}, {}

    def step(self, action):
        self.speed = min(max(self.speed + 0.2 * float(action["force"]), -2.0), 2.0)
        self.offset = min(max(self.offset + 0.2 * self.speed, -5.0), 5.0)
        self.steps += 1
        view = {"offset": self.offset, "speed": self.speed}
        return view, -abs(self.offset), False, self.steps == 50, {}


class GymnasiumWarehouse(gymnasium.Env):
    """What is carried is 0 for nothing, and then the items."""

    def __init__(self):
        lidar = spaces.Box(0, AISLE, (16,))
        self.observation_space = spaces.Dict(
            lidar=lidar, battery=number(0, 1), carrying=spaces.Discrete(3)
        )
        say = spaces.Dict(text=spaces.Text(200, min_length=0), urgent=spaces.Discrete(2))
        self.action_space = spaces.OneOf([spaces.Dict(dx=number(-1, 1)), say])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.battery, self.carrying = 0.0, 1.0, 0
        self.shelf = float(self.np_random.uniform(2, AISLE - 1))
        return self.look(), {}

    def step(self, action):
        branch, fields = action
        if branch == 0:
            self.position = min(max(self.position + fields["dx"], 0.0), AISLE)
            cost = 0.01 + 0.02 * abs(fields["dx"])
        else:
            cost = 0.05 if fields["urgent"] else 0.01
        self.battery = max(self.battery - cost, 0.0)
        if not self.carrying and abs(self.position - self.shelf) <= REACH:
            self.carrying = 1 if self.np_random.random() < 0.5 else 2
        delivered = bool(self.carrying) and self.position <= REACH
        return self.look(), float(delivered), delivered or not self.battery, False, {}

    def look(self):
        along, across = np.cos(BEAMS), np.abs(np.sin(BEAMS))
        room = np.where(along > 0, AISLE - self.position, self.position)
        distances = np.minimum(room / np.maximum(np.abs(along), 1e-9), 1 / np.maximum(across, 1e-9))
        lidar = distances.astype(np.float32)
        return {"lidar": lidar, "battery": self.battery, "carrying": self.carrying}


@dataclass(frozen=True)
class Car:
    x: Annotated[float, Interval(ge=-100, le=100)]
    y: Annotated[float, Interval(ge=-100, le=100)]
    speed: Annotated[float, Interval(ge=0, le=50)]
    lane: Annotated[int, Interval(ge=0, le=3)]


SLOTS = 64
CARS = [Car(1.0 * i, -0.5 * i, 0.25 * i, i % 4) for i in range(50)]


class Road(fh.Env[Annotated[list[Car], MaxLen(SLOTS)], Push]):
    """Does no work, so that only the padding of 50 cars is timed."""

    def _reset(self, seed, options):
        return CARS, {}

    def _step(self, action):
        return fh.Step(CARS, 1.0)


def padded_road():
    return PadObservation(Road())


class GymnasiumRoad(gymnasium.Env):
    """Pads the same cars into the same arrays by hand, a field at a time, and checks nothing."""

    def __init__(self):
        self.observation_space = to_gymnasium(fh.pad_space(Road().observation_space))
        self.action_space = spaces.Dict(force=number(-1, 1))

    def reset(self, *, seed=None, options=None):
        return self.look(), {}

    def step(self, action):
        return self.look(), 1.0, False, False, {}

    def look(self):
        n, mask, lane = len(CARS), np.zeros(SLOTS, bool), np.zeros(SLOTS, np.int64)
        x, y, speed = np.zeros(SLOTS), np.zeros(SLOTS), np.zeros(SLOTS)
        mask[:n] = True
        x[:n] = [car.x for car in CARS]
        y[:n] = [car.y for car in CARS]
        speed[:n] = [car.speed for car in CARS]
        lane[:n] = [car.lane for car in CARS]
        return {"mask": mask, "value": {"x": x, "y": y, "speed": speed, "lane": lane}}


PADDED_SUBJECTS = {"Road": (padded_road, GymnasiumRoad)}
SUBJECTS = {"Dock": (Dock, GymnasiumDock), "Warehouse": (Warehouse, GymnasiumWarehouse)}


def cases() -> Iterator[Case]:
    yield from _guards()
    yield from _vectors("typed", SUBJECTS)
    yield from _vectors("padded", PADDED_SUBJECTS)
    yield from itertools.chain(_union_batches(), _episodes(), _first_use())


def _guards() -> Iterator[Case]:
    """Each `_step` gives a step that it made earlier, so that only the guards are timed."""
    for name, (make, _) in SUBJECTS.items():
        env = make()
        env.reset(seed=0)
        action = Push(0.5) if make is Dock else Move(0.5)
        step = env.step(action)
        env._step = lambda action, step=step: step
        names = {"env": env, "action": action}
        calls = "env.step(action)", "env._step(action)"
        yield Case("guards, typed", name, *calls, "bare _step", names=names)


def _vectors(sort, subjects) -> Iterator[Case]:
    for (group, workers, peer_class), name in itertools.product(PEERS, subjects):
        make, make_peer = subjects[name]
        # The peer may fork, so it goes first and inherits nothing of ours.
        with (
            contextlib.closing(peer_class([make_peer] * N)) as peer,
            VectorEnv([make] * N, workers=workers, autoreset="next_step") as ours,
        ):
            rng = np.random.default_rng(0)
            actions = [ours.action_space.sample(rng=rng) for _ in range(1000)]
            steps = stepper(ours, actions), stepper(peer, actions)
            labels = f"{sort} {group}", f"{N} {name}s"
            yield Case(*labels, *steps, peer_class.__name__, N, seconds_a_round=0.15)


def _union_batches() -> Iterator[Case]:
    """Gymnasium passes the rows on unread, as built-in elements."""
    ours, theirs = fh.space_of(Move | Say), GymnasiumWarehouse().action_space
    rng = np.random.default_rng(0)
    rows = [ours.sample(rng=rng) for _ in range(256)]
    batch, batches = fh.concatenate(ours, rows), utils.batch_space(theirs, len(rows))
    names = {"fh": fh, "utils": utils, "ours": ours, "theirs": theirs, "batches": batches}
    names |= {"rows": rows, "batch": batch}
    for name, calls in {
        "concatenate": ("fh.concatenate(ours, rows)", "utils.concatenate(theirs, batch, None)"),
        "iterate": ("list(fh.iterate(ours, batch))", "list(utils.iterate(batches, batch))"),
    }.items():
        yield Case("batches of a Union", name, *calls, operations=len(rows), names=names)


def _play(env):
    env.reset(seed=0)
    while not env.step(Move(0.0)).terminated:
        pass


def _episodes() -> Iterator[Case]:
    [episode] = collect(Warehouse(), lambda view: Move(0.0), episodes=1, seed=0)
    bare, n = partial(_play, Warehouse()), len(episode)
    with tempfile.TemporaryDirectory() as folder, Recorder(Warehouse(), folder) as recorder:
        recorded = partial(_play, recorder)
        yield Case("typed episodes", "a recorded step", recorded, bare, "a bare step", n)
    read = lambda: collections.deque(episode.steps(), 0)  # noqa: E731
    yield Case("typed episodes", "steps()", read, bare, "a bare step", n)


def _first_use() -> Iterator[Case]:
    def play_once(make, action):
        env = make()
        env.reset(seed=0)
        env.step(action)

    ours = partial(play_once, Warehouse, Move(0.5))
    theirs = partial(play_once, GymnasiumWarehouse, (0, {"dx": 0.5}))
    yield Case("first use", "make, reset and step a Warehouse", ours, theirs)
    view, _ = Warehouse().reset(seed=0)
    names = {"fh": fh, "gym": spaces, "View": warehouse.View, "view": view}
    names["x"] = {"lidar": view.lidar, "gear": 1}
    call = "{0}.Dict(lidar={0}.Box(0, 10, (16,)), gear={0}.Discrete(3)).contains(x)"
    calls = call.format("fh"), call.format("gym")
    yield Case("first use", "make a Dict, and ask it once", *calls, names=names)
    calls = "fh.space_of(View).contains(view)", calls[1]
    yield Case("first use", "space_of a record, and ask it once", *calls, names=names)
