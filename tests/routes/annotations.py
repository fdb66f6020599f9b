"""Generated annotations, each with the spec that `space_of` must read from it."""

import dataclasses
import functools
import math
import operator
import types
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID

import attrs
import msgspec
import numpy as np
import pydantic
from annotated_types import Gt, Interval, Len, MaxLen
from hypothesis import strategies as st
from numpy.typing import NDArray
from pydantic_core import MISSING

import fehu_py as fh
from tests.sample_spaces import Gear, Move, Switch

Metres = NewType("Metres", float)

_OPEN = fh.Text(None, charset=None)
_LEAVES = [
    (bool, fh.Bool()),
    (int, fh.Int()),
    (float, fh.Float()),
    (str, _OPEN),
    (Metres, fh.Float()),
    (Move, fh.Choice(Move)),
    (Gear, fh.Choice(Gear)),
    (Literal[4, 1, 2], fh.Choice([1, 2, 4])),
    (Literal["up", "down"], fh.Choice(["down", "up"])),
    (Annotated[int, Interval(gt=-1, le=9)], fh.Int(0, 9)),
    (Annotated[float, Gt(0)], fh.Float(math.nextafter(0, 1))),
    (Annotated[float, msgspec.Meta(ge=-1, le=1)], fh.Float(-1, 1)),
    (Annotated[float, fh.Float(-1, 1, np.float32)], fh.Float(-1, 1, np.float32)),
    (Annotated[int, pydantic.Field(ge=1, lt=4)], fh.Int(1, 3)),
    (Annotated[str, Len(1, 4)], fh.Text(4, min_length=1, charset=None)),
    (Annotated[str, Switch()], Switch()),
    (Annotated[int, fh.Discrete(3)], fh.Discrete(3)),
    (Annotated[NDArray[np.float32], fh.Box(-1, 1, (2,))], fh.Box(-1, 1, (2,))),
    (fh.JsonValue, fh.Json()),
    (pydantic.JsonValue, fh.Json()),
    (Literal["auto"] | str, _OPEN),
    (dict, fh.Map(_OPEN, fh.Json())),
    (dict[str, Any], fh.Map(_OPEN, fh.Json())),
    (list[object], fh.Sequence(fh.Json())),
    *((cls, fh.Formatted(cls)) for cls in (date, datetime, time, timedelta, UUID, Decimal)),
    (pydantic.HttpUrl, fh.Formatted(pydantic.HttpUrl)),
]
_KEYS = [
    (str, _OPEN),
    (int, fh.Int()),
    (Move, fh.Choice(Move)),
    (Literal["up", "down"], fh.Choice(["down", "up"])),
    (date, fh.Formatted(date)),
]

_ANY_TYPE = pydantic.ConfigDict(arbitrary_types_allowed=True)
_CLASS_MAKERS = [
    dataclasses.make_dataclass,
    lambda name, fields: attrs.make_class(name, {n: attrs.field(type=t) for n, t in fields}),
    lambda name, fields: NamedTuple(name, fields),
]


def _called_typed_dict(name, fields):
    return TypedDict(name, dict(fields))


def _typed_dict(name, fields):
    return types.new_class(
        name, (TypedDict,), {}, lambda body: body.update(__annotations__=dict(fields))
    )


def _model(name, fields):
    return pydantic.create_model(name, __config__=_ANY_TYPE, **{n: (t, ...) for n, t in fields})


def _partial_dict(name, fields):
    return TypedDict(name, dict(fields), total=False)


def _dict_of_unrequired(name, fields):
    return TypedDict(name, {n: NotRequired[t] for n, t in fields})


def _unset_struct(name, fields):
    return msgspec.defstruct(name, [(n, t | msgspec.UnsetType, msgspec.UNSET) for n, t in fields])


def _missing_model(name, fields):
    declared = {n: (t | MISSING, MISSING) for n, t in fields}
    return pydantic.create_model(name, __config__=_ANY_TYPE, **declared)


@st.composite
def annotated_types(draw, depth=2, with_structs=True):
    """Generate pairs of an annotation and its spec."""
    kinds = ["leaf", "record", "union", "optional", "tuple", "tuple of any length", "list", "model"]
    kinds += ["map", "patch", "model of a patch", "tagged union"]
    kind = draw(st.sampled_from(kinds if depth else kinds[:1]))
    if kind == "leaf":
        annotation, space = draw(st.sampled_from(_LEAVES))
        return annotation, space.spec
    children = annotated_types(depth - 1, with_structs)
    makers = _CLASS_MAKERS + [msgspec.defstruct] * with_structs
    match kind:
        case "record":
            make = draw(st.sampled_from([*makers, _typed_dict, _called_typed_dict]))
            return _record(make, "Item", draw(st.lists(children, max_size=3)))
        case "model":  # pydantic has rules of its own for the classes that it holds.
            return _record(_model, "Item", draw(st.lists(annotated_types(0), max_size=3)))
        case "union":
            branches = {"int": (int, fh.Int().spec)} if draw(st.booleans()) else {}
            for label in ("Say", "Drop"):
                make = draw(st.sampled_from(makers))
                branches[label] = _record(make, label, draw(st.lists(children, max_size=2)))
            union = functools.reduce(operator.or_, [member for member, _ in branches.values()])
            labels = sorted(branches)
            return union, fh.OneOfSpec([branches[label][1] for label in labels], labels)
        case "patch":
            make = draw(
                st.sampled_from(
                    [_partial_dict, _dict_of_unrequired, *[_unset_struct] * with_structs]
                )
            )
            return _patch(make, draw(st.lists(children, min_size=1, max_size=3)))
        case "model of a patch":
            return _patch(
                _missing_model, draw(st.lists(annotated_types(0), min_size=1, max_size=3))
            )
        case "tagged union":
            drop, say = (
                _record(
                    _called_typed_dict,
                    label,
                    [
                        (Literal[label], fh.Choice([label]).spec),
                        *draw(st.lists(children, max_size=2)),
                    ],
                )
                for label in ("Drop", "Say")
            )
            return say[0] | drop[0], fh.OneOfSpec([drop[1], say[1]], ["Drop", "Say"])
        case "map":
            (key, key_space), (item, spec) = draw(st.sampled_from(_KEYS)), draw(children)
            annotation = draw(st.sampled_from([dict, Mapping]))[key, item]
            if draw(st.booleans()):
                return annotation, fh.MapSpec(key_space.spec, spec)
            return Annotated[annotation, Len(1, 2)], fh.MapSpec(key_space.spec, spec, 1, 2)
        case "optional":
            annotation, spec = draw(children)
            has_none = spec.kind in ("Optional", "Json")
            return annotation | None, spec if has_none else fh.OptionalSpec(spec)
        case "tuple":
            annotations, specs = zip(*draw(st.lists(children, min_size=1, max_size=3)), strict=True)
            return tuple[annotations], fh.TupleSpec(specs)
        case _:
            item, spec = draw(children)
            of_lists = draw(st.sampled_from([list, Sequence]))
            annotation = of_lists[item] if kind == "list" else tuple[item, ...]
            if draw(st.booleans()):
                return annotation, fh.SequenceSpec(spec)
            return Annotated[annotation, MaxLen(3)], fh.SequenceSpec(spec, max_length=3)


def _patch(make, parts):
    return _record(make, "Item", [(each, fh.OmittableSpec(spec)) for each, spec in parts])


def _record(make, name, parts):
    fields = dict(zip("cab", parts, strict=False))
    cls = make(name, [(field, annotation) for field, (annotation, _) in fields.items()])
    return cls, fh.DictSpec({field: fields[field][1] for field in sorted(fields)})
