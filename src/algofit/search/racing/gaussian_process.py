"""The Gaussian process that predicts the loss of every configuration.

The loss is a sum of one effect per change, plus interactions. One run of a configuration with five
changes thus informs all five, which is how effects far below the noise are found. Each effect has
its own variance, so that a few can be large, and only the large ones interact. All variances follow
the updates of MacKay (1992).

Let v(x) be the vector of a point in ``Encoding``, and z(x) that vector with each column multiplied
by the prior standard deviation of its effect. With d² = ‖z(x) - z(x')‖², the prior is::

    m(x)     = mean · scale · v(x)ᵀ prior_signs
    k(x, x') = z(x)ᵀ z(x') + coupling · span / 2 · exp(-d² / (bandwidth_factor · span))

K is k at the observed points plus a small diagonal term. Given losses y with noise covariance Σ,
and the covariances k* of x with the observed points, the posterior is::

    mean(x)    = m(x) + k*ᵀ (K + Σ)⁻¹ (y - m)
    cov(x, x') = k(x, x') - k*ᵀ (K + Σ)⁻¹ k*'
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.search.racing.encoding import Array, Encoding

# In units of the scale. It is positive because defaults and presets are usually well chosen.
_DEFAULT_PRIOR_MEAN = 0.5
_DEFAULT_COUPLING = 0.7
# Bandwidth of the interaction kernel, in mean squared distances between the observed points.
_BANDWIDTH_FACTOR = 3.0
# Independent variance of each configuration, as a fraction of the noise variance.
_NUGGET_FRACTION = 0.02
# The weights of the hyperparameters' default values, in pseudo-observations.
_RELEVANCE_WEIGHT, _SCALE_WEIGHT, _MEAN_WEIGHT = 3, 5, 10


@dataclass(frozen=True)
class Prior:
    """The hyperparameters of the Gaussian process.

    Attributes
    ----------
    relevance
        The variance of each column's effect, relative to the squared scale.
    scale_factor
        The scale of the effects, as a multiple of the default scale.
    coupling
        The ratio of the interactions' variance to the effects' variance, for small changes.
    mean
        The mean loss from changing a default, in units of the scale.
    bandwidth_factor
        The bandwidth of the interaction kernel, as a multiple of the default bandwidth.
    """

    relevance: Array
    scale_factor: float = 1.0
    coupling: float = _DEFAULT_COUPLING
    mean: float = _DEFAULT_PRIOR_MEAN
    bandwidth_factor: float = 1.0


class Likelihood(NamedTuple):
    """A normal likelihood, whose precision is ``diag(weights) - low_rank.T @ low_rank``.

    ``moment`` is that precision times its mean.
    """

    weights: Array
    low_rank: Array
    moment: Array

    def apply_precision(self, columns: NDArray[np.floating]) -> Array:
        """Return the precision times the matrix `columns`."""
        return self.weights[:, None] * columns - self.low_rank.T @ (self.low_rank @ columns)


class GaussianProcess:
    """The posterior of the loss, given `prior` and the `likelihood` of the losses at `points`.

    Attributes
    ----------
    fitted
        The posterior mean at each of `points`.
    effect_stds
        The posterior standard deviation of each column's effect.
    degrees_of_freedom
        The effective number of fitted parameters.
    """

    def __init__(
        self,
        encoding: Encoding,
        prior: Prior,
        default_scale: float,
        noise: float,
        points: Array,
        likelihood: Likelihood,
    ) -> None:
        self._encoding, self._prior = encoding, prior
        scale = prior.scale_factor * default_scale
        self._prior_stds = scale * np.sqrt(prior.relevance)
        vectors = encoding.compute_vectors(points)
        self._observed = vectors * self._prior_stds
        additive = self._observed @ self._observed.T
        self._norms = additive.diagonal()
        distances = self._norms[:, None] + self._norms - 2 * additive
        self._distances = distances
        self._span = _BANDWIDTH_FACTOR * (distances.mean() + 2 * scale**2)
        self._bandwidth = prior.bandwidth_factor * self._span
        self._interaction_kernel = self._compute_rbf_kernel(distances)
        identity = np.eye(len(points))
        kernel = additive + self._interaction_kernel + _NUGGET_FRACTION * noise**2 * identity
        self._mean_basis = scale * vectors @ encoding.prior_signs

        # With Λ = Σ⁻¹, these forms also hold for a singular Λ:
        #   _precision = (K + Σ)⁻¹         = Λ (I + KΛ)⁻¹
        #   _alpha     = (K + Σ)⁻¹ (y - m) = (I + ΛK)⁻¹ Λy - _precision m
        inverse = np.linalg.inv(identity + likelihood.apply_precision(kernel))
        self._precision = likelihood.apply_precision(inverse.T)
        self._alpha = inverse @ likelihood.moment - prior.mean * (
            self._precision @ self._mean_basis
        )
        # The deviation of each effect from its prior mean, in prior standard deviations.
        self._standardized_effects = self._alpha @ self._observed
        self._effects = (
            prior.mean * scale * encoding.prior_signs
            + self._prior_stds * self._standardized_effects
        )
        self._explained_variance = np.einsum(
            "ij,ij->j", self._precision @ self._observed, self._observed
        )
        self.fitted: Array = prior.mean * self._mean_basis + kernel @ self._alpha
        self.effect_stds: Array = self._prior_stds * np.sqrt(
            np.maximum(1 - self._explained_variance, 0)
        )
        self.degrees_of_freedom = float(np.vdot(self._precision, kernel))

    def estimate_prior(self) -> Prior:
        """Return the hyperparameters after one step of marginal likelihood maximization."""
        prior, groups, alpha = self._prior, self._encoding.column_groups, self._alpha
        squares = self._standardized_effects**2
        explained = self._explained_variance
        precision = self._precision
        relevance = (1 + np.bincount(groups, prior.relevance * squares) / _RELEVANCE_WEIGHT) / (
            1 + np.bincount(groups, explained) / (_RELEVANCE_WEIGHT + 1)
        )
        variance = (_SCALE_WEIGHT + prior.scale_factor**2 * squares.sum()) / (
            _SCALE_WEIGHT + explained.sum()
        )
        interaction_dof = 1 + np.vdot(precision, self._interaction_kernel)
        coupling = (
            _DEFAULT_COUPLING + prior.coupling * (alpha @ self._interaction_kernel @ alpha)
        ) / interaction_dof
        # The mean and the bandwidth each take one gradient step on the log likelihood.
        mean_step = (
            alpha @ self._mean_basis + _MEAN_WEIGHT * (_DEFAULT_PRIOR_MEAN - prior.mean)
        ) / (self._mean_basis @ precision @ self._mean_basis + _MEAN_WEIGHT)
        # The derivative of the kernel with respect to the log bandwidth.
        kernel_gradient = self._interaction_kernel * self._distances / self._bandwidth
        log_gradient = (
            alpha @ kernel_gradient @ alpha - np.vdot(precision, kernel_gradient)
        ) / 2 - np.log(prior.bandwidth_factor)
        bandwidth_step = np.exp(np.clip(log_gradient / (interaction_dof / 2 + 1), -0.5, 0.5))
        return Prior(
            relevance[groups],
            float(np.sqrt(variance)),
            float(coupling),
            float(prior.mean + mean_step),
            float(prior.bandwidth_factor * bandwidth_step),
        )

    def predict_mean(self, points: Array) -> Array:
        """Return the posterior mean of the loss at each of `points`."""
        return self._predict_vectors(self._encoding.compute_vectors(points))[0]

    def predict_differences(self, points: Array, center: Array) -> tuple[Array, Array]:
        """Return the posterior mean and covariance of loss(`points`) - loss(`center`)."""
        vectors = self._encoding.compute_vectors(np.vstack([center, points]))
        mean, cross_covariance = self._predict_vectors(vectors)
        scaled = vectors * self._prior_stds
        additive = scaled @ scaled.T
        norms = additive.diagonal()
        covariance = additive + self._compute_rbf_kernel(norms[:, None] + norms - 2 * additive)
        covariance -= cross_covariance @ self._precision @ cross_covariance.T
        relative = covariance[1:, 1:] - covariance[:1, 1:] - covariance[1:, :1] + covariance[0, 0]
        return mean[1:] - mean[0], relative

    def compute_gradient(self, point: Array) -> Array:
        """Return the gradient of the posterior mean at `point`, with one entry per column."""
        offsets = self._observed - self._encoding.compute_vectors(point[None]) * self._prior_stds
        weights = self._alpha * self._compute_rbf_kernel((offsets**2).sum(axis=1))
        return np.asarray(
            self._effects + self._prior_stds * (weights @ offsets) * 2 / self._bandwidth
        )

    def _predict_vectors(self, vectors: Array) -> tuple[Array, Array]:
        """Return the means at `vectors`, and their prior covariances with the observed points."""
        scaled = vectors * self._prior_stds
        additive = scaled @ self._observed.T
        interaction = self._compute_rbf_kernel(
            (scaled**2).sum(axis=1)[:, None] + self._norms - 2 * additive
        )
        return vectors @ self._effects + interaction @ self._alpha, additive + interaction

    def _compute_rbf_kernel(self, distances: Array) -> Array:
        return np.asarray(
            self._prior.coupling * self._span / 2 * np.exp(-distances / self._bandwidth)
        )
