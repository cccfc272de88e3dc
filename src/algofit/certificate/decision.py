"""The decision between the candidate and the baseline. No other decision reads held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass

from algofit.certificate.comparison import (
    Comparison,
    RunPair,
    describe_runs,
    find_violations,
    get_run_time,
)
from algofit.certificate.test_record import Certificate
from algofit.core.metric import Metric
from algofit.core.space import Configuration
from algofit.runs.answer_validator import find_unverified_answers
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, Changes, Run
from algofit.runs.runner import Runner


@dataclass(frozen=True)
class Decision:
    """The configuration that a fit runs, and the reasons if the candidate was rejected."""

    configuration: Configuration
    fallback_reasons: list[str]


def select_final_configuration(
    candidate: Configuration,
    baseline: Configuration,
    metric: Metric,
    *,
    training_scores: tuple[float, float] | None = None,
    training_violations: Sequence[str] = (),
    comparison: Comparison | None = None,
    certificate: Certificate | None = None,
) -> Decision:
    """Choose between `candidate` and `baseline`.

    A candidate with the verdict ``better`` is accepted. Any other must violate no safety condition,
    and have the better aggregate both on held-out instances and in training, where those exist.

    Parameters
    ----------
    training_scores
        The training aggregates of the baseline and of the candidate.
    training_violations
        From :func:`find_training_violations`, if there was no held-out test.
    comparison, certificate
        The held-out runs, and their certificate if they cover enough groups.
    """

    def is_candidate_better(baseline_score: float, candidate_score: float) -> bool:
        return metric.sign * (candidate_score - baseline_score) > 0

    if certificate and certificate.verdict == "better":
        reasons = []
    elif violations := [*training_violations, *(comparison.violations if comparison else [])]:
        reasons = violations
    elif comparison and not comparison.runs:
        reasons = ["no held-out instance has a result for both it and the baseline"]
    elif comparison and not is_candidate_better(*comparison.compute_aggregates()):
        reasons = ["it is not ahead on the held-out instances"]
    elif training_scores and not is_candidate_better(*training_scores):
        reasons = ["its gain is unproven, and it is not ahead in training"]
    else:
        reasons = []
    return Decision(baseline if reasons else candidate, reasons)


def find_training_violations(runner: Runner, candidate: Changes) -> list[str]:
    """Return the safety conditions that `candidate` violates in the runs of `runner`."""
    limit_s = runner.time_limit_s

    def has_known_winner(baseline: Run, run: Run) -> bool:
        if baseline.outcome.status == "capped" or runner.is_unscored(baseline):
            return False
        if run.outcome.status == "capped" and runner.metric.kind == "time":
            return get_run_time(run, limit_s) > get_run_time(baseline, limit_s)
        return run.outcome.status != "capped" and not runner.is_unscored(run)

    pairs = [pair for pair in _build_run_pairs(runner.runs, candidate) if has_known_winner(*pair)]
    candidate_runs = [run for run in runner.runs if run.request.changes == candidate]
    is_time_reported = get_capabilities(runner.family).reports_runtime
    reasons = find_violations(runner.metric, limit_s, pairs, is_time_reported)
    reasons += find_unverified_answers(runner.runs, candidate)
    if not reasons and any(run.outcome.status == "wrong" for run in candidate_runs):
        reasons = ["it gave a wrong answer in training"]
    return reasons or find_training_failures(runner.runs, candidate)


def _build_run_pairs(runs: Sequence[Run], candidate: Changes) -> list[RunPair]:
    """Return the `runs` of the baseline and of `candidate` that share an instance and a seed."""
    baseline_runs, candidate_runs = (
        {(r.request.instance, r.request.seed): r for r in runs if r.request.changes == changes}
        for changes in (BASELINE, candidate)
    )
    return [
        (baseline_runs[key], run) for key, run in candidate_runs.items() if key in baseline_runs
    ]


def find_training_failures(runs: Sequence[Run], candidate: Changes) -> list[str]:
    """Return a clause if `candidate` failed in `runs` on an instance where no baseline run did."""
    failed_runs = [run for run in runs if run.outcome.failed]
    baseline_failures = {
        run.request.instance for run in failed_runs if run.request.changes == BASELINE
    }
    regressions = [
        run
        for run in failed_runs
        if run.request.changes == candidate and run.request.instance not in baseline_failures
    ]
    return [f"it failed in training, {describe_runs(regressions)}"] if regressions else []
