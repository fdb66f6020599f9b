"""The Discrete beneath a Choice, which must never take an option for an index."""

import enum
from collections.abc import Iterator, Sequence
from typing import Any

from fehu_py._core.errors import ElementError, describe, each_item
from fehu_py._core.numbers import INTEGER_TYPES, Array, Rule, foreign_array
from fehu_py.spaces.base import Space
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.from_spec import from_spec
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spec import DiscreteSpec

_WAY_OUT = "batches and Gymnasium hold the indices of a Choice; concatenate and index_of give them"


def indices_for(spec: DiscreteSpec, keys: Sequence[Any], options: Sequence[object]) -> Discrete:
    """Return the base of a Choice. `keys` holds each option, with NumPy's numbers made plain."""
    # Names, unlike the members, are the same in every process.
    members = {_name(x): i for i, x in enumerate(options) if isinstance(x, enum.Enum)}
    is_ambiguous = any(
        isinstance(key, int | float) and key != index and 0 <= key < spec.n and key == int(key)
        for index, key in enumerate(keys)
    )
    if not members and not is_ambiguous:
        return Discrete._of(spec)
    indices = _OptionIndices._of(spec)
    indices._members, indices._needs_integer_arrays = members, is_ambiguous
    indices._enums = {kind for kind, _ in members}
    return indices


class _OptionIndices(Discrete):
    """Refuses a member of the options' own Enum, unless it is a number that equals its index.

    If an option is a number that is also another option's index, as in `Choice([1, 2, 4])`, a
    list of numbers could mean either. Then a batch must be an integer array.
    """

    __slots__ = ("_enums", "_members", "_needs_integer_arrays")

    _members: dict[tuple[str, str], int]
    _enums: set[str]
    _needs_integer_arrays: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return from_spec, (self._spec,)

    def _refuse_option(self, x: object) -> None:
        if isinstance(x, enum.Enum) and type(x).__qualname__ in self._enums:
            if not isinstance(x, int) or self._members.get(_name(x)) != x.value:
                raise ElementError(
                    f"expected an index, got the option {describe(x.name)}: {_WAY_OUT}"
                )

    def _refuse_options(self, column: object) -> None:
        is_list = isinstance(column, (list, tuple))
        if isinstance(column, (list, tuple)) and not INTEGER_TYPES.issuperset(map(type, column)):
            each_item(self._refuse_option, column)
        if self._needs_integer_arrays and (
            column if is_list else foreign_array(column).dtype.kind not in "iu"
        ):
            raise ElementError(
                f"expected an integer array of indices, got {describe(column)}, whose numbers "
                f"could also be options: {_WAY_OUT}"
            )

    def _admit(self, x: Any, rule: Rule) -> int:
        if type(x) is not int:
            self._refuse_option(x)
        return Discrete._admit(self, x, rule)

    def _column_space(self, n: int) -> Space[Any]:
        plain: Any = super()._column_space(n)
        column = _IndexColumn._of(plain.spec)
        column._row = self
        return column

    def _unstack_column(self, column: Any, n: int, copy: bool) -> Iterator[int]:
        self._refuse_options(column)
        return super()._unstack_column(column, n, copy)


class _IndexColumn(MultiDiscrete[Any]):
    __slots__ = ("_row",)

    _row: _OptionIndices

    contains = Space.contains

    def __reduce__(self) -> tuple[Any, ...]:
        return from_spec, (self._spec,)

    def _admit(self, x: Any, rule: Rule) -> Array:
        self._row._refuse_options(x)
        return super()._admit(x, rule)


def _name(member: enum.Enum) -> tuple[str, str]:
    return type(member).__qualname__, member.name
