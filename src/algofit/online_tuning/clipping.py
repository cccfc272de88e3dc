"""Limits on the influence of a single round, which adapt to the scale of the stream."""

import math
from dataclasses import dataclass, field

_WARM_UP_COUNT = 8
_OUTLIER_WIDTHS = 4.0


@dataclass
class ClippingRange:
    """The range of a stream's clipped values. One value can at most double its width.

    An isolated outlier therefore has a bounded effect. A lasting change of scale by a factor F, or
    a rare large cost that recurs, has its full effect after log2(F) occurrences, so the
    learner still optimizes the unclipped sum. This is the clipping of Cutkosky (2019, "Artificial
    constraints and hints for unbounded online learning"), but the limit grows geometrically.

    The first values that differ cannot be clipped, because they define the width. They are checked
    once, after a warm-up, by :meth:`trim_initial_outlier`.

    Attributes
    ----------
    extremes
        The two smallest and the two largest clipped values, in ascending order.
    is_checked
        Whether the initial values have been checked.
    """

    extremes: list[float] = field(default_factory=list)
    count: int = 0
    is_checked: bool = False

    def get_limits(self) -> tuple[float, float]:
        """Return the minimum and the maximum value that would not be clipped."""
        if not self.extremes or not (width := self.extremes[-1] - self.extremes[0]):
            return -math.inf, math.inf
        return self.extremes[0] - width, self.extremes[-1] + width

    def add_value(self, value: float) -> float:
        """Return `value` clipped to the limits, and extend the range to the result."""
        low, high = self.get_limits()
        clipped = min(max(value, low), high)
        self.extremes = sorted([*self.extremes, clipped])
        del self.extremes[2:-2]
        self.count += 1
        return clipped

    def add_magnitude(self, magnitude: float) -> float:
        """Add a positive `magnitude` to a range from 0, and return its weight in (0, 1]."""
        self.extremes = self.extremes or [0.0, 0.0]
        return self.add_value(magnitude) / magnitude

    def trim_initial_outlier(self) -> bool:
        """Return True, at most once, if an unclipped value was an outlier, and then remove it.

        The caller must then discard what it has learned.
        """
        if self.is_checked or self.count < _WARM_UP_COUNT:
            return False
        minimum, low, high, maximum = self.extremes
        self.is_checked = low < high
        if low == high or max(low - minimum, maximum - high) <= _OUTLIER_WIDTHS * (high - low):
            return False
        self.extremes = [low, low, high, high]
        return True
