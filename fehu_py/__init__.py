"""Typed observation and action spaces for reinforcement learning."""

import importlib
from typing import TYPE_CHECKING

from fehu_py import old_pickles, value
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    BoxBoundError,
    ElementError,
    EmptyMaskError,
    Err,
    FehuError,
    IllegalAction,
    MissingExtraError,
    ObservationError,
    Ok,
    Result,
    StateError,
    UnsupportedSpaceError,
)
from fehu_py._core.pickling import name_publicly
from fehu_py._core.rng import rng_scope
from fehu_py.env import BoundsWarning, Env, Info, Step, Wrapper
from fehu_py.spaces.annotations import space_of
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete, MultiBinary, MultiDiscrete
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.json import Json, JsonValue
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.map import Map
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.optional import ABSENT, Absent, Omittable, Optional
from fehu_py.spaces.scalars import Bool, Float, Int
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.formatted import Formatted
from fehu_py.spaces.typed.record import Record, field, record
from fehu_py.spaces.typed.union import Union
from fehu_py.spec import (
    BoxSpec,
    DictSpec,
    Difference,
    DiscreteSpec,
    GraphSpec,
    JsonSpec,
    MapSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    OmittableSpec,
    OneOfSpec,
    OptionalSpec,
    ScalarSpec,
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
    flat_names,
    flatdim,
    flatten,
    flatten_batch,
    flatten_space,
    iterate,
    migration,
    pad,
    pad_batch,
    pad_space,
    unflatten,
    unflatten_batch,
    unpad,
)
from fehu_py.value import Value

if TYPE_CHECKING:
    from fehu_py import agents, episodes, remote, testing, vector, wire, wrappers
else:

    def __getattr__(name):
        # `fh.vector` and the like load on first use, which keeps `import fehu_py` quick.
        if name in ("agents", "episodes", "remote", "testing", "vector", "wire", "wrappers"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.3.0"


__all__ = [
    "ABSENT",
    "Absent",
    "ArgumentError",
    "ArgumentTypeError",
    "Bool",
    "BoundsWarning",
    "Box",
    "BoxBoundError",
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
    "Float",
    "Formatted",
    "Graph",
    "GraphInstance",
    "GraphSpec",
    "IllegalAction",
    "Info",
    "Int",
    "Json",
    "JsonSpec",
    "JsonValue",
    "Map",
    "MapSpec",
    "MissingExtraError",
    "MultiBinary",
    "MultiBinarySpec",
    "MultiDiscrete",
    "MultiDiscreteSpec",
    "ObservationError",
    "Ok",
    "Omittable",
    "OmittableSpec",
    "OneOf",
    "OneOfSpec",
    "Optional",
    "OptionalSpec",
    "Record",
    "Result",
    "ScalarSpec",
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
    "Union",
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
    "flat_names",
    "flatdim",
    "flatten",
    "flatten_batch",
    "flatten_space",
    "from_spec",
    "is_subspec",
    "iterate",
    "migration",
    "pad",
    "pad_batch",
    "pad_space",
    "record",
    "rng_scope",
    "space_of",
    "unflatten",
    "unflatten_batch",
    "unpad",
    "value",
    "wire",
]
if TYPE_CHECKING:  # At run time, `import *` must not load them.
    __all__ += ["agents", "episodes", "remote", "testing", "vector", "wrappers"]


name_publicly(__name__)
old_pickles.install()
