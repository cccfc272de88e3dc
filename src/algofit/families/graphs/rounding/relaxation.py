"""The semidefinite relaxation of max-cut, with an upper bound from its dual.

For a weight matrix W with total edge weight w, the signs x cut the weight ``w/2 - x'Wx/4``. If
``W + diag(y)`` is positive semidefinite, no cut exceeds ``w/2 + sum(y)/4``. Near-optimal vectors
give an almost feasible y. A margin times each vertex's degree is added to it until feasibility can
be verified.

The vectors are optimized by the over-relaxed mixing method (Wang, Chang and Kolter 2017).
"""

import math
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from algofit.core.process_settings import make_reference_counted
from algofit.families.graphs.rounding.eigenvalue_bounds import (
    MAX_CHOLESKY_ROWS,
    verify_eigenvalue_bound,
)
from algofit.pieces.kernel import kernel
from algofit.pieces.landscape import Floats
from algofit.problems.graph.weighted import WeightedGraph

_RANK_STEP, _MAX_RANK = 32, 128
_INITIAL_MOMENTUM, _MOMENTUM = 0.75, 0.9  # less momentum converges sooner on easy graphs
_MAX_SWEEPS = 5000
_MIN_MULTITHREADED_VERTICES = 3000  # smaller factorisations do not benefit from threads
_MAX_VISITS_PER_CALL = 10_000_000  # edge visits per kernel call, so that Ctrl-C stays responsive
# Relative to the total degree. It covers the rounding errors of the scaled matrix and of the bound.
_ROUNDING_MARGIN = 1e-14

type Vectors = NDArray[np.float32]
"""Shape (vertices, rank): a unit vector for each vertex."""


class _SolverOptions(NamedTuple):
    """The target relative gap, the smallest margin to verify, and the initial rank and sweeps."""

    target_gap: float
    min_margin: float
    rank: int
    sweeps: int


_DEFAULT_OPTIONS = _SolverOptions(1e-4, 1e-7, 32, 30)
_LARGE_GRAPH_OPTIONS = _SolverOptions(1e-3, 1e-4, 64, 60)


@dataclass(frozen=True)
class Relaxation:
    """Unit vectors with their objective `value`, and an upper `bound` on the SDP optimum.

    Both numbers are in the integer units of the graph.
    """

    vectors: Vectors
    value: float
    bound: float

    @property
    def gap(self) -> float:
        """The duality gap, relative to `bound`."""
        return (self.bound - self.value) / self.bound if self.bound else 0.0


_relaxations: WeakKeyDictionary[WeightedGraph, Relaxation] = WeakKeyDictionary()
_locks: WeakKeyDictionary[WeightedGraph, threading.Lock] = WeakKeyDictionary()


def get_relaxation(graph: WeightedGraph) -> Relaxation:
    """Return the relaxation of `graph`, solved once and cached for the graph's lifetime."""
    with _locks.setdefault(graph, threading.Lock()):
        if graph not in _relaxations:
            is_small = len(graph.ids) < _MIN_MULTITHREADED_VERTICES
            with limit_blas_threads() if is_small else nullcontext():
                _relaxations[graph] = solve_relaxation(graph)
        return _relaxations[graph]


def create_graph_rng(graph: WeightedGraph, *seeds: int) -> np.random.Generator:
    """Return a random generator seeded by the digest of `graph` and by `seeds`."""
    return np.random.default_rng([len(seeds), *seeds, int(graph.digest, 16)])


def solve_relaxation(graph: WeightedGraph) -> Relaxation:
    """Solve the relaxation of `graph` until the target gap or the sweep limit is reached."""
    count, rng = len(graph.ids), create_graph_rng(graph)
    options = _DEFAULT_OPTIONS if count <= MAX_CHOLESKY_ROWS else _LARGE_GRAPH_OPTIONS
    vectors = _normalize_rows(rng.standard_normal((count, options.rank), np.float32))
    positive_total = float(graph.units[graph.units > 0].sum() / 2)
    if not positive_total:  # the empty cut is optimal
        return Relaxation(np.tile(vectors[0], (count, 1)), 0.0, 0.0)

    problem, sweep_count = _ScaledProblem(graph), 0
    while True:
        sweeps = sweep_count // 3 if sweep_count else options.sweeps
        problem.improve_vectors(vectors, sweeps, _MOMENTUM if sweep_count else _INITIAL_MOMENTUM)
        sweep_count += sweeps
        value, slack, estimate = problem.compute_dual(vectors)
        if positive_total - value <= options.target_gap * value:
            return Relaxation(vectors, min(value, positive_total), positive_total)
        margin = max(0.99 * options.target_gap * value / problem.margin_cost, options.min_margin)
        if sweep_count >= _MAX_SWEEPS:
            break
        if estimate > -margin / 2:
            if verify_eigenvalue_bound(slack, margin, rng):
                return Relaxation(vectors, value, problem.compute_bound(value, margin))
            if vectors.shape[1] < _MAX_RANK:  # the improving direction is outside the vectors' span
                new_columns = rng.standard_normal((count, _RANK_STEP), np.float32) / _RANK_STEP
                vectors = _normalize_rows(np.hstack([vectors, new_columns]))

    margin = max(margin, -2 * estimate)
    while problem.compute_bound(value, margin) < positive_total and not verify_eigenvalue_bound(
        slack, margin, rng
    ):
        margin *= 2
    return Relaxation(vectors, value, min(problem.compute_bound(value, margin), positive_total))


def _normalize_rows(vectors: Vectors) -> Vectors:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


