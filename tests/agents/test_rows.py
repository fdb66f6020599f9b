"""`AgentRows`: games as a row for each seat."""

import pickle

import array_api_strict
import numpy as np
import pytest

import fehu_py as fh
from examples.tic_tac_toe import TicTacToe
from fehu_py.agents import AgentRows, Seat
from fehu_py.episodes import VectorRecorder, load
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import NormalizeReward, RecordEpisodeStatistics
from fehu_py.wrappers import MapReward, RestartOnError, TimeLimit
from tests.agents.games import Auctions, Chase, Lane, OwnRewards, Paces, Race, Script, seat_space
from tests.agents.test_seats import PLAYS
from tests.refusals import raises_at


def races(n=2, **settings):
    return AgentRows(VectorEnv([Race] * n, **settings))


@pytest.mark.parametrize(
    ("mode", "workers"),
    [
        ("same_step", 0),
        ("next_step", 0),
        ("disabled", 0),
        pytest.param("same_step", 2, marks=pytest.mark.slow),
    ],
)
def test_each_row_is_its_seat_in_a_game_played_alone(mode, workers):
    games, rng, endings = [Race(), Race()], np.random.default_rng(0), set()
    tables = [game.reset(seed=7 + i)[0] for i, game in enumerate(games)]
    with races(autoreset=mode, workers=workers) as rows:
        names, space, is_over = rows.agents, rows.single_observation_space, [False, False]
        assert names == ("fox", "hare", "toad")
        views, _ = rows.reset(seed=7)
        for _ in range(30):
            seats = [getattr(table, name) for table in tables for name in names]
            assert list(fh.iterate(space, views)) == [seat.view for seat in seats]
            assert rows.acts.tolist() == [seat.acts and not seat.truncated for seat in seats]
            paces = [rows.single_action_space.sample(m, rng=rng) for m in rows.action_masks()]
            step = rows.step(fh.concatenate(rows.single_action_space, paces))
            views, finals = step.observations, list(fh.iterate(space, step.final_observations))
            for i, game in enumerate(games):
                own = slice(3 * i, 3 * i + 3)
                assert step.stepped[own].tolist() == [not is_over[i]] * 3
                if is_over[i]:
                    tables[i], is_over[i] = game.reset()[0], False
                    assert not (step.rewards[own].any() or step.terminated[own].any())
                    continue
                alone = game.step(Paces(**dict(zip(names, paces[own], strict=True))))
                tables[i], ended = alone.observation, alone.terminated or alone.truncated
                for row, name in enumerate(names, 3 * i):
                    seat, flags = getattr(tables[i], name), (step[2][row], step[3][row])
                    assert (finals[row], step.rewards[row]) == (seat.view, seat.reward)
                    assert flags == (ended and seat.terminated, ended and not seat.terminated)
                    info, expected = step.final_infos[row], alone.info[name]["action_mask"]
                    assert info["steps"] == alone.info["steps"]
                    assert info["action_mask"].tolist() == expected.tolist()
                    if ended and mode == "same_step":
                        assert step.infos[row]["final_observation"] == seat.view
                    endings.add(flags)
                is_over[i] = ended and mode == "next_step"
                if ended and not is_over[i]:
                    tables[i] = game.reset()[0]
            if mode == "disabled":
                views, _ = rows.reset(mask=step.terminated | step.truncated)
    assert len(endings) == 3


def test_the_rows_of_a_lost_game_have_their_own_statistics_and_recordings(tmp_path):
    rows = AgentRows(VectorEnv([TicTacToe]))
    with VectorRecorder(RecordEpisodeStatistics(rows), tmp_path) as envs:
        envs.reset(seed=0)
        assert envs.call("acts") == envs.get_attr("acts") == [False, True]
        steps = [envs.step([square] * 2) for square in (0, 4, 1, 8, 2)]
    assert [info["episode"]["r"] for info in steps[-1].infos] == [-1, 1]
    assert load(tmp_path).returns.tolist() == [-1, 1]


