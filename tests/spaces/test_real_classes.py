"""`space_of` on classes as programs really write them, where a misreading would go unseen."""

import collections
import dataclasses
import enum
import functools
import math
from typing import Annotated, ClassVar, Literal, NamedTuple

import gymnasium
import msgspec
import numpy as np
import pydantic
import pytest
from annotated_types import Ge, IsFinite, Le, Predicate

import fehu_py as fh
from fehu_py import wire
from fehu_py._core.numbers import COPY
from fehu_py.interop.gymnasium import from_gymnasium
from fehu_py.spaces.base import (
    validate,
)
from tests.refusals import raises_at

SIZE = 9


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Grid:
    row: "Annotated[int, fh.Int(0, SIZE)]"
    count: "int"


def test_local_names_do_not_reach_into_a_class_of_the_module() -> None:
    names = {"SIZE": 2, "int": str}
    assert fh.space_of(Grid, namespace=names) == fh.space_of(Grid)

    def make(SIZE: int) -> fh.Env:
        @dataclasses.dataclass
        class Local:
            row: "Annotated[int, fh.Int(0, SIZE)]"

        class Game(fh.Env[Grid, Local]):
            _reset = _step = None

        return Game()

    game = make(2)
    assert (game.observation_space["row"].high, game.action_space["row"].high) == (9, 2)


def test_a_string_annotation_sees_the_constants_and_aliases_of_its_class() -> None:
    @dataclasses.dataclass
    class Small:
        SIZE: ClassVar[int] = 3
        Share = Annotated[float, fh.Float(0, 1)]

        row: "Annotated[int, fh.Int(0, SIZE)]"
        share: "Share"
        Colour: "Colour | None" = None

        def int(self) -> None:
            """A method hides no type."""

    fields = fh.space_of(Small)
    assert fields["row"] == fh.Int(0, 3) and fields["share"] == fh.Float(0, 1)
    assert fields["Colour"] == fh.Optional(fh.Choice(Colour))


@pytest.mark.parametrize(
    "default",
    [fh.Int(0, 3), fh.field(fh.Int(0, 3)), pydantic.Field(le=3), gymnasium.spaces.Discrete(4)],
)
def test_a_space_in_the_place_of_a_default_is_refused(default: object) -> None:
    class Cell(NamedTuple):
        row: int = default

    with raises_at(fh.UnsupportedSpaceError, "row", match="move it into the annotation"):
        fh.space_of(Cell)


def test_a_space_as_the_default_of_a_model_is_refused() -> None:
    with pytest.raises(fh.UnsupportedSpaceError, match="move it into the annotation"):
        fh.space_of(pydantic.create_model("Cell", row=(int, fh.Int(0, 3))))


def test_what_only_looks_like_a_space_is_not_ignored() -> None:
    theirs = gymnasium.spaces.Discrete(3)
    with pytest.raises(fh.UnsupportedSpaceError, match="convert it with from_gymnasium"):
        fh.space_of(Annotated[int, theirs])
    assert fh.space_of(Annotated[int, from_gymnasium(theirs)]) == fh.Discrete(3)
    with pytest.raises(fh.UnsupportedSpaceError, match="Annotated takes a space"):
        fh.space_of(Annotated[int, fh.field(fh.Discrete(3))])


def test_constraints_in_other_spellings() -> None:
    finite = fh.space_of(IsFinite[float])
    assert 1e308 in finite and math.inf not in finite
    assert fh.space_of(Annotated[float, Ge(0), Le(np.uint8(3)), Le(5)]) == fh.Float(0, 3)


@pytest.mark.parametrize(
    ("annotation", "advice"),
    [
        (Literal[1, True], "write an Enum"),
        (Literal[1, "1"], "write an Enum"),
        (Annotated[list[int], fh.Sequence(fh.Int())], "as_list=True"),
        (Annotated[float, Predicate(abs)], "the constraint Predicate cannot"),
    ],
)
def test_a_refusal_gives_the_way_out(annotation: object, advice: str) -> None:
    with pytest.raises(fh.UnsupportedSpaceError, match=advice):
        fh.space_of(annotation)


