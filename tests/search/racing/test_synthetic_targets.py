"""Racing on synthetic objective functions with known optima."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from simulation import IntegerProblem

import algofit
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Real, Space

TIME = Metric("CPU time", "minimize", "par10", "time")
QUALITY = Metric("cost", "minimize", worst=None)


def tune_synthetic(
    compute_score: Callable, *parameters, runs, metric=QUALITY, noise=0.05, count=40, **arguments
):
    @dataclass(frozen=True)
    class SyntheticFamily:
        name: ClassVar = "planted"
        problem: ClassVar = IntegerProblem()
        space: ClassVar = Space(*parameters)

        @property
        def metric(self):
            return metric

        def run(self, data, setting, seed, time_limit_s):
            rng = np.random.default_rng([data, seed, zlib.crc32(repr(setting).encode())])
            value = compute_score(data, **setting) + noise * rng.normal()
            if metric is QUALITY:
                return Outcome(value)
            seconds = min(math.exp(value), time_limit_s)
            return Outcome(seconds, "ok" if seconds < time_limit_s else "timeout", seconds)

    return algofit.tune(SyntheticFamily(), range(count), max_runs=runs, jobs=1, **arguments)


def test_race_with_mostly_capped_runs_beats_random_search():
    def compute_log_time(_, **values):
        return 8 * math.dist(values.values(), [0.7, 0.4, 0.8, 0.55]) - 3

    names = "abcd"
    uniform = np.random.default_rng(0).random((20_000, 4))
    log_times = np.array([compute_log_time(0, **dict(zip(names, x, strict=True))) for x in uniform])
    assert np.mean(log_times > 0) > 0.9  # the limit is one second
    for seed in range(3):
        space = (Real(name, 0, 1, 0.1) for name in names)
        fit = tune_synthetic(
            compute_log_time, *space, runs=200, metric=TIME, time_limit=1, seed=seed
        )
        # Random search would need over 1,000 runs on average, even if it saw no noise.
        assert np.mean(log_times <= compute_log_time(0, **fit.search.best)) < 1 / 1000


def test_race_finds_small_optimum_in_wide_range():
    parameter = Real("n", 0, 2**31 - 1, 1000, decimals=0)
    fit = tune_synthetic(lambda _, n: math.log((n + 1) / 30) ** 2, parameter, runs=120)
    assert 15 < fit.parameters["n"] < 60


def test_race_selects_branch_that_is_better_only_after_tuning():
    def compute_score(_, method, x=None, y=None):
        return 0 if method == "plain" else 6 * ((x - 0.8) ** 2 + (y - 0.3) ** 2) - 0.6

    when = {"method": ("fancy",)}
    reals = Real("x", 0, 1, 0.5, when=when), Real("y", 0, 1, 0.55, when=when)
    assert compute_score(0, "fancy", 0.5, 0.55) > 0.3
    fit = tune_synthetic(compute_score, Choice("method", ("plain", "fancy")), *reals, runs=200)
    assert compute_score(0, **fit.parameters) < -0.5


def test_race_optimizes_correlated_parameters():
    def compute_score(_, x, y):
        return 30 * (x - y) ** 2 + (x + y - 1.6) ** 2

    fit = tune_synthetic(
        compute_score, Real("x", 0, 1, 0.1), Real("y", 0, 1, 0.1), runs=250, noise=0.02
    )
    assert compute_score(0, **fit.parameters) < 0.03


def test_race_is_robust_to_outliers_and_instance_scales():
    def compute_score(number, x, y):
        return 1e12 if y > 0.8 else 10 ** (number % 4) * (1 + (x - 0.7) ** 2 + (y - 0.4) ** 2)

    fit = tune_synthetic(compute_score, Real("x", 0, 1, 0.1), Real("y", 0, 1, 0.1), runs=250)
    assert list(fit.parameters.values()) == pytest.approx([0.7, 0.4], abs=0.1)


def test_race_avoids_best_range_if_it_crashes_on_some_instances():
    def compute_score(number, x, y):
        if x > 0.6 and number % 5 == 0:
            raise RuntimeError("planted crash")
        return (y - 0.7) ** 2 - x

    fit = tune_synthetic(compute_score, Real("x", 0, 1, 0.1), Real("y", 0, 1, 0.1), runs=300)
    assert 0.4 < fit.search.best["x"] <= 0.6
    assert fit.search.best["y"] == pytest.approx(0.7, abs=0.25)


def test_race_does_not_repeat_deterministic_runs():
    fit = tune_synthetic(
        lambda n, x: (x - n / 10) ** 2, Real("x", 0, 1, 1), runs=400, noise=0, count=3
    )
    assert fit.parameters["x"] == pytest.approx(0.1, abs=0.02)
    assert len({run.seed for run in fit.runs}) <= 7


@pytest.mark.parametrize("runs", [1, 2, 5, 9, 60])
def test_race_with_constant_score_keeps_baseline(runs):
    fit = tune_synthetic(
        lambda n, x, c: n, Real("x", 0, 1, 0.5), Choice("c", (0, 1)), runs=runs, noise=0
    )
    assert fit.search.best == {"x": 0.5, "c": 0}


@pytest.mark.parametrize("scale", [1e-200, 1e150])
def test_race_is_invariant_to_score_scale(scale):
    def compute_score(_, x):
        return 1e308 if x > 0.8 else scale * (x - 0.6) ** 2

    fit = tune_synthetic(compute_score, Real("x", 0, 1, 0.1), runs=80, noise=0)
    assert fit.search.best["x"] == pytest.approx(0.6, abs=0.05)


def test_race_ends_when_space_is_exhausted():
    fit = tune_synthetic(lambda n, c: n + c, Choice("c", (1, 0)), runs=2000, noise=0, count=4)
    assert fit.search.best == {"c": 0}
    assert len(fit.runs) < 40


@pytest.mark.parametrize("seed", range(4))
def test_race_with_twenty_runs_returns_nearly_best_observed_score(seed):
    def compute_score(_, x, y):
        return (x - 0.7) ** 2 + (y - 0.7) ** 2

    fit = tune_synthetic(
        compute_score, Real("x", 0, 1, 0.1), Real("y", 0, 1, 0.1), runs=20, noise=0, seed=seed
    )
    assert compute_score(0, **fit.search.best) < min(run.score for run in fit.runs) + 0.15
