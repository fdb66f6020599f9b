"""Compiles the reading of an element from bytes."""

import itertools
import math
import struct
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ElementError, FehuError, Path
from fehu_py._core.numbers import INT_RANGES, Array, DType, Policy, Shape, first_index, struct_code
from fehu_py.spaces.base import Space, is_partial, planned
from fehu_py.spaces.compiler.code import listed
from fehu_py.spaces.compiler.walk import Compiler
from fehu_py.spaces.graph import Graph, GraphInstance, validate_links
from fehu_py.spaces.json import Json
from fehu_py.spaces.lengths import Lengths
from fehu_py.spaces.numeric.numbers import ArraySpace, Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.stacking import batched
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import ANY_TEXT
from fehu_py.wire.codec.layout import (
    COUNT,
    as_number,
    sent_dtype,
    size_range,
    tag_code,
)
from fehu_py.wire.syntax import parse_json

Buffer: TypeAlias = bytes | memoryview
# Takes a message and a position, and gives the element there and the position after it.
Read: TypeAlias = Callable[[Buffer, int], tuple[Any, int]]

# Up to here, copying an array's bytes twice costs less than making a view of the message.
_SMALL_BYTES = 4096
_BAD_TEXT = struct.error, IndexError, UnicodeDecodeError


@planned
def decoder(space: Space[Any], policy: Policy, /) -> Read:
    """Return what reads and checks an element."""
    return _Decoder(policy).compile(space)


