"""The schema of the search's part of ``fit.json``."""

from collections.abc import Collection, Iterable, Mapping

from pydantic import BaseModel

from algofit.core.durations import format_duration
from algofit.core.formatting import format_count
from algofit.core.space import Configuration, Space, Value
from algofit.core.values import DecodedConfiguration, DecodedValue
from algofit.pieces.optimum import Chart

_EXACT_METHODS = ("pieces", "lines")
_METHOD_DESCRIPTIONS = {
    "private": "Drawn by permute-and-flip, with noise that no seed controls.",
    "selection": "Learned in {}. In training, only the selector's score is cross-validated.",
    "training": "Trained for {}.",
}


class Change(BaseModel):
    """A parameter that the search moved away from the baseline.

    Attributes
    ----------
    worth
        The estimated loss from reverting only this change (its importance): a factor for times and
        for geometric means, and otherwise in the metric's units. None if it was not measured.
    worth_is_lower_bound
        Whether ``worth`` is computed from censored runs, so that the true effect may be larger.
    """

    name: str
    about: str
    baseline: DecodedValue
    value: DecodedValue
    worth: float | None = None
    worth_is_lower_bound: bool = False


class Curve(BaseModel):
    """The training landscape, reduced for plotting to its minimum and maximum in each bin."""

    parameter: str
    pieces: int
    edges: list[float]
    least: list[float]
    greatest: list[float]


class SearchRecord(BaseModel):
    """The result and the statistics of a search.

    Attributes
    ----------
    exact
        Whether ``best`` is a proven global optimum of the training score.
    starved
        Whether a limit ended the search before it had a landscape or a non-baseline run.
    history
        For each incumbent, the time of its promotion in seconds, and its training score.
    lines
        The number of exact line searches, if there were several real parameters.
    chart, whole, example
        See :class:`~algofit.pieces.optimum.Optimum`.
    rejected
        The configurations rejected for wrong answers, each with the reason.
    unevaluated_instance_count
        The number of training instances on which ``best`` never ran.
    stop_reason
        Why the search ended with time left, as a clause; empty if it used its time.
    """

    method: str
    exact: bool
    best: DecodedConfiguration
    seconds: float
    runs: int
    changes: list[Change]
    starved: bool = False
    history: list[tuple[float, float]] = []
    landscape: Curve | None = None
    lines: int = 0
    chart: Chart | None = None
    whole: Configuration | None = None
    example: dict[str, str] = {}
    rejected: list[str] = []
    unevaluated_instance_count: int = 0
    stop_reason: str = ""

    @property
    def has_one_run_per_instance(self) -> bool:
        """Whether the method scores a configuration with only one seed per instance."""
        return self.method in (*_EXACT_METHODS, "selection", "training")

    def describe_method(self) -> str | None:
        """Return the method and its duration as a sentence, or None for a race."""
        duration = format_duration(self.seconds)
        if self.method in _METHOD_DESCRIPTIONS:
            return _METHOD_DESCRIPTIONS[self.method].format(duration)
        if self.method not in _EXACT_METHODS:
            return None
        if self.chart:
            extent = format_count(self.chart.regions, "region")
        elif self.lines:
            extent = f"exactly along {format_count(self.lines, 'line')}"
        else:
            extent = (
                format_count(self.landscape.pieces, "piece") if self.landscape else "the pieces"
            )
        if self.exact:
            return f"Searched {extent} in {duration}: the proven optimum on the training instances."
        return f"Searched {extent} in {duration}: not proven optimal."


class Training(BaseModel):
    """The aggregate scores on ``compared`` pairs of runs, on some or all training instances."""

    instances: int
    compared: int
    baseline: float
    fitted: float


def build_change_records(
    space: Space,
    baseline: Configuration,
    changes: Iterable[tuple[str, Value]],
    importances: Mapping[str, float],
    censored_parameters: Collection[str] = (),
) -> list[Change]:
    """Return a record for each of `changes` to `baseline`, by descending importance."""
    recorded = (
        Change(
            name=name,
            about=space[name].about if name in space else "",
            baseline=baseline.get(name, "unused"),
            value=value,
            worth=importances.get(name),
            worth_is_lower_bound=name in censored_parameters,
        )
        for name, value in changes
    )
    return sorted(recorded, key=lambda change: -(change.worth or 0))
