"""The metrics of a solve: its CPU time, and its primal-dual integral (Berthold 2013)."""

import math

from algofit.core.metric import Metric

CPU_TIME = Metric("CPU time", "minimize", "geometric", "time")
PRIMAL_DUAL_INTEGRAL = Metric("primal-dual integral", "minimize", "geometric", "integral")


def compute_gap(objective: float | None, bound: float | None) -> float:
    """Return |p - d| / max(|p|, |d|) for `objective` p and `bound` d, or 1 if either is missing."""
    if objective is None or bound is None or math.isinf(objective) or math.isinf(bound):
        return 1.0
    if objective == bound:
        return 0.0
    return min(abs(objective - bound) / max(abs(objective), abs(bound)), 1.0)


class GapIntegrator:
    """Integrates the gap over CPU time up to `time_limit_s`, from a solver's progress callbacks."""

    def __init__(self, time_limit_s: float) -> None:
        self._time_limit_s = time_limit_s
        self._seconds, self._gap, self._integral = 0.0, 1.0, 0.0

    def record_bounds(self, seconds: float, objective: float | None, bound: float | None) -> None:
        """Record that the solver has `objective` and `bound` after `seconds` of CPU time."""
        self._integral = self.compute_integral(seconds)
        self._seconds, self._gap = seconds, compute_gap(objective, bound)

    def compute_integral(self, seconds: float) -> float:
        """Return the integral of a solve that ends after `seconds`."""
        duration_s = max(min(seconds, self._time_limit_s) - self._seconds, 0)
        return self._integral + self._gap * duration_s
