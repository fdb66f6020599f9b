"""`EpisodeBuffer`: the episodes that are under way in a recorder, one for each environment.

Ctrl-C may raise at any call or loop in here. So each change is first prepared where it does not
count yet, and then committed by one assignment. Doing the preparation again does no harm.
"""

import concurrent.futures.thread  # noqa: F401  # See `_close_at_exit`.
import math
import multiprocessing.util
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import StateError, printable
from fehu_py._core.frozen_arrays import little_endian_bytes
from fehu_py._core.numbers import Array
from fehu_py.env import Info, Step
from fehu_py.episodes.files import Chunk, Header, PackedColumn
from fehu_py.episodes.folder import folder_argument
from fehu_py.episodes.infos import info_text
from fehu_py.episodes.journal import chunk_record
from fehu_py.episodes.parquet import image_bytes
from fehu_py.episodes.writer import FolderWriter, OpenJournal, fold_abandoned
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.wire import Codec
from fehu_py.wire.documents.writing import specs_of

_MOST_STEPS_A_CHUNK = 256
_BYTES_A_CHUNK = 2**20
_BYTES_OF_ALL_BUFFERS = 128 * 2**20
# Past this, an episode gets a journal of its own, so an endless one takes no more memory.
_BYTES_AN_EPISODE_IN_MEMORY = 4 * 2**20


class _LeafBuffers:
    """For each leaf of a space, an array with a ring of slots for each environment.

    This is where an element becomes bytes. A numeric leaf's slots hold its numbers, and any
    other's hold `Codec` messages. Either way the buffer shares nothing with the element, which the
    caller may go on to change. Step `t` has the slot `t % slots`.
    """

    def __init__(self, space: Space[Any], rows: int, slots: int) -> None:
        leaves = leaves_of(space)
        self.slots, self._split = slots, leaves.split
        self.arrays: list[Array] = [
            np.zeros((rows, slots, *leaf.array_shape), leaf.dtype)
            if isinstance(leaf, Numbers)
            else np.empty((rows, slots), object)
            for leaf in leaves.spaces
        ]
        # The environment has applied `out_of_bounds` already, so bounds are not checked again.
        self._encoders = [
            None if isinstance(leaf, Numbers) else Codec(leaf, out_of_bounds="warn").encode
            for leaf in leaves.spaces
        ]

    def put(self, step: int, x: Any) -> None:
        """Store one element, for the only environment."""
        place, leaves = (0, step % self.slots), self._split(x)
        # The keyword `strict` would slow every step.
        for array, encode, leaf in zip(self.arrays, self._encoders, leaves):  # noqa: B905
            array[place] = leaf if encode is None else encode(leaf)

    def put_rows(self, rows: Array, steps: Array | int, columns: Sequence[Any]) -> None:
        """Store these rows of a batch, which are in order, each as its environment's step."""
        slots = steps % self.slots
        for array, encode, column in zip(self.arrays, self._encoders, columns, strict=True):
            if encode is not None:
                array[rows, slots] = [encode(column[row]) for row in rows.tolist()]
            else:
                array[rows, slots] = column if len(rows) == len(column) else column[rows]

    def packed(self, row: int, start: int, stop: int) -> list[PackedColumn]:
        """Return one environment's steps from `start` to `stop`, as a chunk holds them."""
        own = slice(start, stop) if stop <= self.slots else np.arange(start, stop) % self.slots
        return [
            array[row, own].tolist() if encode else little_endian_bytes(array[row, own])
            for array, encode in zip(self.arrays, self._encoders, strict=True)
        ]


def _rolled(arrays: Iterable[Array], shifts: Array) -> list[Array]:
    """Copy the arrays of a `_LeafBuffers`, with each environment's ring turned by its shift."""
    return [
        np.stack([np.roll(ring, shift, 0) for ring, shift in zip(array, shifts, strict=True)])
        for array in arrays
    ]


def _bytes_an_element(space: Space[Any]) -> int:
    return sum(
        math.prod(leaf.array_shape) * leaf.dtype.itemsize
        if isinstance(leaf, Numbers)
        else 8 + image_bytes(leaf)
        for leaf in leaves_of(space).spaces
    )


