"""A user's module, which the tests copy into the directory where they run the command."""

import enum
import pathlib

import fehu_py as fh
from fehu_py.vector import VectorEnv

print("a banner, printed on import")


class Move(enum.Enum):
    STAY = 0
    GO = 1


SPACE = fh.Dict(
    [
        ("pos", fh.Box([-1.2, 0], [0.6, float("inf")])),
        ("\x1b[2J\n", fh.Tuple(fh.Choice(["é", "\a"]), fh.Text(3, charset="a\r"))),
        ("path", fh.Sequence(fh.OneOf(fh.MultiBinary(2)), max_length=2)),
    ]
)
GRAPH = fh.Dict(map=fh.Graph(fh.MultiDiscrete([2, 3]), fh.Sequence(fh.Text(), stack=True)))
PYTHONS = fh.Dict(
    [
        ("battery", fh.Float(0, 1)),
        ("count", fh.Int(0, 9, dtype="uint8")),
        ("docked", fh.Bool()),
        ("order", fh.Optional(fh.Union(move=fh.Choice(Move), say=fh.Text(9, charset=None)))),
    ]
)
ADAPTER = fh.DiscreteToMultiDiscrete(fh.MultiDiscrete([2, 2]))


class Counter(fh.Env):
    """It leaves its space after three moves."""

    def __init__(self, size=3):
        super().__init__(observation_space=fh.Discrete(size), action_space=fh.Choice(Move))

    def _reset(self, seed, options):
        self.count = 0
        return self.count, {}

    def _step(self, action):
        self.count += action.value
        return fh.Step(self.count, terminated=self.count == 5)

    def _close(self):
        pathlib.Path("closed").touch()


class Crashing(Counter):
    def _step(self, action):
        raise RuntimeError("\x1b[31mno wheels")


def sound():
    return Counter(size=6)


MADE = Counter()


def pair():
    return VectorEnv([Counter] * 2)


def echo(**keywords):
    print(keywords)
    return sound()


def broken_factory():
    raise ValueError("two\nlines")


def exiting_factory():
    raise SystemExit(0)


def gymnasium_space():
    import gymnasium

    return gymnasium.spaces.Discrete(2)
