"""Specs: frozen descriptions of structure, and pure functions over them."""

from fehu_py.spec.composites import (
    DictSpec,
    GraphSpec,
    OneOfSpec,
    SequenceSpec,
    Spec,
    TupleSpec,
    equal_spec,
    fingerprint,
)
from fehu_py.spec.leaves import BoxSpec, DiscreteSpec, MultiBinarySpec, MultiDiscreteSpec, TextSpec

__all__ = [
    "BoxSpec",
    "DictSpec",
    "DiscreteSpec",
    "GraphSpec",
    "MultiBinarySpec",
    "MultiDiscreteSpec",
    "OneOfSpec",
    "SequenceSpec",
    "Spec",
    "TextSpec",
    "TupleSpec",
    "equal_spec",
    "fingerprint",
]
