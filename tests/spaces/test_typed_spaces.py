"""Records, `Choice` and users' own spaces."""

import copy
import dataclasses
import enum
import functools
import pickle
from typing import NotRequired, TypedDict

import attrs
import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value
from tests.sample_spaces import ARM, CELL, READING, Arm, Cell, Even, Gear, Move, Phasor, Switch
from tests.spaces.test_laws import assert_member

TWO = fh.Discrete(2)


@dataclasses.dataclass(frozen=True)
class Span:
    first: int
    last: int

    def __post_init__(self):
        if self.first >= self.last:
            raise ValueError("empty")


@attrs.frozen(kw_only=True)
class Probe:
    _depth: int = attrs.field(validator=attrs.validators.gt(0))
    at: np.ndarray = attrs.field(converter=np.asarray)
    note: str = attrs.field(init=False, default="")


SPAN = fh.record(Span, first=fh.Discrete(3), last=fh.Discrete(3))
PROBE = fh.record(Probe, _depth=fh.Discrete(4), at=fh.Box(0, 1, (2,)))


def test_a_record_has_the_spec_and_the_values_of_its_sorted_dict():
    plain = fh.Dict({"row": fh.Discrete(3), "column": fh.Discrete(4, start=1)})
    assert CELL.spec == plain.spec
    assert CELL.pack(Cell(2, 1)) == plain.pack({"row": 2, "column": 1})
    assert repr(CELL) == "record(Cell, column=Discrete(4, start=1), row=Discrete(3))"
    assert fh.Dict(lives=fh.Discrete(4), pos=fh.Box(-1, 1, (2,))) == READING


def test_only_instances_are_members_and_check_converts_their_fields():
    assert (2, 1) not in CELL
    assert {"row": 2, "column": 1} not in CELL
    arm = ARM.check(Arm([0, 0, 1], np.int8(1))).unwrap()
    assert (type(arm), arm.joints.dtype, type(arm.grip)) == (Arm, np.float32, int)
    assert ARM.check(arm).unwrap() is arm
    assert ARM.check(Arm([0, 0, 9], 1)).path == ("joints", 2)


def test_templates_nest():
    space = fh.record({"cell": Cell(fh.field(TWO), fh.field(TWO)), "more": {"a": fh.field(TWO)}})
    assert space.element_at(0) == {"cell": Cell(0, 0), "more": {"a": 0}}
    assert "placeholder" in repr(fh.field(TWO))


def test_a_typed_dict_class_may_leave_out_its_optional_keys():
    class Loose(TypedDict):
        a: int
        b: NotRequired[int]

    assert fh.record(Loose, a=TWO) == fh.Dict(a=TWO)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s: s,
        lambda s: fh.Sequence(s, min_length=8),
        lambda s: fh.Sequence(s, min_length=8, stack=True),
        lambda s: fh.Graph(s, s),
    ],
)
@pytest.mark.parametrize("record", [SPAN, PROBE], ids=repr)
def test_what_a_classs_validators_refuse_is_never_drawn_nor_an_edge(record, wrap):
    space, rng = pickle.loads(pickle.dumps(wrap(record))), np.random.default_rng(0)
    for _ in range(10):
        assert_member(space, space.sample(rng=rng))
    for edge in space.boundary_values(thorough=True):
        assert space.unpack(edge).unwrap() in space


def test_validators_have_a_say_in_unpack_and_under_masks():
    assert "empty" in SPAN.unpack(value.of({"first": 1, "last": 1})).reason
    assert SPAN.sample({"first": [0, 1, 1], "last": None}) == Span(1, 2)
    with pytest.raises(fh.EmptyMaskError, match="empty"):
        SPAN.sample({"first": [0, 0, 1], "last": None})


def test_a_converter_cannot_turn_a_member_into_a_non_member():
    @attrs.frozen
    class Shifted:
        n: int = attrs.field(converter=lambda n: 5 if n else 0)

    space = fh.record(Shifted, n=TWO)
    assert {space.sample().n for _ in range(30)} == {0}
    assert space.unpack(value.of({"n": 1})).path == ("n",)


