"""Training the graph network with PyTorch, on a GPU if there is one."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from algofit.core.family import Weights
from algofit.families.mip.branching.gcnn import BipartiteGraph, compute_gcnn_scores
from algofit.learning.layers import Adam, TorchLayers
from algofit.networks.samples import Sample

_LEARNING_RATE, _DECAY_FACTOR = 1e-3, 0.2
_BATCH_SIZE = 4
_MAX_EPOCHS = 100
_MAX_STALLED_EPOCHS = 2  # epochs without improvement before the learning rate decays
_MAX_DECAYS = 2
_CALIBRATION_EDGES = 10**6  # edges in the batch that initializes the normalization layers


def train_gcnn(
    samples: Sequence[Sample],
    validation_samples: Sequence[Sample],
    initial_weights: Weights | None,
    rng: np.random.Generator,
    should_continue: Callable[[], bool],
) -> Weights:
    """Train on `samples` with Adam, and return the weights of lowest loss on `validation_samples`.

    Training starts from `initial_weights`, if given, and stops once `should_continue` is false.
    """
    layers = TorchLayers(initial_weights or {}, rng)
    shuffled = [samples[k].observation for k in rng.permutation(len(samples))]
    cumulative_edges = np.cumsum([len(graph.edges) for graph in shuffled])
    with torch.no_grad():
        compute_gcnn_scores(
            layers,
            _merge_graphs(shuffled[: 1 + np.searchsorted(cumulative_edges, _CALIBRATION_EDGES)]),
        )
    optimizer = Adam(layers.list_trainable_tensors(), _LEARNING_RATE)

    best_weights, best_loss, stalled_epochs, decay_count = layers.copy_weights(), math.inf, 0, 0
    for _ in range(_MAX_EPOCHS):
        for sample_count, k in enumerate(
            takewhile(lambda _: should_continue(), rng.permutation(len(samples))), 1
        ):
            _compute_loss(layers, samples[k]).backward()
            if sample_count % _BATCH_SIZE == 0 or sample_count == len(samples):
                optimizer.update_parameters()
                optimizer.clear_gradients()
        with torch.no_grad():
            loss = sum(float(_compute_loss(layers, sample)) for sample in validation_samples)
        stalled_epochs += 1
        if loss < best_loss:
            best_weights, best_loss, stalled_epochs = layers.copy_weights(), loss, 0
        if stalled_epochs == _MAX_STALLED_EPOCHS:
            stalled_epochs, decay_count = 0, decay_count + 1
            optimizer.learning_rate *= _DECAY_FACTOR
        if decay_count > _MAX_DECAYS or not should_continue():
            break
    return best_weights


def _compute_loss(layers: TorchLayers, sample: Sample) -> Any:
    """Return the negative log-probability of choosing one of the expert's best candidates."""
    scores = compute_gcnn_scores(layers, sample.observation)
    return scores.logsumexp(0) - scores[layers.array(np.flatnonzero(sample.best))].logsumexp(0)


def _merge_graphs(graphs: Sequence[BipartiteGraph]) -> BipartiteGraph:
    """Return the disjoint union of `graphs`."""
    sizes = np.array([(len(graph.rows), len(graph.variables)) for graph in graphs])
    graph_offsets = list(zip(graphs, np.cumsum(sizes, axis=0) - sizes, strict=True))
    columns = np.concatenate([graph.columns + offset[1] for graph, offset in graph_offsets])
    return BipartiteGraph(
        np.arange(len(columns)),
        columns,
        np.concatenate([graph.variables for graph in graphs]),
        np.concatenate([graph.rows for graph in graphs]),
        np.hstack([graph.ends + offset[:, None] for graph, offset in graph_offsets]),
        np.concatenate([graph.edges for graph in graphs]),
    )
