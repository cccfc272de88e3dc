"""Landscapes of pure Python functions, from runs with a number that records its comparisons."""

import math
import time
import traceback
from bisect import bisect
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from algofit.pieces.landscape import Landscape, Resolution
from algofit.pieces.tracing.forms import ONE, Polynomial, evaluate_polynomial
from algofit.pieces.tracing.number import Traced
from algofit.pieces.tracing.trace import Trace, TraceAborted, Untraceable, locate_user_code

# of a gap; far from every fraction with a small denominator
_GOLDEN_SECTION = (3 - math.sqrt(5)) / 2
_MAX_DENOMINATOR = 10_000  # of the fractions to which a breakpoint is rounded
_MIN_VERIFIED_WIDTH = 1e4  # in multiples of the resolution
_VERIFICATION_RUN_COUNT = 6  # per landscape, at points that are independent of the pieces


class _Piece(NamedTuple):
    low: float
    high: float
    score: Polynomial | None  # None for a gap: an interval that has not been traced yet


def traced_landscape(
    score: Callable[[Any], Any],
    low: float,
    high: float,
    resolution: Resolution,
    most_s: float = math.inf,
) -> Landscape:
    """Return the landscape of `score` from `low` to `high`, incomplete after `most_s` CPU seconds.

    Each piece takes one traced run, and one untraced run that verifies it. Each breakpoint takes an
    untraced run; if that fails, as by a division by zero, it gets the value to its right.
    Breakpoints that are equal within `resolution` are merged.

    Raises
    ------
    Untraceable
        If `score` applies an unsupported operation to the parameter, fails on a piece, or is not
        deterministic.
    """
    deadline_s = time.process_time() + most_s
    edges, pieces, inexact_reason = [low], list[Polynomial](), ""
    stack = [_Piece(low, high, None)]  # from right to left
    while stack:
        piece = stack.pop()
        if piece.score is not None:
            edges.append(piece.high)
            pieces.append(piece.score)
            if time.process_time() > deadline_s:
                break
            continue
        trace = Trace(piece.low + _GOLDEN_SECTION * (piece.high - piece.low), piece.low, piece.high)
        form = _run_traced(score, trace)
        # Between mathematically equal breakpoints, rounding errors decide, so skip the checks.
        if trace.high - trace.low > _MIN_VERIFIED_WIDTH * resolution(trace.point):
            inexact_reason = inexact_reason or trace.inexact_reason
            if not inexact_reason:
                _verify_piece(score, (trace.low + trace.high) / 2, form)
        stack += _split_gap(piece, trace, form, resolution)[::-1]

    for fraction in (
        np.arange(1, 1 + _VERIFICATION_RUN_COUNT * (not inexact_reason)) * (1 - _GOLDEN_SECTION) % 1
    ):
        point = float(low + fraction * (edges[-1] - low))
        _verify_piece(score, point, pieces[min(bisect(edges, point), len(pieces)) - 1])
    table = np.zeros((len(pieces), max(map(len, pieces))))
    for row, coefficients in zip(table, pieces, strict=True):
        row[: len(coefficients)] = coefficients
    at_edges = [
        _evaluate_edge(score, edge, adjacent_piece)
        for edge, adjacent_piece in zip(edges, [*pieces, pieces[-1]], strict=True)
    ]
    return Landscape(
        np.array(edges), table, np.array(at_edges), not stack, inexact_reason
    ).merge_equal_pieces()


def trace_piece(score: Callable[[Any], Any], point: float, low: float, high: float) -> Landscape:
    """Return the piece of [`low`, `high`] where `score` takes the same branches as at `point`."""
    trace = Trace(point, low, high)
    pieces = np.array([_run_traced(score, trace)], float)
    return Landscape.from_pieces(np.array([trace.low, trace.high], float), pieces)


