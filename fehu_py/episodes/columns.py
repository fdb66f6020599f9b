"""A batch of any built-in space as one Arrow array, and back."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, compress, pairwise
from typing import Any, TypeAlias, assert_never

import msgspec
import numpy as np

from fehu_py._core.errors import ElementError, describe, each_item, located, under
from fehu_py._core.extras import import_extra
from fehu_py._core.numbers import FIT, Array, to_array
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import batch_length, stack, unstack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec import OptionalSpec
from fehu_py.transforms.batches import joined_batches
from fehu_py.wire.syntax import parse_json

# pyarrow has no type annotations, so its modules are imported as `Any`.
pa = import_extra("pyarrow", "episodes")
pc = import_extra("pyarrow.compute", "episodes")
pq = import_extra("pyarrow.parquet", "episodes")

ArrowArray: TypeAlias = Any
ArrowTable: TypeAlias = Any


# From this size on, an array of bytes is one binary value, which is ten times as fast as a list.
_FEWEST_BINARY_BYTES = 1024
_NO_LINKS = np.empty((0, 2), np.int32)


def write_column(space: Space[Any], batch: Any, n: int) -> ArrowArray:
    """Return the array that holds a batch of `n` members."""
    match builtin := underlying(space):
        case Numbers():
            return _write_numbers(builtin, batch)
        case Text():
            return pa.array(batch, pa.large_string())
        case Json():
            return pa.array(list(map(msgspec.json.encode, batch)), pa.large_string())
        case Map():
            keys = _write_elements(builtin.key, list(chain.from_iterable(batch)))
            items = _write_elements(builtin.value, [x for row in batch for x in row.values()])
            return pa.MapArray.from_arrays(_offsets(list(map(len, batch))), keys, items)
        case Product() if not builtin.parts:
            return pa.array(np.ones(n, bool))
        case Product():
            parts = zip(builtin.parts, builtin.split(batch), strict=True)
            fields = [write_column(part, own, n) for part, own in parts]
            return pa.StructArray.from_arrays(fields, list(map(str, builtin.part_keys)))
        case Sum():
            return _write_sum(builtin, batch)
        case SequenceSpace() if builtin.stack:
            return _write_batches(builtin.base, batch)
        case SequenceSpace():
            items = _write_elements(builtin.base, list(chain.from_iterable(batch)))
            return _lists(items, list(map(len, batch)))
        case Graph():
            return _write_graphs(builtin, batch)
        case _:
            assert_never(builtin)


def read_column(space: Space[Any], array: ArrowArray) -> Any:
    """Invert `write_column`, for an array of the type that it gives. Membership is not checked."""
    builtin = underlying(space)
    if not (isinstance(builtin, Sum) and builtin.is_optional):
        require_values(array)
    match builtin:
        case Numbers():
            return _read_numbers(builtin, array)
        case Text():
            return tuple(texts_of(array))
        case Json():
            return tuple(each_item(partial(parse_json, is_element=True), texts_of(array)))
        case Map():
            return _read_maps(builtin, array)
        case Product() if not builtin.parts:
            return builtin.join([])
        case Product():
            return builtin.join(
                located(builtin.part_keys, map(read_column, builtin.parts, array.flatten()))
            )
        case Sum():
            return _read_sum(builtin, array)
        case SequenceSpace() if builtin.stack:
            return _read_batches(builtin.base, array)
        case SequenceSpace():
            items = _read_elements(builtin.base, array.flatten())
            return tuple([items[span] for span in _spans(array)])
        case Graph():
            return _read_graphs(builtin, array)
        case _:
            assert_never(builtin)


def spread(array: ArrowArray, is_present: Array) -> ArrowArray:
    """Put the values of `array` where `is_present` is true, and nulls between them."""
    return array.take(pa.array(np.cumsum(is_present) - 1, mask=~is_present))


def gathered(array: ArrowArray, is_present: Array) -> ArrowArray:
    """Invert `spread`."""
    if (numbers_of(array.is_valid()) & ~is_present).any():
        raise ElementError("expected a null, got a value")
    return array.filter(is_present)


def require_values(array: ArrowArray) -> ArrowArray:
    """Return `array`, which must have no nulls."""
    if array.null_count:
        raise ElementError("expected a value, got a null")
    return array


def numbers_of(array: ArrowArray) -> Array:
    """Return the numbers of an array that has no nulls. They may be a read-only view."""
    numbers: Array = require_values(array).to_numpy(zero_copy_only=False)
    return numbers


def texts_of(array: ArrowArray) -> list[Any]:
    """Return the strings of an array, with None for a null. `to_pylist` is many times slower."""
    texts: list[Any] = array.to_numpy(zero_copy_only=False).tolist()
    return texts


def _write_elements(space: Space[Any], elements: Sequence[Any]) -> ArrowArray:
    return write_column(space, stack(space, elements), len(elements))


def _read_elements(space: Space[Any], array: ArrowArray) -> tuple[Any, ...]:
    return tuple(unstack(space, read_column(space, array), len(array)))


def _lists(items: ArrowArray, lengths: Sequence[int] | Array) -> ArrowArray:
    return pa.LargeListArray.from_arrays(_offsets(lengths), items)


def _offsets(lengths: Sequence[int] | Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _read_maps(builtin: Map, array: ArrowArray) -> tuple[Any, ...]:
    lists = array.cast(pa.list_(array.type.field(0)))  # A map's own kernels ignore its slice.
    keys, items = map(_read_elements, (builtin.key, builtin.value), lists.flatten().flatten())
    entries = (zip(keys[span], items[span], strict=True) for span in _spans(lists))
    return tuple(located(range(len(array)), map(builtin.element_of, entries)))


def _spans(lists: ArrowArray) -> list[slice]:
    """Return where the items of each list lie in `lists.flatten()`."""
    ends = np.cumsum(numbers_of(lists.value_lengths())).tolist()
    return [slice(*pair) for pair in pairwise([0, *ends])]


def _label_indices(labels: Sequence[str], array: ArrowArray) -> Array:
    indices = pc.index_in(require_values(array), pa.array(labels, pa.large_string()))
    if indices.null_count:
        raise ElementError(f"{describe(array.filter(indices.is_null())[0].as_py())} is no label")
    return numbers_of(indices)


def _labelled_numbers(builtin: Numbers, labels: Sequence[str]) -> Array:
    return np.array(range(builtin.lows.item(), builtin.lows.item() + len(labels)), builtin.dtype)


def _is_binary(builtin: Numbers) -> bool:
    return builtin.dtype == np.uint8 and math.prod(builtin.array_shape) >= _FEWEST_BINARY_BYTES


def _write_numbers(builtin: Numbers, batch: Array) -> ArrowArray:
    size, items = math.prod(builtin.array_shape), batch.ravel()
    if builtin.labels:
        indices = np.searchsorted(_labelled_numbers(builtin, builtin.labels), items)
        return pa.array(builtin.labels, pa.large_string()).take(indices)
    if _is_binary(builtin):
        return pa.Array.from_buffers(pa.binary(size), len(batch), [None, pa.py_buffer(items)])
    # Not every engine reads Parquet's float16, and float32 holds each one exactly.
    array = pa.array(items.astype(np.float32) if builtin.dtype == np.float16 else items)
    return _lists(array, np.full(len(batch), size)) if builtin.array_shape else array


def _read_numbers(builtin: Numbers, array: ArrowArray) -> Array:
    n, size = len(array), math.prod(builtin.array_shape)
    if builtin.labels:
        return _labelled_numbers(builtin, builtin.labels)[_label_indices(builtin.labels, array)]
    if _is_binary(builtin):
        items = np.frombuffer(array.buffers()[1], np.uint8, n * size, array.offset * size)
    elif builtin.array_shape:
        if (numbers_of(array.value_lengths()) != size).any():
            raise ElementError(f"expected lists of {size} numbers, got one of another length")
        items = numbers_of(array.flatten())
    else:
        items = numbers_of(array)
    return to_array(
        items.reshape(n, *builtin.array_shape), builtin.dtype, (n, *builtin.array_shape), FIT
    )


def _needs_a_struct(builtin: Sum) -> bool:
    """In an Omittable of an Optional, one null could not say both absent and None."""
    return isinstance(builtin.branches[1].spec, OptionalSpec)


def _write_sum(builtin: Sum, rows: Sequence[Any]) -> ArrowArray:
    if builtin.is_optional:
        is_present = [row is not builtin.nothing for row in rows]
        present = _write_elements(builtin.branches[1], list(compress(rows, is_present)))
        if _needs_a_struct(builtin):
            present = pa.StructArray.from_arrays([present], ["value"])
        return spread(present, np.array(is_present, bool))
    indices, items = np.array([index for index, _ in rows], np.int64), [item for _, item in rows]
    fields = [
        spread(_write_elements(branch, list(compress(items, indices == index))), indices == index)
        for index, branch in enumerate(builtin.branches)
    ]
    labels = list(map(str, builtin.branch_keys))
    tag_name = "label"
    while tag_name in labels:
        tag_name += "_"
    tags = pa.array(labels, pa.large_string()).take(indices)
    return pa.StructArray.from_arrays([tags, *fields], [tag_name, *labels])


def _read_sum(builtin: Sum, array: ArrowArray) -> tuple[Any, ...]:
    if builtin.is_optional:
        values, is_present = array.drop_null(), numbers_of(array.is_valid())
        if _needs_a_struct(builtin):
            [values] = values.flatten()
        present = iter(_read_elements(builtin.branches[1], values))
        return tuple([next(present) if is_set else builtin.nothing for is_set in is_present])
    tags, *fields = array.flatten()
    indices = _label_indices(list(map(str, builtin.branch_keys)), tags)
    items = []
    for index, (branch, field) in enumerate(zip(builtin.branches, fields, strict=True)):
        with under(*builtin.branch_paths[index]):
            items.append(iter(_read_elements(branch, gathered(field, indices == index))))
    return tuple([builtin.wrap(index, next(items[index])) for index in indices.tolist()])


def _write_batches(space: Space[Any], batches: Sequence[Any]) -> ArrowArray:
    """Write each batch as a list of its rows."""
    lengths = [batch_length(space, batch) for batch in batches]
    rows = joined_batches(space, batches or [stack(space, [])])
    return _lists(write_column(space, rows, sum(lengths)), lengths)


def _read_batches(space: Space[Any], lists: ArrowArray) -> tuple[Any, ...]:
    leaves = leaves_of(space)
    columns = leaves.split(read_column(space, lists.flatten()))
    return tuple([leaves.join([column[span] for column in columns]) for span in _spans(lists)])


def _write_graphs(builtin: Graph, graphs: Sequence[GraphInstance]) -> ArrowArray:
    fields = [_write_batches(builtin.node_space, [graph.nodes for graph in graphs])]
    if builtin.edge_space is not None:
        no_edges = stack(builtin.edge_space, [])
        edges = [no_edges if graph.edges is None else graph.edges for graph in graphs]
        links = [_NO_LINKS if graph.edge_links is None else graph.edge_links for graph in graphs]
        ends = pa.array(np.concatenate([_NO_LINKS, *links]).ravel())
        fields += [
            _write_batches(builtin.edge_space, edges),
            _lists(ends, [own.size for own in links]),
        ]
    return pa.StructArray.from_arrays(fields, GraphInstance._fields[: len(fields)])


def _read_graphs(builtin: Graph, array: ArrowArray) -> tuple[GraphInstance, ...]:
    with under("nodes"):
        nodes = _read_batches(builtin.node_space, array.field("nodes"))
    if builtin.edge_space is None:
        return tuple(map(GraphInstance, nodes))
    with under("edges"):
        edges = _read_batches(builtin.edge_space, array.field("edges"))
    lists = array.field("edge_links")
    ends = numbers_of(lists.flatten())
    links = [ends[span].reshape(-1, 2) for span in _spans(lists)]
    return tuple(map(GraphInstance, nodes, edges, links))
