"""What type checkers infer from `space_of`, and from Python's own kinds."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_type

import fehu_py as fh


@dataclass
class Move:
    dx: Annotated[float, fh.Float(-1, 1)]


@dataclass
class Say:
    text: str


assert_type(fh.space_of(Move | Say).sample(), Move | Say)
assert_type(fh.space_of(Move).sample(), Move)
assert_type(fh.space_of(list[Move] | None).sample(), list[Move] | None)
assert_type(fh.space_of(Literal["up", "down"]).sample(), Literal["up", "down"])

assert_type(fh.Float(0, 1).sample(), float)
assert_type(fh.Int(0, 9).sample(), int)
assert_type(fh.Bool().sample(), bool)
assert_type(fh.Optional(fh.Text()).sample(), str | None)
assert_type(fh.Union(fh.space_of(Move), fh.Text()).sample(), Move | str)
assert_type(fh.Sequence(fh.Bool(), as_list=True).sample(), list[bool])
assert_type(fh.record(Move, dx=fh.Float())["dx"], fh.Space[Any])
