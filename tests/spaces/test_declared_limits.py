"""What a class or an alias declares is kept, or refused by name: it is never dropped in silence."""

import dataclasses
import math
import pickle
from collections import deque
from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar, TypeVarTuple

import attrs
import numpy as np
import pydantic
import pytest
from typing_extensions import TypeAliasType, TypedDict

import fehu_py as fh
from fehu_py import wire
from fehu_py.episodes.infos import write_info
from tests.refusals import raises_at
from tests.sample_spaces import Even

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
MASKED = Annotated[str, pydantic.PlainSerializer(lambda x: "***")]
Unit = Annotated[float, fh.Float(-1, 1)]


def model(annotation, default=..., **config):
    return pydantic.create_model("Task", __config__=config, answer=(annotation, default))


def dataclass_of(annotation):
    return dataclasses.make_dataclass("Task", [("answer", annotation)])


class ByMethod(pydantic.BaseModel):
    answer: str

    @pydantic.field_serializer("answer")
    def mask(self, answer):
        return "***"


class Inherited(ByMethod):
    pass


class Whole(pydantic.BaseModel):
    answer: str

    @pydantic.model_serializer
    def mask(self):
        return {}


@dataclasses.dataclass
class StdlibByMethod:
    answer: str

    @pydantic.field_serializer("*")
    def mask(self, answer):
        return "***"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: model(str, pydantic.Field(exclude=True)),
        lambda: model(str, pydantic.Field(exclude_if=bool)),
        lambda: model(MASKED),
        lambda: model(MASKED | None),
        lambda: model(Annotated[str, pydantic.WrapSerializer(lambda x, handler: "***")]),
        lambda: model(str, json_encoders={str: lambda x: "***"}),
        lambda: dataclass_of(Annotated[str, pydantic.Field(exclude=True)]),
        lambda: dataclasses.make_dataclass(
            "Task", [("answer", str, dataclasses.field(metadata={"exclude": True}))]
        ),
        lambda: pydantic.dataclasses.dataclass(dataclass_of(MASKED)),
        lambda: ByMethod,
        lambda: Inherited,
        lambda: Whole,
        lambda: StdlibByMethod,
    ],
)
def test_what_a_class_hides_is_refused_and_record_sends_it(make):
    cls = make()
    with raises_at(fh.UnsupportedSpaceError, "base", "answer", match=r"move it out.*record"):
        fh.space_of(list[cls])
    by_hand = fh.space_of(Annotated[cls, fh.record(cls, answer=fh.Text())])
    assert wire.to_plain(by_hand, cls(answer="42")) == {"answer": "42"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("write", [fh.value.of, write_info])
@pytest.mark.parametrize(
    "make",
    [
        lambda: model(str, pydantic.Field(exclude=True))(answer="secret"),
        lambda: model(str, pydantic.Field(exclude_if=bool))(answer="secret"),
        lambda: model(dict[str, MASKED])(answer={"key": "secret"}),
        lambda: model(str, json_encoders={str: lambda x: "***"})(answer="secret"),
        lambda: pydantic.dataclasses.dataclass(dataclass_of(MASKED))(answer="secret"),
        lambda: ByMethod(answer="secret"),
        lambda: Whole(answer="secret"),
    ],
)
def test_an_info_does_not_give_away_what_a_class_hides(make, write):
    task = make()
    with raises_at(fh.ElementError, "task", match="model_dump"):
        write({"task": task})
    dumped = pydantic.TypeAdapter(type(task)).dump_python(task, mode="json")
    assert "secret" not in repr(write({"task": dumped}))


@pytest.mark.parametrize("annotation", [list[str], Sequence[str], deque[str], Any])
def test_an_info_takes_a_model_that_only_pydantic_serialises(annotation):
    assert "42" in write_info({"task": model(annotation)(answer=["42"])})


def test_a_field_that_is_sent_as_it_is_is_not_refused():
    class Checked(pydantic.BaseModel):
        answer: pydantic.SerializeAsAny[str] = pydantic.Field(exclude=False, repr=False)

        @pydantic.field_validator("answer")
        @classmethod
        def keep(cls, answer):
            return answer

    assert wire.to_plain(fh.space_of(Checked), Checked(answer="42")) == {"answer": "42"}


@attrs.define(slots=False)
class AttrsBase:
    pass


@pydantic.dataclasses.dataclass
class PydanticBase:
    size: int = 0


@pytest.mark.parametrize("base", [AttrsBase, PydanticBase])
def test_a_dataclass_keeps_its_own_fields_whatever_its_base(base):
    @dataclasses.dataclass
    class Child(base):
        size: Annotated[int, fh.Int(0, 9)] = 0
        note: str = ""

    space, child = fh.space_of(Child), Child(3, "mine")
    assert space["size"] == fh.Int(0, 9)
    assert wire.to_plain(space, child) == {"note": "mine", "size": 3}
    assert space.unpack(space.pack(child)) == fh.Ok(child)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s: s,
        lambda s: fh.Dict(a=fh.Optional(s)),
        lambda s: fh.Sequence(s, stack=True),
        fh.Graph,
    ],
)
@pytest.mark.parametrize(
    ("plain", "twin"),
    [
        (fh.Int(0, None, np.uint16), fh.Int(0, 65535, np.uint16)),
        (fh.Float(5e-324, 1), fh.Float(0, 1, low_open=True)),
        (fh.Float(0, 1 - 2**-24, np.float32), fh.Float(0, 1, np.float32, high_open=True)),
    ],
)
def test_spaces_that_behave_differently_are_not_equal(wrap, plain, twin):
    plain, twin = wrap(plain), wrap(twin)
    assert fh.fingerprint(plain.spec) == fh.fingerprint(twin.spec)
    assert plain != twin and repr(plain) != repr(twin)
    assert pickle.loads(pickle.dumps(twin)) == twin
    assert [fh.space_of(Annotated[object, x]) for x in (plain, twin)] == [plain, twin]


