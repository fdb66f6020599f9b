"""A WebSocket on a blocking socket, for both sides.

`websockets` parses and writes the frames. Its own `sync` classes would add a thread and a queue to
each connection, which doubles the time of a step.
"""

import collections
import contextlib
import logging
import socket
import threading
import time
from typing import Final, TypeGuard

from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode
from websockets.protocol import Event, Protocol, State

from fehu_py._core.errors import printable
from fehu_py.remote.protocol import MalformedMessageError, Message

# The logger to give `websockets`, whose debug log would hold the URL, and so the token.
NO_LOG: Final = logging.Logger("unused", logging.CRITICAL + 1)

_READ_SIZE = 2**16
_LONGEST_CLOSE_REASON = 123  # In bytes, by RFC 6455.
_LINGER_SECONDS = 2.0
_TIMEOUT_PRECISION = 0.01
# A process that wakes this long after its deadline was suspended, and its peer may have been too.
# It then starts its wait again.
_SUSPENDED_SECONDS = 1.0

# The kernel probes a silent peer, so one whose machine has vanished is noticed within a minute.
# Pings would not do: a client reads nothing while it trains. Systems differ in which they offer.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class Connection:
    """Sends and receives whole messages. One thread uses it, and any other may `cut` it.

    Its calls raise `OSError` once the connection has ended, and `TimeoutError` past the deadline.
    """

    def __init__(self, sock: socket.socket, protocol: Protocol) -> None:
        self.socket = sock
        self._protocol = protocol
        self._events: collections.deque[Event] = collections.deque()
        self._seconds_allowed: float | None = None
        self._deadline: float | None = None
        # Without it, `cut` could hit a file descriptor that was just closed and reused.
        self._closing = threading.Lock()
        with contextlib.suppress(OSError):  # If the peer has left already, the first read says so.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, amount in _KEEPALIVE.items():
                if hasattr(socket, name):
                    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), amount)

    def allow(self, seconds: float | None) -> None:
        """Set one deadline for all the calls that follow, however the peer spreads its bytes."""
        self._seconds_allowed = seconds
        self._deadline = None if seconds is None else time.monotonic() + seconds
        if seconds != self.socket.gettimeout():
            self.socket.settimeout(seconds)

    def send(self, message: Message) -> None:
        """Send one message."""
        if self._protocol.state is not State.OPEN:
            raise self._ended()
        if isinstance(message, str):
            self._protocol.send_text(message.encode())
        else:
            self._protocol.send_binary(message)
        self.flush()

    def receive(self) -> Message:
        """Wait for one message. Raises `MalformedMessageError` on text that is not UTF-8."""
        first = frame = self._next_data_frame()
        data = first.data
        if not first.fin:
            data = bytearray(data)
            while not frame.fin:
                frame = self._next_data_frame()
                data += frame.data
        if first.opcode is Opcode.BINARY:
            return bytes(data)
        try:
            return str(data, "utf-8")
        except UnicodeDecodeError as error:
            raise MalformedMessageError(f"byte {error.start} of a text is not UTF-8") from None

    def has_message(self) -> bool:
        """Say whether a message has been read from the socket, and not yet received."""
        return bool(self._events) and any(map(_is_data, self._events))

    def next_event(self) -> Event:
        """Wait for the peer's half of the handshake, or after that for a frame."""
        while not self._events:
            if self._protocol.close_expected():
                raise self._ended()
            data = self._read()
            if not data:
                raise ConnectionError("the connection was cut")
            self._protocol.receive_data(data)
            self._events.extend(self._protocol.events_received())
            try:
                self.flush()  # A ping, a close frame and a bad frame each get an answer.
            except OSError:
                if not self._protocol.close_expected():  # Else the peer has said why it left.
                    raise
        return self._events.popleft()

    def flush(self) -> None:
        """Send what the protocol has written."""
        for data in self._protocol.data_to_send():
            if data:  # An empty one asks for the shutdown that `finish` makes.
                self.socket.sendall(data)

    def finish(self, code: CloseCode = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        """Tell the peer why the connection ends, and wait briefly for it to hang up.

        Closing a socket that has unread bytes resets it, and the peer would lose the reason.
        """
        with contextlib.suppress(OSError):
            self.allow(_LINGER_SECONDS)
            if self._protocol.state is State.OPEN:
                short = printable(reason[:_LONGEST_CLOSE_REASON]).encode()[:_LONGEST_CLOSE_REASON]
                self._protocol.send_close(code, short.decode(errors="ignore"))
            self.flush()
            self.socket.shutdown(socket.SHUT_WR)
            while self._read():
                pass

    def cut(self, how: int = socket.SHUT_RDWR) -> None:
        """Make the call that another thread is waiting in raise."""
        with self._closing, contextlib.suppress(OSError):
            # A TLS socket's own method would drop the encryption that the other thread is using.
            socket.socket.shutdown(self.socket, how)

    def close(self) -> None:
        """Release the socket."""
        with self._closing:
            self.socket.close()

    def _next_data_frame(self) -> Frame:
        while True:
            frame = self.next_event()
            if _is_data(frame):
                return frame

    def _read(self) -> bytes:
        """Return the next bytes, or none once the peer has hung up."""
        while True:
            if self._deadline is not None:
                self._keep_deadline(self._deadline - time.monotonic())
            try:
                return self.socket.recv(_READ_SIZE)
            except TimeoutError as error:
                if error.errno is not None:  # The kernel has given the connection up.
                    raise

    def _keep_deadline(self, seconds_left: float) -> None:
        if seconds_left < -_SUSPENDED_SECONDS:
            self.allow(self._seconds_allowed)
        elif seconds_left <= 0:
            raise TimeoutError
        # Setting it is a system call, which a prompt answer is spared.
        elif (self.socket.gettimeout() or 0) - seconds_left > _TIMEOUT_PRECISION:
            self.socket.settimeout(seconds_left)

    def _ended(self) -> ConnectionError:
        protocol = self._protocol
        if protocol.close_rcvd is not None:
            return ConnectionError(f"it closed the connection with {protocol.close_rcvd}")
        fault = protocol.parser_exc or protocol.handshake_exc
        return ConnectionError(f"it broke the WebSocket protocol: {fault}")


def _is_data(event: Event) -> TypeGuard[Frame]:
    return isinstance(event, Frame) and event.opcode in DATA_OPCODES
