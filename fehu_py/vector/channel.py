"""Messages over a socket. Unlike a multiprocessing pipe, it can give up halfway through one."""

import socket
import struct

_LENGTH = struct.Struct("Q")

# A larger buffer is a system call to allocate.
_CHUNK = 1 << 16


class Channel:
    """One end. The two ends take turns, so at most one message is ever on its way to this one.

    On a blocking socket `send` and `receive` wait. On another, call them when it is ready.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unsent: bytes | memoryview = b""
        self._received = bytearray()

    def send(self, message: bytes) -> bool:
        """Start on a message, and say whether all of it has gone."""
        self._unsent = _LENGTH.pack(len(message)) + message
        return self.send_more()

    def send_more(self) -> bool:
        """Go on with the message, and say whether all of it has gone."""
        try:
            while (count := self.socket.send(self._unsent)) < len(self._unsent):
                self._unsent = memoryview(self._unsent)[count:]
        except BlockingIOError:
            return False
        self._unsent = b""
        return True

    def receive(self) -> bytearray | None:
        """Return the next message, or None if part is yet to come. Raises `ConnectionError`."""
        received = self._received
        try:
            while chunk := self.socket.recv(_CHUNK):
                received += chunk
                size = len(received) - _LENGTH.size
                if size >= 0 and size >= _LENGTH.unpack_from(received)[0]:
                    self._received = bytearray()
                    del received[: _LENGTH.size]
                    return received
        except BlockingIOError:
            return None
        raise ConnectionError("the other end has closed")
