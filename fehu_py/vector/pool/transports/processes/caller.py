"""The transport to worker processes on this machine."""

import contextlib
import errno
import multiprocessing
import pickle
import signal
import socket
import time
from collections.abc import Sequence
from multiprocessing.util import Finalize

from fehu_py._core.errors import describe_exception
from fehu_py.vector.errors import EnvError, WorkerError
from fehu_py.vector.pool.transports import main_script
from fehu_py.vector.pool.transports.base import GRACE_SECONDS, warn_of_stuck
from fehu_py.vector.pool.transports.messages import MessageTransport
from fehu_py.vector.pool.transports.pickling import Pickling
from fehu_py.vector.pool.transports.processes import channel, lifeline
from fehu_py.vector.pool.transports.processes.worker import serve

_SECONDS_BETWEEN_LOOKS_AT_CLOSING = 0.05


class Processes(MessageTransport):
    """One spawned process for each share. Both sides block while they wait."""

    shares_memory = True

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._workers: list[_WorkerProcess] = []
        # The worker that is being written to or waited for.
        self._current = 0
        # This runs on garbage collection, at exit before multiprocessing waits for its children,
        # and never in a forked copy of this process.
        self._end = Finalize(self, _end_processes, (self._workers, shares), exitpriority=0)

    def start(self) -> None:
        """Start the workers, and learn what each one's own import of the main script defines."""
        for worker in range(len(self.shares)):
            try:
                process = _WorkerProcess(worker, len(self.shares), self._seconds_to_close_one)
            except Exception as error:
                problem = f"cannot start: {describe_exception(error)}{_way_to_start(error)}"
                raise self._lost(worker, problem) from error
            self._workers.append(process)
            process.connection.settimeout(self._seconds_a_wait)
        main_script.answer_to_workers_name()
        ours = main_script.outlines()
        for worker, greeting in enumerate(self._receive_bytes()):
            theirs = pickle.loads(greeting)
            common = {name for name, outline in ours.items() if theirs.get(name) == outline}
            self._picklings[worker] = Pickling(common)
            self._workers[worker].has_started = True

    def close(self) -> EnvError | None:
        """End every worker."""
        failure: EnvError | None = self._end()
        return failure

    def _send_bytes(self, requests: list[bytes]) -> None:
        try:
            for index, worker in enumerate(self._workers):
                self._current = index
                channel.send(worker.connection, requests[index], self._on_silence)
        except ConnectionError:
            raise self._died(self._current) from None

    def _receive_bytes(self) -> list[bytes]:
        workers, answers = self._workers, []
        try:
            # The last to start is likely the last to finish. Waking for an earlier one would
            # take a core from those still at work.
            for self._current in range(len(workers) - 1, -1, -1):
                answers.append(channel.receive(workers[self._current].connection, self._on_silence))
        except ConnectionError:
            raise self._died(self._current) from None
        return answers[::-1]

    def _on_silence(self) -> None:
        for index, worker in enumerate(self._workers):
            if not worker.process.is_alive():
                raise self._died(index) from None
        self._count_wait(self._current)

    def _died(self, worker: int) -> WorkerError:
        process = self._workers[worker].process
        if process.is_alive():
            process.join(GRACE_SECONDS)
        code = process.exitcode
        problem = "hung up" if code is None else f"ended with exit code {code}"
        if code is not None and -code in signal.valid_signals():
            problem += f" ({signal.strsignal(-code)})"
        if code == 1 and not self._workers[worker].has_started:
            problem += (
                " as it started. Each worker imports the main module, so that must be a file "
                'which starts its work under `if __name__ == "__main__":`'
            )
        return self._lost(worker, problem, code)


def _way_to_start(error: Exception) -> str:
    if multiprocessing.current_process().daemon:
        return "; use workers=0 here, or a ProcessPoolExecutor in place of a multiprocessing.Pool"
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return "; each worker takes four open files, so use fewer, or raise `ulimit -n`"
    return "; use fewer workers, or workers=0"


class _WorkerProcess:
    """A running worker, with the caller's ends of its two sockets."""

    def __init__(self, worker: int, workers: int, seconds_to_close_one: float) -> None:
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            pairs = [_socket_pair(ours, theirs), _socket_pair(ours, theirs)]
            (self.connection, self._lifeline), far_ends = zip(*pairs, strict=True)
            # Not a daemon, since a daemon may not start processes, and an environment may need to.
            self.process = multiprocessing.get_context("spawn").Process(
                target=serve,
                args=(*far_ends, seconds_to_close_one, worker, workers),
                name=f"fehu_py worker {worker}",
                daemon=False,
            )
            self.process.start()
            self._sockets = ours.pop_all()
        self.has_started = False
        self._seconds_to_close_one = seconds_to_close_one
        self._news = b""

    def hang_up(self) -> None:
        """Tell it to close its environments and end."""
        self._deadline = time.monotonic() + GRACE_SECONDS
        self._lifeline.setblocking(False)
        # Unlike `close`, this is heard even if a fork of this process holds the sockets.
        for end, how in ((self._lifeline, socket.SHUT_WR), (self.connection, socket.SHUT_RDWR)):
            with contextlib.suppress(OSError):
                end.shutdown(how)

    def is_worth_waiting_for(self) -> bool:
        """Read its news, and say whether it lives and is not stuck."""
        is_alive = self.process.is_alive()
        with contextlib.suppress(OSError):
            while news := self._lifeline.recv(1 << 16):
                self._news += news
                seconds = GRACE_SECONDS if self.has_closed else self._seconds_to_close_one
                self._deadline = time.monotonic() + seconds
        return is_alive and time.monotonic() < self._deadline

    @property
    def has_closed(self) -> bool:
        """Whether it has been through all its environments."""
        return lifeline.CLOSED in self._news

    def failure(self) -> EnvError | None:
        """Return what the first of its environments that failed to close raised."""
        failure: EnvError | None = None
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # It died before it said.
            failure = pickle.loads(self._news.partition(lifeline.CLOSED)[2])
        return failure

    def release(self) -> None:
        """Kill it if it lives, and free what this process holds for it."""
        with self._sockets:
            self.process.kill()
            self.process.join()
            self.process.close()


def _socket_pair(
    ours: contextlib.ExitStack, theirs: contextlib.ExitStack
) -> tuple[socket.socket, socket.socket]:
    near, far = socket.socketpair()
    return ours.enter_context(near), theirs.enter_context(far)


def _end_processes(workers: list[_WorkerProcess], shares: Sequence[range]) -> EnvError | None:
    with contextlib.ExitStack() as releases:  # They also run on a second Ctrl-C.
        for worker in workers:
            releases.callback(worker.release)
        for worker in workers:
            worker.hang_up()
        while waiting := [worker for worker in workers if worker.is_worth_waiting_for()]:
            waiting[0].process.join(_SECONDS_BETWEEN_LOOKS_AT_CLOSING)
        stuck = [
            index
            for index, worker in enumerate(workers)
            if worker.has_started and worker.process.is_alive() and not worker.has_closed
        ]
    warn_of_stuck(stuck, shares, "and was killed before it had closed its environments")
    return next(filter(None, [worker.failure() for worker in workers]), None)
