import gzip
import math

import networkx as nx
import numpy as np
import pytest

from algofit.core.errors import InputError
from algofit.problems.graph import Graph, WeightedGraph
from algofit.problems.mip import ProgramProblem
from algofit.selection.features import GROUPS, compute_features, detect_instance_kind

PROGRAM = """maximize
 obj: 3 a + 2 b + 0.5 y
subject to
 cover: a + b >= 1
 pack: a + b + c <= 1
 sack: 10 a + 100 c <= 100
 link: y - n = 0
bounds
 0 <= n <= 5
binary
 a b c
general
 n
end
"""
FORMULA = "c a remark\np cnf 4  3 \n 1 -2 0\n1 2\n3 0\nc another\n-1 0\n"


def compute_all_features(data):
    kind = detect_instance_kind(data)
    return {
        n: v for _, group in compute_features(kind, data, GROUPS[kind]) for n, v in group.items()
    }


def write_file(directory, name, text):
    path = directory / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return path


def assert_features_equal(actual, **expected):
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_mip_features_match_hand_computed_values(tmp_path):
    path = write_file(tmp_path, "a.lp.gz", PROGRAM)
    actual = compute_all_features(path)
    assert_features_equal(
        actual, variables=5, constraints=4, nonzeros=9, density=9 / 20, binary_share=0.6
    )
    assert_features_equal(actual, integer_share=0.2, unbounded_share=0.2, equation_share=0.25)
    assert_features_equal(actual, covering_share=0.25, packing_share=0.25, knapsack_share=0.25)
    assert_features_equal(
        actual, variable_bound_share=0.25, variable_degree_max=3, constraint_degree_mean=2.25
    )
    assert_features_equal(
        actual, cost_min=-3, log_coefficient_max=2, side_mean=25.5, whole_cost_share=2 / 3
    )
    assert compute_all_features(ProgramProblem().read(path)[0].data) == actual


@pytest.mark.parametrize("text", [FORMULA, FORMULA + "%\n0\n\n", FORMULA.removesuffix(" 0\n")])
def test_cnf_features_match_hand_computed_values(tmp_path, text):
    actual = compute_all_features(write_file(tmp_path, "a.cnf.gz", text))
    assert_features_equal(
        actual, variables=3, clauses=3, literals=6, unit_share=1 / 3, clause_length_max=3
    )
    assert_features_equal(actual, horn_share=2 / 3, pure_share=1 / 3, positive_share=2 / 3)
    assert_features_equal(
        actual, variable_bias_mean=4 / 9, clause_bias_mean=2 / 3, unsatisfied_at_start=1 / 3
    )


@pytest.mark.parametrize(("density", "error"), [(0.02, 1e-9), (0.1, 1e-9), (0.5, 0.03)])
def test_graph_features_agree_with_networkx(density, error):
    graph = nx.gnp_random_graph(80, density, seed=1)
    actual = compute_all_features(graph)
    largest = graph.subgraph(max(nx.connected_components(graph), key=len))
    assert_features_equal(
        actual,
        edges=graph.number_of_edges(),
        density=nx.density(graph),
        assortativity=nx.degree_assortativity_coefficient(graph),
        components=nx.number_connected_components(graph),
        largest_component_share=len(largest) / 80,
    )
    assert actual["transitivity"] == pytest.approx(nx.transitivity(graph), rel=error)
    triangles = sum(nx.triangles(graph).values()) / 3
    assert actual["triangles_per_vertex"] == pytest.approx(triangles / 80, rel=error)
    assert nx.radius(largest) <= actual["distance_max"] <= nx.diameter(largest)


def test_graph_features_equal_across_input_types(tmp_path):
    graph = nx.lollipop_graph(4, 3)
    lines = "".join(f"e {u + 1} {v + 1}\n" for u, v in graph.edges)
    file = write_file(tmp_path, "a.dimacs", "p edge 7 9\n" + lines)
    for form in (file, Graph.from_networkx(graph), WeightedGraph.from_networkx(graph)):
        np.testing.assert_equal(compute_all_features(form), compute_all_features(graph))


def test_compute_features_empty_instance_returns_all_names(tmp_path):
    pairs = [
        (nx.Graph(), nx.path_graph(3)),
        (nx.empty_graph(2), nx.path_graph(3)),
        (write_file(tmp_path, "a.cnf", "p cnf 0 0\n"), write_file(tmp_path, "b.cnf", FORMULA)),
        (write_file(tmp_path, "a.lp", "min\n x\nst\nend\n"), write_file(tmp_path, "b.lp", PROGRAM)),
    ]
    for empty, nonempty in pairs:
        assert list(compute_all_features(empty)) == list(compute_all_features(nonempty))
        assert not any(map(math.isinf, compute_all_features(empty).values()))


def test_detect_instance_kind_uses_suffix_and_dimacs_header(tmp_path):
    assert detect_instance_kind(write_file(tmp_path, "a.dimacs", FORMULA)) == "cnf"
    assert detect_instance_kind(str(write_file(tmp_path, "a.CNF", FORMULA))) == "cnf"
    assert detect_instance_kind(write_file(tmp_path, "a.txt", "1 2\n")) is None
    assert [detect_instance_kind(data) for data in ("no.cnf", "x" * 9999, 3, [1])] == [None] * 4


def test_compute_features_yields_requested_groups_lazily_in_order(tmp_path):
    path = write_file(tmp_path, "a.cnf", "")
    steps = compute_features("cnf", path, ["probing", "size"])
    path.write_text(FORMULA)
    assert [group for group, _ in steps] == ["size", "probing"]
    with pytest.raises(InputError, match="unknown feature group 'lp'"):
        compute_features("cnf", path, ["lp"])


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("a.cnf", "1 2 0\n", "no line 'p cnf"),
        ("a.cnf", "p cnf 2 2\n1 2 0\n", "truncated"),
        ("a.cnf", "p cnf 2 1\n1 3 0\n", "declares 2 variables"),
        ("a.cnf", "p cnf 2 1\n1 2.5 0\n", "not an integer"),
        ("a.mps", "nonsense\nENDATA\n", "cannot read it"),
        ("a.col", "p edge 2 1\ne 1 3\n", "line 2"),
    ],
)
def test_compute_features_invalid_file_error_names_file(tmp_path, name, text, expected_message):
    with pytest.raises(InputError, match=f"{name}.*{expected_message}"):
        compute_all_features(write_file(tmp_path, name, text))
