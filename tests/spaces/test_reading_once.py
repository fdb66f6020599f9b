"""An annotation is read once, and a model that only checks its annotations is built once."""

import dataclasses
import enum
import gc
import pickle
import weakref
from typing import Annotated, Literal

import numpy as np
import pydantic
import pytest
from annotated_types import Le
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import core_schema
from typing_extensions import TypeAliasType, TypedDict

import fehu_py as fh
from fehu_py.spaces.base import unseeded_copy
from fehu_py.spaces.compiler import from_builtin, membership_test, restorer, to_builtin
from fehu_py.wire import from_plain, to_plain


@dataclasses.dataclass
class Left:
    n: int


@dataclasses.dataclass
class Right:
    n: int


class TestTheCache:
    def test_callers_share_compiled_jobs_but_no_stream(self):
        first = fh.space_of(Left | Right)
        first.seed(0)
        first["Left"]["n"].seed(0)
        second = fh.space_of(Left | Right)
        assert membership_test(first) is membership_test(second)
        assert second.np_random is second["Left"]["n"].np_random is fh.Bool().np_random

    def test_equal_annotations_keep_their_own_spaces(self):
        assert [type(fh.space_of(Literal[x]).sample()) for x in (1, True)] == [int, bool]
        for option in (1, True):
            assert fh.space_of(Annotated[int, fh.Choice([option])]).sample() is option

    def test_a_string_means_what_its_caller_means_now(self):
        annotation = list["Item"]  # noqa: F821
        caller = {"fh": fh, "annotation": annotation}
        for cls in (Left, Right):
            caller["Item"] = cls
            assert eval("fh.space_of(annotation)", caller).base == fh.space_of(cls)

    def test_a_class_is_read_with_each_callers_namespace(self):
        @dataclasses.dataclass
        class Holder:
            item: "Left"

        assert fh.space_of(Holder)["item"] == fh.space_of(Left)
        assert fh.space_of(Holder, namespace={"Left": Right})["item"] == fh.space_of(Right)
        assert fh.space_of(Holder)["item"] == fh.space_of(Left)

    def test_a_class_is_let_go_as_other_annotations_are_read(self):
        cls = dataclasses.make_dataclass("Passing", [("n", int)])
        membership_test(fh.space_of(cls))
        reference = weakref.ref(cls)
        del cls
        for _ in range(128):
            fh.space_of(list[bool])
        gc.collect()
        assert reference() is None

    @pytest.mark.parametrize("double", [lambda x: tuple[x, x], lambda x: tuple[x, x] | None])
    def test_aliases_that_double_are_refused(self, double):
        alias = bool
        for level in range(30):
            alias = TypeAliasType(f"Level{level}", double(alias))
        with pytest.raises(
            fh.UnsupportedSpaceError, match=r"limit for an annotation|at most 32 levels"
        ):
            fh.space_of(alias)


def test_a_copy_keeps_all_but_the_stream():
    level = enum.IntEnum("Level", {"LOW": 5, "HIGH": 0})
    base = unseeded_copy(fh.Choice(level).base)
    assert (1 in base, level.HIGH in base) == (True, False)
    named = fh.Bool()
    named.name = "door"
    assert unseeded_copy(fh.Tuple([named]))[0].name == "door"


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Inner(BaseModel):
    x: Annotated[float, fh.Float(0, 1)]


class Order(BaseModel):
    model_config = ConfigDict(str_max_length=5)

    count: int = Field(3, ge=1, le=9, alias="Count")
    colour: Colour
    side: Literal["left", "right"]
    note: str | None = None
    inner: list[Inner] = Field(max_length=2)
    pair: tuple[Left, bool]


class Validated(BaseModel):
    x: int

    @pydantic.field_validator("x")
    @classmethod
    def keep(cls, x):
        return x


class WithPostInit(Inner):
    def model_post_init(self, context):
        pass


class WithInit(Inner):
    def __init__(self, **fields):
        super().__init__(**fields)


class WithOwnValidate(Inner):
    @classmethod
    def model_validate(cls, *arguments, **options):
        return super().model_validate(*arguments, **options)


class WithPrivate(Inner):
    _secret: int = 0


class Small(TypedDict):
    x: Annotated[list[Annotated[int, Le(3)]], fh.Sequence(fh.Int(), as_list=True)]


def model(annotation, **config):
    return pydantic.create_model("Model", x=annotation, __config__=config)


class TestPlainModels:
    def test_one_is_read_and_built_directly(self, monkeypatch):
        space = fh.space_of(Order)
        x = space.sample(rng=np.random.default_rng(0))
        builds, validate = [], Order.model_validate
        monkeypatch.setattr(
            Order, "model_validate", lambda *a, **k: builds.append(a) or validate(*a, **k)
        )
        plain, builtin = to_plain(space, x), to_builtin(space)(x)
        assert from_plain(space, plain).unwrap() == x
        assert from_builtin(space)(builtin) == restorer(space)(builtin) == x
        assert not builds

    def test_one_draws_and_decodes_as_its_tried_record_does(self):
        space = fh.space_of(Order)
        for tried in (fh.record(Order, **space.spaces), pickle.loads(pickle.dumps(space))):
            assert not tried.record_class.is_plain
            ours, theirs = (
                fh.Sequence(each, min_length=9, max_length=9).sample(rng=np.random.default_rng(0))
                for each in (space, tried)
            )
            assert ours == theirs
            for x in ours:
                a, b = (from_plain(each, to_plain(each, x)).unwrap() for each in (space, tried))
                assert (a, a.model_fields_set) == (b, b.model_fields_set)

    def test_wider_spaces_are_still_tried(self):
        cls = model(Annotated[int, Le(3)])
        assert fh.space_of(cls).record_class.is_plain
        with pytest.raises(fh.ElementError, match="refused its fields"):
            to_plain(fh.record(cls, x=fh.Int(0, 9)), cls.model_construct(x=7))

    @pytest.mark.parametrize(
        "cls",
        [
            *(Validated, WithPostInit, WithInit, WithOwnValidate, WithPrivate),
            model(Validated),
            model(Annotated[int, AfterValidator(abs)]),
            model(
                Annotated[int, pydantic.GetPydanticSchema(lambda *_: core_schema.int_schema(le=3))]
            ),
            model(str, str_to_lower=True),
            model(int, extra="allow"),
            model(Annotated[str, fh.Text(9)], str_max_length=3),
            model(Annotated[float, fh.Int(0, 3)]),
            model(Annotated[float | int, Field(union_mode="left_to_right")]),
            model(Small),
            model(Small.__annotations__["x"]),
        ],
    )
    def test_one_that_may_refuse_or_change_a_member_is_tried(self, cls):
        assert not fh.space_of(cls).record_class.is_plain
