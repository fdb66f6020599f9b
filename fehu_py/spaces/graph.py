"""`Graph`: a batch of nodes, and a batch of edges between them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fehu_py import value
from fehu_py._core.arguments import DTYPES, MAX_ITEMS, Integer, int_argument
from fehu_py._core.errors import (
    ArgumentError,
    ElementError,
    EmptyMaskError,
    Err,
    FehuError,
    describe,
    under,
)
from fehu_py._core.numbers import MEMBER, Array, Policy, first_index, to_array
from fehu_py._core.rng import random_below, random_remainders
from fehu_py.spaces import stacking
from fehu_py.spaces.base import (
    Draw,
    Kind,
    Space,
    expect_variant,
    mask_argument,
    rng_argument,
    space_argument,
)
from fehu_py.spaces.numeric.clipping import out_of_bounds
from fehu_py.spaces.numeric.sampling import nested_masks
from fehu_py.spaces.product import sized_tuple
from fehu_py.spec import GraphSpec
from fehu_py.spec.composites import leaf_specs
from fehu_py.value import Value

_DEFAULT_NODES = 10  # As in Gymnasium.
# Gymnasium draws up to n * (n - 1) edges, which no machine holds for a million nodes.
_MOST_EDGES_A_NODE = 10


class GraphInstance(NamedTuple):
    """An element of a `Graph`. Row `i` of `edge_links` holds the two nodes of edge `i`.

    `nodes` and `edges` are batches. With no edges, `edges` and `edge_links` are None.
    """

    nodes: Any
    edges: Any = None
    edge_links: NDArray[np.int32] | None = None


class Graph(Kind[GraphInstance, GraphSpec], is_kind=True):
    """Graphs of any size, with nodes from `node_space` and edges from `edge_space`.

    Args:
        node_space: The space of one node.
        edge_space: The space of one edge, or None if there are never edges.

    >>> from fehu_py import Box, Discrete
    >>> graph = Graph(Box(0, 1, (3,)), Discrete(2)).sample(num_nodes=4, num_edges=5)
    >>> graph.nodes.shape, graph.edges.shape, graph.edge_links.shape
    ((4, 3), (5,), (5, 2))
    """

    __slots__ = ("_edges", "_nodes")

    def __init__(self, node_space: Space[Any], edge_space: Space[Any] | None = None) -> None:
        children = [space_argument("node_space", node_space)]
        if edge_space is not None:
            children.append(space_argument("edge_space", edge_space))
        super().__init__(GraphSpec(*[child._spec for child in children]), children)

    def _derive_attributes(self) -> None:
        super()._derive_attributes()
        self._nodes = self._subspaces[0]
        self._edges = self._subspaces[1] if len(self._subspaces) > 1 else None

    @property
    def node_space(self) -> Space[Any]:
        """The space of one node."""
        return self._nodes

    @property
    def edge_space(self) -> Space[Any] | None:
        """The space of one edge, or None if there are never edges."""
        return self._edges

    def _validate(self, x: Any, policy: Policy) -> GraphInstance:
        if type(x) is not GraphInstance and not isinstance(x, (tuple, list)):
            raise ElementError(f"expected a GraphInstance, got {describe(x)}")
        nodes, edges, links = x if type(x) is GraphInstance else sized_tuple(x, 3)
        step = "nodes"
        try:
            node_count = stacking.batch_length(self._nodes, nodes)
            nodes = stacking.validate_batch(self._nodes, nodes, node_count, policy)
            if edges is None and links is None:
                return GraphInstance(nodes, None, None)
            step = "edges"
            if self._edges is None:
                raise ElementError("with no edge_space, edges and edge_links must be None")
            edge_count = stacking.batch_length(self._edges, edges)
            edges = stacking.validate_batch(self._edges, edges, edge_count, policy)
            step = "edge_links"
            links = validate_links(links, node_count, edge_count, policy)
        except ElementError as error:  # It keeps its class, by which the guards know a bound's.
            raise error.under(step) from None
        except FehuError as error:  # A batch that claims too many rows is an `ArgumentError`.
            raise ElementError(error.reason, (step, *error.path)) from None
        return (
            GraphInstance(nodes, edges, links) if edge_count else GraphInstance(nodes, None, None)
        )

    def sample(
        self,
        mask: object = None,
        *,
        probability: object = None,
        rng: Generator | None = None,
        num_nodes: Integer = _DEFAULT_NODES,
        num_edges: Integer | None = None,
    ) -> GraphInstance:
        """Draw a graph. By default the number of edges is uniform below `n * min(n - 1, 10)`.

        A mask is a pair, for the nodes and for the edges. Each is one mask for all of them or,
        if their number is given, the mask of a batch.

        Args:
            mask: What may be drawn.
            probability: Weights in the same form, instead of a mask.
            rng: The generator to draw from. By default it is `np_random`.
            num_nodes: The number of nodes, by default 10.
            num_edges: The number of edges.
        """
        rng = self.np_random if rng is None else rng_argument(rng)
        node_count = int_argument("num_nodes", num_nodes, 0, MAX_ITEMS)
        edge_count = None
        if num_edges is not None:
            edge_count = int_argument("num_edges", num_edges, 0, MAX_ITEMS // 2)
        if edge_count and (self._edges is None or not node_count):
            raise ArgumentError("num_edges must be 0 in a graph with no edge_space or no nodes")
        return self._sampler(*mask_argument(mask, probability), node_count, edge_count)(rng)

    def _sample(self, rng: Generator) -> GraphInstance:
        return self._masked(None, False)(rng)

    def _masked(self, mask: Any, weighted: bool) -> Draw[GraphInstance]:
        return self._sampler(mask, weighted, _DEFAULT_NODES, None)

    def _sampler(
        self, mask: object, weighted: bool, node_count: int, edge_count: int | None
    ) -> Draw[GraphInstance]:
        masks = (None, None) if mask is None else nested_masks(mask, 2, weighted, "nodes, edges")
        draw_nodes = _batch_sampler(self._nodes, "nodes", masks[0], weighted, node_count)
        draw_edges = None
        if self._edges is not None:
            try:
                draw_edges = _batch_sampler(self._edges, "edges", masks[1], weighted, edge_count)
            except EmptyMaskError:
                if edge_count:
                    raise
        elif masks[1] is not None:
            raise ArgumentError("a Graph with no edge_space takes None as the edges' mask")

        def draw(rng: Generator) -> GraphInstance:
            nodes = draw_nodes(rng, node_count)
            count = edge_count
            if count is None and draw_edges is not None and node_count > 1:
                count = random_below(rng, node_count * min(node_count - 1, _MOST_EDGES_A_NODE))
            if not count or draw_edges is None:
                return GraphInstance(nodes, None, None)
            edges = draw_edges(rng, count)
            links = random_remainders(rng, node_count, (count, 2)).astype(np.int32)
            return GraphInstance(nodes, edges, links)

        return draw

    def _pack(self, x: GraphInstance) -> Value:
        nodes = _pack_batch(self._nodes, x.nodes)
        if self._edges is None or x.edge_links is None:
            return _graph_value(nodes)
        return _graph_value(nodes, _pack_batch(self._edges, x.edges), value.IntArray(x.edge_links))

    def _unpack(self, v: Value) -> GraphInstance:
        fields = expect_variant(v, value.Dict).fields
        if fields.keys() != set(GraphInstance._fields):
            raise ElementError("expected exactly the keys 'nodes', 'edges' and 'edge_links'")
        edges = links = None
        with under("nodes"):
            nodes = _unpack_batch(self._nodes, fields["nodes"])
        with under("edges"):
            if self._edges is None:
                expect_variant(fields["edges"], value.Null)
            elif fields["edges"] != value.Null():
                edges = _unpack_batch(self._edges, fields["edges"])
        with under("edge_links"):
            if edges is None:
                expect_variant(fields["edge_links"], value.Null)
            else:
                links = expect_variant(fields["edge_links"], value.IntArray).value.copy()
        return self._validate((nodes, edges, links), MEMBER)

    def _edge_values(self, thorough: bool) -> list[Value]:
        nodes = self._nodes._some_edge_values(thorough)
        graphs = [_graph_value(_batch_of(self._nodes, rows)) for rows in (nodes[:1], nodes, [])]
        if self._edges is not None:
            edges = self._edges._some_edge_values(thorough)
            last = len(nodes) - 1
            links = np.resize(np.array([[0, last], [last, 0], [0, 0]], np.int32), (len(edges), 2))
            batches = _batch_of(self._nodes, nodes), _batch_of(self._edges, edges)
            graphs.append(_graph_value(*batches, value.IntArray(links)))
        return graphs

    def _near_miss_values(self) -> list[Value]:
        node = _batch_of(self._nodes, self._nodes._some_edge_values()[:1])
        misses = [_graph_value(x) for x in stacking.batched(self._nodes, 1)._near_miss_values()]
        if len(list(leaf_specs(self._nodes._spec))) == 1:
            # With no other leaf to disagree with, one row more or fewer is still a graph.
            misses = [miss for miss in misses if isinstance(self.unpack(miss), Err)]
        if self._edges is not None:
            edge = _batch_of(self._edges, self._edges._some_edge_values()[:1])
            loop = value.IntArray([[0, 0]])
            bad_edges = stacking.batched(self._edges, 1)._near_miss_values()
            misses += [_graph_value(node, bad, loop) for bad in bad_edges]
            for links in ([[-1, 0]], [[0, 1]], [[0, 0], [0, 0]]):
                misses.append(_graph_value(node, edge, value.IntArray(links)))
        return [*misses, value.Dict({"nodes": node, "edges": value.Null()}), value.Null()]

    def _type_key(self) -> object:
        # A batch holds the built-in's elements, whatever the subspaces' own types are.
        return super()._type_key() if self._is_partial or self._has_settings else None

    def _element_classes(self) -> set[type]:
        return {GraphInstance}


def _batch_sampler(
    space: Space[Any], step: str, mask: object, weighted: bool, count: int | None
) -> Callable[[Generator, int], Any]:
    """Return what draws the nodes or the edges, under a batch's mask or one for every row."""
    if mask is None:
        return functools.partial(stacking.sample_batch, space)
    with under(step):
        if count is not None and not space._is_partial:
            try:
                draw_batch = stacking.batched(space, count)._masked(mask, weighted)
                return lambda rng, n: draw_batch(rng)
            except EmptyMaskError:
                raise
            except FehuError:
                pass  # So it is meant for one row.
        draw_row = space._masked(mask, weighted)
    return lambda rng, n: stacking.stack(space, [draw_row(rng) for _ in range(n)])


