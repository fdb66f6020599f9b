"""Running a script, and looking for the processes and the shared memory that it leaves."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc and /dev/shm")


@contextlib.contextmanager
def interruptible():
    """Let SIGINT interrupt this process and its children. A shell's background job ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def script(directory, source):
    """Start a script in a session of its own. Whatever of that is left at the end is killed."""
    path = directory / "script.py"
    path.write_text(textwrap.dedent(source))
    with (
        interruptible(),
        subprocess.Popen(
            [sys.executable, "-W", "error", path],
            cwd=directory,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            for pid in members(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def members(session):
    """List the live processes of a session."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, own_session, *_ = stat.read_text().rpartition(")")[2].split()
            if state != "Z" and int(own_session) == session:
                found.append(int(stat.parent.name))
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def segments(pid="self"):
    """List the shared-memory segments that a process has mapped, by the paths they were given."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {Path(line.split()[5]) for line in lines if "/dev/shm/psm_" in line}


def comes_true(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(condition())
