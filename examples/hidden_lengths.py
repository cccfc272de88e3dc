"""Shortest paths when the lengths are hidden behind noisy features of the roads.

One method keeps a trained executor frozen, and trains a new encoder in front of it from the
routes that drivers took. The other measures lengths, trains the same encoder to predict them,
and runs Dijkstra's algorithm. Each gets the same few towns, and is tested on a larger one.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import algofit
from algofit.learning.execution.attempt import descend
from algofit.learning.execution.losses import route_loss
from algofit.learning.layers import TorchLayers
from algofit.networks.executor import Executor
from algofit.problems.paths import LengthGraph
from algofit.problems.paths.generators import KINDS
from algofit.problems.paths.judging import on_shortest_paths

EFFECTS = np.array([0.6, -0.4, 0.3, 0, 0, 0, 0, 0])  # of each feature on the length's logarithm
NOISE_STD, SAMPLE_SIZES, UPDATE_COUNT = 0.2, (1, 4, 16, 64), 60


class Towns(NamedTuple):
    """A disjoint union of grids, with a source in each and a row of features for each arc."""

    graph: LengthGraph
    features: np.ndarray
    sources: np.ndarray


def generate_towns(count, size, rng):
    """Return `count` towns with `size` vertices each."""
    sources = size * np.arange(count)
    edges = np.concatenate([KINDS["grid"](size, rng) + source for source in sources])
    true_features = rng.normal(size=(len(edges), len(EFFECTS)))
    graph = LengthGraph(range(count * size), edges, np.exp(true_features @ EFFECTS))
    edge_of_arc = LengthGraph(graph.ids, edges, range(len(edges))).lengths.astype(int)
    return Towns(graph, rng.normal(true_features, NOISE_STD)[edge_of_arc], sources)


def run_dijkstra(sample, lengths):
    """Return each vertex's predecessor under `lengths`. A source is its own predecessor."""
    matrix = csr_array((lengths, sample.graph.heads, sample.graph.starts))
    predecessor = dijkstra(matrix, indices=sample.sources, return_predecessors=True, min_only=True)[
        1
    ]
    predecessor[sample.sources] = sample.sources
    return predecessor


def encode_lengths(encoder, sample):
    """Return the positive length that `encoder` predicts for each arc, shape (arcs, 1)."""
    return encoder.linear("road", encoder.array(sample.features), 1).exp()


def solve_by_transfer(executor, sample, city, rng):
    """Train an encoder on the routes in `sample`; return the executor's predecessors in `city`."""
    encoder = TorchLayers({}, rng, torch.float64)
    observed_routes = run_dijkstra(sample, sample.graph.lengths)

    def compute_loss():
        lengths = encode_lengths(encoder, sample)
        final_state = executor.run(sample.graph, lengths, sample.sources)
        return route_loss(executor, sample.graph, lengths, final_state, observed_routes)

    descend(encoder, compute_loss, UPDATE_COUNT, 0.1)  # updates only the encoder's weights
    with torch.no_grad():
        return executor.run(city.graph, encode_lengths(encoder, city), city.sources).predecessor


def solve_by_prediction(sample, city, rng):
    """Train an encoder on the lengths in `sample`; return Dijkstra's predecessors in `city`."""
    encoder = TorchLayers({}, rng, torch.float64)
    measured = encoder.array(sample.graph.lengths[:, None])
    descend(
        encoder,
        lambda: (encode_lengths(encoder, sample) / measured).log().square().mean(),
        UPDATE_COUNT,
        0.1,
    )
    return run_dijkstra(city, encoder.numbers(encode_lengths(encoder, city))[:, 0])


def compare_methods(weights, rng):
    """Return both methods' fractions of correct predecessors, by the number of training towns."""
    executor = Executor(TorchLayers(weights, rng, torch.float64), "bellman-ford")
    city, accuracies = generate_towns(1, 1600, rng), {}
    for count in SAMPLE_SIZES:
        sample = generate_towns(count, 16, rng)
        solutions = (
            solve_by_transfer(executor, sample, city, rng),
            solve_by_prediction(sample, city, rng),
        )
        accuracies[count] = [
            on_shortest_paths(city.graph, 0, solution).mean() for solution in solutions
        ]
    return accuracies


if __name__ == "__main__":
    fit = algofit.learn("executor", algorithm="bellman-ford", max_runs=5000, jobs=1)
    accuracies = compare_methods(fit.algorithm.weights, np.random.default_rng(0))
    print("towns  frozen executor, from routes  Dijkstra, from measured lengths")
    for count, (transferred, predicted) in accuracies.items():
        print(f"{count:5}  {transferred:28.1%}  {predicted:31.1%}")
