"""Named spaces of every kind for parametrized tests, and a strict comparison of elements.

`SPACES` maps a name to a space, and `every_space` runs a test once for each, as `space`.
The spaces are shared: pass `rng=` to sample one, and never seed it.
"""

import dataclasses
import datetime
import decimal
import enum
import uuid
from typing import NamedTuple, TypedDict

import attrs
import msgspec
import numpy as np
import pydantic
import pytest

import fehu_py as fh


class Move(enum.Enum):
    LEFT = "l"
    RIGHT = "r"
    JUMP = "j"


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Reading(TypedDict):
    pos: np.ndarray
    lives: int


@attrs.frozen
class Arm:
    joints: np.ndarray
    grip: int


@dataclasses.dataclass
class Order:
    move: Move
    note: str


class Cell(NamedTuple):
    row: int
    column: int


@dataclasses.dataclass(frozen=True)
class Robot:
    cell: Cell
    arm: Arm
    gear: Gear


@dataclasses.dataclass(frozen=True)
class Patch:
    due: datetime.date | msgspec.UnsetType = msgspec.UNSET
    limit: int | msgspec.UnsetType | None = msgspec.UNSET


class Switch(fh.Derived):
    """A user's space that covers its whole base."""

    def __init__(self):
        super().__init__(fh.Discrete(2))

    def _to_base(self, x):
        return ["off", "on"].index(x)

    def _from_base(self, b):
        return ["off", "on"][b]


class Phasor(fh.Derived):
    """Complex numbers, on a Box."""

    def __init__(self):
        super().__init__(fh.Box(-1, 1, (2,), np.float64))

    def _to_base(self, x):
        if not isinstance(x, complex):
            raise TypeError("not a complex number")
        return np.array([x.real, x.imag])

    def _from_base(self, b):
        return complex(*b)


class Even(fh.Derived):
    """A user's space that accepts only part of its base."""

    def __init__(self):
        super().__init__(fh.Discrete(10))

    def _to_base(self, x):
        if x % 2:
            raise ValueError("odd")
        return x

    def _from_base(self, b):
        return b

    def _sample(self, rng):
        return 2 * int(rng.integers(5))


READING = fh.record(Reading(pos=fh.field(fh.Box(-1, 1, (2,))), lives=fh.field(fh.Discrete(4))))
ARM = fh.record(Arm(joints=fh.field(fh.Box(-3, 3, (3,))), grip=fh.field(fh.Discrete(2))))
ORDER = fh.record(Order(move=fh.field(fh.Choice(Move)), note=fh.field(fh.Text(5))))
CELL = fh.record(Cell(row=fh.field(fh.Discrete(3)), column=fh.field(fh.Discrete(4, start=1))))
ROBOT = fh.record(Robot, cell=CELL, arm=ARM, gear=fh.Choice(Gear))
PATCH = fh.record(
    Patch,
    due=fh.Omittable(fh.Formatted(datetime.date), absent=msgspec.UNSET),
    limit=fh.Omittable(fh.Optional(fh.Int(0, 9)), absent=msgspec.UNSET),
)
GAPS = fh.Dict(
    id=fh.Int(0, 9), at=fh.Omittable(fh.Box(0, 1, (2,))), limit=fh.Omittable(fh.Optional(fh.Bool()))
)

