"""Sweeps: the training landscapes along a line, in each case of the discrete parameters."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from algofit.core.durations import format_duration
from algofit.core.errors import AlgofitError, InputError
from algofit.core.instances import Instance
from algofit.core.space import Configuration, Real, Space
from algofit.pieces.landscape import (
    Floats,
    Landscape,
    Resolution,
    evaluate_polynomials,
    sum_landscapes,
)
from algofit.pieces.sweep import Line, Sweepable, Traceable, sweep_parameter
from algofit.pieces.tracing.trace import Untraceable
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Call
from algofit.search.racing.encoding import to_changes
from algofit.search.task import SearchTask

_CROSSING_MARGIN_FACTOR = 500  # multiple of the line's resolution
# Fraction of the available time that one call of a traced function may use.
_MAX_CALL_FRACTION = 0.3
# Tracing time, absolute and as a fraction, after which the projected total is reliable.
_MIN_ESTIMATION_S, _MIN_ESTIMATION_FRACTION = (1.5, 0.1)
MAX_CASE_COUNT, _MAX_LINE_CASE_COUNT = 64, 8


class _StopEvent(threading.Event):
    """Stops sweeps that run in threads. A pickled copy is never set: a process is killed."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _StopEvent, ()


def shuffle_instance_indices(task: SearchTask) -> list[int]:
    """Return the instance indices of `task` shuffled, so that any prefix is an unbiased sample."""
    order: list[int] = np.random.default_rng(task.seed).permutation(len(task.instances)).tolist()
    return order


class Sweep:
    """The training instances' landscapes along `line`, by instance index."""

    def __init__(self, task: SearchTask, line: Line) -> None:
        self._task, self.line = task, line
        self.landscapes: dict[int, Landscape] = {}
        self._capabilities = get_capabilities(task.runner.family)
        is_traced = self._capabilities.traceable is not None
        self.resolution = line.resolution if is_traced else Resolution()
        self.margin = (
            Resolution(*(_CROSSING_MARGIN_FACTOR * part for part in line.resolution))
            if is_traced
            else None
        )
        """The distance to keep from a crossing at which the optimum is only a limit."""

    @property
    def instances(self) -> list[Instance]:
        """The instances that have a landscape."""
        return [self._task.instances[index] for index in sorted(self.landscapes)]

    @property
    def is_complete(self) -> bool:
        """Whether every instance has a landscape."""
        return len(self.landscapes) == len(self._task.instances)

    @property
    def inexact_reason(self) -> str:
        """Why a landscape may be wrong at some parameter values; empty if all are exact."""
        return next((f.doubt for f in self.list_landscapes() if f.doubt), "")

    def list_landscapes(self) -> list[Landscape]:
        """Return the landscapes in the order of :attr:`instances`."""
        return [self.landscapes[index] for index in sorted(self.landscapes)]

    def compute_landscapes(self, deadline_s: float, remaining_line_count: float = 1) -> None:
        """Compute as many landscapes as possible before `deadline_s`.

        Raises
        ------
        Untraceable
            If tracing fails, or if `remaining_line_count` lines like this one would miss the
            deadline.
        """
        order = shuffle_instance_indices(self._task)
        if traceable := self._capabilities.traceable:
            self._trace_instances(traceable, order, deadline_s, remaining_line_count)
        elif sweepable := self._capabilities.sweepable:
            self._sweep_instances(
                sweepable, [i for i in order if i not in self.landscapes], deadline_s
            )

    def compute_mean_landscape(self) -> Landscape:
        """Return the weighted mean landscape of the transformed scores."""
        metric, landscapes = self._task.runner.metric, self.list_landscapes()
        if metric.aggregate == "geometric":
            landscapes = [landscape.map_values(metric.transform_scores) for landscape in landscapes]
        weights = metric.compute_weights([instance.group for instance in self.instances])
        return sum_landscapes(landscapes, weights / weights.sum(), self.resolution)

    def _sweep_instances(self, family: Sweepable, order: list[int], deadline_s: float) -> None:
        runner, instances, line = self._task.runner, self._task.instances, self.line
        stop, (name,) = _StopEvent(), line.direction
        arguments = (line.start, Real(name, line.low, line.high, line.low), stop.is_set)
        calls = ((i, Call(sweep_parameter, (family, instances[i].data, *arguments))) for i in order)
        runner.progress.stage("Listing pieces")
        try:
            for index, call_result in runner.dispatcher.stream_results(calls, lambda: deadline_s):
                name = instances[index].name
                if call_result.status == "input_error":
                    raise InputError(f"{name}: {call_result.message}")
                if call_result.status != "returned":
                    raise AlgofitError(f"{name}: the sweep failed: {call_result.message}")
                self._store_landscape(index, call_result.value)
        finally:
            stop.set()

    def _trace_instances(
        self, family: Traceable, order: list[int], deadline_s: float, remaining_line_count: float
    ) -> None:
        dispatcher, instances, line = self._task.runner.dispatcher, self._task.instances, self.line
        allowed_s = deadline_s - dispatcher.clock()
        limit_s = 1 + min(self._task.runner.time_limit_s, 1 + _MAX_CALL_FRACTION * allowed_s)
        pending, partial_landscapes = deque(order), dict[int, Landscape]()
        elapsed_s = completed_fraction = 0.0

        def generate_calls() -> Iterator[tuple[int, Call]]:
            while pending:
                index = pending.popleft()
                low = (
                    float(partial_landscapes[index].edges[-1])
                    if index in partial_landscapes
                    else line.low
                )
                arguments = instances[index].data, line, low
                yield index, Call(family.traced, arguments, limit_s)

        while pending and dispatcher.clock() < deadline_s:
            for index, call_result in dispatcher.stream_results(
                generate_calls(), lambda: deadline_s
            ):
                if call_result.status == "killed":
                    raise Untraceable(f"a traced run on {instances[index].name} takes too long")
                if call_result.status != "returned":
                    raise Untraceable(call_result.message)
                part: Landscape = call_result.value
                elapsed_s += call_result.cpu_s / dispatcher.jobs
                completed_fraction += (
                    (part.edges[-1] - part.edges[0]) / (line.high - line.low) / len(order)
                )
                partial_landscapes[index] = (
                    partial_landscapes[index].concatenate_with(part)
                    if index in partial_landscapes
                    else part
                )
                if part.complete:
                    self._store_landscape(index, partial_landscapes.pop(index).merge_equal_pieces())
                else:
                    pending.appendleft(index)
                # Pieces may be denser at the start of the line, so the projection is less reliable
                # until one landscape is complete.
                if elapsed_s < _MIN_ESTIMATION_FRACTION * allowed_s:
                    safety_factor = 30
                else:
                    safety_factor = 1 if self.landscapes else 4
                if (
                    elapsed_s > _MIN_ESTIMATION_S
                    and remaining_line_count * elapsed_s
                    > safety_factor * completed_fraction * allowed_s
                ):
                    raise _create_piece_count_error(
                        remaining_line_count * elapsed_s / completed_fraction
                    )
        if not self.is_complete and remaining_line_count:
            raise _create_piece_count_error(
                remaining_line_count * elapsed_s / completed_fraction
                if completed_fraction
                else math.inf
            )

    def _store_landscape(self, index: int, landscape: Landscape) -> None:
        runner = self._task.runner
        if runner.metric.aggregate == "geometric" and landscape.pieces.shape[1] > 1:
            raise Untraceable("the geometric mean of sloped pieces is not a quadratic")
        if (score := runner.reference_scores.get(self._task.instances[index].digest)) is not None:
            landscape = clip_landscape(landscape, score, runner.metric.sign)
        self.landscapes[index] = landscape
        progress_text = f"{len(self.landscapes)} of {len(self._task.instances)}"
        runner.progress.stage(f"Listing pieces: {progress_text}")


