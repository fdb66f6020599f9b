"""Recorders: what they keep, what they refuse, and how they share a folder."""

import copy
import functools
import os
import pickle
import shutil
import threading

import array_api_strict as strict
import gymnasium
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.episodes import EpisodeFileError, Recorder, VectorRecorder, collect, load, writer
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import ConvertArrays
from tests import leaks
from tests.episodes.scripts import Reporter, Script, Scripted, counting, play, play_vector
from tests.vector.conformance import Conformance, Walker

SCRIPT = counting()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def record(folder, *seeds):
    with Recorder(Scripted(SCRIPT), folder) as env:
        for seed in seeds:
            play(env, SCRIPT, seed=seed)


class TestVectorRecorder(Conformance):
    @pytest.fixture(autouse=True)
    def _folder(self, tmp_path):
        self.folder = tmp_path

    def build(self, n, autoreset):
        return VectorRecorder(VectorEnv([Walker] * n, autoreset=autoreset), self.folder)


def test_reset_and_close_keep_an_episode_that_they_cut_off(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        for steps in (2, 0, 3, 1):
            play(env, SCRIPT, steps)
    found = [(len(e), e.terminated, e.truncated) for e in load(tmp_path)]
    assert found == [(2, False, False), (3, True, False), (1, False, False)]
    assert sorted(os.listdir(tmp_path)) == [".lock", "episodes-000000000-000000002.parquet"]


def test_a_later_run_adds_to_the_folder(tmp_path):
    record(tmp_path, 0, 1)
    before = contents(tmp_path)
    record(tmp_path)
    record(tmp_path, 2**100)
    assert [(e.number, e.seed) for e in load(tmp_path)] == [(0, 0), (1, 1), (2, 2**100)]
    assert before.items() <= contents(tmp_path).items()


def test_a_folder_of_other_specs_is_refused_with_the_diff(tmp_path):
    other = Scripted(Script(fh.Box(-9, 10, (2,)), SCRIPT.members))
    match = r"(?s)record into another folder.*observation: high changed from 9.0 to 10.0"
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        with pytest.raises(fh.ArgumentError, match=match):
            Recorder(other, tmp_path)
        play(env, SCRIPT)
    before = contents(tmp_path)
    with pytest.raises(fh.ArgumentError, match=match):
        Recorder(other, tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_with_another_programs_parquet_is_refused_and_left_alone(tmp_path):
    (tmp_path / "sales.parquet").write_bytes(b"PAR1")
    with pytest.raises(EpisodeFileError, match=r"sales\.parquet"):
        Recorder(Scripted(SCRIPT), tmp_path)
    assert os.listdir(tmp_path) == ["sales.parquet"]


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({"folder": 3}, "folder must be a path"),
        ({"folder": ""}, "empty string"),
        ({"folder": __file__}, "is a file"),
        ({"infos": "no"}, "infos must be True or False"),
        ({"env": VectorEnv}, "must be a fehu_py Env"),
    ],
)
def test_bad_arguments_are_refused(arguments, match, tmp_path):
    with pytest.raises(fh.FehuError, match=match):
        Recorder(**{"env": Scripted(SCRIPT), "folder": tmp_path / "run", **arguments})
    assert not os.listdir(tmp_path)


def test_a_relative_folder_stays_where_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Recorder(Scripted(SCRIPT), "a/b") as env:
        monkeypatch.chdir(tmp_path / "a")
        play(env, SCRIPT)
    assert len(load("b")) == 1


def test_a_refused_action_leaves_no_trace(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, 2)
        with pytest.raises(fh.ElementError):
            env.step([99, 0])
        env.step(SCRIPT.member(1, 3))
    [episode] = load(tmp_path)
    SCRIPT.check(episode)
    assert episode.terminated


def test_an_info_that_cannot_be_stored_cuts_the_episode_and_names_a_way_out(tmp_path):
    infos = [{}, {"fine": 1}, {"sim": [threading.Lock()]}, {}]
    with Recorder(Reporter(infos), tmp_path) as env:
        with pytest.raises(fh.ElementError, match=r"info\.sim\[0\]: .*lock.*infos=False"):
            list(collect(env, lambda _: 0, episodes=1))
        with pytest.raises(fh.StateError, match=r"call reset\(\)"):
            env.step(0)
    with Recorder(Reporter(infos), tmp_path, infos=False) as env:
        list(collect(env, lambda _: 0, episodes=1))
    assert [episode.infos for episode in load(tmp_path)] == [infos[:2], [{}] * 4]


def test_a_vector_names_the_row_of_such_an_info_and_keeps_the_steps_before(tmp_path):
    good, bad = [{}, {"a": 1}, {"a": 2}, {}], [{}, {}, {"a": object()}, {}]
    envs = VectorEnv([functools.partial(Reporter, infos) for infos in (good, bad)])
    with VectorRecorder(envs, tmp_path) as recorder:
        recorder.reset()
        recorder.step([0, 0])
        with pytest.raises(fh.ElementError, match=r"\[1\]\.info\.a"):
            recorder.step([0, 0])
        recorder.reset()
    assert [episode.infos for episode in load(tmp_path)] == [good[:2], bad[:2]]


