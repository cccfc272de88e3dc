"""The rounds of an online tuner: suggesting a configuration, and learning from its feedback."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Real
from algofit.online_tuning.axes import Segment, build_axes
from algofit.online_tuning.learner import Feedback, GainLevel, Learner, PartialFeedback
from algofit.online_tuning.record import Snapshot, TunerOptions, TunerStats
from algofit.online_tuning.replays import NO_INSTANCE
from algofit.pieces.landscape import Floats, Landscape, compute_piece_ranges

_MAX_PLOTTED_AXIS_COUNT, _BIN_COUNT, _MAX_SNAPSHOT_COUNT = 4, 120, 120
_MAX_SAMPLE_ATTEMPTS = 100  # to sample a configuration that is not forbidden
_FAILED = Outcome(None, "crashed")


class OnlineRound(Protocol):
    """The feedback available for one instance. A method returns None if it is unavailable."""

    def evaluate_configuration(self, configuration: Configuration) -> Outcome | None:
        """Return the outcome of `configuration`, which need not be the suggested one."""

    def compute_landscape(self, configuration: Configuration, real: Real) -> Landscape | None:
        """Return the score along `real`, with the other values from `configuration`."""

    def compute_piece(self, configuration: Configuration, real: Real) -> Landscape | None:
        """Return the piece of that landscape that contains `configuration`."""


class _AxisScores(NamedTuple):
    """One round's landscape on each segment of an axis, and the segments that got a penalty."""

    landscapes: list[Landscape]
    unscored_segments: list[int]


