"""The text of an online tuner's summary, shared by the terminal and the HTML report."""

import textwrap

from algofit.core.formatting import format_count, format_number, format_percent, format_score
from algofit.core.space import Configuration
from algofit.online_tuning.record import Dispersion, SummaryRecord
from algofit.report.text import format_table, sanitize_text


def format_headline(summary: SummaryRecord) -> str:
    """Return the result in one sentence."""
    rounds = format_count(summary.rounds, "round")
    if summary.unscored_count or summary.baseline_unscored_count:
        return f"In {rounds}, {_describe_unscored_runs(summary)}, so no totals are compared."
    comparisons = []
    for reference, total in (
        ("the baseline", summary.baseline_total),
        ("the best fixed configuration in hindsight", summary.best_fixed_total),
    ):
        if total is not None:
            difference = abs(summary.total - total)
            size = format_percent(difference / abs(total)) if total else format_number(difference)
            direction = "better" if summary.metric.sign * (summary.total - total) > 0 else "worse"
            comparisons.append(
                f"{size} {direction} than {reference}" if difference else f"as well as {reference}"
            )
    name = summary.metric.name
    result = f"did {', and '.join(comparisons)}, in total {name}"
    if not comparisons:
        result = f"got a total {name} of {format_score(summary.metric, summary.total)}"
    return f"In {rounds}, online tuning {result}." if summary.rounds else "No round has ended yet."


def _describe_unscored_runs(summary: SummaryRecord) -> str:
    text = f"online tuning got no score in {summary.unscored_count:,}"
    if summary.baseline_total is None:
        return text
    return f"{text} and the baseline in {summary.baseline_unscored_count:,}"


def format_total_rows(summary: SummaryRecord) -> list[tuple[str, str, str, str]]:
    """Return (name, total, regret, configuration) for the tuner and each known comparator."""
    rows = [
        ("online", summary.total, None, summary.parameters),
        ("baseline", summary.baseline_total, summary.baseline_regret, summary.baseline),
        ("best fixed", summary.best_fixed_total, summary.regret, summary.best_fixed or {}),
    ]
    return [
        (
            name,
            format_score(summary.metric, total),
            "" if regret is None else format_number(regret + 0.0, 4),
            ("currently about " if name == "online" else "")
            + _format_configuration(configuration, summary.baseline),
        )
        for name, total, regret, configuration in rows
        if total is not None
    ]


def format_notes(summary: SummaryRecord) -> list[str]:
    """Return sentences on the method, the regret bound, and any missing results."""
    sentences = [f"With {summary.feedback} feedback: {summary.method}."]
    if summary.dispersion:
        sentences.append(_describe_bound(summary, summary.dispersion))
    elif summary.baseline_total is None:
        sentences.append(
            "The regret is unknown: it requires the baseline's score in each round, from an audit "
            "with the instance or its landscape."
        )
    elif summary.rounds and summary.best_fixed is None:
        sentences.append(
            "The best fixed configuration is unknown: it requires the landscapes of a single real "
            "parameter."
        )
    if summary.failures:
        sentences.append(f"Runs that failed or timed out: {summary.failures:,}.")
    if summary.unscored_count or summary.baseline_unscored_count:
        sentences.append("Totals omit runs without a score, and the regret omits their rounds.")
    return sentences


def format_online_summary(summary: SummaryRecord, width: int = 100) -> str:
    """Return the headline, the table of totals and the notes, wrapped to `width` columns."""
    heading = ("", f"total {summary.metric.name}", "regret", "configuration")
    notes = "\n".join(textwrap.fill(note, width) for note in format_notes(summary))
    parts = [
        textwrap.fill(format_headline(summary), width),
        format_table([heading, *format_total_rows(summary)]),
        notes,
    ]
    return sanitize_text("\n\n".join(parts if summary.rounds else parts[:1]))


def _describe_bound(summary: SummaryRecord, dispersion: Dispersion) -> str:
    """Return a sentence on `dispersion` and its regret bound, and whether that is vacuous."""
    kind = "a bound" if summary.feedback == "full" else "an estimated bound"
    cause = "Learning among the choices"
    if len(summary.dispersions) > 1:
        cause = (
            f"Dispersion: k = {dispersion.k:,} rounds have a discontinuity within w = "
            f"{format_number(dispersion.w, 2)} of the best configuration, which"
        )
    sentence = f"{cause} gives {kind} of {format_number(dispersion.bound)} on the regret."
    if summary.worst_regret and dispersion.bound >= summary.worst_regret:
        worst_regret = format_number(summary.worst_regret)
        return f"{sentence} That is vacuous: the regret cannot exceed {worst_regret}."
    if (summary.regret or 0) > dispersion.bound > 0:
        return f"{sentence} It holds in expectation over the random draws; this run exceeded it."
    return sentence


def _format_configuration(configuration: Configuration, baseline: Configuration) -> str:
    """Format `configuration`, or only its changes from `baseline` if it has over 4 parameters."""
    shown = {
        n: v for n, v in configuration.items() if len(configuration) <= 4 or v != baseline.get(n)
    }
    values = (f"{n}={v:.6g}" if isinstance(v, float) else f"{n}={v}" for n, v in shown.items())
    return ", ".join(values) or "the defaults"
