"""`Solo`: one seat of a game as an environment."""

import pickle

import numpy as np
import pytest

import fehu_py as fh
from examples.tic_tac_toe import Board, TicTacToe
from fehu_py.agents import Seat, Solo
from fehu_py.wrappers import MapReward, RecordEpisodeStatistics, RestartOnError, TimeLimit
from tests.agents.games import Chase, Lane, OwnRewards, Pace, Race, Script, waits
from tests.agents.test_seats import LATE, PLAYS, WON, first_free
from tests.refusals import raises_at


def started(game, agent="a", others=None):
    env = Solo(game, agent, others)
    env.reset(seed=0)
    return env


def test_the_statistics_of_a_lost_game_are_minus_one():
    env = RecordEpisodeStatistics(Solo(TicTacToe(), "o", first_free))
    board, _ = env.reset()
    assert type(board) is Board
    assert board.squares.tolist() == [-1] + [0] * 8
    env.step(4)
    step = env.step(8)
    assert step.terminated
    assert (step.info["episode"]["r"], step.info["episode"]["l"]) == (-1, 2)


def test_rewards_before_and_between_its_turns_are_summed():
    game = Script(
        (waits(100), PLAYS),  # A reset is no step, so it pays nothing.
        (Seat(1, 1), waits(50)),
        (waits(2), PLAYS),
        (Seat(2, 4), waits()),
        (waits(8, terminated=True), PLAYS),
    )
    env = Solo(game, "a", lambda name, view: 1)
    assert env.reset()[0] == 1
    assert env.step(2)[:4] == (2, 7, False, False)
    assert env.step(0)[:4] == (0, 8, True, False)  # The game itself goes on.
    assert [action[name] for action, name in zip(game.played, "baba", strict=True)] == [1, 2, 1, 0]


def test_others_is_asked_only_for_seats_that_act():
    asked = []

    def run_when_able(name, lane):
        asked.append((name, lane))
        return Pace.RUN if lane.place == 3 else Pace.WALK

    env = Solo(Race(), "fox", run_when_able)
    env.reset(options={"start": 3})
    assert env.step(Pace.RUN).terminated
    env.reset(options={"start": 3})
    steps = [env.step(Pace.REST) for _ in range(5)]
    assert asked == [(name, Lane(3, name)) for name in ("hare", "toad")] * 2
    assert steps[-1][2:4] == (False, True)


def test_its_info_and_its_mask_are_those_of_its_seat():
    env = Solo(Race(), "toad")
    with pytest.raises(fh.StateError):
        env.action_masks()
    env.reset(seed=0, options={"start": 0})
    info = env.step(Pace.RUN).info
    assert (info.keys(), info["steps"]) == ({"steps", "action_mask"}, 1)
    assert env.action_masks().tolist() == [True, True, False]
    assert started(Chase()).action_masks().tolist() == [True] * 3


def test_a_seed_and_a_pickle_repeat_the_opponent():
    def reply(env):
        return env.step(env.action_masks().argmax()).observation.squares.tolist()

    env, replies = Solo[Board, int](TicTacToe(), "o"), []
    for seed in (0, 1, 2, 0):
        env.reset(seed=seed)
        saved = pickle.dumps(env)
        replies.append(reply(env))
        assert reply(pickle.loads(saved)) == replies[-1]
    assert replies[0] == replies[3] != replies[1]
    assert b"Seating" not in saved


class Gamble(Script):
    """Nine games in ten end before `a` has a turn."""

    def _reset(self, seed, options):
        self.deals += 1
        then = (Seat(0, 1), waits()) if self.rng.random() < 0.1 else (waits(9, truncated=True), WON)
        self.pairs = (waits(), PLAYS), then, (WON, WON)
        return super()._reset(seed, options)

    deals = 0


def test_a_game_that_ends_before_its_turn_is_dealt_again_and_pays_nothing():
    env = started(Gamble())
    assert env.unwrapped.deals > 1
    assert env.step(0).reward == 1


@pytest.mark.parametrize(
    ("pairs", "words"),
    [([(waits(), PLAYS), (LATE, WON)], "100 games"), ([(waits(), waits())], "no seat acts")],
)
def test_a_turn_that_never_comes_is_refused(pairs, words):
    with pytest.raises(fh.StateError, match=words):
        started(Script(*pairs))


def test_a_limit_on_the_game_truncates_the_seat_in_anothers_turn():
    assert started(TimeLimit(TicTacToe(), 2), "x").step(0)[2:4] == (False, True)


def test_a_failed_step_pays_nobody():
    pairs = (PLAYS, PLAYS), (Seat(0, 3), Seat(0, -3)), RuntimeError("broken")
    env = started(RestartOnError(lambda: Script(*pairs)))
    assert env.step(0).reward == 3
    step = env.step(0)
    assert step[1:4] == (0, False, True)
    assert "broken" in step.info["error"]


def test_a_games_own_figure_named_error_is_no_failure():
    last = waits(3, truncated=True), waits(-3, truncated=True)
    assert started(Script((PLAYS, PLAYS), last, info={"error": 0.5})).step(0).reward == 3


def test_a_wrapper_of_rewards_beneath_it_is_refused():
    with pytest.raises(fh.ArgumentError, match=r"MapReward.*above Solo"):
        Solo(TimeLimit(MapReward(Race(), abs), 9), "fox")


def test_a_reward_that_is_not_the_sum_is_refused():
    env = started(OwnRewards(Race(), lambda reward: reward / 2), "fox")
    with raises_at(fh.ElementError, "reward", match="above Solo"):
        env.step(Pace.RUN)
    rounded = started(OwnRewards(Race(), np.float32), "fox")
    assert rounded.step(Pace.RUN).reward == 0.2


@pytest.mark.parametrize(("move", "error"), [(0, fh.StateError), (99, fh.ElementError)])
def test_a_bad_move_of_another_ends_the_episode(move, error):
    env = started(TicTacToe(), "x", lambda name, board: move)
    with pytest.raises(error):
        env.step(0)
    with pytest.raises(fh.StateError, match="reset"):
        env.step(1)


def test_bad_arguments_are_refused():
    with pytest.raises(fh.ArgumentError, match="its agents are 'o', 'x'"):
        Solo(TicTacToe(), "X")
    for arguments in [(TicTacToe, "x"), (TicTacToe(), 0), (TicTacToe(), "x", "random")]:
        with pytest.raises(fh.ArgumentTypeError):
            Solo(*arguments)
    with raises_at(fh.ElementError, "info", "a"):
        started(Script((PLAYS, PLAYS), info={"a": 3}))
