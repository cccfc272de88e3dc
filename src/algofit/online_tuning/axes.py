"""The mapping of a configuration space to real intervals (axes), each with one forecaster."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from algofit.core.errors import InputError, make_unknown_name_error
from algofit.core.space import Configuration, Parameter, Real, Space
from algofit.online_tuning.steps import DensityPieces
from algofit.pieces.landscape import Floats
from algofit.search.exact.sweep import (
    MAX_CASE_COUNT,
    list_cases,
    list_continuous_parameters,
    needs_line_search,
)

_UNBOUNDED_THRESHOLD = 1e9  # a range from 0 to more than this has an unknown scale
_MIN_LOG_EDGE = 0.01  # replaces the lower end 0 on a logarithmic scale
_PRIOR_INTERVAL_COUNT = 64
_QUADRATURE_BIN_COUNT = 2048
_CAUCHY_WIDTH = 0.03  # as a fraction of the range, on the parameter's scale


@dataclass(frozen=True)
class Segment:
    """A part of an axis: fixed `values`, and at most one `real` parameter that varies along it.

    Attributes
    ----------
    prior
        The prior probability of the whole segment.
    low, high
        The range of `real`, or the segment's interval on the axis if `real` is None.
    shift
        The offset that converts a point of that range to a position on the axis.
    """

    values: Configuration
    real: Real | None
    prior: float
    low: float = 0.0
    high: float = 1.0
    shift: float = 0.0

    @property
    def is_log(self) -> bool:
        """Whether the parameter is on a logarithmic scale."""
        return bool(
            self.real and (self.real.log or (self.low == 0 and self.high > _UNBOUNDED_THRESHOLD))
        )

    def compute_bin_edges(self, bin_count: int) -> Floats:
        """Return the edges of `bin_count` bins of equal width on the parameter's scale."""
        if not self.is_log:
            return np.linspace(self.low, self.high, bin_count + 1)
        return np.append(
            self.low, np.geomspace(self.low or _MIN_LOG_EDGE, self.high, bin_count + 1)[1:]
        )

    @cached_property
    def knots(self) -> Floats:
        """The edges of intervals of equal prior mass, on each of which the prior is uniform.

        The prior is an equal mixture of a uniform distribution on the parameter's scale and a
        Cauchy distribution centred on the baseline.
        """
        if not self.real:
            return self.compute_bin_edges(1)
        points = self.compute_bin_edges(_QUADRATURE_BIN_COUNT)
        uniform_cdf = np.linspace(0, 1, _QUADRATURE_BIN_COUNT + 1)
        cauchy_cdf = np.arctan(
            (uniform_cdf - np.interp(self.real.default, points, uniform_cdf)) / _CAUCHY_WIDTH
        )
        probabilities = (
            uniform_cdf + (cauchy_cdf - cauchy_cdf[0]) / (cauchy_cdf[-1] - cauchy_cdf[0])
        ) / 2
        knots = np.interp(np.linspace(0, 1, _PRIOR_INTERVAL_COUNT + 1), probabilities, points)
        return np.concatenate([[self.low], knots[1:-1], [self.high]])

    @cached_property
    def _knot_probabilities(self) -> Floats:
        return np.linspace(0, 1, len(self.knots))

    @property
    def is_continuous(self) -> bool:
        """Whether its parameter can take every float in its range."""
        return bool(self.real and self.real.decimals is None and not self.real.within)

    def compute_prior_cdf(self, points: Floats) -> Floats:
        """Return the fraction of the segment's prior mass below each of `points`."""
        return np.interp(points, self.knots, self._knot_probabilities)

    def compute_prior_quantiles(self, probabilities: Floats) -> Floats:
        """Return the points at which :meth:`compute_prior_cdf` equals `probabilities`."""
        return np.interp(probabilities, self._knot_probabilities, self.knots)

    def get_configuration(self, point: float) -> Configuration:
        """Return `values`, with the real parameter set to `point`, rounded and clipped."""
        if not self.real:
            return self.values
        point = point if self.real.decimals is None else round(point, self.real.decimals)
        return self.values | {self.real.name: self.real.clip_value(point, {})}


