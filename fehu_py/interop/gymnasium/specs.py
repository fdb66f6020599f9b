"""Gymnasium's spaces as specs, and specs as Gymnasium's spaces."""

from __future__ import annotations

import string
from collections.abc import Iterable
from typing import Any, assert_never

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.spaces.text import alphanumeric

from fehu_py import spec as specs
from fehu_py._core.arguments import MAX_SPACE_DEPTH
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    UnsupportedSpaceError,
    describe,
    describe_exception,
    located,
    under,
)
from fehu_py._core.numbers import INT_RANGES
from fehu_py.spaces.base import Space
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import Structure, from_spec
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec.composites import children_of

_SAMPLED_CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " "
_MOST_SAMPLED_BEYOND_THE_LEAST = 64


class FehuSpace(spaces.Space[Any]):
    """A Gymnasium space whose members are those of `space`, for a Map or Json, which it lacks.

    Args:
        space: The space that checks and samples.

    >>> from fehu_py import Json
    >>> {"ids": [1, 2]} in FehuSpace(Json())
    True
    """

    def __init__(self, space: Space[Any]) -> None:
        super().__init__()
        self.space = space

    @property
    def is_np_flattenable(self) -> bool:
        """False: no flat vector of Gymnasium's could hold all the members."""
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Draw a member.

        Args:
            mask: As for `space`.
            probability: Likewise.
        """
        return self.space.sample(mask, probability=probability, rng=self.np_random)

    def contains(self, x: Any) -> bool:
        """Say whether `x` is a member.

        Args:
            x: Any object.
        """
        return self.space.contains(x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FehuSpace) and self.space == other.space

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.space!r})"


class OpenText(FehuSpace, spaces.Text):
    """A Gymnasium Text whose members are those of one of our Texts, `text`.

    Its own `character_set` and `max_length` say only what it samples, where `text` has none.

    Args:
        text: A Text whose `charset` or `max_length` is None.

    >>> "Grüße, 世界" in OpenText(Text(None, charset=None))
    True
    """

    def __init__(self, text: Text) -> None:
        self.text = text
        longest = text.max_length
        if longest is None:
            longest = text.min_length + _MOST_SAMPLED_BEYOND_THE_LEAST
        charset = _SAMPLED_CHARACTERS if text.charset is None else text.charset
        spaces.Text.__init__(self, longest, min_length=text.min_length, charset=charset)

    @property
    def space(self) -> Text:  # type: ignore[override]  # It is read-only here.
        """The same as `text`."""
        return self.text

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Draw a member. With a format, that is a real date or the like.

        Args:
            mask: As for Gymnasium's Text.
            probability: Likewise.
        """
        if self.text.format:
            return super().sample(mask, probability)
        return spaces.Text.sample(self, mask, probability)


# Each comes before its base class.
_STANDARD = (
    FehuSpace,
    *(spaces.Discrete, spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete, spaces.Text),
    *(spaces.Tuple, spaces.Dict, spaces.Sequence, spaces.OneOf, spaces.Graph),
)

# A string this long falls into its own set's order less than once in three million processes.
_SHORTEST_RECOGNISED_SET = 10


def read_space(space: spaces.Space[Any], depth: int = 0) -> specs.Spec:
    """Describe a Gymnasium space. Raises `UnsupportedSpaceError` at a part that no spec can."""
    if depth > MAX_SPACE_DEPTH:
        raise UnsupportedSpaceError(f"spaces nest to at most {MAX_SPACE_DEPTH} levels")
    try:
        return _read(space, depth)
    except (ArgumentError, ArgumentTypeError) as error:
        raise error.explained(kind=UnsupportedSpaceError) from None


def _read(space: spaces.Space[Any], depth: int) -> specs.Spec:
    if is_custom(space):
        raise UnsupportedSpaceError(
            f"{describe(type(space))} is a custom space; for an environment, give "
            "from_gymnasium a stand-in as observation_space= or action_space="
        )
    parts = parts_of(space)
    children = located(list(parts), (read_space(part, depth + 1) for part in parts.values()))
    match space:
        case spaces.Discrete():
            return specs.DiscreteSpec(space.n, space.start, np.dtype(space.dtype))
        case spaces.Box():
            return specs.BoxSpec(space.low, space.high, space.shape, np.dtype(space.dtype))
        case spaces.MultiBinary():
            return specs.MultiBinarySpec(space.shape)
        case spaces.MultiDiscrete():
            return specs.MultiDiscreteSpec(space.nvec, space.start, np.dtype(space.dtype))
        case FehuSpace():
            return space.space.spec
        case spaces.Text():
            return specs.TextSpec(space.max_length, space.min_length, _charset(space))
        case spaces.Tuple():
            return specs.TupleSpec(children)
        case spaces.Dict():
            return specs.DictSpec(zip(space.spaces, children, strict=True))
        case spaces.Sequence():
            return specs.SequenceSpec(children[0], stack=space.stack)
        case spaces.OneOf():
            return specs.OneOfSpec(children)
        case _:
            return specs.GraphSpec(*children)


def parts_of(space: spaces.Space[Any]) -> dict[str | int, spaces.Space[Any]]:
    """Map each step of a path to the Gymnasium space that it leads to."""
    match space:
        case spaces.Tuple() | spaces.OneOf():
            return dict(enumerate(space.spaces))
        case spaces.Dict():
            return dict(space.spaces.items())
        case spaces.Sequence():
            return {"base": space.feature_space}
        case spaces.Graph() if space.edge_space is not None:
            return {"node_space": space.node_space, "edge_space": space.edge_space}
        case spaces.Graph():
            return {"node_space": space.node_space}
        case _:
            return {}


