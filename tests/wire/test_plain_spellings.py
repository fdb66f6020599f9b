"""`from_plain` reads the JSON of pydantic and msgspec, and never takes it for another element."""

import dataclasses
import datetime
import enum
import functools
import json
import operator
import random
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired

import msgspec
import numpy as np
import pydantic
import pytest
from annotated_types import Interval
from pydantic.alias_generators import to_camel
from pydantic_core import MISSING
from typing_extensions import TypedDict

import fehu_py as fh
from fehu_py import wire
from fehu_py.remote import serve
from tests.effort import scaled
from tests.remote.peers import ask, json_client
from tests.sample_spaces import every_space, same_element
from tests.stored import subjects, subjects_0_2, test_stored, test_stored_0_2
from tests.wire.mutations import mutated_tree
from tests.wire.tools import CALLS, Drive

Size = enum.Enum("Size", {"SMALL": "s", "LARGE": "l"})
Colour = enum.StrEnum("Colour", "RED GREEN")
Finite = Annotated[float, Interval(ge=-1e9, le=1e9)]
FORMATTED = [
    datetime.date,
    datetime.datetime,
    datetime.time,
    datetime.timedelta,
    uuid.UUID,
    Decimal,
]
TEXTS = [str, Size, Colour, Literal["a", "b"], *FORMATTED]


class Note(TypedDict):
    text: str
    due: NotRequired[datetime.date | None]


def union(*types):
    return functools.reduce(operator.or_, types)


def drawn_type(rng, make_class, depth):
    """Draw an annotation. The branches of a union differ in JSON, as both libraries want."""
    inner = functools.partial(drawn_type, rng, make_class, depth - 1)
    # Before 0.22, msgspec cannot write a key that is a plain Enum.
    enum_key = Colour if make_class is drawn_struct else Size
    leaves = [
        lambda: rng.choice([bool, int, Finite, Note, dict[str, Any]]),
        lambda: rng.choice(TEXTS),
        lambda: union(int, Finite, bool, rng.choice([str, Size, datetime.date]), list[str]),
    ]
    others = [
        lambda: list[inner()],
        lambda: tuple[inner(), inner()],
        lambda: dict[rng.choice([str, int, enum_key, Literal["a", "b"]]), inner()],
        lambda: union(list[inner()], None),
        lambda: make_class(rng, depth - 1),
        lambda: union(*(make_class(rng, depth - 1, tag) for tag in "AB"), int, None),
    ]
    return rng.choice(leaves + others if depth else leaves)()


def drawn_model(rng, depth, tag=None):
    fields = {"kind": Literal[tag]} if tag else {}
    for i in range(rng.randint(1, 4)):
        annotation = drawn_type(rng, drawn_model, depth)
        alias = rng.choice(["alias", "serialization_alias", None])
        options = {alias: f"Key {i}"} if alias else {}
        if rng.random() < 0.2:
            annotation, options["default"] = union(annotation, MISSING), MISSING
        fields[f"the_field_{i}"] = annotation, pydantic.Field(**options)
    config = {"alias_generator": rng.choice([None, to_camel]), "frozen": rng.random() < 0.5}
    return pydantic.create_model(f"Model{tag or ''}", __config__=config, **fields)


def drawn_struct(rng, depth, tag=None):
    fields = []
    for i in range(rng.randint(1, 4)):
        annotation = drawn_type(rng, drawn_struct, depth)
        is_omittable = rng.random() < 0.2
        rest = (
            [union(annotation, msgspec.UnsetType), msgspec.UNSET] if is_omittable else [annotation]
        )
        fields.append((f"the_field_{i}", *rest))
    rename = rng.choice([None, "camel", "kebab"])
    tag = tag or rng.choice([None, True, 7])
    return msgspec.defstruct(f"Struct{tag}", fields, tag=tag, rename=rename, kw_only=True)


def model_texts(x):
    return x.model_dump_json(), x.model_dump_json(by_alias=True)


@pytest.mark.parametrize(
    ("make_class", "texts_of"),
    [(drawn_model, model_texts), (drawn_struct, lambda x: [msgspec.json.encode(x)])],
    ids=["pydantic", "msgspec"],
)
def test_what_the_library_writes_is_read_as_an_equal_object(make_class, texts_of):
    for seed in range(scaled(40)):
        space = fh.space_of(make_class(random.Random(seed), 2))
        rng, mutations = np.random.default_rng(seed), random.Random(seed)
        for x in (space.sample(rng=rng) for _ in range(4)):
            for data in map(json.loads, texts_of(x)):
                found = wire.from_plain(space, data).unwrap()
                assert found == x, seed
                assert space.pack(found) == space.pack(x), seed  # To `==`, 1 is 1.0 and True.
                match wire.from_plain(space, mutated_tree(data, mutations)):
                    case fh.Ok(other):
                        assert other in space
                    case refusal:
                        assert " raised " not in refusal.reason


