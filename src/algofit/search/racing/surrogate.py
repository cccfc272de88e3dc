"""The surrogate model, which predicts the loss of any configuration from the runs of a race.

The loss of a run of the configuration x on the instance-seed pair i is::

    loss = intercept[i] + slope[i] · f(x) + noise

where f is a Gaussian process. The noise has heavy tails, and its variance is proportional to
slope[i], so that each pair has the same weight as in a mean. A capped run is right-censored: it
shows only that the loss is at least its cap (Tobin 1958).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from algofit.runs.run import Changes
from algofit.search.racing.encoding import Array, Encoding, Indices
from algofit.search.racing.gaussian_process import GaussianProcess, Likelihood, Prior
from algofit.search.racing.run_history import RunHistory, RunTable

_DEFAULT_NOISE = 0.25  # standard deviation of a solver's log run time across seeds
# The prior of the noise factor, and its weight in runs.
_PRIOR_NOISE_FACTOR, _PRIOR_NOISE_WEIGHT = 0.6, 3
# Growth limit per round, so that large residuals first increase the variances of the effects.
_MAX_NOISE_GROWTH = 1.15
_MAX_NOISE_FACTOR = 8.0
_DEFAULT_EFFECT_SCALE = 0.2
# Quality losses are scaled so that their median gap to the best run on the same pair is this value.
_MEDIAN_GAP = 0.5
_MAX_LOSS_RATIO = 1e4  # limit on a gap, as a multiple of the median gap
_DEGREES_OF_FREEDOM = 4  # of the Student's t distribution of the noise
_SLOPE_STD = 0.5  # prior standard deviation of an instance's slope
_MIN_SLOPE = 0.05
# A quality loss is censored if its gap exceeds this multiple of the median gap.
_CENSORING_FACTOR = 3.0
# Limits on the configurations in one fit, whose cost is cubic in their number.
_BASE_CONFIGURATION_COUNT, _MAX_CONFIGURATION_COUNT = 500, 1500
# From this configuration count, successive fits differ little, so one round suffices.
_SINGLE_ROUND_THRESHOLD = 120


class _WorkingData(NamedTuple):
    """The working responses and weights of one step of iteratively reweighted least squares.

    `intercepts` has one entry per instance-seed pair, and the other fields have one per run.
    """

    intercepts: Array
    centered_losses: Array
    weights: Array
    squared_residuals: Array


class Surrogate:
    """A Gaussian process fitted to the runs of `history`. Each fit is warm-started from the last.

    Attributes
    ----------
    configurations
        The configurations that the last fit used.
    noise
        The standard deviation of one run's loss.
    unit
        The unit of `process` and `noise`: 1 for log times, and otherwise a quality difference
        that corresponds to a factor of e in time.
    intercepts, instance_slopes
        The coefficients of each instance-seed pair that the last fit used.
    is_uninformative
        Whether no run has distinguished two configurations yet.
    """

    process: GaussianProcess
    configurations: list[Changes]
    noise: float
    unit: float
    intercepts: dict[int, float]
    is_uninformative: bool

    def __init__(self, encoding: Encoding, history: RunHistory, center: Changes) -> None:
        self._encoding, self._history = encoding, history
        self._prior, self._noise_factor = Prior(np.ones(encoding.width)), 1.0
        self.instance_slopes: dict[int, float] = {}
        self.fit_runs(center)

    def fit_runs(self, center: Changes) -> None:
        """Refit to all runs or, with too many configurations, to those near `center`."""
        self.configurations = self._select_configurations(center)
        points = self._encoding.encode_points(self.configurations)
        table, unit = self._normalize_losses(self._history.build_table(self.configurations))
        fitted = np.zeros(len(table.seed_index))
        if self.instance_slopes and 1 / _MAX_LOSS_RATIO < unit / self.unit < _MAX_LOSS_RATIO:
            fitted = self.process.predict_mean(points)[table.configuration_index] * (
                self.unit / unit
            )
        self.unit = unit
        seed_index = table.seed_index
        instance_seeds = table.instance_seeds.tolist()
        slopes = np.array([self.instance_slopes.get(k, 1.0) for k in instance_seeds])
        self.noise = _DEFAULT_NOISE * self._noise_factor
        runs = _compute_working_data(table, fitted, slopes[seed_index], self.noise)
        for _ in range(2 if len(points) < _SINGLE_ROUND_THRESHOLD else 1):
            likelihood = _build_likelihood(table, runs, slopes[seed_index], self.noise)
            self.process = GaussianProcess(
                self._encoding, self._prior, _DEFAULT_EFFECT_SCALE, self.noise, points, likelihood
            )
            self._prior = self.process.estimate_prior()
            fitted = self.process.fitted[table.configuration_index]
            slopes = _estimate_instance_slopes(seed_index, runs, fitted, self.noise)
            runs = _compute_working_data(table, fitted, slopes[seed_index], self.noise)
            effective_count = np.where(table.is_censored, runs.weights, 1).sum()
            residual_dof = max(
                effective_count - len(instance_seeds) - self.process.degrees_of_freedom, 0
            )
            squares = (
                self._noise_factor**2 * runs.squared_residuals.sum()
                + _PRIOR_NOISE_WEIGHT * _PRIOR_NOISE_FACTOR**2
            )
            estimate = float(np.sqrt(squares / (residual_dof + _PRIOR_NOISE_WEIGHT)))
            self._noise_factor = min(
                estimate, _MAX_NOISE_GROWTH * self._noise_factor, _MAX_NOISE_FACTOR
            )
            self.noise = _DEFAULT_NOISE * self._noise_factor
        self.instance_slopes = dict(zip(instance_seeds, slopes.tolist(), strict=True))
        self.intercepts = dict(zip(instance_seeds, runs.intercepts.tolist(), strict=True))

    def _normalize_losses(self, table: RunTable) -> tuple[RunTable, float]:
        """Return `table` with quality losses rescaled and outliers censored, and the loss unit."""
        min_losses = np.full(len(table.instance_seeds), np.inf)
        np.minimum.at(min_losses, table.seed_index, table.loss)
        gaps = table.loss - min_losses[table.seed_index]
        self.is_uninformative = not gaps.any() or bool(table.is_censored.all())
        if self._history.metric.kind == "time":
            return table, 1.0
        median_gap = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
        gaps = np.minimum(gaps, _MAX_LOSS_RATIO * median_gap) / median_gap
        instance_gaps = np.array(
            [np.median(gaps[table.seed_index == k]) for k in range(len(min_losses))]
        )
        thresholds = _CENSORING_FACTOR * np.maximum(instance_gaps, 1)[table.seed_index]
        loss = _MEDIAN_GAP * np.minimum(gaps, thresholds)
        is_censored = table.is_censored | (gaps > thresholds)
        return table._replace(loss=loss, is_censored=is_censored), median_gap / _MEDIAN_GAP

    def _select_configurations(self, center: Changes) -> list[Changes]:
        rows = self._history.rows
        configurations = [changes for changes in rows if self._history.get_scored_runs(changes)]
        max_count = min(
            _BASE_CONFIGURATION_COUNT + len(configurations) // 8, _MAX_CONFIGURATION_COUNT
        )
        if len(configurations) <= max_count:
            return configurations
        points = self._encoding.encode_points([center, *configurations])
        weights = self._prior.relevance[self._encoding.first_columns]
        distances = np.minimum(np.abs(points[1:] - points[0]), 1) @ weights
        priorities = np.array([len(rows[changes]) for changes in configurations]) / (1 + distances)
        return [configurations[k] for k in np.argsort(-priorities, kind="stable")[:max_count]]


def _compute_instance_means(seed_index: Indices, values: Array, weights: Array) -> Array:
    return np.asarray(np.bincount(seed_index, weights * values) / np.bincount(seed_index, weights))


def _compute_working_data(
    table: RunTable, fitted: Array, slopes: Array, base_noise: float
) -> _WorkingData:
    """Return the next least-squares problem, given each run's `fitted` loss and its slope."""
    seed_index, is_censored = table.seed_index, table.is_censored
    fitted, noise = slopes * fitted, base_noise * np.sqrt(slopes)
    loss, weights = table.loss + is_censored * noise, np.ones(len(seed_index))
    for _ in range(3):
        intercepts = _compute_instance_means(seed_index, loss - fitted, weights)
        expected = intercepts[seed_index] + fitted
        z = (table.loss - expected) / noise
        hazard = np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
        # Newton's step for a censored run. A cap far below the expected loss has almost no
        # information.
        loss = np.where(is_censored, expected + noise / np.maximum(hazard - z, 1e-3), table.loss)
        information = np.where(is_censored, np.clip(hazard * (hazard - z), 1e-6, 1), 1)
        squares = np.where(is_censored, np.maximum(information + z * hazard, 0), z**2)
        robust_weights = np.minimum((_DEGREES_OF_FREEDOM + 4) / (_DEGREES_OF_FREEDOM + squares), 1)
        weights = robust_weights * information
    return _WorkingData(
        intercepts,
        loss - _compute_instance_means(seed_index, loss, weights)[seed_index],
        weights,
        robust_weights * squares,
    )


