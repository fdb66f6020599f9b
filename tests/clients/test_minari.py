"""The real Minari, on local data sets: what it made converts, and it loads what we export."""

import enum
import os
from dataclasses import dataclass
from typing import Annotated

import attrs
import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from minari.data_collector import EpisodeBuffer

import fehu_py as fh
from fehu_py.episodes import Recorder, collect, load, replay
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.interop.minari import from_minari, to_minari
from tests.episodes.scripts import Reporter, Script, Scripted, play

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(is set to None|env_spec is None):UserWarning"),
    # Minari's DataCollector leaves its temporary folders to the garbage collector.
    pytest.mark.filterwarnings("ignore:Implicitly cleaning up:ResourceWarning"),
]

FIELDS = "observations", "actions", "rewards", "terminations", "truncations", "infos"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


class Everything(gymnasium.Env):
    """It has every kind of space that Minari holds."""

    def __init__(self):
        self.observation_space = spaces.Dict(
            camera=spaces.Box(0, 255, (32, 32, 3), np.uint8),
            mission=spaces.Text(9),
            parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])]),
        )
        self.action_space = spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.Box(-1, 1, (2,))])

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), self.info()

    def step(self, action):
        self.t += 1
        return self.observation_space.sample(), self.t / 3, False, self.t == 4, self.info()

    def info(self):
        return {"t": self.t, "inner": {"at": np.full((2, 2), self.t, np.float32)}}


def made_by_minari(env, data_format, options=None):
    collector = minari.DataCollector(env, record_infos=True, data_format=data_format)
    collector.action_space.seed(0)
    for _ in range(3):
        collector.reset(options=options)  # Minari draws a seed of 64 bits.
        while not any(collector.step(collector.action_space.sample())[2:4]):
            pass
    dataset = collector.create_dataset("made/by-minari-v0")
    collector.close()
    return dataset


def starts(dataset):
    metadata = dataset.storage.get_episode_metadata(dataset.episode_indices)
    return [(own.get("seed"), own.get("options")) for own in metadata]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize("make", [Everything, lambda: gymnasium.make("CartPole-v1")])
def test_a_data_set_converts_and_comes_back_equal(make, data_format, folder):
    original = made_by_minari(make(), data_format, options={"low": -0.01})
    from_minari(original, folder)
    to_minari(folder, "made/back-v0", author="nobody")
    back = minari.load_dataset("made/back-v0")
    assert (back.observation_space, back.action_space) == (
        make().observation_space,
        make().action_space,
    )
    assert (starts(back), back.total_steps) == (starts(original), original.total_steps)
    assert back.storage.metadata["author"] == {"nobody"}
    for ours, theirs in zip(back, original, strict=True):
        for name in FIELDS:
            assert data_equivalence(getattr(ours, name), getattr(theirs, name), exact=True), name


def test_converted_episodes_replay_and_a_filter_is_kept(folder):
    dataset = made_by_minari(gymnasium.make("CartPole-v1"), "hdf5")
    from_minari(dataset.filter_episodes(lambda episode: episode.id > 0), folder)
    from_minari("made/by-minari-v0", folder)
    episodes = list(load(folder))
    assert episodes[:2] == episodes[3:]
    env = from_gymnasium(gymnasium.make("CartPole-v1"))
    assert [replay(env, episode) for episode in episodes] == [fh.Ok(None)] * 5


def test_what_we_export_is_exact_and_converts_back(folder, tmp_path):
    with Recorder(from_gymnasium(Everything()), folder) as env:
        [played] = collect(env, lambda _: env.action_space.sample(), episodes=1, seed=0)
        env.reset()
        env.step(env.action_space.sample())
    from_minari(to_minari(folder, "ours-v0"), tmp_path / "back")
    whole, cut_off = load(tmp_path / "back")
    assert np.array_equal(whole.observations["camera"], played.observations["camera"])
    assert whole.observations["mission"] == played.observations["mission"]
    assert (whole.seed, whole.truncated, whole.infos[2]["t"]) == (0, True, 2)
    assert (cut_off.seed, cut_off.terminated, cut_off.truncated) == (None, False, True)


@dataclass
class View:
    battery: Annotated[float, fh.Float(0, 1)]
    gear: enum.Enum("Gear", "LOW HIGH")
    is_docked: bool


def record(folder, space, members):
    with Recorder(Scripted(script := Script(space, members)), folder) as env:
        play(env, script)


def test_pythons_own_types_go_as_gymnasium_sees_them(folder):
    gears = list(View.__annotations__["gear"])
    record(folder, fh.space_of(View), [View(0.5, gears[1], True), View(0.25, gears[0], False)])
    [episode] = to_minari(folder, "typed-v0", infos=False)
    assert {key: column.tolist() for key, column in episode.observations.items()} == {
        "battery": [[0.5], [0.25]] * 2,
        "gear": [1, 0] * 2,
        "is_docked": [[1], [0]] * 2,
    }


def test_typed_spaces_come_back_from_minari_when_they_are_given(folder, tmp_path):
    gears, space = list(View.__annotations__["gear"]), fh.space_of(View)
    record(folder, space, [View(0.1, gears[1], True), View(0.25, gears[0], False)])
    dataset = to_minari(folder, "typed-v0", infos=False)
    from_minari(dataset, tmp_path / "back", observation_space=space, action_space=space)
    [back], [original] = load(tmp_path / "back"), load(folder)
    assert back == attrs.evolve(original, infos=[{}] * 4)


