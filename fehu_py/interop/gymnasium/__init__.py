"""The bridge to Gymnasium 1.2 and later, both ways. It needs the `gymnasium` extra.

Beside the differences that docs/from-gymnasium.md gives, spaces have these smaller ones:

| Gymnasium | fehu_py |
|---|---|
| `seed(n)` also seeds each part | One stream serves all the parts |
| `Dict.seed({...})`, `Tuple.seed([...])` | `space.seed(0)` |
| `Tuple((a, b))`, `OneOf((a, b))` | These work, but only `Tuple(a, b)` keeps the static types |
| `Dict(spaces={...})` | Pass the mapping by position |
| `MultiDiscrete(nvec, start=None)`, a float `nvec` | Leave `start` out, and give integers |
| `Text.character_list`, `characters` | `.charset`, `sorted(space.charset)` |
| `Text.character_index(c)` | `.charset.index(c)` |
| `Sequence.feature_space` | `.base` |
| A Discrete's element is a NumPy integer | It is an `int`; NumPy integers are members too |
| `Discrete.shape` is `()` | It is None |
| A Tuple's element may be an array | It is a tuple or a list |
| A sampled Graph has fewer than `n * (n - 1)` edges | Fewer than `n * min(n - 1, 10)` |
"""

from __future__ import annotations

from typing import Any, overload

from typing_extensions import TypeVar

from fehu_py._core.errors import ArgumentTypeError, describe
from fehu_py._core.extras import foreign_env_advice, needs_extra
from fehu_py._core.pickling import name_publicly
from fehu_py.env import Env
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete, MultiBinary, MultiDiscrete
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.text import Text
from fehu_py.vector import BaseVectorEnv

with needs_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

    from fehu_py.interop.gymnasium.bridge import follow_seed
    from fehu_py.interop.gymnasium.envpool import FromEnvPool, is_envpool
    from fehu_py.interop.gymnasium.from_env import FromGymnasium
    from fehu_py.interop.gymnasium.from_vector import FromGymnasiumVector
    from fehu_py.interop.gymnasium.specs import FehuSpace, OpenText, build_space, read_space
    from fehu_py.interop.gymnasium.stand_ins import StandIn
    from fehu_py.interop.gymnasium.to_env import ToGymnasium
    from fehu_py.interop.gymnasium.to_vector import GymnasiumVectorEnv

__all__ = [
    "FehuSpace",
    "FromGymnasium",
    "FromGymnasiumVector",
    "GymnasiumVectorEnv",
    "OpenText",
    "ToGymnasium",
    "from_gymnasium",
    "to_gymnasium",
]


