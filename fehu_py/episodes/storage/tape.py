"""`Tape`: the episodes that are under way in a recorder, one track for each environment.

Steps are copied into buffers of a fixed size. A full buffer becomes a piece, which waits in a
`Draft` until its episode ends and goes to the journal in one append.
"""

import atexit
import collections
import concurrent.futures.thread  # noqa: F401  # See `_close_the_unclosed`.
import contextlib
import copy
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import StateError, printable
from fehu_py._core.frozen_arrays import little_endian_bytes
from fehu_py._core.numbers import Array
from fehu_py.episodes.storage.folder import folder_argument
from fehu_py.episodes.storage.header import Header
from fehu_py.episodes.storage.journal import piece_record
from fehu_py.episodes.storage.pieces import PackedColumn, Piece
from fehu_py.episodes.storage.writer import FolderWriter, fold_abandoned, write_at
from fehu_py.spaces.base import Space
from fehu_py.structure import Numbers, OutOfBounds, leaves_of, view_of
from fehu_py.wire import Codec
from fehu_py.wire.documents.writing import specs_of

_MOST_STEPS_A_PIECE = 256
_BYTES_A_PIECE = 2**20
_BYTES_OF_ALL_BUFFERS = 128 * 2**20
# Past this, a draft's records wait on the disk, so an endless episode takes no more memory.
_BYTES_A_DRAFT_IN_MEMORY = 4 * 2**20

# The folder of each tape that has not been closed, even if it has been garbage collected.
_unclosed: "dict[weakref.ref[Tape], Path]" = {}


class LeafBuffers:
    """For each leaf of a built-in space, an array with a row of slots for each track.

    A numeric leaf's slots hold its numbers, and any other's hold `Codec` messages. Either way the
    buffer shares nothing with the element, which the caller may go on to change.
    """

    def __init__(self, space: Space[Any], tracks: int, slots: int) -> None:
        self.arrays: list[Array] = []
        self._codecs: list[Codec[Any] | None] = []
        for leaf in leaves_of(space).spaces:
            if isinstance(view := view_of(leaf), Numbers):
                self.arrays.append(np.zeros((tracks, slots, *view.shape), view.dtype))
                self._codecs.append(None)
            else:
                self.arrays.append(np.empty((tracks, slots), object))
                self._codecs.append(Codec(leaf, out_of_bounds="warn"))  # The guards have judged.

    def put(self, track: int, slot: int, leaves: Sequence[Any]) -> None:
        """Store the leaves of one element."""
        for array, codec, leaf in zip(self.arrays, self._codecs, leaves):  # noqa: B905  # Slow.
            array[track, slot] = leaf if codec is None else codec.encode(leaf)

    def put_rows(self, tracks: Array, slots: Array | int, columns: Sequence[Any]) -> None:
        """Store row `t` of a batch for each track `t` of `tracks`, which are in order."""
        for array, codec, column in zip(self.arrays, self._codecs, columns, strict=True):
            if codec is not None:
                array[tracks, slots] = [codec.encode(column[track]) for track in tracks.tolist()]
            else:
                array[tracks, slots] = column if len(tracks) == len(column) else column[tracks]

    def packed(self, track: int, count: int) -> list[PackedColumn]:
        """Return the first `count` slots of a track, as a piece holds them."""
        return [
            array[track, :count].tolist() if codec else little_endian_bytes(array[track, :count])
            for array, codec in zip(self.arrays, self._codecs, strict=True)
        ]

    def move_to_start(self, track: int, slot: int) -> None:
        """Copy one slot of a track into its first."""
        for array in self.arrays:
            array[track, 0] = array[track, slot]


def _bytes_an_element(space: Space[Any]) -> int:
    views = map(view_of, leaves_of(space).spaces)
    return sum(
        math.prod(v.shape) * v.dtype.itemsize if isinstance(v, Numbers) else 8 for v in views
    )


