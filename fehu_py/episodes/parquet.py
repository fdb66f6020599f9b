"""The table of episodes, with one row for each observation, and the Parquet file that holds it.

`table_of` makes a table from a journal's chunks, and `episode_parts` checks one and cuts it into
episodes. `write_parquet` and `ParquetFile` store and fetch such tables as row groups.
"""

import contextlib
import functools
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import (
    ElementError,
    FehuError,
    UnsupportedSpaceError,
    describe,
    each_item,
    printable,
    under,
)
from fehu_py._core.frozen_arrays import from_little_endian
from fehu_py._core.numbers import Array, Policy
from fehu_py.env import Info
from fehu_py.episodes.columns import (
    ArrowArray,
    ArrowTable,
    gathered,
    numbers_of,
    pa,
    pq,
    read_column,
    spread,
    texts_of,
    write_column,
)
from fehu_py.episodes.files import (
    JOURNAL_ID,
    Chunk,
    EpisodeFileError,
    Header,
    Span,
    StoredFile,
    bad_file,
    numbers_in,
    parquet_name,
    read_header,
    reading,
    unpacked_batch,
)
from fehu_py.episodes.infos import read_info
from fehu_py.spaces.base import Space, planned
from fehu_py.spaces.compiler import validator
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.spaces.stacking import stack, validate_batch
from fehu_py.transforms.batches import Column, joined

_ROWS_A_PIECE = 512


def pieces_of(n: int) -> list[slice]:
    """Divide rows, so that work on Python objects, which are large, copies only a few at once."""
    return [slice(start, start + _ROWS_A_PIECE) for start in range(0, n, _ROWS_A_PIECE)]


def _schema_of(header: Header) -> Any:
    """Return the names and types of the columns."""
    return pa.schema(
        {
            "episode": pa.int64(),
            "step": pa.int64(),
            "observation": _column_type(header.observation_space),
            "action": _column_type(header.action_space),
            "reward": pa.float64(),
            "terminated": pa.bool_(),
            "truncated": pa.bool_(),
            "info": pa.large_string(),
            "seed": pa.large_string(),
            "options": pa.large_string(),
        }
    )


@planned
def _column_type(space: Space[Any]) -> Any:
    return write_column(space, stack(space, []), 0).type


def image_bytes(*spaces: Space[Any]) -> int:
    """Return the room that the images of one row take in Arrow, where even a null takes it all."""
    return sum(_binary_width(_column_type(space)) for space in spaces)


def _binary_width(column: Any) -> int:
    if pa.types.is_struct(column):
        return sum(_binary_width(field.type) for field in column)
    return column.byte_width if pa.types.is_fixed_size_binary(column) else 0


def require_distinct_names(header: Header) -> None:
    """Refuse fields whose names differ only by case, since SQL engines take one for the other."""
    _require_distinct(pa.struct(_schema_of(header)))


def _require_distinct(column: Any) -> None:
    names: dict[str, str] = {}
    for field in map(column.field, range(column.num_fields)):
        if (other := names.setdefault(field.name.lower(), field.name)) != field.name:
            raise UnsupportedSpaceError(
                f"the columns {describe(other)} and {describe(field.name)} would differ only by "
                f"case, and SQL would read one for the other: rename {describe(field.name)}"
            )
        with under(*[field.name] if pa.types.is_struct(column) else []):
            _require_distinct(field.type)