Obs = TypeVar("Obs", default=Any)
Act = TypeVar("Act", default=Any)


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
def from_gymnasium(
    x: gymnasium.vector.VectorEnv[Any, Any, Any],
    *,
    observation_space: StandIn[Obs] | None = None,
    action_space: StandIn[Act] | None = None,
    out_of_bounds: OutOfBounds | None = None,
    indices: bool = False,
) -> FromGymnasiumVector[Obs, Act]: ...
@overload
def from_gymnasium(
    x: gymnasium.Env[Any, Any],
    *,
    observation_space: StandIn[Obs] | None = None,
    action_space: StandIn[Act] | None = None,
    out_of_bounds: OutOfBounds | None = None,
) -> FromGymnasium[Obs, Act]: ...
def from_gymnasium(
    x: object,
    *,
    observation_space: StandIn[Any] | None = None,
    action_space: StandIn[Any] | None = None,
    out_of_bounds: OutOfBounds | None = None,
    indices: bool = False,
) -> object:
    """Convert a Gymnasium space, environment or vector environment, such as EnvPool's.

    Key order, charset order, start and dtype survive, and so do an environment's `render_mode`,
    `metadata`, options and infos. A seeded space gives a seeded one, which draws other samples.

    A custom space is one of no standard kind, or a subclass with its own `contains`. Without a
    stand-in it raises `UnsupportedSpaceError`, as does a Dict key that is no string. With one, its
    elements pass unchanged, so they must be members of the stand-in.

    Any other stand-in needs the kind, shape and keys of the space that it replaces, and may differ
    in bounds and dtype. A Float, an Int or a Bool may replace an array of shape `(1,)`, and an Int
    a Discrete. A Choice's options are sent as their positions, so the environment's own numbers in
    another order are refused. So is a Union whose branches could be mistaken for each other, since
    it sorts them by label: use a OneOf with `labels=`, in Gymnasium's order.

    Before 1.4, Gymnasium lists a charset that is a set in another order in each process. The
    default charset, and a frozenset of ten or more characters, are sorted here, as 1.4 does. Give
    any other charset as a string, also if the Text is pickled, or its spec may vary by process.

    Args:
        x: What to convert.
        observation_space: A stand-in for the environment's own, which supplies static types,
            other bounds, or the members of a custom space. A plain dict gives stand-ins for some
            keys of a Dict. For a vector environment it describes one row.
        action_space: The same, for actions.
        out_of_bounds: What happens to an observation past a bound: "raise", "warn" or "clip". Many
            stock environments leave their own bounds, so the default is "warn". With an
            `observation_space` it is "raise".
        indices: For a vector environment, confirms that batches hold the indices of a stand-in's
            Choice. It is needed where an option equals another's index.

    >>> from fehu_py import Choice
    >>> from_gymnasium(spaces.Discrete(3, start=1))
    Discrete(3, start=1)
    >>> env = from_gymnasium(gymnasium.make("CartPole-v1"), action_space=Choice(["left", "right"]))
    >>> observation, info = env.reset(seed=0)
    >>> env.step("left").reward
    1.0
    """
    settings: dict[str, Any] = {
        "observation_space": observation_space,
        "action_space": action_space,
        "out_of_bounds": out_of_bounds,
    }
    if isinstance(x, gymnasium.vector.VectorEnv):
        bridge = FromEnvPool if is_envpool(x.unwrapped) else FromGymnasiumVector
        return bridge(x, indices=indices, **settings)
    if indices:
        raise ArgumentTypeError("indices is only for a vector environment: leave it out")
    if isinstance(x, gymnasium.Env):
        return FromGymnasium(x, **settings)
    if not isinstance(x, spaces.Space):
        advice = "; make it with gymnasium.make" if isinstance(x, str) else foreign_env_advice(x)
        if isinstance(x, Space | Env | BaseVectorEnv):
            advice = "; it is fehu_py's already"
        raise ArgumentTypeError(
            f"from_gymnasium takes a Gymnasium space or environment, got {describe(x)}{advice}"
        )
    for name, setting in settings.items():
        if setting is not None:
            raise ArgumentTypeError(f"{name} is only for an environment")
    space = from_spec(read_space(x))
    follow_seed(x, space)
    return space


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
    `UnsupportedSpaceError`, with the path, on what the installed Gymnasium cannot build. That is a
    size that does not fit its own dtype, as in `Discrete(256, dtype=np.uint8)`. In 1.2.0 it is also
    a Discrete that is not int64, and a Graph of anything but Boxes and Discretes.

    A seeded space gives a seeded one, which draws other samples.

    Args:
        x: What to convert.

    >>> from fehu_py import Choice
    >>> to_gymnasium(Dict(gear=Choice(["low", "high"])))
    Dict('gear': Discrete(2))
    """
    if isinstance(x, Space):
        space = build_space(x.spec)
        follow_seed(x, space)
        return space
    if isinstance(x, Env):
        return ToGymnasium(x)
    if isinstance(x, BaseVectorEnv):
        return GymnasiumVectorEnv(x)
    is_theirs = isinstance(x, spaces.Space | gymnasium.Env | gymnasium.vector.VectorEnv)
    advice = "; it is Gymnasium's already" if is_theirs else foreign_env_advice(x)
    raise ArgumentTypeError(
        f"to_gymnasium takes a fehu_py space or environment, got {describe(x)}{advice}"
    )


name_publicly(__name__)
