import itertools
import math
import re
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import algofit
from algofit.families.graphs.cover import VertexCover
from algofit.families.graphs.cut import MaxCut
from algofit.families.tsp import insertion
from algofit.families.tsp.heuristic import TravellingSalesman
from algofit.families.tsp.instance import Cities
from algofit.learning.explanation import fit_linear_score
from algofit.problems.graph import Graph, WeightedGraph
from algofit.problems.graph.sampling import find_induced_edges, sample_vertices

LEARNED = {"policy": "learned"}
seeds = st.integers(0, 10**6)


def play_random_episode(episode, rng, at_once=1):
    total = 0.0
    while view := episode.view():
        assert np.isfinite(view.features).all()
        total += episode.move(rng.permutation(len(view.features))[:at_once])
    return total


@settings(max_examples=25)
@given(seeds, st.integers(1, 4))
def test_cover_episode_features_match_residual_graph(seed, at_once):
    rng, full_graph = np.random.default_rng(seed), nx.gnp_random_graph(14, 0.4, seed)
    episode = VertexCover().begin(Graph.from_networkx(full_graph), rng)
    while view := episode.view():
        residual = full_graph.subgraph(set(full_graph) - set(episode.solution()))
        active_vertices = sorted(v for v in residual if residual.degree[v])
        for v, row in zip(active_vertices, view.features, strict=True):
            features = dict(zip(VertexCover.features, row, strict=True))
            missing_count = min(len(set(residual[u]) - set(residual[v]) - {v}) for u in residual[v])
            triangles = 2 * nx.triangles(residual, v) / residual.degree[v]
            assert features["thinness"] == pytest.approx(1 / residual.degree[v])
            assert features["dominance"] == pytest.approx(1 / (1 + missing_count))
            assert features["triangles"] == pytest.approx(math.log1p(triangles), abs=1e-6)
        episode.move(rng.permutation(len(active_vertices))[:at_once])
    assert not full_graph.subgraph(set(full_graph) - set(episode.solution())).edges


@settings(max_examples=25)
@given(seeds, st.integers(1, 4))
def test_cut_episode_rewards_sum_to_best_cut_improvement(seed, at_once):
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(15, 0.5, seed)
    nx.set_edge_attributes(graph, {e: rng.integers(1, 9) - 1.5 for e in graph.edges}, "weight")
    episode = MaxCut().begin(WeightedGraph.from_networkx(graph), rng)
    first, total = episode.solution(), play_random_episode(episode, rng, at_once)
    cuts = [nx.cut_size(graph, side, weight="weight") for side in (first, episode.solution())]
    reward_scale = math.sqrt(2 * sum(w * w for *_, w in graph.edges(data="weight")) / 15)
    assert total * reward_scale == pytest.approx(cuts[1] - cuts[0], abs=1e-6)


def test_cut_episode_negative_weights_skips_isolated_vertices_and_returns_empty_cut():
    rng, edges = np.random.default_rng(0), [(k, k + 1) for k in range(9)]
    episode = MaxCut().begin(WeightedGraph(range(100), edges, [-1] * 9), rng)
    assert len(episode.view().features) == 10
    assert len(episode.solution()) == 100


def test_max_cut_baseline_returns_local_optimum():
    graph = nx.gnp_random_graph(40, 0.3, 0)
    side = set(MaxCut().simple(WeightedGraph.from_networkx(graph)))
    assert all(nx.cut_size(graph, side ^ {v}) <= nx.cut_size(graph, side) for v in graph)


def compute_farthest_insertion_length(points):
    matrix = np.linalg.norm(points[:, None] - points, axis=2)
    tour = [matrix[0].argmax()]
    gaps = matrix[tour[0]]
    for _ in points[1:]:
        city, heads = gaps.argmax(), np.roll(tour, -1)
        tour.insert(
            1 + (matrix[city, tour] + matrix[city, heads] - matrix[tour, heads]).argmin(), city
        )
        gaps = np.minimum(gaps, matrix[city])
    return matrix[tour, np.roll(tour, -1)].sum()


@pytest.mark.parametrize("count", [1, 2, 3, 60, 1500])
def test_farthest_insertion_any_size_matches_reference(count):
    points = np.random.default_rng(count).normal(size=(count, 2)) ** 3
    cities = Cities.from_coordinates(points)
    order, *_ = insertion.initialize_tour(cities)  # the first city determines the start
    outcome = TravellingSalesman().run(cities, {"policy": "farthest"}, 0, math.inf)
    assert outcome.score == pytest.approx(compute_farthest_insertion_length(points[order]))


@settings(max_examples=25)
@given(seeds, st.integers(1, 4), st.integers(1, 30))
def test_tour_episode_duplicate_cities_rewards_sum_to_negative_length(seed, at_once, count):
    rng, family = np.random.default_rng(seed), TravellingSalesman()
    cities = Cities.from_coordinates(rng.integers(0, 4, (count, 2)))
    episode = family.begin(cities, rng)
    total = play_random_episode(episode, rng, at_once)
    assert -total == pytest.approx(family.problem.check(cities, episode.solution()))


def test_sample_vertices_returns_connected_induced_subgraph():
    full_graph = nx.random_regular_graph(3, 500, 0)
    graph = Graph(range(500), list(full_graph.edges))
    vertices = sample_vertices(graph.starts, graph.neighbours, 40, np.random.default_rng(0))
    edges, _ = find_induced_edges(graph.starts, graph.neighbours, vertices)
    piece = full_graph.subgraph(vertices.tolist())
    assert (len(piece), nx.is_connected(piece)) == (40, True)
    assert sorted(vertices[edges].tolist()) == sorted(map(sorted, piece.edges))


