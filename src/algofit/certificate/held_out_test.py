"""The held-out test: its size, its reserved time, and its execution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean
from typing import TypeGuard

import numpy as np

from algofit.certificate.comparison import Comparison, RunPair
from algofit.certificate.decision import find_training_failures
from algofit.core.instances import MIN_HELD_OUT_GROUPS, Instance, group_instances
from algofit.runs.answer_validator import find_unverified_answers
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, Changes, Request, Run
from algofit.runs.runner import Runner

_TIME_SAFETY_FACTOR = 1.1  # multiplies the estimated duration of the test
_MAX_BUDGET_RATIO = 1.04  # the test stops at this multiple of the budget
_REPORT_TIME_S = 1.5  # for writing the report
_MIN_CAP_RATIO = 3.0  # of a baseline run's cap to the longest candidate run
_RECENT_RUN_COUNT = 64  # from which the candidate's run time is estimated
_SEED_RANGE = (2**21, 2**22)  # disjoint from the seeds of the search


@dataclass(frozen=True, kw_only=True)
class HeldOutResult:
    """The comparisons that a held-out test made.

    Attributes
    ----------
    comparison
        Of the baseline and the candidate.
    reference_comparison, network_comparison
        Of the baseline and the reference configuration, and of that and the candidate. Both are
        None if there is no reference configuration.
    configurations, instances
        Everything that the test ran.
    available_count, planned_count
        How many instances were held out, and how many of them the budget allowed.
    """

    comparison: Comparison
    reference_comparison: Comparison | None
    network_comparison: Comparison | None
    configurations: Sequence[Changes]
    instances: Sequence[Instance]
    available_count: int
    planned_count: int


@dataclass(frozen=True)
class HeldOutTest:
    """A comparison on held-out instances, planned from training runs only.

    In the methods, `pair_time_s` is the expected total time of the runs on one instance.

    Attributes
    ----------
    budget_fraction
        The maximum fraction of `budget_s` to plan for the test.
    max_instances
        The maximum number of instances to test on.
    """

    instances: Sequence[Instance]
    budget_s: float
    jobs: int
    seed: int
    budget_fraction: float = 0.22
    max_instances: float = 10_000

    def compute_instance_count(self, pair_time_s: float) -> int:
        """Return the number of instances that fit in the test's fraction of the budget."""
        count_in_budget = (
            self.budget_fraction
            * self.budget_s
            * self.jobs
            / (_TIME_SAFETY_FACTOR * max(pair_time_s, 1e-9))
        )
        return int(
            min(len(self.instances), self.max_instances, max(count_in_budget, MIN_HELD_OUT_GROUPS))
        )

    def compute_search_deadline_s(self, pair_time_s: float) -> float:
        """Return the job time at which the search must stop to leave time for the test."""
        instance_count = self.compute_instance_count(pair_time_s)
        reserve_s = (
            _TIME_SAFETY_FACTOR * pair_time_s * (instance_count / self.jobs + 0.5)
            if instance_count
            else 0
        )
        return max(self.budget_s - reserve_s - _REPORT_TIME_S, 0.3 * self.budget_s)

    def evaluate_candidate(
        self, runner: Runner, candidate: Changes, reference: Changes | None, pair_time_s: float
    ) -> HeldOutResult | None:
        """Compare `candidate` with the baseline, or return None if no instance is held out.

        `reference` is the configuration without a network, if `candidate` has one.
        """
        if not self.instances:
            return None
        runner.progress.stage("Testing on held-out instances")
        configurations = [BASELINE, *([] if reference is None else [reference]), candidate]
        training_runs = list(runner.runs)
        runs = self.run_configurations(runner, configurations, pair_time_s)

        def compare_with_baseline(index: int) -> Comparison:
            unverified = find_unverified_answers(runner.runs, configurations[index])
            failures = find_training_failures(training_runs, configurations[index])
            return compare_runs(runner, runs[0], runs[index], [*unverified, *failures])

        return HeldOutResult(
            comparison=compare_with_baseline(-1),
            reference_comparison=None if reference is None else compare_with_baseline(1),
            network_comparison=None
            if reference is None
            else compare_runs(runner, runs[1], runs[2]),
            configurations=configurations,
            instances=list({run.request.instance: None for arm in runs for run in arm if run}),
            available_count=len(self.instances),
            planned_count=len(runs[0]),
        )

    def run_configurations(
        self, runner: Runner, configurations: Sequence[Changes], pair_time_s: float
    ) -> list[list[Run | None]]:
        """Return the runs of each of `configurations` (the baseline first) on the same instances.

        The runs on one instance share a seed, and their order is reversed on every other instance.
        If `pair_time_s` was an underestimate, the test stops at the end of the budget, and a run
        that never started is None.
        """
        rng = np.random.default_rng([self.seed, 2])
        groups = group_instances(sorted(self.instances, key=lambda instance: instance.digest))
        order = rng.permutation(len(groups))[: self.compute_instance_count(pair_time_s)]
        rounds = zip_longest(*(groups[index] for index in order))
        chosen = [instance for members in rounds for instance in members if instance][
            : self.compute_instance_count(pair_time_s)
        ]
        seeds = rng.integers(*_SEED_RANGE, len(chosen)).tolist()
        cases = [
            [Request(changes, instance, seed) for changes in configurations]
            for instance, seed in zip(chosen, seeds, strict=True)
        ]
        requests = [
            r for index, case in enumerate(cases) for r in (case[::-1] if index % 2 else case)
        ]
        has_deadline = runner.metric.timed and self.budget_s < math.inf
        get_cap = self._create_cap_function(runner) if has_deadline else None
        runs = runner.batch("test", requests, compute_cap_s=get_cap)
        return [[runs.get(request) for request in arm] for arm in zip(*cases, strict=True)]

    def _create_cap_function(self, runner: Runner) -> Callable[[Request, int], float]:
        """Return the function that gives a run's cap, from the number of runs not yet started.

        Only the deadline caps a candidate. A baseline run that has lost clearly is also capped, to
        leave time for the other runs: its lower bound cannot overstate the gain.
        """
        deadline_s = _MAX_BUDGET_RATIO * self.budget_s - _REPORT_TIME_S
        first_index = len(runner.runs)

        def get_cap(request: Request, remaining_count: int) -> float:
            remaining_s = deadline_s - runner.dispatcher.clock()
            recent_runs = runner.runs[max(first_index, len(runner.runs) - _RECENT_RUN_COUNT) :]
            candidate_times_s = [r.wall_s for r in recent_runs if r.request.changes != BASELINE]
            if request.changes != BASELINE or not candidate_times_s:
                return remaining_s
            min_run_s = (1 + _MIN_CAP_RATIO) / 2 * fmean(candidate_times_s)
            allowed_s = remaining_s - (remaining_count - 1) * min_run_s / self.jobs
            return min(max(allowed_s, _MIN_CAP_RATIO * max(candidate_times_s)), remaining_s)

        return get_cap


