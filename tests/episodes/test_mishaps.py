"""Interrupts, errors and copied folders leave a recording right."""

import contextlib
import enum
import functools
import itertools
import pickle
import queue
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fehu_py as fh
from examples.tic_tac_toe import against_random
from fehu_py.episodes import (
    EpisodeFileError,
    Recorder,
    VectorRecorder,
    buffer,
    collect,
    load,
    parquet,
    writer,
)
from fehu_py.remote import RemoteEnvError, connect, serve
from fehu_py.vector import VectorEnv
from fehu_py.vector.wrappers import RecordEpisodeStatistics
from fehu_py.wrappers import MapReward
from tests import leaks
from tests.effort import scaled
from tests.episodes.scripts import Reporter, Script, Scripted, counting, play
from tests.episodes.test_crashes import ROOT
from tests.episodes.test_recording import SCRIPT, record

LONG = counting(9)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(buffer, "_MOST_STEPS_A_CHUNK", 2)
    monkeypatch.setattr(buffer, "_BYTES_AN_EPISODE_IN_MEMORY", 0)


@pytest.mark.slow
def test_real_interrupts_leave_true_starts_of_what_was_played():
    command = [sys.executable, "-m", "tests.episodes.interrupts", str(scaled(24))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_an_interrupted_fold_lets_other_threads_fold():
    program = "from tests.episodes.interrupts import interrupt_folds; interrupt_folds()"
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_a_step_starts_no_thread_where_an_interrupt_could_split_that(tmp_path, monkeypatch):
    starters, start = queue.SimpleQueue(), threading.Thread.start

    def noting_the_caller(thread):
        starters.put(threading.get_ident())
        start(thread)

    monkeypatch.setattr(writer, "BYTES_A_JOURNAL", 1)
    monkeypatch.setattr(threading.Thread, "start", noting_the_caller)
    with Recorder(Scripted(LONG), tmp_path) as env:
        play(env, LONG)
        assert starters.get(timeout=10) != threading.get_ident()


@pytest.mark.slow
def test_an_interrupt_at_any_line_of_the_buffer_loses_no_step(small_chunks, tmp_path):
    script, seen = counting(5), set()

    def interrupt_at_a_new_line(frame, event, argument):
        if frame.f_code.co_filename != buffer.__file__:
            return None
        if event == "line" and (place := (frame.f_lineno, len(returned))) not in seen:
            seen.add(place)
            raise KeyboardInterrupt
        return interrupt_at_a_new_line

    for attempt in itertools.count():
        env, returned, before = Recorder(Scripted(script), tmp_path / str(attempt)), [], len(seen)
        play(env, script, 3, seed=0)
        play(env, script, 3, seed=1)
        sys.settrace(interrupt_at_a_new_line)
        try:
            returned.append(env.step(script.member(1, 4)))
            returned.append(env.step(script.member(1, 5)))
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        env.close()
        first, second = load(tmp_path / str(attempt))
        assert script.check(first) == script.check(second) == 0
        assert len(first) == 3 and len(second) >= 3 + len(returned)
        if len(seen) == before:
            break
    assert attempt > 50


def test_a_second_close_finishes_the_work(tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    env = Recorder(Scripted(SCRIPT), tmp_path)
    play(env, SCRIPT, 2)
    for module, name in [(buffer, "chunk_record"), (writer, "write_parquet")]:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(module, name, interrupted)
            env.close()
    env.close()
    assert [(episode.number, len(episode)) for episode in load(tmp_path)] == [(0, 2)]


def test_steps_go_on_while_a_journal_is_folded(tmp_path, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()

    def held_up(*arguments):
        has_begun.set()
        assert may_end.wait(60)
        parquet.write_parquet(*arguments)

    monkeypatch.setattr(writer, "BYTES_A_JOURNAL", 1)
    monkeypatch.setattr(writer, "write_parquet", held_up)
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        for seed in range(3):
            play(env, SCRIPT, seed=seed)
            assert has_begun.wait(60)
        assert len(load(tmp_path)) == 3 and not list(tmp_path.glob("*.parquet"))
        may_end.set()
    assert [(episode.number, episode.seed) for episode in load(tmp_path)] == [
        (n, n) for n in range(3)
    ]


def test_a_wrapper_that_raises_after_the_inner_step_cuts_the_episode_off(tmp_path):
    with Recorder(MapReward(Scripted(LONG), lambda r: r + 0 / (3 - r * 1024)), tmp_path) as env:
        with pytest.raises(ZeroDivisionError):
            play(env, LONG)
        with pytest.raises(fh.StateError, match=r"call reset\(\)"):
            env.step(LONG.member(1, 4))
        play(env, LONG, 1)
    assert [(LONG.check(episode), len(episode)) for episode in load(tmp_path)] == [(0, 2), (0, 1)]


def test_a_recording_goes_on_after_an_illegal_action(tmp_path):
    with Recorder(against_random(), tmp_path) as env:
        env.reset(seed=0)
        free = int(env.step(4).observation.action_mask.argmax())
        with pytest.raises(fh.IllegalAction):
            env.step(4)
        env.step(free)
    assert load(tmp_path)[0].actions.tolist() == [4, free]


class Tally(fh.Env):
    """Adds up its actions, which go from 0 to 3."""

    def __init__(self, action_space=None):
        super().__init__(observation_space=fh.Int(0, 99), action_space=action_space or fh.Int(0, 3))

    def _reset(self, seed, options):
        self.total = 0
        return 0, {}

    def _step(self, action):
        self.total += action
        return fh.Step(self.total)


class Small(fh.Derived):
    """Leaves out what is over 3, which its spec does not show."""

    def __init__(self):
        super().__init__(fh.Int(0, 9), partial=True)

    def _to_base(self, x):
        if x > 3:
            raise ValueError("too large")
        return x

    def _from_base(self, b):
        return self._to_base(b)


class OneAndThenTheRest(fh.Wrapper):
    def _step(self, action):
        self.env.step(1)
        return self.env.step(action - 1)


class OwnsATally(Tally):
    def _step(self, action):
        step = super()._step(action)
        tried_elsewhere(action)
        return step


def tried_elsewhere(action):
    other = Tally()
    other.reset()
    return other.step(action).observation


def widened(env):
    return fh.wrappers.MapAction(env, fh.Int(0, 9), int)


def record_around_a_refusal(inner, folder, error_type=fh.ElementError):
    """Play 2, a 9 that is refused, and 3. Return the observations that were stored."""
    with Recorder(inner, folder) as env:
        env.reset()
        env.step(2)
        with pytest.raises(error_type):
            env.step(9)
        with contextlib.suppress(fh.StateError):
            env.step(3)
    return load(folder)[0].observations.tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: widened(Tally()),
        lambda: fh.wrappers.TimeLimit(fh.Wrapper(widened(fh.wrappers.ClipReward(Tally()))), 9),
        lambda: fh.Wrapper(Tally(), action_space=fh.Int(0, 9)),
    ],
)
def test_a_recording_goes_on_after_an_inner_guard_refuses_the_action(make, tmp_path):
    assert record_around_a_refusal(make(), tmp_path) == [0, 2, 5]


@pytest.mark.parametrize(
    "make",
    [
        lambda: OneAndThenTheRest(Tally(), action_space=fh.Int(0, 9)),
        lambda: fh.wrappers.ClipReward(OneAndThenTheRest(widened(Tally()))),
        lambda: OwnsATally(fh.Int(0, 9)),
        lambda: fh.wrappers.ClipReward(
            fh.wrappers.MapObservation(
                fh.wrappers.ClipReward(Tally(fh.Int(0, 9))), fh.Int(0, 99), tried_elsewhere
            )
        ),
        lambda: fh.wrappers.ClipReward(OwnsATally(fh.Int(0, 9))),
    ],
)
def test_a_refusal_after_something_has_changed_cuts_the_episode_off(make, tmp_path):
    assert record_around_a_refusal(make(), tmp_path) == [0, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "error_type", "stored"),
    [
        (lambda: Tally(Small()), fh.ElementError, [0, 2, 5]),
        (lambda: widened(Tally()), fh.ElementError, [0, 2, 5]),
        (lambda: OneAndThenTheRest(widened(Tally())), RemoteEnvError, [0, 2]),
    ],
)
def test_a_servers_refusal_keeps_the_episode_if_nothing_stepped(make, error_type, stored, tmp_path):
    with serve(make) as server:
        assert record_around_a_refusal(connect(server.url), tmp_path, error_type) == stored


