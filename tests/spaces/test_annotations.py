"""`space_of`: what each annotation becomes, and what is refused."""

import collections
import dataclasses
import enum
import math
import pickle
import sys
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    Optional,
    TypeVar,
)

import attrs
import msgspec
import numpy as np
import pydantic
import pytest
from annotated_types import Ge, Gt, Interval, Le, Len, Lt, MaxLen, MultipleOf, Predicate, Unit
from hypothesis import given
from hypothesis import strategies as st
from numpy.typing import NDArray
from typing_extensions import Doc, ReadOnly, TypeAliasType, TypedDict

import fehu_py as fh
from fehu_py.spaces.annotations.forms import type_arguments
from fehu_py.spaces.kinds import underlying
from tests.refusals import raises_at
from tests.routes.annotations import annotated_types
from tests.sample_spaces import Move, Switch
from tests.spaces.test_laws import assert_member

T = TypeVar("T")
U = TypeVar("U")
OPEN = fh.Text(None, charset=None)
Meters = NewType("Meters", float)
Share = TypeAliasType("Share", Annotated[float, Interval(ge=0, le=1)])
Twice = TypeAliasType("Twice", tuple[T, T], type_params=(T,))
Tree = TypeAliasType("Tree", "list[Tree]")


@dataclasses.dataclass(frozen=True)
class Go:
    """Drive along."""

    dx: Annotated[float, fh.Float(-1, 1), Doc("How far.")]


@dataclasses.dataclass(frozen=True)
class Say:
    text: Annotated[str, MaxLen(5)]
    urgent: bool = False
    count: ClassVar["Unknown"] = 0  # noqa: F821


Command = TypeAliasType("Command", Go | Say)
GO = fh.record(Go, dx=fh.Float(-1, 1))
SAY = fh.record(Say, text=fh.Text(5, charset=None), urgent=fh.Bool())


@dataclasses.dataclass
class Pair(Generic[T]):
    first: T
    rest: "list[T]"


@dataclasses.dataclass
class Tagged(Pair[tuple[T, bool]], Generic[T]):
    tag: T


@dataclasses.dataclass
class Node:
    children: "list[Node]"


def pair_of(item):
    return fh.record(Pair, first=item, rest=fh.Sequence(item, as_list=True))


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (bool, fh.Bool()),
        (int, fh.Int()),
        (float, fh.Float()),
        (str, OPEN),
        (Move, fh.Choice(Move)),
        (Literal["b", 2, "a", False], fh.Choice([False, 2, "a", "b"])),
        (Literal[Move.JUMP, Move.LEFT], fh.Choice([Move.LEFT, Move.JUMP])),
        (Literal["b"] | Literal["a", None], fh.Optional(fh.Choice(["a", "b"]))),
        (int | None, fh.Optional(fh.Int())),
        (Optional["Go"], fh.Optional(GO)),
        (Say | Go, fh.Union(GO, SAY)),
        (Command | None | Go, fh.Optional(fh.Union(GO, SAY))),
        (Meters | int, fh.Union(Meters=fh.Float(), int=fh.Int())),
        (Share | Literal["all"], fh.Union(Share=fh.Float(0, 1), str=fh.Choice(["all"]))),
        (tuple[int, str], fh.Tuple(fh.Int(), OPEN)),
        (tuple[()], fh.Tuple()),
        (tuple[bool, ...], fh.Sequence(fh.Bool())),
        (list[bool], fh.Sequence(fh.Bool(), as_list=True)),
        (Twice[bool], fh.Tuple(fh.Bool(), fh.Bool())),
        ("Go | None", fh.Optional(GO)),
        (Final[int], fh.Int()),
        (Pair[int], pair_of(fh.Int())),
        (Pair[Pair[bool]], pair_of(pair_of(fh.Bool()))),
        (Annotated[int, Gt(0), Le(9), Unit("m"), "a note"], fh.Int(1, 9)),
        (Annotated[int, Gt(0.5), Lt(math.inf), Ge(-(2**70))], fh.Int(1)),
        (Annotated[float, Gt(0), Ge(0), Lt(1)], fh.Float(0, 1, low_open=True, high_open=True)),
        (Annotated[Share, Le(0.5)], fh.Float(0, 0.5)),
        (Annotated[int | None, Ge(0)], fh.Optional(fh.Int(0))),
        (Annotated[int, msgspec.Meta(ge=1, lt=4)], fh.Int(1, 3)),
        (Annotated[str, pydantic.Field(max_length=3)], fh.Text(3, charset=None)),
        (pydantic.FiniteFloat, fh.Float(-sys.float_info.max, sys.float_info.max)),
        (pydantic.PositiveInt, fh.Int(1)),
        (Annotated[tuple[int, ...], Len(1, 2)], fh.Sequence(fh.Int(), min_length=1, max_length=2)),
        (Annotated[NDArray[np.float32], fh.Box(0, 1, 3)], fh.Box(0, 1, 3)),
        (Annotated[NDArray[np.integer[Any]], fh.MultiBinary(2)], fh.MultiBinary(2)),
        (Annotated[np.ndarray, fh.MultiBinary(2)], fh.MultiBinary(2)),
        (Annotated[Literal[0, 1], fh.Discrete(2)], fh.Discrete(2)),
        (Annotated[str, Switch()], Switch()),
        (Annotated[dict[str, Any], fh.Dict(a=fh.Bool())], fh.Dict(a=fh.Bool())),
    ],
    ids=lambda x: repr(x)[:60],
)
def test_an_annotation_has_its_space(annotation, expected):
    space = fh.space_of(annotation)
    assert space == expected
    assert pickle.loads(pickle.dumps(space)) == space
    assert_member(space, space.sample(rng=np.random.default_rng(0)))


