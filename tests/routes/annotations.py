"""Generated annotations, each with the spec that `space_of` must read from it."""

import dataclasses
import functools
import math
import operator
import types
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict

import attrs
import msgspec
import numpy as np
import pydantic
from annotated_types import Gt, Interval, Len, MaxLen
from hypothesis import strategies as st
from numpy.typing import NDArray

import fehu_py as fh
from tests.sample_spaces import Gear, Move, Switch

Metres = NewType("Metres", float)

_LEAVES = [
    (bool, fh.Bool()),
    (int, fh.Int()),
    (float, fh.Float()),
    (str, fh.Text(None, charset=None)),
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


@st.composite
def annotated_types(draw, depth=2, with_structs=True):
    """Generate pairs of an annotation and its spec."""
    kinds = ["leaf", "record", "union", "optional", "tuple", "tuple of any length", "list", "model"]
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
        case "optional":
            annotation, spec = draw(children)
            return annotation | None, spec if spec.kind == "Optional" else fh.OptionalSpec(spec)
        case "tuple":
            annotations, specs = zip(*draw(st.lists(children, min_size=1, max_size=3)), strict=True)
            return tuple[annotations], fh.TupleSpec(specs)
        case _:
            item, spec = draw(children)
            annotation = list[item] if kind == "list" else tuple[item, ...]
            if draw(st.booleans()):
                return annotation, fh.SequenceSpec(spec)
            return Annotated[annotation, MaxLen(3)], fh.SequenceSpec(spec, max_length=3)


def _record(make, name, parts):
    fields = dict(zip("cab", parts, strict=False))
    cls = make(name, [(field, annotation) for field, (annotation, _) in fields.items()])
    return cls, fh.DictSpec({field: fields[field][1] for field in sorted(fields)})
