"""Samples of an expert's decisions, and the protocol of the families that imitate an expert."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Learned, Weights
from algofit.core.space import Configuration

_TIE_TOLERANCE = 1e-6


class Observation(Protocol):
    """A network's input for one decision, as a named tuple of arrays."""

    @property
    def candidates(self) -> NDArray[np.int64]:
        """The indices of the algorithm's candidates that the observation describes."""

    def scores(self, weights: Weights) -> Any:
        """Return the score of each candidate under the network that has `weights`."""


@dataclass(frozen=True)
class Sample:
    """An observation, with the expert's positive score for each of its candidates."""

    observation: Any
    expert: NDArray[np.float64]

    @property
    def best(self) -> NDArray[np.bool_]:
        """A mask of the candidates that tie for the expert's highest score."""
        return np.asarray(self.expert >= self.expert.max() * (1 - _TIE_TOLERANCE))

    @property
    def nbytes(self) -> int:
        """The size of the observation's arrays, in bytes."""
        return sum(np.asarray(part).nbytes for part in self.observation)


def compute_accuracy(score_candidates: Callable[[Any], Any], samples: Iterable[Sample]) -> float:
    """Return the fraction of `samples` in which `score_candidates` ranks an expert's best first."""
    return float(np.mean([s.best[score_candidates(s.observation).argmax()] for s in samples]))


class Imitator(Learned, Protocol):
    """A learned family whose networks imitate a slow expert."""

    @property
    def model(self) -> str:
        """The kind of network: ``mlp`` or ``gcnn``."""

    def presets_with(self, network: str) -> Sequence[Configuration]:
        """Return the parameter changes that enable `network`, the most promising first."""

    def warm_up(self) -> None:
        """Compile the kernels that the family's runs need, unless they are cached."""

    def demonstrate(
        self, data: Any, setting: Configuration, seed: int, time_limit_s: float
    ) -> list[Sample]:
        """Run the configuration `setting` on `data`, and query the expert at sampled decisions."""