def test_a_class_may_bring_a_field_into_a_form_that_it_then_keeps():
    @attrs.frozen
    class Heading:
        unit: np.ndarray = attrs.field(converter=lambda v: v / np.linalg.norm(v))
        speed: int = attrs.field(converter=lambda speed: min(speed, 2))

    space = fh.record(Heading, unit=fh.Box(-1, 1, (4,)), speed=fh.Discrete(9))
    space.seed(0)
    for _ in range(300):
        x = space.sample()
        copy = space.unpack(space.pack(x)).unwrap()
        assert copy.speed == x.speed <= 2
        np.testing.assert_allclose(copy.unit, x.unit, rtol=1e-6)


class FromOne(enum.IntEnum):
    LEFT = 1
    RIGHT = 2
    STAY = 3


class FromZero(enum.IntEnum):
    LEFT = 0
    RIGHT = 1
    STAY = 2


@pytest.mark.parametrize("labels", [None, "abc"])
def test_an_option_in_place_of_one_index_is_never_misread(labels):
    def read(space, x):
        return space.options[space.base.check(x).unwrap()]

    labels = labels and list(labels)
    with pytest.raises(fh.ElementError, match="expected an index, got the option 'LEFT'"):
        read(fh.Choice(FromOne, labels=labels), FromOne.LEFT)
    with pytest.raises(fh.ElementError, match="expected an index"):
        read(fh.Choice(list(reversed(FromZero))), FromZero.LEFT)
    assert read(fh.Choice(FromZero, labels=labels), FromZero.RIGHT) is FromZero.RIGHT
    with pytest.raises(fh.ElementError, match="expected an index"):
        read(fh.Choice([FromZero.RIGHT, FromZero.STAY], labels=["r", "s"]), FromZero.RIGHT)
    assert FromOne.LEFT in fh.Discrete(3, labels=labels)


def unit(v):
    return v / (np.linalg.norm(v) + 1e-6)


@pytest.mark.parametrize(
    ("space", "converter"),
    [
        (fh.Box(-1, 1), unit),
        (fh.Box(-1, 1, (3,), np.float64), unit),
        (fh.Box(-1, 1, (3,), np.float16), lambda v: v / np.linalg.norm(v)),
        (fh.Box(-2, 2, (8,)), lambda v: v - v.mean()),
        (fh.Sequence(fh.Box(-1, 1, (3,)), max_length=3), lambda vs: tuple(map(unit, vs))),
    ],
)
def test_normalising_is_never_taken_for_rescaling(space, converter):
    cls = attrs.make_class("Normal", {"v": attrs.field(converter=converter)})
    records, rng = fh.record(cls, v=space), np.random.default_rng(0)
    for _ in range(200):
        assert records.unpack(records.pack(records.sample(rng=rng))).unwrap() in records


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fh.record(Cell(fh.field(TWO), 1)), "'column' must be field"),
        (lambda: fh.record(Cell(fh.field(TWO), TWO)), "'column' must be field"),
        (lambda: fh.record(Cell, row=TWO), "'column' of Cell needs a space"),
        (lambda: fh.record(Cell, row=TWO, column=TWO, x=TWO), "no field 'x'"),
        (lambda: fh.record(Cell, row=TWO, column=2), "'column'"),
        (lambda: fh.record(Cell(0, 0), row=TWO), "only after a class"),
        (lambda: fh.record(3), "record needs"),
        (lambda: fh.field(3), "space"),
        (lambda: fh.Choice([]), "at least one"),
        (lambda: fh.Choice({1, 2}), "ordered"),
        (lambda: fh.Choice("ab"), "ordered"),
        (lambda: fh.Choice([1, 1.0]), "repeats"),
        (lambda: fh.Choice([float("nan")]), "not equal to itself"),
        (lambda: fh.Choice([1, "1"]), "twice"),
        (lambda: fh.Choice([object()]), "labels="),
        (lambda: fh.Choice([1, 2], labels=["a"]), "labels"),
    ],
)
def test_a_bad_definition_is_refused(call, message):
    with pytest.raises(fh.FehuError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "members", "others"),
    [
        (Gear, [Gear.LOW], [1, 0, "LOW", (Gear, "LOW"), Move.LEFT]),
        (enum.StrEnum("Word", ["GO"]), [], ["go", "GO", 0]),
        ([1, 2, 4], [4, np.int8(4), np.array(4)], [0, 3, 4.0, "4", [4], Gear.LOW]),
        ([0.5, 1.0], [0.5, np.float32(0.5), 1], [0, "0.5"]),
        ([(0, 1), (1, 0)], [[0, 1], np.array([1, 0])], [(0.0, 1), (1, 1), 0]),
        (["up", "down"], ["up", np.str_("up")], [0, b"up", "UP"]),
    ],
)
def test_only_the_options_are_members(options, members, others):
    space = fh.Choice(options)
    assert not any(map(space.contains, others))
    for x in members:
        assert x in space
        assert any(space.check(x).unwrap() is option for option in space.options)


