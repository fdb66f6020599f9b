"""The kinds whose elements vary in size, so that a batch is a tuple of them."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, TypeVar

from fehu_py._core.errors import ElementError, describe, located
from fehu_py._core.numbers import FIT
from fehu_py.spaces.base import Space, Writes
from fehu_py.spaces.tuple import Tuple, sized_tuple

T = TypeVar("T")


class Ragged(Space[T]):
    """The batched form of Text, Sequence, OneOf and Graph."""

    def _make_batched(self, n: int) -> Space[Any]:
        return Tuple([self] * n)

    def _batch_length(self, batch: Any) -> int:
        if not isinstance(batch, (tuple, list)):
            raise ElementError(f"expected a batch, as a tuple of elements, got {describe(batch)}")
        return len(batch)

    def _stack_rows(self, rows: Sequence[Any], out: Any, writes: Writes) -> Any:
        if not self._is_builtin:
            return super()._stack_rows(rows, out, writes)
        return tuple(located(range(len(rows)), map(self._admit, rows, repeat(FIT))))

    def _unstack_rows(self, batch: Any, n: int) -> Iterator[T]:
        if not self._is_builtin:
            return super()._unstack_rows(batch, n)
        rows: tuple[T, ...] = self._stack_rows(sized_tuple(batch, n), None, [])
        return iter(rows)