@pytest.mark.parametrize("strict", [False, True])
def test_a_pydantic_dataclass_is_built_by_name_whatever_its_aliases(strict: bool) -> None:
    @pydantic.dataclasses.dataclass(config=pydantic.ConfigDict(strict=strict))
    class Order:
        count: int = pydantic.Field(default=0, alias="Count", le=9)

    space = fh.space_of(Order)
    assert wire.from_plain(space, {"count": 5}) == fh.Ok(Order(Count=5))
    assert wire.to_plain(space, Order(Count=5)) == {"count": 5}


def test_a_root_model_is_a_record_of_its_root() -> None:
    numbers = pydantic.RootModel[list[int]]
    space = fh.space_of(numbers)
    assert space.unpack(space.pack(numbers([1, 2]))) == fh.Ok(numbers([1, 2]))


def test_a_model_that_drops_its_enums_is_refused() -> None:
    class Paint(pydantic.BaseModel, use_enum_values=True):
        colours: list[Colour]

    class Advised(pydantic.BaseModel, use_enum_values=True):
        colours: list[Literal[1]]

    with raises_at(fh.UnsupportedSpaceError, "colours", match="use_enum_values"):
        fh.space_of(Paint)
    assert Advised(colours=[1]) in fh.space_of(Advised)


class Counter(pydantic.BaseModel):
    seen: list[int] = []
    _total: int = 0


def test_a_private_attribute_of_a_model_is_not_lost_in_silence() -> None:
    space, counter = fh.space_of(Counter), Counter()
    assert space.unpack(space.pack(counter)) == fh.Ok(counter)
    counter._total = 4
    with raises_at(fh.ElementError, "_total", match="would be lost"):
        space.pack(counter)


def test_a_checked_model_remembers_which_fields_were_set() -> None:
    assert fh.space_of(Counter).check(Counter()).unwrap().model_fields_set == set()


def test_a_default_of_a_model_is_not_shared() -> None:
    wire.from_plain(fh.space_of(Counter), {}).unwrap().seen.append(1)
    assert Counter().seen == []


def test_a_number_as_the_mask_of_a_branch_says_what_to_write() -> None:
    space = fh.space_of(Grid | bool)
    with pytest.raises(fh.ArgumentError, match="False forbids a branch"):
        space.sample([0, 1])
    assert type(space.sample([False, True])) is bool


def test_a_model_with_its_own_constructor_gets_a_field_that_has_an_alias() -> None:
    class Order(pydantic.BaseModel):
        count: int = pydantic.Field(default=0, alias="Count")

        def __init__(self, **fields: object) -> None:
            super().__init__(**fields)

    assert wire.from_plain(fh.space_of(Order), {"count": 5}) == fh.Ok(Order(Count=5))


def test_a_copy_forgets_a_cached_view_of_the_original() -> None:
    @dataclasses.dataclass
    class Scan:
        rays: Annotated[np.ndarray, fh.Box(0, 9, (2,))]

        @functools.cached_property
        def ahead(self) -> np.ndarray:
            return self.rays[:1]

    scan = Scan(np.zeros(2, np.float32))
    assert scan.ahead == 0
    copied = validate(fh.space_of(Scan), scan, COPY)
    scan.rays[:] = 5
    assert (scan.ahead, copied.ahead) == (5, 0)


def test_a_copy_of_a_struct_keeps_its_other_attributes() -> None:
    class Route(msgspec.Struct, dict=True):
        stops: list[int]

    route = Route([1])
    route.note = "urgent"
    assert validate(fh.space_of(Route), route, COPY).note == "urgent"


@pytest.mark.parametrize("base", [list, collections.OrderedDict, Exception])
def test_a_class_with_data_outside_its_fields_is_refused(base: type) -> None:
    cls = dataclasses.make_dataclass("Output", [("x", int)], bases=(base,))
    with pytest.raises(fh.UnsupportedSpaceError, match="holds data outside its fields"):
        fh.space_of(cls)


@pytest.mark.parametrize("annotation", [int, Grid | None, list[int]])
def test_a_type_in_the_place_of_a_space_points_to_space_of(annotation: object) -> None:
    with pytest.raises(fh.ArgumentTypeError, match="space_of gives the space of a type"):
        fh.Dict(part=annotation)
