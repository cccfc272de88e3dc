"""Random graph generators."""

import numpy as np
from numpy.typing import NDArray


def sample_preferential_edges(
    vertex_count: int, degree: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the (m, 2) edges of a Barabási-Albert graph with `degree` edges per new vertex."""
    edges: list[tuple[int, int]] = []
    endpoints: list[int] = []  # each vertex occurs once per incident edge
    targets = set(range(degree))
    for vertex in range(degree, vertex_count):
        for target in sorted(targets):
            edges.append((target, vertex))
            endpoints += (target, vertex)
        targets = set()
        while len(targets) < degree:
            targets.add(endpoints[rng.integers(len(endpoints))])
    return np.array(edges, np.int64).reshape(-1, 2)


def sample_uniform_edges(
    vertex_count: int, degree: float, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the (m, 2) edges of an Erdős-Rényi graph with mean degree `degree`."""
    pair_count = vertex_count * (vertex_count - 1) // 2
    ranks = rng.choice(pair_count, min(pair_count, int(vertex_count * degree // 2)), replace=False)
    high = ((1 + np.sqrt(1 + 8 * ranks)) // 2).astype(np.int64)
    return np.column_stack([ranks - high * (high - 1) // 2, high])


def generate_random_graph(size: int, rng: np.random.Generator) -> str:
    """Return an Erdős-Rényi graph of mean degree 8 with random weights, as a DIMACS file."""
    return _format_dimacs(size, sample_uniform_edges(size, 8, rng), _sample_weights(size, rng))


def generate_preferential_graph(size: int, rng: np.random.Generator) -> str:
    """Return a Barabási-Albert graph with random weights, as a DIMACS file."""
    return _format_dimacs(size, sample_preferential_edges(size, 4, rng), _sample_weights(size, rng))


def generate_sparse_graph(size: int, rng: np.random.Generator) -> str:
    """Return an unweighted Barabási-Albert graph with two edges per vertex, as a DIMACS file."""
    return _format_dimacs(size, sample_preferential_edges(size, 2, rng), [])


def generate_dense_graph(size: int, rng: np.random.Generator) -> str:
    """Return an Erdős-Rényi graph of density 0.15 with no weights, as a DIMACS file."""
    return _format_dimacs(size, sample_uniform_edges(size, 0.15 * (size - 1), rng), [])


def _sample_weights(vertex_count: int, rng: np.random.Generator) -> list[int]:
    return list(rng.integers(1, 1_000_001, vertex_count).tolist())


def _format_dimacs(vertex_count: int, edges: NDArray[np.int64], weights: list[int]) -> str:
    lines = [
        f"p edge {vertex_count} {len(edges)}",
        *(f"n {vertex} {weight}" for vertex, weight in enumerate(weights, 1)),
        *(f"e {u} {v}" for u, v in (edges + 1).tolist()),
    ]
    return "\n".join(lines) + "\n"
