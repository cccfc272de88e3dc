"""Traced landscapes, compared with untraced runs."""

import heapq
import itertools
import math
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.core.space import Real
from algofit.families.knapsack import GreedyKnapsack
from algofit.pieces.landscape import Resolution
from algofit.pieces.sweep import sweep_parameter
from algofit.pieces.tracing import traced_landscape
from algofit.pieces.tracing.trace import Untraceable


def trace_score(score, low=0.0, high=3.0, **arguments):
    return traced_landscape(score, low, high, Resolution.from_interval(low, high), **arguments)


def assert_matches_untraced_runs(score, crossings=(), low=0.0, high=3.0):
    landscape = trace_score(score, low, high)
    edges = np.unique([*landscape.edges, *(float(x) for x in crossings if low <= x <= high)])
    inside = np.random.default_rng(0).uniform(low, high, 20)
    points = np.concatenate([edges, (edges[:-1] + edges[1:]) / 2, inside]).tolist()
    assert not landscape.doubt
    assert landscape(points) == pytest.approx([float(score(p)) for p in points], abs=1e-9)


def sort_by_heap(keys):
    heap = [(key, index) for index, key in enumerate(keys)]
    heapq.heapify(heap)
    return [heapq.heappop(heap)[1] for _ in keys]


ORDERS = [
    lambda keys: sorted(range(len(keys)), key=keys.__getitem__),
    lambda keys: sorted(range(len(keys)), key=lambda k: (keys[k], -k), reverse=True),
    lambda keys: [keys.index(min(keys)), keys.index(max(keys))],
    lambda keys: np.argsort(np.array(keys, object), kind="stable").tolist(),
    lambda keys: [int(np.argmax(np.array(keys, object) * np.arange(1, len(keys) + 1) > 3))],
    sort_by_heap,
]
KEYS = [
    lambda a, b, p: a + b * p,
    lambda a, b, p: (a - p) ** 2 + b,
    lambda a, b, p: (a + 5) / (b + 5) ** p,
    lambda a, b, p: -abs(a - 2 * p) / 4 + 0 * b,
    lambda a, b, p: math.floor(a * p + 0.5) + math.ceil(p * b),
    lambda a, b, p: a / (p + abs(b) + 1),
    lambda a, b, p: round(a * p) + int(b * p) + (p * 4) // 3,
    lambda a, b, p: max(a, p * b) if p - 1 else 7,
]
pairs = st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=1, max_size=5)


@given(pairs, st.sampled_from(KEYS), st.sampled_from(ORDERS), st.integers(0, 2))
def test_tracing_random_program_matches_untraced_runs(items, key, order, power):
    def score(p):
        ranks = order([key(a, b, p) for a, b in items])
        return sum(rank * (k + 1) ** 2 for k, rank in enumerate(ranks)) + ranks[0] * p**power

    if not trace_score(score).doubt:
        assert_matches_untraced_runs(score)


@given(pairs, st.sampled_from(ORDERS[:4]))
def test_tracing_linear_keys_finds_every_crossing(items, order):
    def score(p):
        return sum(r * 7**k for k, r in enumerate(order([a + b * p for a, b in items])))

    lines = itertools.combinations(items, 2)
    crossings = [Fraction(c - a, b - d) for (a, b), (c, d) in lines if b != d]
    assert_matches_untraced_runs(score, crossings)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 12)), min_size=1, max_size=8))
def test_tracing_python_knapsack_matches_compiled_sweep(items):
    def pack(rho):
        capacity, total = 20, 0
        for value, size in sorted(items, key=lambda item: -item[0] / item[1] ** rho):
            if size <= capacity:
                capacity, total = capacity - size, total + value
        return total

    knapsack = algofit.Knapsack(*zip(*items, strict=True), 20)
    actual = trace_score(pack)
    expected = sweep_parameter(GreedyKnapsack(), knapsack, {}, Real("rho", 0.0, 3.0, 1.0))
    edges = np.unique(np.concatenate([actual.edges, expected.edges]).round(12))
    midpoints = (edges[:-1] + edges[1:]) / 2
    assert actual(midpoints).tolist() == expected(midpoints).tolist()