class _Decoder(Compiler):
    """Reads on from `at`. A variable that the walk names is filled only when its part is read."""

    name = "decode"
    parameters = "data, at"
    reads_typed = False
    restores = True
    shared_variables = ("nonlocal at",)

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        # Numbers that lie side by side are unpacked in one call, ahead of their turn.
        self._unpacked: set[str] = set()

    def write_body(self, space: Space[Any]) -> None:
        self.code.add(f"return {self.evaluate(self.convert(space, 'x', ()))}, at")

    def read_parts(self, space: Product, x: str, path: Path) -> Iterator[str]:
        parts = zip(space.part_keys, map(as_number, space.parts), strict=True)
        for is_number, run in itertools.groupby(parts, lambda part: part[1] is not None):
            named = {self.code.variable(): part for part in run}
            if is_number:
                codes = [(_read_code(number), (*path, key)) for key, number in named.values()]
                self._unpack(list(named), codes)
                self._unpacked.update(named)
            yield from named

    def _unpack(self, names: list[str], codes: list[tuple[str, Path]]) -> None:
        code, form = self.code, struct.Struct("<" + "".join(letter for letter, _ in codes))
        with code.block("try:"):
            code.add(f"{listed(names)} = {code.constant(form.unpack_from, 'unpack')}(data, at)")
        with code.block(f"except {code.constant(struct.error, 'TooShort')}:"):
            code.add(self.call((), partial(_refuse_cut_numbers, codes), "data", "at"))
        code.add(f"at += {form.size}")

    def read_branch(self, space: Sum, x: str, path: Path) -> tuple[str, str]:
        index = self.code.variable("index")
        self._unpack([index], [(tag_code(space), path)])
        refusal = self.call(path, partial(_refuse_branch, space), index)
        self.code.when(f"{index} >= {len(space.branches)}", refusal)
        return index, self.code.variable()

    def read_items(self, space: Any, lengths: Lengths, x: str, item: str, path: Path) -> str:
        if isinstance(space, Product):
            return f"range({self.code.constant(len(space.parts), 'rows')})"
        code, n = self.code, self.code.variable("count")
        self._read(n, partial(_read_count, size_range(space.base).fewest, lengths), path)
        if (number := as_number(space.base)) is None:
            return f"range({n})"
        unpack = code.constant(struct.unpack_from, "unpack")
        numbers = code.let(f"{unpack}(f'<{{{n}}}{_read_code(number)}', data, at)", "numbers")
        code.add(f"at += {n} * {number.dtype.itemsize}")
        self._unpacked.add(item)
        return numbers

    def read_entries(self, space: Any, x: str, key: str, item: str, path: Path) -> tuple[str, str]:
        size = size_range(space.key).fewest + size_range(space.value).fewest
        n = self._read(self.code.variable("count"), partial(_read_count, size, space.lengths), path)
        return f"for {key} in range({n}):", ""

    def read_text(self, x: str, path: Path) -> str:
        code, unpack = self.code, self.code.constant(COUNT.unpack_from, "unpack")
        with code.block("try:"):
            end = code.let(f"at + {COUNT.size} + {unpack}(data, at)[0]", "end")
            code.add(f"data[{end} - 1]")  # A slice would pass over a message that is cut short.
            code.add(f"{x} = str(data[at + {COUNT.size} : {end}], 'utf-8')", f"at = {end}")
        with code.block(f"except {code.constant(_BAD_TEXT, 'BadText')}:"):
            code.add(self.call(path, _refuse_text, "data", "at"))
        return x

    def _read(self, x: str, read: Read, path: Path) -> str:
        """Fill the variable `x` by a plain function, which also moves the position on."""
        self.code.add(f"{x}, at = {self.call(path, read, 'data', 'at')}")
        return x

    def read_leaf(self, space: Space[Any], x: str, path: Path) -> str:
        if isinstance(space, ArraySpace):
            self._read_array(space, x, path)
            return x
        if isinstance(space, Sequence | Graph):
            self._read(x, _batches_reader(space, self.policy), path)
            return super().read_leaf(space, x, path) if is_partial(space) else x
        if not isinstance(space, Numbers):
            self.read_text(x, path)
            if isinstance(space, Json):
                self.code.add(f"{x} = {self.call(path, partial(parse_json, is_element=True), x)}")
            # UTF-8 holds no lone surrogate, so open text needs no further check.
            return x if space.spec == ANY_TEXT.spec else super().read_leaf(space, x, path)
        if x not in self._unpacked:
            self._unpack([x], [(_read_code(space), path)])
        if space.python_type is bool:
            self.code.add(f"{x} = {x} == 1 if {x} < 2 else {self.call(path, _refuse_bool, x)}")
        elif (space.lows.item(), space.highs.item()) != INT_RANGES.get(space.dtype):
            # What `struct` gives is in its declared type, so only its bounds are left to test.
            rule = self.call(path, self.rule_of(space), x)
            self.code.when(f"not {self.is_in_bounds(space, x)}", f"{x} = {rule}")
        return x

    def _read_array(self, space: ArraySpace[Any, Any], x: str, path: Path) -> None:
        code, dtype, shape = self.code, space.dtype, space.shape
        plain = f"{x} = {self.call(path, partial(read_array, dtype, shape), 'data', 'at')}"
        size = code.constant(space.lows.nbytes, "size")
        if space.lows.nbytes > _SMALL_BYTES or sys.byteorder != "little":
            code.add(plain)
        else:
            raw = self.bytes_of[x] = code.let(f"data[at : at + {size}]", "raw")
            form = f"{code.constant(shape, 'shape')}, {code.constant(dtype, 'dtype')}"
            with code.block("try:"):
                code.add(f"{x} = {code.constant(np.ndarray, 'ndarray')}({form}, bytearray({raw}))")
            with code.block("except TypeError:"):  # There are too few bytes.
                code.add(plain)
            if dtype.kind == "b":
                code.when(f"bytes({raw}).translate(None, b'\\0\\1')", plain)
        code.add(f"at += {size}")
        self.test_bounds_later(space, x, self.call(path, self.rule_of(space), x))


def cut_short(data: Buffer, end: int) -> ElementError:
    """Say that a message ends too soon."""
    return ElementError(f"the message is cut short: it has {len(data)} bytes, and needs {end}")


