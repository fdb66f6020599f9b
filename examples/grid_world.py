"""A typed grid world, solved by tabular Q-learning.

The agent must fetch the key (K) and carry it to the door (D). Observations are a dataclass and
actions an Enum, and `index_of` turns both into positions in the table.

Run: python examples/grid_world.py
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import fehu_py as fh
from fehu_py.wrappers import TimeLimit

MAP = (
    "..#.D",
    ".....",
    ".#.#.",
    ".#K..",
)
CELLS = {(row, column): tile for row, line in enumerate(MAP) for column, tile in enumerate(line)}
STARTS = [cell for cell, tile in CELLS.items() if tile == "."]
MAX_STEPS = 60


@dataclass(frozen=True)
class Position:
    row: int
    column: int
    has_key: bool


class Move(enum.Enum):
    UP = (-1, 0)
    DOWN = (1, 0)
    LEFT = (0, -1)
    RIGHT = (0, 1)


POSITIONS = fh.record(
    Position(
        row=fh.field(fh.Discrete(len(MAP))),
        column=fh.field(fh.Discrete(len(MAP[0]))),
        has_key=fh.field(fh.Choice([False, True])),
    )
)
MOVES = fh.Choice(Move)


class GridWorld(fh.Env[Position, Move]):
    """Starts on a random free cell, or on the one given as `options={"start": (row, column)}`."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(observation_space=POSITIONS, action_space=MOVES, render_mode=render_mode)
        self.position = Position(*STARTS[0], has_key=False)

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Position, fh.Info]:
        row, column = (options or {}).get("start") or STARTS[self.rng.integers(len(STARTS))]
        self.position = Position(row, column, has_key=False)
        return self.position, {}

    def _step(self, action: Move) -> fh.Step[Position]:
        here = self.position
        down, right = action.value
        row, column = here.row + down, here.column + right
        tile = CELLS.get((row, column), "#")
        if tile == "#":
            return fh.Step(here, reward=-0.01)
        self.position = Position(row, column, has_key=here.has_key or tile == "K")
        if tile == "D" and here.has_key:
            return fh.Step(self.position, reward=1.0, terminated=True)
        return fh.Step(self.position, reward=0.1 if tile == "K" and not here.has_key else -0.01)

    def _render(self) -> str:
        tiles = [list(line.replace("K", ".") if self.position.has_key else line) for line in MAP]
        tiles[self.position.row][self.position.column] = "@"
        return "\n".join(map("".join, tiles))


def make_env(render_mode: str | None = None) -> fh.Env[Position, Move]:
    return TimeLimit(GridWorld(render_mode), MAX_STEPS)


def q_learning(
    env: fh.Env[Position, Move], episodes: int = 600, seed: int = 0
) -> Callable[[Position], Move]:
    """Learn a table of action values, and return the policy that follows it."""
    states, actions = env.observation_space, env.action_space
    # Values that start too high draw the agent to whatever it has not tried yet.
    table = np.full((len(list(states.elements())), len(list(actions.elements()))), 2.0)

    def policy(position: Position) -> Move:
        return actions.element_at(table[states.index_of(position)].argmax())

    with fh.rng_scope(seed) as rng:
        for _ in range(episodes):
            position, _ = env.reset()
            done = False
            while not done:
                move = actions.sample() if rng.random() < 0.1 else policy(position)
                step = env.step(move)
                future = 0.0 if step.terminated else table[states.index_of(step.observation)].max()
                entry = states.index_of(position), actions.index_of(move)
                table[entry] += 0.5 * (step.reward + 0.95 * future - table[entry])
                position, done = step.observation, step.terminated or step.truncated
    return policy


def route(policy: Callable[[Position], Move], start: tuple[int, int]) -> list[Move] | None:
    """Follow a policy from `start`. Return its moves, or None if it never opens the door."""
    with make_env() as env:
        position, _ = env.reset(options={"start": start})
        moves = []
        while True:
            moves.append(policy(position))
            position, _, terminated, truncated, _ = env.step(moves[-1])
            if terminated or truncated:
                return moves if terminated else None


def show(policy: Callable[[Position], Move]) -> None:
    """Print how a policy fares."""
    routes = [route(policy, start) for start in STARTS]
    print("\n".join(MAP))
    print("From the top left:", *(move.name for move in routes[0] or []))
    print(f"Solved from {sum(moves is not None for moves in routes)} of {len(STARTS)} starts")


if __name__ == "__main__":
    show(q_learning(make_env()))
