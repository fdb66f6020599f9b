"""The fast path for small elements of a fixed size: known offsets, and one check for all leaves.

It writes the same bytes as the general layout, which it hands anything that it cannot vouch for.
"""

import struct
from typing import Any

import numpy as np

from fehu_py._core.errors import FehuError
from fehu_py._core.numbers import MEMBER
from fehu_py.spaces.base import Space
from fehu_py.structure import Admit, Numbers, OutOfBounds, Product, admitter_under, passing, view_of
from fehu_py.wire.codec.leaf_layouts import Buffer, Build, Gather, Layout, struct_code
from fehu_py.wire.codec.packed_bounds import Lane, is_worth_packing, lanes_of, packed_bounds_test

_ndarray = np.ndarray


def packed_layout(space: Space[Any], setting: OutOfBounds, general: Layout) -> Layout:
    """Return a faster form of a space's layout, if there is one."""
    size = general.fewest
    if not is_worth_packing(size, general.number_leaves):
        return general
    plan = _Plan(setting)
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
            try:
                return build(own), at + size
            except FehuError:  # A user's class refused it, and the general layout says where.
                pass
        return general.read(data, at)

    return general._replace(write=write, read=read, packed=(gather, is_member, build))


class _Plan:
    """Gives each leaf its offset, and collects the bounds of its numbers."""

    def __init__(self, setting: OutOfBounds) -> None:
        self.lanes: list[Lane] = []
        self._size = 0
        self._setting: OutOfBounds = setting

    def add(self, space: Space[Any]) -> tuple[Gather, Build]:
        """Lay out the next part, which holds nothing but products and numbers."""
        view, offset = view_of(space), self._size
        if isinstance(view, Product):
            gather, build = _product(view, [self.add(part) for part in view.parts])
            gather, build = _record_of_numbers(view, offset, gather) or (gather, build)
        else:
            bounds = view_of(passing(view.space, self._setting))
            assert isinstance(view, Numbers) and isinstance(bounds, Numbers)
            self.lanes += lanes_of(bounds.low, bounds.high)
            self._size += bounds.low.nbytes
            make = _array if view.python_type is None else _number
            gather, build = make(view, admitter_under(view.space, self._setting), offset)
        if view.conversion is None:
            return gather, build
        down, up = view.conversion
        return lambda x: gather(down(x)), lambda data: up(build(data))


def _product(view: Product, parts: list[tuple[Gather, Build]]) -> tuple[Gather, Build]:
    gathers, builds = [gather for gather, _ in parts], [build for _, build in parts]
    split, join = view.split, view.restore

    def gather(x: Any) -> bytes:
        pieces = []
        for gather_part, item in zip(gathers, split(x)):  # noqa: B905  # `split` checks the length.
            pieces.append(gather_part(item))
        return b"".join(pieces)

    def build(data: bytearray) -> Any:
        items = []
        for build_part in builds:  # A comprehension costs a call of its own before Python 3.12.
            items.append(build_part(data))
        return join(items)

    return gather, build


def _record_of_numbers(view: Product, offset: int, by_part: Gather) -> tuple[Gather, Build] | None:
    """If every part is one Python number, convert them all in one call: twice as fast."""
    numbers = [
        part
        for part in map(view_of, view.parts)
        if isinstance(part, Numbers) and part.python_type and not part.conversion
    ]
    if len(numbers) < len(view.parts):
        return None
    types = [part.python_type for part in numbers]
    form = struct.Struct("<" + "".join(struct_code(part.dtype) for part in numbers))
    split, join, pack, unpack_from = view.split, view.restore, form.pack, form.unpack_from

    def gather(x: Any) -> bytes:
        parts = split(x)
        if [*map(type, parts)] == types:
            try:
                return pack(*parts)
            except (struct.error, OverflowError):  # It does not fit its dtype.
                pass
        return by_part(x)

    return gather, lambda data: join(unpack_from(data, offset))


def _number(view: Numbers, admit: Admit, offset: int) -> tuple[Gather, Build]:
    form = struct.Struct("<" + struct_code(view.dtype))
    pack, unpack_from = form.pack, form.unpack_from
    return lambda x: pack(admit(x, MEMBER)), lambda data: unpack_from(data, offset)[0]


def _array(view: Numbers, admit: Admit, offset: int) -> tuple[Gather, Build]:
    dtype, shape = view.dtype, view.shape

    def gather(x: Any) -> bytes:
        if type(x) is not _ndarray or x.dtype is not dtype or x.shape != shape:
            x = admit(x, MEMBER)
        packed: bytes = x.tobytes()
        return packed

    if offset % dtype.itemsize:  # NumPy's fast loops, and other libraries, want aligned items.
        return gather, lambda data: _ndarray(shape, dtype, data, offset).copy()
    return gather, lambda data: _ndarray(shape, dtype, data, offset)
