"""The specs of the kinds that hold other spaces, and `Spec`, the union of every kind."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import ClassVar, TypeAlias, assert_never, final

import attrs

from fehu_py._core.arguments import (
    MAX_SPACE_DEPTH,
    Integer,
    bool_argument,
    fields_argument,
    ordered_argument,
)
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    Path,
    UnsupportedSpaceError,
    describe,
)
from fehu_py.spec.identity import Part, SpecBase
from fehu_py.spec.leaves import (
    BoxSpec,
    DiscreteSpec,
    JsonSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    ScalarSpec,
    TextSpec,
    bounds_of,
    read_labels,
    read_lengths,
)


class _Composite(SpecBase):
    def _set_children(self, name: str, children: Collection["Spec"]) -> None:
        """Check the children, and note how deep they go and how many leaves they have."""
        depth = 1 + max([spec_argument(name, child).depth for child in children], default=0)
        if depth > MAX_SPACE_DEPTH:
            raise ArgumentError(f"spaces nest to at most {MAX_SPACE_DEPTH} levels")
        object.__setattr__(self, "depth", depth)
        object.__setattr__(self, "leaf_count", sum([child.leaf_count for child in children]) or 1)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class TupleSpec(_Composite):
    """One element from each of `spaces`, in order.

    Args:
        spaces: The spec of each part.
    """

    spaces: tuple["Spec", ...]

    def __init__(self, spaces: Iterable["Spec"]) -> None:
        self.__attrs_init__(ordered_argument("spaces", spaces))
        self._set_children("each of spaces", self.spaces)

    def _identity(self) -> Iterable[Part]:
        return self.spaces


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class DictSpec(_Composite):
    """One element for each key of `spaces`, a read-only mapping that keeps the given order.

    Args:
        spaces: The spec of each key, as a mapping or as pairs.
    """

    spaces: Mapping[str, "Spec"]

    def __init__(self, spaces: Mapping[str, "Spec"] | Iterable[tuple[str, "Spec"]]) -> None:
        self.__attrs_init__(MappingProxyType(fields_argument("spaces", spaces)))
        self._set_children("each of spaces", self.spaces.values())

    def _identity(self) -> Iterable[Part]:
        return itertools.chain.from_iterable(self.spaces.items())


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class SequenceSpec(_Composite):
    """Any allowed number of elements of `base`: a tuple of them, or with `stack` one batch.

    Args:
        base: The spec of one item.
        min_length: The fewest items.
        max_length: The most items, or None for any number.
        stack: Whether an element is a batch of its items.
    """

    base: "Spec"
    min_length: int
    max_length: int | None
    stack: bool

    def __init__(
        self,
        base: "Spec",
        min_length: Integer = 0,
        max_length: Integer | None = None,
        stack: bool = False,
    ) -> None:
        self._set_children("base", [base])
        shortest, longest = read_lengths(min_length, max_length)
        self.__attrs_init__(base, shortest, longest, bool_argument("stack", stack))
        if stack:
            require_leaves("with stack=True, base", base)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class OneOfSpec(_Composite):
    """The index of one of `spaces`, and an element of that one.

    Args:
        spaces: The spec of each branch.
        labels: A distinct name for each branch, or None.
    """

    spaces: tuple["Spec", ...]
    labels: tuple[str, ...] | None

    def __init__(self, spaces: Iterable["Spec"], labels: Iterable[str] | None = None) -> None:
        branches = ordered_argument("spaces", spaces)
        if not branches:
            raise ArgumentError("spaces must hold at least one branch of the OneOf")
        self._set_children("each of spaces", branches)
        self.__attrs_init__(branches, read_labels(labels, len(branches), "branches"))

    def _identity(self) -> Iterable[Part]:
        return self.spaces if self.labels is None else (*self.spaces, "labels", *self.labels)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class OptionalSpec(_Composite):
    """None, or an element of `base`.

    Args:
        base: The spec of the other elements. It must not be an Optional itself.
    """

    base: "Spec"

    def __init__(self, base: "Spec") -> None:
        self._set_children("base", [base])
        if isinstance(base, OptionalSpec | JsonSpec):
            raise ArgumentError("base holds None already, so use it as it is")
        if isinstance(base, OmittableSpec):
            raise ArgumentError("an Omittable goes outside: write Omittable(Optional(...))")
        self.__attrs_init__(base)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class OmittableSpec(_Composite):
    """An element of `base` that may be absent, as a key of a dict may.

    Args:
        base: The spec of the elements that are present. It must not be an Omittable itself.
    """

    base: "Spec"

    def __init__(self, base: "Spec") -> None:
        self._set_children("base", [base])
        if isinstance(base, OmittableSpec):
            raise ArgumentError("base may be absent already, so use it as it is")
        self.__attrs_init__(base)


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class MapSpec(_Composite):
    """Any allowed number of distinct elements of `key`, in order, each with one of `value`.

    Args:
        key: The spec of the keys: a Text, a Discrete or a Scalar of integers.
        value: The spec of the values.
        min_length: The fewest entries.
        max_length: The most entries, or None for any number.
    """

    _positional: ClassVar[int] = 2

    key: "Spec"
    value: "Spec"
    min_length: int
    max_length: int | None

    def __init__(
        self, key: "Spec", value: "Spec", min_length: Integer = 0, max_length: Integer | None = None
    ) -> None:
        self._set_children("each of key and value", [key, value])
        self.__attrs_init__(key, value, *read_lengths(min_length, max_length))
        if isinstance(key, DiscreteSpec | ScalarSpec) and key.dtype.kind in "iu":
            low, high = map(int, bounds_of(key))
            if self.min_length > (count := high - low + 1):
                raise ArgumentError(f"min_length is {self.min_length}, but there are {count} keys")
        elif not isinstance(key, TextSpec):
            raise UnsupportedSpaceError(
                "the keys of a Map are text, integers or options: for others, use a list of pairs",
                ("key",),
            )


@final
@attrs.frozen(init=False, eq=False, repr=False, slots=False)
class GraphSpec(_Composite):
    """A batch of nodes and, if there is an `edge_space`, a batch of edges between them.

    Args:
        node_space: The spec of one node.
        edge_space: The spec of one edge, or None if there are never edges.
    """

    _positional: ClassVar[int] = 2

    node_space: "Spec"
    edge_space: "Spec | None"

    def __init__(self, node_space: "Spec", edge_space: "Spec | None" = None) -> None:
        self.__attrs_init__(node_space, edge_space)
        self._set_children("each of node_space and edge_space", self._children())
        for name, child in children_of(self):
            require_leaves(str(name), child)

    def _children(self) -> list["Spec"]:
        return [self.node_space] if self.edge_space is None else [self.node_space, self.edge_space]

    def _identity(self) -> Iterable[Part]:
        return self._children()


LeafSpec: TypeAlias = (
    DiscreteSpec | BoxSpec | MultiBinarySpec | MultiDiscreteSpec | ScalarSpec | TextSpec | JsonSpec
)
ProductSpec: TypeAlias = TupleSpec | DictSpec
Spec: TypeAlias = (
    LeafSpec
    | ProductSpec
    | SequenceSpec
    | MapSpec
    | OneOfSpec
    | OptionalSpec
    | OmittableSpec
    | GraphSpec
)


def spec_argument(name: str, x: Spec) -> Spec:
    """Return `x`, which must be a spec."""
    if not isinstance(x, SpecBase):
        hint = "; pass its .spec" if hasattr(x, "spec") else ""
        raise ArgumentTypeError(f"{name} must be a Spec, got {describe(x)}{hint}")
    return x


def children_of(spec: Spec) -> list[tuple[str | int, Spec]]:
    """List the children with the step of the path that leads to each."""
    match spec:
        case _ if isinstance(spec, LeafSpec):
            return []
        case TupleSpec():
            return list(enumerate(spec.spaces))
        case OneOfSpec():
            return list(zip(spec.labels or range(len(spec.spaces)), spec.spaces, strict=True))
        case DictSpec():
            return list(spec.spaces.items())
        case SequenceSpec() | OptionalSpec() | OmittableSpec():
            return [("base", spec.base)]
        case MapSpec():
            return [("key", spec.key), ("value", spec.value)]
        case GraphSpec():
            return list(zip(("node_space", "edge_space"), spec._children(), strict=False))
        case _:
            assert_never(spec)


def with_children(spec: Spec, children: list[Spec]) -> Spec:
    """Return the spec with other children, in the order of `children_of`."""
    match spec:
        case TupleSpec():
            return TupleSpec(children)
        case OneOfSpec():
            return OneOfSpec(children, spec.labels)
        case DictSpec():
            return DictSpec(zip(spec.spaces, children, strict=True))
        case SequenceSpec():
            return SequenceSpec(children[0], spec.min_length, spec.max_length, spec.stack)
        case MapSpec():
            return MapSpec(children[0], children[1], spec.min_length, spec.max_length)
        case OptionalSpec() | OmittableSpec() | GraphSpec():
            return type(spec)(*children)
        case _ if isinstance(spec, LeafSpec):
            return spec
        case _:
            assert_never(spec)


def without_branch_labels(spec: Spec) -> Spec:
    """Return the spec as it would be if no OneOf in it had labels."""
    children = [without_branch_labels(child) for _, child in children_of(spec)]
    return OneOfSpec(children) if isinstance(spec, OneOfSpec) else with_children(spec, children)


def leaf_specs(spec: Spec) -> Iterator[Spec]:
    """Give the parts that are left when every Tuple and Dict has been opened, lazily."""
    if isinstance(spec, ProductSpec):
        for _, child in children_of(spec):
            yield from leaf_specs(child)
    else:
        yield spec


def has_leaves(spec: Spec) -> bool:
    """Say whether a spec is more than a nest of empty Tuples and Dicts."""
    return any(leaf_specs(spec))


def require_leaves(name: str, spec: Spec) -> None:
    """Refuse a spec whose batches would not show their length."""
    if not has_leaves(spec):
        raise UnsupportedSpaceError(f"{name} has no leaves, so a batch of it has no length")


def unbounded_part(spec: Spec) -> tuple[Path, Spec] | None:
    """Return the outermost part that has no flat vector or fixed size, with its path."""
    has_no_longest = isinstance(spec, SequenceSpec | TextSpec) and spec.max_length is None
    if has_no_longest or isinstance(spec, GraphSpec | MapSpec | JsonSpec):
        return (), spec
    for step, child in children_of(spec):
        if (found := unbounded_part(child)) is not None:
            return (step, *found[0]), found[1]
    return None


def is_finite(spec: Spec) -> bool:
    """Say whether the elements can be counted: they have a largest size, and hold no floats."""
    return unbounded_part(spec) is None and not holds_floats(spec)


def holds_floats(spec: Spec) -> bool:
    """Say whether a float lies anywhere in the elements."""
    if isinstance(spec, BoxSpec | ScalarSpec):
        return spec.dtype.kind == "f"
    return any(holds_floats(child) for _, child in children_of(spec))


def equal_spec(a: Spec, b: Spec) -> bool:
    """Say whether two specs are the same, in every dtype and order. It is `a == b`.

    Args:
        a: One spec.
        b: The other.
    """
    return spec_argument("a", a) == spec_argument("b", b)


def fingerprint(spec: Spec) -> str:
    """Return 32 hex digits that equal specs share in every process, platform and release.

    Args:
        spec: The spec to identify.

    >>> fingerprint(MultiBinarySpec(3)) == fingerprint(MultiBinarySpec([3]))
    True
    """
    return spec_argument("spec", spec).digest[:16].hex()
