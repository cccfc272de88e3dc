"""The optional parts of a record, and the blocks in which the summary and the page show them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from algofit.certificate.comparison import compute_speedup_factor
from algofit.certificate.test_record import Certificate, HeldOutScores
from algofit.core.formatting import format_number, format_percent
from algofit.core.metric import Metric
from algofit.core.space import Configuration
from algofit.storage.search_record import SearchRecord


@dataclass(frozen=True)
class Paragraph:
    """Text that follows the verdict or, if `is_warning`, is listed among the warnings."""

    text: str
    is_warning: bool = False


class Column(NamedTuple):
    """A column's heading, its CSS class, and its heading in the terminal if that differs."""

    heading: str = ""
    style: Literal["", "name", "number", "quiet"] = ""
    terminal_heading: str | None = None


class Identifier(NamedTuple):
    """A table cell with a name, and a description that only the page shows."""

    name: str
    description: str


class Meter(NamedTuple):
    """A table cell that the page shows as a bar, and the terminal leaves empty."""

    value: float
    maximum: float


type Cell = str | Identifier | Meter


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table. If no column has a heading, it has no header row.

    Attributes
    ----------
    title, caption
        The text above and below it on the page. In `caption`, backticks enclose code.
    terminal_title
        The text above it in the terminal. Without one, only the page shows the table.
    terminal_row_limit
        The maximum number of rows in the terminal.
    notes
        The sentences below it, in both formats.
    is_wide
        Whether the page scrolls it horizontally.
    """

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    caption: str = ""
    terminal_title: str = ""
    terminal_row_limit: int | None = None
    notes: Sequence[str] = ()
    is_wide: bool = False

    @property
    def has_header(self) -> bool:
        """Whether any column has a heading."""
        return any(column.heading for column in self.columns)


@dataclass(frozen=True, kw_only=True)
class LineChart:
    """Up to three named `series` over the same `x_values`, which have a logarithmic axis."""

    title: str
    caption: str
    x_label: str
    y_label: str
    x_values: Sequence[float]
    series: Mapping[str, Sequence[float]]


class Frame(BaseModel):
    """A snapshot of a run: the vertices and the edges that are marked at that step."""

    title: str
    vertices: list[int]
    edges: list[tuple[int, int]]


@dataclass(frozen=True, kw_only=True)
class GraphSequence:
    """One drawing of a graph for each of `frames`. Vertices are indices into `points`."""

    title: str
    caption: str
    points: Sequence[tuple[float, float]]
    edges: Sequence[tuple[int, int]]
    frames: Sequence[Frame]


type Block = Paragraph | Table | LineChart | GraphSequence


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """What a section can change in the parts that all reports have.

    Attributes
    ----------
    candidate_label, candidate_type, candidate_name
        The name of the best configuration in column headings, in captions, and in the verdict.
    baseline_name
        The name of the baseline in the verdict.
    badge, verdict
        If not empty, they replace the verdict's word and its sentence.
    extra_tests
        Further held-out tests for the chart of speed-up against size, by legend label.
    """

    candidate_label: str = "tuned"
    candidate_type: str = "tuned configuration"
    candidate_name: str = "tuned configuration"
    baseline_name: str = "baseline"
    badge: str = ""
    verdict: str = ""
    extra_tests: Mapping[str, HeldOutScores] = field(default_factory=dict)
    lists_changes: bool = True
    has_one_run_per_instance: bool = False
    has_run_log: bool = True


class RecordView(Protocol):
    """The part of a :class:`~algofit.storage.record.Record` that its sections read."""

    family: str
    baseline: Configuration
    metric: Metric
    search: SearchRecord
    test: HeldOutScores | None
    reason: str | None

    @property
    def is_interrupted(self) -> bool:
        """Whether the job was interrupted."""


class Section(BaseModel):
    """An optional part of a record, which describes itself to the summary and the page."""

    record_field: ClassVar[str]
    """The field of ``Record`` that holds a section of this class."""

    @abstractmethod
    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return the paragraphs, tables and charts of this section of `record`."""

    def adjust_report_options(self, options: ReportOptions, record: RecordView) -> ReportOptions:
        """Return `options` with this section's changes."""
        return options


def format_comparison(metric: Metric, test: HeldOutScores, other: str) -> str:
    """Return a predicate that compares the candidate of `test` with its baseline, named `other`."""
    if test.fitted == test.baseline:
        return f"ties with {other}"
    has_increased = test.fitted > test.baseline
    if metric.timed:
        factor = format_number(
            compute_speedup_factor(max(test.baseline, test.fitted), min(test.baseline, test.fitted))
        )
        if metric.kind == "time":
            return f"is {factor}x {'slower' if has_increased else 'faster'} than {other}"
        return (
            f"has a {factor}x {'higher' if has_increased else 'lower'} {metric.name} than {other}"
        )
    change = _format_relative(abs(test.fitted - test.baseline), test)
    if has_increased == (metric.sign > 0):
        return f"improves the {metric.name} by {change} over {other}"
    return f"worsens the {metric.name} by {change} against {other}"


def format_interval(test: HeldOutScores, certificate: Certificate | None) -> str:
    """Return a space and the confidence interval in parentheses, if there is a `certificate`."""
    if not certificate:
        return ""
    if factor := certificate.speedup:
        # The speed-up is unbounded if the gain could equal the baseline's entire time.
        if factor.upper is None or certificate.upper >= test.baseline:
            interval = f"speed-up: {format_number(factor.lower)}x or more"
        else:
            interval = f"speed-up: {format_number(factor.lower)}x to {format_number(factor.upper)}x"
    elif certificate.relative:
        interval = "gain: " + " to ".join(map(format_percent, certificate.relative))
    else:
        limits = (certificate.lower, certificate.upper)
        interval = "gain: " + " to ".join(_format_relative(limit, test) for limit in limits)
    return f" ({certificate.confidence:.0%} interval of the {interval})"


def _format_relative(difference: float, test: HeldOutScores) -> str:
    return (
        format_percent(difference / abs(test.baseline))
        if test.baseline
        else format_number(difference)
    )
