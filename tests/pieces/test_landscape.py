from decimal import Decimal, localcontext

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algofit.pieces.landscape import Landscape, sum_landscapes
from algofit.pieces.ratios import compute_precise_logs

small_integers = st.integers(-4, 4)


@st.composite
def draw_landscape(draw):
    edges = sorted({0, 8} | draw(st.sets(st.integers(1, 7))))
    width = draw(st.integers(1, 3))
    pieces = [[draw(small_integers) for _ in range(width)] for _ in edges[1:]]
    return Landscape(
        *(np.array(a, float) for a in (edges, pieces, [draw(small_integers) for _ in edges]))
    )


def evaluate_reference(landscape, point):
    edges = landscape.edges.tolist()
    if point in edges:
        return landscape.at_edges[edges.index(point)]
    piece = landscape.pieces[sum(edge < point for edge in edges) - 1]
    return sum(coefficient * point**power for power, coefficient in enumerate(piece))


@given(st.lists(draw_landscape(), min_size=1, max_size=4), st.sampled_from([1, -1]))
def test_sum_and_optimum_agree_with_pointwise_evaluation(parts, sign):
    weights = [1 / (3 + index) for index in range(len(parts))]

    def compute_expected(point):
        return sum(
            w * evaluate_reference(part, point) for w, part in zip(weights, parts, strict=True)
        )

    total, grid = sum_landscapes(parts, weights), np.linspace(0, 8, 129)
    np.testing.assert_allclose(total(grid), [compute_expected(point) for point in grid], atol=1e-9)
    point, value = total.find_optimum(sign)
    assert value == pytest.approx(compute_expected(point), abs=1e-9)
    assert sign * value >= (sign * total(grid)).max() - 1e-9


def build_steps(edges, pieces, at_edges):
    return Landscape(
        np.array(edges, float), np.array(pieces, float)[:, None], np.array(at_edges, float)
    )


def test_find_optimum_tied_pieces_returns_midpoint_of_widest():
    assert build_steps([0, 1, 2, 6], [5, 0, 5], [5, 5, 0, 5]).find_optimum() == (4, 5)


def test_find_optimum_skips_piece_without_interior_float():
    assert build_steps([0, 1, np.nextafter(1, 2), 2], [1, 9, 0], [0, 0, 0, 0]).find_optimum() == (
        0.5,
        1,
    )


def test_compute_envelope_includes_isolated_edge_values():
    _, minima, maxima = build_steps([0, 0.123, 1], [1, 1], [1, 7, 1]).compute_envelope(4)
    assert (minima.tolist(), maxima.tolist()) == ([1, 1, 1, 1], [7, 1, 1, 1])


@given(st.integers(1, 2**53))
def test_precise_logs_match_reference_to_thirty_digits(number):
    high, low = compute_precise_logs(np.array([float(number)]))[0]
    with localcontext(prec=60):
        assert abs(Decimal(high) + Decimal(low) - oracles.compute_log(number)) < Decimal("1e-29")


def test_sum_landscapes_huge_score_preserves_small_differences():
    parts = [
        build_steps([0, 1, 3], [1e15, 0.1], [1e15, 0.1, 0.1]),
        build_steps([0, 2, 3], [0.3, 0.2], [1, 1, 1]),
    ]
    assert sum_landscapes(parts, [1 / 3, 1 / 3]).find_optimum(-1) == (
        2.5,
        pytest.approx(0.1, rel=1e-12),
    )
