"""Tic-tac-toe with legal-move masks, against an opponent that plays at random.

The one mask serves the agent, the opponent, `check_env` and any trainer that calls
`action_masks`. The opponent samples a space inside `_step`, so `reset(seed=)` reproduces it.

Run: python examples/tic_tac_toe.py
"""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fehu_py as fh
from fehu_py.testing import check_env

AGENT, EMPTY, OPPONENT = 1, 0, -1
LINES = np.array(
    [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
)


class Board(NamedTuple):
    squares: Annotated[NDArray[np.int8], fh.Box(OPPONENT, AGENT, (9,), np.int8)]
    action_mask: Annotated[NDArray[np.bool_], fh.Box(False, True, (9,), np.bool_)]


SQUARES = fh.Discrete(9)


def has_won(squares: NDArray[np.int8], player: int) -> bool:
    return bool((squares[LINES] == player).all(axis=1).any())


class TicTacToe(fh.Env[Board, int]):
    """The agent moves first. A game ends with a reward of 1 for a win, and -1 for a loss."""

    def __init__(self) -> None:
        super().__init__(action_space=SQUARES)
        self.squares = np.full(9, EMPTY, np.int8)

    def action_masks(self) -> NDArray[np.bool_]:
        return np.equal(self.squares, EMPTY)

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[Board, fh.Info]:
        self.squares[:] = EMPTY
        return self._board(), {}

    def _step(self, action: int) -> fh.Step[Board]:
        if self.squares[action] != EMPTY:
            raise fh.IllegalAction(f"square {action} is taken")
        self.squares[action] = AGENT
        won = has_won(self.squares, AGENT)
        if won or not self.action_masks().any():
            return fh.Step(self._board(), reward=1.0 if won else 0.0, terminated=True)
        self.squares[SQUARES.sample(self.action_masks())] = OPPONENT
        lost = has_won(self.squares, OPPONENT)
        return fh.Step(self._board(), reward=-1.0 if lost else 0.0, terminated=lost)

    def _board(self) -> Board:
        return Board(self.squares, self.action_masks())


def random_player(board: Board) -> int:
    return SQUARES.sample(board.action_mask)


def careful_player(board: Board) -> int:
    """Win if one move does it, else block, else favour the squares that lie on most lines."""
    for player in (AGENT, OPPONENT):
        for square in np.flatnonzero(board.action_mask):
            after = board.squares.copy()
            after[square] = player
            if has_won(after, player):
                return int(square)
    return SQUARES.sample(probability=np.bincount(LINES.ravel()) ** 4 * board.action_mask)


def tournament(player: Callable[[Board], int], games: int = 200, seed: int = 0) -> Counter[str]:
    results: Counter[str] = Counter()
    with TicTacToe() as env, fh.rng_scope(seed):
        for _ in range(games):
            board, _ = env.reset()
            step = env.step(player(board))
            while not step.terminated:
                step = env.step(player(step.observation))
            results["won" if step.reward > 0 else "lost" if step.reward < 0 else "drawn"] += 1
    return results


if __name__ == "__main__":
    print("check_env:", check_env(TicTacToe()))
    print("random: ", dict(tournament(random_player).most_common()))
    print("careful:", dict(tournament(careful_player).most_common()))
