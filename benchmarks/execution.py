"""The generalization of `learn executor` to larger graphs, and an ablation of its components.

Every network trains on the graphs that `learn executor` generates for the seeds 0, 1 and 2, which
have at most 20 vertices. The first table gives it 5 minutes on one core, and tests it on 20 unseen
graphs of each of the seven kinds (seed 100). In the second, each variant of Bellman-Ford gets one
training run with the same number of updates, and 3 graphs of each kind and size (seed 101). The
third is `examples/hidden_lengths.py`, over the seeds 0 to 9.
"""

import runpy
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import create_output_directory, create_parser, measure_cached, print_row

import algofit
from algofit.families.executor import NeuralExecutor
from algofit.families.executor.teachers import BUILT_IN
from algofit.learning.execution.attempt import VALUE_UPDATES, TrainingRun, descend
from algofit.learning.execution.losses import compute_predecessor_loss, route_loss
from algofit.learning.layers import TorchLayers
from algofit.networks.executor import BETTER, CHANGED, FLAG_STATE_COUNT, REACHED, SOURCE, Executor
from algofit.networks.layers import Layers
from algofit.problems.paths import NO_PREDECESSOR, LengthGraph
from algofit.problems.paths.generators import KINDS, generate_graph

TARGETS = {("bellman-ford", "bfs"): 1600, ("dijkstra",): 400, ("prim",): 400}
BELLMAN_FORD, ORIGIN = BUILT_IN["bellman-ford"], np.array([0])

Solver = Callable[[LengthGraph], np.ndarray]


def generate_test_graphs(size: int, count: int, seed: int) -> Iterator[LengthGraph]:
    """Yield `count` graphs of each kind, with `size` vertices."""
    rng = np.random.default_rng([seed, size])
    return (generate_graph(kind, size, rng) for kind in KINDS for _ in range(count))


def measure_generalization(algorithms: tuple[str, ...], size: int, count: int, seed: int) -> dict:
    """Return the training time, and each algorithm's score and seconds on each test graph."""
    start_s = time.monotonic()
    fit = algofit.learn("executor", algorithm=algorithms, budget="5m", jobs=1, seed=seed)
    measured: dict[str, Any] = {"seconds": time.monotonic() - start_s}
    for name in algorithms:
        runs = (
            algofit.run(fit, [g], algorithm=name, jobs=1)
            for g in generate_test_graphs(size, count, 100)
        )
        measured[name] = [
            (outcome.score, outcome.seconds) for run in runs for outcome in run.values()
        ]
    return measured


class SumExecutor(Executor):
    """Aggregates messages by their sum. The predecessor is still the best message's sender."""

    aggregate = "sum_segments"

    def aggregate_messages(self, messages: Any, heads: np.ndarray, count: int, sense: int) -> tuple:
        best, _ = super().aggregate_messages(messages, heads, count, sense)
        pooled = getattr(self.layers, self.aggregate)(messages, self.layers.array(heads), count)
        return best, pooled[heads[best]]


class MeanExecutor(SumExecutor):
    """Aggregates messages by their mean."""

    aggregate = "average_segments"


class FixedControlExecutor(Executor):
    """Uses Bellman-Ford's decisions, which cannot be learned without step supervision."""

    sense = -1

    def compute_logits(self, decision: str) -> Any:
        flags = np.arange(FLAG_STATE_COUNT)
        accepts = (flags & REACHED == 0) | (flags & (BETTER | SOURCE) == BETTER)
        decisions = {"send": flags & CHANGED > 0, "accept": accepts, "stop": flags & CHANGED == 0}
        return self.layers.array(decisions[decision] - 0.5)


def make_solver(kind: type[Executor], layers: TorchLayers) -> Solver:
    """Return the solver that runs a trained network."""
    network = kind(Layers(layers.copy_weights()), BELLMAN_FORD.name)
    return lambda graph: network.run(graph, graph.lengths[:, None], ORIGIN).predecessor


def make_step_trainer(
    kind: type[Executor], is_refined: bool, *algorithms: str
) -> Callable[..., Solver]:
    """Return a function that trains an executor of class `kind` on the steps of `algorithms`."""

    def train(graphs: list[LengthGraph], rng: np.random.Generator) -> Solver:
        training_run = TrainingRun([BUILT_IN[name] for name in algorithms], graphs, {}, rng, kind)
        training_run.fit_values()
        if is_refined:
            training_run.refine_values()
        training_run.fit_decisions()
        return make_solver(kind, training_run.layers)

    return train


