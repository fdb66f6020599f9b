"""Sixteen games as rows, beside SuperSuit's vector, for each game. Run it in `.venv-clients`.

Both sides reset a game in the step that ends it, and get the same actions. A bridged game is the
very one that SuperSuit steps, behind `from_pettingzoo`. The native one is a `fehu_py.Env`, and
SuperSuit steps the same code as a `ParallelEnv` with no wrappers.
"""

import contextlib
import importlib.util
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pettingzoo
from gymnasium import spaces

import fehu_py as fh
from benchmarks.timing import Case
from benchmarks.vector import stepper
from fehu_py.agents import AgentRows, Seat, game_step
from fehu_py.interop.pettingzoo import from_pettingzoo
from fehu_py.vector import VectorEnv

GAMES = 16
STEPS_A_GAME = 50
STRIDES = [(0, 0), (0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)]


class Field:
    """The rules of tag: the cat pays the distance between the two, and the mouse earns it."""

    def __init__(self, rng):
        self.places, self.steps = rng.uniform(-1, 1, (2, 2)).tolist(), 0

    def play(self, *moves):
        """Return the distance, and whether time is up."""
        for place, move in zip(self.places, moves, strict=True):
            for axis, stride in enumerate(STRIDES[move]):
                place[axis] = min(max(place[axis] + stride, -1), 1)
        (x, y), (other_x, other_y) = self.places
        self.steps += 1
        return abs(x - other_x) + abs(y - other_y), self.steps == STEPS_A_GAME

    def views(self):
        cat, mouse = self.places
        return np.array(cat + mouse, np.float32), np.array(mouse + cat, np.float32)


Places = Annotated[np.ndarray, fh.Box(-1, 1, (4,))]
Stride = Annotated[int, fh.Discrete(len(STRIDES))]


@dataclass(frozen=True)
class Table:
    cat: Seat[Places]
    mouse: Seat[Places]


@dataclass(frozen=True)
class Moves:
    cat: Stride
    mouse: Stride


class Tag(fh.Env[Table, Moves]):
    def _reset(self, seed, options):
        self.field = Field(self.rng)
        return Table(*map(Seat, self.field.views())), {}

    def _step(self, action):
        distance, is_up = self.field.play(action.cat, action.mouse)
        cat, mouse = self.field.views()
        return game_step(
            Table(Seat(cat, -distance, not is_up, is_up), Seat(mouse, distance, not is_up, is_up))
        )


class PettingZooTag(pettingzoo.ParallelEnv):
    def __init__(self):
        self.metadata, self.render_mode, self.possible_agents = {}, None, ["cat", "mouse"]
        self.places, self.strides = spaces.Box(-1, 1, (4,)), spaces.Discrete(len(STRIDES))

    def observation_space(self, agent):
        return self.places

    def action_space(self, agent):
        return self.strides

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.field, self.agents = Field(self.rng), ["cat", "mouse"]
        cat, mouse = self.field.views()
        return {"cat": cat, "mouse": mouse}, {"cat": {}, "mouse": {}}

    def step(self, actions):
        distance, is_up = self.field.play(actions["cat"], actions["mouse"])
        cat, mouse = self.field.views()
        if is_up:
            self.agents = []
        return (
            {"cat": cat, "mouse": mouse},
            {"cat": -distance, "mouse": distance},
            {"cat": is_up, "mouse": is_up},
            {"cat": False, "mouse": False},
            {"cat": {}, "mouse": {}},
        )


def spread():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


def bridged(make):
    return from_pettingzoo(make())


def stock(name, make):
    return f"{GAMES} games of {name}, bridged", partial(bridged, make), make


def registered(game_id):
    return partial(pettingzoo.make, "parallel", game_id)


SUBJECTS = [
    stock("rock, paper, scissors", registered("classic/rps-v2")),
    stock("spread", spread),
    stock("pursuit", registered("sisl/pursuit-v6")),
    stock("multiwalker", registered("sisl/multiwalker-v10")),
    stock("cooperative pong", registered("butterfly/cooperative_pong-v6")),
    (f"{GAMES} games of tag, native", Tag, PettingZooTag),
]


def cases() -> Iterator[Case]:
    if importlib.util.find_spec("supersuit") is None:
        print("agents: skipped, since SuperSuit is not installed")
        return
    from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

    for workers, (name, make, make_peer) in itertools.product((0, 2), SUBJECTS):
        where = "2 workers" if workers else "in process"
        group = f"{'native game' if make is Tag else 'games'} as rows, {where}"
        peer_rows = pettingzoo_env_to_vec_env_v1(make_peer())
        # The peer forks, so it goes first and inherits nothing of ours.
        with (
            contextlib.closing(concat_vec_envs_v1(peer_rows, GAMES, workers)) as peer,
            AgentRows(VectorEnv([make] * GAMES, workers=workers, autoreset="same_step")) as ours,
        ):
            rng = np.random.default_rng(0)
            actions = [ours.action_space.sample(rng=rng) for _ in range(200)]
            steps = stepper(ours, actions), stepper(peer, actions)
            yield Case(group, name, *steps, "SuperSuit", GAMES, seconds_a_round=0.3)
