"""The byte layout of each kind, chosen once for a space. Only trees of built-ins are asked."""

from typing import Any, assert_never

from fehu_py import spec as specs
from fehu_py.arguments import DTYPES
from fehu_py.errors import ElementError, FehuError
from fehu_py.numbers import MEMBER
from fehu_py.spaces import stacking
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import GraphInstance
from fehu_py.wire.leaf_layouts import (
    COUNT,
    Buffer,
    Layout,
    array_layout,
    array_piece,
    cut_short,
    integer_layout,
    read_array,
    read_count,
    read_each,
    text_layout,
)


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
            return array_layout(space, spec.dtype, spec.shape)
        case specs.TextSpec():
            return text_layout(space, spec.min_length, spec.max_length, spec.charset)
        case specs.TupleSpec() | specs.DictSpec():
            return _product_layout(space)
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
        items, position = split(x), 0
        try:
            for write_part in writes:
                write_part(items[position], pieces)
                position += 1
        except FehuError as error:
            error.under(steps[position])
            raise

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
    return Layout(write, read, sum(part.fewest for part in parts), most)


def _one_of_layout(space: Any) -> Layout:
    branches = [layout_of(child) for child in space._subspaces]

    def write(x: Any, pieces: list[Any]) -> None:
        index, item = space._branch(x, MEMBER)
        pieces.append(COUNT.pack(index))
        try:
            branches[index].write(item, pieces)
        except FehuError as error:
            error.under(1)
            raise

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
    base, lengths = space.base, space._lengths
    item = layout_of(base)

    def write(x: Any, pieces: list[Any]) -> None:
        lengths.require(n := space._length_of(x))
        pieces.append(_row_count_piece(item, n))
        position = 0
        try:
            for position in range(n):
                item.write(x[position], pieces)
        except FehuError as error:
            error.under(position)
            raise

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        n, at = _read_row_count(item, data, at)
        lengths.require(n)
        return read_each(item.read, data, at, n)

    def write_stacked(x: Any, pieces: list[Any]) -> None:
        _write_batch(base, space._admit(x, MEMBER), pieces)

    def read_stacked(data: Buffer, at: int) -> tuple[Any, int]:
        batch, at = _read_batch(base, data, at)
        return space._admit(batch, MEMBER), at

    fewest, most = COUNT.size + spec.min_length * (item.fewest or 1), None
    if spec.max_length is not None and item.most is not None:
        most = COUNT.size + spec.max_length * (item.most or 1)
    if spec.stack:
        return Layout(write_stacked, read_stacked, fewest, most)
    return Layout(write, read, fewest, most)


def _graph_layout(space: Space[Any], nodes: Space[Any], edges: Space[Any] | None = None) -> Layout:
    def write(x: Any, pieces: list[Any]) -> None:
        graph = space._admit(x, MEMBER)
        _write_batch(nodes, graph.nodes, pieces)
        if edges is None or graph.edge_links is None:
            pieces.append(COUNT.pack(0))
        else:
            _write_batch(edges, graph.edges, pieces)
            pieces.append(array_piece(graph.edge_links))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        step, edge_batch, links = "nodes", None, None
        try:
            node_batch, at = _read_batch(nodes, data, at)
            step = "edges"
            n, end = read_count(data, at)
            if n:
                if edges is None:
                    raise ElementError(f"the Graph has no edge_space, but the edge count is {n}")
                edge_batch, at = _read_batch(edges, data, at)
                step = "edge_links"
                links, end = read_array(data, at, DTYPES["int32"], (n, 2))
        except FehuError as error:
            error.under(step)
            raise
        return space._admit(GraphInstance(node_batch, edge_batch, links), MEMBER), end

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


def _write_batch(space: Space[Any], batch: Any, pieces: list[Any]) -> None:
    pieces.append(_row_count_piece(layout_of(space), stacking.batch_length(space, batch)))
    _write_columns(space, batch, pieces)


def _read_batch(space: Space[Any], data: Buffer, at: int) -> tuple[Any, int]:
    n, at = _read_row_count(layout_of(space), data, at)
    return _read_columns(space, n, data, at)


def _write_columns(space: Any, batch: Any, pieces: list[Any]) -> None:
    """Write a batch as it lies in memory: leaf by leaf, and in each leaf row by row."""
    if space.dtype is not None:
        pieces.append(array_piece(batch))
    elif isinstance(space.spec, specs.TupleSpec | specs.DictSpec):
        for child, column in zip(space._subspaces, space._split(batch), strict=True):
            _write_columns(child, column, pieces)
    else:
        for row in batch:
            layout_of(space).write(row, pieces)


def _read_columns(space: Any, n: int, data: Buffer, at: int) -> tuple[Any, int]:
    if space.dtype is not None:
        return read_array(data, at, space.dtype, (n, *(space.shape or ())))
    if not isinstance(space.spec, specs.TupleSpec | specs.DictSpec):
        return read_each(layout_of(space).read, data, at, n)
    columns = []
    for step, child in zip(space._steps, space._subspaces, strict=True):
        try:
            column, at = _read_columns(child, n, data, at)
        except FehuError as error:
            error.under(step)
            raise
        columns.append(column)
    return space._join(columns), at