def table_of(header: Header, chunks: Sequence[Chunk], first_episode: int) -> ArrowTable:
    """Make the table of consecutive chunks, of which the first belongs to `first_episode`."""
    if any([len(chunk.rewards) != 8 * chunk.steps for chunk in chunks]):
        raise ElementError("a chunk does not have one reward for each step")
    rows = np.array([chunk.rows for chunk in chunks])
    is_last = np.array([chunk.ending is not None for chunk in chunks])
    ends = np.cumsum(rows)
    starts, n = ends - rows, int(ends[-1])
    steps = n - int(is_last.sum())
    # The last row of an episode has only an observation and its info.
    has_step = ~np.isin(np.arange(n), ends[is_last] - 1)
    is_first = np.isin(np.arange(n), starts)
    flags = np.zeros((2, n), bool)
    for chunk, end in zip(chunks, ends.tolist(), strict=True):
        if chunk.steps and chunk.ending:
            flags[:, end - 2] = chunk.ending
    with under("observation"):
        packed = [chunk.observations for chunk in chunks]
        observations = unpacked_batch(header.observation_space, header.out_of_bounds, packed, n)
    with under("action"):
        packed = [chunk.actions for chunk in chunks]
        actions = unpacked_batch(header.action_space, "raise", packed, steps)
    rewards = b"".join([chunk.rewards for chunk in chunks])
    infos: list[str | None] = []
    for chunk in chunks:
        infos += [None] * chunk.rows if chunk.infos is None else chunk.infos
    columns = [
        np.repeat(first_episode + np.cumsum(is_last) - is_last, rows),
        np.arange(n) + np.repeat([chunk.first_step for chunk in chunks] - starts, rows),
        write_column(header.observation_space, observations, n),
        spread(write_column(header.action_space, actions, steps), has_step),
        spread(pa.array(from_little_endian(rewards, DTYPES["float64"], (steps,))), has_step),
        pa.array(flags[0], mask=~has_step),
        pa.array(flags[1], mask=~has_step),
        pa.array(infos, pa.large_string()),
        spread(pa.array([chunk.seed for chunk in chunks], pa.large_string()), is_first),
        spread(pa.array([chunk.options for chunk in chunks], pa.large_string()), is_first),
    ]
    return pa.Table.from_arrays(columns, schema=_schema_of(header))


class EpisodePart(NamedTuple):
    """The rows that one episode has in one table, checked. Its arrays are views of the table.

    If `is_last`, it has one observation and one info more than it has steps. The flags are those
    of its last step.
    """

    episode: int
    first_step: int
    is_last: bool
    observations: list[Column]
    actions: list[Column]
    rewards: Array
    terminated: bool
    truncated: bool
    infos: list[Info]
    seed: int | None
    options: Info | None


class CheckedRows(NamedTuple):
    """The rows of a table. The fields from `actions` on leave out the rows that have no step."""

    episodes: Array
    steps: Array
    has_step: Array
    observations: Sequence[Column]
    actions: Sequence[Column]
    rewards: Array
    terminated: Array
    truncated: Array

    @property
    def goes_on(self) -> bool:
        """Whether the last episode has more rows than these."""
        return bool(self.has_step[-1])


def checked_rows(header: Header, table: ArrowTable) -> CheckedRows:
    """Check and read a table that has the header's schema, but for its infos, seeds and options."""
    table.validate(full=True)
    column = {name: _whole(table[name]) for name in table.column_names}
    episodes, steps = numbers_of(column["episode"]), numbers_of(column["step"])
    has_step = numbers_of(column["reward"].is_valid())
    goes_on = episodes[1:] == episodes[:-1]
    if (goes_on != has_step[:-1]).any() or (np.diff(steps)[goes_on] != 1).any():
        raise ElementError("its rows are not the steps of whole episodes, in order")
    rewards = numbers_of(column["reward"].drop_null())
    if np.isnan(rewards).any():
        raise ElementError("NaN is no reward", ("reward",))
    terminated, truncated = (_flags(column, name, has_step) for name in ("terminated", "truncated"))

    with under("observation"):
        space, setting = header.observation_space, inherited_setting(header.out_of_bounds)
        observations = _validated_columns(space, setting, column["observation"], episodes, steps)
    with under("action"):
        present = gathered(column["action"], has_step)
        actions = _validated_columns(
            header.action_space, "raise", present, episodes[has_step], steps[has_step]
        )
    return CheckedRows(
        episodes, steps, has_step, observations, actions, rewards, terminated, truncated
    )


def episode_parts(header: Header, table: ArrowTable) -> Iterator[EpisodePart]:
    """Check a table that has the header's schema, and cut it where a new episode starts."""
    episodes, steps, has_step, observations, actions, rewards, *flags = checked_rows(header, table)
    terminated, truncated = (each.tolist() for each in flags)
    infos = texts_of(_whole(table["info"]))
    starts = np.concatenate([[0], np.flatnonzero(~has_step[:-1]) + 1])
    firsts = zip(
        episodes[starts].tolist(),
        steps[starts].tolist(),
        texts_of(_whole(table["seed"]).take(starts)),
        texts_of(_whole(table["options"]).take(starts)),
        strict=True,
    )
    spans = pairwise([*starts.tolist(), len(table)])
    # Each part before this one has ended, and so has one step fewer than it has rows.
    for before, ((start, end), first) in enumerate(zip(spans, firsts, strict=True)):
        episode, first_step, seed, options = first
        is_last = not has_step[end - 1]
        own_steps = slice(start - before, end - before - is_last)
        yield EpisodePart(
            episode,
            first_step,
            is_last,
            [leaf[start:end] for leaf in observations],
            [leaf[own_steps] for leaf in actions],
            rewards[own_steps],
            True in terminated[own_steps],
            True in truncated[own_steps],
            _dicts("info", infos[start:end], episode),
            None if seed is None else _seed(seed),
            None if options is None else _dicts("options", [options], episode)[0],
        )


