"""A density over linear and quadratic pieces, in flat arrays. An update takes linear time."""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import dawsn, erfcx

from algofit.online_tuning.steps import DensityPieces
from algofit.pieces.landscape import Floats, evaluate_polynomials

_MIN_CURVATURE = 1e-10  # an exponent with a smaller quadratic term is treated as linear
_FINITE_DIFFERENCE_STEP = 1e-4  # the mean of an update is the derivative of `log_total` along it


class PolynomialDensity:
    """A :class:`~algofit.online_tuning.forecaster.Density` whose U is piecewise quadratic."""

    def __init__(self, pieces: DensityPieces, rate: float) -> None:
        self._pieces, self._rate = pieces, rate

    @classmethod
    def from_array(cls, array: Floats, rate: float) -> PolynomialDensity:
        """Return the density stored in `array`."""
        return cls(DensityPieces(array[:, 0], array[:-1, 1], array[:-1, 2:]), rate)

    @property
    def array(self) -> Floats:
        """A row for each edge, with the prior and the coefficients of the piece after it."""
        edges, prior, sums = self._pieces
        return np.column_stack([edges, np.pad(np.column_stack([prior, sums]), [(0, 1), (0, 0)])])

    @property
    def log_total(self) -> float:
        """The logarithm of the normalizing constant."""
        return self._normalization[0]

    def get_pieces(self) -> DensityPieces:
        return self._pieces

    def compute_cdf(self, points: Floats) -> Floats:
        edges, (log_total, edge_cdf) = self._pieces.edges, self._normalization
        points = np.clip(points, edges[0], edges[-1])
        index = np.minimum(np.searchsorted(edges, points, side="right"), len(edges) - 1) - 1
        return np.asarray(
            edge_cdf[index] + np.exp(self._compute_log_masses(index, points) - log_total)
        )

    def sample_point(self, choice: float, offset: float) -> float:
        index = np.searchsorted(self._normalization[1], [choice], side="right") - 1
        low, high = self._pieces.edges[index[0] : index[0] + 2]
        sums = self._pieces.sums[index[0]]
        if not sums[2:].any():  # invert the CDF of a truncated exponential, from its higher end
            exponent_range = abs(self._rate * sums[1] * (high - low))
            fraction = (
                -np.log1p(offset * np.expm1(-exponent_range)) / exponent_range
                if exponent_range
                else offset
            )
            return float(
                high - fraction * (high - low) if sums[1] > 0 else low + fraction * (high - low)
            )
        log_mass = self._compute_log_masses(index, np.array([high]))[0]

        def compute_residual(point: float) -> float:
            return float(
                np.exp(self._compute_log_masses(index, np.array([point]))[0] - log_mass) - offset
            )

        return float(brentq(compute_residual, low, high, xtol=1e-14 * (high - low)))

    def add_gains(self, edges: Floats, values: Floats) -> float:
        old, previous_log_total = self._pieces, self.log_total
        merged = np.union1d(old.edges, edges)
        old_indices, new_indices = (
            np.searchsorted(e, merged[:-1], side="right") for e in (old.edges, edges)
        )
        width = max(old.sums.shape[1], values.shape[1])
        sums, added = np.zeros((2, len(old_indices), width))
        padded = np.zeros((len(values) + 2, width))
        padded[1:-1, : values.shape[1]] = values
        sums[:, : old.sums.shape[1]], added[:] = old.sums[old_indices - 1], padded[new_indices]
        prior = (old.prior / np.diff(old.edges))[old_indices - 1] * np.diff(merged)
        self._pieces = DensityPieces(merged, prior, sums + added)
        del self._normalization
        # By convexity this is never above the mean, so a bound on the regret still holds.
        perturbed = PolynomialDensity(
            DensityPieces(merged, prior, sums - _FINITE_DIFFERENCE_STEP * added), self._rate
        )
        return (previous_log_total - perturbed.log_total) / (_FINITE_DIFFERENCE_STEP * self._rate)

    @cached_property
    def _normalization(self) -> tuple[float, Floats]:
        """The logarithm of the normalizing constant, and the CDF at each edge."""
        logs = self._compute_log_masses(slice(None), self._pieces.edges[1:])
        sums = np.append(0, np.exp(logs - logs.max()).cumsum())
        return float(logs.max() + np.log(sums[-1])), sums / sums[-1]

    def _compute_log_masses(self, index: slice | np.ndarray, ends: Floats) -> Floats:
        """Return the log of the integral from the start of each piece in `index` to its `ends`."""
        edges, prior, sums = self._pieces
        starts, exponents = edges[:-1][index], self._rate * sums[index]
        with np.errstate(all="ignore"):
            log_densities = np.log(prior[index] / (edges[1:][index] - starts))
            if sums.shape[1] < 3:
                return log_densities + _compute_log_integral(exponents, starts, ends)
            vertices = np.clip(
                np.nan_to_num(-exponents[:, 1] / (2 * exponents[:, 2])), starts, ends
            )
            halves = (
                _compute_log_integral(exponents, starts, vertices),
                _compute_log_integral(exponents, vertices, ends),
            )
            return log_densities + np.logaddexp(*halves)


def _compute_log_integral(exponents: Floats, starts: Floats, ends: Floats) -> Floats:
    """Return the log of the integral of exp(`exponents`) from `starts` to `ends`.

    Each polynomial must be monotone on its interval. Rescaled to s in [0, 1] from the higher end,
    it is ``maximum - b * s + c * s**2``.
    """
    at_starts = evaluate_polynomials(exponents, starts)
    at_ends = evaluate_polynomials(exponents, ends)
    exponent_range = np.abs(at_ends - at_starts)
    means = np.where(exponent_range > 0, -np.expm1(-exponent_range) / exponent_range, 1)
    if exponents.shape[1] > 2:
        c = exponents[:, 2] * (ends - starts) ** 2
        k = np.sqrt(np.abs(c))
        x, decay = np.maximum(exponent_range + c, 0) / (2 * k), np.exp(-exponent_range)
        concave = np.sqrt(np.pi) / 2 * (erfcx(x) - decay * erfcx(x + k))
        curved = np.where(c < 0, concave, dawsn(x) - decay * dawsn(x - k)) / k
        means = np.where(np.abs(c) > _MIN_CURVATURE, curved, means)
    return np.maximum(at_starts, at_ends) + np.log(means * (ends - starts))
