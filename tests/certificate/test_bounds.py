import numpy as np
import pytest
from scipy import stats

from algofit.certificate.intervals import (
    compute_betting_interval,
    compute_clopper_pearson_bound,
    compute_exceedance_bound,
    compute_mean_interval,
    estimate_extra_group_count,
)


def test_mean_interval_symmetric_sample_equals_t_interval():
    sample = np.array([-3.0, -1, 0, 1, 3]) + 7
    assert compute_mean_interval(sample, 0.05) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )


def test_mean_interval_skewed_sample_widens_only_toward_tail():
    sample = -np.random.default_rng(0).lognormal(size=20)
    student = stats.ttest_1samp(sample, 0).confidence_interval()
    actual = compute_mean_interval(sample, 0.05)
    assert actual[0] < student.low
    assert actual[1] == pytest.approx(student.high)


@pytest.mark.parametrize("count", [5, 10, 20, 50])
@pytest.mark.parametrize("freedom", [1.5, 3, 1000])
def test_mean_interval_symmetric_noise_has_low_false_positive_rate(count, freedom):
    samples = np.random.default_rng(count).standard_t(freedom, (1000, count))
    assert np.mean([compute_mean_interval(sample, 0.05)[0] > 0 for sample in samples]) <= 0.05


def test_extra_group_count_gives_80_percent_power():
    rng = np.random.default_rng(0)
    count = 20 + estimate_extra_group_count(stats.zscore(rng.normal(size=20), ddof=1) + 0.2, 0.05)
    decided = [compute_mean_interval(rng.normal(0.2, 1, count), 0.05)[0] > 0 for _ in range(500)]
    assert 0.7 < np.mean(decided) < 0.9


@pytest.mark.parametrize(("wins", "count"), [(0, 5), (5, 5), (13, 20)])
def test_clopper_pearson_bound_matches_scipy(wins, count):
    expected = stats.binomtest(wins, count, alternative="greater").proportion_ci(0.95).low
    assert compute_clopper_pearson_bound(wins, count, 0.05) == pytest.approx(expected)


def test_exceedance_bound_approximates_rule_of_three():
    assert compute_exceedance_bound(300, 0.05) == pytest.approx(3 / 300, rel=0.01)


def test_betting_interval_has_expected_width():
    lower, upper = compute_betting_interval(np.random.default_rng(0).normal(0, 0.05, 1000), 0.05)
    assert (upper - lower) / 2 == pytest.approx(0.006, rel=0.15)


@pytest.mark.parametrize("count", [5, 50])
def test_betting_interval_covers_mean_with_rare_large_losses(count):
    samples = np.where(np.random.default_rng(0).random((300, count)) < 0.05, -0.95, 0.05)
    intervals = [compute_betting_interval(sample, 0.05) for sample in samples]
    assert np.mean([lower <= 0 <= upper for lower, upper in intervals]) >= 0.95
