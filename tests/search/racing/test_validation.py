"""Validation, censored scores, ablation effects and stop reasons, on simulated targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from simulation import IntegerProblem

import algofit
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Space
from algofit.runs.runner import Runner
from algofit.search.racing.validation import IncumbentValidator, sort_outliers_first

TIME = Metric("CPU time", "minimize", "geometric", "time")
COST = Metric("cost", "minimize", worst=None)
TRAINING_INDICES, TEST_INDICES = range(70), range(100, 130)


def create_family(compute_score: Callable[[int, Configuration], float | None], family_metric=TIME):
    """Return a family with a simulated clock. A score of None is a timeout."""

    @dataclass(frozen=True)
    class Target:
        name: ClassVar = "target"
        problem: ClassVar = IntegerProblem()
        metric: ClassVar = family_metric
        demo: ClassVar = None
        space: ClassVar = Space(*(Choice(name, (0, 1)) for name in ("fast", "cache", "a", "b")))

        def run(self, data, setting, seed, time_limit_s):
            score = compute_score(data, setting)
            if score is None:
                return Outcome(None, "timeout", 1.0)
            if not self.metric.timed:
                return Outcome(score, seconds=1.0)
            seconds = min(score, time_limit_s)
            return Outcome(seconds, "ok" if score < time_limit_s else "timeout", seconds)

    return Target()


def create_regressing_family(regressing_indices, slowdown, metric=TIME, gain=0.5):
    """Return a family in which `cache` always helps, and `fast` on all but some instances."""

    def compute_score(index, setting):
        if setting["fast"] and index in regressing_indices:
            if math.isnan(slowdown):
                raise RuntimeError("planted crash")
            return slowdown
        return (1 - gain * setting["fast"]) * (1 - gain / 2 * setting["cache"])

    return create_family(compute_score, metric)


def tune_family(family, **arguments):
    defaults = {"test": TEST_INDICES, "max_runs": 500, "jobs": 1}
    return algofit.tune(family, TRAINING_INDICES, **defaults | arguments)


@pytest.mark.parametrize(
    ("index", "slowdown", "metric", "gain"),
    [
        pytest.param(55, 900, TIME, 0.5, id="timeout"),
        pytest.param(33, 900, TIME, 0.5, id="timeout-in-race"),
        pytest.param(55, math.nan, TIME, 0.5, id="crash"),
        pytest.param(11, math.nan, TIME, 0.5, id="crash-in-race"),
        pytest.param(55, 12, TIME, 0.5, id="slowdown"),
        pytest.param(55, 1.4, COST, 0.02, id="quality"),
    ],
)
def test_tune_regression_on_one_instance_reverts_only_responsible_parameter(
    index, slowdown, metric, gain
):
    fit = tune_family(create_regressing_family({index}, slowdown, metric, gain))
    assert (fit.search.best["fast"], fit.search.best["cache"]) == (0, 1)


def test_tune_without_regression_runs_best_on_every_training_instance():
    fit = tune_family(create_regressing_family(set(), 1))
    best = {change.name: change.value for change in fit.search.changes}
    evaluated = {run.digest for run in fit.runs if run.stage != "test" and run.changes == best}
    assert best == {"fast": 1, "cache": 1}
    assert (len(evaluated), fit.search.unevaluated_instance_count) == (70, 0)
    assert "never ran" not in str(fit)


def test_tune_with_few_runs_reports_unevaluated_instance_count():
    fit = tune_family(create_regressing_family(set(), 1), max_runs=60)
    best = {change.name: change.value for change in fit.search.changes}
    evaluated = {run.digest for run in fit.runs if run.stage != "test" and run.changes == best}
    assert fit.search.unevaluated_instance_count == 70 - len(evaluated) > 0
    assert any(f"never ran: {70 - len(evaluated)} of 70" in note for note in fit.notes)


def test_tune_geometric_gain_with_greater_total_time_reverts_parameter():
    def compute_score(index, setting):
        if index % 3:
            return 0.02 if setting["fast"] else 1.0
        return 15.0 if setting["fast"] else 10.0

    assert tune_family(create_family(compute_score)).search.best["fast"] == 0


def test_tune_gain_lost_by_waiting_reverts_parameter(monkeypatch):
    write_entry = Runner._log_result

    def write_with_waiting(runner, stage, request, cap_s, call_result, *arguments):
        blocked_result = replace(call_result, blocked_s=2.0 * dict(request.changes).get("fast", 0))
        return write_entry(runner, stage, request, cap_s, blocked_result, *arguments)

    monkeypatch.setattr(Runner, "_log_result", write_with_waiting)
    best = tune_family(create_regressing_family(set(), 1)).search.best
    assert (best["fast"], best["cache"]) == (0, 1)


def test_tune_interrupted_during_repair_returns_baseline_and_resumes(monkeypatch, tmp_path):
    family = create_regressing_family({55}, 900)
    expected = tune_family(family)
    assert any("Validation reverted fast=1" in note for note in expected.notes)

    def interrupt(*_arguments, **_keywords):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(IncumbentValidator, "check_repair", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tune_family(family, out=tmp_path)
    assert '"interrupted": true' in (tmp_path / "fit.json").read_text()
    assert algofit.Fit.model_validate_json((tmp_path / "fit.json").read_text()).search.changes == []
    actual = tune_family(family, out=tmp_path)
    assert actual.parameters == expected.parameters
    assert [(run.stage, run.digest, run.changes) for run in actual.runs] == [
        (run.stage, run.digest, run.changes) for run in expected.runs
    ]


@pytest.mark.parametrize(("time_limit", "expected"), [(None, 0), (5, 1)])
def test_tune_baseline_timeouts_count_only_under_given_limit(time_limit, expected):
    def compute_cost(index, setting):
        if setting["fast"]:
            return 1.1 * (100 + index)
        return None if index % 3 else 100 + index

    fit = tune_family(create_family(compute_cost, COST), max_runs=100, time_limit=time_limit)
    assert fit.search.best["fast"] == expected


def test_tune_capped_ablation_reports_lower_bound():
    times_s = {(0, 0): 6.0, (1, 0): 3.0, (0, 1): 50.0, (1, 1): 1.0}
    family = create_family(lambda _, setting: times_s[setting["fast"], setting["cache"]])
    changes = {
        change.name: change
        for change in tune_family(family, time_limit=200, max_runs=200).search.changes
    }
    assert changes.keys() == {"fast", "cache"}
    assert changes["fast"].worth_is_lower_bound
    assert 1 < changes["fast"].worth <= 50
    assert not changes["cache"].worth_is_lower_bound
    assert changes["cache"].worth == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(
    ("max_runs", "expected"), [(20, "--max-runs"), (None, "no configuration was left")]
)
def test_tune_with_budget_left_reports_stop_reason(max_runs, expected):
    family = create_regressing_family(set(), 1, COST)
    fit = algofit.tune(family, range(8), budget=3600, max_runs=max_runs, jobs=1)
    assert expected in fit.search.stop_reason


def test_sort_outliers_first_unusual_size_or_structure_comes_first(tmp_path):
    contents = [f"{index} 1 2\n" * (100 + index) for index in range(10, 30)]
    contents[7], contents[13] = contents[7] * 50, contents[13].replace("\n", " ")
    paths = [tmp_path / f"{index}.txt" for index in range(20)]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    ordered = sort_outliers_first([Instance(path.stem, path, path.stem) for path in paths])
    assert {instance.name for instance in ordered[:2]} == {"7", "13"}


def test_sort_outliers_first_small_array_comes_first():
    arrays = [np.zeros((count, 3)) for count in (90, 100, 2, 110, 95)]
    ordered = sort_outliers_first([Instance(str(len(a)), a, str(len(a))) for a in arrays])
    assert ordered[0].name == "2"
