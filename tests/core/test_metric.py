import pytest
from scipy.stats import gmean

from algofit.core.metric import GEOMETRIC_SHIFT, Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Space


@pytest.mark.parametrize(
    ("aggregate", "penalty"), [("geometric", 60), ("mean", 60), ("par10", 600)]
)
@pytest.mark.parametrize("status", ["timeout", "crashed", "wrong"])
def test_metric_unfinished_run_scores_penalty(aggregate, penalty, status):
    metric = Metric("time", "minimize", aggregate, "time")
    assert metric.score(Outcome(0.1, status), 60) == penalty
    assert metric.compute_utility(Outcome(0.1, status), 60) == 0


def test_metric_geometric_aggregate_equals_shifted_scipy_gmean():
    times = [0.0, 2.0, 50.0]
    expected = gmean([t + GEOMETRIC_SHIFT for t in times]) - GEOMETRIC_SHIFT
    assert Metric("time", "minimize", "geometric", "time").combine(times) == pytest.approx(expected)


def test_build_configuration_omits_inactive_parameter_with_free_or_fixed_parent():
    space = Space(Choice("cuts", ("on", "off")), Choice("rounds", (5, 1), when={"cuts": ("on",)}))
    assert space.build_configuration({"cuts": "off", "rounds": 1}) == {"cuts": "off"}
    assert space.with_baseline({}, {"cuts": "off"}).build_configuration({"rounds": 1}) == {
        "cuts": "off"
    }
    assert space.with_baseline({}, {"cuts": "on"}).build_configuration({"rounds": 1}) == {
        "rounds": 1,
        "cuts": "on",
    }
