"""Finding the part of a space that a wrapper works on, and changing that part of an element."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import UnsupportedSpaceError
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs, env_argument
from fehu_py.env.leaf_maps import At, Constants, LeafMap, path_argument, unsuitable, with_leaves
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.leaves import leaves_of

Scalar = TypeVar("Scalar", bound=np.generic)


class Part:
    """The Box that `at` leads to in the observations of `env`. With no `at`, it is the whole."""

    def __init__(self, wrapper: object, env: Env[Any, Any], at: At) -> None:
        self._who, self._env = type(wrapper).__name__, env_argument("env", env)
        self._space, self._path = env.observation_space, path_argument(at)
        leaves = leaves_of(self._space)
        self.position = next(iter(leaves.under(self._path)), 0)
        box = leaves.spaces[self.position] if self._path in leaves.paths else None
        if not isinstance(box, Box):
            boxes = [
                p for p, s in zip(leaves.paths, leaves.spaces, strict=True) if isinstance(s, Box)
            ]
            advice = f" (at={boxes[0]!r} would choose one)" if boxes else ""
            raise self.refusal(f"a Box{advice}")
        self.box: Box = box

    def becoming(self, box: Box, *constants: object) -> LeafMap:
        """Plan for this part to become an element of `box`."""
        return LeafMap(with_leaves(self._space, {self.position: box}), {self.position: constants})

    def refusal(self, need: str) -> UnsupportedSpaceError:
        """Say what the wrapper needs of this part, and what the observations are."""
        whose = f"the observation space of {self._env!r}"
        return unsuitable(self._who, need, whose, self._space).under(*self._path)


def map_leaves(
    source: Space[Any], target: Space[Obs], function: Callable[..., Any], at: Constants, x: Any
) -> Obs:
    """Turn an element of `source` into one of `target`, with new leaves at some positions."""
    leaves = list(leaves_of(source).split(x))
    for position, constants in at.items():
        leaf = leaves[position]
        result = function(leaf, *constants)  # It may be a NumPy scalar, which no leaf is.
        leaves[position] = np.asarray(result) if type(leaf) is np.ndarray else result.item()
    return leaves_of(target).join(leaves)


def require_action(wrapper: object, env: Env[Any, int], action: int) -> None:
    """Refuse an environment that does not take this numbered action."""
    space = env.action_space
    if not isinstance(space, Discrete) or action not in space:
        need, whose = f"a Discrete that holds {action}", f"the action space of {env!r}"
        raise unsuitable(type(wrapper).__name__, need, whose, space)


if TYPE_CHECKING:

    class BoxForObservations:
        """Tells a type checker that a wrapper's observation space is a Box if it gives arrays."""

        @overload
        def __get__(self, env: Env[NDArray[Scalar], Any], owner: object) -> Box[Scalar]: ...
        @overload
        def __get__(self, env: Env[Obs, Any], owner: object) -> Space[Obs]: ...
        def __get__(self, env: object, owner: object) -> Space[Any]: ...

    class BoxForActions:
        """The same for the action space."""

        @overload
        def __get__(self, env: Env[Any, NDArray[Scalar]], owner: object) -> Box[Scalar]: ...
        @overload
        def __get__(self, env: Env[Any, Act], owner: object) -> Space[Act]: ...
        def __get__(self, env: object, owner: object) -> Space[Any]: ...