def test_fit_linear_score_recovers_planted_coefficients():
    features = list(np.random.default_rng(0).normal(size=(300, 8, 6)))
    planted = np.array([0, 2.0, 0, -1.0, 0, 0.5])
    factors, agreement = fit_linear_score(features, [rows @ planted for rows in features])
    assert factors == pytest.approx(planted, abs=0.02)
    assert agreement > 0.97


@pytest.fixture(scope="module")
def tsp_fit(tmp_path_factory):
    rng = np.random.default_rng(0)
    instances = [rng.random((30, 2)) for _ in range(200)]
    out = tmp_path_factory.mktemp("fit")
    return algofit.learn("tsp", instances, max_runs=2500, jobs=1, out=out)


def test_learn_tsp_beats_farthest_insertion_on_larger_instances(tsp_fit):
    assert (tsp_fit.certificate.verdict, tsp_fit.parameters) == ("better", LEARNED)
    assert 0 < tsp_fit.certificate.relative[0] < tsp_fit.certificate.gain / tsp_fit.test.baseline
    points = np.random.default_rng(1).random((1200, 2))
    (baseline,) = algofit.run("tsp", [points]).values()
    outcome = algofit.load(tsp_fit.folder).run(points)
    assert sorted(outcome.solution) == list(range(1200))
    assert outcome.score < baseline.score


def test_run_tsp_several_tries_finds_optimal_small_tour(tsp_fit):
    cities = Cities.from_coordinates(np.random.default_rng(2).random((8, 2)))
    min_length = min(
        cities.compute_tour_length([0, *rest]) for rest in itertools.permutations(range(1, 8))
    )
    (outcome,) = algofit.run(tsp_fit.folder, [cities], tries=30).values()
    assert outcome.score == pytest.approx(min_length)


def test_learn_tsp_report_has_example_run_and_scored_formula(tsp_fit):
    page, explanation = (tsp_fit.folder / "report.html").read_text(), tsp_fit.lesson
    sizes = [len(frame.vertices) for frame in explanation.story.frames]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == len(explanation.story.points)
    assert all(term.name in page for term in explanation.formula.terms)
    assert tsp_fit.train.fitted < explanation.formula.score < 1.05 * tsp_fit.train.baseline
    assert not (tsp_fit.folder / "checkpoint.npz").exists()


def test_learn_cover_single_graph_same_seed_returns_same_weights():
    graph = nx.barabasi_albert_graph(900, 3, 0)
    fit, repeated = (algofit.learn("vertex-cover", [graph], max_runs=65, jobs=1) for _ in range(2))
    assert fit.certificate is None
    assert fit.keeps_baseline == (fit.train.fitted > fit.train.baseline)
    for name, array in fit.algorithm.weights.items():
        assert np.array_equal(array, repeated.algorithm.weights[name])
    (outcome,) = algofit.run(fit, [graph], set=LEARNED).values()
    assert not graph.subgraph(set(graph) - set(outcome.solution)).edges


def test_learn_max_cut_beats_greedy_baseline():
    graphs = [nx.gnp_random_graph(30, 0.3, seed) for seed in range(20)]
    fit = algofit.learn("max-cut", graphs, max_runs=250, jobs=1)
    assert fit.test.fitted > fit.test.baseline
    outcome = fit.run(graphs[0])
    assert outcome.score == nx.cut_size(graphs[0], outcome.solution)


def test_learn_interrupted_resumes_from_checkpoint(tmp_path):
    class InterruptingProgress(algofit.Progress):
        def stage(self, text):
            if text.startswith("Explaining"):
                raise KeyboardInterrupt

    instances = list(np.random.default_rng(0).random((12, 10, 2)))
    job = {"max_runs": 200, "jobs": 1, "out": tmp_path}
    with pytest.raises(algofit.Interrupted):
        algofit.learn("tsp", instances, progress=InterruptingProgress(), **job)
    stopped = algofit.load(tmp_path)
    assert len(stopped.run(instances[0]).solution) == 10
    assert algofit.learn("tsp", instances, **job).search.history[1][1] == stopped.train.fitted


def test_learn_instances_without_moves_raises_input_error():
    with pytest.raises(algofit.InputError, match="no move to choose"):
        algofit.learn("vertex-cover", [nx.empty_graph(5)], max_runs=10)


def test_load_wrong_weight_shape_raises_input_error(tsp_fit, tmp_path):
    tsp_fit.model_copy().save(tmp_path)
    weights = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **weights | {"input.matrix": np.zeros((2, 2))})
    with pytest.raises(algofit.InputError, match="damaged"):
        algofit.load(tmp_path)


def test_learn_documented_custom_heuristic_matches_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs/heuristics.md").read_text()
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], defined := {"__name__": __name__})
    assert defined["fit"].test.fitted > 0.995 * defined["fit"].test.baseline


@pytest.mark.parametrize("name", ["vertex-cover", "max-cut", "tsp"])
def test_load_format_1_network_beats_baseline(name, tmp_path):
    fit = algofit.load(Path(__file__).parents[1] / "api" / "format-1" / name)
    paths = algofit.generate(fit.algorithm.demo.kind, tmp_path, count=10, size=50, seed=1)
    learned, baseline = (
        sum(outcome.score for outcome in algofit.run(algorithm, paths).values())
        for algorithm in (fit, name)
    )
    assert fit.metric.sign * (learned - baseline) > 0


def test_replace_keeps_weights():
    weights = {"input.bias": np.ones(2)}
    assert replace(VertexCover(weights=weights), tries=2).weights is weights
