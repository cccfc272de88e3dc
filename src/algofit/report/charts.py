"""A fit's charts as inline SVG, and the style of all charts. They contain no user text."""

import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from algofit.certificate.comparison import compute_speedup_factor
from algofit.certificate.test_record import HeldOutScores
from algofit.core.metric import GEOMETRIC_SHIFT
from algofit.pieces.optimum import Chart
from algofit.report.content import ReportContent
from algofit.storage.record import Record
from algofit.storage.search_record import Curve
from algofit.storage.section import Frame, GraphSequence, LineChart, ReportOptions

_MAX_POINT_COUNT = 2000
_MIN_SIZE_RATIO = 1.3  # of the largest to the smallest instance, for the chart by size

_DOT_CAPTION = "Each dot is an instance that the search never saw."
_HISTORY_CAPTION = (
    "Each incumbent is scored with all runs of the search. Training scores are biased in favor of "
    "the final incumbent; rely on the held-out scores."
)

PRIMARY_COLOR, ACCENT_COLOR, NEUTRAL_COLOR = "#0b6e99", "#c2410c", "#6b7280"
SECONDARY_COLOR = "#8b5cf6"

_STYLE_LOCK = threading.RLock()  # rc_context changes global state
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "algofit",
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": NEUTRAL_COLOR,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ebee",
    "legend.frameon": False,
}


@contextmanager
def create_figure(svgs: dict[str, str], name: str) -> Iterator[Axes]:
    """Yield the axes of a new figure, and store its SVG in ``svgs[name]`` on exit."""
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.8, 3.7))
        yield figure.add_axes((0.19, 0.14, 0.78, 0.79))
        buffer = io.StringIO()
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svgs[name] = buffer.getvalue()[buffer.getvalue().index("<svg") :]


def set_decimal_ticks(axis: Axis, values: np.ndarray) -> None:
    """Give `axis` a few ticks in decimal notation that suit the range of `values`."""
    if axis.get_scale() == "log":
        span = values.max() / values.min()
        axis.set_major_locator(
            MaxNLocator(5) if span < 4 else LogLocator(subs=(1, 2, 5) if span < 300 else (1,))
        )
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _format_tick(value)))


def _format_tick(value: float) -> str:
    return f"{value / 1e6:.6g}M" if 1e6 <= abs(value) < 1e10 else f"{value:,.7g}"


def add_legend(axes: Axes) -> None:
    """Add a legend above `axes`."""
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        ncols=3,
        borderaxespad=0,
        handletextpad=0.4,
        columnspacing=1,
    )


def render_charts(record: Record, content: ReportContent) -> list[tuple[str, str, str]]:
    """Return the title, the SVG and the caption of each chart that `record` has the data for."""
    search, options = record.search, content.options
    test = record.test if search.changes else None
    svgs: dict[str, str] = {}
    captions: dict[str, str] = {}

    def add_chart(title: str, caption: str) -> AbstractContextManager[Axes]:
        captions[title] = caption
        return create_figure(svgs, title)

    if test:
        side = "Below" if record.metric.timed else "Above"
        caption = f"{_DOT_CAPTION} {side} the line, the {options.candidate_type} is better."
        with add_chart("Instance by instance", caption) as axes:
            _draw_paired_scores(axes, record, test, options)
    for block in content.details:
        if isinstance(block, LineChart):
            with add_chart(block.title, block.caption) as axes:
                _draw_line_chart(axes, block)
    if test and record.metric.timed and _has_varied_sizes(test):
        earlier = " Hollow ones are from the fit's first test." if test.earlier else ""
        caption = f"{_DOT_CAPTION}{earlier} A run that timed out counts as the time limit."
        with add_chart("Gain against size", caption) as axes:
            _draw_speedup_by_size(axes, {"over the baseline": test, **options.extra_tests})
    if search.history:
        with add_chart("Progress of the search", f"{content.method} {_HISTORY_CAPTION}") as axes:
            _draw_incumbent_history(axes, record)
    if search.chart:
        with add_chart("Training score by parameter pair", content.method) as axes:
            _draw_contour_map(axes, record, search.chart)
    if search.landscape:
        with add_chart("The landscape", content.method) as axes:
            _draw_landscape(axes, record, search.landscape)
    return [(title, svg, captions[title]) for title, svg in svgs.items()]


