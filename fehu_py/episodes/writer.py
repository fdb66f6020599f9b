"""`FolderWriter`: one recorder's way into a folder, which it may share with others.

Each writer appends to a journal of its own, and holds a lock on it. A journal that nobody holds is
there to be folded: its writer has sealed it, or has died. The folder's own lock is held briefly,
whenever a file is made, renamed or removed.

To seal a journal is to stop appending and give its episodes their numbers. To fold it is to
rewrite it as a Parquet file.
"""

import _thread
import contextlib
import functools
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import NamedTuple, ParamSpec

from fehu_py._core.errors import ArgumentError, FehuError, printable
from fehu_py.episodes.files import Header, Span, numbers_in, parquet_name, sealed_name, spec_changes
from fehu_py.episodes.folder import is_journal, names_in, open_file, open_files
from fehu_py.episodes.journal import Journal, journal_start
from fehu_py.episodes.parquet import require_distinct_names, write_parquet

P = ParamSpec("P")

# Counted before compression.
BYTES_A_JOURNAL = 32 * 2**20
_BYTES_A_READ = 2**20

# A process folds one journal at a time. A fork waits for that, since the child would keep the
# locks that the folding thread holds, pyarrow's among them.
_folding = threading.RLock()
try:
    import fcntl

    os.register_at_fork(
        before=_folding.acquire, after_in_parent=_folding.release, after_in_child=_folding.release
    )
    _HAS_FLOCK = True
except ImportError:  # Windows has none, and `load` needs none.
    _HAS_FLOCK = False


