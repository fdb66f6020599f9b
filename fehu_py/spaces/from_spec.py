"""`from_spec`: the built-in space that a spec describes."""

from typing import Any, assert_never

from fehu_py import spec as specs
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.multi_binary import MultiBinary
from fehu_py.spaces.multi_discrete import MultiDiscrete
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.optional import Optional
from fehu_py.spaces.scalars import Bool, Float, Int
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec.composites import children_of, spec_argument

_SCALARS: dict[str, type[Space[Any]]] = {"f": Float, "i": Int, "u": Int, "b": Bool}


def from_spec(spec: specs.Spec) -> Space[Any]:
    """Build the space of a spec. Records are Dicts there, Choices Discretes and Unions OneOfs.

    Args:
        spec: The structure to build.

    >>> from_spec(DiscreteSpec(3, start=1))
    Discrete(3, start=1)
    """
    spec = spec_argument("spec", spec)
    match spec:
        case specs.DiscreteSpec():
            return Discrete._of(spec)
        case specs.ScalarSpec():
            return _SCALARS[spec.dtype.kind]._of(spec)
        case specs.BoxSpec():
            return Box._of(spec)
        case specs.MultiBinarySpec():
            return MultiBinary._of(spec)
        case specs.MultiDiscreteSpec():
            return MultiDiscrete._of(spec)
        case specs.TextSpec():
            return Text._of(spec)
        case specs.TupleSpec(children):
            # A batch of Text is one spec many times over: its space is built once.
            built = {id(child): child for child in children}
            spaces = {key: from_spec(child) for key, child in built.items()}
            return Tuple._of(spec, [spaces[id(child)] for child in children])
        case specs.DictSpec():
            return Dict._of(spec, _children(spec))
        case specs.SequenceSpec():
            return Sequence._of(spec, _children(spec))
        case specs.OneOfSpec():
            return OneOf._of(spec, _children(spec))
        case specs.OptionalSpec():
            return Optional._of(spec, _children(spec))
        case specs.GraphSpec():
            return Graph._of(spec, _children(spec))
        case _:
            assert_never(spec)


def _children(spec: specs.Spec) -> list[Space[Any]]:
    return [from_spec(child) for _, child in children_of(spec)]
