"""Typed observation and action spaces for reinforcement learning."""

from fehu_py import value
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    EmptyMaskError,
    FehuError,
    MissingExtraError,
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
    DiscreteSpec,
    GraphSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    OneOfSpec,
    SequenceSpec,
    Spec,
    TextSpec,
    TupleSpec,
    equal_spec,
    fingerprint,
)
from fehu_py.value import Value

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Box",
    "BoxSpec",
    "Choice",
    "Derived",
    "Dict",
    "DictSpec",
    "Discrete",
    "DiscreteSpec",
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
    "Ok",
    "OneOf",
    "OneOfSpec",
    "Result",
    "Sequence",
    "SequenceSpec",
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
    "equal_spec",
    "field",
    "fingerprint",
    "from_spec",
    "record",
    "rng_scope",
    "value",
]
