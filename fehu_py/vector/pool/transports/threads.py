"""The transport to one thread for each environment."""

import threading
import time
from collections.abc import Sequence
from multiprocessing.util import Finalize
from queue import Empty, SimpleQueue
from typing import Any

from fehu_py.vector.errors import EnvError, WorkerError
from fehu_py.vector.pool.group import Group, Reply
from fehu_py.vector.pool.transports.base import (
    GRACE_SECONDS,
    Arguments,
    Transport,
    warn_of_stuck,
    worker_name,
)


class _WorkerThread(threading.Thread):
    """Makes, steps and closes one group, since many devices must stay on one thread."""

    def __init__(self, name: str, group: Group) -> None:
        # Python would wait for ever, at exit, for a stuck thread that is no daemon.
        super().__init__(name=f"fehu_py {name}", daemon=True)
        self.requests: SimpleQueue[tuple[str, Arguments] | None] = SimpleQueue()
        self.outcomes: SimpleQueue[Reply | BaseException] = SimpleQueue()
        self.is_closing = threading.Event()
        self.failure: EnvError | None = None
        self._environments = group

    def run(self) -> None:
        while (request := self.requests.get()) is not None:
            try:
                self.outcomes.put(getattr(self._environments, request[0])(*request[1]))
            except BaseException as error:
                self.outcomes.put(error)
        self.is_closing.set()
        self.failure = self._environments.close()


class Threads(Transport):
    """One thread for each share. The caller only waits, so a timeout or Ctrl-C reaches it."""

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._threads: list[_WorkerThread] = []
        arguments = (self._threads, shares, self._seconds_to_close_one)
        # As for processes: on garbage collection and at exit, but never in a forked child.
        self._end = Finalize(self, _end_threads, arguments, exitpriority=0)

    def start(self) -> None:
        """Start the threads."""
        owners: dict[int, int] = {}
        for worker, share in enumerate(self.shares):
            name = worker_name(worker, share)
            thread = _WorkerThread(name, Group(owners))
            try:
                thread.start()
            except RuntimeError as error:
                reason = f"{name} cannot start ({error}): use fewer environments, or workers="
                raise WorkerError(reason, worker) from error
            self._threads.append(thread)

    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Hand each thread its request."""
        self._begin_waiting()
        for thread, own in zip(self._threads, arguments, strict=True):
            thread.requests.put((method, own))

    def receive(self) -> list[Reply]:
        """Wait for every thread."""
        self._begin_waiting()
        # The last to start is likely the last to finish, so the caller is woken only once.
        outcomes = [self._outcome(worker) for worker in reversed(range(len(self._threads)))]
        for outcome in reversed(outcomes):
            if isinstance(outcome, BaseException):
                raise outcome
        return outcomes[::-1]

    def close(self) -> EnvError | None:
        """End the threads."""
        failure: EnvError | None = self._end()
        return failure

    def _outcome(self, worker: int) -> Any:
        while True:
            try:
                return self._threads[worker].outcomes.get(timeout=self._seconds_a_wait)
            except Empty:
                self._count_wait(worker)


def _end_threads(
    threads: list[_WorkerThread], shares: Sequence[range], seconds_to_close: float
) -> EnvError | None:
    for thread in threads:
        thread.requests.put(None)
    start, stuck = time.monotonic(), []
    for worker, thread in enumerate(threads):
        # The garbage collector may run this on one of these very threads.
        if thread is not threading.current_thread():
            if thread.is_closing.wait(start + GRACE_SECONDS - time.monotonic()):
                left = start + GRACE_SECONDS + seconds_to_close - time.monotonic()
                thread.join(min(left, threading.TIMEOUT_MAX))
            if thread.is_alive():
                stuck.append(worker)
    warn_of_stuck(stuck, shares, "and a thread cannot be killed: it closes if its call returns")
    return next((thread.failure for thread in threads if thread.failure), None)
