"""`FolderWriter`: one recorder's way into a folder, which it may share with others.

Each writer appends to a journal of its own, and holds a lock on it. The system drops that lock
when the process dies, which is how a later writer knows to fold the journal. The folder's own
lock is held briefly, whenever a file appears, is renamed or goes.
"""

import contextlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from io import FileIO
from pathlib import Path

from fehu_py._core.errors import ArgumentError, printable
from fehu_py.episodes.storage.folder import is_journal, names_in, open_file, open_files
from fehu_py.episodes.storage.header import Header, spec_changes
from fehu_py.episodes.storage.journal import Journal, journal_start
from fehu_py.episodes.storage.parquet import write_parquet
from fehu_py.episodes.storage.stored_file import Span, numbers_in, parquet_name, sealed_name

# Counted before compression. Folding this much holds up one step for about a second.
BYTES_A_JOURNAL = 32 * 2**20


class FolderWriter:
    """Adds whole episodes to a folder."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header
        self._journal: FileIO | None = None
        self._size = self._unpacked_size = 0

    def open(self) -> None:
        """Check the folder's files, fold what dead writers left, and claim it for these specs."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for file in open_files(self.folder)[:1]:
            self._require_same_specs(file.header)
        fold_abandoned(self.folder)
        self._start_journal()

    def append(self, records: Iterable[bytes], unpacked_size: int) -> None:
        """Append the records of one episode. If this raises, the journal is as it was."""
        self._forget_if_gone()
        journal = self._journal or self._start_journal()
        size = self._size
        try:
            for record in records:
                size = write_at(journal, record, size)
        except BaseException:
            journal.truncate(self._size)
            raise
        self._size = size
        self._unpacked_size += unpacked_size

    def fold_if_full(self) -> None:
        """Turn the journal into a Parquet file, if it has grown large enough for one."""
        if self._unpacked_size >= BYTES_A_JOURNAL:
            self._fold()

    def close(self) -> None:
        """Fold the journal, and any that was left behind."""
        self._forget_if_gone()
        self._fold()
        fold_abandoned(self.folder)

    def forget(self) -> None:
        """Let go of the journal, unfolded. In a forked process, the parent keeps its lock."""
        if self._journal is not None:
            self._journal.close()
        self._journal, self._unpacked_size = None, 0

    def _forget_if_gone(self) -> None:
        """Notice that the folder was removed or moved, since appending would still succeed."""
        if self._journal is not None and not os.path.exists(self._journal.name):
            self.forget()

    def _fold(self) -> None:
        journal, self._journal, self._unpacked_size = self._journal, None, 0
        if journal is not None:
            _fold(journal)

    def _start_journal(self) -> FileIO:
        # Names in the order of time keep the episodes of open journals roughly in order.
        path = self.folder / f".{time.time_ns()}-{secrets.token_hex(4)}.journal"
        self.folder.mkdir(parents=True, exist_ok=True)
        with _locked(self.folder):
            # Another recorder may have come first. All files agree, so one speaks for them, and
            # the last is the quickest to open: journals sort first.
            ours = [name for name in names_in(self.folder) if is_journal(name) or numbers_in(name)]
            files = filter(None, (open_file(self.folder / name) for name in reversed(ours)))
            if (file := next(files, None)) is not None:
                self._require_same_specs(file.header)
            journal = FileIO(path, "x+")
            try:
                _lock(journal, waits=True)
                self._size = write_at(journal, journal_start(self.header), 0)
            except BaseException:
                journal.close()
                path.unlink()
                raise
        self._journal = journal
        return journal

    def _require_same_specs(self, recorded: Header) -> None:
        if changes := spec_changes(recorded.specs, self.header.specs):
            heading = (
                f"{printable(str(self.folder))} holds episodes of other spaces, so record into "
                "another folder. From its specs to these:"
            )
            raise ArgumentError("\n  ".join([heading, *changes]))


def write_at(file: FileIO, data: bytes | bytearray, offset: int) -> int:
    """Write all of `data`, and return where it ends. A full disk takes a part before it raises."""
    done = os.pwrite(file.fileno(), data, offset)
    while done < len(data):
        done += os.pwrite(file.fileno(), memoryview(data)[done:], offset + done)
    return offset + done


def fold_abandoned(folder: Path) -> None:
    """Fold each journal that no writer holds."""
    for name in filter(is_journal, names_in(folder) if folder.exists() else []):
        with _locked(folder):
            if not (folder / name).exists():
                continue
            journal = FileIO(folder / name, "r+")
            if not _lock(journal, waits=False):
                journal.close()
                continue
        _fold(journal)


def _fold(locked: FileIO) -> None:
    """Turn a journal that this process has locked into a Parquet file, and let go of it.

    Whichever step is cut short, each episode stays in exactly one file that `load` reads, and the
    next writer takes up the work.
    """
    try:
        path = Path(locked.name)
        if numbers_in(path.name) is None:
            path = _seal(path)
        numbers = numbers_in(path.name)
        if numbers is not None:
            _publish(path, path.with_name(parquet_name(numbers)))
    finally:
        _unlock(locked)


def _seal(path: Path) -> Path:
    """Give a journal's episodes the next free numbers, by renaming it. An empty one is removed."""
    journal = open_file(path)
    with _locked(path.parent):
        if journal is None or not journal.episodes:
            path.unlink()
            return path
        taken = filter(None, map(numbers_in, names_in(path.parent)))
        first = max([numbers.last + 1 for numbers in taken], default=0)
        sealed = sealed_name(Span(first, first + len(journal.episodes) - 1))
        return path.rename(path.with_name(sealed))


def _publish(sealed: Path, target: Path) -> None:
    # Other programs read `*.parquet`, and one unfinished file would stop them all.
    partial, is_needed = sealed.with_suffix(".partial"), not target.exists()
    try:
        if is_needed:
            write_parquet(Journal(sealed), partial)
        with _locked(sealed.parent):
            if is_needed:
                partial.rename(target)
            sealed.unlink()
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # NFS locks only what is open for writing, so the folder itself will not do.
    file = FileIO(folder / ".lock", "a")
    try:
        _lock(file, waits=True)
        yield
    finally:
        _unlock(file)


def _lock(file: FileIO, *, waits: bool) -> bool:
    import fcntl  # Windows has none, and needs none to read a closed folder.

    try:
        fcntl.flock(file, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _unlock(file: FileIO) -> None:
    import fcntl

    with file:  # Closing alone would leave the lock with any process that was forked meanwhile.
        fcntl.flock(file, fcntl.LOCK_UN)
