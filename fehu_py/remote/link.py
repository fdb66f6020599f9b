"""The client's line to one server: a request, then its answer, and never an answer that is late."""

import os
import threading
from typing import Any, TypeVar

import msgspec

from fehu_py._core.errors import ElementError, FehuError, ObservationError, StateError, printable
from fehu_py.remote.connection import Message
from fehu_py.remote.encodings import read_message
from fehu_py.remote.errors import (
    MalformedMessageError,
    RemoteConnectionError,
    RemoteEnvError,
    RemoteIllegalActionError,
)
from fehu_py.remote.handshake import Endpoint
from fehu_py.remote.messages import Failure, Hello

M = TypeVar("M")

_GONE = "; its environment is gone, so connect again"
_IN_THE_LOG = " (the server's log has the traceback, and debug=True or --debug there sends it)"


class Link:
    """An open connection, and the server's `hello`.

    Whatever stops a request before its answer, Ctrl-C too, ends the link. Otherwise that answer
    would arrive later, and be taken for the next request's.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._process = os.getpid()
        self._in_use = threading.Lock()
        self._why_ended: str | None = None
        try:
            self._connection = endpoint.open()
            try:
                self.hello = self._receive_hello()
            except BaseException:
                self._connection.close()
                raise
        except (OSError, MalformedMessageError) as error:
            raise endpoint.lost("connect", error) from None

    def ask(self, doing: str, request: Message, decoder: msgspec.msgpack.Decoder[M]) -> M:
        """Send a request, and return its answer, or raise the error that came in its place."""
        if os.getpid() != self._process:
            raise StateError(
                f"the connection to {self.endpoint} belongs to the process that this one was "
                "forked from: connect again in this one"
            )
        if not self._in_use.acquire(blocking=False):
            raise StateError(
                f"another thread is waiting for {self.endpoint}: give each thread a connection"
            )
        try:
            answer = self._exchange(doing, request, decoder)
        finally:
            self._in_use.release()
        if isinstance(answer, Failure):
            raise self._error_of(answer)
        return answer

    def close(self, request: Message, decoder: msgspec.msgpack.Decoder[Any]) -> None:
        """Ask the server to close the environment, if it can still be asked, and hang up."""
        if os.getpid() != self._process:  # The parent goes on using the connection.
            self._connection.close()
        elif self._in_use.locked():  # A request is waiting. It now raises, and lets go.
            self._connection.cut()
            if self._in_use.acquire(timeout=1):
                self._connection.close()
                self._in_use.release()
        elif self._why_ended is None:
            try:
                self.ask("close", request, decoder)
            except RemoteConnectionError as error:
                # A server that has gone holds nothing. One that is stuck may.
                if isinstance(error, TimeoutError):
                    raise
            finally:
                self.hang_up()

    def hang_up(self) -> None:
        """End the connection in good order. The server then closes the environment."""
        try:
            self._connection.finish()
        finally:
            self._connection.close()

    def _exchange(
        self, doing: str, request: Message, decoder: msgspec.msgpack.Decoder[M]
    ) -> M | Failure:
        if self._why_ended is not None:
            raise RemoteConnectionError(self._why_ended)
        connection = self._connection
        self._why_ended = "a call was interrupted while it waited for the server" + _GONE
        try:
            if connection.has_message():
                raise MalformedMessageError("an answer came with no request")
            connection.allow(self.endpoint.timeout)
            connection.send(request)
            answer: M | Failure = read_message(connection.receive(), Failure, decoder)
            self._why_ended = None
        except (OSError, MalformedMessageError) as error:
            lost = self.endpoint.lost(doing, error, _GONE)
            self._why_ended = lost.reason
            raise lost from None
        finally:
            if self._why_ended is not None:
                connection.close()
        return answer

    def _receive_hello(self) -> Hello:
        greeting: Hello | Failure = read_message(self._connection.receive(), Hello | Failure, None)
        if isinstance(greeting, Failure):
            raise self._error_of(greeting)
        return greeting

    def _error_of(self, failure: Failure) -> FehuError:
        """Return what the environment would raise if it were here, where that is one of ours."""
        reason, path = printable(failure.reason), tuple(failure.path)
        if failure.illegal:
            return RemoteIllegalActionError(f"{self.endpoint} {reason}", failure.traceback)
        if failure.kind == "environment":
            advice = "" if failure.traceback else _IN_THE_LOG
            return RemoteEnvError(f"{self.endpoint} {reason}{advice}", failure.traceback)
        error_type = {"state": StateError, "observation": ObservationError}.get(failure.kind)
        error = (error_type or ElementError)(f"{reason} (on the server {self.endpoint})", path)
        if failure.traceback:
            error.add_note("\n".join(map(printable, failure.traceback.splitlines())))
        return error
