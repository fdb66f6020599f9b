"""Tic-tac-toe as a typed game of two seats, with legal-move masks.

Each player sees the board from its own side, so one policy can play both. The mask in its view
serves the players, `check_env`, and any trainer that calls `action_masks` on a `Solo`.

Run: python examples/tic_tac_toe.py
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py.agents import Seat, Solo, game_step

MINE, EMPTY, THEIRS = 1, 0, -1
X, O = 1, -1  # noqa: E741
LINES = np.array(
    [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
)
SQUARES = fh.Discrete(9)


class Board(NamedTuple):
    squares: Annotated[NDArray[np.int8], fh.Box(THEIRS, MINE, (9,), np.int8)]
    action_mask: Annotated[NDArray[np.bool_], fh.Box(False, True, (9,), np.bool_)]


@dataclass(frozen=True)
class Table:
    x: Seat[Board]
    o: Seat[Board]


@dataclass(frozen=True)
class Moves:
    x: Annotated[int, SQUARES]
    o: Annotated[int, SQUARES]


def has_won(squares: NDArray[np.int8], player: int) -> bool:
    return bool((squares[LINES] == player).all(axis=1).any())


class TicTacToe(fh.Env[Table, Moves]):
    """X moves first. The winner gets a reward of 1, and the loser -1."""

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Table, fh.Info]:
        self.squares = np.full(9, EMPTY, np.int8)
        self.turn, self.winner = X, EMPTY
        return self._table(), {}

    def _step(self, action: Moves) -> fh.Step[Table]:
        square = action.x if self.turn == X else action.o
        if self.squares[square] != EMPTY:
            raise fh.IllegalAction(f"square {square} is taken")
        self.squares[square] = self.turn
        if has_won(self.squares, self.turn):
            self.winner = self.turn
        self.turn = -self.turn
        return game_step(self._table())

    def _table(self) -> Table:
        return Table(x=self._seat(X), o=self._seat(O))

    def _seat(self, player: int) -> Seat[Board]:
        free = np.equal(self.squares, EMPTY)
        is_over = self.winner != EMPTY or not free.any()
        return Seat(
            Board(self.squares * np.int8(player), free),
            reward=float(self.winner * player),
            acts=player == self.turn and not is_over,
            terminated=is_over,
        )


def against_random() -> Solo[Board, int]:
    """The game for one agent, who plays X. `reset(seed=)` reproduces the opponent."""
    return Solo(TicTacToe(), "x")


def random_player(board: Board) -> int:
    return SQUARES.sample(board.action_mask)


def careful_player(board: Board) -> int:
    """Win if one move does it, else block, else favour the squares that lie on most lines."""
    for player in (MINE, THEIRS):
        for square in np.flatnonzero(board.action_mask):
            after = board.squares.copy()
            after[square] = player
            if has_won(after, player):
                return int(square)
    return SQUARES.sample(probability=np.bincount(LINES.ravel()) ** 4 * board.action_mask)


def tournament(player: Callable[[Board], int], games: int = 200, seed: int = 0) -> Counter[str]:
    results: Counter[str] = Counter()
    with against_random() as env, fh.rng_scope(seed):
        for _ in range(games):
            board, _ = env.reset()
            step = env.step(player(board))
            while not step.terminated:
                step = env.step(player(step.observation))
            results["won" if step.reward > 0 else "lost" if step.reward < 0 else "drawn"] += 1
    return results


if __name__ == "__main__":
    print("check_env:", fh.testing.check_env(TicTacToe()))
    print("random: ", dict(tournament(random_player).most_common()))
    print("careful:", dict(tournament(careful_player).most_common()))