@pytest.mark.parametrize(
    ("key", "part", "member", "match"),
    [
        ("x", fh.Sequence(fh.Bool()), (), r"observation\.x: .* Sequence"),
        ("x", fh.OneOf(fh.Bool()), (0, True), r"observation\.x: .* OneOf"),
        ("x", fh.Tuple(fh.Optional(fh.Bool())), (None,), r"observation\.x\[0\]: .* Optional"),
        ("x", fh.Graph(fh.Discrete(1)), ([0], None, None), r"observation\.x: .* Graph"),
        ("x", fh.Text(None, charset=None), "", r"observation\.x: .* no charset"),
        ("x", fh.Tuple(), (), r"observation\.x: .* empty Tuple"),
        ("x", fh.Box(0, 1, (0,)), [], r"observation\.x: .* empty array"),
        ("x", fh.Text(1, charset="\0"), "\0", r"observation\.x: .* NUL"),
        ("a/b", fh.Bool(), True, r"observation\['a/b'\]: .* path"),
    ],
)
def test_a_part_that_minari_cannot_hold_is_refused_with_its_path(
    key, part, member, match, folder, root
):
    record(folder, fh.Dict({key: part}), [{key: member}])
    with pytest.raises(fh.FehuError, match=match):
        to_minari(folder, "refused-v0", infos=False)
    assert not (root / "refused-v0").exists()


@pytest.mark.parametrize(
    ("infos", "match"),
    [
        ([{}, {"lives": 3}], r"info\.lives: .* only some steps"),
        ([{"a": {"b": None}}] * 2, r"info\.a\.b: Minari holds only"),
        ([{"a": [1]}, {"a": [1, 2]}], r"info\.a: Minari holds only"),
        ([{"a": 2**53 + 1}, {"a": 0.5}], r"info\.a: Minari holds only"),
        ([{1: 2}] * 2, r"info\['1'\]: .* key"),
    ],
)
def test_an_info_that_minari_cannot_hold_is_refused_and_can_be_left_out(infos, match, folder):
    with Recorder(Reporter(infos), folder) as env:
        list(collect(env, lambda _: 0, episodes=1))
    with pytest.raises(fh.ElementError, match=f"{match}.*infos=False"):
        to_minari(folder, "infos-v0")
    assert to_minari(folder, "infos-v0", infos=False).total_steps == 1


def test_an_existing_data_set_is_never_replaced(folder):
    record(folder, fh.Discrete(2), [0])
    to_minari(folder, "mine-v0", infos=False)
    for dataset_id, match in [
        ("mine-v0", "already"),
        ("mine", "must be like"),
        ("../x-v0", "must"),
    ]:
        with pytest.raises(fh.ArgumentError, match=match):
            to_minari(folder, dataset_id)
    assert minari.load_dataset("mine-v0").total_episodes == 1


def from_buffers(**changes):
    good = {
        "observations": np.array([[0], [7], [0]], np.float32),
        "actions": np.zeros((2, 1), np.float32),
        "rewards": [1, 2],
        "terminations": [False, True],
        "truncations": [False, False],
    }
    buffers, box = [EpisodeBuffer(**good), EpisodeBuffer(**good | changes)], spaces.Box(0, 1, (1,))
    return minari.create_dataset_from_buffers(
        "buffers-v0", buffers, observation_space=box, action_space=box
    )


@pytest.mark.parametrize("actions", [np.full((2, 1), 0.1), np.full((2, 1), 1.5, np.float32)])
def test_actions_outside_minaris_own_space_need_one_that_holds_them(actions, folder):
    dataset = from_buffers(actions=actions, infos={"name": ["a", "b"]})
    with pytest.raises(
        fh.ElementError, match=r"action\[0\]\[0\]: .*give an action_space.*episode 1"
    ):
        from_minari(dataset, folder)
    assert not os.path.exists(folder)
    from_minari(dataset, folder, action_space=fh.Box(0, 2, (1,), np.float64))
    episode = load(folder)[1]
    assert (episode.actions.tolist(), episode.observations[1]) == (actions.tolist(), 7)
    assert episode.infos == [{}, {"name": "a"}, {"name": "b"}]


@pytest.mark.parametrize(
    ("changes", "match"),
    [
        ({"terminations": [True, False]}, r"terminated\[0\]: the episode goes on"),
        ({"observations": np.zeros((2, 1), np.float32)}, r"observation\[2\]: 2 actions need 3"),
        ({"rewards": np.ones((2, 2))}, "vector rewards"),
        ({"rewards": [0, np.nan]}, "NaN is no reward"),
    ],
)
def test_an_episode_that_we_cannot_hold_is_refused(changes, match, folder):
    with pytest.raises(fh.ElementError, match=match):
        from_minari(from_buffers(**changes), folder)
    assert not os.path.exists(folder)


def test_nothing_is_downloaded(folder):
    with pytest.raises(fh.ArgumentError, match="no local data set"):
        from_minari("nowhere/nothing-v0", folder)
