"""Messages over a socket, which unlike a multiprocessing pipe can be given up halfway.

The two ends take turns, so at most one message is ever on its way. Both calls block, and raise
`ConnectionError` if the other end has gone. Each time that the socket's timeout passes they call
`on_silence`, which may raise to give up.
"""

import socket
import struct
from collections.abc import Callable

_LENGTH = struct.Struct("Q")

# A larger buffer is a system call to allocate.
_CHUNK = 1 << 16


def send(connection: socket.socket, message: bytes, on_silence: Callable[[], object]) -> None:
    """Send one message."""
    unsent = memoryview(_LENGTH.pack(len(message)) + message)
    while unsent:
        try:
            unsent = unsent[connection.send(unsent) :]
        except TimeoutError:
            on_silence()


def receive(connection: socket.socket, on_silence: Callable[[], object]) -> bytearray:
    """Return the next message."""
    received = bytearray()
    while True:
        try:
            chunk = connection.recv(_CHUNK)
        except TimeoutError:
            on_silence()
            continue
        if not chunk:
            raise ConnectionError("the other end has closed")
        received += chunk
        size = len(received) - _LENGTH.size
        if size >= 0 and size >= _LENGTH.unpack_from(received)[0]:
            del received[: _LENGTH.size]
            return received
