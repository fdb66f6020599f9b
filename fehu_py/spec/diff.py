"""Comparing two specs: `is_subspec`, and `diff_spec`, which says what changed between them."""

from collections.abc import Callable, Container, Iterator
from typing import Any, Literal, TypeAlias, assert_never

import attrs
import numpy as np

from fehu_py._core.errors import (
    ArgumentError,
    Path,
    describe,
    format_path,
    format_problem,
    printable,
)
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import Array, first_index, needs_cast
from fehu_py._core.tables import html_table
from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    LeafSpec,
    MapSpec,
    OmittableSpec,
    OneOfSpec,
    OptionalSpec,
    ProductSpec,
    SequenceSpec,
    Spec,
    TupleSpec,
    children_of,
    spec_argument,
)
from fehu_py.spec.identity import fields_of
from fehu_py.spec.leaves import (
    BoxSpec,
    DiscreteSpec,
    JsonSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    NumbersSpec,
    ScalarSpec,
    TextSpec,
    bounds_of,
)
from fehu_py.spec.spelling import spell_items

_Repeat: TypeAlias = SequenceSpec | MapSpec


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


def _fits(a: Spec, b: Any) -> bool:
    # Only numbers can be members of another kind, unless that just adds None or absence.
    if a.kind != b.kind and not (isinstance(a, NumbersSpec) and isinstance(b, NumbersSpec)):
        return isinstance(b, OptionalSpec | OmittableSpec) and _fits(a, b.base)
    if isinstance(a, TextSpec | _Repeat) and not _lengths_fit(a, b):
        return False
    match a:
        case DiscreteSpec() | BoxSpec() | MultiBinarySpec() | MultiDiscreteSpec() | ScalarSpec():
            return _types_fit(a, b) and _numbers_fit(a, b) and _labels_fit(a, b)
        case TextSpec() if a.max_length == 0 or b.charset is None:
            return b.format in (None, a.format)
        case TextSpec():
            return a.charset is not None and set(a.charset) <= set(b.charset)
        case SequenceSpec() if a.max_length == 0:
            return a.stack == b.stack and (not a.stack or _empty_batch_fits(a.base, b.base))
        case SequenceSpec():
            return a.stack == b.stack and _fits(a.base, b.base)
        case MapSpec():
            return a.max_length == 0 or _parts_fit(a, b, _fits)
        case OneOfSpec():
            same_labels = a.labels == (b.labels and b.labels[: len(a.spaces)])
            has_room = len(a.spaces) <= len(b.spaces)
            return same_labels and has_room and all(map(_fits, a.spaces, b.spaces))
        case GraphSpec() if a.edge_space is None:
            return _fits(a.node_space, b.node_space)
        case TupleSpec() | DictSpec() | OptionalSpec() | OmittableSpec() | GraphSpec() | JsonSpec():
            return _parts_fit(a, b, _fits)
        case _:
            assert_never(a)


def _lengths_fit(a: TextSpec | _Repeat, b: TextSpec | _Repeat) -> bool:
    """Say whether `b` allows every length that `a` does."""
    if a.min_length < b.min_length:
        return False
    return b.max_length is None or (a.max_length is not None and a.max_length <= b.max_length)


def _parts_fit(a: Spec, b: Spec, fits: Callable[[Spec, Spec], bool]) -> bool:
    ours, theirs = dict(children_of(a)), dict(children_of(b))
    return ours.keys() == theirs.keys() and all(fits(ours[step], theirs[step]) for step in ours)


def _empty_batch_fits(a: Spec, b: Spec) -> bool:
    """A batch of no rows has no numbers to judge, but it still has shapes and dtypes."""
    if isinstance(a, NumbersSpec):
        return isinstance(b, NumbersSpec) and _form_fits(bounds_of(a)[0], bounds_of(b)[0])
    if isinstance(a, ProductSpec) and a.kind == b.kind:
        return _parts_fit(a, b, _empty_batch_fits)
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


Relation: TypeAlias = Literal["narrower", "wider", "layout", "incompatible"]

_MOST_LISTED = 10


@attrs.frozen
class Difference:
    """One change: where it is, what it is in words, and how the new members relate to the old.

    Args:
        path: The place. It steps by key, by position, by a branch's label or index, and by
            "base", "key", "value", "node_space" or "edge_space".
        kind: "narrower" (fewer members), "wider" (more), "layout" (the same members, encoded
            another way) or "incompatible".
        reason: The change in words.
    """

    path: Path
    kind: Relation
    reason: str

    def __str__(self) -> str:
        return format_problem(self.path, f"{self.reason} ({self.kind})")


