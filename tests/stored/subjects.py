"""What the stored files hold, spelled so that release 0.1.0 and today's code both build it.

The stored pickles name this module and its classes, so neither may be renamed.
"""

import dataclasses
import enum
from typing import NamedTuple, TypedDict

import attrs
import numpy as np

import fehu_py as fh
from fehu_py import value


class Item(enum.Enum):
    BOX = "b"
    PALLET = "p"
    CRATE = "c"


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Reading(TypedDict):
    pos: np.ndarray
    lives: int


@attrs.frozen
class Arm:
    joints: np.ndarray
    _grip: int  # The constructor takes it as `grip`.


@attrs.frozen
class Even:
    n: int = attrs.field()

    @n.validator
    def _check(self, _, n):
        if n % 2:
            raise ValueError("odd")


@dataclasses.dataclass
class Order:
    item: Item
    note: str


@dataclasses.dataclass
class Interval:
    low: int
    high: int

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("empty")


class Cell(NamedTuple):
    row: int
    column: int


@dataclasses.dataclass(frozen=True)
class Drop:
    pass


@dataclasses.dataclass(frozen=True)
class Wait:
    pass


class Words(fh.Derived):
    """Has attributes of its own."""

    def __init__(self, words, language):
        super().__init__(fh.Discrete(len(words)))
        self.words, self._language = words, language

    def _to_base(self, x):
        return self.words.index(x)

    def _from_base(self, b):
        return self.words[b]


class Multiples(fh.Derived):
    """Accepts only part of its base, and keeps its attribute in a slot."""

    __slots__ = ("factor",)

    def __init__(self, factor):
        super().__init__(fh.Discrete(4 * factor))
        self.factor = factor

    def _to_base(self, x):
        if x % self.factor:
            raise ValueError("no multiple")
        return x

    def _from_base(self, b):
        return b

    def _sample(self, rng):
        return self.factor * int(rng.integers(4))


class Lidar(fh.Box):
    """Takes other arguments than its base class."""

    def __init__(self, beams, unit):
        super().__init__(0, 10, (beams,))
        self.unit = unit


OWN_ATTRIBUTES = ["words", "_language", "factor", "unit", "multi_discrete", "options", "note"]


