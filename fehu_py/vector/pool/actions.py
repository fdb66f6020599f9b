"""The guard on a batch of actions, which also deals them out to the workers."""

from collections.abc import Sequence
from typing import Any

from fehu_py._core.errors import ElementError, Path, located
from fehu_py.spaces.base import Space
from fehu_py.transforms.shared.columns import Columns, RowError
from fehu_py.vector.pool.transport import Arguments


class ActionCutter:
    """Checks a whole batch once, in place of each environment's own guard."""

    def __init__(self, space: Space[Any], shares: Sequence[range]) -> None:
        self._space, self._columns = space, Columns(space)
        self._shares, self._n = shares, shares[-1].stop

    def requests(self, actions: Any) -> list[Arguments]:
        """Return the arguments of each `Group.step`. They share no memory with `actions`."""
        try:
            pieces = self._columns.cut(actions, self._shares)
        except RowError as error:
            raise _in_action(error.reason, error.path) from None
        except ElementError as error:
            raise ElementError(
                f"{error.reason} (in a batch of actions for {self._n} environments)", error.path
            ) from None
        if not self._space._is_builtin:
            self._require_own_members(pieces)
        return [(piece,) for piece in pieces]

    def _require_own_members(self, pieces: Sequence[Any]) -> None:
        """Refuse what a record's validator or a user's space would refuse in a worker."""
        for share, piece in zip(self._shares, pieces, strict=True):
            rows = self._columns.elements(piece, len(share))
            try:
                located(share, map(self._space._from_builtin, rows))
            except ElementError as error:
                raise _in_action(error.reason, error.path) from None


def _in_action(reason: str, path: Path) -> ElementError:
    return ElementError(f"{reason} (in the action for environment {path[0]})", path)
