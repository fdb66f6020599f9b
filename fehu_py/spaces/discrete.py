"""`Discrete`: a run of integers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from fehu_py import value
from fehu_py._core.arguments import Integer
from fehu_py._core.caching import cached_property
from fehu_py._core.errors import ElementError
from fehu_py._core.frozen_arrays import with_leading_axis
from fehu_py._core.numbers import INTEGER_TYPES, MEMBER, Policy, to_int
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Space, expect_variant
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.numeric.clipping import saturate
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.numeric.masks import Categories
from fehu_py.spaces.numeric.overshoot import out_of_bounds
from fehu_py.spaces.numeric.samplers import ArraySampler, choose_sampler
from fehu_py.spec import DiscreteSpec
from fehu_py.spec.leaves import bounds_of
from fehu_py.value import Value

# Below this, single draws beat the fixed cost of an array.
_FEW_DRAWS = 6


class Discrete(Numbers[int, DiscreteSpec]):
    """The `n` integers from `start` on. They are categories; for a quantity see `Int`.

    Args:
        n: The number of members.
        start: The smallest member.
        dtype: The integer type of batches, flat vectors and messages.
        labels: A name for each member. They are part of the spec, and plain data uses them.

    >>> Discrete(3, start=-1).sample(mask=[1, 0, 0])
    -1
    """

    __slots__ = ("_first", "_last", "_n")

    python_type = int
    is_categorical = is_one_hot = True

    def __init__(
        self,
        n: Integer,
        *,
        start: Integer = 0,
        dtype: DTypeLike = np.int64,
        labels: Iterable[str] | None = None,
    ) -> None:
        super().__init__(DiscreteSpec(n, start, dtype, labels))

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._dtype, self._shape = self._spec.dtype, ()
        self._n, self._first = self._spec.n, self._spec.start
        self._last = self._first + self._n - 1

    @property
    def n(self) -> int:
        """The number of members."""
        return self._n

    @property
    def start(self) -> int:
        """The smallest member."""
        return self._first

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member. Any object may be asked about: this never raises."""
        # An integer needs no conversion, and a miss needs no message.
        if type(x) is int:
            return self._first <= x <= self._last
        if type(type(x)) is type and type(x) in INTEGER_TYPES:  # A metaclass may not hash.
            return self._first <= int(x) <= self._last
        return super().contains(x)

    def _validate(self, x: Any, policy: Policy) -> int:
        number = x if type(x) is int else to_int(x, self._spec.dtype, policy)
        if self._first <= number <= self._last or policy.bounds == "ignore":
            return number
        is_below = number < self._first
        raise ElementError(out_of_bounds(number, self._first, self._last, is_below=is_below))

    def _sample(self, rng: Generator) -> int:
        return self._first + random_below(rng, self._n)

    @cached_property
    def _sampler(self) -> ArraySampler:
        return choose_sampler(*bounds_of(self._spec))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[int]:
        if n < _FEW_DRAWS:
            return super()._sample_many(rng, n)
        numbers: list[int] = self._sampler(rng, (n,)).tolist()
        return numbers

    def _masked(self, mask: Any, weighted: bool) -> Draw[int]:
        return Categories(mask, self._n, weighted, self._first).draw

    def _pack(self, x: int) -> Value:
        return value.Int(x)

    def _unpack(self, v: Value) -> int:
        return self._validate(expect_variant(v, value.Int).value, MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        edges = [self._first, self._last]
        if thorough:
            edges += [x for x in (0, self._first + 1, self._last - 1) if x in self]
        return [value.Int(edge) for edge in edges]

    def _near_miss_values(self) -> list[Value]:
        return [
            value.Int(self._first - 1),
            value.Int(self._last + 1),
            value.Float(float(self._first)),
        ]

    def _nearest(self, x: Any) -> int:
        number = x if type(x) is int else int(saturate(x, self.dtype, ()))
        return min(max(number, self._first), self._last)

    def _count_members(self) -> int:
        return self._n

    def _member_index(self, x: int) -> int:
        return x - self._first

    def _member_at(self, i: int) -> int:
        return self._first + i

    def _column_space(self, n: int) -> Space[Any]:
        nvec = with_leading_axis(np.array(self._n), n)
        return MultiDiscrete(nvec, start=self._first, dtype=self.dtype)
