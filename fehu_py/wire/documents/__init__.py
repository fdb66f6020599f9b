"""Specs and values as JSON and MessagePack: two syntaxes for one tree of plain data."""

from __future__ import annotations

import json
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from fehu_py._core.errors import ArgumentTypeError, Err, FehuError, Ok, Result, describe
from fehu_py.spec import Spec
from fehu_py.value import Value
from fehu_py.wire.documents.reading import read_document
from fehu_py.wire.documents.writing import EnvSpecs, write_document
from fehu_py.wire.syntax import (
    format_json,
    parse_json,
    parse_messagepack,
)

if TYPE_CHECKING:
    import cattrs


def to_json(x: Spec | Value | EnvSpecs) -> str:
    """Write strict JSON in ASCII: a spec laid out for people, a value on one line.

    Args:
        x: A spec, a value, or an environment's two specs.

    >>> from fehu_py import Discrete
    >>> to_json(Discrete(3, start=1).spec)
    '{"version": 1, "kind": "Discrete", "n": 3, "start": 1}'
    """
    document = write_document(x, binary=False)
    return json.dumps(document, allow_nan=False) if isinstance(x, Value) else format_json(document)


def spec_from_json(text: str | bytes) -> Result[Spec]:
    """Read a spec that `to_json` or a person wrote.

    Args:
        text: The JSON, as a string or as a file's bytes.

    >>> spec_from_json('{"version": 1, "kind": "Box", "low": 0, "high": [1, "inf"]}')
    Ok(value=BoxSpec(0.0, [1.0, np.inf], (2,)))
    >>> print(spec_from_json('{"version": 1, "kind": "Discrete", "n": 3.9}'))
    n: expected an integer, got 3.9
    """
    return read_as(Spec, parse_json, text)


def value_from_json(text: str | bytes) -> Result[Value]:
    """Read a value that `to_json` wrote, with every bit of its numbers.

    Args:
        text: The JSON, as a string or as a file's bytes.

    >>> value_from_json('{"version": 1, "variant": "Int", "value": 3}')
    Ok(value=Int(value=3))
    """
    return read_as(Value, parse_json, text)


def env_specs_from_json(text: str | bytes) -> Result[EnvSpecs]:
    """Read both specs of an environment, as `to_json` and `fehu show --json` write them.

    Args:
        text: The JSON, as a string or as a file's bytes.
    """
    return read_as(EnvSpecs, parse_json, text)


def to_bytes(x: Spec | Value | EnvSpecs) -> bytes:
    """Write MessagePack, with arrays as little-endian bytes.

    Args:
        x: A spec, a value, or an environment's two specs.

    >>> from fehu_py import Discrete
    >>> spec_from_bytes(to_bytes(Discrete(3).spec))
    Ok(value=DiscreteSpec(3))
    """
    return msgspec.msgpack.encode(write_document(x, binary=True))


def spec_from_bytes(data: bytes | bytearray | memoryview) -> Result[Spec]:
    """Read a spec that `to_bytes` wrote.

    Args:
        data: One whole MessagePack document.
    """
    return read_as(Spec, parse_messagepack, data)


def value_from_bytes(data: bytes | bytearray | memoryview) -> Result[Value]:
    """Read a value that `to_bytes` wrote.

    Args:
        data: One whole MessagePack document.
    """
    return read_as(Value, parse_messagepack, data)


def read_as(wanted: object, parse: Callable[[Any], object], data: object) -> Result[Any]:
    """Parse a document, which must hold one of the types in `wanted`."""
    try:
        return Ok(read_document(parse(data), wanted))
    except FehuError as error:
        return Err.of(error)


def configure(converter: cattrs.BaseConverter) -> None:
    """Teach a cattrs converter `Spec`, `Value` and each of their classes.

    They become the plain data that `to_json` writes, and are read back as strictly. The
    converter treats every other type as it did.

    Args:
        converter: The converter to register the hooks on.

    >>> import cattrs
    >>> converter = cattrs.Converter()
    >>> configure(converter)
    >>> converter.structure([{"version": 1, "kind": "MultiBinary", "n": 4}], list[fh.Spec])
    [MultiBinarySpec(4)]
    """
    import cattrs  # It is slow to import, and nothing else needs it.

    if not isinstance(converter, cattrs.BaseConverter):
        raise ArgumentTypeError(f"converter must be a cattrs converter, got {describe(converter)}")
    classes = set(typing.get_args(Spec | Value))

    def is_our_union(annotation: object) -> bool:
        is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        return is_union and set(typing.get_args(annotation)) - {types.NoneType} <= classes

    def structure(data: object, wanted: Any) -> object:
        return None if data is None and isinstance(None, wanted) else read_document(data, wanted)

    converter.register_structure_hook_func(is_our_union, structure)
    for cls in classes:
        converter.register_structure_hook(cls, structure)
        converter.register_unstructure_hook(cls, lambda x: write_document(x, binary=False))
