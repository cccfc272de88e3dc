"""The content of a fit's report, which the terminal summary and the page both render."""

import math
from dataclasses import dataclass
from shlex import quote

from algofit.certificate.test_record import Certificate, HeldOutScores, ScorePair, UniformBounds
from algofit.core.durations import format_duration
from algofit.core.formatting import format_count, format_number, format_percent, format_score
from algofit.core.metric import Metric
from algofit.core.space import Value
from algofit.storage.record import Record
from algofit.storage.search_record import Change
from algofit.storage.section import (
    Block,
    Cell,
    Column,
    Identifier,
    Paragraph,
    ReportOptions,
    Table,
    format_comparison,
    format_interval,
)

_IMPORTANCE_NOTE = (
    "Importance: the estimated loss in training score if only this change is reverted (ablation)."
)
_SAMPLED_TASKS_NOTE = (
    "The instances are tasks sampled from a table, and held-out tasks share no row with training "
    "ones. The certificate speaks only for tasks of this size from those held-out rows."
)
_MAX_CHANGE_COUNT, _TRUNCATED_CHANGE_COUNT = 40, 10
_AGGREGATE_NAMES = {"mean": "mean", "geometric": "shifted geometric mean", "par10": "PAR10"}


@dataclass(frozen=True, kw_only=True)
class ReportContent:
    """A fit's report, independent of the output format.

    Attributes
    ----------
    badge, verdict
        The result in one word, and in one sentence.
    introduction
        The sections' paragraphs that follow the verdict.
    method
        A description of the search method and its duration.
    details
        The sections' tables and charts, and the table of changes.
    """

    options: ReportOptions
    badge: str
    verdict: str
    introduction: list[str]
    method: str
    warnings: list[str]
    scores: Table | None
    details: list[Block]
    certificate: Table | None


def build_report_content(record: Record) -> ReportContent:
    """Return the parts that all reports have, with the blocks of the sections of `record`."""
    options, blocks = ReportOptions(), list[Block]()
    for section in record.list_sections():
        options = section.adjust_report_options(options, record)
        blocks += section.build_blocks(record)
    if options.lists_changes and record.search.changes:
        blocks.append(_build_change_table(record))
    paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
    return ReportContent(
        options=options,
        badge=options.badge or _format_badge(record),
        verdict=options.verdict or _format_verdict(record, options),
        introduction=[p.text for p in paragraphs if not p.is_warning],
        method=record.search.describe_method() or _describe_race(record),
        warnings=[p.text for p in paragraphs if p.is_warning] + _list_warnings(record, options),
        scores=_build_score_table(record, options),
        details=[block for block in blocks if not isinstance(block, Paragraph)],
        certificate=_build_certificate_table(record),
    )


def _format_badge(record: Record) -> str:
    if not record.search.changes:
        return "unchanged"
    return record.certificate.verdict if record.certificate else "uncertified"


def _format_verdict(record: Record, options: ReportOptions) -> str:
    test, certificate = record.test, record.certificate
    if not record.search.changes:
        interruption_clause = " before it was interrupted" if record.job.interrupted else ""
        if record.search.starved and not interruption_clause:
            flag = "--max-runs" if record.job.budget_s is None else "--budget"
            return (
                "The search ended before it evaluated any other configuration, so the fit keeps "
                f"the baseline. Raise {flag}."
            )
        return (
            f"The search found nothing better than the baseline{interruption_clause}, "
            "so the fit keeps it."
        )
    candidate = options.candidate_name
    if not test and record.fallback_reasons:
        return (
            f"The fit keeps the baseline instead of the {candidate}: "
            f"{'; '.join(record.fallback_reasons)}. There is no certificate: {record.reason}."
        )
    if not test:
        return f"The {candidate} has no certificate: {record.reason}."
    instances = format_count(test.instances, "held-out instance")
    if record.job.sampled:
        instances = format_count(test.instances, "task") + " from this table's held-out rows"
    comparison = format_comparison(record.metric, test, f"the {options.baseline_name}")
    result_text = f"{instances}, the {candidate} {comparison}{format_interval(test, certificate)}"
    if record.keeps_baseline:
        return f"The fit keeps the baseline: on {result_text}{_format_fallback(record)}."
    if not certificate:
        return f"The gain is unproven: on {result_text}, but {record.reason}."
    if certificate.verdict == "undecided":
        return f"The gain is unproven: on {result_text}."
    return f"On {result_text}."


def _format_fallback(record: Record) -> str:
    """Return a clause with the reasons for rejecting a candidate with a better held-out score."""
    test = record.test
    is_ahead = test and record.metric.sign * (test.fitted - test.baseline) > 0
    return (
        f", but {'; '.join(record.fallback_reasons)}"
        if is_ahead and record.fallback_reasons
        else ""
    )


