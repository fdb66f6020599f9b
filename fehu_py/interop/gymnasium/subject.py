"""A Gymnasium environment as `check_env` drives it."""

from typing import Any

from fehu_py._core.errors import ObservationError
from fehu_py._core.result import Err
from fehu_py.interop.gymnasium.envs import FromGymnasium


class GymnasiumSubject(FromGymnasium[Any, Any]):
    """The bridge, less the casts and copies that would hide a fault from Gymnasium's own users."""

    def original(self, observation: object) -> object:
        """Return the newest observation as the Gymnasium environment gave it."""
        return self._newest

    def __repr__(self) -> str:
        return self._inner_name()

    def _observation(self, x: object) -> Any:
        self._newest = x
        if isinstance(result := self.observation_space.check(x), Err):
            raise ObservationError.of(result.reason, result.path, self)
        return result.value
