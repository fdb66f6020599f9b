"""Flat vectors, for networks: Gymnasium's layout and dtype, with every step checked."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fehu_py._core.arguments import DTYPES, dtype_argument
from fehu_py._core.errors import ElementError, Path, UnsupportedSpaceError, describe
from fehu_py._core.limits import MAX_ITEMS
from fehu_py._core.numbers import CAST, Array, DType, Shape, foreign_array, shape_of, to_array
from fehu_py.spaces.base import (
    Space,
    is_builtin,
    space_argument,
)
from fehu_py.spaces.box import Box
from fehu_py.spaces.compiler.jobs import from_builtin, to_builtin
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.stacking import batch_length
from fehu_py.spec import Spec
from fehu_py.transforms.flat.composites import ProductLayout, flat_layout_of
from fehu_py.transforms.flat.layout import FlatLayout, require_codes_fit

T = TypeVar("T")

_ndarray = np.ndarray
_FLOAT64 = DTYPES["float64"]

_Conversion: TypeAlias = Callable[[Any], Any] | None
# The layout, the vector's dtype, and `to_builtin` and `from_builtin` unless the space is built
# in. A named tuple would be slower to unpack.
_Plan: TypeAlias = tuple[FlatLayout, DType, _Conversion, _Conversion]


def flatdim(space: Space[Any]) -> int:
    """Return the length of the flat vector.

    Like every call here, it raises `UnsupportedSpaceError` on a Graph, and on a Sequence or a
    Text with no `max_length`.

    Args:
        space: The space of the elements.

    >>> from fehu_py import Discrete, Float, Tuple
    >>> flatdim(Tuple(Discrete(3), Float()))
    4
    """
    return _layout(space).size


def flatten(space: Space[T], x: T, *, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Encode an element as a new vector. Categories become one-hot blocks.

    Raises `ElementError` on a wrong shape, an unknown category, or an integer that the vector's
    dtype would change. Floats round only to a `dtype` that you ask for. Box bounds are not checked.

    Args:
        space: The space of `x`.
        x: The element.
        dtype: The vector's dtype. By default it is NumPy's promotion of the leaves' dtypes.

    >>> from fehu_py import Box, Discrete, Tuple
    >>> flatten(Tuple(Discrete(3), Box(0, 1, (1,))), (1, np.array([0.5], np.float32)))
    array([0. , 1. , 0. , 0.5])
    """
    layout, flat_dtype, lower, _ = _plan(space, dtype)
    return layout.encode(x if lower is None else lower(x), flat_dtype)


def unflatten(space: Space[T], flat: ArrayLike, *, argmax: bool = False, copy: bool = True) -> T:
    """Invert `flatten`.

    Raises `ElementError` on a block that is not one-hot, or a number that a Box's dtype would
    change.

    Args:
        space: The space of the element.
        flat: A vector of `flatdim(space)` numbers.
        argmax: For a network's output: take each block's largest number, set a flag from 0.5
            up, and round floats to their Box's dtype.
        copy: False lets the element's arrays be views of `flat`, which is faster for an image.

    >>> from fehu_py import Discrete
    >>> unflatten(Discrete(3), [0.1, 0.1, 0.8], argmax=True)
    2
    """
    layout, dtype, _, lift = _plan(space, None)
    if type(flat) is not _ndarray or flat.dtype is not dtype or flat.shape != (layout.size,):
        flat = _read_numbers(flat, (layout.size,), dtype)
    if flat.dtype is _FLOAT64 and layout.prefers_float32:
        flat = _narrowed_if_exact(flat)
    element: T = layout.read(flat.copy() if copy and layout.gives_views else flat, 0, argmax)
    return element if lift is None else lift(element)


def flatten_space(space: Space[Any], *, dtype: DTypeLike | None = None) -> Box[Any]:
    """Return the Box that holds the flat vector of every member.

    Args:
        space: The space of the elements.
        dtype: The vector's dtype, as for `flatten`.

    >>> from fehu_py import Discrete
    >>> flatten_space(Discrete(3), dtype=np.float32)
    Box(0.0, 1.0, (3,))
    """
    layout, flat_dtype, _, _ = _plan(space, dtype)
    plans, key = space._plans, (flatten_space, flat_dtype)
    if key not in plans:
        low, high = np.zeros((2, layout.size), flat_dtype)
        layout.write_bounds(low, high)
        plans[key] = Box(low, high, dtype=flat_dtype).spec
    box: Box[Any] = from_spec(plans[key])  # type: ignore[assignment]
    return box


