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
    unsent: bytes | memoryview = _LENGTH.pack(len(message)) + message
    while True:
        try:
            if (sent := connection.send(unsent)) == len(unsent):
                return
            unsent = memoryview(unsent)[sent:]
        except TimeoutError:
            on_silence()


def receive(connection: socket.socket, on_silence: Callable[[], object]) -> bytes:
    """Return the next message."""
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