def _create_piece_count_error(seconds: float) -> Untraceable:
    duration = f"about {format_duration(seconds)}" if seconds < 1e6 else "too long"
    return Untraceable(
        f"there are too many pieces for half of the budget: they would take {duration}"
    )


def clip_landscape(landscape: Landscape, score: float, sign: int) -> Landscape:
    """Return the pointwise best of `landscape` and `score`. Higher is better if `sign` is 1."""
    edges = np.union1d(landscape.edges, _find_crossings(landscape, score))
    pieces = landscape.pieces[np.searchsorted(landscape.edges, edges[:-1], side="right") - 1]
    is_worse = sign * (evaluate_polynomials(pieces, (edges[:-1] + edges[1:]) / 2) - score) < 0
    pieces[is_worse] = score * np.eye(pieces.shape[1])[0]
    at_edges = sign * np.maximum(sign * landscape(edges), sign * score)
    return replace(landscape, edges=edges, pieces=pieces, at_edges=at_edges).merge_equal_pieces()


def _find_crossings(landscape: Landscape, score: float) -> Floats:
    """Return the points strictly inside a piece at which `landscape` equals `score`."""
    c, b, a = (landscape.pad_coefficients(3) - [score, 0, 0]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        # This form of the quadratic formula avoids cancellation, and `c / q` also holds for a = 0.
        q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        roots = np.array([q / a, c / q])
    return np.asarray(roots[(landscape.edges[:-1] < roots) & (roots < landscape.edges[1:])])


def list_cases(space: Space) -> list[Configuration] | None:
    """Return one configuration for each allowed combination of the discrete parameters of `space`.

    Return None if the exact search does not support `space`.
    """
    reals = [p for p in space.reals.values() if p.decimals is None]
    constrained_names = space.parents.union(*(term.names for term in space.forbidden))
    has_dependent_bounds = any(p.within for p in space)
    if (
        not reals
        or has_dependent_bounds
        or any(p.name in constrained_names or p.low == p.high for p in reals)
    ):
        return None
    discrete_values = {p.name: p.list_values(MAX_CASE_COUNT) for p in space.free if p not in reals}
    if not 0 < math.prod(map(len, discrete_values.values())) <= MAX_CASE_COUNT:
        return None
    combinations = (
        dict(zip(discrete_values, values, strict=True))
        for values in product(*discrete_values.values())
    )
    distinct = dict.fromkeys(to_changes(space, values) for values in combinations)
    cases = [
        space.build_configuration(changes)
        for changes in distinct
        if space.find_forbidden_values(changes) is None
    ]
    return None if len(cases) > _MAX_LINE_CASE_COUNT and needs_line_search(space, cases) else cases


def needs_line_search(space: Space, cases: list[Configuration]) -> bool:
    """Return whether any of `cases` has several continuous parameters."""
    return any(len(list_continuous_parameters(space, case)) > 1 for case in cases)


def list_continuous_parameters(space: Space, case: Configuration) -> list[Real]:
    """Return the continuous parameters that are free and active in `case`."""
    return [p for p in space.reals.values() if p.decimals is None and p.name in case]