def test_variables_are_substituted_along_the_bases():
    space = fh.space_of(Tagged[int])
    assert (space["tag"], space["first"]) == (fh.Int(), fh.Tuple(fh.Int(), fh.Bool()))
    assert type_arguments(type("Sub", (Tagged,), {}), Pair) == (tuple[T, bool],)


Level = Annotated[int, Interval(ge=0, le=3), Doc("How high.")]


@dataclasses.dataclass(slots=True)
class OfDataclass:
    """A lift."""

    level: Level
    stops: list[int] = dataclasses.field(default_factory=list)


@attrs.define
class OfAttrs:
    """A lift."""

    level: Level = attrs.field(alias="floor")
    stops: list[int] = attrs.Factory(list)


class OfNamedTuple(NamedTuple):
    """A lift."""

    level: Level
    stops: list[int] = []  # noqa: RUF012


class OfStruct(msgspec.Struct, rename="upper"):
    """A lift."""

    level: Level
    stops: list[int] = msgspec.field(default_factory=list)


class OfModel(pydantic.BaseModel):
    """A lift."""

    level: Annotated[int, pydantic.AfterValidator(abs)] = pydantic.Field(
        ge=0, le=3, alias="floor", description="How high."
    )
    stops: list[int] = []


@pydantic.dataclasses.dataclass
class OfPydanticDataclass:
    """A lift."""

    level: int = pydantic.Field(ge=0, le=3, description="How high.")
    stops: list[int] = pydantic.Field(default_factory=list)


class LevelOnly(TypedDict, Generic[T]):
    level: "ReadOnly[T]"


class OfTypedDict(LevelOnly[Level]):
    """A lift."""

    stops: list[int]


SORTS = [OfDataclass, OfAttrs, OfNamedTuple, OfStruct, OfModel, OfPydanticDataclass, OfTypedDict]


@pytest.mark.parametrize("cls", SORTS)
def test_every_sort_of_class_is_a_record(cls):
    space = fh.space_of(cls)
    assert space.spec == fh.Dict(level=fh.Int(0, 3), stops=fh.Sequence(fh.Int())).spec
    x = space.sample(rng=np.random.default_rng(1))
    assert type(x) is (dict if cls is OfTypedDict else cls)
    assert space.unpack(space.pack(x)).unwrap() == x
    notes = underlying(pickle.loads(pickle.dumps(space))).notes
    assert notes[:3] == (cls.__name__, "A lift.", {"level": "How high."})
    defaults = {name: make() for name, make in notes.defaults.items()}
    assert defaults == ({} if cls is OfTypedDict else {"stops": []})


