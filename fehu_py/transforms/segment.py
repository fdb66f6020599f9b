"""A named block of shared memory, which only the process that made it removes."""

import contextlib
import mmap
import os
import sys
from multiprocessing.shared_memory import SharedMemory
from multiprocessing.util import Finalize
from typing import Any, Self

from fehu_py._core.errors import ArgumentError, StateError

if sys.platform != "win32":
    import _posixshmem


class Segment:
    """Zeroed bytes in `memory`. A pickled copy maps the same bytes."""

    def __init__(self, name: str, size: int, owned: SharedMemory | None = None) -> None:
        self.name = name
        # Unlike `weakref.finalize`, this also runs when a multiprocessing child ends, and does
        # nothing in a forked copy of this process.
        self._remove = None if owned is None else Finalize(self, _remove, (owned,), exitpriority=-1)
        self.memory = _map(name, size)

    @classmethod
    def create(cls, size: int) -> Self:
        """Make a new segment. Raises `ArgumentError` if there is no room for it."""
        size = max(size, 1)  # No system maps nothing.
        owned = None
        try:
            owned = SharedMemory(create=True, size=min(size, sys.maxsize))
            _reserve(owned.name, size)
        except (OSError, OverflowError) as error:
            if owned is not None:
                _remove(owned)
            raise ArgumentError(
                f"cannot have {size:,} bytes of shared memory ({error}). "
                "On Linux it comes from /dev/shm, which Docker sizes with --shm-size"
            ) from None
        return cls(owned.name, size, owned)

    def unlink(self) -> None:
        """Remove the name, if this process made it. Those who have the memory keep it."""
        if self._remove is not None:
            self._remove()

    def close(self) -> None:
        """Unlink, and give up the memory."""
        self.unlink()
        self.memory.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.name, len(self.memory))


def _remove(owned: SharedMemory) -> None:
    owned.close()
    with contextlib.suppress(FileNotFoundError):
        owned.unlink()


def _reserve(name: str, size: int) -> None:
    # Linux finds pages when they are first written, and sends SIGBUS if there are none left.
    if sys.platform == "linux":
        with open(f"/dev/shm/{name}", "r+b", 0) as file:
            os.posix_fallocate(file.fileno(), 0, size)


def _map(name: str, size: int) -> mmap.mmap:
    try:
        if sys.platform == "win32":
            with contextlib.closing(SharedMemory(name)):
                return mmap.mmap(-1, size, tagname=name)
        # This module is private, but before Python 3.13 nothing public serves: `SharedMemory(name)`
        # would make this process remove the name as it exits.
        with open(_posixshmem.shm_open(f"/{name}", os.O_RDWR, 0o600), "rb", 0) as file:
            return mmap.mmap(file.fileno(), size)
    except FileNotFoundError:
        raise StateError(
            "the shared memory is gone: its maker has closed it, or is on another machine"
        ) from None
