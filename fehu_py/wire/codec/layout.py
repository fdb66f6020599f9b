"""The byte layout of each shape of space, chosen once for a space and an `out_of_bounds`."""

import functools
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, assert_never

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, FehuError
from fehu_py._core.numbers import MEMBER, plain_items
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import GraphInstance
from fehu_py.spaces.tuple import Tuple
from fehu_py.structure import (
    Characters,
    Network,
    Numbers,
    OutOfBounds,
    Product,
    Repeat,
    Sum,
    View,
    admit_links,
    admitter_under,
    batched,
    batching_of,
    crossing_of,
    plan,
    view_of,
)
from fehu_py.wire.codec.leaf_layouts import (
    COUNT,
    Buffer,
    Layout,
    Read,
    array_layout,
    cut_short,
    number_layout,
    read_count,
    read_integers,
    sent_dtype,
    text_layout,
    write_integers,
)
from fehu_py.wire.codec.packed_layout import packed_layout

# A Sequence of up to so many leaves is packed like a Tuple, which takes a layout for each length.
_MOST_PACKED_LEAVES = 64

_LINK = DTYPES["int32"]
_SENT_LINK = sent_dtype(_LINK)
# Whether an Optional holds an element.
_FLAG = struct.Struct("<B")


def layout_of(space: Space[Any], setting: OutOfBounds) -> Layout:
    """Return the layout of a space's own elements."""

    def make(_: object) -> Layout:
        view = view_of(space)
        layout = _choose_layout(view, setting)
        if view.conversion is not None:
            layout = _converted(layout, *view.conversion)
        is_one_number = isinstance(view, Numbers) and view.python_type is not None
        return layout if is_one_number else packed_layout(space, setting, layout)

    return plan(space, (Layout, setting), make)


def _choose_layout(view: View, setting: OutOfBounds) -> Layout:
    match view:
        case Numbers():
            make = array_layout if view.python_type is None else number_layout
            return make(view, admitter_under(view.space, setting))
        case Characters():
            return text_layout(view)
        case Product():
            return _product_layout(view, setting)
        case Sum():
            return _sum_layout(view, setting)
        case Repeat() if not view.is_stacked:
            return _sequence_layout(view, setting)
        case Repeat():
            return _with_rows_checked(view.space, _stacked_layout(view, setting))
        case Network():
            return _with_rows_checked(view.space, _graph_layout(view, setting))
        case _:
            assert_never(view)


def _converted(inner: Layout, down: Callable[[Any], Any], up: Callable[[Any], Any]) -> Layout:
    write_inner, read_inner = inner.write, inner.read

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        x, at = read_inner(data, at)
        return up(x), at

    return inner._replace(write=lambda x, pieces: write_inner(down(x), pieces), read=read)


def _with_rows_checked(space: Space[Any], layout: Layout) -> Layout:
    """A batch holds built-in rows, and in a partial space one of them may stand for no member."""
    crossing = crossing_of(space)
    return _converted(layout, crossing.lower, crossing.lift) if crossing.is_partial else layout


