"""`Solo`: one seat of a game, as an environment for one agent."""

from collections.abc import Callable
from typing import Any

from typing_extensions import TypeVar

from fehu_py._core.arguments import function_argument, text_argument
from fehu_py._core.errors import ArgumentError, StateError, describe, under
from fehu_py._core.pickling import PicklesWithoutCaches, cached_property
from fehu_py.agents.seats import (
    Seat,
    Seating,
    has_ended,
    is_to_move,
    legal_moves,
    mask_among,
    refuse_reward_wrappers,
)
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import env_argument
from fehu_py.env.layers import reward_wrappers
from fehu_py.spaces.base import unseeded_copy
from fehu_py.spec.spelling import spell_items

View = TypeVar("View", default=Any)
Move = TypeVar("Move", default=Any)

_MOST_DEALS = 100


class Solo(PicklesWithoutCaches, Wrapper[View, Move, Any, Any]):
    """One seat of a game, as an environment of its views and moves. It ends when that seat does.

    A step lasts until the seat's next turn, and its reward is all that the seat got meanwhile.
    What it got before its first turn joins its first step. A game that ends before that turn is
    dealt again, up to 100 times. For a type checker, write `Solo[View, Move](game, agent)`.

    Args:
        game: An environment whose observation has a `Seat` for each agent.
        agent: The name of the seat.
        others: `others(name, view)` gives the move of any other seat. By default it is drawn from
            the legal ones. A space that it samples follows the seed of `reset`.

    >>> from examples.tic_tac_toe import TicTacToe
    >>> env = Solo(TicTacToe(), "o", others=lambda name, board: board.action_mask.argmax())
    >>> board, info = env.reset()
    >>> [env.step(square).reward for square in (4, 8)]
    [0.0, -1.0]
    """

    def __init__(
        self, game: Env[Any, Any], agent: str, others: Callable[[str, Any], Any] | None = None
    ) -> None:
        self.env = env_argument("game", game)
        seating = self._seating
        refuse_reward_wrappers(reward_wrappers(game))
        if text_argument("agent", agent) not in seating.names:
            names = spell_items(map(describe, seating.names))
            raise ArgumentError(f"{game!r} has no agent {describe(agent)}: its agents are {names}")
        super().__init__(
            game,
            observation_space=unseeded_copy(seating.views[agent]),
            action_space=unseeded_copy(seating.moves[agent]),
        )
        self.agent = agent
        self.others = None if others is None else function_argument("others", others)
        # The game as it stands, and what the agent has won since its last step returned.
        self._seats: dict[str, Seat[Any]] = {}
        self._info: Info = {}
        self._unpaid = 0.0

    def action_masks(self) -> Any:
        """Return the agent's legal moves: the `action_mask` of its info or its view."""
        if not self._seats:
            raise StateError(f"{self!r} has no legal moves yet: call reset()")
        return legal_moves(self.action_space, mask_among(*self._view_and_info(self.agent)))

    @cached_property
    def _seating(self) -> Seating:
        return Seating(self.env, self.env.observation_space, self.env.action_space)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[View, Info]:
        for deal in range(_MOST_DEALS):
            # The same seed again would deal the same game.
            table, self._info = self.env.reset(seed=None if deal else seed, options=options)
            self._seats, self._unpaid = self._seating.seats(table), 0.0
            self._play_until_turn()
            if is_to_move(self._seats[self.agent]):
                return self._view_and_info(self.agent)
        raise StateError(
            f"{describe(self.agent)} had no turn in {_MOST_DEALS} games of {self.env!r}: set acts "
            "in its Seat when it is to move, or choose another agent"
        )

    def _step(self, action: Move) -> Step[View]:
        if not is_to_move(self._seats[self.agent]):
            raise StateError(f"the last step of {self!r} failed in another's turn: call reset()")
        self._play({self.agent: action})
        self._play_until_turn()
        seat, (view, info) = self._seats[self.agent], self._view_and_info(self.agent)
        reward, self._unpaid = self._unpaid, 0.0
        return Step(view, reward, seat.terminated, seat.truncated, info)

    def _play_until_turn(self) -> None:
        while not ((seat := self._seats[self.agent]).acts or has_ended(seat)):
            self._play({})

    def _play(self, moves: dict[str, Any]) -> None:
        """Step the game with these moves, and those of the other seats that act."""
        for name, seat in self._seats.items():
            if name != self.agent and is_to_move(seat):
                moves[name] = self._move_of(name)
        if not moves:  # The agent might wait for ever.
            raise StateError(
                f"{self.env!r} goes on, but no seat acts: set acts in the next to move"
            )
        step = self.env.step(self._seating.action(moves))
        self._seats, self._info = self._seating.seats_after(step), step.info
        self._unpaid += self._seats[self.agent].reward

    def _move_of(self, name: str) -> Any:
        if self.others is not None:
            return self.others(name, self._seats[name].view)
        with under(name):
            return self._seating.moves[name].sample(mask_among(*self._view_and_info(name)))

    def _view_and_info(self, name: str) -> tuple[Any, Info]:
        return self._seats[name].view, self._seating.info_of(name, self._info)
