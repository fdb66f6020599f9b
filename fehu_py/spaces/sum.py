"""The core that OneOf, Union, Optional and Omittable share: an element of one of some branches."""

import bisect
import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.random import Generator
from typing_extensions import TypeVar

from fehu_py import value
from fehu_py._core.errors import (
    ArgumentError,
    ElementError,
    EmptyMaskError,
    FehuError,
    Path,
    call_at,
    describe,
    located,
    under,
)
from fehu_py._core.numbers import CAST, FIT, MEMBER, Policy
from fehu_py._core.pickling import cached_property
from fehu_py._core.rng import random_below
from fehu_py.spaces.base import Draw, Kind, Space, expect_variant, mask_name
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.numeric.sampling import allows_nothing, nested_masks
from fehu_py.spaces.product import sized_tuple
from fehu_py.spec import OmittableSpec, OneOfSpec, OptionalSpec
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value

T = TypeVar("T", default=Any)
_SumSpec: TypeAlias = OneOfSpec | OptionalSpec | OmittableSpec
S = TypeVar("S", bound=_SumSpec, default=_SumSpec)


class Sum(Kind[T, S], is_kind=True):
    """An element from one of `branches`. An Optional's first branch is an empty Tuple.

    A subclass says how an element shows its branch. The rest is here.
    """

    __slots__ = ("_labels", "branch_paths", "branches")

    branches: Sequence[Space[Any]]
    _labels: tuple[str, ...] | None
    # What goes in front of the path of an error in each branch.
    branch_paths: Sequence[Path]
    # Whether an element is `nothing` or the second branch's, with no index beside it.
    is_optional: ClassVar[bool] = False
    # None in an Optional. In an Omittable, the marker of an absent element.
    nothing: object = None

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A name for each branch, or None."""
        return self._labels

    @property
    def branch_keys(self) -> Sequence[str | int]:
        """The label of each branch or, if they have none, its index."""
        return self._labels or range(len(self.branches))

    @property
    def _by_class(self) -> Mapping[type, int] | None:
        """In a Union, the branch of each class of element that only one branch holds."""
        return None

    @abstractmethod
    def choose(self, x: Any, policy: Policy) -> tuple[int, Any]:
        """Return the index of an element's branch, and its item there, unchecked."""

    @abstractmethod
    def wrap(self, index: int, item: Any) -> T:
        """Invert `choose`."""

    @abstractmethod
    def _choose_value(self, v: Value) -> tuple[int, Value]:
        """As `choose`, for a value."""

    @abstractmethod
    def _wrap_value(self, index: int, item: Value) -> Value:
        """Invert `_choose_value`."""

    def _validate(self, x: Any, policy: Policy) -> T:
        index, item = self.choose(x, policy)
        validate = self.branches[index]._validate
        return self.wrap(index, call_at(self.branch_paths[index], validate, item, policy))

    def _sample(self, rng: Generator) -> T:
        index = random_below(rng, len(self.branches))
        return self.wrap(index, self.branches[index]._sample(rng))

    @cached_property
    def _indices(self) -> Discrete:
        return Discrete(len(self.branches))

    def _sample_many(self, rng: Generator, n: int) -> Sequence[T]:
        indices = self._indices._sample_many(rng, n)
        items = {
            index: iter(self.branches[index]._sample_many(rng, count))
            for index, count in Counter(indices).items()
        }
        return [self.wrap(index, next(items[index])) for index in indices]

    def _masked(self, mask: Any, weighted: bool) -> Draw[T]:
        draws = []
        for index, own in enumerate(self._branch_masks(mask, weighted)):
            if isinstance(own, (bool, np.bool_)):
                if not own:
                    continue
                own = None
            try:
                draws.append((index, self.branches[index]._draw_for(own, weighted)))
            except EmptyMaskError:
                continue
            except FehuError as error:
                advice = "; False forbids a branch, True frees it, and none has a weight"
                is_weight = isinstance(own, int | float | np.number)
                raise error.explained(advice * is_weight).under(self.branch_keys[index]) from None
        if not draws:
            raise allows_nothing(weighted)

        def draw(rng: Generator) -> T:
            index, draw_item = draws[random_below(rng, len(draws))]
            return self.wrap(index, draw_item(rng))

        return draw

    def _branch_masks(self, mask: Any, weighted: bool) -> Sequence[Any]:
        labels = self._labels
        if labels is None or not isinstance(mask, Mapping):
            return nested_masks(mask, len(self.branches), weighted, "one for each branch")
        for label in mask:
            if label not in labels:
                raise ArgumentError(
                    f"{mask_name(weighted)} names the unknown branch {describe(label)}; "
                    f"the branches are {spell_items(map(describe, labels))}"
                )
        return [mask.get(label) for label in labels]

    def _pack(self, x: T) -> Value:
        index, item = self.choose(x, FIT)
        return self._wrap_value(
            index, call_at(self.branch_paths[index], self.branches[index]._pack, item)
        )

    def _unpack(self, v: Value) -> T:
        index, item = self._choose_value(v)
        return self.wrap(
            index, call_at(self.branch_paths[index], self.branches[index]._unpack, item)
        )

    def _edge_values(self, thorough: bool) -> list[Value]:
        return [
            self._wrap_value(index, edge)
            for index, branch in enumerate(self.branches)
            for edge in branch._some_edge_values(thorough)
        ]

    def _nearest(self, x: Any) -> T:
        index, item = self.choose(x, FIT)
        return self.wrap(
            index, call_at(self.branch_paths[index], self.branches[index]._nearest, item)
        )

    @cached_property
    def _first_indices(self) -> list[int]:
        counts = located(self.branch_keys, (branch._finite_count() for branch in self.branches))
        return list(itertools.accumulate(counts, initial=0))

    def _count_members(self) -> int:
        return self._first_indices[-1]

    def _member_index(self, x: T) -> int:
        index, item = self.choose(x, MEMBER)
        within = call_at(self.branch_paths[index], self.branches[index]._member_index, item)
        return self._first_indices[index] + within

    def _member_at(self, i: int) -> T:
        index = bisect.bisect_right(self._first_indices, i) - 1
        return self.wrap(index, self.branches[index]._member_at(i - self._first_indices[index]))


