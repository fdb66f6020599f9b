"""Many clients, and long runs. `python -m benchmarks.remote soak` runs longer ones."""

import functools
import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.remote import connect, serve
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import TimeLimit
from tests.leaks import comes_true, linux_only
from tests.remote.envs import Corridor, Counter
from tests.remote.peers import PATIENCE, serve_counters

pytestmark = pytest.mark.slow


def test_64_clients_at_once_get_their_own_results():
    together = threading.Barrier(64, timeout=PATIENCE)

    def totals(number):
        with connect(server.url) as env:
            env.reset(seed=1000 * number)
            together.wait()
            return [env.step({"add": number % 10}).observation for _ in range(20)]

    with serve(Counter) as server, ThreadPoolExecutor(64) as pool:
        for number, seen in enumerate(pool.map(totals, range(64))):
            assert seen == [1000 * number + number % 10 * steps for steps in range(1, 21)]


@linux_only
def test_memory_threads_and_files_stay_flat():
    def run(connections, steps):
        for _ in range(connections):
            with connect(server.url) as env:
                env.reset()
                for _ in range(steps):
                    env.step(0)
        assert comes_true(lambda: threading.active_count() <= threads)
        gc.collect()
        return sys.getallocatedblocks(), len(os.listdir("/proc/self/fd"))

    with serve(Corridor) as server:
        threads = threading.active_count()
        blocks, files = run(connections=150, steps=3)  # This fills the caches.
        run(connections=1, steps=2000)
        later_blocks, later_files = run(connections=300, steps=1)
    assert later_blocks - blocks < 300  # Less than one object for each connection.
    assert later_files <= files


def wrapped(url, **options):
    return TimeLimit(connect(url, **options), 100)


def test_threads_wait_for_sixteen_servers_at_the_same_time():
    together = threading.Barrier(16, timeout=PATIENCE)

    class Meeting(Counter):
        def _step(self, action):
            together.wait()  # Steps that were taken in turn would never meet.
            return super()._step(action)

    with (
        serve(Meeting) as server,
        VectorEnv([functools.partial(wrapped, server.url)] * 16, threads=True) as envs,
    ):
        first, _ = envs.reset(seed=list(range(16)))
        observations = envs.step({"add": np.full(16, 3)}).observations
        assert (first.tolist(), observations.tolist()) == (list(range(16)), list(range(3, 19)))


def test_a_timeout_among_threads():
    with (
        serve_counters() as (server, made),
        VectorEnv([functools.partial(wrapped, server.url, timeout=2)] * 2, threads=True) as envs,
    ):
        envs.reset(options=[None, {"then": "wait"}], keep_options=False)
        with pytest.raises(fh.FehuError, match=r"environment 1 .*did not answer step within 2"):
            envs.step({"add": np.array([1, 1])})
    assert all(env.was_closed.is_set() for env in made)


@linux_only
def test_ctrl_c_among_threads():
    def interrupt():
        assert all(env.in_step.wait(PATIENCE) for env in made)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    try:
        with serve_counters() as (server, made):
            envs = VectorEnv([functools.partial(wrapped, server.url)] * 2, threads=True)
            envs.reset(options={"then": "wait"}, keep_options=False)
            with pytest.raises(KeyboardInterrupt), pytest.warns(RuntimeWarning, match="stuck"):
                threading.Thread(target=interrupt).start()
                envs.step({"add": np.array([1, 1])})
            assert not any(env.total for env in made)  # It did not wait for the servers.
            for env in made:
                env.may_go_on.set()
            envs.close()
            assert all(env.was_closed.wait(PATIENCE) for env in made)
    finally:
        signal.signal(signal.SIGINT, usual)
