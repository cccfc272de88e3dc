"""Measuring a selector's training data: the runs of every algorithm, and the instance features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from algofit.core.errors import AlgofitError, InputError
from algofit.core.instances import Instance
from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.core.outcome import Outcome
from algofit.networks.selector import BASELINE, PARAMETER, Measuring
from algofit.pieces.landscape import Floats
from algofit.runs.answer_validator import ANSWER_CHECK_HINT, are_in_dispute, resolve_dispute
from algofit.runs.dispatch import Call
from algofit.runs.run import BASELINE as UNCHANGED
from algofit.runs.run import Request, Run
from algofit.runs.runner import Runner
from algofit.search.task import SearchTask
from algofit.selection.isac import rank_features
from algofit.selection.tables import Group, Layout, PerformanceData
from algofit.selection.tables.performance_data import CRASHED, OK, TIMEOUT

_PILOT_INSTANCE_COUNT = 4  # pilot runs estimate the duration of the held-out test
_TRAINING_TIME_S = 2.0
_CAP_FACTOR = 3.0

_IMPORT_TIME_S = 5.0  # for importing the feature libraries

type InstanceFeatures = list[tuple[str, dict[str, float], float]]
"""The name, values and time in seconds of each feature group. Empty if the computation failed."""


class Measurements(NamedTuple):
    """The runs and features from which a selector is learned.

    Attributes
    ----------
    instances
        The instances on which every algorithm has a result.
    performance
        The results, excluding every algorithm that gave a wrong answer. It may have no algorithm.
    pair_time_s
        The expected time of one instance's two runs in the held-out test.
    notes
        Sentences on the excluded instances and algorithms.
    """

    instances: list[Instance]
    performance: PerformanceData
    pair_time_s: float
    notes: list[str]


def measure_algorithms(
    task: SearchTask, family: Measuring, cached_features: dict[Instance, InstanceFeatures]
) -> Measurements:
    """Run every algorithm of `family` on as many training instances as the budget allows."""
    # Sorted, so that no tie is decided by the order in which the user listed the algorithms.
    runner = task.runner
    names = sorted(family.algorithms)
    default = task.space.build_configuration()[PARAMETER]
    runner.answer_validator.dispute_policy = "defer"
    order = np.random.default_rng([task.seed, 9]).permutation(len(task.instances))
    by_digest = sorted(task.instances, key=lambda instance: instance.digest)
    instances = [by_digest[index] for index in order]

    features = compute_instance_features(
        runner, family, instances, task.get_partial_deadline_s(0.5), cached_features
    )
    instances = [instance for instance in instances if instance in features]
    runner.progress.stage("Running every algorithm")
    pilot_names = [*names, BASELINE] if default == BASELINE else names
    pilot = [
        _build_request(task, name, i)
        for i in instances[:_PILOT_INSTANCE_COUNT]
        for name in pilot_names
    ]
    runs = runner.batch("train", pilot)
    # Raise on a wrong answer in the pilot runs, before the budget is used.
    _find_excluded(task, names, instances[:_PILOT_INSTANCE_COUNT])
    wall_times_s = np.reshape([run.wall_s for run in runs.values()], (-1, len(pilot_names))).mean(
        axis=0
    )
    pair_time_s = float(
        wall_times_s[: len(names)].mean()
        + (wall_times_s[-1] if default == BASELINE else wall_times_s.min())
    )
    instances = instances[: int(min(len(instances), task.max_runs / len(names)))]
    deadline_s = task.end_s(pair_time_s) - _TRAINING_TIME_S
    # Capping would bias the single best downwards, and hide the timeouts that PAR10 penalizes.
    if default == BASELINE and runner.metric.kind == "time" and runner.metric.aggregate != "par10":
        points = rank_features([merge_feature_groups(features[instance]) for instance in instances])
        rows = _run_with_capping(task, names, instances, points, deadline_s)
    else:
        requests = [
            [_build_request(task, name, instance) for name in names] for instance in instances
        ]
        runs = runner.batch("train", [request for row in requests for request in row], deadline_s)
        rows = [[runs[request].outcome for request in row if request in runs] for row in requests]
    outcomes = {i: row for i, row in zip(instances, rows, strict=False) if len(row) == len(names)}
    if not outcomes:
        raise AlgofitError("no instance was run by every algorithm", "raise `budget` or `max_runs`")
    notes, skipped_count = [], len(task.instances) - len(outcomes)
    if skipped_count:
        notes.append(f"Training instances skipped for lack of budget: {skipped_count:,}.")

    excluded = _find_excluded(task, names, list(outcomes))
    notes += [
        f"{name} is never selected, because it gave a wrong answer." for name in sorted(excluded)
    ]
    if default != BASELINE:
        require_distinctive_answers(task, names, list(outcomes))
    # The held-out test has two runs per instance, which cannot form a majority.
    runner.answer_validator.dispute_policy = "trust baseline" if default == BASELINE else "raise"
    columns = [index for index, name in enumerate(names) if name not in excluded]
    outcomes = {instance: [row[index] for index in columns] for instance, row in outcomes.items()}

    metric, limit_s = runner.metric, runner.time_limit_s
    if runner.is_limit_automatic and not metric.timed:
        _require_uncensored_runs(outcomes, [names[index] for index in columns], limit_s)
    metric = replace(metric, worst=limit_s) if metric.timed else metric
    layout = Layout(tuple(names[index] for index in columns), (), (), metric, limit_s)
    performance = _build_performance_data(
        layout, [*outcomes.values()], [features[i] for i in outcomes]
    )
    return Measurements([*outcomes], performance, pair_time_s, notes)


def _find_excluded(task: SearchTask, names: list[str], instances: list[Instance]) -> dict[str, str]:
    """Return the algorithms that answered wrongly. Raise if they include the baseline, or all."""
    wrong = find_wrong_algorithms(task, names, instances)
    default = task.space.build_configuration()[PARAMETER]
    if default in wrong:
        cause = f"the baseline {default} gives a wrong answer {wrong[str(default)]}"
        raise InputError(cause, "name another algorithm by `set` algorithm=NAME")
    if default != BASELINE and len(wrong) == len(names):
        cause = f"every algorithm gives a wrong answer, such as {names[0]} {wrong[names[0]]}"
        raise InputError(f"{cause}; check the algorithms and that instance")
    return wrong


def _require_uncensored_runs(
    rows: dict[Instance, list[Outcome]], names: list[str], limit_s: float
) -> None:
    """Raise :class:`InputError` if the automatic time limit `limit_s` left a quality unknown."""
    for instance, row in rows.items():
        for name, outcome in zip(names, row, strict=True):
            if outcome.score is None and not outcome.failed:
                raise InputError(
                    f"{instance.name}: {name} has no score within the automatic time limit of "
                    f"{limit_s:.3g} s",
                    "raise `budget`, or give `time_limit` to make it a failure",
                )


def _build_request(
    task: SearchTask, name: str, instance: Instance, cap_s: float = math.inf
) -> Request:
    is_default = name == task.space.build_configuration()[PARAMETER]
    return Request(UNCHANGED if is_default else ((PARAMETER, name),), instance, 0, cap_s)


def _run_with_capping(
    task: SearchTask, names: list[str], instances: list[Instance], points: Floats, deadline_s: float
) -> list[list[Outcome]]:
    """Return the outcomes of `names` on the prefix of `instances` that ends by `deadline_s`.

    On each instance, the best algorithm of the nearest earlier instance in the feature space
    `points` runs first. The others are capped at ``_CAP_FACTOR`` times its time, and a capped run
    is imputed as twice its cap.
    """
    runner, rows, best_indices = task.runner, list[list[Outcome]](), list[int]()
    while batch := instances[
        len(rows) : len(rows) + _PILOT_INSTANCE_COUNT * runner.dispatcher.jobs
    ]:
        earlier_points = points[: len(rows)]
        batch_points = points[len(rows) : len(rows) + len(batch)]
        predicted_best = [
            best_indices[np.abs(earlier_points - p).sum(axis=1).argmin()] if rows else 0
            for p in batch_points
        ]
        first_requests = [
            _build_request(task, names[k], i) for k, i in zip(predicted_best, batch, strict=True)
        ]
        runs = runner.batch("train", first_requests, deadline_s)
        caps = [
            _CAP_FACTOR * (runs[r].outcome.seconds + GEOMETRIC_SHIFT)
            if r in runs and runs[r].outcome.status == "ok"
            else math.inf
            for r in first_requests
        ]
        requests = [
            [_build_request(task, n, i, cap) for n in names]
            for i, cap in zip(batch, caps, strict=True)
        ]
        runs = runner.batch("train", [request for row in requests for request in row], deadline_s)
        for row in requests:
            if not all(request in runs for request in row):
                return rows
            rows.append(
                [
                    _impute_capped_outcome(runs[request].outcome, runner.time_limit_s)
                    for request in row
                ]
            )
            best_indices.append(
                int(np.argmin([runner.metric.score(o, runner.time_limit_s) for o in rows[-1]]))
            )
    return rows


def _impute_capped_outcome(outcome: Outcome, limit_s: float) -> Outcome:
    is_capped = outcome.status == "capped"
    return Outcome(min(2 * (outcome.score or 0), limit_s)) if is_capped else outcome


def _get_status_code(outcome: Outcome, metric: Metric) -> int:
    if outcome.failed:
        return CRASHED
    is_censored = metric.kind == "time" and outcome.status != "ok"
    return TIMEOUT if is_censored or outcome.score is None else OK


def _build_performance_data(
    layout: Layout, outcomes: list[list[Outcome]], rows: list[InstanceFeatures]
) -> PerformanceData:
    """Return the table of `outcomes` and the features `rows`. Each group requires the first."""
    group_by_feature = {
        name: group for row in rows for group, by_name, _ in row for name in by_name
    }
    names = list(dict.fromkeys(group_by_feature.values()))
    groups = tuple(
        Group(
            group_name,
            tuple(k for k, g in enumerate(group_by_feature.values()) if g == group_name),
            tuple(names[: min(index, 1)]),
        )
        for index, group_name in enumerate(names)
    )
    values = list(map(merge_feature_groups, rows))
    times_by_group = [{group: time_s for group, _, time_s in row} for row in rows]
    return PerformanceData(
        replace(layout, features=tuple(group_by_feature), groups=groups),
        values=np.array([[o.score for o in row] for row in outcomes], float),
        statuses=np.array(
            [[_get_status_code(o, layout.metric) for o in row] for row in outcomes], np.int8
        ),
        features=np.array(
            [[by_name.get(name, np.nan) for name in group_by_feature] for by_name in values]
        ),
        costs=np.array([[times.get(name, 0.0) for name in names] for times in times_by_group]),
        presolved=np.zeros((len(rows), len(names)), bool),
        folds=np.full(len(rows), -1),
    )


def find_wrong_algorithms(
    task: SearchTask, names: Sequence[str], instances: Sequence[Instance]
) -> dict[str, str]:
    """Return the algorithms among `names` that answered wrongly on `instances`, with examples.

    A portfolio's baseline, which is run where necessary, decides disputes. Without one, a strict
    majority of the algorithms decides.

    Raises
    ------
    InputError
        If a dispute has no such decision.
    """
    has_baseline = task.space.build_configuration()[PARAMETER] == BASELINE
    baseline_instances = {r.request.instance for r in task.runner.runs if not r.request.changes}
    wrong: dict[str, str] = {}
    for instance, row in _collect_runs(task, names, instances).items():
        runs = list(row.values())
        has_dispute = any(are_in_dispute(*pair) for pair in combinations(runs, 2))
        if has_dispute or (has_baseline and instance in baseline_instances):
            request = Request(UNCHANGED, instance, 0)
            reference = task.runner.batch("train", [request])[request] if has_baseline else None
            resolve_dispute(runs, reference)
        for name, run in row.items():
            if run.outcome.status == "wrong":
                wrong.setdefault(name, f"on {instance.name}, {run.outcome.message}")
    return wrong


def require_distinctive_answers(
    task: SearchTask, names: Sequence[str], instances: Sequence[Instance]
) -> None:
    """Raise :class:`InputError` if the algorithms' outputs could all be those of an early exit."""
    rows = _collect_runs(task, names, instances).values()
    answers = [run.outcome.answer for row in rows for run in row.values() if run.outcome.answer]
    is_constant = len({answer.claim for answer in answers}) == 1
    if len(rows) > 1 and is_constant and all(answer.is_implicit for answer in answers):
        raise InputError(
            "the algorithms' exit codes and outputs do not depend on the instance, so the fastest "
            f"may exit early; tune them again, and {ANSWER_CHECK_HINT}"
        )