class _ScaledProblem:
    """The relaxation with the normalized matrix ``D^(-1/2) W D^(-1/2)``, whose norm is at most 1.

    D is the diagonal matrix of the degrees, which are sums of absolute weights. `margin_cost` is
    the increase of the bound per unit of margin.
    """

    def __init__(self, graph: WeightedGraph) -> None:
        from scipy.sparse import csr_array

        self._graph, count, tails = graph, len(graph.ids), graph.tails
        self._degrees = np.bincount(tails, np.abs(graph.units), count)
        self._roots = np.sqrt(self._degrees)
        self._relative_weights = (graph.units / self._degrees[tails]).astype(np.float32)
        entries = graph.units / (self._roots[tails] * self._roots[graph.neighbours])
        self._matrix = csr_array((entries, graph.neighbours, graph.starts), (count, count))
        self.margin_cost = float(self._degrees.sum() / 4)

    def improve_vectors(self, vectors: Vectors, sweeps: int, momentum: float) -> None:
        """Run `sweeps` sweeps of the mixing method on `vectors`, in place."""
        starts, neighbours, _ = self._graph.adjacency
        batch = max(_MAX_VISITS_PER_CALL // len(neighbours), 1)
        for done in range(0, sweeps, batch):
            run_mixing_sweeps(
                starts,
                neighbours,
                self._relative_weights,
                vectors,
                momentum,
                min(batch, sweeps - done),
            )

    def compute_dual(self, vectors: Vectors) -> tuple[float, Any, float]:
        """Return the objective value, the slack matrix and an estimate of its smallest eigenvalue.

        The slack matrix is the normalized ``W + diag(y)``, and the value of `vectors` equals
        ``w/2 + sum(y)/4``. The estimate only decides when to attempt a verification.
        """
        from scipy.sparse import diags_array

        scaled = vectors.astype(float)
        scaled *= (self._roots / np.linalg.norm(scaled, axis=1))[:, None]
        product = self._matrix @ scaled
        diagonal = -np.einsum("ij,ij->i", scaled, product) / np.maximum(self._degrees, 1)
        value = math.fsum([self._graph.units.sum(), *(diagonal * self._degrees).tolist()]) / 4
        product += diagonal[:, None] * scaled
        return (
            value,
            self._matrix + diags_array(diagonal),
            _estimate_min_eigenvalue(scaled, product),
        )

    def compute_bound(self, value: float, margin: float) -> float:
        """Return the upper bound that holds if no slack eigenvalue is below ``-margin``."""
        return value + (margin + _ROUNDING_MARGIN) * self.margin_cost


def _estimate_min_eigenvalue(columns: Floats, product: Floats) -> float:
    """Return the minimum Rayleigh quotient of A in the span of `columns`.

    `product` is ``A @ columns``.
    """
    squares, axes = np.linalg.eigh(columns.T @ columns)
    is_significant = squares > 1e-12 * squares[-1]
    basis = axes[:, is_significant] / np.sqrt(squares[is_significant])
    return float(np.linalg.eigvalsh(basis.T @ (columns.T @ product) @ basis)[0])


@kernel
def run_mixing_sweeps(
    starts: NDArray[np.int64],
    neighbours: NDArray[np.uint32],
    weights: NDArray[np.float32],
    vectors: Vectors,
    momentum: float,
    sweeps: int,
) -> None:
    """Set each vector to its neighbours' negated weighted sum, with over-relaxation, at unit norm.

    `weights` are divided by the degree of their tail, which keeps all values in float32 range.
    """
    rank = vectors.shape[1]
    direction = np.empty(rank, np.float32)
    for _ in range(sweeps):
        for vertex in range(len(vectors)):
            direction[:] = 0
            start, stop = starts[vertex], starts[vertex + 1]
            unrolled_stop = stop - (stop - start) % 4
            # Unrolled by four, because the stores to direction dominate the run time.
            for arc in range(start, unrolled_stop, 4):
                a, b, c, d = weights[arc], weights[arc + 1], weights[arc + 2], weights[arc + 3]
                p, q = neighbours[arc], neighbours[arc + 1]
                r, s = neighbours[arc + 2], neighbours[arc + 3]
                for k in range(rank):
                    half = a * vectors[p, k] + b * vectors[q, k]
                    direction[k] -= half + (c * vectors[r, k] + d * vectors[s, k])
            for arc in range(unrolled_stop, stop):
                weight, other = weights[arc], neighbours[arc]
                for k in range(rank):
                    direction[k] -= weight * vectors[other, k]
            length = _compute_norm(direction)
            if length < 1e-15:
                continue
            forward_scale = np.float32((1 + momentum) / length)
            backward_scale = np.float32(momentum)
            for k in range(rank):
                direction[k] = forward_scale * direction[k] - backward_scale * vectors[vertex, k]
            inverse_norm = np.float32(1 / _compute_norm(direction))
            for k in range(rank):
                vectors[vertex, k] = inverse_norm * direction[k]


@kernel
def _compute_norm(vector: NDArray[np.float32]) -> float:
    """Return the Euclidean norm of `vector`, whose length must be a multiple of four."""
    a = b = c = d = np.float32(0)  # independent accumulators for instruction-level parallelism
    for k in range(0, len(vector), 4):
        a += vector[k] * vector[k]
        b += vector[k + 1] * vector[k + 1]
        c += vector[k + 2] * vector[k + 2]
        d += vector[k + 3] * vector[k + 3]
    return float(np.sqrt(a + b + c + d))


@make_reference_counted
def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread: on a small matrix, synchronization dominates its run time.

    The limit is process-wide, so it is removed when the last thread exits the context.
    """
    limit: AbstractContextManager[Any] = _get_thread_controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _get_thread_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # loads SciPy's separate BLAS, so that the controller finds it
    return ThreadpoolController()
