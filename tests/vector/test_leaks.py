"""However a program ends, it leaves no process and no shared memory, and prints no warning."""

import os
import signal

import pytest

from tests.leaks import comes_true, linux_only, members, script, segments

pytestmark = linux_only

PROGRAM = """
    import gc, multiprocessing
    from fehu_py.vector import VectorEnv
    from tests.vector.envs import Faulty

    if __name__ == "__main__":
        envs = VectorEnv([lambda i=i: Faulty("hanging", f"closed{{i}}") for i in (0, 1)], workers=2)
        envs.reset()
        print(*envs.call("pid"), flush=True)
        input()
        {ending}
"""


def run(tmp_path, ending, interfere=None):
    """Return the exit code, what went to stderr, and how many environments were closed."""
    with script(tmp_path, PROGRAM.format(ending=ending)) as process:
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
        "p = multiprocessing.get_context('fork').Process(); p.start(); p.join(); envs.step([1, 1])",
    ],
    ids=["closed", "forgotten", "collected", "outliving a fork"],
)
def test_a_normal_end(tmp_path, ending):
    assert run(tmp_path, ending) == (0, "", 2)


def test_ctrl_c(tmp_path):
    def press(pid, workers):
        os.killpg(pid, signal.SIGINT)

    code, errors, closed = run(tmp_path, "envs.step([0, 3])", press)
    assert (code, closed) == (-signal.SIGINT, 2)
    assert errors.count("Traceback") == 1
    assert errors.endswith("KeyboardInterrupt\n")


def test_a_killed_parent(tmp_path):
    def kill(pid, workers):
        os.kill(pid, signal.SIGKILL)

    assert run(tmp_path, "envs.step([0, 3])", kill) == (-signal.SIGKILL, "", 2)


def test_all_killed_at_once(tmp_path):
    def kill(pid, workers):
        os.killpg(pid, signal.SIGKILL)

    assert run(tmp_path, "envs.step([0, 3])", kill)[:2] == (-signal.SIGKILL, "")


def test_a_killed_worker(tmp_path):
    def kill(pid, workers):
        os.kill(workers[1], signal.SIGKILL)

    code, errors, closed = run(tmp_path, "envs.step([0, 3])", kill)
    assert (code, closed) == (1, 1)
    assert errors.endswith("worker 1 (environment 1) ended with exit code -9 (Killed)\n")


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
