"""Confidence intervals: an approximate one for a skewed mean, and distribution-free bounds."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit


def compute_mean_interval(sample: NDArray[np.float64], alpha: float) -> tuple[float, float]:
    """Return an approximate 1 - `alpha` confidence interval for the mean of `sample`.

    Each bound is the wider of Student's t bound and that of Hall's (1992) cubic transformation,
    which extends the interval toward the long tail. Hall's alone would also tighten the other
    bound, which loses coverage on heavy symmetric tails, where the sample skewness is noise. For
    the same reason, neither half-width exceeds twice Student's.
    """
    count, mean, std = len(sample), float(sample.mean()), float(sample.std(ddof=1))
    if std == 0:
        return mean, mean
    skew = float((((sample - mean) / std) ** 3).sum()) * count / ((count - 1) * (count - 2))
    skew_term = skew / (6 * math.sqrt(count))
    t_quantile = float(stdtrit(count - 1, 1 - alpha / 2))

    def transform_quantile(quantile: float) -> float:
        root = math.cbrt(1 + 6 * skew_term * (quantile - skew_term))
        return min(
            max(3 * (quantile - skew_term) / (root * root + root + 1), -2 * t_quantile),
            2 * t_quantile,
        )

    standard_error = std / math.sqrt(count)
    return mean - standard_error * max(
        t_quantile, transform_quantile(t_quantile)
    ), mean - standard_error * min(-t_quantile, transform_quantile(-t_quantile))


def estimate_extra_group_count(sample: NDArray[np.float64], alpha: float) -> int | None:
    """Estimate how many more observations a test at level `alpha` needs for 80% power.

    The effect size is that of `sample`. Returns None if its mean is zero.
    """
    mean = float(sample.mean())
    if abs(mean) <= 1e-9 * np.abs(sample).max():
        return None
    required_count = ((ndtri(1 - alpha / 2) + ndtri(0.8)) * sample.std(ddof=1) / mean) ** 2
    return max(math.ceil(required_count) - len(sample), len(sample) // 2)


def compute_clopper_pearson_bound(success_count: int, trial_count: int, alpha: float) -> float:
    """Return the Clopper-Pearson lower bound on the success probability, at level `alpha`."""
    return (
        float(betaincinv(success_count, trial_count - success_count + 1, alpha))
        if success_count
        else 0.0
    )


def compute_exceedance_bound(trial_count: int, alpha: float) -> float:
    """Return an upper bound on the probability of a draw worse than all `trial_count` observed."""
    return float(1 - alpha ** (1 / trial_count))


def compute_betting_interval(differences: NDArray[np.float64], alpha: float) -> tuple[float, float]:
    """Return the 1 - `alpha` interval of Waudby-Smith and Ramdas (2024) for a bounded mean.

    `differences` must lie in [-1, 1], in an order that is independent of their values.
    """
    scaled = (differences + 1) / 2
    return 2 * _compute_betting_lower_bound(
        scaled, alpha
    ) - 1, 1 - 2 * _compute_betting_lower_bound(1 - scaled, alpha)


def _compute_betting_lower_bound(values: NDArray[np.float64], alpha: float) -> float:
    """Return the largest mean of `values` in [0, 1] that the betting test rejects as too low.

    A mean is rejected if the wealth process reaches 2 / `alpha`. It is found by bisection.
    """
    steps = np.arange(2, len(values) + 2)
    means = (0.5 + values.cumsum()) / steps
    variances = (0.25 + ((values - means) ** 2).cumsum()) / steps
    log_threshold = math.log(2 / alpha)
    bets = np.sqrt(2 * log_threshold / (len(values) * np.append(0.25, variances[:-1])))
    rejected, accepted = 0.0, 1.0
    for _ in range(40):
        mean = (rejected + accepted) / 2
        log_wealth = np.log1p(np.minimum(bets, 0.75 / mean) * (values - mean)).cumsum()
        rejected, accepted = (
            (mean, accepted) if log_wealth.max() >= log_threshold else (rejected, mean)
        )
    return rejected
