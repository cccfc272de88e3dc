"""Scoring and aggregating outcomes, for the search, the held-out test and the fallback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.instances import compute_group_weights
from algofit.core.outcome import Outcome

Aggregate = Literal["mean", "geometric", "par10"]

GEOMETRIC_SHIFT = 0.01
"""Added to scores before taking logarithms, so that near-zero times have little weight."""


@dataclass(frozen=True)
class Metric:
    """A score's name, direction and aggregate.

    Attributes
    ----------
    aggregate
        The mean, the shifted geometric mean, or PAR10: the mean in which an unfinished run scores
        ten times the time limit.
    kind
        ``time`` is a run's duration in seconds. ``integral`` grows during a run, by at most 1 per
        second. Both are at most the time limit. ``quality`` is any other score.
    ceiling
        A description of ``Outcome.ceiling``, if the family sets that field.
    worst
        The score of a failed run under a ``quality`` metric. If it is None, a failed run scores
        worse than every run that it is compared with.
    bounds
        The minimum and maximum possible score, if they are known.
    pooled
        Whether all instances have equal weight in the aggregate. Otherwise all groups do.
    proxy
        Whether the score is a proxy for time, in which case the summary also reports the time.
    """

    name: str
    direction: Literal["minimize", "maximize"]
    aggregate: Aggregate = "mean"
    kind: Literal["time", "integral", "quality"] = "quality"
    ceiling: str | None = None
    worst: float | None = 0.0
    bounds: tuple[float, float] | None = None
    pooled: bool = False
    proxy: bool = False

    @property
    def sign(self) -> int:
        """1 if a higher score is better, otherwise -1."""
        return 1 if self.direction == "maximize" else -1

    @property
    def timed(self) -> bool:
        """Whether the score grows during a run, up to the time limit."""
        return self.kind != "quality"

    def score(self, outcome: Outcome, time_limit_s: float) -> float:
        """Return the score of `outcome` under `time_limit_s`; for a capped run, its lower bound.

        A failed run scores NaN if ``worst`` is None; callers substitute :meth:`compute_penalty`.
        """
        score = None if outcome.failed else outcome.score
        if not self.timed:
            return (math.nan if self.worst is None else self.worst) if score is None else score
        if score is None or (outcome.status == "timeout" and self.kind == "time"):
            return self._get_timeout_score(time_limit_s)
        return min(score, time_limit_s)

    def compute_penalty(self, min_score: float, max_score: float) -> float:
        """Return a score that is clearly worse than any from `min_score` to `max_score`."""
        margin = max_score - min_score or abs(max_score) or 1.0
        return min_score - margin if self.sign > 0 else max_score + margin

    def compute_utility(self, outcome: Outcome, time_limit_s: float) -> float | None:
        """Return the score of `outcome` scaled to [0, 1], 1 being best, or None if unbounded."""
        ceiling = self._get_timeout_score(time_limit_s) if self.timed else outcome.ceiling
        if self.bounds:
            low, high = self.bounds
            fraction = (self.score(outcome, time_limit_s) - low) / (high - low)
            return fraction if self.sign > 0 else 1 - fraction
        if outcome.failed and self.worst is not None:
            return 0.0
        if ceiling is None or math.isinf(ceiling):
            return None
        fraction = min(self.score(outcome, time_limit_s) / ceiling, 1.0) if ceiling else 1.0
        return fraction if self.sign > 0 else 1 - fraction

    def transform_scores(self, scores: ArrayLike) -> NDArray[np.float64]:
        """Return `scores` on the scale (linear or log) where the aggregate is a weighted mean."""
        values = np.asarray(scores, float)
        return np.log(values + GEOMETRIC_SHIFT) if self.aggregate == "geometric" else values

    def invert_transform(self, value: float) -> float:
        """Return the score that :meth:`transform_scores` maps to `value`."""
        return (
            math.exp(min(value, 700.0)) - GEOMETRIC_SHIFT
            if self.aggregate == "geometric"
            else value
        )

    def compute_weights(self, groups: Sequence[str]) -> NDArray[np.float64]:
        """Return each instance's weight in the aggregate, given the instances' `groups`."""
        return np.ones(len(groups)) if self.pooled else compute_group_weights(groups)

    def combine(self, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
        """Return the aggregate of `scores`, weighted by `weights` if given."""
        mean = np.average(self.transform_scores(scores), weights=weights)  # type: ignore[arg-type]
        return self.invert_transform(float(mean))

    def _get_timeout_score(self, time_limit_s: float) -> float:
        return time_limit_s * (10 if self.aggregate == "par10" else 1)
