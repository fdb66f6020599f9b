"""`RunningMoments`: the mean and the variance of all the rows seen so far."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentError, ElementError, under
from fehu_py._core.numbers import CAST, Array, Shape, to_array
from fehu_py.vector.batch.library import ArrayLibrary, by_row

# As in Gymnasium, the moments start as if a tiny part of a row with variance 1 had been seen.
_FIRST_COUNT = 1e-4
_SHORT_ROW = 16


class RunningMoments:
    """The moments of each item of an array, kept on the device. Updating never waits for it.

    An infinity is not counted, since it would make both moments NaN for ever.
    """

    def __init__(self, library: ArrayLibrary, shape: Shape) -> None:
        self._library, self._shape = library, shape
        zeros = library.zeros(shape, library.widest_float)
        self.mean, self.variance, self._count = zeros, zeros + 1, zeros + _FIRST_COUNT

    def widened(self, batch: Any) -> Any:
        """Return a batch in the dtype of the moments."""
        library = self._library
        if library.is_numpy:
            # NumPy loops slowly over short rows, so those are stored column by column.
            is_short = batch.size <= _SHORT_ROW * len(batch)
            return batch.astype(np.float64, "F" if is_short else "C", copy=False)
        return library.xp.astype(batch, library.dtype(library.widest_float), copy=False)

    def update(self, batch: Any, mask: Any = None) -> None:
        """Count in the rows of a `widened` batch, or those of them where `mask` is true."""
        xp, counted = self._library.xp, None
        # The sums show whether there is an infinity, but to ask a device would wait for it.
        sums = np.einsum("i...->...", batch) if mask is None and self._library.is_numpy else None
        if sums is None or 0 in np.isfinite(sums).tobytes():
            counted = xp.isfinite(batch)
            counted = counted if mask is None else counted & by_row(mask, batch, xp)
            sums = xp.sum(xp.where(counted, batch, 0.0), axis=0)
        added = batch.shape[0] if counted is None else xp.sum(self.widened(counted), axis=0)
        total = self._count + added
        # Both moments move by a difference. Scaled by a share near 1, they would drift in float32.
        mean = self.mean + (sums - added * self.mean) / total
        # Squares around the new mean are never negative, so even in float32 nothing cancels.
        shift, deviations = mean - self.mean, batch - mean
        if counted is None:
            squares = np.einsum("i...,i...->...", deviations, deviations)
        else:
            squares = xp.sum(xp.where(counted, deviations * deviations, 0.0), axis=0)
        gained = (shift * shift * self._count + squares) / total
        self.variance = self.variance + (gained - self.variance * (added / total))
        self.mean, self._count = mean, total

    def standardized(self, batch: Any, epsilon: float) -> Any:
        """Return a batch less the mean, over the `deviation`, as float32."""
        library, scaled = self._library, self.widened(batch) - self.mean
        scaled /= self.deviation(epsilon)
        if library.is_numpy:
            return scaled.astype(np.float32, "C")
        return library.xp.astype(scaled, library.xp.float32, copy=False)

    def deviation(self, epsilon: float) -> Any:
        """Return the standard deviation, kept from zero by `epsilon` under the root."""
        return self._library.xp.sqrt(self.variance + epsilon)

    def state(self) -> dict[str, Any]:
        """Return the moments as lists of Python numbers."""
        arrays = {"mean": self.mean, "variance": self.variance, "count": self._count}
        return {name: self._library.fetch(array).tolist() for name, array in arrays.items()}

    def restored(self, state: Any) -> "RunningMoments":
        """Return new moments from what `state` gave, or raise `ArgumentError`."""
        moments = RunningMoments(self._library, self._shape)
        mean, variance, count = (self._read(state, name) for name in ("mean", "variance", "count"))
        if np.any(variance < 0) or np.any(count <= 0):
            raise ArgumentError("a variance cannot be negative, and a count must be above 0")
        moments.mean, moments.variance, moments._count = map(
            self._library.put, (mean, variance, count)
        )
        return moments

    def _read(self, state: Any, name: str) -> Array:
        with under(name):
            if not isinstance(state, Mapping) or name not in state:
                raise ArgumentError("this is missing: give what state_dict() returned")
            try:
                array = to_array(state[name], self._library.widest_float, self._shape, CAST)
            except ElementError as error:
                raise ArgumentError(error.reason, error.path) from None
            if not np.isfinite(array).all():
                raise ArgumentError("every number must be finite")
        return array.copy()
