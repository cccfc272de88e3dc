"""The graph embedding that scores moves, after structure2vec (Dai et al. 2017).

Deviations from the paper: each round has a separate residual layer, neighbours are aggregated by
both a mean and a saturating sum, and Q is split into a state value and an advantage.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.family import Weights
from algofit.networks.layers import Layers, Links

_SUM_SATURATION = 4.0  # bounds the sum, so that degrees unseen in training stay in range


class View(NamedTuple):
    """An episode's observation: the available moves, as the vertices of a graph.

    Attributes
    ----------
    features
        Shape (moves, features). The values should be of order 1, whatever the instance size.
    links
        The weighted adjacency matrix of the moves, along which messages pass.
    unit
        The typical magnitude of a reward in this state.
    at_once
        The number of top-scoring moves to apply before the next view, to save forward passes.
    """

    features: NDArray[np.float32]
    links: Links
    unit: float = 1.0
    at_once: int = 1

    @classmethod
    def of(cls, features: ArrayLike, edges: ArrayLike = (), unit: float = 1.0) -> View:
        """Return the view of `features`, one row per move, and undirected `edges` between rows."""
        rows, pairs = np.array(features, np.float32, ndmin=2), np.array(edges, int).reshape(-1, 2)
        if not ((pairs >= 0) & (pairs < len(rows))).all():
            raise ValueError(f"an edge is not between two of the {len(rows)} moves")
        tails, heads = np.concatenate([pairs, pairs[:, ::-1]]).T
        starts = np.append(0, np.bincount(tails, minlength=len(rows)).cumsum())
        columns = heads[tails.argsort()].astype(np.uint32)
        return cls(rows, Links(starts, columns, np.ones(len(columns), np.float32)), unit)


class Shape(NamedTuple):
    """The size of a network: its embedding width and its number of message-passing rounds."""

    width: int
    rounds: int

    @classmethod
    def from_weights(cls, weights: Weights) -> Shape:
        """Return the shape of the network that has `weights`."""
        return cls(len(weights["input.bias"]), sum(name.startswith("sum.") for name in weights))


def concatenate_views(views: Sequence[View]) -> View:
    """Return the disjoint union of `views`, for one batched forward pass."""
    starts, columns, values = zip(*(view.links for view in views), strict=True)
    sizes, entries = np.array([(len(s) - 1, s[-1]) for s in starts]).T
    ends = np.concatenate([offsets[1:] for offsets in starts]) + (
        entries.cumsum() - entries
    ).repeat(sizes)
    shifts = np.repeat((sizes.cumsum() - sizes).astype(np.uint32), entries)
    links = Links(np.append(0, ends), np.concatenate(columns) + shifts, np.concatenate(values))
    return View(np.concatenate([view.features for view in views]), links)


def embed_moves(net: Layers, view: View, shape: Shape) -> Any:
    """Return the embedding of each move in `view`, with shape (moves, ``shape.width``)."""
    starts, width = view.links.starts, shape.width
    mean_weights = net.array(1 / (starts[1:, None] - starts[:-1, None] + 1).astype(np.float32))
    rows = net.linear("input", net.array(view.features), width).clip(min=0)
    for k in range(shape.rounds):
        aggregated = net.sum_neighbours(rows, view.links)
        change = net.linear(f"own.{k}", rows, width)
        change += net.apply_matrix(f"mean.{k}", aggregated * mean_weights, width)
        change += net.apply_matrix(
            f"sum.{k}", aggregated / (abs(aggregated) + _SUM_SATURATION), width
        )
        rows = rows + change.clip(min=0)
    return rows


def compute_advantages(net: Layers, rows: Any, pooled: Any, shape: Shape) -> Any:
    """Return each move's advantage divided by the temperature, which is the policy's logit.

    `rows` has the move embeddings, and `pooled` the mean embedding of each move's view.
    """
    hidden = net.linear("move", rows, shape.width) + net.apply_matrix("graph", pooled, shape.width)
    return net.apply_matrix("advantage", hidden.clip(min=0), 1)[:, 0]