def test_masks_follow_the_turn_and_a_row_that_waits_may_play_anything():
    with AgentRows(VectorEnv([TicTacToe])) as rows:
        methods = rows.get_attr("action_masks")
        with pytest.raises(fh.StateError):
            rows.action_masks()
        rows.reset()
        rows.step([0, 4])
        assert rows.action_masks().sum(1).tolist() == [8, 9]
        assert [mask.sum() for mask in rows.call_at([1, 0], "action_masks")] == [9, 8]
        assert [method().sum() for method in methods] == [8, 9]


def test_a_game_that_is_not_reset_keeps_the_masks_of_its_info():
    with races() as rows:
        rows.reset(options={"start": 0}, keep_options=False)
        rows.step([2, 0, 0, 0, 2, 0])
        _, infos = rows.reset(mask=[True] * 3 + [False] * 3)
        assert [bool(info) for info in infos] == [True] * 3 + [False] * 3
        assert rows.action_masks()[:, 2].tolist() == [True] * 4 + [False, True]


def test_what_is_given_for_each_row_reaches_its_game():
    with races() as rows:
        starts = [{"start": np.array(game)} for game in (1, 2) for _ in range(3)]
        assert (
            rows.reset(options=starts, keep_options=True)[0]["place"].tolist() == [1] * 3 + [2] * 3
        )
        assert rows.render() == [[1, 1, 1]] * 3 + [[2, 2, 2]] * 3
        places = rows.reset(seed=[5] * 6)[0]["place"].tolist()
        assert places[:3] == places[3:]
        rows.set_attr("prize", [1] * 3 + [2] * 3)
        assert rows.get_attr("prize") == rows.step([1] * 6).rewards.tolist() == [1] * 3 + [2] * 3


def test_call_asks_each_game_once():
    with races() as rows:
        rows.set_attr("prize", [[1, 2, 3].pop] * 6)
        assert rows.call_at([4, 0, 5, 1], "prize") == [3, 2, 3, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: rows.reset(seed=[0, 0, 0, 1, 1, 2]),
        lambda rows: rows.reset(mask=[True] * 5 + [False]),
        lambda rows: rows.reset(options=[{"start": 1}] * 5 + [None], keep_options=False),
        lambda rows: rows.set_attr("prize", [1] * 5 + [2]),
    ],
)
def test_rows_of_one_game_must_agree_and_a_refusal_changes_nothing(call):
    with races() as rows:
        before, _ = rows.reset(seed=0)
        with pytest.raises(fh.ArgumentError, match="rows 3 and 5"):
            call(rows)
        step = rows.step([1] * 6)
        assert step.observations["place"].tolist() == (before["place"] + 1).tolist()
        assert step.rewards.tolist() == [0.1] * 6


def test_a_bad_action_is_refused_at_its_row_and_a_pickle_plays_on():
    with races() as rows:
        rows.reset(seed=0)
        with raises_at(fh.ElementError, 4):
            rows.step([0, 0, 0, 0, 3, 0])
        with pytest.raises(fh.ElementError):
            rows.step([0, 0])
        with pickle.loads(pickle.dumps(rows)) as copy:
            assert copy.step([1] * 6).observations["place"].tolist() == (
                rows.step([1] * 6).observations["place"].tolist()
            )


@pytest.mark.parametrize("xp", [np, array_api_strict])
def test_a_batch_env_of_games_gives_numpy_rows(xp):
    with AgentRows(Auctions(xp=xp)) as rows:
        rows.reset()
        step = rows.step(np.array([2, 1, 0, 2]))
    assert step.rewards.tolist() == step.final_observations.tolist() == [2, 1, 0, 2]
    assert step.observations.tolist() == [0, 0, 0, 2]
    assert step.terminated.tolist() == [True, True, False, False]


