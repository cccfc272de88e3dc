"""Fixed-point parameters: an algorithm reads the parameter in steps of 2**-32, called ticks.

All floats in a tick are evaluated as its midpoint, which is not a fraction with a small
denominator. Breakpoints that are mathematically equal therefore stay equal despite rounding, and a
sweep over integer ticks agrees with direct runs.
"""

import math

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import inlined
from algofit.pieces.landscape import Floats, Landscape

_TICKS_PER_UNIT = 2.0**32


def to_tick(point: float) -> int:
    """Return the index of the tick that contains `point`."""
    return math.floor(point * _TICKS_PER_UNIT)


def get_tick_start(tick: int) -> float:
    """Return the smallest float in `tick`."""
    return tick / _TICKS_PER_UNIT


@inlined
def get_tick_midpoint(tick: int) -> float:
    """Return the float at which `tick` is evaluated: its midpoint, or just above 0 for tick 0."""
    return (tick + 0.5) / _TICKS_PER_UNIT if tick else 1e-100


def build_tick_landscape(
    starts: NDArray[np.int64], scores: Floats, last_tick: int, low: float, high: float
) -> Landscape:
    """Return the landscape on [`low`, `high`] in which ``scores[k]`` starts at tick ``starts[k]``.

    It is incomplete if `last_tick`, the last tick that the sweep covered, is below that of `high`.
    """
    end = min((last_tick + 1) / _TICKS_PER_UNIT, high)
    edges = np.unique(np.append(np.maximum(starts / _TICKS_PER_UNIT, low), end))
    at_edges = scores[np.searchsorted(starts, edges * _TICKS_PER_UNIT, side="right") - 1]
    complete = last_tick >= to_tick(high)
    return Landscape(edges, at_edges[:-1, None], at_edges, complete).merge_equal_pieces()