def test_a_folder_that_is_copied_twice_holds_each_episode_once(tmp_path):
    run, copy, early = tmp_path / "run", tmp_path / "copy", tmp_path / "early"
    with Recorder(Scripted(SCRIPT), run) as env:
        for seed in range(4):
            play(env, SCRIPT, seed=seed)
            if seed == 1:
                shutil.copytree(run, copy)
                record(shutil.copytree(run, early))
        shutil.copytree(run, early, dirs_exist_ok=True)
    shutil.copytree(run, copy, dirs_exist_ok=True)
    assert len(load(copy)) == 4
    record(copy, 4)
    assert [episode.seed for episode in load(copy)] == [0, 1, 2, 3, 4]
    assert [path.name for path in copy.glob(".*")] == [".lock"]
    with pytest.raises(EpisodeFileError, match=r"000001\.parquet repeats episodes of .*move it"):
        load(early)
    next(early.glob("*.parquet")).unlink()
    assert len(load(early)) == 4


def test_a_long_episode_outlives_its_folder_and_can_be_pickled(small_chunks, tmp_path):
    with Recorder(Scripted(LONG), folder := tmp_path / "run") as env:
        env.reset()
        for t in range(1, 10):
            if t == 8:
                twin = pickle.loads(pickle.dumps(env))
            shutil.rmtree(folder, ignore_errors=True)
            env.step(LONG.member(1, t))
    with twin:
        twin.step(LONG.member(1, 8))
    assert [(LONG.check(episode), len(episode)) for episode in load(folder)] == [(0, 9), (0, 8)]


