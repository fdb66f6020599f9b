"""The guard on a batch of actions, which also deals them out to the workers."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from fehu_py._core.errors import ElementError, Path, located
from fehu_py._core.numbers import SNAP
from fehu_py.spaces.base import Space
from fehu_py.structure import admitter, batched, crossing_of
from fehu_py.vector.pool.columns import Columns, Packed


class ActionDealer:
    """Checks a whole batch once, in place of each environment's own guard."""

    def __init__(self, space: Space[Any], shares: Sequence[range]) -> None:
        self._crossing, self._columns = crossing_of(space), Columns(space, SNAP)
        self._shares, self._n = shares, shares[-1].stop
        self._admitters = [admitter(batched(leaf, self._n)) for leaf in self._columns.leaves.spaces]

    def deal(self, actions: Any) -> list[Sequence[Packed]]:
        """Return the packed columns of each share. They share no memory with `actions`."""
        try:
            parts = self._columns.leaves.split(actions)
        except ElementError as error:
            raise self._in_batch(error.reason, error.path) from None
        cut_columns = []
        for position, column in enumerate(self._columns.columns):
            try:
                part = self._admitters[position](parts[position], SNAP)
            except ElementError as error:
                leaf = self._columns.leaves.paths[position]
                if not error.path:
                    raise self._in_batch(error.reason, leaf) from None
                raise _in_action(error.reason, (error.path[0], *leaf, *error.path[1:])) from None
            cut_columns.append(column.cut(part, self._shares))
        pieces: list[Sequence[Packed]] = list(zip(*cut_columns)) or [()] * len(self._shares)  # noqa: B905
        if self._crossing.is_partial:
            self._require_members(pieces)
        return pieces

    def _require_members(self, pieces: Sequence[Sequence[Packed]]) -> None:
        """Refuse what a record's validator or a user's space would refuse in a worker."""
        runs = map(self._columns.elements, pieces, map(len, self._shares))
        rows = chain.from_iterable(runs)
        try:
            located(range(self._n), map(self._crossing.lift, rows))
        except ElementError as error:
            raise _in_action(error.reason, error.path) from None

    def _in_batch(self, reason: str, path: Path) -> ElementError:
        return ElementError(f"{reason} (in a batch of actions for {self._n} environments)", path)


def _in_action(reason: str, path: Path) -> ElementError:
    return ElementError(f"{reason} (in the action for environment {path[0]})", path)