def _format_override(record: Record) -> str:
    """Return how to run a rejected candidate anyway. The lines after the first are code."""
    python_call = "algofit.run(fit, PATH, set=fit.search.best)"
    if len(record.search.changes) > _MAX_CHANGE_COUNT:
        return f"To use the candidate anyway, call:\n  {python_call}"
    assignments = (
        f"{change.name}={_format_value(change.value)}" for change in record.search.changes
    )
    flags = " ".join(f"--set {quote(assignment)}" for assignment in assignments)
    return (
        "To use the candidate anyway, add these flags to 'algofit run', or make this call:\n"
        f"  {flags}\n  {python_call}"
    )


def _build_score_table(record: Record, options: ReportOptions) -> Table | None:
    """Return the aggregate scores on the training and the held-out instances, if there are any."""
    metric, rows = record.metric, []
    if train := record.train:
        is_per_instance = options.has_one_run_per_instance or (
            record.search.has_one_run_per_instance and train.compared == train.instances
        )
        count = format_count(train.compared, "instance" if is_per_instance else "paired run")
        rows.append(
            (
                "training",
                count,
                format_score(metric, train.baseline),
                format_score(metric, train.fitted),
            )
        )
    if test := record.test:
        count = format_count(test.instances, "instance")
        if test.groups < test.instances:
            count += f" in {format_count(test.groups, 'group')}"
        rows.append(
            (
                "held out",
                count,
                format_score(metric, test.baseline),
                format_score(metric, test.fitted),
            )
        )
    if not rows:
        return None
    direction = "higher" if metric.sign > 0 else "lower"
    metric_name = f"{metric.name} ({_AGGREGATE_NAMES[metric.aggregate]}; {direction} is better)"
    columns = [
        Column(metric_name, terminal_heading=""),
        Column(style="quiet"),
        Column("baseline", "number"),
        Column(options.candidate_label, "number"),
    ]
    return Table(terminal_title=f"Metric: {metric_name}", columns=columns, rows=rows)


def _build_change_table(record: Record) -> Table:
    changes, notes = record.search.changes, []
    if len(changes) > _MAX_CHANGE_COUNT:
        notes.append(f"And {len(changes) - _TRUNCATED_CHANGE_COUNT:,} more, in fit.json.")
        changes = changes[:_TRUNCATED_CHANGE_COUNT]
    columns = [Column("change", terminal_heading=""), Column("from"), Column("to")]
    rows: list[list[Cell]] = [
        [Identifier(c.name, c.about), _format_value(c.baseline), _format_value(c.value)]
        for c in changes
    ]
    if any(change.worth for change in changes):
        columns.append(Column("importance", "number"))
        notes.append(_IMPORTANCE_NOTE)
        for row, change in zip(rows, changes, strict=True):
            row.append(_format_importance(record.metric, change))
    title, terminal_title = "Parameter changes", "Changes:"
    if record.keeps_baseline:
        title = "Parameter changes that the fit does not use"
        terminal_title = "Changes that the fit does not use:"
    return Table(
        title=title,
        terminal_title=terminal_title,
        columns=columns,
        rows=rows,
        notes=notes,
        is_wide=True,
    )


def _format_value(value: Value) -> str:
    """Return `value` without rounding, and a Boolean in lowercase."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _format_importance(metric: Metric, change: Change) -> str:
    """Return the estimated loss from reverting `change`, as a factor or in the metric's units."""
    if change.worth is None:
        return ""
    is_ratio = metric.kind == "time" or metric.aggregate == "geometric"
    effect = f"{change.worth:.2f}x" if is_ratio else format_number(change.worth)
    return f"at least {effect}" if change.worth_is_lower_bound else effect


def _describe_race(record: Record) -> str:
    search = record.search
    default_action = "raced" if search.method == "racing" else "ran"
    action = "raced and trained" if record.learning else default_action
    duration, run_count = format_duration(search.seconds), format_count(search.runs, "run")
    text = f"The search {action} for {duration}, with {run_count}."
    if time_limit_s := record.job.time_limit_s:
        scope = "test" if record.test else "job"
        text += f" The {scope}'s time limit was {format_duration(time_limit_s)}."
    return text


def _list_warnings(record: Record, options: ReportOptions) -> list[str]:
    """Return the notes of `record`, and warnings on failed runs, fallbacks and early stops."""
    notes = [_SAMPLED_TASKS_NOTE] if record.job.sampled else []
    notes += record.notes
    pairs = record.test.pairs if record.test else []
    for status, verb in (("timeout", "timed out"), ("crashed", "crashed"), ("wrong", "was wrong")):
        baseline_count = sum(pair.baseline_status == status for pair in pairs)
        candidate_count = sum(pair.fitted_status == status for pair in pairs)
        if baseline_count or candidate_count:
            notes.append(
                f"On the held-out instances, the baseline {verb} on {baseline_count} and the "
                f"{options.candidate_type} on {candidate_count}."
            )
    if record.fallback_reasons:
        notes.append(_format_override(record))
    factor = record.certificate.speedup if record.certificate else None
    if factor and factor.of_totals < 1 < factor.factor:
        notes.append("To tune the total time, use --objective mean.")
    if record.search.stop_reason:
        notes.append(f"The search stopped early: {record.search.stop_reason}.")
    return notes + [f"Wrong answer from {rejection}." for rejection in record.search.rejected]


