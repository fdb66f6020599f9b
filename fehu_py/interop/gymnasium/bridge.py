"""What the classes that stand around another library's environment have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from fehu_py._core.errors import ArgumentError, describe


class Bridge:
    """Leaves its conversions, which are closures, out of a pickle, and plans them again."""

    # The attributes that `_plan_conversions` sets.
    _planned: ClassVar[tuple[str, ...]]

    def _plan_conversions(self) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._planned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._plan_conversions()

    def _refuse_stray_assignment(self, name: str, inner_has: Callable[[str], bool]) -> None:
        """Refuse to set an attribute here if the two sides would then disagree."""
        if self._planned[-1] not in vars(self):  # It is still being built.
            return
        if name in ("observation_space", "action_space"):
            raise ArgumentError(
                f"the {name} of {self} cannot be replaced, since its conversions are planned for "
                "it: put a wrapper with the new space around it"
            )
        is_own = name in vars(self) or hasattr(type(self), name)
        if not is_own and inner_has(name):
            raise ArgumentError(
                f"{describe(name)} belongs to the environment behind {self}, which would not see "
                f"the change: call set_wrapper_attr({describe(name)}, value)"
            )
