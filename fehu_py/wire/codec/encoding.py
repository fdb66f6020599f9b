"""Compiles the writing of an element as bytes."""

import itertools
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fehu_py._core.errors import ElementError, FehuError, Path
from fehu_py._core.numbers import Array, Policy
from fehu_py.spaces.base import Space, is_partial, planned, validate
from fehu_py.spaces.compiler.code import listed
from fehu_py.spaces.compiler.walk import Compiler, UntestedArray
from fehu_py.spaces.graph import Graph, validate_links
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.stacking import batch_length, batched
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.wire.codec.layout import (
    COUNT,
    as_number,
    sent_dtype,
    size_range,
    struct_code,
    tag_code,
)

# Up to here `tobytes` costs less than handing `join` the array's own memory.
_SMALL_BYTES = 4096
# Turns each byte of a bool array into 0 or 1. One that views other memory may hold any for True.
_BOOL_BYTES = bytes(map(bool, range(256)))


@planned
def encoder(space: Space[Any], policy: Policy, header: bytes = b"", /) -> Callable[[Any], bytes]:
    """Return what checks an element, and gives `header` and then the element's bytes."""
    return _Encoder(policy, header).compile(space)


class _Piece(NamedTuple):
    """An expression that gives some bytes or, if it has a `struct` code, what to pack by that."""

    expression: str
    code: str = ""


class _Encoder(Compiler):
    """Each output is a list of pieces. Numbers that lie side by side are packed in one call."""

    name = "encode"
    writes_typed = False

    def __init__(self, policy: Policy, header: bytes) -> None:
        super().__init__(policy)
        self._header = [_Piece(self.code.constant(header, "header"), f"{len(header)}s")]

    def write_body(self, space: Space[Any]) -> None:
        self.code.add(f"return {self.evaluate(self._header + self.convert(space, 'x', ()))}")

    def read_leaf(self, space: Space[Any], x: str, path: Path) -> str:
        if isinstance(space, Sequence | Graph):  # A batch is checked as it is written.
            return self.code.let(self.call(path, partial(_encode_batches, space, self.policy), x))
        return super().read_leaf(space, x, path)

    def write_product(
        self, space: Product, outputs: list[list[_Piece]], path: Path
    ) -> list[_Piece]:
        return list(itertools.chain.from_iterable(outputs))

    def write_branch(self, space: Sum, position: int, output: list[_Piece]) -> list[_Piece]:
        return [_Piece(str(position), tag_code(space)), *output]

    def write_item(self, base: Space[Any], output: list[_Piece]) -> str:
        return (
            output[0].expression if as_number(base) else self.evaluate(output or [_Piece("0", "B")])
        )

    def write_items(self, space: Any, items: str) -> list[_Piece]:
        body = f"b''.join({items})"
        if isinstance(space, Product):
            return [_Piece(body)]
        if (number := as_number(space.base)) is not None:
            pack, code = self.code.constant(struct.pack, "pack"), struct_code(number.dtype)
            body = f"{pack}(f'<{{len({items})}}{code}', *{items})"
        return [_Piece(f"len({items})", "Q"), _Piece(body)]

    def write_leaf(self, space: Space[Any], x: str) -> list[_Piece]:
        if isinstance(space, Text):
            text = self.code.let(f"{x}.encode()", "text")
            return [_Piece(f"len({text})", "Q"), _Piece(text)]
        if not isinstance(space, Numbers):
            return [_Piece(x)]
        if space.python_type:
            return [_Piece(x, struct_code(space.dtype))]
        if space.lows.nbytes > _SMALL_BYTES or sys.byteorder != "little":
            return [_Piece(self.call((), _as_sent, x))]
        if space.dtype.kind == "b":
            return [_Piece(f"{x}.tobytes().translate({self.code.constant(_BOOL_BYTES, 'bools')})")]
        self.bytes_of[x] = self.code.let(f"{x}.tobytes()", "raw")
        return [_Piece(self.bytes_of[x])]

    def past_bounds(self, arrays: list[UntestedArray]) -> list[str]:
        moved = [array.name for array in arrays if array.name in self.bytes_of]
        return [
            *super().past_bounds(arrays),
            *(f"{self.bytes_of[x]} = {x}.tobytes()" for x in moved),
        ]

    def spell(self, output: list[_Piece]) -> str:
        spelled: list[str] = []
        for is_packed, run in itertools.groupby(output, lambda piece: bool(piece.code)):
            expressions, codes = zip(*run, strict=True)
            if is_packed:
                pack = self.code.constant(struct.Struct("<" + "".join(codes)).pack, "pack")
                expressions = (f"{pack}({', '.join(expressions)})",)
            spelled += expressions
        return spelled[0] if len(spelled) == 1 else f"b''.join({listed(spelled)})"

    def output_in(self, variable: str) -> list[_Piece]:
        return [_Piece(variable)]


def _as_sent(x: Array) -> Any:
    """Return an array whose memory holds the bytes of the wire, for `join` to read."""
    return x.astype(sent_dtype(x.dtype), "C", copy=False)


def _encode_batches(space: Sequence | Graph, policy: Any, x: Any) -> bytes:
    """Write a stacked Sequence's element or a graph. What is unusual goes by the definition."""
    if not is_partial(space):
        try:
            return _batch_bytes(space, policy, x)
        except FehuError:
            pass
    return _batch_bytes(space, policy, validate(space, x, policy))


def _batch_bytes(space: Sequence | Graph, policy: Policy, x: Any) -> bytes:
    if isinstance(space, Sequence):
        return _rows(space.base, policy, x, space.length_of(x))
    nodes, edges, links = sized_tuple(x, 3)
    node_count = batch_length(space.node_space, nodes)
    written = _rows(space.node_space, policy, nodes, node_count)
    if edges is None and links is None:
        return written + COUNT.pack(0)
    if space.edge_space is None:
        raise ElementError("the Graph has no edge_space")
    n = batch_length(space.edge_space, edges)
    links = _as_sent(validate_links(links, node_count, n, policy))
    return b"".join([written, _rows(space.edge_space, policy, edges, n), links])


def _rows(rows: Space[Any], policy: Policy, batch: Any, n: int) -> bytes:
    """Write a batch as its number of rows, and then as an element of the batched space."""
    return _batch_encoder(batched(rows, n), policy, n)(batch)


@planned
def _batch_encoder(batches: Space[Any], policy: Policy, n: int, /) -> Callable[[Any], bytes]:
    count = COUNT.pack(n) if size_range(batches).fewest else COUNT.pack(n) + bytes(n)
    return encoder(batches, policy, count)
