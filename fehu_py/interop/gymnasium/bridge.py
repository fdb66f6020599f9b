"""What the classes that stand around another library's environment have in common."""

from collections.abc import Callable
from typing import Any, ClassVar

from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    FehuError,
    StateError,
    describe,
)
from fehu_py.spaces.leaves import columns_of
from fehu_py.vector import BaseVectorEnv
from fehu_py.vector.batch.vector_guards import in_actions

SPACE_NAMES = tuple(
    f"{prefix}{role}_space" for prefix in ("", "single_") for role in ("observation", "action")
)


class Bridge:
    """Refuses an assignment that would make its two sides disagree, and can be pickled.

    Its conversions are closures, so a pickle leaves them out, and a copy plans them again.
    """

    # The attributes that `_plan_conversions` sets. Once the last exists, the bridge is built.
    _planned: ClassVar[tuple[str, ...]]
    # The call that sets an attribute of the environment behind the bridge.
    _setter: ClassVar[str] = "set_wrapper_attr({name}, value)"

    def _plan_conversions(self) -> None:
        raise NotImplementedError

    def _inner_has(self, name: str) -> bool:
        """Say whether the environment behind the bridge has an attribute."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._planned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: item for name, item in state.items() if name not in self._planned})
        self._plan_conversions()

    def __setattr__(self, name: str, value: Any) -> None:
        if (name in SPACE_NAMES or not hasattr(self, name)) and hasattr(self, self._planned[-1]):
            if name in SPACE_NAMES:
                raise ArgumentError(
                    f"the {name} of {self} cannot be replaced, since its conversions are planned "
                    "for it: put a wrapper with the new space around it"
                )
            if self._inner_has(name):
                raise ArgumentError(
                    f"{describe(name)} belongs to the environment behind {self}, which would not "
                    f"see the change: call {self._setter.format(name=describe(name))}"
                )
        object.__setattr__(self, name, value)


def has_row_attribute(get_attr: Callable[[str], object], name: str) -> bool:
    """Say whether the rows of a vector environment have an attribute, by its `get_attr`."""
    try:
        get_attr(name)
    except AttributeError:
        return False
    except FehuError as error:  # It is there, but a worker cannot send it.
        if isinstance(error, StateError):
            raise
    return True


def in_converted_actions(error: ElementError, envs: BaseVectorEnv[Any, Any]) -> ElementError:
    """Do as `in_actions` does, for an error of a `Converter`, whose row follows its leaf's path."""
    for leaf in columns_of(envs.single_action_space).paths:
        if error.path[: len(leaf)] == leaf and error.path != leaf:
            return in_actions(error, envs, error.path[len(leaf)])
    return in_actions(error, envs)


def returned_values(bridge: Bridge, call: str, count: int, result: object) -> tuple[Any, ...]:
    """Return what Gymnasium's `reset` or `step` gave, which in the old gym was one value fewer."""
    if not isinstance(result, tuple) or len(result) != count:
        raise ArgumentTypeError(
            f"{call} of {bridge!r} must return {count} values, got {describe(result)}"
        )
    return result
