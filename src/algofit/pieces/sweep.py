"""Protocols of families that can compute their landscape, and the sweep over one parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from algofit.core.space import Configuration, Real
from algofit.pieces.landscape import Landscape, Resolution


class Sweepable(Protocol):
    """A family that enumerates the pieces of its score along a real parameter."""

    def landscape(
        self, data: Any, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        """Return the score on `data` as the parameter `name` goes from `low` to `high`.

        The other parameters have their values in `setting`. Compiled code cannot be interrupted,
        so it should return an incomplete landscape after a fraction of a second. The next call
        then has the end of that landscape as its `low`.
        """


@dataclass(frozen=True)
class Line:
    """The configurations ``start + t * direction``, for t from ``low`` to ``high``."""

    start: Configuration
    direction: dict[str, float]
    low: float
    high: float

    @classmethod
    def from_parameter(cls, parameter: Real, configuration: Configuration) -> Line:
        """Return the line on which t is `parameter`, with the other values from `configuration`."""
        name = parameter.name
        return cls(
            configuration | {name: 0.0}, {name: 1.0}, float(parameter.low), float(parameter.high)
        )

    @property
    def resolution(self) -> Resolution:
        """The tolerance within which traced breakpoints on this line count as equal."""
        return Resolution.from_interval(self.low, self.high)

    def moved(self, t: Any) -> dict[str, Any]:
        """Return the values of the varying parameters at `t`, a float or a traced number."""
        return {name: self.start[name] + t * slope for name, slope in self.direction.items()}


class Traceable(Protocol):
    """A family in pure Python, whose landscape along any line can be computed by tracing."""

    def obstacle(self) -> str | None:
        """Return None if tracing applies, and otherwise the reason, which is empty if obvious."""

    def traced(self, data: Any, line: Line, low: float) -> Landscape:
        """Return the landscape along `line` from `low`, incomplete after a fraction of a second."""


class Local(Protocol):
    """A family for which one run also yields the interval on which its execution is the same."""

    def piece(self, data: Any, line: Line, point: float) -> Landscape:
        """Return the piece of `line` that contains `point`. All its points must give this piece."""


def sweep_parameter(
    family: Sweepable,
    data: Any,
    configuration: Configuration,
    parameter: Real,
    should_stop: Callable[[], bool] = lambda: False,
) -> Landscape:
    """Return the landscape of `data` along `parameter`, incomplete if `should_stop` is true."""
    parts = [family.landscape(data, configuration, parameter.name, parameter.low, parameter.high)]
    while not parts[-1].complete and not should_stop():
        next_low = float(parts[-1].edges[-1])
        parts.append(
            family.landscape(data, configuration, parameter.name, next_low, parameter.high)
        )
    return reduce(Landscape.concatenate_with, parts).merge_equal_pieces()
