"""The bridge to PettingZoo, both ways. Its own games are in tests/clients."""

import copy
import enum
import pickle
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import fehu_py as fh
from examples.tic_tac_toe import TicTacToe
from fehu_py.agents import Seat, game_step
from fehu_py.interop.pettingzoo import from_pettingzoo, to_pettingzoo
from fehu_py.testing import check_env
from fehu_py.wrappers import MapReward, TimeLimit
from tests.agents.games import OwnRewards

# PettingZoo's tests advise on names and on observations of zeros. Their other warnings fail.
pytestmark = pytest.mark.filterwarnings(
    "ignore:We recommend agents|Observation numpy array is all zeros|Action mask numpy array is all"
)


class Candles(pettingzoo.ParallelEnv):
    """Each candle burns down, and is paid its action. All views come in one buffer each."""

    render_mode = "ansi"

    def __init__(self, lengths=(1, 3), agents=("candle_0", "candle_1")):
        self.metadata = {"name": "candles"}
        self.lengths, self.possible_agents = lengths, list(agents)
        self.views, self.moves = spaces.Box(1, 9, (2,)), spaces.Discrete(3)
        self.buffers = {agent: np.ones(2, np.float32) for agent in agents}

    def observation_space(self, agent):
        return self.views

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.seed, self.left = seed, dict(zip(self.possible_agents, self.lengths, strict=False))
        self.agents = list(self.left)
        return self.look(), {agent: {} for agent in self.agents}

    def look(self):
        for agent, buffer in self.buffers.items():
            buffer[:] = self.left[agent] + 1 if agent in self.agents else 9
        return {agent: self.buffers[agent] for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.left = {agent: self.left[agent] - 1 for agent in actions}
        views, out = self.look(), {agent: not left for agent, left in self.left.items()}
        self.agents = [agent for agent in actions if not out[agent]]
        infos = {agent: {"is_out": True} if out[agent] else {} for agent in actions}
        return views, dict(actions), out, dict.fromkeys(actions, False), infos

    def render(self):
        return str(self.left)


class Take(enum.Enum):
    ONE = 0
    TWO = 1


@dataclass(frozen=True)
class Pile:
    sticks: Annotated[int, fh.Discrete(9)]
    action_mask: Annotated[np.ndarray, fh.MultiBinary(2)]


@dataclass(frozen=True)
class Table:
    blue: Seat[Pile]
    red: Seat[Pile]


@dataclass(frozen=True)
class Takes:
    blue: Take
    red: Take


class Nim(fh.Env[Table, Takes]):
    """Red and blue take sticks in turn, and whoever takes the last one wins."""

    def _reset(self, seed, options):
        self.sticks, self.turn = (options or {}).get("sticks", int(self.rng.integers(4, 9))), "red"
        return self.table(), {"dealt": self.sticks}

    def _step(self, action):
        if (taken := getattr(action, self.turn).value + 1) > self.sticks:
            raise fh.IllegalAction("too few sticks")
        self.sticks -= taken
        mover, self.turn = self.turn, "blue" if self.turn == "red" else "red"
        return game_step(self.table(), {mover: {"taken": taken}})

    def table(self):
        pile, is_over = Pile(self.sticks, np.int8(self.sticks > np.arange(2))), not self.sticks
        waiting = Seat(pile, float(is_over), False, is_over)
        moving = Seat(pile, -float(is_over), not is_over, is_over)
        return Table(waiting, moving) if self.turn == "red" else Table(moving, waiting)


def candles(**arguments):
    return from_pettingzoo(Candles(**arguments))


def candles_in_turns():
    return from_pettingzoo(parallel_to_aec(Candles()))


def summary(table):
    return [(x.view[0], x.reward, x.acts, x.terminated, x.truncated) for x in table.values()]


BOTH = {"candle_0": 2, "candle_1": 1}


class MaskedByInfo(fh.Wrapper):
    """Tic-tac-toe whose seats see only the squares, and have their masks in the info."""

    def __init__(self):
        seat = fh.space_of(Seat[Annotated[np.ndarray, fh.Box(-1, 1, (9,), np.int8)]])
        super().__init__(TicTacToe(), observation_space=fh.Dict(o=seat, x=seat))

    def _reset(self, seed, options):
        return self.unmasked(self.env.reset(seed=seed)[0])

    def _step(self, action):
        return game_step(*self.unmasked(self.env.step(action).observation))

    def unmasked(self, table):
        seats = {name: replace(seat, view=seat.view.squares) for name, seat in vars(table).items()}
        return seats, {"action_mask": table.x.view.action_mask}


@pytest.mark.parametrize(
    "make", [TicTacToe, MaskedByInfo, Nim, candles, candles_in_turns, lambda: TimeLimit(Nim(), 2)]
)
def test_pettingzoos_own_tests_pass(make):
    parallel_api_test(to_pettingzoo(make()), 20)
    api_test(to_pettingzoo(make(), turns=True), 20)
    seed_test(lambda: to_pettingzoo(make(), turns=True), 20)


def test_pettingzoos_parallel_seed_test_passes_where_all_moves_are_legal():
    parallel_seed_test(lambda: to_pettingzoo(candles(lengths=(5, 7))))


@pytest.mark.parametrize(
    "make", [candles, candles_in_turns, lambda: from_pettingzoo(to_pettingzoo(Nim(), turns=True))]
)
def test_a_bridged_game_passes_the_checker(make):
    report = check_env(make(), episodes=3)
    assert report.ok, report


def test_an_agent_that_dies_early_keeps_its_last_view_and_is_paid_once():
    game = candles()
    assert game.reset()[1] == {}
    first, second, third = [game.step(BOTH) for _ in range(3)]
    assert summary(first.observation) == [(1, 2, False, True, False), (3, 1, True, False, False)]
    assert first[1:] == (3, False, False, {"candle_0": {"is_out": True}})
    assert summary(second.observation) == [(1, 0, False, True, False), (2, 1, True, False, False)]
    assert third[1:4] == (1, True, False)
    assert summary(game.reset()[0]) == [(2, 0, True, False, False), (4, 0, True, False, False)]


def test_in_turns_a_step_is_one_live_move():
    game = candles_in_turns()
    # The second has not been seen, and its space does not reach down to zero.
    assert summary(game.reset()[0]) == [(2, 0, True, False, False), (1, 0, False, False, False)]
    first, second, _, last = [game.step(BOTH) for _ in range(4)]
    assert summary(first.observation) == [(2, 0, False, False, False), (4, 0, True, False, False)]
    assert summary(second.observation) == [(1, 2, False, True, False), (3, 1, True, False, False)]
    assert second.info == {"candle_0": {"is_out": True}}
    assert summary(last.observation) == [(1, 0, False, True, False), (1, 1, False, True, False)]
    assert last.terminated


def test_an_agent_that_never_comes_is_truncated_with_the_game():
    game = candles(lengths=(1,))
    assert not game.reset()[0]["candle_1"].acts
    step = game.step(BOTH)
    assert summary(step.observation) == [(1, 2, False, True, False), (1, 0, False, False, True)]
    assert step.truncated


def test_seats_keep_the_agents_order_and_are_named_in_text():
    game = candles(agents=(10, 2))
    assert list(game.reset()[0]) == ["10", "2"]
    assert game.step({"2": 1, "10": 0}).info == {"10": {"is_out": True}}
    assert list(candles(agents="ba").action_space) == ["b", "a"]


def test_stand_ins_give_types_and_bounds():
    game = from_pettingzoo(
        Candles(), observation_space=fh.Box(2, 4, (2,)), action_space=fh.Choice(Take)
    )
    game.reset()
    with pytest.raises(fh.ObservationError) as caught:
        game.step({"candle_0": Take.ONE, "candle_1": Take.TWO})
    assert caught.value.path == ("candle_0", "view", 0)


def test_a_view_past_its_own_bounds_only_warns():
    with pytest.warns(fh.BoundsWarning, match="candle_1.view"):
        assert candles(lengths=(1, 20)).reset()[0]["candle_1"].view[0] == 21


def test_a_scope_seeds_the_first_reset():
    def seeds():
        with fh.rng_scope(3):
            game = candles()
            return [game.reset() and game.pettingzoo_env.seed for _ in range(2)]

    first, second = seeds()
    assert (first, second) == (seeds()[0], None)
    assert first is not None


def test_attributes_and_rendering_reach_the_environment():
    game = TimeLimit(candles_in_turns(), 9)
    game.set_wrapper_attr("lengths", (2, 2))
    game.reset()
    assert game.get_wrapper_attr("left") == {"candle_0": 2, "candle_1": 2}
    env = to_pettingzoo(game)
    assert (env.render_mode, str(env)) == ("ansi", "candles")
    assert env.render() == "{'candle_0': 2, 'candle_1': 2}"
    with pytest.raises(AttributeError, match="lenghts"):
        game.set_wrapper_attr("lenghts", ())
    with pytest.raises(fh.ArgumentError, match="set_wrapper_attr"):
        game.unwrapped.lengths = ()
    env.close()
    with pytest.raises(fh.StateError):
        game.reset()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_both_bridges_plays_on(duplicate):
    env = to_pettingzoo(candles())
    env.reset()
    env.step(BOTH)
    assert duplicate(env).step({"candle_1": 2})[1] == {"candle_1": 2}
    assert env.step({"candle_1": 0})[0]["candle_1"][0] == 2


def test_what_cannot_be_seated_is_refused():
    with pytest.raises(fh.ArgumentTypeError, match="ParallelEnv or AECEnv"):
        from_pettingzoo(Candles)
    with pytest.raises(fh.ArgumentError, match="possible_agents"):
        candles(agents=())
    with pytest.raises(fh.ArgumentError, match="one name"):
        candles(agents=(1, "1"))
    env = Candles()
    env.moves = spaces.Space()
    with pytest.raises(fh.UnsupportedSpaceError) as caught:
        from_pettingzoo(env)
    assert caught.value.path == ("candle_0", "action_space")
    game = candles()
    game.pettingzoo_env.possible_agents[0] = "torch"
    game.pettingzoo_env.buffers["torch"] = np.ones(2)
    with pytest.raises(fh.StateError, match="torch"):
        game.reset()


def test_the_loser_of_a_game_of_turns_sees_its_reward_and_its_end():
    env, seen = to_pettingzoo(Nim(), turns=True), []
    env.reset(options={"sticks": 3})
    for agent in env.agent_iter():
        view, reward, terminated, _, info = env.last()
        seen.append((agent, view["sticks"], reward, terminated, info))
        env.step(None if terminated else int(agent == "blue"))
    assert seen == [
        ("red", 3, 0, False, {"dealt": 3}),
        ("blue", 2, 0, False, {}),
        ("blue", 0, 1, True, {"taken": 2}),
        ("red", 0, -1, True, {}),
    ]
    with pytest.raises(fh.StateError, match="reset"):
        env.step(0)


def test_a_parallel_step_needs_only_the_moves_that_count():
    env = to_pettingzoo(TimeLimit(Nim(), 2))
    env.reset(options={"sticks": 8})
    assert env.step({"red": 1})[0]["blue"]["sticks"] == 6
    _, _, terminations, truncations, _ = env.step({"red": None, "blue": 0})
    assert (any(terminations.values()), all(truncations.values()), env.agents) == (False, True, [])


@pytest.mark.parametrize(
    ("actions", "error"),
    [
        ({"blue": 0}, fh.ElementError),
        ({"red": 2}, fh.ElementError),
        ([0, 0], fh.ElementError),
        ({"red": 0, "green": 0}, fh.ArgumentError),
        ({"red": 1}, fh.IllegalAction),
    ],
)
def test_a_refused_parallel_step_changes_nothing(actions, error):
    env = to_pettingzoo(Nim())
    env.reset(options={"sticks": 1})
    with pytest.raises(error):
        env.step(actions)
    assert env.step({"red": 0})[1] == {"blue": -1, "red": 1}


def test_a_refused_turn_is_played_again():
    env = to_pettingzoo(candles(), turns=True)
    env.reset()
    with pytest.raises(fh.ElementError) as caught:
        env.step(3)
    assert (caught.value.path, env.agent_selection) == (("candle_0",), "candle_0")
    env = to_pettingzoo(Nim(), turns=True)
    env.reset(options={"sticks": 1})
    with pytest.raises(fh.IllegalAction):
        env.step(1)
    env.step(0)
    with pytest.raises(fh.ArgumentError, match="None"):
        env.step(0)
    assert env.rewards == {"blue": -1, "red": 1}


class Stalled(Nim):
    def table(self):
        return Table(*[Seat(super().table().red.view, acts=False)] * 2)


def test_what_pettingzoo_could_not_play_is_refused():
    with pytest.raises(fh.ArgumentError, match="no game"):
        to_pettingzoo(fh.wrappers.FlattenObservation(Nim()))
    with pytest.raises(fh.ArgumentTypeError, match="PettingZoo"):
        to_pettingzoo(Candles())
    with pytest.raises(fh.ArgumentError, match="green"):
        to_pettingzoo(Nim()).action_space("green")
    with pytest.raises(fh.StateError, match="no seat acts"):
        to_pettingzoo(Stalled(), turns=True).reset()
    with pytest.raises(fh.ArgumentError, match="above"):
        to_pettingzoo(MapReward(candles(), abs))
    env = to_pettingzoo(OwnRewards(candles(), lambda reward: reward / 2))
    env.reset()
    with pytest.raises(fh.ElementError, match="above"):
        env.step(BOTH)
