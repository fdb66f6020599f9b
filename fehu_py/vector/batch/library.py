"""`ArrayLibrary`: where batches live, and the one way for numbers to get there and back."""

import types
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPE_NAMES, DTYPES
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    UnsupportedSpaceError,
    describe,
    describe_exception,
)
from fehu_py._core.extras import import_extra
from fehu_py._core.numbers import CAST, Array, DType, Shape, to_array

_NARROWER_INTEGERS = {"int64": "int32", "uint64": "uint32"}
_WIDER_TYPES = "(JAX has 64-bit types under jax_enable_x64)"
# DLPack can copy from a GPU only if it is asked to, and NumPy 2.0 cannot ask.
_TO_HOST: dict[str, Any] = (
    {"device": "cpu"} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}
)


class ArrayLibrary:
    """An Array API namespace and one of its devices. This class is the case of NumPy.

    Here "host" means NumPy, and "device" any other library, even one that runs on the CPU.
    """

    is_numpy = True
    # An array of it, or None for NumPy. Unlike a module or a JAX device, that can be pickled.
    like: Any = None
    xp: Any = np
    device: Any = "cpu"
    # The dtype of rewards and of running statistics.
    widest_float = DTYPES["float64"]

    def held_as(self, dtype: DType) -> DType:
        """Return the dtype that this library holds such numbers in. Floats are never narrowed."""
        return dtype

    def dtype(self, dtype: DType) -> Any:
        """Return the library's own object for `held_as(dtype)`."""
        return dtype

    def read_dtype(self, dtype: Any) -> Any:
        """Return NumPy's form of a dtype that a user gave, in NumPy's terms or this library's."""
        return dtype

    def put(self, array: Array) -> Any:
        """Return a NumPy array's numbers on the device, or raise if one would change.

        The result may share its memory, so the caller must not change `array` afterwards.
        """
        return array

    def fetch(self, x: Any) -> Any:
        """Return a NumPy array for an array on the device, and anything else as it is.

        This waits for the device. The result may share its memory.
        """
        return x

    def holds(self, x: object) -> bool:
        """Say whether `x` is an array of this library, on whichever device."""
        return isinstance(x, np.ndarray)

    def copy(self, x: Any) -> Any:
        """Copy an array of this library."""
        return x.copy()

    def zeros(self, shape: Shape, dtype: DType) -> Any:
        """Return zeros on the device."""
        return self.xp.zeros(shape, dtype=self.dtype(dtype), device=self.device)

    def count(self, mask: Any) -> Any:
        """Count the true items. `int` of the result waits for the device."""
        return np.count_nonzero(mask)

    def spread(self, rows: Array, mask: Any) -> Any:
        """Return zeros with one row for each item of `mask`, and `rows` where that is true."""
        whole = np.zeros((len(mask), *rows.shape[1:]), rows.dtype)
        whole[mask.nonzero()[0]] = rows  # Indices are several times faster than the mask.
        return whole


NUMPY = ArrayLibrary()


