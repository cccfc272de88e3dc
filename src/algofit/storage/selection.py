"""The sections of a fit that has learned a selector."""

from dataclasses import replace

from pydantic import BaseModel

from algofit.core.formatting import format_count, format_percent, format_score
from algofit.core.metric import Metric
from algofit.networks.selector import PARAMETER, SelectionRule
from algofit.storage.section import (
    Block,
    Column,
    LineChart,
    Meter,
    Paragraph,
    RecordView,
    ReportOptions,
    Section,
    Table,
)

_MAX_LISTED_GROUPS = 6
_MAX_TERMINAL_ROWS = 8


class AlgorithmSummary(BaseModel):
    """The statistics of one algorithm on the training instances.

    Attributes
    ----------
    worth
        Its marginal contribution: how much worse the virtual best is without it.
    chosen
        The number of instances for which the cross-validated selector chooses it.
    missing
        The number of runs missing from the performance table. Nonzero only in a 0.4.0 fit.
    """

    name: str
    score: float
    worth: float
    chosen: int
    timeouts: int
    crashes: int
    missing: int = 0


class Selection(Section):
    """A selector, and its statistics on the training instances.

    Attributes
    ----------
    candidates
        The cross-validated score of each kind of selector.
    incomplete
        The number of instances with a missing feature.
    importances
        The most important features, each with its fraction of the trees' split gain.
    times, solved
        Times in seconds, and the number of instances solved within each by the single best, the
        cross-validated selector and the virtual best.
    """

    record_field = "selection"

    rule: SelectionRule
    algorithms: list[AlgorithmSummary]
    virtual_best: float
    candidates: dict[str, float]
    incomplete: int
    importances: dict[str, float]
    times: list[float]
    solved: dict[str, list[int]]

    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return a description of the selector, and its statistics on the training instances."""
        blocks: list[Block] = [Paragraph(self._format_rule())]
        if data_defects := self._list_data_defects():
            blocks.append(Paragraph(f"The training data has {'; '.join(data_defects)}."))
        blocks.append(self._build_algorithm_table(record.metric))
        if self.importances:
            blocks.append(self._build_feature_table())
        if self.times:
            blocks.append(self._build_solved_chart())
        return blocks

    def adjust_report_options(self, options: ReportOptions, record: RecordView) -> ReportOptions:
        """Name the algorithms in the verdict, and omit the change that enables the selector."""
        return replace(
            options,
            candidate_label="selector",
            candidate_type="selector",
            candidate_name=str(record.search.best.get(PARAMETER)),
            baseline_name=str(record.baseline.get(PARAMETER)),
            lists_changes=False,
        )

    def _format_rule(self) -> str:
        rule = self.rule
        presolving = "".join(
            f"runs {name} for {slice_s:g} s, " for name, slice_s in rule.presolving
        )
        action = f"runs {rule.backup}"
        if rule.features:
            features = format_count(len(rule.features), "feature")
            if 1 < len(rule.groups) <= _MAX_LISTED_GROUPS:
                features += f" of {', '.join(rule.groups)}"
            action = f"computes {features}, and asks a {rule.model}; without features it {action}"
        if presolving:
            action = f"{presolving}then {action}"
        return f"The single best is {rule.single_best}. The selector {action}."

    def _list_data_defects(self) -> list[str]:
        counts = {
            "timeouts": sum(algorithm.timeouts for algorithm in self.algorithms),
            "crashes": sum(algorithm.crashes for algorithm in self.algorithms),
            "instances that lack some feature": self.incomplete,
        }
        return [f"{count:,} {defect}" for defect, count in counts.items() if count]

    def _build_algorithm_table(self, metric: Metric) -> Table:
        headings = ("alone", "marginal contribution", "chosen", "failed")
        return Table(
            title="The algorithms",
            terminal_title="On the training instances:",
            columns=[Column("algorithm", "name"), *(Column(text, "number") for text in headings)],
            rows=[
                (
                    algorithm.name,
                    format_score(metric, algorithm.score),
                    format_score(metric, algorithm.worth),
                    f"{algorithm.chosen:,}",
                    f"{algorithm.timeouts + algorithm.crashes + algorithm.missing:,}",
                )
                for algorithm in self.algorithms
            ],
            caption="On the training instances. Marginal contribution: how much worse the virtual "
            "best is without this algorithm.",
            terminal_row_limit=_MAX_TERMINAL_ROWS,
            is_wide=True,
        )

    def _build_feature_table(self) -> Table:
        maximum = max(self.importances.values())
        return Table(
            title="Feature importance",
            columns=[Column(style="name"), Column(), Column(style="number")],
            rows=[
                (name, Meter(fraction, maximum), format_percent(fraction))
                for name, fraction in self.importances.items()
            ],
            caption="Each feature's fraction of the total gain of the trees' splits.",
        )

    def _build_solved_chart(self) -> LineChart:
        return LineChart(
            title="Solved instances over time",
            caption="Cross-validated on the training instances. Times include feature "
            "computation and presolving.",
            x_label="seconds",
            y_label="instances solved",
            x_values=self.times,
            series=self.solved,
        )


class CrossValidation(Section):
    """The scores of the entire procedure on each fold, after training on the other folds.

    ``gap_closed`` is the fraction of the gap between the single best and the virtual best that the
    selector closes.
    """

    record_field = "cross_validation"

    folds: int
    instances: int
    single_best: float
    virtual_best: float
    selector: float
    gap_closed: float | None

    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return the cross-validated scores in one paragraph."""
        metric = record.metric
        text = (
            f"Over {self.folds} folds of {self.instances:,} instances, the selector has "
            f"{format_score(metric, self.selector)}, "
            f"the single best {format_score(metric, self.single_best)} "
            f"and the virtual best {format_score(metric, self.virtual_best)}."
        )
        if self.gap_closed is not None:
            text += f" It closes {format_percent(self.gap_closed)} of that gap."
        return [Paragraph(text)]
