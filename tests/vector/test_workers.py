import copy
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import weakref
from functools import partial

import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import EnvError, VectorEnv, WorkerError, WorkerTimeoutError
from fehu_py.vector.pool import processes
from tests.leaks import comes_true
from tests.sample_spaces import SPACES, same_element
from tests.vector.envs import Counter, Faulty, Sampler, Scripted, SlowToClose
from tests.vector.making import maker
from tests.vector.pool_conformance import (
    EVERY_KIND,
    PoolConformance,
    assert_follows_the_definition,
    assert_has_failed,
)

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name != "posix", reason="it sends signals or forks")


@pytest.fixture
def make():
    yield from maker(VectorEnv, workers=2)
    assert multiprocessing.active_children() == []


class TestConformance(PoolConformance):
    starts_slowly = True


@pytest.mark.parametrize(
    ("workers", "space"), [(1, SPACES["graph"]), (3, EVERY_KIND), (2, SPACES["box"])]
)
def test_the_trajectory_is_the_same_for_any_number_of_workers(make, workers, space):
    assert_follows_the_definition(partial(make, workers=workers), space, "same_step")


def test_no_worker_is_left_without_an_environment(make):
    assert len({os.getpid(), *make([Counter] * 2, workers=64).call("pid")}) == 3
    assert len(multiprocessing.active_children()) == 2


def test_messages_far_larger_than_a_sockets_buffer_cross_both_ways(make):
    # The generous `max_length` must not claim terabytes of shared memory.
    space = fh.Sequence(fh.Box(0, 1, (1000,)), max_length=2**30, stack=True)

    class Echo(Sampler):
        def _reset(self, seed, options):
            return np.zeros((0, 1000)), {}

        def _step(self, action):
            return fh.Step(action)

    envs = make([partial(Echo, space)] * 2)
    envs.reset()
    actions = tuple(np.random.default_rng(0).random((2, 1500, 1000), np.float32))
    assert same_element(envs.step(actions)[0], actions)


def test_a_class_that_travels_by_value_comes_back_as_itself_and_untouched(make):
    calls = []

    class Note:
        def log(self):
            calls.append(self)

    class Noting(Counter):
        def note(self, kind):
            return kind(), kind is Note

        def _step(self, action):
            return fh.Step(self.total, info={"note": Note()})

    method = Note.log
    envs = make([Noting] * 2)
    envs.reset()
    assert type(envs.step([0, 0])[-1][1]["note"]) is Note
    (note, is_same), _ = envs.call("note", Note)
    note.log()
    assert (type(note), is_same, Note.log, calls) == (Note, True, method, [note])


def test_the_traceback_of_code_that_travels_by_value_shows_its_source(make):
    with pytest.raises(EnvError) as caught:
        make([lambda: {}["the missing key"]])
    assert __file__ in caught.value.remote_traceback
    assert '{}["the missing key"]' in caught.value.remote_traceback


def test_an_environment_may_have_workers_of_its_own(make):
    class Nesting(Counter):
        def inner_goals(self):
            with VectorEnv([Counter], workers=1) as inner:
                return inner.call("goal")

    assert make([Nesting]).call("inner_goals") == [[5]]


def test_what_cannot_be_pickled_is_refused_and_changes_nothing(make):
    lock = threading.Lock()
    with pytest.raises(fh.ArgumentTypeError, match=r"factories must be pickled.*lock"):
        make([Counter, lambda: lock])
    envs = make([Counter, partial(Faulty, "unpicklable_info")], workers=1)
    with pytest.raises(fh.ArgumentTypeError, match=r"Struct Local .* define it in a module"):
        envs.call("scaled", msgspec.defstruct("Local", ["x"]))
    with pytest.raises(fh.ArgumentTypeError, match="arguments of call"):
        envs.call("scaled", lock)
    with pytest.raises(fh.ArgumentTypeError, match="arguments of reset"):
        envs.reset(options={"start": lock}, keep_options=False)
    envs.reset()
    with pytest.raises(EnvError, match=r"environment 1 failed in pickling .* step.*lock"):
        envs.step([0, 3])
    assert_has_failed(envs, "lock")


@pytest.mark.parametrize(
    ("fault", "kind", "reason"),
    [
        ("unloadable_info", WorkerError, r"worker 0 \(environment 0\) sent what cannot be unp"),
        ("exiting", WorkerError, r"worker 0 \(environment 0\) ended with exit code 7"),
        ("shouting", EnvError, r"ValueError: \\x1b\[2Jgone"),
        pytest.param("exiting_with_a_child_left", WorkerError, "exit code 7", marks=posix_only),
    ],
)
def test_a_misdeed_gives_an_error_and_no_hang(make, fault, kind, reason):
    envs = make([partial(Faulty, fault)], timeout=None)
    envs.reset()
    with pytest.raises(kind, match=reason) as caught:
        envs.step([3])
    assert "\x1b" not in str(caught.value)
    assert_has_failed(envs, reason)


@posix_only
def test_a_killed_worker_is_named_at_once_though_another_hangs(make, tmp_path):
    envs = make([partial(Faulty, "hanging", tmp_path / str(i)) for i in range(4)], timeout=None)
    envs.reset()
    threading.Timer(0.2, os.kill, (envs.call("pid")[3], signal.SIGKILL)).start()
    reason = r"worker 1 \(environments 2 to 3\) ended with exit code -9"
    with pytest.raises(WorkerError, match=reason) as caught:
        envs.step([3, 0, 0, 0])
    assert (caught.value.worker, caught.value.exit_code) == (1, -9)
    assert multiprocessing.active_children() == []
    assert sorted(mark.name for mark in tmp_path.iterdir()) == ["0", "1"]
    assert_has_failed(envs, reason)


