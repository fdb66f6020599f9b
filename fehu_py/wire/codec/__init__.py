"""`Codec`: the elements of one space as bytes, checked in both directions."""

import functools
import math
from typing import Any, Generic, TypeVar, final

from fehu_py._core.errors import ElementError, Err, FehuError, Ok, Result, unreadable
from fehu_py._core.numbers import Policy
from fehu_py._core.pickling import cached_property
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.spec import Spec
from fehu_py.spec.composites import without_branch_labels
from fehu_py.wire.codec.decoding import cut_short, decoder
from fehu_py.wire.codec.encoding import encoder
from fehu_py.wire.codec.layout import size_range
from fehu_py.wire.syntax import as_buffer
from fehu_py.wire.version import NEWEST_VERSION, unreadable_version, version_of

T = TypeVar("T")

_HEADER_SIZE = 8


@final
class Codec(Generic[T]):
    """Turns the members of `space` into messages and back.

    A message is a version byte, seven bytes of the spec's fingerprint, and the element's
    numbers with no tags. Any codec of an equal spec reads it, and every other codec refuses it.
    Giving labels to a OneOf that had none keeps its old messages readable.

    Args:
        space: The space of the elements.
        out_of_bounds: What happens, in both directions, to a number past the bound of a Box or a
            scalar. "raise" refuses it, and "clip" moves it onto the bound. "warn" carries it
            unchanged, since the environment that gave it has warned. For an environment's
            observations, pass `env.out_of_bounds`. The setting is no part of a message.

    >>> from fehu_py import Discrete
    >>> message = Codec(Discrete(3)).encode(2)
    >>> Codec(Discrete(3)).decode(message)
    Ok(value=2)
    >>> print(Codec(Discrete(4)).decode(message))  # doctest: +ELLIPSIS
    the message is from another space: its fingerprint starts with ...
    """

    def __init__(self, space: Space[T], *, out_of_bounds: OutOfBounds = "raise") -> None:
        self._space = space_argument("space", space)
        self._setting: OutOfBounds = out_of_bounds_argument(out_of_bounds)
        self._header = _header_of(space.spec)
        policy = Policy(bounds=self._setting)
        self._write, self._read = encoder(space, policy, self._header), decoder(space, policy)

    @property
    def space(self) -> Space[T]:
        """The space whose members this codec carries."""
        return self._space

    @property
    def out_of_bounds(self) -> OutOfBounds:
        """What happens to a number past a bound."""
        return self._setting

    @property
    def max_size(self) -> int | None:
        """The most bytes that a message can take.

        It is None if the space holds a Graph or Json, or a Sequence, Map or Text with no
        `max_length`.
        """
        most = size_range(self._space).most
        return None if most == math.inf else _HEADER_SIZE + int(most)

    def encode(self, x: T) -> bytes:
        """Return the message for a member. Raises `ElementError` on anything else.

        Args:
            x: The element to send.
        """
        try:
            return self._write(x)
        except Exception as error:
            raise unreadable(x, error) from None

    def decode(self, data: bytes | bytearray | memoryview) -> Result[T]:
        """Return the member in a message, or why there is none. This never raises.

        Args:
            data: One whole message. The element's arrays are writable, and share no memory with it.
        """
        try:
            if type(data) is not bytes:
                data = as_buffer(data)
            if data[:_HEADER_SIZE] != self._header:
                self._require_older_header(bytes(data[:_HEADER_SIZE]))
            x, end = self._read(data, _HEADER_SIZE)
            if end != len(data):
                raise ElementError(
                    f"trailing bytes: the element ends at byte {end}, the message at {len(data)}"
                )
            return Ok(x)
        except FehuError as error:
            return Err.of(error)

    @cached_property
    def _unlabelled_header(self) -> bytes:
        return _header_of(without_branch_labels(self._space.spec))

    def _require_older_header(self, header: bytes) -> None:
        """Refuse another header, unless it is from before the space's branches had labels."""
        if header == self._unlabelled_header:
            return
        if header and not 1 <= header[0] <= NEWEST_VERSION:
            raise unreadable_version(header[0])
        if len(header) < _HEADER_SIZE:
            raise cut_short(header, _HEADER_SIZE)
        raise ElementError(
            f"the message is from another space: its fingerprint starts with {header[1:].hex()} "
            f"(version {header[0]}), and this space's with {self._header[1:].hex()} "
            f"(version {self._header[0]})"
        )

    def __repr__(self) -> str:
        setting = "" if self._setting == "raise" else f", out_of_bounds={self._setting!r}"
        return f"Codec({self._space!r}{setting})"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Codec, out_of_bounds=self._setting), (self._space,)


def _header_of(spec: Spec) -> bytes:
    return bytes([version_of(spec)]) + spec.digest[: _HEADER_SIZE - 1]
