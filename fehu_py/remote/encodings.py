"""The two spellings of a message: MessagePack in a binary frame, and JSON in a text frame."""

# ruff: noqa: D102  # Encoding documents these methods.

import abc
import json
import math
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from fehu_py import value
from fehu_py._core.errors import ElementError, FehuError, describe, under
from fehu_py._core.result import Result
from fehu_py.env import Info
from fehu_py.remote.connection import Message
from fehu_py.remote.errors import MalformedMessageError
from fehu_py.remote.messages import MAX_MESSAGE_SIZE, BinaryRequest, Payload, Request
from fehu_py.spaces.base import Space
from fehu_py.structure import OutOfBounds, inherited_setting
from fehu_py.value import Value
from fehu_py.wire import Codec, from_plain, to_bytes, to_plain, value_from_bytes
from fehu_py.wire.documents.api import read_as
from fehu_py.wire.documents.json_text import parse_json
from fehu_py.wire.documents.writing import write_document

M = TypeVar("M")
F = TypeVar("F", str, bytes)

_BINARY_REQUESTS: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(BinaryRequest)

_PYTHON_SCALARS = frozenset({type(None), bool, int, float, str})
_NUMPY_SCALARS = frozenset({np.bool_, np.int32, np.int64, np.float32, np.float64})


class Encoding(abc.ABC, Generic[Payload]):
    """How one environment's messages are spelled. Elements are checked in both directions."""

    @abc.abstractmethod
    def read_request(self, frame: Any) -> Request:
        """Parse a frame, and leave its payloads unread. Raises `MalformedMessageError`."""

    @abc.abstractmethod
    def write(self, message: msgspec.Struct) -> Message:
        """Return a message's frame. Raises `ElementError` if it is too large."""

    @abc.abstractmethod
    def read_action(self, payload: Payload) -> Result[Any]:
        """Return the member of the action space that a payload spells."""

    @abc.abstractmethod
    def write_observation(self, observation: object) -> Payload:
        """Return the payload of an observation that the environment's guards have passed."""

    @abc.abstractmethod
    def _read_value(self, payload: Payload) -> Result[Value]: ...

    @abc.abstractmethod
    def _write_value(self, x: Value) -> Payload: ...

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

    def read_request(self, frame: bytes) -> Request:
        return read_binary(frame, _BINARY_REQUESTS)

    def write(self, message: msgspec.Struct) -> bytes:
        return _within_limit(msgspec.msgpack.encode(message))

    def read_action(self, payload: bytes) -> Result[Any]:
        return self.actions.decode(payload)

    def write_observation(self, observation: object) -> bytes:
        return self.observations.encode(observation)

    def write_info(self, info: Info) -> bytes | msgspec.Raw:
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

    def _read_value(self, payload: bytes) -> Result[Value]:
        return value_from_bytes(payload)

    def _write_value(self, x: Value) -> bytes:
        return to_bytes(x)


class JsonEncoding(Encoding[Any]):
    """JSON, which holds elements as plain data and values as documents."""

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], out_of_bounds: OutOfBounds
    ) -> None:
        self._observation_space, self._action_space = observation_space, action_space
        self._out_of_bounds = inherited_setting(out_of_bounds)

    def read_request(self, frame: str) -> Request:
        request: Request = read_json(frame, Request)
        return request

    def write(self, message: msgspec.Struct) -> str:
        return write_json(message)

    def read_action(self, payload: Any) -> Result[Any]:
        return from_plain(self._action_space, payload)

    def write_observation(self, observation: object) -> Any:
        return to_plain(self._observation_space, observation, out_of_bounds=self._out_of_bounds)

    def _read_value(self, payload: Any) -> Result[Value]:
        return read_as(Value, lambda document: document, payload)

    def _write_value(self, x: Value) -> Any:
        return write_document(x, binary=False)


def read_binary(frame: bytes, decoder: msgspec.msgpack.Decoder[M]) -> M:
    """Parse a binary frame as the message that `decoder` expects."""
    try:
        return decoder.decode(frame)
    except (ValueError, msgspec.DecodeError) as error:
        raise MalformedMessageError(str(error)) from None
    except RecursionError:
        raise MalformedMessageError("the message nests too deeply") from None


def read_json(frame: str, message_type: Any) -> Any:
    """Parse a text frame as a message of this type."""
    try:
        return msgspec.convert(parse_json(frame), message_type)
    except (ValueError, msgspec.ValidationError) as error:
        raise MalformedMessageError(str(error)) from None
    except RecursionError:
        raise MalformedMessageError("the message nests too deeply") from None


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
