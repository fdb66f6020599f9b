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
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec.composites import spec_argument


def from_spec(spec: specs.Spec) -> Space[Any]:
    """Build the space of a spec. Records come back as Dicts, and Choices as Discretes.

    >>> from_spec(specs.DiscreteSpec(3, start=1))
    Discrete(3, start=1)
    """
    spec = spec_argument("spec", spec)
    match spec:
        case specs.DiscreteSpec(n, start, dtype, labels):
            return Discrete(n, start=start, dtype=dtype, labels=labels)
        case specs.BoxSpec():
            return Box._of(spec)
        case specs.MultiBinarySpec():
            return MultiBinary._of(spec)
        case specs.MultiDiscreteSpec():
            return MultiDiscrete._of(spec)
        case specs.TextSpec(max_length, min_length, charset):
            return Text(max_length, min_length=min_length, charset=charset)
        case specs.TupleSpec(children):
            # A batch of Text is one spec many times over: its space is built once.
            built = {id(child): child for child in children}
            spaces = {key: from_spec(child) for key, child in built.items()}
            return Tuple([spaces[id(child)] for child in children])
        case specs.DictSpec(fields):
            return Dict([(key, from_spec(child)) for key, child in fields.items()])
        case specs.SequenceSpec(base, shortest, longest, stack):
            return Sequence(from_spec(base), min_length=shortest, max_length=longest, stack=stack)
        case specs.OneOfSpec(branches):
            return OneOf([from_spec(branch) for branch in branches])
        case specs.GraphSpec(nodes, edges):
            return Graph(from_spec(nodes), None if edges is None else from_spec(edges))
        case _:
            assert_never(spec)
