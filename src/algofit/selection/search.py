"""The search of ``select``: gather the runs and the features, and learn a selector."""

from dataclasses import replace

import numpy as np

from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.networks.selector import (
    PARAMETER,
    SELECTOR,
    SINGLE_BEST,
    Selecting,
    Selector,
)
from algofit.pieces.landscape import Floats
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE as UNCHANGED
from algofit.search.task import SearchDetails, SearchResult, SearchTask, TrainingScores
from algofit.selection.cross_validation import compute_best_scores, cross_validate
from algofit.selection.model_selection import TrainedSelector, learn_selector
from algofit.selection.performance_runs import InstanceFeatures, measure_algorithms
from algofit.selection.tables import PerformanceData
from algofit.selection.tables.performance_data import CRASHED, MEMOUT, OK, TIMEOUT
from algofit.storage.selection import AlgorithmSummary, Selection

_TIME_GRID_SIZE, _MAX_REPORTED_FEATURES = 60, 12


class SelectionSearch:
    """Learns a selector from a table, or from runs on as many instances as the budget allows.

    Parameters
    ----------
    held_out
        If not None, the search also cross-validates. For a table, it then includes the held-out
        instances that are rows of the training table.
    cached_features
        The features that have already been computed.
    pools_copies
        Whether cross-validation gives each instance name the same weight, as ASlib does, even if
        the instance has copies.

    Attributes
    ----------
    selected_algorithms
        After :meth:`run_search`, the algorithms that the selector runs on each measured instance,
        by digest.
    """

    def __init__(
        self,
        task: SearchTask,
        family: Selecting,
        held_out: list[Instance] | None = None,
        cached_features: dict[Instance, InstanceFeatures] | None = None,
        pools_copies: bool = False,
    ) -> None:
        self._task, self._family, self._held_out = task, family, held_out
        self._cached_features = cached_features or {}
        self._pools_copies = pools_copies
        self._result = SearchResult(UNCHANGED, SearchDetails("selection"))
        self.selected_algorithms: dict[str, set[str]] = {}

    def run_search(self) -> None:
        task, runner, family = self._task, self._task.runner, self._family
        instances, pair_time_s, notes = list(task.instances), 0.0, list[str]()
        if measuring := get_capabilities(family).measuring:
            instances, performance, pair_time_s, notes = measure_algorithms(
                task, measuring, self._cached_features
            )
        else:
            performance = _extract_performance_data(instances, runner.metric)
        if not performance.layout.algorithms:
            self._result = SearchResult(
                UNCHANGED, SearchDetails("selection"), pair_time_s=pair_time_s, notes=notes
            )
            return
        runner.progress.stage("Comparing selectors by cross-validation")
        groups = [instance.group for instance in instances]
        learned = learn_selector(performance, groups, task.seed, runner.dispatcher.jobs)

        if measuring:
            self.selected_algorithms = _select_algorithms(learned.selector, instances, performance)

        rule, default = learned.selector.rule, task.space.build_configuration()[PARAMETER]
        best = SELECTOR if learned.selector.forest or rule.presolving else SINGLE_BEST
        reference = rule.single_best if default == SINGLE_BEST else default
        train, weights = None, runner.metric.compute_weights(groups)
        if reference in rule.algorithms:
            scores = performance.scores[:, rule.algorithms.index(str(reference))], learned.scores
            train = TrainingScores(
                len(instances), *(runner.metric.combine(s, weights) for s in scores)
            )
        self._result = SearchResult(
            UNCHANGED if best == default else ((PARAMETER, best),),
            SearchDetails("selection"),
            train=train,
            pair_time_s=pair_time_s,
            family=family.with_selector(learned.selector),
            sections=[describe_selection(performance, learned, weights)],
            notes=notes,
        )
        if self._held_out is not None:
            if not measuring:
                table = instances[0].data.evidence  # the rows of `test` belong to another table
                instances += [row for row in self._held_out if row.data.evidence is table]
                instances.sort(key=lambda row: row.data.number)
                performance = _extract_performance_data(instances, runner.metric)
            groups, jobs = [instance.group for instance in instances], runner.dispatcher.jobs
            names = [instance.name for instance in instances]
            weights = runner.metric.compute_weights(names if self._pools_copies else groups)
            validated = cross_validate(
                performance, groups, weights, task.seed, jobs, runner.progress
            )
            sections = [*self._result.sections, validated]
            self._result = replace(self._result, sections=sections)

    def get_result(self) -> SearchResult:
        return self._result


