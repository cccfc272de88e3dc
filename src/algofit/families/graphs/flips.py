"""Kernels for max-cut local search by vertex flips, and the features of the candidate flips."""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import kernel
from algofit.problems.graph import WeightedGraph

FEATURES = {
    "gain": "the gain of flipping it, relative to the root mean square gain of a random cut",
    "age": "the logarithm of the number of flips since its last flip, per vertex of the graph",
    "recent": "exp(-20 x), where x is the number of flips per vertex since its last flip",
    "habit": "the logarithm of its flip count relative to the mean",
    "record": "1 if flipping it improves on the best cut so far",
    "time": "the remaining forward passes per vertex, capped at 1",
}
"""No feature gives the distance to the best cut: with one, long runs stagnate near that cut."""

_FEATURE_COUNT = len(FEATURES)
_GAP_TO_BEST, _MOVE_COUNT, _BEST_MOVE_COUNT, _CHANGED_COUNT = range(4)
_GAIN_TOLERANCE = 1e-9

type _Array = NDArray[Any]


class CutState(NamedTuple):
    """A graph in compressed sparse row form, with the current cut and the best cut so far.

    Attributes
    ----------
    weights
        Arc weights, scaled so that the gains of a random cut have a root mean square of 1.
    sides, best_sides
        The side of each vertex, -1 or 1, in the current and in the best cut.
    gains
        The change of the cut weight that flipping each vertex would cause.
    tie_breakers
        Small random offsets that order equal gains; minus infinity for an isolated vertex.
    moved_at, flip_counts
        For each vertex, the move count at its last flip, and its number of flips.
    changed_vertices
        The distinct vertices that were flipped since the best cut was found.
    candidate_indices
        Scratch buffer of :func:`compute_features`, which is -1 between calls.
    counters
        The gap to the best cut, the current move count, the move count at the best cut, and the
        number of `changed_vertices`.
    """

    starts: _Array
    neighbours: _Array
    weights: _Array
    sides: _Array
    best_sides: _Array
    gains: _Array
    tie_breakers: _Array
    moved_at: _Array
    flip_counts: _Array
    changed_vertices: _Array
    candidate_indices: _Array
    counters: _Array

    @classmethod
    def from_graph(cls, graph: WeightedGraph, rng: np.random.Generator) -> CutState:
        """Return the initial state for `graph`, with a uniformly random cut."""
        count = len(graph.ids)
        weights = graph.units / (np.sqrt(graph.units @ graph.units / count) or 1)
        sides = rng.choice([-1.0, 1.0], count)
        gains = sides * np.bincount(graph.tails, weights * sides[graph.neighbours], count)
        return cls(
            *(graph.starts, graph.neighbours, weights, sides, sides.copy(), gains),
            tie_breakers=np.where(np.diff(graph.starts), 1e-6 * rng.random(count), -np.inf),
            moved_at=np.full(count, -count),
            flip_counts=np.zeros(count, np.int64),
            changed_vertices=np.zeros(count, np.int64),
            candidate_indices=np.full(count, -1),
            counters=np.zeros(4),
        )


@kernel
def flip_vertices(state: CutState, vertices: _Array) -> float:
    """Flip `vertices` in order, and return the improvement of the best cut.

    A vertex is skipped if an earlier flip in this call has reduced its gain.
    """
    starts, neighbours, weights = state.starts, state.neighbours, state.weights
    sides, gains, moved_at, counters = state.sides, state.gains, state.moved_at, state.counters
    improvement, initial_gains = 0.0, gains[vertices]
    for k, v in enumerate(vertices):
        if gains[v] < initial_gains[k]:
            continue
        if moved_at[v] <= counters[_BEST_MOVE_COUNT]:
            state.changed_vertices[int(counters[_CHANGED_COUNT])] = v
            counters[_CHANGED_COUNT] += 1
        counters[_GAP_TO_BEST] -= gains[v]
        counters[_MOVE_COUNT] += 1
        sides[v], gains[v], moved_at[v] = -sides[v], -gains[v], counters[_MOVE_COUNT]
        state.flip_counts[v] += 1
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry]
            gains[u] += 2 * weights[entry] * sides[u] * sides[v]
        if counters[_GAP_TO_BEST] < -_GAIN_TOLERANCE:
            for u in state.changed_vertices[: int(counters[_CHANGED_COUNT])]:
                state.best_sides[u] = sides[u]
            improvement -= counters[_GAP_TO_BEST]
            counters[_GAP_TO_BEST] = 0
            counters[_BEST_MOVE_COUNT] = counters[_MOVE_COUNT]
            counters[_CHANGED_COUNT] = 0
    return improvement


@kernel
def compute_features(
    state: CutState, candidate_count: int, time_left: float
) -> tuple[_Array, _Array, _Array, _Array, _Array]:
    """Return the `candidate_count` vertices of highest gain, their features and their links.

    The links are a sparse matrix (row starts, columns, values). An entry is the change of one
    candidate's gain when another candidate is flipped.
    """
    starts, neighbours, weights = state.starts, state.neighbours, state.weights
    sides = state.sides
    gains = state.gains
    indices = state.candidate_indices
    counters = state.counters
    count, gap_to_best, move_count = len(gains), counters[_GAP_TO_BEST], counters[_MOVE_COUNT]
    keys = gains + state.tie_breakers
    candidates = np.flatnonzero(
        keys >= np.partition(keys, count - candidate_count)[count - candidate_count]
    )
    capacity = 0
    for index, v in enumerate(candidates):
        indices[v], capacity = index, capacity + starts[v + 1] - starts[v]
    features = np.empty((len(candidates), _FEATURE_COUNT), np.float32)
    features[:, 5] = time_left
    rows, link_count = np.zeros(len(candidates) + 1, np.int64), 0
    columns, values = np.empty(capacity + 1, np.uint32), np.empty(capacity + 1, np.float32)
    for index, v in enumerate(candidates):
        age = (move_count - state.moved_at[v] + 1) / count
        features[index, 0] = 2 * gains[v]
        features[index, 1] = np.log(np.float32(min(age, 2) + 0.005)) / 2
        features[index, 2] = np.exp(np.float32(-20 * age))
        features[index, 3] = np.log(
            np.float32((state.flip_counts[v] + 1) / (move_count / count + 1))
        )
        features[index, 4] = gains[v] > gap_to_best + _GAIN_TOLERANCE
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry]
            columns[link_count] = indices[u]
            values[link_count] = -2 * weights[entry] * sides[u] * sides[v]
            link_count += indices[u] >= 0
        rows[index + 1] = link_count
    indices[candidates] = -1
    return candidates, features, rows, columns[:link_count], values[:link_count]


@kernel
def find_greedy_cut(starts: _Array, neighbours: _Array, units: _Array) -> _Array:
    """Flip the vertex of highest gain until no gain is positive, and return the sides."""
    sides, gains = np.ones(len(starts) - 1), np.zeros(len(starts) - 1)
    for v in range(len(sides)):
        gains[v] = units[starts[v] : starts[v + 1]].sum()
    queue = [(-gains[v], v) for v in range(len(sides))]
    heapq.heapify(queue)
    while queue and queue[0][0] < 0:
        loss, v = heapq.heappop(queue)
        if -loss != gains[v]:
            continue
        sides[v], gains[v] = -sides[v], loss
        for entry in range(starts[v], starts[v + 1]):
            u = neighbours[entry] + 0  # promotes to int64, the element type of the heap
            gains[u] += 2 * units[entry] * sides[u] * sides[v]
            if gains[u] > 0:
                heapq.heappush(queue, (-gains[u], u))
    return sides
