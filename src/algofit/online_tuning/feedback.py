"""Selecting the kind of feedback, and getting it from a family's runs or from the caller."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from algofit.core.durations import Clock
from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.core.space import Configuration, Real, Space
from algofit.online_tuning.axes import build_axes
from algofit.online_tuning.learner import Feedback
from algofit.pieces.landscape import Landscape
from algofit.pieces.sweep import Line, Sweepable, sweep_parameter
from algofit.runs.answer_validator import AnswerValidator
from algofit.runs.calls import CallResult
from algofit.runs.capabilities import Capabilities, get_capabilities
from algofit.runs.dispatch import (
    Call,
    Dispatcher,
    Workers,
    make_instance_error,
    make_run_call,
    to_outcome,
)
from algofit.runs.run import BASELINE, Request, Run
from algofit.search.exact.sweep import MAX_CASE_COUNT, list_continuous_parameters

_INITIAL_RADIUS_FRACTION = 1 / 64  # of the parameter's range, for the first sweep around a point
_RADIUS_GROWTH_FACTOR = 4
_MAX_TRACE_PART_COUNT = 120  # calls per traced landscape, each of about half a second
_TRACING_TIMEOUT_FACTOR = 50  # times the time limit of a run


def select_feedback(
    family: Family,
    space: Space,
    requested: Feedback | None,
    progress: Progress,
    first_instance: Instance | None = None,
) -> Feedback:
    """Return `requested` if `family` provides it, or by default the most informative feedback."""
    capabilities = get_capabilities(family)
    traceable = capabilities.traceable
    segments = [
        s for axis in build_axes(space) for s in axis.segments if s.real and s.is_continuous
    ]
    obstacle = (
        None if capabilities.sweepable or capabilities.local else "it cannot compute its landscape"
    )
    if traceable:
        obstacle = traceable.obstacle() if traceable.obstacle() != "" else "its score is a time"
    if traceable and requested != "bandit" and not obstacle and segments and first_instance:
        assert segments[0].real
        line = Line.from_parameter(segments[0].real, space.build_configuration(segments[0].values))
        call = Call(traceable.traced, (first_instance.data, line, line.low))
        if capabilities.local:  # tracing one piece is faster than tracing the landscape
            point = line.low + (line.high - line.low) / math.e
            call = Call(capabilities.local.piece, (first_instance.data, line, point))
        with Dispatcher(family, Workers(1), Clock()) as dispatcher:
            ((_, call_result),) = dispatcher.stream_results([(None, call)])
        obstacle = call_result.message
    has_reals = bool(space.reals)
    if requested in ("full", "semi-bandit") and obstacle and has_reals:
        cause = f"{family.name} gives no {requested} feedback: {obstacle}"
        raise InputError(cause, "use `feedback=bandit`")
    if not requested and obstacle and traceable:
        progress.note(f"Using bandit instead of full feedback: {obstacle}.")
    is_bandit = obstacle or (not segments and capabilities.is_isolated)
    return requested or ("bandit" if is_bandit else "full")


@dataclass
class FamilyFeedback:
    """The feedback of one round, computed by running `family` on `instance`.

    Attributes
    ----------
    is_audited
        Whether the baseline runs in any case, so that every answer can be compared with its answer.
    fallback_reason
        The reason why a landscape or a piece could not be computed, or an empty string.
    """

    family: Family
    capabilities: Capabilities
    instance: Instance
    seed: int
    time_limit_s: float
    call: Callable[[Call], CallResult]
    baseline: Configuration
    is_audited: bool = False
    fallback_reason: str = ""
    _outcomes: dict[object, Outcome] = field(default_factory=dict, init=False)

    def evaluate_configuration(self, configuration: Configuration) -> Outcome:
        if (key := frozenset(configuration.items())) not in self._outcomes:
            call_result = self.call(
                make_run_call(
                    self.family, self.instance, configuration, self.seed, self.time_limit_s
                )
            )
            if isinstance(getattr(self.instance.data, "path", self.instance.data), Path):
                # The file is read lazily, so it may have changed since it was hashed.
                for snapshot in self.instance.files:
                    snapshot.check_unchanged()
            if call_result.status == "input_error":
                raise make_instance_error(self.instance, call_result)
            self._outcomes[key] = self._check_answer(configuration, to_outcome(call_result))
        return self._outcomes[key]

    def _check_answer(self, configuration: Configuration, outcome: Outcome) -> Outcome:
        """Return `outcome`, with the status ``wrong`` if the baseline's answer contradicts it."""
        answer = outcome.answer
        # Only the baseline can verify a program's textual claim, so that always costs a run.
        if configuration == self.baseline or not (answer and (answer.claim or self.is_audited)):
            return outcome
        run = Run(Request(tuple(configuration.items()), self.instance, self.seed), outcome)
        validator = AnswerValidator()
        validator.add_run(
            Run(
                Request(BASELINE, self.instance, self.seed),
                self.evaluate_configuration(self.baseline),
            )
        )
        validator.add_run(run)
        return run.outcome

    def compute_landscape(self, configuration: Configuration, real: Real) -> Landscape | None:
        if sweepable := self.capabilities.sweepable:
            return self._request_landscape(
                sweep_parameter, sweepable, self.instance.data, configuration, real
            )
        traceable = self.capabilities.traceable
        if not traceable or traceable.obstacle() is not None:
            return None
        line, accumulated = Line.from_parameter(real, configuration), None
        for _ in range(_MAX_TRACE_PART_COUNT):
            low = line.low if accumulated is None else float(accumulated.edges[-1])
            if (
                part := self._request_landscape(traceable.traced, self.instance.data, line, low)
            ) is None:
                return None
            accumulated = part if accumulated is None else accumulated.concatenate_with(part)
            if part.complete:
                return accumulated.merge_equal_pieces()
        self.fallback_reason = "tracing its landscape takes over a minute"
        return None

    def compute_piece(self, configuration: Configuration, real: Real) -> Landscape | None:
        point = float(configuration[real.name])
        if local := self.capabilities.local:
            return self._request_landscape(
                local.piece, self.instance.data, Line.from_parameter(real, configuration), point
            )
        if sweepable := self.capabilities.sweepable:
            return self._request_landscape(
                _find_enclosing_piece, sweepable, self.instance.data, configuration, real
            )
        landscape = self.compute_landscape(configuration, real)
        return None if landscape is None else landscape.get_piece(point)

    def _request_landscape(
        self, function: Callable[..., Landscape], *arguments: Any
    ) -> Landscape | None:
        call_result = self.call(
            Call(function, arguments, 1 + _TRACING_TIMEOUT_FACTOR * self.time_limit_s)
        )
        if call_result.status != "returned":
            self.fallback_reason = call_result.message or "computing its landscape timed out"
        return call_result.value if call_result.status == "returned" else None