def _read_code(number: Any) -> str:
    """`struct` would read any byte but 0 as True, so a bool is read as the byte that it is."""
    return struct_code(sent_dtype(number.dtype))


def _refuse_cut_numbers(codes: list[tuple[str, Path]], data: Buffer, at: int) -> None:
    for letter, path in codes:
        if (at := at + struct.calcsize("<" + letter)) > len(data):
            raise cut_short(data, at).under(*path) from None


def _refuse_branch(space: Sum, index: int) -> NoReturn:
    reason = f"no such branch: {index} is above the upper bound {len(space.branches) - 1}"
    raise ElementError(reason, () if space.is_optional or space.labels else (0,))


def _refuse_bool(byte: int, path: Path = ()) -> NoReturn:
    raise ElementError(f"a bool is the byte 0 or 1, got {byte}", path)


def _claimed_count(data: Buffer, at: int) -> int:
    if at + COUNT.size > len(data):
        raise cut_short(data, at + COUNT.size)
    count: int = COUNT.unpack_from(data, at)[0]
    return count


def _read_count(item_size: int, lengths: Lengths | None, data: Buffer, at: int) -> tuple[int, int]:
    """Read a count, and believe it only if the message has room for so many items."""
    n, start = _claimed_count(data, at), at + COUNT.size
    if (end := start + n * (item_size or 1)) > len(data):
        raise cut_short(data, end)
    if not item_size and data[start:end] != bytes(n):
        raise ElementError("an item of no size must be written as one zero byte")
    if lengths is not None:
        lengths.require(n)
    return n, start if item_size else end


def _refuse_text(data: Buffer, at: int) -> None:
    size, at = _read_count(1, None, data, at)
    try:
        str(data[at : at + size], "utf-8")
    except UnicodeDecodeError as error:
        raise ElementError(f"the text is not UTF-8, at its byte {error.start}") from None


def read_array(dtype: DType, shape: Shape, data: Buffer, at: int) -> Array:
    """Copy an array out of a message. It checks bools, and no bounds."""
    if (end := at + math.prod(shape) * dtype.itemsize) > len(data):
        raise cut_short(data, end) from None
    x: Array = np.ndarray(shape, sent_dtype(dtype), data, at)
    if dtype.kind == "b" and bytes(data[at:end]).translate(None, b"\0\1"):
        index = first_index(x > 1)
        _refuse_bool(x[index], index)
    return x.astype(dtype)


def _batches_reader(space: Sequence | Graph, policy: Any) -> Read:
    """Return what reads a stacked Sequence's element or a graph."""
    if isinstance(space, Sequence):
        return _rows_reader(space.base, space.lengths, policy)
    read_nodes = _rows_reader(space.node_space, None, policy)
    read_edges = None if space.edge_space is None else _rows_reader(space.edge_space, None, policy)

    def read(data: Buffer, at: int) -> tuple[GraphInstance, int]:
        part = "nodes"
        try:
            nodes, end = read_nodes(data, at)
            part = "edges"
            if not (n := _claimed_count(data, end)):
                return GraphInstance(nodes), end + COUNT.size
            if read_edges is None:
                raise ElementError(f"the Graph has no edge_space, but the edge count is {n}")
            edges, end = read_edges(data, end)
            part = "edge_links"
            links = read_array(DTYPES["int32"], (n, 2), data, end)
            validate_links(links, _claimed_count(data, at), n, policy)
        except FehuError as error:
            raise error.under(part) from None
        return GraphInstance(nodes, edges, links), end + links.nbytes

    return read


def _rows_reader(rows: Space[Any], lengths: Lengths | None, policy: Policy) -> Read:
    """Return what reads a number of rows, and then an element of the batched space."""
    row_size = size_range(rows).fewest
    decoder_of = lru_cache(1)(lambda n: decoder(batched(rows, n), policy))

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        n, at = _read_count(row_size, lengths, data, at)
        return decoder_of(n)(data, at)

    return read
