"""What users stored with release 0.2.0 opens and goes on. If a test fails, mend the code."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import episodes, testing, wire
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward
from tests.sample_spaces import same_element
from tests.stored import subjects, subjects_0_2
from tests.stored.playing import play, thawed
from tests.stored.subjects_0_2 import ROBOT_SPACES, Patchy, Robot
from tests.stored.test_stored import assert_same_space, opened

HERE = Path(__file__).parent
STORED = json.loads((HERE / "0.2.0.json").read_text("utf-8"))
SPACES = subjects_0_2.spaces()

# Today two of them need the changelog's upgrade steps.
NORMALIZERS = subjects_0_2.NORMALIZERS | {
    "observations": lambda: NormalizeObservation(
        VectorEnv([Robot] * 2, indices=True), at="position"
    ),
    "beside an Optional": lambda: NormalizeObservation(VectorEnv([Patchy] * 2), at=()),
}

every_space = pytest.mark.parametrize("name", STORED["spaces"])
every_environment = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow if "workers" in name or "Video" in name else ())
        for name in STORED["environments"]
    ],
)


def assert_goes_on(env, entry):
    found, expected = play(env, thawed(entry["actions"])), thawed(entry["next_steps"])
    has_ended = False
    for step, expected_step in zip(found, expected, strict=True):
        if isinstance(env, NormalizeReward) and "state" not in entry:
            # From an episode's end on, today's rule for a return gives all rows another scale.
            has_ended = has_ended or np.any(step[2] | step[3])
            if has_ended:
                rewards, old = step[1], expected_step[1]
                np.testing.assert_allclose(rewards * old.sum(), old * rewards.sum())
                assert np.array_equal(np.sign(rewards), np.sign(old))
                step = (step[0], old, *step[2:])
        assert same_element(step, expected_step), f"{step}\nis not\n{expected_step}"


@every_space
@pytest.mark.parametrize("state", ["new", "used", "seeded"])
def test_a_pickled_space(name, state):
    found = opened(STORED["spaces"][name][state])
    assert_same_space(found, SPACES[name])
    assert_same_space(pickle.loads(pickle.dumps(found)), SPACES[name])
    assert fh.fingerprint(found.spec) == STORED["spaces"][name]["fingerprint"]


@every_space
def test_a_seeded_space_goes_on_with_its_stream(name):
    entry = STORED["spaces"][name]
    found, draws = opened(entry["seeded"]), opened(entry["next_draws"])
    for space in (copy.deepcopy(found), found):
        assert same_element([space.sample() for _ in draws], draws)


@every_space
def test_messages_plain_data_and_a_pickled_codec(name):
    entry, space = STORED["spaces"][name], SPACES[name]
    forms = opened(entry["elements"]), entry["messages"], entry["plain"]
    for x, message, data in zip(*forms, strict=True):
        for codec in (wire.Codec(space), opened(entry["codec"])):
            assert same_element(codec.decode(bytes.fromhex(message)).unwrap(), x)
            assert codec.encode(x).hex() == message
        assert same_element(wire.from_plain(space, data).unwrap(), x)
        assert json.dumps(wire.to_plain(space, x)) == json.dumps(data)


def test_pickled_specs():
    assert thawed(STORED["specs"]) == {name: space.spec for name, space in SPACES.items()}


def test_the_kinds_of_space_that_the_release_before_had():
    spaces = subjects.spaces()
    for name, found in thawed(STORED["older_spaces"]).items():
        assert_same_space(found, spaces[name])


def test_pickled_values_results_and_errors():
    objects, errors = subjects.objects(), subjects.errors()
    for name, found in thawed(STORED["objects"]).items():
        assert (type(found), repr(found)) == (type(objects[name]), repr(objects[name]))
    for name, found in thawed(STORED["errors"]).items():
        error = errors[name]
        assert (type(found), str(found), found.path) == (type(error), str(error), error.path)


def test_a_pickled_report():
    report = testing.check_env(Robot(), episodes=2)
    assert thawed(STORED["report"]).coverage.rows() == report.coverage.rows()


@every_environment
def test_an_environment_in_mid_episode_goes_on(name, tmp_path):
    entry = STORED["environments"][name]
    env = thawed(entry["pickle"], tmp_path)
    try:
        assert_goes_on(env, entry)
    finally:
        env.close()


@pytest.mark.parametrize(("name", "rows"), [("Recorder", 1), ("VectorRecorder", 2)])
def test_a_pickled_recorder_stores_the_steps_from_before_the_pickle(name, rows, tmp_path):
    entry = STORED["environments"][name]
    with thawed(entry["pickle"], tmp_path) as env:
        play(env, thawed(entry["actions"])[:2])
    recorded = episodes.load(tmp_path, **ROBOT_SPACES)
    assert [(episode.seed, len(episode)) for episode in recorded] == [(1, 4), (2, 4)][:rows]
    assert all(episodes.replay(Robot(), episode) == fh.Ok(None) for episode in recorded)


@pytest.mark.parametrize("name", STORED["states"])
def test_a_normalizers_state(name):
    entry = STORED["states"][name]
    with NORMALIZERS[name]() as envs:
        envs.load_state_dict(entry["state"])
        envs.frozen = True
        if name == "rewards above observations":
            envs.envs.frozen = False  # In release 0.2, `frozen` concerned one wrapper.
        envs.reset(seed=2)
        assert_goes_on(envs, entry)


def test_a_folder_with_a_journal_left_in_it(tmp_path):
    folder = shutil.copytree(HERE / "0.2.0-episodes", tmp_path / "episodes")
    expected = thawed(STORED["episodes"])
    assert [len(episode) for episode in expected] == [4, 2, 4, 4]
    assert len(list(folder.glob(".*.journal"))) == 1
    assert list(episodes.load(folder, **ROBOT_SPACES)) == expected

    with episodes.Recorder(Robot(), folder) as env:
        played = list(episodes.collect(env, lambda _: subjects.Drop(), episodes=1, seed=3))
    assert not list(folder.glob(".*.journal"))
    assert list(episodes.load(folder, **ROBOT_SPACES)) == expected + played
