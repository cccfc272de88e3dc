"""A graph with signed edge weights, for problems that partition the vertices into two sides."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.errors import InputError
from algofit.problems.graph.arcs import (
    build_adjacency,
    compute_graph_digest,
    convert_edges,
    encode_arcs,
    require_symmetric,
    unpack_networkx_graph,
    validate_edge_values,
)
from algofit.readers.numbers import Decimals

Goal = Literal["cut", "agreement", "quadratic"]
"""The objective: the cut weight, the agreement, or x'Ax.

The agreement is the positive weight within the sides plus the absolute negative weight across.
"""

type Adjacency = tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.float64]]

# The change of each objective when an edge of weight 1 is cut.
_CUT_COEFFICIENTS = {"cut": 1, "agreement": -1, "quadratic": -4}


class WeightedGraph:
    """A graph whose objective `goal` is reduced to a constant plus the weight of a cut.

    Parameters
    ----------
    ids
        The vertex identifiers used in solutions.
    edges
        Shape (m, 2): indices into `ids`. Duplicates of a pair, in either direction, are one edge.
        A loop is a diagonal entry of A, which affects only the goal ``quadratic``.
    weights
        The weight of each edge; by default 1. Weights are rounded to 15 significant digits of
        the sum of their absolute values.
    goal
        The objective: ``cut``, ``agreement`` or ``quadratic``.
    name
        The prefix of error messages.

    Attributes
    ----------
    starts, neighbours, units
        The arcs of vertex v are the entries ``starts[v]:starts[v + 1]`` of `neighbours` and
        `units`. `units` is the gain from cutting the edge, as an integer multiple of
        ``1 / scale``, so that sums are exact.
    constant
        The objective value of the empty cut, in the same units.
    """

    def __init__(
        self,
        ids: Sequence[Hashable],
        edges: ArrayLike,
        weights: ArrayLike | None = None,
        goal: Goal = "cut",
        name: str = "graph",
    ) -> None:
        self.ids, self.goal = ids, goal
        u, v, weights = _deduplicate_edges(ids, edges, weights, name)
        is_counted = (weights != 0) & ((u != v) | (goal == "quadratic"))
        u, v, weights = u[is_counted], v[is_counted], weights[is_counted]
        magnitudes = Decimals.from_values(np.abs(weights))
        signed, self.scale = np.copysign(magnitudes.units, weights), magnitudes.scale
        is_arc = (u != v) & (signed != 0)
        self.constant = {
            "cut": 0.0,
            "agreement": float(signed[signed > 0].sum()),
            "quadratic": float(signed.sum() + signed[is_arc].sum()),
        }[goal]
        keys = encode_arcs(u[is_arc], v[is_arc], len(ids))
        order = np.argsort(keys)
        self.starts, heads = build_adjacency(keys[order], len(ids))
        self.neighbours = heads.astype(np.uint32)
        self.units = np.tile(_CUT_COEFFICIENTS[goal] * signed[is_arc], 2)[order]

    @classmethod
    def from_networkx(cls, graph: Any, goal: Goal = "cut", name: str = "graph") -> WeightedGraph:
        """Convert the NetworkX `graph`, summing the attribute ``weight`` over parallel edges."""
        ids, edges, weights = unpack_networkx_graph(graph)
        totals: dict[tuple[int, int], Any] = {}
        for edge, weight in zip(edges, weights, strict=True):
            totals[edge] = totals[edge] + weight if edge in totals else weight
        edges, weights = list(totals), list(totals.values())
        copy = cls(ids, edges, weights, goal, name)
        if graph.is_directed():
            require_symmetric(name, ids, edges, weights)
        return copy

    @property
    def adjacency(self) -> Adjacency:
        """The tuple ``(starts, neighbours, units)`` that kernels take."""
        return self.starts, self.neighbours, self.units

    @property
    def tails(self) -> NDArray[np.int64]:
        """The tail vertex of each arc in `neighbours`."""
        return np.repeat(np.arange(len(self.ids)), np.diff(self.starts))

    @cached_property
    def digest(self) -> str:
        """A hash that ignores the order of the edges and the names of the vertices."""
        numbers = np.append(self.units, self.constant) / self.scale
        return compute_graph_digest(self.starts, self.neighbours, numbers)

    def cut(self, sides: NDArray[Any]) -> float:
        """Return the cut weight in units. `sides` assigns one of two values to each vertex."""
        return float(self.units[sides[self.tails] != sides[self.neighbours]].sum() / 2)

    def value(self, cut: Any) -> Any:
        """Return the objective value that corresponds to the weight `cut`, given in units."""
        return (self.constant + cut) / self.scale


def _deduplicate_edges(
    ids: Sequence[Hashable], edges: ArrayLike, weights: ArrayLike | None, name: str
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return the smaller endpoint, the larger endpoint and the weight of each distinct edge."""
    count = len(ids)
    endpoints = np.sort(convert_edges(edges))
    values = validate_edge_values(endpoints, weights, count, name, "edge weight")
    _, first, edge = np.unique(endpoints @ [count, 1], return_index=True, return_inverse=True)
    for conflict in np.flatnonzero(values != values[first][edge])[:1]:
        u, v = (ids[end] for end in endpoints[conflict])
        weights_text = f"{values[first[edge[conflict]]]:.15g} and {values[conflict]:.15g}"
        raise InputError(
            f"{name}: the edge of {u} and {v} has the weights {weights_text}; list it once"
        )
    return endpoints[first, 0], endpoints[first, 1], values[first]
