"""The protocol that docs/protocol.md defines: its messages, their two encodings, and its errors."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Final, Generic, Literal, TypeAlias, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct
from websockets.typing import Subprotocol

from fehu_py import value
from fehu_py._core.errors import (
    ElementError,
    FehuError,
    IllegalAction,
    Result,
    describe,
    printable,
    under,
)
from fehu_py.env import Info
from fehu_py.spaces.base import Space
from fehu_py.spaces.compiler import unchanged
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.value import Value
from fehu_py.wire import Codec, from_plain, to_bytes, to_plain, value_from_bytes
from fehu_py.wire.documents import read_as
from fehu_py.wire.documents.writing import write_document
from fehu_py.wire.syntax import parse_json

# What one frame holds: JSON in a text frame, or MessagePack in a binary one.
Message: TypeAlias = str | bytes


class RemoteEnvError(FehuError, RuntimeError):
    """The environment on the server raised an exception.

    Args:
        reason: What failed, with the exception's type and message.
        remote_traceback: The text of the traceback, if the server has `debug=True`.
    """

    def __init__(self, reason: str, remote_traceback: str = "") -> None:
        super().__init__(reason)
        self.remote_traceback = remote_traceback

    def __str__(self) -> str:
        lines = [self.reason, "", *self.remote_traceback.splitlines()]
        return "\n".join(map(printable, lines)).rstrip()


class RemoteIllegalActionError(RemoteEnvError, IllegalAction):
    """The environment on the server raised `IllegalAction`. Users catch it by either base."""


class RemoteConnectionError(FehuError, ConnectionError):
    """A connection could not be made, or has ended. Its environment is gone with it."""


class RemoteTimeoutError(RemoteConnectionError, TimeoutError):
    """The server did not answer within the timeout, so the connection was ended."""


class MalformedMessageError(Exception):
    """The other side broke the protocol. Users never see it: it ends the connection."""


SUBPROTOCOL: Final = Subprotocol("fehu.v1")
MAX_MESSAGE_SIZE: Final = 64 * 2**20
# NumPy takes quadratic time to read a seed, and no other client's thread runs meanwhile.
MAX_SEED_BITS: Final = 1024

# An element or a `Value`. It is `bytes` in a binary frame, and JSON data in a text one.
Payload = TypeVar("Payload")

# Most infos hold only these, and a binary frame then carries them with no document around them.
Scalars: TypeAlias = dict[str, bool | int | float | str | None]


class _Request(Struct, forbid_unknown_fields=True):
    """What a client sends. A misspelt `seed` must not give an unseeded episode."""


class Reset(_Request, Generic[Payload], tag="reset"):
    """Start an episode. The answer is `Started`."""

    seed: int | str | None = None  # Past 64 bits it is hex text, as in an Int value.
    options: Payload | None = None


class Step(_Request, Generic[Payload], tag="step"):
    """Apply an action. The answer is `Stepped`."""

    action: Payload


class Render(_Request, tag="render"):
    """Draw the state. The answer is `Returned`."""


class Get(_Request, tag="get"):
    """Read an exposed attribute. The answer is `Returned`."""

    name: str


class Bounds(_Request, tag="bounds"):
    """While `strict`, every layer refuses an observation past a bound. The answer is `Returned`."""

    strict: bool


class Close(_Request, tag="close"):
    """Close the environment. The answer is `Closed`."""


Request: TypeAlias = Reset[Any] | Step[Any] | Render | Get | Bounds | Close
BinaryRequest: TypeAlias = Reset[bytes] | Step[bytes] | Render | Get | Bounds | Close


class Hello(Struct, tag="hello"):
    """What the server sends first, always as JSON.

    `specs` is the document of both specs. `depth` counts the environment's wrappers, so that the
    client's own wrappers draw other random numbers than those do.
    """

    name: str
    specs: Any
    render_mode: str | None
    render_fps: Annotated[float, Meta(gt=0)] | None
    out_of_bounds: OutOfBounds
    exposed: list[str]
    depth: Annotated[int, Meta(ge=0, le=2**16)]


class Started(Struct, Generic[Payload], tag="started"):
    """What `reset` gave."""

    observation: Payload
    info: Payload | Scalars


class Stepped(Struct, Generic[Payload], tag="stepped"):
    """What `step` gave."""

    observation: Payload
    reward: float
    terminated: bool
    truncated: bool
    info: Payload | Scalars


class Returned(Struct, Generic[Payload], tag="returned"):
    """A frame, an attribute or None."""

    value: Payload


class Closed(Struct, tag="closed"):
    """The environment is closed, and the connection ends next."""


FailureKind: TypeAlias = Literal["refused", "state", "observation", "unsendable", "environment"]


class Failure(Struct, tag="error"):
    """The answer in place of any other, always as JSON.

    `illegal` marks an "environment" error as an `IllegalAction`, after which the episode goes on.
    """

    kind: FailureKind
    reason: str
    path: list[str | int] = []
    traceback: str = ""
    illegal: bool = False


def not_exposed(name: str) -> str:
    """Say why an attribute cannot be read. Either side may find that out."""
    return f"the server does not expose {describe(name)}: name it in expose= (--expose) there"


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
            raise error.explained(f"; {advice}", kind=ElementError).under(name) from None


class BinaryEncoding(Encoding[bytes]):
    """MessagePack, which holds elements as `Codec` messages and values as `to_bytes` gives them."""

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], out_of_bounds: OutOfBounds
    ) -> None:
        self.observations = Codec(observation_space, out_of_bounds=inherited_setting(out_of_bounds))
        self.actions = Codec(action_space)
        self.write = write_binary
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


def write_binary(message: msgspec.Struct) -> bytes:
    """Return a message as MessagePack."""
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