class DeviceLibrary(ArrayLibrary):
    """The library and the device of the array `like`."""

    is_numpy = False

    def __init__(self, like: Any) -> None:
        self._compat = import_extra("array_api_compat", "arrays")
        self.like = like
        self.xp = xp = self._compat.array_namespace(like)
        self.device = self._compat.device(like)
        self._name = xp.__name__.removeprefix("array_api_compat.")
        self.shares_memory_with_numpy = self._name == "torch" and self.device.type == "cpu"
        offered = dict(xp.__array_namespace_info__().dtypes(device=self.device))
        if hasattr(xp, "float16"):  # The standard leaves it out, but most libraries have it.
            offered["float16"] = xp.float16
        self._dtypes = {DTYPES[name]: own for name, own in offered.items() if name in DTYPES}
        self._bfloat16 = getattr(xp, "bfloat16", None)
        self.widest_float = DTYPES["float64" if "float64" in offered else "float32"]

    def __str__(self) -> str:
        return f"{self._name} on {self.device}"

    def held_as(self, dtype: DType) -> DType:
        """Return the dtype that this library holds such numbers in. Floats are never narrowed."""
        name = DTYPE_NAMES[dtype]
        for held in (dtype, DTYPES[_NARROWER_INTEGERS.get(name, name)]):
            if held in self._dtypes:
                return held
        instead = f"float32 {_WIDER_TYPES}" if dtype.kind == "f" else "a signed integer type"
        raise UnsupportedSpaceError(
            f"{self} has no {name}, and would change such numbers: use {instead}"
        )

    def dtype(self, dtype: DType) -> Any:
        """Return the library's own object for `held_as(dtype)`."""
        return self._dtypes[self.held_as(dtype)]

    def read_dtype(self, dtype: Any) -> Any:
        """Return NumPy's form of a dtype that a user gave, in NumPy's terms or this library's."""
        return self.numpy_dtype(dtype) if isinstance(dtype, type(self.xp.float32)) else dtype

    def numpy_dtype(self, own: Any) -> DType | None:
        """Invert `dtype`. None for a type that no space has, such as bfloat16."""
        return next((dtype for dtype, each in self._dtypes.items() if each == own), None)

    def put(self, array: Array) -> Any:
        """Return a NumPy array's numbers on the device, or raise if one would change."""
        if array.dtype not in self._dtypes:
            held = self.held_as(array.dtype)
            try:
                array = to_array(array, held, array.shape, CAST)
            except ElementError as error:
                raise error.explained(
                    f", and {self} has no {array.dtype} {_WIDER_TYPES}", kind=ElementError
                ) from None
        if not array.flags.carray:  # torch refuses negative strides, and warns of read-only memory.
            array = array.copy()
        return self.xp.asarray(array, device=self.device)

    def fetch(self, x: Any) -> Any:
        """Return a NumPy array for an array on the device, and anything else as it is."""
        if not self.holds(x):
            return x
        if self._bfloat16 is not None and x.dtype == self._bfloat16:
            x = self.xp.astype(x, self.xp.float32)  # NumPy has no bfloat16.
        if self._name == "torch":  # DLPack refuses a tensor that has a gradient.
            return x.numpy(force=True)
        return np.from_dlpack(x, **_TO_HOST)

    def holds(self, x: object) -> bool:
        """Say whether `x` is an array of this library, on whichever device."""
        if type(x) is type(self.like):
            return True
        return bool(self._compat.is_array_api_obj(x)) and self._compat.array_namespace(x) is self.xp

    def require(self, x: Any, shape: Shape) -> None:
        """Raise `ElementError` unless `x` is an array of this shape, on this device."""
        if not self.holds(x):
            raise ElementError(
                f"expected an array of {self}, got {describe(x)}: convert it with xp.asarray"
            )
        if (device := self._compat.device(x)) != self.device:
            raise ElementError(
                f"expected an array on {self.device}, got one on {device}: "
                "move it with xp.asarray(x, device=envs.device)"
            )
        if tuple(x.shape) != shape:
            raise ElementError(f"expected an array with shape {shape}, got {tuple(x.shape)}")

    def copy(self, x: Any) -> Any:
        """Copy an array of this library."""
        return self.xp.astype(x, x.dtype, copy=True)

    def cast(self, x: Any, dtype: DType, is_exact: bool = False) -> tuple[Any, Any]:
        """Convert an array. Also give a verdict on whether every number has survived.

        The verdict is True, or an array of one bool. Numbers may round to a float, but with
        `is_exact` only floats may.
        """
        xp, target = self.xp, self.held_as(dtype)
        if x.dtype == self._dtypes[target]:
            return x, True
        source = self.numpy_dtype(x.dtype) or DTYPES["float32"]
        with np.errstate(all="ignore"):  # Some libraries are built on NumPy.
            cast = xp.astype(x, self._dtypes[target])
            # NumPy calls int64 to float64 safe, though it rounds.
            if np.can_cast(source, target) and (source.itemsize < 8 or not is_exact):
                return cast, True
            if target.kind == "f" and (source.kind == "f" or not is_exact):
                return cast, xp.all(xp.isinf(cast) == xp.isinf(x))
            survived = xp.astype(cast, x.dtype) == x
        if "b" not in (source.kind, target.kind):  # -1 comes back from an unsigned type.
            survived = survived & ((cast < 0) == (x < 0))
        return cast, xp.all(survived)

    def count(self, mask: Any) -> Any:
        """Count the true items. `int` of the result waits for the device."""
        return self.xp.sum(self.xp.astype(mask, self.xp.int32), dtype=self.xp.int32)

    def spread(self, rows: Array, mask: Any) -> Any:
        """Return zeros with one row for each item of `mask`, and `rows` where that is true."""
        # Row 0 stays zero. JAX compiles anew for each shape, so the size is a power of two.
        table = np.zeros((2 ** len(rows).bit_length(), *rows.shape[1:]), rows.dtype)
        table[1 : len(rows) + 1] = rows
        ones = self.xp.astype(mask, self.dtype(DTYPES["int64"]))
        return self.xp.take(
            self.put(table), self.xp.cumulative_sum(ones, dtype=ones.dtype) * ones, axis=0
        )


def array_library(xp: Any = None, device: Any = None) -> ArrayLibrary:
    """Return the library of the arguments `xp` and `device`. None is NumPy, or its default."""
    if xp is not None and not (isinstance(xp, types.ModuleType) and hasattr(xp, "zeros")):
        raise ArgumentTypeError(
            f"xp must be an array module, such as numpy, torch or jax.numpy, got {describe(xp)}"
        )
    try:
        like = (xp or np).zeros((1,), device=device)
    except Exception as error:
        raise ArgumentError(
            f"{(xp or np).__name__} cannot make an array on the device {describe(device)} "
            f"({describe_exception(error)}): give one of its devices, or None for its default"
        ) from error
    return library_of(None if isinstance(like, np.ndarray) else like)


def library_of(like: Any) -> ArrayLibrary:
    """Invert `ArrayLibrary.like`."""
    return NUMPY if like is None else DeviceLibrary(like)


def with_axes_of(flags: Any, like: Any, xp: Any) -> Any:
    """Give flags for the first axes of `like` the further axes that let them broadcast over it."""
    return xp.reshape(flags, (*flags.shape, *[1] * (like.ndim - flags.ndim)))


def both(first: Any, second: Any) -> Any:
    """Join two verdicts, each a bool or an array of one. A plain True costs the device nothing."""
    return second if first is True else first if second is True else first & second
