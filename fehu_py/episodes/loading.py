"""`load`: the episodes of a folder as a lazy sequence, migrated to today's spaces if need be."""

import bisect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, chain
from typing import Any, Generic, Self, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from fehu_py._core.arguments import Integer, bool_argument, int_argument, ordered_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    Path,
    StateError,
    describe,
    located,
    printable,
    under,
)
from fehu_py._core.numbers import Array
from fehu_py._core.rng import draw_seeds, make_rng
from fehu_py.episodes.columns import ArrowTable, numbers_of
from fehu_py.episodes.episode import Episode
from fehu_py.episodes.files import Header, StoredFile, reading
from fehu_py.episodes.folder import folder_argument, open_files
from fehu_py.episodes.minibatches import Minibatch, RowGroup, ShuffledPass
from fehu_py.episodes.parquet import (
    CheckedRows,
    EpisodePart,
    ParquetFile,
    checked_rows,
    episode_parts,
    pieces_of,
)
from fehu_py.spaces.base import (
    Space,
    is_partial,
    space_argument,
)
from fehu_py.spaces.compiler import restorer
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.transforms.batches import Column, joined, picked_rows
from fehu_py.transforms.migrations import migration_at
from fehu_py.transforms.padding import pad_batch, pad_space

Obs = TypeVar("Obs", default=Any)
Act = TypeVar("Act", default=Any)


