"""`save` adds whole episodes, and a failure leaves a folder that opens."""

import errno
import os

import attrs
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.episodes import Episode, buffer, collect, load, save
from tests.episodes import golden
from tests.episodes.scripts import Scripted, counting


@pytest.fixture
def played():
    env = Scripted(script := counting(5))
    return list(collect(env, lambda _: script.members[0], episodes=3, seed=7))


def test_every_kind_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(buffer, "_MOST_STEPS_A_CHUNK", 2)
    episodes = load(golden.FOLDER)
    assert save(episodes, tmp_path) == len(episodes) > 0
    assert list(load(tmp_path)) == list(episodes)


def test_it_adds_to_a_folder_even_from_that_folder(tmp_path, played):
    played[1] = attrs.evolve(played[1], options={"level": 2}, terminated=False)
    assert (save([], tmp_path), save(played, tmp_path)) == (0, 3)
    assert save(load(tmp_path)[1:], tmp_path) == 2
    assert list(load(tmp_path)) == played + played[1:]
    assert [episode.number for episode in load(tmp_path)] == list(range(5))


def test_each_episode_keeps_its_out_of_bounds(tmp_path, played):
    env = Scripted(script := counting(5))
    env.out_of_bounds = "warn"
    [warned] = collect(env, lambda _: script.members[0], episodes=1)
    episodes = [played[0], attrs.evolve(warned, observations=warned.observations + 50), played[1]]
    save(episodes, tmp_path)
    assert list(load(tmp_path)) == episodes
    assert [episode.out_of_bounds for episode in load(tmp_path)] == ["raise", "warn", "raise"]
    [batch] = load(tmp_path).batches(99)
    assert (batch.observations > 9).sum() == 10


def test_other_specs_are_refused_until_they_are_migrated(tmp_path, played):
    wide = fh.Box(-20, 20, (2,))
    save([attrs.evolve(played[0], observation_space=wide)], tmp_path / "wide")
    save(played, tmp_path / "narrow")
    with pytest.raises(fh.ArgumentError, match=r"(?s)wide holds.*migrate.*observation.*added 0"):
        save(load(tmp_path / "narrow"), tmp_path / "wide")
    assert save(load(tmp_path / "narrow", observation_space=wide), tmp_path / "wide") == 3
    assert len(load(tmp_path / "wide")) == 4


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observation_space": fh.Box(-20, 20, (2,))}, "other spaces"),
        ({"observations": np.full((6, 2), 10, np.float32)}, r"observation\[0\]"),
        ({"actions": np.zeros((4, 2), np.float32)}, "action"),
        ({"rewards": np.full(5, np.nan)}, "NaN"),
        ({"rewards": np.zeros(0)}, "no step"),
        ({"infos": [{}]}, "6 infos"),
        ({"infos": [{}] * 5 + [{"x": object()}]}, "info.x"),
        ({"infos": [None] * 6}, "info"),
        ({"options": 3}, "options"),
        ({"seed": -1}, "seed"),
        ({"terminated": "yes"}, "terminated"),
        ({"out_of_bounds": "never"}, "out_of_bounds"),
    ],
)
def test_a_bad_episode_leaves_those_before_it(tmp_path, played, changes, words):
    with pytest.raises(fh.FehuError, match=f"(?s){words}.*added 2 of"):
        save([*played[:2], attrs.evolve(played[2], **changes), played[2]], tmp_path)
    assert list(load(tmp_path)) == played[:2]


def test_a_full_disk_leaves_whole_episodes(tmp_path, played, monkeypatch):
    real_write = os.pwrite

    def write_half(descriptor, data, offset):
        real_write(descriptor, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    def episodes():
        yield played[0]
        monkeypatch.setattr(os, "pwrite", write_half)
        yield played[1]

    with pytest.raises(OSError, match="added 1 of"):
        save(episodes(), tmp_path)
    assert list(load(tmp_path)) == played[:1]


def test_what_is_no_iterable_of_episodes_is_refused(tmp_path, played):
    for wrong in (played[0], "run"):
        with pytest.raises(fh.ArgumentTypeError):
            save(wrong, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_space_with_no_leaves(tmp_path):
    episode = Episode(fh.Tuple(), fh.Discrete(2), (), np.array([0, 1]), np.ones(2), [{}] * 3)
    save([episode], tmp_path)
    [batch] = load(tmp_path).batches(5, window=2, pad=True)
    assert (batch.observations, batch.actions.tolist()) == ((), [[0, 1]])
