"""s-linear rounding, derandomised by conditional expectations and followed by local search.

Vertices are fixed in order of decreasing ``|z|``, where z is the projection. The local field of a
vertex, the weighted sum over its neighbours, is ``a + b / s``: fixed neighbours contribute their
signs to a, and unfixed neighbours their biases ``z / s``. The vertex therefore gets the opposite
sign of z on one interval of s, and the cut weight is a step function of s with known breakpoints.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.space import Configuration, Real, Space
from algofit.families.graphs.rounding.draws import ProjectionSample, ensure_nonnegative_cut
from algofit.pieces.kernel import inlined, kernel
from algofit.pieces.landscape import Floats, Landscape
from algofit.problems.graph.weighted import Adjacency, WeightedGraph

_MAX_VISITS_PER_CALL = 200_000_000

# The maximum loss of a flip in the first sweep, relative to the norm of the vertex's weights.
_INITIAL_TEMPERATURE = 0.7
# Uniform variates in addition to one per vertex, so that sweeps can read at different offsets.
_EXTRA_UNIFORM_COUNT = 4096


@dataclass(frozen=True)
class PolishedRounding:
    """Derandomised s-linear rounding with local search. s = 0 is Goemans-Williamson rounding."""

    sweeps: int

    space: ClassVar = Space(Real("s", 0.0, 3.0, 0.0, "below this, a projection may be overruled"))

    def round_sample(
        self, sample: ProjectionSample, configuration: Configuration
    ) -> tuple[Floats, float]:
        signs, _ = _compute_derandomised_signs(
            sample.graph.adjacency, _FixingOrder.from_sample(sample), float(configuration["s"])
        )
        LocalSearch.from_sample(sample, self.sweeps).improve_cut(signs)
        return ensure_nonnegative_cut(sample.graph, signs)

    def compute_landscape(self, sample: ProjectionSample, low: float, high: float) -> Landscape:
        graph = sample.graph
        fixing_order = _FixingOrder.from_sample(sample)
        search = LocalSearch.from_sample(sample, self.sweeps)
        visits = len(graph.neighbours) * 10 + len(graph.ids) * (self.sweeps + 10)
        edges, cuts, s = list[float](), list[float](), low
        while len(edges) < 2 + _MAX_VISITS_PER_CALL // visits and high not in edges[-1:]:
            signs, next_breakpoint = _compute_derandomised_signs(graph.adjacency, fixing_order, s)
            edges.append(s)
            cuts.append(max(search.improve_cut(signs), 0.0))
            s = min(next_breakpoint, high)
        values = np.array(cuts)
        return Landscape(np.array(edges), values[:-1, None], values, edges[-1] == high)

    def compute_min_score(self, graph: WeightedGraph) -> float:
        return 0.0

    def describe_configuration(self, configuration: Configuration) -> str:
        sentences = [] if configuration["s"] else ["The search chose s = 0."]
        sentences.append("The baseline is Goemans-Williamson rounding with the same local search.")
        if self.sweeps > 0:
            sentences.append("Annealing hides most of the effect of s; --sweeps 0 shows it.")
        return " ".join(sentences)


class _FixingOrder(NamedTuple):
    """The order in which vertices are fixed, with each vertex's z and b (`unfixed_fields`)."""

    order: NDArray[np.intp]
    projections: Floats
    unfixed_fields: Floats

    @classmethod
    def from_sample(cls, sample: ProjectionSample) -> _FixingOrder:
        graph, z, tails = sample.graph, sample.projections, sample.graph.tails
        order = np.argsort(-np.abs(z), kind="stable")
        rank = np.argsort(order)
        local_fields = graph.units * z[graph.neighbours] * (rank[graph.neighbours] > rank[tails])
        return cls(order, z, np.bincount(tails, local_fields, len(z)).astype(float))


