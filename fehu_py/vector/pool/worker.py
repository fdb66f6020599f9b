"""The life of a worker process."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time

from fehu_py.vector.pool import channel
from fehu_py.vector.pool.remote import GRACE_SECONDS, Server

# A signal that lands on another thread does not wake a stuck main thread, so we repeat it.
SECONDS_BETWEEN_SIGNALS = 0.1


def serve(connection: socket.socket, worker: int, workers: int) -> None:
    """Answer requests until the caller hangs up, and then close the environments."""
    # Ctrl-C reaches the whole process group, and it is for the caller to act on. `SIG_IGN` would
    # be inherited by any program that an environment starts.
    signal.signal(signal.SIGINT, _carry_on)
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    # With a timeout Python waits in `poll`. A plain `recv` would also be woken, on Linux, each time
    # that the caller reads an answer.
    connection.settimeout(3600)
    connection.set_inheritable(False)
    server = Server()
    with connection:
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    request = _next_request(connection, worker, workers)
                    channel.send(connection, server.answer(request), _wait_on)
            signal.signal(signal.SIGTERM, _carry_on)
        finally:
            server.end()


def _next_request(connection: socket.socket, worker: int, workers: int) -> bytearray:
    """Wait on a core of this worker's own, if there are none to spare.

    Linux wakes a worker while the caller still runs, and would queue it behind another worker,
    which doubles the time of a short step. The environments keep the use of every core.
    """
    if sys.platform == "linux" and 1 < len(cores := os.sched_getaffinity(0)) <= workers:
        _keep_to({sorted(cores)[worker % len(cores)]})
        try:
            return channel.receive(connection, _wait_on)
        finally:
            _keep_to(cores)
    return channel.receive(connection, _wait_on)


def _keep_to(cores: set[int]) -> None:
    if sys.platform == "linux":
        try:  # noqa: SIM105  # `suppress` would add a microsecond to each step.
            os.sched_setaffinity(0, cores)
        except OSError:  # A sandbox may forbid it, and a core may have been taken away.
            pass


def _wait_on() -> None:
    pass


def _leave(number: int, frame: object) -> None:
    """Break out of a stuck environment, once. A later signal must not cut the closing short."""
    signal.signal(number, _carry_on)
    sys.exit(128 + number)


def _carry_on(number: int, frame: object) -> None:
    pass


def _end_with_parent(parent_id: int) -> None:
    """End this process if its parent dies while an environment is stuck."""
    parent = multiprocessing.parent_process()
    # A fork of the parent keeps the pipe behind `is_alive` open, but it is not our parent.
    while parent is not None and parent.is_alive() and os.getppid() == parent_id:
        parent.join(1.0)
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(SECONDS_BETWEEN_SIGNALS)
        os.kill(os.getpid(), signal.SIGTERM)
    os._exit(1)
