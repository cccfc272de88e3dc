"""Running a candidate on all training instances, and the baseline where that is informative.

The next runs are a function of the runs so far, so a resumed job finds them in the log.
"""

import math
import os
import zlib
from collections.abc import Iterator, Sequence, Sized
from dataclasses import fields, is_dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.instances import Instance
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, Changes, Request, Run
from algofit.search.racing.regressions import (
    Assessment,
    PairedRuns,
    Regression,
    RegressionDetector,
    compute_severe_time_s,
)
from algofit.search.racing.run_history import RunHistory
from algofit.search.task import SearchTask

_SEED, _REPEAT_SEED = 2**21 - 1, 2**21 - 2  # between the race's seeds and the held-out test's
_MIN_BATCH_SIZE = 8
_MAX_CRITICAL_COUNT = 5
_CAP_MARGIN = 1.01
# Cap on a new instance, as a multiple of the slowest completed run.
_SLOWEST_RUN_FACTOR = 3.0
# Baseline cap as a fraction of an unusual run's time. A slower baseline shows no regression.
_BASELINE_CAP_FRACTION = 0.5
_UNUSUAL_Z_SCORE = 4.0

type _Key = tuple[str, int]
"""An instance's digest and a seed."""
_MAX_INSPECTED_COUNT = 2000  # with more instances, only `Instance.size` is used
_HEAD_BYTES = 2**14
_MAX_DEPTH = 2
# Minimum std of a log feature, so that a nearly constant feature does not dominate.
_MIN_FEATURE_STD = 0.05
_MAD_TO_STD = 1.4826


class Deadlines(NamedTuple):
    """The deadlines for running new instances, and for following up on suspicious runs."""

    screening_s: float
    follow_up_s: float