def test_a_limit_on_the_game_truncates_every_row():
    with AgentRows(VectorEnv([lambda: TimeLimit(TicTacToe(), 1)])) as rows:
        rows.reset()
        step = rows.step([0, 0])
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([False] * 2, [True] * 2)


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_a_failed_step_and_a_reset_pay_nobody(mode):
    pairs = (Seat(0, 5), PLAYS), (Seat(0, 3), Seat(0, -3)), RuntimeError("broken")
    factory = lambda: RestartOnError(lambda: Script(*pairs))  # noqa: E731
    with AgentRows(VectorEnv([factory], autoreset=mode)) as rows:
        rows.reset()
        rewards = [rows.step([0, 0]).rewards.tolist() for _ in range(3)]
    assert rewards == [[3, -3], [0, 0], [3, -3] if mode == "same_step" else [0, 0]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: VectorEnv([Race, lambda: TimeLimit(MapReward(Race(), abs), 9)]),
        lambda: NormalizeReward(VectorEnv([Race] * 2)),
        lambda: fh.vector.wrappers.ClipReward(VectorEnv([Race] * 2)),
        lambda: fh.vector.wrappers.MapReward(VectorEnv([Race] * 2), abs),
        lambda: fh.vector.wrappers.NormalizeObservation(VectorEnv([TicTacToe] * 2)),
        lambda: fh.vector.wrappers.ClipObservation(VectorEnv([TicTacToe] * 2), -0.5, 0.5),
        lambda: VectorEnv([lambda: fh.wrappers.ClipObservation(TicTacToe(), -0.5, 0.5)]),
    ],
)
def test_a_wrapper_of_rewards_beneath_it_is_refused(make):
    with make() as envs, pytest.raises(fh.ArgumentError, match="above Solo, AgentRows"):
        AgentRows(envs)


def test_a_wrapper_of_views_alone_may_be_beneath_it():
    def make():
        game = Script([Seat(5.0), Seat(5.0)], [Seat(5.0, 3.0), Seat(5.0, -3.0)], view=fh.Float())
        for name in "ab":
            game = fh.wrappers.ClipObservation(game, -1, 1, at=(name, "view"))
        return game

    with AgentRows(VectorEnv([make])) as rows:
        rows.reset()
        step = rows.step([0, 0])
    assert (step.observations.tolist(), step.rewards.tolist()) == ([1, 1], [3, -3])


def test_a_reward_that_is_not_the_sum_is_refused():
    envs = VectorEnv([Race, lambda: OwnRewards(Race(), lambda reward: reward / 2)])
    with AgentRows(envs) as rows:
        rows.reset(seed=0)
        with raises_at(fh.ElementError, 1, "reward", match="above Solo, AgentRows"):
            rows.step([1] * 6)


def rows_with(**spaces):
    return AgentRows(VectorEnv([lambda: fh.Wrapper(Chase(), **spaces)]))


def test_unlike_agents_are_refused_with_the_diff():
    two, three = fh.Discrete(2), fh.Discrete(3)
    with pytest.raises(fh.ArgumentError, match=r"(?s)moves of 'b'.*n changed from 2 to 3"):
        rows_with(action_space=fh.Dict(a=two, b=three))
    with pytest.raises(fh.ArgumentError, match=r"(?s)views of 'b'.*n changed from 3 to 2"):
        rows_with(observation_space=fh.Dict(a=seat_space(three), b=seat_space(two)))
    with pytest.raises(fh.ArgumentTypeError, match="VectorEnv"):
        AgentRows(Chase())


def test_agents_that_differ_only_in_their_types_share_the_built_in_space():
    lanes = fh.space_of(Lane)
    dicts = fh.from_spec(lanes.spec)
    with rows_with(observation_space=fh.Dict(a=seat_space(lanes), b=seat_space(dicts))) as rows:
        assert rows.single_observation_space == dicts
