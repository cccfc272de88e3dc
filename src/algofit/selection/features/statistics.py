"""Summary statistics of arrays. An undefined statistic is NaN."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Features = dict[str, float]


def compute_ratio(numerator: float, denominator: float) -> float:
    """Return `numerator` / `denominator`, or NaN if `denominator` is 0."""
    return numerator / denominator if denominator else math.nan


def compute_fraction(mask: NDArray[np.bool_]) -> float:
    """Return the fraction of the entries of `mask` that are true."""
    return compute_ratio(int(np.count_nonzero(mask)), len(mask))


def summarize_values(name: str, values: NDArray[Any]) -> Features:
    """Return the mean, variation, minimum and maximum of `values`, with keys prefixed by `name`.

    The variation is the standard deviation divided by the mean absolute value.
    """
    names = [f"{name}_{statistic}" for statistic in ("mean", "variation", "min", "max")]
    if not len(values):
        return dict.fromkeys(names, math.nan)
    mean_magnitude = np.abs(values).mean()
    variation = (values / mean_magnitude).std() if mean_magnitude else 0.0
    return dict(zip(names, (values.mean(), variation, values.min(), values.max()), strict=True))


def compute_correlation(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Return the Pearson correlation coefficient of `x` and `y`."""
    if not len(x) or x.min() == x.max() or y.min() == y.max():
        return math.nan
    x, y = x - x.mean(), y - y.mean()
    return float((x * y).mean() / x.std() / y.std())
