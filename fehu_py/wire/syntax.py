"""The syntax of JSON and of MessagePack, and strict readers of what either has parsed."""

import contextlib
import difflib
import json
import math
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Mapping
from functools import partial
from typing import Any, Final, NoReturn, TypeAlias, TypedDict

import msgspec

from fehu_py._core.arguments import MAX_JSON_DEPTH, MAX_SPACE_DEPTH, MAX_VALUE_DEPTH
from fehu_py._core.errors import ElementError, FehuError, describe, each_item, located

# Strict readers of parsed data: they convert no number, skip no key, and say where they failed.
# They are written here because cattrs keeps an exception for each bad item, a thousand times the
# size of the input, and msgspec gives a fault's place only inside its message.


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


def nearest(name: object, names: Iterable[object]) -> str | None:
    """Return the one of `names` that `name` is most like, if it is much like any."""
    if not isinstance(name, str):
        return None
    # No right name is this long, and a comparison's time grows faster than the length.
    by_lowercase = {other[:40].lower(): other for other in names if isinstance(other, str)}
    matches = difflib.get_close_matches(name[:40].lower(), by_lowercase, 1)
    return by_lowercase[matches[0]] if matches else None


# JSON's syntax: a strict parser, and a layout for people.


_LONGEST_LINE = 80
_JSON_TOO_DEEP = f"Json nests to at most {MAX_JSON_DEPTH} levels"


def parse_json(text: object, *, is_element: bool = False) -> object:
    """Parse JSON, and refuse what Python's parser would guess at.

    Args:
        text: A string, or a file's bytes.
        is_element: True for a stored element of Json. Unlike a document, it has no other way to
            spell a number, so an error advises none.
    """
    if isinstance(text, str):
        text = text.removeprefix("\N{BYTE ORDER MARK}")
    elif not isinstance(text, bytes | bytearray):
        raise ElementError(f"expected JSON as a string or bytes, got {describe(text)}")
    try:
        return json.loads(
            text,
            object_pairs_hook=_distinct_keys,
            parse_float=_finite,
            parse_constant=partial(_bare_word, is_element),
        )
    except ElementError:
        raise
    except json.JSONDecodeError as error:
        raise ElementError(_explain(error)) from None
    except UnicodeDecodeError as error:
        raise ElementError(f"not valid JSON: byte {error.start} is not {error.encoding}") from None
    except ValueError:
        advice = "" if is_element else ': write it as "0x..."'
        raise ElementError(f"an integer has too many digits{advice}") from None
    except RecursionError:
        raise ElementError(_JSON_TOO_DEEP if is_element else TOO_DEEP) from None


def _explain(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "not valid JSON: the text is empty"
    if found := error.doc[error.pos :].strip().partition("\n")[0].rstrip():
        cause = f"{error.msg.removesuffix(' at')}, at {describe(found)}"
    else:
        cause = "the text is cut short"
    return f"not valid JSON at line {error.lineno}, column {error.colno}: {cause}"


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict, and refuse a key that would overwrite another."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ElementError(f"the key {describe(key)} appears twice in one object")
    return fields


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ElementError(f"the number {describe(digits)} is too large for float64")
    return number


def _bare_word(is_element: bool, word: str) -> NoReturn:
    cause = f"it holds {word}" if is_element else f'for {word}, write the string "{float(word)}"'
    raise ElementError(f"not valid JSON: {cause}")


def format_json(data: object, indent: str = "") -> str:
    """Write what is short, and any list of numbers, on one line. Indent the rest."""
    inner = indent + "  "
    if isinstance(data, dict):
        items = [f"{json.dumps(key)}: {format_json(item, inner)}" for key, item in data.items()]
        return _bracketed("{}", items, indent)
    if isinstance(data, list) and list(map(type, data[:3])) == [str, dict]:  # A Dict's field.
        return f"[{json.dumps(data[0])}, {format_json(data[1], indent)}]"
    if isinstance(data, list) and not {list, dict}.isdisjoint(map(type, data)):
        return _bracketed("[]", [format_json(item, inner) for item in data], indent)
    return json.dumps(data, allow_nan=False)


def _bracketed(brackets: str, items: list[str], indent: str) -> str:
    line = ", ".join(items)
    if len(line) > _LONGEST_LINE or "\n" in line:
        line = ",".join(f"\n{indent}  {item}" for item in items) + f"\n{indent}"
    return brackets[0] + line + brackets[1]


# MessagePack's syntax, through msgspec.


# A level of a value takes two objects, and beneath them lie a leaf's object and its lists.
_MOST_LEVELS = 2 * MAX_VALUE_DEPTH + 2


class _Key:
    """A key that equals no other, so that a repeated one is kept, and can be refused."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise ElementError(f"a key must be a string, got {describe(text)}")
        self.text = text


class _ValueDocument(TypedDict, total=False):
    """The keys of a value's document, as this package writes them."""

    version: int
    variant: str
    value: bool | int | float | str
    dtype: str
    shape: list[int]
    data: bytes
    items: "list[_ValueDocument]"
    fields: "dict[str, _ValueDocument]"


_VALUE = msgspec.msgpack.Decoder(_ValueDocument)
# Skipping over a message proves that every size it claims is there, and allocates nothing.
_WHOLE = msgspec.msgpack.Decoder(msgspec.Raw)
# These two decode one level, and leave each item as a view of its bytes.
_MAP = msgspec.msgpack.Decoder(dict[_Key, msgspec.Raw], dec_hook=lambda _, key: _Key(key))
_ARRAY = msgspec.msgpack.Decoder(list[msgspec.Raw])

_MAP_STARTS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAY_STARTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


def parse_messagepack(data: object) -> object:
    """Parse one whole message of plain data."""
    try:
        whole = _WHOLE.decode(as_buffer(data))
        # A served info is parsed at each step, and this way is six times faster. If the bytes
        # come back the same, no key was repeated or skipped.
        with contextlib.suppress(msgspec.ValidationError):
            if msgspec.msgpack.encode(document := _VALUE.decode(whole)) == bytes(whole):
                return document
        return _parse(whole, _MOST_LEVELS)
    except ElementError:
        raise
    except (msgspec.DecodeError, ValueError) as error:  # Bad UTF-8, or a timestamp past 9999.
        cause = str(error).removeprefix("MessagePack data is malformed: ")
        raise ElementError(f"not valid MessagePack: {cause}") from None
    except RecursionError:
        raise ElementError(TOO_DEEP) from None


def _parse(raw: msgspec.Raw, levels_left: int) -> Any:
    """Parse node by node. Given a whole map, msgspec keeps the last of two equal keys."""
    if levels_left < 0:
        raise ElementError(TOO_DEEP)
    start = memoryview(raw)[0]
    if start in _MAP_STARTS:
        pairs = _MAP.decode(raw).items()
        return _distinct_keys([(key.text, _parse(item, levels_left - 1)) for key, item in pairs])
    if start in _ARRAY_STARTS:
        return [_parse(item, levels_left - 1) for item in _ARRAY.decode(raw)]
    return msgspec.msgpack.decode(raw)


def as_buffer(data: Any) -> bytes | memoryview:
    """View a buffer as plain bytes, copying it only if it has gaps."""
    try:
        view = memoryview(data)
    except (TypeError, ValueError):  # A released memoryview raises the second.
        raise ElementError(f"expected bytes, got {describe(data)}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
