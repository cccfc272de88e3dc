"""A per-instance algorithm selector, and the protocols of the families that contain one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from algofit.core.family import Family
from algofit.networks.forests import Forest

PARAMETER = "algorithm"
"""A selecting family's only parameter. Its value is an algorithm's name, or one of the next."""
BASELINE, SINGLE_BEST, SELECTOR = "baseline", "single best", "selector"


class SelectionRule(BaseModel, frozen=True):
    """The part of a selector that is stored as JSON: everything but the forest.

    Attributes
    ----------
    model
        The kind of selector. With ``SINGLE_BEST`` there is no forest, and `backup` always runs.
    presolving
        The algorithms that run before feature computation, each with its time slice in seconds.
    groups, features
        The feature groups that are computed after presolving, and the features that they provide.
    plans
        The options of the selector: a first algorithm, its time slice in seconds (possibly 0), and
        a second algorithm. The list starts with one plan for each single algorithm.
    backup
        The algorithm that runs if all of `features` are missing.
    """

    model: str
    algorithms: list[str]
    single_best: str
    presolving: list[tuple[str, float]]
    groups: list[str]
    features: list[str]
    plans: list[tuple[str, float, str]]
    backup: str


class Schedule(NamedTuple):
    """A plan: run `first` for `seconds`, and `then` for the remaining time.

    `preferred_algorithm` is the one of the two with the lower predicted cost when it runs alone.
    """

    first: str
    seconds: float
    then: str
    preferred_algorithm: str

    @property
    def initial_steps(self) -> list[tuple[str, float]]:
        """The first algorithm with its time slice, or an empty list if the slice is 0."""
        return [(self.first, self.seconds)] if self.seconds else []


@dataclass(frozen=True)
class Selector:
    """A selection rule, and a forest that predicts the cost of each of its plans."""

    rule: SelectionRule
    forest: Forest | None = None

    def choose_schedule(self, features: NDArray[np.float64]) -> Schedule:
        """Return the plan of minimum predicted cost for the values of ``rule.features``."""
        if self.forest is None or np.isnan(features).all():
            return Schedule(self.rule.backup, 0.0, self.rule.backup, self.rule.backup)
        (costs,) = self.forest.predict_costs(features[None])
        first, seconds, then = self.rule.plans[int(costs.argmin())]
        preferred = min(then, first, key=lambda name: costs[self.rule.algorithms.index(name)])
        return Schedule(first, seconds, then, preferred)

    def pack_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the selector as named arrays, for storage."""
        return {"rule": encode_text(self.rule.model_dump_json())} | (
            vars(self.forest) if self.forest else {}
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Selector:
        """Invert :meth:`pack_arrays`. Raise ValueError or KeyError if `arrays` is invalid."""
        rule = SelectionRule.model_validate_json(arrays["rule"].tobytes())
        shape = len(rule.features), len(rule.plans)
        return cls(rule, None if rule.model == SINGLE_BEST else Forest.from_arrays(arrays, *shape))


def encode_text(text: str) -> NDArray[np.uint8]:
    """Return the UTF-8 bytes of `text` as an array."""
    return np.frombuffer(text.encode(), np.uint8)


class Selecting(Family, Protocol):
    """A family that chooses among algorithms, for ``algofit select``."""

    @property
    def algorithms(self) -> Sequence[str]:
        """The names of the algorithms."""

    def identity(self) -> object:
        """Return the JSON data that distinguishes this family in a job key."""

    def with_selector(self, selector: Selector) -> Self:
        """Return a copy of the family that uses `selector`."""


class Measuring(Selecting, Protocol):
    """A selecting family whose runs and features are measured, instead of read from a table."""

    def describe(self, data: Any) -> list[tuple[str, dict[str, float], float]]:
        """Return the name, the values and the time in seconds of each feature group of `data`."""
