"""The section of a differentially private fit."""

import math
from dataclasses import replace

from algofit.core.formatting import format_count, format_number
from algofit.storage.section import Block, Paragraph, RecordView, ReportOptions, Section

_MAX_LISTED_PARAMETERS = 10


class Privacy(Section):
    """The public parameters of a differentially private draw. None depends on the instances.

    Attributes
    ----------
    unit
        A description of one group, which is the unit of privacy.
    span
        A description of the score range that is scaled to utilities from 0 to 1.
    settings
        The number of configurations in the grid.
    even
        Whether the grid is a lattice.
    parameters
        The parameters that vary in the grid, with the range of each real parameter.
    shortfall
        With probability ``confidence``, the draw's mean utility on N groups is within
        ``shortfall / N`` of the best on the grid.
    """

    record_field = "privacy"

    epsilon: float
    unit: str
    span: str
    settings: int
    even: bool
    parameters: dict[str, tuple[float, float] | None]
    confidence: float
    shortfall: float

    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return what the draw protects, its grid, and its utility guarantee."""
        spacing = "evenly spaced" if self.even else "randomly sampled"
        group_count = math.ceil(100 * self.shortfall)
        warnings = (
            f"Privacy: epsilon is {self.epsilon:g}, for adding, removing or replacing one group. A "
            f"group is {self.unit}. The epsilons of further draws on the same groups add up.",
            f"Grid: {self.settings:,} configurations, {spacing} over {self._format_parameters()}.",
            f"Utility: the {record.metric.name} on a scale from {self.span}; a failed run counts "
            f"as the worst, unreported. With {self.confidence:.0%} probability, the draw's mean "
            f"utility on your N groups is within {format_number(self.shortfall)}/N of the best "
            "on the grid: within 1% of the scale from "
            f"{format_count(group_count, 'group')} on.",
        )
        return [Paragraph(warning, is_warning=True) for warning in warnings]

    def adjust_report_options(self, options: ReportOptions, record: RecordView) -> ReportOptions:
        """Replace the verdict, unless a later held-out test compares the draw with the baseline."""
        options = replace(options, has_run_log=False)
        drawn = "a configuration" if record.search.changes else "the baseline"
        verdict = f"The private draw chose {drawn} of {record.family}."
        if not record.test:
            verdict += f" It has no certificate: {record.reason}."
            return replace(options, badge="private", verdict=verdict)
        return options if record.search.changes else replace(options, verdict=verdict)

    def _format_parameters(self) -> str:
        if len(self.parameters) > _MAX_LISTED_PARAMETERS:
            return format_count(len(self.parameters), "parameter")
        return ", ".join(
            name + (" from {:g} to {:g}".format(*limits) if limits else "")
            for name, limits in self.parameters.items()
        )
