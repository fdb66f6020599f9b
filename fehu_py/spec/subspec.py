"""`is_subspec`: whether every element of one spec is a member of another."""

from collections.abc import Callable
from typing import assert_never

import numpy as np

from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array, needs_cast
from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    OneOfSpec,
    OptionalSpec,
    ProductSpec,
    SequenceSpec,
    Spec,
    TupleSpec,
    children_of,
    spec_argument,
)
from fehu_py.spec.leaves import (
    BoxSpec,
    DiscreteSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    NumbersSpec,
    ScalarSpec,
    TextSpec,
    bounds_of,
)


def is_subspec(a: Spec, b: Spec) -> bool:
    """Say whether every element of `a`, in its declared type, is a member of `b`.

    It is never wrongly True, and is exact when both have the same tree of kinds. A value whose
    label changed counts as another value, and so does a number that would be rounded.

    Args:
        a: The spec whose elements are asked about.
        b: The spec that should hold them.

    >>> is_subspec(DiscreteSpec(3), DiscreteSpec(5)), is_subspec(DiscreteSpec(5), DiscreteSpec(3))
    (True, False)
    """
    return _fits(spec_argument("a", a), spec_argument("b", b))


def _fits(a: Spec, b: Spec) -> bool:
    if isinstance(b, OptionalSpec) and not isinstance(a, OptionalSpec):
        return _fits(a, b.base)
    match a:
        case DiscreteSpec() | BoxSpec() | MultiBinarySpec() | MultiDiscreteSpec() | ScalarSpec():
            if not isinstance(b, NumbersSpec) or not _types_fit(a, b):
                return False
            return _numbers_fit(a, b) and _labels_fit(a, b)
        case TextSpec():
            if not isinstance(b, TextSpec) or not lengths_fit(a, b):
                return False
            if a.max_length == 0 or b.charset is None:
                return True
            return a.charset is not None and set(a.charset) <= set(b.charset)
        case TupleSpec() | DictSpec():
            return _parts_fit(a, b, _fits)
        case SequenceSpec():
            if not isinstance(b, SequenceSpec) or a.stack != b.stack or not lengths_fit(a, b):
                return False
            if a.max_length == 0:
                return not a.stack or _empty_batch_fits(a.base, b.base)
            return _fits(a.base, b.base)
        case OneOfSpec():
            if not isinstance(b, OneOfSpec) or len(a.spaces) > len(b.spaces):
                return False
            same_labels = a.labels == (b.labels and b.labels[: len(a.spaces)])
            return same_labels and all(map(_fits, a.spaces, b.spaces))
        case OptionalSpec():
            return isinstance(b, OptionalSpec) and _fits(a.base, b.base)
        case GraphSpec():
            if not isinstance(b, GraphSpec) or not _fits(a.node_space, b.node_space):
                return False
            if a.edge_space is None or b.edge_space is None:
                return a.edge_space is None
            return _fits(a.edge_space, b.edge_space)
        case _:
            assert_never(a)


def lengths_fit(a: TextSpec | SequenceSpec, b: TextSpec | SequenceSpec) -> bool:
    """Say whether `b` allows every length that `a` does."""
    if a.min_length < b.min_length:
        return False
    return b.max_length is None or (a.max_length is not None and a.max_length <= b.max_length)


def _parts_fit(a: ProductSpec, b: Spec, fits: Callable[[Spec, Spec], bool]) -> bool:
    if not isinstance(b, ProductSpec) or a.kind != b.kind:
        return False
    ours, theirs = dict(children_of(a)), dict(children_of(b))
    return ours.keys() == theirs.keys() and all(fits(ours[step], theirs[step]) for step in ours)


def _empty_batch_fits(a: Spec, b: Spec) -> bool:
    """A batch of no rows has no numbers to judge, but it still has shapes and dtypes."""
    if isinstance(a, ProductSpec):
        return _parts_fit(a, b, _empty_batch_fits)
    if isinstance(a, NumbersSpec):
        return isinstance(b, NumbersSpec) and _form_fits(bounds_of(a)[0], bounds_of(b)[0])
    return a.kind == b.kind


def _types_fit(a: NumbersSpec, b: NumbersSpec) -> bool:
    """Bool takes only bools, and Int and Float take none."""
    return not isinstance(b, ScalarSpec) or (a.dtype.kind == "b") == (b.dtype.kind == "b")


def _labels_fit(a: NumbersSpec, b: NumbersSpec) -> bool:
    if not isinstance(a, DiscreteSpec) or not isinstance(b, DiscreteSpec):
        return not getattr(a, "labels", None) and not getattr(b, "labels", None)
    if a.labels is None or b.labels is None:
        return a.labels is b.labels
    return a.labels == b.labels[a.start - b.start :][: a.n]


def _form_fits(a: Array, b: Array) -> bool:
    return a.shape == b.shape and not needs_cast(a.dtype, b.dtype)


def _numbers_fit(a: NumbersSpec, b: NumbersSpec) -> bool:
    (low, high), (floor, ceiling) = bounds_of(a), bounds_of(b)
    if not _form_fits(low, floor):
        return False
    low, high, floor, ceiling = map(core_of, (low, high, floor, ceiling))
    if low.dtype.kind != "f" and floor.dtype.kind == "f":
        exact = 2 ** (np.finfo(floor.dtype).nmant + 1)  # Past this, some integers would round.
        if low.size and max(-int(low.min()), int(high.max())) > exact:
            return False
        low, high = low.astype(floor.dtype), high.astype(floor.dtype)
    return not low.size or (_all_at_most(floor, low) and _all_at_most(high, ceiling))


def _all_at_most(small: Array, large: Array) -> bool:
    """Compare two cores with no broadcast: where one repeats, the other's extreme decides."""
    shared = [axis for axis in range(small.ndim) if 1 in (small.shape[axis], large.shape[axis])]
    return bool(np.all(small.max(tuple(shared)) <= large.min(tuple(shared))))
