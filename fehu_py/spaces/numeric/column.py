"""`Numbers`: the kinds whose column in a batch is one array, with a leading axis."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from typing_extensions import TypeVar

from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import ArgumentError, ElementError, describe
from fehu_py._core.numbers import FIT, INTEGER_TYPES, Array, DType, Shape, shape_of, to_array
from fehu_py.spaces.base import Kind, Space
from fehu_py.spec.leaves import NumbersSpec, bounds_of

T = TypeVar("T", default=Any)
S = TypeVar("S", bound=NumbersSpec, default=NumbersSpec)

# Pairs of a column of `out` and what to put there, held back until the whole batch has passed.
Writes: TypeAlias = list[tuple[Any, Any]]

_SMALL_BYTES = 16_384
_FLOAT64 = DTYPES["float64"]
# NumPy reads more than we do: a range, a buffer, what lies under a mask.
_PLAIN_ROWS = INTEGER_TYPES | {np.ndarray, float, np.float16, np.float32, np.float64}


class Numbers(Kind[T, S]):
    """Arrays between bounds or, if there is a `python_type`, single Python numbers."""

    __slots__ = ("_dtype", "_shape")

    _dtype: DType
    _shape: Shape
    python_type: type[float] | None = None
    # Whether the numbers name categories, so that no setting relaxes their bounds.
    is_categorical: ClassVar[bool] = False
    # Whether each item takes a one-hot block in a flat vector.
    is_one_hot: ClassVar[bool] = False

    @property
    def dtype(self) -> DType:
        """The dtype of batches, flat vectors and messages."""
        return self._dtype

    @property
    def array_shape(self) -> Shape:
        """The shape of an element, which for a Python number is `()`."""
        return self._shape

    @property
    def lows(self) -> Array:
        """The smallest value of each item, as an array of that shape."""
        return bounds_of(self._spec)[0]

    @property
    def highs(self) -> Array:
        """The largest value of each item."""
        return bounds_of(self._spec)[1]

    @property
    def open_sides(self) -> tuple[bool, bool]:
        """Whether the lower and the upper bound are open, so that no float is moved onto it."""
        return getattr(self, "_open_sides", (False, False))

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A name for each member, or None."""
        return getattr(self._spec, "labels", None)

    def _element_classes(self) -> set[type]:
        return {self.python_type or np.ndarray}

    @abstractmethod
    def _column_space(self, n: int) -> Space[Any]:
        """Return the space of arrays that hold `n` elements."""

    def _column_length(self, column: object) -> int:
        if isinstance(column, (list, tuple)):
            return len(column)
        found = column.shape if type(column) is np.ndarray else shape_of(column)
        if not found or found[1:] != self._shape:
            wanted = ", ".join(["n", *map(str, self._shape)]) if self._shape else "n,"
            raise ElementError(f"expected a batch with shape ({wanted}), got {describe(column)}")
        return found[0]

    def _stack_column(self, rows: Sequence[Any], out: Any, writes: Writes) -> Array:
        """Stack rows by the FIT rule or, given `out`, add to `writes` how to fill that."""
        dtype, shape = self._dtype, self._shape
        full = (len(rows), *shape)
        if out is None:
            return _stacked(rows, dtype, full)
        if not (
            isinstance(out, np.ndarray)
            and out.shape == full
            and out.dtype == dtype
            and out.flags.writeable
        ):
            raise ArgumentError(
                f"out must be a writable array of {dtype.name} with shape {full}, "
                f"got {describe(out)}"
            )
        # Large rows go straight into `out`, which saves a copy, unless they are views of it.
        is_direct = out.nbytes > _SMALL_BYTES * len(rows) and all(
            type(row) is np.ndarray
            and row.dtype == dtype
            and row.shape == shape
            and not np.may_share_memory(row, out)
            for row in rows
        )
        writes.append((out, rows if is_direct else _stacked(rows, dtype, full)))
        return out

    def _unstack_column(self, column: Any, n: int, copy: bool) -> Iterator[T]:
        """Check a column of `n` by the FIT rule at once, and iterate over its rows."""
        return self._rows(to_array(column, self._dtype, (n, *self._shape), FIT), copy)

    def _rows(self, column: Array, copy: bool) -> Iterator[T]:
        numbers: list[T] = column.tolist()
        return iter(numbers)


def _stacked(rows: Sequence[Any], dtype: DType, full: Shape) -> Array:
    # If NumPy arrives at our dtype and shape unaided, it has changed no number on the way. The
    # exception is a large integer beside a float64, which it rounds.
    try:
        if _PLAIN_ROWS.issuperset(map(type, rows)):
            batch = np.array(rows)
            if batch.dtype == dtype and batch.shape == full:
                if dtype is not _FLOAT64 or all([_is_float64(row) for row in rows]):
                    return batch
    except Exception:  # The general rule names the row and the cause.
        pass
    return to_array(rows, dtype, full, FIT)


def _is_float64(row: Any) -> bool:
    return type(row) is float or row.dtype is _FLOAT64