def _split_gap(gap: _Piece, trace: Trace, form: Polynomial, resolution: Resolution) -> list[_Piece]:
    """Split `gap` into the piece that `trace` found, with the score `form`, and remaining gaps."""
    tolerance = resolution(trace.point)
    low = gap.low if trace.low - gap.low <= tolerance else _round_to_fraction(trace.low, tolerance)
    high = (
        gap.high
        if gap.high - trace.high <= tolerance
        else _round_to_fraction(trace.high, tolerance)
    )
    if gap.high - gap.low <= 8 * tolerance:
        return [gap._replace(score=form)]
    for crossing in (low, high):
        if abs(crossing - trace.point) <= 2 * tolerance:  # the run is valid for neither side
            return [gap._replace(high=crossing), gap._replace(low=crossing)]
    parts = gap._replace(high=low), _Piece(low, high, form), gap._replace(low=high)
    return [part for part in parts if part.low < part.high]


def _round_to_fraction(crossing: float, tolerance: float) -> float:
    """Round `crossing` to a nearby fraction with a small denominator, at which floats tie too."""
    previous, denominator, remainder = 0, 1, crossing
    while denominator <= _MAX_DENOMINATOR:  # the convergents of its continued fraction
        nearest = round(crossing * denominator) / denominator
        if abs(nearest - crossing) <= tolerance / 4:
            return nearest
        if not (remainder := remainder % 1):
            break
        remainder = 1 / remainder
        previous, denominator = denominator, int(remainder) * denominator + previous
    return crossing


def _run_traced(score: Callable[[Any], Any], trace: Trace) -> Polynomial:
    """Return `score` as a polynomial around ``trace.point``, and narrow `trace` to its piece."""
    try:
        result = score(Traced.from_trace(trace))
    except TraceAborted:
        result = None
    except Exception as error:
        _run_untraced(score, trace.point)
        trace.abort_reason = (
            trace.abort_reason
            or f"{_locate_error(error)} needs a built-in float ({_format_error(error)})"
        )
    if trace.abort_reason:
        raise Untraceable(trace.abort_reason)
    if type(result) is not Traced:
        return (_require_finite(result),)
    numerator, denominator, rate = result.to_form()
    if denominator != ONE or rate:
        raise Untraceable("the score itself is not a quadratic in the parameter")
    return numerator


def _run_untraced(score: Callable[[Any], Any], point: float) -> float:
    try:
        return _require_finite(score(point))
    except Untraceable:
        raise
    except Exception as error:
        raise Untraceable(
            f"{_locate_error(error)} fails at {point:.6g} ({_format_error(error)})"
        ) from None


def _verify_piece(score: Callable[[Any], Any], point: float, piece: Polynomial) -> None:
    untraced_score = _run_untraced(score, point)
    magnitude = evaluate_polynomial(tuple(map(abs, piece)), abs(point))
    if abs(untraced_score - evaluate_polynomial(piece, point)) > 1e-9 * magnitude + 1e-13:
        if any(_run_untraced(score, point) != untraced_score for _ in range(8)):
            raise Untraceable("the function is not deterministic")
        raise Untraceable(
            f"traced and untraced runs differ at {point:.6g}, as they may with float32, or "
            'with ties in a NumPy sort that is not kind="stable"'
        )


def _evaluate_edge(score: Callable[[Any], Any], edge: float, adjacent_piece: Polynomial) -> float:
    try:
        return _run_untraced(score, edge)
    except Untraceable:
        return evaluate_polynomial(adjacent_piece, edge)


def _require_finite(result: Any) -> float:
    if not isinstance(result, Real) or not math.isfinite(result):
        raise Untraceable("the function does not always return a finite number")
    return float(result)


def _locate_error(error: Exception) -> str:
    return locate_user_code(reversed(list(traceback.walk_tb(error.__traceback__))))


def _format_error(error: Exception) -> str:
    try:
        return f"{type(error).__name__}: {error}"[:120]
    except TraceAborted:  # the message contains the traced parameter
        return type(error).__name__
