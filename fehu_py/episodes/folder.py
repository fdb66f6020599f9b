"""Finding and opening the files of a folder, while recorders may be changing it."""

import os
import re
from itertools import pairwise
from pathlib import Path

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe, printable
from fehu_py.episodes.files import StoredFile, bad_file, numbers_in, parquet_name, spec_changes
from fehu_py.episodes.journal import Journal, UnfinishedJournal
from fehu_py.episodes.parquet import ParquetFile


def folder_argument(x: object) -> Path:
    """Return a folder's absolute path, which a later `chdir` cannot change. It need not exist."""
    if not isinstance(x, str | os.PathLike):
        raise ArgumentTypeError(f"folder must be a path, got {describe(x)}")
    if x == "":
        raise ArgumentError("folder is an empty string: write '.' for the current folder")
    if isinstance(x, str) and re.match(r"\w{2,}://", x):  # As a path it would be made on this disk.
        raise ArgumentError(
            f"folder must be a local path, got the URL {describe(x)}: use a local or mounted "
            "folder, and copy its Parquet files to or from there"
        )
    folder = Path(x).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise ArgumentError(f"{printable(str(folder))} is a file: give the folder that holds it")
    return folder


def is_journal(name: str) -> bool:
    """Say whether a file's name is that of a journal, open or sealed."""
    # macOS keeps a file's attributes in a twin named `._name` on other systems' disks.
    return name.startswith(".") and name.endswith(".journal") and not name.startswith("._")


def names_in(folder: Path) -> list[str]:
    """List the journals, and every file that `*.parquet` matches."""
    return sorted(
        name
        for name in os.listdir(folder)
        if is_journal(name) or (name.endswith(".parquet") and not name.startswith("."))
    )


def open_file(path: Path) -> StoredFile | None:
    """Open either kind of file. None is a journal that was cut short before its header."""
    if path.is_dir():
        raise bad_file(path, "is a folder, and no file of episodes")
    try:
        return Journal(path) if is_journal(path.name) else ParquetFile(path)
    except UnfinishedJournal:
        return None


def open_files(folder: Path) -> list[StoredFile]:
    """Open the files that hold each episode of the folder once: by number, and then the rest."""
    opened: dict[str, StoredFile | None] = {}
    names = names_in(folder)
    # Readers take no lock, so that they need no right to write. A journal may be renamed while it
    # is listed or opened, so this goes on until the listing has stayed the same.
    while True:
        vanished = None
        for name in _without_folded(names):
            try:
                if name not in opened:
                    opened[name] = open_file(folder / name)
            except FileNotFoundError:
                vanished = name
        earlier, names = names, names_in(folder)
        if names == earlier:
            break
    if vanished is not None:
        raise bad_file(folder / vanished, "is a link to nothing")
    files = [file for name in _without_folded(names) if (file := opened[name]) is not None]
    files.sort(key=lambda file: (file.numbers is None, file.numbers))
    files = _without_stale_copies(files)
    for before, after in pairwise(files):
        _require_same_folder(before, after)
    return files


def _without_folded(names: list[str]) -> list[str]:
    """Leave out a journal whose recorder was killed between folding it and removing it."""
    present = set(names)
    return [
        name
        for name in names
        if not (is_journal(name) and (own := numbers_in(name)) and parquet_name(own) in present)
    ]


def _without_stale_copies(files: list[StoredFile]) -> list[StoredFile]:
    """Leave out a journal that was copied while it was open, if its later state is here too."""
    by_journal: dict[object, StoredFile] = {}
    for file in files:
        first = by_journal.setdefault(file.journal_id or file, file)
        if first is not file and (file.numbers or len(file.episodes) > len(first.episodes)):
            shorter, longer = sorted([file, first], key=lambda each: len(each.episodes))
            raise bad_file(shorter.path, f"repeats episodes of {printable(longer.path.name)}")
    return list(by_journal.values())


def _require_same_folder(before: StoredFile, after: StoredFile) -> None:
    other = printable(before.path.name)
    if changes := spec_changes(before.header.specs, after.header.specs):
        raise bad_file(after.path, f"has other specs than {other}: {'; '.join(changes)}")
    if before.numbers and after.numbers and after.numbers.first <= before.numbers.last:
        raise bad_file(after.path, f"repeats episode numbers of {other}")
