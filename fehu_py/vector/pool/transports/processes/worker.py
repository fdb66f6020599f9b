"""The life of a worker process."""

import contextlib
import os
import pickle
import signal
import socket
import sys

from fehu_py.vector.pool.transports import main_script
from fehu_py.vector.pool.transports.messages import Server
from fehu_py.vector.pool.transports.processes import channel
from fehu_py.vector.pool.transports.processes.lifeline import Lifeline


def serve(
    connection: socket.socket,
    second_connection: socket.socket,
    seconds_to_close_one: float,
    worker: int,
    workers: int,
) -> None:
    """Answer requests until the caller hangs up, and then close the environments."""
    # Ctrl-C reaches the whole process group, and it is for the caller to act on. `SIG_IGN` would
    # be inherited by any program that an environment starts.
    signal.signal(signal.SIGINT, _carry_on)
    signal.signal(signal.SIGTERM, _leave)
    lifeline, server = Lifeline(second_connection, seconds_to_close_one), Server()
    # With a timeout Python waits in `poll`. A plain `recv` would also be woken, on Linux, each time
    # that the caller reads an answer.
    connection.settimeout(3600)
    connection.set_inheritable(False)
    with connection:
        try:
            with contextlib.suppress(ConnectionError):
                channel.send(connection, pickle.dumps(main_script.outlines()), _carry_on)
                while True:
                    request = _next_request(connection, worker, workers)
                    channel.send(connection, server.answer(request), _carry_on)
            signal.signal(signal.SIGTERM, _carry_on)
        finally:
            lifeline.close_group(server.group)


def _next_request(connection: socket.socket, worker: int, workers: int) -> bytes:
    """Wait on a core of this worker's own, if there are none to spare.

    Linux wakes a worker while the caller still runs, and would queue it behind another worker,
    which doubles the time of a short step. The environments keep the use of every core.
    """
    if sys.platform == "linux" and 1 < len(cores := os.sched_getaffinity(0)) <= workers:
        _keep_to({sorted(cores)[worker % len(cores)]})
        try:
            return channel.receive(connection, _carry_on)
        finally:
            _keep_to(cores)
    return channel.receive(connection, _carry_on)


def _keep_to(cores: set[int]) -> None:
    if sys.platform == "linux":
        try:  # noqa: SIM105  # `suppress` would add a microsecond to each step.
            os.sched_setaffinity(0, cores)
        except OSError:  # A sandbox may forbid it, and a core may have been taken away.
            pass


def _leave(number: int, frame: object) -> None:
    """Break out of a stuck environment, once. A later signal must not cut the closing short."""
    signal.signal(number, _carry_on)
    sys.exit(128 + number)


def _carry_on(*signal_and_frame: object) -> None:
    """Ignore a signal, or a silence."""
