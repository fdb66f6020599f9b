"""Strict readers of parsed data: they convert no number, skip no key, and say where they failed.

They are written here because cattrs keeps an exception for each bad item, a thousand times the
size of the input, and msgspec gives a fault's place only inside its message.
"""

import difflib
import itertools
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from typing import Any, Final, TypeAlias

from fehu_py._core.errors import ElementError, FehuError, describe, each_item, located
from fehu_py._core.limits import MAX_SPACE_DEPTH, MAX_VALUE_DEPTH

Reader: TypeAlias = Callable[[Any], Any]

TOO_DEEP: Final = (
    f"the document nests too deeply: spaces nest to at most {MAX_SPACE_DEPTH} levels, "
    f"and values to {MAX_VALUE_DEPTH}"
)


def _of_type(cls: type, noun: str) -> Reader:
    def read(data: object) -> Any:
        if type(data) is cls or (isinstance(data, cls) and not isinstance(data, bool)):
            return data
        raise ElementError(f"expected {noun}, got {describe(data)}")

    return read


integer: Final = _of_type(int, "an integer")
boolean: Final = _of_type(bool, "true or false")
string: Final = _of_type(str, "a string")
any_list: Final = _of_type(list, "a list")
any_object: Final = _of_type(dict, "an object")


def anything(data: object) -> object:
    """Leave data as it is, to be read once the fields beside it are known."""
    return data


def or_null(read: Reader) -> Reader:
    """Make a reader that also takes None."""
    return lambda data: None if data is None else read(data)


def list_of(read: Reader) -> Reader:
    """Make the reader of a list of items."""
    return lambda data: each_item(read, any_list(data))


def object_of(read: Reader) -> Reader:
    """Make the reader of an object that has any keys, and one sort of item."""

    def read_all(data: Any) -> dict[str, Any]:
        keys = list(map(string, any_object(data)))
        return dict(zip(keys, located(keys, map(read, data.values())), strict=True))

    return read_all


def read_object(
    data: object, readers: Mapping[str, Reader], optional: Container[str] = ()
) -> dict[str, Any]:
    """Read an object that has the keys of `readers`, of which `optional` ones may be absent."""
    given = any_object(data)
    if given.keys() != readers.keys():
        for name in given:
            one_of("key", name, readers)
        for name in readers:
            if name not in given and name not in optional:
                raise ElementError(f"missing key {name!r}")
    fields = {}
    for name, item in given.items():
        try:
            fields[name] = readers[name](item)
        except FehuError as error:
            error.under(name)
            raise
    return fields


def one_of(what: str, name: object, names: Collection[str]) -> str:
    """Return `name`, which must be among `names`. A misspelt one is told the nearest."""
    if isinstance(name, str) and name in names:
        return name
    if (meant := nearest(name, names)) is not None:
        advice = f"did you mean {meant!r}?"
    else:
        advice = f"expected one of: {', '.join(names)}" if names else "none is expected here"
    raise ElementError(f"unknown {what} {describe(name)}; {advice}")


def missing_key(key: str, given: Iterable[object], advice: str = "") -> ElementError:
    """Say that an object lacks `key`, or that it has misspelt it."""
    if (misspelt := nearest(key, itertools.islice(given, 20))) is not None:
        return ElementError(f"unknown key {describe(misspelt)}; did you mean {key!r}?")
    return ElementError(f"missing key {key!r}{advice}")


def nearest(name: object, names: Iterable[object]) -> str | None:
    """Return the one of `names` that `name` is most like, if it is much like any."""
    if not isinstance(name, str):
        return None
    # No right name is this long, and a comparison's time grows faster than the length.
    by_lowercase = {other[:40].lower(): other for other in names if isinstance(other, str)}
    matches = difflib.get_close_matches(name[:40].lower(), by_lowercase, 1)
    return by_lowercase[matches[0]] if matches else None
