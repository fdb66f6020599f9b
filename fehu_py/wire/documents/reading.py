"""From documents to specs and values. Their constructors have the last word on what is valid."""

import functools
import itertools
import typing
from collections.abc import Collection
from typing import Any

import numpy as np

from fehu_py import value
from fehu_py._core.arguments import DTYPE_NAMES, DTYPES, dtype_argument, shape_argument
from fehu_py._core.errors import ElementError, call_at, describe, located, under
from fehu_py._core.numbers import MEMBER, DType, Shape
from fehu_py.spaces.compiler import unchanged
from fehu_py.spec import BoxSpec, DictSpec, MultiBinarySpec, MultiDiscreteSpec, ScalarSpec, Spec
from fehu_py.spec.identity import REQUIRED, fields_of
from fehu_py.spec.leaves import read_numbers
from fehu_py.spec.spelling import spell_items
from fehu_py.value import Value
from fehu_py.wire.documents.numbers import (
    read_bound,
    read_float,
    read_integer,
    read_items,
    read_number,
    require_proportion,
)
from fehu_py.wire.documents.writing import EnvSpecs
from fehu_py.wire.syntax import (
    TOO_DEEP,
    Reader,
    any_list,
    any_object,
    boolean,
    integer,
    list_of,
    nearest,
    object_of,
    one_of,
    or_null,
    read_object,
    string,
)
from fehu_py.wire.version import NEWEST_VERSION, unreadable_version, version_of


def read_document(document: object, wanted: Any) -> Any:
    """Read a document as `wanted`: a spec or value class, `EnvSpecs`, or a union of them."""
    keys = _keys_of(wanted)
    body = dict(document) if isinstance(document, dict) else {}
    key = next((key for key in (*keys, *_CONTENTS) if key in body), None)
    if key is None or "version" not in body:
        raise _foreign(document, keys)
    # The version comes first, since a newer document may differ in any other way.
    if type(version := body.pop("version")) is not int or not 1 <= version <= NEWEST_VERSION:
        raise unreadable_version(version)
    if key not in keys:
        nouns = " or ".join(_CONTENTS[other].noun for other in keys)
        raise ElementError(f"expected {nouns}, got {_CONTENTS[key].noun}")
    try:
        x = _CONTENTS[key].read(body)
    except RecursionError:  # Far past the depth that a constructor would have refused.
        raise ElementError(TOO_DEEP) from None
    if not isinstance(x, wanted):
        names = " or ".join(cls.__name__ for cls in typing.get_args(wanted) or [wanted])
        raise ElementError(f"expected {names}, got {type(x).__name__}")
    if version < (needed := version_of(x)):
        raise ElementError(f'version {version} has no {_NEW_IN[needed]}: write "version": {needed}')
    return x


def _foreign(document: object, keys: list[str]) -> ElementError:
    found = describe(document)
    if isinstance(document, dict):
        found = f"one with the keys [{spell_items(map(describe, document))}]"
    return ElementError(
        f"this is no {'value' if keys == ['variant'] else 'spec'} file of fehu_py: expected an "
        f"object with the keys 'version' and {' or '.join(map(repr, keys))}, got {found}; "
        f'a file that you write starts with {{"version": {NEWEST_VERSION}, "{keys[0]}": '
        "...}"
    )


class _Content(typing.NamedTuple):
    """One of the three things that a document may hold."""

    classes: Any
    noun: str
    read: Reader


@functools.cache
def _keys_of(wanted: Any) -> list[str]:
    """List the keys that a document of the wanted classes may be known by."""
    classes = typing.get_args(wanted) or [wanted]
    return [key for key, x in _CONTENTS.items() if any(issubclass(c, x.classes) for c in classes)]


def _untagged(data: object, tag: str, names: Collection[str]) -> tuple[str, dict[str, Any]]:
    """Split an object into the name under its key `tag`, and its other fields."""
    fields = dict(any_object(data))
    if tag not in fields:
        if (misspelt := nearest(tag, itertools.islice(fields, 20))) is not None:
            raise ElementError(f"unknown key {describe(misspelt)}; did you mean {tag!r}?")
        raise ElementError(f"missing key {tag!r}")
    return one_of(tag, fields.pop(tag), names), fields


def _spec(data: object) -> Spec:
    kind, given = _untagged(data, "kind", _KINDS)
    cls = _KINDS[kind]
    defaults = {name: x for name, x in fields_of(cls).items() if x is not REQUIRED}
    readers = {name: _SPEC_FIELDS[name] for name in fields_of(cls)} | _OWN_FIELDS.get(cls, {})
    fields = defaults | read_object(given, readers, optional={*defaults, "shape"})
    spec: Spec = _CONSTRUCTORS.get(cls, cls)(**fields)
    return spec


def _scalar(low: object, high: object, dtype: Any) -> ScalarSpec:
    read = or_null(functools.partial(read_number, dtype=dtype_argument(dtype)))
    lowest, highest = located(["low", "high"], map(read, (low, high)))
    return ScalarSpec(lowest, highest, dtype)


