"""Optional dependencies: a missing one names the command that installs it."""

import contextlib
import importlib
import operator
import sys
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

from fehu_py._core.errors import MissingExtraError

Obs_co = TypeVar("Obs_co", covariant=True)


def is_gymnasiums(x: object, class_name: str) -> bool:
    """Say whether `x` is an instance of one of Gymnasium's classes, without importing it."""
    # Whoever made a Gymnasium object has imported Gymnasium.
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and isinstance(x, operator.attrgetter(class_name)(gymnasium))


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that the extra named `extra` provides."""
    try:
        yield
    except MissingExtraError:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the module {error.name!r}, from fehu_py's {extra!r} extra. "
            f'In a checkout of fehu_py, run: pip install ".[{extra}]"'
        ) from error


def import_extra(module: str, extra: str) -> Any:
    """Import a module that needs the extra named `extra`, out of a type checker's sight.

    mypy follows every import statement, even one inside a function, and Gymnasium's annotations
    can take it minutes. So outside `interop`, whatever leads to Gymnasium is imported this way.
    """
    with needs_extra(extra):
        return importlib.import_module(module)


class GymnasiumEnv(Protocol[Obs_co]):
    """A Gymnasium environment, for annotations outside `interop`."""

    @property
    def np_random_seed(self) -> int | None:
        """The seed of its random stream."""

    def reset(self) -> tuple[Obs_co, dict[str, Any]]:
        """Start an episode."""


_CONVERT_VECTOR = "convert it with from_gymnasium, and wrap that with fehu_py.vector.wrappers"
# The libraries and classes that an object derives from, and what it then is. The first match wins.
_FOREIGN_ENVS = [
    ({"pettingzoo"}, "a PettingZoo environment: convert it with from_pettingzoo"),
    (
        {"stable_baselines3.VecEnv"},
        "a VecEnv of Stable-Baselines3: give the factories of its environments to "
        "fehu_py.vector.VectorEnv, each through from_gymnasium",
    ),
    ({"envpool", "gymnasium"}, f"a vector environment of EnvPool: {_CONVERT_VECTOR}"),
    ({"envpool"}, "an EnvPool environment for another API: use envpool.make_gymnasium"),
    ({"gymnasium.VectorEnv"}, f"a vector environment of Gymnasium: {_CONVERT_VECTOR}"),
    (
        {"fehu_py.BaseVectorEnv"},
        "a vector environment: use fehu_py.vector.wrappers, or wrap each environment inside its "
        "factory",
    ),
    ({"gymnasium.Env"}, "a Gymnasium environment: convert it with from_gymnasium"),
    (
        {"gym.Env"},
        "an environment of the old gym: give from_gymnasium a subclass of gymnasium.Env, such as "
        "Shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0 makes",
    ),
]


def foreign_env_advice(x: object) -> str:
    """Say what `x` is and what to do, if it is another library's environment, for an error's end.

    The classes are told by name, so that none of those libraries is imported.
    """
    ancestry: set[str] = set()
    for cls in type(x).__mro__:
        library = cls.__module__.partition(".")[0]
        ancestry |= {library, f"{library}.{cls.__name__}"}
    return next((f"; it is {advice}" for names, advice in _FOREIGN_ENVS if names <= ancestry), "")
