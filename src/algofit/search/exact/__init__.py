"""The exact search: compute each instance's landscape, sum them, and select the optimum.

A case is one combination of values of the discrete parameters. A crossing is a parameter value at
which two pieces of a landscape meet.
"""

import math
from dataclasses import dataclass, field, replace
from functools import reduce
from statistics import median_low
from typing import ClassVar

import numpy as np

from algofit.certificate.comparison import Comparison
from algofit.core.durations import format_duration
from algofit.core.errors import AlgofitError
from algofit.core.instances import Instance, compute_group_weights
from algofit.core.space import Configuration
from algofit.pieces.landscape import Landscape
from algofit.pieces.sweep import Line
from algofit.pieces.tracing.trace import Untraceable
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, Changes, Request
from algofit.search.exact.line_search import LineSearch
from algofit.search.exact.sweep import (
    Sweep,
    list_cases,
    list_continuous_parameters,
    needs_line_search,
    shuffle_instance_indices,
)
from algofit.search.exact.uniform_bounds import compute_uniform_bounds
from algofit.search.racing import RacingSearch
from algofit.search.racing.encoding import to_changes
from algofit.search.task import (
    EXACT_STOP_REASON,
    SWEEP_FRACTION,
    Search,
    SearchDetails,
    SearchResult,
    SearchTask,
    build_curve,
    compute_training_scores,
    format_relative_score,
)

# Fraction of the time budget for tracing. The rest is reserved for a fallback race.
_TRACING_FRACTION = 0.5
# Fraction of the time budget for sweeps that run a solver, which makes the test slow too.
_SOLVING_FRACTION = 0.8
_DEFAULT_TRACING_TIME_S = 60.0  # if the job has a run limit but no time budget
# Limit on attempts to confirm an optimum, which rounding at a crossing can invalidate.
_MAX_CONFIRMATION_COUNT = 8
# Initial runs that are timed. One of them may include compilation.
_TIMING_RUN_COUNT = 3
# Fraction of a parameter's range within which a piece may be a rounding artifact.
_ROUNDING_TOLERANCE = 1e-9


@dataclass(eq=False)
class _CaseOptimum:
    """The best configuration of one case.

    Attributes
    ----------
    value
        Its mean transformed score on `instances`, signed so that higher is better.
    excluded_points
        Parameter values at which runs contradicted `mean_landscape`.
    """

    configuration: Configuration
    value: float
    instances: list[Instance]
    sweep: Sweep | None = None
    mean_landscape: Landscape | None = None
    excluded_points: list[float] = field(default_factory=list)


class ExactOrRacingSearch:
    """Runs the exact search, and races instead if the landscapes cannot be traced."""

    priority: ClassVar[int] = 100

    @classmethod
    def accepts_task(cls, task: SearchTask) -> bool:
        capabilities = get_capabilities(task.runner.family)
        traceable = capabilities.traceable
        if not (capabilities.sweepable or traceable) or not (cases := list_cases(task.space)):
            return False
        if capabilities.sweepable or not traceable:
            return True
        # A line search proves no optimum, so it must not exceed the user's run limit.
        exceeds_run_limit = task.max_runs < math.inf and needs_line_search(task.space, cases)
        return not exceeds_run_limit and traceable.obstacle() != ""

    def __init__(self, task: SearchTask) -> None:
        capabilities = get_capabilities(task.runner.family)
        self._task = task
        self._can_fall_back = capabilities.is_isolated or not capabilities.sweepable
        self._obstacle: str | None = None
        if capabilities.traceable and not capabilities.sweepable:
            self._obstacle = capabilities.traceable.obstacle()
            now_s = task.runner.dispatcher.clock()
            remaining_s = task.end_s(0) - now_s
            deadline_s = now_s + (
                _TRACING_FRACTION * remaining_s
                if remaining_s < math.inf
                else _DEFAULT_TRACING_TIME_S
            )
        else:
            deadline_s = task.get_partial_deadline_s(
                _SOLVING_FRACTION if capabilities.is_isolated else SWEEP_FRACTION
            )
        self._search: Search = ExactSearch(task, list_cases(task.space) or [], deadline_s)

    def run_search(self) -> None:
        if not self._can_fall_back:
            return self._search.run_search()
        runner = self._task.runner
        if not self._obstacle and any(entry.policy.starts_race for entry in runner.resumed_entries):
            self._obstacle = (
                "the job began as a race; choose another directory to try tracing again"
            )
        if not self._obstacle:
            try:
                return self._search.run_search()
            except Untraceable as error:
                self._obstacle = str(error)
        runner.progress.note(self._format_note())
        self._search = RacingSearch(replace(self._task, start_s=runner.dispatcher.clock()))
        return self._search.run_search()

    def get_result(self) -> SearchResult:
        result = self._search.get_result()
        if not self._obstacle:
            return result
        return replace(result, notes=[self._format_note(), *result.notes])

    def _format_note(self) -> str:
        return f"Racing instead of an exact search: {self._obstacle}."


