"""The Discrete beneath a Choice of Enum members, which must not take a member for its index."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fehu_py._core.errors import ElementError, describe, located
from fehu_py._core.numbers import INTEGER_TYPES, Array, Rule
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.numeric.array import ArraySpace


class OptionIndices(Discrete):
    """Refuses a member of the options' own Enum, unless it is a number that equals its index."""

    def __init__(self, options: Sequence[object], labels: Iterable[str]) -> None:
        super().__init__(len(options), labels=labels)
        # Names, unlike the members, are the same in every process.
        self._indices = {_name(x): i for i, x in enumerate(options) if isinstance(x, enum.Enum)}
        self._enums = {kind for kind, _ in self._indices}

    def _refuse_option(self, x: object) -> None:
        if isinstance(x, enum.Enum) and type(x).__qualname__ in self._enums:
            if not isinstance(x, int) or self._indices.get(_name(x)) != x.value:
                raise ElementError(
                    f"expected an index, got the option {describe(x.name)}: batches, plain data "
                    "and Gymnasium hold the indices of a Choice; concatenate and index_of give them"
                )

    def _refuse_options(self, batch: object) -> None:
        if isinstance(batch, (list, tuple)) and not INTEGER_TYPES.issuperset(map(type, batch)):
            located(range(len(batch)), map(self._refuse_option, batch))

    def _admit(self, x: Any, rule: Rule) -> int:
        if type(x) is not int:
            self._refuse_option(x)
        return Discrete._admit(self, x, rule)

    def _make_batched(self, n: int) -> Space[Any]:
        return _Batch(self, n)

    def _unstack_rows(self, batch: Any, n: int) -> Iterator[int]:
        self._refuse_options(batch)
        return super()._unstack_rows(batch, n)


class _Batch(MultiDiscrete[Any]):
    def __init__(self, row: OptionIndices, n: int) -> None:
        plain: Any = Discrete._make_batched(row, n)
        ArraySpace.__init__(self, plain.spec)
        self._row = row

    contains = Space.contains

    def _admit(self, x: Any, rule: Rule) -> Array:
        self._row._refuse_options(x)
        return super()._admit(x, rule)


def _name(member: enum.Enum) -> tuple[str, str]:
    return type(member).__qualname__, member.name