class IncumbentValidator:
    """Looks for regressions of candidates on the training instances of `task`.

    In order of priority, it follows up on suspicious runs, runs the candidate alone on new
    instances with outliers first, and runs the baseline where the candidate did worst.
    """

    def __init__(self, task: SearchTask, history: RunHistory, deadlines: Deadlines) -> None:
        self._task, self._history, self._deadlines = task, history, deadlines
        self._is_time = history.metric.kind == "time"
        instances = {i.digest: i for i in [*task.instances, *task.reserved]}
        self._instances = sort_outliers_first([instances[digest] for digest in sorted(instances)])
        is_time_reported = get_capabilities(task.runner.family).reports_runtime
        self._detector = RegressionDetector(history, len(instances), is_time_reported)
        self._runs: dict[Changes, dict[_Key, Run]] = {}
        self._candidates: list[Changes] = []
        self._selected_keys: dict[Changes, set[_Key]] = {}
        for row in history.rows.values():
            for run in row.values():
                if run.outcome.status != "capped":  # the race's low caps make a run uninformative
                    self._record_run(run)

    def find_regressions(self, candidate: Changes) -> list[Regression] | None:
        """Run `candidate` until it regresses, or until the instances or the limits are exhausted.

        Return None if the limits allowed no comparison with the baseline on an instance where it,
        or an earlier candidate, failed or hung.
        """
        critical_instances = self._find_critical_instances()
        self._candidates.append(candidate)
        while self._run_repeats(candidate, critical_instances, self._deadlines.follow_up_s):
            if confirmed := self._assess_candidate(candidate, is_final=False).confirmed:
                return confirmed
        if any(
            (i.digest, _REPEAT_SEED) not in self._get_runs(candidate) for i in critical_instances
        ):
            return None
        while True:
            assessment = self._assess_candidate(candidate, is_final=False)
            if assessment.confirmed:
                return assessment.confirmed
            if self._run_follow_ups(candidate, assessment) or self._run_next_batch(candidate):
                continue
            assessment = self._assess_candidate(candidate, is_final=True)
            if assessment.confirmed or not self._run_follow_ups(candidate, assessment):
                break
        if regressions := assessment.confirmed or assessment.suspected:
            return regressions
        return None if self._has_unexplained_failure(candidate) else []

    def check_repair(self, changes: Changes, regressions: Sequence[Regression]) -> bool:
        """Return whether runs show that `changes` has none of `regressions`."""
        for regression in regressions:
            baseline = regression.pair.baseline
            instance, seed = baseline.request.instance, baseline.request.seed
            request = Request(changes, instance, seed, self._compute_cap_s(baseline))
            self._run_requests([request], self._deadlines.follow_up_s)
            run = self._get_runs(changes).get(_get_key(request))
            if not run or not self._detector.is_repaired(regression, run):
                return False
        return True

    def get_sample(self, candidate: Changes) -> list[PairedRuns]:
        """Return the paired runs of `candidate`, except those selected by its scores."""
        pairs = self._get_pairs(candidate)
        is_complete = len({pair.digest for pair in pairs}) == len(self._instances)
        selected_keys = set() if is_complete else self._selected_keys.get(candidate, set())
        return [
            pair
            for pair in pairs
            if pair.baseline.request.seed != _REPEAT_SEED
            and _get_key(pair.baseline.request) not in selected_keys
        ]

    def _get_runs(self, changes: Changes) -> dict[_Key, Run]:
        return self._runs.setdefault(changes, {})

    def _record_run(self, run: Run) -> None:
        self._get_runs(run.request.changes)[_get_key(run.request)] = run

    def _get_pairs(self, candidate: Changes) -> list[PairedRuns]:
        baseline_runs = self._get_runs(BASELINE)
        return [
            PairedRuns(baseline_runs[key], run)
            for key, run in self._get_runs(candidate).items()
            if key in baseline_runs and baseline_runs[key].outcome.status != "capped"
        ]

    def _get_unpaired_runs(self, candidate: Changes) -> list[Run]:
        """Return the runs of `candidate` for which the baseline has none, the worst first."""
        baseline_runs = self._get_runs(BASELINE)
        runs = (run for key, run in self._get_runs(candidate).items() if key not in baseline_runs)
        return sorted(runs, key=self._history.compute_loss, reverse=True)

    def _assess_candidate(self, candidate: Changes, is_final: bool) -> Assessment:
        pairs, sample = self._get_pairs(candidate), self.get_sample(candidate)
        return self._detector.assess_pairs(pairs, sample, is_final)

    def _find_critical_instances(self) -> list[Instance]:
        """Return the instances on which an earlier candidate failed or was stopped."""
        runs = (run for changes in self._candidates for run in self._get_runs(changes).values())
        critical = (run for run in runs if run.outcome.failed or self._detector.is_unfinished(run))
        return list(dict.fromkeys(run.request.instance for run in critical))[:_MAX_CRITICAL_COUNT]

    def _has_unexplained_failure(self, candidate: Changes) -> bool:
        """Return whether an unpaired run failed, or hung although the baseline never has."""
        is_unfinished = self._detector.is_unfinished
        has_hard_instances = any(map(is_unfinished, self._get_runs(BASELINE).values()))
        return any(
            run.outcome.failed or (is_unfinished(run) and not has_hard_instances)
            for run in self._get_unpaired_runs(candidate)
        )

    def _run_follow_ups(self, candidate: Changes, assessment: Assessment) -> bool:
        """Repeat suspected regressions, or else pair unusual runs with baseline runs."""
        deadline_s = self._deadlines.follow_up_s
        suspects = [
            regression.pair.baseline.request.instance for regression in assessment.suspected
        ]
        if self._run_repeats(candidate, suspects, deadline_s):
            return True
        requests = [
            Request(
                BASELINE, run.request.instance, run.request.seed, self._compute_baseline_cap_s(run)
            )
            for run in self._find_unusual_runs(candidate)
        ]
        return self._run_baseline(candidate, requests, deadline_s)

    def _run_next_batch(self, candidate: Changes) -> bool:
        """Run `candidate` on new instances, or else the baseline on unpaired instances."""
        deadline_s, runs = self._deadlines.screening_s, self._get_runs(candidate)
        evaluated_digests, cap_s = (
            {digest for digest, _ in runs},
            self._compute_screening_cap_s(candidate),
        )
        baseline_runs = {key[0]: run for key, run in self._get_runs(BASELINE).items()}
        requests = [
            Request(candidate, instance, baseline.request.seed, self._compute_cap_s(baseline))
            if (baseline := baseline_runs.get(instance.digest))
            else Request(candidate, instance, _SEED, cap_s)
            for instance in self._instances
            if instance.digest not in evaluated_digests
        ]
        if requests:
            # Half of the remaining runs are kept for the follow-up.
            batch_size = min(self._get_batch_size(candidate), self._count_remaining_runs() // 2)
            return self._run_requests(requests[:batch_size], deadline_s)
        paired_digests = {pair.digest for pair in self._get_pairs(candidate)}
        capped_instances = dict.fromkeys(
            run.request.instance
            for run in runs.values()
            if run.outcome.status == "capped" and run.request.instance.digest not in paired_digests
        )
        if self._run_repeats(candidate, list(capped_instances), deadline_s):
            return True
        worst_runs = {
            run.request.instance.digest: run
            for run in self._get_unpaired_runs(candidate)
            if run.request.instance.digest not in paired_digests
        }
        requests = [
            Request(BASELINE, r.request.instance, r.request.seed) for r in worst_runs.values()
        ]
        if requests:
            return self._run_baseline(candidate, requests, deadline_s)
        unpaired = [i for i in self._instances if i.digest not in paired_digests]
        return self._run_repeats(candidate, unpaired, deadline_s)

    def _find_unusual_runs(self, candidate: Changes) -> list[Run]:
        """Return the unpaired runs that failed, were stopped, or scored far worse than most."""
        if not (runs := list(self._get_runs(candidate).values())):
            return []
        if self._is_time:
            times_s = [self._detector.get_elapsed_s(run) for run in runs]
            threshold_s = compute_severe_time_s(median(times_s))
            flags = [time_s > threshold_s for time_s in times_s]
        else:
            z_scores = compute_robust_z_scores(list(map(self._history.compute_loss, runs)), 1e-6)
            flags = (z_scores > _UNUSUAL_Z_SCORE).tolist()
        outliers = {run for run, is_outlier in zip(runs, flags, strict=True) if is_outlier}
        return [
            run
            for run in self._get_unpaired_runs(candidate)
            if run in outliers or run.outcome.failed or self._detector.is_unfinished(run)
        ]

    def _run_baseline(self, candidate: Changes, requests: list[Request], deadline_s: float) -> bool:
        """Run a batch of baseline `requests` that the scores of `candidate` have selected."""
        batch = requests[: self._get_batch_size(BASELINE)]
        self._selected_keys.setdefault(candidate, set()).update(map(_get_key, batch))
        return self._run_requests(batch, deadline_s)

    def _run_repeats(
        self, candidate: Changes, instances: list[Instance], deadline_s: float
    ) -> bool:
        """Run the baseline with another seed on a batch of `instances`, and then `candidate`."""
        baseline_runs, runs = self._get_runs(BASELINE), self._get_runs(candidate)
        pending = [
            instance for instance in instances if (instance.digest, _REPEAT_SEED) not in runs
        ]
        batch = pending[: self._task.runner.dispatcher.jobs]
        self._run_requests([Request(BASELINE, i, _REPEAT_SEED) for i in batch], deadline_s)
        requests = [
            Request(candidate, instance, _REPEAT_SEED, self._compute_cap_s(baseline))
            for instance in batch
            if (baseline := baseline_runs.get((instance.digest, _REPEAT_SEED)))
        ]
        return self._run_requests(requests, deadline_s)

    def _run_requests(self, requests: Sequence[Request], deadline_s: float) -> bool:
        """Start the missing runs until `deadline_s`, and return whether any of them ended.

        An active run may continue until the final deadline, since it may be the one that hangs.
        """
        runner = self._task.runner

        def get_cap_s(*_: object) -> float:
            return math.inf if runner.dispatcher.clock() < deadline_s else 0.0

        missing = [r for r in requests if _get_key(r) not in self._get_runs(r.changes)]
        allowed = missing[: self._count_remaining_runs()]
        runs = runner.batch("validate", allowed, self._deadlines.follow_up_s, get_cap_s)
        for run in runs.values():
            self._record_run(run)
        return bool(runs)

    def _count_remaining_runs(self) -> int:
        remaining_count = self._task.max_runs - len(self._task.runner.runs)
        return int(min(max(remaining_count, 0), 4 * len(self._instances) + _MIN_BATCH_SIZE))

    def _get_batch_size(self, changes: Changes) -> int:
        """Return a size that keeps the workers busy, and the number of assessments logarithmic."""
        job_count = self._task.runner.dispatcher.jobs
        return max(_MIN_BATCH_SIZE, 2 * job_count, len(self._get_runs(changes)) // 4)

    def _compute_cap_s(self, baseline: Run) -> float:
        """Return the cap at which a run is severely slower than `baseline`."""
        if not self._is_time or baseline.outcome.status == "capped":
            return math.inf
        return _CAP_MARGIN * compute_severe_time_s(self._detector.get_elapsed_s(baseline))

    def _compute_baseline_cap_s(self, unusual_run: Run) -> float:
        if not self._is_time or unusual_run.outcome.failed:
            return math.inf
        return _BASELINE_CAP_FRACTION * self._detector.get_elapsed_s(unusual_run)

    def _compute_screening_cap_s(self, candidate: Changes) -> float:
        """Return the cap of `candidate` on new instances; normal runs rarely reach it."""
        if not self._is_time:
            return math.inf
        baseline_times_s, times_s = (
            [self._detector.get_time_s(run) for run in runs if run.outcome.status == "ok"]
            for runs in (self._get_runs(BASELINE).values(), self._get_runs(candidate).values())
        )
        severe_s = _CAP_MARGIN * compute_severe_time_s(median(baseline_times_s or [math.inf]))
        return max(severe_s, _SLOWEST_RUN_FACTOR * max(times_s, default=0.0))


def _get_key(request: Request) -> _Key:
    return request.instance.digest, request.seed


def sort_outliers_first(instances: Sequence[Instance]) -> list[Instance]:
    """Return `instances` by descending robust z-score of their most unusual feature.

    The features need no parsing, and so cost the same for every family. The order of instances
    with equal features is kept.
    """
    is_inspected = len(instances) <= _MAX_INSPECTED_COUNT
    rows = [
        {"size": instance.size} | (dict(_measure_data(instance.data)) if is_inspected else {})
        for instance in instances
    ]
    distances = np.zeros(len(rows))
    for name in {name for row in rows for name in row}:
        column = np.log1p([row.get(name, 0) for row in rows])
        distances = np.maximum(distances, np.abs(compute_robust_z_scores(column, _MIN_FEATURE_STD)))
    return [instances[index] for index in np.argsort(-distances, kind="stable").tolist()]


def compute_robust_z_scores(values: ArrayLike, min_std: float) -> NDArray[np.float64]:
    """Return the deviations of `values` from their median, in robust standard deviations."""
    deviations = np.asarray(values, float) - np.median(np.asarray(values, float))
    return np.asarray(deviations / max(_MAD_TO_STD * np.median(np.abs(deviations)), min_std))


def _measure_data(data: object, name: str = "", depth: int = 0) -> Iterator[tuple[str, float]]:
    """Yield named, nonnegative features of a file, an array, a collection or a dataclass."""
    if isinstance(data, Path):
        yield from _measure_file(data, name)
    elif isinstance(data, np.ndarray):
        yield f"{name}/element_count", data.size
    elif is_dataclass(data) and depth < _MAX_DEPTH:
        for field in fields(data):
            value = getattr(data, field.name, None)
            yield from _measure_data(value, f"{name}/{field.name}", depth + 1)
    elif shape := getattr(data, "shape", None):  # a sparse matrix rejects len()
        yield f"{name}/row_count", shape[0] if isinstance(shape, tuple) else 0
    elif isinstance(data, Sized) and shape is None:
        yield f"{name}/length", len(data)


def _measure_file(path: Path, name: str) -> Iterator[tuple[str, float]]:
    """Yield a file's size, and two features of its first bytes that depend on its structure."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head, size = file.read(_HEAD_BYTES), os.fstat(file.fileno()).st_size
    yield f"{name}/byte_count", size
    yield f"{name}/line_length", len(head) / (head.count(b"\n") + 1)
    yield f"{name}/compression_ratio", len(head) / len(zlib.compress(head, 1))
