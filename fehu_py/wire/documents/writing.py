"""From specs and values to documents: the plain data that JSON and MessagePack both spell."""

from typing import Any, NamedTuple, assert_never

import numpy as np

from fehu_py import spec as specs
from fehu_py import value
from fehu_py._core.arguments import DTYPE_NAMES
from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py._core.frozen_arrays import core_of
from fehu_py.spec import Spec
from fehu_py.spec.composites import spec_argument
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.value import Value
from fehu_py.wire.documents.bound_forms import write_bounds
from fehu_py.wire.documents.number_forms import write_integer, write_items, write_lists
from fehu_py.wire.version import VERSION


class EnvSpecs(NamedTuple):
    """The two specs of an environment, to keep in one file beside a policy."""

    observation_space: Spec
    action_space: Spec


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
    return {"version": VERSION, **body}


def _spec(spec: Spec, binary: bool) -> dict[str, Any]:
    fields = _spec_fields(spec, binary).items()
    return {"kind": spec.kind} | {name: item for name, item in fields if item is not None}


def _spec_fields(spec: Spec, binary: bool) -> dict[str, Any]:
    """List the fields, with None for one that is left out as the default."""
    match spec:
        case specs.DiscreteSpec(n, start, dtype, labels):
            return {
                "n": n,
                "start": start or None,
                "dtype": None if dtype == np.int64 else DTYPE_NAMES[dtype],
                "labels": labels and list(labels),
            }
        case specs.BoxSpec(_, _, shape, dtype):
            low, high = write_bounds(spec.low, spec.high, binary=binary)
            return {"low": low, "high": high, "shape": list(shape), "dtype": DTYPE_NAMES[dtype]}
        case specs.MultiBinarySpec(size):
            return {"n": size if isinstance(size, int) else list(size)}
        case specs.MultiDiscreteSpec(_, _, dtype):
            nvec, starts = write_bounds(spec.nvec, spec.start, binary=binary)
            return {
                "nvec": nvec,
                "start": starts if core_of(spec.start).any() else None,
                "shape": None if isinstance(nvec, list) else list(spec.shape),
                "dtype": None if dtype == np.int64 else DTYPE_NAMES[dtype],
            }
        case specs.TextSpec(max_length, min_length, charset):
            return {
                "max_length": max_length,
                "min_length": min_length or None,
                "charset": None if charset == DEFAULT_CHARSET else charset,
            }
        case specs.TupleSpec(children) | specs.OneOfSpec(children):
            return {"spaces": [_spec(child, binary) for child in children]}
        case specs.DictSpec(fields):
            # Pairs, because tools feel free to reorder the keys of an object.
            return {"spaces": [[key, _spec(child, binary)] for key, child in fields.items()]}
        case specs.SequenceSpec(base, shortest, longest, stack):
            return {
                "base": _spec(base, binary),
                "min_length": shortest or None,
                "max_length": longest,
                "stack": stack or None,
            }
        case specs.GraphSpec(nodes, edges):
            return {
                "node_space": _spec(nodes, binary),
                "edge_space": None if edges is None else _spec(edges, binary),
            }
        case _:
            assert_never(spec)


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
            fields["value"] = write_lists(np.array(v.value))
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
