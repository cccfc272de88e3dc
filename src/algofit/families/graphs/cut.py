"""Learned heuristic for maximum cut. Each move flips one vertex, which may flip back later."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Demo
from algofit.core.metric import Metric
from algofit.families.graphs import flips
from algofit.families.graphs.cut_problem import CutProblem, CutSide
from algofit.learning.heuristic import Heuristic
from algofit.networks.embedding import Shape, View
from algofit.networks.episodes import Picture, Recipe
from algofit.networks.layers import Links
from algofit.problems.graph import WeightedGraph
from algofit.problems.graph.sampling import find_induced_edges, sample_vertices

# The network scores only the candidates: this fraction of the vertices, with the highest flip
# gains.
_CANDIDATE_FRACTION, _MIN_CANDIDATES = 1 / 8, 12
_VERTICES_PER_FLIP = 100  # a forward pass flips one vertex per this many vertices
_PASSES_PER_VERTEX = 8
_MAX_PASSES, _MAX_STARTS = 6400, 4
# From this vertex count on, the cut weight varies too little between starts to justify a restart.
_SINGLE_START_VERTICES = 5000
_MAX_VERTEX_PASSES = 3e8  # upper bound on pass count times vertex count


@dataclass(frozen=True)
class MaxCut(Heuristic):
    """Search for a maximum-weight cut by flipping the vertices that a network selects."""

    name: ClassVar = "max-cut"
    problem: ClassVar = CutProblem()
    metric: ClassVar = Metric("cut", "maximize", "geometric")
    demo: ClassVar = Demo("weighted-graph", size=100, count=100)
    features: ClassVar = flips.FEATURES
    recipe: ClassVar = Recipe(Shape(16, 1), range(200, 401), 10, discount=0.95, temperature=0.25)

    def begin(self, data: WeightedGraph, rng: np.random.Generator) -> CutEpisode:
        vertex_count = len(data.ids)
        max_passes = min(
            _PASSES_PER_VERTEX * vertex_count,
            _MAX_PASSES,
            math.ceil(_MAX_VERTEX_PASSES / vertex_count),
        )
        return CutEpisode(data, max_passes, math.ceil(vertex_count / _VERTICES_PER_FLIP), rng)

    def starts(self, data: WeightedGraph) -> int:
        return min(math.ceil(_SINGLE_START_VERTICES / len(data.ids)), _MAX_STARTS)

    def exercise(self, data: WeightedGraph, rng: np.random.Generator) -> CutEpisode:
        return CutEpisode(data, _PASSES_PER_VERTEX * len(data.ids), 1, rng)

    def simple(self, data: WeightedGraph) -> CutSide:
        """From the empty cut, flip the vertex of highest gain until no gain is positive."""
        return CutSide.from_sides(data, flips.find_greedy_cut(*data.adjacency))

    def piece(self, data: WeightedGraph, size: int, rng: np.random.Generator) -> WeightedGraph:
        if len(data.ids) <= size:
            return data
        vertices = sample_vertices(data.starts, data.neighbours, size, rng)
        edges, entries = find_induced_edges(data.starts, data.neighbours, vertices)
        return WeightedGraph(range(size), edges, data.units[entries])

    def picture(self, data: WeightedGraph, solution: list[Hashable]) -> Picture:
        edges, _ = find_induced_edges(data.starts, data.neighbours, np.arange(len(data.ids)))
        sides = np.array([name in solution for name in data.ids])
        cut = edges[sides[edges[:, 0]] != sides[edges[:, 1]]]
        caption = "vertices of a training graph. The edges of the best cut so far are bold."
        return Picture(caption, len(sides), edges, np.flatnonzero(sides), cut)


class CutEpisode:
    """Local search from a random cut.

    The reward of a move is the improvement of the best cut so far (Barrett et al. 2020).
    """

    def __init__(
        self, graph: WeightedGraph, max_passes: int, flips_per_pass: int, rng: np.random.Generator
    ) -> None:
        vertex_count = int(np.count_nonzero(np.diff(graph.starts)))
        self._graph, self._state = graph, flips.CutState.from_graph(graph, rng)
        self._candidate_count = min(
            vertex_count, max(_MIN_CANDIDATES, round(_CANDIDATE_FRACTION * vertex_count))
        )
        self._max_passes, self._flips_per_pass, self._pass_count = max_passes, flips_per_pass, 0

    def view(self) -> View | None:
        if self._pass_count >= self._max_passes or not self._candidate_count:
            return None
        time_left = min(
            (self._max_passes - self._pass_count) * self._flips_per_pass / len(self._graph.ids), 1.0
        )
        self._candidates, features, *links = flips.compute_features(
            self._state, self._candidate_count, time_left
        )
        return View(features, Links(*links), 1.0, self._flips_per_pass)

    def move(self, moves: NDArray[np.int64]) -> float:
        self._pass_count += 1
        return flips.flip_vertices(self._state, self._candidates[moves])

    def solution(self) -> CutSide:
        sides = self._state.best_sides
        return CutSide.from_sides(
            self._graph, sides if self._graph.cut(sides) >= 0 else np.ones(len(sides))
        )
