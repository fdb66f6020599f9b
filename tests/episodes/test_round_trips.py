"""What is recorded comes back bit for bit, from a journal and from Parquet."""

import collections
import dataclasses
import enum
import functools
import pickle
import struct

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.episodes import (
    Recorder,
    VectorRecorder,
    buffer,
    collect,
    journal,
    load,
    replay,
    writer,
)
from fehu_py.episodes.infos import read_info, write_info
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.spaces.compiler.code import Code
from fehu_py.spaces.leaves import leaves_of
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import RecordEpisodeStatistics
from tests.effort import examples
from tests.episodes.scripts import (
    Reporter,
    Script,
    Scripted,
    ScriptedBatch,
    counting,
    play,
    play_vector,
)
from tests.routes.cases import cases_of

every_mode = pytest.mark.parametrize("autoreset", ["same_step", "next_step", "disabled"])


@pytest.fixture
def small_parts(monkeypatch):
    """Make episodes span chunks, row groups and journals of their own, and folders span files."""
    monkeypatch.setattr(buffer, "_MOST_STEPS_A_CHUNK", 2)
    monkeypatch.setattr(buffer, "_BYTES_AN_EPISODE_IN_MEMORY", 150)
    monkeypatch.setattr(journal, "_ROWS_A_GROUP", 5)
    monkeypatch.setattr(writer, "BYTES_A_JOURNAL", 1500)


def typed(folder, script):
    return load(folder, observation_space=script.space, action_space=script.space)


def vector_of(script, autoreset, **keywords):
    factories = [functools.partial(Scripted, script, row) for row in range(len(script.lengths))]
    return VectorEnv(factories, autoreset=autoreset, indices=True, **keywords)


def test_an_episode_comes_back_whole_from_a_journal_and_from_parquet(tmp_path):
    script = counting()
    with Recorder(Scripted(script), tmp_path) as env:
        play(env, script)
        [from_journal] = typed(tmp_path, script)
    [episode] = typed(tmp_path, script)
    script.check(episode)
    assert episode == from_journal


@every_mode
@pytest.mark.parametrize("make", [vector_of, ScriptedBatch])
def test_every_space_comes_back_from_many_environments(make, autoreset, tmp_path):
    many_scripts = [Script(*case) for case in cases_of("generated")[::2] + cases_of("typed")[::3]]
    # Each of the six cases takes its share of the scripts, unless this is a long run.
    share = 2 * ["same_step", "next_step", "disabled"].index(autoreset) + (make is vector_of)
    chosen = many_scripts if settings().max_examples > 100 else many_scripts[share::6]
    for number, script in enumerate(s for s in chosen if leaves_of(s.space).paths):
        folder = tmp_path / str(number)
        with VectorRecorder(make(script, autoreset), folder) as envs:
            played = play_vector(envs, script, 6)
        found = [
            (script.check(e, has_infos=make is vector_of), len(e)) for e in typed(folder, script)
        ]
        assert found == played


