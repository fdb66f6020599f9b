"""Compiles the writing of an element as plain data."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from fehu_py._core.errors import Path
from fehu_py._core.frozen_arrays import core_of
from fehu_py._core.numbers import COPY, Policy
from fehu_py.spaces.base import Space, builtin_of, planned, validate
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler.walk import Compiler
from fehu_py.spaces.json import Json
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.wire.documents.numbers import write_float, write_lists

# One row of a graph's `edge_links`. The graph checks that both nodes exist.
LINK = Box(0, np.inf, (2,), np.int32)
# JSON's keys are strings, so this is how a Map's integer is spelled.
INTEGER_KEY = re.compile(r"0|-?[1-9][0-9]{0,19}")


def omittable_keys(space: Product) -> Collection[Any]:
    """Return the keys that an object may lack. Elsewhere an Omittable is a list of 0 or 1 items."""
    builtin: Any = builtin_of(space)
    return dict(builtin.absent_markers)


@planned
def plain_writer(space: Space[Any], indices: bool, setting: OutOfBounds, /) -> Callable[[Any], Any]:
    """Return what checks an element and gives its plain data, or raises `ElementError`."""
    return _Writer(indices, setting).compile(space)


class _Writer(Compiler):
    name = "to_plain"
    writes_typed = False

    def __init__(self, indices: bool, setting: OutOfBounds) -> None:
        super().__init__(Policy(bounds=setting))
        self._indices, self._setting = indices, setting

    def write_product(self, space: Product, outputs: list[str], path: Path) -> str:
        if not space.is_keyed:
            return f"[{', '.join(outputs)}]"
        if not (omittable := omittable_keys(space)):
            return self.dict_of(space, outputs)
        entries = self.code.let(self.evaluate(self.dict_of(space, outputs)), "entries")
        for key in omittable:
            entry = f"{entries}[{self.code.constant(key, 'key')}]"
            self.code.when(entry, f"[{entry}] = {entry}")
            with self.code.block("else:"):
                self.code.add(f"del {entry}")
        return entries

    def convert_key(self, space: Space[Any], key: str) -> str:
        return self.code.let(f"str({super().convert_key(space, key)})", "key")

    def write_branch(self, space: Sum, position: int, output: str) -> str:
        if space.nothing is not None:
            return f"[{output}]" if position else "[]"
        if space.is_optional:
            return output if position else "None"
        if space.labels is None or self._indices:
            return f"[{position}, {output}]"
        return f"{{{self.code.constant(space.labels[position], 'label')}: {output}}}"

    def rule_of(self, space: Space[Any]) -> Callable[[Any], Any]:
        # A copy, or what was logged would change with the element.
        return (
            partial(validate, space, policy=COPY)
            if isinstance(space, Json)
            else super().rule_of(space)
        )

    def write_items(self, space: Space[Any], items: str) -> str:
        return items

    def write_leaf(self, space: Space[Any], x: str) -> str:
        if isinstance(space, Text | Json):
            return x
        if not isinstance(space, Numbers):
            return self.call((), partial(_write_batches, space, self._indices), x)
        if space.labels and not self._indices:
            labels = dict(enumerate(space.labels, int(space.lows)))
            return f"{self.code.constant(labels, 'labels')}[{x}]"
        is_bounded = all(np.isfinite(core_of(bound)).all() for bound in (space.lows, space.highs))
        if space.dtype.kind != "f" or (is_bounded and self._setting != "warn"):
            return x if space.python_type else f"{x}.tolist()"
        return self.call((), write_float if space.python_type else write_lists, x)


def _write_batches(space: Any, indices: bool, x: Any) -> Any:
    """Write a stacked Sequence's element or a graph, which has been checked."""
    if isinstance(space, Sequence):
        return _write_batch(builtin_of(space.base), x, indices)
    nodes = _write_batch(builtin_of(space.node_space), x.nodes, indices)
    if space.edge_space is None or x.edges is None:
        return {"nodes": nodes, "edges": None, "edge_links": None}
    edges = _write_batch(builtin_of(space.edge_space), x.edges, indices)
    return {"nodes": nodes, "edges": edges, "edge_links": x.edge_links.tolist()}


def _write_batch(rows: Space[Any], batch: Any, indices: bool) -> Any:
    """Spell a batch as the products of a row, with a list in the place of each leaf."""
    if isinstance(rows, Product):
        columns = zip(rows.parts, rows.split(batch), strict=True)
        parts = [_write_batch(part, column, indices) for part, column in columns]
        return rows.join(parts) if rows.is_keyed else parts
    if isinstance(rows, Numbers) and (indices or not rows.labels):
        return write_lists(batch)
    return list(map(plain_writer(rows, indices, "warn"), batch))
