"""The learner of one axis, which converts each kind of feedback into forecaster updates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from algofit.online_tuning.axes import Axis, Segment
from algofit.online_tuning.forecaster import Forecaster, ForecasterState
from algofit.online_tuning.steps import StepDensity
from algofit.pieces.landscape import Floats, Landscape, compute_piece_ranges, evaluate_polynomials

Feedback = Literal["full", "semi-bandit", "bandit"]

_EXPLORATION_COST_FRACTION = 0.15  # of the mixability gap, which exploration may cost
_BANDIT_CELL_FACTOR = 1.0  # grid cells per cube root of the round number
_SEMI_BANDIT_CELL_FACTOR = 0.2  # grid cells per square root of the round number
_LEVEL_STD_COUNT = 0.3  # standard deviations between the mean gain and the level
_LEVEL_WINDOW_ROUNDS = 100
_MIN_WIDTH_SAMPLE_COUNT = 10  # rounds before the mean width of the pieces is trusted
_MAX_DEVIATION = 1e150  # so that its square is finite


class PartialFeedback(NamedTuple):
    """The score at a point of a segment and, under semi-bandit feedback, the piece around it."""

    segment: Segment
    point: float
    score: float
    piece: Landscape | None


@dataclass
class GainLevel:
    """An optimistic running estimate of the gain relative to the instance's ceiling.

    It is a control variate: it is subtracted from a gain before importance weighting. Any level
    that is fixed before the draw keeps the estimate unbiased, and an accurate one reduces variance.
    """

    count: int = 0
    mean: float = 0.0
    variance: float = 0.0

    @property
    def value(self) -> float:
        """The mean plus a fraction of the standard deviation."""
        return self.mean + _LEVEL_STD_COUNT * math.sqrt(self.variance)

    def add_gain(self, relative_gain: float) -> None:
        """Update the exponentially weighted mean and variance with `relative_gain`."""
        self.count += 1
        weight, deviation = 1 / min(self.count, _LEVEL_WINDOW_ROUNDS), relative_gain - self.mean
        self.mean += weight * deviation
        squared = min(abs(deviation), _MAX_DEVIATION) ** 2
        self.variance = (1 - weight) * (self.variance + weight * squared)


class Learner:
    """Samples positions on `axis`. A gain is a score times `sign`, which is -1 when minimizing."""

    def __init__(self, axis: Axis, sign: int, feedback: Feedback, is_forgetting: bool) -> None:
        self.axis, self._sign, self.feedback = axis, sign, feedback
        self._is_forgetting = is_forgetting
        self._prior = StepDensity.from_pieces(axis.prior, 0.0)
        self.forecaster = Forecaster(StepDensity.from_pieces(axis.prior, 0.0), is_forgetting)

    def sample_position(self, rng: np.random.Generator) -> float:
        """Sample from the prior with the exploration probability, and otherwise the density."""
        exploration_draw, choice, offset = rng.random(3).tolist()
        is_exploring = exploration_draw < self.forecaster.state.exploration
        density = self._prior if is_exploring else self.forecaster.density
        return density.sample_point(choice, offset)

    def discard_rounds(self, round_count: int) -> None:
        """Return to the prior after `round_count` rounds, of which an early one was an outlier."""
        previous_state = self.forecaster.state
        state = ForecasterState(
            expected=previous_state.expected,
            spread_range=previous_state.spread_range,
            discarded_round_count=round_count,
        )
        self.forecaster = Forecaster(
            StepDensity.from_pieces(self.axis.prior, 0.0), self._is_forgetting, state
        )

    def update_full(self, landscapes: Sequence[Landscape]) -> None:
        """Learn from the `landscapes` of all segments, scaled down if their spread is extreme."""
        edges, scores = self._join_landscapes(landscapes)
        gains, state = self._sign * scores, self.forecaster.state
        minima, maxima = compute_piece_ranges(edges, gains)
        max_gain = float(maxima.max())
        spread = max_gain - float(minima.min())
        weight = state.spread_range.add_magnitude(spread) if spread else 1.0
        gains[:, 0] -= max_gain  # a large common offset would cancel the digits of later rounds
        expected_before, state.expected = state.expected, 0.0
        self.forecaster.update_density(edges, weight * gains)
        state.expected = expected_before + max_gain + state.expected / weight
        state.clipped_total += (1 - weight) * spread
        state.exploration = 0.0
        if state.spread_range.trim_initial_outlier():
            self.discard_rounds(state.rounds)

    def _join_landscapes(self, landscapes: Sequence[Landscape]) -> tuple[Floats, Floats]:
        """Return the edges and the pieces of all segments' `landscapes`, along the axis."""
        if len(landscapes) == 1:
            return landscapes[0].edges, landscapes[0].pieces
        width = max(landscape.pieces.shape[1] for landscape in landscapes)
        parts = list(zip(self.axis.starts, self.axis.segments, landscapes, strict=True))
        edges = [
            [start, *landscape.edges[1:-1] + segment.shift] for start, segment, landscape in parts
        ]
        pieces = np.concatenate(
            [
                _shift_polynomials(landscape.pad_coefficients(width), s.shift)
                for _, s, landscape in parts
            ]
        )
        return np.concatenate([*edges, self.axis.prior.edges[-1:]]), pieces

    def count_cells(self, segment: Segment, round_number: int) -> int:
        """Return the number of grid cells, of equal prior mass, on `segment` in `round_number`."""
        target = _BANDIT_CELL_FACTOR * round_number ** (1 / 3)
        if self.feedback != "bandit":
            target = max(target, _SEMI_BANDIT_CELL_FACTOR * round_number**0.5)
        return 1 << max(math.ceil(math.log2(target)), 2) if segment.real else 1

    def update_partial(
        self, observation: PartialFeedback, level: float, weight: float, round_number: int
    ) -> None:
        """Add the importance-weighted gain of `observation` to the density (Exp3-SET).

        The update covers the observed piece once pieces have proved wider than the grid's cells,
        and grid cells until then. The gain minus `level` is multiplied by `weight`, at most 1.
        """
        segment, piece, state = observation.segment, observation.piece, self.forecaster.state
        if piece and state.is_wide:
            edges = piece.edges
            gains = [self._estimate_gain(segment, piece.edges, piece.pieces[0], level)]
        else:
            edges, gains = self._estimate_on_grid(
                observation, level, self.count_cells(segment, round_number)
            )
        if piece and not state.is_wide:
            width = max(float(np.diff(segment.compute_prior_cdf(piece.edges))[0]), 1e-9)
            state.mean_piece_surprisal += (-math.log(width) - state.mean_piece_surprisal) / (
                state.rounds + 1
            )
            is_wide = state.mean_piece_surprisal < math.log(self.count_cells(segment, round_number))
            state.is_wide = state.rounds >= _MIN_WIDTH_SAMPLE_COUNT and is_wide
        priors = segment.prior * np.diff(segment.compute_prior_cdf(edges))
        edges = edges + segment.shift
        weighted, advantage = weight * np.array(gains), self._sign * observation.score - level
        self.forecaster.update_density(edges, weighted)
        state.clipped_total += (1 - weight) * abs(advantage)
        prior_gain = float(priors @ evaluate_polynomials(weighted, (edges[:-1] + edges[1:]) / 2))
        self._update_exploration(weight * advantage, prior_gain, round_number)

    def _estimate_on_grid(
        self, observation: PartialFeedback, level: float, cell_count: int
    ) -> tuple[Floats, list[Floats]]:
        """Return the edges of the observed grid cells, and the gain estimates between them.

        A cell that lies within the piece is observed by any draw from that piece. Any other cell is
        observed only by a draw from itself, whose score is an unbiased estimate of its mean. Narrow
        pieces therefore add no variance.
        """
        segment, point, score, piece = observation
        points = np.append(point, piece.edges if piece else [point] * 2)
        grid_position, first, last = segment.compute_prior_cdf(points) * cell_count
        played_cell = min(int(grid_position), cell_count - 1)
        first = math.ceil(first - 1e-9)
        last = int(last + 1e-9)
        cell_edges, gains = [first, last], []
        if piece and first < last:
            gains.append(self._estimate_gain(segment, piece.edges, piece.pieces[0], level))
        if not (gains and first <= played_cell < last):
            ends = segment.compute_prior_quantiles(
                np.array([played_cell, played_cell + 1]) / cell_count
            )
            constant_piece = np.pad([score], (0, len(gains[0]) - 1)) if gains else np.array([score])
            gains.insert(
                played_cell >= last, self._estimate_gain(segment, ends, constant_piece, level)
            )
            cell_edges = sorted(
                {played_cell, played_cell + 1, *(cell_edges if len(gains) > 1 else ())}
            )
        return segment.compute_prior_quantiles(np.array(cell_edges) / cell_count), gains

    def _update_exploration(self, gain: float, prior_gain: float, round_number: int) -> None:
        """Set the probability of sampling from the prior, given `gain` and the prior's estimate.

        Exploration limits the importance weight of a draw from an improbable cell. It may cost a
        fraction of the mixability gap, so it is frequent if noise dominates the differences between
        positions, and rare otherwise.
        """
        state = self.forecaster.state
        state.explored += state.exploration
        state.gain_over_prior += gain - prior_gain
        target = (
            _EXPLORATION_COST_FRACTION * state.gap / max(state.gain_over_prior, state.gap)
            if state.gap
            else 0.0
        )
        state.exploration = min(max(target, 0.3 / math.sqrt(round_number)), 0.3)

    def _estimate_gain(
        self, segment: Segment, interval: Floats, score: Floats, level: float
    ) -> Floats:
        """Return the gain of `score` minus `level`, over the probability of drawing `interval`."""
        exploration, ends = self.forecaster.state.exploration, interval + segment.shift
        learned, prior = self.forecaster.density.compute_cdf(ends), self._prior.compute_cdf(ends)
        low, high = (1 - exploration) * learned + exploration * prior
        gain: Floats = self._sign * _shift_polynomials(score[None], segment.shift)[0]
        gain[0] -= level
        return gain / max(float(high - low), 1e-12)


def _shift_polynomials(pieces: Floats, shift: float) -> Floats:
    """Return the coefficients of f(x - `shift`) for each polynomial f in `pieces`."""
    if not shift or pieces.shape[1] == 1:
        return pieces
    powers = np.array([[1, 0, 0], [-shift, 1, 0], [shift**2, -2 * shift, 1]])
    return np.asarray(pieces @ powers[: pieces.shape[1], : pieces.shape[1]])
