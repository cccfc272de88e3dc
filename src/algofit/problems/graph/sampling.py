"""Sampling of small induced subgraphs of large graphs, for training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.networks.layers import list_outgoing_arcs
from algofit.pieces.kernel import kernel

_RESTART_PROBABILITY = 0.02  # probability per step of jumping to a random visited vertex
# After this many steps without a new vertex, per visited vertex, the walk jumps to a random vertex.
_MAX_STALLED_STEPS_PER_VERTEX = 20


def sample_vertices(
    starts: NDArray[np.int64], neighbours: NDArray[Any], size: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return up to `size` distinct vertices that a random walk visits, in ascending order.

    They are connected, unless the walk exhausts one component and continues in another.
    """
    if size >= len(starts) - 1:
        return np.arange(len(starts) - 1)
    return np.sort(_run_random_walk(starts, neighbours, size, rng))


@kernel
def _run_random_walk(
    starts: NDArray[np.int64], neighbours: NDArray[Any], size: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    visited, is_visited = np.empty(size, np.int64), np.zeros(len(starts) - 1, np.bool_)
    vertex, count, stalled_steps = int(rng.random() * len(is_visited)), 0, 0
    while count < size:
        stalled_steps += 1
        if not is_visited[vertex]:
            visited[count], is_visited[vertex], count, stalled_steps = vertex, True, count + 1, 0
        degree = starts[vertex + 1] - starts[vertex]
        if not degree or stalled_steps > _MAX_STALLED_STEPS_PER_VERTEX * count:
            vertex = int(rng.random() * len(is_visited))
        elif rng.random() < _RESTART_PROBABILITY:
            vertex = visited[int(rng.random() * count)]
        else:
            vertex = int(neighbours[starts[vertex] + int(rng.random() * degree)])
    return visited


def find_induced_edges(
    starts: NDArray[np.int64], neighbours: NDArray[Any], vertices: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the edges induced by the sorted `vertices`, and each edge's index in `neighbours`.

    The edges have shape (m, 2) and contain indices into `vertices`.
    """
    entries = list_outgoing_arcs(starts, vertices)
    tails = np.repeat(np.arange(len(vertices)), starts[vertices + 1] - starts[vertices])
    heads = np.searchsorted(vertices, neighbours[entries]).clip(max=len(vertices) - 1)
    is_induced = (vertices[heads] == neighbours[entries]) & (tails < heads)
    return np.column_stack([tails[is_induced], heads[is_induced]]), entries[is_induced]
