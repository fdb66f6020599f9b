"""Wrappers that give lists, Optionals and Unions one fixed shape, as networks need."""

from itertools import accumulate, pairwise
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import ElementError, UnsupportedSpaceError, under
from fehu_py._core.numbers import CAST, INT_RANGES, LARGEST_FLOATS, Array
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs, checked_observation, env_argument
from fehu_py.env.guards import in_action
from fehu_py.spaces.base import Space, has_settings, is_partial, planned
from fehu_py.spaces.box import Box
from fehu_py.spaces.kinds import Structure, underlying
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import Sum
from fehu_py.transforms import flatdim, flatten_space, unflatten
from fehu_py.transforms.padding import pad_space, padded_sources, padder, unpad
from fehu_py.wrappers.maps import Inner, MapAction, MapObservation

# Scaling is done in float64, which holds every integer up to this one and each span between two.
_LARGEST_INTEGER = 2**52


class PadObservation(MapObservation[Any, Act, Inner], Generic[Act, Inner]):
    """Gives each observation as the arrays of one fixed shape that `pad` makes of it.

    A number past its bound is reported by its path in those arrays.

    Args:
        env: An environment in whose observations every list has a largest length.
    """

    _inner_policy = None

    def __init__(self, env: Env[Inner, Act]) -> None:
        space = env_argument("env", env).observation_space
        super().__init__(env, pad_space(space), self._padded)
        self._source, self._target = space, self.observation_space
        self._spec_says_all = not (is_partial(space) or has_settings(space))

    def _padded(self, observation: Inner) -> Any:
        pad, env = padder(self._source), self.env
        # `pad` checks all but the bounds, which this wrapper's own guard tests an array at a time.
        # The inner guard would test them item by item, so it runs only if it may decide otherwise.
        if (
            self._spec_says_all
            and env.out_of_bounds == self.out_of_bounds
            and env.observation_space is self._source
            and self.observation_space is self._target
        ):
            try:
                return pad(observation)
            except Exception:
                pass  # The guard words the error, and ends the episode.
        return pad(checked_observation(env, observation, CAST))


class PadAction(MapAction[Obs, Any, Inner], Generic[Obs, Inner]):
    """Takes each action as padded arrays, and passes on what `unpad` makes of them.

    Arrays that stand for no action, such as too few items for a list, are a refused action.

    Args:
        env: An environment in whose actions every list has a largest length.
    """

    def __init__(self, env: Env[Obs, Inner]) -> None:
        space = env_argument("env", env).action_space
        super().__init__(env, pad_space(space), self._unpadded)
        self._target = space

    def _unpadded(self, action: Any) -> Inner:
        return _unpad_action(self._target, action, self)


def _unpad_action(space: Space[Inner], arrays: Any, env: object) -> Inner:
    """Do as `unpad` does, and raise its error as an action that `env` has refused."""
    try:
        return unpad(space, arrays)
    except ElementError as error:
        refusal = in_action(error, env)
        refusal.changed_nothing = True
        raise refusal from error.__cause__


class FlattenAction(MapAction[Obs, NDArray[np.float32], Inner], Generic[Obs, Inner]):
    """Takes each action as one float32 vector from -1 to 1, for a trainer that knows only a Box.

    The vector is laid out as `flat_names(env.action_space, padded=True)` says. The largest number
    of a one-hot block chooses its category, and a flag is set above 0. Other numbers are scaled to
    their bounds, where each integer has an equal share. A list holds the slots whose flags are
    set, and at least its `min_length` highest. What a record's class refuses is a refused action.

    Args:
        env: An environment whose actions hold no Text, Json, Map or Graph, and no number or list
            that lacks a bound. A bound counts as missing at the limit of its dtype, and for an
            integer from 2**52 on. Integers of one or two bytes may span their whole dtype.
    """

    action_space: Box[np.float32]

    def __init__(self, env: Env[Obs, Inner]) -> None:
        self._target = env_argument("env", env).action_space
        super().__init__(env, Box(-1, 1, (_scaling_of(self._target).size,)), self._mapped)

    def _mapped(self, action: NDArray[np.float32]) -> Inner:
        arrays = _scaling_of(self._target).padded_element(action)
        return _unpad_action(self._target, arrays, self)