def test_cast_takes_a_whole_float_or_a_tensor_for_an_integer_option():
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return np.array(4)

    for x in (4.0, np.float32(4), Tensor()):
        assert type(fh.Choice([1, 2, 4]).check(x, cast=True).unwrap()) is int
    assert isinstance(fh.Choice(Gear).check(1.0, cast=True), fh.Err)


def test_options_need_be_neither_hashable_nor_comparable():
    options = [Arm(np.zeros(3), 0), Arm(np.ones(3), 0), {"lr": 1}]
    space = fh.Choice(options, labels=["rest", "reach", "slow"])
    assert [space.index_of(x) for x in (*options[:2], {"lr": 1})] == [0, 1, 2]
    assert space == fh.Choice(options, labels=space.labels)
    assert space != fh.Choice([*options[1::-1], options[2]], labels=space.labels)


def test_a_reordered_enum_is_another_spec():
    reordered = enum.Enum("Move", ["RIGHT", "LEFT", "JUMP"])
    assert fh.Choice(Move).spec == fh.Discrete(3, labels=["LEFT", "RIGHT", "JUMP"]).spec
    assert fh.Choice(Move).spec != fh.Choice(reordered).spec
    assert fh.Choice(Move).pack(Move.JUMP) == value.Int(2)
    assert (repr(fh.Choice(Move)), repr(fh.Choice([1, 2]))) == ("Choice(Move)", "Choice([1, 2])")


def test_a_users_space_shows_its_base_and_says_why_it_refuses():
    assert (Phasor().spec, Phasor().shape) == (Phasor().base.spec, (2,))
    assert Switch().pack("on") == value.Int(1)
    assert Phasor().check(1).reason == "Phasor refused it: TypeError: not a complex number"
    assert str(Phasor().check(2j)) == "[1]: 2.0 is above the upper bound 1.0"


def test_a_users_space_keeps_its_slots_through_a_copy():
    class Sized(Switch):
        __slots__ = ("size",)

    space = Sized()
    space.size = 3
    assert copy.deepcopy(space).size == 3


def test_a_partial_space_holds_its_rule_inside_batches():
    assert Even().boundary_values() == [value.Int(0)]
    assert isinstance(Even().unpack(value.Int(3)), fh.Err)
    assert fh.Sequence(Even(), stack=True).check([2, 3]).path == (1,)
    assert fh.Graph(Even()).check(([2, 3], None, None)).path == ("nodes", 1)


@dataclasses.dataclass
class InOrder:
    b: int
    a: int


@dataclasses.dataclass(kw_only=True)
class ByKeyword:
    b: int
    a: int


@dataclasses.dataclass(init=False)
class OwnConstructor:
    b: int
    a: int

    def __init__(self, a, verbose=False, b=0):
        self.a, self.b = a, b


class Decorated(InOrder):
    @functools.wraps(InOrder.__init__)
    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize("cls", [InOrder, ByKeyword, OwnConstructor, Decorated])
def test_each_field_reaches_its_own_parameter(cls):
    space = fh.record(cls, a=fh.Discrete(1, start=1), b=fh.Discrete(1, start=2))
    assert space.sample() == cls(a=1, b=2)
    assert list(fh.iterate(space, {"a": [1], "b": [2]})) == [cls(a=1, b=2)]
