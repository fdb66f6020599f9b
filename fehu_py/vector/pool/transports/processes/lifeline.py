"""A second socket to each worker process, on which it is told to end, and says how that goes.

The caller hangs up, or dies, which looks the same. The worker then writes `CLOSING` before it
closes each environment, and at last `CLOSED` and its pickled failure or None.
"""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import signal
import socket
import sys
import threading

from fehu_py.vector.pool.group import Group
from fehu_py.vector.pool.transports.base import GRACE_SECONDS

CLOSING, CLOSED = b".", b"!"

# How long a call that is under way may go on, before it is interrupted.
_SECONDS_TO_FINISH = 0.5

# `faulthandler` cannot count for ever.
_LONGEST_TIMER_SECONDS = 1e6


class Lifeline:
    """The worker's end. The caller kills a stuck worker, and if it has died, this does."""

    def __init__(self, connection: socket.socket, seconds_to_close_one: float) -> None:
        self._connection, self._seconds_to_close_one = connection, seconds_to_close_one
        self._is_closing = threading.Event()
        connection.set_inheritable(False)
        connection.settimeout(1.0)
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            _set_alarm_on_hang_up(connection)
        threading.Thread(target=self._watch, args=(os.getppid(),), daemon=True).start()

    def close_group(self, group: Group) -> None:
        """Close the environments, and tell the caller of each."""
        self._is_closing.set()
        _cancel_alarm()
        failure = group.close(lambda: self._report(CLOSING, self._seconds_to_close_one))
        self._report(CLOSED + pickle.dumps(failure), GRACE_SECONDS)
        self._connection.close()

    def _report(self, news: bytes, seconds_allowed: float) -> None:
        _exit_after(seconds_allowed)
        with contextlib.suppress(OSError):
            self._connection.sendall(news)

    def _watch(self, parent_id: int) -> None:
        """Wait for the hang-up, and then break the main thread out of any call that goes on."""
        # A fork of the parent would keep the socket open after the parent's death.
        while os.getppid() == parent_id:
            try:
                self._connection.recv(1)
                break
            except TimeoutError:
                continue
            except OSError:
                break
        if not self._is_closing.wait(_SECONDS_TO_FINISH):
            _exit_after(GRACE_SECONDS)
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGTERM)
            else:  # Only a signal to that very thread wakes it from a system call.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _exit_after(seconds: float) -> None:
    """Set the timer that ends an orphan. It needs no GIL, and leaves a live caller to act first."""
    seconds = min(seconds + GRACE_SECONDS, _LONGEST_TIMER_SECONDS)
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)


def _set_alarm_on_hang_up(connection: socket.socket) -> None:
    """End the process five seconds after the hang-up, even if compiled code keeps the GIL.

    No Python code could run then. So Linux sends signal number 5, whose handler is C's `alarm`:
    it gets that number as its seconds, and an alarm that nobody cancels ends the process.
    """
    if sys.platform == "linux":
        import fcntl

        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGTRAP.value, libc.alarm)
        fcntl.fcntl(connection, fcntl.F_SETSIG, signal.SIGTRAP)
        fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(connection, fcntl.F_SETFL, fcntl.fcntl(connection, fcntl.F_GETFL) | os.O_ASYNC)


def _cancel_alarm() -> None:
    if sys.platform == "linux":
        signal.signal(signal.SIGTRAP, signal.SIG_IGN)
        signal.alarm(0)
