"""Infos and options as JSON text that loses nothing.

What JSON can say is plain JSON, so that SQL reaches it. Anything else is an object with one key,
a tag that starts with `$`.

>>> import numpy as np
>>> write_info({"lives": 3, "at": (1, np.float32(0.5))})
'{"lives":3,"at":{"$tuple":[1,{"$float32":0.5}]}}'
>>> read_info(_)
{'lives': 3, 'at': (1, np.float32(0.5))}
"""

import base64
import collections
import enum
import math
import re
import struct
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec
import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES, MAX_VALUE_DEPTH
from fehu_py._core.errors import ArgumentError, ElementError, describe, describe_exception, located
from fehu_py._core.numbers import LARGEST_FLOATS, foreign_array
from fehu_py.env import Info
from fehu_py.value import record_fields

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(dict[str, Any]).decode

_CONTAINERS = {cls.__name__: cls for cls in (tuple, set, frozenset, collections.deque)}
# The dtypes whose bytes are the whole value: not objects, and not long doubles.
_PLAIN_DTYPE = re.compile(r"[<>|]([biuSU]\d+|f[248]|c(8|16)|[mM]8(\[\w+\])?)")
_FLOAT_BITS = struct.Struct(">d")
_LARGEST_PLAIN_INT = 2**63 - 1
_FAULTS_OF_BAD_TEXT = (
    msgspec.DecodeError,
    struct.error,
    ValueError,
    TypeError,
    ArithmeticError,
    RecursionError,
)


def write_info(info: Mapping[Any, Any], *, is_exact: bool = False) -> str:
    """Return the text of an info. Raises `ElementError` on what has no stored form.

    No class can come back from a file, since reading runs no code. So an Enum member is stored as
    its name and a record as a dict, unless `is_exact` asks to refuse them.
    """
    if not info:
        return "{}"
    try:
        return _encode(
            info if _is_plain(info) else _tagged(info, MAX_VALUE_DEPTH, is_exact)
        ).decode()
    except UnicodeEncodeError:
        raise ElementError("text with a lone surrogate cannot be stored") from None


def info_text(info: Info) -> str:
    """Return an info as a recorder stores it."""
    try:
        return write_info(info)
    except ElementError as error:
        advice = "put numbers, text or arrays in its place, or record with infos=False"
        raise error.under("info").explained(f": {advice}") from None


def options_text(options: Any) -> str | None:
    """Return the options of a reset as they are stored. `replay` needs them back exactly."""
    try:
        return None if options is None else write_info(options, is_exact=True)
    except ElementError as error:
        advice = "a recorded reset takes numbers, text and arrays, in lists, tuples and dicts"
        raise error.under("options").explained(f": {advice}", kind=ArgumentError) from None


def _is_plain(info: Mapping[Any, Any]) -> bool:
    """Say whether an info is flat and needs no tag, as most are. That saves the walk over it."""
    for key, item in info.items():
        cls = type(item)
        is_number = (cls is float or cls is int) and abs(item) <= _LARGEST_PLAIN_INT
        if type(key) is not str or key[:1] == "$" or not (is_number or cls is bool or cls is str):
            return False
    return type(info) is dict


def _tagged(x: Any, levels_left: int, is_exact: bool) -> Any:
    """Return the JSON data that stands for `x`."""
    cls = type(x)
    if cls is float:
        return x if math.isfinite(x) else {"$float": _FLOAT_BITS.pack(x).hex()}
    if cls is int:
        return x if abs(x) <= _LARGEST_PLAIN_INT else {"$int": hex(x)}
    if cls is bool or cls is str or x is None:
        return x
    if isinstance(x, np.generic):
        if x.dtype in DTYPE_NAMES and math.isfinite(number := x.item()):
            return {f"${DTYPE_NAMES[x.dtype]}": number}
        return {"$scalar": _array_fields(x)}
    if cls is np.ndarray:
        return {"$array": _array_fields(x)}
    if cls is bytes:
        return {"$bytes": x}  # msgspec writes bytes as base64.
    if not levels_left:
        raise ElementError(f"infos and options nest to at most {MAX_VALUE_DEPTH} levels")
    levels_left -= 1
    if cls is dict or isinstance(x, Mapping):
        if not is_exact:
            x = {_as_key(key): item for key, item in x.items()}
        if all([type(key) is str and key[:1] != "$" for key in x]):
            return dict(zip(x, _each(x, x.values(), levels_left, is_exact), strict=True))
        steps = [key if type(key) in (str, int) else describe(key) for key in x]
        # A key must come back as it was, or two could become one.
        keys = _each(steps, x, levels_left, True)
        items = _each(steps, x.values(), levels_left, is_exact)
        return {"$dict": list(zip(keys, items, strict=True))}
    if cls is list or cls in _CONTAINERS.values():
        is_exact = is_exact or cls in (set, frozenset)
        items = _each(range(len(x)), x, levels_left, is_exact)
        return items if cls is list else {f"${cls.__name__}": items}
    if is_exact:
        raise ElementError(f"{describe(x)} would not come back from a file")
    return _tagged(_without_class(x), levels_left, is_exact)


