"""`diff_spec`: what changed between two specs, and what that does to their members."""

from collections.abc import Iterator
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
from fehu_py._core.numbers import Array, first_index
from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    LeafSpec,
    OneOfSpec,
    OptionalSpec,
    ProductSpec,
    SequenceSpec,
    Spec,
    children_of,
    spec_argument,
)
from fehu_py.spec.fields import fields_of
from fehu_py.spec.leaves import ScalarSpec
from fehu_py.spec.spelling import spell_items
from fehu_py.spec.subspec import is_subspec, lengths_fit

Kind: TypeAlias = Literal["narrower", "wider", "layout", "incompatible"]
_Parent: TypeAlias = ProductSpec | OneOfSpec | OptionalSpec | GraphSpec

_MOST_LISTED = 10


@attrs.frozen
class Difference:
    """One change: where it is, what it is in words, and how the new members relate to the old.

    Args:
        path: The place. It steps by key, by position, by a branch's label or index, and by
            "base", "node_space" or "edge_space".
        kind: "narrower" (fewer members), "wider" (more), "layout" (the same members, encoded
            another way) or "incompatible".
        reason: The change in words.
    """

    path: Path
    kind: Kind
    reason: str

    def __str__(self) -> str:
        return format_problem(self.path, f"{self.reason} ({self.kind})")


class _Differences(list[Difference]):
    """A list that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        from fehu_py._core.tables import html_table  # `html` is slow to import.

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


def _differences(old: Spec, new: Spec, path: Path) -> Iterator[Difference]:
    if old == new:
        return
    match old:
        case OneOfSpec() if isinstance(new, OneOfSpec) and (old.labels or new.labels):
            yield from _labelled_differences(old, new, path)
        case _ if isinstance(old, _Parent) and isinstance(new, type(old)):
            yield from _child_differences(old, new, path)
        case SequenceSpec() if isinstance(new, SequenceSpec):
            yield from _sequence_differences(old, new, path)
        case _ if isinstance(old, LeafSpec | _Parent | SequenceSpec):
            yield _as_a_whole(old, new, path)
        case _:
            assert_never(old)


def _as_a_whole(old: Spec, new: Spec, path: Path) -> Difference:
    """Describe the change of a leaf, or of a part that became another kind."""
    reason = _changes(old, new) if old.kind == new.kind else f"{old.kind} became {new.kind}"
    return Difference(path, _kind(is_subspec(old, new), is_subspec(new, old)), reason)


def _sequence_differences(old: SequenceSpec, new: SequenceSpec, path: Path) -> Iterator[Difference]:
    # Where there can be no items, the base's members decide nothing: that is one change.
    if 0 in (old.max_length, new.max_length):
        yield _as_a_whole(old, new, path)
        return
    if changes := _changes(old, new, skip="base"):
        same = old.stack == new.stack
        kind = _kind(same and lengths_fit(old, new), same and lengths_fit(new, old))
        yield Difference(path, kind, changes)
    yield from _differences(old.base, new.base, (*path, "base"))


def _kind(old_fits_new: bool, new_fits_old: bool) -> Kind:
    if old_fits_new:
        return "layout" if new_fits_old else "wider"
    return "narrower" if new_fits_old else "incompatible"


def _child_differences(old: _Parent, new: _Parent, path: Path) -> Iterator[Difference]:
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


def _changes(old: Spec, new: Spec, skip: str = "") -> str:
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
        elif name != skip and before != after:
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
