"""The byte layout of each kind, chosen once for a space. Only trees of built-ins are asked."""

import functools
from typing import Any, assert_never

from fehu_py import spec as specs
from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, FehuError
from fehu_py._core.numbers import MEMBER, plain_items
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import GraphInstance, admit_links
from fehu_py.spaces.tuple import Tuple
from fehu_py.wire.codec.leaf_layouts import (
    COUNT,
    Buffer,
    Layout,
    array_layout,
    array_reader,
    cut_short,
    integer_layout,
    read_count,
    read_each,
    read_integers,
    sent_dtype,
    text_layout,
    write_integers,
)
from fehu_py.wire.codec.packed_layout import packed_layout

# A Sequence of up to so many leaves is packed like a Tuple, which takes a layout for each length.
_MOST_PACKED_LEAVES = 64

_SENT_LINK = sent_dtype(DTYPES["int32"])


def layout_of(space: Space[Any]) -> Layout:
    """Return the layout of a built-in space."""
    layout: Layout | None = space._plans.get(Layout)
    if layout is None:
        layout = space._plans[Layout] = _choose_layout(space)
    return layout


def _choose_layout(space: Space[Any]) -> Layout:
    match spec := space.spec:
        case specs.DiscreteSpec():
            return integer_layout(space, spec.dtype)
        case specs.BoxSpec() | specs.MultiBinarySpec() | specs.MultiDiscreteSpec():
            return packed_layout(space, array_layout(space, spec.dtype, spec.shape))
        case specs.TextSpec():
            return text_layout(space, spec.min_length, spec.max_length, spec.charset)
        case specs.TupleSpec() | specs.DictSpec():
            return packed_layout(space, _product_layout(space))
        case specs.SequenceSpec():
            return _sequence_layout(space, spec)
        case specs.OneOfSpec():
            return _one_of_layout(space)
        case specs.GraphSpec():
            return _graph_layout(space, *space._subspaces)
        case _:
            assert_never(spec)


def _product_layout(space: Any) -> Layout:
    parts = [layout_of(child) for child in space._subspaces]
    writes, reads = [part.write for part in parts], [part.read for part in parts]
    split, join, steps = space._split, space._join, space._steps

    def write(x: Any, pieces: list[Any]) -> None:
        for write_part, item in zip(writes, split(x)):  # noqa: B905  # `split` checks the length.
            write_part(item, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        items: list[Any] = []
        try:
            for read_part in reads:
                item, at = read_part(data, at)
                items.append(item)
        except FehuError as error:
            error.under(steps[len(items)])
            raise
        return join(items), at

    sizes = [part.most for part in parts if part.most is not None]
    most = sum(sizes) if len(sizes) == len(parts) else None
    leaves = [part.number_leaves for part in parts]
    fewest = sum(part.fewest for part in parts)
    return Layout(write, read, fewest, most, sum(leaves) if all(leaves) else 0)


def _one_of_layout(space: Any) -> Layout:
    branches = [layout_of(child) for child in space._subspaces]

    def write(x: Any, pieces: list[Any]) -> None:
        index, item = space._branch(x, MEMBER)
        pieces.append(COUNT.pack(index))
        branches[index].write(item, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        index, at = read_count(data, at)
        if index >= len(branches):
            space._branch((index, None), MEMBER)  # It raises, in the space's own words.
        try:
            item, at = branches[index].read(data, at)
        except FehuError as error:
            error.under(1)
            raise
        return (index, item), at

    sizes = [branch.most for branch in branches if branch.most is not None]
    most = COUNT.size + max(sizes) if len(sizes) == len(branches) else None
    return Layout(write, read, COUNT.size + min(branch.fewest for branch in branches), most)


def _sequence_layout(space: Any, spec: specs.SequenceSpec) -> Layout:
    base, require_length, length_of = space.base, space._lengths.require, space._length_of
    item, is_integers = layout_of(base), isinstance(spec.base, specs.DiscreteSpec)
    longest_packed = item.number_leaves and _MOST_PACKED_LEAVES // item.number_leaves

    @functools.cache
    def as_tuple(n: int) -> Layout:
        return layout_of(Tuple([base] * n))

    def write(x: Any, pieces: list[Any]) -> None:
        x = plain_items(x) if isinstance(x, (tuple, list)) else x
        require_length(n := length_of(x))
        pieces.append(_row_count_piece(item, n))
        if spec.stack:
            _batch_layout(base, n).write(x, pieces)
        elif is_integers and (piece := write_integers(base, base.dtype, x)):
            pieces.append(piece)
        elif n <= longest_packed:
            as_tuple(n).write(x, pieces)
        else:
            for row in x:
                item.write(row, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        n, at = _read_row_count(item, data, at)
        require_length(n)
        if spec.stack:
            return _batch_layout(base, n).read(data, at)
        if is_integers and (items := read_integers(base, base.dtype, data, at, n)):
            return items, at + n * item.fewest
        if n <= longest_packed:
            return as_tuple(n).read(data, at)
        return read_each(item.read, data, at, n)

    most = None
    if spec.max_length is not None and item.most is not None:
        most = COUNT.size + spec.max_length * (item.most or 1)
    return Layout(write, read, COUNT.size + spec.min_length * (item.fewest or 1), most)


def _graph_layout(space: Any, nodes: Space[Any], edges: Space[Any] | None = None) -> Layout:
    def write_batch(rows: Space[Any], batch: Any, pieces: list[Any]) -> int:
        n = rows._batch_length(batch)
        pieces.append(_row_count_piece(layout_of(rows), n))
        _batch_layout(rows, n).write(batch, pieces)
        return n

    def write(x: Any, pieces: list[Any]) -> None:
        if type(x) is not GraphInstance or edges is None or x.edges is None:
            x = space._admit(x, MEMBER)  # Any other graph is checked as its parts are written.
        node_count = write_batch(nodes, x.nodes, pieces)
        if edges is None or x.edges is None:
            pieces.append(COUNT.pack(0))
        else:
            n = write_batch(edges, x.edges, pieces)
            links = admit_links(x.edge_links, node_count, n, MEMBER)
            pieces.append(links.astype(_SENT_LINK, copy=False).tobytes())

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        step = "nodes"
        try:
            node_count, at = _read_row_count(layout_of(nodes), data, at)
            node_batch, at = _batch_layout(nodes, node_count).read(data, at)
            step = "edges"
            n, end = read_count(data, at)
            if not n:
                return GraphInstance(node_batch, None, None), end
            if edges is None:
                raise ElementError(f"the Graph has no edge_space, but the edge count is {n}")
            n, at = _read_row_count(layout_of(edges), data, at)
            edge_batch, at = _batch_layout(edges, n).read(data, at)
            step = "edge_links"
            links = array_reader(DTYPES["int32"], (n, 2))(data, at)
            admit_links(links, node_count, n, MEMBER)
        except FehuError as error:
            error.under(step)
            raise
        return GraphInstance(node_batch, edge_batch, links), at + links.nbytes

    return Layout(write, read, 2 * COUNT.size, None)


def _batch_layout(space: Space[Any], n: int) -> Layout:
    """Lay out a batch as what it is: an element of the batched space."""
    return layout_of(space._batched(n))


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