class Axis:
    """Concatenated segments. `name` is its parameter, or None if it covers the whole space."""

    def __init__(self, segments: Sequence[Segment], name: str | None = None) -> None:
        discrete_segments, real_segments = (
            [s for s in segments if bool(s.real) is is_real] for is_real in (False, True)
        )
        start, width = (
            (real_segments[0].low, real_segments[0].high - real_segments[0].low)
            if real_segments
            else (0.0, 1.0)
        )
        ends = start + width * np.arange(
            -len(discrete_segments), 1
        )  # the first real segment gets no shift
        self.name = name
        self.segments = [
            replace(s, low=ends[k], high=ends[k + 1]) for k, s in enumerate(discrete_segments)
        ]
        for segment in real_segments:
            self.segments.append(replace(segment, shift=start - segment.low))
            start = segment.high + self.segments[-1].shift
        self.starts = [float(segment.low + segment.shift) for segment in self.segments]
        """The position at which each segment starts."""
        placed_segments = zip(self.starts, self.segments, strict=True)
        edges = np.concatenate(
            [*([a, *s.knots[1:-1] + s.shift] for a, s in placed_segments), [start]]
        )
        interval_counts = [len(segment.knots) - 1 for segment in self.segments]
        masses = np.repeat(
            np.divide([s.prior for s in self.segments], interval_counts), interval_counts
        )
        self.prior = DensityPieces(edges, masses, np.zeros((len(masses), 1)))

    def locate_position(self, position: float) -> tuple[Segment, float]:
        """Return the segment at `position`, and the corresponding point of its range."""
        segment = self.segments[max(bisect(self.starts, position) - 1, 0)]
        return segment, min(max(position - segment.shift, segment.low), segment.high)


def build_axes(space: Space) -> list[Axis]:
    """Return one axis that covers all of `space` if possible, and otherwise one per parameter."""
    if (cases := list_cases(space)) and not needs_line_search(space, cases):
        reals = (next(iter(list_continuous_parameters(space, case)), None) for case in cases)
        return [
            Axis([_build_segment(c, r, 1 / len(cases)) for c, r in zip(cases, reals, strict=True)])
        ]
    # With many parameters, most configurations are bad, so the prior changes about two at a time.
    change_probability = 1.0 if len(space.free) <= 2 else 2 / len(space.free)
    return [
        Axis(_build_segments(space, parameter, change_probability), parameter.name)
        for parameter in space.free
    ]


def narrow_space(space: Space, ranges: Mapping[str, tuple[float, float]]) -> Space:
    """Return `space` with the real parameters in `ranges` narrowed, and the same defaults."""
    parameters = {parameter.name: parameter for parameter in space}
    for name, (low, high) in ranges.items():
        if not (real := space.reals.get(name)):
            raise make_unknown_name_error("real parameter", name, space.reals)
        if not real.low <= low < high <= real.high:
            hint = f"use two increasing numbers from {real.low:g} to {real.high:g}"
            raise InputError(f"`range` {name}={low:g}:{high:g} is not allowed", hint)
        parameters[name] = replace(real, low=low, high=high)
    return Space(*parameters.values(), forbidden=space.forbidden)


def _build_segments(space: Space, parameter: Parameter, change_probability: float) -> list[Segment]:
    name = parameter.name
    if values := parameter.list_values(MAX_CASE_COUNT):
        alternatives = [
            _build_segment({name: value}, None, change_probability / len(values))
            for value in values[1:]
        ]
    else:
        alternatives = [_build_segment({}, space.reals[name], change_probability)]
    default_prior = 1 - sum(segment.prior for segment in alternatives)
    if default_prior > 0:
        return [_build_segment({name: parameter.default}, None, default_prior), *alternatives]
    return alternatives


def _build_segment(values: Configuration, real: Real | None, prior: float) -> Segment:
    ends = (float(real.low), float(real.high)) if real else ()
    return Segment(values, real, prior, *ends)