@pytest.mark.parametrize("spike", [0.3, 1 / 3, math.pi / 4, 0.0, 3.0])
def test_tracing_isolated_maximum_is_optimum(spike):
    assert trace_score(lambda p: 5 if p == spike else 1).find_optimum() == (spike, 5)


def test_tracing_finds_piece_of_width_one_trillionth():
    point, value = trace_score(lambda p: 0.7 < p < 0.7 + 1e-12).find_optimum()
    assert (0.7 < point < 0.7 + 1e-12, value) == (True, 1)


def test_tracing_supports_numpy_functions_on_object_arrays():
    sizes = np.array([2.0, 3, 5])

    def score(p):
        keys = np.exp(p * np.array([1.0, 2, 3])) / sizes ** (2 * p + 1)
        lines = np.maximum(np.log(keys), np.float64(-4)) - np.clip(p * sizes, 1, 4)
        return np.argmin(keys) + np.abs(lines).argmax() * 3 + p % 0.75 + (p > np.int64(2))

    assert_matches_untraced_runs(score)


def test_tracing_timeout_returns_incomplete_landscape():
    landscape = trace_score(lambda p: math.floor(1000 * p), most_s=0)
    assert (landscape.complete, landscape.edges.tolist()) == (False, [0, 0.001])


@pytest.mark.parametrize(
    "score",
    [
        lambda p: (p - 2) ** 2 < (p - 1) ** 2,
        lambda p: p * 3 + p * 4 < 4 * p + 3 * p,
        lambda p: max(range(3), key=lambda k: -(d := p - 1.3 * k) * d),
        lambda p: isinstance(p, float) and np.isscalar(p) and 2 < p < 2.5,
        lambda p: np.exp(1 - p * np.array([0, 1.0, 2])).argmin() + (np.exp(0 * p) > p),
        lambda p: sum(divmod(7, p + 1)) + (sum(x / ((p + 1) * x**2) for x in (1, 2, 4)) > 1),
    ],
)
def test_tracing_supports_equal_and_cancelling_expressions(score):
    assert_matches_untraced_runs(score)


@pytest.mark.parametrize(
    "score",
    [
        lambda p: p * 3 + p * 4 < p * 7,
        lambda p: (3600.1 + p) - 3600 <= 0.1 + p,
        lambda p: 1000.1 * p - 1000 * p < 0.1 * p,
        lambda p: 1e20 + p > 1e20,
    ],
)
def test_tracing_rounding_tie_is_reported_as_inexact(score):
    assert "differ only by rounding" in trace_score(score).doubt


def test_tracing_square_with_cancellation_is_rejected():
    with pytest.raises(Untraceable, match="shift the parameter"):
        trace_score(lambda p: (1.7e9 + 10 - p) ** 2 < (1.7e9 + 20 - p) ** 2, 1.7e9, 1.7e9 + 100)


def suppress_abort(p):
    try:
        return math.sin(p)
    except BaseException:
        return 0


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda p: math.exp(p), r"test_tracing.py, line \d+ turns the parameter into a float"),
        (lambda p: np.array([p], float)[0], "into a float"),
        (suppress_abort, "into a float"),
        (lambda p: len(f"{p}"), "into text"),
        (lambda p: len({p}), "hashes"),
        (lambda p: p**3, "not quadratic or log-linear"),
        (lambda p: 2**p + 3**p > 4, "not quadratic or log-linear"),
        (lambda p: 2**p > p + 1, "no closed form"),
        (lambda p: 2**p, "the score itself"),
        (lambda p: np.sqrt(np.array([p]))[0], r"line \d+ needs a built-in float"),
        (lambda p: type(p) is float and 2 < p < 2.5, "traced and untraced runs differ"),
        (lambda p: random.SystemRandom().random(), "not deterministic"),
        (lambda p: [1][p > 2], r"line \d+ fails at 2\.\d+ \(IndexError"),
        (lambda p: np.exp(-p * np.array([900.0, 800])).argmax(), "too small for a float"),
        (lambda p: p == Decimal("0.5"), "with a Decimal"),
        (lambda p: None, "finite number"),
    ],
)
def test_tracing_unsupported_operation_reports_cause(score, cause):
    with pytest.raises(Untraceable, match=cause):
        trace_score(score)