def _build_likelihood(
    table: RunTable, runs: _WorkingData, slopes: Array, noise: float
) -> Likelihood:
    """Return the likelihood of the configurations' losses, with the intercepts eliminated."""
    cells = np.zeros((len(table.instance_seeds), table.configuration_index.max() + 1))
    cells[table.seed_index, table.configuration_index] = runs.weights * slopes / noise**2
    moment = np.bincount(table.configuration_index, runs.weights * runs.centered_losses) / noise**2
    return Likelihood(cells.sum(axis=0), cells / np.sqrt(cells.sum(axis=1, keepdims=True)), moment)


def _estimate_instance_slopes(
    seed_index: Indices, runs: _WorkingData, fitted: Array, noise: float
) -> Array:
    """Return each pair's regression slope of its losses on `fitted`, shrunk toward 1."""
    deviations = fitted - _compute_instance_means(seed_index, fitted, runs.weights)[seed_index]
    precision = (noise / _SLOPE_STD) ** 2
    estimates = (
        np.bincount(seed_index, runs.weights * deviations * runs.centered_losses) + precision
    ) / (np.bincount(seed_index, runs.weights * deviations**2) + precision)
    slopes = np.maximum(estimates, _MIN_SLOPE)
    return np.asarray(slopes / slopes.mean())