class _Scaling:
    """How a vector from -1 to 1 becomes an element of a space's padded form."""

    def __init__(self, space: Space[Any]) -> None:
        sources = list(padded_sources(space))
        for kind, steps in sources:
            with under(*(step for step in steps if not isinstance(step, range))):
                _require_bounds(kind)
        self._padded = pad_space(space)
        box = flatten_space(self._padded, dtype=np.float64)
        self.size, self._low, self._high = len(box.low), box.low, box.high
        self._is_score, self._is_flag, self._is_integer = np.zeros((3, self.size), bool)
        # For each list that cannot be empty: its mask's positions, a row a list, and `min_length`.
        self._required: list[tuple[Array, int]] = []

        leaves = leaves_of(self._padded).spaces
        spans = pairwise(accumulate(map(flatdim, leaves), initial=0))
        for (kind, _), leaf, (start, stop) in zip(sources, leaves, spans, strict=True):
            numbers = underlying(leaf)
            assert isinstance(numbers, Numbers)
            if numbers.is_one_hot:
                self._is_score[start:stop] = True
            elif numbers.is_categorical or numbers.dtype.kind == "b":
                self._is_flag[start:stop] = True
            elif numbers.dtype.kind != "f":
                self._is_integer[start:stop] = True
            if isinstance(kind, Sequence) and kind.min_length:
                slots = np.arange(start, stop).reshape(-1, numbers.array_shape[-1])
                self._required.append((slots, kind.min_length))

    def padded_element(self, action: Array) -> Any:
        """Return the element that a member of the Box stands for."""
        low, high = self._low, self._high
        share = (action.astype(np.float64) + 1) / 2
        # Unlike `low + share * (high - low)`, this hits both ends exactly and cannot overflow.
        flat = (1 - share) * low + share * high
        if (where := self._is_integer).any():
            # Rounding to the nearest would give the two ends half the share of the others.
            flat[where] = low[where] + np.floor(share[where] * (high[where] - low[where] + 1))
        np.copyto(flat, action > 0, where=self._is_flag)
        flat = np.minimum(np.maximum(flat, low), high)
        np.copyto(flat, action, where=self._is_score)
        for slots, min_length in self._required:
            highest = np.argsort(-action[slots], kind="stable")[:, :min_length]
            flat[slots[:, :1] + highest] = 1
        return unflatten(self._padded, flat, argmax=True, copy=False)


@planned
def _scaling_of(space: Space[Any]) -> _Scaling:
    return _Scaling(space)


def _require_bounds(kind: Structure) -> None:
    """Refuse a leaf whose members the numbers from -1 to 1 cannot be spread over."""
    if not isinstance(kind, Numbers | Sum | Sequence):
        raise UnsupportedSpaceError(
            f"FlattenAction cannot make a {type(kind).__name__} from numbers: declare the options "
            "as a Choice or a Literal, or fill this part in with MapAction beneath FlattenAction"
        )
    if isinstance(kind, Numbers) and not kind.is_categorical and _lacks_a_bound(kind):
        raise UnsupportedSpaceError(
            "FlattenAction scales a number to its bounds, and one is missing or too large here: "
            "give both, as in Float(-5, 5) or Annotated[int, Int(0, 9)]"
        )


def _lacks_a_bound(numbers: Numbers) -> bool:
    """Say whether a bound is at its dtype's limit, as a missing one is, or too large to scale."""
    low, high, dtype = numbers.lows, numbers.highs, numbers.dtype
    if dtype.kind == "f":
        limit = LARGEST_FLOATS[dtype]
    elif dtype.itemsize < 4:  # The whole range of a byte or two, as of a pixel, is meant.
        return False
    else:
        limit = min(INT_RANGES[dtype][1], _LARGEST_INTEGER)
    return bool((low <= -limit).any() or (high >= limit).any())
