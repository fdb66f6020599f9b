"""The messages of the protocol, as docs/protocol.md defines them.

A payload is an element or a `Value`. It is `bytes` in a binary frame, and JSON data in a text one.
"""

from typing import Annotated, Any, Final, Generic, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct
from websockets.typing import Subprotocol

from fehu_py._core.errors import describe
from fehu_py.spaces.out_of_bounds import OutOfBounds

SUBPROTOCOL: Final = Subprotocol("fehu.v1")
MAX_MESSAGE_SIZE: Final = 64 * 2**20
# NumPy takes quadratic time to read a seed, and no other client's thread runs meanwhile.
MAX_SEED_BITS: Final = 1024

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
