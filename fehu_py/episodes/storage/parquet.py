"""A Parquet file of episodes: writing one from a journal, and reading it."""

import contextlib
import functools
import io
import zlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from fehu_py._core.errors import ElementError, printable
from fehu_py.episodes.storage.arrow import ArrowTable, pq
from fehu_py.episodes.storage.errors import EpisodeFileError, bad_file, reading
from fehu_py.episodes.storage.header import JOURNAL_ID, read_header
from fehu_py.episodes.storage.stored_file import Span, StoredFile, numbers_in, parquet_name
from fehu_py.episodes.storage.table import schema_of

_GROUPS, _CHECKSUM = "fehu_py.row_groups", "fehu_py.checksum"
_NULLABLE_DTYPES = {"bool": "boolean"} | {
    f"{kind.lower()}{bits}": f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)
}


def write_parquet(source: StoredFile, path: Path) -> None:
    """Write the groups of `source` as the row groups of a new file."""
    schema = _with_pandas_types(schema_of(source.header))
    fields = {**source.header.fields, _GROUPS: msgspec.json.encode(source.groups).decode()}
    if source.journal_id is not None:
        fields[JOURNAL_ID] = source.journal_id
    options = _writer_options(schema)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for index in range(len(source.groups)):
            writer.write_table(source.read_group(index))
        writer.add_key_value_metadata({**fields, _CHECKSUM: footer_checksum(fields)})


def _with_pandas_types(schema: Any) -> Any:
    """Name pandas' nullable type for bools and integers, which a null would make floats or objects.

    This is the metadata that pandas writes itself, as its "Developer" page describes it.
    """
    columns = [
        {
            "name": field.name,
            "field_name": field.name,
            "pandas_type": str(field.type),
            "numpy_type": _NULLABLE_DTYPES[str(field.type)],
            "metadata": None,
        }
        for field in schema
        if field.name not in ("episode", "step") and str(field.type) in _NULLABLE_DTYPES
    ]
    described = {"index_columns": [], "column_indexes": [], "columns": columns}
    return schema.with_metadata({"pandas": msgspec.json.encode(described)})


def _writer_options(schema: Any) -> dict[str, Any]:
    """Choose how each of Parquet's columns is encoded, which pyarrow asks for by dotted path."""
    pq.write_table(schema.empty_table(), empty := io.BytesIO())
    types: dict[str, set[str]] = {}
    for column in pq.ParquetFile(empty).schema:
        # Keys with dots can give two columns one path. If their types differ, both stay plain.
        types.setdefault(column.path, set()).add(column.physical_type)
    floats = [path for path, own in types.items() if own <= {"FLOAT", "DOUBLE"}]
    encodings = dict.fromkeys(floats, "BYTE_STREAM_SPLIT")
    encodings |= dict.fromkeys(["episode", "step"], "DELTA_BINARY_PACKED")
    # A dictionary is no use for floats and images, and would take 0.0 and -0.0 for one number.
    repeating = {"INT32", "INT64", "BYTE_ARRAY"}
    return {
        "compression": "zstd",
        "compression_level": 9,
        "column_encoding": encodings,
        "use_dictionary": [
            p for p, own in types.items() if own <= repeating and p not in encodings
        ],
        "write_statistics": [p for p, own in types.items() if "FIXED_LEN_BYTE_ARRAY" not in own],
        "write_page_checksum": True,
    }


def footer_checksum(fields: Mapping[str, str]) -> str:
    """Sum up our part of the footer, which Parquet's own checksums do not cover."""
    own = [fields[key] for key in sorted(fields) if key.startswith("fehu_py.") and key != _CHECKSUM]
    return f"{zlib.crc32(''.join(own).encode()):08x}"


class ParquetFile(StoredFile):
    """A folded file. It is opened anew for each group, so a large folder keeps no files open."""

    def __init__(self, path: Path, size: int | None = None, stamp: int | None = None) -> None:
        self.path, self.numbers = path, numbers_in(path.name)
        with path.open("rb") if size is None else self._reopen(size, stamp) as file:
            self._identity = _identity(file)
        with reading(path):
            footer = _footer(self)
            stored = (footer.metadata or {}).items()
            fields = {k.decode(): v.decode() for k, v in stored if k.startswith(b"fehu_py.")}
            self.header, self.journal_id = read_header(path, fields), fields.get(JOURNAL_ID)
            if fields.get(_CHECKSUM) != footer_checksum(fields):
                raise ElementError("its footer does not match its checksum")
            self.groups = msgspec.json.decode(fields.get(_GROUPS, ""), type=list[Span])
            if not (0 < len(self.groups) == footer.num_row_groups and _is_in_order(self.groups)):
                raise ElementError("its list of row groups is wrong")
        own_name = parquet_name(Span(self.groups[0].first, self.groups[-1].last))
        if path.name != own_name:
            raise bad_file(path, f"has been renamed, and is read only as {own_name}")

    def read_group(self, index: int) -> ArrowTable:
        """Return the rows of one row group."""
        with reading(self.path), self._reopen(*self._identity) as file:
            reader = pq.ParquetFile(
                file, metadata=_footer(self), pre_buffer=False, page_checksum_verification=True
            )
            # With no threads of pyarrow's, reading is safe in a forked process.
            table = reader.read_row_group(index, use_threads=False)
            if table.schema != schema_of(self.header):
                raise ElementError("its columns are not those of its specs")
            return table

    def saved(self) -> tuple[Path, int, int]:
        """Return the arguments that open this very file again."""
        return self.path, *self._identity

    @contextlib.contextmanager
    def _reopen(self, size: int, stamp: int | None) -> Iterator[BinaryIO]:
        # A folder that is recorded anew has files of the same names, which are not damaged.
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            if (found := _identity(file))[0] == size and stamp in (None, found[1]):
                yield file
                return
        raise EpisodeFileError(
            f"{printable(str(self.path))} has been removed or replaced since load opened it: "
            "load the folder again"
        )


def _identity(file: BinaryIO) -> tuple[int, int]:
    """Return a file's size, and a checksum of its footer, which holds its journal's random id."""
    # Parquet ends with the footer, the footer's length in four bytes, and four bytes of magic.
    size = file.seek(0, io.SEEK_END)
    file.seek(max(size - 8, 0))
    file.seek(max(size - 8 - int.from_bytes(file.read(4), "little"), 0))
    return size, zlib.crc32(file.read())


@functools.lru_cache(maxsize=8)
def _footer(stored: ParquetFile) -> Any:
    with stored.path.open("rb") as file:
        return pq.ParquetFile(file).metadata


def _is_in_order(groups: list[Span]) -> bool:
    """Say whether each group starts in the episode where the one before ended, or in the next."""
    is_joined = all(after.first - before.last in (0, 1) for before, after in pairwise(groups))
    return is_joined and all(0 <= group.first <= group.last for group in groups)
