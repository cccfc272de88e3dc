"""Validation of predecessors against SciPy's graph algorithms. Any way of breaking ties passes.

A validator takes a graph, the index of the source, and the predecessor index of each vertex. It
returns the mask of the vertices whose predecessor is correct.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.problems.paths.instance import NO_PREDECESSOR, LengthGraph

type PredecessorValidator = Callable[[LengthGraph, int, NDArray[np.int64]], NDArray[np.bool_]]

RELATIVE_TOLERANCE = 1e-9
"""Lengths and distances whose relative difference is at most this are treated as equal."""


def on_shortest_paths(
    graph: LengthGraph, source: int, predecessor: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark each vertex whose `predecessor` precedes it on a shortest path from `source`."""
    return _check_path_predecessors(graph, graph.lengths, source, predecessor)


def check_bfs_predecessors(
    graph: LengthGraph, source: int, predecessor: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark each vertex whose `predecessor` precedes it on a minimum-hop path from `source`."""
    return _check_path_predecessors(graph, np.ones(len(graph.heads)), source, predecessor)


def check_mst_predecessors(
    graph: LengthGraph, source: int, predecessor: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark each vertex whose `predecessor` is its parent in a minimum spanning tree.

    The tree spans the component of `source`. Ties are broken in favour of the proposed edges, so
    every minimum spanning tree is fully correct.
    """
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    proposed = graph.mark_predecessor_arcs(predecessor)
    order = np.lexsort(
        [~proposed, graph.lengths - RELATIVE_TOLERANCE * proposed * np.abs(graph.lengths)]
    )
    ranks = np.empty(len(order))
    ranks[order] = np.arange(1, len(order) + 1)  # SciPy uses the smaller of an edge's two ranks
    tree = minimum_spanning_tree(_build_sparse_matrix(graph, ranks))
    parent = breadth_first_order(tree, source, directed=False)[1].clip(min=NO_PREDECESSOR)
    parent[source] = source
    return np.asarray(parent == predecessor)


def mark_cycle_vertices(graph: LengthGraph, predecessor: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the vertices that lie on a cycle of `predecessor` with at least two vertices."""
    from scipy.sparse.csgraph import connected_components

    arcs = _build_sparse_matrix(graph, graph.mark_predecessor_arcs(predecessor))
    arcs.eliminate_zeros()
    component = connected_components(arcs, connection="strong")[1]
    return np.asarray(np.bincount(component)[component] > 1)


def _check_path_predecessors(
    graph: LengthGraph, lengths: NDArray[np.float64], source: int, predecessor: NDArray[np.int64]
) -> NDArray[np.bool_]:
    from scipy.sparse.csgraph import dijkstra

    distance = dijkstra(_build_sparse_matrix(graph, lengths), indices=source)
    arcs = graph.mark_predecessor_arcs(predecessor) & np.isfinite(distance[graph.heads])
    tails, heads = graph.tails[arcs], graph.heads[arcs]
    is_correct: NDArray[np.bool_] = np.isinf(distance) & (predecessor == NO_PREDECESSOR)
    is_correct[heads] = distance[tails] + lengths[arcs] <= distance[heads] * (
        1 + RELATIVE_TOLERANCE
    )
    is_correct &= ~mark_cycle_vertices(graph, predecessor)  # zero-length edges can form cycles
    is_correct[source] = predecessor[source] == source
    return is_correct


def _build_sparse_matrix(graph: LengthGraph, values: NDArray[Any]) -> Any:
    from scipy.sparse import csr_array

    indices = graph.heads.astype(np.int32), graph.starts.astype(np.int32)
    return csr_array((values.astype(float), *indices), shape=(len(graph.ids),) * 2)
