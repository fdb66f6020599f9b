"""Wrappers that scale observations and rewards by their running statistics."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fehu_py._core.arguments import bool_argument, real_argument
from fehu_py._core.errors import ElementError, Path, UnsupportedSpaceError
from fehu_py._core.numbers import CAST, Shape, shape_of, to_array
from fehu_py._core.pickling import cached_property
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.leaf_maps import At, float_leaves, reaches_seat_rewards, with_leaves
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.box import Box
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.scalars import Float
from fehu_py.vector.base import BaseVectorEnv, Options, Seed, vector_env_argument
from fehu_py.vector.batch.library import DeviceLibrary, with_axes_of
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper, stepped_or_none
from fehu_py.vector.wrappers.state import (
    Normalizer,
    count_in,
    deviation,
    first_moments,
    standardized,
    widened,
)


class NormalizeObservation(VectorWrapper[Any, Act], Normalizer[Any, Act]):
    """Centres and scales each float leaf of the observations, which becomes a float32.

    The statistics count every observation that is returned. Final observations are scaled by the
    same statistics. The numbers are those of Gymnasium's wrapper, but an infinity is not counted.
    Integers and bools inside a composite stay as they are, unless `at` names them.

    In padded arrays only the slots in use count, the others give zero, and the items of a list
    share their statistics. Padding is known by its form: a Dict of just `value` and a `mask`,
    `present` or `branch`. A slot is in use if every such tag above it says so, also above `at`.

    Args:
        envs: The inner vector environment.
        epsilon: Added to the variance, to keep from dividing by zero.
        at: The key or path of the one part to normalise. None takes every float, and refuses a
            space with goals, or with a float inside an Optional, a Union, a Sequence, a Map or a
            Graph. `()` takes the floats that it can reach, and refuses neither.
        clip: Holds the scaled numbers between `-clip` and `clip`, which become their bounds.
        padding: False treats a Dict that has the padded form as any other Dict, as release 0.2
            did. A state that it saved for such a space needs this.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> envs = NormalizeObservation(from_gymnasium(gymnasium.make_vec("CartPole-v1", 1000)))
    >>> observations, _ = envs.reset(seed=0)
    >>> observations.std(axis=0).round(2)
    array([1., 1., 1., 1.], dtype=float32)
    """

    _runs_user_code = False
    _heeds_padding = False  # As in a pickle from before there were padded arrays.

    def __init__(
        self,
        envs: BaseVectorEnv[Any, Act],
        epsilon: float = 1e-8,
        *,
        at: At = None,
        clip: float | None = None,
        padding: bool = True,
    ) -> None:
        space = vector_env_argument(envs).single_observation_space
        chosen = float_leaves(space, at, type(self).__name__, "the space")
        paths = columns_of(space).paths
        keys = {paths[position][:1] for position in chosen}
        if at is None and {("achieved_goal",), ("desired_goal",)} <= keys:
            raise UnsupportedSpaceError(
                "NormalizeObservation would give achieved_goal and desired_goal each its own "
                'scale, so that they could not be compared: give at="observation", or at=() to '
                "load a state that was saved with the goals scaled"
            )
        self._clip = _clip_argument(clip)
        limit = self._clip or math.inf
        scaled = {position: _float32_space(numbers, limit) for position, numbers in chosen.items()}
        super().__init__(envs, observation_space=with_leaves(space, scaled))
        self.epsilon = _epsilon_argument(epsilon)
        self._positions = list(chosen)
        self._maps_seat_rewards = reaches_seat_rewards(space, chosen)
        self._heeds_padding = bool_argument("padding", padding)
        list_axes = {position: slots.list_axes for position, slots in self._slots.items()}
        self._moments = [
            first_moments(self._library, numbers.array_shape[list_axes.get(position, 0) :])
            for position, numbers in chosen.items()
        ]

    @cached_property
    def _slots(self) -> "dict[int, _Slots]":
        """The padding above each padded leaf that is scaled, by the leaf's position."""
        if not self._heeds_padding:
            return {}
        space = builtin_of(self.envs.single_observation_space)
        paths = columns_of(space).paths
        return {i: slots for i in self._positions if (slots := _slots_of(space, paths[i]))}

    def normalize(self, batch: Any) -> Any:
        """Scale stored observations as a step's would be now, and learn nothing from them.

        Args:
            batch: Observations of the inner environment, as arrays of NumPy or of `xp`. They may
                have any leading axes, such as those of windows. Their bounds are not checked.
        """
        leaves = columns_of(self.envs.single_observation_space)
        try:
            columns, first = leaves.split(batch), self._positions[0]
            shape = tuple(getattr(columns[first], "shape", None) or shape_of(columns[first]))
            leading = shape[: max(0, len(shape) - len(leaves.spaces[first].shape or ()))]
            if not leading:
                reason = f"expected an axis of rows, got only the shape {shape}"
                raise ElementError(reason, leaves.paths[first])
            readers = [partial(self._read_column, leaf, leading) for leaf in leaves.spaces]
            batch = leaves.join(leaves.each(readers, columns))
        except ElementError as error:
            raise error.explained(
                f" (in a batch of observations of {self.envs!r}; for one observation, pass "
                "fh.concatenate(space, [observation]) with the inner single_observation_space; if "
                "the environments pad theirs, pad yours with fh.pad_batch or batches(pad=True))"
            ) from None
        return self._map_observations(batch)

    def _read_column(self, leaf: Space[Any], leading: Shape, column: Any) -> Any:
        """Return a column as a new array of this wrapper's library, if it is one of numbers."""
        if not isinstance(leaf, Numbers):
            return column
        library, shape = self._library, (*leading, *leaf.array_shape)
        if isinstance(library, DeviceLibrary) and library.holds(column):
            library.require(column, shape)
            return library.copy(column)
        return library.put(to_array(column, leaf.dtype, shape, CAST).copy())

    def _settings(self) -> dict[str, Any]:
        paths = columns_of(self.envs.single_observation_space).paths
        settings = {"parts": [list(paths[i]) for i in self._positions], "epsilon": self.epsilon}
        return {**settings, "padding": True} if self._slots else settings

    def _reset_inner(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        result = super()._reset_inner(seed, mask, options, keep_options)
        self._learn(result[0], mask)
        return result

    def _receive_inner(self) -> VectorStep:
        step = self.envs.receive()
        self._learn(step[0], None)
        return step

    def _learn(self, observations: Any, mask: Any) -> None:
        if self._frozen:
            return
        columns = columns_of(self.envs.single_observation_space).split(observations)
        for position, moments in zip(self._positions, self._moments, strict=True):
            batch, counted = columns[position], mask
            if position in self._slots:
                batch, counted = self._slots[position].as_rows(columns, batch, mask, self.xp)
            count_in(self._library, moments, widened(self._library, batch), counted)

    def _map_observations(self, observations: Any) -> Any:
        leaves = columns_of(self.envs.single_observation_space)
        given = leaves.split(observations)
        columns, clip = list(given), self._clip
        for position, moments in zip(self._positions, self._moments, strict=True):
            used = self._slots[position].in_use(given, self.xp) if position in self._slots else None
            scaled = standardized(self._library, moments, given[position], self.epsilon, used)
            columns[position] = scaled if clip is None else self.xp.clip(scaled, -clip, clip)
        return leaves.join(columns)


class NormalizeReward(VectorWrapper[Obs, Act], Normalizer[Obs, Act]):
    """Divides rewards by the standard deviation of the discounted return. It does not centre them.

    A return takes in the last reward of its episode, and then starts again from zero. The
    numbers are those of Stable-Baselines3's `VecNormalize`, but an infinity is not counted.

    Args:
        envs: The inner vector environment.
        gamma: The discount, from 0 to 1. Give it the one that the agent learns with.
        epsilon: Added to the variance, to keep from dividing by zero.
        clip: Holds the scaled rewards between `-clip` and `clip`.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> envs = NormalizeReward(from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)), gamma=0.9)
    >>> _ = envs.reset(seed=0)
    >>> [envs.step([0, 1]).rewards[0].round(1).item() for _ in range(3)]
    [100.0, 2.2, 1.4]
    """

    _runs_user_code = False
    _maps_rewards = True

    def __init__(
        self,
        envs: BaseVectorEnv[Obs, Act],
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        *,
        clip: float | None = None,
    ) -> None:
        super().__init__(envs)
        self.gamma = real_argument("gamma", gamma, "from 0 to 1", 0, 1)
        self.epsilon = _epsilon_argument(epsilon)
        self._clip = _clip_argument(clip)
        library = self._library
        self._moments = [first_moments(library, ())]
        self._returns = library.zeros((self.num_envs,), library.widest_float)

    def _settings(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "epsilon": self.epsilon}

    def _after_reset(
        self, observations: Any, infos: Sequence[Info], mask: Any
    ) -> tuple[Any, Sequence[Info]]:
        xp, returns = self.xp, self._returns
        self._returns = xp.zeros_like(returns) if mask is None else xp.where(mask, 0.0, returns)
        return observations, infos

    def _after_step(self, step: VectorStep) -> VectorStep:
        moments = self._moments[0]
        returns = self._returns * self.gamma + step.rewards
        if not self._frozen:
            count_in(self._library, moments, returns, stepped_or_none(self, step))
        self._returns = self.xp.where(step.terminated | step.truncated, 0.0, returns)
        rewards = step.rewards / deviation(self._library, moments, self.epsilon)
        if self._clip is not None:
            rewards = self.xp.clip(rewards, -self._clip, self._clip)
        return step.replace(rewards=rewards)


class _Slots(NamedTuple):
    """Which numbers of a padded leaf are in use, as the tags above it say.

    `tags` has the position of each tag's column, the outermost first, with the branch that it must
    name, or None if it must be true. The leaf's first `list_axes` axes are those of lists.
    """

    tags: list[tuple[int, int | None]]
    list_axes: int

    def as_rows(self, columns: Sequence[Any], leaf: Any, mask: Any, xp: Any) -> tuple[Any, Any]:
        """Give each slot of a leaf's column a row, and say which are in use in the masked rows."""
        used = self.in_use(columns, xp)
        if mask is not None:
            used = used & with_axes_of(mask, used, xp)
        n = math.prod(used.shape)
        return xp.reshape(leaf, (n, *leaf.shape[used.ndim :])), xp.reshape(used, (n,))

    def in_use(self, columns: Sequence[Any], xp: Any) -> Any:
        """Return one bool for each slot of each row."""
        used = None
        for position, branch in self.tags:
            says_so = columns[position] if branch is None else columns[position] == branch
            used = says_so if used is None else with_axes_of(used, says_so, xp) & says_so
        return used


def _slots_of(builtin: Space[Any], path: Path) -> _Slots | None:
    """Return the padding above the leaf at `path` of a built-in space, if there is any.

    Padding is known by its form alone, so a space that was served or loaded has it too.
    """
    paths = columns_of(builtin).paths
    tags: list[tuple[int, int | None]] = []
    lengths: Shape = ()  # Those of the lists that the path has entered.
    part: Any = builtin
    for depth, key in enumerate(path):
        others = dict(zip(part.part_keys, part.parts, strict=True))
        part = others.pop(key)
        if key != "value" or len(others) != 1:
            continue
        ((name, tag),) = others.items()
        if not isinstance(tag, Numbers):
            continue
        position, is_flag = paths.index((*path[:depth], name)), tag.dtype == np.bool_
        if name == "mask" and is_flag and _is_list(tag.array_shape, part, lengths):
            tags.append((position, None))
            lengths = tag.array_shape
        elif name == "present" and is_flag and tag.array_shape == lengths:
            tags.append((position, None))
        elif name == "branch" and _chooses(tag, part) and tag.array_shape == lengths:
            tags.append((position, (tag.labels or part.part_keys).index(path[depth + 1])))
    return _Slots(tags, len(lengths)) if tags else None


def _is_list(mask: Shape, value: Space[Any], lengths: Shape) -> bool:
    """Say whether a mask adds one axis to those of the lists above, and `value` has them all."""
    shapes = [leaf.shape or () for leaf in columns_of(value).spaces]
    has_axes = all(shape[: len(mask)] == mask for shape in shapes)
    return has_axes and len(mask) == len(lengths) + 1


def _chooses(tag: Numbers, value: Space[Any]) -> bool:
    """Say whether a tag's members number the parts of `value`, and any labels name them."""
    return (
        isinstance(value, Product)
        and tag.is_categorical
        and bool(np.all(tag.lows == 0) and np.all(tag.highs == len(value.parts) - 1))
        and set(tag.labels or value.part_keys) == set(value.part_keys)
    )


def _float32_space(numbers: Numbers, limit: float) -> Space[Any]:
    return (
        Float(-limit, limit, dtype=np.float32)
        if numbers.python_type
        else Box(-limit, limit, numbers.array_shape)
    )


def _clip_argument(x: object) -> float | None:
    limits = np.finfo(np.float32)
    wanted = "None, or a number above 0 that float32 can hold"
    low, high = float(limits.tiny), float(limits.max)
    return None if x is None else real_argument("clip", x, wanted, low, high)


def _epsilon_argument(x: object) -> float:
    return real_argument("epsilon", x, "above 0 and finite", math.ulp(0), sys.float_info.max)
