import gymnasium
import pytest

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.wrappers import ClipReward, RecordEpisodeStatistics, TimeLimit
from tests.wrappers.sample_envs import Film, episode, started


def three_steps():
    return Film(fh.Discrete(4), range(4))


@pytest.mark.parametrize(
    ("limit", "length", "terminated"), [(1, 1, False), (2, 2, False), (3, 3, True), (4, 3, True)]
)
def test_a_time_limit_truncates_only_what_did_not_terminate(limit, length, terminated):
    env = TimeLimit(three_steps(), limit)
    for _ in range(2):
        last = episode(started(env))[-1]
        assert last == (length, length, terminated, not terminated, {"time": length})
        with pytest.raises(fh.StateError, match=r"TimeLimit\(Film\) has ended"):
            env.step(0)


def test_a_refused_action_is_not_counted():
    env = started(RecordEpisodeStatistics(TimeLimit(three_steps(), 2)))
    with pytest.raises(fh.ElementError):
        env.step(7)
    assert episode(env)[-1].info["episode"]["l"] == 2


def test_statistics_are_gymnasiums():
    ours = RecordEpisodeStatistics(from_gymnasium(gymnasium.make("CartPole-v1")), buffer_length=2)
    theirs = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"), 2)
    for seed in range(3):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        for step in episode(ours):
            info = theirs.step(0)[4]
            assert step.info.keys() == info.keys()
        assert step.info["episode"] == info["episode"] | {"t": ours.time_queue[-1]}
    assert (ours.return_queue, ours.length_queue) == (theirs.return_queue, theirs.length_queue)


def test_an_abandoned_episode_is_not_counted():
    env = started(RecordEpisodeStatistics(three_steps()))
    env.step(0)
    episode(started(env))
    assert (list(env.return_queue), list(env.length_queue)) == ([6.0], [3])


def test_two_recorders_keep_their_figures_under_their_keys():
    inner = ClipReward(RecordEpisodeStatistics(three_steps()))
    info = episode(started(RecordEpisodeStatistics(inner, stats_key="clipped")))[-1].info
    assert (info["episode"]["r"], info["clipped"]["r"]) == (6.0, 3.0)


def test_a_key_that_an_inner_layer_writes_is_refused():
    theirs = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
    for inner in (ClipReward(RecordEpisodeStatistics(three_steps())), from_gymnasium(theirs)):
        with pytest.raises(fh.ArgumentError, match=r"info\['episode'\] already.*stats_key"):
            RecordEpisodeStatistics(inner)
        info = episode(started(RecordEpisodeStatistics(inner, stats_key="outer")))[-1].info
        assert info["outer"]["l"] == info["episode"]["l"]


def test_an_environments_own_entry_is_never_replaced():
    with pytest.raises(fh.ArgumentError, match=r"info\['time'\] already.*stats_key"):
        episode(started(RecordEpisodeStatistics(three_steps(), stats_key="time")))


def test_no_layer_above_a_time_limit_goes_on_after_it():
    env = ClipReward(RecordEpisodeStatistics(TimeLimit(three_steps(), 1)))
    episode(started(env))
    for layer in (env, env.env, env.env.env):
        with pytest.raises(fh.StateError, match="has ended"):
            layer.step(0)