def _select_algorithms(
    selector: Selector, instances: list[Instance], performance: PerformanceData
) -> dict[str, set[str]]:
    """Return the algorithms in the plan of `selector` for each of `instances`, by digest."""
    columns = [performance.layout.features.index(name) for name in selector.rule.features]
    presolvers = {name for name, _ in selector.rule.presolving}
    plans = map(selector.choose_schedule, performance.features[:, columns])
    return {
        instance.digest: {plan.first, plan.then, *presolvers}
        for instance, plan in zip(instances, plans, strict=True)
    }


def _extract_performance_data(instances: list[Instance], metric: Metric) -> PerformanceData:
    """Return the performance data of `instances`, which are rows of one table, under `metric`."""
    table: PerformanceData = instances[0].data.evidence
    table = replace(table, layout=replace(table.layout, metric=metric))
    return table.take_rows([instance.data.number for instance in instances])


def describe_selection(
    performance: PerformanceData, learned: TrainedSelector, weights: Floats
) -> Selection:
    """Return the report section for the selector `learned`, given the instance `weights`."""
    layout, scores, rule = performance.layout, performance.scores, learned.selector.rule

    def compute_virtual_best(columns: Floats) -> float:
        return layout.metric.combine(compute_best_scores(columns, layout.metric.sign), weights)

    def compute_contribution(index: int) -> float:
        others = np.delete(scores, index, axis=1)
        return (
            abs(compute_virtual_best(others) - compute_virtual_best(scores)) if others.size else 0.0
        )

    statuses = performance.statuses
    if layout.is_timed:
        statuses = np.where((statuses == OK) & np.isinf(performance.seconds), TIMEOUT, statuses)
    algorithms = [
        AlgorithmSummary(
            name=name,
            score=layout.metric.combine(scores[:, number], weights),
            worth=compute_contribution(number),
            chosen=(learned.choices == number).sum(),
            timeouts=(statuses[:, number] == TIMEOUT).sum(),
            crashes=int(np.isin(statuses[:, number], [CRASHED, MEMOUT]).sum()),
        )
        for number, name in enumerate(layout.algorithms)
    ]
    times, solved = np.empty(0), {}
    if layout.is_timed and np.isfinite(performance.seconds).any():
        finished = performance.seconds[np.isfinite(performance.seconds)]
        last = min(3 * finished.max() + 1e-3, layout.time_limit_s * (1 - 1e-9))
        times = np.geomspace(min(max(finished.min(), last / 1e5), last / 10), last, _TIME_GRID_SIZE)
        single = scores[:, rule.algorithms.index(rule.single_best)]
        scores_by_label = {
            "single best": single,
            "selector": learned.scores,
            "virtual best": scores.min(axis=1),
        }
        solved = {
            name: np.searchsorted(np.sort(s), times, "right").tolist()
            for name, s in scores_by_label.items()
        }
    ranked = sorted(learned.importances.items(), key=lambda item: -item[1])
    return Selection(
        rule=rule.model_copy(update={"plans": []}),
        algorithms=sorted(algorithms, key=lambda algorithm: -algorithm.worth),
        virtual_best=compute_virtual_best(scores),
        candidates=learned.candidates,
        incomplete=int(np.isnan(performance.features).any(axis=1).sum()),
        importances={
            name: importance for name, importance in ranked[:_MAX_REPORTED_FEATURES] if importance
        },
        times=times.tolist(),
        solved=solved,
    )
