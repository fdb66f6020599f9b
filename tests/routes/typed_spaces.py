"""Generated typed spaces: records of each sort of class, Choices, `Derived`, Unions and Optionals.

`typed_spaces()` nests them in every kind, and `same` compares their elements. The classes are
defined in this module, so that the spaces pickle and reach a worker.
"""

import collections
import dataclasses
import datetime
import decimal
import enum
import uuid
from typing import Any, TypedDict

import attrs
import msgspec
import pydantic
from hypothesis import given, settings
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.testing import specs
from tests.sample_spaces import Even, Gear, Move, Phasor, Switch, same_element


def _checks_nothing(self, *field_and_value):
    """Having a hook at all makes a record try its constructor."""


def _class_of(sort, name, fields):
    typed = [(field, Any) for field in fields]
    match sort:
        case "Dataclass":
            return dataclasses.make_dataclass(name, typed)
        case "Frozen":
            return dataclasses.make_dataclass(name, typed, frozen=True, slots=True, kw_only=True)
        case "Hooked":
            hooks = {"__post_init__": _checks_nothing}
            return dataclasses.make_dataclass(name, typed, namespace=hooks)
        case "Attrs":
            return attrs.make_class(name, list(fields), frozen=True, slots=True)
        case "Validated":
            return attrs.make_class(
                name, {f: attrs.field(validator=_checks_nothing) for f in fields}
            )
        case "NamedTuple":
            return collections.namedtuple(name, list(fields))
        case "TypedDict":
            return TypedDict(name, dict(typed))
        case "Struct":
            return msgspec.defstruct(name, typed)
        case "Model":
            return pydantic.create_model(name, **dict.fromkeys(fields, (Any, ...)))


SORTS = [
    *("Dataclass", "Frozen", "Hooked", "Attrs", "Validated"),
    *("NamedTuple", "TypedDict", "Struct", "Model"),
]
# A record sorts its fields, so these are declared out of order.
FIELDS = ["a", "ba", "cab", ""]
CLASSES = {(sort, f): _class_of(sort, f"{sort}_{f}", f) for sort in SORTS for f in FIELDS}
for _class in CLASSES.values():
    _class.__module__ = __name__
    globals()[_class.__name__] = _class


@dataclasses.dataclass
class Parcel:
    content: Any


class Parcels(fh.Derived):
    """A user's space over any base."""

    def _to_base(self, x):
        return x.content

    def _from_base(self, b):
        return Parcel(b)


class Offset(fh.Derived):
    """Integers that are not their base's, so a route that skips the conversion shows."""

    def __init__(self, offset):
        super().__init__(fh.Discrete(4))
        self.offset = offset

    def _to_base(self, x):
        return x - self.offset

    def _from_base(self, b):
        return b + self.offset


class Level(enum.StrEnum):
    LOW = "HIGH"
    HIGH = "LOW"


# Many of these options could be taken for indices, or for each other's labels.
_OPTIONS = [
    *(Move, Gear, Level, ["left", "right"], ["1", "0"], [(0, 1), (1, 0), (-1, 0)]),
    *([True, False], [1, 2, 4], [2, 1, 0], [0.0, 0.5, 1.0]),
]

_FORMATTED = [
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
    *(uuid.UUID, decimal.Decimal, pydantic.AnyUrl),
]
_KEYS = [
    *map(fh.Choice, [Move, Gear, Level, [2, 1, 0]]),
    *(fh.Text(2), fh.Int(), Offset(2), Even(), fh.Formatted(uuid.UUID)),
]

_TYPED_LEAVES = st.one_of(
    st.sampled_from(_OPTIONS).map(fh.Choice),
    st.sampled_from([Switch, Phasor, Even]).map(lambda make: make()),
    st.integers(-1, 2).map(Offset),
    st.sampled_from(_FORMATTED).map(fh.Formatted),
    st.builds(fh.Choice, st.just([None, "x"]), labels=st.just(["nothing", "something"])),
)
_PLAIN_LEAVES = specs(max_depth=0).map(fh.from_spec)
_COMPOSITES = [
    *("record", "record", "record", "Derived", "Union", "Optional"),
    *("Tuple", "Dict", "Sequence", "OneOf", "Graph", "Map", "Omittable"),
]


