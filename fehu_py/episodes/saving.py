"""`save`: add episodes that are already whole to a folder."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from fehu_py._core.arguments import DTYPES, bool_argument, int_argument
from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    describe,
    printable,
    under,
)
from fehu_py._core.frozen_arrays import little_endian_bytes
from fehu_py._core.numbers import FIT, Policy, to_array
from fehu_py.env.step import refuse_nan_rewards
from fehu_py.episodes.buffer import steps_a_chunk
from fehu_py.episodes.episode import Episode
from fehu_py.episodes.files import Chunk, Header, PackedColumn
from fehu_py.episodes.folder import folder_argument
from fehu_py.episodes.infos import info_text, options_text
from fehu_py.episodes.journal import chunk_record
from fehu_py.episodes.writer import FolderWriter
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting, out_of_bounds_argument
from fehu_py.spaces.stacking import validate_batch
from fehu_py.wire import Codec
from fehu_py.wire.documents.writing import specs_of


def save(episodes: Iterable[Episode[Any, Any]], folder: str | os.PathLike[str]) -> int:
    """Add episodes to a folder, in order, and return their number.

    Each is added whole or not at all. If this raises, the error says how many were added, and
    those stay in the folder.

    Args:
        episodes: Any iterable, such as what `load` or `collect` gives. It is read one at a time.
        folder: Where the files go, as for `Recorder`. All its episodes must have the same specs.

    >>> import gymnasium, tempfile
    >>> from fehu_py.episodes import collect, load
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> env = from_gymnasium(gymnasium.make("CartPole-v1"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(collect(env, lambda observation: 0, episodes=2, seed=0), folder)
    ...     load(folder).lengths
    2
    array([11, 10])
    """
    path, count = folder_argument(folder), 0
    if not isinstance(episodes, Iterable):
        raise ArgumentTypeError(
            f"episodes must be iterable, as a list is, got {describe(episodes)}"
        )
    try:
        # A file has one header, so an episode with another `out_of_bounds` starts a new file.
        for header, run in groupby(map(_packed, episodes), itemgetter(0)):
            with contextlib.closing(FolderWriter(path, header)) as writer:
                writer.open()
                for _, records, unpacked_size in run:
                    journal = writer.write_episode(None, records, unpacked_size)
                    writer.journal, count = journal, count + 1
                    writer.seal_if_full()
                    writer.fold_in_background()
    except BaseException as error:
        error.add_note(f"save had added {count} of the episodes to {printable(str(path))}")
        raise
    return count


def _packed(episode: object) -> tuple[Header, tuple[bytes, ...], int]:
    """Return an episode's header, its records for a journal, and their size before compression."""
    if not isinstance(episode, Episode):
        raise ArgumentTypeError(f"each episode must be an Episode, got {describe(episode)}")
    header = Header(specs_of(episode), out_of_bounds_argument(episode.out_of_bounds))
    records, sizes = zip(*map(chunk_record, _chunks(header, episode)), strict=True)
    return header, records, sum(sizes)


def _chunks(header: Header, episode: Episode[Any, Any]) -> Iterator[Chunk]:
    """Cut an episode into chunks. It may have been made by hand, so check all that `load` will."""
    n, capacity = len(episode), steps_a_chunk(header)
    if not n:
        raise ElementError("an episode with no step cannot be stored: leave it out")
    if len(episode.infos) != n + 1 or not all(isinstance(x, dict) for x in episode.infos):
        raise ElementError(f"{n} steps need {n + 1} infos, each a dict", ("info",))
    if not isinstance(episode.options, dict | None):
        raise ElementError(
            f"expected a dict or None, got {describe(episode.options)}", ("options",)
        )
    with under("observation"):
        setting = inherited_setting(header.out_of_bounds)
        observations = _columns(episode.observation_space, episode.observations, n + 1, setting)
    with under("action"):
        actions = _columns(episode.action_space, episode.actions, n, "raise")
    with under("reward"):
        rewards = to_array(episode.rewards, DTYPES["float64"], (n,), FIT)
    refuse_nan_rewards(rewards)
    seed = None if episode.seed is None else str(int_argument("seed", episode.seed, 0))
    terminated = bool_argument("terminated", episode.terminated)
    ending = terminated, bool_argument("truncated", episode.truncated)
    for start in range(0, n, capacity):
        stop = min(start + capacity, n)
        rows = slice(start, stop + (stop == n))
        yield Chunk(
            first_step=start,
            steps=stop - start,
            observations=[_packed_column(column[rows]) for column in observations],
            actions=[_packed_column(column[start:stop]) for column in actions],
            rewards=little_endian_bytes(rewards[start:stop]),
            infos=list(map(info_text, episode.infos[rows])),
            seed=None if start else seed,
            options=None if start else options_text(episode.options),
            ending=ending if stop == n else None,
        )


def _columns(space: Space[Any], batch: Any, n: int, setting: OutOfBounds) -> list[Any]:
    """Check a batch, and give each leaf as an array, or else as a list of messages."""
    leaves = columns_of(space)
    columns = leaves.split(validate_batch(space, batch, n, Policy(cast=True, bounds=setting)))
    return [
        list(map(Codec(leaf, out_of_bounds=setting).encode, column))
        if isinstance(column, tuple)
        else column
        for leaf, column in zip(leaves.spaces, columns, strict=True)
    ]


def _packed_column(column: Any) -> PackedColumn:
    return column if isinstance(column, list) else little_endian_bytes(column)