BUILTIN_SPACES = {
    "discrete": fh.Discrete(5),
    "discrete_negative_int8": fh.Discrete(4, start=-2, dtype=np.int8),
    "discrete_labelled": fh.Discrete(2, labels=["no", "yes"]),
    "box": fh.Box(-1, 1, (4,)),
    "box_varied": fh.Box([-1.2, -0.07], [0.6, 0.07]),
    "box_open": fh.Box([-np.inf, 0, -np.inf], [np.inf, np.inf, 2], dtype=np.float64),
    "box_float16": fh.Box(0, 1, (2, 3), np.float16),
    "box_scalar": fh.Box(0, 10, ()),
    "box_empty": fh.Box(0, 1, (0, 2)),
    "box_image": fh.Box(0, 255, (6, 8, 3), np.uint8),
    "box_int64": fh.Box(-np.inf, np.inf, (2,), np.int64),
    "box_uint64": fh.Box(0, 2**64 - 1, (2,), np.uint64),
    "box_bool": fh.Box(0, 1, (3,), np.bool_),
    "multi_binary": fh.MultiBinary(5),
    "multi_binary_grid": fh.MultiBinary([2, 3]),
    "multi_discrete": fh.MultiDiscrete([3, 2, 4]),
    "multi_discrete_grid": fh.MultiDiscrete([[2, 3], [4, 2]], start=-1, dtype=np.int16),
    "text": fh.Text(6),
    "text_unicode": fh.Text(4, min_length=1, charset="a\0é\U0001f600"),
    "tuple": fh.Tuple(fh.Discrete(3), fh.Box(0, 1, (2,)), fh.Text(3)),
    "tuple_empty": fh.Tuple(),
    "dict": fh.Dict({"pos": fh.Box(-1, 1, (2,)), "lives": fh.Discrete(4)}),
    "dict_unsorted": fh.Dict(z=fh.MultiBinary(2), a=fh.Discrete(2)),
    "dict_empty": fh.Dict(),
    "dict_nested": fh.Dict(
        goal=fh.Dict(pos=fh.Box(-1, 1, (2,)), name=fh.Text(4)),
        seen=fh.Tuple(fh.MultiDiscrete([2, 3]), fh.Dict()),
    ),
    "sequence": fh.Sequence(fh.Discrete(3)),
    "sequence_bounded": fh.Sequence(fh.Box(0, 1, (2,)), min_length=1, max_length=3),
    "sequence_stacked": fh.Sequence(fh.Box(0, 1, (2,)), stack=True),
    "sequence_stacked_dict": fh.Sequence(
        fh.Dict(kind=fh.Discrete(3), name=fh.Text(2)), max_length=3, stack=True
    ),
    "one_of": fh.OneOf(fh.Discrete(3), fh.Box(-1, 1, (2,))),
    "one_of_composites": fh.OneOf(
        fh.Dict(a=fh.Discrete(2)), fh.Tuple(fh.Text(2), fh.MultiBinary(2)), fh.Tuple()
    ),
    "graph": fh.Graph(fh.Box(0, 1, (3,)), fh.Discrete(2)),
    "graph_without_edges": fh.Graph(fh.Discrete(4)),
    "graph_of_dicts": fh.Graph(fh.Dict(at=fh.Box(0, 1, (2,)), tag=fh.Text(2)), fh.MultiBinary(2)),
    "float": fh.Float(-1, 1),
    "float32_open": fh.Float(0, dtype=np.float32),
    "int": fh.Int(-2, 5),
    "int_unbounded": fh.Int(),
    "bool": fh.Bool(),
    "text_any_characters": fh.Text(5, charset=None),
    "text_any_length": fh.Text(None, charset=None),
    "optional": fh.Optional(fh.Box(0, 1, (2,))),
    "one_of_labelled": fh.OneOf(fh.Int(0, 3), fh.Tuple(), labels=["go", "wait"]),
    "dict_of_scalars": fh.Dict(x=fh.Float(0, 1), on=fh.Bool(), n=fh.Optional(fh.Int(0, 9))),
    "sequence_stacked_scalars": fh.Sequence(
        fh.Tuple(fh.Float(0, 1), fh.Bool()), max_length=3, stack=True
    ),
    "json": fh.Json(),
    "map": fh.Map(fh.Text(3), fh.Box(0, 1, (2,))),
    "map_of_integers": fh.Map(fh.Int(-2, 2), fh.Json(), min_length=2, max_length=4),
    "map_of_maps": fh.Map(fh.Discrete(3, start=1), fh.Map(fh.Int(), GAPS), max_length=9),
    "map_of_nothing": fh.Map(fh.Discrete(2, labels=["no", "yes"]), fh.Tuple(), min_length=2),
    "omittable": fh.Omittable(fh.Json()),
    "dict_with_gaps": GAPS,
    "sequence_stacked_gaps": fh.Sequence(GAPS, max_length=3, stack=True),
    "text_formats": fh.Tuple(
        fh.Text(None, charset=None, format=name) for name in ("date", "duration", "decimal", "uri")
    ),
}

