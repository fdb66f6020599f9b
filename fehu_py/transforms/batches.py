"""Batches: many elements of one space, as arrays with a leading axis.

Every call here takes the single space. A batch holds the built-in's elements: a batch of records
is a dict, and a batch of a Choice holds indices.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, assert_never

import numpy as np

from fehu_py import spec as specs
from fehu_py._core.arguments import Integer, int_argument
from fehu_py._core.errors import ArgumentTypeError, ElementError, describe
from fehu_py._core.limits import MAX_ITEMS
from fehu_py.spaces import stacking
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.from_spec import from_spec
from fehu_py.spaces.graph import GraphInstance
from fehu_py.spec.composites import require_leaves

T = TypeVar("T")


def batch_space(space: Space[Any], n: Integer = 1) -> Space[Any]:
    """Return the space of batches of `n`. Its `sample` and `contains` are the batched operations.

    Box, MultiBinary and MultiDiscrete gain an axis, Discrete becomes MultiDiscrete, Tuple and
    Dict recurse, and the rest become a Tuple of `n`. The result is not seeded.

    >>> from fehu_py import Box, Dict, Discrete
    >>> batch_space(Dict(move=Discrete(4), aim=Box(0, 1, (2,))), 3)
    Dict([('move', MultiDiscrete([4, 4, 4])), ('aim', Box(0.0, 1.0, (3, 2)))])
    """
    return from_spec(stacking.batched(space_argument("space", space), _count(n)).spec)


def concatenate(space: Space[T], elements: Iterable[T], out: Any = None) -> Any:
    """Stack elements into a batch, or into the arrays of `out`, and return the batch.

    Raises `ElementError` on a wrong shape or a number that the dtype would change, and then
    leaves `out` as it was. Bounds are not checked.

    >>> from fehu_py import Dict, Discrete
    >>> concatenate(Dict(move=Discrete(4)), [{"move": 1}, {"move": 3}])
    {'move': array([1, 3])}
    """
    if type(elements) is not list:
        if not isinstance(elements, Iterable):
            raise ArgumentTypeError(f"elements must be iterable, got {describe(elements)}")
        elements = list(elements)
    return stacking.stack(space_argument("space", space), elements, out)


def iterate(space: Space[T], batch: Any) -> Iterator[T]:
    """Invert `concatenate`. The batch is checked at once, and its rows may be views of it.

    >>> from fehu_py import Dict, Discrete
    >>> list(iterate(Dict(move=Discrete(4)), {"move": [1, 3]}))
    [{'move': 1}, {'move': 3}]
    """
    if not space_argument("space", space)._builtin._length_evidence:
        require_leaves("space", space.spec)
    try:
        return stacking.unstack(space, batch)
    except ElementError as error:
        # Gymnasium's `iterate` takes the batched space, whose member the batch then is.
        if space.contains(batch):
            error.reason += "; iterate takes the single space, not the batched one"
        raise


def create_empty_array(space: Space[Any], n: Integer = 1) -> Any:
    """Return a batch of `n` to pass as `out`: zeros, and empty elements where sizes vary.

    >>> from fehu_py import Discrete, Text, Tuple
    >>> create_empty_array(Tuple(Discrete(4), Text()), 2)
    (array([0, 0]), ('', ''))
    """
    return _blank_batch(space_argument("space", space).spec, _count(n))


def _count(n: Integer) -> int:
    return n if type(n) is int and 0 <= n <= MAX_ITEMS else int_argument("n", n, 0, MAX_ITEMS)


def _blank_batch(spec: specs.Spec, n: int) -> Any:
    match spec:
        case specs.BoxSpec() | specs.MultiBinarySpec() | specs.MultiDiscreteSpec():
            return np.zeros((n, *spec.shape), spec.dtype)
        case specs.DiscreteSpec():
            return np.zeros(n, spec.dtype)
        case specs.TupleSpec():
            return tuple([_blank_batch(child, n) for child in spec.spaces])
        case specs.DictSpec():
            return {key: _blank_batch(child, n) for key, child in spec.spaces.items()}
        case specs.TextSpec():
            return (spec.charset[0] * spec.min_length,) * n
        case specs.SequenceSpec():
            return (_blank_batch(spec.base, 0) if spec.stack else (),) * n
        case specs.OneOfSpec():
            first = from_spec(spec.spaces[0])
            rows = first._unstack_rows(_blank_batch(first.spec, n), n)
            return tuple([(0, row) for row in rows])
        case specs.GraphSpec():
            return (GraphInstance(_blank_batch(spec.node_space, 0)),) * n
        case _:
            assert_never(spec)
