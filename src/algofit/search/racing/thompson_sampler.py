"""Selection of configurations with the surrogate: the predicted best, and those to probe."""

import numpy as np
from numpy.typing import NDArray

from algofit.runs.run import Changes
from algofit.search.racing.encoding import Array, Encoding, Indices
from algofit.search.racing.failure_analysis import FailureAnalysis
from algofit.search.racing.gaussian_process import GaussianProcess
from algofit.search.racing.run_history import RunHistory
from algofit.search.racing.surrogate import Surrogate

_CHANGE_PENALTY = 0.015  # required gain per changed parameter, as a fraction of the run time
_STD_PENALTY = 0.2  # standard deviations that are added to a candidate's predicted loss
_TRIED_COUNT, _UNTRIED_COUNT = 16, 32  # candidates for the predicted best
_NEIGHBOR_COUNT, _BRANCH_NEIGHBOR_COUNT = 64, 32  # candidates for probes
_DRAW_COUNT = 24  # posterior samples per batch of probes
_PROBES_PER_REPEAT = 300  # after each such number of probes, a probe may be repeated once more
# The probability of a random probe starts at 1, is 1/2 after _RANDOM_DECAY_COUNT probes, and never
# falls below _MIN_RANDOM_PROBABILITY.
_MIN_RANDOM_PROBABILITY = 0.05
_RANDOM_DECAY_COUNT = 3
# Standard deviations of the steps of a real parameter, as fractions of its range.
_STEP_SIZES = np.array([0.02, 0.05, 0.1, 0.1, 0.2, 0.2, 0.4, 0.4, 0.8])
_MAX_MOVE_COUNT = 12
# Each neighbor skips moves with these probabilities, so that second-best moves are tried too.
_STEP_SKIP_PROBABILITY, _CHOICE_SKIP_PROBABILITY = 0.6, 0.2


