"""A normaliser's running statistics, and how those of a whole stack are saved.

The moments are the mean and the variance of all the rows seen so far. They stay on the rows'
device, and an update never waits for it. An infinity is not counted, since it would make both
moments NaN for ever.
"""

import abc
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from fehu_py._core.errors import ArgumentError, describe, explaining, under
from fehu_py._core.numbers import COPY, Shape
from fehu_py.env.environment import Act, Obs
from fehu_py.env.layers import layers_of
from fehu_py.spaces.base import (
    Space,
    validate,
)
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec.diff import require_equal_specs
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.guards import ArrayVectorEnv
from fehu_py.vector.batch.library import ArrayLibrary, with_axes_of
from fehu_py.wire import spec_from_json, to_json

# As in Gymnasium, the moments start as if a tiny part of a row with variance 1 had been seen.
_FIRST_COUNT = 1e-4
_SHORT_ROW = 16


# "mean", "variance" and "count": arrays of the library's widest float, each the shape of a row.
Moments: TypeAlias = dict[str, Any]


def first_moments(library: ArrayLibrary, shape: Shape) -> Moments:
    """Return the moments before any row."""
    zeros = library.zeros(shape, library.widest_float)
    return {"mean": zeros, "variance": zeros + 1, "count": zeros + _FIRST_COUNT}


def widened(library: ArrayLibrary, batch: Any) -> Any:
    """Return a batch in the dtype of the moments."""
    if library.is_numpy:
        # NumPy loops slowly over short rows, so those are stored column by column.
        is_short = batch.size <= _SHORT_ROW * len(batch)
        return batch.astype(np.float64, "F" if is_short else "C", copy=False)
    return library.xp.astype(batch, library.dtype(library.widest_float), copy=False)


def count_in(library: ArrayLibrary, moments: Moments, batch: Any, mask: Any) -> None:
    """Add the rows of a `widened` batch, or those of them where `mask` is true."""
    xp, counted = library.xp, None
    old_mean, variance, count = moments["mean"], moments["variance"], moments["count"]
    # The sums show whether there is an infinity, but to ask a device would wait for it.
    sums = np.einsum("i...->...", batch) if mask is None and library.is_numpy else None
    if sums is None or 0 in np.isfinite(sums).tobytes():
        counted = xp.isfinite(batch)
        counted = counted if mask is None else counted & with_axes_of(mask, batch, xp)
        sums = xp.sum(xp.where(counted, batch, 0.0), axis=0)
    added = batch.shape[0] if counted is None else xp.sum(widened(library, counted), axis=0)
    total = count + added
    # Both moments move by a difference. Scaled by a share near 1, they would drift in float32.
    mean = old_mean + (sums - added * old_mean) / total
    # Squares around the new mean are never negative, so even in float32 nothing cancels.
    shift, deviations = mean - old_mean, batch - mean
    if counted is None:
        squares = np.einsum("i...,i...->...", deviations, deviations)
    else:
        deviations = xp.where(counted, deviations, 0.0)
        squares = xp.sum(deviations * deviations, axis=0)
    gained = (shift * shift * count + squares) / total
    moments["variance"] = variance + (gained - variance * (added / total))
    moments["mean"], moments["count"] = mean, total


def deviation(library: ArrayLibrary, moments: Moments, epsilon: float) -> Any:
    """Return the standard deviation, kept from zero by `epsilon` under the root."""
    return library.xp.sqrt(moments["variance"] + epsilon)


def standardized(
    library: ArrayLibrary, moments: Moments, batch: Any, epsilon: float, used: Any
) -> Any:
    """Return a batch less the mean, over the `deviation`, as float32.

    It is zero where `used` is false. That is None, or bools for the first axes of the batch.
    """
    scaled = widened(library, batch) - moments["mean"]
    if used is not None:
        scaled = library.xp.where(with_axes_of(used, scaled, library.xp), scaled, 0.0)
    scaled /= deviation(library, moments, epsilon)
    if library.is_numpy:
        return scaled.astype(np.float32, "C")
    return library.xp.astype(scaled, library.xp.float32, copy=False)


def _moments_space(library: ArrayLibrary, moments: Moments) -> Space[Any]:
    """Return the space that saved moments must be in, to take the place of these."""
    dtype, shape = library.widest_float, tuple(moments["mean"].shape)
    limits = np.finfo(dtype)
    lows = {"mean": limits.min, "variance": 0, "count": limits.tiny}
    return Dict({name: Box(low, limits.max, shape, dtype) for name, low in lows.items()})


class Normalizer(ArrayVectorEnv[Obs, Act]):
    """Marks a vector wrapper that holds running moments, and saves and checks them."""

    envs: BaseVectorEnv[Any, Any]
    _moments: list[Moments]
    _frozen: bool
    _clip: float | None = None

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return the arguments without which the saved moments would give other numbers."""

    def _saved_settings(self) -> dict[str, Any]:
        return self._settings() | ({} if self._clip is None else {"clip": self._clip})

    def _own_state(self) -> dict[str, Any]:
        fetch = self._library.fetch
        return {
            "spec": to_json(self.envs.single_observation_space.spec),
            "settings": self._saved_settings(),
            "moments": [
                {name: fetch(x).tolist() for name, x in own.items()} for own in self._moments
            ],
        }

    def _moments_in(self, state: Any) -> list[Moments]:
        """Return the moments in what `_own_state` gave, if they fit this normaliser."""
        if not isinstance(state, Mapping) or set(state) != {"spec", "settings", "moments"}:
            raise ArgumentError(f"state must be what state_dict() returned, got {describe(state)}")
        with under("spec"):
            saved_spec = spec_from_json(state["spec"]).unwrap()
        heading = f"the state was saved for other observations than {self.envs!r} gives:"
        require_equal_specs(heading, saved_spec, self.envs.single_observation_space.spec)
        if state["settings"] != (settings := self._saved_settings()):
            raise ArgumentError(
                f"the state was saved with {state['settings']!r:.300}, "
                f"but {self!r} has {settings!r:.300}: make the wrapper as it was then, "
                "with clip=None or padding=False if only the wrapper lists that setting"
            )
        library = self._library
        space = Tuple([_moments_space(library, moments) for moments in self._moments])
        with under("moments"), explaining(": give what state_dict() returned", kind=ArgumentError):
            saved = validate(space, state["moments"], COPY)
        return [{name: library.put(x) for name, x in own.items()} for own in saved]


def normalizers_in(envs: BaseVectorEnv[Any, Any]) -> list[Normalizer[Any, Any]]:
    """List the normalisers from `envs` down, the outermost first."""
    return [layer for layer in layers_of(envs) if isinstance(layer, Normalizer)]


def load_state(envs: BaseVectorEnv[Any, Any], state: Any) -> None:
    """Give each normaliser from `envs` down its part of a saved state, or change none of them."""
    normalizers = normalizers_in(envs)
    match state:
        case {"normalizers": [*states]}:
            pass
        case {"moments": _}:  # Release 0.2 saved each normaliser by itself.
            states, normalizers = [state], normalizers[:1]
        case _:
            raise ArgumentError(f"state must be what state_dict() returned, got {describe(state)}")
    if len(states) != len(normalizers):
        raise ArgumentError(
            f"the number of normalisers is {len(states)} in the state, and {len(normalizers)} in "
            f"{envs!r}: wrap it as it was then, or save the state of a wrapper further down"
        )
    checked = [(each, each._moments_in(own)) for each, own in zip(normalizers, states, strict=True)]
    for normalizer, moments in checked:
        normalizer._moments = moments
