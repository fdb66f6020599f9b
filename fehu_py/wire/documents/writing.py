"""From specs and values to documents: the plain data that JSON and MessagePack both spell."""

from collections.abc import Mapping
from typing import Any, NamedTuple, assert_never

import numpy as np

from fehu_py import value
from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py.spec import BoxSpec, MultiDiscreteSpec, ScalarSpec, Spec
from fehu_py.spec.composites import spec_argument
from fehu_py.spec.identity import fields_of, has_default
from fehu_py.spec.leaves import bounds_of
from fehu_py.value import Value
from fehu_py.wire.documents.numbers import write_bounds, write_float, write_integer, write_items
from fehu_py.wire.version import version_of

# Defaults that a reader of the file would not guess.
_ALWAYS_WRITTEN = {("Box", "dtype"), ("Scalar", "dtype"), ("Text", "max_length")}


class EnvSpecs(NamedTuple):
    """The two specs of an environment, to keep in one file beside a policy.

    Args:
        observation_space: The spec of the observations.
        action_space: The spec of the actions.
    """

    observation_space: Spec
    action_space: Spec


def specs_of(x: Any) -> EnvSpecs:
    """Return the specs of whatever has the two spaces, such as an environment or an episode."""
    return EnvSpecs(x.observation_space.spec, x.action_space.spec)


def write_document(x: Spec | Value | EnvSpecs, *, binary: bool) -> dict[str, Any]:
    """Return the document of `x`. With `binary` its arrays are bytes, and otherwise lists."""
    if isinstance(x, Value):
        body = _value(x, binary)
    elif isinstance(x, EnvSpecs):
        body = {name: _spec(spec_argument(name, s), binary) for name, s in x._asdict().items()}
    elif isinstance(x, Spec):
        body = _spec(x, binary)
    else:
        hint = "pass its .spec" if hasattr(x, "spec") else "see value.of and Space.pack"
        raise ArgumentTypeError(f"expected a Spec or a Value, got {describe(x)}; {hint}")
    return {"version": version_of(x), **body}


def _spec(spec: Spec, binary: bool) -> dict[str, Any]:
    body: dict[str, Any] = {"kind": spec.kind}
    bounds = _bounds(spec, binary)
    for name in fields_of(type(spec)):
        if not has_default(spec, name) or (spec.kind, name) in _ALWAYS_WRITTEN:
            body[name] = bounds[name] if name in bounds else _field(getattr(spec, name), binary)
        if name == "start" and "shape" in bounds:  # A MultiDiscrete's shape is no field of its own.
            body["shape"] = bounds["shape"]
    return body


def _bounds(spec: Spec, binary: bool) -> dict[str, Any]:
    """Spell the fields that hold bounds. How one is written depends on the other."""
    if isinstance(spec, BoxSpec | ScalarSpec):
        low, high = write_bounds(*bounds_of(spec), binary=binary)
        return {"low": low, "high": high}
    if isinstance(spec, MultiDiscreteSpec):
        nvec, start = write_bounds(spec.nvec, spec.start, binary=binary)
        shape = {} if isinstance(nvec, list) else {"shape": list(spec.shape)}
        return {"nvec": nvec, "start": start} | shape
    return {}


def _field(field: object, binary: bool) -> object:
    if isinstance(field, Spec):
        return _spec(field, binary)
    if isinstance(field, Mapping):  # Pairs, because tools feel free to reorder an object's keys.
        return [[key, _spec(child, binary)] for key, child in field.items()]
    if isinstance(field, tuple):
        return [_field(item, binary) for item in field]
    return DTYPE_NAMES[field] if isinstance(field, np.dtype) else field


def _value(v: Value, binary: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {"variant": type(v).__name__}
    match v:
        case value.Null():
            pass
        case value.Bool() | value.String():
            fields["value"] = v.value
        case value.Int():
            fields["value"] = write_integer(v.value)
        case value.Float():
            fields["value"] = write_float(v.value)
        case value.IntArray() | value.FloatArray() | value.BoolArray():
            fields["dtype"] = DTYPE_NAMES[v.value.dtype]
            fields["shape"] = list(v.value.shape)
            fields["data"] = write_items(v.value, binary=binary)
        case value.List():
            fields["items"] = [_value(item, binary) for item in v.items]
        case value.Dict():
            fields["fields"] = {key: _value(item, binary) for key, item in v.fields.items()}
        case _:
            assert_never(v)
    return fields
