"""The neural executor and its predecessor checks, compared with NetworkX."""

import json
import math
import re
import runpy
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import algofit
from algofit.cli import main
from algofit.families.executor import NeuralExecutor
from algofit.families.executor.teachers import BUILT_IN, resolve_algorithm
from algofit.problems.paths import LengthGraph
from algofit.problems.paths.generators import KINDS, generate_graph
from algofit.testing import check_family

ROOT = Path(__file__).parents[3]

LENGTHS = {
    "real": lambda rng: rng.random(),
    "tied or zero": lambda rng: int(rng.integers(3)),
    "tiny": lambda rng: rng.random() * 1e-30,
    "wide range": lambda rng: 10 ** rng.uniform(0, 9),
}

WIDEST_PATH_SOURCE = re.search(
    r"```python\n(.*?)```", (ROOT / "docs/executor.md").read_text(), re.DOTALL
)[1]


def assign_weights(graph, length=LENGTHS["real"], seed=0):
    rng = np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {edge: length(rng) for edge in graph.edges}, "weight")
    return graph


def generate_sparse_graphs(count, size=40):
    return [
        assign_weights(nx.gnm_random_graph(size, 2 * size, seed), seed=seed)
        for seed in range(count)
    ]


def learn_executor(algorithm, instances=None, **arguments):
    arguments = {"test": generate_sparse_graphs(11)[6:], "max_runs": 20_000, "jobs": 1} | arguments
    return algofit.learn(
        "executor", instances or generate_sparse_graphs(6), algorithm=algorithm, **arguments
    )


def run_on_graph(fit, graph, **options):
    (outcome,) = algofit.run(fit, [graph], jobs=1, **options).values()
    return outcome


def is_correct(algorithm, graph, source, predecessor):
    """Return whether, according to NetworkX, `predecessor` is a valid result of `algorithm`."""
    arcs = [(u, v) for v, u in predecessor.items() if u is not None and v != source]
    tree, reached = nx.Graph(graph.edge_subgraph(arcs)), nx.node_connected_component(graph, source)
    tree.add_node(source)
    tree_parents = {child: parent for parent, child in nx.bfs_edges(tree, source)}
    parents = dict.fromkeys(graph) | tree_parents | {source: source}
    if parents != predecessor or set(tree) != reached:
        return False
    if algorithm == "prim":
        minimum_tree = nx.minimum_spanning_tree(graph.subgraph(reached))
        return math.isclose(tree.size("weight"), minimum_tree.size("weight"), rel_tol=1e-12)
    weight = (lambda *_: 1) if algorithm == "bfs" else "weight"
    actual, expected = (
        nx.single_source_dijkstra(g, source, weight=weight)[0] for g in (tree, graph)
    )
    return actual == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return learn_executor(list(BUILT_IN), out=tmp_path_factory.mktemp("executor"))


@pytest.mark.parametrize(("algorithm", "lengths"), list(product(BUILT_IN, LENGTHS)))
def test_network_is_correct_on_larger_graphs_with_any_lengths(fit, algorithm, lengths):
    parts = nx.ladder_graph(200), nx.gnm_random_graph(300, 700, 0), nx.empty_graph(2)
    graph = assign_weights(nx.disjoint_union_all(parts), LENGTHS[lengths])
    for source in (0, 403, 701):
        outcome = run_on_graph(fit, graph, algorithm=algorithm, source=source)
        assert is_correct(algorithm, graph, source, outcome.solution["predecessor"])
        assert outcome.score == 1


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_network_is_correct_on_real_graphs(fit, algorithm, data):
    files = [data / "graphs" / name for name in ("mtx", "metis/netscience.graph")]
    edge_lists = (data / "graphs" / "edgelist").iterdir()
    files += [path for path in edge_lists if path.name != "maayan-faa.edges"]  # it is directed
    outcomes = algofit.run(fit, files, algorithm=algorithm, jobs=1)
    assert {outcome.score for outcome in outcomes.values()} == {1}


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_checker_and_steps_agree_with_networkx(algorithm):
    rng, reference, verdicts = np.random.default_rng(0), BUILT_IN[algorithm], set()
    for seed in range(60):
        graph = assign_weights(nx.gnm_random_graph(6, 7, seed), LENGTHS["tied or zero"], seed)
        data = LengthGraph.from_networkx(graph)
        predecessor = reference.trace(data, 0).predecessor[-1]
        for changes in range(3):
            predecessors_by_vertex = {
                v: None if u < 0 else u for v, u in enumerate(predecessor.tolist())
            }
            expected = is_correct(algorithm, graph, 0, predecessors_by_vertex)
            assert reference.check_predecessors(data, 0, predecessor).all() == expected
            assert expected or changes
            verdicts.add((bool(changes), expected))
            vertex = int(rng.integers(6))
            predecessor[vertex] = rng.choice([*graph[vertex], -1])
    assert len(verdicts) == 3


