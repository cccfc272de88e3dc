import csv
import gc
import itertools
import json
import math
import weakref

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import algofit
from algofit.cli import main
from algofit.families.graphs.rounding import SdpRounding, eigenvalue_bounds, polished, relaxation
from algofit.families.graphs.rounding.draws import ProjectionSample
from algofit.pieces.sweep import sweep_parameter
from algofit.problems.graph import WeightedGraph
from algofit.testing import check_family

GOALS = st.sampled_from(["cut", "agreement", "quadratic"])
VARIANTS = [{}, {"sweeps": 0}, {"rounding": "s-linear"}, {"rounding": "outward"}]


@st.composite
def matrices(draw, max_size=9):
    """Generate symmetric matrices with ties, isolated vertices, and mixed or uniform signs."""
    size, rng = draw(st.integers(1, max_size)), np.random.default_rng(draw(st.integers(0, 10**6)))
    values = draw(st.sampled_from([[0, 1], [-1, 0, 1], [-1, 0], [0, 0, 0.1, -0.3, 700.25]]))
    upper = np.triu(rng.choice(values, (size, size)), 1)
    return upper + upper.T


def build_graph(matrix, goal="cut"):
    return SdpRounding(goal).problem.adopt(matrix, "matrix").data


def enumerate_signs(size):
    return np.array(list(itertools.product([-1, 1], repeat=size)))


def compute_cuts(matrix, signs):
    return (matrix.sum() - np.einsum("...i,ij,...j", signs, matrix, signs)) / 4


def get_signs(outcome, size):
    return np.where(np.isin(np.arange(size), outcome.solution), 1, -1)


def run_rounding(family, graph, seed=0, **values):
    return family.run(graph, family.space.build_configuration(values), seed, math.inf)


@pytest.mark.parametrize(
    ("graph", "value"),
    [
        (nx.cycle_graph(5), (25 + 5 * math.sqrt(5)) / 8),
        (nx.cycle_graph(101), 101 * (1 + math.cos(math.pi / 101)) / 2),
        (nx.complete_graph(41), 41**2 / 4),
        (nx.petersen_graph(), 12.5),
        (nx.grid_2d_graph(6, 7), 71),
    ],
)
@pytest.mark.parametrize("max_cholesky_rows", [10_000, 0])
def test_solve_relaxation_brackets_known_optimum(graph, value, max_cholesky_rows, monkeypatch):
    monkeypatch.setattr(eigenvalue_bounds, "MAX_CHOLESKY_ROWS", max_cholesky_rows)
    solved = relaxation.solve_relaxation(WeightedGraph.from_networkx(graph))
    assert solved.value - 1e-9 <= value <= solved.bound
    assert solved.gap <= 1e-4


def test_solve_relaxation_at_sweep_limit_returns_valid_bound(monkeypatch):
    graph = WeightedGraph.from_networkx(nx.gnm_random_graph(80, 600, seed=0))
    solved = relaxation.solve_relaxation(graph)
    monkeypatch.setattr(
        relaxation, "_DEFAULT_OPTIONS", relaxation._DEFAULT_OPTIONS._replace(sweeps=8)
    )
    monkeypatch.setattr(relaxation, "_MAX_SWEEPS", 8)
    truncated = relaxation.solve_relaxation(graph)
    assert truncated.value < solved.value < solved.bound < truncated.bound <= 600


def test_solve_relaxation_insufficient_rank_increases_rank(monkeypatch):
    monkeypatch.setattr(
        relaxation, "_DEFAULT_OPTIONS", relaxation._DEFAULT_OPTIONS._replace(rank=4)
    )
    solved = relaxation.solve_relaxation(
        WeightedGraph.from_networkx(nx.gnm_random_graph(300, 3000, seed=0))
    )
    assert solved.vectors.shape[1] > 4
    assert solved.gap <= 1e-4


@pytest.mark.parametrize(
    "verify", [eigenvalue_bounds.verify_by_cholesky, eigenvalue_bounds.verify_by_chebyshev]
)
@pytest.mark.parametrize(
    ("min_eigenvalue", "expected"), [(0.0, True), (-7e-4, True), (-1.001e-3, False)]
)
def test_verify_eigenvalue_bound_detects_single_eigenvalue_below_margin(
    verify, min_eigenvalue, expected
):
    rng = np.random.default_rng(0)
    eigenvalues = np.concatenate([[min_eigenvalue], np.zeros(100), rng.uniform(0, 2, 399)])
    arguments = () if verify is eigenvalue_bounds.verify_by_cholesky else (rng,)
    assert verify(scipy.sparse.diags_array(eigenvalues).tocsr(), 1e-3, *arguments) == expected


