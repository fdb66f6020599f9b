"""The allowed lengths of a Text, a Sequence or a Map."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.random import Generator

from fehu_py._core.arguments import int_argument
from fehu_py._core.errors import ElementError, describe
from fehu_py._core.numbers import Policy, plain_items
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Kind
from fehu_py.spaces.numeric.sampling import allows_nothing
from fehu_py.spec import MapSpec, SequenceSpec, TextSpec

T = TypeVar("T")
S = TypeVar("S", bound=TextSpec | SequenceSpec | MapSpec)

# Gymnasium's parameter. With no bound, a length is on average three above the shortest.
_CHANCE_TO_STOP = 0.25


@attrs.frozen
class Lengths:
    """From `shortest` to `longest`, which is None for no bound."""

    shortest: int
    longest: int | None

    def allows(self, length: int) -> bool:
        """Say whether `length` is allowed."""
        return self.shortest <= length and (self.longest is None or length <= self.longest)

    def require(self, length: int) -> None:
        """Raise if `length` is not allowed."""
        if length < self.shortest:
            raise ElementError(f"length {length} is below min_length {self.shortest}")
        if self.longest is not None and length > self.longest:
            raise ElementError(f"length {length} is above max_length {self.longest}")

    def items_of(self, x: object, policy: Policy) -> Sequence[Any]:
        """Return the items of a tuple or a list, whose length must be allowed."""
        if not isinstance(x, (tuple, list)):
            raise ElementError(f"expected a tuple of items, got {describe(x)}")
        items = plain_items(x)
        if policy.bounds != "ignore":
            self.require(len(items))
        return items

    def mapping_of(self, x: object, policy: Policy) -> Mapping[Any, Any]:
        """Return a mapping, whose length must be allowed."""
        if not isinstance(x, Mapping):
            raise ElementError(f"expected a dict, got {describe(x)}")
        if policy.bounds != "ignore":
            self.require(len(x))
        return x

    def draw(self, rng: Generator) -> int:
        """Draw any allowed length: uniformly, or geometrically if there is no bound."""
        if self.longest is None:
            return self.shortest + rng.geometric(_CHANCE_TO_STOP) - 1
        return self.shortest + random_below(rng, self.longest - self.shortest + 1)

    def masked(self, mask: Any, *, has_items: bool, weighted: bool) -> Draw[int]:
        """Return the sampler for None, one length or a list of lengths to choose from.

        If the items' mask allows nothing, only the length zero is left.
        """
        if type(mask) is int and has_items and self.allows(mask):  # The usual mask needs no draw.
            return lambda rng: mask
        if mask is None:
            if has_items:
                return self.draw
            choices = [self.shortest]
        else:
            is_many = isinstance(mask, list | tuple) or (isinstance(mask, np.ndarray) and mask.ndim)
            choices = [
                int_argument("the mask's length", length, self.shortest, self.longest)
                for length in (mask if is_many else [mask])
            ]
        choices = [length for length in choices if has_items or not length]
        if not choices:
            raise allows_nothing(weighted)
        return lambda rng: choices[random_below(rng, len(choices))]


class HasLengths(Kind[T, S], is_kind=True):
    """A kind whose members vary in length: that of characters, items or entries."""

    __slots__ = ()

    @property
    def min_length(self) -> int:
        """The length of the shortest member."""
        return self._spec.min_length

    @property
    def max_length(self) -> int | None:
        """The length of the longest member, or None for no bound."""
        return self._spec.max_length

    @cached_property
    def lengths(self) -> Lengths:
        """The allowed lengths."""
        return Lengths(self.min_length, self.max_length)
