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


def foreign_env_advice(x: object) -> str:
    """Say what `x` is and what to do, if it is another library's environment, for an error's end.

    The classes are told by name, so that none of those libraries is imported.
    """
    classes = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(x).__mro__}
    libraries = {library for library, _ in classes}
    if "pettingzoo" in libraries:
        return "; it is a PettingZoo environment: convert it with from_pettingzoo"
    if ("stable_baselines3", "VecEnv") in classes:
        return (
            "; it is a VecEnv of Stable-Baselines3: give the factories of its environments to "
            "fehu_py.vector.VectorEnv, each through from_gymnasium"
        )
    if "envpool" in libraries and not libraries & {"gymnasium"}:
        return "; it is an EnvPool environment for another API: use envpool.make_gymnasium"
    if "envpool" in libraries or ("gymnasium", "VectorEnv") in classes:
        library = "EnvPool" if "envpool" in libraries else "Gymnasium"
        return (
            f"; it is a vector environment of {library}: convert it with from_gymnasium, and "
            "wrap that with fehu_py.vector.wrappers"
        )
    if ("fehu_py", "BaseVectorEnv") in classes:
        return (
            "; it is a vector environment: use fehu_py.vector.wrappers, or wrap each "
            "environment inside its factory"
        )
    if ("gymnasium", "Env") in classes:
        return "; it is a Gymnasium environment: convert it with from_gymnasium"
    if ("gym", "Env") in classes:
        return (
            "; it is an environment of the old gym: give from_gymnasium a subclass of "
            "gymnasium.Env, such as Shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0 makes"
        )
    return ""
