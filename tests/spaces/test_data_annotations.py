"""`space_of` on maps, JSON, dates, absent keys and tagged dicts, and its list of refusals."""

import collections
import dataclasses
import enum
import pickle
import typing
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NotRequired, Required, TypeVar
from uuid import UUID

import msgspec
import numpy as np
import pydantic
import pytest
from annotated_types import Ge, Len, MaxLen
from msgspec import UNSET, UnsetType
from pydantic import Field
from pydantic_core import MISSING
from typing_extensions import TypeAliasType, TypedDict

import fehu_py as fh
from fehu_py import wire
from tests.refusals import raises_at
from tests.routes import routes
from tests.routes.typed_spaces import same

T = TypeVar("T")
OPEN = fh.Text(None, charset=None)
OBJECT = fh.Map(OPEN, fh.Json())
ROUTES = routes.guards, routes.values, routes.codec, routes.plain_data, routes.batches


def model(annotation, default=..., **config):
    return pydantic.create_model("Model", x=(annotation, default), __config__=config)


def struct(*field):
    return msgspec.defstruct("Struct", [("x", *field)])


def samples_and_edges(space):
    rng = np.random.default_rng(0)
    edges = [space.unpack(edge).unwrap() for edge in space.boundary_values(thorough=True)]
    return [space.sample(rng=rng) for _ in range(5)] + edges


def assert_travels(space, rows):
    for route in ROUTES:
        assert same(route(space, rows), rows), route.__name__


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Address(TypedDict):
    street: str
    flat: NotRequired[str]


class Filters(TypedDict, total=False):
    query: "Required[str]"
    under: "Decimal | None"


class Card(TypedDict):
    method: Literal["credit", "debit"]
    number: str


class Voucher(TypedDict):
    method: Literal["voucher"]
    expires: NotRequired[date]


class Edit(msgspec.Struct):
    note: str | UnsetType | None = UNSET
    count: int = 1


class Patch(pydantic.BaseModel):
    note: str | MISSING | None = MISSING
    count: Annotated[int, Ge(1)] | MISSING = MISSING


class Line(pydantic.BaseModel):
    sku: UUID
    price: Decimal = Field(gt=0, max_digits=8, decimal_places=2)
    added: pydantic.AwareDatetime | None = None


@dataclasses.dataclass
class Receipt:
    lines: Sequence[Line]
    paid: Card | Voucher
    details: Any = None


SHOP = [
    *(date, datetime, time, timedelta, UUID, Decimal, pydantic.HttpUrl, pydantic.AnyUrl),
    *(dict, list, dict[str, Any], list[dict[str, Any]], dict[str, object], pydantic.JsonValue),
    *(dict[str, int], dict[int, str], dict[Size, int], dict[Literal["eur", "usd"], Decimal]),
    *(Mapping[str, list[str]], dict[UUID, Line], dict[date, dict[str, float]], Sequence[str]),
    *(tuple[date, date], datetime | None, date | datetime, Literal["latest"] | str),
    *(str | dict[str, Any] | None, Annotated[dict[str, str], MaxLen(16)]),
    *(Address, Filters, Card | Voucher, list[Card | Voucher | None], Edit, Patch, Line, Receipt),
]


@pytest.mark.parametrize("annotation", SHOP, ids=lambda x: repr(x)[:60])
def test_the_arguments_of_a_shops_tools_travel(annotation):
    space = fh.space_of(annotation)
    assert pickle.loads(pickle.dumps(space)) == space
    assert_travels(space, samples_and_edges(space))


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (typing.Dict, OBJECT),  # noqa: UP006
        (dict[Any, Any], OBJECT),
        (
            Annotated[Mapping[int, bool], Len(1, 2)],
            fh.Map(fh.Int(), fh.Bool(), min_length=1, max_length=2),
        ),
        (Sequence, fh.Sequence(fh.Json(), as_list=True)),
        (Any | None, fh.Json()),
        (fh.JsonValue | None, fh.Json()),
        (int | list[int] | pydantic.JsonValue, fh.Json()),
        (Annotated[Any, fh.Bool()] | None, fh.Optional(fh.Bool())),
        (Literal["a", 1] | str, fh.Union(fh.Choice([1]), OPEN)),
        (Literal[1] | float, fh.Union(fh.Choice([1]), fh.Float())),
        (int | fh.Absent, fh.Omittable(fh.Int())),
        (Any | UnsetType, fh.Omittable(fh.Json(), absent=UNSET)),
        (MISSING | int | None, fh.Omittable(fh.Optional(fh.Int()), absent=MISSING)),
        (Filters, fh.Dict(query=OPEN, under=fh.Omittable(fh.Optional(fh.Formatted(Decimal))))),
    ],
    ids=lambda x: repr(x)[:60],
)
def test_an_annotation_has_its_space(annotation, expected):
    assert fh.space_of(annotation) == expected


