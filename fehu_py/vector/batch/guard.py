"""`BatchGuard`: checks and copies the batches of one space, in the library that holds them.

Asking a device for a verdict makes the program wait for it. So a check has two halves. `screen`
does the work on the device, and gives a verdict that the caller can join with others and read
once. Only if that is false does `review` bring the batch to the host, to say what is wrong.
"""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

from fehu_py._core.errors import UnsupportedSpaceError, each_item
from fehu_py.spaces.base import Space
from fehu_py.structure import GUARD_RULES, OutOfBounds, columns_of, crossing_of, unstack
from fehu_py.vector.batch.columns import HostColumn, column_guard
from fehu_py.vector.batch.library import ArrayLibrary, both


class BatchGuard:
    """The guard for batches of `n` elements of `space`.

    `hold`, `replace_rows`, `screen` and `review` do for a batch what `HostColumn` says they do for
    a column. The path of an error starts with the row, where the fault lies in one. With
    `takes_host_data`, a device's guard also takes NumPy arrays and lists, and moves them.
    """

    def __init__(
        self,
        space: Space[Any],
        n: int,
        library: ArrayLibrary,
        out_of_bounds: OutOfBounds = "raise",
        takes_host_data: bool = False,
    ) -> None:
        self.out_of_bounds = out_of_bounds
        crossing = crossing_of(space)
        if crossing.is_partial and not library.is_numpy:
            raise UnsupportedSpaceError(
                f"only Python code can tell the members of {space!r}, so they cannot be checked "
                f"in {library}: use from_spec(space.spec), or NumPy"
            )
        leaves, settings = columns_of(space), (n, library, GUARD_RULES[out_of_bounds])
        columns = leaves.each(
            repeat(lambda leaf: column_guard(leaf, *settings, takes_host_data)), leaves.spaces
        )
        is_one_column = leaves.is_single and not crossing.is_partial
        guard: HostColumn | _Columns = columns[0] if is_one_column else _Columns(space, n, columns)
        self.hold, self.replace_rows = guard.hold, guard.replace_rows
        self.screen, self.review = guard.screen, guard.review

    def admit(self, batch: Any, warn: Callable[[Any], None] | None = None) -> Any:
        """Return a checked copy of a batch. This waits for the device once."""
        copy, passed = self.screen(batch)
        if not passed:
            on_host = self.review(batch)
            if warn is not None and self.out_of_bounds == "warn":
                warn(on_host)
        return copy


class _Columns:
    """Gives each column of a batch to its own guard."""

    def __init__(self, space: Space[Any], n: int, columns: list[HostColumn]) -> None:
        self._space, self._n, self._leaves = space, n, columns_of(space)
        self._is_partial, map_columns = crossing_of(space).is_partial, self._leaves.map_columns
        self.hold = partial(map_columns, [column.hold for column in columns])
        self.review = partial(map_columns, [column.review for column in columns])
        self._replaces = [column.replace_rows for column in columns]
        self._screens = [column.screen for column in columns]

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        leaves = self._leaves
        arguments = leaves.split(held), leaves.split(x), repeat(mask)
        return leaves.join(leaves.each_column(self._replaces, *arguments))

    def screen(self, x: Any) -> tuple[Any, Any]:
        leaves, copies, passed = self._leaves, [], True
        for copy, verdict in leaves.each_column(self._screens, leaves.split(x)):
            copies.append(copy)
            passed = both(passed, verdict)
        batch = leaves.join(copies)
        if self._is_partial:
            crossing = crossing_of(self._space)  # A row may stand for no member.
            each_item(crossing.lift, list(unstack(crossing.builtin, batch, self._n)))
        return batch, passed
