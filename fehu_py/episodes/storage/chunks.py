"""`Chunk`: some rows of one episode, in a form that is quick to append to a journal."""

import functools
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import msgspec

from fehu_py._core.errors import ElementError
from fehu_py._core.frozen_arrays import from_little_endian
from fehu_py._core.numbers import Policy
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.column import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.spaces.stacking import validate_batch
from fehu_py.transforms.rows import Column
from fehu_py.wire import Codec

# The bytes of a numeric leaf's column, or a `Codec` message for each row of any other leaf.
PackedColumn: TypeAlias = bytes | list[bytes]


class Chunk(msgspec.Struct, array_like=True, gc=False):
    """`steps` steps from `first_step` on, each with the observation that it started from.

    The last chunk of an episode has its `ending`, the two flags, and one more observation and
    info. Only the first has the seed and the options. Those and the infos are text already.
    """

    first_step: int
    steps: int
    observations: list[PackedColumn]
    actions: list[PackedColumn]
    rewards: bytes
    infos: list[str] | None
    seed: str | None
    options: str | None
    ending: tuple[bool, bool] | None

    @property
    def rows(self) -> int:
        """The number of observations."""
        return self.steps + (self.ending is not None)


def unpacked_batch(
    space: Space[Any],
    out_of_bounds: OutOfBounds,
    packed: Sequence[Sequence[PackedColumn]],
    n: int,
) -> Any:
    """Join the packed columns of several chunks into one checked batch of `n` members."""
    leaves = leaves_of(space)
    if any(len(columns) != len(leaves.spaces) for columns in packed):
        raise ElementError("a chunk does not have one column for each leaf")
    unpack = functools.partial(_unpacked_column, inherited_setting(out_of_bounds), n)
    return leaves.join(leaves.each(repeat(unpack), leaves.spaces, *packed))


def _unpacked_column(out_of_bounds: OutOfBounds, n: int, leaf: Space[Any], *parts: Any) -> Column:
    if set(map(type, parts)) != {bytes if isinstance(leaf, Numbers) else list}:
        raise ElementError("its column has the form of another kind of space")
    if isinstance(leaf, Numbers):
        array = from_little_endian(b"".join(parts), leaf.dtype, (n, *leaf.array_shape))
        validate_batch(leaf, array, n, Policy(bounds=out_of_bounds))
        return array
    decode = Codec(leaf, out_of_bounds=out_of_bounds).decode
    # A leaf such as an optional Enum has few different messages. Their rows share one element.
    decoded = functools.cache(lambda message: decode(message).unwrap())
    return tuple(map(decoded, chain.from_iterable(parts)))
