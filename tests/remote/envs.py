"""Environments to serve. Other processes import them too, so this module needs only the package."""

import dataclasses
import enum
import os
import pathlib
import sys
import threading
import time

import numpy as np

import fehu_py as fh


class Corridor(fh.Env):
    """The environment of docs/protocol.md."""

    def __init__(self, length=3):
        super().__init__(
            observation_space=fh.Discrete(length), action_space=fh.Choice(["stay", "go"])
        )
        self.length = length

    def _reset(self, seed, options):
        self.position = 0
        return self.position, {}

    def _step(self, action):
        self.position += action == "go"
        left = self.length - 1 - self.position
        return fh.Step(self.position, terminated=left == 0, info={"left": left})


class Counter(fh.Env):
    """It adds up its actions from its seed on. `reset`'s option "then" gives the next step a fault.

    With a `folder`, it leaves a file there when it is closed.
    """

    def __init__(self, folder=None, seconds=0.0):
        super().__init__(
            observation_space=fh.Discrete(10**6), action_space=fh.Dict(add=fh.Discrete(10))
        )
        self.folder, self.seconds = folder, seconds
        self.in_step, self.may_go_on, self.was_closed = (threading.Event() for _ in range(3))
        self.secret, self.lock = "not exposed", threading.Lock()

    def _reset(self, seed, options):
        self.total, self.fault = seed or 0, (options or {}).get("then")
        return self.total, {}

    def _step(self, action):
        fault, self.fault = self.fault, None
        self.in_step.set()
        time.sleep(self.seconds)
        if fault == "raise":
            raise KeyError("\x1b[31mno wheels")
        if fault == "exit":
            sys.exit(3)
        if fault == "wait":
            self.may_go_on.wait(60)
        self.total += action["add"]
        info = {"deep": [0, self.lock]} if fault == "lock" else {}
        if fault == "huge":
            info["frame"] = np.zeros(2**26, np.uint8)
        return fh.Step(-1 if fault == "leave" else self.total, float(action["add"]), info=info)

    def _close(self):
        self.was_closed.set()
        if self.folder is not None:
            pathlib.Path(self.folder, f"closed-{os.getpid()}-{id(self)}").touch()


class Item(enum.Enum):
    BOX = 1
    PALLET = 2


@dataclasses.dataclass(frozen=True)
class Move:
    dx: float


@dataclasses.dataclass(frozen=True)
class Say:
    text: str


def every_kind():
    point = fh.Box(-1, 1, (2,))
    return fh.Dict(
        discrete=fh.Discrete(5, start=-2),
        boxes=fh.Tuple(point, fh.Box(0, 255, (84, 84, 3), np.uint8), fh.Box(0, 1, (), np.float16)),
        binary=fh.MultiBinary((2, 3)),
        multi=fh.MultiDiscrete([3, 4]),
        text=fh.Text(8, charset="aé\n😀"),
        open_text=fh.Text(None, charset=None),
        scalars=fh.Tuple(fh.Float(-1, 1), fh.Int(0, 9), fh.Bool()),
        item=fh.Optional(fh.Choice(Item)),
        union=fh.Union(
            fh.record(Move, dx=fh.Float(-1, 1)),
            fh.record(Say, text=fh.Text(5)),
        ),
        one_of=fh.OneOf(point, fh.Discrete(2)),
        sequences=fh.Tuple(fh.Sequence(point), fh.Sequence(point, max_length=3, stack=True)),
        graph=fh.Graph(point, fh.Discrete(3)),
    )


class Echo(fh.Env):
    """It shows its last action beside a random element, and its seed and options in its info."""

    def __init__(self, space=None):
        self.space = every_kind() if space is None else space
        super().__init__(
            observation_space=fh.Tuple(self.space, self.space),
            action_space=self.space,
            render_mode="rgb_array",
        )

    def _reset(self, seed, options):
        return self.observation_space.sample(), {"seed": seed, "options": options}

    def _step(self, action):
        reward, end = self.rng.random(), self.rng.integers(8)
        info = {"mask": self.rng.integers(2, size=3, dtype=np.int8), "é": [None, 0.5]}
        return fh.Step(
            (action, self.space.sample()), reward, end == 0, end == 1, info if end % 2 else {}
        )

    def _render(self):
        return self.rng.integers(256, size=(4, 6, 3), dtype=np.uint8)
