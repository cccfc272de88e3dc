"""The surrogate's components, compared with textbook formulas and planted effects."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Real, Space
from algofit.runs.run import Run
from algofit.search.racing.encoding import Encoding
from algofit.search.racing.failure_analysis import FailureAnalysis
from algofit.search.racing.gaussian_process import GaussianProcess, Likelihood, Prior
from algofit.search.racing.run_history import RunHistory
from algofit.search.racing.surrogate import Surrogate

SPACE = Space(
    Choice("a", (0, 1, 2)),
    Choice("b", ("off", "on")),
    Real("x", 1e-3, 10, 0.5, log=True, when={"b": ("on",)}),
    Real("n", -1, 2**31, 20, decimals=0),
    Real("y", 0, 1, 0.25),
)
A, B, Y = ("a", 1), ("b", "on"), ("y", 0.75)


def create_history():
    instances = [Instance(str(k), k, str(k), str(k)) for k in range(50)]
    metric = Metric("CPU time", "minimize", "geometric", "time")
    return RunHistory(instances, metric, 1e6, np.random.default_rng(0))


@given(st.integers(0, 10_000))
def test_encoding_random_point_decodes_to_allowed_configuration_and_round_trips(seed):
    encoding = Encoding(SPACE)
    changes = encoding.decode_point(
        encoding.sample_point(encoding.origin, 5, np.random.default_rng(seed)), ()
    )
    assert all(SPACE[name].parse_value(value) == value for name, value in changes)
    assert "x" not in dict(changes) or B in changes
    assert encoding.decode_point(encoding.encode_points([changes])[0], ()) == changes


def test_gaussian_process_posterior_matches_bayes_rule():
    rng, encoding = np.random.default_rng(0), Encoding(SPACE)
    points = np.array([encoding.sample_point(encoding.origin, 5, rng) for _ in range(9)])
    weights, moment = rng.uniform(4, 9, 9), rng.normal(size=9)

    def compute_posterior(*likelihood_fields):
        prior = Prior(np.ones(encoding.width))
        process = GaussianProcess(encoding, prior, 0.3, 0, points, Likelihood(*likelihood_fields))
        return process.predict_differences(points, encoding.origin)

    # Losses are relative to the baseline's, so the likelihood must be invariant to a common offset.
    low_rank = weights[None] / math.sqrt(weights.sum())
    moment -= moment.mean()
    mean, covariance = compute_posterior(0 * weights, 0 * low_rank, 0 * moment)
    precision = np.linalg.inv(covariance) + np.diag(weights) - low_rank.T @ low_rank
    expected = np.linalg.solve(precision, np.linalg.solve(covariance, mean) + moment)
    actual = compute_posterior(weights, low_rank, moment)
    assert actual[0] == pytest.approx(expected)
    assert actual[1] == pytest.approx(np.linalg.inv(precision))


def test_surrogate_estimates_effect_with_half_of_runs_capped():
    rng, history, encoding = np.random.default_rng(1), create_history(), Encoding(SPACE)
    ineffective_configurations = [(B, ("y", y / 10)) for y in range(8)]
    for instance_seed in range(100):
        intercept = rng.normal(3, 1)
        for changes, effect, cap in [
            ((), 0, 9),
            *((ineffective, 0, 9) for ineffective in ineffective_configurations),
            ((A,), 0.6, 0.6),
        ]:
            loss = effect + 0.3 * rng.normal()
            seconds = math.exp(intercept + min(loss, cap))
            outcome = Outcome(seconds, "ok" if loss < cap else "capped", seconds)
            history.add_run(Run(history.create_request(changes, instance_seed), outcome))
    surrogate = Surrogate(encoding, history, ())
    for _ in range(10):
        surrogate.fit_runs(())
    effects = surrogate.process.predict_differences(
        encoding.encode_points([(A,), ineffective_configurations[3]]), encoding.origin
    )[0]
    assert effects == pytest.approx([0.6, 0], abs=0.08)
    assert surrogate.noise == pytest.approx(0.3, abs=0.05)


def test_failure_analysis_isolates_change_found_only_in_failed_runs():
    history, encoding = create_history(), Encoding(SPACE)

    def predict_after_run(changes, status):
        history.add_run(Run(history.create_request(changes, 0), Outcome(1.0, status, 1.0)))
        queries = [(A,), (B,), (Y,), (("y", 1.0),), (("y", 0.5),), (A, B, Y)]
        return (
            FailureAnalysis(encoding, history)
            .predict_failures(encoding.encode_points(queries))
            .astype(int)
            .tolist()
        )

    assert predict_after_run((A, B, Y), "crashed") == [
        0,
        0,
        0,
        0,
        0,
        0,
    ]  # the instance may be at fault
    assert predict_after_run((), "ok") == [0, 0, 0, 0, 0, 1]
    assert predict_after_run((A, Y), "crashed") == [0, 0, 0, 0, 0, 1]
    assert predict_after_run((A,), "ok") == [0, 0, 1, 1, 0, 1]
