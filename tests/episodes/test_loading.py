"""`load` is a lazy sequence that migrates, `collect` plays, and `replay` finds what changed."""

import copy
import enum
import pickle
import shutil
from dataclasses import dataclass
from typing import Annotated

import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.episodes import Recorder, collect, journal, load, parquet, replay, writer
from fehu_py.interop.gymnasium import from_gymnasium
from tests.episodes import golden
from tests.episodes.scripts import Script, Scripted, counting, play


@pytest.fixture
def thirty(tmp_path, monkeypatch):
    """Episodes with the seeds 0 to 29, in several files of several row groups."""
    monkeypatch.setattr(journal, "_ROWS_A_GROUP", 8)
    monkeypatch.setattr(writer, "BYTES_A_JOURNAL", 1200)
    with Recorder(Scripted(script := counting()), tmp_path) as env:
        for seed in range(30):
            play(env, script, seed=seed)
    return tmp_path


def test_it_is_a_sequence(thirty):
    episodes = load(thirty)
    assert (len(episodes), episodes[-1].seed, episodes[np.int64(4)].seed) == (30, 29, 4)
    for part in (slice(7, 23), slice(None, None, -4), slice(40, None), slice(-3, None)):
        assert [episode.seed for episode in episodes[part]] == list(range(30)[part])
    assert episodes[5:][2:9:3][1].seed == 10
    assert episodes.index(episodes[17]) == 17
    assert list(pickle.loads(pickle.dumps(episodes[3:6]))) == list(episodes)[3:6]
    with pytest.raises(IndexError):
        episodes[30]
    with pytest.raises(fh.ArgumentTypeError):
        episodes["first"]


def test_an_open_journal_can_be_copied_but_not_pickled(tmp_path):
    with Recorder(Scripted(script := counting()), tmp_path) as env:
        play(env, script, seed=0)
        episodes = load(tmp_path)
        assert list(copy.copy(episodes)) == list(episodes) != []
        with pytest.raises(fh.StateError, match="close the recorder"):
            pickle.dumps(episodes)


def test_a_pickle_refuses_files_that_have_been_replaced(thirty):
    saved = pickle.dumps(load(thirty))
    first, second = sorted(thirty.glob("*.parquet"))[:2]
    first.write_bytes(second.read_bytes() + b" ")
    with pytest.raises(fh.ElementError, match="removed or replaced since load"):
        pickle.loads(saved)


def test_an_episode_pickles_under_its_public_name(thirty):
    data = pickle.dumps(episode := load(thirty)[4])
    assert (pickle.loads(data), pickle.loads(data).number) == (episode, 4)
    assert b"fehu_py.episodes." not in data


def test_one_episode_is_found_without_reading_the_rest(thirty, monkeypatch):
    read, read_group = [], parquet.ParquetFile.read_group
    monkeypatch.setattr(
        parquet.ParquetFile, "read_group", lambda *both: read.append(both) or read_group(*both)
    )
    episodes = load(thirty)
    assert not read
    assert episodes[17].seed == 17
    assert next(iter(episodes)).seed == 0
    assert [file.groups[index] for file, index in read] in ([(16, 17), (0, 1)], [(17, 18), (0, 1)])


def test_episodes_keep_their_numbers_when_a_file_is_taken_out(thirty):
    first, second, *_ = sorted(thirty.glob("*.parquet"))
    second.unlink()
    shutil.move(first, thirty / "aside")
    episodes = load(thirty)
    assert 0 < len(episodes) < 30
    assert all(episode.number == episode.seed for episode in episodes)


OldItem = enum.Enum("Item", "BOX PALLET")
Item = enum.Enum("Item", "BAG BOX CRATE PALLET")


@dataclass(frozen=True)
class OldView:
    charge: Annotated[float, fh.Float(0, 1)]
    carrying: OldItem


@dataclass(frozen=True)
class View:
    carrying: Item
    charge: Annotated[float, fh.Float(0, 2)]
    is_docked: bool = False


@dataclass(frozen=True)
class Battery:
    battery: float


@pytest.fixture
def old(tmp_path):
    script = Script(fh.space_of(OldView), [OldView(1.0, OldItem.BOX), OldView(0.5, OldItem.PALLET)])
    with Recorder(Scripted(script), tmp_path) as env:
        play(env, script)
    return tmp_path


def test_old_data_loads_as_todays_classes(old):
    today = Script(fh.space_of(View), [View(Item.BOX, 1.0), View(Item.PALLET, 0.5)])
    episodes = load(old, observation_space=today.space, action_space=today.space)
    today.check(episodes[0])
    assert episodes[0].observations["carrying"].tolist() == [1, 3, 1, 3]
    assert pickle.loads(pickle.dumps(episodes))[0] == episodes[0]


def test_renames_and_drop_go_to_their_own_side(old):
    space = fh.space_of(Battery)
    with pytest.raises(fh.UnsupportedSpaceError, match=r"observation\.charge"):
        load(old, observation_space=space)
    renames, drop = {("observation", "charge"): "battery"}, [("observation", "carrying")]
    [episode] = load(old, observation_space=space, renames=renames, drop=drop)
    assert next(episode.steps()) == (
        {"charge": 1.0, "carrying": 0},
        (Battery(0.5), 1 / 1024, False, False, {"t": 1}),
    )
    with pytest.raises(fh.ArgumentError, match="need observation_space"):
        load(old, action_space=fh.space_of(View), renames=renames)
    with pytest.raises(fh.ArgumentError, match="starts with 'observation' or 'action'"):
        load(old, observation_space=space, renames={"charge": "battery"})


