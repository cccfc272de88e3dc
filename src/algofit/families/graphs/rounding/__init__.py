"""Max-cut and related problems: solve the semidefinite relaxation once, and tune its rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, get_args

from algofit.core.errors import InputError
from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Configuration, Space
from algofit.families.graphs.cut_problem import CutProblem, CutSide
from algofit.families.graphs.rounding.draws import ProjectionSample, Rounding
from algofit.families.graphs.rounding.linear import LinearRounding
from algofit.families.graphs.rounding.outward import OutwardRotation
from algofit.families.graphs.rounding.polished import PolishedRounding
from algofit.families.graphs.rounding.relaxation import get_relaxation
from algofit.pieces.landscape import Landscape
from algofit.problems.graph.weighted import Goal, WeightedGraph

_DEFAULT_SWEEPS, _MAX_SWEEPS = 100, 100_000
_METRIC_NAMES = {"cut": "cut", "agreement": "agreement", "quadratic": "value"}


@dataclass(frozen=True)
class SdpRounding:
    """Find a large cut, and an upper bound on the optimum, by rounding a semidefinite relaxation.

    Parameters
    ----------
    goal
        The objective: the cut weight, two clusters' agreement with signed weights, or x'Ax.
    rounding
        The scheme. polished (derandomised s-linear rounding, then local search) is the best.
    sweeps
        Annealing sweeps in the local search, by default 100. With 0, s has a larger effect.
    """

    goal: Goal = "cut"
    rounding: Literal["polished", "s-linear", "outward"] = "polished"
    sweeps: int | None = None

    name: ClassVar = "sdp-rounding"
    demo: ClassVar = Demo("spin-glass", size=400, count=1000)

    def __post_init__(self) -> None:
        if self.goal not in get_args(Goal):
            raise InputError(
                f"`goal={self.goal}` is not allowed", "use cut, agreement or quadratic"
            )
        if self.rounding not in ("polished", "s-linear", "outward"):
            hint = "use polished, s-linear or outward"
            raise InputError(f"`rounding={self.rounding}` is not allowed", hint)
        if self.sweeps is not None and self.rounding != "polished":
            raise InputError(f"`rounding={self.rounding}` has no local search", "drop `sweeps`")
        if (self.sweeps or 0) not in range(_MAX_SWEEPS + 1):
            raise InputError(f"`sweeps={self.sweeps}` is not allowed", f"use 0 to {_MAX_SWEEPS:,}")

    @property
    def problem(self) -> CutProblem:
        """The problem for `goal`, whose instances are weighted graphs and symmetric matrices."""
        return CutProblem(self.goal)

    @property
    def metric(self) -> Metric:
        """The objective value. x'Ax has no ceiling, since it can be negative."""
        name = _METRIC_NAMES[self.goal]
        if self.rounding == "s-linear":
            name = f"expected {name}"
        ceiling = None if self.goal == "quadratic" else "SDP bound"
        return Metric(name, "maximize", ceiling=ceiling, worst=None)

    @property
    def space(self) -> Space:
        """The parameter space of the rounding scheme."""
        return self._rounding.space

    @cached_property
    def _rounding(self) -> Rounding:
        if self.rounding == "polished":
            return PolishedRounding(_DEFAULT_SWEEPS if self.sweeps is None else int(self.sweeps))
        return LinearRounding() if self.rounding == "s-linear" else OutwardRotation()

    def run(
        self, data: WeightedGraph, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        signs, score = self._rounding.round_sample(ProjectionSample.from_graph(data, seed), setting)
        objective = data.value(data.cut(signs))
        # cut weights in graph units are integers
        bound = data.value(math.floor(get_relaxation(data).bound))
        verdict: Literal["optimal", "unknown"] = "optimal" if objective == bound else "unknown"
        has_ceiling = (
            self.metric.ceiling and data.value(self._rounding.compute_min_score(data)) >= 0
        )
        return Outcome(
            data.value(score),
            solution=CutSide.from_sides(data, signs),
            answer=Answer(verdict, objective, bound, maximize=True),
            ceiling=bound if has_ceiling else None,
        )

    def landscape(
        self, data: WeightedGraph, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        cuts = self._rounding.compute_landscape(ProjectionSample.from_graph(data, 0), low, high)
        pieces = cuts.pieces / data.scale
        pieces[:, 0] = data.value(cuts.pieces[:, 0])
        return replace(cuts, pieces=pieces, at_edges=data.value(cuts.at_edges))

    def structure(self, datas: Sequence[WeightedGraph]) -> Structure | None:
        max_vertices = max(len(data.ids) for data in datas)
        assumes = f"no graph has over {max_vertices:,} vertices"
        return Structure(max_vertices, assumes=assumes) if self.rounding == "outward" else None

    def remarks(
        self, setting: Configuration, held_out: Sequence[tuple[object, Outcome]]
    ) -> list[str]:
        sentences = [self._rounding.describe_configuration(setting)]
        answers = [outcome.answer for _, outcome in held_out if outcome.answer]
        fractions = [(a.objective or 0) / a.bound for a in answers if a.bound and a.bound > 0]
        if fractions and len(fractions) == len(held_out):
            mean_text = f"{sum(fractions) / len(fractions):.1%} of their SDP bounds"
            sentences.append(
                f"Held-out solutions average {mean_text}, and the worst has {min(fractions):.1%}."
            )
        return list(filter(None, sentences))
