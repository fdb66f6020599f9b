"""A Gymnasium environment as `check_env` drives it."""

from __future__ import annotations

from typing import Any

from fehu_py._core.numbers import MEMBER
from fehu_py.interop.gymnasium.from_env import FromGymnasium
from fehu_py.spaces.base import (
    validate,
)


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

    def _plan_conversions(self) -> None:
        super()._plan_conversions()
        convert = self._import_observation

        def convert_strictly(x: object) -> Any:
            self._newest = x
            return validate(self.observation_space, convert(x), MEMBER)

        self._import_observation = convert_strictly
