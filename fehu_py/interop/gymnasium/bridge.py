"""What the bridges share: their base class, the seeding of their spaces, and their checks."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

from gymnasium import spaces
from numpy.random import Generator

from fehu_py import old_pickles
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    FehuError,
    StateError,
    describe,
)
from fehu_py._core.rng import space_rng
from fehu_py.interop.gymnasium.specs import parts_of
from fehu_py.spaces.base import Space, stream_of
from fehu_py.spaces.leaves import columns_of
from fehu_py.vector import BaseVectorEnv
from fehu_py.vector.batch.guards import in_actions

_EitherSpace: TypeAlias = Space[Any] | spaces.Space[Any]
S = TypeVar("S", bound=spaces.Space[Any])


def is_entropy(seed: object) -> bool:
    """Say whether a seed is the 128 bits of entropy that Gymnasium takes when it is given none."""
    return isinstance(seed, int) and seed >= 2**64


def seeded_stream(space: _EitherSpace) -> Generator | None:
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
    source: _EitherSpace, target: _EitherSpace, followed: Generator | None = None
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


SPACE_NAMES = tuple(
    f"{prefix}{role}_space" for prefix in ("", "single_") for role in ("observation", "action")
)


class Bridge:
    """Refuses an assignment that would make its two sides disagree, and can be pickled.

    Its conversions are closures, so a pickle leaves them out, and a copy plans them again.
    """

    # What `_plan_conversions` sets. Once `_actions` exists, the bridge is built.
    _planned: ClassVar[tuple[str, ...]] = ("_observations", "_actions")
    # The call that sets an attribute of the environment behind the bridge.
    _setter: ClassVar[str] = "set_wrapper_attr({name}, value)"
    # For each space that follows the seed of its twin, the stream that it followed last.
    _followed: Mapping[str, Generator | None] = {}

    def _plan_conversions(self) -> None:
        raise NotImplementedError

    def _inner_has(self, name: str) -> bool:
        """Say whether an attribute is that of the environment behind, and so cannot be set here."""
        return False

    def _follow_seeds(self, source: object) -> None:
        """Seed each space in `_followed` whose twin in `source` has a new stream."""
        self._followed = {
            name: follow_seed(getattr(source, name), getattr(self, name), last)
            for name, last in self._followed.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._planned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(old_pickles.bridge_state(state))
        self._plan_conversions()

    def __setattr__(self, name: str, value: Any) -> None:
        if (name in SPACE_NAMES or not hasattr(self, name)) and hasattr(self, "_actions"):
            if name in SPACE_NAMES:
                raise ArgumentError(
                    f"the {name} of {self} cannot be replaced, since its conversions are planned "
                    "for it: put a wrapper with the new space around it"
                )
            if self._inner_has(name):
                raise ArgumentError(
                    f"{describe(name)} belongs to the environment behind {self}, which would not "
                    f"see the change: call {self._setter.format(name=describe(name))}"
                )
        object.__setattr__(self, name, value)


def has_row_attribute(get_attr: Callable[[str], object], name: str) -> bool:
    """Say whether the rows of a vector environment have an attribute, by its `get_attr`."""
    try:
        get_attr(name)
    except AttributeError:
        return False
    except FehuError as error:  # It is there, but a worker cannot send it.
        if isinstance(error, StateError):
            raise
    return True


def convert_actions(
    convert: Callable[[Any], Any], actions: object, envs: BaseVectorEnv[Any, Any]
) -> Any:
    """Convert a batch of actions for `envs`. An error names the row, if the fault is in one."""
    try:
        return convert(actions)
    except ElementError as error:
        # In a batch, the step after a leaf's own path is the row.
        for leaf in columns_of(envs.single_action_space).paths:
            if error.path[: len(leaf)] == leaf and error.path != leaf:
                raise in_actions(error, envs, error.path[len(leaf)]) from None
        raise in_actions(error, envs) from None


def returned_values(bridge: Bridge, call: str, count: int, result: object) -> tuple[Any, ...]:
    """Return what Gymnasium's `reset` or `step` gave, which in the old gym was one value fewer."""
    if not isinstance(result, tuple) or len(result) != count:
        raise ArgumentTypeError(
            f"{call} of {bridge!r} must return {count} values, got {describe(result)}"
        )
    return result