def test_a_new_file_of_the_same_size_is_not_taken_for_the_loaded_one(tmp_path):
    record(tmp_path, 1)
    stale, sizes = load(tmp_path), [path.stat().st_size for path in tmp_path.glob("*.parquet")]
    shutil.rmtree(tmp_path)
    record(tmp_path, 2)
    assert sizes == [path.stat().st_size for path in tmp_path.glob("*.parquet")]
    with pytest.raises(EpisodeFileError, match="load the folder again"):
        stale[0]


def run_script(folder, source):
    with leaks.script(folder, source) as process:
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors


@pytest.mark.slow
def test_a_child_of_a_process_pool_folds_what_it_left_open(tmp_path):
    source = """
        import multiprocessing
        from fehu_py.episodes import Recorder
        from tests.episodes.scripts import Scripted, counting, play

        def work(seed):
            play(Recorder(Scripted(counting()), "run"), counting(), seed=seed)

        pool = multiprocessing.get_context("fork").Pool(1)
        pool.map(work, range(5))
        pool.close()
        pool.join()
    """
    run_script(tmp_path, source)
    assert [episode.number for episode in load(tmp_path / "run")] == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_without_fcntl_and_pread_a_journal_loads_and_a_recorder_refuses(tmp_path):
    source = """
        import os, sys
        sys.modules["fcntl"] = None
        del os.pread
        import fehu_py as fh
        from fehu_py.episodes import Recorder, load
        from tests.episodes import golden

        assert len(list(load(golden.FOLDER))) == 3
        try:
            Recorder(golden.Robot(), "run")
        except fh.FehuError as error:
            assert "record on Linux" in str(error)
    """
    run_script(tmp_path, source)
    assert not (tmp_path / "run").exists()


