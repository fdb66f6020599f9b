"""MessagePack's syntax, through msgspec."""

from typing import Any

import msgspec

from fehu_py._core.errors import ElementError, describe
from fehu_py._core.limits import MAX_VALUE_DEPTH
from fehu_py.wire.codec.leaf_layouts import as_buffer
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
        return _parse(_WHOLE.decode(as_buffer(data)), _MOST_LEVELS)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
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
