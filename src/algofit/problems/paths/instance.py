"""An undirected graph with a length on each edge."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.errors import InputError
from algofit.problems.graph.arcs import (
    build_adjacency,
    compute_graph_digest,
    convert_edges,
    encode_arcs,
    unpack_networkx_graph,
    validate_edge_values,
)

MAX_VERTICES, MAX_EDGES = 100_000, 2_000_000

NO_PREDECESSOR = -1
"""The predecessor of an unreached vertex."""


class LengthGraph:
    """An undirected graph with edge lengths. Loops and all but the shortest duplicate are dropped.

    Parameters
    ----------
    ids
        The vertex identifiers used in solutions.
    edges
        Shape (m, 2): indices into `ids`.
    lengths
        The length of each edge; by default 1.
    name
        The prefix of error messages.

    Attributes
    ----------
    tails, heads, lengths
        One arc for each direction of each edge, sorted by tail and then by head.
    starts
        The outgoing arcs of vertex v are the entries ``starts[v]:starts[v + 1]``.
    """

    def __init__(
        self,
        ids: Sequence[Hashable],
        edges: ArrayLike,
        lengths: ArrayLike | None = None,
        name: str = "graph",
    ) -> None:
        count, endpoints = len(ids), convert_edges(edges)
        values = validate_edge_values(endpoints, lengths, count, name, "length")
        is_not_loop = endpoints[:, 0] != endpoints[:, 1]
        (u, v), values = endpoints[is_not_loop].T, np.tile(values[is_not_loop], 2)
        arcs = encode_arcs(u, v, count)
        order = np.argsort(arcs)
        first_indices = np.flatnonzero(np.diff(arcs[order], prepend=-1))
        if count > MAX_VERTICES or len(first_indices) > 2 * MAX_EDGES:
            limit = f"{MAX_VERTICES:,} vertices and {MAX_EDGES:,} edges"
            raise InputError(f"{name}: is too large; give a graph of at most {limit}")
        keys = arcs[order[first_indices]]
        starts, heads = build_adjacency(keys, count)
        # The order of these assignments is part of the pickle, which stored fits hash.
        self.ids, self.tails, self.heads = ids, keys // count, heads
        self.lengths, self.starts = np.minimum.reduceat(values[order], first_indices), starts

    @classmethod
    def from_networkx(cls, graph: Any, name: str = "graph") -> LengthGraph:
        """Convert the NetworkX `graph`, using the edge attribute ``weight`` as the length."""
        if graph.is_directed():
            raise InputError(f"{name} is directed; pass its to_undirected()")
        return cls(*unpack_networkx_graph(graph), name)

    @cached_property
    def digest(self) -> str:
        """A hash that ignores the order of the edges and the names of the vertices."""
        return compute_graph_digest(self.starts, self.heads, self.lengths)

    def find_index(self, vertex: Hashable | None) -> int:
        """Return the index of `vertex`, which is an id or its string form, or 0 if it is None."""
        if vertex is None:
            return 0
        if vertex in self.ids:
            return self.ids.index(vertex)
        texts = [str(name) for name in self.ids]
        if str(vertex) not in texts:
            hint = f"give `source` one of its ids, such as {texts[0]} or {texts[-1]}"
            raise InputError(f"has no vertex {vertex}", hint)
        return texts.index(str(vertex))

    def mark_predecessor_arcs(self, predecessor: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return the mask of the arcs from ``predecessor[v]`` to v."""
        return np.asarray(predecessor[self.heads] == self.tails)