@given(matrices(), GOALS, st.sampled_from(VARIANTS), st.integers(0, 99))
def test_run_returns_valid_bound_and_utility_in_unit_interval(matrix, goal, options, seed):
    family, graph = SdpRounding(goal, **options), build_graph(matrix, goal)
    cuts = compute_cuts(matrix, enumerate_signs(len(matrix)))
    positive = matrix[matrix > 0].sum() / 2
    values = {"cut": cuts, "agreement": positive - cuts, "quadratic": matrix.sum() - 4 * cuts}[goal]
    outcome = run_rounding(family, graph, seed, shape="ramp", inverse_s=0.5, gamma=1.5, s=1.0)
    answer = outcome.answer
    assert answer.objective == family.problem.check(graph, outcome.solution) <= answer.bound
    assert values.max() <= answer.bound + 1e-9
    assert answer.verdict == "unknown" or answer.objective == pytest.approx(values.max())
    assert -1e-12 <= (family.metric.compute_utility(outcome, math.inf) or 0) <= 1
    assert outcome.ceiling is not None or goal == "quadratic" or family.rounding == "s-linear"


@given(matrices(), st.floats(0, 20))
def test_s_linear_score_equals_expected_cut(matrix, inverse_s):
    graph, signs = build_graph(matrix), enumerate_signs(len(matrix))
    biases = np.clip(ProjectionSample.from_graph(graph, 0).projections * inverse_s, -1, 1)
    expected = ((1 + signs * biases) / 2).prod(axis=1) @ compute_cuts(matrix, signs)
    outcome = run_rounding(
        SdpRounding(rounding="s-linear"), graph, shape="ramp", inverse_s=inverse_s
    )
    assert outcome.score == pytest.approx(expected, abs=1e-9)


def test_s_linear_mean_sampled_cut_matches_score():
    family, graph = SdpRounding(rounding="s-linear"), WeightedGraph.from_networkx(nx.wheel_graph(9))
    outcomes = [
        run_rounding(family, graph, seed, shape="ramp", inverse_s=1.0) for seed in range(2000)
    ]
    assert abs(np.mean([o.answer.objective - o.score for o in outcomes])) < 0.15


@given(matrices(), st.floats(0, math.pi / 2))
def test_outward_rotation_score_matches_definition(matrix, gamma):
    graph = build_graph(matrix)
    sample = ProjectionSample.from_graph(graph, 3)
    mixed = sample.projections * math.cos(gamma) + sample.rng.normal(size=len(matrix)) * math.sin(
        gamma
    )
    outcome = run_rounding(SdpRounding(rounding="outward"), graph, 3, gamma=gamma)
    assert outcome.score == pytest.approx(max(compute_cuts(matrix, np.sign(mixed)), 0), abs=1e-9)


@given(st.integers(0, 10**6), st.floats(0.01, 3))
def test_derandomised_signs_match_conditional_expectations(seed, s):
    matrix = np.triu(np.random.default_rng(seed).normal(size=(12, 12)), 1)
    matrix += matrix.T
    sample = ProjectionSample.from_graph(build_graph(matrix), 0)
    biases = np.clip(sample.projections / s, -1, 1)
    expected = compute_cuts(matrix, biases)
    for vertex in np.argsort(-np.abs(sample.projections)):
        if abs(biases[vertex]) < 1:
            biases[vertex] = -np.sign(matrix[vertex] @ biases)
    signs, _ = polished._compute_derandomised_signs(
        sample.graph.adjacency, polished._FixingOrder.from_sample(sample), s
    )
    assert signs.tolist() == biases.tolist()
    assert compute_cuts(matrix, signs) >= expected - 1e-9


@given(matrices(20))
def test_default_rounding_equals_hyperplane_cut_or_improves_it_by_local_search(matrix):
    graph, size = build_graph(matrix), len(matrix)
    hyperplane = compute_cuts(matrix, np.sign(ProjectionSample.from_graph(graph, 0).projections))
    annealed, climbed, linear, outward = (run_rounding(SdpRounding(**o), graph) for o in VARIANTS)
    assert linear.score == pytest.approx(hyperplane, abs=1e-9)
    assert annealed.score >= climbed.score >= outward.score == max(linear.score, 0)
    for outcome in (annealed, climbed):
        flipped = get_signs(outcome, size) * (1 - 2 * np.eye(size))
        assert not outcome.score or compute_cuts(matrix, flipped).max() <= outcome.score + 1e-9


@settings(max_examples=100)
@given(matrices(16), GOALS, st.sampled_from(VARIANTS))
def test_landscape_at_breakpoints_and_midpoints_matches_runs(matrix, goal, options):
    family, graph = SdpRounding(goal, **options), build_graph(matrix, goal)
    configuration = family.space.build_configuration({"shape": "ramp"})
    parameter = family.space.free[-1]
    landscape = sweep_parameter(family, graph, configuration, parameter)
    left, right = landscape.edges[:-1], landscape.edges[1:]
    adjacent = np.nextafter(left, right), np.nextafter(right, left)
    points = np.concatenate([landscape.edges, (left + right) / 2, *adjacent])
    scores = [
        run_rounding(family, graph, **configuration | {parameter.name: p}).score for p in points
    ]
    tolerance = 1e-11 * np.abs(matrix).sum() if family.rounding == "s-linear" else 0
    assert landscape(points) == pytest.approx(scores, rel=0, abs=tolerance)