def _each(steps: Collection[Any], items: Collection[Any], levels: int, is_exact: bool) -> list[Any]:
    return located(list(steps), (_tagged(item, levels, is_exact) for item in items))


def _as_key(key: Any) -> Any:
    """Return the text or the integer that an Enum member equals, so the member still finds it."""
    return key.value if isinstance(key, enum.Enum) and key == key.value else key


def _without_class(x: Any) -> object:
    """Return the data in an instance of a class that a file cannot name."""
    if isinstance(x, enum.Enum) and x.name is not None:
        return x.name
    if (fields := record_fields(x)) is not None:
        return fields
    if isinstance(x, str):
        return str.__str__(x)
    for base in (int, float, list, tuple):
        if base in type(x).__mro__:
            return base(x)
    if hasattr(x, "__array__"):
        return foreign_array(x)
    raise ElementError(f"{describe(x)} cannot be stored")


def _array_fields(x: Any) -> list[Any]:
    array = np.asarray(x)
    if not _PLAIN_DTYPE.fullmatch(array.dtype.str):
        raise ElementError(f"{describe(array)} cannot be stored")
    return [array.dtype.str, array.shape, array.tobytes()]


def read_info(text: str) -> Info:
    """Invert `write_info`. Raises `ElementError` on text that it cannot have written."""
    try:
        info = _untagged(_decode(text)) if '"$' in text else _decode(text)
    except _FAULTS_OF_BAD_TEXT as error:
        raise ElementError(f"it is no stored dict: {describe_exception(error)}") from None
    if type(info) is not dict:
        raise ElementError(f"expected a dict, got {describe(info)}")
    return info


def _untagged(data: Any) -> Any:
    if type(data) is list:
        return [_untagged(item) for item in data]
    if type(data) is not dict:
        return data
    if len(data) == 1:
        [(key, content)] = data.items()
        if key[:1] == "$":
            if key[1:] not in _READERS:
                raise ValueError(f"{describe(key)} is no tag")
            return _READERS[key[1:]](_untagged(content))
    return {key: _untagged(item) for key, item in data.items()}


def _read_array(fields: Any) -> Any:
    dtype, shape, data = fields
    if not _PLAIN_DTYPE.fullmatch(dtype):
        raise ValueError(f"{describe(dtype)} is no dtype")
    items = np.frombuffer(bytearray(base64.b64decode(data, validate=True)), dtype)
    if items.dtype.kind == "U":
        # NumPy would make a broken str of a number that is no character.
        items.tobytes().decode("utf-32-be" if dtype[0] == ">" else "utf-32-le", "surrogatepass")
    return items.reshape(shape)


def _number_reader(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    largest = LARGEST_FLOATS.get(dtype, math.inf)

    def read(number: Any) -> Any:
        if abs(number) > largest or (scalar := dtype.type(number)).item() != number:
            raise ValueError(f"{describe(number)} is no {dtype}")
        return scalar

    return read


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": lambda bits: _FLOAT_BITS.unpack(bytes.fromhex(bits))[0],
    "int": lambda digits: int(digits, 16),
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "array": _read_array,
    "scalar": lambda fields: _read_array(fields).reshape(())[()],
    "dict": dict,
    **_CONTAINERS,
    **{name: _number_reader(dtype) for name, dtype in DTYPES.items()},
}
