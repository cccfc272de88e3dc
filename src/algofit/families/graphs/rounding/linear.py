"""s-linear rounding (Feige and Langberg 2006), scored by its expected cut.

A vertex with projection z gets the sign 1 with probability ``(1 + f) / 2``, where its bias f is
``z / s`` clipped to [-1, 1]. An edge is then cut with probability ``(1 - f * f') / 2``.
"""

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Choice, Configuration, Real, Space
from algofit.families.graphs.rounding.draws import ProjectionSample
from algofit.pieces.landscape import Floats, Landscape, evaluate_polynomials
from algofit.problems.graph import WeightedGraph


class LinearRounding:
    """s-linear rounding, parameterized by 1/s because the score is piecewise quadratic in 1/s.

    ``shape="step"`` represents s = 0.
    """

    space = Space(
        Choice("shape", ("step", "ramp"), "step is s = 0, Goemans-Williamson rounding"),
        Real("inverse_s", 0.0, 20.0, 2.0, "1/s, the ramp's slope", when={"shape": ("ramp",)}),
    )

    def round_sample(
        self, sample: ProjectionSample, configuration: Configuration
    ) -> tuple[Floats, float]:
        graph, biases = sample.graph, sample.signs
        if configuration["shape"] == "ramp":
            biases = np.clip(sample.projections * float(configuration["inverse_s"]), -1, 1)
        signs = np.where(sample.rng.uniform(-1, 1, len(biases)) < biases, 1.0, -1.0)
        cut_probabilities = (1 - biases[graph.tails] * biases[graph.neighbours]) / 2
        return signs, float((graph.units * cut_probabilities).sum() / 2)

    def compute_landscape(self, sample: ProjectionSample, low: float, high: float) -> Landscape:
        graph, z, signs = sample.graph, sample.projections, sample.signs
        with np.errstate(divide="ignore"):
            clipped_at = np.clip(1 / np.abs(z), low, high)
        edges = np.unique(np.append(clipped_at, (low, high)))
        clip_piece = edges.searchsorted(clipped_at)  # the first piece on which each bias is clipped
        # Each edge is stored as two arcs, so an arc contributes weight * (1 - f * f') / 4.
        u = graph.tails
        v = graph.neighbours
        quarter_weights = graph.units / 4
        first_clipped = np.minimum(clip_piece[u], clip_piece[v])
        both_clipped = np.maximum(clip_piece[u], clip_piece[v])

        def sum_from_piece(terms: Floats, piece: NDArray[np.intp]) -> Floats:
            """Return for each piece k the sum of the `terms` with ``piece <= k``."""
            return np.bincount(piece, terms, len(edges)).cumsum()[:-1]

        def sum_before_piece(terms: Floats, piece: NDArray[np.intp]) -> Floats:
            """Return for each piece k the sum of the `terms` with ``piece > k``."""
            return np.bincount(piece, terms, len(edges))[::-1].cumsum()[::-1][1:]

        # The product f * f' is quadratic in 1/s until one bias is clipped, then linear until both
        # are, and then constant.
        half_clipped = 2 * quarter_weights * signs[u] * z[v]
        pieces = np.column_stack(
            [
                quarter_weights.sum()
                - sum_from_piece(quarter_weights * signs[u] * signs[v], both_clipped),
                sum_before_piece(half_clipped, clip_piece[u])
                - sum_before_piece(half_clipped, both_clipped),
                -sum_before_piece(quarter_weights * z[u] * z[v], first_clipped),
            ]
        )
        return Landscape(
            edges, pieces, evaluate_polynomials(np.vstack([pieces, pieces[-1]]), edges)
        )

    def compute_min_score(self, graph: WeightedGraph) -> float:
        return float(graph.units[graph.units < 0].sum() / 2)

    def describe_configuration(self, configuration: Configuration) -> str:
        if configuration["shape"] == "step":
            return (
                "The search chose s = 0: on these instances no s of 0.05 or more beats "
                "Goemans-Williamson, which is typical. The default --rounding gives better cuts."
            )
        inverse = float(configuration["inverse_s"])
        return f"The tuned s is {1 / inverse if inverse else np.inf:.3g}."
