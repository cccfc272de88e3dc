import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.certificate.uniform import count_vectors
from algofit.pieces.landscape import Landscape


def test_uniform_bounds_match_reference_values():
    assert algofit.pseudo_dimension(4950, 1, 1) == 24
    assert algofit.pseudo_dimension(4950) == 17
    assert algofit.structural_gap(24, 1000) == pytest.approx(0.519, abs=5e-4)
    assert algofit.counted_gap(20_000, 1000) == pytest.approx(0.281, abs=5e-4)


@given(st.integers(1, 200), st.floats(0.01, 1))
def test_instances_needed_is_minimal(dimension, gap):
    count = algofit.instances_needed(dimension, gap)
    assert algofit.structural_gap(dimension, count) <= gap
    assert algofit.structural_gap(dimension, count - 1) > gap


@given(st.lists(st.lists(st.integers(0, 4), min_size=5, max_size=5), min_size=1, max_size=5))
def test_count_vectors_matches_brute_force(rows):
    landscapes = [
        Landscape(
            np.array([0, 1 + k % 3, 4.0]), np.array(row[:2])[:, None] / 4, np.array(row[2:]) / 4
        )
        for k, row in enumerate(rows)
    ]
    vectors = np.array([landscape(np.arange(9) / 2) for landscape in landscapes]).T
    centre = (vectors.min(axis=0) + vectors.max(axis=0)) / 2
    count, radius = count_vectors(landscapes)
    assert len(np.unique(vectors, axis=0)) <= count <= 9
    assert radius == pytest.approx(np.linalg.norm(vectors - centre, axis=1).max())


def test_exact_fit_has_both_bounds_and_evaluate_keeps_them(tmp_path):
    algofit.generate("knapsack", tmp_path / "a", count=100, size=100)
    fit = algofit.tune("knapsack", tmp_path / "a")
    bounds = fit.certificate.uniform
    assert (bounds.groups, bounds.pseudo_dimension) == (70, 17)
    assert 3 * math.sqrt(math.log(80) / 140) < bounds.counted < bounds.structural
    assert "vacuous" in str(fit)
    later = algofit.generate("knapsack", tmp_path / "b", count=6, seed=1)
    assert algofit.evaluate(fit, later).certificate.uniform == bounds


def test_invalid_gap_raises_error_naming_argument():
    with pytest.raises(algofit.InputError, match="gap=0 is not allowed"):
        algofit.instances_needed(10, 0)
