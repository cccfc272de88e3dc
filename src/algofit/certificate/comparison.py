"""Paired runs of the baseline and a candidate: their safety conditions and their certificate."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.certificate.intervals import (
    compute_betting_interval,
    compute_clopper_pearson_bound,
    compute_exceedance_bound,
    compute_mean_interval,
    estimate_extra_group_count,
)
from algofit.certificate.test_record import (
    Certificate,
    HeldOutScores,
    ScorePair,
    Speedup,
    UniformBounds,
    UtilityGain,
    Verdict,
)
from algofit.core.durations import format_duration
from algofit.core.instances import MIN_HELD_OUT_GROUPS
from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.runs.run import Run

CONFIDENCE = 0.95

_MIN_TIME_S = 1e-4
_NEGLIGIBLE_TIME_FRACTION = 0.01  # of the candidate's time

type RunPair = tuple[Run, Run]
"""The baseline's run and the candidate's, on one instance with one seed."""

_BLOCKED_TIME_RESOLUTION_S = 0.002  # per run


@dataclass(frozen=True)
class Comparison:
    """Runs of the baseline and of a candidate on the same instances and seeds, in that order.

    Attributes
    ----------
    other_violations
        Safety conditions that the candidate violates in runs that are not among ``runs``.
    is_time_reported
        Whether the target measures its own time, so that waiting is not counted.
    """

    metric: Metric
    time_limit_s: float
    runs: Sequence[RunPair]
    other_violations: Sequence[str] = ()
    is_time_reported: bool = False

    @cached_property
    def violations(self) -> list[str]:
        """A clause for each safety condition that the candidate violates."""
        arguments = self.metric, self.time_limit_s, self.runs, self.is_time_reported
        return [*find_violations(*arguments), *self.other_violations]

    @property
    def groups(self) -> list[str]:
        """The group of each pair."""
        return [baseline.request.instance.group for baseline, _ in self.runs]

    def compute_scores(self) -> NDArray[np.float64]:
        """Return the scores with shape (2, pair count): row 0 the baseline, row 1 the candidate.

        A missing score is replaced by the metric's penalty.
        """
        score, limit_s = self.metric.score, self.time_limit_s
        scores = np.array([[score(run.outcome, limit_s) for run in pair] for pair in self.runs]).T
        valid_scores = scores[~np.isnan(scores)].tolist() or [0.0]
        return np.where(
            np.isnan(scores),
            self.metric.compute_penalty(min(valid_scores), max(valid_scores)),
            scores,
        )

    def compute_aggregates(self) -> tuple[float, float]:
        """Return the aggregate scores of the baseline and of the candidate."""
        weights = self.metric.compute_weights(self.groups)
        baseline, fitted = (self.metric.combine(side, weights) for side in self.compute_scores())
        return baseline, fitted

    def to_held_out_scores(self) -> HeldOutScores:
        """Return the ``test`` section of ``fit.json``."""
        pairs = [
            ScorePair(
                instance=candidate_run.request.instance.name,
                baseline=scores[0],
                fitted=scores[1],
                baseline_status=baseline_run.outcome.status,
                fitted_status=candidate_run.outcome.status,
                size=candidate_run.outcome.size or baseline_run.outcome.size,
            )
            for (baseline_run, candidate_run), scores in zip(
                self.runs, self.compute_scores().T, strict=True
            )
        ]
        baseline, fitted = self.compute_aggregates()
        group_count = len(set(self.groups))
        return HeldOutScores(
            instances=len(pairs), groups=group_count, baseline=baseline, fitted=fitted, pairs=pairs
        )

    def compute_certificate(
        self, look: int = 1, uniform: UniformBounds | None = None
    ) -> Certificate | None:
        """Return the certificate, or None if there are too few groups.

        `look` is the number of tests on these groups, including this one. The significance level
        is divided by it.
        """
        test, metric, scores = self.to_held_out_scores(), self.metric, self.compute_scores()
        if test.groups < MIN_HELD_OUT_GROUPS:
            return None
        alpha = (1 - CONFIDENCE) / look
        instance_gains = metric.sign * (
            metric.transform_scores(scores[1]) - metric.transform_scores(scores[0])
        )
        group_gains = self._average_by_group(instance_gains)
        sample = (
            self._compute_pooled_gains(instance_gains, group_gains)
            if metric.pooled
            else group_gains
        )
        lower, upper = compute_mean_interval(sample, alpha)

        def to_metric_units(gain: float) -> float:
            if metric.aggregate != "geometric":
                return gain
            return (
                metric.sign
                * (test.baseline + GEOMETRIC_SHIFT)
                * math.expm1(min(metric.sign * gain, 50))
            )

        # Converting a ratio to a difference multiplies it by the baseline's geometric mean, so the
        # bounds are widened by that mean's confidence interval.
        min_scale, max_scale, relative = 1.0, 1.0, None
        if metric.aggregate == "geometric":
            levels = self._average_by_group(metric.transform_scores(scores[0]))
            min_scale, max_scale = (
                math.exp(min(end, 50))
                for end in compute_mean_interval(levels - levels.mean(), alpha)
            )
            if not metric.timed and test.baseline:
                relative = (
                    to_metric_units(lower) / test.baseline,
                    to_metric_units(upper) / test.baseline,
                )
        is_significant = lower > 0 or upper < 0
        extra_group_count = None if is_significant else estimate_extra_group_count(sample, alpha)
        win_count = int((group_gains > 0).sum())
        return Certificate(
            confidence=CONFIDENCE,
            look=look,
            gain=metric.sign * (test.fitted - test.baseline),
            lower=to_metric_units(lower) * (min_scale if lower > 0 else max_scale),
            upper=to_metric_units(upper) * (max_scale if upper > 0 else min_scale),
            verdict=self._get_verdict(lower, upper),
            more_instances=extra_group_count
            and math.ceil(extra_group_count * test.instances / test.groups),
            speedup=self._compute_speedup(test, to_metric_units(lower), to_metric_units(upper)),
            relative=relative,
            wins=win_count,
            losses=int((group_gains < 0).sum()),
            least_win_share=compute_clopper_pearson_bound(win_count, test.groups, alpha),
            utility=self._compute_utility_gain(alpha),
            worst=test.pairs[int(instance_gains.argmin())],
            unseen_share=compute_exceedance_bound(test.groups, alpha),
            uniform=uniform,
        )

    def _get_verdict(self, lower: float, upper: float) -> Verdict:
        """Return the verdict for a gain in the interval from `lower` to `upper`."""
        statuses = {(pair[0].outcome.status, pair[1].outcome.status) for pair in self.runs}
        if any(candidate == "wrong" != baseline for baseline, candidate in statuses):
            return "worse"
        if lower > 0 and not self.violations:
            return "better"
        # A capped baseline run understates the gain.
        is_understated = any(baseline == "capped" for baseline, _ in statuses)
        return "worse" if upper < 0 and not is_understated else "undecided"

    def _average_by_group(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return each group's mean of `values` (one per pair), in order of first occurrence."""
        index_by_group = {group: index for index, group in enumerate(dict.fromkeys(self.groups))}
        group_indices = np.array([index_by_group[group] for group in self.groups])
        return np.asarray(
            np.bincount(group_indices, np.asarray(values, float)) / np.bincount(group_indices)
        )

    def _compute_pooled_gains(
        self, instance_gains: NDArray[np.float64], group_gains: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return one value per group, with the mean and clustered error of `instance_gains`."""
        sizes = np.array(list(Counter(self.groups).values()))
        return np.asarray(
            instance_gains.mean() + (group_gains - instance_gains.mean()) * sizes / sizes.mean()
        )

    def _compute_speedup(self, test: HeldOutScores, lower: float, upper: float) -> Speedup | None:
        if not self.metric.timed:
            return None
        baseline_total, fitted_total = self.compute_scores().sum(axis=1)
        min_time_s = test.baseline - upper
        return Speedup(
            factor=compute_speedup_factor(test.baseline, test.fitted),
            lower=compute_speedup_factor(test.baseline, test.baseline - lower),
            upper=compute_speedup_factor(test.baseline, min_time_s)
            if min_time_s > _NEGLIGIBLE_TIME_FRACTION * test.fitted
            else None,
            of_totals=compute_speedup_factor(baseline_total, fitted_total),
        )

    def _compute_utility_gain(self, alpha: float) -> UtilityGain | None:
        utilities = [
            [self.metric.compute_utility(run.outcome, self.time_limit_s) for run in pair]
            for pair in self.runs
        ]
        if any(None in pair for pair in utilities):
            return None
        baseline, fitted = np.array(utilities).T
        lower, upper = compute_betting_interval(self._average_by_group(fitted - baseline), alpha)
        limit = "penalty for a time-out" if self.metric.aggregate == "par10" else "time limit"
        return UtilityGain(
            share_of=self.metric.ceiling or ("range of the score" if self.metric.bounds else limit),
            lower=lower,
            upper=upper,
            vacuous=upper - lower >= 1,
        )


def compute_speedup_factor(baseline: float, fitted: float) -> float:
    """Return the ratio of the times `baseline` / `fitted`, each raised to at least 0.1 ms."""
    return max(baseline, _MIN_TIME_S) / max(fitted, _MIN_TIME_S)


def find_violations(
    metric: Metric, time_limit_s: float, pairs: Sequence[RunPair], is_time_reported: bool = False
) -> list[str]:
    """Return a clause for each safety condition that the candidate violates on `pairs`.

    It must not crash or answer wrongly where the baseline does not, nor time out more often. Under
    a time metric its total time must not be greater, even with sleep and I/O added to both sides.
    If `is_time_reported`, the target measures its own time, and its other time is overhead.
    """
    violations = []
    for status, verb in (("wrong", "gave a wrong answer"), ("crashed", "crashed")):
        failed_runs = [
            candidate
            for baseline, candidate in pairs
            if candidate.outcome.status == status
            and baseline.outcome.status not in (status, "wrong")
        ]
        if failed_runs:
            violations.append(f"it {verb} where the baseline did not, {describe_runs(failed_runs)}")

    baseline_runs, candidate_runs = ([pair[side] for pair in pairs] for side in (0, 1))
    baseline_count, candidate_count = map(_count_timeouts, (baseline_runs, candidate_runs))
    if candidate_count > baseline_count:
        violations.append(
            f"it has more timeouts than the baseline ({candidate_count} against {baseline_count})"
        )
    if metric.kind != "time":
        return violations

    baseline_s, candidate_s = (
        math.fsum(get_run_time(run, time_limit_s) for run in runs)
        for runs in (baseline_runs, candidate_runs)
    )
    baseline_wall_s = baseline_s + sum(run.blocked_s for run in baseline_runs)
    candidate_wall_s = candidate_s + sum(run.blocked_s for run in candidate_runs)
    tolerance_s = math.inf if is_time_reported else _BLOCKED_TIME_RESOLUTION_S * len(pairs)
    if candidate_s > baseline_s:
        totals = _format_totals(candidate_s, baseline_s)
        violations.append(f"its total time is greater than the baseline's ({totals})")
    elif candidate_wall_s > baseline_wall_s + tolerance_s:
        totals = _format_totals(candidate_wall_s, baseline_wall_s)
        violations.append(f"it loses its gain in CPU time by waiting (total wall time {totals})")
    return violations


def get_run_time(run: Run, time_limit_s: float) -> float:
    """Return the seconds of `run` under a time metric: `time_limit_s` if it gave no result."""
    outcome = run.outcome
    if outcome.failed or outcome.status == "timeout" or outcome.score is None:
        return time_limit_s
    return min(outcome.score, time_limit_s)


def _count_timeouts(runs: Sequence[Run]) -> int:
    return sum(run.outcome.status == "timeout" for run in runs)


def describe_runs(runs: Sequence[Run]) -> str:
    """Return the instance and the error of the first of `runs`, and the number of the others."""
    name, cause = runs[0].request.instance.name, runs[0].outcome.message.partition("\n")[0]
    others = f" and {len(runs) - 1:,} more" if len(runs) > 1 else ""
    return f"on {name} ({cause}){others}" if cause else f"on {name}{others}"


def _format_totals(candidate_s: float, baseline_s: float) -> str:
    return f"{format_duration(candidate_s)} against {format_duration(baseline_s)}"
