"""The transport to worker processes on this machine."""

import contextlib
import math
import multiprocessing
import signal
import socket
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize

from fehu_py.vector.errors import WorkerError, timeout_error
from fehu_py.vector.pool import channel
from fehu_py.vector.pool.remote import GRACE_SECONDS, Remote
from fehu_py.vector.pool.worker import SECONDS_BETWEEN_SIGNALS, serve

# While we wait for one worker, how often we look at the clock and at whether all still live.
_SECONDS_BETWEEN_LOOKS = 0.1


class Processes(Remote):
    """One spawned process for each share. Both sides block while they wait."""

    shares_memory = True

    def __init__(self, shares: Sequence[range]) -> None:
        super().__init__(shares)
        self._crew = _Crew()
        self._has_answered = False
        self._limit: float | None = None
        # This runs on garbage collection, at exit before multiprocessing waits for its children,
        # and never in a forked copy of this process.
        self._dismiss = Finalize(self, self._crew.dismiss, exitpriority=0)

    def release(self) -> None:
        """End every worker."""
        self._dismiss()

    def _exchange(self, requests: list[bytes], timeout: float | None) -> list[bytearray]:
        crew, limit = self._crew, math.inf if timeout is None else timeout
        while len(crew.connections) < len(requests):
            crew.hire(len(requests))
        if limit != self._limit:
            self._limit = limit
            for connection in crew.connections:
                connection.settimeout(min(_SECONDS_BETWEEN_LOOKS, limit / 10))
        deadline, worker, answers = time.monotonic() + limit, 0, []

        def look() -> None:
            for other, process in enumerate(crew.processes):
                if not process.is_alive():
                    raise self._died(other) from None
            if time.monotonic() >= deadline:
                raise timeout_error(worker, self._shares[worker], timeout) from None

        crew.is_busy = True
        try:
            for worker, connection in enumerate(crew.connections):
                channel.send(connection, requests[worker], look)
            # The last to start is likely the last to finish. Waking for an earlier one would
            # take a core from those still at work.
            for worker in reversed(range(len(requests))):
                answers.append(channel.receive(crew.connections[worker], look))
        except ConnectionError:
            raise self._died(worker) from None
        crew.is_busy, self._has_answered = False, True
        return answers[::-1]

    def _died(self, worker: int) -> WorkerError:
        process = self._crew.processes[worker]
        if process.is_alive():
            process.join(GRACE_SECONDS)
        code = process.exitcode
        problem = "hung up" if code is None else f"ended with exit code {code}"
        if code is not None and -code in signal.valid_signals():
            problem += f" ({signal.strsignal(-code)})"
        if code == 1 and not self._has_answered:
            problem += (
                " as it started. Each worker imports the main module, so that must be a file "
                'which starts its work under `if __name__ == "__main__":`'
            )
        return self._lost(worker, problem, code)


class _Crew:
    """All that must be released, kept apart so that a finalizer can hold it."""

    def __init__(self) -> None:
        self.processes: list[BaseProcess] = []
        self.connections: list[socket.socket] = []
        self.is_busy = False

    def hire(self, workers: int) -> None:
        worker = len(self.connections)
        ours, theirs = socket.socketpair()
        self.connections.append(ours)
        with theirs:
            # Not a daemon, since a daemon may not start processes, and an environment may need to.
            process = multiprocessing.get_context("spawn").Process(
                target=serve,
                args=(theirs, worker, workers),
                name=f"fehu_py worker {worker}",
                daemon=False,
            )
            process.start()
            self.processes.append(process)

    def dismiss(self) -> None:
        try:
            for connection in self.connections:
                # Unlike `close`, this is heard even if a fork of this process holds the socket.
                with connection, contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            deadline = time.monotonic() + GRACE_SECONDS
            for process in self.processes:
                while process.is_alive() and time.monotonic() < deadline:
                    for stuck in self.processes if self.is_busy else ():
                        stuck.terminate()
                    process.join(SECONDS_BETWEEN_SIGNALS)
        finally:  # Also on a second Ctrl-C.
            for process in self.processes:
                process.kill()
            for process in self.processes:
                process.join()
                process.close()
