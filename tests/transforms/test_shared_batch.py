import gc
import multiprocessing
import os
import pickle
import shutil
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing.strategies import elements, specs
from fehu_py.transforms import SharedBatch, batch_space, concatenate, shared_batch
from tests.leaks import comes_true, linux_only, members, script, segments
from tests.sample_spaces import SPACES, Even, same_element

BOUNDED = {name: space for name, space in SPACES.items() if space.is_np_flattenable}


@pytest.mark.parametrize("space", BOUNDED.values(), ids=list(BOUNDED))
def test_a_read_gives_the_batch_of_the_last_writes_and_never_changes(space):
    rng = np.random.default_rng(0)
    with SharedBatch(space, 3) as shared:
        assert len(shared) == 3
        rounds = []
        for _ in range(4):
            rows = [space.sample(rng=rng) for _ in range(3)]
            for i, row in enumerate(rows):
                shared.write(i, row)
            rounds.append((shared.read(), rows))
    for batch, rows in rounds:
        assert same_element(batch, concatenate(space, rows))


@given(specs().map(fh.from_spec).filter(lambda space: space.is_np_flattenable), st.data())
def test_any_bounded_space_round_trips(space, data):
    rows = [data.draw(elements(space)) for _ in range(2)]
    with SharedBatch(space, 2) as shared:
        shared.write(1, rows[1])
        shared.write(0, rows[0])
        assert same_element(shared.read(), concatenate(space, rows))


def test_slots_that_were_never_written_can_be_read():
    space = fh.Tuple(fh.Box(0, 1, (2,)), fh.Text(3, min_length=1), SPACES["sequence_bounded"])
    with SharedBatch(space, 2) as shared:
        assert shared.read() in batch_space(space, 2)
    with SharedBatch(space, 0) as empty:
        assert same_element(empty.read(), concatenate(space, []))


@pytest.mark.parametrize(
    ("key", "bad", "path"),
    [
        ("pixel", [300], ("pixel", 0)),
        ("pixel", np.array([300]), ("pixel", 0)),
        ("pos", 0.5, ("pos",)),
        ("pos", np.zeros(1, np.float32), ("pos",)),
        ("pos", np.full(3, 0.1), ("pos",)),
        ("pos", [0, 0, 2], ("pos", 2)),
        ("name", "too long", ("name",)),
        ("even", 3, ("even",)),
    ],
)
def test_a_refused_write_leaves_the_slot_unchanged(key, bad, path):
    space = fh.Dict(
        pixel=fh.Box(0, 255, (1,), np.uint8), pos=fh.Box(0, 1, (3,)), name=fh.Text(3), even=Even()
    )
    with SharedBatch(space, 1) as shared:
        shared.write(0, {"pixel": [7], "pos": [1, 1, 1], "name": "old", "even": 2})
        before = shared.read()
        with pytest.raises(fh.ElementError) as caught:
            shared.write(0, {"pixel": [9], "pos": [0, 0, 0], "name": "new", "even": 4, key: bad})
        assert caught.value.path == path
        assert same_element(shared.read(), before)


@pytest.mark.parametrize("i", [-1, 2, 1.0, True, slice(1)])
def test_a_slot_that_does_not_exist_is_refused(i):
    with SharedBatch(fh.Discrete(3), 2) as shared, pytest.raises(fh.FehuError, match="i must"):
        shared.write(i, 1)


@pytest.mark.parametrize(
    ("space", "path"),
    [
        (SPACES["graph"], ()),
        (fh.Dict(a=fh.Text(), b=fh.Tuple(fh.Discrete(2), SPACES["sequence"])), ("b", 1)),
        (fh.Dict(a=fh.OneOf(fh.Text(), fh.Dict(g=SPACES["graph"]))), ("a", 1, "g")),
    ],
)
def test_a_kind_of_unbounded_size_is_refused_with_its_path(space, path):
    with pytest.raises(fh.UnsupportedSpaceError, match="no fixed size") as caught:
        SharedBatch(space, 2)
    assert caught.value.path == path


@linux_only
def test_more_than_the_system_has_is_refused_before_any_write():
    gigabytes = shutil.disk_usage("/dev/shm").total // 2**30 + 1
    before = segments()
    for n in (gigabytes, 2**31):
        with pytest.raises(fh.ArgumentError, match="bytes of shared memory"):
            SharedBatch(fh.Box(0, 255, (2**30,), np.uint8), n)
    assert segments() == before


def test_a_closed_batch_says_so():
    shared = SharedBatch(fh.Discrete(3), 2)
    pickled = pickle.dumps(shared)
    shared.close()
    shared.close()
    for call in (shared.read, lambda: shared.write(0, 0), lambda: pickle.dumps(shared)):
        with pytest.raises(fh.StateError, match="is closed"):
            call()
    with pytest.raises(fh.StateError, match="is gone"):
        pickle.loads(pickled)


def test_closing_a_copy_leaves_the_original():
    with SharedBatch(fh.Discrete(3), 1) as shared:
        for number in (1, 2):
            with pickle.loads(pickle.dumps(shared)) as copy:
                copy.write(0, number)
            assert shared.read().tolist() == [number]


@pytest.mark.slow
def test_a_spawned_process_writes_and_its_parent_reads():
    space = fh.Dict(BOUNDED)
    rows = [space.sample(rng=np.random.default_rng(seed)) for seed in (0, 1)]
    with SharedBatch(space, 2) as shared:
        child = multiprocessing.get_context("spawn").Process(target=shared.write, args=(1, rows[1]))
        child.start()
        shared.write(0, rows[0])
        child.join()
        assert same_element(shared.read(), concatenate(space, rows))


