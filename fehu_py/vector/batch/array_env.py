"""`ArrayVectorEnv`: a vector environment whose batches may belong to any array library."""

from typing import Any

from fehu_py._core.caching import PicklesWithoutCaches, cached_property
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError
from fehu_py.env.environment import Act, Obs
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary, library_of
from fehu_py.vector.batch.vector_guards import VectorGuards


class ArrayVectorEnv(PicklesWithoutCaches, BaseVectorEnv[Obs, Act]):
    """The base of `BatchEnv` and `VectorWrapper`. They set `_like`, an `ArrayLibrary.like`."""

    _like: Any

    @cached_property
    def _library(self) -> ArrayLibrary:
        return library_of(self._like)

    @cached_property
    def _guards(self) -> VectorGuards:
        return VectorGuards(self, self._library)

    @property
    def xp(self) -> Any:
        """The Array API namespace of the batches: `numpy`, or another's array-api-compat form."""
        return self._library.xp

    @property
    def device(self) -> Any:
        """The device that the batches are on."""
        return self._library.device

    def _checked_mask(self, mask: Any) -> Any:
        library = self._library
        if not (isinstance(library, DeviceLibrary) and library.holds(mask)):
            return library.put(super()._checked_mask(mask))
        if mask.dtype != library.xp.bool:
            raise ArgumentTypeError(f"mask must hold bools, got {mask.dtype}")
        try:
            library.require(mask, (self.num_envs,))
        except ElementError as error:
            raise ArgumentError(f"mask: {error.reason}") from None
        return library.copy(mask)


def refuse_overrides(cls: type, hooks: str) -> None:
    """Refuse a subclass's own public call. A wrapper around it would not even run its `step`."""
    for name in ("reset", "step", "send", "receive", "render", "close"):
        if getattr(cls, name) is not getattr(BaseVectorEnv, name):
            raise ArgumentTypeError(
                f"{cls.__name__} overrides {name}, which holds the guards: define {hooks}, "
                "and perhaps _render and _close"
            )
