"""Formatting numbers and lists for messages and summaries."""

import math
from collections.abc import Sequence

from algofit.core.metric import Metric
from algofit.core.outcome import Outcome


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, with an exponent outside [1e-5, 1e15)."""
    if value == 0 or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def format_score(metric: Metric, value: float) -> str:
    """Return the score `value` of `metric`, with its unit if it is a time."""
    return (
        format_number(value) + " s"
        if metric.kind == "time"
        else format_number(value, 3 if metric.timed else 6)
    )


def format_percent(fraction: float) -> str:
    """Return `fraction` as a percentage, with enough digits that it does not round to 100%."""
    complement = 1 - abs(fraction)
    return (
        format_number(
            100 * fraction, math.ceil(-math.log10(complement)) if 1e-6 < complement < 0.01 else 2
        )
        + "%"
    )


def format_truncated_list(
    items: Sequence[object], max_count: int = 20, separator: str = ", "
) -> str:
    """Return the first `max_count` `items` of a solution, with a hint if any are omitted."""
    text = separator.join(map(str, items[:max_count]))
    if len(items) > max_count:
        text += " ... (--json or --solutions DIR gives all)"
    return text


def format_vertex_ids(outcome: Outcome) -> str:
    """Return the vertex ids in `outcome.solution`, one per line."""
    return "".join(f"{vertex_id}\n" for vertex_id in outcome.solution or ())


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
