"""The guard of one column of a batch: on the host by the space itself, or on a device."""

from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import BoxBoundError, ElementError
from fehu_py._core.numbers import COPY, INT_RANGES, PASS, SNAP, Array, DType, Rule
from fehu_py.spaces.base import Space
from fehu_py.structure import Numbers, admitter, batched, open_sides, rounding_margins, view_of
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary, by_row


class HostColumn:
    """Guards a NumPy array, or the tuple that holds the rows of a leaf that is no array."""

    def __init__(self, leaf: Space[Any], n: int, rule: Rule) -> None:
        view = view_of(leaf)
        self._shape = (n, *view.shape) if isinstance(view, Numbers) else None
        self._admit, self._rule = admitter(batched(leaf, n)), rule
        self._watches_bounds = rule is PASS

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form. Its numbers are not judged: some may be unused."""
        return self._formed(x).copy() if self._shape else self._formed(x)

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`. It may be changed in place."""
        x = self._formed(x)
        if self._shape is None:
            return tuple([new if m else old for m, new, old in zip(mask, x, held, strict=True)])
        if held.dtype != x.dtype:
            held = held.astype(np.result_type(held, x))
        rows = mask.nonzero()[0]
        held[rows] = x.take(rows, 0)
        return held

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and a verdict on whether it needs no `review`.

        The verdict is a bool, or on a device an array of one bool. A fault may also raise at once.
        """
        if not self._watches_bounds:
            return self._admit(x, self._rule), True
        try:
            return self._admit(x, COPY), True
        except BoxBoundError:
            return self._admit(x, PASS), False

    def review(self, x: Any) -> Any:
        """Return a NumPy column as the space admits it, or raise.

        Under "warn", an array that has left its bounds once is not held to them again.
        """
        admitted, is_inside = HostColumn.screen(self, x)
        if not is_inside and self._shape:
            self._watches_bounds = False
        return admitted

    def _formed(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.shape == self._shape and x.dtype.kind in "biuf":
            return x
        return self._admit(x, PASS)


class DeviceColumn(HostColumn):
    """Guards an array where it is. Its verdict is an array too, so that nothing waits for it."""

    _shape: tuple[int, ...]

    def __init__(
        self, leaf: Space[Any], n: int, rule: Rule, library: DeviceLibrary, takes_host_data: bool
    ) -> None:
        super().__init__(leaf, n, rule)
        view = view_of(leaf)
        assert isinstance(view, Numbers)
        self._library, self._takes_host_data = library, takes_host_data
        self._held_as, self._dtype = library.held_as(view.dtype), library.dtype(view.dtype)
        self._is_float, self._is_categorical = view.dtype.kind == "f", view.is_categorical
        low, high = view.low, view.high
        if self._held_as != view.dtype:  # No number on the device can lie past these.
            least, most = INT_RANGES[self._held_as]
            low, high = np.asarray(np.maximum(low, least)), np.asarray(np.minimum(high, most))
        self._bounds = library.put(low), library.put(high)
        # The widest numbers that pass, by whether the array came as float64.
        self._limits = dict.fromkeys((False, True), self._bounds)
        if rule is SNAP and self._is_float:
            for is_wide in self._limits:
                limits = _with_margins(low, high, open_sides(leaf), is_wide)
                self._limits[is_wide] = library.put(limits[0]), library.put(limits[1])

    def hold(self, x: Any) -> Any:
        """Copy a column that has the right form."""
        return self._library.copy(self._formed(x))

    def replace_rows(self, held: Any, x: Any, mask: Any) -> Any:
        """Return what `hold` gave, with the masked rows of `x`."""
        xp = self._library.xp
        return xp.where(by_row(mask, held, xp), self._formed(x), held)

    def screen(self, x: Any) -> tuple[Any, Any]:
        """Return a copy in the declared type, and whether it needs no `review`."""
        xp, given = self._library.xp, self._formed(x)
        x, passed = self._library.cast(given, self._held_as)
        if self._held_as.kind == "b":  # Bools have no order in the Array API.
            low, high = self._bounds
            inside, copy = (x | ~low) & (high | ~x), (x | low) & high
        else:
            low, high = self._limits[self._library.numpy_dtype(given.dtype) == np.float64]
            inside = (x >= low) & (x <= high) if self._is_held_to_bounds() else None
            copy = xp.minimum(xp.maximum(x, self._bounds[0]), self._bounds[1])
        if not self._is_held_to_bounds():
            inside = x == x  # Only NaN is refused.
        return (self._library.copy(x) if self._rule is PASS else copy), passed & xp.all(inside)

    def review(self, x: Any) -> Any:
        """Return the column on the host, as the space admits it, or raise."""
        return super().review(self._library.fetch(x))

    def _is_held_to_bounds(self) -> bool:
        return self._rule is SNAP or self._watches_bounds or self._is_categorical

    def _formed(self, x: Any) -> Any:
        library = self._library
        if self._takes_host_data and isinstance(x, np.ndarray | list | tuple):
            return library.put(self._admit(x, self._rule))
        library.require(x, self._shape)
        if x.dtype == self._dtype:
            return x
        if library.xp.isdtype(x.dtype, "real floating"):
            if self._is_float:
                return x
        elif library.numpy_dtype(x.dtype) is not None:
            return x
        raise ElementError(f"expected {self._held_as}, got {x.dtype}: convert it with xp.astype")


def column_guard(
    leaf: Space[Any], n: int, library: ArrayLibrary, rule: Rule, takes_host_data: bool
) -> HostColumn:
    """Return the guard for a column of `n`. Only arrays live on a device."""
    if isinstance(library, DeviceLibrary) and isinstance(view_of(leaf), Numbers):
        return DeviceColumn(leaf, n, rule, library, takes_host_data)
    return HostColumn(leaf, n, rule)


@np.errstate(all="ignore")
def _with_margins(
    low: Array, high: Array, is_open: tuple[bool, bool], is_wide: bool
) -> tuple[Array, Array]:
    """Return the last numbers of the bounds' dtype that have passed them by rounding alone."""
    coarser: DType = DTYPES["float64" if is_wide and low.itemsize == 8 else "float32"]
    margins = rounding_margins(low, high, float(np.finfo(coarser).eps))
    limits = []
    for bound, margin, sign, is_exact in zip((low, high), margins, (-1, 1), is_open, strict=True):
        limit = np.asarray(bound if is_exact else bound + sign * margin, bound.dtype)
        is_rounded_outward = np.abs(limit.astype(np.float64) - bound) > margin
        limits.append(np.where(is_rounded_outward, np.nextafter(limit, bound), limit))
    return limits[0], limits[1]
