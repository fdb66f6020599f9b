"""However a program ends, it leaves no process and no shared memory, and prints no warning."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from tests.leaks import comes_true, linux_only, members, script, segments

pytestmark = [linux_only, pytest.mark.slow]

PROGRAM = """
    import gc, multiprocessing, os, sys
    from fehu_py.vector import VectorEnv
    from tests.vector.envs import Faulty

    if __name__ == "__main__":
        # So many that their observations go through shared memory. Two of them leave a mark.
        factories = [lambda i=i: Faulty("{fault}", f"closed{{i}}") for i in (0, 1)]
        spare = [lambda: Faulty("{fault}")] * 511
        envs = VectorEnv([factories[0], *spare, *spare, factories[1]], workers=2, timeout={timeout})
        ONES, HANG = [1] * 1024, [0] * 1023 + [3]
        envs.reset()
        print(*envs.call_at([0, 1023], "pid"), flush=True)
        input()
        {ending}
"""


def run(tmp_path, ending, interfere=None, fault="hanging", timeout=600):
    """Return the exit code, what went to stderr, and how many environments were closed."""
    with script(tmp_path, PROGRAM.format(ending=ending, fault=fault, timeout=timeout)) as process:
        workers = list(map(int, process.stdout.readline().split()))
        (segment,) = segments(process.pid)
        assert {process.pid, *workers} <= set(members(process.pid))
        print(file=process.stdin, flush=True)
        if interfere:
            assert process.stdout.readline() == "hanging\n"
            interfere(process.pid, workers)
        _, errors = process.communicate(timeout=60)
        assert comes_true(lambda: not members(process.pid))
    assert not segment.exists()
    return process.returncode, errors, len(list(tmp_path.glob("closed*")))


@pytest.mark.parametrize(
    "ending",
    [
        "envs.close()",
        "pass",
        "del envs; gc.collect(); assert not multiprocessing.active_children()",
        "p = multiprocessing.get_context('fork').Process(); p.start(); p.join(); envs.step(ONES)",
    ],
    ids=["closed", "forgotten", "collected", "outliving a fork"],
)
def test_a_normal_end(tmp_path, ending):
    assert run(tmp_path, ending) == (0, "", 2)


def test_ctrl_c(tmp_path):
    def press(pid, workers):
        os.killpg(pid, signal.SIGINT)

    code, errors, closed = run(tmp_path, "envs.step(HANG)", press)
    assert (code, closed) == (-signal.SIGINT, 2)
    assert errors.count("Traceback") == 1
    assert errors.endswith("KeyboardInterrupt\n")


def test_a_killed_parent(tmp_path):
    def kill(pid, workers):
        os.kill(pid, signal.SIGKILL)

    assert run(tmp_path, "envs.step(HANG)", kill) == (-signal.SIGKILL, "", 2)


def test_a_killed_parent_whose_worker_is_stuck_with_the_gil(tmp_path):
    def kill(pid, workers):
        assert comes_true(lambda: "futex" in Path(f"/proc/{workers[1]}/wchan").read_text())
        os.kill(pid, signal.SIGKILL)

    assert run(tmp_path, "envs.step(HANG)", kill, "hanging_with_the_gil") == (
        -signal.SIGKILL,
        "",
        1,
    )


def test_a_job_that_is_suspended_for_longer_than_the_timeout_goes_on(tmp_path):
    def suspend(pid, workers):
        os.killpg(pid, signal.SIGSTOP)
        time.sleep(2.5)
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.3)  # The caller runs first, and finds no answer.
        os.killpg(pid, signal.SIGCONT)

    assert run(tmp_path, "envs.step(HANG)", suspend, "pausing", timeout=2) == (0, "", 2)


def test_a_forked_child_is_refused_and_its_exit_harms_nobody(tmp_path):
    ending = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 warns of any fork here.
        with envs:
            if (child := os.fork()) == 0:
                try:
                    envs.step(ONES)
                except RuntimeError as error:
                    sys.exit(f"{type(error).__name__}: {error}")
            os.waitpid(child, 0)
            for total in (1, 2):
                step = envs.step(ONES)
                assert (step.observations == total).all() and step.rewards.tolist() == ONES
    """
    code, errors, closed = run(tmp_path, ending)
    assert (code, closed) == (0, 2)
    assert re.match(r"StateError: .* forked from: make a vector environment", errors)


def test_workers_that_cannot_start_are_refused_with_a_way_out(tmp_path):
    source = """
        import concurrent.futures, multiprocessing, os, resource
        from fehu_py.vector import VectorEnv, WorkerError
        from tests.vector.envs import Counter

        def attempt(workers=1):
            try:
                with VectorEnv([Counter] * workers, workers=workers) as envs:
                    return f"started {envs.num_envs}"
            except WorkerError as error:
                return str(error)

        if __name__ == "__main__":
            spawning = multiprocessing.get_context("spawn")
            with spawning.Pool(1) as pool:
                print(pool.apply(attempt))
            with concurrent.futures.ProcessPoolExecutor(1, spawning) as pool:
                print(pool.submit(attempt).result())
            before = len(os.listdir("/proc/self/fd"))
            resource.setrlimit(resource.RLIMIT_NOFILE, (before + 13, before + 13))
            print(attempt(8), attempt(1), sep="\\n")
            assert len(os.listdir("/proc/self/fd")) <= before
    """
    with script(tmp_path, source) as process:
        output, errors = process.communicate(timeout=120)
    assert errors == ""
    in_daemon, in_executor, too_many, fewer = output.splitlines()
    assert re.search("cannot start: .*ProcessPoolExecutor", in_daemon)
    assert re.search("cannot start: .*Too many open files.*use fewer", too_many)
    assert in_executor == fewer == "started 1"


def test_all_killed_at_once(tmp_path):
    def kill(pid, workers):
        os.killpg(pid, signal.SIGKILL)

    assert run(tmp_path, "envs.step(HANG)", kill)[:2] == (-signal.SIGKILL, "")


def test_a_killed_worker(tmp_path):
    def kill(pid, workers):
        os.kill(workers[1], signal.SIGKILL)

    code, errors, closed = run(tmp_path, "envs.step(HANG)", kill)
    assert (code, closed) == (1, 1)
    assert errors.endswith("worker 1 (environments 512 to 1023) ended with exit code -9 (Killed)\n")


def test_a_script_with_no_main_guard_is_told_so(tmp_path):
    source = """
        from fehu_py.vector import VectorEnv
        from tests.vector.envs import Counter
        VectorEnv([Counter], workers=1)
    """
    with script(tmp_path, source) as process:
        _, errors = process.communicate(timeout=60)
        assert comes_true(lambda: not members(process.pid))
    assert errors.endswith('under `if __name__ == "__main__":`\n')
