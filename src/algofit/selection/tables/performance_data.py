"""Performance data: the run of every algorithm on a set of instances, and their features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.instances import hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.pieces.landscape import Floats

OK, TIMEOUT, CRASHED, MISSING, MEMOUT = range(5)

_ARRAYS = "values", "statuses", "features", "costs", "presolved", "folds", "repeated_folds"

Categories = tuple[tuple[str, tuple[str, ...]], ...]
"""Each categorical feature with its levels. A level is encoded as its index."""

type Schedule = Sequence[tuple[int, float]]
"""A presolving schedule: algorithm indices, each with its time slice in seconds."""


class Plans(NamedTuple):
    """Parallel arrays of plans: run `first` for `seconds` (possibly 0), and `then` for the rest."""

    first: NDArray[np.int64]
    seconds: Floats
    then: NDArray[np.int64]

    def take_choices(self, choices: ArrayLike) -> Plans:
        """Return the plans at the indices `choices`, as arrays of shape (instances, 1)."""
        return Plans(*(part[np.asarray(choices)][:, None] for part in self))


class Group(NamedTuple):
    """Features that are computed together, after the groups that they require."""

    name: str
    columns: tuple[int, ...]
    requires: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """The names of a table's columns, and the metric of its runs.

    ``default_groups`` names the feature groups that a scenario recommends; empty means all.
    Stored job keys hash the ``repr``, so fields that were added later are not in it.
    """

    algorithms: tuple[str, ...]
    features: tuple[str, ...]
    groups: tuple[Group, ...]
    metric: Metric
    time_limit_s: float = math.inf
    categories: Categories = field(default=(), repr=False)
    default_groups: tuple[str, ...] = field(default=(), repr=False)

    @property
    def is_timed(self) -> bool:
        """Whether the score is the time, so that features and presolving count towards it."""
        return self.metric.kind == "time"

    @property
    def penalty(self) -> float:
        """The score of a timed run that does not finish."""
        return self.metric.score(Outcome(None, "timeout"), self.time_limit_s)

    def list_columns(self, groups: Sequence[int]) -> list[int]:
        """Return the sorted feature columns of the groups at the indices `groups`."""
        return sorted({column for group in groups for column in self.groups[group].columns})


@dataclass(frozen=True)
class PerformanceData:
    """The runs and features of a set of instances. Every array has one row per instance.

    Attributes
    ----------
    values, statuses
        For each algorithm: its time in seconds or its score, and its status code.
    features
        The feature values, with NaN for missing ones.
    costs, presolved
        For each feature group: its time in seconds, and whether computing it solved the instance.
    folds
        The cross-validation fold that the data specifies, or -1.
    repeated_folds
        One column of folds for each further repetition of that cross-validation, or None.
    source
        The path of the runs' file, for error messages.
    """

    layout: Layout
    values: Floats
    statuses: NDArray[np.int8]
    features: Floats
    costs: Floats
    presolved: NDArray[np.bool_]
    folds: NDArray[np.int64]
    repeated_folds: NDArray[np.int64] | None = None
    source: str = ""

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: ArrayLike) -> PerformanceData:
        """Return the data of the instances that `rows`, an index array or a mask, selects."""
        arrays = self._get_arrays().items()
        return replace(self, **{name: array[np.asarray(rows)] for name, array in arrays})

    def compute_digest(self) -> str:
        """Return a hash of the arrays."""
        return hash_bytes(*(array.tobytes() for array in self._get_arrays().values()))

    def _get_arrays(self) -> dict[str, Any]:
        return {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}

    @cached_property
    def seconds(self) -> Floats:
        """The time of each timed run, or infinity if it did not finish within the time limit."""
        finishes = (self.statuses == OK) & (self.values <= self.layout.time_limit_s)
        return np.where(finishes, self.values, np.inf)

    @cached_property
    def scores(self) -> Floats:
        """The score of each run, with penalties for failures.

        If a quality metric has no worst value, the penalty is well below the row's other scores.
        """
        if self.layout.is_timed:
            return np.minimum(self.seconds, self.layout.penalty)
        metric, has_score = self.layout.metric, self.statuses == OK
        gains = np.ma.masked_array(metric.sign * self.values, ~has_score)
        min_gain, max_gain = gains.min(axis=1).filled(0), gains.max(axis=1).filled(0)
        margin = np.maximum(max_gain - min_gain, abs(min_gain))
        margin[(margin == 0) & has_score.any(axis=1)] = 1
        worst = metric.sign * (min_gain - margin)[:, None] if metric.worst is None else metric.worst
        return np.where(has_score, self.values, worst)

    def simulate_plans(
        self, schedule: Schedule, groups: Sequence[int], plans: Plans, time_scale: float = 1
    ) -> Floats:
        """Return the scores of running `schedule`, computing the feature `groups`, and each plan.

        The arrays of `plans` have shape (plans,) to evaluate every plan on every instance, or
        (instances, 1) for one plan per instance. `time_scale` multiplies the plans' run times.
        """
        rows = np.arange(len(self))[:, None]
        if not self.layout.is_timed:
            return self.scores[rows, plans.then]
        solved_at_s, elapsed_s = np.full(len(self), np.inf), np.zeros(len(self))
        for algorithm, slice_s in schedule:
            times_s = self.seconds[:, algorithm]
            solved_at_s = np.minimum(
                solved_at_s, np.where(times_s <= slice_s, elapsed_s + times_s, np.inf)
            )
            elapsed_s += slice_s
        for group in groups:
            elapsed_s += self.costs[:, group]
            solved_at_s = np.minimum(
                solved_at_s, np.where(self._is_solved_by_probing[:, group], elapsed_s, np.inf)
            )
        first, then = (
            time_scale * self.seconds[rows, indices] for indices in (plans.first, plans.then)
        )
        planned = np.where(first < plans.seconds, first, plans.seconds + then)
        totals = np.minimum(solved_at_s[:, None], elapsed_s[:, None] + planned)
        return np.where(totals <= self.layout.time_limit_s, totals, self.layout.penalty)

    @cached_property
    def _is_solved_by_probing(self) -> NDArray[np.bool_]:
        """Whether a feature group solves an instance (see ASlib) that an algorithm also solves."""
        return self.presolved & np.isfinite(self.seconds).any(axis=1, keepdims=True)
