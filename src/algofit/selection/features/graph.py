"""Features of undirected graphs, with any weights on their vertices or edges."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from algofit.core.errors import InputError
from algofit.core.files import read_text
from algofit.problems.graph import Graph, WeightedGraph
from algofit.problems.graph.arcs import is_networkx_graph
from algofit.problems.graph.readers import parse_graph_file
from algofit.selection.features.statistics import (
    Features,
    compute_correlation,
    compute_fraction,
    compute_ratio,
    summarize_values,
)

MAX_WEDGES = 20_000
"""The maximum number of wedges (paths of two edges) to sample for the triangle features."""


@dataclass(frozen=True)
class FeatureGraph:
    """A graph in which ``neighbours[starts[v]:starts[v + 1]]`` are the sorted neighbours of v.

    `edge_weights` is unordered, and lists either every edge once or every edge twice.
    """

    starts: NDArray[np.int64]
    neighbours: NDArray[Any]
    vertex_weights: NDArray[np.float64]
    edge_weights: NDArray[np.float64]

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        """The degree of each vertex."""
        return np.diff(self.starts)

    @property
    def tails(self) -> NDArray[np.int64]:
        """The tail vertex of each entry of ``neighbours``."""
        return np.repeat(np.arange(len(self.degrees)), self.degrees)


def read_instance(data: Any) -> FeatureGraph:
    """Convert `data`, a ``Graph``, a ``WeightedGraph``, a NetworkX graph or a path."""
    if isinstance(data, WeightedGraph):
        vertices = np.ones(len(data.ids))
        return FeatureGraph(data.starts, data.neighbours, vertices, data.units / data.scale)
    weights: list[float] | None = None
    if isinstance(data, Graph):
        graph = data
    elif is_networkx_graph(data):
        graph = Graph.from_networkx(data)
        weights = [weight for _, _, weight in data.edges(data="weight", default=1)]
    else:
        edge_list = parse_graph_file(Path(data), read_text(Path(data)))
        graph, weights = edge_list.graph, edge_list.parse_weights(Path(data))
    try:
        edges = np.ones(len(graph.neighbours)) if weights is None else np.array(weights, float)
    except TypeError, ValueError:
        raise InputError("edge weights must be numbers") from None
    return FeatureGraph(
        graph.starts, graph.neighbours, graph.weights.units / graph.weights.scale, edges
    )


def compute_size_features(graph: FeatureGraph) -> Features:
    """Return the vertex and edge counts, and their ratios."""
    vertices, arcs = len(graph.degrees), len(graph.neighbours)
    return {
        "vertices": vertices,
        "edges": arcs // 2,
        "edges_per_vertex": compute_ratio(arcs // 2, vertices),
        "density": compute_ratio(arcs, vertices * (vertices - 1)),
    }


def compute_degrees_features(graph: FeatureGraph) -> Features:
    """Return statistics of the degrees and the weights, and their correlations."""
    counts = graph.degrees
    return {
        **summarize_values("degree", counts),
        **summarize_values("vertex_weight", graph.vertex_weights),
        **summarize_values("edge_weight", graph.edge_weights),
        "isolated_share": compute_fraction(counts == 0),
        "leaf_share": compute_fraction(counts == 1),
        "negative_edge_share": compute_fraction(graph.edge_weights < 0),
        "assortativity": compute_correlation(counts[graph.tails], counts[graph.neighbours]),
        "weight_degree_correlation": compute_correlation(graph.vertex_weights, counts),
    }


def compute_triangles_features(graph: FeatureGraph) -> Features:
    """Return the transitivity (the fraction of closed wedges) and the triangles per vertex."""
    counts = graph.degrees
    wedges = counts * (counts - 1)  # ordered pairs of neighbours, numbered vertex by vertex
    ends, total = np.cumsum(wedges), int(wedges.sum())
    rng = np.random.default_rng(0)
    is_exact = total <= MAX_WEDGES
    chosen = np.arange(total) if is_exact else np.sort(rng.integers(total, size=MAX_WEDGES))
    centre = np.searchsorted(ends, chosen, side="right")
    first, second = np.divmod(ends[centre] - 1 - chosen, counts[centre] - 1)
    second += second >= first
    u, v = graph.neighbours[graph.starts[centre] + [first, second]].astype(np.int64)
    arcs, closing_arcs = graph.tails * len(counts) + graph.neighbours, u * len(counts) + v
    transitivity = compute_fraction(
        arcs.take(np.searchsorted(arcs, closing_arcs), mode="clip") == closing_arcs
    )
    return {
        "transitivity": transitivity,
        "triangles_per_vertex": compute_ratio(
            transitivity * total / 6 if total else 0, len(counts)
        ),
    }


def compute_distances_features(graph: FeatureGraph) -> Features:
    """Return component statistics, and hop distances from a peripheral vertex of the largest."""
    count = len(graph.degrees)
    ones = np.ones(len(graph.neighbours))
    matrix = csr_array((ones, graph.neighbours, graph.starts), shape=(count, count))
    components, labels = csgraph.connected_components(matrix, directed=False)
    largest = np.flatnonzero(labels == np.bincount(labels, minlength=1).argmax())
    hop_counts = np.empty(0)
    if count:
        peripheral = csgraph.breadth_first_order(matrix, largest[0], return_predecessors=False)[-1]
        hop_counts = csgraph.dijkstra(matrix, indices=peripheral)[largest[largest != peripheral]]
    distance_features = summarize_values("distance", hop_counts)
    del distance_features["distance_min"]
    return {
        "components": components,
        "largest_component_share": compute_ratio(len(largest), count),
        **distance_features,
    }
