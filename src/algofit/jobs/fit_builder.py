"""Construction of a fit from a search result and its held-out test."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from algofit.certificate.comparison import Comparison
from algofit.certificate.decision import (
    Decision,
    find_training_violations,
    select_final_configuration,
)
from algofit.certificate.held_out_test import HeldOutResult, HeldOutTest
from algofit.certificate.test_record import HeldOutScores, UniformBounds
from algofit.core.durations import format_duration
from algofit.core.instances import MIN_HELD_OUT_GROUPS, Instance, compute_fingerprints
from algofit.core.registry import get_family_options
from algofit.core.spill_file import LazySequence
from algofit.core.values import is_same_configuration
from algofit.jobs.arguments import serialize_user_space
from algofit.jobs.context import JobContext
from algofit.jobs.fit import Fit
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import Changes, Run, format_changes
from algofit.runs.runner import Runner
from algofit.search.task import SearchResult, SearchTask
from algofit.storage.directory import count_test_usage
from algofit.storage.learning import Learning
from algofit.storage.record import Record
from algofit.storage.search_record import SearchRecord, Training, build_change_records

_MAX_REJECTION_COUNT = 20


@dataclass(frozen=True)
class Candidate:
    """The best configuration of a search, with everything known before the held-out test.

    Attributes
    ----------
    changes, reference
        The configuration as `runner` takes it, and the same without its network if it has one.
    pair_time_s
        The expected total time of the test runs on one instance.
    record
        The partial record. Any test scores in it are from an earlier test of this configuration.
    uniform_bounds
        The generalization bounds that the search proved, for the certificate.
    original
        The fit that ``evaluate`` took the configuration from.
    """

    runner: Runner
    changes: Changes
    reference: Changes | None
    pair_time_s: float
    record: Record
    uniform_bounds: UniformBounds | None = None
    original: Record | None = None

    def run_test(self, test: HeldOutTest) -> HeldOutResult | None:
        """Return the result of `test` for this candidate, or None if nothing is held out."""
        return test.evaluate_candidate(self.runner, self.changes, self.reference, self.pair_time_s)


def create_candidate(
    job: JobContext, task: SearchTask, result: SearchResult, start: Fit | None
) -> Candidate:
    """Return the candidate in `result`. `start` is the fit that the job builds on."""
    if result.family:
        task = task.with_family(result.family, result.space or task.space)
    runner, space, job_record = task.runner, task.space, job.create_record(task.runner)
    best, baseline = space.build_configuration(result.changes), space.build_configuration()
    details, instances = result.details, [*task.instances, *task.reserved]
    hashes = _compute_fingerprints(instances, job_record.group)
    sections: dict[str, Any] = {section.record_field: section for section in result.sections}
    record = Record(
        family=runner.family.name,
        options=get_family_options(runner.family),
        parameters=best,
        baseline=baseline,
        metric=runner.metric,
        search=SearchRecord(
            method=details.method,
            exact=details.exact,
            starved=details.starved,
            best=best,
            seconds=job_record.seconds,
            runs=sum(not run.policy.is_held_out for run in runner.log.entries),
            changes=build_change_records(
                space, baseline, result.changes, details.importances, details.censored_parameters
            ),
            unevaluated_instance_count=details.unevaluated_instance_count,
            stop_reason=details.stop_reason,
            history=details.history,
            landscape=details.landscape,
            lines=details.lines,
            chart=details.chart,
            whole=details.whole,
            example=details.example,
            rejected=_describe_rejections(runner.runs),
        ),
        train=result.train and Training(instances=len(instances), **result.train._asdict()),
        test=None,
        certificate=None,
        learning=details.learning,
        space=serialize_user_space(runner.family),
        reason=None,
        notes=[*job.notes, *result.notes],
        job=job_record,
        trained_on=sorted({*hashes, *start.trained_on}) if start else hashes,
        looks=start.test_usage.read_counts() if start else {},
        **sections,
    )
    return Candidate(
        runner, result.changes, result.reference, result.pair_time_s, record, details.uniform
    )


def build_fit(
    candidate: Candidate,
    test_result: HeldOutResult | None,
    *,
    continued_fit: Fit | None = None,
    is_interrupted: bool = False,
) -> Fit:
    """Decide between `candidate` and the baseline, and return the fit that runs the winner.

    `continued_fit` is the completed fit that this job continues. Its tests count as earlier uses of
    the held-out instances.
    """
    record, runner = candidate.record, candidate.runner
    comparison = test_result.comparison if test_result else None
    look, looks, test, certificate = 1, record.looks, None, None
    if test_result and test_result.instances:
        hashes = _compute_fingerprints(test_result.instances, record.job.group)
        usage = continued_fit.test_usage if continued_fit else None
        look, looks = count_test_usage(
            looks, hashes, test_result.configurations, runner.log.entries, usage
        )
    if comparison and comparison.runs:
        test = _create_test_scores(comparison, record.test)
        certificate = comparison.compute_certificate(look, candidate.uniform_bounds)

    decision = select_final_configuration(
        record.search.best,
        record.baseline,
        runner.metric,
        training_scores=(record.train.baseline, record.train.fitted) if record.train else None,
        training_violations=[]
        if comparison
        else find_training_violations(runner, candidate.changes),
        comparison=comparison,
        certificate=certificate,
    )

    if is_interrupted:
        reason, notes = "interrupted before the test; repeat the command to resume", []
    else:
        reason = "" if certificate else _explain_missing_certificate(test_result)
        notes = _create_notes(candidate, test_result, decision)
    job_updates = {"seconds": runner.dispatcher.clock(), "interrupted": is_interrupted}
    fields: dict[str, Any] = dict(record) | {
        "parameters": decision.configuration,
        "fallback_reasons": decision.fallback_reasons if record.search.changes else [],
        "test": test,
        "certificate": certificate,
        "learning": _certify_learning(record, test_result, decision, look),
        "reason": reason or record.reason,
        "notes": [*record.notes, *notes],
        "job": record.job.model_copy(update=job_updates),
        "looks": looks,
    }
    return Fit(**fields).bind_algorithm(runner.family)


def _create_test_scores(comparison: Comparison, previous: HeldOutScores | None) -> HeldOutScores:
    """Return the scores of `comparison`, with the first test's pairs for the gain-by-size plot."""
    first_pairs = (previous.earlier or previous.pairs) if previous else []
    return comparison.to_held_out_scores().model_copy(
        update={"earlier": [p for p in first_pairs if p.size]}
    )


