"""The bridge to Gymnasium 1.2 and later, both ways. It needs the `gymnasium` extra."""

from __future__ import annotations

from typing import Any, TypeVar, overload

from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py._core.extras import needs_extra
from fehu_py.env.base import Env
from fehu_py.interop.gymnasium.envs import FromGymnasium, ToGymnasium
from fehu_py.interop.gymnasium.spaces import build_space, read_space
from fehu_py.interop.gymnasium.vector import GymnasiumVectorEnv
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.from_spec import from_spec
from fehu_py.spaces.multi_binary import MultiBinary
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.text import Text
from fehu_py.vector import BaseVectorEnv

with needs_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

__all__ = ["FromGymnasium", "GymnasiumVectorEnv", "ToGymnasium", "from_gymnasium", "to_gymnasium"]

Obs = TypeVar("Obs")
Act = TypeVar("Act")


@overload
def from_gymnasium(x: spaces.Discrete[Any]) -> Discrete: ...
@overload
def from_gymnasium(x: spaces.Box) -> Box: ...
@overload
def from_gymnasium(x: spaces.MultiBinary) -> MultiBinary: ...
@overload
def from_gymnasium(x: spaces.MultiDiscrete[Any]) -> MultiDiscrete: ...
@overload
def from_gymnasium(x: spaces.Text) -> Text: ...
@overload
def from_gymnasium(x: spaces.Dict[Any]) -> Dict: ...
@overload
def from_gymnasium(x: spaces.Space[Any]) -> Space[Any]: ...
@overload
def from_gymnasium(x: gymnasium.Env[Any, Any]) -> FromGymnasium[Any, Any]: ...
@overload
def from_gymnasium(
    x: gymnasium.Env[Any, Any], *, observation_space: Space[Obs]
) -> FromGymnasium[Obs, Any]: ...
@overload
def from_gymnasium(
    x: gymnasium.Env[Any, Any], *, action_space: Space[Act]
) -> FromGymnasium[Any, Act]: ...
@overload
def from_gymnasium(
    x: gymnasium.Env[Any, Any], *, observation_space: Space[Obs], action_space: Space[Act]
) -> FromGymnasium[Obs, Act]: ...
def from_gymnasium(
    x: object,
    *,
    observation_space: Space[Any] | None = None,
    action_space: Space[Any] | None = None,
) -> Space[Any] | FromGymnasium[Any, Any]:
    """Convert a Gymnasium space or environment. Key order, charset order, start and dtype survive.

    For an environment, `observation_space` and `action_space` supply static types, other bounds,
    or a stand-in for a custom space. Without one, a custom space raises `UnsupportedSpaceError`.

    >>> from fehu_py import Choice
    >>> from_gymnasium(spaces.Discrete(3, start=1))
    Discrete(3, start=1)
    >>> env = from_gymnasium(gymnasium.make("CartPole-v1"), action_space=Choice(["left", "right"]))
    >>> observation, info = env.reset(seed=0)
    >>> env.step("left").reward
    1.0
    """
    if isinstance(x, gymnasium.Env):
        return FromGymnasium(x, observation_space=observation_space, action_space=action_space)
    if not isinstance(x, spaces.Space):
        hint = "; convert each one of its environments" if hasattr(x, "num_envs") else ""
        raise ArgumentTypeError(
            f"from_gymnasium takes a Gymnasium space or environment, got {describe(x)}{hint}"
        )
    if observation_space is not None or action_space is not None:
        raise ArgumentTypeError("observation_space and action_space are only for an environment")
    return from_spec(read_space(x))


@overload
def to_gymnasium(x: Discrete) -> spaces.Discrete[Any]: ...
@overload
def to_gymnasium(x: Box) -> spaces.Box: ...
@overload
def to_gymnasium(x: MultiBinary) -> spaces.MultiBinary: ...
@overload
def to_gymnasium(x: MultiDiscrete) -> spaces.MultiDiscrete[Any]: ...
@overload
def to_gymnasium(x: Text) -> spaces.Text: ...
@overload
def to_gymnasium(x: Dict) -> spaces.Dict[Any]: ...
@overload
def to_gymnasium(x: Space[Any]) -> spaces.Space[Any]: ...
@overload
def to_gymnasium(x: Env[Any, Any]) -> ToGymnasium: ...
@overload
def to_gymnasium(x: BaseVectorEnv[Any, Any]) -> GymnasiumVectorEnv: ...
def to_gymnasium(x: object) -> object:
    """Convert a space, an environment or a vector environment to Gymnasium's.

    A record becomes a Dict, a Choice a Discrete, and a user's space its base. Labels and a
    Sequence's length bounds are dropped, though an environment's guards still hold. Raises
    `UnsupportedSpaceError`, with the path, on what the installed Gymnasium cannot build.

    >>> from fehu_py import Choice
    >>> to_gymnasium(Dict(gear=Choice(["low", "high"])))
    Dict('gear': Discrete(2))
    """
    if isinstance(x, Space):
        return build_space(x.spec)
    if isinstance(x, Env):
        return ToGymnasium(x)
    if isinstance(x, BaseVectorEnv):
        return GymnasiumVectorEnv(x)
    raise ArgumentTypeError(f"to_gymnasium takes a fehu_py space or environment, got {describe(x)}")