class Draft:
    """An episode that is not in the journal yet: how it began, and its records so far."""

    def __init__(self, seed: int | None, options: str | None, infos: list[str] | None) -> None:
        self.seed, self.options = None if seed is None else str(seed), options
        # The infos that are in no record yet, or None if they are left out.
        self.infos = infos
        self.steps = self.unpacked_size = 0
        self._records = bytearray()
        self._overflow: FileIO | None = None
        self._bytes_on_disk = 0

    def add(self, piece: Piece) -> None:
        """Add the episode's next piece."""
        record, unpacked_size = piece_record(piece)
        self._records += record
        self.unpacked_size += unpacked_size
        self.steps += piece.steps
        self.seed = self.options = None

    def limit_memory(self, folder: Path) -> None:
        """Move the records to a file with no name, if they have grown large."""
        if len(self._records) > _BYTES_A_DRAFT_IN_MEMORY:
            if self._overflow is None:
                self._overflow = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            self._bytes_on_disk = write_at(self._overflow, self._records, self._bytes_on_disk)
            self._records.clear()

    def chunks(self) -> Iterator[bytes]:
        """Give the bytes of all the records."""
        if self._overflow is not None:
            for start in range(0, self._bytes_on_disk, _BYTES_A_PIECE):
                size = min(_BYTES_A_PIECE, self._bytes_on_disk - start)
                yield os.pread(self._overflow.fileno(), size, start)
        yield bytes(self._records)

    def discard(self) -> None:
        """Give back the room that it took on the disk."""
        if self._overflow is not None:
            self._overflow.close()

    def saved(self) -> dict[str, Any]:
        """Return the attributes of a copy, whose records are all in memory."""
        records = bytearray().join(self.chunks())
        return vars(self) | {"_records": records, "_overflow": None, "_bytes_on_disk": 0}