def _certify_learning(
    record: Record, test_result: HeldOutResult | None, decision: Decision, look: int
) -> Learning | None:
    """Return `record.learning` with the network's own test and the configuration to export."""
    if not (learning := record.learning):
        return None
    exported = record.baseline if decision.fallback_reasons else learning.exported
    test = certificate = None
    if test_result and (comparison := test_result.reference_comparison):
        exported = select_final_configuration(
            exported, record.baseline, record.metric, comparison=comparison
        ).configuration
    if test_result and (comparison := test_result.network_comparison) and comparison.runs:
        test = _create_test_scores(comparison, learning.test)
        certificate = comparison.compute_certificate(look)
    updates = {"exported": exported, "test": test, "certificate": certificate}
    return learning.model_copy(update=updates)


def _explain_missing_certificate(test_result: HeldOutResult | None) -> str:
    if not test_result:
        return (
            f"too few groups to hold {MIN_HELD_OUT_GROUPS} out; add instances, or name some with "
            "--test"
        )
    group_count = len(set(test_result.comparison.groups))
    if len(test_result.comparison.runs) < test_result.planned_count:
        return (
            f"only {group_count} held-out groups finished in time, and a certificate needs "
            f"{MIN_HELD_OUT_GROUPS}; raise --budget"
        )
    return f"{group_count} held-out groups are too few; give at least {MIN_HELD_OUT_GROUPS}"


def _create_notes(
    candidate: Candidate, test_result: HeldOutResult | None, decision: Decision
) -> list[str]:
    record, runner, original = candidate.record, candidate.runner, candidate.original
    notes = _describe_coverage(test_result) if test_result else []
    runs = [run for _, run in test_result.comparison.runs] if test_result else []
    outcomes = LazySequence(lambda run: (run.request.instance.data, run.outcome), runs)
    notes += get_capabilities(runner.family).get_remarks(record.search.best, outcomes)
    if test_result and runs and runner.metric.proxy and candidate.changes:
        notes.append(_describe_times(test_result.comparison))
    keeps_baseline = is_same_configuration(decision.configuration, record.baseline)
    if original and record.search.changes and keeps_baseline != original.keeps_baseline:
        configuration = "its baseline" if original.keeps_baseline else "its tuned configuration"
        notes.append(
            f"The original fit is unchanged, and still runs {configuration}. Only a copy saved "
            "with --out reflects this test."
        )
    return notes


def _describe_coverage(test_result: HeldOutResult) -> list[str]:
    """Return notes on the held-out instances that `test_result` lacks or has only bounds for."""
    comparison, notes = test_result.comparison, []
    if unused_count := test_result.available_count - test_result.planned_count:
        notes.append(f"The test left {unused_count:,} of the held-out instances unused.")
    if censored_count := test_result.planned_count - len(comparison.runs):
        cause = "budget" if comparison.metric.timed else "automatic time limit"
        notes.append(f"The {cause} left {censored_count:,} held-out instances without a result.")
    if capped_count := sum(run.outcome.status == "capped" for run, _ in comparison.runs):
        notes.append(
            f"The gain is a lower bound: {capped_count:,} held-out runs of the baseline were "
            "capped to keep the budget."
        )
    return notes


def _describe_times(comparison: Comparison) -> str:
    """Return a sentence comparing total run times, for a proxy metric such as the node count."""
    baseline_s, candidate_s = (
        sum(run.outcome.seconds for run in runs) for runs in zip(*comparison.runs, strict=True)
    )
    sentence = (
        f"On the held-out instances, the candidate took {format_duration(candidate_s)} and the "
        f"baseline {format_duration(baseline_s)}"
    )
    baseline_score, candidate_score = comparison.compute_aggregates()
    if candidate_s > baseline_s and candidate_score < baseline_score:
        return f"{sentence}: it has fewer {comparison.metric.name}, but is slower."
    return f"{sentence}."


def _describe_rejections(runs: Iterable[Run]) -> list[str]:
    """Return a sentence for each configuration that gave a wrong answer in `runs`."""
    wrong_runs = {run.request.changes: run for run in runs if run.outcome.status == "wrong"}
    reported_runs = list(wrong_runs.items())[:_MAX_REJECTION_COUNT]
    return [
        f"{format_changes(changes)}: on {run.request.instance.name}, {run.outcome.message}"
        for changes, run in reported_runs
    ]


def _compute_fingerprints(instances: Iterable[Instance], pattern: str | None) -> list[str]:
    """Return the sorted hashes of `instances` and of their group labels under `pattern`."""
    if not pattern:  # fast path
        return sorted({key for i in instances for key in (i.digest, *i.links)})
    return sorted(
        {key for instance in instances for key in compute_fingerprints(instance, pattern)}
    )
