"""What carries requests to the groups, and the two kinds in this process: a call, and threads."""

import abc
import os
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.util import Finalize
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from fehu_py._core.errors import StateError
from fehu_py.vector.errors import EnvError, WorkerError, WorkerTimeoutError
from fehu_py.vector.pool.group import EnvGroup

Arguments: TypeAlias = tuple[Any, ...]

# A worker that is told to end, and has not begun to close its environments by then, is stuck.
GRACE_SECONDS = 3.0

# A timeout that suits a step would be too short for a worker to import its modules.
_LEAST_SECONDS_TO_START = 120.0

_LONGEST_WAIT_SECONDS = 0.1


class Transport(abc.ABC):
    """The way to one `EnvGroup` for each share of the environments. Each group is one worker's."""

    shares_memory = False

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        self.shares = shares
        self._timeout = timeout
        self.is_starting = True
        self._seconds_to_close_one = max(self._timeout, GRACE_SECONDS)
        self._seconds_per_wait = min(_LONGEST_WAIT_SECONDS, self._timeout / 10)
        self._waits = 0
        self._owner = os.getpid()

    def start(self) -> None:  # noqa: B027  # A transport may have no workers.
        """Start the workers. If that fails, `close` ends those that did start."""

    @abc.abstractmethod
    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Ask each group to call a method, with its own arguments.

        `ArgumentTypeError` and `StateError` mean that nothing was sent.
        """

    @abc.abstractmethod
    def receive(self) -> list[Any]:
        """Wait for every group's reply. After an `EnvError`, none is still on its way."""

    @abc.abstractmethod
    def close(self) -> EnvError | None:
        """Close the environments and end the workers, in any state. Return the first failure.

        Only a worker that is stuck is given up, with a warning. Closing again does nothing.
        """

    def ask(self, method: str, arguments: Sequence[Arguments]) -> list[Any]:
        """Send, and receive."""
        self.send(method, arguments)
        return self.receive()

    def _begin_waiting(self) -> None:
        """Restart the timeout. A forked child is refused: it would take its parent's replies."""
        if os.getpid() != self._owner:
            raise StateError(
                f"this vector environment's workers belong to process {self._owner}, which this "
                "one was forked from: make a vector environment of its own in each process"
            )
        self._waits = 0

    def _count_wait(self, worker: int) -> None:
        """Note one short wait in which `worker` was silent, and raise if its time is up.

        Waits are counted, and no clock is read, so that a suspended job goes on when resumed.
        """
        self._waits += 1
        limit = max(self._timeout, _LEAST_SECONDS_TO_START) if self.is_starting else self._timeout
        if self._waits * self._seconds_per_wait >= limit:
            name = worker_name(worker, self.shares[worker])
            reason = f"{name} did not answer within {limit:g} seconds"
            raise WorkerTimeoutError(reason, worker) from None


class InProcess(Transport):
    """Calls one group directly. Nothing can interrupt it, so it has no timeout."""

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._group = EnvGroup()

    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Note the request."""
        self._method, self._arguments = method, arguments[0]

    def receive(self) -> list[Any]:
        """Carry it out."""
        return [getattr(self._group, self._method)(*self._arguments)]

    def close(self) -> EnvError | None:
        """Close the environments."""
        return self._group.close()


def worker_name(worker: int, share: range) -> str:
    """Name a worker, with the environments that it holds."""
    held = (
        f"environment {share[0]}" if len(share) == 1 else f"environments {share[0]} to {share[-1]}"
    )
    return f"worker {worker} ({held})"


def warn_of_stuck(workers: Sequence[int], shares: Sequence[range], fate: str) -> None:
    """Say which workers were given up, if any, and what became of them."""
    if workers:
        names = ", ".join([worker_name(worker, shares[worker]) for worker in workers])
        warnings.warn(f"{names} got stuck, {fate}", RuntimeWarning, stacklevel=2)


class _WorkerThread(threading.Thread):
    """Makes, steps and closes one group, since many devices must stay on one thread."""

    def __init__(self, name: str, group: EnvGroup) -> None:
        # Python would wait for ever, at exit, for a stuck thread that is no daemon.
        super().__init__(name=f"fehu_py {name}", daemon=True)
        self.requests: SimpleQueue[tuple[str, Arguments] | None] = SimpleQueue()
        self.replies: SimpleQueue[Any] = SimpleQueue()
        self.is_closing = threading.Event()
        self.failure: EnvError | None = None
        self._environments = group

    def run(self) -> None:
        while (request := self.requests.get()) is not None:
            try:
                self.replies.put(getattr(self._environments, request[0])(*request[1]))
            except BaseException as error:
                self.replies.put(error)
        self.is_closing.set()
        self.failure = self._environments.close()


class Threads(Transport):
    """One thread for each share. The caller only waits, so a timeout or Ctrl-C reaches it."""

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._threads: list[_WorkerThread] = []
        arguments = (self._threads, shares, self._seconds_to_close_one)
        # This also runs on garbage collection and at exit, but never in a forked child.
        self._end: Callable[[], EnvError | None] = Finalize(
            self, _end_threads, arguments, exitpriority=0
        )

    def start(self) -> None:
        """Start the threads."""
        owners: dict[int, int] = {}
        for worker, share in enumerate(self.shares):
            name = worker_name(worker, share)
            thread = _WorkerThread(name, EnvGroup(owners))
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

    def receive(self) -> list[Any]:
        """Wait for every thread."""
        self._begin_waiting()
        # The last to start is likely the last to finish, so the caller is woken only once.
        replies = [self._reply(worker) for worker in reversed(range(len(self._threads)))]
        for reply in reversed(replies):
            if isinstance(reply, BaseException):
                raise reply
        return replies[::-1]

    def close(self) -> EnvError | None:
        """End the threads."""
        return self._end()

    def _reply(self, worker: int) -> Any:
        while True:
            try:
                return self._threads[worker].replies.get(timeout=self._seconds_per_wait)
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
