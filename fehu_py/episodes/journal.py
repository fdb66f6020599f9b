"""A journal: the file that finished episodes are appended to, until it is folded into Parquet.

It is a line of magic and then records: first the header, and then chunks. A process that is
killed leaves a prefix of what it was writing, so an unfinished end is no damage.
"""

import os
import secrets
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from fehu_py._core.errors import ElementError
from fehu_py._core.numbers import Array
from fehu_py.episodes.columns import ArrowTable, pa
from fehu_py.episodes.files import (
    JOURNAL_ID,
    Chunk,
    Header,
    Span,
    StoredFile,
    bad_file,
    numbers_in,
    read_header,
    reading,
)
from fehu_py.episodes.parquet import image_bytes, table_of

_MAGIC = b"fehu_py journal\n"
# The fields of `_Frame`, and then a checksum of those, which tells damage from an unfinished end.
_FRAME = struct.Struct("<QQQ?I")
_CHECKSUM = struct.Struct("<I")
_FRAME_SIZE = _FRAME.size + _CHECKSUM.size

# A group becomes a Parquet row group, which is the least that is read to find one episode.
_ROWS_A_GROUP = 8192
_BYTES_A_GROUP = 16 * 2**20

_LZ4 = pa.Codec("lz4_raw")
_LZ4_BEST_RATIO = 255
_encode = msgspec.msgpack.Encoder().encode
_decode_chunk = msgspec.msgpack.Decoder(Chunk).decode


class _Frame(NamedTuple):
    """What stands before each record's compressed bytes."""

    size: int
    unpacked_size: int
    rows: int
    ends_episode: bool
    checksum: int


def journal_start(header: Header) -> bytes:
    """Return the first bytes of a journal."""
    fields = {**header.fields, JOURNAL_ID: secrets.token_hex(16)}
    return _MAGIC + _record(_encode(fields), 0, False)


def chunk_record(chunk: Chunk) -> tuple[bytes, int]:
    """Return the record of a chunk, and its size before compression."""
    content = _encode(chunk)
    return _record(content, chunk.rows, chunk.ending is not None), len(content)


def _record(content: bytes, rows: int, ends_episode: bool) -> bytes:
    packed: bytes = _LZ4.compress(content, asbytes=True)
    frame = _FRAME.pack(len(packed), len(content), rows, ends_episode, zlib.crc32(packed))
    return frame + _CHECKSUM.pack(zlib.crc32(frame)) + packed


def _read_frame(data: bytes) -> _Frame:
    if data[_FRAME.size :] != _CHECKSUM.pack(zlib.crc32(data[: _FRAME.size])):
        raise ElementError("the start of a record does not match its checksum")
    return _Frame(*_FRAME.unpack_from(data))


def _content(frame: _Frame, packed: bytes) -> bytes:
    if zlib.crc32(packed) != frame.checksum or frame.unpacked_size > _LZ4_BEST_RATIO * frame.size:
        raise ElementError("a record does not match its checksum")
    content: bytes = _LZ4.decompress(packed, frame.unpacked_size, asbytes=True)
    return content


class UnfinishedJournal(Exception):
    """The journal ends before its header does, so it has no specs and no episodes."""


class Journal(StoredFile):
    """The episodes that a journal held whole when it was opened.

    The file stays open, so they can still be read after a recorder has folded and removed it.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.numbers = path, numbers_in(path.name)
        # Its `read_at` keeps no position, which a forked process would share.
        self._file = pa.OSFile(os.fsencode(path))
        self.groups = []
        with reading(path):
            try:
                self._scan()
            except UnfinishedJournal:
                if self.numbers is None:
                    raise
            if self.numbers and self.episodes != range(self.numbers.first, self.numbers.last + 1):
                raise ElementError("it does not hold as many episodes as its name says")

    def _scan(self) -> None:
        """Read the header, and find the groups from the frames alone."""
        size, read_at = self._file.size(), self._file.read_at
        if not _MAGIC.startswith(read_at(len(_MAGIC), 0)):
            raise bad_file(self.path, "is no journal of a fehu_py recorder")
        # Each whole record's frame, and the offset at which the record ends.
        end, records = len(_MAGIC), []
        while len(data := read_at(_FRAME_SIZE, end)) == _FRAME_SIZE:
            frame = _read_frame(data)
            if (end := end + _FRAME_SIZE + frame.size) > size:
                break
            records.append((frame, end))
        if not records:
            raise UnfinishedJournal
        (frame, end), *chunks = records
        content = _content(frame, read_at(frame.size, end - frame.size))
        fields = msgspec.msgpack.decode(content, type=dict[str, str])
        self.header, self.journal_id = read_header(self.path, fields), fields.get(JOURNAL_ID)
        # Where each group starts in the file, and where the last one ends.
        self._offsets = [end]
        while chunks and not chunks[-1][0].ends_episode:
            chunks.pop()
        self._group(chunks)

    def _group(self, chunks: list[tuple[_Frame, int]]) -> None:
        """Divide the chunks, each given by its frame and its end, into groups of a limited size."""
        first = episode = self.numbers.first if self.numbers else 0
        rows = size = 0
        least_row_size = image_bytes(self.header.observation_space, self.header.action_space)
        for frame, end in chunks:
            rows += frame.rows
            size += max(frame.unpacked_size, frame.rows * least_row_size)
            if rows >= _ROWS_A_GROUP or size >= _BYTES_A_GROUP or end == chunks[-1][1]:
                self.groups.append(Span(first, episode))
                self._offsets.append(end)
                first, rows, size = episode + frame.ends_episode, 0, 0
            episode += frame.ends_episode

    def read_group(self, index: int) -> ArrowTable:
        """Return the rows of one group."""
        with reading(self.path):
            return table_of(self.header, self.read_chunks(index), self.groups[index].first)

    def read_rewards(self, index: int) -> tuple[Array, Array]:
        """Return the episode and the reward of each step in one group."""
        with reading(self.path):
            chunks = self.read_chunks(index)
        is_last = np.array([chunk.ending is not None for chunk in chunks])
        episodes = self.groups[index].first + np.cumsum(is_last) - is_last
        rewards = np.frombuffer(b"".join([chunk.rewards for chunk in chunks]), "<f8")
        return np.repeat(episodes, [chunk.steps for chunk in chunks]), rewards

    def read_chunks(self, index: int) -> list[Chunk]:
        """Return the chunks of one group."""
        start, end = self._offsets[index : index + 2]
        data = self._file.read_at(end - start, start)
        chunks, at = [], 0
        while at < end - start:
            frame = _read_frame(data[at : at + _FRAME_SIZE])
            at += _FRAME_SIZE + frame.size
            chunks.append(chunk := _decode_chunk(_content(frame, data[at - frame.size : at])))
            if (chunk.rows, chunk.ending is not None) != (frame.rows, frame.ends_episode):
                raise ElementError("a record does not hold the rows that it announces")
        return chunks
