"""The transport to worker processes on this machine: the caller's end, and the worker's."""

import contextlib
import ctypes
import errno
import faulthandler
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.util import Finalize

from fehu_py._core.errors import describe_exception
from fehu_py.vector.errors import EnvError, WorkerError
from fehu_py.vector.pool.group import EnvGroup
from fehu_py.vector.pool.messages import MessageTransport, RequestHandler
from fehu_py.vector.pool.pickling import Pickling, outlines
from fehu_py.vector.pool.transport import GRACE_SECONDS, warn_of_stuck

# Messages go over a socket, since a wait on a multiprocessing pipe cannot be given up halfway
# through a message. The two ends take turns, so at most one message is ever on its way.
_LENGTH = struct.Struct("Q")

# A larger buffer is a system call to allocate.
_CHUNK = 1 << 16


def _send(connection: socket.socket, message: bytes, on_silence: Callable[[], object]) -> None:
    """Send one message, or raise `ConnectionError` if the other end has gone.

    Each time that the socket's timeout passes it calls `on_silence`, which may raise to give up.
    """
    unsent: bytes | memoryview = _LENGTH.pack(len(message)) + message
    while True:
        try:
            if (sent := connection.send(unsent)) == len(unsent):
                return
            unsent = memoryview(unsent)[sent:]
        except TimeoutError:
            on_silence()


def _receive(connection: socket.socket, on_silence: Callable[[], object]) -> bytes:
    """Return the next message. It waits and fails as `_send` does."""
    received = _some_bytes(connection, on_silence)
    while len(received) < _LENGTH.size:
        received += _some_bytes(connection, on_silence)
    chunks = [received[_LENGTH.size :]]
    missing = _LENGTH.unpack_from(received)[0] - len(chunks[0])
    while missing:
        chunks.append(_some_bytes(connection, on_silence))
        missing -= len(chunks[-1])
    return b"".join(chunks)


def _some_bytes(connection: socket.socket, on_silence: Callable[[], object]) -> bytes:
    while True:
        try:
            if chunk := connection.recv(_CHUNK):
                return chunk
            raise ConnectionError("the other end has closed")
        except TimeoutError:
            on_silence()


# Each worker has a second socket, for shutting down. The caller closes its end to ask for that, and
# its death has the same effect. The worker then writes `_CLOSING` before it closes each
# environment, and at last `_CLOSED` and its pickled failure or None.
_CLOSING, _CLOSED = b".", b"!"

# How long a call that is under way may go on, before it is interrupted.
_SECONDS_TO_FINISH = 0.5

# `faulthandler` cannot count for ever.
_LONGEST_TIMER_SECONDS = 1e6


class _ParentWatcher:
    """Ends a worker process once the caller has closed the shutdown socket, or has died.

    A live caller kills a worker that is stuck. The timers here do that for a caller that has died.
    """

    def __init__(self, connection: socket.socket, seconds_to_close_one: float) -> None:
        self._connection, self._seconds_to_close_one = connection, seconds_to_close_one
        self._is_closing = threading.Event()
        connection.set_inheritable(False)
        connection.settimeout(1.0)
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            _set_alarm_on_hang_up(connection)
        threading.Thread(target=self._watch, args=(os.getppid(),), daemon=True).start()

    def close_group(self, group: EnvGroup) -> None:
        """Close the environments, and tell the caller of each."""
        self._is_closing.set()
        _cancel_alarm()
        failure = group.close(lambda: self._report(_CLOSING, self._seconds_to_close_one))
        self._report(_CLOSED + pickle.dumps(failure), GRACE_SECONDS)
        self._connection.close()

    def _report(self, progress: bytes, seconds_allowed: float) -> None:
        _exit_after(seconds_allowed)
        with contextlib.suppress(OSError):
            self._connection.sendall(progress)

    def _watch(self, parent_id: int) -> None:
        """Wait for the hang-up, and then break the main thread out of any call that goes on."""
        # A fork of the parent would keep the socket open after the parent's death.
        with contextlib.suppress(OSError):
            while os.getppid() == parent_id:
                with contextlib.suppress(TimeoutError):
                    self._connection.recv(1)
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


def _run_worker(
    connection: socket.socket,
    shutdown_socket: socket.socket,
    seconds_to_close_one: float,
    worker: int,
    workers: int,
) -> None:
    """Answer requests until the caller hangs up, and then close the environments."""
    # Ctrl-C reaches the whole process group, and it is for the caller to act on. `SIG_IGN` would
    # be inherited by any program that an environment starts.
    signal.signal(signal.SIGINT, _ignore)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    watcher, handler = _ParentWatcher(shutdown_socket, seconds_to_close_one), RequestHandler()
    # With a timeout Python waits in `poll`. A plain `recv` would also be woken, on Linux, each time
    # that the caller reads an answer.
    connection.settimeout(3600)
    connection.set_inheritable(False)
    with connection:
        try:
            with contextlib.suppress(ConnectionError):
                _send(connection, pickle.dumps(outlines()), _ignore)
                while True:
                    request = _next_request(connection, worker, workers)
                    _send(connection, handler.answer(request), _ignore)
            signal.signal(signal.SIGTERM, _ignore)
        finally:
            watcher.close_group(handler.group)


def _next_request(connection: socket.socket, worker: int, workers: int) -> bytes:
    """Wait on a core of this worker's own, if there are none to spare.

    Linux wakes a worker while the caller still runs, and would queue it behind another worker,
    which doubles the time of a short step. The environments keep the use of every core.
    """
    if sys.platform == "linux" and 1 < len(cores := os.sched_getaffinity(0)) <= workers:
        _set_affinity({sorted(cores)[worker % len(cores)]})
        try:
            return _receive(connection, _ignore)
        finally:
            _set_affinity(cores)
    return _receive(connection, _ignore)


