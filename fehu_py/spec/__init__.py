"""Specs: frozen descriptions of structure, and pure functions over them."""

from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    MapSpec,
    OmittableSpec,
    OneOfSpec,
    OptionalSpec,
    SequenceSpec,
    Spec,
    TupleSpec,
    equal_spec,
    fingerprint,
)
from fehu_py.spec.diff import Difference, diff_spec, is_subspec
from fehu_py.spec.leaves import (
    BoxSpec,
    DiscreteSpec,
    JsonSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    ScalarSpec,
    TextSpec,
)

__all__ = [
    "BoxSpec",
    "DictSpec",
    "Difference",
    "DiscreteSpec",
    "GraphSpec",
    "JsonSpec",
    "MapSpec",
    "MultiBinarySpec",
    "MultiDiscreteSpec",
    "OmittableSpec",
    "OneOfSpec",
    "OptionalSpec",
    "ScalarSpec",
    "SequenceSpec",
    "Spec",
    "TextSpec",
    "TupleSpec",
    "diff_spec",
    "equal_spec",
    "fingerprint",
    "is_subspec",
]
