"""Requests and replies as bytes: both ends of it, for worker processes and Ray actors alike."""

import abc
import contextlib
import traceback
from collections.abc import Callable, Sequence

from fehu_py._core.errors import ArgumentTypeError, StateError, describe_exception, printable
from fehu_py.vector.errors import EnvError, WorkerError, env_error, worker_name
from fehu_py.vector.pool.group import Group
from fehu_py.vector.pool.pickling import Pickling
from fehu_py.vector.pool.transport import Arguments, Reply

# How long a worker that is told to end may spend closing its environments.
GRACE_SECONDS = 3.0


class Server:
    """The worker's end. It answers with a reply, an `EnvError`, or the text of its own failure."""

    def __init__(self) -> None:
        self._group, self._pickling = Group(), Pickling()

    def answer(self, request: bytes | bytearray) -> bytes:
        """Carry out one request."""
        try:
            method, arguments = self._pickling.loads(request)
            return self._dumped(getattr(self._group, method)(*arguments), method)
        except EnvError as error:
            return self._pickling.dumps(error)
        except Exception:
            return self._pickling.dumps(traceback.format_exc())

    def end(self) -> None:
        """Close whatever is still open."""
        self._group.abandon()

    def _dumped(self, reply: Reply, method: str) -> bytes:
        try:
            return _dumper(method)(self._pickling, reply)
        except Exception:
            for index, item in enumerate(reply[0], self._group.first):
                try:
                    Pickling().dumps(item)
                except Exception as error:
                    raise env_error(index, f"pickling its result of {method}", error) from None
            raise


class Remote(abc.ABC):
    """The caller's end. A subclass moves the bytes."""

    def __init__(self, shares: Sequence[range]) -> None:
        self._shares = shares
        self._picklings = [Pickling() for _ in shares]

    @abc.abstractmethod
    def _exchange(
        self, requests: list[bytes], timeout: float | None
    ) -> Sequence[bytes | bytearray]:
        """Give each worker's `Server` its request, and return the answers."""

    def ask(
        self, method: str, arguments: Sequence[Arguments], timeout: float | None
    ) -> list[Reply]:
        """Call a method of every group, each with its own arguments, and wait for them all."""
        try:
            messages = [(method, own) for own in arguments]
            requests = list(map(_dumper(method), self._picklings, messages))
        except Exception as error:
            what = "factories" if method == "build" else f"arguments of {method}"
            raise ArgumentTypeError(
                f"the {what} must be pickled to reach a worker: {describe_exception(error)}"
            ) from error
        # All are loaded before any is raised, since each `Pickling` must see every answer.
        outcomes = list(map(self._loaded, range(len(requests)), self._exchange(requests, timeout)))
        replies = []
        for outcome in outcomes:
            if isinstance(outcome, EnvError):
                raise outcome
            replies.append(outcome)
        return replies

    def close(self, timeout: float | None) -> None:
        """Close the environments, and raise what they raise."""
        # If a worker or the cluster is gone or stuck, all that is left to do is `release`.
        with contextlib.suppress(WorkerError, StateError):
            self.ask("close", [()] * len(self._shares), timeout)

    def _loaded(self, worker: int, answer: bytes | bytearray) -> Reply | EnvError:
        try:
            reply: Reply | EnvError | str = self._picklings[worker].loads(answer)
        except Exception as error:
            problem = f"sent what cannot be unpickled: {describe_exception(error)}"
            raise self._lost(worker, problem) from error
        if isinstance(reply, str):
            raise self._lost(worker, "\n".join(["failed:", *map(printable, reply.splitlines())]))
        return reply

    def _lost(self, worker: int, problem: str, exit_code: int | None = None) -> WorkerError:
        name = worker_name(worker, self._shares[worker])
        return WorkerError(f"{name} {problem}", worker, exit_code)


def _dumper(method: str) -> Callable[[Pickling, object], bytes]:
    return Pickling.dumps_data if method == "step" else Pickling.dumps
