"""The protocol of families that implement their own search."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from algofit.core.space import Configuration, Space
from algofit.pieces.landscape import Floats, Landscape


@dataclass(frozen=True)
class Sample:
    """The training instances, and the resources for a search on them.

    Attributes
    ----------
    datas
        The data of each instance.
    weights
        The weight of each instance. They sum to 1.
    space
        The configuration space. Its defaults are the baseline; only free parameters may change.
    left_s
        Returns the remaining wall time of the search.
    each
        ``each(function, argument_tuples)`` calls `function` on the workers until the deadline, and
        yields each tuple with its result. It consumes a tuple only when a worker is idle.
    """

    datas: Sequence[Any]
    weights: Floats
    space: Space
    left_s: Callable[[], float]
    each: Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[tuple[Any, Any]]]


@dataclass(frozen=True)
class Chart:
    """The mean score over two parameters, for plotting.

    Attributes
    ----------
    ranges
        The range of each parameter, by name. The first varies along a row of `scores`.
    scores
        The mean score in each of a grid of equal bins.
    regions
        The total number of regions over all instances.
    marks
        Reference configurations, such as common defaults, by label.
    """

    ranges: dict[str, tuple[float, float]]
    scores: list[list[float]]
    regions: int
    marks: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Optimum:
    """The best configuration on a sample.

    Attributes
    ----------
    setting
        That configuration.
    promised
        Its mean score as predicted by the search.
    baseline, fitted
        The mean scores of actual runs with the baseline and with `setting`.
    doubt
        The reason why `setting` may not be the global optimum, or an empty string.
    landscape
        The mean score along the free parameter, if there is exactly one.
    compared
        The number of instances that the means cover, or None if they cover all.
    method
        "pieces" for an exact search, or "training", which does not claim optimality.
    whole
        The best configuration with integer values, for programs that accept only integers.
    example
        One training instance's solution before and after tuning, as texts by title.
    """

    setting: Configuration
    promised: float
    baseline: float
    fitted: float
    doubt: str = ""
    landscape: Landscape | None = None
    compared: int | None = None
    method: Literal["pieces", "training"] = "pieces"
    chart: Chart | None = None
    whole: Configuration | None = None
    example: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Solvable(Protocol):
    """A family with a custom search over all its training instances at once."""

    def optimum(self, sample: Sample) -> Optimum:
        """Return the best configuration on `sample`."""