def assert_same_or_refused(space, data, x):
    result = wire.from_plain(space, data)
    assert isinstance(result, fh.Err) or same_element(result.value, x), data


@pytest.mark.parametrize(
    ("tests", "spaces"), [(test_stored, subjects.spaces), (test_stored_0_2, subjects_0_2.spaces)]
)
def test_the_data_that_a_release_stored_is_never_another_element(tests, spaces):
    for name, space in spaces().items():
        entry = tests.STORED["spaces"][name]
        for x, data in zip(tests.opened(entry["elements"]), entry["plain"], strict=True):
            assert_same_or_refused(space, data, x)


@every_space
def test_data_by_index_is_never_another_element(space):
    x = space.sample(rng=np.random.default_rng(0))
    assert_same_or_refused(space, wire.to_plain(space, x, indices=True), x)


Swapped = enum.Enum("Swapped", {"A": "B", "B": "A", "C": "c"})


class Crossed(pydantic.BaseModel):
    a: int = pydantic.Field(alias="b")
    b: int = pydantic.Field(alias="c")


@pytest.mark.parametrize(
    "annotation",
    [
        int | list[int],
        list[int] | tuple[int, int] | None,
        list[int | list[int]] | int,
        dict[str, int] | int,
        enum.IntEnum("Count", "ONE TWO") | int,
        Literal[1, 0, 2] | float,
        Literal["1", "0"] | int,
        Swapped | str,
        Crossed,
    ],
)
def test_data_that_looks_like_a_new_spelling_keeps_its_meaning(annotation):
    space, rng = fh.space_of(annotation), np.random.default_rng(0)
    edges = [space.unpack(v).unwrap() for v in space.boundary_values(thorough=True)]
    for x in edges + [space.sample(rng=rng) for _ in range(20)]:
        assert same_element(wire.from_plain(space, wire.to_plain(space, x)).unwrap(), x)
        assert_same_or_refused(space, wire.to_plain(space, x, indices=True), x)


class Parcel(pydantic.BaseModel):
    item_id: int = pydantic.Field(validation_alias=pydantic.AliasChoices("id", "sku"))
    size: Size = Size.SMALL


@pydantic.dataclasses.dataclass
class Shelf:
    row_number: int = pydantic.Field(alias="row")


class Stop(msgspec.Struct, tag=True):
    pass


class Go(msgspec.Struct, tag=1, rename="camel"):
    top_speed: Annotated[int, Interval(le=9)]


def read(annotation, data):
    return wire.from_plain(fh.space_of(annotation), data)


@pytest.mark.parametrize(
    ("annotation", "data", "x"),
    [
        (Parcel, {"sku": 1, "size": "l"}, Parcel(id=1, size=Size.LARGE)),
        (Shelf, {"row": 1}, Shelf(row=1)),
        (Stop | Go, {"type": "Stop"}, Stop()),
        (Stop | Go, {"Go": {"type": 1, "topSpeed": 2}}, Go(2)),
        (dict[Size, int], {"l": 1, "SMALL": 2}, {Size.LARGE: 1, Size.SMALL: 2}),
        (Swapped, "A", Swapped.A),
        (Decimal, 0.1, Decimal("0.1")),
        (Decimal, 10**30, Decimal(10**30)),
        (int | float | bool, 1, 1),
        (int | float | bool, 1.0, 1.0),
        (int | float | bool, True, True),
        (int | Decimal, 1, 1),
        (int | Decimal, 1.5, Decimal("1.5")),
        (int | str, 1.0, 1),
        (int | list[int], [2, 3], [2, 3]),
        (int | list[int], {"list": [0, 3]}, [0, 3]),
        (int | dict[str, int], {"int": 3}, 3),
        (int | dict[str, int], {"dict": {"int": 3}}, {"int": 3}),
    ],
)
def test_each_other_spelling(annotation, data, x):
    assert repr(read(annotation, data).unwrap()) == repr(x)


@pytest.mark.parametrize(
    ("annotation", "data", "path", "words"),
    [
        (Parcel, {"id": 1, "item_id": 1}, (), "'id' and 'item_id' name one field"),
        (Parcel, {"id": 1, "sku": 1}, (), "'id' and 'sku' name one field"),
        (Crossed, {"b": 1, "c": 2}, (), "unexpected key 'c'"),
        (Swapped, "c", (), "write the string 'C'"),
        (Go, {"type": True, "topSpeed": 2}, (), "expected 1 under the key 'type', got true"),
        (Stop | Go, {"type": 1, "topSpeed": 10}, ("Go", "top_speed"), "upper bound 9"),
        (Stop | Go, {"type": 1, "speed": 1}, (), "as 'Go', missing key 'top_speed'"),
        (dict[Size, int], {"s": 1, "SMALL": 2}, ("SMALL",), "repeated"),
        (Decimal, True, (), "a finite decimal"),
        (Decimal, float("inf"), (), "a finite decimal"),
        pytest.param(Decimal, 10**5000, (), "a finite decimal", id="huge"),
        (datetime.date | str, "2024-02-29", (), "fits each of 'date', 'str'"),
        (datetime.date | int, "2023-02-29", (), "as 'date', expected a date that exists"),
        (int | list[int], [0, 3], (), "needs its label"),
        (int | dict[str, str], {"int": "a"}, ("int",), "expected an integer"),
        (Literal[1, 2] | list[int], 1, (), "write the string '1'"),
    ],
)
def test_a_spelling_that_is_wrong_or_unclear_is_refused(annotation, data, path, words):
    refusal = read(annotation, data)
    assert refusal.path == path
    assert words in refusal.reason


