"""A cattrs converter made strict: it converts no number, skips no key, and says where it failed.

It stops at the first fault. cattrs's own detailed validation would keep an exception for each
bad item, which is a thousand times the size of the input.
"""

import difflib
import itertools
import typing
from collections.abc import Callable, Collection, Iterable
from typing import Any, Final, TypeAlias

import attrs
import cattrs

from fehu_py._core.errors import ElementError, FehuError, describe, located
from fehu_py._core.limits import MAX_AXES, MAX_SPACE_DEPTH, MAX_VALUE_DEPTH

Hook: TypeAlias = Callable[[Any, Any], Any]

# A level of a value takes an object and a list, and a level of a Dict spec one list more.
# Beneath them lies a leaf's object, with its own lists.
MAX_DOCUMENT_DEPTH: Final = max(2 * MAX_VALUE_DEPTH + 2, 3 * MAX_SPACE_DEPTH + 2 + MAX_AXES)
TOO_DEEP: Final = (
    f"the document nests too deeply: spaces nest to at most {MAX_SPACE_DEPTH} levels, "
    f"and values to {MAX_VALUE_DEPTH}"
)

_TYPE_NAMES = {
    int: "an integer",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def strict_converter() -> cattrs.BaseConverter:
    """Make a converter for attrs classes over ints, bools, strings, lists and dicts."""
    converter = cattrs.BaseConverter(detailed_validation=False)
    for scalar in (int, bool, str):
        converter.register_structure_hook(scalar, expect)
    converter.register_structure_hook_func(lambda cls: cls is object, lambda data, _: data)
    converter.register_structure_hook_factory(attrs.has, _class_hook)
    converter.register_structure_hook_factory(_is_generic(list), _list_hook)
    converter.register_structure_hook_factory(_is_generic(dict), _dict_hook)
    return converter


def expect(data: object, cls: Any) -> Any:
    """Return `data`, which must be of this type. A bool is no integer here."""
    if not isinstance(data, cls) or (cls is int and isinstance(data, bool)):
        raise ElementError(f"expected {_TYPE_NAMES[cls]}, got {describe(data)}")
    return data


def one_of(what: str, name: object, names: Collection[str]) -> str:
    """Return `name`, which must be among `names`. A misspelt one is told the nearest."""
    if isinstance(name, str) and name in names:
        return name
    if (nearest := _nearest(name, names)) is not None:
        advice = f"did you mean {nearest!r}?"
    else:
        advice = f"expected one of: {', '.join(names)}" if names else "none is expected here"
    raise ElementError(f"unknown {what} {describe(name)}; {advice}")


def missing_key(key: str, given: Iterable[object], advice: str = "") -> ElementError:
    """Say that an object lacks `key`, or that it has misspelt it."""
    if (misspelt := _nearest(key, itertools.islice(given, 20))) is not None:
        return ElementError(f"unknown key {describe(misspelt)}; did you mean {key!r}?")
    return ElementError(f"missing key {key!r}{advice}")


def _nearest(name: object, names: Iterable[object]) -> str | None:
    if not isinstance(name, str):
        return None
    # No right name is this long, and a comparison's time grows faster than the length.
    by_lowercase = {other[:40].lower(): other for other in names if isinstance(other, str)}
    matches = difflib.get_close_matches(name[:40].lower(), by_lowercase, 1)
    return by_lowercase[matches[0]] if matches else None


def require_shallow(document: object) -> None:
    """Refuse deep nesting before any recursion starts."""
    level = [document]
    for _ in range(MAX_DOCUMENT_DEPTH + 1):
        # By identity, since data that did not come from a parser may hold itself.
        containers = {id(node): node for node in level if isinstance(node, list | dict)}
        if not containers:
            return
        level = []
        for node in containers.values():
            items = node.values() if isinstance(node, dict) else node
            if not set(map(type, items)) <= {int, float}:
                level += items
    raise ElementError(TOO_DEEP)


def _is_generic(origin: object) -> Callable[[Any], bool]:
    return lambda cls: typing.get_origin(cls) is origin


def _class_hook(cls: Any, converter: cattrs.BaseConverter) -> Hook:
    fields = attrs.fields_dict(cls)
    required = [name for name, field in fields.items() if field.default is attrs.NOTHING]
    hooks = {name: converter.get_structure_hook(field.type) for name, field in fields.items()}

    def structure(data: object, _: object) -> Any:
        given = expect(data, dict)
        for name in given:
            one_of("key", name, fields)
        for name in required:
            if name not in given:
                raise ElementError(f"missing key {name!r}")
        arguments = {}
        for name, item in given.items():
            try:
                arguments[name] = hooks[name](item, fields[name].type)
            except FehuError as error:
                error.under(name)
                raise
        return cls(**arguments)

    return structure


def _list_hook(cls: Any, converter: cattrs.BaseConverter) -> Hook:
    [item_type] = typing.get_args(cls)
    hook = converter.get_structure_hook(item_type)

    def structure(data: object, _: object) -> list[Any]:
        items = expect(data, list)
        return located(range(len(items)), map(hook, items, itertools.repeat(item_type)))

    return structure


def _dict_hook(cls: Any, converter: cattrs.BaseConverter) -> Hook:
    _, item_type = typing.get_args(cls)
    hook = converter.get_structure_hook(item_type)

    def structure(data: object, _: object) -> dict[str, Any]:
        fields = expect(data, dict)
        keys = [expect(key, str) for key in fields]
        items = located(keys, map(hook, fields.values(), itertools.repeat(item_type)))
        return dict(zip(keys, items, strict=True))

    return structure