def validate_links(x: object, node_count: int, edge_count: int, policy: Policy) -> Array:
    """Return `edge_count` pairs of node indices as int32, or raise."""
    links = to_array(x, DTYPES["int32"], (edge_count, 2), policy)
    is_checked = edge_count and policy.bounds != "ignore"
    if is_checked and (links.item(links.argmin()) < 0 or links.item(links.argmax()) >= node_count):
        index = first_index((links < 0) | (links >= node_count))
        reason = out_of_bounds(links[index], 0, node_count - 1, is_below=links[index] < 0)
        raise ElementError(f"no such node: {reason}", index)
    return links.copy() if policy.copy else links


def _graph_value(nodes: Value, edges: Value | None = None, links: Value | None = None) -> Value:
    null = value.Null()
    return value.Dict({"nodes": nodes, "edges": edges or null, "edge_links": links or null})


def _pack_batch(space: Space[Any], batch: Any) -> Value:
    return stacking.batched(space, stacking.batch_length(space, batch))._pack(batch)


def _unpack_batch(space: Space[Any], v: Value) -> Any:
    return stacking.batched(space, stacking.batch_length(space, value.to_python(v)))._unpack(v)


def _batch_of(space: Space[Any], rows: list[Value]) -> Value:
    return _pack_batch(space, stacking.stack(space, [space._unpack(row) for row in rows]))
