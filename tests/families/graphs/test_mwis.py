"""Comparison of the greedy independent set's runs and landscapes with a pure-Python oracle."""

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

from algofit.families.graphs import mwis
from algofit.families.graphs.mwis import GreedyIndependentSet
from algofit.problems.graph import Graph
from algofit.problems.graph.generators import sample_preferential_edges, sample_uniform_edges


@st.composite
def graphs(draw):
    weights = draw(st.lists(amounts, min_size=1, max_size=7))
    vertex = st.integers(0, len(weights) - 1)
    return weights, draw(st.lists(st.tuples(vertex, vertex), max_size=14))


@pytest.mark.parametrize("adaptive", [False, True])
@given(graph=graphs())
def test_independent_set_at_crossings_and_midpoints_matches_oracle(adaptive, graph):
    weights, edges = graph
    family, data = GreedyIndependentSet(adaptive), Graph(range(len(weights)), edges, weights)
    landscape = compute_landscape(family, data)
    degrees = np.diff(data.starts).tolist()
    for rho in oracles.list_probe_points(
        [(w, k + 1) for w, d in zip(weights, degrees, strict=True) for k in range(d + 1)]
    ):
        expected = oracles.solve_greedy_independent_set(weights, edges, adaptive, rho)
        assert landscape(float(rho)) == compute_score(family, data, rho) == expected


def generate_large_cases():
    rng = np.random.default_rng(0)
    for maximum in (1, 6, 30, 10**6):
        for size in (30, 150):
            for edges in (
                sample_uniform_edges(size, 6, rng),
                sample_preferential_edges(size, 2, rng),
            ):
                for adaptive in (False, True):
                    weights = rng.integers(1, maximum + 1, size)
                    yield GreedyIndependentSet(adaptive), Graph(range(size), edges, weights)


@pytest.mark.parametrize(("family", "data"), list(generate_large_cases()))
def test_landscape_of_large_graph_matches_runs(family, data):
    assert_runs_match_landscape(family, data)


@pytest.mark.parametrize(("family", "data"), list(generate_large_cases())[-12:])
def test_sweep_split_into_many_calls_returns_same_landscape(family, data, monkeypatch):
    expected = compute_landscape(family, data)
    monkeypatch.setattr(mwis, "_MAX_VISITS_PER_CALL", 1)
    assert_landscapes_equal(compute_landscape(family, data), expected)
