"""Forward passes and trainers, compared with PyTorch, reference loops and planted experts."""

from itertools import count
from operator import methodcaller

import numpy as np
import pytest
import torch

from algofit.families.mip.branching import gcnn_trainer as bipartite
from algofit.families.mip.branching import mlp as dense
from algofit.families.mip.branching.gcnn import BipartiteGraph, compute_gcnn_scores
from algofit.families.mip.branching.mlp import CandidateTable
from algofit.learning.layers import Adam, TorchLayers
from algofit.networks.layers import Layers
from algofit.networks.samples import Sample, compute_accuracy


def create_table_samples(rng, sample_count):
    """Return samples whose expert score is nonlinear in the features."""
    matrices = [rng.normal(size=(rng.integers(2, 9), 4)) for _ in range(sample_count)]
    return [
        Sample(CandidateTable(np.arange(len(x)), x), np.exp(np.abs(x[:, 1]) - x[:, 2]))
        for x in matrices
    ]


def create_graph_sample(rng):
    """Return a sample whose expert score sums a feature over the neighbouring rows."""
    matrix = rng.random((6, 9)) < 0.4
    ends = np.array(matrix.nonzero())
    rows = rng.normal(size=(6, 2))
    columns = rng.permutation(9)[:5]
    edges = rng.normal(size=(ends.shape[1], 1))
    graph = BipartiteGraph(np.arange(5), columns, rng.normal(size=(9, 3)), rows, ends, edges)
    return Sample(graph, np.exp(rows[:, 0] @ matrix)[columns])


def test_mlp_loss_and_gradient_match_pytorch():
    rng = np.random.default_rng(0)
    samples = create_table_samples(rng, 7)
    shapes = {"hidden": (4, 3), "bias": 3, "output": 3, "direct": 4}
    weights = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    expected = sum(
        torch.nn.functional.cross_entropy(
            CandidateTable(None, torch.tensor(s.observation.features)).scores(tensors),
            torch.tensor(s.expert**4 / (s.expert**4).sum()),
        )
        for s in samples
    )
    expected.backward()
    value, gradient = dense.CrossEntropyLoss(samples)(weights)
    assert value == pytest.approx(expected.item())
    for name, tensor in tensors.items():
        assert gradient[name] == pytest.approx(tensor.grad.numpy())


def test_mlp_train_learns_planted_expert():
    rng = np.random.default_rng(0)
    weights = dense.train_mlp(create_table_samples(rng, 600), [], None, rng, lambda: True)
    assert compute_accuracy(methodcaller("scores", weights), create_table_samples(rng, 200)) > 0.85


@pytest.fixture(scope="module")
def graph_weights():
    rng, steps = np.random.default_rng(0), count()
    samples = [create_graph_sample(rng) for _ in range(330)]
    return bipartite.train_gcnn(samples[30:], samples[:30], None, rng, lambda: next(steps) < 900)


def test_gcnn_train_learns_planted_expert(graph_weights):
    rng = np.random.default_rng(1)
    unseen = [create_graph_sample(rng) for _ in range(100)]
    assert compute_accuracy(methodcaller("scores", graph_weights), unseen) > 0.7


@pytest.mark.parametrize("seed", range(5))
def test_gcnn_numpy_and_pytorch_scores_match_reference(graph_weights, seed):
    rng, net = np.random.default_rng(seed), Layers(graph_weights)
    graph = create_graph_sample(rng).observation

    def relu(x):
        return np.maximum(x, 0)

    def embed(name, x):
        return relu(
            net.linear(f"{name}.2", relu(net.linear(f"{name}.1", net.normalize_columns(name, x))))
        )

    def convolve(name, senders, receivers, ends):
        total = np.zeros_like(receivers)
        for (i, j), edge in zip(ends.T, net.normalize_columns("edge", graph.edges), strict=True):
            parts = {"receiver": receivers[i], "sender": senders[j], "edge": edge}
            total[i] += relu(sum(net.linear(f"{name}.{part}", x) for part, x in parts.items()))
        aggregated = net.normalize_columns(f"{name}.sum", net.linear(f"{name}.message", total))
        joint = net.linear(f"{name}.heard", aggregated) + net.linear(f"{name}.own", receivers)
        return net.linear(f"{name}.update", relu(joint))

    variables = embed("variable", graph.variables)
    rows = convolve("out", variables, embed("row", graph.rows), graph.ends)
    variables = convolve("back", rows, variables, graph.ends[::-1])
    expected = net.linear("score.2", relu(net.linear("score.1", variables)))[graph.columns, 0]
    assert graph.scores(graph_weights) == pytest.approx(expected, abs=1e-4)
    in_torch = compute_gcnn_scores(TorchLayers(graph_weights, rng), graph).detach().cpu().numpy()
    assert in_torch == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("fused", [None, True])
def test_adam_matches_pytorch_optimizer(fused):
    actual, expected = ([torch.ones(3, requires_grad=True) for _ in range(2)] for _ in range(2))
    adam = Adam(actual, 0.1, beta2=0.99, fused=fused)
    reference = torch.optim.Adam(expected, 0.1, betas=(0.9, 0.99), fused=fused)
    optimizers = [
        (adam.clear_gradients, adam.update_parameters, actual),
        (reference.zero_grad, reference.step, expected),
    ]
    for clear_gradients, update_parameters, parameters in optimizers:
        for step in range(5):
            clear_gradients()
            # The second parameter has a gradient only in odd steps.
            sum((p - torch.arange(3)).square().sum() for p in parameters[: 1 + step % 2]).backward()
            update_parameters()
    assert all(map(torch.equal, actual, expected, strict=True))
