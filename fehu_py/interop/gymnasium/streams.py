"""The random streams of spaces, on the two sides of the bridge."""

from __future__ import annotations

import copy
import functools
from typing import Any, TypeAlias, TypeVar

from gymnasium import spaces
from numpy.random import Generator

from fehu_py._core.rng import space_rng
from fehu_py.interop.gymnasium.specs import parts_of
from fehu_py.spaces.base import (
    Space,
    stream_of,
)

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

    Many environments seed their spaces in `reset`, so the bridges call this again after it.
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
    # The methods go on the instance, since Gymnasium looks some operations up by the exact class.
    vars(space).update(
        seed=functools.partial(_seed_apart, space),
        __getstate__=functools.partial(_state_without_methods, space),
    )
    return space


def _seed_apart(space: spaces.Space[Any], seed: Any = None) -> Any:
    usual_seed = type(space).seed
    if seed is None:
        seed = usual_seed(space, None)
    if not isinstance(seed, int):  # A seed for each part.
        return usual_seed(space, seed)
    used = usual_seed(space, int(space_rng(seed).integers(2**63)))
    return seed if isinstance(used, int) else used


def _state_without_methods(space: spaces.Space[Any]) -> dict[str, Any]:
    # Trainers save their spaces with the model, which must load without fehu_py.
    return {name: x for name, x in vars(space).items() if name not in ("seed", "__getstate__")}