def _whole(column: Any) -> ArrowArray:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _flags(column: dict[str, ArrowArray], name: str, has_step: Array) -> Array:
    """Return one flag for each step. Only the step before an episode's last row may have it set."""
    with under(name):
        flags = numbers_of(gathered(column[name], has_step))
        if (flags & np.append(has_step[1:], True)[has_step]).any():
            raise ElementError("an episode goes on after its end")
    return flags


def _validated_columns(
    space: Space[Any], setting: OutOfBounds, array: ArrowArray, episodes: Array, steps: Array
) -> list[Column]:
    """Read a column of elements, check their membership, and return one column for each leaf."""

    def validated(leaf: Space[Any], column: Column) -> Any:
        if isinstance(column, tuple):  # Its rows still share the table's memory, so copy them.
            return tuple(
                each_item(validator(leaf, Policy(cast=True, copy=True, bounds=setting)), column)
            )
        return validate_batch(leaf, column, len(array), Policy(bounds=setting))

    leaves = leaves_of(space)
    if len(array) > _ROWS_A_PIECE and not all(isinstance(x, Numbers) for x in leaves.spaces):
        pieces = [
            _validated_columns(space, setting, array[rows], episodes[rows], steps[rows])
            for rows in pieces_of(len(array))
        ]
        return list(map(joined, *pieces))
    columns = leaves.split(read_column(space, array))
    try:
        return leaves.each_column(repeat(validated), leaves.spaces, columns)
    except FehuError as error:
        row, error.path = int(error.path[0]), error.path[1:]
        place = f"in episode {episodes[row]}, step {steps[row]}"
        raise error.explained(f" ({place})", kind=ElementError) from None


def _dicts(name: str, texts: Sequence[str | None], episode: int) -> list[Info]:
    try:
        return [{} if text in ("{}", None) else read_info(text) for text in texts]
    except ElementError as error:
        raise error.under(name).explained(f" (in episode {episode})") from None


def _seed(digits: str) -> int:
    if not (digits.isascii() and digits.isdecimal()):
        raise ElementError(f"expected decimal digits, got {describe(digits)}", ("seed",))
    return int(digits)


_GROUPS, _CHECKSUM = "fehu_py.row_groups", "fehu_py.checksum"
_NULLABLE_DTYPES = {"bool": "boolean"} | {
    f"{kind.lower()}{bits}": f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)
}


def write_parquet(source: StoredFile, path: Path) -> None:
    """Write the groups of `source` as the row groups of a new file."""
    schema = _with_pandas_types(_schema_of(source.header))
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
    """Return a checksum of our fields in the footer, which Parquet's own do not cover."""
    own = [fields[key] for key in sorted(fields) if key.startswith("fehu_py.") and key != _CHECKSUM]
    return f"{zlib.crc32(''.join(own).encode()):08x}"


class ParquetFile(StoredFile):
    """A Parquet file. It is opened anew for each group, so a large folder keeps no files open.

    Given a `size` or a `stamp`, as in its `identity`, it refuses a file that has another.
    """

    def __init__(self, path: Path, size: int | None = None, stamp: int | None = None) -> None:
        self.path, self.numbers = path, numbers_in(path.name)
        with path.open("rb") if size is None else self._reopen(size, stamp) as file:
            self.identity = _identity(file)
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
        return self._read_columns(index, None)

    def read_rewards(self, index: int) -> tuple[Array, Array]:
        """Return the episode and the reward of each step in one row group."""
        steps = self._read_columns(index, ["episode", "reward"]).drop_null()
        return steps["episode"].to_numpy(), steps["reward"].to_numpy()

    def _read_columns(self, index: int, names: list[str] | None) -> ArrowTable:
        with reading(self.path), self._reopen(*self.identity) as file:
            reader = pq.ParquetFile(
                file, metadata=_footer(self), pre_buffer=False, page_checksum_verification=True
            )
            if reader.schema_arrow != _schema_of(self.header):
                raise ElementError("its columns are not those of its specs")
            # With no threads of pyarrow's, reading is safe in a forked process.
            return reader.read_row_group(index, names, use_threads=False)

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
