"""Greedy maximum-weight independent set with a tunable exponent (Gupta and Roughgarden 2016)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Real, Space
from algofit.families.graphs.mwis.greedy import build_greedy_rule, select_vertices
from algofit.families.graphs.mwis.sweep import sweep_independent_sets
from algofit.pieces.landscape import Landscape
from algofit.pieces.ratios import build_step_landscape, to_moment
from algofit.problems.graph import Graph, IndependentSetProblem

_MAX_VISITS_PER_CALL = 500_000


@dataclass(frozen=True)
class GreedyIndependentSet:
    """Greedily select the vertex of highest weight / (1 + degree)**rho and remove its neighbours.

    Parameters
    ----------
    adaptive
        Count degrees in the residual graph. This finds better sets, but tuning is slower.
    """

    adaptive: bool = False

    name: ClassVar = "mwis"
    problem: ClassVar = IndependentSetProblem()
    metric: ClassVar = Metric("weight", "maximize", ceiling="total weight")
    space: ClassVar = Space(Real("rho", 0.0, 3.0, 1.0, "the exponent of a vertex's degree"))
    demo: ClassVar = Demo("random-graph", size=200, count=400)

    def run(self, data: Graph, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        weights = data.weights.units
        rule = build_greedy_rule(data, self.adaptive)
        selected = np.sort(select_vertices(rule, to_moment(float(setting["rho"]))))
        return Outcome(
            float(weights[selected].sum() / data.weights.scale),
            solution=[data.ids[vertex] for vertex in selected[weights[selected] > 0].tolist()],
            ceiling=float(weights.sum() / data.weights.scale),
        )

    def structure(self, datas: Sequence[Graph]) -> Structure:
        max_vertices = max(len(data.ids) for data in datas)
        boundaries = max_vertices**4 // 2 if self.adaptive else math.comb(max_vertices, 2)
        return Structure(boundaries, assumes=f"no graph has over {max_vertices:,} vertices")

    def landscape(
        self, data: Graph, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        weights = data.weights.units
        rule = build_greedy_rule(data, self.adaptive)
        moments, scores = sweep_independent_sets(
            rule, weights, to_moment(low), to_moment(high), _MAX_VISITS_PER_CALL
        )
        return build_step_landscape(moments, scores / data.weights.scale, high)
