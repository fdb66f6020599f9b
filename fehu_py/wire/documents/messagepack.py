"""MessagePack's syntax, through msgspec."""

import contextlib
from typing import Any, TypedDict

import msgspec

from fehu_py._core.errors import ElementError, describe
from fehu_py._core.limits import MAX_VALUE_DEPTH
from fehu_py.wire.codec.layout import as_buffer
from fehu_py.wire.documents.json_text import distinct_keys
from fehu_py.wire.documents.strict import TOO_DEEP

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


def format_messagepack(document: object) -> bytes:
    """Write plain data."""
    return msgspec.msgpack.encode(document)


def parse_messagepack(data: object) -> object:
    """Parse one whole message of plain data."""
    try:
        whole = _WHOLE.decode(as_buffer(data))
        # A served info is parsed at each step, and this way is six times faster. If the bytes
        # come back the same, no key was repeated or skipped.
        with contextlib.suppress(msgspec.ValidationError):
            if format_messagepack(document := _VALUE.decode(whole)) == bytes(whole):
                return document
        return _parse(whole, _MOST_LEVELS)
    except ElementError:
        raise
    except (msgspec.DecodeError, ValueError) as error:  # Bad UTF-8, or a timestamp past 9999.
        cause = str(error).removeprefix("MessagePack data is malformed: ")
        raise ElementError(f"not valid MessagePack: {cause}") from None


def _parse(raw: msgspec.Raw, levels_left: int) -> Any:
    """Parse node by node. Given a whole map, msgspec keeps the last of two equal keys."""
    if levels_left < 0:
        raise ElementError(TOO_DEEP)
    start = memoryview(raw)[0]
    if start in _MAP_STARTS:
        pairs = _MAP.decode(raw).items()
        return distinct_keys([(key.text, _parse(item, levels_left - 1)) for key, item in pairs])
    if start in _ARRAY_STARTS:
        return [_parse(item, levels_left - 1) for item in _ARRAY.decode(raw)]
    return msgspec.msgpack.decode(raw)