def test_each_twin_of_an_int_draws_in_its_own_way():
    small, even = fh.Int(0, None, np.uint16), fh.Int(0, 65535, np.uint16)
    space = fh.space_of(tuple[*[Annotated[int, small], Annotated[int, even]] * 50])
    drawn = space.sample(rng=np.random.default_rng(0))
    assert max(drawn[::2]) < 1000 < np.median(drawn[1::2])
    assert fh.Int(0, 255, np.uint8) == fh.Int(0, None, np.uint8)


@pytest.mark.parametrize(
    ("annotation", "wider", "within"),
    [
        (Unit, fh.Float(-5, 5), fh.Float(0, 1)),
        (TypeAliasType("Named", Unit), fh.Float(-5, 5), fh.Float(-1, 1)),
        (Unit | None, fh.Optional(fh.Float(-5, 5)), fh.Optional(fh.Float(0, 1))),
        (tuple[Unit, ...], fh.Sequence(fh.Float(-5, 5)), fh.Sequence(fh.Float(0, 1))),
        (Unit, fh.Choice([0.5, 2.0]), fh.Choice([0.5, 1.0])),
        (Annotated[int, Even()], fh.Discrete(10), Even()),
    ],
)
def test_an_outer_space_must_lie_within_an_inner_one(annotation, wider, within):
    with pytest.raises(fh.UnsupportedSpaceError, match=r"not all of the type .*(Float\(-1|Even)"):
        fh.space_of(Annotated[annotation, wider])
    assert fh.space_of(Annotated[annotation, within]) == within


class Note(TypedDict):
    answer: str


@pytest.mark.parametrize(
    ("annotation", "answer"),
    [
        (str, "a"),
        (str, "abc"),
        (str, "abcd"),
        (Annotated[str, pydantic.Field(max_length=5)], "abcd"),
        (list[str | None], ["abcd"]),
        (Note, {"answer": "abcd"}),
        (model(str), {"answer": "abcd"}),
        (float, 1.0),
        (float, math.inf),
        (Annotated[float, pydantic.Field(allow_inf_nan=True)], math.inf),
    ],
)
def test_the_limits_of_a_config_are_in_the_spec_as_pydantic_applies_them(annotation, answer):
    cls = model(annotation, str_min_length=2, str_max_length=3, allow_inf_nan=False)
    try:
        is_valid = bool(cls(answer=answer))
    except pydantic.ValidationError:
        is_valid = False
    assert ({"answer": answer} in fh.from_spec(fh.space_of(cls).spec)) == is_valid


def test_only_a_model_has_its_config_in_model_config():
    @dataclasses.dataclass
    class Run:
        model_config: str = "small"

    @pydantic.dataclasses.dataclass(config=pydantic.ConfigDict(str_max_length=3))
    class Short:
        name: str

    assert Run() in fh.space_of(Run)
    assert fh.space_of(Short)["name"].max_length == 3


def test_a_variadic_parameter_must_come_last():
    def generic(*parameters):
        return dataclasses.make_dataclass("Row", [("x", T)], bases=(Generic[*parameters],))

    with pytest.raises(fh.UnsupportedSpaceError, match=r"write Generic\[T, \*Ts\]"):
        fh.space_of(generic(*Ts, T)[int, str, bool])
    assert fh.space_of(generic(T, *Ts)[bool, int, str])["x"] == fh.Bool()


@pytest.mark.parametrize("cls", [model(int), PydanticBase])
def test_an_old_pydantic_is_refused_by_its_version(cls, monkeypatch):
    monkeypatch.setattr(pydantic, "VERSION", "2.10.6")
    with pytest.raises(fh.UnsupportedSpaceError, match=r"pydantic 2\.11 or later.*2\.10\.6"):
        fh.space_of(cls)


def doubled(levels, is_generic=False):
    annotation = T if is_generic else bool
    for _ in range(levels):
        fields, bases = [("a", annotation), ("b", annotation)], (Generic[T],) * is_generic
        cls = dataclasses.make_dataclass("Level", fields, bases=bases)
        annotation = cls[T] if is_generic else cls
    return cls[bool] if is_generic else cls


@pytest.mark.parametrize("is_generic", [False, True])
def test_an_annotation_has_a_limit_on_leaves(is_generic):
    with pytest.raises(fh.UnsupportedSpaceError, match=r"131072 leaves.*limit.*2\*\*16"):
        fh.space_of(doubled(30, is_generic))


def test_many_leaves_are_read_and_share_no_stream():
    space = fh.space_of(tuple[*[dataclass_of(tuple[*[bool] * 100])] * 101])
    assert fh.flatdim(space) == 10_100
    space[0].seed(0)
    assert space[0].np_random is not space[1].np_random


class Odd:
    def contains(self, x):
        return x % 2 == 1


@pytest.mark.parametrize(
    ("bases", "name"),
    [
        ((fh.Discrete,), "contains"),
        ((fh.Box,), "__contains__"),
        ((Even,), "check"),
        ((Odd, fh.Discrete), "mixed_in"),
    ],
)
def test_a_subclass_cannot_redefine_membership(bases, name):
    with pytest.raises(fh.ArgumentTypeError, match=r"Mine overrides .*Derived with partial=True"):
        type("Mine", bases, {name: Odd.contains})
