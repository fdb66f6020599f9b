"""What carries requests to the groups, and the simplest case: one group in this process."""

import abc
import os
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from fehu_py._core.errors import StateError
from fehu_py.vector.errors import EnvError, WorkerTimeoutError
from fehu_py.vector.pool.group import Group, Reply

Arguments: TypeAlias = tuple[Any, ...]

# A worker that is told to end, and has not begun to close its environments by then, is stuck.
GRACE_SECONDS = 3.0

# A timeout that suits a step would be too short for a worker to import its modules.
_LEAST_SECONDS_TO_START = 120.0

_LONGEST_WAIT_SECONDS = 0.1


class Transport(abc.ABC):
    """The way to one `Group` for each share of the environments. Each group is one worker's."""

    shares_memory = False

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        self.shares = shares
        self._timeout = timeout
        self.is_starting = True
        self._seconds_to_close_one = max(self._timeout, GRACE_SECONDS)
        self._seconds_a_wait = min(_LONGEST_WAIT_SECONDS, self._timeout / 10)
        self._waits = 0
        self._owner = os.getpid()

    def start(self) -> None:
        """Start the workers. If that fails, `close` ends those that did start."""
        return None

    @abc.abstractmethod
    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Ask each group to call a method, with its own arguments.

        `ArgumentTypeError` and `StateError` mean that nothing was sent.
        """

    @abc.abstractmethod
    def receive(self) -> list[Reply]:
        """Wait for every group's reply. After an `EnvError`, none is still on its way."""

    @abc.abstractmethod
    def close(self) -> EnvError | None:
        """Close the environments and end the workers, in any state. Return the first failure.

        Only a worker that is stuck is given up, with a warning. Closing again does nothing.
        """

    def ask(self, method: str, arguments: Sequence[Arguments]) -> list[Reply]:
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
        if self._waits * self._seconds_a_wait >= limit:
            name = worker_name(worker, self.shares[worker])
            reason = f"{name} did not answer within {limit:g} seconds"
            raise WorkerTimeoutError(reason, worker) from None


class InProcess(Transport):
    """Calls one group directly. Nothing can interrupt it, so it has no timeout."""

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._group = Group()

    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Note the request."""
        self._method, self._arguments = method, arguments[0]

    def receive(self) -> list[Reply]:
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
