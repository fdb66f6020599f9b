"""Compiles the writing of an element as bytes."""

import itertools
import struct
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from fehu_py._core.errors import ElementError, FehuError, Path
from fehu_py._core.numbers import Array, Policy, struct_code
from fehu_py.spaces.base import Space, is_partial, planned, validate
from fehu_py.spaces.compiler.code import listed
from fehu_py.spaces.compiler.walk import Compiler, UntestedArray
from fehu_py.spaces.graph import Graph, GraphInstance, validate_links
from fehu_py.spaces.json import Json
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product, sized_tuple
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.stacking import batched, batching_of
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.wire.codec.layout import (
    COUNT,
    as_number,
    sent_dtype,
    size_range,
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
            return self.code.let(self.call(path, _batches_writer(space, self.policy), x))
        return super().read_leaf(space, x, path)

    def write_product(
        self, space: Product, outputs: list[list[_Piece]], path: Path
    ) -> list[_Piece]:
        return list(itertools.chain.from_iterable(outputs))

    def write_branch(self, space: Sum, position: int, output: list[_Piece]) -> list[_Piece]:
        return [_Piece(str(position), tag_code(space)), *output]

    def write_item(self, base: Space[Any], output: list[_Piece]) -> str:
        pieces = output if size_range(base).fewest else [_Piece("0", "B")]
        return pieces[0].expression if as_number(base) else self.evaluate(pieces)

    def write_items(self, space: Any, items: str) -> list[_Piece]:
        body = f"b''.join({items})"
        if isinstance(space, Product):
            return [_Piece(body)]
        if (number := as_number(space.base)) is not None:
            pack, code = self.code.constant(struct.pack, "pack"), struct_code(number.dtype)
            body = f"{pack}(f'<{{len({items})}}{code}', *{items})"
        return [_Piece(f"len({items})", "Q"), _Piece(body)]

    def write_entries(self, entries: str) -> list[_Piece]:
        body = f"b''.join(map(b''.join, {entries}.items()))"
        return [_Piece(f"len({entries})", "Q"), _Piece(body)]

    def write_leaf(self, space: Space[Any], x: str) -> list[_Piece]:
        if isinstance(space, Text | Json):
            encode = str.encode if isinstance(space, Text) else msgspec.json.encode
            text = self.code.let(self.call((), encode, x), "text")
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


def _batches_writer(space: Sequence | Graph, policy: Any) -> Callable[[Any], bytes]:
    """Return what writes a stacked Sequence's element or a graph."""
    write = (
        _graph_writer(space, policy) if isinstance(space, Graph) else _stack_writer(space, policy)
    )
    if is_partial(space):  # A row may stand for no member.
        return lambda x: write(validate(space, x, policy))

    def write_or_explain(x: Any) -> bytes:
        try:
            return write(x)
        except FehuError:
            return write(validate(space, x, policy))

    return write_or_explain


def _stack_writer(space: Sequence, policy: Policy) -> Callable[[Any], bytes]:
    encoder_of = _batch_encoders(space.base, policy)
    return lambda x: encoder_of(space.length_of(x))(x)


def _graph_writer(space: Graph, policy: Policy) -> Callable[[Any], bytes]:
    sides = [rows for rows in (space.node_space, space.edge_space) if rows is not None]
    lengths = [batching_of(rows).length for rows in sides]
    encoders = [_batch_encoders(rows, policy) for rows in sides]

    def write(x: Any) -> bytes:
        nodes, edges, links = x if type(x) is GraphInstance else sized_tuple(x, 3)
        written = encoders[0](node_count := lengths[0](nodes))(nodes)
        if edges is None and links is None:
            return written + COUNT.pack(0)
        if space.edge_space is None:
            raise ElementError("the Graph has no edge_space")
        links = validate_links(links, node_count, n := lengths[1](edges), policy)
        return b"".join([written, encoders[1](n)(edges), _as_sent(links)])

    return write


def _batch_encoders(rows: Space[Any], policy: Policy) -> Callable[[int], Callable[[Any], bytes]]:
    """Return what gives the encoder of `n` rows: it writes `n`, and then the batch."""
    is_empty = not size_range(rows).fewest
    return lru_cache(1)(
        lambda n: encoder(batched(rows, n), policy, COUNT.pack(n) + bytes(n * is_empty))
    )