KINDS = ["leaf", *_COMPOSITES]


def typed_spaces(max_depth=2, kind=None):
    """Generate spaces whose elements are not all built-in ones. `kind` fixes the outermost."""
    spaces = _spaces(max_depth, True, kind)
    return spaces.filter(lambda space: space != fh.from_spec(space.spec))


@st.composite
def _spaces(draw, depth, may_hold_graph, kind=None):
    kind = kind or draw(st.sampled_from(KINDS if depth else ["leaf"]))
    if kind == "leaf" or (kind == "Graph" and not may_hold_graph):
        return draw(_TYPED_LEAVES | _PLAIN_LEAVES)
    children = _spaces(depth - 1, may_hold_graph and kind != "Graph")
    some = st.lists(children, min_size=1, max_size=3)
    rows = children.filter(lambda space: has_leaves(space.spec))
    match kind:
        case "record":
            sort, fields = draw(st.sampled_from(SORTS)), draw(st.sampled_from(FIELDS))
            return fh.record(CLASSES[sort, fields], **{name: draw(children) for name in fields})
        case "Derived":
            return Parcels(draw(children))
        case "Union":
            return _union_of(draw(some))
        case "Optional":
            base = draw(children)
            is_refused = None in base or base.spec.kind in ("Optional", "Omittable", "Json")
            return base if is_refused else fh.Optional(base)
        case "Omittable":
            base, marker = draw(children), draw(st.sampled_from([fh.ABSENT, msgspec.UNSET]))
            is_refused = marker in base or base.spec.kind == "Omittable"
            return base if is_refused else fh.Omittable(base, absent=marker)
        case "Map":
            key, longest = draw(st.sampled_from(_KEYS)), draw(st.sampled_from([2, None]))
            return fh.Map(key, draw(children), max_length=longest)
        case "Tuple":
            return fh.Tuple(draw(some))
        case "Dict":
            return fh.Dict(list(zip("zyx", draw(some), strict=False)))
        case "Sequence":
            is_stacked, longest = draw(st.booleans()), draw(st.sampled_from([3, 1, None]))
            base = draw(rows if is_stacked else children)
            return fh.Sequence(base, max_length=longest, stack=is_stacked)
        case "OneOf":
            branches = draw(some)
            needs_labels = len({branch.spec for branch in branches}) < len(branches)
            has_labels = needs_labels or draw(st.booleans())
            return fh.OneOf(branches, labels=list("zyx")[: len(branches)] if has_labels else None)
        case "Graph":
            return fh.Graph(draw(rows), draw(st.none() | rows))


def _union_of(candidates):
    """Make a Union of those candidates that can be told apart."""
    branches = {"w": fh.record(CLASSES["Frozen", ""])}
    for label, candidate in zip("zyx", candidates, strict=False):
        try:
            fh.Union(**branches, **{label: candidate})
        except fh.ArgumentError:
            continue
        branches[label] = candidate
    return fh.Union(**branches)


def generated(strategy, count):
    """Draw examples once, since drawing them takes longer than most tests of them."""
    found = []
    collect = given(strategy)(lambda example: found.append(example))
    settings(max_examples=max(1, count))(collect)()
    return found


def same(a, b):
    """Say whether two elements agree in every class, field, dtype, shape and bit."""
    if type(a) is not type(b):
        return False
    if (fields := _fields_of(a)) is not None:
        return all(same(getattr(a, name), getattr(b, name)) for name in fields)
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, datetime.datetime | datetime.time):
        return a.isoformat() == b.isoformat()
    return repr(a) == repr(b) if isinstance(a, float | decimal.Decimal) else same_element(a, b)


def _fields_of(x):
    if dataclasses.is_dataclass(x):
        return [field.name for field in dataclasses.fields(x)]
    if attrs.has(type(x)):
        return list(attrs.fields_dict(type(x)))
    if isinstance(x, pydantic.BaseModel):
        return list(type(x).model_fields)
    return getattr(x, "__struct_fields__", None)