def render_frame(graph: GraphSequence, frame: Frame) -> str:
    """Return the SVG of `graph`, with the vertices and the edges of `frame` highlighted."""
    svgs: dict[str, str] = {}
    points = np.array(graph.points)
    with create_figure(svgs, frame.title) as axes:
        for edges, color, width in (
            (graph.edges, "#cbd0d8", 1.2),
            (frame.edges, PRIMARY_COLOR, 2.8),
        ):
            segments = points[np.array(edges, int).reshape(-1, 2)]
            axes.add_collection(LineCollection(list(segments), colors=color, linewidths=width))
        axes.plot(*points.T, "o", color="white", markeredgecolor=NEUTRAL_COLOR, markersize=10)
        axes.plot(*points[frame.vertices].T, "o", color=ACCENT_COLOR, markersize=11)
        axes.set(position=(0.02, 0.02, 0.96, 0.96), aspect="equal")
        axes.set_axis_off()
    return svgs[frame.title]


def _has_varied_sizes(test: HeldOutScores) -> bool:
    sizes = [pair.size for pair in [*test.earlier, *test.pairs] if pair.size]
    return bool(sizes) and max(sizes) > _MIN_SIZE_RATIO * min(sizes)


def _format_metric_label(record: Record) -> str:
    return record.metric.name + (" (s)" if record.metric.kind == "time" else "")


def _draw_paired_scores(
    axes: Axes, record: Record, test: HeldOutScores, options: ReportOptions
) -> None:
    plotted_pairs = test.pairs[:_MAX_POINT_COUNT]
    baseline, fitted = np.array([(pair.baseline, pair.fitted) for pair in plotted_pairs]).T
    gain = record.metric.sign * (fitted - baseline)
    if record.metric.timed:
        x_values, y_values = np.maximum([baseline, fitted], GEOMETRIC_SHIFT / 10)
        limits = (
            min(x_values.min(), y_values.min()) / 1.4,
            max(x_values.max(), y_values.max()) * 1.4,
        )
        axes.plot(limits, limits, color=NEUTRAL_COLOR, linewidth=1)
        axes.set(
            xscale="log",
            yscale="log",
            xlim=limits,
            ylim=limits,
            ylabel=f"{options.candidate_label} {_format_metric_label(record)}",
        )
        extent = np.array(limits)
    else:  # small relative differences would be invisible along a diagonal
        x_values, y_values, extent = baseline, gain, baseline
        axes.axhline(0, color=NEUTRAL_COLOR, linewidth=1)
        axes.set_ylabel(f"gain of the {options.candidate_type}")
    for mask, color, label in (
        (gain > 0, PRIMARY_COLOR, "better"),
        (gain == 0, NEUTRAL_COLOR, "equal"),
        (gain < 0, ACCENT_COLOR, "worse"),
    ):
        if mask.any():
            size = 6 if len(plotted_pairs) < 100 else 3.5
            axes.plot(
                x_values[mask],
                y_values[mask],
                "o",
                color=color,
                markersize=size,
                markeredgewidth=0,
                alpha=0.75,
                label=f"{label} ({mask.sum():,})",
            )
    axes.set_xlabel(f"baseline {_format_metric_label(record)}")
    set_decimal_ticks(axes.xaxis, extent)
    set_decimal_ticks(axes.yaxis, extent)
    add_legend(axes)


