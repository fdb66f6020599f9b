"""Elements as untagged numbers, strings, lists and dicts, for logs and HTTP."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, TypeVar, assert_never

import numpy as np

from fehu_py import spec as specs
from fehu_py._core.errors import ElementError, FehuError, describe, located, under
from fehu_py._core.numbers import MEMBER, innermost_items
from fehu_py._core.result import Err, Ok, Result
from fehu_py.spaces.base import Space, space_argument
from fehu_py.spaces.graph import GraphInstance
from fehu_py.spec import Spec
from fehu_py.wire.documents.number_forms import INFINITIES, write_lists

T = TypeVar("T")


def to_plain(space: Space[T], x: T) -> Any:
    """Return a member as data that `json.dumps` takes. Raises `ElementError` on anything else.

    >>> from fehu_py import Box, Dict, Discrete
    >>> space = Dict(gear=Discrete(3), range=Box(0, np.inf, (2,)))
    >>> to_plain(space, {"gear": np.int64(2), "range": [0.5, np.inf]})
    {'gear': 2, 'range': [0.5, 'inf']}
    """
    member = space_argument("space", space).check(x).unwrap()
    if not space._is_builtin:
        member = space._builtin._admit(space._to_builtin(member), MEMBER)
    return _plain(member)


def _plain(x: object) -> Any:
    if isinstance(x, np.ndarray):
        return write_lists(x)
    if isinstance(x, GraphInstance):
        x = x._asdict()
    if isinstance(x, dict):
        return {key: _plain(item) for key, item in x.items()}
    return list(map(_plain, x)) if isinstance(x, tuple) else x


def from_plain(space: Space[T], data: object) -> Result[T]:
    """Invert `to_plain`: return the member that `data` spells, or why it spells none.

    >>> from fehu_py import Box
    >>> from_plain(Box(0, np.inf, (2,)), [0.5, "inf"])
    Ok(value=array([0.5, inf], dtype=float32))
    """
    builtin = space_argument("space", space)._builtin
    try:
        return Ok(space._from_builtin(builtin.check(_restored(space.spec, data, False)).unwrap()))
    except FehuError as error:
        return Err.of(error)


def _restored(spec: Spec, data: Any, is_batch: bool) -> object:
    """Put back infinities and graphs. What does not fit is left for `check` to explain."""
    is_list = isinstance(data, list | tuple)
    if is_batch and not isinstance(spec, specs.TupleSpec | specs.DictSpec):
        return _restored_rows(spec, data)
    match spec:
        case specs.BoxSpec():
            return _with_infinities(data, spec.shape) if spec.dtype.kind == "f" else data
        case specs.TupleSpec(children):
            if not is_list or len(data) != len(children):
                return data
            return located(range(len(data)), map(_restored, children, data, repeat(is_batch)))
        case specs.DictSpec(fields):
            if not isinstance(data, dict) or data.keys() != fields.keys():
                return data
            parts = (_restored(child, data[key], is_batch) for key, child in fields.items())
            return dict(zip(fields, located(list(fields), parts), strict=True))
        case specs.SequenceSpec(base):
            return _restored(base, data, True) if spec.stack else _restored_rows(base, data)
        case specs.OneOfSpec(branches):
            index, item = data if is_list and len(data) == 2 else (None, None)
            if not isinstance(index, int) or not 0 <= index < len(branches):
                return data
            with under(1):
                return index, _restored(branches[index], item, False)
        case specs.GraphSpec():
            return _restored_graph(spec, data)
        case specs.DiscreteSpec() | specs.MultiBinarySpec() | specs.MultiDiscreteSpec():
            return data
        case specs.TextSpec():
            return data
        case _:
            assert_never(spec)


def _restored_rows(spec: Spec, data: object) -> object:
    if not isinstance(data, list | tuple):
        return data
    if isinstance(spec, specs.BoxSpec) and spec.dtype.kind == "f":  # All its rows at once.
        return _with_infinities(data, (len(data), *spec.shape))
    return located(range(len(data)), (_restored(spec, row, False) for row in data))


def _restored_graph(spec: specs.GraphSpec, data: object) -> GraphInstance:
    if not isinstance(data, dict) or data.keys() != set(GraphInstance._fields):
        raise ElementError(
            f"expected a dict with the keys 'nodes', 'edges' and 'edge_links', got {describe(data)}"
        )
    parts: Iterator[Any] = (
        data[key] if child is None else _restored(child, data[key], True)
        for key, child in zip(
            GraphInstance._fields, (spec.node_space, spec.edge_space, None), strict=True
        )
    )
    return GraphInstance(*located(GraphInstance._fields, parts))


def _with_infinities(data: object, shape: tuple[int, ...]) -> object:
    if not shape:
        return INFINITIES.get(data, data) if type(data) is str else data
    if not isinstance(data, list | tuple) or len(data) != shape[0]:
        return data
    items = innermost_items(data, shape)
    if items is not None and str not in map(type, items):
        return data
    return [_with_infinities(row, shape[1:]) for row in data]