def test_the_libraries_take_our_json_value():
    data = {"a": [1, None]}
    assert model(fh.JsonValue)(x=data).x == msgspec.convert({"x": data}, struct(fh.JsonValue)).x


@pytest.mark.parametrize(
    ("annotation", "space", "fits"),
    [
        (Mapping[str, float], fh.Map(fh.Text(), fh.Float(0, 1)), True),
        (dict[str, int], fh.Map(fh.Int(), fh.Int()), False),
        (dict[str, int], OBJECT, False),
        (Address, fh.Map(OPEN, OPEN), False),
        (Address, fh.Dict(street=OPEN, flat=fh.Omittable(OPEN)), True),
        (Address, fh.Dict(street=fh.Omittable(OPEN)), False),
        (dict, fh.Json(), False),
        (date | None, fh.Formatted(date), True),
        (datetime, fh.Formatted(date), False),
        (int | MISSING, fh.Omittable(fh.Int(), absent=MISSING), True),
        (int | MISSING, fh.Omittable(fh.Int()), False),
        (int | MISSING, fh.Omittable(OPEN, absent=MISSING), False),
        (int | UnsetType, fh.Omittable(fh.Int(), absent=UNSET), True),
    ],
    ids=lambda x: repr(x)[:40],
)
def test_a_given_space_must_fit_its_type(annotation, space, fits):
    if fits:
        assert fh.space_of(Annotated[annotation, space]) == space
    else:
        with raises_at(fh.UnsupportedSpaceError, match="not all of the type"):
            fh.space_of(Annotated[annotation, space])


@pytest.mark.parametrize(
    ("annotation", "path", "advice"),
    [
        (object, (), "fh.JsonValue"),
        (list[pydantic.BaseModel], ("base",), "has no space"),
        (dict[tuple[int, int], str], ("key",), "list of pairs"),
        (dict[str, Path], ("value",), "write str"),
        (collections.OrderedDict[str, int], (), r"dict\[K, V\]"),
        (list[Annotated[Any, MaxLen(3)]], ("base",), "cannot be kept"),
        (Annotated[Decimal, Ge(0)], (), "cannot be kept"),
        (struct(Annotated[datetime, msgspec.Meta(tz=True)]), ("x",), "cannot be kept"),
        (
            model(Annotated[pydantic.AnyUrl, pydantic.UrlConstraints(allowed_schemes=["s3"])]),
            ("x",),
            "cannot be kept",
        ),
        (TypeAliasType("Nested", "list[Nested] | int"), ("list", "base"), "fh.JsonValue"),  # noqa: F821
        (struct(pydantic.AwareDatetime), ("x",), "write datetime"),
        (
            model(dataclasses.make_dataclass("Unchecked", [("y", pydantic.PastDate)])),
            ("x", "y"),
            "write date",
        ),
        (struct(int | UnsetType, 3), ("x",), "make UNSET the default"),
        (model(int | MISSING | None, None), ("x",), "make MISSING the default"),
        (TypedDict("Keys", {"x": int | UnsetType}), ("x",), "NotRequired"),
        (Card | Address, (), "a Literal under one key"),
        (Card | Voucher | dict[str, int], (), "both hold dict"),
        (Card | TypedDict("Debit", {"method": Literal["debit"]}), (), "both hold dict"),
        (Card | TypedDict("Cash", {"method": NotRequired[Literal["cash"]]}), (), "both hold dict"),
    ],
    ids=lambda x: repr(x)[:40],
)
def test_what_has_no_space_is_refused(annotation, path, advice):
    with raises_at(fh.UnsupportedSpaceError, *path, match=advice):
        fh.space_of(annotation)