def _draw_speedup_by_size(axes: Axes, tests: Mapping[str, HeldOutScores]) -> None:
    all_points = []
    for (label, held_out), color in zip(
        tests.items(), (PRIMARY_COLOR, SECONDARY_COLOR), strict=False
    ):
        for pairs, face_color in ((held_out.pairs, color), (held_out.earlier, "none")):
            plotted_pairs = pairs[: _MAX_POINT_COUNT // 2]
            points = [
                (p.size, compute_speedup_factor(p.baseline, p.fitted))
                for p in plotted_pairs
                if p.size
            ]
            x_values, y_values = np.reshape(points, (-1, 2)).T
            name = label if face_color == color else None
            axes.plot(
                x_values,
                y_values,
                "o",
                color=color,
                mfc=face_color,
                alpha=0.75,
                markersize=5,
                label=name,
            )
            all_points += points
    sizes, speedups = np.array(all_points).T
    axes.axhline(1, color=NEUTRAL_COLOR, linewidth=1)
    axes.set(xscale="log", yscale="log", xlabel="nonzeros", ylabel="speed-up")
    set_decimal_ticks(axes.xaxis, sizes)
    set_decimal_ticks(axes.yaxis, np.append(speedups, 1))
    add_legend(axes)


def _draw_landscape(axes: Axes, record: Record, curve: Curve) -> None:
    axes.stairs(
        curve.greatest,
        curve.edges,
        baseline=curve.least,
        fill=True,
        facecolor=PRIMARY_COLOR,
        linewidth=1.5,
        edgecolor=PRIMARY_COLOR,
    )
    if len(record.search.changes) <= 1 and curve.parameter in record.baseline:
        baseline_value = float(record.baseline[curve.parameter])
        axes.axvline(baseline_value, color=NEUTRAL_COLOR, linestyle=":", label="baseline")
    elif record.train:  # the baseline is not on this line
        axes.axhline(record.train.baseline, color=NEUTRAL_COLOR, linestyle=":", label="baseline")
    if (best := record.search.best.get(curve.parameter)) is not None:
        axes.axvline(float(best), color=ACCENT_COLOR, linewidth=1, label="best")
    axes.use_sticky_edges = False
    axes.autoscale_view()
    axes.set(xlabel=curve.parameter, ylabel=f"training {_format_metric_label(record)}")
    set_decimal_ticks(axes.yaxis, np.array(curve.greatest))
    add_legend(axes)


def _draw_contour_map(axes: Axes, record: Record, chart: Chart) -> None:
    (x_name, x_range), (y_name, y_range) = chart.ranges.items()
    scores, limits = np.array(chart.scores), (*x_range, *y_range)
    axes.set_position((0.13, 0.14, 0.8, 0.76))
    levels = np.unique(np.quantile(scores, [0, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96, 1]))
    if len(levels) > 1:
        colors = matplotlib.colormaps["Blues"](np.linspace(0.05, 0.85, len(levels) - 1))
        bands = axes.contourf(scores, levels, colors=colors, extent=limits)
        axes.figure.colorbar(bands, label=f"training {_format_metric_label(record)}", format="%.3f")
    baseline, best = (
        [float(s[x_name]), float(s[y_name])] for s in (record.baseline, record.search.best)
    )
    marks = {name: list(point) for name, point in chart.marks.items()}
    if baseline not in marks.values():
        marks["baseline"] = baseline
    for (name, point), marker in zip(marks.items(), "osD", strict=False):
        axes.plot(*point, marker, color="white", markeredgecolor="black", label=name, clip_on=False)
    axes.plot(
        *best,
        "*",
        color=ACCENT_COLOR,
        markeredgecolor="white",
        markersize=14,
        label="best",
        clip_on=False,
    )
    axes.set(xlabel=x_name, ylabel=y_name)
    axes.grid(False)
    add_legend(axes)


def _draw_line_chart(axes: Axes, chart: LineChart) -> None:
    x_values = np.array(chart.x_values)
    for (name, y_values), color in zip(
        chart.series.items(), (NEUTRAL_COLOR, PRIMARY_COLOR, SECONDARY_COLOR), strict=False
    ):
        axes.plot(x_values, y_values, color=color, label=name)
    axes.set(xscale="log", xlabel=chart.x_label, ylabel=chart.y_label, xlim=x_values[[0, -1]])
    set_decimal_ticks(axes.xaxis, x_values)
    set_decimal_ticks(axes.yaxis, x_values)
    add_legend(axes)


def _draw_incumbent_history(axes: Axes, record: Record) -> None:
    seconds, scores = np.array(record.search.history).T
    axes.axhline(scores[0], color=NEUTRAL_COLOR, linestyle=":", label="baseline")
    step_times_s = np.append(seconds, max(record.search.seconds, seconds[-1]))
    axes.step(
        step_times_s,
        np.append(scores, scores[-1]),
        where="post",
        color=PRIMARY_COLOR,
        label="incumbent",
    )
    axes.set(
        xlabel="seconds into the job",
        ylabel=f"training {_format_metric_label(record)}",
        xlim=(0, step_times_s[-1]),
    )
    if record.metric.timed and scores.min() > 0:
        axes.set_yscale("log")
    set_decimal_ticks(axes.yaxis, scores)
    add_legend(axes)
