"""Finding the part of a space that a wrapper works on, and changing that part of an element."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import UnsupportedSpaceError
from fehu_py._core.numbers import Array
from fehu_py.env import Env
from fehu_py.env.environment import Act, Obs, env_argument
from fehu_py.env.leaf_maps import At, LeafMap, path_argument, unsuitable, with_leaves
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete
from fehu_py.structure import crossing_of, leaves_of

Scalar = TypeVar("Scalar", bound=np.generic)


class Part:
    """The Box that `at` leads to in the observations of `env`. With no `at`, it is the whole."""

    def __init__(self, wrapper: object, env: Env[Any, Any], at: At) -> None:
        self.space, self.path = env_argument("env", env).observation_space, path_argument(at)
        leaves = leaves_of(self.space)
        self.position = next(iter(leaves.under(self.path)), 0)
        box = leaves.spaces[self.position] if self.path in leaves.paths else None
        if not isinstance(box, Box):
            boxes = [
                p for p, s in zip(leaves.paths, leaves.spaces, strict=True) if isinstance(s, Box)
            ]
            advice = f" (at={boxes[0]!r} would choose one)" if boxes else ""
            raise unsuitable_env(wrapper, f"a Box{advice}", env).under(*self.path)
        self.box: Box = box

    def space_with(self, box: Box) -> Space[Any]:
        """Return the observation space with `box` in this part's place."""
        return with_leaves(self.space, {self.position: box})

    def mapping(self, target: Space[Any], f: Callable[[Array], Array]) -> Callable[[Any], Any]:
        """Return the function that applies `f` to this part, and gives an element of `target`."""
        return _leafwise(self.space, target, {self.position: f})

    def mapped(self, observation: Obs, f: Callable[[Array], Array]) -> Obs:
        """Return the observation with `f` applied to this part, whose space stays as it is."""
        changed: Obs = map_leaves(self.space, self.space, {self.position: f}, observation)
        return changed

    def of(self, observation: object) -> Array:
        """Return this part of an observation."""
        array: Array = leaves_of(self.space).split(observation)[self.position]
        return array


def function_of(plan: LeafMap, source: Space[Any], target: Space[Any]) -> Callable[[Any], Any]:
    """Return the function that carries out `plan` on one element of `source`."""
    functions = {
        position: functools.partial(map_leaf, plan.function, constants)
        for position, constants in plan.constants.items()
    }
    return _leafwise(source, target, functions)


def map_leaf(function: Callable[..., Any], constants: tuple[Array, ...], x: Any) -> Any:
    """Apply the function of a `LeafMap`. An array stays an array, and a Python number one."""
    result = function(np, x, *constants)
    return np.asarray(result) if type(x) is np.ndarray else result.item()


def map_leaves(
    source: Space[Any], target: Space[Any], functions: Mapping[int, Callable[[Any], Any]], x: Any
) -> Any:
    """Turn an element of `source` into one of `target`, with new leaves at some positions."""
    leaves = list(leaves_of(source).split(x))
    for position, function in functions.items():
        leaves[position] = function(leaves[position])
    return leaves_of(target).join(leaves)


def _leafwise(
    source: Space[Any], target: Space[Any], functions: Mapping[int, Callable[[Any], Any]]
) -> Callable[[Any], Any]:
    """Return `map_leaves` as a function of the element, which pickles with its wrapper."""
    if leaves_of(source).is_single and all(crossing_of(s).is_identity for s in (source, target)):
        return functions[0]
    return functools.partial(map_leaves, source, target, functions)


def unsuitable_env(wrapper: object, need: str, env: Env[Any, Any]) -> UnsupportedSpaceError:
    """Say what the wrapper needs of the observations of `env`, and what they are."""
    whose = f"the observation space of {env!r}"
    return unsuitable(type(wrapper).__name__, need, whose, env.observation_space)


def require_action(wrapper: object, env: Env[Any, int], action: int) -> None:
    """Refuse an environment that does not take this numbered action."""
    space = env_argument("env", env).action_space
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
