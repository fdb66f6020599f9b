"""Requests and replies as bytes: both ends of it, for worker processes and Ray actors alike."""

import abc
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

from fehu_py._core.errors import ArgumentTypeError, describe_exception, printable
from fehu_py.vector.errors import EnvError, WorkerError, env_error
from fehu_py.vector.pool.group import EnvGroup, StepReply
from fehu_py.vector.pool.pickling import CopiedGenerators, Pickling, outlines
from fehu_py.vector.pool.transport import Arguments, Transport, worker_name


class _PickledGroup(EnvGroup):
    """A group in another process. It saves itself as bytes, which the caller need not load."""

    _factory_advice = (
        " (if this works with workers=0: a worker starts afresh, and does not see what the program"
        " did after its imports, such as gymnasium.register. Do that inside the factory too)"
    )

    def save(self) -> bytes:
        try:
            return Pickling(outlines()).dumps(super().save())
        except Exception:
            _blame_unpicklable(zip(self.indices, self._envs, strict=True), "pickling")
            raise

    def restore(self, state: bytes) -> list[int]:
        return super().restore(Pickling().loads(state))


class RequestHandler:
    """The worker's end. It answers with a reply, an `EnvError`, or the text of its own failure."""

    def __init__(self) -> None:
        self.group, self._pickling = _PickledGroup(), Pickling()

    def answer(self, request: bytes) -> bytes:
        """Carry out one request."""
        try:
            method, arguments = self._pickling.loads(request)
            reply = getattr(self.group, method)(*arguments)
            is_step = type(reply) is StepReply
            try:  # A plain tuple is several times faster to pickle than a named one.
                return self._pickling.dumps_data(tuple(reply) if is_step else reply)
            except Exception:
                indices = arguments[0] if method == "call" else self.group.indices
                items = reply.infos if is_step else reply
                _blame_unpicklable(
                    zip(indices, items, strict=True), f"pickling its result of {method}"
                )
                raise
        except EnvError as error:
            return self._pickling.dumps_data(error)
        except Exception:
            return self._pickling.dumps_data(traceback.format_exc())


def _blame_unpicklable(items: Iterable[tuple[int, object]], doing: str) -> None:
    """Raise for the first environment whose item cannot be pickled."""
    for index, item in items:
        try:
            Pickling().dumps(item)
        except Exception as error:
            raise env_error(index, doing, error) from None


class MessageTransport(Transport):
    """The caller's end. A subclass moves the bytes."""

    def __init__(self, shares: Sequence[range], timeout: float) -> None:
        super().__init__(shares, timeout)
        self._picklings = [Pickling() for _ in shares]

    @abc.abstractmethod
    def _send_bytes(self, requests: list[bytes]) -> None:
        """Give each worker's `RequestHandler` its request."""

    @abc.abstractmethod
    def _receive_bytes(self) -> Sequence[bytes]:
        """Wait for each one's answer."""

    def send(self, method: str, arguments: Sequence[Arguments]) -> None:
        """Pickle every request, and only then send any."""
        self._begin_waiting()
        generators = CopiedGenerators() if method == "build" else None
        try:
            requests = [
                pickling.dumps_data((method, own))
                if method == "step"
                else pickling.dumps((method, own), generators)
                for pickling, own in zip(self._picklings, arguments)  # noqa: B905  # Hot path.
            ]
        except Exception as error:
            what = "factories" if method == "build" else f"arguments of {method}"
            raise ArgumentTypeError(
                f"the {what} must be pickled to reach a worker: {describe_exception(error)}"
            ) from error
        if generators is not None:
            generators.refuse_shared()
        self._send_bytes(requests)

    def receive(self) -> list[Any]:
        """Wait for every answer, and load them."""
        self._begin_waiting()
        replies: list[Any] = []
        for pickling, answer in zip(self._picklings, self._receive_bytes()):  # noqa: B905
            try:
                reply = pickling.loads(answer)
            except Exception as error:
                problem = f"sent what cannot be unpickled: {describe_exception(error)}"
                raise self._lost(len(replies), problem) from error
            if isinstance(reply, EnvError):
                raise reply
            if isinstance(reply, str):
                lines = ["failed:", *map(printable, reply.splitlines())]
                raise self._lost(len(replies), "\n".join(lines))
            replies.append(reply)
        return replies

    def _lost(self, worker: int, problem: str, exit_code: int | None = None) -> WorkerError:
        name = worker_name(worker, self.shares[worker])
        return WorkerError(f"{name} {problem}", worker, exit_code)
