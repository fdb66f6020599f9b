"""Infos that cost nothing until they are read."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from fehu_py._core.errors import ElementError, Path, describe
from fehu_py.env import Info
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.stacking import unstack
from fehu_py.transforms.batches import picked
from fehu_py.vector.batch.library import ArrayLibrary
from fehu_py.vector.snapshots import snapshot


class LazyInfos(Sequence[Info]):
    """One dict for each of `n` rows. `make(row)` is called when that row is first read.

    `is_sparse` promises that it makes an empty dict for each row whose episode did not just end.
    """

    __slots__ = ("_is_sparse", "_made", "_make", "_n")

    def __init__(self, n: int, make: Callable[[int], Info], is_sparse: bool = False) -> None:
        self._n, self._make, self._is_sparse = n, make, is_sparse
        self._made: dict[int, Info] = {}

    def __len__(self) -> int:
        return self._n

    @overload
    def __getitem__(self, index: int) -> Info: ...
    @overload
    def __getitem__(self, index: slice) -> list[Info]: ...
    def __getitem__(self, index: int | slice) -> Info | list[Info]:
        rows = range(self._n)[index]
        if isinstance(rows, range):
            return [self[row] for row in rows]
        if rows not in self._made:
            self._made[rows] = self._make(rows)
        return self._made[rows]

    def __iter__(self) -> Iterator[Info]:
        made, make = self._made, self._make
        for row in range(self._n):
            yield made[row] if row in made else made.setdefault(row, make(row))

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | LazyInfos) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def is_sparse(infos: Sequence[Info]) -> bool:
    """Say whether only rows that have just ended can hold anything, so no other need be read."""
    return isinstance(infos, LazyInfos) and infos._is_sparse and not infos._made


def no_info(row: int) -> Info:
    """Make the info of a row that has nothing to report."""
    return {}


def fetched(library: ArrayLibrary, x: Any) -> Callable[[], Any]:
    """Return a function that gives `x` as a NumPy array, and waits for the device only once."""
    return (lambda: x) if library.is_numpy else functools.cache(lambda: library.fetch(x))


class FinalObservations:
    """The last observation of each ended row, as an element on the host, made when first read."""

    def __init__(self, space: Space[Any], library: ArrayLibrary, batch: Any, ended: Any) -> None:
        self._space, self._library, self._ended = space, library, ended
        # The caller gets `batch` too, and may change it in place before reading an info.
        columns = columns_of(space).split(batch)
        if library.is_numpy:
            self._columns = self._ended_rows_of(columns)
        else:  # To pick the rows would wait for the device.
            self._columns = [x if type(x) is tuple else library.copy(x) for x in columns]

    def _ended_rows_of(self, columns: Sequence[Any]) -> list[Any]:
        self._rows = self._library.fetch(self._ended).nonzero()[0]
        return [
            snapshot(picked(x, self._rows))
            if type(x) is tuple
            else self._library.fetch(x).take(self._rows, 0)
            for x in columns
        ]

    @functools.cached_property
    def by_row(self) -> dict[int, Any]:
        """The elements, which share no memory with the batch."""
        space, columns = self._space, self._columns
        if not self._library.is_numpy:
            columns = self._ended_rows_of(columns)
        elements = unstack(space, columns_of(space).join(columns), len(self._rows))
        return dict(zip(self._rows.tolist(), elements, strict=True))

    def info_of(self, read_info: Callable[[int], Info], row: int) -> Info:
        """Make a row's info. If its episode ended, what `read_info` gives is the final info."""
        if row not in self.by_row:
            return read_info(row)
        return {"final_info": read_info(row), "final_observation": self.by_row[row]}


def info_reader(
    library: ArrayLibrary, n: int, columns: object, path: Path = ("info",)
) -> Callable[[int], Info]:
    """Copy a dict of arrays with `n` rows, and return a function that gives one row's dict."""
    if not isinstance(columns, Mapping):
        raise ElementError(f"expected a dict of arrays, got {describe(columns)}", path)
    readers = {key: _column_reader(library, n, x, (*path, key)) for key, x in columns.items()}
    return lambda row: {key: read(row) for key, read in readers.items()}


def _column_reader(library: ArrayLibrary, n: int, column: Any, path: Path) -> Callable[[int], Any]:
    if isinstance(column, Mapping):
        return info_reader(library, n, column, path)
    if isinstance(column, list | tuple) and len(column) == n:
        return functools.partial(operator.getitem, snapshot(column))
    if not has_rows(library, n, column):
        raise ElementError(
            f"expected an array or a list with one row for each of {n} environments, "
            f"got {describe(column)}",
            path,
        )
    array = fetched(library, (snapshot if isinstance(column, np.ndarray) else library.copy)(column))
    return lambda row: array().item(row) if array().ndim == 1 else array()[row].copy()


def has_rows(library: ArrayLibrary, n: int, x: Any) -> bool:
    """Say whether `x` is an array whose first axis has one row for each environment."""
    return (isinstance(x, np.ndarray) or library.holds(x)) and tuple(x.shape[:1]) == (n,)
