"""Weighted A* (Pohl 1970)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Configuration, Real, Space
from algofit.families.astar.problem import GridPathProblem, Query
from algofit.families.astar.weights import MAX_WEIGHT, find_best_weight, is_too_long, search_path
from algofit.pieces.optimum import Optimum, Sample


@dataclass(frozen=True)
class WeightedAStar:
    """Expand the cell of minimum g + weight * h; minimize expansions within a path length loss.

    Parameters
    ----------
    loss
        The maximum fraction by which a training path may be longer than the shortest path.
    """

    loss: float = 0.05

    name: ClassVar = "astar"
    problem: ClassVar = GridPathProblem()
    metric: ClassVar = Metric("expansions", "minimize", ceiling="open cells", worst=None)
    demo: ClassVar = Demo("map", size=40, count=4)

    @property
    def space(self) -> Space:
        """The heuristic's weight. Also validates `loss`."""
        if not 0 <= self.loss <= MAX_WEIGHT - 1:
            raise InputError(
                f"`loss={self.loss:g}` is not allowed", "use a fraction, such as 0.05 for 5%"
            )
        return _SPACE

    def run(self, data: Query, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        expansions, length, path = search_path(data, float(setting["weight"]))
        answer = Answer("unknown", objective=length)
        return Outcome(expansions, solution=path, answer=answer, ceiling=data.grid.open_cell_count)

    def optimum(self, sample: Sample) -> Optimum:
        return find_best_weight(sample, self.loss)

    def ranges(self) -> dict[str, tuple[float, float]]:
        return {"weight": (1.0, 1 + self.loss)}  # these weights guarantee `loss` on any query

    def structure(self, datas: Sequence[Query]) -> Structure:
        max_cells = max(data.grid.open_cell_count for data in datas)
        # A breakpoint is a ratio of two length differences, each defined by two step counts.
        return Structure(
            (2 * max_cells + 1) ** 4, assumes=f"no map has over {max_cells:,} open cells"
        )

    def remarks(
        self, setting: Configuration, held_out: Sequence[tuple[Query, Outcome]]
    ) -> list[str]:
        weight = float(setting["weight"])
        sentences = [
            f"At the tuned weight no path can be over {weight - 1:.1%} longer than the shortest."
        ]
        pairs = [(o.answer.objective, search_path(q, 1)[1]) for q, o in held_out if o.answer]
        if pairs:
            lengths, shortest = np.array(pairs, float).T
            losses = np.maximum(lengths / np.maximum(shortest, 1) - 1, 0)
            violation_count = int(is_too_long(lengths, shortest, self.loss).sum())
            sentences.append(
                f"Held out, paths are {losses.mean():.2%} longer on average and {losses.max():.2%} "
                f"at most; {violation_count:,} of {len(pairs):,} exceed --loss."
            )
        return sentences


_SPACE = Space(Real("weight", 1.0, MAX_WEIGHT, 1.0, "the weight of the estimate h"))