def test_options_that_would_not_come_back_are_refused_before_the_reset(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        with pytest.raises(fh.ArgumentError, match=r"options\.task: .* would not come back"):
            env.reset(options={"task": SCRIPT})
        play(env, SCRIPT, options={"task": (1, np.int8(2))})
    assert repr(load(tmp_path)[0].options) == "{'task': (1, np.int8(2))}"


@pytest.mark.parametrize("error", [KeyboardInterrupt, fh.ElementError])
def test_ctrl_c_or_a_refused_reward_leaves_no_gap(error, tmp_path):
    class Spoiled(fh.Wrapper):
        def _step(self, action):
            step = self.env.step(action)
            if step.info["t"] == 2 and error is KeyboardInterrupt:
                raise KeyboardInterrupt
            return fh.Step(step.observation, np.nan) if step.info["t"] == 2 else step

    with Recorder(Spoiled(Scripted(SCRIPT)), tmp_path) as env:
        with pytest.raises(error):
            play(env, SCRIPT)
        with pytest.raises(fh.StateError):
            env.step(SCRIPT.member(1, 3))
    assert [len(episode) for episode in load(tmp_path)] == [1]


def test_an_environment_that_replaces_its_space_cannot_spoil_the_files(tmp_path):
    script = Script(fh.Box(0, 1, (2,)), [np.zeros(2, np.float32)] * 2 + [np.full(2, 5, np.float32)])
    with Recorder(inner := Scripted(script), tmp_path) as env:
        inner.observation_space = fh.Box(0, 9, (2,))
        with pytest.raises(fh.ObservationError):
            list(collect(env, lambda observation: observation, episodes=1))
    assert [len(episode) for episode in load(tmp_path)] == [1]


@pytest.mark.parametrize("autoreset", ["same_step", "next_step", "disabled"])
def test_batches_on_a_device_are_recorded_as_numpy_would_be(autoreset, tmp_path):
    device = strict.Device("device1")
    for name in ("host", "device"):
        envs = VectorEnv([Walker] * 2, autoreset=autoreset)
        if name == "device":
            envs = ConvertArrays(envs, strict, device)
        with VectorRecorder(envs, tmp_path / name) as recorder:
            recorder.reset(seed=0)
            for _ in range(5):
                actions = envs.xp.asarray([[1.0], [0.5]], dtype=envs.xp.float32, device=envs.device)
                step = recorder.step(actions)
                if autoreset == "disabled":
                    recorder.reset(mask=step.terminated | step.truncated)
    assert len(load(tmp_path / "host")) > 2
    assert list(load(tmp_path / "device")) == list(load(tmp_path / "host"))


class Overshooting(fh.Env):
    def __init__(self, out_of_bounds):
        space = fh.Dict(x=fh.Float(0, 1), seen=fh.Optional(fh.Box(0, 1, (1,))))
        super().__init__(
            observation_space=space, action_space=fh.Bool(), out_of_bounds=out_of_bounds
        )

    def _reset(self, seed, options):
        return {"x": 0.0, "seen": None}, {}

    def _step(self, action):
        return fh.Step({"x": 2.0, "seen": np.array([3], np.float32)}, terminated=True)


@pytest.mark.filterwarnings("ignore::fehu_py.BoundsWarning")
def test_each_file_carries_its_bounds_setting(tmp_path):
    for setting in ("clip", "warn"):
        with Recorder(Overshooting(setting), tmp_path) as env:
            list(collect(env, lambda _: True, episodes=1))
        assert load(tmp_path).out_of_bounds == setting
    with VectorRecorder(VectorEnv([functools.partial(Overshooting, "warn")]), tmp_path) as envs:
        envs.reset()
        envs.step([True])
    wider = fh.Dict(x=fh.Float(-1, 1), seen=fh.Optional(fh.Box(0, 1, (1,))))
    for episodes in (load(tmp_path), load(tmp_path, observation_space=wider)):
        last = [step.observation for episode in episodes for _, step in episode.steps()]
        assert [(x["x"], x["seen"][0]) for x in last] == [(1, 1), (2, 3), (2, 3)]


def recorded_row(folder, row):
    writer.BYTES_A_JOURNAL = 2000
    return Recorder(Scripted(SCRIPT, row), folder)


@pytest.mark.slow
def test_processes_share_a_folder_while_it_is_read(tmp_path):
    factories = [functools.partial(recorded_row, tmp_path, row) for row in range(3)]
    counts, is_done = [], threading.Event()

    def watch():
        while not is_done.wait(0.002):
            counts.append(len(load(tmp_path)))

    with VectorEnv(factories, workers=2) as envs:
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            played = play_vector(envs, SCRIPT, 200)
        finally:
            is_done.set()
            watcher.join()
    episodes = list(load(tmp_path))
    assert [episode.number for episode in episodes] == list(range(len(played)))
    assert sorted((SCRIPT.check(e), len(e)) for e in episodes) == sorted(played)
    assert counts == sorted(counts)
    assert 0 < counts[-1] <= len(played)


def test_loaded_episodes_outlive_the_journal_that_they_were_in(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, seed=1)
        early = load(tmp_path)
        with pytest.raises(fh.StateError, match="close the recorder"):
            pickle.dumps(early)
        play(env, SCRIPT, seed=2)
    assert [(episode.seed, episode.number) for episode in early] == [(1, None)]


def test_a_copy_goes_on_with_a_journal_of_its_own(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, seed=1)
        play(env, SCRIPT, 2, seed=2)
        for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
            with twin:
                twin.step(SCRIPT.member(1, 3))
    episodes = load(tmp_path)
    assert [SCRIPT.check(episode) for episode in episodes] == [0] * 4
    assert [(e.seed, len(e)) for e in episodes] == [(2, 3), (2, 3), (1, 3), (2, 2)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("child_records", [False, True])
def test_a_forked_child_leaves_its_parents_episodes_alone(child_records, tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, seed=1)
        play(env, SCRIPT, 2, seed=2)
        if (child := os.fork()) == 0:
            status = 1
            try:
                if child_records:
                    with pytest.raises(fh.StateError, match="forked"):
                        env.step(SCRIPT.member(1, 3))
                    play(env, SCRIPT, seed=3)
                env.close()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        env.step(SCRIPT.member(1, 3))
    expected = [(3, 3)] * child_records + [(1, 3), (2, 3)]
    assert [(episode.seed, len(episode)) for episode in load(tmp_path)] == expected


def test_a_url_is_refused_and_not_made_as_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fh.ArgumentError, match="local path"):
        record("s3://bucket/run", 0)
    assert not os.listdir()


def test_each_recorder_points_to_the_other(tmp_path):
    with pytest.raises(fh.ArgumentTypeError, match="use VectorRecorder"):
        Recorder(VectorEnv([functools.partial(Scripted, SCRIPT)]), tmp_path)
    with pytest.raises(fh.ArgumentTypeError, match="use Recorder"):
        VectorRecorder(Scripted(SCRIPT), tmp_path)


def test_recording_goes_on_after_the_folder_was_moved_or_removed(tmp_path):
    folder, moved = tmp_path / "run", tmp_path / "moved"
    with Recorder(Scripted(SCRIPT), folder) as env:
        play(env, SCRIPT, seed=0)
        folder.rename(moved)
        play(env, SCRIPT, seed=1)
        assert [[episode.seed for episode in load(x)] for x in (moved, folder)] == [[0], [1]]
        shutil.rmtree(folder)
        play(env, SCRIPT, seed=2)
        assert [episode.seed for episode in load(folder)] == [2]
        shutil.rmtree(folder)
    assert not folder.exists()


def test_episodes_of_a_folder_that_was_recorded_anew_ask_to_be_loaded_again(tmp_path):
    record(tmp_path, 0)
    stale = load(tmp_path)
    shutil.rmtree(tmp_path)
    with pytest.raises(EpisodeFileError, match="load the folder again"):
        stale[0]
    record(tmp_path, 10**30)
    with pytest.raises(EpisodeFileError, match="load the folder again"):
        stale[0]


def test_gymnasiums_statistics_are_stored_with_the_episode_that_they_tell_of(tmp_path):
    make = functools.partial(gymnasium.make, "CartPole-v1", max_episode_steps=2)
    carts = gymnasium.vector.SyncVectorEnv([make], autoreset_mode="SameStep")
    counted = from_gymnasium(gymnasium.wrappers.vector.RecordEpisodeStatistics(carts))
    with VectorRecorder(counted, tmp_path) as envs:
        envs.reset(seed=0)
        for _ in range(3):
            envs.step([0])
    keys = [[list(info) for info in episode.infos] for episode in load(tmp_path)]
    assert keys == [[[], [], ["episode"]], [[], []]]


@pytest.mark.slow
def test_a_program_that_never_closes_its_recorders_leaves_only_parquet(tmp_path):
    source = """
        from fehu_py.episodes import Recorder
        from tests.episodes.scripts import Scripted, counting, play

        play(Recorder(Scripted(counting()), "dropped"), counting())
        env = Recorder(Scripted(counting()), "kept")
        play(env, counting())
        play(env, counting(), 1)
    """
    with leaks.script(tmp_path, source) as process:
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0 and "atexit" not in errors
    for name, expected in {"dropped": [(0, 3)], "kept": [(0, 3), (1, 1)]}.items():
        assert [(episode.number, len(episode)) for episode in load(tmp_path / name)] == expected