def test_a_generic_pydantic_model():
    class Held(pydantic.BaseModel, Generic[T]):
        item: T

    assert fh.space_of(Held[bool] | int).labels == ("Held", "int")
    assert fh.space_of(Held[bool])["item"] == fh.Bool()


def test_local_names_come_from_the_namespace():
    Item = enum.Enum("Item", ["BOX"])

    @dataclasses.dataclass
    class Shelf:
        class Side(enum.Enum):
            LEFT = 0

        item: "Item"
        side: "Side"

    with raises_at(fh.UnsupportedSpaceError, "item", match=r"namespace=locals\(\)"):
        fh.space_of(Shelf)
    assert fh.space_of(Shelf, namespace=locals()).sample() == Shelf(Item.BOX, Shelf.Side.LEFT)


def test_each_call_gives_a_space_of_its_own_with_no_seed():
    seeded = fh.Tuple(fh.Discrete(2**60))
    seeded.seed(0)
    seeded[0].seed(0)
    first, second = (fh.space_of(Annotated[tuple[int], seeded]) for _ in range(2))
    assert first.sample() != second.sample()
    assert first[0].sample() != second[0].sample()


class Scaled(fh.Derived):
    def __init__(self, scale):
        self.scale = np.array(scale)
        super().__init__(fh.Discrete(2))

    def _to_base(self, x):
        return x // int(self.scale)

    def _from_base(self, b):
        return b * int(self.scale)


def test_the_cache_of_typing_never_swaps_one_space_for_another():
    assert Scaled(2) == Scaled(2) != Scaled(3)
    for scale in (2, 3):
        assert fh.space_of(Annotated[int, Scaled(scale)]).element_at(1) == scale
        nested = fh.space_of(Annotated[tuple[int], fh.Tuple(Scaled(scale))])
        assert nested.element_at(1) == (scale,)
        pad = fh.DiscreteToMultiDiscrete(fh.MultiDiscrete([scale]))
        assert fh.space_of(Annotated[tuple[int], fh.Tuple(pad)])[0](1) == [scale - 1]


class Left(TypedDict):
    a: int


class Right(TypedDict):
    b: int


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Any, "Any has no space by itself"),
        (tuple[int, list[bytes]], r"\[1\]\.base: bytes has no space"),
        (collections.Counter[str], r"write dict\[K, V\]"),
        (NDArray[np.float32], "give its shape and bounds"),
        (np.float32, "write float"),
        (tuple, r"write list\[X\]"),
        (set[int], r"write list\[X\]"),
        (tuple[int, *tuple[int, ...]], "has no space"),
        (None, r"X \| None"),
        (Literal[None], r"X \| None"),
        (Literal[b"a"], "a Literal may hold"),
        (enum.Flag("Bits", ["A", "B"]), "a bool for each flag"),
        (Node, r"children\.base: Node holds itself"),
        (Tree, "Tree holds itself"),
        (Pair, r"first: .*Pair\[int\]"),
        (Go | set[int], "set: set"),
        (collections.namedtuple("Bare", "x"), "x: .*no annotation"),
        (Left | Right, "OneOf"),
        (Annotated[int, MultipleOf(2)], "multiple_of=2 cannot be kept"),
        (Annotated[str, Predicate(str.islower)], "cannot be kept"),
        (Annotated[str, msgspec.Meta(pattern="a")], "pattern='a' cannot be kept"),
        (Annotated[str, pydantic.Field(pattern="a")], "pattern='a' cannot be kept"),
        (Annotated[int, pydantic.AfterValidator(abs)], "AfterValidator.* cannot be kept"),
        (Annotated[str, Gt(0)], "gt=0 cannot be kept on str"),
        (Annotated[bool, Gt(0)], "gt=0 cannot be kept on bool"),
        (Annotated[Literal[1, 2], Gt(1)], "gt=1 cannot be kept"),
        (Annotated[int, Gt("a")], "gt must be a number"),
        (Annotated[int, Gt(1), Lt(2)], "low is above high"),
        (Annotated[float, fh.Float(), Gt(0)], "cannot be kept"),
        (Annotated[float, fh.Float], "takes a space"),
        (fh.Float(), "is a space, not a type"),
        (Annotated[int, fh.Float()], "not all of the type int"),
        (Annotated[float, fh.Box(0, 1, ())], "not all of the type float"),
        (Annotated[NDArray[np.float64], fh.Box(0, 1)], "not all of the type"),
        (Annotated[int, fh.Optional(fh.Int())], "not all of the type int"),
        (Annotated[tuple[int, str], fh.Tuple(fh.Int(), fh.Int())], "not all of the type"),
        (Annotated[list[int], fh.Sequence(fh.Int())], "not all of the type"),
        (Annotated[Literal[0, 1], fh.Discrete(3)], "not all of the type"),
        (Annotated[Left, fh.Dict(b=fh.Int())], "not all of the type Left"),
        (Annotated[Go, SAY], "not all of the type Go"),
    ],
    ids=lambda x: repr(x)[:60],
)
def test_an_annotation_with_no_space_is_refused(annotation, message):
    with pytest.raises(fh.UnsupportedSpaceError, match=message):
        fh.space_of(annotation)


