"""An online tuner's HTML report and its charts."""

import numpy as np
from matplotlib.axes import Axes

from algofit.online_tuning import messages
from algofit.online_tuning.record import DensityHistory, SummaryRecord
from algofit.report.charts import (
    ACCENT_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    SECONDARY_COLOR,
    add_legend,
    create_figure,
    set_decimal_ticks,
)
from algofit.report.page import render_template

_MAX_HIDDEN_PROBABILITY = 0.02  # the mass that may lie above the range of a logarithmic chart


def render_report(summary: SummaryRecord) -> str:
    """Return the report of `summary` as one HTML page."""
    context = {"summary": summary, "messages": messages, "charts": _draw_charts(summary)}
    return render_template("algofit.online_tuning", "online.html", **context)


def _draw_charts(summary: SummaryRecord) -> dict[str, str]:
    """Return the charts for which `summary` has data, by name."""
    charts: dict[str, str] = {}
    if summary.rounds and (summary.regret, summary.baseline_regret) != (None, None):
        with create_figure(charts, "regret") as axes:
            _draw_regret(axes, summary)
    for index, history in enumerate(summary.density if summary.rounds else []):
        with create_figure(charts, f"density {index}") as axes:
            _draw_density(axes, summary, history)
    if len(summary.dispersions) > 1:
        with create_figure(charts, "dispersion") as axes:
            _draw_dispersion(axes, summary)
    return charts


def _draw_regret(axes: Axes, summary: SummaryRecord) -> None:
    rounds, *regrets = np.array([(0, 0, 0), *summary.history], float).T
    axes.axhline(0, color=NEUTRAL_COLOR, linewidth=1)
    for regret, colour, reference in zip(
        regrets, (PRIMARY_COLOR, SECONDARY_COLOR), ("best fixed", "baseline"), strict=True
    ):
        if not np.isnan(regret[-1]):
            axes.plot(rounds, regret, color=colour, label=f"against the {reference}")
    axes.set(xlabel="round", ylabel=summary.metric.name, xlim=(0, rounds[-1]))
    set_decimal_ticks(axes.xaxis, rounds)
    set_decimal_ticks(axes.yaxis, rounds)
    add_legend(axes)


def _draw_density(axes: Axes, summary: SummaryRecord, history: DensityHistory) -> None:
    rounds = np.array([0, *(rounds for rounds, _, _ in summary.history)])
    edges, masses = np.array(history.edges), np.array(history.masses).T
    if history.is_log:  # omit the edge at zero, and the upper decades with negligible mass
        above = masses[::-1, -1].cumsum()[::-1]
        last = min(int((above > _MAX_HIDDEN_PROBABILITY * above[0]).sum()) + 8, len(masses))
        edges, masses = edges[1 : last + 1], masses[1:last]
        axes.set_yscale("log")
    shades = masses / np.maximum(masses.max(axis=0), 1e-9)
    axes.pcolormesh(rounds, edges, shades, cmap="Blues", vmin=0, vmax=1.2, rasterized=True)
    reference_lines = (
        (summary.baseline, NEUTRAL_COLOR, ":", "baseline"),
        (summary.best_fixed or {}, ACCENT_COLOR, "-", "best fixed"),
    )
    for configuration, colour, style, name in reference_lines:
        if edges[0] <= float(configuration.get(history.parameter, np.nan)) <= edges[-1]:
            axes.axhline(
                float(configuration[history.parameter]), c=colour, ls=style, lw=1, label=name
            )
    axes.set(xlabel="round")
    axes.grid(False)
    set_decimal_ticks(axes.xaxis, rounds)
    set_decimal_ticks(axes.yaxis, edges)
    if axes.get_legend_handles_labels()[0]:
        add_legend(axes)


def _draw_dispersion(axes: Axes, summary: SummaryRecord) -> None:
    assert summary.dispersion
    widths, counts = np.array(
        [(dispersion.w, dispersion.k) for dispersion in summary.dispersions]
    ).T
    axes.plot(widths, counts, color=PRIMARY_COLOR)
    axes.plot(
        summary.dispersion.w, summary.dispersion.k, "o", color=ACCENT_COLOR, label="smallest bound"
    )
    axes.set(xscale="log", xlabel="w", ylabel="k, in rounds")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    set_decimal_ticks(axes.yaxis, counts)
    add_legend(axes)
