"""The search of ``tune`` with ``portfolio``: Hydra, then a selector, then a regression check."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from algofit.core.instances import Instance
from algofit.core.metric import GEOMETRIC_SHIFT
from algofit.core.space import Configuration
from algofit.networks.selector import BASELINE, PARAMETER
from algofit.runs.log import LogEntry
from algofit.runs.run import BASELINE as UNCHANGED
from algofit.runs.run import Request, format_changes
from algofit.search.racing.encoding import to_changes
from algofit.search.racing.regressions import compute_severe_time_s
from algofit.search.racing.validation import sort_outliers_first
from algofit.search.task import Search, SearchDetails, SearchResult, SearchTask
from algofit.selection.hydra import Hydra, OutcomeRow
from algofit.selection.isac import cluster_instances
from algofit.selection.members import FeatureFunction, Member
from algofit.selection.performance_runs import (
    InstanceFeatures,
    compute_instance_features,
    merge_feature_groups,
)
from algofit.selection.portfolio import Portfolio

_TUNING_FRACTION = 0.62  # of the time and the runs; the rest is for the selector and the test
_FEATURE_TIME_FRACTION = 0.1  # of the tuning time, for the features that ISAC clusters
_TEST_TIME_SAFETY_FACTOR = 2.0  # the few pilot runs may miss the slow instances
_PILOT_INSTANCE_COUNT = 4  # pilot runs estimate the test time of a single configuration

_MAX_BASELINE_RUNS = 8
_BASELINE_CAP_FRACTION = 0.2  # of the portfolio's time; a slower baseline shows no regression


class PortfolioSearch:
    """Tunes up to `size` configurations with Hydra, and then learns to select among them.

    Until the selection starts, or if Hydra finds only one, the result is the first configuration.
    """

    def __init__(
        self,
        task: SearchTask,
        size: int,
        feature_function: FeatureFunction | None,
        directory: Path | None,
    ) -> None:
        self._task, self._size, self._feature_function = task, size, feature_function
        self._family, self._space = task.runner.family, task.space
        deadline_s = task.get_partial_deadline_s(_TUNING_FRACTION)
        self._tuning_task = replace(
            task, end_s=lambda _: deadline_s, max_runs=_TUNING_FRACTION * task.max_runs
        )
        self._hydra = Hydra(self._tuning_task, size, self._measure_configurations, directory)
        self._selection: Search | None = None
        self._features: dict[Instance, InstanceFeatures] = {}
        self._pair_time_s: float | None = None
        self._selected: dict[str, set[str]] = {}
        self._unevaluated_count = 0
        self._regression: str | None = None

    def run_search(self) -> None:
        self._hydra.run_rounds(self._cluster_instances)
        if len(self._hydra.configurations) > 1:
            self._learn_selector()
        else:
            self._pair_time_s = self._measure_pair_time_s()
            self._measure_single_member(self._pair_time_s)
        if (result := self.get_result()).changes:
            self._pair_time_s = result.pair_time_s
            deadline_s = self._task.end_s(result.pair_time_s / _TEST_TIME_SAFETY_FACTOR)
            names = list(self._hydra.configurations)
            self._regression = find_portfolio_regression(
                self._task, names, self._selected, deadline_s
            )

    def get_result(self) -> SearchResult:
        configurations, notes = self._hydra.configurations, self._hydra.get_notes()
        if self._regression:
            notes.append(f"The portfolio is rejected: {self._regression}.")
            details = SearchDetails(self._hydra.get_first_result().details.method)
            return SearchResult(
                UNCHANGED, details, pair_time_s=self._pair_time_s or 0.0, notes=notes
            )
        if self._selection:
            result = self._selection.get_result()
            result = replace(result, pair_time_s=_TEST_TIME_SAFETY_FACTOR * result.pair_time_s)
            if result.family:  # without a selector, the result is the family's baseline
                result = replace(result, space=result.family.space)
            for name, configuration in configurations.items():
                changes = format_changes(to_changes(self._space, configuration))
                notes.append(f"{name.capitalize()}: {changes}.")
        else:
            result = self._hydra.get_first_result()
            details = replace(result.details, exact=False)
            result = replace(result, details=details, pair_time_s=self._pair_time_s or 0.0)
            if count := self._unevaluated_count:
                notes.append(f"Training instances on which it was not validated: {count:,}.")
        if len(configurations) < self._size and (self._selection or self._pair_time_s is not None):
            notes.append(f"Useful configurations found: {len(configurations)} of {self._size}.")
        return replace(result, notes=[*notes, *result.notes])

    def _learn_selector(self) -> None:
        from algofit.selection.search import SelectionSearch

        task, portfolio = self._task, self._build_portfolio(self._hydra.configurations)
        selection_task = replace(
            task.with_family(portfolio, portfolio.space),
            start_s=task.runner.dispatcher.clock(),
            end_s=lambda pair_time_s: task.end_s(_TEST_TIME_SAFETY_FACTOR * pair_time_s),
            max_runs=(1 - _TUNING_FRACTION) * task.max_runs,
        )
        self._selection = search = SelectionSearch(
            selection_task, portfolio, cached_features=self._features
        )
        search.run_search()
        self._selected = search.selected_algorithms

    def _measure_pair_time_s(self) -> float:
        """Return the mean time of a baseline run plus a run of the only member, from pilot runs."""
        task, pair = self._task, (UNCHANGED, self._hydra.get_first_result().changes)
        sample = task.instances[:: math.ceil(len(task.instances) / _PILOT_INSTANCE_COUNT)]
        requests = [Request(changes, instance, 0) for instance in sample for changes in pair]
        runs = task.runner.batch("train", requests, task.end_s(0)).values()
        return 2 * sum(run.wall_s for run in runs) / len(runs) if runs else task.runner.time_limit_s

    def _measure_single_member(self, pair_time_s: float) -> None:
        """Run the only member on the training set, as its round may cover only one cluster."""
        task, configurations = self._task, self._hydra.configurations
        count = int(min(len(task.instances), (1 - _TUNING_FRACTION) * task.max_runs / 2))
        if self._hydra.get_first_result().changes:
            instances = sort_outliers_first(list(task.instances))[:count]
            rows = self._measure_configurations(
                configurations,
                instances,
                task.end_s(_TEST_TIME_SAFETY_FACTOR * pair_time_s),
                math.inf,
            )
            self._unevaluated_count = len(task.instances) - len(rows)

    def _build_portfolio(self, configurations: Mapping[str, Configuration]) -> Portfolio:
        members = [
            Member(name, self._family, configuration)
            for name, configuration in configurations.items()
        ]
        baseline = Member(BASELINE, self._family, self._space.build_configuration())
        return replace(
            Portfolio().with_members(members, baseline), feature_function=self._feature_function
        )

    def _cluster_instances(self) -> list[list[str]]:
        """Return clusters of the digests of training instances whose features finish in time."""
        task, runner = self._tuning_task, self._task.runner
        deadline_s = replace(task, start_s=runner.dispatcher.clock()).get_partial_deadline_s(
            _FEATURE_TIME_FRACTION
        )
        family = Portfolio(feature_function=self._feature_function)
        self._features = compute_instance_features(runner, family, task.instances, deadline_s, {})
        features = {
            i.digest: merge_feature_groups(groups) for i, groups in self._features.items() if groups
        }
        return cluster_instances(features, self._size, task.seed)

    def _measure_configurations(
        self,
        configurations: Mapping[str, Configuration],
        instances: Sequence[Instance],
        deadline_s: float,
        cap_factor: float,
    ) -> dict[str, OutcomeRow]:
        """Run `configurations` as portfolio members, so that the selection reuses the runs."""
        portfolio = self._build_portfolio(configurations)
        runner = replace(
            self._task.runner,
            family=portfolio,
            build_configuration=portfolio.space.build_configuration,
        )
        # The selection resolves disputes later, against the baseline.
        runner.answer_validator.dispute_policy = "defer"
        rows = {
            instance.digest: {
                name: Request(((PARAMETER, name),), instance, 0) for name in configurations
            }
            for instance in instances
        }

        def compute_cap_s(*_: object) -> float:
            seconds = [run.outcome.seconds + GEOMETRIC_SHIFT for run in runner.runs]
            return cap_factor * median(seconds) if seconds else math.inf

        requests = [request for row in rows.values() for request in row.values()]
        runs = runner.batch(
            "train", requests, deadline_s, compute_cap_s if cap_factor < math.inf else None
        )
        return {
            digest: {name: runs[request].outcome for name, request in row.items()}
            for digest, row in rows.items()
            if all(request in runs for request in row.values())
        }


def find_portfolio_regression(
    task: SearchTask,
    names: Collection[str],
    selected: Mapping[str, Collection[str]],
    deadline_s: float,
) -> str | None:
    """Return a clause that describes a regression of the members `names`, or None.

    A regression is a training instance on which the baseline finishes, while every member that is
    `selected` for its digest (by default, all) fails, times out, or is severely slower and takes
    longer than all typical instances together. The baseline is not a member of the portfolio, so
    the selection itself never compares the two.
    """
    runner, instances = task.runner, {instance.digest: instance for instance in task.instances}
    best_entries = _find_best_entries(task, names, selected)
    is_time = runner.metric.kind == "time"
    times_s = [entry.score or 0.0 for entry in best_entries if entry.status == "ok"]
    threshold_s = math.inf
    if is_time and times_s:
        typical_s = median(times_s)
        threshold_s = max(compute_severe_time_s(typical_s), typical_s * len(times_s))

    def compute_time_s(entry: LogEntry) -> float:
        if entry.outcome.failed or (entry.score is None and not is_time):
            return math.inf
        is_finished = entry.status != "timeout" and entry.score is not None
        return (entry.score or 0.0) if is_finished else runner.time_limit_s

    suspects = [
        entry
        for entry in best_entries
        if compute_time_s(entry) == math.inf
        or (is_time and (entry.status == "timeout" or compute_time_s(entry) > threshold_s))
    ]
    for entry in sorted(suspects, key=compute_time_s, reverse=True)[:_MAX_BASELINE_RUNS]:
        cap_s = _BASELINE_CAP_FRACTION * compute_time_s(entry)
        request = Request(UNCHANGED, instances[entry.digest], entry.seed, cap_s)
        run = runner.batch("validate", [request], deadline_s).get(request)
        if run and run.outcome.status == "ok":
            return f"it fails or is far slower than the baseline on {entry.instance}"
    return None


def _find_best_entries(
    task: SearchTask, names: Collection[str], selected: Mapping[str, Collection[str]]
) -> list[LogEntry]:
    """Return the best `selected` run on each training instance that all of `names` have run."""
    runner = task.runner
    rows: dict[str, dict[object, LogEntry]] = {instance.digest: {} for instance in task.instances}
    for entry in runner.log.entries:
        name = entry.changes.get(PARAMETER)
        if entry.policy.scores_training_set and not entry.round and name in names:
            rows[entry.digest][name] = entry

    def rank_entry(entry: LogEntry) -> tuple[bool, bool, float]:
        score = math.inf if entry.score is None else -runner.metric.sign * entry.score
        return entry.outcome.failed, entry.status == "timeout", score

    return [
        min((row[name] for name in selected.get(digest, names)), key=rank_entry)
        for digest, row in rows.items()
        if len(row) == len(names)
    ]
