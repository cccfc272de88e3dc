"""The summary of a stream: its regret, its dispersion and the resulting regret bound."""

from collections.abc import Iterator

import numpy as np

from algofit.core.space import Configuration
from algofit.core.values import decode_configuration
from algofit.online_tuning.axes import Segment
from algofit.online_tuning.hindsight import LandscapeHistory
from algofit.online_tuning.learner import Learner
from algofit.online_tuning.record import DensityHistory, Dispersion, Snapshot, SummaryRecord
from algofit.online_tuning.stream import Stream
from algofit.pieces.landscape import Floats, Landscape, Resolution, sum_landscapes

_WINDOW_COUNT = 24
_METHODS = {
    "full": "exponential weights",
    "semi-bandit": "Exp3-SET on the piece played, over a grid that is refined",
    "bandit": "Exp3 on a grid that is refined",
}


def build_summary(stream: Stream) -> SummaryRecord:
    """Return the summary of the rounds of `stream` so far."""
    plan, stats, sign = stream.plan, stream.stats, stream.plan.metric.sign
    snapshots = [
        *(snapshot for snapshot in stats.snapshots if snapshot.rounds < stats.rounds),
        stream.take_snapshot(),
    ]
    history: list[tuple[int, float | None, float | None]] = [
        (m.rounds, None, None if m.baseline_total is None else sign * (m.baseline_total - m.total))
        for m in snapshots
    ]
    method = _METHODS[plan.feedback]
    if len(stream.learners) > 1:
        method += ", for each parameter separately"
    if plan.forget:
        method += ", with forgetting"
    summary = SummaryRecord(
        **plan.model_dump(include={"family", "options", "metric", "feedback", "forget"}),
        **stats.model_dump(include={"rounds", "failures", "total", "baseline_total"}),
        **stats.model_dump(include={"unscored_count", "baseline_unscored_count"}),
        method=method,
        parameters=compute_median_configuration(stream),
        baseline=stream.space.build_configuration(),
        baseline_regret=history[-1][2],
        history=history,
        density=list(_build_density_histories(stream, snapshots)),
    )
    if stream.landscape_history and stats.rounds:
        _add_hindsight_regret(stream, stream.landscape_history, summary, snapshots)
    return summary


def compute_median_configuration(stream: Stream) -> Configuration:
    """Return the median of each axis's most probable segment, or the baseline before any round."""
    positions = []
    for learner in stream.learners:
        density, axis = learner.forecaster.density, learner.axis
        probabilities = density.compute_cdf(np.array([*axis.starts, axis.prior.edges[-1]]))
        mode_index = int(np.diff(probabilities).argmax())
        positions.append(
            density.sample_point(float(probabilities[mode_index : mode_index + 2].mean()), 0.5)
        )
    configuration = stream.decode_positions(positions if stream.stats.rounds else [])
    return (
        configuration
        if stream.space.find_forbidden_values(configuration) is None
        else stream.space.build_configuration()
    )


def _build_density_histories(stream: Stream, snapshots: list[Snapshot]) -> Iterator[DensityHistory]:
    """Yield, for each plotted axis, the history of its currently most probable segment."""
    first = 0
    for bins in stream.compute_bins():
        mode_index = int(
            np.argmax([sum(masses) for masses in snapshots[-1].masses[first:][: len(bins)]])
        )
        segment, edges = bins[mode_index]
        assert segment.real
        masses = [snapshot.masses[first + mode_index] for snapshot in snapshots]
        yield DensityHistory(
            parameter=segment.real.name, edges=edges.tolist(), is_log=segment.is_log, masses=masses
        )
        first += len(bins)