@linux_only
def test_garbage_collection_removes_the_memory():
    before = segments()
    shared = SharedBatch(fh.Discrete(3), 2)
    (segment,) = segments() - before
    assert segment.exists()
    del shared
    gc.collect()
    assert not segment.exists()


PROGRAM = """
    import multiprocessing, os, pickle, signal, subprocess, sys
    import fehu_py as fh
    from fehu_py import SharedBatch

    def write(shared, is_killed):
        shared.write(0, 2)
        if is_killed:
            os.kill(os.getpid(), signal.SIGKILL)

    def in_child(method, is_killed=False):
        child = multiprocessing.get_context(method).Process(target=write, args=(shared, is_killed))
        child.start()
        child.join()

    def in_stranger():
        code = "import pickle, sys; pickle.load(sys.stdin.buffer).write(0, 2)"
        subprocess.run([sys.executable, "-c", code], input=pickle.dumps(shared), check=True)

    if __name__ == "__main__":
        shared = SharedBatch(fh.Discrete(3), 1)
        print(flush=True)
        input()
        {writing}
        print(pickle.loads(pickle.dumps(shared)).read())
        {ending}
"""


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("writing", "ending", "last_words"),
    [
        ("in_child('spawn')", "shared.close()", ""),
        ("in_child('spawn', is_killed=True)", "pass", ""),
        ("in_child('fork')", "sys.exit('failed')", "failed\n"),
        ("in_stranger()", "sys.tracebacklimit = 0; raise KeyError(1)", "KeyError: 1\n"),
    ],
)
def test_no_segment_is_left_and_no_warning_is_printed(tmp_path, writing, ending, last_words):
    with script(tmp_path, PROGRAM.format(writing=writing, ending=ending)) as process:
        process.stdout.readline()
        (segment,) = segments(process.pid)
        assert segment.exists()
        assert process.communicate("\n", timeout=60) == ("[2]\n", last_words)
        assert comes_true(lambda: not members(process.pid))
    assert not segment.exists()


@pytest.mark.slow
@linux_only
def test_no_segment_outlives_a_killed_maker(tmp_path):
    with script(tmp_path, PROGRAM.format(writing="pass", ending="pass")) as process:
        process.stdout.readline()
        (segment,) = segments(process.pid)
        os.kill(process.pid, signal.SIGKILL)
        assert comes_true(lambda: not segment.exists())


def test_the_part_with_no_bound_is_named():
    space = fh.Dict(a=fh.Sequence(fh.Sequence(fh.Discrete(2)), max_length=2))
    with pytest.raises(fh.UnsupportedSpaceError, match=r"^a\.base: this Sequence"):
        fh.SharedBatch(space, 1)


def test_a_slot_that_was_never_written_holds_a_member():
    space = fh.Dict(gear=fh.Discrete(3, start=1), depth=fh.Box([-9, 0], [-2, 5]), n=fh.Int(4, 9))
    with SharedBatch(space, 2) as shared:
        assert shared.read() in batch_space(space, 2)
        assert shared.read()["depth"].tolist() == [[-2, 0]] * 2


@pytest.mark.parametrize(("setting", "arrives"), [("warn", 1.5), ("clip", 1.0)])
def test_the_setting_for_bounds_travels_with_a_copy(setting, arrives):
    space = fh.Dict(x=fh.Box(0, 1, (1,)), y=fh.Optional(fh.Float(0, 1)), gear=fh.Discrete(2))
    with (
        SharedBatch(space, 1, out_of_bounds=setting) as shared,
        pickle.loads(pickle.dumps(shared)) as writer,
    ):
        writer.write(0, {"x": [1.5], "y": 1.5, "gear": 1})
        for fault in ({"gear": 2}, {"y": np.nan}, {"x": [np.nan]}, {"x": np.float64([1.5])}):
            with pytest.raises(fh.ElementError):
                writer.write(0, {"x": [7.0], "y": 0.0, "gear": 0} | fault)
        assert (shared.read()["x"].item(), shared.read()["y"]) == (arrives, (arrives,))
    with pytest.raises(fh.ArgumentError, match="out_of_bounds must be"):
        SharedBatch(space, 1, out_of_bounds="ignore")


def write_even_rows(shared, stop):
    count = 0
    while not stop.wait(0.001):
        count += 1
        shared.write(0, dict.fromkeys("ab", np.full(10**5, count)))


@pytest.mark.slow
def test_a_read_never_gives_half_of_a_write():
    context, leaf = multiprocessing.get_context("spawn"), fh.Box(0, 10**9, (10**5,), np.int64)
    with SharedBatch(fh.Dict(a=leaf, b=leaf), 1) as shared:
        stop = context.Event()
        writer = context.Process(target=write_even_rows, args=(shared, stop))
        writer.start()
        try:
            assert comes_true(lambda: shared.read()["a"].any())
            for _ in range(300):
                row = np.concatenate(list(shared.read().values()))
                assert row.min() == row.max()
        finally:
            stop.set()
            writer.join()


def test_a_write_that_was_cut_short_is_not_read_until_it_is_repeated(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(shared_batch, "_SECONDS_TO_WAIT_FOR_WRITERS", 0.01)
    with SharedBatch(fh.Tuple(fh.Discrete(3), fh.Text(3)), 1) as shared:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(shared_batch._MessageRegion, "slot_data", interrupt)
            shared.write(0, (2, "new"))
        with pytest.raises(fh.StateError, match="write again"):
            shared.read()
        shared.write(0, (2, "new"))
        assert shared.read()[1] == ("new",)
