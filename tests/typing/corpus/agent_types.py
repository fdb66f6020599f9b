"""Games: each seat keeps the type of its view, and an action needs every seat."""

from dataclasses import dataclass
from typing import assert_type

import fehu_py as fh
from fehu_py.agents import AgentRows, Seat, Solo, game_step
from fehu_py.vector import VectorEnv


@dataclass(frozen=True)
class Radar:
    distance: float


@dataclass(frozen=True)
class Scent:
    strength: float


@dataclass(frozen=True)
class Table:
    hunter: Seat[Radar]
    prey: Seat[Scent]


@dataclass(frozen=True)
class Moves:
    hunter: int
    prey: bool


class Hunt(fh.Env[Table, Moves]):
    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Table, fh.Info]:
        return Table(Seat(Radar(1.0)), Seat(Radar(1.0))), {}  # error: arg-type

    def _step(self, action: Moves) -> fh.Step[Table]:
        if action.prey:
            return game_step({"hunter": Seat(Radar(1.0))})  # error: arg-type
        return game_step(Table(Seat(Radar(0.0), reward=1.0), Seat(Scent(1.0), terminated=True)))


def chase(radar: Radar) -> int:
    return 0


def flee(scent: Scent) -> bool:
    return True


def playing(game: Hunt) -> None:
    table, _ = game.reset()
    step = game.step(Moves(hunter=chase(table.hunter.view), prey=flee(table.prey.view)))
    assert_type(step.observation.prey, Seat[Scent])
    assert_type(step.observation.prey.reward, float)
    chase(table.prey.view)  # error: arg-type
    game.step(Moves(hunter=0))  # error: call-arg


def training(game: Hunt) -> None:
    env = Solo[Radar, int](game, "hunter", others=lambda name, scent: flee(scent))
    radar, _ = env.reset()
    assert_type(env.step(chase(radar)).observation, Radar)
    flee(radar)  # error: arg-type
    env.step("left")  # error: arg-type
    Solo(game, "hunter", others=flee)  # error: arg-type
    untyped = Solo(game, "prey")
    flee(untyped.reset()[0])
    rows = AgentRows[Radar, int](VectorEnv([Hunt]))
    assert_type(rows.single_observation_space, fh.Space[Radar])
    AgentRows(game)  # error: arg-type