def compare_runs(
    runner: Runner,
    baseline_runs: Sequence[Run | None],
    candidate_runs: Sequence[Run | None],
    other_violations: Sequence[str] = (),
) -> Comparison:
    """Return the comparison of the pairs of held-out runs that have a known winner.

    No score is imputed for a run that the budget or an automatic time limit censored. Its pair is
    left out, and becomes a violation if it could hide a regression.
    """
    metric, limit_s = runner.metric, runner.time_limit_s
    all_pairs = list(zip(baseline_runs, candidate_runs, strict=True))

    def get_score(run: Run) -> float:
        return metric.score(run.outcome, limit_s)

    def is_complete(run: Run | None) -> TypeGuard[Run]:
        return run is not None and run.outcome.status != "capped" and not runner.is_unscored(run)

    worst_baseline = max((get_score(run) for run in baseline_runs if run), default=math.inf)
    pairs, unresolved_names = list[RunPair](), list[str]()
    for baseline, candidate in all_pairs:
        if candidate is None:
            continue
        if not metric.timed:
            is_resolved = is_complete(baseline) and is_complete(candidate)
            is_suspect = is_complete(baseline) != is_complete(candidate)
        elif is_complete(baseline):
            is_resolved = is_complete(candidate)
            is_suspect = get_score(candidate) > get_score(baseline)
        else:
            lower_bound = get_score(baseline) if baseline else -math.inf
            is_resolved = is_complete(candidate) and get_score(candidate) < lower_bound
            is_suspect = candidate.outcome.failed or get_score(candidate) > worst_baseline
        if baseline and is_resolved:
            pairs.append((baseline, candidate))
        elif is_suspect:
            unresolved_names.append(candidate.request.instance.name)

    violations = list(other_violations)
    if unresolved_names:
        more_count = len(unresolved_names) - 1
        names = unresolved_names[0] + (f" and {more_count:,} more" if more_count else "")
        violations.append(
            f"the budget ended during a possible regression on {names} (raise --budget)"
            if metric.timed
            else f"the automatic time limit left it or the baseline without a score on {names} "
            "(raise --budget, or give --time-limit to count timeouts as failures)"
        )
    is_time_reported = get_capabilities(runner.family).reports_runtime
    return Comparison(metric, limit_s, pairs, violations, is_time_reported)
