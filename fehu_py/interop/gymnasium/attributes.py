"""Keeps an assignment from landing on a bridge, where the environment would never see it."""

from collections.abc import Callable

from fehu_py._core.errors import ArgumentError, describe


def refuse_stray_assignment(bridge: object, name: str, inner_has: Callable[[str], bool]) -> None:
    """Refuse to set an attribute on `bridge` if its two sides would then disagree."""
    if name in ("observation_space", "action_space"):
        raise ArgumentError(
            f"the {name} of {bridge} cannot be replaced, since its conversions are planned for "
            "it: put a wrapper with the new space around it"
        )
    is_own = name in vars(bridge) or hasattr(type(bridge), name)
    if not is_own and inner_has(name):
        raise ArgumentError(
            f"{describe(name)} belongs to the environment behind {bridge}, which would not see the "
            f"change: call set_wrapper_attr({describe(name)}, value)"
        )
