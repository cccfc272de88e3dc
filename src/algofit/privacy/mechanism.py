"""The private draw: permute-and-flip (McKenna and Sheldon 2020) on the groups' total utility.

Each group adds an integer from 0 to ``UTILITY_UNIT`` to each configuration's total. Adding,
removing or replacing a group therefore changes no total by more than ``UTILITY_UNIT``. Integer sums
make this bound exact in any order of summation. It requires that the utilities of an instance
depend on no other instance, and that every failure has a utility of 0.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.core.space import Configuration, Real
from algofit.pieces.landscape import Floats
from algofit.pieces.sweep import sweep_parameter
from algofit.privacy.grid import ConfigurationGrid
from algofit.runs.calls import execute_call
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Call, Dispatcher, to_outcome
from algofit.runs.log import RunLog
from algofit.runs.run import Request
from algofit.runs.runner import Runner
from algofit.search.exact.sweep import list_continuous_parameters

UTILITY_UNIT = 2**30
"""The fixed-point representation of a utility of 1."""

# The seed of every run, which equals the seed of every landscape.
_SEED = 0
# From this number of grid points on a line, a sweep is cheaper than separate runs.
_MIN_SWEEP_POINT_COUNT = 5

type Totals = NDArray[np.int64]


def sum_utilities(instances: Sequence[Instance], rows: Iterable[tuple[Instance, Floats]]) -> Totals:
    """Return each configuration's sum of mean utilities per group, in fixed-point units.

    `rows` pairs each of `instances` with its utility for every configuration.
    """
    group_sizes = Counter(instance.group for instance in instances)
    total = np.zeros(1, np.int64)
    for instance, row in rows:
        total = total + (row * UTILITY_UNIT).astype(np.int64) // group_sizes[instance.group]
    return total


def create_mechanism(epsilon: float) -> Callable[[Totals], int]:
    """Return a function that draws the index of a high total. Each call spends `epsilon`.

    OpenDP draws in exact arithmetic from a cryptographic generator, which takes no seed.
    """
    try:
        from opendp import domains, measurements, measures, metrics, mod
    except ImportError:
        raise InputError("`epsilon` needs OpenDP", "run: pip install 'algofit[private]'") from None

    mod.enable_features("contrib")
    vectors = domains.vector_domain(domains.atom_domain(T="i64"))
    distance, scale = metrics.linf_distance(T="i64"), 2 * UTILITY_UNIT / epsilon
    # Increase `scale` until OpenDP's privacy map, which rounds up, is within `epsilon`.
    while True:
        draw = measurements.make_noisy_max(vectors, distance, measures.max_divergence(), scale)
        if draw.map(UTILITY_UNIT) <= epsilon:
            return lambda totals: int(draw(totals.tolist()))
        scale = math.nextafter(scale, math.inf)


def compute_shortfall(epsilon: float, configuration_count: int, confidence: float) -> float:
    """Return a bound on the best total minus the drawn total, which holds with `confidence`.

    Its unit is one group's maximum utility. A configuration whose total is t below the best is
    drawn with probability at most exp(-epsilon * t / 2).
    """
    return 2 * math.log(configuration_count / (1 - confidence)) / epsilon


class _GridLine(NamedTuple):
    """Grid points that differ only in `parameter`, with their `indices` and its `values`."""

    indices: list[int]
    parameter: Real
    values: Floats


def compute_utilities(
    family: Family,
    metric: Metric,
    limit_s: float,
    grid: ConfigurationGrid,
    instances: Sequence[Instance],
    dispatcher: Dispatcher,
) -> Iterator[tuple[Instance, Floats]]:
    """Yield each instance with its utilities, from 0 to 1, in the order of the grid's points."""
    capabilities = get_capabilities(family)
    if capabilities.is_isolated:  # each run has a time limit, and its answer is validated
        for instance in instances:
            log, requests = RunLog(None), [Request(point, instance, _SEED) for point in grid.points]
            runner = Runner(
                family, grid.space.build_configuration, metric, limit_s, dispatcher, log, Progress()
            )
            runs = runner.batch("train", requests).values()
            yield (
                instance,
                _clip_utilities([metric.compute_utility(run.outcome, limit_s) for run in runs]),
            )
        return
    configurations = [grid.space.build_configuration(point) for point in grid.points]
    lines = _find_grid_lines(grid, configurations) if capabilities.sweepable is not None else []
    scorer = _GridScorer(family, metric, limit_s, configurations, lines)
    for instance, call_result in dispatcher.stream_results(
        (i, Call(scorer.score_instance, (i.data,))) for i in instances
    ):
        yield (
            instance,
            call_result.value if call_result.status == "returned" else np.zeros(len(grid)),
        )


@dataclass(frozen=True)
class _GridScorer:
    """Scores all `configurations` in one call: by sweeps along `lines`, and otherwise by runs."""

    family: Any
    metric: Metric
    limit_s: float
    configurations: list[Configuration]
    lines: list[_GridLine]

    def score_instance(self, data: Any) -> Floats:
        """Return the utility of each configuration on the instance `data`."""
        row = np.full(len(self.configurations), np.nan)
        if self.lines and (scale := self._find_score_range(data)):
            for indices, parameter, values in self.lines:
                sweep_result = execute_call(
                    sweep_parameter, (self.family, data, self.configurations[indices[0]], parameter)
                )
                if sweep_result.status == "returned":
                    row[indices] = np.interp(sweep_result.value(values), *scale)
        unscored_indices = np.flatnonzero(np.isnan(row))
        outcomes = (
            self._run_configuration(data, self.configurations[index]) for index in unscored_indices
        )
        row[unscored_indices] = _clip_utilities(
            [self.metric.compute_utility(outcome, self.limit_s) for outcome in outcomes]
        )
        return row

    def _find_score_range(self, data: Any) -> tuple[Sequence[float], Floats] | None:
        """Return the minimum and maximum score on `data` and their utilities, if known."""
        ceiling = (
            None
            if self.metric.bounds
            else self._run_configuration(data, self.configurations[0]).ceiling
        )
        if not (score_bounds := self.metric.bounds or (ceiling and (0.0, ceiling))):
            return None
        outcomes = (Outcome(bound, ceiling=ceiling) for bound in score_bounds)
        return score_bounds, _clip_utilities(
            [self.metric.compute_utility(outcome, self.limit_s) for outcome in outcomes]
        )

    def _run_configuration(self, data: Any, configuration: Configuration) -> Outcome:
        return to_outcome(execute_call(self.family.run, (data, configuration, _SEED, self.limit_s)))


def _find_grid_lines(
    grid: ConfigurationGrid, configurations: list[Configuration]
) -> list[_GridLine]:
    """Return the lines along the last continuous parameter that are long enough to sweep."""
    indices = defaultdict(list)
    for index, configuration in enumerate(configurations):
        if reals := list_continuous_parameters(grid.space, configuration):
            name = reals[-1].name
            indices[name, tuple((configuration | {name: 0.0}).items())].append(index)
    lines = []
    for (name, _), line_indices in indices.items():
        if len(line_indices) >= _MIN_SWEEP_POINT_COUNT:
            values = np.array([configurations[index][name] for index in line_indices], float)
            low, high = float(values.min()), float(values.max())
            lines.append(_GridLine(line_indices, Real(name, low, high, low), values))
    return lines


def _clip_utilities(utilities: list[float | None]) -> Floats:
    return np.asarray(np.nan_to_num(np.array(utilities, float)).clip(0, 1))
