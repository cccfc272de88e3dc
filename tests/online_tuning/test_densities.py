"""Both densities against numerical integration, and the forecaster against its bound."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import chisquare

from algofit.online_tuning.forecaster import Forecaster, restore_density
from algofit.online_tuning.slopes import PolynomialDensity
from algofit.online_tuning.steps import DensityPieces, StepDensity
from algofit.pieces.landscape import Landscape


def build_prior(width=1):
    return DensityPieces(np.array([0, 0.5, 2.0]), np.array([0.6, 0.4]), np.zeros((2, width)))


def generate_rounds(rng, count, width):
    """Yield (edges, pieces) that cover all or part of [0, 2], with some repeated edges."""
    for _ in range(count):
        edges = np.unique(
            [*rng.uniform(0, 2, 4).round(rng.choice([1, 9])), *[0, 2] * rng.integers(2)]
        )
        if len(edges) > 1:
            yield edges, rng.normal(size=(len(edges) - 1, width))


def compute_gain(round_gains, points):
    edges, pieces = round_gains
    inside = (edges[0] <= points) & (points < edges[-1])
    return np.where(
        inside, Landscape.from_pieces(edges, pieces)(np.clip(points, *edges[[0, -1]])), 0
    )


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([0.01, 1.0, 300.0]))
def test_step_density_matches_flat_array(seed, rate):
    rounds = list(generate_rounds(np.random.default_rng(seed), 250, 1))
    edges = np.unique(np.concatenate([build_prior().edges, *(edges for edges, _ in rounds)]))
    midpoints, tree = (edges[:-1] + edges[1:]) / 2, StepDensity.from_pieces(build_prior(), rate)
    logs = np.log(np.diff(edges) * np.where(midpoints < 0.5, 1.2, 0.4 / 1.5))
    for round_gains in rounds:
        probabilities = np.exp(logs - np.logaddexp.reduce(logs))
        assert tree.add_gains(*round_gains) == pytest.approx(
            probabilities @ compute_gain(round_gains, midpoints), abs=1e-8
        )
        logs += rate * compute_gain(round_gains, midpoints)
    assert tree.log_total == pytest.approx(np.logaddexp.reduce(logs))
    expected = np.exp(logs - tree.log_total).cumsum()
    for density in (
        tree,
        StepDensity.from_pieces(tree.get_pieces(), rate),
        restore_density(tree.array.copy(), rate),
    ):
        assert density.compute_cdf(edges[1:]) == pytest.approx(expected, abs=1e-8)


def test_step_density_sorted_breakpoints_keep_height_logarithmic():
    tree = StepDensity.from_pieces(build_prior(), 1.0)
    for edge in np.linspace(0.001, 1.999, 20_000):
        tree.add_gains(np.array([edge, 2]), np.array([[1e-4]]))
    assert tree.array[0, 3, 2] <= np.log(20_000) / np.log(8) + 1


@pytest.mark.parametrize(("width", "rate"), [(1, 0.5), (2, 0.5), (3, 0.3), (3, 1e-9), (3, 6.0)])
def test_density_samples_pass_chi_square_test(width, rate):
    rng = np.random.default_rng(width)
    rounds = list(generate_rounds(rng, 8, width))
    density = (
        StepDensity.from_pieces(build_prior(), rate)
        if width == 1
        else PolynomialDensity(build_prior(2), rate)
    )
    for round_gains in rounds:
        density.add_gains(*round_gains)

    def compute_density(point):
        exponent = rate * sum(compute_gain(round_gains, np.array(point)) for round_gains in rounds)
        return (1.2 if point < 0.5 else 0.4 / 1.5) * np.exp(exponent)

    bins = np.unique([*np.linspace(0, 2, 21), *density.get_pieces().edges])
    masses = np.array([quad(compute_density, *ends)[0] for ends in pairwise(bins)])
    assert density.log_total == pytest.approx(np.log(masses.sum()), abs=1e-7)
    assert np.diff(density.compute_cdf(bins)) == pytest.approx(masses / masses.sum(), abs=1e-7)
    count = 20_000 // width**3
    counts = np.histogram([density.sample_point(*rng.random(2)) for _ in range(count)], bins)[0]
    expected = count * masses / masses.sum()
    rare = expected < 5
    pooled = [
        np.append(frequencies[~rare], frequencies[rare].sum() + 1)
        for frequencies in (counts, expected)
    ]
    assert chisquare(*pooled).pvalue > 0.001


@pytest.mark.parametrize("is_forgetting", [False, True])
@pytest.mark.parametrize("width", [1, 2])
def test_forecaster_scale_change_keeps_regret_bound_with_few_rates(width, is_forgetting):
    rng, points = np.random.default_rng(0), np.linspace(0, 2, 4001)
    midpoints, rates = (points[:-1] + points[1:]) / 2, set()
    forecaster = Forecaster(StepDensity.from_pieces(build_prior(), 0.0), is_forgetting)
    totals = 0
    expected_gain = 0
    for index, (edges, pieces) in enumerate(generate_rounds(rng, 300, width)):
        round_gains = edges, pieces * (1e-6 if index < 50 else 1e3)
        expected_gain += np.diff(forecaster.density.compute_cdf(points)) @ compute_gain(
            round_gains, midpoints
        )
        totals += compute_gain(round_gains, midpoints)
        forecaster.update_density(*round_gains)
        rates.add(forecaster.state.rate)
    window = np.convolve(totals, np.ones(20) / 20, "valid").max()
    assert window - expected_gain <= forecaster.compute_regret_bound(0.01 * 0.4 / 1.5)
    assert len(rates) < 20


def test_restore_density_invalid_child_is_rejected():
    array = StepDensity.from_pieces(build_prior(), 1.0).array.copy()
    array[0, 3, 0] = 99
    with pytest.raises(ValueError, match="missing"):
        restore_density(array, 1.0)