def _collect_runs(
    task: SearchTask, names: Sequence[str], instances: Sequence[Instance]
) -> dict[Instance, dict[str, Run]]:
    """Return the latest run of each algorithm in `names` on each of `instances`."""
    rows = {instance: dict[str, Run]() for instance in instances}
    default = task.space.build_configuration()[PARAMETER]
    for run in task.runner.runs:
        name = str(dict(run.request.changes).get(PARAMETER, default))
        if name in names and run.request.instance in rows:
            rows[run.request.instance][name] = run
    return rows


def compute_instance_features(
    runner: Runner,
    family: Measuring,
    instances: Sequence[Instance],
    deadline_s: float,
    cached_features: dict[Instance, InstanceFeatures],
) -> dict[Instance, InstanceFeatures]:
    """Return `cached_features`, plus the features of `instances` that finish by `deadline_s`."""
    runner.progress.stage("Computing features")
    features, failure, limit_s = dict(cached_features), "", runner.time_limit_s + _IMPORT_TIME_S
    calls = (
        (i, Call(family.describe, (i.data,), limit_s))
        for i in instances
        if i not in cached_features
    )
    for instance, call_result in runner.dispatcher.stream_results(calls, lambda: deadline_s):
        features[instance] = call_result.value or []
        if call_result.status != "returned":
            failure = f"{instance.name}: {call_result.message or 'timeout'}"
            runner.progress.warn(f"Feature computation failed on {failure}.")
    if failure and not any(features.values()):
        cause = f"feature computation fails on every instance, such as {failure}"
        raise InputError(f"{cause}; correct the `features` function or the instances")
    return features


def merge_feature_groups(features: InstanceFeatures) -> dict[str, float]:
    """Return the values of all groups in `features`, by feature name."""
    return {name: value for _, values, _ in features for name, value in values.items()}