def test_options_can_swap_names_though_the_spec_stays(old):
    renames = {("observation", "carrying", a): b for a, b in [("BOX", "PALLET"), ("PALLET", "BOX")]}
    [episode] = load(old, observation_space=fh.space_of(OldView), renames=renames)
    assert episode.first_observation.carrying is OldItem.PALLET


def test_an_element_that_no_longer_fits_is_refused_with_its_place(old):
    narrower = fh.Dict(charge=fh.Float(0.75, 1), carrying=fh.Choice(OldItem))
    with pytest.raises(fh.ElementError, match=r"observation\[1\]\.charge: 0.5 .*in episode 0 of"):
        load(old, observation_space=narrower)[0]


def test_an_element_that_todays_class_refuses_is_refused_though_the_spec_stays(old):
    @dataclass
    class Picky:
        charge: Annotated[float, fh.Float(0, 1)]
        carrying: OldItem

        def __post_init__(self):
            if self.charge == 0.5:
                raise ValueError("never half")

    with pytest.raises(fh.ElementError, match="never half"):
        load(old, action_space=fh.space_of(Picky))[0]


def cartpole():
    return from_gymnasium(gymnasium.make("CartPole-v1"))


def test_collect_gives_what_stepping_by_hand_gives():
    episodes = collect(cartpole(), lambda x: int(x[2] > 0), episodes=2, seed=3)
    theirs = gymnasium.make("CartPole-v1")
    for seed, episode in zip((3, 4), episodes, strict=True):
        observations = [theirs.reset(seed=seed)[0]]
        for _ in range(len(episode)):
            observation, _, terminated, _, _ = theirs.step(int(observations[-1][2] > 0))
            observations.append(observation)
        assert np.array_equal(episode.observations, observations)
        assert (episode.seed, episode.terminated, terminated) == (seed, True, True)
        assert episode.rewards.tolist() == [1] * len(episode.actions)


@pytest.mark.parametrize(
    "arguments", [{"policy": None}, {"episodes": -1}, {"seed": 1.5}, {"env": "CartPole-v1"}]
)
def test_collect_refuses_a_bad_argument_before_it_is_iterated(arguments):
    with pytest.raises(fh.FehuError, match=next(iter(arguments))):
        collect(**{"env": cartpole(), "policy": abs, "episodes": 1, **arguments})


def test_replay_uses_the_seed_and_the_options_and_says_when_there_is_no_seed(tmp_path):
    with Recorder(cartpole(), tmp_path) as env:
        for seed in (1, None):
            env.reset(seed=seed, options={"low": 0.1, "high": 0.11})
            env.step(0)
    seeded, unseeded = load(tmp_path)
    assert replay(cartpole(), seeded) == fh.Ok(None)
    assert "has no seed" in replay(cartpole(), unseeded).reason


class Changed(fh.Wrapper):
    def __init__(self, change):
        super().__init__(golden.Robot())
        self.change = change

    def _step(self, action):
        step = self.env.step(action)
        return self.change(step) if self.env.t == 2 else step


def seeing(**fields):
    return lambda step: fh.Step(golden.View(**vars(step.observation) | fields), *step[1:])


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (
            seeing(carrying=golden.Item.PALLET),
            "[2].observation.carrying: step 2 gives 'PALLET', but 'BOX' was recorded",
        ),
        (seeing(route=(0, 7)), "[2].observation.route[1]: step 2 gives 7, but 1 was recorded"),
        (seeing(battery=2.0), "[2].observation.battery: 2.0 is above the upper bound"),
        (lambda step: fh.Step(step[0], 1.5), "[2].reward: step 2 gives 1.5, but 1.0 was recorded"),
        (lambda step: fh.Step(*step[:3], True), "[2].truncated: step 2 gives True, but False was"),
    ],
)
def test_replay_gives_the_first_difference(change, text):
    untyped = load(golden.FOLDER)[0]
    assert replay(golden.Robot(), untyped) == fh.Ok(None)
    assert str(replay(Changed(change), untyped)).startswith(text)


def test_replay_asks_for_a_migration_which_then_works(tmp_path):
    with Recorder(Scripted(script := counting()), tmp_path) as env:
        play(env, script, seed=0)
    today = Scripted(Script(fh.Box(-99, 99, (2,)), script.members))
    assert "give load the environment's two spaces" in replay(today, load(tmp_path)[0]).reason
    spaces = {"observation_space": today.observation_space, "action_space": today.action_space}
    assert replay(today, load(tmp_path, **spaces)[0]) == fh.Ok(None)


def test_the_path_that_an_error_advises_is_one_that_load_takes(tmp_path):
    script = Script(fh.Dict(a=fh.Bool(), b=fh.Bool()), [{"a": True, "b": False}])
    with Recorder(Scripted(script), tmp_path) as env:
        play(env, script)
    new = fh.Dict(a=fh.Bool())
    with pytest.raises(fh.UnsupportedSpaceError, match=r"drop=\[\('action', 'b'\)\]"):
        load(tmp_path, action_space=new)
    assert list(load(tmp_path, action_space=new, drop=[("action", "b")])[0].actions) == ["a"]


def test_a_space_that_nests_to_the_limit_migrates(tmp_path):
    old, new, member = fh.Discrete(2), fh.Discrete(3), 1
    for _ in range(32):
        old, new, member = fh.Tuple([old]), fh.Tuple([new]), (member,)
    with Recorder(Scripted(script := Script(old, [member])), tmp_path) as env:
        play(env, script)
    episode = load(tmp_path, action_space=new)[0]
    assert episode.action_space == new
    assert {action for action, _ in episode.steps()} == {member}