@posix_only
def test_close_succeeds_when_it_is_the_first_to_find_a_worker_dead(make):
    envs = make([Counter] * 2)
    os.kill(envs.call("pid")[0], signal.SIGKILL)
    envs.close()
    assert multiprocessing.active_children() == []


def test_a_timeout_is_an_error_and_no_late_result_follows(make, tmp_path):
    envs = make([partial(Faulty, "hanging", tmp_path / name) for name in "ab"], timeout=1)
    envs.reset()
    with pytest.raises(TimeoutError, match=r"worker 1 .* within 1 seconds") as caught:
        envs.step([0, 3])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.worker, str(error)) == (WorkerTimeoutError, 1, str(caught.value))
    assert multiprocessing.active_children() == []
    assert len(list(tmp_path.iterdir())) == 2
    assert_has_failed(envs, "did not answer")


def test_only_a_stuck_worker_is_killed_and_slow_closing_is_waited_for(make, tmp_path):
    # The second worker needs longer to close than a stuck one is given.
    factories = [partial(SlowToClose, "hanging_deaf", tmp_path / str(i), 1) for i in range(8)]
    envs = make(factories)
    envs.reset()
    threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,)).start()
    with (
        pytest.warns(RuntimeWarning, match=r"^worker 0 \(environments 0 to 3\) got stuck"),
        pytest.raises(KeyboardInterrupt),
    ):
        envs.step([3] + [0] * 7)
    assert sorted(mark.name for mark in tmp_path.iterdir()) == ["4", "5", "6", "7"]


def test_the_caller_is_free_between_send_and_receive(make, tmp_path):
    def observe(action):
        (tmp_path / "started").touch()
        return comes_true((tmp_path / "answered").exists)

    envs = make([partial(Scripted, fh.Bool(), fh.Bool(), observe)])
    envs.reset()
    envs.send([True])
    assert comes_true((tmp_path / "started").exists)
    (tmp_path / "answered").touch()
    assert envs.receive().observations.tolist() == [True]


def test_a_class_that_each_step_defines_is_not_kept(make):
    class Defining(Counter):
        def _step(self, action):
            class Fleeting:
                pass

            return fh.Step(self.total, info={"instance": Fleeting()})

    envs = make([Defining])
    envs.reset()
    classes = [weakref.ref(type(envs.step([0]).infos[0]["instance"])) for _ in range(5)]
    gc.collect()
    assert [reference() for reference in classes] == [None] * 5


def test_an_id_that_was_registered_at_run_time_is_explained(make):
    def factory(registers):
        import gymnasium

        from fehu_py.interop.gymnasium import from_gymnasium

        if registers:
            gymnasium.register("Late-v0", "gymnasium.envs.classic_control:CartPoleEnv")
        return from_gymnasium(gymnasium.make("Late-v0"))

    with pytest.raises(EnvError, match=r"starts afresh.*gymnasium\.register.*inside the factory"):
        make([partial(factory, False)])
    assert make([partial(factory, True)]).reset()[0].shape == (1, 4)


@pytest.mark.parametrize(("workers", "error"), [(0, fh.StateError), (1, EnvError)])
def test_a_copy_that_would_lose_the_episode_is_refused(make, workers, error):
    def factory():
        import gymnasium.envs.classic_control

        from fehu_py.interop.gymnasium import from_gymnasium

        class Forgetful(gymnasium.utils.EzPickle, gymnasium.envs.classic_control.CartPoleEnv):
            def __init__(self):
                gymnasium.utils.EzPickle.__init__(self)
                gymnasium.envs.classic_control.CartPoleEnv.__init__(self)

        return from_gymnasium(Forgetful())

    envs = make([factory], workers=workers)
    envs.reset()
    with pytest.raises(error, match="Forgetful is an EzPickle"):
        copy.deepcopy(envs)
    assert envs.step([0]).rewards.tolist() == [1]


def test_an_environment_that_cannot_be_saved_is_named_and_goes_on(make):
    def locked():
        env = Counter()
        env.lock = threading.Lock()
        return env

    envs = make([Counter, locked], workers=1)
    envs.reset()
    with pytest.raises(EnvError, match=r"environment 1 failed in pickling.*lock"):
        pickle.dumps(envs)
    assert envs.step([1, 2]).observations.tolist() == [[1], [2]]


@posix_only
def test_the_timeout_covers_sending_to_a_worker_that_does_not_listen(make, monkeypatch):
    class Stoppable(Scripted):
        pid = Counter.pid

    monkeypatch.setattr(processes, "GRACE_SECONDS", 0.2)
    envs = make([partial(Stoppable, fh.Discrete(2), fh.Box(0, 1, (2**21,)))], timeout=1)
    envs.reset()
    os.kill(envs.call("pid")[0], signal.SIGSTOP)
    with pytest.warns(RuntimeWarning, match="stuck"), pytest.raises(WorkerTimeoutError):
        envs.step(np.zeros((1, 2**21), np.float32))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux moves a waiting worker")
def test_environments_may_use_every_core(make):
    class Wide(Counter):
        def cores(self):
            return os.sched_getaffinity(0)

    cores = os.sched_getaffinity(0)
    two = set(sorted(cores)[:2])
    os.sched_setaffinity(0, two)  # The workers inherit this, so they have no core to spare.
    try:
        envs = make([Wide] * 2)
    finally:
        os.sched_setaffinity(0, cores)
    assert envs.call("cores") == [two, two]