@pytest.mark.parametrize(
    "advice",
    [
        Annotated[NDArray[np.float32], fh.Box(0, 1, 3)],
        Annotated[float, fh.Float(dtype=np.float32)],
        Annotated[NDArray[np.uint8], fh.Box(0, 255, 4, np.uint8)],
        list[tuple[str, int]],
        dataclasses.make_dataclass("Nothing", []),
    ],
)
def test_what_a_refusal_advises_has_a_space(advice):
    space = fh.space_of(advice)
    assert space.sample() in space


def test_record_never_judges_annotations():
    assert fh.record(Node, children=fh.Int(0, 0)).sample() == Node(0)


INT64 = st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3)
FINITE = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, 1.0, -1.0])


@st.composite
def constrained_fields(draw):
    """Draw an annotation that pydantic can express, and values in and around its range."""
    kind = draw(st.sampled_from([int, float, str, list[bool]]))
    if kind in (int, float):
        low, high = sorted(draw(st.lists(INT64 if kind is int else FINITE, min_size=2, max_size=2)))
        rules = {
            draw(st.sampled_from(["gt", "ge"])): low,
            draw(st.sampled_from(["lt", "le"])): high,
        }
        near = [
            x + step if kind is int else math.nextafter(x, x if not step else step * math.inf)
            for x in (low, high)
            for step in (-1, 0, 1)
        ]
        values = [x for x in near if -(2**63) <= x < 2**63] if kind is int else near
        values = [*filter(math.isfinite, values), draw(INT64 if kind is int else FINITE), True]
    else:
        rules = {"min_length": draw(st.integers(0, 2)), "max_length": draw(st.integers(2, 4))}
        values = [("\N{ROBOT FACE}" if kind is str else [True]) * n for n in range(6)]
    rules = {name: item for name, item in rules.items() if draw(st.booleans())}
    annotation = Annotated[kind, pydantic.Field(**rules)]
    return annotation | None if draw(st.booleans()) else annotation, [*values, None]


@given(constrained_fields())
def test_pydantics_strict_mode_agrees_on_what_is_in_range(field):
    annotation, values = field
    model = pydantic.create_model("Model", __config__={"strict": True}, x=(annotation, ...))

    def is_valid(x):
        try:
            model(x=x)
        except pydantic.ValidationError:
            return False
        return True

    try:
        space = fh.space_of(model)
    except fh.UnsupportedSpaceError:  # The range is empty.
        assert not any(is_valid(x) for x in values if x is not None)
    else:
        assert [model.model_construct(x=x) in space for x in values] == list(map(is_valid, values))


@given(annotated_types())
def test_a_generated_annotation_gives_its_spec(pair):
    annotation, spec = pair
    assert fh.space_of(annotation).spec == spec


def test_as_list_is_advised_only_to_a_sequence_that_lacks_it():
    shares = list[Annotated[float, fh.Float(0, 1)]]
    with pytest.raises(fh.UnsupportedSpaceError, match="as_list=True gives lists"):
        fh.space_of(Annotated[shares, fh.Sequence(fh.Float(0, 1))])
    assert [0.5] in fh.space_of(Annotated[shares, fh.Sequence(fh.Float(0, 1), as_list=True)])
    with pytest.raises(fh.UnsupportedSpaceError, match=r"change the annotation or the space$"):
        fh.space_of(Annotated[shares, fh.Sequence(fh.Float(0, 5), as_list=True)])