def _find_enclosing_piece(
    family: Sweepable, data: Any, configuration: Configuration, real: Real
) -> Landscape:
    """Return the piece along `real` that contains `configuration`, by sweeping outwards from it."""
    point = float(configuration[real.name])
    radius = _INITIAL_RADIUS_FRACTION * (real.high - real.low)
    low, high = max(point - radius, real.low), min(point + radius, real.high)
    swept = sweep_parameter(family, data, configuration, replace(real, low=low, high=high))
    while True:
        piece, radius = swept.get_piece(point), radius * _RADIUS_GROWTH_FACTOR
        if real.low < low == piece.edges[0]:
            low, end = max(low - radius, real.low), low
            before = sweep_parameter(family, data, configuration, replace(real, low=low, high=end))
            swept = before.concatenate_with(swept).merge_equal_pieces()
        elif piece.edges[1] == high < real.high:
            start, high = high, min(high + radius, real.high)
            after = sweep_parameter(
                family, data, configuration, replace(real, low=start, high=high)
            )
            swept = swept.concatenate_with(after).merge_equal_pieces()
        else:
            return piece


@dataclass(frozen=True)
class CallerFeedback:
    """The feedback of one round, as passed to ``observe``.

    `intervals` and `landscapes` describe the only real parameter, or are mappings by name.
    """

    space: Space
    played_configuration: Configuration
    score: float
    intervals: Any
    landscapes: Any

    def evaluate_configuration(self, configuration: Configuration) -> Outcome | None:
        if not (changed_names := self._find_changed_names(configuration)):
            return Outcome(self.score)
        if not (real := self.space.reals.get(changed_names[0])):
            return None
        landscape = self.compute_landscape(configuration, real)
        is_in_range = (
            landscape
            and landscape.edges[0] <= float(configuration[real.name]) <= landscape.edges[-1]
        )
        return (
            Outcome(float(landscape(float(configuration[real.name]))))
            if landscape and is_in_range
            else None
        )

    def compute_landscape(self, configuration: Configuration, real: Real) -> Landscape | None:
        landscape = _select_parameter_feedback(self.landscapes, real)
        if landscape is None or self._find_changed_names(configuration) not in ([], [real.name]):
            return None
        try:
            if not isinstance(landscape, Landscape):
                edges, values = (np.array(part, float) for part in landscape)
                pieces = values.reshape(len(edges) - 1, -1)
                landscape = Landscape.from_pieces(edges, pieces)
            edges = landscape.edges
            is_valid = (
                edges[0] <= real.low and real.high <= edges[-1] and (edges[:-1] < edges[1:]).all()
            )
        except TypeError, ValueError, IndexError:
            is_valid = False
        if not (
            is_valid and landscape.pieces.shape[1] <= 3 and math.isfinite(landscape.pieces.sum())
        ):
            span = f"increasing edges from {real.low:g} to {real.high:g}"
            raise InputError(f"`landscape` is invalid; pass {span}, and one score per piece")
        is_full_range = (edges[0], edges[-1]) == (real.low, real.high)
        return landscape if is_full_range else landscape.restrict_to(real.low, real.high)  # type: ignore[no-any-return]

    def compute_piece(self, configuration: Configuration, real: Real) -> Landscape | None:
        point = float(configuration[real.name])
        if (interval := _select_parameter_feedback(self.intervals, real)) is None:
            landscape = self.compute_landscape(configuration, real)
            return landscape and landscape.get_piece(point)
        if np.shape(interval) != (2,) or not interval[0] <= point <= interval[1]:
            raise InputError(f"`interval={interval}` is invalid; pass (low, high) around {point}")
        if math.isnan(self.score):  # a failure is attributed only to the point that was run
            return None
        return Landscape.from_constant(
            max(interval[0], real.low), min(interval[1], real.high), self.score
        )

    def _find_changed_names(self, configuration: Configuration) -> list[str]:
        return [
            name
            for name, value in configuration.items()
            if value != self.played_configuration.get(name)
        ]

    def require_feedback(self, feedback: Feedback) -> None:
        """Raise :class:`InputError` unless this provides `feedback` for each active parameter."""
        if feedback == "bandit":
            return
        free = [
            parameter
            for parameter in self.space.free
            if parameter.name in self.played_configuration
        ]
        choices = [p.name for p in free if p.list_values(MAX_CASE_COUNT)]
        if feedback == "full" and choices:
            hint = "pass instance=, or use semi-bandit or bandit feedback"
            raise InputError(f"a landscape cannot score the other values of {choices[0]}; {hint}")
        reals = list_continuous_parameters(self.space, self.played_configuration)
        arguments = [self.landscapes] if feedback == "full" else [self.landscapes, self.intervals]
        if missing := [
            r.name
            for r in reals
            if all(_select_parameter_feedback(argument, r) is None for argument in arguments)
        ]:
            argument_name = "landscape" if feedback == "full" else "interval"
            hint = f"pass a score, and {argument_name}= or instance="
            raise InputError(f"{feedback} feedback is incomplete for {missing[0]}; {hint}")
        if len(reals) > 1 and not all(
            isinstance(argument, Mapping | None) for argument in arguments
        ):
            raise InputError("there are several real parameters; pass a dictionary keyed by name")


def _select_parameter_feedback(argument: Any, real: Real) -> Any:
    return argument.get(real.name) if isinstance(argument, Mapping) else argument
