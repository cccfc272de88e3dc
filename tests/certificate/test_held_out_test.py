"""The held-out test stays within the budget, on a simulated clock."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from simulation import SimulatedFamily

from algofit.certificate.held_out_test import HeldOutTest, compare_runs
from algofit.core.durations import Clock
from algofit.core.instances import assign_groups
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.runs.dispatch import Dispatcher, Workers
from algofit.runs.log import RunLog
from algofit.runs.runner import Runner


def simulate_held_out_test(baseline_s, fitted_s, expected_pair_time_s, limit_s=60):
    clock = Clock()

    @dataclass(frozen=True)
    class ScriptedTimeFamily(SimulatedFamily):
        def run(self, data, setting, seed, time_limit_s):
            run_time_s = fitted_s if setting["p0"] else baseline_s
            run_time_s = run_time_s() if callable(run_time_s) else run_time_s
            seconds = min(run_time_s, time_limit_s)
            clock.add_elapsed_time(seconds)
            return Outcome(seconds, "ok" if seconds == run_time_s else "timeout", seconds)

    family = ScriptedTimeFamily()
    instances = assign_groups([family.problem.adopt(n, str(n)) for n in range(100)], None)
    test = HeldOutTest(instances, budget_s=1000, jobs=1, seed=0)
    clock.add_elapsed_time(test.compute_search_deadline_s(expected_pair_time_s))
    with Dispatcher(family, Workers(1), clock) as dispatcher:
        runner = Runner(
            family,
            family.space.build_configuration,
            family.metric,
            limit_s,
            dispatcher,
            RunLog(),
            Progress(),
        )
        return compare_runs(
            runner, *test.run_configurations(runner, [(), (("p0", 1),)], expected_pair_time_s)
        ), clock()


def test_accurate_time_estimate_ends_test_near_budget():
    comparison, elapsed_s = simulate_held_out_test(10, 2, expected_pair_time_s=12)
    assert 950 < elapsed_s < 1000
    assert comparison.compute_aggregates() == pytest.approx((10, 2))


@pytest.mark.parametrize(("baseline_s", "fitted_s"), [(50, 2), (50, 25), (10, 50), (50, 50)])
def test_overlong_test_keeps_budget_and_imputes_no_score(baseline_s, fitted_s):
    comparison, elapsed_s = simulate_held_out_test(baseline_s, fitted_s, expected_pair_time_s=12)
    assert elapsed_s < 1050
    baseline, fitted = comparison.compute_scores()
    assert set(fitted) == {fitted_s}
    assert baseline.max() <= baseline_s
    assert set(np.sign(baseline - fitted)) == {np.sign(baseline_s - fitted_s)}


def test_overlong_test_caps_slow_baseline_and_confirms_gain():
    comparison, _ = simulate_held_out_test(50, 2, expected_pair_time_s=12)
    assert comparison.compute_certificate().verdict == "better"
    assert len(comparison.runs) >= 12


def test_candidate_that_hangs_until_deadline_is_violation():
    fitted_times_s = iter([2] * 12 + [math.inf] * 100)
    comparison, _ = simulate_held_out_test(
        10, lambda: next(fitted_times_s), expected_pair_time_s=12, limit_s=1e4
    )
    assert len(comparison.runs) == 12
    assert comparison.compute_certificate().verdict == "undecided"
    assert "possible regression" in comparison.violations[0]
