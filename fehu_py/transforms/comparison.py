"""Where two elements of one space first differ, for a message."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, assert_never

import numpy as np

from fehu_py._core.errors import Path, describe
from fehu_py._core.numbers import FIT, first_index
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import unstack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text


class Mismatch(NamedTuple):
    """The place, and what each of the two elements holds there, in words."""

    path: Path
    first: str
    second: str


def first_mismatch(space: Space[Any], a: Any, b: Any) -> Mismatch | None:
    """Compare two elements of `builtin_of(space)`. Numbers are compared by value."""
    return next(_mismatches(builtin_of(space), a, b, ()), None)


def _mismatches(space: Space[Any], a: Any, b: Any, path: Path) -> Iterator[Mismatch]:
    match kind := underlying(space):
        case Numbers():
            yield from _in_numbers(np.asarray(a), np.asarray(b), path, kind)
        case Product():
            parts = zip(kind.part_keys, kind.parts, kind.split(a), kind.split(b), strict=True)
            for step, part, x, y in parts:
                yield from _mismatches(part, x, y, (*path, step))
        case Sum():
            (i, x), (j, y) = kind.choose(a, FIT), kind.choose(b, FIT)
            if i == j:
                yield from _mismatches(kind.branches[i], x, y, path + kind.branch_paths[i])
            else:
                names = branch_names(kind)
                yield Mismatch(path, names[i], names[j])
        case SequenceSpace():
            yield from _in_items(kind.base, kind.items_of(a), kind.items_of(b), path)
        case Text() | Json():
            yield from _in_json(a, b, path)
        case Map():
            yield from _in_entries(partial(_mismatches, kind.value), a, b, path)
        case Graph():
            for step, rows in (("nodes", kind.node_space), ("edges", kind.edge_space)):
                if rows is not None:
                    xs, ys = (_rows_of(rows, getattr(graph, step)) for graph in (a, b))
                    yield from _in_items(rows, xs, ys, (*path, step))
            if a.edge_links is not None and b.edge_links is not None:
                yield from _in_numbers(a.edge_links, b.edge_links, (*path, "edge_links"), None)
        case _:
            assert_never(kind)


def branch_names(space: Sum) -> list[str]:
    """Name each branch for a message or a table."""
    if space.is_optional:
        return ["None", "not None"] if space.nothing is None else ["absent", "present"]
    return list(space.labels or (f"branch {index}" for index in range(len(space.branches))))


def _rows_of(space: Space[Any], batch: Any) -> list[Any]:
    """List a Graph's nodes, or its edges, which may be None."""
    return [] if batch is None else list(unstack(space, batch))


def _in_numbers(a: Any, b: Any, path: Path, space: Numbers | None) -> Iterator[Mismatch]:
    if (differs := np.asarray(a != b)).any():
        index = first_index(differs)
        x, y = a[index], b[index]
        if space is not None and space.labels:
            x, y = (space.labels[int(number) - int(space.lows)] for number in (x, y))
        yield Mismatch(path + index, describe(x), describe(y))


def _in_json(a: Any, b: Any, path: Path) -> Iterator[Mismatch]:
    if type(a) is list and type(b) is list:
        a, b = dict(enumerate(a)), dict(enumerate(b))
    if type(a) is dict and type(b) is dict:
        yield from _in_entries(_in_json, a, b, path)
    elif type(a) is not type(b) or a != b:
        yield Mismatch(path, describe(a), describe(b))


def _in_entries(compare: Any, a: Any, b: Any, path: Path) -> Iterator[Mismatch]:
    """Compare two dicts, in whose order a policy may see a difference too."""
    if len(a) != len(b):
        yield Mismatch(path, f"length {len(a)}", f"length {len(b)}")
    for key, other in zip(a, b, strict=False):
        if key == other:
            yield from compare(a[key], b[key], (*path, key))
        else:
            yield Mismatch(path, f"the key {describe(key)}", f"the key {describe(other)}")


def _in_items(item: Space[Any], xs: Any, ys: Any, path: Path) -> Iterator[Mismatch]:
    return _in_entries(partial(_mismatches, item), dict(enumerate(xs)), dict(enumerate(ys)), path)