@final
class Episodes(Sequence[Episode[Obs, Act]], Generic[Obs, Act]):
    """The episodes that a folder held when `load` was called. Each is read when it is asked for.

    Iterating is the fastest way through them. An index reads only the row groups of its episode,
    and a slice is lazy too. Once no journal is left, it can be pickled for a data loader's workers.

    Args:
        files: The folder's files, which `load` has opened.
        migration: What `load` has made of its other arguments.
    """

    def __init__(self, files: Sequence[StoredFile], migration: "_Migration") -> None:
        self._files, self._migration = files, migration
        # The position of each file's first episode, and then the number of episodes.
        self._starts = list(accumulate([len(file.episodes) for file in files], initial=0))
        self._positions = range(self._starts[-1])
        # The group that was read last, since the next index is likely to be in it too.
        self._last_group: tuple[StoredFile, int, ArrowTable] | None = None

    @property
    def observation_space(self) -> Space[Obs]:
        """The space that `load` was given, or else the recorded one."""
        return self._migration.observations.space

    @property
    def action_space(self) -> Space[Act]:
        """The space that `load` was given, or else the recorded one."""
        return self._migration.actions.space

    @property
    def out_of_bounds(self) -> OutOfBounds:
        """The environment's setting. It is "warn" if any file was recorded with that."""
        settings = [file.header.out_of_bounds for file in self._files]
        return "warn" if "warn" in settings else settings[-1]

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of steps in each episode. No observation is read for it."""
        return self._totals[0].copy()

    @property
    def returns(self) -> NDArray[np.float64]:
        """The sum of each episode's rewards. No observation is read for it."""
        return self._totals[1].copy()

    def batches(
        self,
        size: Integer,
        *,
        window: Integer | None = None,
        seed: Integer | None = None,
        pad: bool = False,
        memory: Integer = 2**30,
    ) -> Iterator[Minibatch]:
        """Make one pass over the steps, in shuffled minibatches. The last one may be short.

        Args:
            size: The number of transitions, or of windows, in a minibatch.
            window: Give every run of this many steps within an episode. Arrays then have the axes
                `(size, window, ...)`, and any other leaf is `size` tuples of `window` elements.
                A window longer than every episode is refused.
            seed: The same seed gives the same pass over the same files, so give each pass its
                own. None draws one.
            pad: Whether to give observations and actions as `fehu_py.pad_batch` does.
            memory: The bytes of data to hold at once. More data than that is shuffled a random
                choice of row groups at a time. A row group is about 8,192 steps or 16 MiB.
        """
        size, memory = int_argument("size", size, 1), int_argument("memory", memory, 1)
        rng = make_rng(draw_seeds(1)[0] if seed is None else seed)
        if window is not None:
            window = int_argument("window", window, 1)
            if self and window > (longest := self.lengths.max()):
                raise ArgumentError(
                    f"window is {describe(window)}, but the longest of the {self!r} has {longest} "
                    f"steps: give a window of at most {longest}"
                )
        pad = bool_argument("pad", pad)
        sides = self._migration.observations, self._migration.actions
        spaces = [side.padded_space if pad else side.space for side in sides]
        read = partial(self._read_rows, pad)
        shuffled = ShuffledPass(self._groups(), read, spaces[0], spaces[1], window)
        return shuffled.batches(size, memory, rng)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Episode[Obs, Act]: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Episode[Obs, Act] | Self:
        if isinstance(index, slice):
            part = type(self)(self._files, self._migration)
            part._positions = self._positions[index]
            return part
        if not -len(self) <= (index := int_argument("index", index)) < len(self):
            raise IndexError(f"there is no episode at {index}, since there are {len(self)}")
        position = self._positions[index]
        [episode] = self._read(position, position + 1)
        return episode

    def __iter__(self) -> Iterator[Episode[Obs, Act]]:
        if self._positions.step != 1:
            return map(self.__getitem__, range(len(self)))
        return self._read(self._positions.start, self._positions.stop)

    def __repr__(self) -> str:
        return f"<{len(self)} episodes of {printable(str(self._files[0].path.parent))}>"

    def __copy__(self) -> Self:
        return self[:]  # Unlike a pickle, it may share an open journal.

    def __getstate__(self) -> tuple[Any, ...]:
        files = []
        for file in self._files:
            if not isinstance(file, ParquetFile):  # A recorder may fold and remove a journal.
                raise StateError(
                    f"the episodes in {printable(str(file.path))} cannot be pickled while they are "
                    "in a journal: close the recorder, or after a crash open and close a new one, "
                    "and load again"
                )
            files.append((file.path, *file.identity))
        return files, self._migration.arguments, self._positions

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        saved, arguments, positions = state
        files = [ParquetFile(*each) for each in saved]
        Episodes.__init__(self, files, _Migration(files[0].header, *arguments))
        self._positions = positions

    def _groups(self) -> list[RowGroup]:
        """List the groups that have rows of these episodes, in the order of the files."""
        positions = self._positions if self._positions.step > 0 else self._positions[::-1]
        groups = []
        for file, before in zip(self._files, self._starts, strict=False):
            shift = file.episodes.start - before
            numbers = range(positions.start + shift, positions.stop + shift, positions.step)
            for index, (first, last) in enumerate(file.groups):
                own = numbers[bisect.bisect_left(numbers, first) : bisect.bisect(numbers, last)]
                groups.append(RowGroup(file, index, own))
        return [group for group in groups if group.episodes]

    @cached_property
    def _totals(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The lengths and the returns."""
        lengths, returns = np.zeros(self._starts[-1], np.int64), np.zeros(self._starts[-1])
        before = dict(zip(self._files, self._starts, strict=False))
        for file, index, _ in self._groups():
            numbers, rewards = file.read_rewards(index)
            positions = numbers - file.episodes.start + before[file]
            np.add.at(lengths, positions, 1)
            np.add.at(returns, positions, rewards)
        return lengths.take(self._positions), returns.take(self._positions)

    def _read_rows(self, pad: bool, group: RowGroup, n: int | None) -> CheckedRows:
        """Read a group's wanted episodes, or with `n` only the start of the first of them."""
        file, index, wanted = group
        with reading(file.path):
            table = self._rows(file, index, wanted if n is None else wanted[:1])
            # An episode's last step is checked together with the row after it.
            if n is not None and len(table) > n + 1:
                table = table.slice(0, n)
            if n is not None or len(wanted) <= file.groups[index].last - file.groups[index].first:
                # Taking copies the rows. A view of them would keep the whole group in memory.
                table = table.take(np.flatnonzero(np.isin(table["episode"].to_numpy(), wanted)))
            rows = checked_rows(file.header, table)
        return self._migration.apply(rows, file, pad)

    def _read(self, start: int, stop: int) -> Iterator[Episode[Obs, Act]]:
        while start < stop:
            index = bisect.bisect_right(self._starts, start) - 1
            file, before = self._files[index], self._starts[index]
            wanted = file.episodes[start - before : stop - before]
            for parts in self._read_file(file, wanted):
                yield self._episode_of(file, parts)
            start += len(wanted)

    def _read_file(self, file: StoredFile, wanted: range) -> Iterator[list[EpisodePart]]:
        """Read the groups that have rows of these episodes, and give each episode's parts."""
        first = bisect.bisect_left(file.groups, wanted.start, key=lambda group: group.last)
        stop = bisect.bisect_left(file.groups, wanted.stop, key=lambda group: group.first)
        parts: list[EpisodePart] = []
        number, steps = wanted.start, 0
        with reading(file.path):
            for index in range(first, stop):
                for part in episode_parts(file.header, self._rows(file, index, wanted)):
                    if (part.episode, part.first_step) != (number, steps):
                        raise ElementError(f"episode {number} has no step {steps}")
                    parts.append(part)
                    steps += len(part.rewards)
                    if part.is_last:
                        yield parts
                        parts, number, steps = [], number + 1, 0
            if number != wanted.stop:
                raise ElementError(f"episode {number} has no end")

    def _episode_of(self, file: StoredFile, parts: Sequence[EpisodePart]) -> Episode[Obs, Act]:
        """Make an episode, with arrays of its own, from all its parts."""
        first, last = parts[0], parts[-1]
        observed, played = self._migration.observations, self._migration.actions
        observations = list(map(joined, *[part.observations for part in parts]))
        actions = list(map(joined, *[part.actions for part in parts]))
        infos = list(chain.from_iterable([part.infos for part in parts]))
        if self._migration.is_needed:
            numbers, steps = np.full(len(infos), first.episode), np.arange(len(infos))
            observations = observed.apply(observations, numbers, steps, file, pad=False)
            actions = played.apply(actions, numbers[:-1], steps[:-1], file, pad=False)
        return Episode(
            observed.space,
            played.space,
            observed.leaves.join(observations),
            played.leaves.join(actions),
            np.concatenate([part.rewards for part in parts]),
            infos,
            last.terminated,
            last.truncated,
            first.seed,
            first.options,
            first.episode if file.numbers else None,
            file.header.out_of_bounds,
        )

    def _rows(self, file: StoredFile, index: int, wanted: range) -> ArrowTable:
        """Return the rows that these episodes have in one group."""
        cached = self._last_group
        if cached is None or cached[:2] != (file, index):
            cached = self._last_group = file, index, file.read_group(index)
        table = cached[2]
        numbers = numbers_of(table["episode"].combine_chunks())
        start, stop = np.searchsorted(numbers, [wanted.start, wanted.stop]).tolist()
        if start >= stop or (numbers.min(), numbers.max()) != file.groups[index]:
            raise ElementError(f"row group {index} does not hold the episodes that it should")
        return table.slice(start, stop - start)


def load(
    folder: str | os.PathLike[str],
    *,
    observation_space: Space[Obs] | None = None,
    action_space: Space[Act] | None = None,
    renames: Mapping[Any, str] | None = None,
    drop: Iterable[Path] = (),
) -> Episodes[Obs, Act]:
    """Open the episodes of a folder, those that are still in a recorder's journal too.

    A damaged or foreign file raises `EpisodeFileError`, here or when its episodes are read.

    Args:
        folder: What a recorder was given.
        observation_space: The space to give observations in. If its spec is not the recorded
            one, they are migrated as by `fehu_py.migration`. None is the recorded, built-in one.
        action_space: The same for actions.
        renames: The new name of each field, option or branch that was renamed, by its old path.
            A path starts with "observation" or "action", as in `("observation", "charge")`.
        drop: The paths of the fields that were removed.
    """
    path = folder_argument(folder)
    files = open_files(path) if path.exists() else []
    if not files:
        problem = "holds no recorded episodes" if path.exists() else "does not exist"
        raise ArgumentError(f"the folder {printable(str(path))} {problem}")
    migration = _Migration(files[0].header, observation_space, action_space, renames, drop)
    return Episodes(files, migration)


class _BatchMigration:
    """Migrates the observations, or the actions. `name` says which, and starts their paths."""

    def __init__(
        self,
        name: str,
        old: Space[Any],
        new: Space[Any] | None,
        renames: Mapping[Path, str],
        drop: Iterable[Path],
    ) -> None:
        self._name, self._old = name, old
        self.space = old if new is None else space_argument(f"{name}_space", new)
        self.leaves = columns_of(self.space)
        own_renames = {path: renames[path] for path in renames if path[0] == name}
        own_drop = [path for path in drop if path[0] == name]
        if new is None and (own_renames or own_drop):
            raise ArgumentError(f"renames and drop need {name}_space, the space to migrate to")
        is_changed = own_renames or own_drop or self.space.spec != old.spec
        migration = partial(migration_at, (name,), old.spec, self.space, own_renames, own_drop)
        # One function for files whose bounds hold, and one for those recorded under "warn".
        self._migrate = {False: migration("raise"), True: migration("warn")} if is_changed else {}

    @cached_property
    def padded_space(self) -> Space[Any]:
        """The padded form of `space`."""
        with under(self._name):
            return pad_space(self.space)

    def apply(
        self, columns: Sequence[Column], episodes: Array, steps: Array, file: StoredFile, pad: bool
    ) -> list[Column]:
        """Return the leaves of a batch in the new space, and pad it if asked to."""
        batch, n = columns_of(self._old).join(columns), len(steps)
        try:
            if self._migrate:
                may_pass_bounds = (self._name, file.header.out_of_bounds) == ("observation", "warn")
                migrate = self._migrate[may_pass_bounds]
                rows = (migrate(x).unwrap() for x in unstack(self._old, batch, n))
                batch = stack(self.space, located(range(n), rows))
            elif is_partial(self.space):  # Its class may refuse a row, or change it.
                located(range(n), map(restorer(self.space), unstack(self._old, batch, n)))
        except ElementError as error:
            row = int(error.path[0])
            which = f"episode {episodes[row]}" if file.numbers else "an episode"
            raise ElementError(
                f"{error.reason} (in {which} of {printable(str(file.path))}; without the spaces, "
                "load gives it as it was recorded)",
                (self._name, steps.item(row), *error.path[1:]),
            ) from None
        if not (pad and self.leaves.spaces):
            return list(self.leaves.split(batch))
        pieces = (picked_rows(self.space, batch, range(n)[rows]) for rows in pieces_of(n or 1))
        split = columns_of(self.padded_space).split
        return list(map(joined, *[split(pad_batch(self.space, piece)) for piece in pieces]))


class _Migration:
    """Migrates episodes to `load`'s spaces. Making it raises if the recorded specs do not fit."""

    def __init__(
        self,
        header: Header,
        observation_space: Space[Any] | None,
        action_space: Space[Any] | None,
        renames: Mapping[Any, str] | None,
        drop: Iterable[Path],
    ) -> None:
        if not isinstance(renames, Mapping | None):
            raise ArgumentTypeError(f"renames must be a dict or None, got {describe(renames)}")
        paths = {_path("renames", path): name for path, name in (renames or {}).items()}
        dropped = [_path("drop", path) for path in ordered_argument("drop", drop)]
        self.arguments = observation_space, action_space, paths, dropped
        self.observations = _BatchMigration(
            "observation", header.observation_space, observation_space, paths, dropped
        )
        self.actions = _BatchMigration("action", header.action_space, action_space, paths, dropped)
        self.is_needed = observation_space is not None or action_space is not None

    def apply(self, rows: CheckedRows, file: StoredFile, pad: bool) -> CheckedRows:
        """Migrate rows that were read from `file`, and pad them if asked to."""
        episodes, steps, has_step = rows.episodes, rows.steps, rows.has_step
        return rows._replace(
            observations=self.observations.apply(rows.observations, episodes, steps, file, pad),
            actions=self.actions.apply(
                rows.actions, episodes[has_step], steps[has_step], file, pad
            ),
        )


def _path(argument: str, x: object) -> Path:
    if not (isinstance(x, tuple) and len(x) > 1 and x[0] in ("observation", "action")):
        raise ArgumentError(
            f"each path in {argument} must be a tuple that starts with 'observation' or 'action', "
            f"such as ('observation', 'battery'), got {describe(x)}"
        )
    return x
