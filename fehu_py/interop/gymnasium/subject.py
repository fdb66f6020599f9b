"""A Gymnasium environment as `check_env` drives it."""

from __future__ import annotations

from typing import Any

from fehu_py._core.errors import ObservationError
from fehu_py._core.result import Err
from fehu_py.interop.gymnasium.from_env import FromGymnasium


class GymnasiumSubject(FromGymnasium[Any, Any]):
    """The bridge, less the casts and copies that would hide a fault from Gymnasium's own users."""

    def __init__(self, env: Any) -> None:
        self._newest: object = None
        super().__init__(env, out_of_bounds="raise")

    def original(self, observation: object) -> object:
        """Return the newest observation as the Gymnasium environment gave it."""
        return self._newest

    def __repr__(self) -> str:
        return self._inner_name()

    def _observation(self, x: object) -> Any:
        self._newest = x
        result = self.observation_space.check(super()._observation(x))
        if isinstance(result, Err):
            raise ObservationError.of(result.reason, result.path, self)
        return result.value