class Stream:
    """One learner for each axis of a space, and the statistics of their rounds.

    Attributes
    ----------
    landscape_history
        For each segment, every round's landscape. None if there are several axes, or once a round's
        landscape is unknown.
    instance_keys
        For each round, a hash of the content of its instance.
    """

    def __init__(self, plan: TunerOptions) -> None:
        self.plan, self.stats = plan, TunerStats(level=GainLevel())
        self.space = plan.space.to_space()
        self.instance_keys: list[int] = []
        self.rng = np.random.default_rng([plan.seed, 8])
        self.learners = [
            Learner(axis, plan.metric.sign, self._select_axis_feedback(axis.segments), plan.forget)
            for axis in build_axes(self.space)
        ]
        (first, *others) = self.learners
        self.landscape_history = (
            None if others else [list[Landscape]() for _ in first.axis.segments]
        )
        self._plotted_learners = [
            learner for learner in self.learners if learner.axis.segments[-1].real
        ][:_MAX_PLOTTED_AXIS_COUNT]

    def set_feedback(self, feedback: Feedback) -> None:
        """Change the kind of feedback. This is valid only before the first round has ended."""
        self.plan.feedback = feedback
        for learner in self.learners:
            learner.feedback = self._select_axis_feedback(learner.axis.segments)

    def suggest_configuration(self) -> Configuration:
        """Return the configuration of the next round, which stays the same until it is observed."""
        stats = self.stats
        for _ in range(0 if stats.pending is not None else _MAX_SAMPLE_ATTEMPTS):
            stats.pending = [learner.sample_position(self.rng) for learner in self.learners]
            if (
                not self.space.forbidden
                or self.space.find_forbidden_values(self.decode_positions(stats.pending)) is None
            ):
                break
            stats.pending = []  # the baseline, from which nothing is learned
        return self.decode_positions(stats.pending or [])

    def decode_positions(self, positions: list[float]) -> Configuration:
        """Return the configuration for `positions`, one per axis, or the baseline if empty."""
        values: Configuration = {}
        for learner, position in zip(self.learners, positions, strict=False):
            segment, point = learner.axis.locate_position(position)
            values |= segment.get_configuration(point)
        return self.space.build_configuration(values)

    def observe_round(
        self,
        configuration: Configuration,
        outcome: Outcome,
        round_feedback: OnlineRound,
        audit: bool,
        instance_key: int = NO_INSTANCE,
    ) -> None:
        """End the round in which `configuration` gave `outcome`, and update the learners.

        If `audit`, also compute the baseline's score and the landscapes that the regret needs.
        """
        # Compute all feedback before any update, so that an error leaves the state consistent.
        stats, score = self.stats, self._get_score(outcome)
        reference_outcome = outcome  # sets the penalty's scale if there has been no score yet
        if (
            audit
            and self._is_unscaled(outcome)
            and configuration != self.space.build_configuration()
        ):
            reference_outcome = (
                round_feedback.evaluate_configuration(self.space.build_configuration()) or outcome
            )
        learned_score = self._penalize_failure(outcome, reference_outcome)
        full_feedback = [
            self._compute_axis_scores(learner, configuration, reference_outcome, round_feedback)
            if learner.feedback == "full" or (audit and self.landscape_history)
            else None
            for learner in self.learners
        ]
        partial_feedback = [
            None
            if axis_scores and learner.feedback == "full"
            else self._collect_partial_feedback(
                learner, position, configuration, learned_score, round_feedback
            )
            for learner, axis_scores, position in zip(
                self.learners, full_feedback, stats.pending or [], strict=False
            )
        ]
        audited_scores = full_feedback[0] if audit and self.landscape_history else None
        baseline = (
            self._find_baseline_score(configuration, score, audited_scores, round_feedback)
            if audit
            else None
        )

        with defer_signals():
            if not self._is_unscaled(reference_outcome):
                self._update_learners(full_feedback, partial_feedback, learned_score, outcome)
            if audited_scores and self.landscape_history:
                for landscapes, landscape in zip(
                    self.landscape_history, audited_scores.landscapes, strict=True
                ):
                    landscapes.append(landscape)
                stats.unscored_segments = sorted(
                    {*stats.unscored_segments, *audited_scores.unscored_segments}
                )
            else:
                self.landscape_history = None
            self.instance_keys.append(instance_key)
            self._update_stats(outcome, score, baseline)

    def compute_landscapes(self, round_feedback: OnlineRound) -> list[Landscape] | None:
        """Return the landscapes that an audit of `round_feedback` would add to the history."""
        axis_scores = self._compute_axis_scores(
            self.learners[0], self.space.build_configuration(), _FAILED, round_feedback
        )
        return axis_scores.landscapes if axis_scores else None

    def compute_bins(self) -> list[list[tuple[Segment, Floats]]]:
        """Return, for each plotted axis, each real segment with the edges of its bins."""
        reals = [[s for s in learner.axis.segments if s.real] for learner in self._plotted_learners]
        return [
            [(s, s.compute_bin_edges(max(_BIN_COUNT // len(segments), 20))) for s in segments]
            for segments in reals
        ]

    def take_snapshot(self) -> Snapshot:
        """Return the current totals and bin probabilities, for the report."""
        masses = [
            np.diff(learner.forecaster.density.compute_cdf(edges + segment.shift)).round(5).tolist()
            for learner, bins in zip(self._plotted_learners, self.compute_bins(), strict=True)
            for segment, edges in bins
        ]
        stats = self.stats
        total, baseline = stats.total - stats.unpaired_total, stats.baseline_total
        if baseline is not None:
            baseline -= stats.baseline_unpaired_total
        return Snapshot(rounds=stats.rounds, total=total, baseline_total=baseline, masses=masses)

    def _select_axis_feedback(self, segments: list[Segment]) -> Feedback:
        return (
            self.plan.feedback if all(s.is_continuous or not s.real for s in segments) else "bandit"
        )

    def _get_score(self, outcome: Outcome) -> float:
        """Return the metric's score of `outcome`, or NaN if the metric defines none for it."""
        return self.plan.metric.score(outcome, self.plan.time_limit_s or math.inf)

    def _penalize_failure(self, outcome: Outcome, reference_outcome: Outcome) -> float:
        """Return the score of `outcome`, or else a penalty, which is only for the learners."""
        if not math.isnan(score := self._get_score(outcome)):
            return score
        reference = (
            0.0 if self._is_unscaled(reference_outcome) else self._get_score(reference_outcome)
        )
        return self.plan.metric.compute_penalty(*self.stats.scores or (reference, reference))

    def _is_unscaled(self, outcome: Outcome) -> bool:
        """Return whether `outcome` has no score, and no earlier score can scale its penalty."""
        return not self.stats.scores and math.isnan(self._get_score(outcome))

    def _update_learners(
        self,
        full_feedback: list[_AxisScores | None],
        partial_feedback: list[PartialFeedback | None],
        score: float,
        outcome: Outcome,
    ) -> None:
        """Update each learner, with the ceiling and the gain relative to it both clipped."""
        stats, sign, round_number = self.stats, self.plan.metric.sign, self.stats.rounds + 1
        # A failed run reports no ceiling, and must not weigh less than the other rounds.
        known_ceilings = stats.ceiling_range.extremes if outcome.status != "ok" else []
        ceiling = outcome.ceiling or max(known_ceilings, default=1.0)
        weight = stats.ceiling_range.add_magnitude(ceiling) if outcome.ceiling else 1.0
        for learner, axis_scores, observation in zip(
            self.learners, full_feedback, partial_feedback, strict=False
        ):
            if observation and stats.level.count:
                observation_weight = weight * self._compute_weight(observation, ceiling)
                learner.update_partial(
                    observation, ceiling * stats.level.value, observation_weight, round_number
                )
            elif axis_scores and learner.feedback == "full":
                learner.update_full(axis_scores.landscapes)
        gain = stats.gain_range.add_value(sign * score / ceiling)
        stats.level.add_gain(gain)
        if outcome.status == "ok":
            score_bounds = (*(stats.scores or ()), sign * gain * ceiling * weight)
            stats.scores = min(score_bounds), max(score_bounds)
        # Not `or`: both ranges must be checked.
        if stats.gain_range.trim_initial_outlier() | stats.ceiling_range.trim_initial_outlier():
            stats.level, stats.scores = GainLevel(), None
            for learner in self.learners:
                if learner.forecaster.state.gain_over_prior:  # it has learned from partial feedback
                    learner.discard_rounds(round_number)

    def _compute_weight(self, observation: PartialFeedback, ceiling: float) -> float:
        """Return the factor that shrinks the observed gains towards the level, into the limits."""
        scores = [observation.score]
        if observation.piece:
            scores += [
                float(ends[0])
                for ends in compute_piece_ranges(observation.piece.edges, observation.piece.pieces)
            ]
        (low, high), level = self.stats.gain_range.get_limits(), self.stats.level.value
        gains = (self.plan.metric.sign * score / ceiling for score in scores)
        factors = (
            ((high if gain > high else low) - level) / (gain - level)
            for gain in gains
            if not low <= gain <= high and low < level < high
        )
        return min(factors, default=1.0)

    def _compute_axis_scores(
        self,
        learner: Learner,
        configuration: Configuration,
        reference_outcome: Outcome,
        round_feedback: OnlineRound,
    ) -> _AxisScores | None:
        """Return the landscape on each segment of `learner`, with other axes at `configuration`."""
        if learner.axis.name and learner.axis.name not in configuration:
            return None
        axis_scores = _AxisScores([], [])
        for index, segment in enumerate(learner.axis.segments):
            segment_configuration = self.space.build_configuration(configuration | segment.values)
            landscape = None
            if segment.real:
                landscape = (
                    round_feedback.compute_landscape(segment_configuration, segment.real)
                    if segment.is_continuous
                    else None
                )
            elif (
                outcome := round_feedback.evaluate_configuration(segment_configuration)
                if self.space.find_forbidden_values(segment_configuration) is None
                else _FAILED
            ):
                score = self._penalize_failure(outcome, reference_outcome)
                landscape = Landscape.from_constant(segment.low, segment.high, score)
                if math.isnan(self._get_score(outcome)):
                    axis_scores.unscored_segments.append(index)
            if landscape is None:
                return None
            axis_scores.landscapes.append(landscape)
        return axis_scores

    def _collect_partial_feedback(
        self,
        learner: Learner,
        position: float,
        configuration: Configuration,
        score: float,
        round_feedback: OnlineRound,
    ) -> PartialFeedback | None:
        """Return the partial feedback at `position`, also the fallback for a missing landscape."""
        axis = learner.axis
        if axis.name and axis.name not in configuration:
            return None
        segment, point = axis.locate_position(position)
        real = segment.real if learner.feedback == "semi-bandit" else None
        return PartialFeedback(
            segment,
            point,
            score,
            round_feedback.compute_piece(configuration, real) if real else None,
        )

    def _find_baseline_score(
        self,
        configuration: Configuration,
        score: float,
        audited_scores: _AxisScores | None,
        round_feedback: OnlineRound,
    ) -> float | None:
        """Return the baseline's score: NaN if its run gives none, and None if it cannot be run."""
        baseline = self.space.build_configuration()
        if self.stats.baseline_total is None or baseline == configuration:
            return score
        for index, segment in enumerate(self.learners[0].axis.segments):
            point = float(segment.real.default) if segment.real else segment.low
            if (
                audited_scores
                and self.space.build_configuration(segment.get_configuration(point)) == baseline
            ):
                is_unscored = index in audited_scores.unscored_segments
                return math.nan if is_unscored else float(audited_scores.landscapes[index](point))
        outcome = round_feedback.evaluate_configuration(baseline)
        return self._get_score(outcome) if outcome else None

    def _update_stats(self, outcome: Outcome, score: float, baseline: float | None) -> None:
        """Add a round to the totals. `score` and `baseline` are NaN for a run without a score."""
        stats = self.stats
        stats.rounds, stats.pending = stats.rounds + 1, None
        stats.failures += outcome.status != "ok"
        if math.isnan(score):
            stats.unscored_count += 1
        else:
            stats.total += score
        if baseline is None or stats.baseline_total is None:
            stats.baseline_total = None
        elif math.isnan(baseline):
            stats.baseline_unscored_count += 1
            stats.unpaired_total += 0.0 if math.isnan(score) else score
        else:
            stats.baseline_total += baseline
            stats.baseline_unpaired_total += baseline if math.isnan(score) else 0.0
        if stats.rounds % stats.stride == 0:
            stats.snapshots.append(self.take_snapshot())
        if len(stats.snapshots) == _MAX_SNAPSHOT_COUNT:
            stats.snapshots, stats.stride = stats.snapshots[1::2], 2 * stats.stride


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defer Python's handlers of SIGINT, SIGTERM and SIGHUP until the block has ended."""
    is_main = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    handlers: dict[int, Any] = {
        n: signal.getsignal(n) for n in signal_numbers if callable(signal.getsignal(n))
    }
    deferred_signals: list[tuple[Any, ...]] = []
    try:
        for signal_number in handlers:
            signal.signal(signal_number, lambda *arguments: deferred_signals.append(arguments))
        yield
    finally:
        for signal_number, handler in handlers.items():
            signal.signal(signal_number, handler)
        for signal_number, frame in deferred_signals:
            handlers[signal_number](signal_number, frame)
