"""Problems whose solutions are sets of vertices: independent set and vertex cover."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.formatting import format_truncated_list, format_vertex_ids
from algofit.core.instances import Instance
from algofit.core.problem import Generator
from algofit.problems.graph.arcs import is_networkx_graph
from algofit.problems.graph.generators import (
    generate_dense_graph,
    generate_preferential_graph,
    generate_random_graph,
    generate_sparse_graph,
)
from algofit.problems.graph.instance import Graph
from algofit.problems.graph.readers import SUFFIXES, read_graph

_SIZES = range(5, 1_000_001)


class VertexProblem:
    """Base class that recognises and reads graphs with vertex weights."""

    formats = "DIMACS, METIS, Matrix Market or edge-list files"

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in SUFFIXES

    def read(self, path: Path) -> list[Instance]:
        return [self.adopt(read_graph(path), str(path))]

    def adopt(self, data: Any, name: str) -> Instance:
        if is_networkx_graph(data):
            data = Graph.from_networkx(data)
        if not isinstance(data, Graph):
            kind = type(data).__name__
            raise InputError(
                f"{name} is a {kind}; pass a path, a NetworkX graph or an algofit.Graph"
            )
        return Instance(name, data, data.digest)

    def build_vertex_mask(self, data: Graph, solution: list[Hashable]) -> NDArray[np.bool_]:
        """Return the mask of the vertices in `solution`; raise ValueError for an invalid id."""
        names = set(solution)
        is_selected = np.array([name in names for name in data.ids], bool)
        if is_selected.sum() < len(solution):
            raise ValueError("the vertices repeat or are not in the graph")
        return is_selected


class IndependentSetProblem(VertexProblem):
    """Find a set of pairwise non-adjacent vertices with maximum total weight."""

    generators: ClassVar[Mapping[str, Generator]] = {
        "random-graph": Generator(generate_random_graph, ".dimacs", 200, "vertices", _SIZES),
        "preferential-graph": Generator(
            generate_preferential_graph, ".dimacs", 200, "vertices", _SIZES
        ),
    }

    def check(self, data: Graph, solution: list[Hashable]) -> float:
        is_selected = self.build_vertex_mask(data, solution)
        if is_selected[data.neighbours[np.repeat(is_selected, np.diff(data.starts))]].any():
            raise ValueError("the vertices share an edge")
        return float(data.weights.units[is_selected].sum() / data.weights.scale)


class Cover(list[Hashable]):
    """The ids of the vertices in a cover."""

    @classmethod
    def from_mask(cls, graph: Graph, is_selected: NDArray[np.bool_]) -> Cover:
        """Return the cover that contains the vertices of `graph` marked in `is_selected`."""
        return cls(graph.ids[vertex] for vertex in np.flatnonzero(is_selected).tolist())

    def lines(self) -> list[str]:
        return [f"  a cover of {len(self):,}: {format_truncated_list(self)}"]


class CoverProblem(VertexProblem):
    """Find a set of vertices with minimum total weight that contains an endpoint of every edge."""

    solution_suffix: ClassVar = ".cover"
    generators: ClassVar[Mapping[str, Generator]] = {
        "sparse-graph": Generator(
            generate_sparse_graph, ".dimacs", 100, "vertices", range(5, 1_000_001)
        ),
        "dense-graph": Generator(generate_dense_graph, ".dimacs", 100, "vertices", range(5, 5_001)),
    }

    def check(self, data: Graph, solution: list[Hashable]) -> float:
        is_selected = self.build_vertex_mask(data, solution)
        if not is_selected[data.neighbours[np.repeat(~is_selected, np.diff(data.starts))]].all():
            raise ValueError("an edge is not covered")
        return float(data.weights.units[is_selected].sum() / data.weights.scale)

    solution_text = staticmethod(format_vertex_ids)