class ThompsonSampler:
    """Minimizes the surrogate by local search, and samples around the minimum (Thompson 1933).

    Attributes
    ----------
    predicted_best
        The configuration with the minimum predicted loss. It may never have run.
    """

    def __init__(
        self, encoding: Encoding, history: RunHistory, start: Changes, rng: np.random.Generator
    ) -> None:
        self.predicted_best = start
        self.surrogate = Surrogate(encoding, history, start)
        self.failure_analysis = FailureAnalysis(encoding, history)
        self._encoding, self._history, self._rng = encoding, history, rng
        self._candidate_pool: list[Array] = []
        self._proposal_count = 0

    def update_model(self) -> None:
        """Refit the surrogate and the failure analysis to the runs so far."""
        self.surrogate.fit_runs(self.predicted_best)
        self.failure_analysis = FailureAnalysis(self._encoding, self._history)

    def update_predicted_best(self, incumbent: Changes, penalty_factor: float = 1.0) -> None:
        """Move `predicted_best` to the best of its neighbors, `incumbent` and the tried points.

        `penalty_factor` multiplies the penalty per changed parameter.
        """
        encoding = self._encoding
        process = self.surrogate.process
        change_penalty = penalty_factor * _CHANGE_PENALTY
        evaluated_points = encoding.encode_points(self.surrogate.configurations)
        order = np.argsort(
            process.fitted + self._compute_penalties(evaluated_points, change_penalty),
            kind="stable",
        )
        starts = [
            self.predicted_best,
            incumbent,
            *(self.surrogate.configurations[k] for k in order[:_TRIED_COUNT]),
        ]
        noise_scales = np.linspace(0, 0.5, _UNTRIED_COUNT)
        neighbors = self._sample_neighbors(
            self.predicted_best,
            encoding.compute_active_mask(self.predicted_best),
            noise_scales,
            change_penalty,
        )
        points = np.vstack([encoding.encode_points(starts), neighbors])
        mean, covariance = process.predict_differences(points, points[1])
        losses = (
            mean
            + self._compute_penalties(points, change_penalty)
            + _STD_PENALTY * abs(covariance.diagonal()) ** 0.5
        )
        for k in np.argsort(losses, kind="stable").tolist():
            best = (
                starts[k]
                if k < len(starts)
                else encoding.decode_point(points[k], self.predicted_best)
            )
            if self.is_eligible(best):
                self.predicted_best, self._candidate_pool = best, []
                return

    def propose_configuration(self, is_random: bool) -> Changes:
        """Return a configuration to probe, which may be forbidden.

        If `is_random`, it is a random perturbation that ignores the surrogate.
        """
        encoding, rng = self._encoding, self._rng
        self._proposal_count += 1
        is_uninformative, dimension = self.surrogate.is_uninformative, len(encoding.origin)
        decayed = _RANDOM_DECAY_COUNT / (_RANDOM_DECAY_COUNT + self._proposal_count)
        if is_random or is_uninformative or rng.random() < max(_MIN_RANDOM_PROBABILITY, decayed):
            count = (
                dimension
                if is_uninformative
                else min(round(dimension ** rng.uniform(0, 1.4)), dimension)
            )
            point = encoding.sample_point(
                encoding.encode_points([self.predicted_best])[0], count, rng
            )
        else:
            self._candidate_pool = self._candidate_pool or self._sample_candidates()
            point = self._candidate_pool.pop()
        return encoding.decode_point(point, self.predicted_best)

    def is_eligible(self, changes: Changes) -> bool:
        """Return whether `changes` is allowed, and neither known nor suspected to fail."""
        return not (
            self._encoding.space.find_forbidden_values(changes) is not None
            or self._history.is_faulty(changes)
            or self.failure_analysis.predict_failures(self._encoding.encode_points([changes]))[0]
        )

    def predict_loss_differences(
        self, configurations: list[Changes], reference: Changes
    ) -> tuple[Array, Array]:
        """Return the means and stds of loss(`configurations`) - loss(`reference`)."""
        points = self._encoding.encode_points([reference, *configurations])
        mean, covariance = self.surrogate.process.predict_differences(points[1:], points[0])
        unit = self.surrogate.unit
        return unit * mean, unit * np.sqrt(np.abs(covariance.diagonal()))

    def is_preferred(self, changes: Changes, other: Changes, penalty_factor: float) -> bool:
        """Return whether the penalized predicted loss of `changes` is at most that of `other`."""
        points = self._encoding.encode_points([changes, other])
        penalties = self._compute_penalties(points, penalty_factor * _CHANGE_PENALTY)
        candidate_loss, other_loss = self.surrogate.process.predict_mean(points) + penalties
        return bool(candidate_loss <= other_loss)

    def _sample_candidates(self) -> list[Array]:
        """Return the best neighbor under each posterior sample, reversed for use as a stack."""
        encoding, surrogate = self._encoding, self.surrogate
        active, change_penalty = encoding.compute_active_mask(self.predicted_best), _CHANGE_PENALTY
        points = np.vstack(
            [
                self._sample_neighbors(
                    self.predicted_best, active, np.ones(_NEIGHBOR_COUNT), change_penalty
                ),
                self._sample_neighbors(
                    *self._sample_branch(active), np.ones(_BRANCH_NEIGHBOR_COUNT), change_penalty
                ),
            ]
        )
        mean, covariance = surrogate.process.predict_differences(
            points, encoding.encode_points([self.predicted_best])[0]
        )
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
        draws = (
            mean
            + self._compute_penalties(points, change_penalty)
            + self._rng.normal(size=(_DRAW_COUNT, len(mean))) @ root
        )
        chosen: list[int] = []
        for draw in draws:
            draw[chosen] = np.inf
            chosen.append(int(draw.argmin()))
        # The surrogate's cost grows with the number of distinct configurations, so a probe is
        # repeated if its posterior variance is small relative to the noise.
        required_counts = surrogate.noise**2 / (
            covariance.diagonal()[chosen] + 1e-9 * surrogate.noise**2
        )
        max_repeats = 1 + self._proposal_count // _PROBES_PER_REPEAT
        repeats = required_counts.clip(1, max_repeats).astype(int)
        return list(points[chosen].repeat(repeats, axis=0)[::-1])

    def _sample_branch(self, active: NDArray[np.bool_]) -> tuple[Changes, NDArray[np.bool_]]:
        """Return `predicted_best` with a random parent changed, and a mask of movable parameters.

        The newly activated parameters get their values from the best configuration tried on that
        branch. The mask has those parameters, or all active ones if there are none.
        """
        encoding, surrogate = self._encoding, self.surrogate
        point = encoding.encode_points([self.predicted_best])[0]
        branches = [(k, j) for k, j in encoding.branches if active[k] and point[k] != j]
        if not branches:
            return self.predicted_best, active
        parent, point[parent] = branches[self._rng.integers(len(branches))]
        evaluated_points = encoding.encode_points(surrogate.configurations)
        if (is_on_branch := evaluated_points[:, parent] == point[parent]).any():
            point[~active] = evaluated_points[
                np.where(is_on_branch, surrogate.process.fitted, np.inf).argmin(), ~active
            ]
        changes = encoding.decode_point(point, self.predicted_best)
        activated = encoding.compute_active_mask(changes) & ~active
        return changes, activated if activated.any() else encoding.compute_active_mask(changes)

    def _sample_neighbors(
        self,
        changes: Changes,
        movable: NDArray[np.bool_],
        noise_scales: Array,
        change_penalty: float,
    ) -> Array:
        process = self.surrogate.process
        return sample_neighbors(
            self._encoding, process, changes, movable, noise_scales, change_penalty, self._rng
        )

    def _compute_penalties(self, points: Array, change_penalty: float) -> Array:
        """Return the penalty of each of `points` for its changes, or infinity if it should fail."""
        change_counts = (points != self._encoding.origin).sum(axis=1)
        return np.where(
            self.failure_analysis.predict_failures(points), np.inf, change_penalty * change_counts
        )


