"""`ArrayVectorEnv`: a vector environment whose batches may belong to any array library."""

from typing import Any

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError
from fehu_py.env.environment import Act, Obs
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.guard import BatchGuard
from fehu_py.vector.batch.library import ArrayLibrary, DeviceLibrary


class ArrayVectorEnv(BaseVectorEnv[Obs, Act]):
    """The base of `BatchEnv` and `VectorWrapper`. They set `_library`, which can be pickled."""

    _library: ArrayLibrary
    __guard: BatchGuard | None = None

    @property
    def xp(self) -> Any:
        """The Array API namespace of the batches: `numpy`, or another's array-api-compat form."""
        return self._library.xp

    @property
    def device(self) -> Any:
        """The device that the batches are on."""
        return self._library.device

    def _observation_guard(self) -> BatchGuard:
        """Return the guard for today's `out_of_bounds`, which `check_env` changes for a while."""
        guard = self.__guard
        if guard is None or guard.out_of_bounds != self.out_of_bounds:
            space, n = self.single_observation_space, self.num_envs
            guard = self.__guard = BatchGuard(space, n, self._library, self.out_of_bounds)
        return guard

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
