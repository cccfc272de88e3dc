"""A simple undirected graph with vertex weights, stored as validated arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import InputError
from algofit.problems.graph.arcs import (
    build_adjacency,
    compute_graph_digest,
    convert_edges,
    encode_arcs,
    has_valid_endpoints,
    unpack_networkx_graph,
)
from algofit.readers.numbers import Decimals, validate_nonnegative_array

MAX_VERTICES = 10_000_000
"""The maximum vertex count of a graph file."""


class Graph:
    """An undirected graph with vertex weights. Loops and duplicate edges are dropped.

    Parameters
    ----------
    ids
        The vertex identifiers used in solutions.
    edges
        Shape (m, 2): indices into `ids`. The direction of an edge is ignored.
    weights
        The non-negative weight of each vertex; by default 1.

    Attributes
    ----------
    starts, neighbours
        The neighbours of vertex v are ``neighbours[starts[v]:starts[v + 1]]``.
    """

    def __init__(
        self, ids: Sequence[Hashable], edges: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        count = len(ids)
        self.ids = ids
        self.weights = Decimals.from_values(
            np.ones(count)
            if weights is None
            else validate_nonnegative_array(weights, "vertex weights")
        )
        endpoints = convert_edges(edges)
        if len(self.weights.units) != count or not has_valid_endpoints(endpoints, count):
            raise InputError(
                f"a graph of {count} vertices needs {count} weights, "
                f"and edge endpoints from 0 to {count - 1}"
            )
        u, v = endpoints[endpoints[:, 0] != endpoints[:, 1]].T
        keys = np.sort(encode_arcs(u, v, count))
        self.starts, self.neighbours = build_adjacency(keys[np.diff(keys, prepend=-1) > 0], count)

    @classmethod
    def from_networkx(cls, graph: Any) -> Graph:
        """Convert the NetworkX `graph`, using the node attribute ``weight``."""
        ids, edges, _ = unpack_networkx_graph(graph)
        weights = [weight for _, weight in graph.nodes(data="weight", default=1)]
        return cls(ids, edges, weights)

    @property
    def digest(self) -> str:
        """A hash that ignores the order of the edges and the names of the vertices."""
        weights = self.weights.units / self.weights.scale
        return compute_graph_digest(self.starts, self.neighbours, weights)
