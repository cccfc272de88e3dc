"""Strategies and assertions shared by the tests of the greedy knapsack and independent set."""

import numpy as np
from hypothesis import strategies as st

from algofit.pieces.sweep import sweep_parameter

# Small numbers and powers make many exact ties, some of them at irrational crossings.
amounts = st.sampled_from([0, 1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 27]) | st.integers(0, 1000)


def compute_landscape(family, data):
    return sweep_parameter(family, data, {"rho": 1.0}, family.space["rho"])


def compute_score(family, data, rho):
    outcome = family.run(data, {"rho": float(rho)}, 0, np.inf)
    assert family.problem.check(data, outcome.solution) == outcome.score <= outcome.ceiling + 1e-9
    return outcome.score


def assert_runs_match_landscape(family, data):
    landscape = compute_landscape(family, data)
    edges = landscape.edges
    adjacent_floats = [np.nextafter(edges[1:], 0), np.nextafter(edges[:-1], 3)]
    for rho in np.concatenate([edges, *adjacent_floats, np.linspace(0, 3, 301)]):
        assert family.run(data, {"rho": rho}, 0, np.inf).score == landscape(rho)


def assert_landscapes_equal(actual, expected):
    assert actual.complete
    for field in ("edges", "pieces", "at_edges"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
