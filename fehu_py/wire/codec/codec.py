"""`Codec`: the elements of one space as bytes, checked in both directions."""

from typing import Any, Generic, TypeVar, final

from fehu_py._core.errors import ElementError, FehuError
from fehu_py._core.numbers import MEMBER
from fehu_py._core.result import Err, Ok, Result
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spec import fingerprint
from fehu_py.wire.codec.layout import layout_of
from fehu_py.wire.codec.leaf_layouts import as_buffer, cut_short
from fehu_py.wire.version import NEWEST_VERSION, unreadable_version, version_of

T = TypeVar("T")

_HEADER_SIZE = 8


@final
class Codec(Generic[T]):
    """Turns the members of `space` into messages and back.

    A message is a version byte, seven bytes of the spec's fingerprint, and the element's
    numbers with no tags. Any codec of an equal spec reads it, and every other codec refuses it.

    >>> from fehu_py import Discrete
    >>> message = Codec(Discrete(3)).encode(2)
    >>> Codec(Discrete(3)).decode(message)
    Ok(value=2)
    >>> print(Codec(Discrete(4)).decode(message))  # doctest: +ELLIPSIS
    the message is from another space: its fingerprint starts with ...
    """

    def __init__(self, space: Space[T]) -> None:
        self._space = space_argument("space", space)
        self._header = (
            bytes([version_of(space.spec)])
            + bytes.fromhex(fingerprint(space.spec))[: _HEADER_SIZE - 1]
        )
        self._layout = layout_of(space._builtin)
        self._write, self._read = self._layout.write, self._layout.read
        self._is_builtin = space._is_builtin

    @property
    def space(self) -> Space[T]:
        """The space whose members this codec carries."""
        return self._space

    @property
    def max_size(self) -> int | None:
        """The most bytes that a message can take. None with a Graph or an unbounded Sequence."""
        most = self._layout.most
        return None if most is None else _HEADER_SIZE + most

    def encode(self, x: T) -> bytes:
        """Return the message for a member. Raises `ElementError` on anything else."""
        pieces = [self._header]
        try:
            self._write(x if self._is_builtin else self._to_builtin(x), pieces)
        except Exception:
            if isinstance(verdict := self._space.check(x), Err):
                raise ElementError(verdict.reason, verdict.path) from None
            raise
        return b"".join(pieces)

    def _to_builtin(self, x: T) -> Any:
        space = self._space
        # The layout checks all that the spec says, and a partial space asks for more.
        return space._to_builtin(space._admit(x, MEMBER) if space._is_partial else x)

    def decode(self, data: bytes | bytearray | memoryview) -> Result[T]:
        """Return the member in a message, or why there is none. This never raises.

        Its arrays are writable, and share no memory with `data`.
        """
        try:
            if type(data) is not bytes:
                data = as_buffer(data)
            if data[:_HEADER_SIZE] != self._header:
                raise self._wrong_header(bytes(data[:_HEADER_SIZE]))
            x, end = self._read(data, _HEADER_SIZE)
            if end != len(data):
                raise ElementError(
                    f"trailing bytes: the element ends at byte {end}, the message at {len(data)}"
                )
            return Ok(x if self._is_builtin else self._space._from_builtin(x))
        except FehuError as error:
            return Err.of(error)

    def _wrong_header(self, header: bytes) -> ElementError:
        if header and not 1 <= header[0] <= NEWEST_VERSION:
            return unreadable_version(header[0])
        if len(header) < _HEADER_SIZE:
            return cut_short(header, _HEADER_SIZE)
        return ElementError(
            f"the message is from another space: its fingerprint starts with {header[1:].hex()}, "
            f"and this space's with {self._header[1:].hex()}"
        )

    def __repr__(self) -> str:
        return f"Codec({self._space!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Codec, (self._space,)
