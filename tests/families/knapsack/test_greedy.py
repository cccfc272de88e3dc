"""Landscapes and runs of the greedy knapsack against a Python reference implementation."""

import numpy as np
import oracles
import pytest
from greedy_checks import (
    amounts,
    assert_landscapes_equal,
    assert_runs_match_landscape,
    compute_landscape,
    compute_score,
)
from hypothesis import given
from hypothesis import strategies as st

from algofit.families.knapsack import GreedyKnapsack, greedy
from algofit.families.knapsack.instance import Knapsack


@given(st.lists(st.tuples(amounts, amounts), min_size=1, max_size=9), st.floats(0, 1))
def test_knapsack_matches_oracle_at_every_crossing_and_midpoint(items, capacity_fraction):
    values, sizes = zip(*items, strict=True)
    capacity = int(capacity_fraction * sum(sizes))
    family, data = GreedyKnapsack(), Knapsack(values, sizes, capacity)
    landscape = compute_landscape(family, data)
    for rho in oracles.list_probe_points(items):
        expected = oracles.solve_greedy_knapsack(items, capacity, rho)
        assert landscape(float(rho)) == compute_score(family, data, rho) == expected


def generate_large_cases():
    rng = np.random.default_rng(0)
    for maximum in (1, 6, 30, 10**6):
        for size in (30, 150):
            sizes = rng.integers(1, maximum + 1, size)
            for values in (rng.integers(0, maximum + 1, size), sizes, sizes + maximum // 5):
                yield GreedyKnapsack(), Knapsack(values, sizes, sizes.sum() // 3)


@pytest.mark.parametrize(("family", "data"), list(generate_large_cases()))
def test_runs_reproduce_larger_landscapes(family, data):
    assert_runs_match_landscape(family, data)


@pytest.mark.parametrize(("family", "data"), list(generate_large_cases())[-9:])
def test_sweep_in_many_calls_equals_single_call(family, data, monkeypatch):
    expected = compute_landscape(family, data)
    monkeypatch.setattr(greedy, "_MAX_EVENTS_PER_CALL", 1)
    assert_landscapes_equal(compute_landscape(family, data), expected)


def test_decimal_sizes_summing_to_capacity_all_fit():
    assert (
        compute_score(GreedyKnapsack(), Knapsack([0.1, 0.1, 0.1], [0.1, 0.1, 0.1], 0.3), 1) == 0.3
    )


def test_optimum_at_tie_beats_adjacent_pieces():
    # At rho = 1 all tie, and the file's order happens to be the best.
    data = Knapsack([5, 5, 6, 3], [5, 5, 6, 3], 10)
    assert compute_landscape(GreedyKnapsack(), data).find_optimum() == (1.0, 10.0)
