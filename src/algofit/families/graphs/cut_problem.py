"""Vertex bipartition problems: max-cut, two-cluster correlation clustering and maximising x'Ax."""

import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_numpy, read_text
from algofit.core.formatting import format_truncated_list, format_vertex_ids
from algofit.core.instances import Instance
from algofit.core.problem import Generator
from algofit.families.graphs import cut_matrices
from algofit.problems.graph.arcs import is_networkx_graph, require_symmetric
from algofit.problems.graph.generators import sample_uniform_edges
from algofit.problems.graph.readers import SUFFIXES, parse_graph_file
from algofit.problems.graph.weighted import Goal, WeightedGraph

_SIZES = range(5, cut_matrices.MAX_VERTICES + 1)
_CUT_SUFFIX = re.compile(r"\.(\d+|npy|mc|rud|rudy|gset)")  # Biq Mac numbers its files: g05_60.0
_FULL_MATRIX_BANNER = re.compile(r"\s*%%MatrixMarket.*(array|general|skew)", re.IGNORECASE)


def generate_weighted_graph(size: int, rng: np.random.Generator) -> str:
    """Return the Gset text of an Erdős-Rényi graph with mean degree 8 and weights from 1 to 100."""
    edges = sample_uniform_edges(size, 8, rng)
    return _format_gset(size, edges, rng.integers(1, 101, len(edges)))


def generate_spin_glass(size: int, rng: np.random.Generator) -> str:
    """Return the Gset text of a toroidal grid whose weights are Gaussian with std 1,000."""
    vertices = np.arange(size)
    edges = [np.column_stack([vertices, (vertices + k) % size]) for k in (1, math.isqrt(size))]
    return _format_gset(
        size, np.concatenate(edges), np.rint(rng.normal(0, 1000, 2 * size)).astype(int)
    )


def _format_gset(vertex_count: int, edges: NDArray[np.int64], weights: NDArray[np.int64]) -> str:
    rows = np.column_stack([edges + 1, weights]).tolist()
    return "".join([f"{vertex_count} {len(edges)}\n", *(f"{u} {v} {w}\n" for u, v, w in rows)])


class CutSide(list[Hashable]):
    """A cut, given as the ids of the vertices on the same side as the first vertex."""

    @classmethod
    def from_sides(cls, graph: WeightedGraph, sides: np.ndarray) -> CutSide:
        """Return the solution for `sides`, which assigns one of two values to each vertex."""
        return cls(graph.ids[vertex] for vertex in np.flatnonzero(sides == sides[0]).tolist())

    def lines(self) -> list[str]:
        return [f"  one side, of {len(self):,}: {format_truncated_list(self)}"]


@dataclass(frozen=True)
class CutProblem:
    """Partition the vertices into two sides so as to maximise the objective `goal`."""

    goal: Goal = "cut"

    formats: ClassVar = "Gset, DIMACS, METIS, Matrix Market, edge-list or matrix files"
    solution_suffix: ClassVar = ".cut"
    generators: ClassVar[Mapping[str, Generator]] = {
        "weighted-graph": Generator(generate_weighted_graph, ".txt", 200, "vertices", _SIZES),
        "spin-glass": Generator(generate_spin_glass, ".txt", 400, "vertices", _SIZES),
    }

    def recognises(self, path: Path) -> bool:
        suffix = get_format_suffix(path)
        return suffix in SUFFIXES or bool(_CUT_SUFFIX.fullmatch(suffix))

    def read(self, path: Path) -> list[Instance]:
        return [self.adopt(self._read_graph(path), str(path))]

    def is_one(self, source: object) -> bool:
        return getattr(source, "ndim", None) == 2

    def adopt(self, data: Any, name: str) -> Instance:
        graph = self._convert_to_graph(data, name)
        cut_matrices.require_size(len(graph.ids), name)
        if graph.goal != self.goal:
            raise InputError(f"{name} was built with `goal={graph.goal}`; pass the same goal")
        return Instance(name, graph, graph.digest)

    def check(self, data: WeightedGraph, solution: list[Hashable]) -> float:
        solution_ids = set(solution)
        sides = np.array([name in solution_ids for name in data.ids])
        if sides.sum() < len(solution):
            raise ValueError("the vertices repeat or are not in the graph")
        return float(data.value(data.cut(sides)))

    solution_text = staticmethod(format_vertex_ids)

    def _read_graph(self, path: Path) -> WeightedGraph:
        if get_format_suffix(path) == ".npy":
            return cut_matrices.convert_matrix(
                read_numpy(path).get("", np.empty(0)), str(path), self.goal
            )
        text = read_text(path)
        if _FULL_MATRIX_BANNER.match(text):
            return cut_matrices.read_matrix_market(path, text, self.goal)
        is_table = get_format_suffix(path) not in (".graph", ".metis", ".mtx")
        if is_table and (graph := cut_matrices.read_square_table(path, text, self.goal)):
            return graph
        edge_list = parse_graph_file(path, text)
        weights = edge_list.parse_weights(path)
        if edge_list.is_directed:
            require_symmetric(str(path), edge_list.graph.ids, edge_list.edges, weights)
        return WeightedGraph(edge_list.graph.ids, edge_list.edges, weights, self.goal, str(path))

    def _convert_to_graph(self, data: Any, name: str) -> WeightedGraph:
        if isinstance(data, WeightedGraph):
            return data
        if is_networkx_graph(data):
            return WeightedGraph.from_networkx(data, self.goal, name)
        if hasattr(data, "columns"):  # a data frame
            return cut_matrices.convert_matrix(
                np.asarray(data), name, self.goal, list(data.columns)
            )
        if isinstance(data, np.ndarray) or hasattr(data, "tocsr"):
            return cut_matrices.convert_matrix(data, name, self.goal)
        hint = "pass a path, a NetworkX graph, or a NumPy or SciPy matrix"
        raise InputError(f"{name} is a {type(data).__name__}; {hint}")
