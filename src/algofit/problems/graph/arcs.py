"""Validation, adjacency arrays, digests and NetworkX conversion, shared by the graph classes.

An edge is stored as one arc in each direction. In a graph of n vertices, the arc from `tail` to
`head` has the key ``tail * n + head``, so sorted keys are in compressed sparse row order.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.errors import InputError
from algofit.core.instances import hash_bytes
from algofit.readers.tokens import Ints

MAX_WEIGHT = 1e100


def is_networkx_graph(data: object) -> bool:
    """Return whether `data` has the interface of a NetworkX graph, without importing NetworkX."""
    return hasattr(data, "nodes") and hasattr(data, "edges")


def unpack_networkx_graph(graph: Any) -> tuple[list[Hashable], list[tuple[int, int]], list[Any]]:
    """Return the vertex ids of `graph`, its edges as indices into them, and the edge weights."""
    indices = {node: index for index, node in enumerate(graph)}
    edges, weights = [], []
    for tail, head, weight in graph.edges(data="weight", default=1):
        edges.append((indices[tail], indices[head]))
        weights.append(weight)
    return list(indices), edges, weights


def convert_edges(edges: ArrayLike) -> Ints:
    """Return `edges` as an array of shape (m, 2)."""
    return np.asarray(edges, np.int64).reshape(-1, 2)


def has_valid_endpoints(edges: Ints, vertex_count: int) -> bool:
    """Return whether every endpoint in `edges` is an index below `vertex_count`."""
    return bool(((edges >= 0) & (edges < vertex_count)).all())


def validate_edge_values(
    edges: Ints, values: ArrayLike | None, vertex_count: int, name: str, value_name: str
) -> NDArray[np.float64]:
    """Return one finite number for each of the `edges`: its entry in `values`, by default 1.

    An :class:`InputError` starts with the graph's `name`, and calls a value `value_name`.
    """
    try:
        numbers = np.ones(len(edges)) if values is None else np.asarray(values, float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name}: {value_name}s must be numbers") from None
    if not vertex_count:
        raise InputError(f"{name}: has no vertices", "add some")
    if numbers.shape != (len(edges),) or not has_valid_endpoints(edges, vertex_count):
        raise InputError(
            f"{name}: needs edge endpoints among its {vertex_count} vertices, "
            f"and a {value_name.removeprefix('edge ')} for each"
        )
    if not (np.abs(numbers) <= MAX_WEIGHT).all():
        raise InputError(
            f"{name}: {value_name}s must be finite, and at most {MAX_WEIGHT:g} in magnitude"
        )
    return numbers


def encode_arcs(u: Ints, v: Ints, vertex_count: int) -> Ints:
    """Return the keys of the arcs from `u` to `v`, followed by those of the reverse arcs."""
    return np.concatenate([u * vertex_count + v, v * vertex_count + u])


def build_adjacency(sorted_keys: Ints, vertex_count: int) -> tuple[Ints, Ints]:
    """Return `starts` and `heads`: v's arcs lead to ``heads[starts[v]:starts[v + 1]]``."""
    starts = np.searchsorted(sorted_keys, np.arange(vertex_count + 1) * vertex_count)
    return starts, sorted_keys % max(vertex_count, 1)


def compute_graph_digest(starts: Ints, heads: NDArray[Any], values: NDArray[np.float64]) -> str:
    """Return a hash that ignores the order of the edges and the names of the vertices."""
    return hash_bytes(starts.tobytes(), heads.tobytes(), values.tobytes())


def require_symmetric(
    name: str,
    ids: Sequence[Hashable],
    arcs: ArrayLike,
    weights: ArrayLike | None,
    is_declared_directed: bool = True,
) -> None:
    """Raise :class:`InputError` unless each of the `arcs` has a reverse arc of the same weight.

    Duplicate arcs use their minimum weight. Unless `is_declared_directed`, a list in which no
    pair occurs in both directions is a list of undirected edges, and passes too.
    """
    tails, heads = convert_edges(arcs).T
    values = np.ones(len(tails)) if weights is None else np.asarray(weights, float)
    is_not_loop = tails != heads
    keys, values = (tails * len(ids) + heads)[is_not_loop], values[is_not_loop]
    order = np.lexsort((values, keys))
    first_indices = order[np.diff(keys[order], prepend=-1) > 0]
    keys, values = keys[first_indices], values[first_indices]
    tails, heads = np.divmod(keys, max(len(ids), 1))
    reverse_keys = heads * len(ids) + tails
    reverses = np.searchsorted(keys, reverse_keys).clip(max=max(len(keys) - 1, 0))
    has_reverse = keys[reverses] == reverse_keys
    if not is_declared_directed and not has_reverse.any():
        return
    for index in np.flatnonzero(~has_reverse | (values[reverses] != values))[:1]:
        cause = "a reverse of a different weight" if has_reverse[index] else "no reverse"
        raise InputError(
            f"{name} is a directed graph: the arc from {ids[tails[index]]} to {ids[heads[index]]} "
            f"has {cause}, but this problem is undirected; give an undirected graph that "
            "lists each edge once, as NetworkX's to_undirected() does"
        )