def test_run_corrupted_weights_gives_incorrect_predecessors(fit):
    family, graph = fit.algorithm, LengthGraph.from_networkx(generate_sparse_graphs(1)[0])
    biases = {"send.bias": -1e3, "accept.bias": -1e3, "stop.bias": 1e3}
    for name, corrupt_value in (biases | {"decoder.matrix": 0, "key.matrix": 1}).items():
        weight = family.weights[key := f"bellman-ford.{name}"]
        broken = family.with_arrays({**family.weights, key: np.zeros_like(weight) + corrupt_value})
        assert broken.run(graph, fit.parameters, 0, math.inf).score < 1


def test_fit_reports_exact_graph_count_and_example_run(fit):
    assert (fit.parameters, fit.test.fitted) == ({"policy": "learned"}, 1)
    assert fit.test.baseline < 0.6
    assert "As bellman-ford, every predecessor was correct on 5 of the 5 held-out" in fit.notes[0]
    assert "it is exact" in fit.lesson.training
    assert "The network at work" in (fit.folder / "report.html").read_text()
    check_family(fit.algorithm, generate_sparse_graphs(2), settings=4)


def test_run_uses_vertex_ids_from_file(fit, tmp_path, capsys):
    (tmp_path / "roads.txt").write_text("10 30 5\n10 20 1\n20 30 1\n10 30 9\n70 80 1\n")

    def run_command(*flags):
        assert not main(["run", str(fit.folder), str(tmp_path / "roads.txt"), "--json", *flags])
        return json.loads(capsys.readouterr().out)["solution"]["predecessor"]

    assert run_command() == {"10": 10, "20": 10, "30": 20, "70": None, "80": None}
    assert run_command("--source", "30")["10"] == 20
    assert run_command("--source", "30", "--algorithm", "bfs")["10"] == 30
    with pytest.raises(algofit.InputError, match=r"roads\.txt: has no vertex 1; give `source"):
        algofit.run(fit, tmp_path / "roads.txt", source=1)


def test_run_negative_lengths_rejected_only_by_shortest_path_algorithms(fit):
    graph = assign_weights(nx.gnm_random_graph(100, 300, 0), lambda rng: rng.normal())
    for algorithm in ("prim", "bfs"):
        solution = run_on_graph(fit, graph, algorithm=algorithm).solution
        assert is_correct(algorithm, graph, 0, solution["predecessor"])
    for algorithm in ("bellman-ford", "dijkstra"):
        with pytest.raises(algofit.InputError, match=f"{algorithm} cannot take the length -"):
            run_on_graph(fit, graph, algorithm=algorithm)


def test_learn_without_instances_trains_on_small_graphs_until_exact():
    train, held_out = (
        {len(i.data.ids) for i in instances} for instances in NeuralExecutor().own_instances(0)
    )
    assert (max(train), min(held_out)) == (20, 200)
    fit = algofit.learn("executor", max_runs=10**9, jobs=1)
    assert (fit.test.fitted, fit.certificate.verdict) == (1, "better")
    with pytest.raises(algofit.InputError, match="not learned prim; give `algorithm` bellman"):
        run_on_graph(fit, generate_sparse_graphs(1)[0], algorithm="prim")


def test_learn_single_large_tree_is_exact_and_reproducible():
    tree = nx.random_labeled_tree(500, seed=0)
    first, second = (learn_executor("dijkstra", [tree]) for _ in range(2))
    assert first.test.fitted == 1
    np.testing.assert_equal(first.algorithm.weights, second.algorithm.weights)


