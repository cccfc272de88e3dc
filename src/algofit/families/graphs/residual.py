"""Kernels for the residual graph of a partial vertex cover, and the features of its vertices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import inlined, kernel
from algofit.problems.graph import Graph

FEATURES = {
    "degree": "the logarithm of its degree",
    "thinness": "the reciprocal of its degree",
    "weight": "the logarithm of its weight relative to the mean weight of its neighbours",
    "pressure": "the logarithm of its neighbours' total weight / degree, relative to its weight",
    "pendant": "its neighbours' maximum weight / degree, relative to its weight, capped at 2",
    "dominance": "1 / (1 + d), where d is the fewest vertices adjacent to a neighbour but not it",
    "dominated": "1 / (1 + d), where d is the fewest vertices adjacent to it but not a neighbour",
    "triangles": "the logarithm of 1 + the mean number of triangles on its edges",
}
_FEATURE_COUNT = len(FEATURES)
_MAX_FEATURE_DEGREE = 40  # the degree feature is clipped, as larger degrees are rare in training
_MIN_RELATIVE_WEIGHT = 1e-6  # relative to the mean weight

type _Array = NDArray[Any]


class ResidualGraph(NamedTuple):
    """A graph in compressed sparse row form, with a partial cover.

    Attributes
    ----------
    degrees
        The number of uncovered edges at each vertex.
    triangle_counts
        For each entry of `neighbours`, the number of uncovered triangles that contain its edge.
    marks
        Scratch buffer with one entry per vertex.
    """

    starts: _Array
    neighbours: _Array
    weights: _Array
    in_cover: _Array
    degrees: _Array
    triangle_counts: _Array
    marks: _Array


def build_residual_graph(graph: Graph) -> ResidualGraph:
    """Return the state of `graph` with an empty cover, and with weights scaled to mean 1."""
    starts, neighbours, weights = graph.starts, graph.neighbours, graph.weights.units
    count, degrees = len(weights), starts[1:] - starts[:-1]
    weights = (weights * (count / (weights.sum() or 1))).clip(min=_MIN_RELATIVE_WEIGHT)
    triangle_counts, marks = _count_triangles(starts, neighbours, degrees), np.full(count, -1)
    return ResidualGraph(
        starts, neighbours, weights, np.zeros(count, bool), degrees, triangle_counts, marks
    )


@kernel
def _count_triangles(starts: _Array, neighbours: _Array, degrees: _Array) -> _Array:
    """Return the triangle count of each arc. Scanning the endpoint of lower degree is cheaper."""
    triangle_counts, marked_by = np.zeros(len(neighbours), np.int32), np.full(len(degrees), -1)
    for v in range(len(degrees)):
        for entry in range(starts[v], starts[v + 1]):
            marked_by[neighbours[entry]] = v
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry]
            if degrees[u] < degrees[v] or (degrees[u] == degrees[v] and u < v):
                count, reverse_entry = 0, 0
                for other in range(starts[u], starts[u + 1]):
                    count += marked_by[neighbours[other]] == v
                    reverse_entry = other if neighbours[other] == v else reverse_entry
                triangle_counts[entry] = triangle_counts[reverse_entry] = count
    return triangle_counts


@kernel
def add_to_cover(state: ResidualGraph, vertices: _Array) -> float:
    """Add `vertices` to the cover in order, and return the added weight.

    A vertex is skipped if one of its neighbours was added earlier in this call.
    """
    starts, neighbours, weights, in_cover, degrees, triangle_counts, marks = state
    added_weight, initial_degrees = 0.0, degrees[vertices]
    for k, v in enumerate(vertices):
        if degrees[v] != initial_degrees[k]:
            continue
        in_cover[v], degrees[v], added_weight = True, 0, added_weight + weights[v]
        for entry in range(starts[v], starts[v + 1]):
            # Marks are negative, so they differ from the indices that compute_features stores.
            marks[neighbours[entry]] = -2 - v
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry]
            if not in_cover[u]:
                degrees[u] -= 1
                for other in range(starts[u], starts[u + 1] if triangle_counts[entry] else 0):
                    triangle_counts[other] -= marks[neighbours[other]] == -2 - v
    return added_weight


@inlined
def _compute_clipped_log(ratio: float) -> Any:
    return np.log(np.float32(min(max(ratio, 1 / 12), 12)))


@kernel
def compute_features(
    state: ResidualGraph, previous_candidates: _Array
) -> tuple[_Array, _Array, _Array, _Array, _Array]:
    """Return the `previous_candidates` that have uncovered edges, their features and their links.

    The links are the residual adjacency matrix, as row starts, columns and values.
    """
    starts, neighbours, weights, in_cover, degrees, triangle_counts, indices = state
    candidates = previous_candidates[degrees[previous_candidates] > 0]
    rows = np.zeros(len(candidates) + 1, np.int64)
    for index, v in enumerate(candidates):
        indices[v], rows[index + 1] = index, rows[index] + degrees[v]
    features = np.empty((len(candidates), _FEATURE_COUNT), np.float32)
    columns, link_count = np.empty(rows[-1], np.uint32), 0
    for index, v in enumerate(candidates):
        degree, weight = degrees[v], weights[v]
        ratio_sum, pressure, pendant, dominance, dominated, triangles = 0.0, 0.0, 0.0, 0.0, 0.0, 0
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry]
            if not in_cover[u]:
                columns[link_count], link_count = indices[u], link_count + 1
                ratio = weights[u] / weight
                ratio_sum, pressure = ratio_sum + ratio, pressure + ratio / degrees[u]
                pendant = max(pendant, ratio / degrees[u])
                triangles = triangles + triangle_counts[entry]
                dominance = max(dominance, min(ratio, 1) / (degrees[u] - triangle_counts[entry]))
                dominated = max(dominated, min(1 / ratio, 1) / (degree - triangle_counts[entry]))
        features[index, 0] = np.log(np.float32(min(degree, _MAX_FEATURE_DEGREE)))
        features[index, 1] = 1 / degree
        features[index, 2] = _compute_clipped_log(degree / ratio_sum)
        features[index, 3] = _compute_clipped_log(pressure)
        features[index, 4] = min(pendant, 2)
        features[index, 5] = dominance
        features[index, 6] = dominated
        features[index, 7] = _compute_clipped_log(1 + triangles / degree)
    return candidates, features, rows, columns, np.ones(link_count, np.float32)
