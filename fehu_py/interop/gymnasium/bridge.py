"""What the classes that stand around another library's environment have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe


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
        if not hasattr(self, self._planned[-1]):  # It is still being built.
            return
        if name in ("observation_space", "action_space"):
            raise ArgumentError(
                f"the {name} of {self} cannot be replaced, since its conversions are planned for "
                "it: put a wrapper with the new space around it"
            )
        if not hasattr(self, name) and inner_has(name):
            raise ArgumentError(
                f"{describe(name)} belongs to the environment behind {self}, which would not see "
                f"the change: call set_wrapper_attr({describe(name)}, value)"
            )


def returned_values(bridge: Bridge, call: str, count: int, result: object) -> tuple[Any, ...]:
    """Return what Gymnasium's `reset` or `step` gave, which in the old gym was one value fewer."""
    if not isinstance(result, tuple) or len(result) != count:
        raise ArgumentTypeError(
            f"{call} of {bridge!r} must return {count} values, got {describe(result)}"
        )
    return result
