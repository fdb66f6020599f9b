"""`Leaves`: the one walk over nested products, for an element or a batch."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, Generic, TypeVar

from fehu_py._core.errors import ArgumentError, FehuError, Path, each_item, format_path, located
from fehu_py.spaces.base import Space
from fehu_py.spaces.crossing import crossing_of
from fehu_py.spaces.view import Product
from fehu_py.spec.spelling import spell_items

T = TypeVar("T")
R = TypeVar("R")


class Leaves(Generic[T]):
    """What is left of a space when every Tuple, Dict and record in it has been opened.

    `paths` leads to each leaf, and `spaces` holds its built-in space. `split` takes a typed
    element apart into built-in leaves, which it does not check, and `join` inverts that.

    This class is the case of a space that is no product, and so is its own only leaf.
    """

    is_single = True

    def __init__(self, space: Space[T]) -> None:
        self._space = space
        self._crossing = crossing = crossing_of(space)
        self.paths: Sequence[Path] = [()]
        self.spaces: Sequence[Space[Any]] = [crossing.builtin]
        self.split: Callable[[T], Sequence[Any]] = lambda x: (crossing.lower(x),)
        self.join: Callable[[Sequence[Any]], T] = lambda leaves: crossing.lift(leaves[0])
        if crossing.is_identity:
            self.split, self.join = lambda x: (x,), operator.itemgetter(0)

    def split_rows(self, rows: Sequence[T]) -> Sequence[Sequence[Any]]:
        """Split many elements into one column for each leaf. An error's path starts at its row."""
        if self._crossing.is_identity:
            return [rows]
        return [each_item(self._crossing.lower, rows)]

    def join_rows(self, columns: Sequence[Iterator[Any]], n: int) -> Iterator[T]:
        """Invert `split_rows`. If a row can be refused, that happens before this returns."""
        if self._crossing.is_identity:
            return columns[0]
        return iter(located(range(n), map(self._crossing.lift, columns[0])))

    def with_spaces(self, spaces: Sequence[Space[Any] | None]) -> Space[Any]:
        """Return the space that has the same products around other leaves. None keeps a leaf.

        A record keeps its class, and a `Derived` space above a new leaf gives way to its base.
        """
        return self._space if spaces[0] is None else spaces[0]

    def each(self, functions: Iterable[Callable[..., R]], *arguments: Iterable[Any]) -> list[R]:
        """Call one function for each leaf, as `map` would. An error gains that leaf's path."""
        results: list[R] = []
        try:
            results.extend(map(operator.call, functions, *arguments))
        except FehuError as error:
            error.under(*self.paths[len(results)])
            raise
        return results

    def each_column(
        self, functions: Iterable[Callable[..., R]], *arguments: Iterable[Any]
    ) -> list[R]:
        """Do as `each` does, for a batch. The row of an error stays at the start of its path."""
        results: list[R] = []
        try:
            results.extend(map(operator.call, functions, *arguments))
        except FehuError as error:
            error.path = (*error.path[:1], *self.paths[len(results)], *error.path[1:])
            raise
        return results

    def map_columns(self, functions: Iterable[Callable[..., Any]], *batches: T) -> T:
        """Return the batch of what each leaf's function makes of its columns in `batches`."""
        return self.join(self.each_column(functions, *map(self.split, batches)))

    def under(self, path: Path) -> list[int]:
        """Return the positions of the leaves at or beneath `path`, of which there must be some."""
        found = [i for i, own in enumerate(self.paths) if own[: len(path)] == path]
        if path and not found:
            known = spell_items(repr(own) for own in self.paths)
            raise ArgumentError(f"the space has no part {format_path(path)}; its paths are {known}")
        return found


class _ProductLeaves(Leaves[T]):
    """The leaves of each part of a product, one part after another."""

    is_single = False

    def __init__(self, space: Space[T], view: Product) -> None:
        self._space, self._view = space, view
        self._parts = parts = [leaves_of(part) for part in view.parts]
        steps = zip(view.steps, parts, strict=True)
        self.paths = [(step, *path) for step, part in steps for path in part.paths]
        self.spaces = [leaf for part in parts for leaf in part.spaces]
        ends = accumulate([len(part.paths) for part in parts], initial=0)
        self._slices = [slice(*pair) for pair in pairwise(ends)]
        self._has_plain_parts = all(p.is_single and p._crossing.is_identity for p in parts)
        if self._has_plain_parts and view.conversion is None:  # The usual case needs no walk.
            self.split, self.join = view.split, view.join
        else:
            self._splits = [part.split for part in parts]
            self.split, self.join = self._split, self._join

    def _split_product(self, x: T) -> Sequence[Any]:
        view = self._view
        return view.split(x if view.conversion is None else view.conversion.down(x))

    def _split(self, x: T) -> Sequence[Any]:
        nested = map(operator.call, self._splits, self._split_product(x))
        return list(chain.from_iterable(located(self._view.steps, nested)))

    def _join(self, leaves: Sequence[Any]) -> T:
        view, parts = self._view, zip(self._parts, self._slices)  # noqa: B905  # It is slow.
        x: T = view.join(located(view.steps, (part.join(leaves[own]) for part, own in parts)))
        return x if view.conversion is None else view.conversion.up(x)

    def split_rows(self, rows: Sequence[T]) -> Sequence[Sequence[Any]]:
        view = self._view
        split = view.split if view.conversion is None else self._split_product
        parts = each_item(split, rows)
        columns = list(zip(*parts, strict=True)) if parts else [()] * len(self._parts)
        if self._has_plain_parts:
            return columns
        leaves: list[Sequence[Any]] = []
        for step, part, column in zip(view.steps, self._parts, columns, strict=True):
            try:
                leaves += part.split_rows(column)
            except FehuError as error:
                error.path = (error.path[0], step, *error.path[1:])
                raise
        return leaves

    def join_rows(self, columns: Sequence[Iterator[Any]], n: int) -> Iterator[T]:
        view = self._view
        if not self._has_plain_parts:
            parts = zip(self._parts, self._slices, strict=True)
            columns = located(view.steps, (part.join_rows(columns[own], n) for part, own in parts))
        rows = view.join_columns(columns) if columns else map(view.join, repeat((), n))
        if view.conversion is None:
            return rows
        return iter(located(range(n), map(view.conversion.up, rows)))

    def with_spaces(self, spaces: Sequence[Space[Any] | None]) -> Space[Any]:
        if all(space is None for space in spaces):
            return self._space
        parts = zip(self._parts, self._slices, strict=True)
        return self._view.space._typed_over([part.with_spaces(spaces[own]) for part, own in parts])


def leaves_of(space: Space[T]) -> Leaves[T]:
    """Return the space's leaves, which are found once."""
    leaves: Leaves[T] | None = space._plans.get(Leaves)
    if leaves is None:
        view = space._view
        leaves = _ProductLeaves(space, view) if isinstance(view, Product) else Leaves(space)
        space._plans[Leaves] = leaves
    return leaves


def columns_of(space: Space[Any]) -> Leaves[Any]:
    """Return the leaves that split and join the batches of a space, which are built-in products."""
    return leaves_of(crossing_of(space).builtin)
