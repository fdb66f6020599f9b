import runpy

import pytest

from examples import tic_tac_toe
from examples.tic_tac_toe import against_random, careful_player, random_player, tournament


def test_random_play_wins_as_often_as_theory_says():
    # Between two random players the first wins 737 games in 1260, and loses 121 in 420.
    results = tournament(random_player, games=2000)
    assert results["won"] / 2000 == pytest.approx(737 / 1260, abs=0.035)
    assert results["lost"] / 2000 == pytest.approx(121 / 420, abs=0.035)


def test_the_careful_player_nearly_always_wins_and_a_seed_repeats_that():
    results = tournament(careful_player, games=100)
    assert results["won"] > 85
    assert results == tournament(careful_player, games=100)


def test_a_taken_square_is_masked_and_refused():
    env = against_random()
    env.reset(seed=0)
    board = env.step(4).observation
    assert board.action_mask.tolist() == (board.squares == 0).tolist()
    with pytest.raises(ValueError, match="square 4 is taken"):
        env.step(4)


def test_the_program_runs(capsys):
    runpy.run_path(tic_tac_toe.__file__, run_name="__main__")
    assert "check_env: no findings" in capsys.readouterr().out