def test_nesting_past_pythons_own_limit_is_refused():
    annotation = int
    for _ in range(3000):
        annotation = dict[str, annotation]
    with raises_at(fh.UnsupportedSpaceError, match="at most 32 levels"):
        fh.space_of(annotation)


class TestAbsentKeys:
    def test_absent_is_not_none(self):
        assert_travels(fh.space_of(Edit), [Edit(), Edit(None)])
        assert_travels(fh.space_of(Patch), [Patch(), Patch(note=None)])
        assert_travels(fh.space_of(Filters), [{"query": ""}, {"query": "", "under": None}])
        assert {"street": "", "flat": None} not in fh.space_of(Address)

    @pytest.mark.parametrize("cls", [struct(int, UNSET), struct(Any, UNSET), model(Any, MISSING)])
    def test_a_default_is_enough_to_say_so(self, cls):
        assert_travels(fh.space_of(cls), [cls(), cls(x=1)])

    @pytest.mark.parametrize(
        "cls",
        [
            model(int, MISSING),
            model(Annotated[int, pydantic.AfterValidator(abs)], MISSING),
            pydantic.dataclasses.dataclass(dataclasses.make_dataclass("D", [("x", int, MISSING)])),
        ],
    )
    def test_pydantic_is_not_given_a_marker_that_only_the_default_allows(self, cls):
        assert_travels(fh.space_of(cls), [cls(), cls(x=1)])

    def test_a_field_with_no_default_may_be_absent(self):
        cls = struct(int | UnsetType)
        assert_travels(fh.space_of(cls), [cls(UNSET), cls(1)])

    def test_record_takes_them_where_the_class_does(self):
        assert fh.record(Address, street=OPEN, flat=fh.Omittable(OPEN)) == fh.space_of(Address)
        with raises_at(fh.ArgumentError, "street"):
            fh.record(Address, street=fh.Omittable(OPEN))
        with raises_at(fh.ArgumentError, "note"):  # The class's marker is UNSET.
            fh.record(Edit, note=fh.Omittable(OPEN), count=fh.Int())


class TestTaggedDicts:
    SPACE = fh.space_of(Card | Voucher | int)

    def test_the_tag_chooses_the_branch(self):
        assert self.SPACE.labels == ("Card", "Voucher", "int")
        assert_travels(self.SPACE, [{"method": "voucher"}, {"method": "debit", "number": "1"}, 3])
        assert collections.OrderedDict(method=np.str_("voucher")) in self.SPACE
        assert self.SPACE.check({"method": "credit", "number": 1}).path == ("Card", "number")

    @pytest.mark.parametrize("x", [{}, {"method": "cash"}, {"method": ["debit"]}, {"method": None}])
    def test_a_wrong_tag_is_refused_with_the_options(self, x):
        assert x not in self.SPACE
        with raises_at(fh.ElementError, "method", match="'credit', 'debit', 'voucher'"):
            self.SPACE.pack(x)

    def test_a_key_that_they_share_is_passed_over(self):
        small, large = (
            TypedDict(size.name, {"api": Literal[1], "size": Literal[size]}) for size in Size
        )
        assert_travels(fh.space_of(small | large), [{"api": 1, "size": size} for size in Size])


@pydantic.dataclasses.dataclass(config={"extra": "allow"})
class Lenient:
    x: int