@kernel
def _compute_derandomised_signs(
    adjacency: Adjacency, fixing_order: _FixingOrder, s: float
) -> tuple[Floats, float]:
    """Return the signs at `s`, and the smallest larger float at which they change."""
    starts, neighbours, units = adjacency
    # A sign is 0 until its vertex is fixed.
    signs = np.zeros(len(fixing_order.order))
    next_breakpoint = math.inf
    for vertex in fixing_order.order:
        side = 1.0 if fixing_order.projections[vertex] >= 0 else -1.0
        a, b = 0.0, side * fixing_order.unfixed_fields[vertex]
        for arc in range(starts[vertex], starts[vertex + 1]):
            a += side * units[arc] * signs[neighbours[arc]]
        # Flip the vertex if that gains (a * s + b > 0) and its bias is not clipped (s > |z|).
        lower, upper = abs(fixing_order.projections[vertex]), math.inf
        if a > 0:
            lower = max(lower, -b / a)
        elif a < 0:
            upper = -b / a
        elif b <= 0:
            lower = math.inf
        is_flipped = lower < s < upper
        signs[vertex] = -side if is_flipped else side
        if is_flipped:
            next_breakpoint = min(next_breakpoint, upper)
        elif s <= lower < upper:
            next_breakpoint = min(next_breakpoint, np.nextafter(lower, math.inf))
    return signs, next_breakpoint


@dataclass(frozen=True)
class LocalSearch:
    """Single-flip hill climbing, followed by a short annealing run that is kept if it improves.

    The random numbers are sampled in advance, so the result depends only on the initial signs.
    Sweep k accepts a flip of vertex v that loses up to the fraction of sweeps remaining times
    ``temperatures[v] * uniforms[offsets[k] + v]``.
    """

    adjacency: Adjacency
    temperatures: Floats
    uniforms: Floats
    offsets: np.ndarray

    @classmethod
    def from_sample(cls, sample: ProjectionSample, sweeps: int) -> LocalSearch:
        """Return a search with `sweeps` annealing sweeps, seeded by ``sample.rng``."""
        graph, count = sample.graph, len(sample.graph.ids)
        temperatures = _INITIAL_TEMPERATURE * np.sqrt(
            np.bincount(graph.tails, graph.units**2, count)
        )
        uniforms = sample.rng.random(count + _EXTRA_UNIFORM_COUNT)
        offsets = sample.rng.integers(0, _EXTRA_UNIFORM_COUNT, sweeps)
        return cls(graph.adjacency, temperatures, uniforms, offsets)

    def improve_cut(self, signs: Floats) -> float:
        """Improve `signs` in place to a local optimum, and return its cut weight."""
        return _improve_cut(self.adjacency, signs, self.temperatures, self.uniforms, self.offsets)


@kernel
def _improve_cut(
    adjacency: Adjacency, signs: Floats, temperatures: Floats, uniforms: Floats, offsets: np.ndarray
) -> float:
    starts, neighbours, units = adjacency
    local_fields = np.zeros(len(signs))  # the gain of a flip is sign * local field
    for vertex in range(len(signs)):
        for arc in range(starts[vertex], starts[vertex + 1]):
            local_fields[vertex] += units[arc] * signs[neighbours[arc]]
    cut = (units.sum() - (signs * local_fields).sum()) / 4
    cut += _run_hill_climbing(adjacency, signs, local_fields)

    annealed, gain = signs.copy(), 0.0
    for sweep, offset in enumerate(offsets):
        cooling, sweep_uniforms = 1 - sweep / len(offsets), uniforms[offset:]
        for vertex in range(len(signs)):
            if (
                annealed[vertex] * local_fields[vertex]
                >= -cooling * temperatures[vertex] * sweep_uniforms[vertex]
            ):
                gain += _flip_vertex(adjacency, annealed, local_fields, vertex)
    gain += _run_hill_climbing(adjacency, annealed, local_fields)
    if gain > 0:
        signs[:] = annealed
    return float(cut + max(gain, 0.0))


@kernel
def _run_hill_climbing(adjacency: Adjacency, signs: Floats, local_fields: Floats) -> float:
    """Apply improving flips to `signs` until none is left, and return the total gain."""
    gain, previous_gain = 0.0, -1.0
    while gain > previous_gain:
        previous_gain = gain
        for vertex in range(len(signs)):
            if signs[vertex] * local_fields[vertex] > 0:
                gain += _flip_vertex(adjacency, signs, local_fields, vertex)
    return gain


@inlined
def _flip_vertex(adjacency: Adjacency, signs: Floats, local_fields: Floats, vertex: int) -> float:
    starts, neighbours, units = adjacency
    signs[vertex] = sign = -signs[vertex]
    for arc in range(starts[vertex], starts[vertex + 1]):
        local_fields[neighbours[arc]] += 2 * sign * units[arc]
    return float(-sign * local_fields[vertex])
