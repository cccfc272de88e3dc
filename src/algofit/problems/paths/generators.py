"""Seven graph distributions from Veličković et al. (2020), with edge lengths from 0.2 to 1."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from algofit.problems.graph.generators import sample_preferential_edges, sample_uniform_edges
from algofit.problems.paths.instance import LengthGraph

_Edges = NDArray[np.int64]

_COMMUNITY_COUNT = 4


def _build_lattice(size: int, width: int) -> _Edges:
    """Return the edges of a grid with `size` vertices and `width` columns, filled row by row."""
    across = np.flatnonzero(np.arange(1, size) % width)
    down = np.arange(size - width)
    return np.column_stack([np.append(across, down), np.append(across + 1, down + width)])


def _sample_tree(size: int, rng: np.random.Generator) -> _Edges:
    """Return a uniformly random tree, by the algorithm of Aldous (1990)."""
    later = np.arange(1, size)
    earlier = np.minimum(later - 1, rng.integers(size, size=size - 1))
    return rng.permutation(size).take(np.column_stack([earlier, later]))


def _sample_communities(
    size: int, within: float, between: float, rng: np.random.Generator
) -> _Edges:
    """Return the edges of a four-block stochastic block model.

    `within` and `between` are the edge probabilities inside a block and across blocks.
    """
    pairs = np.column_stack(np.triu_indices(size, 1))
    u, v = pairs.T * _COMMUNITY_COUNT // size
    return pairs[rng.random(len(pairs)) < np.where(u == v, within, between)]


def _sample_caveman(size: int, rng: np.random.Generator) -> _Edges:
    """Return the edges of four sparsified cliques, plus one inter-clique edge per 40 vertices."""
    count = math.ceil(size / 40)
    u, gap = rng.integers(size, size=count), math.ceil(size / _COMMUNITY_COUNT)
    v = (u + rng.integers(gap, size - gap + 1, count)) % size
    return np.concatenate([_sample_communities(size, 0.3, 0, rng), np.column_stack([u, v])])


KINDS: dict[str, Callable[[int, np.random.Generator], _Edges]] = {
    "ladder": lambda size, _: _build_lattice(size, 2),
    "grid": lambda size, _: _build_lattice(size, math.isqrt(size)),
    "tree": _sample_tree,
    "random": lambda size, rng: sample_uniform_edges(size, round(math.log2(size)), rng),
    "preferential": lambda size, rng: sample_preferential_edges(size, int(rng.integers(4, 6)), rng),
    "community": lambda size, rng: _sample_communities(size, 0.7, 0.01, rng),
    "caveman": _sample_caveman,
}
"""The edge generator of each kind of graph. It takes a vertex count of at least 6."""

DENSE_KINDS = ("community", "caveman")
"""The kinds whose edge count is quadratic in the vertex count."""


def generate_graph(kind: str, size: int, rng: np.random.Generator) -> LengthGraph:
    """Return a random graph of the given `kind`, whose vertex ids are 1 to `size`."""
    edges = KINDS[kind](size, rng)
    return LengthGraph(range(1, size + 1), edges, rng.uniform(0.2, 1, len(edges)))


def generate_dimacs(kind: str, size: int, rng: np.random.Generator) -> str:
    """Return the DIMACS text of a random graph of the given `kind` with `size` vertices."""
    graph = generate_graph(kind, size, rng)
    is_forward = graph.tails < graph.heads
    columns = (graph.tails[is_forward] + 1, graph.heads[is_forward] + 1, graph.lengths[is_forward])
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return "".join(
        [f"p edge {size} {is_forward.sum()}\n", *(f"e {u} {v} {w}\n" for u, v, w in rows)]
    )
