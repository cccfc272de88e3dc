"""The base class of the heuristics that are learned by Q-learning."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import Demo
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Problem
from algofit.core.space import Choice, Configuration, Space
from algofit.networks.embedding import View
from algofit.networks.episodes import (
    FORMULA,
    Episode,
    Picture,
    Recipe,
    create_formula_scorer,
    create_network_scorer,
    play_episode,
)
from algofit.networks.trainable import LEARNED, POLICY, Trainable

if TYPE_CHECKING:  # running a heuristic imports none of these
    from algofit.jobs.fit import Fit
    from algofit.jobs.plan import SearchPlan
    from algofit.learning.training import Trainer

_RETRY_TEMPERATURE = 0.5  # the softmax temperature of every episode after the first


@dataclass(frozen=True)
class Heuristic(Trainable, ABC):
    """A greedy heuristic whose moves a network chooses. Subclass it for each problem.

    Parameters
    ----------
    tries
        The number of times that a run solves an instance. Tries after the first sample their
        moves, and the best solution is returned.
    """

    tries: int = 1

    problem: ClassVar[Problem]
    metric: ClassVar[Metric]
    features: ClassVar[Mapping[str, str]]
    """The name and description of each column of a view's features."""

    baseline: ClassVar[str] = "greedy"
    recipe: ClassVar[Recipe] = Recipe()
    demo: ClassVar[Demo | None] = None
    adjustable: ClassVar[tuple[str, ...]] = ("tries",)

    def __post_init__(self) -> None:
        if self.tries < 1:
            raise InputError(f"`tries={self.tries}` is not allowed", "use 1 or more")

    @abstractmethod
    def begin(self, data: Any, rng: np.random.Generator) -> Episode:
        """Return a new episode on the instance `data`."""

    @abstractmethod
    def simple(self, data: Any) -> Any:
        """Return the baseline heuristic's solution for `data`."""

    def piece(self, data: Any, size: int, rng: np.random.Generator) -> Any:
        """Return a subinstance of `data` of at most `size` for training. By default, `data`."""
        return data

    def exercise(self, data: Any, rng: np.random.Generator) -> Episode:
        """Return a training episode on `data`, which may be shorter than that of :meth:`begin`."""
        return self.begin(data, rng)

    def starts(self, data: Any) -> int:
        """Return the number of episodes per try on `data`."""
        return 1

    def picture(self, data: Any, solution: Any) -> Picture | None:
        """Return a drawing of `data` with the partial `solution` for the report, or None."""
        return None

    @property
    def space(self) -> Space:
        """The choice of policy: the baseline, and the network and the formula once trained."""
        policies = [self.baseline]
        if self.weights:
            policies.append(LEARNED)
        if FORMULA in self.weights:
            policies.append(FORMULA)
        return Space(Choice(POLICY, tuple(policies), "what chooses the moves"))

    def create_search_plan(self, start: Fit | None) -> SearchPlan:
        """Return the plan that trains the network by Q-learning, from the fit `start` if any."""
        from algofit.learning.training import create_training_plan

        def load_trainer() -> Trainer:
            from algofit.learning import q_learning

            return q_learning

        return create_training_plan(self, start, load_trainer)

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        if arrays:  # a forward pass raises if the weights have the wrong shapes
            create_network_scorer(arrays)(View.of(np.zeros(len(self.features))))
        return super().with_arrays(arrays)

    def run(self, data: Any, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        if setting[POLICY] == self.baseline:
            return self._check_solution(data, self.simple(data))
        weights, rng = self.require_weights(), np.random.default_rng(seed)
        is_formula = setting[POLICY] == FORMULA
        scorer = create_formula_scorer(weights) if is_formula else create_network_scorer(weights)
        outcomes = []
        for episode_index in range(self.tries * self.starts(data)):
            episode = self.begin(data, rng)
            temperature = self.recipe.temperature or (_RETRY_TEMPERATURE if episode_index else 0)
            deque(play_episode(episode, scorer, temperature, rng), 0)
            outcomes.append(self._check_solution(data, episode.solution()))
        return max(outcomes, key=lambda outcome: self.metric.sign * (outcome.score or 0))

    def _check_solution(self, data: Any, solution: Any) -> Outcome:
        """Return the outcome of `solution`, scored by the problem's checker and not the episode."""
        return Outcome(self.problem.check(data, solution), solution=solution)