class _Differences(list[Difference]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        rows = [[format_path(item.path), item.kind, item.reason] for item in self]
        return html_table(["path", "kind", "change"], rows, "" if self else "no differences")

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def diff_spec(old: Spec, new: Spec) -> list[Difference]:
    """List the changes from `old` to `new`. The list is empty exactly when they are equal.

    Args:
        old: The spec as it was.
        new: The spec as it is now.

    >>> from fehu_py import Dict, Discrete
    >>> old, new = Dict(move=Discrete(4)), Dict(move=Discrete(5))
    >>> print(*diff_spec(old.spec, new.spec))
    move: n changed from 4 to 5 (wider)
    """
    return _Differences(_differences(spec_argument("old", old), spec_argument("new", new), ()))


def require_equal_specs(heading: str, old: Spec, new: Spec) -> None:
    """Raise `ArgumentError` if the specs differ, with the first differences under `heading`."""
    if differences := diff_spec(old, new):
        lines = list(map(str, differences[:_MOST_LISTED]))
        if len(differences) > len(lines):
            lines.append(f"and {len(differences) - len(lines)} more")
        raise ArgumentError("\n  ".join([heading, *lines]))


def _differences(old: Spec, new: Any, path: Path) -> Iterator[Difference]:
    if old == new:
        return
    if old.kind != new.kind:
        yield Difference(path, _relation(old, new), f"{old.kind} became {new.kind}")
    elif isinstance(old, LeafSpec) or (
        # Where there can be no items, the base's members decide nothing: that is one change.
        isinstance(old, _Repeat) and 0 in (old.max_length, new.max_length)
    ):
        yield Difference(path, _relation(old, new), _changes(old, new))
    elif isinstance(old, OneOfSpec) and (old.labels or new.labels):
        yield from _labelled_differences(old, new, path)
    else:
        if isinstance(old, _Repeat) and (changes := _changes(old, new, dict(children_of(old)))):
            same = getattr(old, "stack", None) == getattr(new, "stack", None)
            kind = _kind(same and _lengths_fit(old, new), same and _lengths_fit(new, old))
            yield Difference(path, kind, changes)
        yield from _child_differences(old, new, path)


def _relation(old: Spec, new: Spec) -> Relation:
    return _kind(_fits(old, new), _fits(new, old))


def _kind(old_fits_new: bool, new_fits_old: bool) -> Relation:
    if old_fits_new:
        return "layout" if new_fits_old else "wider"
    return "narrower" if new_fits_old else "incompatible"


def _child_differences(old: Spec, new: Spec, path: Path) -> Iterator[Difference]:
    before, after = dict(children_of(old)), dict(children_of(new))
    # A new branch, or a Graph's new edge space, adds members and keeps the old ones.
    adding_widens = isinstance(old, OneOfSpec | GraphSpec)
    for step, child in before.items():
        if step in after:
            yield from _differences(child, after[step], (*path, step))
        else:
            yield Difference((*path, step), _kind(False, adding_widens), "was removed")
    for step in after:
        if step not in before:
            yield Difference((*path, step), _kind(adding_widens, False), "was added")
    old_order = [step for step in before if step in after]
    new_order = [step for step in after if step in before]
    if old_order != new_order and isinstance(old, DictSpec):
        was, now = (spell_items(map(describe, order)) for order in (old_order, new_order))
        yield Difference(path, "layout", f"key order changed from [{was}] to [{now}]")


def _labelled_differences(old: OneOfSpec, new: OneOfSpec, path: Path) -> Iterator[Difference]:
    """Match branches by label. An element holds an index, so a branch that moved is a change."""
    if old.labels is None or new.labels is None:
        yield Difference(
            path, "incompatible", f"labels were {'removed' if old.labels else 'added'}"
        )
        yield from _differences(OneOfSpec(old.spaces), OneOfSpec(new.spaces), path)
        return
    yield from _child_differences(old, new, path)
    indices = {label: index for index, label in enumerate(new.labels)}
    for was, label in enumerate(old.labels):
        if (now := indices.get(label, was)) != was:
            yield Difference((*path, label), "incompatible", _change("index", was, now))


def _changes(old: Spec, new: Spec, skip: Container[object] = ()) -> str:
    """Put each changed field of two specs of one kind into words."""
    changes = []
    for name in fields_of(type(old)):
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(old, ScalarSpec) and isinstance(new, ScalarSpec) and name != "dtype":
            before, after = np.array(before, old.dtype), np.array(after, new.dtype)  # Fewer digits.
        if isinstance(before, np.ndarray):
            if before.shape == after.shape:
                changes.append(_array_change(name, before, after))
            elif name == "nvec":
                changes.append(_change("shape", before.shape, after.shape))
        elif name not in skip and before != after:
            changes.append(_field_change(name, before, after))
    return ", ".join(filter(None, changes))


def _field_change(name: str, before: object, after: object) -> str:
    if name == "labels" and isinstance(before, tuple) and isinstance(after, tuple):
        for index, (was, now) in enumerate(zip(before, after, strict=False)):
            if was != now:
                return _change(f"labels[{index}]", was, now)
        return ""  # Only their number changed, and so did `n`.
    if name == "charset" and None in (before, after):
        return f"charset {'opened to any character' if after is None else 'was limited'}"
    if name == "charset" and isinstance(before, str) and isinstance(after, str):
        gained, lost = ("".join(sorted({*a} - {*b})) for a, b in ((after, before), (before, after)))
        words = [f"{verb} {describe(x)}" for verb, x in (("gained", gained), ("lost", lost)) if x]
        return f"charset {' and '.join(words) or 'changed its order'}"
    return _change(name, before, after)


def _array_change(name: str, before: Array, after: Array) -> str:
    was, now = core_of(before), core_of(after)
    # A column of n bounds and a row of n surely differ, and finding where would cost n * n.
    if np.broadcast(was, now).size > max(was.size, now.size):
        return f"{name} changed"
    changed = np.asarray(was != now)
    if not changed.any():
        return ""
    index = first_index(changed)
    place = name + format_path(index) if changed.size > 1 else name
    others = " (and so did others)" if np.count_nonzero(changed) > 1 else ""
    return _change(place, before[index], after[index]) + others


def _change(name: str, before: object, after: object) -> str:
    was, now = (
        describe(x) if isinstance(x, str) else printable(str(x)[:100]) for x in (before, after)
    )
    return f"{name} changed from {was} to {now}"
