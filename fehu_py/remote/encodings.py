"""The two spellings of a message: MessagePack in a binary frame, and JSON in a text frame."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from fehu_py import value
from fehu_py._core.errors import ElementError, FehuError, describe, under
from fehu_py._core.result import Result
from fehu_py.env import Info
from fehu_py.remote.connection import Message
from fehu_py.remote.errors import MalformedMessageError
from fehu_py.remote.messages import MAX_MESSAGE_SIZE, Payload
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler.jobs import unchanged
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.value import Value
from fehu_py.wire import Codec, from_plain, to_bytes, to_plain, value_from_bytes
from fehu_py.wire.documents.api import read_as
from fehu_py.wire.documents.json_text import parse_json
from fehu_py.wire.documents.writing import write_document

F = TypeVar("F", str, bytes)

_PYTHON_SCALARS = frozenset({type(None), bool, int, float, str})
_NUMPY_SCALARS = frozenset({np.bool_, np.int32, np.int64, np.float32, np.float64})


class Encoding(Generic[Payload]):
    """How one environment's messages are spelled. Elements are checked in both directions."""

    # Returns a message's frame. Raises `ElementError` if it is too large.
    write: Callable[[msgspec.Struct], Message]
    # Returns the member of the action space that a payload spells.
    read_action: Callable[[Payload], Result[Any]]
    # Returns the payload of an observation that the environment's guards have passed.
    write_observation: Callable[[Any], Payload]
    _read_value: Callable[[Payload], Result[Value]]
    _write_value: Callable[[Value], Payload]

    def read_data(self, name: str, payload: Payload) -> Any:
        """Return the Python data in a `Value`'s payload. An error's path starts with `name`."""
        with under(name):
            return value.to_python(self._read_value(payload).unwrap())

    def read_dict(self, name: str, payload: Payload) -> Info:
        """Read an info, or options."""
        data = self.read_data(name, payload)
        if not isinstance(data, dict):
            raise ElementError(f"expected a Dict value, got {describe(data)}", (name,))
        return data

    def write_info(self, info: Info) -> Payload | msgspec.Raw:
        """Return what stands for an info in a message."""
        return self.write_data("info", info)

    def write_data(self, name: str, data: object) -> Payload:
        """Return Python data as a `Value`'s payload. An error's path starts with `name`."""
        try:
            return self._write_value(value.of(data))
        except FehuError as error:
            advice = "send only None, bools, numbers, strings, arrays, lists, dicts and records"
            raise ElementError(f"{error.reason}; {advice}", (name, *error.path)) from None


class BinaryEncoding(Encoding[bytes]):
    """MessagePack, which holds elements as `Codec` messages and values as `to_bytes` gives them."""

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], out_of_bounds: OutOfBounds
    ) -> None:
        self.observations = Codec(observation_space, out_of_bounds=inherited_setting(out_of_bounds))
        self.actions = Codec(action_space)
        self.write = _write_binary
        self.read_action, self.write_observation = self.actions.decode, self.observations.encode
        self._read_value, self._write_value = value_from_bytes, to_bytes

    def write_info(self, info: Info) -> bytes | msgspec.Raw:
        """Return an info as a bare map if it holds only scalars, and else as a `Value`."""
        # A map of scalars gives what the document would, in a twentieth of the time.
        scalars = {}
        for key, item in info.items():
            scalars[key] = item = item.item() if type(item) in _NUMPY_SCALARS else item
            if type(key) is not str or type(item) not in _PYTHON_SCALARS:
                return super().write_info(info)
        try:
            return msgspec.Raw(msgspec.msgpack.encode(scalars))
        except (OverflowError, UnicodeEncodeError):  # An integer past 64 bits, or a lone surrogate.
            return super().write_info(info)


class JsonEncoding(Encoding[Any]):
    """JSON, which holds elements as plain data and values as documents."""

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], out_of_bounds: OutOfBounds
    ) -> None:
        setting = inherited_setting(out_of_bounds)
        self.write = write_json
        self.read_action = partial(from_plain, action_space)
        self.write_observation = partial(to_plain, observation_space, out_of_bounds=setting)
        self._read_value = partial(read_as, Value, unchanged)  # It was parsed with its message.
        self._write_value = partial(write_document, binary=False)


def read_message(
    frame: Message, json_type: Any, decoder: msgspec.msgpack.Decoder[Any] | None
) -> Any:
    """Parse a text frame as a `json_type`, or a binary one with `decoder`, if there is one.

    Payloads are left unread. Raises `MalformedMessageError`.
    """
    try:
        if isinstance(frame, str):
            return msgspec.convert(parse_json(frame), json_type)
        if decoder is None:
            raise MalformedMessageError("expected JSON, in a text frame")
        return decoder.decode(frame)
    except (ValueError, msgspec.DecodeError) as error:
        raise MalformedMessageError(str(error)) from None
    except RecursionError:
        raise MalformedMessageError("the message nests too deeply") from None


def _write_binary(message: msgspec.Struct) -> bytes:
    return _within_limit(msgspec.msgpack.encode(message))


def write_json(message: msgspec.Struct) -> str:
    """Return a message as strict JSON in ASCII."""
    fields = {"type": message.__struct_config__.tag, **msgspec.structs.asdict(message)}
    if math.isinf(fields.get("reward", 0)):
        fields["reward"] = str(fields["reward"])
    return _within_limit(json.dumps(fields, allow_nan=False, separators=(",", ":")))


def _within_limit(frame: F) -> F:
    if len(frame) > MAX_MESSAGE_SIZE:
        raise ElementError(
            f"the message takes {len(frame)} bytes, and the limit is {MAX_MESSAGE_SIZE}: send less"
        )
    return frame
