"""The table of a file, with one row for each observation: made from chunks, and read as runs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import (
    ElementError,
    FehuError,
    UnsupportedSpaceError,
    describe,
    each_item,
    under,
)
from fehu_py._core.frozen_arrays import from_little_endian
from fehu_py._core.numbers import Array, Policy
from fehu_py.env import Info
from fehu_py.episodes.storage.arrow import ArrowArray, ArrowTable, pa
from fehu_py.episodes.storage.chunks import Chunk, unpacked_batch
from fehu_py.episodes.storage.columns import (
    gathered,
    numbers_of,
    read_column,
    spread,
    texts_of,
    write_column,
)
from fehu_py.episodes.storage.header import Header
from fehu_py.episodes.storage.infos import read_info
from fehu_py.spaces.base import Space, planned
from fehu_py.spaces.compiler.jobs import validator
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.spaces.stacking import stack, validate_batch
from fehu_py.transforms.rows import Column


def schema_of(header: Header) -> Any:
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
    _require_distinct(pa.struct(schema_of(header)))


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
    has_step = np.ones(n, bool)
    has_step[ends[is_last] - 1] = False
    is_first = np.zeros(n, bool)
    is_first[starts] = True
    flags = np.zeros((2, n), bool)
    ended = [chunk.steps > 0 and chunk.ending is not None for chunk in chunks]
    if endings := [chunk.ending for chunk in chunks if chunk.steps and chunk.ending]:
        flags[:, ends[ended] - 2] = np.transpose(endings)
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
    return pa.Table.from_arrays(columns, schema=schema_of(header))


class Run(NamedTuple):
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


def runs_of(header: Header, table: ArrowTable) -> Iterator[Run]:
    """Check a table that has the header's schema, and cut it where a new episode starts."""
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
        observations = _members(space, setting, column["observation"], episodes, steps)
    with under("action"):
        present = gathered(column["action"], has_step)
        actions = _members(
            header.action_space, "raise", present, episodes[has_step], steps[has_step]
        )
    infos = texts_of(column["info"])

    starts = np.concatenate([[0], np.flatnonzero(~goes_on) + 1])
    firsts = zip(
        episodes[starts].tolist(),
        steps[starts].tolist(),
        texts_of(column["seed"].take(starts)),
        texts_of(column["options"].take(starts)),
        strict=True,
    )
    spans = pairwise([*starts.tolist(), len(table)])
    # Each run before this one has ended, and so has one step fewer than it has rows.
    for before, ((start, end), first) in enumerate(zip(spans, firsts, strict=True)):
        episode, first_step, seed, options = first
        is_last = not has_step[end - 1]
        own_steps = slice(start - before, end - before - is_last)
        yield Run(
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


def _flags(column: dict[str, ArrowArray], name: str, has_step: Array) -> list[bool]:
    """Return one flag for each step. Only the step before an episode's last row may have it set."""
    with under(name):
        flags = numbers_of(gathered(column[name], has_step))
        if (flags & np.append(has_step[1:], True)[has_step]).any():
            raise ElementError("an episode goes on after its end")
    listed: list[bool] = flags.tolist()
    return listed


def _members(
    space: Space[Any], setting: OutOfBounds, array: ArrowArray, episodes: Array, steps: Array
) -> list[Column]:
    """Read a column of elements, check their membership, and return one column for each leaf."""

    def validated(leaf: Space[Any], column: Column) -> Any:
        if isinstance(column, tuple):  # Its rows are lists and views, to convert and copy.
            return tuple(
                each_item(validator(leaf, Policy(cast=True, copy=True, bounds=setting)), column)
            )
        return validate_batch(leaf, column, len(array), Policy(bounds=setting))

    leaves = leaves_of(space)
    columns = leaves.split(read_column(space, array))
    try:
        return leaves.each_column(repeat(validated), leaves.spaces, columns)
    except FehuError as error:
        row = int(error.path[0])
        place = f"in episode {episodes[row]}, step {steps[row]}"
        raise ElementError(f"{error.reason} ({place})", error.path[1:]) from None


def _dicts(name: str, texts: Sequence[str | None], episode: int) -> list[Info]:
    try:
        return [{} if text is None else read_info(text) for text in texts]
    except ElementError as error:
        raise ElementError(f"{error.reason} (in episode {episode})", (name,)) from None


def _seed(digits: str) -> int:
    if not (digits.isascii() and digits.isdecimal()):
        raise ElementError(f"expected decimal digits, got {describe(digits)}", ("seed",))
    return int(digits)
