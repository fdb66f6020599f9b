"""`BatchGuard`: checks and copies the batches of one space, in the library that holds them.

Asking a device for a verdict makes the program wait for it. So a check has two halves. `screen`
does the work on the device, and gives a verdict that the caller can join with others and read
once. Only if that is false does `review` bring the batch to the host, to say what is wrong.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from fehu_py._core.errors import FehuError, UnsupportedSpaceError, located
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.structure import (
    GUARD_RULES,
    Leaves,
    Numbers,
    OutOfBounds,
    crossing_of,
    leaves_of,
    unstack,
    view_of,
)
from fehu_py.vector.batch.columns import DeviceColumn, HostColumn
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary


class BatchGuard:
    """The guard for batches of `n` elements of `space`. It works on their columns: see `split`.

    The path of an error starts with the row, where the fault lies in one. With `takes_host_data`,
    a device's guard also takes NumPy arrays and lists, and moves them.
    """

    def __init__(
        self,
        space: Space[Any],
        n: int,
        library: ArrayLibrary,
        out_of_bounds: OutOfBounds = "raise",
        takes_host_data: bool = False,
    ) -> None:
        self._arguments = space, n, library, out_of_bounds, takes_host_data
        self._n, self._library, self.out_of_bounds = n, library, out_of_bounds
        self._crossing, rule = crossing_of(space), GUARD_RULES[out_of_bounds]
        self._leaves = leaves_of(self._crossing.builtin)
        self.split, self.join = self._leaves.split, self._leaves.join
        if self._crossing.is_partial and not library.is_numpy:
            raise UnsupportedSpaceError(
                f"only Python code can tell the members of {space!r}, so they cannot be checked "
                f"in {library}: use from_spec(space.spec), or NumPy"
            )

        def guard_of(leaf: Space[Any]) -> HostColumn:
            if isinstance(library, DeviceLibrary) and isinstance(view_of(leaf), Numbers):
                return DeviceColumn(leaf, n, rule, library, takes_host_data)
            return HostColumn(leaf, n, rule)

        guards = self._leaves.each(repeat(guard_of), self._leaves.spaces)
        self._holds = [guard.hold for guard in guards]
        self._replaces = [guard.replace_rows for guard in guards]
        self._screens = [guard.screen for guard in guards]
        self._reviews = [guard.review for guard in guards]

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchGuard, self._arguments

    def hold(self, columns: Sequence[Any]) -> list[Any]:
        """Copy columns that have the right form, without judging their numbers."""
        return each_column(self._leaves, self._holds, columns)

    def replace_rows(self, held: list[Any], columns: Sequence[Any], mask: Any) -> list[Any]:
        """Return what `hold` gave, with the masked rows of `columns`. `held` is used up."""
        return each_column(self._leaves, self._replaces, held, columns, repeat(mask))

    def screen(self, columns: Sequence[Any]) -> tuple[list[Any], Any]:
        """Return new columns in the declared types, and a verdict: True or an array of one bool."""
        copies, passed = [], True
        for copy, verdict in each_column(self._leaves, self._screens, columns):
            copies.append(copy)
            passed = verdict if passed is True else passed & verdict
        if self._crossing.is_partial and copies:
            rows = unstack(self._crossing.builtin, self.join(copies))
            located(range(self._n), map(self._crossing.lift, rows))  # One may be no member.
        return copies, passed

    def review(self, columns: Sequence[Any]) -> Any:
        """Raise for columns whose verdict was false, or return the NumPy batch to warn about."""
        return self.join(
            each_column(self._leaves, self._reviews, map(self._library.fetch, columns))
        )

    def admit(self, batch: Any, warn: Callable[[Any], None] | None = None) -> Any:
        """Return a checked copy of a batch. This waits for the device once."""
        columns = self.split(batch)
        copies, passed = self.screen(columns)
        if not passed:
            overshooting = self.review(columns)
            if warn is not None and self.out_of_bounds == "warn":
                warn(overshooting)
        return self.join(copies)


def each_column(
    leaves: Leaves[Any], functions: Iterable[Callable[..., Any]], *arguments: Iterable[Any]
) -> list[Any]:
    """Do as `leaves.each` does, but keep the row at the start of an error's path."""
    results: list[Any] = []
    try:
        results.extend(map(operator.call, functions, *arguments))
    except FehuError as error:
        error.path = (*error.path[:1], *leaves.paths[len(results)], *error.path[1:])
        raise
    return results


def outcome_guard(n: int, library: ArrayLibrary) -> BatchGuard:
    """Return the guard for the three columns of rewards, terminated and truncated."""
    flag = Box(0, 1, (), np.bool_)
    reward = Box(-np.inf, np.inf, (), library.widest_float)
    return BatchGuard(Dict(reward=reward, terminated=flag, truncated=flag), n, library)
