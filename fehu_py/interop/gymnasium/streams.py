"""The random streams of action spaces, on the two sides of the bridge."""

from __future__ import annotations

import copy
import functools
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from gymnasium import spaces
from numpy.random import Generator

from fehu_py._core.rng import space_rng
from fehu_py.interop.gymnasium.specs import parts_of
from fehu_py.spaces.base import Space
from fehu_py.structure import stream_of

EitherSpace: TypeAlias = Space[Any] | spaces.Space[Any]
S = TypeVar("S", bound=spaces.Space[Any])


def is_entropy(seed: object) -> bool:
    """Say whether a seed is the 128 bits of entropy that Gymnasium takes when it is given none."""
    return isinstance(seed, int) and seed >= 2**64


def seeded_stream(space: EitherSpace) -> Generator | None:
    """Return the stream that somebody gave to a space of either library, or to a part of it."""
    if isinstance(space, Space):
        return stream_of(space)
    # Reading `np_random` would make a stream for a space that has none.
    own: Any = getattr(space, "_np_random", None)
    if isinstance(own, Generator):
        if not is_entropy(getattr(own.bit_generator.seed_seq, "entropy", None)):
            return own
    return next(filter(None, map(seeded_stream, parts_of(space).values())), None)


def follow_seed(
    source: EitherSpace, target: EitherSpace, followed: Generator | None = None
) -> Generator | None:
    """Seed `target` if its twin `source` is seeded, so that its samples repeat too.

    Many environments seed their action space in `reset`, so the bridges call this again after it.
    They give the result of the last call as `followed`, and a stream is followed only once.
    """
    stream = seeded_stream(source)
    if stream is not None and stream is not followed:
        target.seed(int(copy.deepcopy(stream).integers(2**63)))
    return stream


def seeded_apart(space: S) -> S:
    """Make `space.seed(n)` start another stream than an environment's `reset(seed=n)` does.

    Gymnasium starts the same one for both. An agent that samples with its environment's seed, as
    trainers do while they explore, would then repeat that environment's own draws.
    """
    if not isinstance(space, _SeededApart):
        kind: type = type(space)
        space.__class__ = _subclass_seeded_apart(kind)
    return space


class _SeededApart(spaces.Space[Any]):
    def seed(self, seed: Any = None) -> Any:
        if seed is None:
            seed = super().seed(None)
        if not isinstance(seed, int):  # A seed for each part.
            return super().seed(seed)
        used = super().seed(int(space_rng(seed).integers(2**63)))
        return seed if isinstance(used, int) else used

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Trainers save their spaces with the model, which must load without fehu_py.
        return object.__new__, (type(self).__bases__[1],), vars(self)


@functools.cache
def _subclass_seeded_apart(kind: type) -> Any:
    return type(kind.__name__, (_SeededApart, kind), {})
