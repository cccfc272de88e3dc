from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import oracles
import pytest

import algofit
from algofit.core.metric import Metric
from algofit.core.space import Choice, Real, Space
from algofit.pieces.landscape import Landscape
from algofit.problems.anything import AnyObject
from algofit.search.exact.sweep import Sweep


def sample_knapsack_data(count, seed):
    rng = np.random.default_rng(seed)
    return [(rng.integers(1, 13, (6, 2)).tolist(), int(rng.integers(8, 25))) for _ in range(count)]


def build_knapsacks(samples):
    return [algofit.Knapsack(*zip(*items, strict=True), capacity) for items, capacity in samples]


@pytest.mark.parametrize("seed", range(4))
def test_exact_search_matches_brute_force_and_runs_reproduce_score(seed):
    samples = sample_knapsack_data(7, seed)
    fit = algofit.tune("knapsack", build_knapsacks(samples))
    candidates = oracles.list_probe_points([tuple(item) for items, _ in samples for item in items])
    best = max(
        np.mean([oracles.solve_greedy_knapsack(*sample, rho) for sample in samples])
        for rho in candidates
    )
    assert fit.search.exact
    assert fit.train.fitted == pytest.approx(best)
    assert np.mean(
        [fit.run(knapsack).score for knapsack in build_knapsacks(samples)]
    ) == pytest.approx(best)
    assert (fit.test, fit.certificate) == (None, None)
    assert "too few groups" in fit.reason


def test_fit_without_held_out_gain_keeps_baseline():
    def create_value_favoring_instance(n):
        return algofit.Knapsack([100 + n, 20], [100, 10], 100)

    def create_ratio_favoring_instance(n):
        return algofit.Knapsack([100 + n, 90, 90], [100, 50, 50], 100)

    fit = algofit.tune(
        "knapsack",
        map(create_value_favoring_instance, range(5)),
        test=map(create_ratio_favoring_instance, range(40, 46)),
    )
    assert fit.search.best["rho"] < 1 == fit.parameters["rho"]
    assert fit.test.fitted < fit.test.baseline == fit.run(create_ratio_favoring_instance(40)).score
    assert str(fit).startswith("The fit keeps the baseline")


def test_exact_search_optimizes_geometric_objective():
    samples = build_knapsacks(sample_knapsack_data(7, 0))
    fit = algofit.tune("knapsack", samples, objective="geometric")
    runs = (
        algofit.run("knapsack", samples, set={"rho": rho}).values() for rho in np.linspace(0, 3, 61)
    )
    assert fit.search.exact
    assert (
        fit.train.fitted >= max(fit.metric.combine([o.score for o in run]) for run in runs) - 1e-9
    )


@dataclass(frozen=True)
class OffsetFamily:
    """Scores the instance's number, plus 1 in case b. Case c has no real parameter."""

    name: ClassVar = "level"
    problem: ClassVar = AnyObject()
    metric: ClassVar = Metric("level", "maximize")
    space: ClassVar = Space(
        Choice("case", tuple("cab")), Real("x", 0.0, 1.0, 0.5, when={"case": ("a", "b")})
    )
    demo: ClassVar = None

    def run(self, data, setting, seed, time_limit_s):
        return algofit.Outcome(float(data + (setting["case"] == "b")))

    def landscape(self, *_):
        raise NotImplementedError


def test_incomplete_cases_divide_time_and_are_compared_by_gain(monkeypatch):
    deadlines_s = []

    def compute_one_landscape(sweep, deadline_s, remaining_line_count=1):
        deadlines_s.append(deadline_s)
        instances, configuration = sweep._task.instances, sweep.line.start
        pick = min if configuration["case"] == "b" else max
        index = pick(range(len(instances)), key=lambda k: instances[k].data)
        score = OffsetFamily().run(instances[index].data, configuration, 0, 0).score
        sweep.landscapes[index] = Landscape.from_constant(0.0, 1.0, score)

    monkeypatch.setattr(Sweep, "compute_landscapes", compute_one_landscape)
    assert algofit.tune(OffsetFamily(), [0, 10, 20]).search.best["case"] == "b"
    assert deadlines_s[0] < 0.6 * deadlines_s[-1]


def test_search_without_landscapes_reports_early_end(monkeypatch):
    monkeypatch.setattr(Sweep, "compute_landscapes", lambda *_: None)
    assert "before it evaluated any other" in str(algofit.tune(OffsetFamily(), [0, 10, 20]))


def test_run_rejects_invalid_option_that_metric_depends_on(tmp_path):
    files = algofit.generate("auction", tmp_path, count=1, size=10)
    with pytest.raises(algofit.InputError, match="`nodes=1` is not allowed"):
        algofit.run("branch-mix", files, nodes=1)
