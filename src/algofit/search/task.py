"""The interface of a search: its task, its result and its protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Protocol

from algofit.certificate.comparison import Comparison, compute_speedup_factor
from algofit.certificate.test_record import UniformBounds
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.space import Configuration, Space
from algofit.pieces.landscape import Landscape
from algofit.pieces.optimum import Chart
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import Changes
from algofit.runs.runner import Runner
from algofit.storage.learning import Learning
from algofit.storage.search_record import Curve
from algofit.storage.section import Section

EXACT_STOP_REASON = "it found the exact optimum of the training score"
SWEEP_FRACTION = 0.9
"""The fraction of a task's time that an exact search may use."""

_CURVE_BIN_COUNT = 600


@dataclass(frozen=True)
class SearchTask:
    """A family to tune on training instances. Times are seconds on the job's clock.

    Attributes
    ----------
    space
        The family's space, with the user's baseline as its defaults.
    end_s
        A function that returns the search's deadline, given the seconds of one baseline run plus
        one run of the best configuration, from which the held-out test's time is estimated.
    reserved
        Further training instances, which are excluded from racing.
    start_s
        The start of the search's time budget. It is positive if other searches ran first.
    presets
        The configurations to race first. None selects the family's presets.
    """

    runner: Runner
    space: Space
    instances: Sequence[Instance]
    seed: int
    end_s: Callable[[float], float]
    max_runs: float
    reserved: Sequence[Instance] = ()
    start_s: float = 0.0
    presets: Sequence[Configuration] | None = None

    def with_family(self, family: Family, space: Space) -> SearchTask:
        """Return a copy of the task that uses `family` and `space`."""
        return replace(
            self, runner=self.runner.with_family(family, space.build_configuration), space=space
        )

    def get_partial_deadline_s(self, fraction: float, pair_time_s: float = 0.0) -> float:
        """Return the time at which `fraction` of the search's time budget is used."""
        return self.start_s + fraction * (self.end_s(pair_time_s) - self.start_s)

    def get_initial_configurations(self) -> Sequence[Configuration]:
        """Return the configurations to race first."""
        if self.presets is None:
            return get_capabilities(self.runner.family).get_presets()
        return self.presets


class TrainingScores(NamedTuple):
    """The aggregate scores of the baseline and the best configuration on `compared` run pairs."""

    compared: int
    baseline: float
    fitted: float


@dataclass(frozen=True)
class SearchDetails:
    """How a search reached its result. Most fields are those of ``SearchRecord``.

    Attributes
    ----------
    importances
        The estimated effect of each changed parameter.
    censored_parameters
        The parameters whose importance is a lower bound.
    uniform
        Bounds that hold for every configuration, for the certificate.
    learning
        The rounds of imitation learning, for ``Record.learning``.
    """

    method: str
    exact: bool = False
    starved: bool = False
    importances: dict[str, float] = field(default_factory=dict)
    censored_parameters: frozenset[str] = frozenset()
    unevaluated_instance_count: int = 0
    stop_reason: str = ""
    history: list[tuple[float, float]] = field(default_factory=list)
    landscape: Curve | None = None
    lines: int = 0
    chart: Chart | None = None
    whole: Configuration | None = None
    example: dict[str, str] = field(default_factory=dict)
    uniform: UniformBounds | None = None
    learning: Learning | None = None


@dataclass(frozen=True)
class SearchResult:
    """The best configuration that a search has found.

    Attributes
    ----------
    changes
        The configuration, as its differences from the baseline.
    reference
        A third configuration for the held-out test. `pair_time_s` then includes its run.
    train
        The training scores of the baseline and the configuration, once they are known.
    pair_time_s
        The expected seconds of one baseline run plus one run of the configuration.
    family, space
        The trained family and the task's space for it, if the search changed them.
    sections
        Further parts of the fit, which the summary and the report render.
    """

    changes: Changes
    details: SearchDetails
    reference: Changes | None = None
    train: TrainingScores | None = None
    pair_time_s: float = 0.0
    family: Family | None = None
    space: Space | None = None
    sections: Sequence[Section] = ()
    notes: list[str] = field(default_factory=list)


class Search(Protocol):
    """Finds a configuration from training instances."""

    def run_search(self) -> None:
        """Search until done, or until the task's deadline or run limit."""

    def get_result(self) -> SearchResult:
        """Return the best configuration so far, also after an interruption."""


class RegisteredSearch(Search, Protocol):
    """A search whose class is an entry point in the group ``algofit.searches``."""

    priority: ClassVar[int]
    """The accepting search of highest priority runs. Racing has 0, the exact search 100."""

    def __init__(self, task: SearchTask) -> None: ...

    @classmethod
    def accepts_task(cls, task: SearchTask) -> bool:
        """Return whether this search applies to the family and space of `task`."""


def format_relative_score(metric: Metric, baseline: float, fitted: float) -> str:
    """Return a phrase for the progress display that compares the scores `fitted` and `baseline`."""
    if metric.timed:
        return f"{compute_speedup_factor(baseline, fitted):.2f}x better than the baseline"
    return f"{fitted:.6g} against the baseline's {baseline:.6g}"


def compute_training_scores(comparison: Comparison) -> TrainingScores:
    """Return the pair count and the aggregate scores of `comparison`."""
    return TrainingScores(len(comparison.runs), *comparison.compute_aggregates())


def build_curve(parameter: str, landscape: Landscape, metric: Metric) -> Curve:
    """Return a binned curve in the units of `metric`, given a landscape of transformed scores."""
    edges, minima, maxima = landscape.compute_envelope(_CURVE_BIN_COUNT)
    return Curve(
        parameter=parameter,
        pieces=len(landscape),
        edges=edges.tolist(),
        least=[metric.invert_transform(value) for value in minima.tolist()],
        greatest=[metric.invert_transform(value) for value in maxima.tolist()],
    )
