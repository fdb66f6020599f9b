"""A record comes back with the same fields or is refused, however its class is written."""

import collections
import dataclasses
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Generic, NamedTuple, NotRequired, Required, TypedDict, TypeVar

import attrs
import msgspec
import numpy as np
import pydantic
import pytest

import fehu_py as fh
from fehu_py._core.numbers import COPY
from fehu_py.spaces.base import validate
from tests.routes.routes import REBUILDING
from tests.sample_spaces import Even, Switch, same_element

T = TypeVar("T")

every_route = pytest.mark.parametrize("route", REBUILDING)


@dataclasses.dataclass
class AfterInit:
    x: int

    def __post_init__(self):
        self.x //= 16


@dataclasses.dataclass
class OwnInit:
    x: int

    def __init__(self, x):
        self.x = x // 16


@dataclasses.dataclass
class OwnSetter:
    x: int

    def __setattr__(self, name, item):
        super().__setattr__(name, item // 16)


class OwnNew(collections.namedtuple("OwnNew", "x")):
    def __new__(cls, x):
        return super().__new__(cls, x // 16)


@attrs.frozen
class Converted:
    x: int = attrs.field(converter=lambda x: x // 16)


@attrs.define
class OwnAttrsInit:
    x: int

    def __init__(self, x):
        self.__attrs_init__(x // 16)


class Struct(msgspec.Struct):
    x: int

    def __post_init__(self):
        self.x //= 16


class Model(pydantic.BaseModel):
    x: int

    def model_post_init(self, context):
        self.x //= 16


RESCALING = [AfterInit, OwnInit, OwnSetter, OwnNew, Converted, OwnAttrsInit, Struct, Model]


@every_route
@pytest.mark.parametrize("cls", RESCALING)
@pytest.mark.parametrize("number", [37, 5])
def test_a_rescaled_field_is_refused(cls, route, number):
    with pytest.raises(fh.ElementError, match="changes this field each time") as caught:
        route(fh.record(cls, x=fh.Discrete(100)), [cls(x=16 * number)])
    assert caught.value.path[-1:] == ("x",)


@pytest.mark.parametrize("cls", RESCALING)
def test_a_rescaling_class_is_not_built_from_data_but_passes_a_guard_whole(cls):
    space = fh.record(cls, x=fh.Discrete(100))
    assert "each time" in space.unpack(fh.value.of({"x": 37})).reason
    if cls is not Model:
        x = validate(space, cls(np.int64(16 * 37)), COPY).x
        assert (x, type(x)) == (37, int)


def test_sampling_gives_up_on_a_class_that_rescales_every_draw():
    with pytest.raises(fh.EmptyMaskError, match="each time"):
        fh.record(AfterInit, x=fh.Discrete(100)).sample({"x": np.arange(100) == 37})


@every_route
@pytest.mark.parametrize("is_nested", [False, True])
def test_rescaling_in_place_is_refused_and_harms_nothing(route, is_nested):
    @dataclasses.dataclass
    class Halved:
        v: object

        def __post_init__(self):
            array = self.v[0] if is_nested else self.v
            array *= 0.5

    box, ones = fh.Box(0, 1, (2,)), np.ones(2, np.float32)
    space = fh.record(Halved, v=fh.Tuple(box) if is_nested else box)
    with pytest.raises(fh.ElementError, match="each time"):
        route(space, [Halved((ones,) if is_nested else ones)])
    assert ones.tolist() == [0.5, 0.5]


def test_a_property_that_rescales_is_refused_by_a_guard():
    @dataclasses.dataclass
    class Hidden:
        x: int

    Hidden.x = property(lambda self: self._x, lambda self, x: setattr(self, "_x", x // 16))
    with pytest.raises(fh.ElementError, match="each time"):
        validate(fh.record(Hidden, x=fh.Discrete(100)), Hidden(16 * 37), COPY)


@every_route
def test_a_normalised_field_comes_back_bit_for_bit(route):
    @attrs.frozen
    class Heading:
        unit: np.ndarray = attrs.field(converter=lambda v: v / np.linalg.norm(v))

    space, rng = fh.record(Heading, unit=fh.Box(-1, 1, (4,))), np.random.default_rng(0)
    for _ in range(50):
        x = space.sample(rng=rng)
        assert same_element(route(space, [x]), [x])


@dataclasses.dataclass
class Base:
    n: int


@dataclasses.dataclass(slots=True)
class Extended(Base):
    note: str = "kept"


@dataclasses.dataclass
class Noted:
    n: int
    double: int = dataclasses.field(init=False)
    seen: int = dataclasses.field(init=False, default=0, compare=False)

    def __post_init__(self):
        self.double = 2 * self.n


BASE, NOTED = fh.record(Base, n=fh.Discrete(9)), fh.record(Noted, n=fh.Discrete(9))


def test_a_guard_loses_nothing():
    extended, noted = Extended(np.int64(3), "mine"), Noted(np.int64(3))
    noted.double, noted.seen = 7, 1
    for space, x in ((BASE, extended), (NOTED, noted)):
        copy = validate(space, x, COPY)
        assert (copy == x, copy is x, type(copy.n)) == (True, False, int)
    assert validate(NOTED, noted, COPY).seen == 1
    assert BASE.clip(Extended(20, "mine")) == Extended(8, "mine")


@every_route
def test_what_would_not_travel_is_refused(route):
    with pytest.raises(fh.ElementError, match="this Extended would come back as a plain Base"):
        route(BASE, [Extended(3)])
    own = fh.record(Extended, n=fh.Discrete(9), note=fh.Text())
    assert route(own, [Extended(3)]) == [Extended(3)]
    x = Noted(3)
    x.seen = 1
    assert route(NOTED, [x]) == [x]
    x.double = 7
    with pytest.raises(fh.ElementError, match=r"double: this field would be lost.*compare=False"):
        route(NOTED, [x])


def test_only_what_the_class_keeps_is_numbered():
    @dataclasses.dataclass
    class Span:
        first: int
        last: int

        def __post_init__(self):
            if self.first >= self.last:
                raise ValueError("empty")

    space = fh.record(Span, first=fh.Discrete(3), last=fh.Discrete(3))
    assert list(space.elements()) == [Span(0, 1), Span(0, 2), Span(1, 2)]
    assert (space.cardinality(), space.index_of(Span(1, 2))) == (3, 2)
    large = fh.record(Span, first=fh.Discrete(300), last=fh.Discrete(300))
    with pytest.raises(fh.UnsupportedSpaceError, match=r"from_spec\(space.spec\)"):
        large.cardinality()
    assert fh.from_spec(large.spec).cardinality() == 90_000
    changed = Span(0, 1)
    changed.first = 2
    nested = fh.Dict(spans=fh.Sequence(fh.Union(space, fh.Bool()), max_length=2))
    with pytest.raises(fh.ElementError, match="constructor of Span refuses") as caught:
        nested.index_of({"spans": (True, changed)})
    assert caught.value.path == ("spans", 1, "Span")


def test_a_generic_class():
    @dataclasses.dataclass
    class Held(Generic[T]):
        item: T

    one = fh.Int(1, 1)
    assert fh.record(Held[int], item=one) == fh.record(Held[int](fh.field(one)))
    assert fh.record(Held[int], item=one).sample() == Held(1)


def test_a_typed_dict_whose_annotations_are_strings():
    class Loose(TypedDict):
        a: "int"
        b: "NotRequired[int]"

    class Partial(TypedDict, total=False):
        a: "Required[int]"
        b: "int"

    for cls in (Loose, Partial):
        assert fh.record(cls, a=fh.Bool()) == fh.Dict(a=fh.Bool())
        with pytest.raises(fh.ArgumentError, match=r"'a' .*needs a space"):
            fh.record(cls, b=fh.Bool())


def test_a_named_tuple_that_validates():
    class Positive(NamedTuple("Positive", [("n", int)])):
        def __new__(cls, n):
            if n < 1:
                raise ValueError("not positive")
            return super().__new__(cls, n)

    space = fh.record(Positive, n=fh.Discrete(2))
    assert {space.sample() for _ in range(30)} == set(space.elements()) == {Positive(1)}


def test_an_init_var_needs_a_default():
    def with_scale(*default):
        fields = ["n", ("scale", dataclasses.InitVar[int], *default)]
        return fh.record(dataclasses.make_dataclass("Scaled", fields), n=fh.Int(1, 1))

    with pytest.raises(fh.ArgumentTypeError, match=r"InitVar 'scale'.*give it a default"):
        with_scale()
    assert with_scale(1).sample().n == 1


NOTEBOOK = """
import dataclasses, enum, sys, cloudpickle, fehu_py as fh
class Side(enum.Enum):
    LEFT = 0
    def spaces(self): return VIEWS, EITHER
@dataclasses.dataclass
class View:
    side: Side
    def spaces(self): return VIEWS, EITHER
VIEWS = fh.space_of(View)
EITHER = fh.Union(VIEWS, fh.Tuple(VIEWS))
sys.stdout.buffer.write(cloudpickle.dumps([{first}, VIEWS, EITHER]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("first", ["View", "Side", "VIEWS", "EITHER"])
def test_a_notebooks_class_whose_methods_use_its_spaces_travels(first):
    program = NOTEBOOK.format(first=first)
    _, views, either = pickle.loads(subprocess.check_output([sys.executable, "-c", program]))
    assert views.sample() in either
    assert views.sample().spaces() == (views, either)


class Odd(fh.Derived):
    def __init__(self, **options):
        super().__init__(fh.Discrete(10), **options)

    def _to_base(self, x):
        return x

    def _from_base(self, b):
        if not b % 2:
            raise ValueError("even")
        return b


def test_a_derived_space_that_forgot_to_say_that_it_is_partial_is_told_to():
    class Unsaid(Even):
        _sample = fh.Derived._sample

    for space in (Odd(), Unsaid()):
        for call in (space.cardinality, lambda s=space: [s.sample() for _ in range(99)]):
            with pytest.raises(fh.UnsupportedSpaceError, match="partial=True"):
                call()
    odd = pickle.loads(pickle.dumps(Odd(partial=True)))
    assert {odd.sample() for _ in range(200)} == {1, 3, 5, 7, 9}
    with pytest.raises(fh.ElementError, match="even"):
        fh.wire.Codec(odd).encode(2)


def test_a_derived_space_that_only_samples_faster_can_say_that_it_is_whole():
    class Quick(Switch):
        def __init__(self):
            fh.Derived.__init__(self, fh.Discrete(2), partial=False)

        def _sample(self, rng):
            return "on" if rng.random() < 0.5 else "off"

    assert list(Quick().elements()) == ["off", "on"]


@pytest.mark.parametrize("options", [[True, False], [1, 2, 4], [0.5, 0.25]], ids=str)
def test_a_batch_holds_the_indices_of_options(options):
    assert list(fh.iterate(fh.Choice(options), [1, 0])) == [options[1], options[0]]


def test_a_choice_says_that_it_got_a_name_for_a_member():
    from tests.sample_spaces import Move

    assert str(fh.Choice(Move).check("LEFT")).startswith(
        "the str 'LEFT' is not one of the options, which are of type Move"
    )


def test_unhashable_options_are_each_compared_once():
    comparisons = []

    @dataclasses.dataclass
    class Setting:
        rate: list

        def __eq__(self, other):
            comparisons.append(other)
            return self.rate == other.rate

    space = fh.Choice([Setting([i]) for i in range(800)], labels=map(str, range(800)))
    assert space.index_of(Setting([799])) == 799
    assert len(comparisons) < 10


@dataclasses.dataclass
class Clamped:
    x: float

    def __post_init__(self):
        self.x = min(self.x, 1.0)


@pytest.mark.parametrize("wrap", [lambda space: space, fh.Optional], ids=["fixed", "varying"])
def test_a_class_may_clamp_new_input_but_not_a_message(wrap):
    space = wrap(fh.record(Clamped, x=fh.Float(0, 9)))
    assert fh.wire.from_plain(space, {"x": 5.0}).unwrap() == Clamped(1.0)
    untyped = fh.wire.Codec(fh.from_spec(space.spec))
    assert fh.wire.Codec(space).decode(untyped.encode({"x": 0.5})).unwrap() == Clamped(0.5)
    message = untyped.encode({"x": 5.0})
    refusal = fh.wire.Codec(space).decode(message)
    assert refusal.path == ("x",) and "from_spec(space.spec)" in refusal.reason
    assert untyped.decode(message).unwrap() == {"x": 5.0}


def test_a_second_build_must_keep_the_field_however_little_it_moves():
    @dataclasses.dataclass
    class Decaying:
        x: float

        def __post_init__(self):
            self.x = 0.5 + (self.x - 0.5) / 1000

    space = fh.record(Decaying, x=fh.Float(0, 99))
    assert "each time" in fh.wire.from_plain(space, {"x": 50.0}).reason


@pytest.mark.parametrize(
    ("annotation", "stored", "convert"),
    [
        (datetime, "2024-01-01T09:00:00+09:00", lambda x: x.astimezone(UTC)),
        (list[Decimal], ["1.5"], lambda xs: [x.quantize(Decimal("0.01")) for x in xs]),
        (dict[str, Any], {"on": True}, lambda x: {key: int(x[key]) for key in x}),
        (Any, [1], lambda xs: list(map(float, xs))),
    ],
)
def test_a_change_that_equality_overlooks_is_still_a_change(annotation, stored, convert):
    hooks = {"__post_init__": lambda self: setattr(self, "x", convert(self.x))}
    space = fh.space_of(dataclasses.make_dataclass("Tidy", [("x", annotation)], namespace=hooks))
    untyped, codec = fh.from_spec(space.spec), fh.wire.Codec(space)
    assert codec.decode(fh.wire.Codec(untyped).encode({"x": stored})).path == ("x",)
    new = fh.wire.from_plain(space, {"x": stored}).unwrap()
    assert repr(codec.decode(codec.encode(new)).unwrap()) == repr(new)
