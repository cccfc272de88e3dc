"""The graph convolutional network (GCNN) of Gasse et al. (2019), which scores candidates.

Messages pass from variables to rows and back. Two deviations from the paper leave the computed
function unchanged: a message's last linear layer is applied after the sum, and only the
candidates receive the second round of messages.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Weights
from algofit.networks.layers import Layers


class BipartiteGraph(NamedTuple):
    """A linear program as a bipartite graph of variables and rows.

    Attributes
    ----------
    candidates
        The indices of the branching candidates.
    columns
        The variable index of each candidate.
    variables, rows
        The node features, with one row for each node.
    ends
        Shape (2, edges): the row index and the variable index of each edge.
    edges
        Shape (edges, 1): the normalized coefficient of each edge.
    """

    candidates: NDArray[np.int64]
    columns: NDArray[np.int64]
    variables: NDArray[np.float32]
    rows: NDArray[np.float32]
    ends: NDArray[np.int32]
    edges: NDArray[np.float32]

    def scores(self, weights: Weights) -> Any:
        return compute_gcnn_scores(Layers(weights), self)


def compute_gcnn_scores(layers: Layers, graph: BipartiteGraph) -> Any:
    """Return the score of each candidate in `graph`, under the weights in `layers`."""
    candidate_index = np.full(len(graph.variables), -1)
    candidate_index[graph.columns] = np.arange(len(graph.columns))
    row, column = graph.ends
    candidate_edges = np.flatnonzero(candidate_index[column] >= 0)

    variables = _embed_features(layers, "variable", layers.array(graph.variables))
    rows = _embed_features(layers, "row", layers.array(graph.rows))
    edges = layers.normalize_columns("edge", layers.array(graph.edges))
    rows = _apply_convolution(
        layers, "out", variables, layers.array(column), edges, rows, layers.array(row)
    )
    candidates = _apply_convolution(
        layers,
        "back",
        rows,
        layers.array(row[candidate_edges]),
        layers.take_rows(edges, layers.array(candidate_edges)),
        layers.take_rows(variables, layers.array(graph.columns)),
        layers.array(candidate_index[column[candidate_edges]]),
    )
    return layers.linear("score.2", layers.linear("score.1", candidates).clip(min=0), width=1)[:, 0]


def _embed_features(layers: Layers, name: str, features: Any) -> Any:
    hidden = layers.linear(f"{name}.1", layers.normalize_columns(name, features)).clip(min=0)
    return layers.linear(f"{name}.2", hidden).clip(min=0)


def _apply_convolution(
    layers: Layers, name: str, senders: Any, source: Any, edges: Any, receivers: Any, target: Any
) -> Any:
    """Return the embeddings of `receivers` after one round of messages from `senders`.

    Edge ``e`` has the features ``edges[e]``, and leads from ``source[e]`` to ``target[e]``.
    """
    messages = layers.take_rows(layers.linear(f"{name}.sender", senders), source)
    messages += layers.take_rows(layers.linear(f"{name}.receiver", receivers), target)
    messages += layers.linear(f"{name}.edge", edges)
    summed = layers.sum_segments(messages.clip(min=0), target, len(receivers))
    aggregated = layers.normalize_columns(f"{name}.sum", layers.linear(f"{name}.message", summed))
    hidden = layers.linear(f"{name}.heard", aggregated) + layers.linear(f"{name}.own", receivers)
    return layers.linear(f"{name}.update", hidden.clip(min=0))
