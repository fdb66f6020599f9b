"""`View`: any space as one of six shapes, which is all that an operation needs to know of it.

An operation matches on the view of a space once, and keeps the plan that it makes. A view's
functions take and give the elements of `view.space`. Those of a record or a Union are the user's
own objects, and the functions make the checks of the crossing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, final

import attrs

from fehu_py._core.errors import Path
from fehu_py._core.numbers import Array, DType, Rule, Shape
from fehu_py.spec import (
    DictSpec,
    DiscreteSpec,
    GraphSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    OneOfSpec,
    OptionalSpec,
    SequenceSpec,
    TextSpec,
)
from fehu_py.spec.composites import ProductSpec
from fehu_py.spec.leaves import NumbersSpec, bounds_of

if TYPE_CHECKING:
    from fehu_py.spaces.base import Space


class Conversion(NamedTuple):
    """The way from an element of a `Derived` space down to the viewed one's, and back up."""

    down: Callable[[Any], Any]
    up: Callable[[Any], Any]


class RecordNotes(NamedTuple):
    """What a record's class says beyond the spec. Each default is made by calling it."""

    name: str
    doc: str | None
    field_docs: Mapping[str, str]
    defaults: Mapping[str, Callable[[], Any]]


@attrs.frozen(eq=False)
class _Viewed:
    """`conversion` is set if the space that was asked about is a `Derived` over `space`."""

    space: Space[Any]
    conversion: Conversion | None = attrs.field(default=None, kw_only=True)

    @property
    def admit(self) -> Callable[[Any, Rule], Any]:
        """Checks an element of `space` under a rule, and returns it in its declared type."""
        return self.space._admit


@final
@attrs.frozen(eq=False)
class Numbers(_Viewed):
    """An array, or one Python number of the type `python_type`, between bounds."""

    spec: NumbersSpec
    python_type: type[float] | None = None

    @property
    def shape(self) -> Shape:
        """The shape of an element, which for a Python number is `()`."""
        return () if isinstance(self.spec, DiscreteSpec) else self.spec.shape

    @property
    def dtype(self) -> DType:
        """The dtype of an element, or of a batch of Python numbers."""
        return self.spec.dtype

    @property
    def low(self) -> Array:
        """The smallest value of each item."""
        return bounds_of(self.spec)[0]

    @property
    def high(self) -> Array:
        """The largest value of each item."""
        return bounds_of(self.spec)[1]

    @property
    def is_categorical(self) -> bool:
        """Whether the numbers name categories, so that no setting relaxes their bounds."""
        return isinstance(self.spec, DiscreteSpec | MultiDiscreteSpec | MultiBinarySpec)

    @property
    def is_one_hot(self) -> bool:
        """Whether each item takes a one-hot block in a flat vector."""
        return isinstance(self.spec, DiscreteSpec | MultiDiscreteSpec)

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A name for each number from `low` on, or None."""
        return self.spec.labels if isinstance(self.spec, DiscreteSpec) else None


@final
@attrs.frozen(eq=False)
class Characters(_Viewed):
    """A string. A `max_length` or a `charset` of None allows any."""

    spec: TextSpec
    min_length: int
    max_length: int | None
    charset: str | None


@final
@attrs.frozen(eq=False)
class Product(_Viewed):
    """One element from each of `parts`, which the keys or positions in `steps` lead to.

    `split` checks only the container, and `join` inverts it. `restore` is `join` for what was sent
    or stored, which a class may not change. `join_columns` joins every row of
    one or more columns. If a row can be refused, it raises before it returns. Only a record has
    `notes`: its name, docstrings and defaults.
    """

    spec: ProductSpec
    steps: Sequence[str | int]
    parts: Sequence[Space[Any]]
    split: Callable[[Any], Sequence[Any]]
    join: Callable[[Sequence[Any]], Any]
    restore: Callable[[Sequence[Any]], Any]
    join_columns: Callable[[Sequence[Iterable[Any]]], Iterator[Any]]
    notes: RecordNotes | None

    @property
    def is_keyed(self) -> bool:
        """Whether the steps are names."""
        return isinstance(self.spec, DictSpec)


@final
@attrs.frozen(eq=False)
class Sum(_Viewed):
    """An element from one of `branches`. An Optional's first branch is an empty Tuple.

    `choose` gives an element's branch and its unchecked item there, and `wrap` inverts that.
    `paths[i]` goes in front of the path of an error in branch `i`.
    """

    spec: OneOfSpec | OptionalSpec
    branches: Sequence[Space[Any]]
    labels: tuple[str, ...] | None
    paths: Sequence[Path]
    choose: Callable[[Any, Rule], tuple[int, Any]]
    wrap: Callable[[int, Any], Any]

    @property
    def is_optional(self) -> bool:
        """Whether an element is None or the second branch's, with no index beside it."""
        return isinstance(self.spec, OptionalSpec)

    @property
    def steps(self) -> Sequence[str | int]:
        """The label of each branch or, if they have none, its index."""
        return self.labels or range(len(self.branches))


@final
@attrs.frozen(eq=False)
class Repeat(_Viewed):
    """Any allowed number of elements of `item`: one after another, or stacked as a batch.

    `length_of` checks only the container. `element` inverts `items`.
    """

    spec: SequenceSpec
    item: Space[Any]
    min_length: int
    max_length: int | None
    is_stacked: bool
    length_of: Callable[[Any], int]
    require_length: Callable[[int], None]
    items: Callable[[Any], Sequence[Any]]
    element: Callable[[Sequence[Any]], Any]


@final
@attrs.frozen(eq=False)
class Network(_Viewed):
    """A `GraphInstance`: a batch of `nodes`, and perhaps a batch of `edges` with their links."""

    spec: GraphSpec
    nodes: Space[Any]
    edges: Space[Any] | None


View: TypeAlias = Numbers | Characters | Product | Sum | Repeat | Network
