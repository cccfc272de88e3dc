"""Local search over several real parameters by repeated exact line searches."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from algofit.core.instances import Instance
from algofit.core.space import Configuration, Real
from algofit.pieces.sweep import Line
from algofit.pieces.tracing.trace import Untraceable
from algofit.runs.capabilities import get_capabilities
from algofit.search.exact.sweep import Sweep
from algofit.search.task import SearchTask

_MAX_ROUND_COUNT = 30
_MAX_STALLED_RESTARTS = 5  # consecutive restarts without improvement
_MIN_ROUND_COUNT = 2  # rounds over all parameters that must fit into the budget
# With slow runs, the time is divided among at most this number of lines.
_MAX_PLANNED_LINE_COUNT = 8
_MIN_RELATIVE_GAIN = 1e-9  # a smaller gain is rounding error
_BOUNDARY_MARGIN = 1e-9  # relative distance of a line's endpoints from the parameter bounds


class LineSearchTimeoutError(Exception):
    """The deadline of a line search has passed."""


class LineSearch:
    """Coordinate search with random restarts, and with oblique lines if the family is traceable.

    Attributes
    ----------
    best
        The best configuration so far and its value, which is the mean transformed score, signed so
        that higher is better.
    line_count
        The number of completed line searches.
    """

    def __init__(self, task: SearchTask, start: Configuration, reals: Sequence[Real]) -> None:
        self._task, self._reals = task, reals
        self._rng = np.random.default_rng([task.seed, 5])
        capabilities = get_capabilities(task.runner.family)
        self._uses_oblique_lines = capabilities.traceable is not None
        self._is_isolated = capabilities.is_isolated
        self.best, self.line_count = (start, -math.inf), 0

    @property
    def instances(self) -> list[Instance]:
        """The training instances that the search uses."""
        return list(self._task.instances)

    def search_until(self, deadline_s: float) -> None:
        """Search until `deadline_s`, or until several consecutive restarts give no improvement."""
        self._deadline_s, start, stalled_count = deadline_s, self.best[0], 0
        with suppress(LineSearchTimeoutError):
            while stalled_count < _MAX_STALLED_RESTARTS:
                previous_value = self.best[1]
                self._run_local_search(start)
                stalled_count = (
                    0 if _is_improvement(self.best[1], previous_value) else stalled_count + 1
                )
                start = start | {
                    p.name: p.interpolate_value(self._rng.random()) for p in self._reals
                }

    def _run_local_search(self, configuration: Configuration) -> None:
        value = -math.inf
        for _ in range(_MAX_ROUND_COUNT):
            origin, previous_value = configuration, value
            for parameter in self._reals:
                line = Line.from_parameter(parameter, configuration)
                position = float(configuration[parameter.name])
                configuration, value = self._optimize_line(line, position, configuration, value)
            for slopes in self._generate_directions(
                origin, configuration, is_stalled=not _is_improvement(value, previous_value)
            ):
                try:
                    if line := self._build_line(configuration, slopes):  # type: ignore[assignment]
                        configuration, value = self._optimize_line(line, 0.0, configuration, value)
                except Untraceable:  # off the axes, products may exceed the supported degree
                    self._uses_oblique_lines = False
                    break
            if not _is_improvement(value, previous_value):
                return

    def _generate_directions(
        self, origin: Configuration, configuration: Configuration, is_stalled: bool
    ) -> Iterator[list[float]]:
        """Yield the direction from `origin` to `configuration` (Powell 1964).

        If `is_stalled`, yield random directions instead.
        """
        if not self._uses_oblique_lines:
            return
        if not is_stalled:
            yield [float(configuration[p.name]) - float(origin[p.name]) for p in self._reals]
            return
        for _ in range(2 * len(self._reals)):
            yield [(p.high - p.low) * self._rng.normal() for p in self._reals]

    def _build_line(self, configuration: Configuration, slopes: list[float]) -> Line | None:
        """Return the line through `configuration` with `slopes`, clipped to the parameter bounds.

        Return None if it is empty or parallel to an axis.
        """
        components = [(p, slope) for p, slope in zip(self._reals, slopes, strict=True) if slope]
        intervals = [
            sorted((bound - float(configuration[p.name])) / slope for bound in (p.low, p.high))
            for p, slope in components
        ]
        if len(components) < 2:
            return None
        # Shrink the interval, so that rounding cannot move a point out of bounds.
        low, high = (1 - _BOUNDARY_MARGIN) * np.array(
            [max(a for a, _ in intervals), min(b for _, b in intervals)]
        )
        direction = {p.name: slope for p, slope in components}
        return Line(configuration, direction, float(low), float(high)) if low < high else None

    def _optimize_line(
        self, line: Line, position: float, configuration: Configuration, value: float
    ) -> tuple[Configuration, float]:
        """Return the best configuration on `line` and its value, if that improves on `value`.

        Otherwise return `configuration`, which is at `position` on the line, and `value`.
        """
        sweep, sign = Sweep(self._task, line), self._task.runner.metric.sign
        deadline_s = self._deadline_s
        remaining_line_count = 0 if self.line_count else _MIN_ROUND_COUNT * len(self._reals)
        if is_choosing_sample := bool(
            remaining_line_count and self._is_isolated and not self._uses_oblique_lines
        ):
            now_s = self._task.runner.dispatcher.clock()
            deadline_s = now_s + (deadline_s - now_s) / min(
                remaining_line_count, _MAX_PLANNED_LINE_COUNT
            )
        sweep.compute_landscapes(deadline_s, remaining_line_count)
        if is_choosing_sample and not sweep.landscapes:
            raise Untraceable("the budget does not allow one instance's pieces along each line")
        if is_choosing_sample:  # later lines use only the instances that the first one completed
            self._task = replace(self._task, instances=sweep.instances)
        elif not sweep.is_complete:
            raise LineSearchTimeoutError
        self.line_count += 1
        point, score = sweep.compute_mean_landscape().find_optimum(sign, position, sweep.margin)
        if not _is_improvement(sign * score, value):
            return configuration, value
        improved = configuration | line.moved(point), sign * score
        self.best = improved if _is_improvement(improved[1], self.best[1]) else self.best
        return improved


def _is_improvement(value: float, previous_value: float) -> bool:
    return value - _MIN_RELATIVE_GAIN * abs(value) > previous_value
