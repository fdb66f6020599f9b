"""`game_step`, what counts as a game, and what `check_env` finds in one."""

import dataclasses
import subprocess
import sys
from typing import NamedTuple

import attrs
import numpy as np
import pytest

import fehu_py as fh
from examples.tic_tac_toe import TicTacToe
from fehu_py.agents import AgentRows, Seat, Solo, game_step
from fehu_py.episodes import Recorder, load, replay
from fehu_py.remote import connect, serve
from fehu_py.testing import check_env
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import MapReward, TimeLimit
from tests.agents.games import Auctions, Chase, Race, Script, Track, seat_space, waits

PLAYS, WON, LATE = Seat(0), waits(terminated=True), waits(truncated=True)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        (PLAYS, PLAYS, (False, False)),
        (WON, PLAYS, (False, False)),
        (PLAYS, LATE, (False, False)),
        (WON, WON, (True, False)),
        (WON, LATE, (False, True)),
        (LATE, LATE, (False, True)),
    ],
)
def test_a_game_ends_when_every_seat_has(a, b, flags):
    assert game_step({"a": a, "b": b})[2:4] == flags


@pytest.mark.parametrize(
    "cls",
    [
        dict,
        dataclasses.make_dataclass("Table", ["a", "b"], slots=True),
        attrs.make_class("Table", ["a", "b"]),
        NamedTuple("Table", [("a", Seat), ("b", Seat)]),
    ],
)
def test_the_reward_is_the_sum_of_the_seats_in_any_kind_of_table(cls):
    table = cls(a=Seat(0, np.float32(0.5)), b=dataclasses.asdict(Seat(0, 2)))
    assert game_step(table, {"round": 1}) == (table, 2.5, False, False, {"round": 1})


@pytest.mark.parametrize("table", [3, [PLAYS], {"a": 1}, {"a": Seat(0, np.ones(2))}, PLAYS])
def test_game_step_refuses_what_holds_no_seats(table):
    with pytest.raises(fh.ArgumentTypeError, match="Seats"):
        game_step(table)


MOVE, SEAT = fh.Discrete(2), seat_space(fh.Discrete(2))


@pytest.mark.parametrize(
    ("observations", "actions", "cause"),
    [
        (MOVE, MOVE, "got Discrete"),
        (fh.Dict(a=SEAT, clock=MOVE), fh.Dict(a=MOVE), "'clock' of its observation is no Seat"),
        (fh.Dict(a=fh.Dict({**SEAT.spaces, "acts": MOVE})), fh.Dict(a=MOVE), "is no Seat"),
        (fh.Dict(a=SEAT, b=SEAT), fh.Dict(a=MOVE), "just the keys 'a', 'b'"),
        (fh.Dict(a=SEAT), MOVE, "its action must be"),
    ],
)
def test_what_is_no_game_is_refused_with_the_cause(observations, actions, cause):
    def make():
        return fh.Wrapper(Script(), observation_space=observations, action_space=actions)

    with pytest.raises(fh.ArgumentError, match=cause):
        Solo(make(), "a")
    with VectorEnv([make]) as envs, pytest.raises(fh.ArgumentError, match=cause):
        AgentRows(envs)


class Pair(fh.Derived):
    """A list of two, over a Dict of `a` and `b`."""

    def _to_base(self, x):
        return dict(zip("ab", x, strict=True))

    def _from_base(self, b):
        return [b["a"], b["b"]]


class ChaseInLists(fh.Wrapper):
    def __init__(self):
        env = Chase()
        tables, moves = Pair(env.observation_space), Pair(env.action_space)
        super().__init__(env, observation_space=tables, action_space=moves)

    def _reset(self, seed, options):
        return list(self.env.reset(seed=seed)[0].values()), {}

    def _step(self, action):
        table, *rest = self.env.step({"a": action[0], "b": action[1]})
        return fh.Step(list(table.values()), *rest)


def test_a_game_of_derived_spaces_is_known_by_its_specs():
    env = Solo(ChaseInLists(), "b", others=lambda name, view: 2)
    gap, _ = env.reset(seed=0)
    assert env.step(0).observation == gap + 2