class TestModels:
    @pytest.mark.parametrize(
        "annotation",
        [
            *(date, datetime, time, timedelta, UUID, Decimal, Any, fh.JsonValue, dict, list),
            *(pydantic.JsonValue, dict[Size, list[date]], Mapping[int, Any], Any | None),
            *(int | None | MISSING, bool | int | float | str | None, dict[str, Patch]),
        ],
        ids=repr,
    )
    def test_one_that_keeps_each_member_is_plain(self, annotation):
        cls = model(annotation)
        assert fh.space_of(cls).record_class.is_plain
        members = samples_and_edges(fh.space_of(cls)["x"])
        assert repr([cls(x=x).x for x in members]) == repr(members)

    @pytest.mark.parametrize(
        "cls",
        [
            *(model(pydantic.HttpUrl), model(dict[str, Address]), model(date | datetime)),
            model(pydantic.JsonValue, str_max_length=30),
            model(dict[str, int], str_to_lower=True),
        ],
    )
    def test_one_that_may_not_is_tried(self, cls):
        assert not fh.space_of(cls).record_class.is_plain

    @pytest.mark.parametrize(
        ("annotation", "wrong"),
        [
            (pydantic.AwareDatetime, datetime(2024, 1, 1)),
            (list[pydantic.NaiveDatetime], [datetime(2024, 1, 1, tzinfo=UTC)]),
            (pydantic.UUID4 | None, UUID(int=0)),
            (Annotated[Decimal | None, Field(ge=10)], Decimal(9)),
            (pydantic.condecimal(ge=10, decimal_places=2), Decimal("10.001")),
            (Annotated[date, Field(ge=date(2025, 1, 1))], date(2024, 1, 1)),
        ],
        ids=lambda x: repr(x)[:40],
    )
    def test_one_keeps_its_own_rules_for_a_format(self, annotation, wrong):
        cls = model(annotation)
        space = fh.space_of(cls)
        assert_travels(space, samples_and_edges(space))
        with pytest.raises(fh.ElementError, match="refused its fields"):
            space.pack(cls.model_construct(x=wrong))
        assert isinstance(space.unpack(fh.value.Dict({"x": space["x"].pack(wrong)})), fh.Err)

    def test_a_refusal_gives_each_fault_without_pydantics_input_and_link(self):
        class Meeting(pydantic.BaseModel):
            start: pydantic.AwareDatetime
            end: pydantic.AwareDatetime

            @pydantic.model_validator(mode="after")
            def is_ordered(self):
                if self.end < self.start:
                    raise ValueError("it ends\ntoo early")
                return self

        def reason(offset):
            times = {"start": f"2030-01-02T10:00:00{offset}", "end": f"2030-01-02T09:00:00{offset}"}
            refusal = wire.from_plain(fh.space_of(Meeting), times)
            return refusal.reason.removeprefix("Meeting refused its fields: ")

        naive = "Input should have timezone info"
        assert reason("") == f"start: {naive}; end: {naive}"
        assert reason("Z") == "Value error, it ends\\ntoo early"

    @pytest.mark.parametrize(
        "x",
        [
            model(int, extra="allow")(x=1, colour="red"),
            model(int).model_validate({"x": 1, "colour": "red"}, extra="allow"),
            Lenient(x=1, colour="red"),
        ],
    )
    def test_extra_fields_are_never_dropped(self, x):
        space = fh.space_of(type(x))
        assert_travels(space, [type(x)(x=1)])
        assert [each.colour for each in routes.guards(space, [x, x])] == ["red", "red"]
        for route in ROUTES[1:]:
            with pytest.raises(fh.ElementError, match="colour: this extra field"):
                route(space, [x])


@dataclasses.dataclass
class Forking(Generic[T]):
    a: "Forking[list[T]]"
    b: "Forking[tuple[T]]"


def places_refused(annotation):
    with pytest.raises(fh.UnsupportedSpaceError) as caught:
        fh.space_of(annotation)
    places = [line.partition(": ")[0] for line in str(caught.value).splitlines()]
    return caught.value.path, places


class TestTheListOfRefusals:
    def test_it_has_every_place_in_every_branch(self):
        fields = [("a", bytes), ("fine", int), ("b", bytes), ("c", tuple[set, int, "Unknown"])]  # noqa: F821
        first = dataclasses.make_dataclass("First", fields)
        second = pydantic.create_model(
            "Second", hidden=(int, Field(exclude=True)), d=dict[bytes, complex]
        )
        path, places = places_refused(list[first | second])
        assert path == ("base", "First", "a")
        assert [place.removeprefix("base.") for place in places] == [
            *("First.a", "First.b", "First.c[0]", "First.c[2]"),
            *("Second.hidden", "Second.d.key", "Second.d.value"),
        ]

    def test_a_type_that_comes_again_adds_one_line(self):
        alias = bytes
        for level in range(25):
            alias = TypeAliasType(f"Level{level}", tuple[alias, alias])
        path, places = places_refused(alias)
        assert (path, len(places)) == ((0,) * 25, 26)

    def test_it_has_an_end(self):
        _, places = places_refused(Forking[int])
        assert (len(places), places[-1]) == (51, "There may be more.")
