import itertools
import math

import numpy as np
import pytest
from scipy.stats import chisquare

import algofit
from algofit.core.space import Choice, Real, Space
from algofit.privacy.grid import ConfigurationGrid, restrict_ranges
from algofit.privacy.mechanism import UTILITY_UNIT, compute_shortfall, create_mechanism
from algofit.spaces.shorthand import from_shorthand

RESERVES = [0, 2.5, 5, 7.5, 10]


def compute_probabilities(totals, epsilon):
    """Return the selection probabilities of permute-and-flip, by enumerating all permutations."""
    acceptance, probabilities = np.exp(epsilon * (totals - totals.max()) / 2), np.zeros(len(totals))
    for order in itertools.permutations(range(len(totals))):
        reach_probability = 1.0
        for index in order:
            probabilities[index] += reach_probability * acceptance[index]
            reach_probability *= 1 - acceptance[index]
    return probabilities / math.factorial(len(totals))


@pytest.fixture
def compute_totals(monkeypatch, tmp_path):
    """Return a function that gives the totals that `tune` passes to the mechanism.

    Its argument maps auction names to bids. The first letter of a name is its group.
    """
    recorded_totals = []
    monkeypatch.setattr(
        "algofit.privacy.pipeline.create_mechanism",
        lambda epsilon: lambda totals: recorded_totals.append(totals) or 0,
    )

    def compute_totals(auctions):
        rows = [
            f"{name},{k},{bid}" for name, bids in auctions.items() for k, bid in enumerate(bids)
        ]
        (path := tmp_path / "bids.csv").write_text("\n".join(["auction,bidder,bid", *rows]))
        algofit.tune("reserve", path, highest=10, epsilon=1, grid=5, group="#(.)", jobs=1)
        return recorded_totals.pop() / UTILITY_UNIT

    return compute_totals


def test_totals_sum_mean_utility_of_each_group(compute_totals):
    auctions = {"a1": [9, 3], "a2": [5], "a3": [10, 8], "b1": [7.5, 1], "c1": [2, 2]}

    def compute_utility(name, reserve):
        highest, second, *_ = *auctions[name], 0
        return (highest >= reserve) * max(second, reserve) / 10

    groups = [["a1", "a2", "a3"], ["b1"], ["c1"]]
    expected = [
        sum(np.mean([compute_utility(n, r) for n in group]) for group in groups) for r in RESERVES
    ]
    assert compute_totals(auctions) == pytest.approx(expected, abs=1e-8)


def test_privacy_loss_on_neighboring_data_is_within_epsilon(compute_totals):
    rng, max_ratio = np.random.default_rng(0), 0
    groups = [{}, {"z1": [10]}, {"z1": [9.9, 9.9]}, {f"z{k}": [10] for k in range(30)}]
    for size in (1, 3, 40):
        others = {f"{chr(0x4E00 + k)}1": sorted(rng.uniform(0, 10, 2))[::-1] for k in range(size)}
        neighbors = [compute_totals(others | group) for group in groups]
        for (totals, other_totals), epsilon in itertools.product(
            itertools.combinations(neighbors, 2), (0.1, 1, 5)
        ):
            loss = np.abs(
                np.log(
                    compute_probabilities(totals, epsilon)
                    / compute_probabilities(other_totals, epsilon)
                )
            ).max()
            assert loss <= epsilon * (1 + 1e-9)
            max_ratio = max(max_ratio, loss / epsilon)
    assert max_ratio > 0.8  # the bound is nearly tight, so the noise is not excessive


def test_mechanism_draws_follow_exact_probabilities():
    """The mechanism takes no seed, so this test fails with probability 1e-9."""
    totals, epsilon, draw_count = np.array([6.0, 3.0, 5.5, 0.5]), 0.7, 6000
    draw = create_mechanism(epsilon)
    counts = np.bincount(
        [draw((totals * UTILITY_UNIT).astype(np.int64)) for _ in range(draw_count)]
    )
    assert chisquare(counts, draw_count * compute_probabilities(totals, epsilon)).pvalue > 1e-9
    assert chisquare(counts, draw_count * compute_probabilities(totals, 2 * epsilon)).pvalue < 1e-9


@pytest.mark.parametrize("epsilon", [0.1, 3])
def test_compute_shortfall_holds_in_worst_case(epsilon):
    totals = np.array([0, *[-compute_shortfall(epsilon, 6, 0.95)] * 5])
    assert compute_probabilities(totals, epsilon)[0] >= 0.95


def build_grid(space, max_count):
    grid = ConfigurationGrid.from_space(space, max_count, [], np.random.default_rng(0))
    return grid, [space.build_configuration(point) for point in grid.points]


def test_grid_lattice_has_baseline_and_only_active_parameters():
    space = Space(Choice("on", (False, True)), Real("x", 0.0, 1.0, 0.3, when={"on": (True,)}))
    grid, configurations = build_grid(space, 10)
    assert grid.is_lattice
    assert configurations == [{"on": False}, *({"on": True, "x": k / 4} for k in range(5))]


def test_grid_with_many_parameters_samples_only_allowed_configurations():
    domains = {"a": [0, 1], "b": [0, 1]} | dict.fromkeys("uvwxyz", (0.0, 1.0))
    grid, configurations = build_grid(from_shorthand(domains, None, [{"a": 1, "b": 1}]), 50)
    assert not grid.is_lattice
    assert 20 < len(configurations) <= 51
    assert not any(
        configuration["a"] == configuration["b"] == 1 for configuration in configurations
    )


def test_grid_excludes_baseline_outside_public_range():
    space = restrict_ranges(Space(Real("x", 0.0, 9.0, 5.0)), {"x": (1.0, 2.0)})
    assert build_grid(space, 3)[1] == [{"x": 1.0}, {"x": 1.5}, {"x": 2.0}]