def paired_parts(
    space: Structure, theirs: spaces.Space[Any]
) -> dict[str | int, tuple[Space[Any], spaces.Space[Any]]]:
    """Map each step of a path to the part of our space, and of theirs, that it leads to."""
    ours: dict[str | int, Space[Any] | None]
    match space:
        case Numbers() | Text() | Json() | Map():
            ours = {}
        case Product():
            ours = dict(zip(space.part_keys, space.parts, strict=True))
        case Sum():
            # An Optional's first branch has no counterpart to convert or compare.
            ours = {1: space.branches[1]} if space.is_optional else dict(enumerate(space.branches))
        case SequenceSpace():
            ours = {"base": space.base}
        case Graph():
            ours = {"node_space": space.node_space, "edge_space": space.edge_space}
        case _:
            assert_never(space)
    their_parts = parts_of(theirs)
    return {step: (part, their_parts[step]) for step, part in ours.items() if part is not None}


def is_custom(space: spaces.Space[Any]) -> bool:
    """Say whether a space is of no standard kind, or decides for itself what its members are."""
    own = type(space)
    kind = next((kind for kind in _STANDARD if isinstance(space, kind)), None)
    return kind is None or (own.contains, own.__contains__) != (kind.contains, kind.__contains__)


def _charset(space: spaces.Text) -> Iterable[str]:
    """Keep the order of a charset that was a string, and sort one that was a set.

    Before 1.4, Gymnasium lists a set, as its default charset is, in hash order, and does not record
    that it was one. Without this guess, each worker process would read another spec from one Text.
    """
    order = space.character_list
    was_a_set = order in (tuple(space.character_set), tuple(alphanumeric))
    return sorted(order) if was_a_set and len(order) >= _SHORTEST_RECOGNISED_SET else order


def build_spaces(observations: Space[Any], actions: Space[Any]) -> list[spaces.Space[Any]]:
    """Make the two Gymnasium spaces of an environment."""
    with under("observation_space"):
        observed = build_space(observations.spec)
    with under("action_space"):
        return [observed, build_space(actions.spec, is_action=True)]


def build_space(spec: specs.Spec, *, is_action: bool = False) -> spaces.Space[Any]:
    """Make a new Gymnasium space, which drops labels and a Sequence's length bounds.

    In an action space an Int with both bounds is a Discrete: for a Box, trainers give fractions.
    """
    parts = {} if isinstance(spec, specs.MapSpec) else dict(children_of(spec))
    built = (build_space(part, is_action=is_action) for part in parts.values())
    children = located(list(parts), built)
    try:
        return _build(spec, children, is_action)
    except (AssertionError, OverflowError, TypeError, ValueError) as error:
        raise UnsupportedSpaceError(
            f"Gymnasium {gymnasium.__version__} cannot build {spec!r}: {describe_exception(error)}"
        ) from error


def _build(
    spec: specs.Spec, children: list[spaces.Space[Any]], is_action: bool
) -> spaces.Space[Any]:
    match spec:
        case specs.DiscreteSpec(n, start, dtype):
            if dtype == np.int64:  # Gymnasium 1.2.0 has only this one, and no argument for it.
                return spaces.Discrete(n, start=start)
            return spaces.Discrete(n, start=start, dtype=dtype)
        case specs.ScalarSpec():
            return _build_scalar(spec, is_action)
        case specs.BoxSpec(low, high, shape, dtype):
            return spaces.Box(low.copy(), high.copy(), shape, dtype)
        case specs.MultiBinarySpec(size):
            return spaces.MultiBinary(size)
        case specs.MultiDiscreteSpec(nvec, starts, dtype):
            return spaces.MultiDiscrete(nvec, dtype, start=starts)
        case specs.TextSpec(max_length, min_length, charset):
            if max_length is None or charset is None:
                return OpenText(
                    Text(max_length, min_length=min_length, charset=charset, format=spec.format)
                )
            return spaces.Text(max_length, min_length=min_length, charset=charset)
        case specs.TupleSpec():
            return spaces.Tuple(children)
        case specs.DictSpec(fields):
            # Gymnasium would sort a mapping.
            built = spaces.Dict(list(zip(fields, children, strict=True)))
            built.sort_keys = False  # Or its `batch_space` would. Not every version takes it.
            return built
        case specs.SequenceSpec():
            return spaces.Sequence(children[0], stack=spec.stack)
        case specs.OneOfSpec():
            one_of = spaces.OneOf(children)
            vars(one_of)["labels"] = spec.labels  # For a stand-in to be held against.
            return one_of
        case specs.MapSpec() | specs.JsonSpec():
            return FehuSpace(from_spec(spec))
        case specs.OptionalSpec() | specs.OmittableSpec():
            return spaces.OneOf([spaces.Discrete(1), *children])
        case specs.GraphSpec():
            return spaces.Graph(children[0], None if spec.edge_space is None else children[1])
        case _:
            assert_never(spec)


def _build_scalar(spec: specs.ScalarSpec, is_action: bool) -> spaces.Space[Any]:
    low, high, dtype = spec.low, spec.high, spec.dtype
    if dtype.kind == "b":
        return spaces.MultiBinary(1)
    if dtype.kind != "f":
        # A bound that was left out is its dtype's limit. That of a small dtype serves as a bound.
        missing = [limit for limit in INT_RANGES[dtype] if abs(limit) >= 2**31 - 1]
        if is_action and low not in missing and high not in missing:
            return spaces.Discrete(int(high - low) + 1, start=int(low))
        if dtype.kind == "i":  # Gymnasium then samples small numbers, as we do.
            low, high = -np.inf if low in missing else low, np.inf if high in missing else high
    return spaces.Box(low, high, (1,), dtype)