def steps_a_chunk(header: Header, num_envs: int = 1) -> int:
    """Return how many steps make a chunk, when this many environments each fill one."""
    step_size = 8 + sum(map(_bytes_an_element, (header.observation_space, header.action_space)))
    most_bytes = min(_BYTES_A_CHUNK, _BYTES_OF_ALL_BUFFERS // num_envs)
    return min(max(most_bytes // step_size, 1), _MOST_STEPS_A_CHUNK)


class _OpenEpisode(NamedTuple):
    """An episode that is under way. Its steps from `first_step` on are still in the rings.

    The earlier ones are chunks: first those in its own `journal`, and then those in `records`.
    """

    seed: str | None
    options: str | None
    infos: list[str] | None  # From `first_step` on, or None if infos are left out.
    first_step: int = 0
    records: tuple[bytes, ...] = ()
    unpacked_size: int = 0
    journal: OpenJournal | None = None


class EpisodeBuffer:
    """Records `num_envs` environments into a folder.

    For each step, a recorder calls `make_room`, steps, fills `actions`, `rewards`, `observations`
    and the episode's infos, and commits that with `end` or by counting it in `steps`. It calls
    `save` before it starts a row again. Only `make_room` and `save` touch the disk. If they raise,
    nothing is lost, and the next call tries again.
    """

    def __init__(
        self,
        folder: object,
        observation_space: Space[Any],
        action_space: Space[Any],
        out_of_bounds: OutOfBounds,
        keeps_infos: bool,
        num_envs: int = 1,
        capacity: int | None = None,
    ) -> None:
        self.keeps_infos, path = bool_argument("infos", keeps_infos), folder_argument(folder)
        self.observation_space, self.action_space = observation_space, action_space
        self.out_of_bounds = out_of_bounds
        header = Header(specs_of(self), out_of_bounds)
        self.capacity = capacity or steps_a_chunk(header, num_envs)
        # Step `t` has an action, a reward, and the observation that came before it.
        self.observations = _LeafBuffers(observation_space, num_envs, self.capacity + 1)
        self.actions = _LeafBuffers(action_space, num_envs, self.capacity)
        self.rewards = np.zeros((num_envs, self.capacity))
        self.episodes: list[_OpenEpisode | None] = [None] * num_envs
        self.steps = np.zeros(num_envs, np.intp)
        # For each row whose episode has ended and is not saved yet: its length and its two flags.
        self._endings: dict[int, tuple[int, bool, bool]] = {}
        self._writer = FolderWriter(path, header)

    def open(self) -> None:
        """Claim the folder. A restored buffer does that only when it first writes."""
        self._writer.open()
        self._belong_to_this_process()

    def _belong_to_this_process(self) -> None:
        self._process, self._thread = os.getpid(), threading.get_ident()
        # Unlike `atexit`, this also runs when a child process of `multiprocessing` ends.
        self._exit_hook = multiprocessing.util.Finalize(
            None, _close_at_exit, (weakref.ref(self), self._writer.folder), exitpriority=0
        )

    def saved(self) -> tuple[Any, ...]:
        """Return what a pickle holds of it. Ended episodes are left for the original to save."""
        spaces = self.observation_space, self.action_space
        arguments = self._writer.folder, *spaces, self.out_of_bounds, self.keeps_infos
        first_steps = np.array([episode.first_step if episode else 0 for episode in self.episodes])
        # In a pickle, each environment's steps start at slot 0.
        rings = [_rolled(each.arrays, -first_steps) for each in (self.observations, self.actions)]
        episodes = [
            None if episode is None or row in self._endings else _saved_episode(episode)
            for row, episode in enumerate(self.episodes)
        ]
        return arguments, (*rings, self.rewards.copy(), self.steps - first_steps), episodes

    @classmethod
    def restored(cls, arguments: Any, arrays: Any, episodes: list[Any]) -> Self:
        """Invert `saved`. The copy writes a journal of its own."""
        observations, actions, rewards, buffered_steps = arrays
        self = cls(*arguments, *rewards.shape)
        self.episodes = [saved and _restored_episode(saved) for saved in episodes]
        first_steps = np.array([episode.first_step if episode else 0 for episode in self.episodes])
        self.observations.arrays = _rolled(observations, first_steps)
        self.actions.arrays = _rolled(actions, first_steps)
        self.rewards, self.steps = rewards, first_steps + buffered_steps
        self._belong_to_this_process()
        return self

    def start(self, row: int, info: Info, seed: int | None, options: str | None) -> None:
        """Begin an episode whose first observation is in `observations` already."""
        infos = [info_text(info)] if self.keeps_infos else None
        self.steps[row] = 0
        self.episodes[row] = _OpenEpisode(None if seed is None else str(seed), options, infos)

    def add_step(self, action: Any, observation: Any, step: Step[Any]) -> None:
        """Add a step of the only environment, and save the episode if that ends it."""
        _, reward, terminated, truncated, info = step
        episode, count = self.episodes[0], self.steps.item()
        if episode is not None and episode.infos is not None:
            episode.infos.append(info_text(info))
        self.actions.put(count, action)
        self.observations.put(count + 1, observation)
        self.rewards[0, count % self.capacity] = reward
        if terminated or truncated:
            self.end(0, count + 1, terminated, truncated)
            self.save()
        else:
            self.steps[0] = count + 1

    def make_room(self, row: int) -> None:
        """If a row's rings are full, turn their steps into a chunk."""
        episode, steps = self.episodes[row], self.steps.item(row)
        if episode is None or steps - episode.first_step < self.capacity:
            return
        self._require_own_process()
        if sum(map(len, episode.records)) > _BYTES_AN_EPISODE_IN_MEMORY:
            journal = episode.journal or self._writer.new_journal()
            episode = self.episodes[row] = episode._replace(journal=journal)
            episode = episode._replace(journal=journal.appended(episode.records), records=())
        record, unpacked_size = self._record(row, episode, steps, None)
        self.episodes[row] = _OpenEpisode(
            seed=None,
            options=None,
            infos=episode.infos and episode.infos[self.capacity :],
            first_step=steps,
            records=(*episode.records, record),
            unpacked_size=episode.unpacked_size + unpacked_size,
            journal=episode.journal,
        )

    def end(self, row: int, steps: int, terminated: bool = False, truncated: bool = False) -> None:
        """End a row's episode after this many steps, unless it has ended already."""
        self._endings.setdefault(row, (steps, terminated, truncated))

    def cut_off(self, rows: Iterable[int]) -> None:
        """End these episodes where they stand. In a forked process all are left to the parent."""
        if self._process != os.getpid():
            self.episodes, self._endings = [None] * len(self.episodes), {}
            self._writer.journal = None
            self._belong_to_this_process()
        for row in rows:
            self.end(row, self.steps.item(row))

    def save(self) -> None:
        """Append the ended episodes to a journal. One that has no step is dropped."""
        self._write_ended()
        self._writer.fold_in_background()

    def close(self) -> None:
        """Save what there is, and fold the journals. If it raises, it can be called again."""
        if self._process == os.getpid():
            try:
                self.cut_off(range(len(self.episodes)))
                self._write_ended()
            finally:
                self._writer.close()
            self._exit_hook.cancel()

    def _write_ended(self) -> None:
        self._require_own_process()
        self._thread = threading.get_ident()
        # The order never changes, so a second try writes the same bytes over those of the first.
        for row, (steps, terminated, truncated) in list(self._endings.items()):
            if steps and (episode := self.episodes[row]) is not None:
                record, unpacked_size = self._record(row, episode, steps, (terminated, truncated))
                journal = self._writer.write_episode(
                    episode.journal,
                    (*episode.records, record),
                    episode.unpacked_size + unpacked_size,
                )
                # Python runs no signal handler between these two stores.
                self._writer.journal, self.episodes[row] = journal, None
                self._writer.seal_if_full()
            self.episodes[row] = None
            del self._endings[row]

    def _record(
        self, row: int, episode: _OpenEpisode, stop: int, ending: tuple[bool, bool] | None
    ) -> tuple[bytes, int]:
        """Pack the steps that the rings hold of an episode, as `chunk_record` does."""
        start = episode.first_step
        steps = stop - start
        rows = steps + (ending is not None)
        chunk = Chunk(
            start,
            steps,
            self.observations.packed(row, start, start + rows),
            self.actions.packed(row, start, stop),
            little_endian_bytes(self.rewards[row, :steps]),
            episode.infos and episode.infos[:rows],
            episode.seed,
            episode.options,
            ending,
        )
        return chunk_record(chunk)

    def _require_own_process(self) -> None:
        if self._process != os.getpid():
            raise StateError(
                f"the recorder of {printable(str(self._writer.folder))} was forked in the middle "
                "of an episode, which is its parent's: call reset() in this process first"
            )


def _saved_episode(episode: _OpenEpisode) -> dict[str, Any]:
    on_disk = episode.journal.contents() if episode.journal else ()
    return {
        "seed": episode.seed,
        "options": episode.options,
        "infos": episode.infos and list(episode.infos),
        "steps": episode.first_step,
        "_records": b"".join([*on_disk, *episode.records]),
        "unpacked_size": episode.unpacked_size,
    }


def _restored_episode(saved: dict[str, Any]) -> _OpenEpisode:
    start = saved["seed"], saved["options"], saved["infos"], saved["steps"]
    return _OpenEpisode(*start, (saved["_records"],), saved["unpacked_size"])


def _close_at_exit(reference: "weakref.ref[EpisodeBuffer]", folder: Path) -> None:
    """Fold what a program left in journals, which a query of `*.parquet` would miss in silence.

    pyarrow imports pandas when it first writes. pandas needs `concurrent.futures.thread`, which
    cannot be imported at exit, so this module has done that beforehand.
    """
    # A daemon thread may be in the middle of a step, so its journal is left as after a crash.
    busy = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    if (buffer := reference()) is None:
        fold_abandoned(folder)
    elif buffer._thread not in busy:
        buffer.close()