def _one_at_a_time(fold: Callable[P, None]) -> Callable[P, None]:
    """Hold `_folding` during each call, and release it wherever an interrupt comes.

    On Python 3.14, Ctrl-C at the start of a `with` block leaves its lock held (gh-148874).
    The folding threads would then wait for ever, and the program could not exit.
    """

    @functools.wraps(fold)
    def locked(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            _folding.acquire()
            fold(*arguments, **keywords)
        finally:
            try:  # noqa: SIM105 - `suppress` runs Python code, where an interrupt could come.
                _folding.release()
            except RuntimeError:  # The interrupt came while it waited for the lock.
                pass

    return locked


class _JournalFile(FileIO):
    """Closes when it is dropped, with no warning. In a forked process the parent keeps its lock."""

    __del__ = FileIO.close


class OpenJournal(NamedTuple):
    """A journal that this process has locked, up to `size`. What lies past that does not count."""

    file: FileIO
    header_size: int
    size: int
    episodes: int = 0
    unpacked_size: int = 0

    @property
    def is_in_place(self) -> bool:
        """False once it is sealed, or its folder is moved or removed. Writing would still work."""
        return os.path.exists(self.file.name)

    def appended(
        self, records: Iterable[bytes], episodes: int = 0, unpacked_size: int = 0
    ) -> "OpenJournal":
        """Write records at `size`, and return the journal in which they count."""
        size = self.size
        for record in records:
            done = 0
            while done < len(record):  # A full disk takes a part before it raises.
                done += os.pwrite(self.file.fileno(), record[done:], size + done)
            size += done
        totals = self.episodes + episodes, self.unpacked_size + unpacked_size
        return OpenJournal(self.file, self.header_size, size, *totals)

    def contents(self) -> Iterator[bytes]:
        """Give the bytes of all the records after the header."""
        for start in range(self.header_size, self.size, _BYTES_A_READ):
            yield os.pread(self.file.fileno(), min(_BYTES_A_READ, self.size - start), start)


class FolderWriter:
    """Adds whole episodes to a folder. An interrupted call can be made again."""

    def __init__(self, folder: Path, header: Header) -> None:
        if not (_HAS_FLOCK and hasattr(os, "pread")):
            raise FehuError(
                f"recording into {printable(str(folder))} needs fcntl.flock and os.pread, which "
                f"Python lacks on this system ({sys.platform}): record on Linux, macOS or WSL"
            )
        self.folder, self.header = folder, header
        self.journal: OpenJournal | None = None
        self._has_sealed = False
        self._next_fold = threading.Lock()

    def open(self) -> None:
        """Check the folder's files, fold what dead writers left, and claim it for these specs."""
        if files := open_files(self.folder) if self.folder.exists() else []:
            self._require_same_specs(files[0].header)
        else:
            require_distinct_names(self.header)
        fold_abandoned(self.folder)
        self.journal = self.new_journal()

    def new_journal(self) -> OpenJournal:
        """Make and lock a journal that has only its header."""
        # Names in the order of time keep the episodes of open journals roughly in order.
        path = self.folder / f".{time.time_ns()}-{secrets.token_hex(4)}.journal"
        start = journal_start(self.header)
        self.folder.mkdir(parents=True, exist_ok=True)
        with _lock_file(self.folder) as lock, _holding(lock):
            # Another recorder may have come first. All files have the same specs, so check only
            # the last. Journals sort first, and a Parquet file is quicker to open.
            ours = [name for name in names_in(self.folder) if is_journal(name) or numbers_in(name)]
            files = filter(None, (open_file(self.folder / name) for name in reversed(ours)))
            if (file := next(files, None)) is not None:
                self._require_same_specs(file.header)
            journal = OpenJournal(_JournalFile(path, "x+"), len(start), 0).appended([start])
            # Locked only now: on a full disk, the traceback would keep an empty file from removal.
            fcntl.flock(journal.file, fcntl.LOCK_EX)
            return journal

    def write_episode(
        self, own: OpenJournal | None, records: Iterable[bytes], unpacked_size: int
    ) -> OpenJournal:
        """Write the end of an episode, whose start may be in a journal of its `own`.

        The episode counts once the caller has assigned the result to `journal`.
        """
        if own is not None and own.is_in_place:  # It takes over, so that nothing is copied.
            self._seal()
            return own.appended(records, 1, unpacked_size)
        if self.journal is None or not self.journal.is_in_place:
            self._seal()
            self.journal = self.new_journal()
        return self.journal.appended(
            chain(own.contents() if own else (), records), 1, unpacked_size
        )

    def seal_if_full(self) -> None:
        """Let go of the journal, if it has grown large enough for a Parquet file."""
        if self.journal is not None and self.journal.unpacked_size >= BYTES_A_JOURNAL:
            self._seal()

    def fold_in_background(self) -> None:
        """Have a thread fold the journals that have been sealed."""
        if self._has_sealed:
            # Ctrl-C in `Thread.start` can leave a lock held that the new thread then waits for.
            # So a bare thread calls that: it starts in one call, and gets no interrupts.
            _thread.start_new_thread(self._start_folding_thread, ())
            self._has_sealed = False

    @_one_at_a_time
    def close(self) -> None:
        """Fold the journal, and any that is waiting or was left behind."""
        self._seal()
        fold_abandoned(self.folder)

    def _seal(self) -> None:
        if (journal := self.journal) is not None:
            journal.file.truncate(journal.size)
            if journal.is_in_place:
                _give_numbers(Path(journal.file.name), journal.episodes)
            # Closing alone would leave the lock with any process that was forked meanwhile.
            fcntl.flock(journal.file, fcntl.LOCK_UN)
            self.journal, self._has_sealed = None, True

    def _start_folding_thread(self) -> None:
        """Start a thread that Python waits for at exit, as it does not for a bare one."""
        with contextlib.suppress(RuntimeError):  # Python is exiting, and `close` does the folding.
            threading.Thread(target=self._fold_quietly, name="fehu_py fold", daemon=False).start()

    def _fold_quietly(self) -> None:
        if self._next_fold.acquire(blocking=False):  # Else the thread that is waiting will do it.
            # A journal that cannot be folded stays readable. `close` tries again, and raises.
            with _folding, contextlib.suppress(Exception):
                self._next_fold.release()
                fold_abandoned(self.folder)

    def _require_same_specs(self, recorded: Header) -> None:
        if changes := spec_changes(recorded.specs, self.header.specs):
            heading = (
                f"{printable(str(self.folder))} holds episodes of other spaces, so record into "
                "another folder, or migrate episodes to its spaces with load and then save them. "
                "From its specs to these:"
            )
            raise ArgumentError("\n  ".join([heading, *changes]))


@_one_at_a_time
def fold_abandoned(folder: Path) -> None:
    """Turn each journal that no writer holds into a Parquet file.

    Whichever step is cut short, each episode stays in exactly one file that `load` reads, and the
    next writer takes up the work.
    """
    for name in filter(is_journal, names_in(folder) if folder.exists() else []):
        # Skip a journal that another writer has locked, or has folded and removed meanwhile.
        with (
            contextlib.suppress(BlockingIOError, FileNotFoundError),
            FileIO(folder / name, "r+") as journal,
        ):
            with _lock_file(folder) as lock, _holding(lock):
                (folder / name).stat()
                fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _fold(folder / name)


def _fold(path: Path) -> None:
    if numbers_in(path.name) is None:
        # `open_files` leaves out a stale copy of a journal that has been folded, so that goes.
        episodes = [len(file.episodes) for file in open_files(path.parent) if file.path == path]
        path = _give_numbers(path, sum(episodes))
    if (numbers := numbers_in(path.name)) is not None:
        _publish(path, path.with_name(parquet_name(numbers)))


def _give_numbers(journal: Path, episodes: int) -> Path:
    """Give a journal's episodes the next free numbers, by renaming it. An empty one is removed."""
    with _lock_file(journal.parent) as lock, _holding(lock):
        if not episodes:
            journal.unlink()
            return journal
        taken = filter(None, map(numbers_in, names_in(journal.parent)))
        first = max([numbers.last + 1 for numbers in taken], default=0)
        return journal.rename(journal.with_name(sealed_name(Span(first, first + episodes - 1))))


def _publish(sealed: Path, target: Path) -> None:
    # Other programs read `*.parquet`, and one unfinished file would stop them all.
    partial, is_needed = sealed.with_suffix(".partial"), not target.exists()
    try:
        if is_needed:
            write_parquet(Journal(sealed), partial)
        with _lock_file(sealed.parent) as lock, _holding(lock):
            if is_needed:
                partial.rename(target)
            sealed.unlink()
    finally:
        partial.unlink(missing_ok=True)


def _lock_file(folder: Path) -> FileIO:
    """Open the folder's lock. In a `with` of its own it is closed, whenever an interrupt comes."""
    # NFS locks only what is open for writing, so the folder itself will not do.
    return FileIO(folder / ".lock", "a")


@contextlib.contextmanager
def _holding(lock: FileIO) -> Iterator[None]:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        if not lock.closed:  # Closing alone would leave it with a process that was forked.
            fcntl.flock(lock, fcntl.LOCK_UN)