@pytest.mark.parametrize(
    "make",
    [
        Race,
        Chase,
        ChaseInLists,
        Auctions,
        lambda: TimeLimit(Race(), 2),
        lambda: Solo(Race(), "toad"),
        lambda: Solo(Chase(), "a"),
        lambda: VectorEnv([Race] * 2),
        lambda: AgentRows(VectorEnv([Race] * 2, autoreset="disabled")),
        lambda: AgentRows(Auctions(autoreset="next_step")),
    ],
)
def test_check_env_plays_the_legal_moves_of_a_sound_game(make):
    with make() as env:
        report = check_env(env, episodes=2, max_steps=20)
    assert (report.findings, report.remarks) == ((), ())


@pytest.mark.parametrize(
    ("pairs", "path", "steps", "words"),
    [
        ([(PLAYS, PLAYS), (PLAYS, Seat(0, terminated=True))], ("b",), 1, "acts after it has ended"),
        ([(PLAYS, PLAYS), (LATE, PLAYS), (PLAYS, PLAYS)], ("a",), 2, "flag is false again"),
        ([(PLAYS, PLAYS), (WON, waits())], (), 1, "no seat acts"),
        ([(waits(), waits())], (), 0, "no seat acts"),
    ],
)
def test_check_env_finds_a_seat_that_breaks_the_rules(pairs, path, steps, words):
    [finding] = check_env(Script(*pairs, (WON, WON)), episodes=0).findings
    assert (finding.kind, finding.path, len(finding.actions)) == ("seat", path, steps)
    assert words in finding.reason


def test_check_env_finds_a_reward_that_is_not_the_sum():
    [finding] = check_env(MapReward(Race(), lambda reward: 2 * reward), episodes=1).findings
    assert finding.kind == "reward"


@pytest.mark.parametrize("mask", [[0, 0, 0], [1, 1]])
def test_check_env_finds_a_bad_mask_only_in_a_seat_that_acts(mask):
    info = {"b": {"action_mask": np.array(mask, bool)}}
    assert check_env(Script((PLAYS, waits()), (WON, WON), info=info), episodes=0).ok
    [finding] = check_env(Script((PLAYS, PLAYS), (WON, WON), info=info), episodes=0).findings
    assert finding.kind == "mask"
    assert ("acts=False" in finding.reason) == (not any(mask))


@pytest.mark.parametrize("before", [[], [(PLAYS, PLAYS)]])
def test_check_env_plays_no_further_once_nobody_acts(before):
    game = Script(*before, (waits(), waits()), RuntimeError("it is nobody's turn"))
    [finding] = check_env(game, episodes=1).findings
    assert "no seat acts" in finding.reason


@pytest.mark.parametrize("make", [lambda game: game(), lambda game: VectorEnv([game])])
def test_check_env_like_solo_reads_no_mask_from_a_method_of_the_game(make):
    class MasksInMethod(Race):
        def _state(self):
            table, self.infos = super()._state()
            return table, {}

        def action_masks(self):
            return {name: self.infos[name]["action_mask"] for name in Track._fields}

    with make(MasksInMethod) as env:
        [finding] = check_env(env, episodes=1, max_steps=5).findings
    assert finding.kind == "crash"
    assert "too tired to run" in finding.reason


def first_free(name, board):
    return (board["action_mask"] if isinstance(board, dict) else board.action_mask).argmax()


def lose(game):
    """Play O so that X takes the top row. Return the rewards."""
    env = Solo(game, "o", first_free)
    env.reset(seed=0)
    return [env.step(square).reward for square in (4, 8)]


def test_a_game_is_recorded_loaded_and_replayed(tmp_path):
    with Recorder(TicTacToe(), tmp_path) as game:
        lose(game)
    [episode] = load(tmp_path)
    assert episode.observations["o"]["reward"].tolist() == [0, 0, 0, 0, 0, -1]
    assert replay(TicTacToe(), episode) == fh.Ok(None)


@pytest.mark.slow
def test_a_served_game_is_a_game_of_dicts():
    with serve(TicTacToe) as server:
        with connect(server.url) as game:
            assert type(game.reset()[0]["x"]) is dict
            assert lose(game) == [0, -1]
            report = check_env(game, episodes=1)
            assert (report.findings, report.remarks) == ((), ())
        with AgentRows(VectorEnv([lambda: connect(server.url)])) as rows:
            rows.reset()
            steps = [rows.step([square] * 2) for square in (0, 4, 1, 8, 2)]
            assert steps[-1].rewards.tolist() == [-1, 1]


@pytest.mark.slow
def test_one_game_and_its_check_load_no_vector_package():
    program = "import sys, fehu_py as fh; fh.agents.Solo, fh.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fehu_py.vector" not in loaded
