"""`Leaves`: what is left of a space when every Tuple, Dict and record in it has been opened."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from fehu_py._core.errors import ArgumentError, FehuError, Path, format_path, located
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.compiler import joiner, splitter
from fehu_py.spaces.product import Product
from fehu_py.spec.spelling import spell_items

T = TypeVar("T")
R = TypeVar("R")


class Leaves(Generic[T]):
    """`paths` leads to each leaf, and `spaces` holds its built-in space.

    A space that is no product is its own only leaf, and `is_single`.
    """

    def __init__(self, space: Space[T]) -> None:
        self._space = space
        leaves = dict(_opened(builtin_of(space), ()))
        self.paths, self.spaces = list(leaves), list(leaves.values())
        self.is_single = self.paths == [()]

    @cached_property
    def split(self) -> Callable[[T], Sequence[Any]]:
        """Takes an element apart into built-in leaves, which it does not check."""
        return splitter(self._space)

    @cached_property
    def join(self) -> Callable[[Sequence[Any]], T]:
        """Inverts `split`."""
        return joiner(self._space)

    def with_spaces(self, spaces: Sequence[Space[Any] | None]) -> Space[Any]:
        """Return the space that has the same products around other leaves. None keeps a leaf.

        A record keeps its class, and a `Derived` space above a new leaf gives way to its base.
        """
        return _replaced(self._space, iter(spaces))

    def each(self, functions: Iterable[Callable[..., R]], *arguments: Iterable[Any]) -> list[R]:
        """Call one function for each leaf, as `map` would. An error gains that leaf's path."""
        return located(self.paths, map(operator.call, functions, *arguments))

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


def _opened(builtin: Space[Any], path: Path) -> Iterator[tuple[Path, Space[Any]]]:
    if not isinstance(builtin, Product):
        yield path, builtin
        return
    for key, part in zip(builtin.part_keys, builtin.parts, strict=True):
        yield from _opened(part, (*path, key))


def _replaced(space: Space[Any], leaves: Iterator[Space[Any] | None]) -> Space[Any]:
    if not isinstance(product := space._underlying, Product):
        leaf = next(leaves)
        return space if leaf is None else leaf
    parts = [_replaced(part, leaves) for part in product.parts]
    return space if all(map(operator.is_, parts, product.parts)) else product._with_subspaces(parts)


def leaves_of(space: Space[T]) -> Leaves[T]:
    """Return the space's leaves. They are no plan, since `with_spaces` may give the space back."""
    if (leaves := space._leaves) is None:
        leaves = space._leaves = Leaves(space)
    return leaves  # type: ignore[no-any-return]


def columns_of(space: Space[Any]) -> Leaves[Any]:
    """Return the leaves that split and join the batches of a space, which are built-in products."""
    return leaves_of(builtin_of(space))
