"""Outward rotation (Zwick 1999): each vertex gets the sign of ``z * cos(gamma) + y * sin(gamma)``.

z is its projection, and y is an independent Gaussian. Each sign changes at most once in gamma.
"""

import math

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Configuration, Real, Space
from algofit.families.graphs.rounding.draws import ProjectionSample, ensure_nonnegative_cut
from algofit.pieces.kernel import kernel
from algofit.pieces.landscape import Floats, Landscape
from algofit.problems.graph.weighted import Adjacency, WeightedGraph


class OutwardRotation:
    """Interpolation between hyperplane rounding (gamma = 0) and a random cut (gamma = pi / 2)."""

    space = Space(Real("gamma", 0.0, math.pi / 2, 0.0, "the angle of the outward rotation"))

    def round_sample(
        self, sample: ProjectionSample, configuration: Configuration
    ) -> tuple[Floats, float]:
        is_flipped = _compute_crossings(sample) < float(configuration["gamma"])
        return ensure_nonnegative_cut(
            sample.graph, np.where(is_flipped, -sample.signs, sample.signs)
        )

    def compute_landscape(self, sample: ProjectionSample, low: float, high: float) -> Landscape:
        crossings = _compute_crossings(sample)
        order = np.argsort(crossings)
        crossings = crossings[order]
        cuts = np.maximum(_compute_cut_sequence(sample.graph.adjacency, sample.signs, order), 0)
        edges = np.unique(np.append(crossings[(low < crossings) & (crossings < high)], (low, high)))
        pieces = cuts[crossings.searchsorted(edges[:-1], "right"), None]
        return Landscape(edges, pieces, cuts[crossings.searchsorted(edges)])

    def compute_min_score(self, graph: WeightedGraph) -> float:
        return 0.0

    def describe_configuration(self, configuration: Configuration) -> str:
        if configuration["gamma"]:
            return ""
        return "The search chose gamma = 0, which is Goemans-Williamson rounding."


def _compute_crossings(sample: ProjectionSample) -> Floats:
    """Return the gamma at which each sign flips, which exceeds pi / 2 if it never flips."""
    noise = sample.rng.standard_normal(len(sample.projections))
    return np.arctan2(np.abs(sample.projections), -sample.signs * noise)


@kernel
def _compute_cut_sequence(adjacency: Adjacency, signs: Floats, order: NDArray[np.intp]) -> Floats:
    """Flip `signs` in place in `order`, and return the cut weight at first and after each flip."""
    starts, neighbours, units = adjacency
    cuts = np.zeros(len(order) + 1)
    for vertex in range(len(signs)):
        for arc in range(starts[vertex], starts[vertex + 1]):
            cuts[0] += units[arc] * (signs[vertex] > signs[neighbours[arc]])
    for step, vertex in enumerate(order):
        local_field = 0.0
        for arc in range(starts[vertex], starts[vertex + 1]):
            local_field += units[arc] * signs[neighbours[arc]]
        cuts[step + 1] = cuts[step] + signs[vertex] * local_field
        signs[vertex] = -signs[vertex]
    return cuts
