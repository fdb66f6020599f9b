"""`StoredFile`: what a journal and a Parquet file have in common, and how each is named."""

import abc
import re
from pathlib import Path
from typing import NamedTuple

from fehu_py.episodes.storage.arrow import ArrowTable
from fehu_py.episodes.storage.header import Header


class Span(NamedTuple):
    """The episodes from `first` to `last`, both included."""

    first: int
    last: int


def parquet_name(numbers: Span) -> str:
    """Name the Parquet file of these episodes."""
    return f"episodes-{numbers.first:09}-{numbers.last:09}.parquet"


def sealed_name(numbers: Span) -> str:
    """Name the journal that has been given these numbers, and is to become that file."""
    return f".episodes-{numbers.first:09}-{numbers.last:09}.journal"


def numbers_in(name: str) -> Span | None:
    """Invert either of the two. None for any other name, such as that of an open journal."""
    if found := re.search(r"-([0-9]{9,18})-([0-9]{9,18})\.", name):
        numbers = Span(int(found[1]), int(found[2]))
        if name in (parquet_name(numbers), sealed_name(numbers)):
            return numbers
    return None


class StoredFile(abc.ABC):
    """Whole episodes, whose rows are read a group at a time. An episode may span several groups.

    `groups` holds the episodes that each group has rows of, by the values of the column `episode`.
    Those count from 0 in a journal that has no `numbers` yet. Files with one `journal_id` are
    states of one journal.
    """

    path: Path
    header: Header
    journal_id: str | None
    numbers: Span | None
    groups: list[Span]

    @property
    def episodes(self) -> range:
        """The values of the column `episode`."""
        return range(self.groups[0].first, self.groups[-1].last + 1) if self.groups else range(0)

    @abc.abstractmethod
    def read_group(self, index: int) -> ArrowTable:
        """Return the rows of one group, with the schema of the header."""

    @abc.abstractmethod
    def saved(self) -> tuple[Path, int, int]:
        """Return what a pickle holds of it: the arguments of the `ParquetFile` that it is."""
