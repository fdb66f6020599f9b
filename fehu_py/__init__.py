"""Typed observation and action spaces for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING

from fehu_py import value, wire
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    EmptyMaskError,
    FehuError,
    MissingExtraError,
    ObservationError,
    StateError,
    UnsupportedSpaceError,
)
from fehu_py.result import Err, Ok, Result
from fehu_py.rng import rng_scope
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.choice import Choice
from fehu_py.spaces.derived import Derived
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.from_spec import from_spec
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.multi_binary import MultiBinary
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.record import field, record
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec import (
    BoxSpec,
    DictSpec,
    Difference,
    DiscreteSpec,
    GraphSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    OneOfSpec,
    SequenceSpec,
    Spec,
    TextSpec,
    TupleSpec,
    diff_spec,
    equal_spec,
    fingerprint,
    is_subspec,
)
from fehu_py.transforms import (
    BoxToMultiDiscrete,
    DiscreteToMultiDiscrete,
    SharedBatch,
    batch_space,
    concatenate,
    create_empty_array,
    flatdim,
    flatten,
    flatten_batch,
    flatten_space,
    iterate,
    unflatten,
    unflatten_batch,
)
from fehu_py.value import Value

if TYPE_CHECKING:
    from fehu_py import testing as testing
    from fehu_py import vector as vector
    from fehu_py import wrappers as wrappers
else:

    def __getattr__(name):
        # `fh.vector` and the like load on first use, which keeps `import fehu_py` quick.
        if name in ("testing", "vector", "wrappers"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Box",
    "BoxSpec",
    "BoxToMultiDiscrete",
    "Choice",
    "Derived",
    "Dict",
    "DictSpec",
    "Difference",
    "Discrete",
    "DiscreteSpec",
    "DiscreteToMultiDiscrete",
    "ElementError",
    "EmptyMaskError",
    "Env",
    "Err",
    "FehuError",
    "Graph",
    "GraphInstance",
    "GraphSpec",
    "Info",
    "MissingExtraError",
    "MultiBinary",
    "MultiBinarySpec",
    "MultiDiscrete",
    "MultiDiscreteSpec",
    "ObservationError",
    "Ok",
    "OneOf",
    "OneOfSpec",
    "Result",
    "Sequence",
    "SequenceSpec",
    "SharedBatch",
    "Space",
    "Spec",
    "StateError",
    "Step",
    "Text",
    "TextSpec",
    "Tuple",
    "TupleSpec",
    "UnsupportedSpaceError",
    "Value",
    "Wrapper",
    "batch_space",
    "concatenate",
    "create_empty_array",
    "diff_spec",
    "equal_spec",
    "field",
    "fingerprint",
    "flatdim",
    "flatten",
    "flatten_batch",
    "flatten_space",
    "from_spec",
    "is_subspec",
    "iterate",
    "record",
    "rng_scope",
    "unflatten",
    "unflatten_batch",
    "value",
    "wire",
]