def flatten_batch(space: Space[Any], batch: Any, *, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Flatten each row of a batch of the single `space`, into a new `(n, flatdim)` matrix.

    Args:
        space: The space of one row.
        batch: The rows, laid out as by `concatenate`.
        dtype: The matrix's dtype, as for `flatten`.

    >>> from fehu_py import Discrete
    >>> flatten_batch(Discrete(3), [2, 0])
    array([[0, 0, 1],
           [1, 0, 0]])
    """
    layout, flat_dtype, _, _ = _plan(space, dtype)
    return layout.encode_batch(batch, batch_length(space, batch), flat_dtype)


def unflatten_batch(
    space: Space[Any], flat: ArrayLike, *, argmax: bool = False, copy: bool = True
) -> Any:
    """Invert `flatten_batch`, by the rules of `unflatten`.

    Args:
        space: The space of one row.
        flat: A matrix with one flat vector in each row.
        argmax: As for `unflatten`.
        copy: As for `unflatten`.

    >>> from fehu_py import Discrete
    >>> unflatten_batch(Discrete(3), [[0, 0, 1], [1, 0, 0]])
    array([2, 0])
    """
    layout, dtype, _, _ = _plan(space, None)
    shape = (*(shape_of(flat)[:1] or (1,)), layout.size)
    matrix = _read_numbers(flat, shape, dtype)
    return layout.read_batch(matrix.copy() if copy and layout.gives_views else matrix, 0, argmax)


def flat_offsets(spec: Spec) -> dict[Path, range]:
    """Say where the whole, and each part of its Tuples and Dicts, lies in the flat vector.

    Args:
        spec: The spec of the elements.

    >>> from fehu_py import Dict, Discrete
    >>> flat_offsets(Dict(a=Discrete(2), b=Discrete(3)).spec)
    {(): range(0, 5), ('a',): range(0, 2), ('b',): range(2, 5)}
    """
    spans: dict[Path, range] = {}

    def visit(layout: FlatLayout, path: Path, at: int) -> None:
        spans[path] = range(at, at + layout.size)
        if isinstance(layout, ProductLayout):
            for step, (part, offset) in zip(layout.steps, layout.parts, strict=True):
                visit(part, (*path, step), at + offset)

    visit(flat_layout_of(from_spec(spec)), (), 0)
    return spans


def _layout(space: Space[Any]) -> FlatLayout:
    return flat_layout_of(space_argument("space", space))


def _plan(space: Space[Any], dtype: Any) -> _Plan:
    """Return the plan, which is worked out once for each space and `dtype` argument."""
    key = flatten if dtype is None else (flatten, dtype)
    try:
        found: _Plan = space._plans[key]
        return found
    except (AttributeError, KeyError, TypeError):  # A bad argument gets its message below.
        layout = _layout(space)
    if layout.size > MAX_ITEMS:
        raise UnsupportedSpaceError(
            f"the flat vector would hold {describe(layout.size)} numbers, past the limit of 2**31"
        )
    default = DTYPES["float32"] if layout.dtype is None else layout.dtype
    flat_dtype = dtype_argument(default if dtype is None else dtype)
    require_codes_fit(layout, flat_dtype)
    conversions = (None, None) if is_builtin(space) else (to_builtin(space), from_builtin(space))
    found = space._plans[key] = (layout, flat_dtype, *conversions)
    return found


@np.errstate(all="ignore")
def _narrowed_if_exact(flat: Array) -> Array:
    """Hold the same numbers as float32, if that can: one conversion then serves every Box."""
    narrow = flat.astype(np.float32)
    return flat if 0 in (narrow == flat).tobytes() else narrow


def _read_numbers(flat: object, shape: Shape, default: DType) -> Array:
    """Return `flat` as an array of this shape, in a dtype that loses none of its numbers."""
    if hasattr(flat, "__array__"):
        array = foreign_array(flat)
        if array.shape != shape or array.dtype.kind not in "biuf":
            raise ElementError(f"expected numbers with shape {shape}, got {describe(array)}")
        return array
    try:
        return to_array(flat, default, shape, CAST)
    except ElementError:  # Scores for `argmax` are floats, whatever the default is.
        return to_array(flat, DTYPES["float64"], shape, CAST)