TYPED_SPACES = {
    "record_typed_dict": READING,
    "record_attrs": ARM,
    "record_dataclass": ORDER,
    "record_named_tuple": CELL,
    "record_nested": ROBOT,
    "choice_enum": fh.Choice(Move),
    "choice_int_enum": fh.Choice(Gear),
    "choice_numbers": fh.Choice([1, 2, 4]),
    "choice_tuples": fh.Choice([(0, 1), (1, 0), (-1, 0)]),
    "choice_labelled": fh.Choice([None, "x"], labels=["nothing", "something"]),
    "derived": Switch(),
    "derived_on_box": Phasor(),
    "derived_partial": Even(),
    "tuple_of_typed": fh.Tuple(CELL, fh.Choice(Move), Switch()),
    "dict_of_typed": fh.Dict(arm=ARM, even=Even()),
    "sequence_of_records": fh.Sequence(ORDER, max_length=3),
    "sequence_stacked_records": fh.Sequence(ROBOT, max_length=3, stack=True),
    "sequence_stacked_partial": fh.Sequence(Even(), max_length=3, stack=True),
    "one_of_typed": fh.OneOf(fh.Choice(Move), CELL, Phasor()),
    "graph_of_typed": fh.Graph(CELL, fh.Choice(Move)),
    "graph_of_partial": fh.Graph(Even(), Even()),
    "union": fh.Union(CELL, ORDER, fh.Float(0, 1), fh.Choice(Move)),
    "optional_union": fh.Optional(fh.Union(fh.Int(0, 3), fh.Text(2))),
    "optional_record": fh.Optional(ARM),
    "list": fh.Sequence(fh.Choice(Move), max_length=3, as_list=True),
    "date": fh.Formatted(datetime.date),
    "times": fh.Tuple(map(fh.Formatted, [datetime.datetime, datetime.time, datetime.timedelta])),
    "union_of_formats": fh.Union(fh.Formatted(uuid.UUID), fh.Formatted(decimal.Decimal), fh.Text()),
    "urls": fh.Tuple(fh.Formatted(pydantic.HttpUrl), fh.Formatted(pydantic.WebsocketUrl)),
    "map_of_typed": fh.Map(fh.Choice(Gear), ORDER),
    "map_by_date": fh.Map(fh.Formatted(datetime.date), fh.Map(Even(), PATCH), max_length=2),
    "record_with_gaps": PATCH,
    "dict_of_typed_gaps": fh.Dict(cell=fh.Omittable(CELL), move=fh.Omittable(fh.Choice(Move))),
    "graph_of_gaps": fh.Graph(PATCH, fh.Map(fh.Choice(Move), fh.Json())),
}

SPACES = BUILTIN_SPACES | TYPED_SPACES

every_space = pytest.mark.parametrize("space", SPACES.values(), ids=list(SPACES))


def same_element(a, b):
    """Say whether two elements or batches agree in every type, dtype, shape, key order and bit."""
    if type(a) is not type(b):
        return False
    if isinstance(a, np.ndarray | np.generic):
        return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
    if isinstance(a, dict):
        return list(a) == list(b) and all(map(same_element, a.values(), b.values()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same_element, a, b))
    if attrs.has(type(a)):
        return same_element(attrs.astuple(a, recurse=False), attrs.astuple(b, recurse=False))
    if dataclasses.is_dataclass(a):
        return same_element(vars(a), vars(b))
    return a == b
