"""Elements as Gymnasium's spaces sample them, and back.

A conversion is chosen once for a space. It is made of partials, so environments still pickle.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any, TypeAlias, assert_never

from fehu_py import spec as specs
from fehu_py._core.errors import ElementError, located
from fehu_py._core.extras import needs_extra
from fehu_py._core.numbers import CAST, Array, DType, to_array
from fehu_py.spaces.base import Space

with needs_extra("gymnasium"):
    from gymnasium.spaces import GraphInstance

Conversion: TypeAlias = Callable[[Any], Any]


def unchanged(x: Any) -> Any:
    """Convert an element that both libraries spell alike."""
    return x


def importer(space: Space[Any]) -> Conversion:
    """Return the conversion from Gymnasium's elements to what the guard of `space` takes."""
    # The guard itself reads NumPy integers, and Gymnasium's GraphInstance as a tuple.
    return unchanged if space._is_builtin else partial(_import, space)


def _import(space: Space[Any], x: object) -> Any:
    return space._from_builtin(space._builtin._admit(x, CAST))


def exporter(space: Space[Any], target: specs.Spec | None = None) -> Conversion:
    """Return the conversion from members of `space` to those of its Gymnasium space.

    `target` describes that Gymnasium space, if `space` only stands in for it.
    """
    export = _element_exporter(space.spec if target is None else target)
    return export if space._is_builtin else partial(_export, space, export)


def _export(space: Space[Any], export: Conversion, x: object) -> Any:
    # A user's `_to_base` may give a list where the base holds an array.
    return export(space._builtin._admit(space._to_builtin(x), CAST))


def _element_exporter(spec: specs.Spec) -> Conversion:
    match spec:
        case specs.DiscreteSpec():
            return spec.dtype.type
        case specs.BoxSpec() | specs.MultiBinarySpec() | specs.MultiDiscreteSpec():
            return partial(_export_array, spec.dtype)
        case specs.TextSpec():
            return unchanged
        case specs.TupleSpec() | specs.DictSpec():
            return _product_exporter(spec, _element_exporter)
        case specs.SequenceSpec():
            return batch_exporter(spec.base) if spec.stack else _rows_exporter(spec.base)
        case specs.OneOfSpec(branches):
            return partial(_export_branch, [_element_exporter(branch) for branch in branches])
        case specs.GraphSpec(nodes, edges):
            export_edges = unchanged if edges is None else batch_exporter(edges)
            return partial(_export_graph, batch_exporter(nodes), export_edges)
        case _:
            assert_never(spec)


def batch_exporter(spec: specs.Spec) -> Conversion:
    """Return the conversion from a batch of this single spec to Gymnasium's batch."""
    match spec:
        case (
            specs.DiscreteSpec()
            | specs.BoxSpec()
            | specs.MultiBinarySpec()
            | specs.MultiDiscreteSpec()
        ):
            return partial(_export_array, spec.dtype)
        case specs.TupleSpec() | specs.DictSpec():
            return _product_exporter(spec, batch_exporter)
        case specs.TextSpec() | specs.SequenceSpec() | specs.OneOfSpec() | specs.GraphSpec():
            return _rows_exporter(spec)
        case _:
            assert_never(spec)


def _product_exporter(
    spec: specs.TupleSpec | specs.DictSpec, choose: Callable[[specs.Spec], Conversion]
) -> Conversion:
    if isinstance(spec, specs.TupleSpec):
        return partial(_export_tuple, [choose(child) for child in spec.spaces])
    return partial(_export_dict, {key: choose(child) for key, child in spec.spaces.items()})


def _rows_exporter(spec: specs.Spec) -> Conversion:
    return partial(_export_rows, _element_exporter(spec))


def _export_array(dtype: DType, x: Array) -> Array:
    return x if x.dtype is dtype else to_array(x, dtype, x.shape, CAST)


def _export_tuple(exports: Sequence[Conversion], x: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(located(range(len(exports)), map(call, exports, x)))


def _export_dict(exports: dict[str, Conversion], x: dict[str, Any]) -> dict[str, Any]:
    exported = {}
    try:
        for key, export in exports.items():
            exported[key] = export(x[key])
    except ElementError as error:
        raise error.under(key) from None
    return exported


def _export_rows(export: Conversion, rows: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(export, rows))


def _export_branch(exports: Sequence[Conversion], x: tuple[int, Any]) -> tuple[int, Any]:
    index, item = x
    return index, exports[index](item)


def _export_graph(export_nodes: Conversion, export_edges: Conversion, x: Any) -> GraphInstance:
    nodes, edges, links = x
    return GraphInstance(export_nodes(nodes), None if edges is None else export_edges(edges), links)