EDGES = {
    "signed zeros": (fh.Box(-1, 1, (2,)), [[0.0, -0.0], [-0.0, 0.0], [1e-45, -1e-45]]),
    "float16": (fh.Box(-np.inf, np.inf, (2,), np.float16), [[6e-8, -0.0], [65504, -np.inf]]),
    "uint64": (fh.Int(dtype=np.uint64), [2**64 - 1, 0]),
    "labels past int8's half": (
        fh.Discrete(256, start=-128, dtype=np.int8, labels=map(str, range(256))),
        [-128, 127],
    ),
    "image": (fh.Optional(fh.Box(0, 255, (32, 32), np.uint8)), [np.eye(32, dtype=np.uint8), None]),
    "a branch named label": (
        fh.OneOf(fh.Bool(), fh.Optional(fh.Int()), labels=["label", "label_"]),
        [(0, True), (1, None), (1, 2)],
    ),
    "keys with dots": (
        fh.Dict({"a.b": fh.Float(), "a": fh.Dict(b=fh.Bool()), "": fh.Int()}),
        [{"a.b": 0.5, "a": {"b": True}, "": 1}],
    ),
    "odd text": (fh.Text(None, charset=None), ["", "\0", "é\U0001f600\r\n"]),
    "nothing": (fh.Optional(fh.Tuple()), [None, ()]),
    "deep lists": (
        functools.reduce(lambda s, _: fh.Sequence(s), range(31), fh.Box(0, 1, (1,))),
        [()],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_awkward_elements_keep_every_bit(name, tmp_path):
    space, members = EDGES[name]
    script = Script(space, [space.check(x, cast=True).unwrap() for x in members])
    with Recorder(Scripted(script), tmp_path) as env:
        [played] = collect(env, lambda observation: observation, episodes=1)
    assert list(load(tmp_path)) == [played]


def test_equal_episodes_have_equal_bits():
    def played(number, **info):
        script = Script(fh.Float(), [number])
        [episode] = collect(Scripted(script), lambda _: 0.0, episodes=1)
        episode.infos[0].update(info)
        return episode

    assert played(0.0, x=np.zeros(2)) == played(0.0, x=np.zeros(2))
    assert played(0.0) != played(-0.0)
    assert played(0.0, x=np.zeros(2)) != played(0.0, x=np.zeros(2, np.float32))


def test_long_episodes_span_chunks_groups_and_files(small_parts, tmp_path):
    script = counting(23)
    with Recorder(Scripted(script), tmp_path) as env:
        for steps in range(1, 24):
            play(env, script, steps, seed=steps, options={"steps": steps})
    episodes = load(tmp_path)
    assert len(list(tmp_path.glob("*.parquet"))) > 3
    assert [(e.number + 1, len(e), e.seed, e.options["steps"]) for e in episodes] == [
        (steps,) * 4 for steps in range(1, 24)
    ]
    for position, episode in enumerate(episodes):
        script.check(episode)
        assert episodes[position] == episode


@every_mode
def test_long_episodes_of_a_vector_span_chunks(small_parts, autoreset, tmp_path):
    script = counting(9, 2, 15)
    with VectorRecorder(
        vector_of(script, autoreset, workers=int(autoreset == "same_step")), tmp_path
    ) as envs:
        played = play_vector(envs, script, 40)
    assert [(script.check(episode), len(episode)) for episode in load(tmp_path)] == played


@every_mode
def test_a_seed_is_kept_only_where_it_would_replay(autoreset, tmp_path):
    script = counting(1, 1)
    for name, make, first in [("rows", vector_of, [5, 6]), ("one", ScriptedBatch, [None, None])]:
        with VectorRecorder(make(script, autoreset), tmp_path / name) as envs:
            play_vector(envs, script, 3, seed=5)
        seeds = [episode.seed for episode in load(tmp_path / name)]
        assert seeds[:2] == first
        assert set(seeds[2:]) == {None}


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_what_a_bridged_vector_played_replays_where_it_has_a_seed(mode, tmp_path):
    carts = from_gymnasium(gymnasium.make_vec("CartPole-v1", 3, vectorization_mode=mode))
    with VectorRecorder(carts, tmp_path) as envs:
        envs.reset(seed=0)
        ends = sum(envs.step(np.array([0, 1, 0])).terminated.sum() for _ in range(30))
    episodes = list(load(tmp_path))
    assert sum(episode.terminated for episode in episodes) == ends > 3
    assert all(abs(episode.observations[0]).max() <= 0.05 for episode in episodes)
    assert all(abs(e.observations[-1, 2]) > 0.2 for e in episodes if e.terminated)
    env = from_gymnasium(gymnasium.make("CartPole-v1"))
    results = [replay(env, episode) for episode in episodes if episode.seed is not None]
    assert results == [fh.Ok(None)] * (3 if mode == "sync" else 0)


@pytest.mark.parametrize("keep", [False, True])
def test_automatic_resets_are_stored_with_the_options_they_used(keep, tmp_path):
    script = counting(1, 1)
    with VectorRecorder(vector_of(script, "same_step"), tmp_path) as envs:
        play_vector(envs, script, 2, options=[{"level": 1}, None], keep_options=keep)
    later = {"level": 1} if keep else None
    assert [episode.options for episode in load(tmp_path)] == [{"level": 1}, None, later, None]


@every_mode
def test_a_masked_reset_cuts_only_its_rows(autoreset, tmp_path):
    script = counting(1, 9, 9)
    actions = np.zeros((3, 2), np.float32)
    with VectorRecorder(vector_of(script, autoreset), tmp_path) as envs:
        envs.reset()
        envs.step(actions)
        envs.reset(mask=[True, True, False], seed=10)
        envs.step(actions)
    found = [(int(e.rewards[0]), len(e), e.seed, e.terminated) for e in load(tmp_path)]
    assert found == [
        *[(0, 1, None, True), (1, 1, None, False)],
        *[(0, 1, 10, True), (1, 1, 11, False), (2, 2, None, False)],
    ]


def test_the_statistics_of_an_episode_stay_out_of_the_next(tmp_path):
    script = counting(2)
    with VectorRecorder(RecordEpisodeStatistics(vector_of(script, "same_step")), tmp_path) as envs:
        play_vector(envs, script, 4)
    first, second = load(tmp_path)
    assert first.infos[-1]["episode"]["l"] == 2
    assert second.infos[0] == {"row": 0}


def test_what_the_caller_changes_later_is_stored_as_it_was(tmp_path):
    space = fh.Dict(at=fh.Box(0, 9, (1,)), seen=fh.Sequence(fh.Box(0, 9, (1,))))
    one = np.ones(1, np.float32)
    script = Script(space, [{"at": one, "seen": (one,)}])

    def vandal(observation):
        observation["at"] += 1
        observation["seen"][0][:] += 1
        return observation

    with Recorder(Scripted(script), tmp_path) as env:
        [played] = collect(env, vandal, episodes=1)
    episodes = load(tmp_path)
    vandal(episodes[0].first_observation)
    episodes[0].observations["seen"][1][0][:] = 7
    assert episodes[0] == played
    assert played.observations["at"].tolist() == [[1]] * 4
    assert played.actions["at"].tolist() == [[2]] * 3


ODD_NAN = struct.unpack(">d", bytes.fromhex("fff8000000000abc"))[0]
INFOS = [
    {},
    {"lives": 3, "big": -(10**30), "ratio": 1.0, "zero": -0.0, "name": "é\0", "none": None},
    {"lives": [True, (1, 2.5)], "nan": ODD_NAN, "inf": -np.inf, "raw": b"\xff\0"},
    {"$tuple": 1, "nested": {"$int": "x"}, "by_id": {1: "a", (2, 3): {}, None: []}},
    {"f": np.float32(0.1), "u": np.uint64(2**64 - 1), "b": np.True_, "nan": np.float16("nan")},
    {"mask": np.eye(2, dtype=bool), "none": np.zeros((0, 3)), "big-endian": np.ones(2, ">i2")},
    {"words": np.array(["ab", "c"]), "day": np.datetime64("2020-01-01"), "point": np.array(1j)},
    {"set": {1}, "frozen": frozenset("a"), "queue": collections.deque([1, 2])},
]


def test_infos_come_back_with_their_types_whatever_their_keys(tmp_path):
    with Recorder(Reporter(INFOS), tmp_path) as env:
        list(collect(env, lambda _: 0, episodes=1))
    [episode] = load(tmp_path)
    assert repr(episode.infos) == repr(INFOS)
    assert pickle.dumps(episode.infos[2]["nan"]) == pickle.dumps(ODD_NAN)


@examples(40)
@given(
    st.dictionaries(
        st.text(),
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
            lambda items: (
                st.lists(items)
                | st.tuples(items, items)
                | st.dictionaries(st.text("$a", max_size=2) | st.integers(), items)
            ),
            max_leaves=8,
        ),
    )
)
def test_any_plain_info_comes_back(info):
    assert repr(read_info(write_info(info))) == repr(info)


def test_an_infos_own_classes_come_back_as_their_data():
    @dataclasses.dataclass
    class Contact:
        force: tuple

    mood = enum.Enum("Mood", "CALM").CALM
    info = {"contact": Contact((np.int8(1),)), "mood": mood, "count": collections.Counter("aa")}
    expected = {"contact": {"force": (np.int8(1),)}, "mood": "CALM", "count": {"a": 2}}
    assert repr(read_info(write_info(info))) == repr(expected)


def test_no_function_is_compiled_for_each_length_of_episode(tmp_path, monkeypatch):
    def record_and_compare(lengths):
        with Recorder(Scripted(script), tmp_path) as env:
            for length in lengths:
                play(env, script, length, seed=0)
        for first, second in zip(load(tmp_path), load(tmp_path), strict=True):
            assert first == second and len(list(first.steps())) == len(first)

    space = fh.Dict(at=fh.Box(0, 1, (2,)), said=fh.Optional(fh.Text(max_length=3)))
    rng = np.random.default_rng(0)
    script = Script(space, [space.sample(rng=rng) for _ in range(12)], (10,))
    compiled, build = [], Code.build
    monkeypatch.setattr(Code, "build", lambda code: compiled.append(code) or build(code))
    record_and_compare([1])
    compiled.clear()
    record_and_compare([1])
    for_one_length = len(compiled)
    compiled.clear()
    record_and_compare(range(2, 10))
    assert len(compiled) <= for_one_length
