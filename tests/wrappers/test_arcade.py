import pytest

import fehu_py as fh
from fehu_py.wrappers import EpisodicLife, FireReset, MapAction, MapObservation, Noop, TimeLimit
from tests.wrappers.sample_envs import Arcade, episode, started, still

LONG, SHORT = [3] * 50, [3, 3]

either_ending = pytest.mark.parametrize("ending", ["terminated", "truncated"])


def place(start):
    """Return the game and the frame, on which the observation and the info must agree."""
    assert tuple(start[0]) == start[-1]["at"]
    return start[-1]["at"]


def test_the_number_of_noops_follows_the_seed_and_covers_its_range():
    env = Noop(Arcade(LONG), noop_max=4)
    counts = [[place(env.reset(seed=seed))[1] for seed in range(40)] for _ in range(2)]
    assert counts[0] == counts[1]
    assert (set(counts[0]), set(env.unwrapped.actions)) == ({1, 2, 3, 4}, {0})


def test_noop_max_zero_takes_no_step():
    assert place(Noop(Arcade(LONG), noop_max=0).reset()) == (1, 0)


@either_ending
@pytest.mark.parametrize(("wrap", "running"), [(FireReset, (2, 1)), (lambda e: Noop(e, 1), (2, 0))])
def test_an_ending_during_the_reset_gives_the_episode_that_is_running(wrap, running, ending):
    env = wrap(Arcade(SHORT, LONG, ending=ending))
    assert place(env.reset(seed=5, options={"level": 2})) == running
    assert place(env.step(0)) == (running[0], running[1] + 1)
    assert env.unwrapped.resets == [(5, {"level": 2}), (None, {"level": 2})]


@pytest.mark.parametrize("wrap", [Noop, FireReset])
def test_reset_returns_although_every_step_ends_the_game(wrap):
    env = wrap(Arcade(SHORT))
    assert place(env.reset(seed=0)) == (env.unwrapped.game, 0)
    assert env.step(0).terminated


def test_the_games_own_names_say_which_action_is_which():
    game = Arcade(LONG)
    game.get_action_meanings = lambda: ["FIRE", "UP", "NOOP"]
    FireReset(Noop(game, 1)).reset()
    assert game.actions == [2, 0]
    game.get_action_meanings = lambda: ["NOOP", "UP", "DOWN"]
    with pytest.raises(fh.UnsupportedSpaceError, match=r"needs the action FIRE, .* 'UP'"):
        FireReset(game)


def test_names_beneath_a_map_of_actions_are_not_used():
    game = Arcade(LONG)
    game.get_action_meanings = lambda: ["FIRE", "UP", "NOOP"]
    FireReset(MapAction(game, fh.Discrete(2), [2, 0].__getitem__)).reset()
    assert game.actions == [0]


def test_each_life_is_an_episode_of_the_same_game():
    env = EpisodicLife(Arcade([3, 3, 2, 2, 1, 0, 0, 0]))
    lives = [(place(env.reset()), place(episode(env)[-1])) for _ in range(4)]
    assert lives == [((1, 0), (1, 2)), ((1, 2), (1, 4)), ((1, 4), (1, 7)), ((2, 0), (2, 2))]


def test_a_lost_life_terminates_and_needs_a_reset():
    env = started(EpisodicLife(Arcade([2, 3, 2, 2])))
    assert [step[2:4] for step in episode(env)] == [(False, False), (True, False)]
    with pytest.raises(fh.StateError, match="has ended"):
        env.step(0)


@pytest.mark.parametrize("arguments", [{"seed": 0}, {"options": {"level": 2}}])
def test_a_seed_or_options_start_a_new_game(arguments):
    env = started(EpisodicLife(Arcade([3, 2, 2])))
    assert env.step(0).terminated
    assert place(env.reset(**arguments)) == (2, 0)


def test_a_reset_in_the_middle_of_a_life_starts_a_new_game():
    env = started(EpisodicLife(Arcade([3, 2, 2, 2])))
    env.step(0)
    assert [place(env.reset()), place(env.reset())] == [(1, 1), (2, 0)]


@either_ending
def test_a_life_lost_as_the_game_ends_starts_a_new_game(ending):
    env = started(EpisodicLife(Arcade([3, 2], ending=ending)))
    assert env.step(0).terminated
    assert place(env.reset()) == (2, 0)


def test_a_time_limit_outside_starts_a_new_game():
    env = started(TimeLimit(EpisodicLife(Arcade(LONG)), 2))
    assert episode(env)[-1].truncated
    assert place(env.reset()) == (2, 0)


def test_what_the_caller_does_to_the_last_step_does_not_reach_the_next_life():
    env = started(EpisodicLife(Arcade([3, 2, 2])))
    last = env.step(0)
    last.observation[...] = 0
    last.info.clear()
    assert place(env.reset()) == (1, 1)


def test_the_next_life_starts_with_a_member_of_a_choice():
    token = object()
    seen = MapObservation(Arcade([3, 2, 2]), fh.Choice([token], labels=["it"]), lambda _: token)
    env = started(EpisodicLife(seen))
    env.step(0)
    assert env.reset()[0] is token


def test_a_game_that_reports_no_lives_is_refused():
    with pytest.raises(fh.ElementError, match=r"info.lives: EpisodicLife needs .* from Film"):
        EpisodicLife(still(fh.Discrete(2))).reset()