def test_missing_frames_do_not_fill_the_memory(tmp_path):
    frame = np.ones((240, 320, 3), np.uint8)
    script = Script(
        fh.Optional(fh.Box(0, 255, frame.shape, np.uint8)), [frame] + [None] * 300, (300,)
    )
    with Recorder(Scripted(script), tmp_path) as env:
        play(env, script)
    file = pq.ParquetFile(next(tmp_path.glob("*.parquet")))
    assert max(file.read_row_group(i).nbytes for i in range(file.num_row_groups)) < 20 * 2**20
    assert script.check(load(tmp_path)[0]) == 0


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    record(tmp_path, 0)
    monkeypatch.setattr(pq.ParquetFile, "read_row_group", lambda *a, **k: pa.allocate_buffer(2**60))
    with pytest.raises(MemoryError):
        load(tmp_path)[0]


def test_pandas_and_the_manuals_query_read_the_columns_as_they_are(tmp_path):
    folder = tmp_path / "reward=0.5"
    with Recorder(Reporter([{}] * 3), folder) as env:
        list(collect(env, lambda _: 0, episodes=1))
    (folder / "._episodes-000000000-000000000.parquet").write_text("macOS")
    steps = pd.read_parquet(folder).dropna(subset="reward")
    assert (~steps.terminated).tolist() == [True, False] and steps.action.dtype == "Int64"
    files = f"read_parquet('{folder}/episodes-*.parquet', hive_partitioning = false)"
    assert duckdb.sql(f"select sum(reward) from {files}").fetchall() == [(2.0,)]


@pytest.mark.parametrize(
    ("space", "match"),
    [
        (
            fh.Dict(a=fh.Sequence(fh.Dict(v=fh.Bool(), V=fh.Bool()))),
            r"observation\.a: .*'v' and 'V'",
        ),
        (fh.OneOf(fh.Bool(), fh.Int(), labels=["Label", "b"]), "rename 'Label'"),
    ],
)
def test_a_new_folder_refuses_names_that_differ_only_by_case(space, match, tmp_path):
    with pytest.raises(fh.UnsupportedSpaceError, match=match):
        Recorder(Scripted(Script(space, [])), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_info_that_looks_like_statistics_is_kept_after_an_automatic_reset(tmp_path):
    first = {"wheels": {"r": 1, "l": 2, "t": 3}}
    envs = RecordEpisodeStatistics(VectorEnv([functools.partial(Reporter, [first, {}])]))
    with VectorRecorder(envs, tmp_path) as recorder:
        recorder.reset()
        recorder.step([0])
        recorder.step([0])
    assert [episode.infos[0] for episode in load(tmp_path)] == [first, first]


def test_an_enum_member_is_stored_as_its_name_and_still_finds_its_entry(tmp_path):
    key, level = enum.StrEnum("Key", "LEVEL").LEVEL, enum.IntEnum("Level", "HARD").HARD
    with Recorder(Reporter([{}, {key: level}]), tmp_path) as env:
        list(collect(env, lambda _: 0, episodes=1))
    assert load(tmp_path)[0].infos[1][key] == "HARD"


def test_a_class_that_would_change_what_was_stored_is_refused(tmp_path):
    @dataclass
    class Clamped:
        x: float

        def __post_init__(self):
            self.x = min(self.x, 1.0)

    with Recorder(Scripted(script := Script(fh.Dict(x=fh.Float()), [{"x": 5.0}])), tmp_path) as env:
        play(env, script)
    with pytest.raises(fh.ElementError, match=r"observation\[0\].*without the spaces"):
        load(tmp_path, observation_space=fh.space_of(Clamped))[0]
    assert load(tmp_path)[0].first_observation == {"x": 5.0}


def test_a_journal_whose_header_found_no_room_is_removed(tmp_path, monkeypatch):
    def no_room(*arguments):
        raise OSError("no space left on device")

    # The error is kept, and with it the frames that hold the file.
    with monkeypatch.context() as patch, pytest.raises(OSError) as kept:
        patch.setattr(writer.os, "pwrite", no_room)
        Recorder(Scripted(SCRIPT), tmp_path)
    Recorder(Scripted(SCRIPT), tmp_path).close()
    assert [path.name for path in tmp_path.iterdir()] == [".lock"], kept