@np.errstate(invalid="ignore")  # A signalling NaN would warn before it is refused.
def _box(low: object, high: object, shape: Shape | None, dtype: Any) -> BoxSpec:
    dtype = dtype_argument(dtype)
    lows, highs = located(["low", "high"], (read_bound(x, dtype, shape) for x in (low, high)))
    require_proportion(lows, highs)
    return BoxSpec(lows, highs, shape, dtype)


@np.errstate(invalid="ignore")
def _multi_discrete(
    nvec: object, start: object, dtype: Any, shape: Shape | None = None
) -> MultiDiscreteSpec:
    sizes = call_at(("nvec",), read_bound, nvec, DTYPES["uint64"], shape)
    if shape is not None:
        sizes = read_numbers("nvec", sizes, DTYPES["uint64"], shape, MEMBER)
    starts = call_at(("start",), read_bound, start, dtype_argument(dtype), shape)
    require_proportion(sizes, starts)
    return MultiDiscreteSpec(sizes, starts, dtype)


def _named_specs(data: object) -> list[tuple[str, Spec]]:
    if isinstance(data, dict):
        # An object's order means nothing, so its keys are sorted, as those of a plain dict are.
        return sorted(object_of(_spec)(data).items())
    keys = list_of(_key_of)(data)
    children = located(keys, (_spec(pair[1]) for pair in any_list(data)))
    return list(zip(keys, children, strict=True))


def _key_of(pair: object) -> str:
    if not isinstance(pair, list) or len(pair) != 2 or not isinstance(pair[0], str):
        raise ElementError(f"expected a pair of a string and a spec, got {describe(pair)}")
    return pair[0]


def _shape(data: object) -> Shape:
    return shape_argument("the shape", data if type(data) is int else list_of(integer)(data))


def _dtype(data: object) -> DType:
    return DTYPES[one_of("dtype", data, DTYPES)]


def _env_specs(data: object) -> EnvSpecs:
    return EnvSpecs(**read_object(data, dict.fromkeys(EnvSpecs._fields, _spec)))


def _value(data: object) -> Value:
    variant, given = _untagged(data, "variant", _VARIANTS)
    make, readers = _VARIANTS[variant]
    made: Value = make(**read_object(given, readers))
    return made


def _array(kinds: str, dtype: DType, shape: Shape, data: object) -> Value:
    if dtype.kind not in kinds:
        raise ElementError(f"this variant cannot hold {DTYPE_NAMES[dtype]}", ("dtype",))
    with under("data"), np.errstate(invalid="ignore"):
        return value.of_array(read_items(data, dtype, shape))


_NEW_IN = {
    2: "Scalar, Optional, labelled OneOf or open Text",
    3: "Map, Json, Omittable or Text with a format",
}
_KINDS: dict[str, type[Spec]] = {cls.kind: cls for cls in typing.get_args(Spec)}

# How a spec's field of each name is read, unless its kind has a reader of its own below. An
# `unchanged` field is read later, once the dtype and the shape beside it are known.
_SPEC_FIELDS: dict[str, Reader] = {
    **dict.fromkeys(["n", "start", "min_length"], integer),
    **dict.fromkeys(["low", "high", "nvec"], unchanged),
    **dict.fromkeys(["base", "node_space", "key", "value"], _spec),
    **dict.fromkeys(["charset", "format"], or_null(string)),
    "dtype": _dtype,
    "edge_space": or_null(_spec),
    "labels": or_null(list_of(string)),
    "max_length": or_null(integer),
    "shape": or_null(_shape),
    "spaces": list_of(_spec),
    "stack": boolean,
}
_OWN_FIELDS: dict[type[Spec], dict[str, Reader]] = {
    MultiBinarySpec: {"n": _shape},
    MultiDiscreteSpec: {"start": unchanged, "shape": or_null(_shape)},
    DictSpec: {"spaces": _named_specs},
}
# The kinds whose bounds must be read before their class is called.
_CONSTRUCTORS: dict[type[Spec], Any] = {
    ScalarSpec: _scalar,
    BoxSpec: _box,
    MultiDiscreteSpec: _multi_discrete,
}

_ARRAY_FIELDS: dict[str, Reader] = {"dtype": _dtype, "shape": _shape, "data": unchanged}
# What makes each variant, and the readers of its arguments.
_VARIANTS: dict[str, tuple[Any, dict[str, Reader]]] = {
    "Null": (value.Null, {}),
    "Bool": (value.Bool, {"value": boolean}),
    "Int": (value.Int, {"value": read_integer}),
    "Float": (value.Float, {"value": read_float}),
    "String": (value.String, {"value": string}),
    "IntArray": (functools.partial(_array, "iu"), _ARRAY_FIELDS),
    "FloatArray": (functools.partial(_array, "f"), _ARRAY_FIELDS),
    "BoolArray": (functools.partial(_array, "b"), _ARRAY_FIELDS),
    "List": (value.List, {"items": list_of(_value)}),
    "Dict": (value.Dict, {"fields": object_of(_value)}),
}

# By the key that tells each from the others.
_CONTENTS = {
    "kind": _Content(Spec, "a spec", _spec),
    "variant": _Content(Value, "a value", _value),
    "observation_space": _Content(EnvSpecs, "an environment's two specs", _env_specs),
}