def test_user_algorithm_is_learned_and_runs_only_with_code_argument(tmp_path):
    file, marker_path = tmp_path / "own.py", tmp_path / "ran"
    file.write_text(f"open({str(marker_path)!r}, 'w').close()\n{WIDEST_PATH_SOURCE}")
    learn_executor(f"{file}:widest", out=tmp_path / "fit")
    marker_path.unlink()
    graph = assign_weights(nx.grid_2d_graph(12, 12))
    with pytest.raises(algofit.InputError, match=f"--code {file}:widest"):
        run_on_graph(tmp_path / "fit", graph, source=(3, 3))
    assert not marker_path.exists()

    def compute_widths(graph):
        tree = nx.maximum_spanning_tree(graph)
        paths = nx.single_source_shortest_path(tree, (3, 3)).items()
        lengths = {v: [tree.edges[e]["weight"] for e in nx.utils.pairwise(p)] for v, p in paths}
        return {v: min(path_lengths, default=0) for v, path_lengths in lengths.items()}

    for code in (f"{file}:widest", runpy.run_path(file)["widest"]):
        outcome = run_on_graph(tmp_path / "fit", graph, code=code, source=(3, 3))
        subgraph = graph.edge_subgraph(outcome.solution["predecessor"].items())
        assert (outcome.score, compute_widths(subgraph)) == (1, compute_widths(graph))


def test_user_algorithm_check_accepts_tied_predecessors():
    def copied(graph, source):
        return BUILT_IN["dijkstra"].steps(graph, source)

    reference = NeuralExecutor(copied).reference_algorithms[0]
    square = LengthGraph(range(4), [(0, 1), (0, 2), (1, 3), (2, 3)])
    for predecessor, expected in (([0, 0, 0, 1], 4), ([0, 0, 0, 2], 4), ([0, 3, 0, 2], 3)):
        assert reference.check_predecessors(square, 0, np.array(predecessor)).sum() == expected
    with pytest.raises(algofit.InputError, match="only when you name it"):
        resolve_algorithm("own.py:copied")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda graph: [], r"fails \(TypeError"),
        (lambda graph, source: [{source: 0}], "must yield the senders"),
        (lambda graph, source: iter(lambda: ([], {}, {}), None), "does not stop"),
        (lambda graph, source: [([], {1: math.inf, 2: math.inf}, {1: 0, 2: 0})], "not finite"),
        (lambda graph, source: [], "yields no steps"),
        ("astar", "unknown algorithm 'astar'"),
        ("absent.py:steps", "no such file"),
    ],
)
def test_learn_invalid_algorithm_reports_cause(steps, expected):
    with pytest.raises(algofit.InputError, match=expected):
        learn_executor(steps)


@pytest.mark.parametrize("kind", KINDS)
def test_generated_files_read_back_as_their_graphs(kind, tmp_path):
    problem = NeuralExecutor().problem
    for size in (6, 61):
        text = problem.generators[f"{kind}-paths"].write(size, np.random.default_rng(0))
        (tmp_path / "graph.dimacs").write_text(text)
        graph = generate_graph(kind, size, np.random.default_rng(0))
        assert problem.read(tmp_path / "graph.dimacs")[0].digest == graph.digest
    networkx_graph = nx.Graph(zip(graph.tails.tolist(), graph.heads.tolist(), strict=True))
    assert nx.is_tree(networkx_graph) == (kind == "tree")
    assert len(networkx_graph) == 61


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (nx.DiGraph([(0, 1)]), "is directed"),
        (nx.Graph([(0, 1, {"weight": math.nan})]), "must be finite"),
        (nx.Graph(), "no vertices"),
        (nx.empty_graph(100_001), "at most 100,000 vertices"),
    ],
)
def test_run_unsupported_graph_is_rejected(graph, expected):
    with pytest.raises(algofit.InputError, match=expected):
        run_on_graph("executor", graph)


def test_run_format_1_fit_is_exact():
    graph, stored = generate_sparse_graphs(1, 200)[0], ROOT / "tests/api/format-1/executor"
    for algorithm in ("bellman-ford", "prim"):
        solution = run_on_graph(stored, graph, algorithm=algorithm).solution
        assert is_correct(algorithm, graph, 0, solution["predecessor"])


def test_frozen_executor_learns_hidden_lengths_from_routes():
    accuracies = runpy.run_path(ROOT / "examples/hidden_lengths.py", run_name="__main__")[
        "accuracies"
    ]
    assert min(accuracies[64]) > 0.8
    assert accuracies[64][0] > accuracies[1][0]


def test_learn_start_with_other_algorithms_is_rejected_before_job(fit, tmp_path):
    def other(graph, source):
        return BUILT_IN["prim"].steps(graph, source)

    with pytest.raises(algofit.InputError, match="`start`: this fit has not learned other"):
        learn_executor(other, start=fit, out=tmp_path / "fit")
    assert not (tmp_path / "fit").exists()
