"""From documents to specs and values, with cattrs doing the structuring."""

import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES, shape_argument
from fehu_py._core.errors import ElementError, describe, located
from fehu_py._core.numbers import DType, Shape
from fehu_py.spec import Spec
from fehu_py.value import Value
from fehu_py.wire.documents import forms
from fehu_py.wire.documents.bound_forms import Block
from fehu_py.wire.documents.number_forms import read_integer, read_item
from fehu_py.wire.documents.strict import (
    Hook,
    expect,
    missing_key,
    one_of,
    require_shallow,
    strict_converter,
)
from fehu_py.wire.documents.writing import EnvSpecs
from fehu_py.wire.version import VERSION, unreadable_version

_CONVERTER = strict_converter()

# What a document may hold, with the key that tells it from the others.
_CONTENTS: list[tuple[Any, str, str]] = [
    (Spec, "kind", "a spec"),
    (Value, "variant", "a value"),
    (EnvSpecs, "observation_space", "an environment's two specs"),
]


def read_document(document: object, wanted: Any) -> Any:
    """Structure a document as `wanted`: a spec or value class, `EnvSpecs`, or a union of them."""
    require_shallow(document)
    body = dict(expect(document, dict))
    # The version comes first, since a newer document may differ in any other way.
    if "version" not in body:
        raise missing_key("version", body, f'; add "version": {VERSION}')
    if type(version := body.pop("version")) is not int or version != VERSION:
        raise unreadable_version(version)
    with np.errstate(invalid="ignore"):  # A signalling NaN would warn before it is refused.
        x = _CONVERTER.structure(body, _content_of(body, wanted))
    if not isinstance(x, wanted):
        names = " or ".join(cls.__name__ for cls in typing.get_args(wanted) or [wanted])
        raise ElementError(f"expected {names}, got {type(x).__name__}")
    return x


def _content_of(body: Mapping[str, object], wanted: Any) -> Any:
    classes = typing.get_args(wanted) or [wanted]
    allowed = [row for row in _CONTENTS if any(issubclass(cls, row[0]) for cls in classes)]
    found = next((row for row in allowed + _CONTENTS if row[1] in body), None)
    if found is None:  # Its own hook says which key is missing or misspelt.
        return allowed[-1 if "action_space" in body else 0][0]
    if found not in allowed:
        raise ElementError(f"expected {' or '.join(row[2] for row in allowed)}, got {found[2]}")
    return found[0]


def _tagged(tag: str, by_name: Mapping[str, type[forms.Form]]) -> Hook:
    """Make the hook for objects whose key `tag` names their form."""

    def structure(data: object, _: object) -> Any:
        fields = dict(expect(data, dict))
        if tag not in fields:
            raise missing_key(tag, fields)
        form = by_name[one_of(tag, fields.pop(tag), by_name)]
        return _CONVERTER.get_structure_hook(form)(fields, form).build()

    return structure


def _named_specs(data: object, _: object) -> list[tuple[str, Spec]]:
    if isinstance(data, dict):
        # An object's order means nothing, so its keys are sorted, as those of a plain dict are.
        return sorted(_CONVERTER.structure(data, dict[str, Spec]).items())
    pairs = expect(data, list)
    keys = located(range(len(pairs)), map(_key_of, pairs))
    children = located(keys, (_spec(pair[1], Spec) for pair in pairs))
    return list(zip(keys, children, strict=True))


def _key_of(pair: object) -> str:
    if not isinstance(pair, list) or len(pair) != 2 or not isinstance(pair[0], str):
        raise ElementError(f"expected a pair of a string and a spec, got {describe(pair)}")
    return pair[0]


def _sizes(data: object, _: object) -> Shape:
    sizes = data if type(data) is int else _CONVERTER.structure(data, list[int])
    return shape_argument("the shape", sizes)


def _bound(data: object, _: object) -> object:
    return _CONVERTER.structure(data, Block) if isinstance(data, dict) else data


_spec = _tagged("kind", forms.KINDS)

_HOOKS: dict[object, Hook] = {
    Spec: _spec,
    Spec | None: lambda data, _: None if data is None else _spec(data, Spec),
    Value: _tagged("variant", forms.VARIANTS),
    EnvSpecs: lambda data, _: _CONVERTER.structure(data, forms.EnvForm).build(),
    DType: lambda data, _: DTYPES[one_of("dtype", data, DTYPES)],
    forms.AnyFloat: lambda data, _: float(read_item(data, DTYPES["float64"])),
    forms.AnyInteger: lambda data, _: read_integer(data),
    forms.Bound: _bound,
    forms.NamedSpecs: _named_specs,
    forms.Sizes: _sizes,
}

_CONVERTER.register_structure_hook_factory(lambda cls: cls in _HOOKS, lambda cls: _HOOKS[cls])
