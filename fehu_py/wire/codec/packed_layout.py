"""The fast path for small elements of a fixed size: known offsets, and one check for all leaves.

It writes the same bytes as the general layout, which it hands anything that it cannot vouch for.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fehu_py._core.numbers import MEMBER, DType, Shape
from fehu_py.spaces.base import Space
from fehu_py.spec import DictSpec, DiscreteSpec, TupleSpec
from fehu_py.spec.leaves import bounds_of
from fehu_py.wire.codec.leaf_layouts import Buffer, Layout, integer_form
from fehu_py.wire.codec.packed_bounds import Lane, lanes_of, packed_bounds_test

Gather = Callable[[Any], bytes]
Build = Callable[[bytearray], Any]

# Past this average, a leaf's own check costs less than its share of the packed one.
_MOST_BYTES_A_LEAF = 160

_ndarray = np.ndarray


def packed_layout(space: Space[Any], general: Layout) -> Layout:
    """Return a faster form of the layout of a built-in space, if there is one."""
    size = general.fewest
    if sys.byteorder != "little" or not 0 < size <= _MOST_BYTES_A_LEAF * general.number_leaves:
        return general
    plan = _Plan()
    gather, build = plan.add(space)
    is_member = packed_bounds_test(plan.lanes)

    def write(x: Any, pieces: list[Any]) -> None:
        if is_member(packed := gather(x)):
            pieces.append(packed)
        else:
            general.write(x, pieces)

    def read(data: Buffer, at: int) -> tuple[Any, int]:
        own = bytearray(data[at : at + size])
        if len(own) == size and is_member(own):
            return build(own), at + size
        return general.read(data, at)

    return general._replace(write=write, read=read)


class _Plan:
    """Gives each leaf its offset, and collects the bounds of its numbers."""

    def __init__(self) -> None:
        self.lanes: list[Lane] = []
        self._size = 0

    def add(self, space: Any) -> tuple[Gather, Build]:
        spec, offset = space.spec, self._size
        if isinstance(spec, TupleSpec | DictSpec):
            return _product(space, [self.add(child) for child in space._subspaces])
        if isinstance(spec, DiscreteSpec):
            calls = _integer(space, spec.dtype, offset)
        else:
            calls = _array(space, spec.dtype, spec.shape, offset)
        low, high = bounds_of(spec)
        self.lanes += lanes_of(low, high)
        self._size += low.nbytes
        return calls


def _product(space: Any, parts: list[tuple[Gather, Build]]) -> tuple[Gather, Build]:
    gathers, builds = [gather for gather, _ in parts], [build for _, build in parts]
    split, join = space._split, space._join

    def gather(x: Any) -> bytes:
        return b"".join(map(operator.call, gathers, split(x)))

    def build(data: bytearray) -> Any:
        items = []
        for build_part in builds:  # A comprehension costs a call of its own before Python 3.12.
            items.append(build_part(data))
        return join(items)

    return gather, build


def _integer(space: Space[int], dtype: DType, offset: int) -> tuple[Gather, Build]:
    form = integer_form(dtype)
    admit, pack, unpack_from = space._admit, form.pack, form.unpack_from
    return lambda x: pack(admit(x, MEMBER)), lambda data: unpack_from(data, offset)[0]


def _array(space: Space[Any], dtype: DType, shape: Shape, offset: int) -> tuple[Gather, Build]:
    def gather(x: Any) -> bytes:
        if type(x) is not _ndarray or x.dtype is not dtype or x.shape != shape:
            x = space._admit(x, MEMBER)
        packed: bytes = x.tobytes()
        return packed

    if offset % dtype.itemsize:  # NumPy's fast loops, and other libraries, want aligned items.
        return gather, lambda data: _ndarray(shape, dtype, data, offset).copy()
    return gather, lambda data: _ndarray(shape, dtype, data, offset)
