"""Typed observation and action spaces for reinforcement learning."""

import importlib
import types
from typing import TYPE_CHECKING

from fehu_py import old_pickles
from fehu_py import value as value
from fehu_py import wire as wire
from fehu_py._core.errors import ArgumentError as ArgumentError
from fehu_py._core.errors import ArgumentTypeError as ArgumentTypeError
from fehu_py._core.errors import BoxBoundError as BoxBoundError
from fehu_py._core.errors import ElementError as ElementError
from fehu_py._core.errors import EmptyMaskError as EmptyMaskError
from fehu_py._core.errors import FehuError as FehuError
from fehu_py._core.errors import MissingExtraError as MissingExtraError
from fehu_py._core.errors import ObservationError as ObservationError
from fehu_py._core.errors import StateError as StateError
from fehu_py._core.errors import UnsupportedSpaceError as UnsupportedSpaceError
from fehu_py._core.result import Err as Err
from fehu_py._core.result import Ok as Ok
from fehu_py._core.result import Result as Result
from fehu_py._core.rng import rng_scope as rng_scope
from fehu_py.env import *  # noqa: F403
from fehu_py.spaces.base import Space as Space
from fehu_py.spaces.box import Box as Box
from fehu_py.spaces.dict import Dict as Dict
from fehu_py.spaces.discrete import Discrete as Discrete
from fehu_py.spaces.from_spec import from_spec as from_spec
from fehu_py.spaces.graph import Graph as Graph
from fehu_py.spaces.graph import GraphInstance as GraphInstance
from fehu_py.spaces.multi_binary import MultiBinary as MultiBinary
from fehu_py.spaces.multi_discrete import MultiDiscrete as MultiDiscrete
from fehu_py.spaces.one_of import OneOf as OneOf
from fehu_py.spaces.optional import Optional as Optional
from fehu_py.spaces.scalars import Bool as Bool
from fehu_py.spaces.scalars import Float as Float
from fehu_py.spaces.scalars import Int as Int
from fehu_py.spaces.sequence import Sequence as Sequence
from fehu_py.spaces.text import Text as Text
from fehu_py.spaces.tuple import Tuple as Tuple
from fehu_py.spaces.typed.annotations import space_of as space_of
from fehu_py.spaces.typed.choice import Choice as Choice
from fehu_py.spaces.typed.derived import Derived as Derived
from fehu_py.spaces.typed.record import Record as Record
from fehu_py.spaces.typed.templates import field as field
from fehu_py.spaces.typed.templates import record as record
from fehu_py.spaces.typed.union import Union as Union
from fehu_py.spec import *  # noqa: F403
from fehu_py.transforms import *  # noqa: F403
from fehu_py.value import Value as Value

if TYPE_CHECKING:
    from fehu_py import testing as testing
    from fehu_py import vector as vector
    from fehu_py import wrappers as wrappers
else:

    def __getattr__(name):
        # `fh.vector` and the like load on first use, which keeps `import fehu_py` quick.
        if name in ("episodes", "remote", "testing", "vector", "wrappers"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.1.0"


if not TYPE_CHECKING:
    __all__ = sorted(
        {name for name in dir() if name[0] != "_"}
        - {"importlib", "TYPE_CHECKING", "types", "old_pickles"}
    )


def _name_publicly(*packages: str) -> None:
    """Let pickles and tracebacks say `fehu_py.Box`, which stays true when a file moves."""
    for item in list(globals().values()):
        is_ours = getattr(item, "__module__", "").startswith(packages)
        if is_ours and isinstance(item, type | types.FunctionType):
            item.__module__ = __name__


_name_publicly(
    "fehu_py._core.",
    "fehu_py.spaces.",
    "fehu_py.spec.",
    "fehu_py.transforms.",
    "fehu_py.env.step",
    "fehu_py.env.guards",
)
old_pickles.install()