class Tape:
    """Records `tracks` environments into a folder.

    For each step, a recorder calls `make_room`, steps, fills the next slot of `actions`, `rewards`
    and `observations`, calls `finish` where an episode ended, and then `save`. Only `make_room`
    and `save` touch the disk. If they raise, nothing is lost, and the next call tries again.
    """

    def __init__(
        self,
        folder: object,
        observation_space: Space[Any],
        action_space: Space[Any],
        out_of_bounds: OutOfBounds,
        keeps_infos: bool,
        tracks: int = 1,
    ) -> None:
        self.keeps_infos, path = bool_argument("infos", keeps_infos), folder_argument(folder)
        self.observation_space, self.action_space = observation_space, action_space
        self.out_of_bounds = out_of_bounds
        header = Header(specs_of(self), out_of_bounds)
        step_size = 8 + sum(map(_bytes_an_element, (header.observation_space, header.action_space)))
        most_bytes = min(_BYTES_A_PIECE, _BYTES_OF_ALL_BUFFERS // tracks)
        self.capacity = min(max(most_bytes // step_size, 1), _MOST_STEPS_A_PIECE)
        # Slot `i` has a step's action and reward, and the observation that came before it.
        self.observations = LeafBuffers(header.observation_space, tracks, self.capacity + 1)
        self.actions = LeafBuffers(header.action_space, tracks, self.capacity)
        self.rewards = np.zeros((tracks, self.capacity))
        # How many steps each track has in the buffers, and its episode if one is under way.
        self.lengths = np.zeros(tracks, np.intp)
        self.drafts: list[Draft | None] = [None] * tracks
        self._finished: collections.deque[Draft] = collections.deque()
        self._process = os.getpid()
        self._thread = threading.get_ident()
        self._writer = FolderWriter(path, header)

    def open(self) -> None:
        """Claim the folder. A restored tape does that only when it first saves an episode."""
        self._writer.open()
        _unclosed[weakref.ref(self)] = self._writer.folder

    def saved(self) -> tuple[Any, ...]:
        """Return what a pickle holds of it. What has finished is the original's to save."""
        spaces = self.observation_space, self.action_space
        arguments = self._writer.folder, *spaces, self.out_of_bounds, self.keeps_infos
        buffers = self.observations.arrays, self.actions.arrays, self.rewards, self.lengths
        drafts = [draft and draft.saved() for draft in self.drafts]
        return arguments, *copy.deepcopy((buffers, drafts))

    @classmethod
    def restored(cls, arguments: Any, buffers: Any, drafts: list[Any]) -> Self:
        """Invert `saved`. The copy writes a journal of its own."""
        tape = cls(*arguments, tracks=len(drafts))  # type: ignore[misc]
        tape.observations.arrays, tape.actions.arrays, tape.rewards, tape.lengths = buffers
        for track, attributes in enumerate(drafts):
            if attributes is not None:
                draft = tape.drafts[track] = Draft(None, None, None)
                vars(draft).update(attributes)
        _unclosed[weakref.ref(tape)] = tape._writer.folder
        return tape

    def make_room(self, track: int) -> None:
        """Turn a track's full buffer into a piece. Its newest observation starts the next one."""
        draft = self.drafts[track]
        if draft is not None:
            self._require_own_process()
            draft.limit_memory(self._writer.folder)
            draft.add(self._piece(track, draft, None))
            self.observations.move_to_start(track, self.capacity)
            self.lengths[track] = 0
            draft.infos = draft.infos and draft.infos[-1:]

    def finish(self, track: int, terminated: bool = False, truncated: bool = False) -> None:
        """End a track's episode, if it has one. One that has no step is dropped."""
        draft, self.drafts[track] = self.drafts[track], None
        if draft is not None and (draft.steps or self.lengths[track]):
            draft.add(self._piece(track, draft, (terminated, truncated)))
            self._finished.append(draft)
        self.lengths[track] = 0

    def cut_all(self) -> None:
        """End every episode where it stands. In a forked process they are left to the parent."""
        for track in range(len(self.drafts)):
            self.finish(track)
        if self._process != os.getpid():
            self._process = os.getpid()
            self._writer.forget()
            while self._finished:
                self._finished.pop().discard()

    def save(self) -> None:
        """Append the finished episodes to the journal."""
        self._require_own_process()
        self._thread = threading.get_ident()
        while self._finished:
            draft = self._finished[0]
            self._writer.append(draft.chunks(), draft.unpacked_size)
            self._finished.popleft().discard()
            self._writer.fold_if_full()

    def close(self) -> None:
        """Save what there is, and fold the journal."""
        _unclosed.pop(weakref.ref(self), None)
        is_forked = self._process != os.getpid()
        self.cut_all()
        if not is_forked:
            try:
                self.save()
            finally:
                while self._finished:
                    self._finished.pop().discard()
                self._writer.close()

    def _piece(self, track: int, draft: Draft, ending: tuple[bool, bool] | None) -> Piece:
        steps = self.lengths.item(track)
        rows = steps + (ending is not None)
        return Piece(
            draft.steps,
            steps,
            self.observations.packed(track, rows),
            self.actions.packed(track, steps),
            little_endian_bytes(self.rewards[track, :steps]),
            draft.infos and draft.infos[:rows],
            draft.seed,
            draft.options,
            ending,
        )

    def _require_own_process(self) -> None:
        if self._process != os.getpid():
            raise StateError(
                f"the recorder of {printable(str(self._writer.folder))} was forked in the middle "
                "of an episode, which is its parent's: call reset() in this process first"
            )


@atexit.register
def _close_the_unclosed() -> None:
    """Fold what a program left in journals, which a query of `*.parquet` would miss in silence.

    pyarrow imports pandas when it first writes. pandas needs `concurrent.futures.thread`, which
    cannot be imported at exit, so this module has done that beforehand.
    """
    # A daemon thread may be in the middle of a step, so its journal is left as after a crash.
    busy = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    with contextlib.ExitStack() as closings:  # One that raises does not stop the others.
        for reference, folder in list(_unclosed.items()):
            if (tape := reference()) is None:
                closings.callback(fold_abandoned, folder)
            elif tape._thread not in busy:
                closings.callback(tape.close)
