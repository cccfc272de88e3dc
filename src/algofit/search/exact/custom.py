"""The search for a family that provides its own optimizer."""

import math
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import Any

from algofit.core.errors import AlgofitError
from algofit.core.instances import compute_group_weights
from algofit.core.spill_file import get_instance_data
from algofit.pieces.optimum import Sample, Solvable
from algofit.runs.dispatch import Call
from algofit.runs.run import BASELINE, Request
from algofit.search.exact.uniform_bounds import compute_uniform_bounds
from algofit.search.racing.encoding import to_changes
from algofit.search.task import (
    EXACT_STOP_REASON,
    SWEEP_FRACTION,
    SearchDetails,
    SearchResult,
    SearchTask,
    TrainingScores,
    build_curve,
)

# Baseline runs that are timed to estimate the duration of the held-out test.
_TIMING_RUN_COUNT = 9
_RUN_OVERHEAD_S = 1e-4  # added to the measured time of each run


class CustomSearch:
    """Calls ``family.optimum`` on the training instances, and checks its predicted score."""

    def __init__(self, task: SearchTask, family: Solvable) -> None:
        self._task, self._family = task, family
        self._deadline_s = math.inf
        self._result = SearchResult(BASELINE, SearchDetails("pieces"))

    def run_search(self) -> None:
        task, runner = self._task, self._task.runner
        runner.progress.stage("Searching")
        timed_instances = task.instances[:: math.ceil(len(task.instances) / _TIMING_RUN_COUNT)]
        runs = runner.batch(
            "train", [Request(BASELINE, instance, 0) for instance in timed_instances]
        )
        pair_time_s = 2 * (median(run.outcome.seconds for run in runs.values()) + _RUN_OVERHEAD_S)
        self._deadline_s = task.get_partial_deadline_s(SWEEP_FRACTION, pair_time_s)
        instance_data = get_instance_data(task.instances)
        groups = [instance.group for instance in task.instances]
        weights = runner.metric.compute_weights(groups)
        optimum = self._family.optimum(
            Sample(
                instance_data,
                weights / weights.sum(),
                task.space,
                self._get_remaining_s,
                self._map_parallel,
            )
        )
        inexact_reason = optimum.doubt
        if not math.isclose(optimum.promised, optimum.fitted, rel_tol=1e-8, abs_tol=1e-12):
            inexact_reason = (
                f"the pieces predict {optimum.promised:.10g}, but runs give {optimum.fitted:.10g}"
            )
        is_exhaustive = optimum.method == "pieces" and not optimum.compared
        is_exact = is_exhaustive and not inexact_reason
        early_stop_reason = "it found no further improvement" if self._get_remaining_s() > 0 else ""
        name = task.space.free[0].name
        landscape = optimum.landscape
        curve = build_curve(name, landscape, runner.metric) if landscape else None
        bounds = None
        if is_exhaustive:
            bounds = compute_uniform_bounds(task, compute_group_weights(groups))
        notes = list(optimum.notes)
        if inexact_reason:
            notes.append(f"The result is not proven optimal: {inexact_reason}.")
        details = SearchDetails(
            optimum.method,
            exact=is_exact,
            stop_reason=EXACT_STOP_REASON if is_exact else early_stop_reason,
            landscape=curve,
            uniform=bounds,
            chart=optimum.chart,
            whole=optimum.whole,
            example=optimum.example,
        )
        self._result = SearchResult(
            to_changes(task.space, optimum.setting),
            details,
            train=TrainingScores(
                optimum.compared or len(instance_data), optimum.baseline, optimum.fitted
            ),
            pair_time_s=pair_time_s,
            notes=notes,
        )

    def get_result(self) -> SearchResult:
        return self._result

    def _get_remaining_s(self) -> float:
        self._task.runner.dispatcher.on_tick()
        return self._deadline_s - self._task.runner.dispatcher.clock()

    def _map_parallel(
        self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]
    ) -> Iterator[tuple[Any, Any]]:
        calls = ((call_arguments, Call(function, call_arguments)) for call_arguments in arguments)
        for call_arguments, call_result in self._task.runner.dispatcher.stream_results(
            calls, lambda: self._deadline_s
        ):
            if call_result.status != "returned":
                raise AlgofitError(f"the search failed: {call_result.message}")
            yield call_arguments, call_result.value
