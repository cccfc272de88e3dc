"""Deciding from paired training runs whether a candidate regresses against the baseline.

A regression is one of these:

- a crash or a wrong answer where the baseline has none;
- a stopped run far beyond the baseline's time, or two more timeouts than the baseline has;
- a severe loss that recurs on one instance with another seed, or on several instances;
- a mean loss in the metric, in total time, or in total time with waiting included.

A loss is severe if the run takes many times as long as the baseline's, or if it cancels many of
the candidate's average wins and a substantial fraction of their sum.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.certificate.comparison import get_run_time
from algofit.core.metric import GEOMETRIC_SHIFT
from algofit.runs.run import Run
from algofit.search.racing.run_history import RunHistory

_SEVERE_SLOWDOWN = 5.0
_HANG_SLOWDOWN = 20.0  # a capped run with this slowdown needs no repetition
_SLOWDOWN_ALLOWANCE_S = 0.1
_SEVERE_WIN_COUNT = 8.0  # a severe loss exceeds this multiple of the mean win
# The severe losses together must cancel this fraction of the sum of wins.
_SEVERE_WIN_FRACTION = 0.1
_RECURRING_COUNT = 3  # this number of severe losses confirms a regression without repetition
_MIN_PAIR_COUNT = 12  # pairs needed to estimate the mean win before the final assessment
_MIN_SAMPLE_COUNT = 3  # for the standard error of a mean loss
_Z_THRESHOLD = 2.0
_MAX_EXAMPLE_COUNT = 3
_REPAIRED_FRACTION = 1 / 3  # fraction of a regression's loss that may remain after a repair


class PairedRuns(NamedTuple):
    """Two runs on the same instance and seed. The baseline's was not capped."""

    baseline: Run
    candidate: Run

    @property
    def digest(self) -> str:
        """The digest of the instance."""
        return self.baseline.request.instance.digest


class Criterion(NamedTuple):
    """A quantity that must not regress. Lower values of `compute_loss` are better."""

    name: str
    compute_loss: Callable[[Run], float]
    is_noisy: bool = False


@dataclass(frozen=True)
class Regression:
    """A pair on which a candidate regresses.

    Attributes
    ----------
    description
        What the candidate does, as a predicate.
    criterion
        The criterion in which it regresses, or None if its run failed or did not finish.
    """

    pair: PairedRuns
    description: str
    criterion: Criterion | None = None


class Assessment(NamedTuple):
    """The regressions that are established, and those that a second seed has to confirm."""

    confirmed: list[Regression]
    suspected: list[Regression]


def compute_severe_time_s(baseline_s: float) -> float:
    """Return the time from which a run is severely slower than one of `baseline_s`."""
    return _SEVERE_SLOWDOWN * baseline_s + _SLOWDOWN_ALLOWANCE_S