def test_by_index_a_branch_and_an_option_have_one_spelling():
    assert wire.from_plain(CALLS, {"dx": 0.5}) == fh.Ok(Drive(0.5))
    assert isinstance(wire.from_plain(CALLS, {"dx": 0.5}, indices=True), fh.Err)
    assert isinstance(wire.from_plain(fh.Choice(Size), "s", indices=True), fh.Err)


@pytest.mark.parametrize("innermost", [1, "no number"])
def test_nested_unions_do_not_read_the_innermost_data_once_for_each_way_there(innermost):
    reads, depth = [], 6

    class Watched(dict):
        def items(self):
            reads.append(self)
            return super().items()

    annotation, data = dict[str, int], Watched(n=innermost)
    for _ in range(depth):
        # `inner` is read first, so each branch gets to the bottom before its tag is seen.
        fields = {tag: [("inner", annotation), ("tag", Literal[tag])] for tag in "AB"}
        annotation = union(*(dataclasses.make_dataclass(tag, fields[tag]) for tag in "AB"))
        data = {"inner": data, "tag": "B"}
    result = read(annotation, data)
    assert isinstance(result, fh.Ok) == (innermost == 1)
    assert len(reads) <= 2 * depth**2 + 1
    assert len(str(result)) < 500


def test_no_refusal_is_worded_for_a_record_when_another_takes_the_keys(monkeypatch):
    monkeypatch.setattr("fehu_py.wire.plain.reading.wrong_keys", None)
    assert read(Parcel | Shelf | Go, {"type": 1, "topSpeed": 2}) == fh.Ok(Go(2))


def test_data_that_is_given_twice_makes_two_elements():
    shared = ["a"]
    first, second = read(int | list[int | list[str]], [shared, shared]).unwrap()
    assert first == second == shared
    assert first is not second


class Address(pydantic.BaseModel):
    city: str = "Oslo"
    lines: list[str] = []


class Update(pydantic.BaseModel):
    user_id: int = pydantic.Field(alias="userId")
    name: str | None = None
    limit: int | MISSING = MISSING
    addresses: dict[str, Address] = {}


class CheckedUpdate(Update):
    @pydantic.field_validator("name")
    @classmethod
    def strip(cls, name):
        return name and name.strip()


class Updates(fh.Env):
    """Shows which fields of an action are set."""

    def __init__(self, model):
        super().__init__(observation_space=fh.Json(), action_space=fh.space_of(model))

    def _reset(self, seed, options):
        return None, {}

    def _step(self, action):
        return fh.Step([action.model_dump(exclude_unset=True), sorted(action.model_fields_set)])


PATCHES = [
    {"user_id": 1},
    {"user_id": 1, "name": None, "limit": 2},
    {"user_id": 1, "addresses": {"home": {"city": "Oslo"}, "work": {}}},
]


@pytest.mark.parametrize("model", [Update, CheckedUpdate])
def test_a_missing_field_stays_unset_through_the_guards(model):
    env = Updates(model)
    env.reset()
    for patch in PATCHES:
        action = wire.from_plain(env.action_space, patch).unwrap()
        assert action == model.model_validate(patch, by_name=True)
        assert env.step(action).observation == [patch, sorted(patch)]
    assert wire.from_plain(env.action_space, {"userId": 1}).unwrap().model_fields_set == {"user_id"}
    codec = wire.Codec(env.action_space)
    assert codec.decode(codec.encode(action)).unwrap().model_fields_set == set(model.model_fields)


@pytest.mark.slow
def test_a_missing_field_stays_unset_for_a_json_client():
    with serve(lambda: Updates(Update)) as server, json_client(server.url) as (client, _):
        ask(client, type="reset")
        for patch in PATCHES:
            assert ask(client, type="step", action=patch)["observation"] == [patch, sorted(patch)]


@pytest.mark.parametrize(
    "x", [Address(city="Bergen", lines=["a"]), pydantic.RootModel[list[int]]([1])], ids=repr
)
def test_a_model_is_built_as_pydantic_builds_it(x):
    space = fh.space_of(type(x))
    found = wire.from_plain(space, wire.to_plain(space, x)).unwrap()
    assert found.__getstate__() == x.__getstate__()
    assert (repr(found), found.model_copy(deep=True)) == (repr(x), x)