def _product_layout(view: Product, setting: OutOfBounds) -> Layout:
    parts = [layout_of(part, setting) for part in view.parts]
    writes, reads = [part.write for part in parts], [part.read for part in parts]
    split, join = view.split, view.restore

    def write(x: Any, pieces: list[Any]) -> None:
        for write_part, item in zip(writes, split(x)):  # noqa: B905  # `split` checks the length.
            write_part(item, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        items, at = _read_each(reads, view.steps, data, at)
        return join(items), at

    sizes = [part.most for part in parts if part.most is not None]
    most = sum(sizes) if len(sizes) == len(parts) else None
    leaves = [part.number_leaves for part in parts]
    fewest = sum(part.fewest for part in parts)
    return Layout(write, read, fewest, most, sum(leaves) if all(leaves) else 0)


def _read_each(
    reads: Iterable[Read], steps: Sequence[str | int], data: Buffer, at: int
) -> tuple[list[Any], int]:
    """Read one element after another. An error gains the matching step in its path."""
    items: list[Any] = []
    try:
        for read in reads:
            item, at = read(data, at)
            items.append(item)
    except FehuError as error:
        error.under(steps[len(items)])
        raise
    return items, at


def _sum_layout(view: Sum, setting: OutOfBounds) -> Layout:
    branches = [layout_of(branch, setting) for branch in view.branches]
    tag = _FLAG if view.is_optional else COUNT
    tags = [tag.pack(index) for index in range(len(branches))]
    writes, reads = [each.write for each in branches], [each.read for each in branches]
    choose, wrap, unpack_tag, tag_size = view.choose, view.wrap, tag.unpack_from, tag.size

    def write(x: Any, pieces: list[Any]) -> None:
        index, item = choose(x, MEMBER)
        pieces.append(tags[index])
        writes[index](item, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        if (end := at + tag_size) > len(data):
            raise cut_short(data, end)
        [index] = unpack_tag(data, at)
        if index >= len(reads):
            reason = f"no such branch: {index} is above the upper bound {len(reads) - 1}"
            raise ElementError(reason, () if view.is_optional or view.labels else (0,))
        try:
            item, end = reads[index](data, end)
        except FehuError as error:
            error.under(*view.paths[index])
            raise
        return wrap(index, item), end

    sizes = [branch.most for branch in branches if branch.most is not None]
    most = tag_size + max(sizes) if len(sizes) == len(branches) else None
    return Layout(write, read, tag_size + min(branch.fewest for branch in branches), most)


def _sequence_layout(view: Repeat, setting: OutOfBounds) -> Layout:
    require_length, length_of, element = view.require_length, view.length_of, view.element
    item, row = layout_of(view.item, setting), view_of(view.item)
    integers = row if isinstance(row, Numbers) and row.python_type is int else None
    integers = None if row.conversion else integers
    longest_packed = item.number_leaves and _MOST_PACKED_LEAVES // item.number_leaves

    @functools.cache
    def as_tuple(n: int) -> Layout:
        return layout_of(Tuple([view.item] * n), setting)

    def write(x: Any, pieces: list[Any]) -> None:
        x = plain_items(x) if isinstance(x, (tuple, list)) else x
        require_length(n := length_of(x))
        pieces.append(_row_count_piece(item, n))
        if integers and (piece := write_integers(integers, x)):
            pieces.append(piece)
        elif n <= longest_packed:
            as_tuple(n).write(x, pieces)
        else:
            for each in x:
                item.write(each, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        n, at = _read_row_count(item, data, at)
        require_length(n)
        items: Sequence[Any] | None
        if integers and (items := read_integers(integers, data, at, n)):
            at += n * item.fewest
        elif n <= longest_packed:
            items, at = as_tuple(n).read(data, at)
        else:
            items, at = _read_each(repeat(item.read, n), range(n), data, at)
        return element(items or ()), at

    return Layout(write, read, *_repeat_sizes(view, item))


def _repeat_sizes(view: Repeat, item: Layout) -> tuple[int, int | None]:
    fewest = COUNT.size + view.min_length * (item.fewest or 1)
    if view.max_length is None or item.most is None:
        return fewest, None
    return fewest, COUNT.size + view.max_length * (item.most or 1)


class _Batches:
    """Lays out a batch as a row count, and then as what it is: an element of the batched space."""

    def __init__(self, rows: Space[Any], setting: OutOfBounds) -> None:
        self.row, self._length_of = layout_of(rows, setting), batching_of(rows).length
        self._is_one_array = isinstance(view_of(rows), Numbers)
        self.of_length = functools.lru_cache(1)(lambda n: layout_of(batched(rows, n), setting))

    def write(self, batch: Any, pieces: list[Any]) -> int:
        """Write a batch, and return its length."""
        is_array = self._is_one_array and type(batch) is np.ndarray and batch.ndim
        n = len(batch) if is_array else self._length_of(batch)
        pieces.append(_row_count_piece(self.row, n))
        self.of_length(n).write(batch, pieces)
        return n


def _stacked_layout(view: Repeat, setting: OutOfBounds) -> Layout:
    batches, require_length = _Batches(view.item, setting), view.require_length

    def write(x: Any, pieces: list[Any]) -> None:
        require_length(batches.write(x, pieces))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        n, at = _read_row_count(batches.row, data, at)
        require_length(n)
        return batches.of_length(n).read(data, at)

    return Layout(write, read, *_repeat_sizes(view, batches.row))


def _graph_layout(view: Network, setting: OutOfBounds) -> Layout:
    nodes = _Batches(view.nodes, setting)
    edges = None if view.edges is None else _Batches(view.edges, setting)
    admit = admitter_under(view.space, setting)

    def write(x: Any, pieces: list[Any]) -> None:
        if type(x) is not GraphInstance or edges is None or x.edges is None:
            x = admit(x, MEMBER)  # Any other graph is checked as its parts are written.
        node_count = nodes.write(x.nodes, pieces)
        if edges is None or x.edges is None:
            pieces.append(COUNT.pack(0))
        else:
            links = admit_links(x.edge_links, node_count, edges.write(x.edges, pieces), MEMBER)
            pieces.append(links.astype(_SENT_LINK, copy=False).tobytes())

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        step = "nodes"
        try:
            node_count, at = _read_row_count(nodes.row, data, at)
            node_batch, at = nodes.of_length(node_count).read(data, at)
            step = "edges"
            n, end = read_count(data, at)
            if not n:
                return GraphInstance(node_batch, None, None), end
            if edges is None:
                raise ElementError(f"the Graph has no edge_space, but the edge count is {n}")
            n, at = _read_row_count(edges.row, data, at)
            edge_batch, at = edges.of_length(n).read(data, at)
            step = "edge_links"
            if (end := at + 2 * n * _LINK.itemsize) > len(data):
                raise cut_short(data, end)
            links = np.ndarray((n, 2), _SENT_LINK, data, at).astype(_LINK)
            admit_links(links, node_count, n, MEMBER)
        except FehuError as error:
            error.under(step)
            raise
        return GraphInstance(node_batch, edge_batch, links), end

    return Layout(write, read, 2 * COUNT.size, None)


def _row_count_piece(row: Layout, n: int) -> bytes:
    """Rows of no size get a zero byte each, so that no count is larger than its message."""
    return COUNT.pack(n) if row.fewest else COUNT.pack(n) + bytes(n)


def _read_row_count(row: Layout, data: Buffer, at: int) -> tuple[int, int]:
    """Read a count, and believe it only if the message has room for so many rows."""
    n, at = read_count(data, at)
    if (end := at + n * (row.fewest or 1)) > len(data):
        raise cut_short(data, end)
    if row.fewest:
        return n, at
    if data[at:end] != bytes(n):
        raise ElementError("an item of no size must be written as one zero byte")
    return n, end