def _add_hindsight_regret(
    stream: Stream,
    landscape_history: list[list[Landscape]],
    summary: SummaryRecord,
    snapshots: list[Snapshot],
) -> None:
    """Add to `summary` the best fixed configuration, the regret against it, and its bounds."""
    learner, sign, optima = stream.learners[0], stream.plan.metric.sign, []
    for segment, landscapes in zip(learner.axis.segments, landscape_history, strict=True):
        resolution = Resolution.from_interval(segment.low, segment.high)
        total = sum_landscapes(landscapes, np.ones(len(landscapes)), resolution)
        default = float(segment.real.default) if segment.real else segment.low
        optima.append(
            total.find_optimum(sign, default if segment.low <= default <= segment.high else None)
        )
    stats = stream.stats
    if not (scored_indices := [i for i in range(len(optima)) if i not in stats.unscored_segments]):
        return
    index = max(scored_indices, key=lambda i: sign * optima[i][1])
    segment, (point, best) = learner.axis.segments[index], optima[index]
    summary.best_fixed = decode_configuration(
        stream.space.build_configuration(segment.get_configuration(point))
    )
    summary.best_fixed_total = best
    if stats.unscored_count or stats.baseline_unscored_count:  # the totals cover different rounds
        return
    summary.regret = sign * (best - summary.total)

    tables = [LandscapeHistory.from_landscapes(landscapes) for landscapes in landscape_history]
    cumulative_scores = tables[index].evaluate_at(point).cumsum()
    summary.history = [
        (
            round_count,
            sign * (float(cumulative_scores[round_count - 1]) - snapshot.total),
            baseline_regret,
        )
        for (round_count, _, baseline_regret), snapshot in zip(
            summary.history, snapshots, strict=True
        )
    ]
    minima, maxima = zip(*(table.compute_score_ranges() for table in tables), strict=True)
    lows, highs = np.min(minima, axis=0), np.max(maxima, axis=0)
    summary.worst_regret = float(best - lows.sum() if sign > 0 else highs.sum() - best)
    spreads = highs - lows
    summary.dispersions = _compute_dispersions(learner, segment, point, tables[index], spreads)
    for dispersion in summary.dispersions if learner.feedback == "full" else ():
        dispersion.bound += max(learner.forecaster.state.expected - sign * summary.total, 0)
    summary.dispersion = min(summary.dispersions, key=lambda dispersion: dispersion.bound)


def _compute_dispersions(
    learner: Learner,
    segment: Segment,
    point: float,
    history: LandscapeHistory,
    spreads: Floats,
) -> list[Dispersion]:
    """Return the dispersion and the regret bound for each width of a window around `point`.

    The bound is the sum of: the forecaster's bound against the window; the `spreads` of the rounds
    with a discontinuity in it; the slope times the width for the other rounds; and the cost of
    exploration and of a restart. Under partial feedback, the grid's cells widen the window.
    """
    round_numbers = range(1, len(spreads) + 1)
    overhead = float(spreads.max()) * learner.forecaster.state.explored
    if overhead:
        overhead += spreads[0]  # the first round only sets the level
    overhead += spreads[: learner.forecaster.state.discarded_round_count].sum()
    widths = np.zeros(len(spreads))
    if learner.feedback != "full":
        cell_counts = np.array([learner.count_cells(segment, n) for n in round_numbers])
        prior_cdf = segment.compute_prior_cdf(np.array(point))
        upper_ends = segment.compute_prior_quantiles(prior_cdf + 1 / cell_counts)
        widths = upper_ends - segment.compute_prior_quantiles(prior_cdf - 1 / cell_counts)
    jump_distances = history.compute_jump_distances(point)
    max_slopes = history.compute_max_slopes()
    dispersions = []
    span = min(segment.high - segment.low, 4 * max(abs(point), 1) if segment.is_log else np.inf)
    for w in span / 2.0 ** np.arange(_WINDOW_COUNT if segment.real else 1):
        prior = (
            segment.prior * np.diff(segment.compute_prior_cdf(np.array([point - w, point + w])))[0]
        )
        window_losses = np.where(
            jump_distances <= w + widths, spreads, np.minimum(max_slopes * (w + widths), spreads)
        )
        bound = learner.forecaster.compute_regret_bound(prior) + overhead + window_losses.sum()
        dispersions.append(Dispersion(w=w, k=int((jump_distances <= w).sum()), bound=bound))
    return dispersions