def sample_neighbors(
    encoding: Encoding,
    process: GaussianProcess,
    changes: Changes,
    movable: NDArray[np.bool_],
    noise_scales: Array,
    change_penalty: float,
    rng: np.random.Generator,
) -> Array:
    """Return points that differ from `changes` by the best few moves under sampled effects.

    There is one point for each of `noise_scales`, which multiplies the posterior standard
    deviations of the effects. Only `movable` parameters move, and each difference from the baseline
    costs `change_penalty`.
    """
    center, count = encoding.encode_points([changes])[0], len(noise_scales)
    points = np.tile(center, (count, 1))
    parameters, coordinates = _sample_moves(encoding, center, movable, rng)
    if not len(parameters):
        return points
    errors = (
        noise_scales * process.effect_stds[:, None] * rng.standard_normal((encoding.width, count))
    )
    effects = process.compute_gradient(center)[:, None] + errors

    def compute_losses(parameters: Indices, coordinates: Array) -> Array:
        columns, values = encoding.compute_basis_values(parameters, coordinates)
        penalties = change_penalty * (coordinates != encoding.origin[parameters])
        return np.asarray((values[:, None] @ effects[columns])[:, 0] + penalties[:, None])

    losses = (
        compute_losses(parameters, coordinates)
        - compute_losses(np.arange(len(center)), center)[parameters]
    ).T.copy()
    skip_probabilities = np.where(
        encoding.is_real[parameters], _STEP_SKIP_PROBABILITY, _CHOICE_SKIP_PROBABILITY
    )
    losses[rng.random(losses.shape) < skip_probabilities] = np.inf
    move_counts = rng.integers(1, _MAX_MOVE_COUNT + 1, count)
    for rank in range(_MAX_MOVE_COUNT):
        best = losses.argmin(axis=1)
        taken = (rank < move_counts) & ((losses[np.arange(count), best] < 0) | (rank == 0))
        points[taken, parameters[best[taken]]] = coordinates[best[taken]]
        losses[parameters == parameters[best, None]] = np.inf
    return encoding.reset_inactive(points, changes)


def _sample_moves(
    encoding: Encoding, center: Array, movable: NDArray[np.bool_], rng: np.random.Generator
) -> tuple[Indices, Array]:
    """Return the parameter indices and the new coordinates of single moves from `center`.

    The moves are the default, every choice value, and random steps of each real parameter.
    """
    reals = np.flatnonzero(movable & encoding.is_real)
    steps = _STEP_SIZES * rng.standard_normal((len(reals), len(_STEP_SIZES)))
    columns = np.flatnonzero((movable & ~encoding.is_real)[encoding.column_parameters])
    choices = encoding.column_parameters[columns]
    parameters = np.concatenate([np.flatnonzero(movable), choices, reals.repeat(len(_STEP_SIZES))])
    coordinates = np.concatenate(
        [
            encoding.origin[movable],
            columns - encoding.first_columns[choices] + 1,
            (center[reals, None] + steps).clip(0, 1).ravel(),
        ]
    )
    is_move = coordinates != center[parameters]
    return parameters[is_move], coordinates[is_move]
