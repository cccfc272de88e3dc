"""Selection by a weighted sum of scores, tracking the weight interval with the same selections."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Configuration
from algofit.families.mip.trees.solver import TreeSolver
from algofit.pieces.landscape import Floats, Landscape
from algofit.pieces.sweep import Line
from algofit.pieces.ticks import build_tick_landscape, get_tick_start, to_tick
from algofit.problems.mip.files import ProgramFile

type Ints = NDArray[np.int64]

_SCORE_BITS = 26  # small enough that weighted sums of scores fit in 64 bits
_SWEEP_TIME_LIMIT_S = 0.5


class ScoreComparator:
    """Compares weighted sums in integer arithmetic, so that the tracked interval is exact.

    Attributes
    ----------
    first_tick, last_tick
        The inclusive range of ticks of ``weights[swept_index]``, within `bounds`, over which every
        selection so far is the same.
    """

    def __init__(
        self, weights: Sequence[float], swept_index: int = 0, bounds: tuple[float, float] = (0, 1)
    ) -> None:
        self._integer_weights = np.array([2 * to_tick(weight) + 1 for weight in weights])
        self._swept_index, (self.first_tick, self.last_tick) = swept_index, map(to_tick, bounds)

    @staticmethod
    def round_scores(scores: Floats) -> Ints:
        """Return `scores` scaled by a common factor and rounded to integers."""
        return np.array(np.rint(scores * (2**_SCORE_BITS / (np.abs(scores).max() or 1))), np.int64)

    def select_best(self, scores: Ints) -> int:
        """Return the index of the first row of `scores` with the largest weighted sum.

        Also narrow `first_tick` and `last_tick` to the range over which that row is selected.
        """
        totals = scores @ self._integer_weights
        best_index = int(totals.argmax())
        # Each additional tick lowers the best row's margin by twice the score difference.
        margins = totals[best_index] - totals - (np.arange(len(totals)) < best_index)
        margin_losses = 2 * (scores[:, self._swept_index] - scores[best_index, self._swept_index])
        tick = int(self._integer_weights[self._swept_index]) // 2
        loses_upwards, loses_downwards = margin_losses > 0, margin_losses < 0
        if loses_upwards.any():
            self.last_tick = min(
                self.last_tick,
                tick + int((margins[loses_upwards] // margin_losses[loses_upwards]).min()),
            )
        if loses_downwards.any():
            self.first_tick = max(
                self.first_tick,
                tick - int((margins[loses_downwards] // -margin_losses[loses_downwards]).min()),
            )
        return best_index


@dataclass(frozen=True)
class ScoreMixingSolver(TreeSolver):
    """A family whose SCIP plug-in makes every decision through a :class:`ScoreComparator`."""

    @abstractmethod
    def get_weights(self, configuration: Configuration) -> dict[str, float] | None:
        """Return the score weights by name, or None if `configuration` uses SCIP's default."""

    @abstractmethod
    def include_with_comparator(
        self, model: Any, configuration: Configuration, comparator: ScoreComparator
    ) -> None:
        """Register the plug-in for `configuration` with `model`, deciding through `comparator`."""

    def include_plugin(self, model: Any, configuration: Configuration) -> None:
        if weights := self.get_weights(configuration):
            self.include_with_comparator(
                model, configuration, ScoreComparator(list(weights.values()))
            )

    def piece(self, data: ProgramFile, line: Line, point: float) -> Landscape:
        (name,) = line.direction
        tree_size, comparator = self._solve_with_comparator(
            data, line.start | {name: point}, name, line.low, line.high
        )
        low = max(get_tick_start(comparator.first_tick), line.low)
        high = min(get_tick_start(comparator.last_tick + 1), line.high)
        return Landscape.from_constant(low, high, tree_size)

    def landscape(
        self, data: ProgramFile, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        start_ticks, tree_sizes, last_tick = list[int](), [], to_tick(low) - 1
        deadline_s = time.process_time() + _SWEEP_TIME_LIMIT_S
        while last_tick < to_tick(high) and (
            len(start_ticks) < 2 or time.process_time() < deadline_s
        ):
            start_ticks.append(last_tick + 1)
            tree_size, comparator = self._solve_with_comparator(
                data, setting | {name: get_tick_start(last_tick + 1)}, name, low, high
            )
            tree_sizes.append(tree_size)
            last_tick = comparator.last_tick
        return build_tick_landscape(
            np.array(start_ticks), np.array(tree_sizes), last_tick, low, high
        )

    def _solve_with_comparator(
        self, program: ProgramFile, configuration: Configuration, name: str, low: float, high: float
    ) -> tuple[float, ScoreComparator]:
        """Solve `program`; return the tree size, and the comparator that tracked weight `name`."""
        model = self._prepare_model(program, configuration, 0)
        weights = self.get_weights(configuration)
        assert weights
        comparator = ScoreComparator(list(weights.values()), list(weights).index(name), (low, high))
        self.include_with_comparator(model, configuration, comparator)
        return self._solve_and_score(model), comparator