def iterate_solved_batches(graphs: list[LengthGraph], rng: np.random.Generator) -> Iterator[tuple]:
    """Cycle over disjoint unions of ten `graphs`, with their sources and final predecessors."""
    batches = []
    for chosen in np.array_split(rng.permutation(len(graphs)), len(graphs) // 10):
        parts = [graphs[index] for index in chosen]
        *sources, count = np.cumsum([0, *(len(part.ids) for part in parts)])
        edges, lengths, targets = [], [], []
        for part, source in zip(parts, sources, strict=True):
            edges.append(np.column_stack([part.tails, part.heads]) + source)
            lengths.append(part.lengths)
            final = BELLMAN_FORD.trace(part, 0).predecessor[-1]
            targets.append(np.where(final == NO_PREDECESSOR, NO_PREDECESSOR, final + source))
        union = LengthGraph(range(count), np.concatenate(edges), np.concatenate(lengths))
        batches.append((union, np.array(sources), np.concatenate(targets)))
    return cycle(batches)


def train_on_results(graphs: list[LengthGraph], rng: np.random.Generator) -> Solver:
    """Train the executor on the final predecessors only, unrolled for up to 20 steps."""
    layers, batches = TorchLayers({}, rng, torch.float64), iterate_solved_batches(graphs, rng)
    network = FixedControlExecutor(layers, BELLMAN_FORD.name)

    def compute_loss() -> torch.Tensor:
        graph, sources, targets = next(batches)
        lengths = layers.array(graph.lengths[:, None])
        *_, end = islice(network.iterate_steps(graph, lengths, sources), 20)
        return route_loss(network, graph, lengths, end, targets)

    descend(layers, compute_loss, VALUE_UPDATES, 0.02)
    return make_solver(FixedControlExecutor, layers)


def train_perceptron(graphs: list[LengthGraph], rng: np.random.Generator) -> Solver:
    """Train a score of each arc, from its length, its degrees and whether it leaves a source."""
    layers, batches = TorchLayers({}, rng), iterate_solved_batches(graphs, rng)

    def score_arcs(graph: LengthGraph, sources: np.ndarray) -> torch.Tensor:
        degrees = np.log1p(np.diff(graph.starts))
        columns = [degrees[graph.tails], degrees[graph.heads], np.isin(graph.tails, sources)]
        hidden = layers.linear("hidden", layers.array(np.column_stack([graph.lengths, *columns])))
        return layers.linear("score", hidden.clip(min=0), 1)

    def compute_loss() -> torch.Tensor:
        graph, sources, targets = next(batches)
        return compute_predecessor_loss(
            layers, score_arcs(graph, sources), graph.tails, graph.heads, targets
        )

    def solve(graph: LengthGraph) -> np.ndarray:
        order = np.argsort(layers.numbers(score_arcs(graph, ORIGIN))[:, 0])
        predecessor = np.full(len(graph.ids), NO_PREDECESSOR)
        predecessor[graph.heads[order]], predecessor[0] = graph.tails[order], 0
        return predecessor

    descend(layers, compute_loss, VALUE_UPDATES, 0.02)
    return solve


DEFAULT_ALGORITHMS = ("bellman-ford", "bfs")
VARIANTS = {
    "as shipped": make_step_trainer(Executor, True, *DEFAULT_ALGORITHMS),
    "without the reachability task": make_step_trainer(Executor, True, "bellman-ford"),
    "max, unpolished": make_step_trainer(Executor, False, *DEFAULT_ALGORITHMS),
    "mean, unpolished": make_step_trainer(MeanExecutor, False, *DEFAULT_ALGORITHMS),
    "sum, unpolished": make_step_trainer(SumExecutor, False, *DEFAULT_ALGORITHMS),
    "without step supervision": train_on_results,
    "plain perceptron": train_perceptron,
}


def measure_variant(name: str, sizes: list[int], count: int, seed: int) -> list[list[float]]:
    """Return the score of the variant `name` on each test graph of each of `sizes`."""
    graphs = [instance.data for instance in NeuralExecutor().own_instances(seed)[0]]
    solve = VARIANTS[name](graphs, np.random.default_rng(seed))
    return [
        [
            BELLMAN_FORD.check_predecessors(graph, 0, solve(graph)).mean()
            for graph in generate_test_graphs(size, count, 101)
        ]
        for size in sizes
    ]


def measure_transfer(seed_count: int) -> list[dict]:
    """Return the accuracies of ``examples/hidden_lengths.py`` for each of `seed_count` seeds."""
    compare = runpy.run_path(str(Path(__file__).parents[1] / "examples/hidden_lengths.py"))[
        "compare_methods"
    ]
    weights = algofit.learn("executor", algorithm="bellman-ford", jobs=1).algorithm.weights
    return [compare(weights, np.random.default_rng(seed)) for seed in range(seed_count)]


def main() -> None:
    """Print the tables."""
    arguments = create_parser(__doc__).parse_args()
    directory, quick = create_output_directory(arguments, "execution"), arguments.quick
    seeds, sizes = ([0], [20, 50]) if quick else ([0, 1, 2], [20, 100, 400])
    torch.set_num_threads(1)

    columns = ["training", "predecessors right", "graphs wholly right", "median run", "longest"]
    print_row(["algorithm", "vertices", "seed", *columns], heading=True)
    for algorithms, size in TARGETS.items():
        for seed in seeds:
            path = directory / f"{algorithms[0]}-{seed}.json"
            result = measure_cached(
                path, measure_generalization, algorithms, size, 1 if quick else 20, seed
            )
            for name in algorithms:
                scores, seconds = np.array(result[name]).T
                accuracy_cells = [f"{scores.mean():.3%}", f"{(scores == 1).sum()} of {len(scores)}"]
                times = [f"{np.median(seconds):.3f} s", f"{seconds.max():.2f} s"]
                print_row([name, size, seed, f"{result['seconds']:.1f} s", *accuracy_cells, *times])

    print()
    headings = (f"{size} vertices" for size in sizes)
    print_row(["variant", *headings, f"wholly right at {sizes[-1]}"], heading=True)
    for name in VARIANTS:
        paths = {seed: directory / f"{name.replace(' ', '-')}-{seed}.json" for seed in seeds}
        scores = np.array(
            [
                measure_cached(path, measure_variant, name, sizes, 1 if quick else 3, s)
                for s, path in paths.items()
            ]
        )
        accuracies = (f"{accuracy:.2%}" for accuracy in scores.mean(axis=(0, 2)))
        print_row([name, *accuracies, f"{(scores[:, -1] == 1).mean():.0%}"])

    print()
    repeats = measure_cached(directory / "transfer.json", measure_transfer, 1 if quick else 10)
    print_row(["towns", "frozen executor, from routes", "Dijkstra, from lengths"], heading=True)
    for count in repeats[0]:
        print_row(
            [count, *(f"{s:.1%}" for s in np.mean([result[count] for result in repeats], axis=0))]
        )


if __name__ == "__main__":
    main()
