"""Guards that check and copy the batches of one space, in the library that holds them.

Asking a device for a verdict makes the program wait for it. So a check has two halves. `screen`
does the work on the device, and gives a verdict that the caller can join with others and read
once. Only if that is false does `review` bring the batch to the host, to say what is wrong.
"""

from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

from fehu_py._core.errors import UnsupportedSpaceError, each_item
from fehu_py.spaces.base import Space, builtin_of, is_partial
from fehu_py.spaces.compiler.jobs import from_builtin
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, OutOfBounds
from fehu_py.spaces.stacking import unstack
from fehu_py.vector.batch.columns import Guard, HostColumn, column_guard
from fehu_py.vector.batch.library import ArrayLibrary, both


class _Columns(Guard):
    """Does for a batch what `HostColumn` does for a column, by giving each to its own guard."""

    def __init__(self, space: Space[Any], n: int, columns: list[HostColumn]) -> None:
        self._space, self._n, self._leaves, self._columns = space, n, columns_of(space), columns
        self.hold = partial(self._leaves.map_columns, [column.hold for column in columns])
        self.review = partial(self._leaves.map_columns, [column.review for column in columns])
        self._screens = [column.screen for column in columns]

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        replacers = [partial(column.replace_rows, mask=mask) for column in self._columns]
        return self._leaves.map_columns(replacers, held, x)

    def screen(self, x: Any) -> tuple[Any, Any]:
        leaves, copies, passed = self._leaves, [], True
        for copy, verdict in leaves.each_column(self._screens, leaves.split(x)):
            copies.append(copy)
            passed = both(passed, verdict)
        batch = leaves.join(copies)
        if is_partial(self._space):  # A row may stand for no member.
            each_item(
                from_builtin(self._space), list(unstack(builtin_of(self._space), batch, self._n))
            )
        return batch, passed


BatchGuard: TypeAlias = HostColumn | _Columns


def batch_guard(
    space: Space[Any],
    n: int,
    library: ArrayLibrary,
    out_of_bounds: OutOfBounds = "raise",
    takes_host_data: bool = False,
) -> BatchGuard:
    """Return the guard for batches of `n` elements of `space`.

    The path of its errors starts with the row, where the fault lies in one. With
    `takes_host_data`, a device's guard also takes NumPy arrays and lists, and moves them.
    """
    if is_partial(space) and not library.is_numpy:
        raise UnsupportedSpaceError(
            f"only Python code can tell the members of {space!r}, so they cannot be checked "
            f"in {library}: use from_spec(space.spec), or NumPy"
        )
    leaves, policy = columns_of(space), GUARD_POLICIES[out_of_bounds]
    guard = partial(
        column_guard, n=n, library=library, policy=policy, takes_host_data=takes_host_data
    )
    columns = leaves.each(repeat(guard), leaves.spaces)
    return columns[0] if leaves.is_single and not is_partial(space) else _Columns(space, n, columns)
