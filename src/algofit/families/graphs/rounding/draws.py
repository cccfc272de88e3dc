"""The random projection that every rounding scheme starts from, and the schemes' protocol.

Cut weights are in the integer units of :class:`WeightedGraph`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Configuration, Space
from algofit.families.graphs.rounding.relaxation import create_graph_rng, get_relaxation
from algofit.pieces.landscape import Floats, Landscape
from algofit.problems.graph import WeightedGraph


@dataclass(frozen=True)
class ProjectionSample:
    """The projections of a graph's SDP vectors onto one Gaussian direction.

    `rng` supplies any further random numbers that the rounding scheme needs.
    """

    graph: WeightedGraph
    projections: Floats
    rng: np.random.Generator

    @classmethod
    def from_graph(cls, graph: WeightedGraph, seed: int) -> ProjectionSample:
        """Return the sample determined by `graph` and `seed`, which all configurations share."""
        vectors, rng = get_relaxation(graph).vectors, create_graph_rng(graph, seed)
        # Unlike a BLAS product, einsum gives the same bits for any number of threads.
        return cls(graph, np.einsum("ij,j->i", vectors, rng.standard_normal(vectors.shape[1])), rng)

    @property
    def signs(self) -> Floats:
        """The side of each vertex under hyperplane rounding (Goemans and Williamson 1995)."""
        return np.where(self.projections >= 0, 1.0, -1.0)


class Rounding(Protocol):
    """A map from a sample to a cut. Its default configuration is Goemans-Williamson rounding."""

    @property
    def space(self) -> Space:
        """The parameter space, which has exactly one real parameter."""

    def round_sample(
        self, sample: ProjectionSample, configuration: Configuration
    ) -> tuple[NDArray[np.float64], float]:
        """Return the sign of each vertex under `configuration`, and the score as a cut weight."""

    def compute_landscape(self, sample: ProjectionSample, low: float, high: float) -> Landscape:
        """Return the score as a function of the real parameter, from `low` to `high`."""

    def compute_min_score(self, graph: WeightedGraph) -> float:
        """Return a lower bound on the score on `graph`."""

    def describe_configuration(self, configuration: Configuration) -> str:
        """Return a note that interprets the tuned `configuration`, or an empty string."""


def ensure_nonnegative_cut(graph: WeightedGraph, signs: Floats) -> tuple[Floats, float]:
    """Return `signs` and their cut weight, or the empty cut if that weight is negative."""
    cut = graph.cut(signs)
    return (signs, cut) if cut >= 0 else (np.ones_like(signs), 0.0)