class TaggedSum(Sum[T, OneOfSpec], is_kind=True):
    """A sum whose spec is a OneOf's, and whose values are pairs of an index and an item."""

    __slots__ = ()

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self.branches, self._labels = self._subspaces, self._spec.labels
        self.branch_paths = [(step,) for step in self._labels or [1] * len(self.branches)]

    @property
    def spaces(self) -> tuple[Space[Any], ...]:
        """The branches."""
        return self._subspaces

    def __getitem__(self, branch: int | str) -> Space[Any]:
        if isinstance(branch, str):
            return dict(zip(self._labels or (), self._subspaces, strict=False))[branch]
        return self._subspaces[branch]

    def __iter__(self) -> Iterator[Space[Any]]:
        return iter(self._subspaces)

    def __len__(self) -> int:
        return len(self._subspaces)

    def _checked_index(self, index: object, policy: Policy) -> int:
        try:
            return self._indices._validate(index, CAST if policy.bounds == "ignore" else policy)
        except ElementError as error:
            raise error.explained(before="no such branch: ").under(0) from None

    def _choose_value(self, v: Value) -> tuple[int, Value]:
        tag, item = sized_tuple(expect_variant(v, value.List).items, 2)
        with under(0):
            number = expect_variant(tag, value.Int)
        return self._checked_index(number.value, MEMBER), item

    def _wrap_value(self, index: int, item: Value) -> Value:
        return value.List([value.Int(index), item])

    def _near_miss_values(self) -> list[Value]:
        misses = [
            self._wrap_value(index, miss)
            for index, branch in enumerate(self.branches)
            for miss in branch._near_miss_values()
        ]
        first, last = (self.branches[i]._some_edge_values()[0] for i in (0, -1))
        misses += [self._wrap_value(index, last) for index in (-1, len(self.branches))]
        return [*misses, value.List([value.Int(0), first, first]), value.Null()]
