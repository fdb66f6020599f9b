"""The transport to worker processes on this machine."""

import contextlib
import math
import multiprocessing
import selectors
import signal
import socket
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize

from fehu_py.vector.channel import Channel
from fehu_py.vector.errors import WorkerError, timeout_error
from fehu_py.vector.remote import GRACE_SECONDS, Remote
from fehu_py.vector.worker import SECONDS_BETWEEN_SIGNALS, serve

# A dead worker's socket stays open if a process that it forked lives on, so we also look.
_SECONDS_BETWEEN_LOOKS = 0.5


class Processes(Remote):
    """One spawned process for each share. Both sides block while they wait."""

    shares_memory = True

    def __init__(self, shares: Sequence[range]) -> None:
        super().__init__(shares)
        self._crew = _Crew()
        self._has_answered = False
        # This runs on garbage collection, at exit before multiprocessing waits for its children,
        # and never in a forked copy of this process.
        self._dismiss = Finalize(self, self._crew.dismiss, exitpriority=0)

    def release(self) -> None:
        """End every worker."""
        self._dismiss()

    def _exchange(self, requests: list[bytes], timeout: float | None) -> list[bytearray]:
        crew = self._crew
        while len(crew.channels) < len(requests):
            crew.hire()
        channels, selector, busy = crew.channels, crew.selector, crew.busy
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        answers = [bytearray()] * len(requests)
        worker = 0
        try:
            for worker, channel in enumerate(channels):
                busy.add(worker)
                if not channel.send(requests[worker]):
                    selector.modify(channel.socket, selectors.EVENT_WRITE, worker)
            while busy:
                ready = selector.select(min(deadline - time.monotonic(), _SECONDS_BETWEEN_LOOKS))
                for key, events in ready:
                    worker, channel = key.data, channels[key.data]
                    if events & selectors.EVENT_WRITE:
                        if channel.send_more():
                            selector.modify(channel.socket, selectors.EVENT_READ, worker)
                    elif (answer := channel.receive()) is not None:
                        answers[worker] = answer
                        busy.remove(worker)
                if not ready:
                    self._require_hope(deadline, timeout)
        except ConnectionError:
            raise self._died(worker) from None
        self._has_answered = True
        return answers

    def _require_hope(self, deadline: float, timeout: float | None) -> None:
        for worker, process in enumerate(self._crew.processes):
            if not process.is_alive():
                raise self._died(worker)
        if time.monotonic() >= deadline:
            worker = min(self._crew.busy)
            raise timeout_error(worker, self._shares[worker], timeout)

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
        self.channels: list[Channel] = []
        self.busy: set[int] = set()
        self.selector = selectors.DefaultSelector()

    def hire(self) -> None:
        worker = len(self.channels)
        ours, theirs = socket.socketpair()
        self.channels.append(Channel(ours))
        with theirs:
            ours.setblocking(False)
            self.selector.register(ours, selectors.EVENT_READ, worker)
            # Not a daemon, since a daemon may not start processes, and an environment may need to.
            process = multiprocessing.get_context("spawn").Process(
                target=serve, args=(theirs,), name=f"fehu_py worker {worker}", daemon=False
            )
            process.start()
            self.processes.append(process)

    def dismiss(self) -> None:
        try:
            self.selector.close()
            for channel in self.channels:
                # Unlike `close`, this is heard even if a fork of this process holds the socket.
                with channel.socket, contextlib.suppress(OSError):
                    channel.socket.shutdown(socket.SHUT_RDWR)
            deadline = time.monotonic() + GRACE_SECONDS
            for process in self.processes:
                while process.is_alive() and time.monotonic() < deadline:
                    for worker in self.busy:
                        self.processes[worker].terminate()
                    process.join(SECONDS_BETWEEN_SIGNALS)
        finally:  # Also on a second Ctrl-C.
            for process in self.processes:
                process.kill()
            for process in self.processes:
                process.join()
                process.close()
