"""Learned heuristic for minimum-weight vertex cover. Each move adds one vertex to the cover."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Demo
from algofit.core.metric import Metric
from algofit.families.graphs import residual
from algofit.families.graphs.mwis.greedy import build_greedy_rule, select_vertices
from algofit.learning.heuristic import Heuristic
from algofit.networks.embedding import Shape, View
from algofit.networks.episodes import Picture, Recipe, compute_moves_per_pass
from algofit.networks.layers import Links
from algofit.pieces.ratios import to_moment
from algofit.problems.graph import Graph
from algofit.problems.graph.problem import Cover, CoverProblem
from algofit.problems.graph.sampling import find_induced_edges, sample_vertices

# Residual graphs up to this size get one forward pass of the network per move.
_MAX_SINGLE_MOVE_VERTICES = 700
_MAX_MOVE_FRACTION = 0.005  # maximum fraction of the remaining vertices added per pass


@dataclass(frozen=True)
class VertexCover(Heuristic):
    """Build a minimum-weight vertex cover by adding the vertices that a network selects."""

    name: ClassVar = "vertex-cover"
    problem: ClassVar = CoverProblem()
    metric: ClassVar = Metric("weight", "minimize", "geometric", worst=None)
    demo: ClassVar = Demo("dense-graph", size=60, count=300)
    features: ClassVar = residual.FEATURES
    recipe: ClassVar = Recipe(Shape(width=32, rounds=3), range(40, 131))

    def begin(self, data: Graph, rng: np.random.Generator) -> CoverEpisode:
        return CoverEpisode(data)

    def simple(self, data: Graph) -> Cover:
        """Repeatedly add the neighbours of the vertex with the smallest (1 + degree) / weight."""
        in_cover = np.diff(data.starts) > 0
        in_cover[select_vertices(build_greedy_rule(data, adaptive=True), to_moment(1.0))] = False
        return Cover.from_mask(data, in_cover)

    def piece(self, data: Graph, size: int, rng: np.random.Generator) -> Graph:
        if len(data.ids) <= size:
            return data
        vertices = sample_vertices(data.starts, data.neighbours, size, rng)
        edges, _ = find_induced_edges(data.starts, data.neighbours, vertices)
        return Graph(range(size), edges, data.weights.units[vertices])

    def picture(self, data: Graph, solution: list[Hashable]) -> Picture:
        edges, _ = find_induced_edges(data.starts, data.neighbours, np.arange(len(data.ids)))
        in_cover = self.problem.build_vertex_mask(data, solution)
        caption = "vertices of a training graph. The marked vertices cover the bold edges."
        covered = edges[in_cover[edges].any(axis=1)]
        return Picture(caption, len(in_cover), edges, np.flatnonzero(in_cover), covered)


class CoverEpisode:
    """Construction of one cover. Each view describes the residual graph of uncovered edges."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._residual = graph, residual.build_residual_graph(graph)
        self._candidates = np.arange(len(graph.ids))

    def view(self) -> View | None:
        self._candidates, features, *links = residual.compute_features(
            self._residual, self._candidates
        )
        if not (count := len(features)):
            return None
        move_count = compute_moves_per_pass(count, _MAX_SINGLE_MOVE_VERTICES, _MAX_MOVE_FRACTION)
        return View(features, Links(*links), 1.0, move_count)

    def move(self, moves: NDArray[np.int64]) -> float:
        return -residual.add_to_cover(self._residual, self._candidates[moves])

    def solution(self) -> Cover:
        return Cover.from_mask(self._graph, self._residual.in_cover)