class RegressionDetector:
    """Assesses pairs of runs under the metric of `history`, on `instance_count` instances.

    If `is_time_reported`, the target measures its own time, and its waiting is overhead.
    """

    def __init__(self, history: RunHistory, instance_count: int, is_time_reported: bool) -> None:
        self._is_time_reported = is_time_reported
        self._history, self._metric = history, history.metric
        self._instance_count = instance_count
        self._is_time = history.metric.kind == "time"
        self._criteria = [Criterion(history.metric.name, self._compute_metric_loss)]
        if self._is_time:
            self._criteria += [
                Criterion("total time", self.get_time_s),
                Criterion("time with waiting included", self.get_elapsed_s, is_noisy=True),
            ]

    def get_time_s(self, run: Run) -> float:
        """Return the score of `run` under a time metric, without the penalty for a timeout."""
        return get_run_time(run, self._history.time_limit_s)

    def get_elapsed_s(self, run: Run) -> float:
        """Return the time of `run` plus the time for which it waited."""
        return self.get_time_s(run) + (0.0 if self._is_time_reported else run.blocked_s)

    def is_unfinished(self, run: Run) -> bool:
        """Return whether `run` was stopped early. Under the integral metric, that is normal."""
        return run.outcome.status in ("timeout", "capped") and self._metric.kind != "integral"

    def assess_pairs(
        self, pairs: Sequence[PairedRuns], sample: Sequence[PairedRuns], is_final: bool
    ) -> Assessment:
        """Return the regressions among `pairs`.

        `sample` has those that were not selected for the candidate's score, and so estimate its
        mean. `is_final` states that no more pairs are to come.
        """
        if confirmed := self._find_failures(pairs):
            return Assessment(confirmed[:_MAX_EXAMPLE_COUNT], [])
        severe = [
            Regression(pair, f"is far slower than the baseline on {_get_name(pair)}")
            for pair in pairs
            if self._is_severely_slower(pair)
        ]
        scored = self._select_scored(pairs)
        if is_final or len(scored) >= _MIN_PAIR_COUNT:
            for criterion in self._criteria:
                losses = self._find_severe_losses(scored, criterion)
                if len(losses) >= _RECURRING_COUNT:
                    return Assessment(losses[:_MAX_EXAMPLE_COUNT], [])
                severe += losses
        severe = list({regression.pair: regression for regression in severe[::-1]}.values())
        pair_counts = Counter(pair.digest for pair in pairs)
        severe_counts = Counter(regression.pair.digest for regression in severe)
        confirmed = [
            regression
            for regression in severe
            if 2 * severe_counts[regression.pair.digest]
            > max(pair_counts[regression.pair.digest], 2)
        ]
        for criterion in self._criteria:
            confirmed = confirmed or self._find_mean_loss(self._select_scored(sample), criterion)
        suspected = [r for r in severe if pair_counts[r.pair.digest] == 1]
        return Assessment(confirmed[:_MAX_EXAMPLE_COUNT], suspected)

    def is_repaired(self, regression: Regression, run: Run) -> bool:
        """Return whether `run`, on the instance and seed of `regression`, is free of it."""
        baseline, candidate = regression.pair
        if run.outcome.failed or (self.is_unfinished(run) and not self.is_unfinished(baseline)):
            return False
        if not regression.criterion:
            return not self._is_severely_slower(PairedRuns(baseline, run))
        baseline_loss, candidate_loss, loss = map(
            regression.criterion.compute_loss, (baseline, candidate, run)
        )
        return loss - baseline_loss <= _REPAIRED_FRACTION * (candidate_loss - baseline_loss)

    def _compute_metric_loss(self, run: Run) -> float:
        return -self._metric.sign * float(
            self._metric.transform_scores(self._history.get_score(run))
        )

    def _select_scored(self, pairs: Sequence[PairedRuns]) -> list[PairedRuns]:
        return [pair for pair in pairs if not any(map(self._history.is_unscored, pair))]

    def _is_severely_slower(self, pair: PairedRuns) -> bool:
        """Return whether only the candidate was stopped, or whether it took many times as long."""
        baseline, candidate = pair
        if baseline.outcome.status != "ok":
            return False
        return self.is_unfinished(candidate) or self._exceeds_severe_time(pair)

    def _exceeds_severe_time(self, pair: PairedRuns) -> bool:
        return self._is_time and self.get_elapsed_s(pair.candidate) >= compute_severe_time_s(
            self.get_elapsed_s(pair.baseline)
        )

    def _find_failures(self, pairs: Sequence[PairedRuns]) -> list[Regression]:
        failures = [
            Regression(pair, f"fails on {_get_name(pair)}, where the baseline does not")
            for pair in pairs
            if pair.candidate.outcome.failed and not pair.baseline.outcome.failed
        ]
        excess_timeout_count = sum(
            self.is_unfinished(candidate) - self.is_unfinished(baseline)
            for baseline, candidate in pairs
            if candidate.outcome.status != "capped"
        )
        timeouts = [
            Regression(pair, f"times out on {_get_name(pair)}, where the baseline does not")
            for pair in pairs
            if pair.candidate.outcome.status == "timeout"
            and self._is_severely_slower(pair)
            and (excess_timeout_count > 1 or self._exceeds_severe_time(pair))
        ]
        hangs = [
            Regression(pair, f"is far slower than the baseline on {_get_name(pair)}")
            for pair in pairs
            if pair.candidate.outcome.status == "capped"
            and self._exceeds_severe_time(pair)
            and self.get_time_s(pair.candidate) > _HANG_SLOWDOWN * self.get_time_s(pair.baseline)
        ]
        return failures + timeouts + hangs

    def _compute_losses(
        self, pairs: Sequence[PairedRuns], criterion: Criterion
    ) -> NDArray[np.float64]:
        compute_loss = criterion.compute_loss
        return np.array(
            [compute_loss(pair.candidate) - compute_loss(pair.baseline) for pair in pairs]
        )

    def _find_severe_losses(
        self, pairs: Sequence[PairedRuns], criterion: Criterion
    ) -> list[Regression]:
        """Return the pairs with severe losses, the largest first."""
        losses = self._compute_losses(pairs, criterion)
        if not len(wins := -losses[losses < 0]):  # then the mean loss decides
            return []
        threshold = _SEVERE_WIN_COUNT * wins.mean()
        expected_win_sum = wins.sum() * max(self._instance_count / len(pairs), 1)
        if losses[np.abs(losses) > threshold].sum() <= _SEVERE_WIN_FRACTION * expected_win_sum:
            return []
        severe = (pairs[index] for index in np.argsort(-losses) if losses[index] > threshold)
        return [
            Regression(pair, f"loses severely in {criterion.name} on {_get_name(pair)}", criterion)
            for pair in severe
            if not self._is_time
            or self.get_elapsed_s(pair.candidate) > self.get_time_s(pair.baseline) + GEOMETRIC_SHIFT
        ]

    def _find_mean_loss(
        self, sample: Sequence[PairedRuns], criterion: Criterion
    ) -> list[Regression]:
        """Return the pairs that lose, the worst first, if the mean loss is significant."""
        coverage = len({pair.digest for pair in sample}) / self._instance_count
        if len(sample) < min(_MIN_SAMPLE_COUNT, max(self._instance_count, 2)):
            return []
        losses = self._compute_losses(sample, criterion)
        if criterion is self._criteria[0]:
            losses *= self._metric.compute_weights(
                [pair.baseline.request.instance.group for pair in sample]
            )
        scaled = losses / (np.abs(losses).max() or 1)  # so that squares stay finite
        # The finite population correction: with a pair on every instance, the mean is known.
        z_threshold = _Z_THRESHOLD * (1 if criterion.is_noisy else math.sqrt(1 - coverage))
        if scaled.mean() <= z_threshold * scaled.std(ddof=1) / math.sqrt(len(scaled)):
            return []
        if criterion.is_noisy and losses.mean() < GEOMETRIC_SHIFT:
            return []
        description = f"is worse than the baseline in {criterion.name} on the training set"
        return [
            Regression(sample[index], description, criterion)
            for index in np.argsort(-losses)
            if losses[index] > 0
        ]


def _get_name(pair: PairedRuns) -> str:
    return pair.baseline.request.instance.name