class ExactSearch:
    """Finds the global optimum of the training score along one real parameter, in each case.

    With several real parameters it uses :class:`LineSearch`, which does not prove optimality.
    """

    def __init__(self, task: SearchTask, cases: list[Configuration], deadline_s: float) -> None:
        self._task, self._cases, self._deadline_s = task, cases, deadline_s
        self._sign = task.runner.metric.sign
        self._capabilities = get_capabilities(task.runner.family)
        self._sweeps: list[Sweep] = []
        self._line_searches: list[LineSearch] = []
        self._discrete_candidates: list[_CaseOptimum] = []
        self._result: SearchResult | None = None
        self._first_run_s = 0.0

    def run_search(self) -> None:
        """Search every case, or raise :class:`Untraceable` if tracing fails."""
        task, clock = self._task, self._task.runner.dispatcher.clock
        # Each case gets an equal fraction of the remaining time. Tracing instead projects its total
        # time, and either completes or fails.
        is_time_divided = not self._capabilities.traceable
        if not self._capabilities.is_isolated:
            self._measure_first_run_times()
        for case_index, case in enumerate(self._cases):
            reals = list_continuous_parameters(task.space, case)
            remaining_count = len(self._cases) - case_index
            case_deadline_s = clock() + (self._deadline_s - clock()) / remaining_count
            if len(reals) > 1:
                self._line_searches.append(LineSearch(task, case, reals))
                self._line_searches[-1].search_until(case_deadline_s)
            elif reals:
                self._sweeps.append(Sweep(task, Line.from_parameter(reals[0], case)))
                self._sweeps[-1].compute_landscapes(
                    case_deadline_s if is_time_divided else self._deadline_s, remaining_count
                )
            else:
                comparison = self._compare_with_baseline(
                    to_changes(task.space, case), list(task.instances)
                )
                self._discrete_candidates.append(
                    _CaseOptimum(case, self._compute_value(comparison), list(task.instances))
                )
        for sweep in self._sweeps:
            if not sweep.is_complete:
                sweep.compute_landscapes(self._deadline_s)
        if not (candidates := self._list_candidates()):
            raise AlgofitError("the budget ended before one landscape was listed", "raise `budget`")
        self._result = self._create_result(self._select_best(candidates))
        task.runner.progress.stage("Running the optimum")
        self._result = self._confirm_optimum(candidates)

    def get_result(self) -> SearchResult:
        if self._result:
            return self._result
        best = max(self._list_candidates(), key=lambda candidate: candidate.value, default=None)
        return (
            self._create_result(best) if best else SearchResult(BASELINE, SearchDetails("pieces"))
        )

    def _measure_first_run_times(self) -> None:
        """Reserve time for the held-out test, in which each instance's first run may be slow."""
        task = self._task
        requests = [
            Request(BASELINE, task.instances[k], 0)
            for k in shuffle_instance_indices(task)[:_TIMING_RUN_COUNT]
        ]
        if runs := task.runner.batch("train", requests, self._deadline_s):
            self._first_run_s = median_low(run.outcome.seconds for run in runs.values())
            if self._deadline_s < math.inf:
                self._deadline_s *= task.end_s(self._first_run_s) / task.end_s(0)

    def _list_candidates(self) -> list[_CaseOptimum]:
        complete_sweeps = [sweep for sweep in self._sweeps if sweep.is_complete]
        sweeps = complete_sweeps or [sweep for sweep in self._sweeps if sweep.landscapes]
        candidates = [
            self._find_line_optimum(sweep, sweep.compute_mean_landscape(), []) for sweep in sweeps
        ]
        candidates += [
            _CaseOptimum(*line_search.best, line_search.instances)
            for line_search in self._line_searches
            if line_search.line_count
        ]
        # `max` returns the first of equal values, so ties favor the fewest changes.
        return sorted(
            [*candidates, *self._discrete_candidates],
            key=lambda c: len(self._task.space.get_changes(c.configuration)),
        )

    def _select_best(self, candidates: list[_CaseOptimum]) -> _CaseOptimum:
        """Return the candidate of maximum value, or of maximum gain if their instances differ."""
        if len({tuple(map(id, candidate.instances)) for candidate in candidates}) == 1:
            return max(candidates, key=lambda candidate: candidate.value)
        return max(
            candidates,
            key=lambda candidate: (
                candidate.value
                - self._compute_value(self._compare_with_baseline(BASELINE, candidate.instances))
            ),
        )

    def _find_line_optimum(
        self, sweep: Sweep, mean_landscape: Landscape, excluded_points: list[float]
    ) -> _CaseOptimum:
        (name,) = sweep.line.direction
        default = float(self._task.space[name].default)
        restricted = reduce(
            lambda landscape, point: landscape.exclude_point(point, self._sign),
            excluded_points,
            mean_landscape,
        )
        point, score = restricted.find_optimum(self._sign, default, sweep.margin)
        return _CaseOptimum(
            sweep.line.start | {name: point},
            self._sign * score,
            sweep.instances,
            sweep,
            mean_landscape,
            excluded_points,
        )

    def _confirm_optimum(self, candidates: list[_CaseOptimum]) -> SearchResult:
        """Run the best of `candidates` to confirm its predicted score, and return the result.

        A candidate that rounding invalidates is replaced by the next best point on its line.
        """
        task, runner = self._task, self._task.runner
        for _ in range(_MAX_CONFIRMATION_COUNT):
            best = self._select_best(candidates)
            result = self._create_result(best)
            train = self._compare_with_baseline(result.changes, best.instances)
            max_score = float(np.abs(runner.metric.transform_scores(train.compute_scores())).max())
            has_failed = any(run.outcome.status != "ok" for _, run in train.runs)
            is_confirmed = (
                not has_failed
                and abs(self._compute_value(train) - best.value) <= 1e-9 * max_score + 1e-12
            )
            if is_confirmed or not (next_best := self._find_next_optimum(best)):
                break
            candidates[candidates.index(best)] = next_best

        inexact_reasons = [sweep.inexact_reason for sweep in self._sweeps if sweep.inexact_reason]
        if (
            not is_confirmed
            and self._capabilities.traceable
            and any(runner.is_unscored(run) for _, run in train.runs)
        ):
            raise Untraceable("runs of the optimum reach the time limit; raise --time-limit")
        scored = self._select_scored(train)
        baseline, fitted = scored.compute_aggregates()
        if not is_confirmed:
            predicted = runner.metric.invert_transform(self._sign * best.value)
            mismatch = f"the landscapes predict {predicted:.10g}, but runs give {fitted:.10g}"
            if any(run.outcome.status == "timeout" for _, run in train.runs):
                mismatch += ", because some timed out; raise --time-limit"
            if self._capabilities.traceable and (has_failed or not inexact_reasons):
                raise Untraceable(mismatch)
            inexact_reasons.append(mismatch)
        covered_counts = [len(search.instances) for search in self._sweeps]
        covered_counts += [
            len(search.instances) if search.line_count else 0 for search in self._line_searches
        ]
        if (min_count := min(covered_counts, default=len(task.instances))) < len(task.instances):
            coverage = f"{min_count:,} of the {len(task.instances):,} training instances"
            qualifier = " for one of the choices" if max(covered_counts) > min_count else ""
            inexact_reasons.append(f"the budget allowed the landscapes of {coverage}{qualifier}")
        is_exact = not inexact_reasons and not self._line_searches
        runner.progress.best(format_relative_score(runner.metric, baseline, fitted))
        case_landscapes = [sweep.list_landscapes() for sweep in self._sweeps] if is_exact else []
        weights = compute_group_weights([instance.group for instance in task.instances])
        run_s = float(np.median([run.outcome.seconds for run, _ in train.runs]))
        details = replace(
            result.details,
            exact=is_exact,
            starved=bool(covered_counts) and not any(covered_counts),
            stop_reason=self._explain_stop(is_exact),
            uniform=compute_uniform_bounds(task, weights, case_landscapes, len(self._cases), train),
        )
        return SearchResult(
            result.changes,
            details,
            train=compute_training_scores(scored),
            pair_time_s=run_s + max(run_s, self._first_run_s),
            notes=[f"The result is not proven optimal: {inexact_reasons[-1]}."]
            if inexact_reasons
            else [],
        )

    def _explain_stop(self, is_exact: bool) -> str:
        """Return why the search has ended with time left, if it has."""
        if is_exact:
            return EXACT_STOP_REASON
        if self._task.runner.dispatcher.clock() >= self._deadline_s:
            return ""
        return (
            "restarts found nothing better" if self._line_searches else "every landscape was listed"
        )

    def _find_next_optimum(self, best: _CaseOptimum) -> _CaseOptimum | None:
        """Return the next best point on a traced line if `best` is at a crossing, or else None."""
        if not (best.sweep and best.mean_landscape and any(best.sweep.resolution)):
            return None
        line = best.sweep.line
        point = float(best.configuration[next(iter(line.direction))])
        if np.abs(best.mean_landscape.edges - point).min() > _ROUNDING_TOLERANCE * (
            line.high - line.low
        ):
            return None
        best.excluded_points.append(point)
        return self._find_line_optimum(best.sweep, best.mean_landscape, best.excluded_points)

    def _compare_with_baseline(self, changes: Changes, instances: list[Instance]) -> Comparison:
        runner = self._task.runner
        pairs = [(Request(BASELINE, i, 0), Request(changes, i, 0)) for i in instances]
        runs = runner.batch("train", [request for pair in pairs for request in pair])
        paired = [(runs[a], runs[b]) for a, b in pairs]
        return Comparison(runner.metric, runner.time_limit_s, paired)

    def _select_scored(self, train: Comparison) -> Comparison:
        """Return `train` without the pairs for which a score would have to be imputed."""
        is_unscored = self._task.runner.is_unscored
        if not (pairs := [pair for pair in train.runs if not any(map(is_unscored, pair))]):
            raise self._create_censoring_error()
        return replace(train, runs=pairs)

    def _create_censoring_error(self) -> AlgofitError:
        limit = format_duration(self._task.runner.time_limit_s)
        return AlgofitError(
            f"training runs gave no score within the automatic time limit of {limit}",
            "raise `budget` or give `time_limit`",
        )

    def _compute_value(self, train: Comparison) -> float:
        if any(self._task.runner.is_unscored(run) for _, run in train.runs):
            raise self._create_censoring_error()
        return self._sign * float(train.metric.transform_scores(train.compute_aggregates()[1]))

    def _create_result(self, best: _CaseOptimum) -> SearchResult:
        changes = to_changes(self._task.space, best.configuration)
        if self._line_searches:
            line_count = sum(line_search.line_count for line_search in self._line_searches)
            return SearchResult(changes, SearchDetails("lines", lines=line_count))
        sweep = best.sweep or next((other for other in self._sweeps if other.landscapes), None)
        if not sweep:
            return SearchResult(changes, SearchDetails("pieces"))
        (name,) = sweep.line.direction
        curve = build_curve(
            name, best.mean_landscape or sweep.compute_mean_landscape(), self._task.runner.metric
        )
        return SearchResult(changes, SearchDetails("pieces", landscape=curve))
