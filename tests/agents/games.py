"""Small games for the tests."""

import enum
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

import fehu_py as fh
from fehu_py.agents import Seat, game_step
from fehu_py.vector import BatchEnv


def seat_space(view):
    flag = fh.Bool()
    return fh.record(Seat, view=view, reward=fh.Float(), acts=flag, terminated=flag, truncated=flag)


def waits(reward=0.0, **flags):
    return Seat(0, reward, acts=False, **flags)


class Script(fh.Env):
    """Shows the given pairs of seats in order, whatever is played. An exception is raised."""

    def __init__(self, *pairs, view=None, info=None):
        seat, move = seat_space(view or fh.Discrete(9)), fh.Discrete(3)
        super().__init__(
            observation_space=fh.Dict(a=seat, b=seat), action_space=fh.Dict(a=move, b=move)
        )
        self.pairs, self.info = pairs, info or {}

    def _reset(self, seed, options):
        self.played = []
        return self._table(), self.info

    def _step(self, action):
        self.played.append(action)
        return game_step(self._table(), self.info)

    def _table(self):
        if isinstance(pair := self.pairs[len(self.played)], Exception):
            raise pair
        return dict(zip("ab", pair, strict=True))


class Pace(enum.Enum):
    REST = "rest"
    WALK = "walk"
    RUN = "run"


@dataclass(frozen=True)
class Lane:
    place: Annotated[int, fh.Int(0, 20)]
    runner: Annotated[str, fh.Text(max_length=5)]


class Track(NamedTuple):
    hare: Seat[Lane]
    fox: Seat[Lane]
    toad: Seat[Lane]


class Paces(NamedTuple):
    hare: Pace
    fox: Pace
    toad: Pace


class Race(fh.Env[Track, Paces]):
    """All move at once, for five steps. One who reaches 5 is out, and none may run twice running.

    The masks are in the infos.
    """

    prize = 0.1

    def _reset(self, seed, options):
        start = (options or {}).get("start")
        self.places = self.rng.integers(3, size=3) if start is None else np.full(3, start)
        self.steps, self.strides = 0, np.zeros(3, int)
        return self._state()

    def _step(self, action):
        strides = np.array([list(Pace).index(pace) for pace in action]) * (self.places < 5)
        if (strides + self.strides == 4).any():
            raise fh.IllegalAction("too tired to run")
        self.places, self.strides, self.steps = self.places + strides, strides, self.steps + 1
        return game_step(*self._state())

    def _state(self):
        seats, info = [], {"steps": self.steps}
        for name, place, stride in zip(Track._fields, self.places, self.strides, strict=True):
            is_out, is_late = place >= 5, self.steps == 5 and place < 5
            seats.append(Seat(Lane(place, name), self.prize * stride, not is_out, is_out, is_late))
            info[name] = {"action_mask": np.array([True, True, stride < 2])}
        return Track(*seats), info

    def _render(self):
        return self.places.tolist()


class OwnRewards(fh.Wrapper):
    """A user's wrapper of rewards, which nothing marks as one."""

    def __init__(self, env, f):
        super().__init__(env)
        self.f = f

    def _step(self, action):
        observation, reward, *rest = self.env.step(action)
        return fh.Step(observation, float(self.f(reward)), *rest)


class Chase(fh.Env):
    """Two walkers each see how far off the other is, and are paid for each step side by side."""

    def __init__(self):
        seat, move = seat_space(fh.Box(-30, 30, (1,))), fh.Discrete(3)
        super().__init__(
            observation_space=fh.Dict(a=seat, b=seat), action_space=fh.Dict(a=move, b=move)
        )

    def _reset(self, seed, options):
        self.gap, self.steps = self.rng.choice([-6, -4, 4, 6]), 0
        return self._table(), {}

    def _step(self, action):
        self.gap, self.steps = self.gap + action["b"] - action["a"], self.steps + 1
        return game_step(self._table())

    def _table(self):
        reward, is_late = float(abs(self.gap) <= 1), self.steps == 10
        return {
            "a": Seat([self.gap], reward, truncated=is_late),
            "b": Seat([-self.gap], reward, truncated=is_late),
        }


class Auctions(BatchEnv):
    """Two games as arrays. A bidder sees its last bid and is paid it. A 2 from `a` ends it."""

    def __init__(self, **options):
        seat, bid = seat_space(fh.Discrete(3)), fh.Discrete(3)
        tables, bids = fh.Dict(a=seat, b=seat), fh.Dict(b=bid, a=bid)
        super().__init__(2, observation_space=tables, action_space=bids, **options)
        self.bids = dict.fromkeys("ab", self.xp.zeros(2, dtype=self.xp.int64))

    def _reset(self, mask, options):
        self.bids = {name: self.xp.where(mask, 0, bids) for name, bids in self.bids.items()}

    def _step(self, actions):
        self.bids, is_sold = actions, actions["a"] == 2
        total = self.xp.astype(actions["a"] + actions["b"], self.xp.float64)
        return total, is_sold, is_sold & False

    def _observe(self):
        is_sold = self.bids["a"] == 2
        flags = {"acts": ~is_sold, "terminated": is_sold, "truncated": is_sold & False}
        return {
            name: {"view": bids, "reward": self.xp.astype(bids, self.xp.float64), **flags}
            for name, bids in self.bids.items()
        }