def _build_certificate_table(record: Record) -> Table | None:
    """Return the statements of the certificate of `record`, if it has any."""
    certificate, test = record.certificate, record.test
    if not (certificate and test and (statements := _list_statements(record, certificate, test))):
        return None
    return Table(
        title="What to expect on the next instances",
        terminal_title="Certificate:",
        columns=[Column(style="quiet"), Column(style="name")],
        rows=statements,
        notes=[_format_assumption(certificate)],
    )


def _list_statements(
    record: Record, certificate: Certificate, test: HeldOutScores
) -> list[tuple[str, str]]:
    """Return the statements of `certificate`, each with a label such as "proved"."""
    metric = record.metric
    unit = "instances" if test.groups == test.instances else "groups"
    if not record.search.changes:
        return _list_uniform_bounds(certificate.uniform, unit) if certificate.uniform else []
    seconds = " s" if metric.kind == "time" else ""
    gain = (
        f"The gain is {format_number(certificate.gain)}{seconds}, "
        f"between {format_number(certificate.lower)} "
        f"and {format_number(certificate.upper)}: {certificate.verdict}."
    )
    if certificate.more_instances:
        gain += f" About {certificate.more_instances:,} more instances would decide."
    min_win_percent = math.floor(100 * certificate.least_win_share)
    qualifier = "" if min_win_percent else ", which is vacuous"
    wins = (
        f"It wins on at least {min_win_percent}% of future {unit}{qualifier}; "
        f"it won {certificate.wins:,} and lost {certificate.losses:,} of {test.groups:,}."
    )
    worst = (
        f"Up to {format_percent(certificate.unseen_share)} of future {unit} could be worse than "
        f"the worst seen, {_format_score_pair(metric, certificate.worst)}."
    )
    statements = [("approximate", gain), ("proved", wins), ("proved", worst)]
    if utility := certificate.utility:
        span = f"between {format_percent(utility.lower)} and {format_percent(utility.upper)}"
        vacuous = f", which is vacuous: the {unit} are too few" if utility.vacuous else ""
        statements.append(
            ("proved", f"The mean gain is {span} of the {utility.share_of}{vacuous}.")
        )
    if certificate.uniform:
        statements += _list_uniform_bounds(certificate.uniform, unit)
    if factor := certificate.speedup:
        totals = (
            f"In total, the baseline's {metric.name} is {format_number(factor.of_totals)}x as much."
        )
        statements.append(("measured", totals))
    return statements


def _list_uniform_bounds(bounds: UniformBounds, unit: str) -> list[tuple[str, str]]:
    if bounds.share_of is None:
        text = (
            "There is no proved bound on how far the training mean is off. That takes a range "
            "known beforehand: bounds= on a function, or --highest for revenue."
        )
        return [("unproved", text)]

    def format_gap(gap: float) -> str:
        qualifier = ", which is vacuous" if gap >= 1 else ""
        return f"{format_percent(gap)} of the {bounds.share_of}{qualifier}"

    prefix = (
        f"For all configurations at once, the unweighted mean over the training {unit} is off by "
        "at most"
    )
    texts = []
    if bounds.counted is not None:
        texts.append(f"{prefix} {format_gap(bounds.counted)}, by a count of its pieces.")
        prefix = "The worst case of the pieces gives"
    if bounds.structural is not None:
        assumes = f" if {bounds.assumes}" if bounds.assumes else ""
        texts.append(
            f"{prefix} {format_gap(bounds.structural)}: the pseudo-dimension is at most "
            f"{bounds.pseudo_dimension}{assumes}. For 10% it takes {bounds.needed:,} {unit}."
        )
    missing = (
        "There is no proved bound on how far the training mean is off: only complete landscapes "
        "of constant pieces can be counted."
    )
    return [("proved", text) for text in texts] or [("unproved", missing)]


def _format_assumption(certificate: Certificate) -> str:
    """Return the confidence level and the assumption of the statements of `certificate`."""
    confidence = f"{certificate.confidence:.0%} confidence"
    text = f"Each proved bound holds with {confidence} if future instances are drawn like these."
    if certificate.look > 1:
        text += f" This is test {certificate.look} on these instances, so the bounds are wider."
    return text


def _format_score_pair(metric: Metric, pair: ScorePair) -> str:
    name = pair.instance.rpartition("/")[2]
    return f"{name} ({format_score(metric, pair.baseline)} to {format_score(metric, pair.fitted)})"
