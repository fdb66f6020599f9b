"""One shuffled pass over stored steps, in a limited amount of memory.

Row groups are read in a random order until they fill a pool. The windows that start in the pool
are handed out in a random order, and then the next pool is read. A transition is a window of one.
"""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, final

import attrs
import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import ElementError
from fehu_py._core.numbers import Array
from fehu_py.episodes.files import StoredFile, reading
from fehu_py.episodes.parquet import CheckedRows, pieces_of
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.stacking import stack
from fehu_py.transforms.batches import Column, joined, picked

# What a pool needs for each row besides its elements: its reward, its flags and its positions.
_BOOKKEEPING_BYTES = 64


@final
class Minibatch(NamedTuple):
    """Steps drawn by `Episodes.batches`. With a window, each array has a second axis for time.

    Args:
        observations: A batch of what each action was taken on.
        actions: A batch of the actions.
        rewards: What each step gave.
        next_observations: A batch of what each step led to.
        terminated: Whether the step ended the task.
        truncated: Whether the step was cut short, or was the last of an episode that was cut off.
    """

    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    next_observations: Any
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class RowGroup(NamedTuple):
    """One group of a file, and the episodes that are wanted from it."""

    file: StoredFile
    position: int
    episodes: range


@attrs.frozen
class ShuffledPass:
    """Makes the minibatches of `groups`, which are in the order of the files.

    `read(group, n)` gives a group's rows in the two spaces: all for None, or else only enough to
    go `n` rows further in its first episode.
    """

    groups: Sequence[RowGroup]
    read: Callable[[RowGroup, int | None], CheckedRows]
    observation_space: Space[Any]
    action_space: Space[Any]
    window: int | None

    @property
    def _window_length(self) -> int:
        return self.window or 1

    def batches(self, size: int, memory: int, rng: np.random.Generator) -> Iterator[Minibatch]:
        """Yield every window once. A batch that one pool cannot fill is filled from the next."""
        unread = rng.permutation(len(self.groups)).tolist()
        pieces: list[list[Column]] = []
        count = 0
        while unread:
            # Joining a pool copies it, so it may take only half of the memory.
            pool, starts = self._pool(self._read_some(unread, memory // 2))
            rng.shuffle(starts)
            while len(starts):
                taken, starts = starts[: size - count], starts[size - count :]
                pieces.append(pool.windows(taken, self._window_length))
                if (count := count + len(taken)) == size:
                    yield self._minibatch(pieces)
                    pieces, count = [], 0
            del pool
        if count:
            yield self._minibatch(pieces)

    def _read_some(self, unread: list[int], room: float) -> dict[int, CheckedRows]:
        """Take groups from `unread` while one more like the last would fit, but at least one."""
        chosen: dict[int, CheckedRows] = {}
        while unread:
            index = unread.pop()
            rows = chosen[index] = self.read(self.groups[index], None)
            n, columns = len(rows.steps), [*rows.observations, *rows.actions]
            bytes_a_row = sum(map(_bytes_of, columns)) / n + _BOOKKEEPING_BYTES
            size = bytes_a_row * (n + self._window_length * rows.goes_on)
            if (room := room - size) < size:
                break
        return chosen

    def _pool(self, chosen: dict[int, CheckedRows]) -> tuple["_Pool", Array]:
        """Join the groups, each with the rows that its last windows reach. List the windows."""
        blocks, may_start = [], []
        for index in sorted(chosen):
            following = list(self._rows_after(index, chosen))
            blocks += [chosen[index], *following]
            may_start += [chosen[index].has_step, *(np.zeros_like(x.has_step) for x in following)]
        pool = _Pool(blocks)
        return pool, pool.starts(np.concatenate(may_start), self._window_length)

    def _rows_after(self, index: int, chosen: dict[int, CheckedRows]) -> Iterator[CheckedRows]:
        """Read on in a group's last episode for one window, unless the next group was chosen."""
        rows, missing = chosen[index], self._window_length
        is_next_chosen, file = index + 1 in chosen, self.groups[index].file
        while rows.goes_on and missing > 0:
            index, episode, step = index + 1, rows.episodes[-1], rows.steps[-1] + 1
            if index < len(self.groups):
                rows = chosen[index] if is_next_chosen else self.read(self.groups[index], missing)
            if (rows.episodes[0], rows.steps[0]) != (episode, step):
                with reading(file.path):
                    raise ElementError(f"episode {episode} has no step {step}")
            if is_next_chosen:
                return
            yield rows
            missing -= len(rows.steps)

    def _minibatch(self, pieces: list[list[Column]]) -> Minibatch:
        """Join what `_Pool.windows` gave, and put each leaf in its place."""
        columns = iter(pieces[0] if len(pieces) == 1 else map(joined, *pieces))

        def take(leaf: Space[Any] | None = None) -> Any:
            column = next(columns)
            if leaf is not None and isinstance(column, tuple):
                column = stack(leaf, column)  # A copy, since other windows hold these elements too.
            return column if self.window is None else _by_window(column, self.window)

        def batch_of(space: Space[Any]) -> Any:
            return columns_of(space).join(list(map(take, columns_of(space).spaces)))

        return Minibatch(
            observations=batch_of(self.observation_space),
            actions=batch_of(self.action_space),
            rewards=take(),
            next_observations=batch_of(self.observation_space),
            terminated=take(),
            truncated=take(),
        )


class _Pool:
    """Rows of several groups, end to end. An episode's last row has an observation but no step."""

    def __init__(self, blocks: Sequence[CheckedRows]) -> None:
        self._observations = list(map(joined, *[rows.observations for rows in blocks]))
        by_step = [[*x.actions, x.rewards, x.terminated, x.truncated] for x in blocks]
        *self._actions_and_rewards, self._terminated, self._truncated = map(joined, *by_step)
        self._has_step = np.concatenate([rows.has_step for rows in blocks])
        self._steps_before = np.concatenate([[0], np.cumsum(self._has_step)])

    def starts(self, may_start: Array, length: int) -> Array:
        """Return those of these rows from which `length` steps follow in the same episode."""
        steps_ahead = self._steps_before[length:] - self._steps_before[:-length]
        return np.flatnonzero(may_start[: len(steps_ahead)] & (steps_ahead == length))

    def windows(self, starts: Array, length: int) -> list[Column]:
        """Return the leaves of a `Minibatch` in order, each with its windows end to end."""
        rows = (starts[:, None] + np.arange(length)).ravel()
        steps, next_rows = self._steps_before[rows], rows + 1
        terminated = np.take(self._terminated, steps)
        return [
            *[picked(column, rows) for column in self._observations],
            *[picked(column, steps) for column in self._actions_and_rewards],
            *[picked(column, next_rows) for column in self._observations],
            terminated,
            np.take(self._truncated, steps) | ~(terminated | self._has_step[next_rows]),
        ]


def _by_window(column: Column, length: int) -> Column:
    if isinstance(column, tuple):
        return tuple([column[start : start + length] for start in range(0, len(column), length)])
    return column.reshape(len(column) // length, length, *column.shape[1:])


def _bytes_of(column: Column) -> int:
    """Measure a column. Elements that are Python objects take many times their room in a file."""
    if isinstance(column, np.ndarray):
        return column.nbytes
    size = 0
    for rows in pieces_of(len(column)):
        level: list[Any] = [column[rows]]
        while level:
            size += sum(map(sys.getsizeof, level))
            # A named tuple and `ABSENT` refer to their classes, which are no part of the data.
            level = [x for x in gc.get_referents(*level) if not isinstance(x, type)]
    return size
