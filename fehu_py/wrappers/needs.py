"""What a wrapper needs of the environment that it wraps, and the refusal when that is missing."""

from typing import Any, Literal

from fehu_py._core.errors import UnsupportedSpaceError
from fehu_py.env.base import Env, env_argument
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete

Side = Literal["observation_space", "action_space"]


def unsuitable(wrapper: object, need: str, env: Env[Any, Any], side: Side) -> UnsupportedSpaceError:
    """Say what the wrapper needs, and what it got."""
    name, noun = type(wrapper).__name__, side.replace("_", " ")
    return UnsupportedSpaceError(
        f"{name} needs {need}, but the {noun} of {env!r} is {getattr(env, side)!r}"
    )


def box_of(wrapper: object, env: Env[Any, Any], side: Side = "observation_space") -> Box:
    """Return one of the spaces of `env`, which must be a Box."""
    space = getattr(env_argument("env", env), side)
    if not isinstance(space, Box):
        raise unsuitable(wrapper, "a Box", env, side)
    return space


def require_action(wrapper: object, env: Env[Any, int], action: int) -> None:
    """Refuse an environment that does not take this numbered action."""
    space = env_argument("env", env).action_space
    if not isinstance(space, Discrete) or action not in space:
        raise unsuitable(wrapper, f"a Discrete that holds {action}", env, "action_space")