def _set_affinity(cores: set[int]) -> None:
    if sys.platform == "linux":
        try:  # noqa: SIM105  # `suppress` would add a microsecond to each step.
            os.sched_setaffinity(0, cores)
        except OSError:  # A sandbox may forbid it, and a core may have been taken away.
            pass


def _exit_on_signal(number: int, frame: object) -> None:
    """Break out of a stuck environment, once. A later signal must not cut the closing short."""
    signal.signal(number, _ignore)
    sys.exit(128 + number)


def _ignore(*signal_and_frame: object) -> None:
    """Ignore a signal, or a silence."""


_SECONDS_PER_POLL = 0.05


class Processes(MessageTransport):
    """One spawned process for each share. Both sides block while they wait."""

    shares_memory = True

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._workers: list[_WorkerProcess] = []
        # This runs on garbage collection, at exit before multiprocessing waits for its children,
        # and never in a forked copy of this process.
        self._end: Callable[[], EnvError | None] = Finalize(
            self, _end_processes, (self._workers, shares), exitpriority=0
        )

    def start(self) -> None:
        """Start the workers, and learn what each one's own import of the main script defines."""
        for worker in range(len(self.shares)):
            try:
                process = _WorkerProcess(worker, len(self.shares), self._seconds_to_close_one)
            except Exception as error:
                problem = f"cannot start: {describe_exception(error)}{_advice_on_starting(error)}"
                raise self._lost(worker, problem) from error
            self._workers.append(process)
            process.connection.settimeout(self._seconds_per_wait)
        # A worker's pickles name the main script so. multiprocessing sets this on import, but a
        # runner such as IPython may swap `__main__` later.
        sys.modules["__mp_main__"] = sys.modules["__main__"]
        ours = outlines()
        for worker, greeting in enumerate(self._receive_bytes()):
            theirs = pickle.loads(greeting)
            common = {name for name, outline in ours.items() if theirs.get(name) == outline}
            self._picklings[worker] = Pickling(common)
            self._workers[worker].has_started = True

    def close(self) -> EnvError | None:
        """End every worker."""
        return self._end()

    def _send_bytes(self, requests: list[bytes]) -> None:
        try:
            for index, worker in enumerate(self._workers):
                _send(worker.connection, requests[index], partial(self._on_silence, index))
        except ConnectionError:
            raise self._died(index) from None

    def _receive_bytes(self) -> list[bytes]:
        workers, answers = self._workers, []
        try:
            # The last to start is likely the last to finish. Waking for an earlier one would
            # take a core from those still at work.
            for index in reversed(range(len(workers))):
                answers.append(
                    _receive(workers[index].connection, partial(self._on_silence, index))
                )
        except ConnectionError:
            raise self._died(index) from None
        return answers[::-1]

    def _on_silence(self, awaited: int) -> None:
        for index, worker in enumerate(self._workers):
            if not worker.process.is_alive():
                raise self._died(index) from None
        self._count_wait(awaited)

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


def _advice_on_starting(error: Exception) -> str:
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
            (self.connection, self._shutdown_socket), far_ends = zip(*pairs, strict=True)
            # Not a daemon, since a daemon may not start processes, and an environment may need to.
            self.process = multiprocessing.get_context("spawn").Process(
                target=_run_worker,
                args=(*far_ends, seconds_to_close_one, worker, workers),
                name=f"fehu_py worker {worker}",
                daemon=False,
            )
            self.process.start()
            self._sockets = ours.pop_all()
        self.has_started = False
        self._seconds_to_close_one = seconds_to_close_one
        self._progress = b""

    def hang_up(self) -> None:
        """Tell it to close its environments and end."""
        self._deadline = time.monotonic() + GRACE_SECONDS
        self._shutdown_socket.setblocking(False)
        # Unlike `close`, this is heard even if a fork of this process holds the sockets.
        for end, how in (
            (self._shutdown_socket, socket.SHUT_WR),
            (self.connection, socket.SHUT_RDWR),
        ):
            with contextlib.suppress(OSError):
                end.shutdown(how)

    def is_worth_waiting_for(self) -> bool:
        """Read what it has written about closing, and say whether it lives and is not stuck."""
        is_alive = self.process.is_alive()
        with contextlib.suppress(OSError):
            while chunk := self._shutdown_socket.recv(1 << 16):
                self._progress += chunk
                seconds = GRACE_SECONDS if self.has_closed else self._seconds_to_close_one
                self._deadline = time.monotonic() + seconds
        return is_alive and time.monotonic() < self._deadline

    @property
    def has_closed(self) -> bool:
        """Whether it has been through all its environments."""
        return _CLOSED in self._progress

    def failure(self) -> EnvError | None:
        """Return what the first of its environments that failed to close raised."""
        failure: EnvError | None = None
        with contextlib.suppress(EOFError, pickle.UnpicklingError):  # It died before it said.
            failure = pickle.loads(self._progress.partition(_CLOSED)[2])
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
            waiting[0].process.join(_SECONDS_PER_POLL)
        stuck = [
            index
            for index, worker in enumerate(workers)
            if worker.has_started and worker.process.is_alive() and not worker.has_closed
        ]
    warn_of_stuck(stuck, shares, "and was killed before it had closed its environments")
    return next(filter(None, [worker.failure() for worker in workers]), None)