def spaces():
    """Return new spaces of every kind, by name."""
    point, pad = fh.Box(-1, 1, (2,)), fh.MultiDiscrete.from_ranges([[0, 4], [0, 1], [0, 1]])
    cell = fh.record(Cell, row=fh.Discrete(3), column=fh.Discrete(4, start=1))
    order = fh.record(Order, item=fh.Choice(Item), note=fh.Text(5))
    annotated, seeded_part = fh.Discrete(3), fh.Discrete(9)
    annotated.note = "set from outside"
    seeded_part.seed(11)
    return {
        "discrete": fh.Discrete(4, start=-2, dtype=np.int8),
        "discrete_labelled": fh.Discrete(3, start=1, labels=["no", "yes", "maybe"]),
        "discrete_with_attribute": annotated,
        "box": fh.Box([-1.2, -np.inf, 0], [0.6, np.inf, np.inf]),
        "box_image": fh.Box(0, np.broadcast_to([255, 100, 7], (3, 2, 3)), dtype=np.uint8),
        "box_bool": fh.Box(0, 1, (3,), bool),
        "box_subclass": Lidar(3, "m"),
        "multi_binary": fh.MultiBinary([2, 3]),
        "multi_discrete": fh.MultiDiscrete([[2, 3], [4, 2]], start=-1, dtype=np.int16),
        "text": fh.Text(4, min_length=1, charset="ba\0é\U0001f600"),
        "tuple": fh.Tuple(seeded_part, fh.Box(0, 1, (2,)), fh.Tuple()),
        "dict": fh.Dict(z=fh.MultiBinary(2), a=fh.Dict({"pos": point, "lives": fh.Discrete(4)})),
        "sequence": fh.Sequence(order, min_length=1, max_length=3),
        "sequence_stacked": fh.Sequence(order, min_length=1, max_length=3, stack=True),
        "sequence_stacked_numbers": fh.Sequence(
            fh.Choice([1, 2, 4]), min_length=2, max_length=4, stack=True
        ),
        "one_of": fh.OneOf(fh.Choice(Item), cell, point),
        "graph": fh.Graph(cell, fh.Choice(Item)),
        "graph_without_edges": fh.Graph(point),
        "record_typed_dict": fh.record(Reading, pos=point, lives=fh.Discrete(4)),
        "record_attrs": fh.record(Arm, joints=point, _grip=fh.Discrete(2)),
        "record_attrs_validated": fh.record(Even, n=fh.Discrete(10)),
        "record_dataclass": fh.record(Order, item=fh.Choice(Item), note=fh.Text(5)),
        "record_post_init": fh.record(Interval, low=fh.Discrete(5), high=fh.Discrete(5)),
        "record_named_tuple": fh.record(Cell(fh.field(fh.Discrete(3)), fh.field(fh.Discrete(4)))),
        "choice_enum": fh.Choice(Item),
        "choice_some_members": fh.Choice([Item.CRATE, Item.BOX]),
        "choice_int_enum": fh.Choice(Gear),
        "choice_numbers": fh.Choice([1, 2, 4]),
        "choice_bools": fh.Choice([True, False]),
        "choice_tuples": fh.Choice([(0, 1), (1, 0), (-1, 0)]),
        "choice_lists": fh.Choice([[0, 1], [2], None], labels=["pair", "one", "nothing"]),
        "derived": Words(["un", "deux", "trois"], "fr"),
        "derived_partial": Multiples(3),
        "discrete_adapter": fh.DiscreteToMultiDiscrete(pad, [2, 0]),
        "discrete_adapter_table": fh.DiscreteToMultiDiscrete(pad, {0: [0, 0, 0], 1: [2, 1, 0]}),
        "box_adapter": fh.BoxToMultiDiscrete(pad, [2, 0]),
        "batch_of_enums": fh.batch_space(fh.Choice(Item), 3),
    }


def twin_records(**labels):
    """Return a OneOf of two records with equal specs, which today needs labels."""
    return fh.OneOf(fh.record(Drop()), fh.record(Wait()), **labels)


def objects():
    """Return all else that people pickle, by name."""
    found = {f"spec_{name}": space.spec for name, space in spaces().items()}
    data = {"n": None, "b": True, "i": 2**70, "f": -0.5, "s": "é", "list": [1, [2.0]]}
    arrays = {"ints": np.int8([[1, 2]]), "floats": np.float16([0.5]), "bools": np.array([True])}
    return found | {
        "value": value.of(data | arrays),
        "ok": fh.Ok({"a": (1, "x")}),
        "err": fh.Err(("goal", 1), "5.0 is above the upper bound 1.0"),
        "difference": fh.Difference(("move",), "wider", "n changed from 4 to 5"),
        "env_specs": fh.wire.EnvSpecs(fh.BoxSpec(0, 1, (2,)), fh.DiscreteSpec(3)),
        "graph_instance": fh.GraphInstance(
            np.float32([[1], [2]]), np.int64([0]), np.int32([[0, 1]])
        ),
    }


def errors():
    """Return one error of each class, by name."""
    classes = [
        *(fh.FehuError, fh.ArgumentError, fh.ArgumentTypeError, fh.ElementError, fh.StateError),
        *(fh.EmptyMaskError, fh.MissingExtraError, fh.ObservationError, fh.UnsupportedSpaceError),
    ]
    found = [cls("the reason", ("goal", 1)) for cls in classes]
    found.append(fh.vector.EnvError("it raised", 3, "Traceback"))
    found += [
        cls("it died", 1, -9) for cls in (fh.vector.WorkerError, fh.vector.WorkerTimeoutError)
    ]
    try:
        fh.Box(0, 1).pack([2.0])
    except fh.ElementError as raised:
        found.append(raised)
    return {f"{index}_{type(error).__name__}": error for index, error in enumerate(found)}
