import gc
import signal
import threading
from functools import partial

import pytest

import fehu_py as fh
from fehu_py.vector import EnvError, VectorEnv, WorkerTimeoutError
from fehu_py.vector.pool import transport
from tests.leaks import comes_true
from tests.vector.envs import Counter, Scripted
from tests.vector.making import maker
from tests.vector.pool_conformance import PoolConformance, assert_has_failed


@pytest.fixture
def make():
    yield from maker(VectorEnv, threads=True)
    assert comes_true(lambda: not ours_alive())


def ours_alive():
    return [thread for thread in threading.enumerate() if thread.name.startswith("fehu_py worker")]


class TestConformance(PoolConformance):
    pass


def test_all_environments_step_at_the_same_time(make):
    everyone = threading.Barrier(16)
    envs = make([partial(Scripted, fh.Discrete(16), fh.Bool(), lambda _: everyone.wait(30))] * 16)
    envs.reset()
    assert sorted(envs.step([True] * 16).observations) == list(range(16))


def test_an_environment_stays_on_one_thread_all_its_life(make):
    seen = []

    class Noting(fh.Wrapper):
        def __init__(self):
            super().__init__(Counter())
            self.threads = {threading.current_thread()}
            seen.append(self.threads)

        def _step(self, action):
            self.threads.add(threading.current_thread())
            return super()._step(action)

        def _close(self):
            self.threads.add(threading.current_thread())

    with make([Noting] * 3) as envs:
        envs.reset()
        envs.step([1, 1, 1])
    assert list(map(len, seen)) == [1, 1, 1]
    assert len(set.union({threading.current_thread()}, *seen)) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("timeout", "error"), [(1, WorkerTimeoutError), (None, KeyboardInterrupt)])
def test_a_timeout_and_ctrl_c_get_past_a_stuck_thread(make, monkeypatch, tmp_path, timeout, error):
    released = threading.Event()

    class Waiting(Counter):
        def _step(self, action):
            if action:
                if timeout is None:
                    signal.raise_signal(signal.SIGINT)
                released.wait(60)
            return super()._step(action)

    monkeypatch.setattr(transport, "GRACE_SECONDS", 1.0)
    envs = make([partial(Waiting, mark=tmp_path / name) for name in "abc"], timeout=timeout)
    envs.reset()
    with (
        pytest.warns(RuntimeWarning, match=r"^worker 1 \(environment 1\) got stuck"),
        pytest.raises(error),
    ):
        envs.step([0, 1, 0])
    assert sorted(mark.name for mark in tmp_path.iterdir()) == ["a", "c"]
    assert_has_failed(envs, "(did not answer|KeyboardInterrupt)")
    released.set()
    assert comes_true((tmp_path / "b").exists)


def test_a_forgotten_close_ends_the_threads(tmp_path):
    VectorEnv([partial(Counter, mark=tmp_path / "closed")], threads=True).reset()
    gc.collect()
    assert (tmp_path / "closed").exists()
    assert not ours_alive()


def test_one_environment_cannot_stand_for_two(make):
    env = Counter()
    with pytest.raises(EnvError, match="same object as environment"):
        make([lambda: env] * 2)
