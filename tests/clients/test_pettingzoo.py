"""PettingZoo's classic, butterfly and SISL games through the bridge, and there and back."""

from collections import Counter
from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence
from mpe2 import simple_speaker_listener_v4
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

from fehu_py.interop.pettingzoo import from_pettingzoo, to_pettingzoo

# PettingZoo's tests give advice, and its games use what their dependencies have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore", "error::fehu_py.BoundsWarning")

ZOMBIES = "butterfly/knights_archers_zombies-v11"
# Its two agents have different spaces, as none of PettingZoo's own games' have.
SPEAKER = "mpe2/simple_speaker_listener-v4"
PARALLEL = {
    SPEAKER: {},
    "classic/rps-v2": {},
    "butterfly/cooperative_pong-v6": {"max_cycles": 10},
    "butterfly/pistonball-v6": {"n_pistons": 4, "max_cycles": 5},
    ZOMBIES: {"spawn_delay": 1, "max_zombies": 60},
    "sisl/multiwalker-v10": {"terminate_on_fall": False, "max_cycles": 90},
    "sisl/pursuit-v6": {"n_pursuers": 3, "max_cycles": 10},
}
GAMES = PARALLEL | {
    "classic/chess-v6": {},
    "classic/connect_four-v3": {},
    "classic/go-v6": {"board_size": 5},
    "classic/hanabi-v5": {},
    "classic/leduc_holdem-v4": {},
    "classic/texas_holdem-v4": {"num_players": 3},
    "classic/texas_holdem_no_limit-v6": {},
    "classic/tictactoe-v3": {},
}


def make(kind, name):
    if name == SPEAKER:
        module = simple_speaker_listener_v4
        return module.env() if kind == "aec" else module.parallel_env()
    return pettingzoo.make(kind, name, **GAMES[name])


def there_and_back(kind, name):
    return to_pettingzoo(from_pettingzoo(make(kind, name)), turns=kind == "aec")


def legal_move(env, agent, view):
    mask = view["action_mask"] if isinstance(view, dict) else None
    return env.action_space(agent).sample(mask)


def reset_with_spaces(env):
    for seed, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(seed)
    return env.reset(seed=1)


def assert_seat_is(seat, view, terminated, truncated):
    np.testing.assert_equal(seat.view, view)
    assert (seat.terminated, seat.truncated) == (terminated, truncated)


def play_in_parallel(theirs, game):
    """Play both to the end, and return the step at which each agent ended."""
    views, _ = reset_with_spaces(theirs)
    table, _ = game.reset(seed=1)
    np.testing.assert_equal({name: seat.view for name, seat in table.items()}, views)
    lifetimes = Counter()
    while theirs.agents:
        assert [name for name, seat in table.items() if seat.acts] == theirs.agents
        lifetimes.update(theirs.agents)
        moves = {agent: legal_move(theirs, agent, views[agent]) for agent in theirs.agents}
        views, rewards, terminations, truncations, infos = theirs.step(moves)
        table, _, terminated, truncated, info = game.step(game.action_space.sample() | moves)
        assert (terminated or truncated) == (not theirs.agents)
        assert {name: seat.reward for name, seat in table.items() if name in rewards} == rewards
        assert not any(seat.reward for name, seat in table.items() if name not in rewards)
        for agent in moves:
            assert_seat_is(table[agent], views[agent], terminations[agent], truncations[agent])
            assert data_equivalence(info.get(agent, {}), infos[agent])
    return lifetimes


def play_in_turns(theirs, game):
    """Play both to the end. An agent must be paid between its turns what `last` says."""
    reset_with_spaces(theirs)
    (table, info), unpaid, has_ended = game.reset(seed=1), Counter(), False
    for agent in theirs.agent_iter():
        view, reward, terminated, truncated, their_info = theirs.last()
        assert_seat_is(table[agent], view, terminated, truncated)
        assert unpaid.pop(agent, 0) == pytest.approx(reward)
        assert data_equivalence(info.get(agent, {}), their_info)
        if terminated or truncated:
            theirs.step(None)
            continue
        assert [name for name, seat in table.items() if seat.acts] == [agent]
        move = legal_move(theirs, agent, view)
        theirs.step(move)
        table, _, *ends, info = game.step(game.action_space.sample() | {agent: move})
        unpaid.update({name: seat.reward for name, seat in table.items()})
        has_ended = any(ends)
    assert has_ended
    assert not any(unpaid.values())
    assert not any(seat.reward for seat in game.reset()[0].values())


@pytest.mark.parametrize("name", PARALLEL)
def test_a_parallel_game_is_the_same_through_the_bridge(name):
    lifetimes = play_in_parallel(make("parallel", name), from_pettingzoo(make("parallel", name)))
    if name == ZOMBIES:
        assert len(set(lifetimes.values())) > 1  # Some agents die early.


@pytest.mark.parametrize("name", GAMES)
def test_a_game_of_turns_is_the_same_through_the_bridge(name):
    play_in_turns(make("aec", name), from_pettingzoo(make("aec", name)))


@pytest.mark.parametrize("name", PARALLEL)
def test_a_parallel_game_taken_there_and_back_passes_pettingzoos_tests(name):
    parallel_api_test(there_and_back("parallel", name), 20)
    parallel_seed_test(partial(there_and_back, "parallel", name), 5)


@pytest.mark.parametrize("name", GAMES)
def test_a_game_of_turns_taken_there_and_back_passes_pettingzoos_tests(name):
    api_test(there_and_back("aec", name), 20)
    seed_test(partial(there_and_back, "aec", name), 5)


def test_supersuit_makes_a_vector_of_our_games():
    rows = pettingzoo_env_to_vec_env_v1(there_and_back("parallel", "classic/rps-v2"))
    envs = concat_vec_envs_v1(rows, 2)
    envs.reset(seed=0)
    assert envs.step(np.array([1, 0, 1, 2]))[1].tolist() == [1, -1, -1, 1]