def test_sweep_split_into_many_calls_returns_same_landscape(monkeypatch):
    family = SdpRounding(sweeps=0)
    graph = WeightedGraph.from_networkx(nx.gnm_random_graph(200, 800, seed=0))
    expected = sweep_parameter(family, graph, {}, family.space["s"])
    monkeypatch.setattr(polished, "_MAX_VISITS_PER_CALL", 0)
    assert not family.landscape(graph, {}, "s", 0.0, 3.0).complete
    actual = sweep_parameter(family, graph, {}, family.space["s"])
    assert actual.edges.tolist() == expected.edges.tolist()
    assert actual.at_edges.tolist() == expected.at_edges.tolist()


@pytest.mark.parametrize("options", VARIANTS)
def test_each_rounding_passes_check_family(options):
    check_family(SdpRounding(**options), [nx.gnm_random_graph(40, 150, seed=0)], settings=3)


def test_relaxation_is_solved_once_and_freed_with_graph(monkeypatch):
    solved, solve = [], relaxation.solve_relaxation

    def record_and_solve(graph):
        solved.append(graph.digest)
        return solve(graph)

    monkeypatch.setattr(relaxation, "solve_relaxation", record_and_solve)
    graphs = [nx.gnm_random_graph(20, 60, seed=seed) for seed in range(12)]
    assert algofit.tune("sdp-rounding", graphs, rounding="s-linear", jobs=2).search.exact
    assert len(solved) == len(set(solved)) == 12

    graph = WeightedGraph.from_networkx(graphs[0])
    vectors = weakref.ref(relaxation.get_relaxation(graph).vectors)
    del graph
    gc.collect()
    assert vectors() is None


def test_tune_bipartite_graphs_reports_zero_s():
    graphs = [nx.grid_2d_graph(3, size) for size in range(2, 12)]  # a hyperplane cuts every edge
    fit = algofit.tune("sdp-rounding", graphs, rounding="s-linear", jobs=1)
    assert fit.search.best == {"shape": "step"}
    assert any("chose s = 0" in note for note in fit.notes)


def test_tune_spin_glasses_without_annealing_selects_positive_s(tmp_path):
    generator, rng = SdpRounding().problem.generators["spin-glass"], np.random.default_rng(0)
    for number in range(600):
        (tmp_path / f"{number}.txt").write_text(generator.write(400, rng))
    fit = algofit.tune("sdp-rounding", tmp_path, sweeps=0, jobs=1)
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    assert fit.parameters["s"] > 0


def test_run_command_prints_vertex_ids_and_bound(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("a,b,2\nb,c,2\nc,a,1\nc,d,0.5\n")
    assert main(["run", "sdp-rounding", str(tmp_path / "a.csv"), "--json"]) == 0
    line = json.loads(capsys.readouterr().out)
    assert (line["solution"], line["score"], line["bound"]) == (["a", "c"], 4.5, 4.5)
    assert main(["run", "sdp-rounding", str(tmp_path), "--solutions", str(tmp_path / "out")]) == 0
    assert "optimal, objective 4.5, bound 4.5" in capsys.readouterr().out
    assert (tmp_path / "out/a.cut").read_text() == "a\nc\n"


def test_run_matrix_or_list_returns_one_outcome_per_matrix():
    matrix = np.array([[2, -1], [-1, 0.5]])
    for source, count in (matrix, 1), (scipy.sparse.csr_array(matrix), 1), ([matrix] * 3, 3):
        outcomes = algofit.run("sdp-rounding", source, goal="quadratic")
        assert [outcome.score for outcome in outcomes.values()] == [4.5] * count


@pytest.mark.parametrize(
    "options",
    [{"goal": "x"}, {"rounding": "x"}, {"sweeps": -1}, {"sweeps": 5, "rounding": "outward"}],
)
def test_invalid_option_raises(options):
    with pytest.raises(algofit.InputError, match=f"`{next(iter(options))}"):
        SdpRounding(**options)


def test_run_public_instances_approaches_and_bounds_best_known_cut(data):
    with (data / "maxcut/best_known.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["n"]) <= 2000]
    for row in rows:
        (outcome,) = algofit.run("sdp-rounding", data / "maxcut" / row["file"]).values()
        best = float(row["best_known"])
        assert outcome.score <= best <= outcome.answer.bound
        assert outcome.score >= 0.985 * best or row["weights"] != "1"
