"""A regression forest as arrays, which predicts by a weighted mean over training instances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Forest:
    """All trees of a forest, in one set of arrays.

    Attributes
    ----------
    roots, children
        Node references: the index of an inner node, or ``-1 - leaf``. `children` has shape
        (inner nodes, 2).
    features, thresholds
        Each inner node's split. An instance goes to the second child if its feature exceeds the
        threshold, so NaN goes to the first.
    starts, members
        The training instances in a leaf are ``members[starts[leaf]:starts[leaf + 1]]``.
    costs
        The regression targets, with shape (training instances, outputs).
    """

    roots: NDArray[np.int32]
    children: NDArray[np.int32]
    features: NDArray[np.int32]
    thresholds: NDArray[np.float64]
    starts: NDArray[np.int32]
    members: NDArray[np.int32]
    costs: NDArray[np.float32]

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, NDArray[Any]], feature_count: int, output_count: int
    ) -> Forest:
        """Return the forest in `arrays`. Raise ValueError or LookupError if they are invalid."""
        forest = cls(*(arrays[name] for name in cls.__dataclass_fields__))
        inner_count, nodes = len(forest.features), np.append(forest.roots, forest.children)
        descends = (forest.children < 0) | (forest.children > np.arange(inner_count)[:, None])
        indices = nodes, forest.features, forest.starts, forest.members
        if not (
            (forest.children.shape, forest.thresholds.shape) == ((inner_count, 2), (inner_count,))
            and all(array.dtype.kind == "i" for array in indices)
            and forest.roots.ndim == 1
            and len(forest.roots) > 0
            and descends.all()
            and -len(forest.starts) < nodes.min() <= nodes.max() < inner_count
            and np.isin(forest.features, range(feature_count)).all()
            and (np.diff(forest.starts, prepend=-1) > 0).all()
            and forest.starts[-1] == len(forest.members)
            and forest.costs[[forest.members.min(), forest.members.max()]].shape
            == (2, output_count)
        ):
            raise ValueError("the trees are inconsistent")
        return forest

    def predict_costs(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the predicted costs for the feature vectors `rows`, with shape (rows, outputs).

        A prediction is the mean, over the trees, of the mean cost in the row's leaf.
        """
        nodes = np.tile(self.roots, len(rows))
        row_indices, active = np.arange(len(nodes)) // len(self.roots), np.flatnonzero(nodes >= 0)
        while len(active):
            inner = nodes[active]
            is_above = rows[row_indices[active], self.features[inner]] > self.thresholds[inner]
            nodes[active] = self.children[inner, is_above.view(np.int8)]
            active = active[nodes[active] >= 0]
        starts, sizes = self.starts[-1 - nodes], self.starts[-nodes] - self.starts[-1 - nodes]
        positions = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
        neighbours, members = np.unique(self.members[positions], return_inverse=True)
        cells = np.repeat(row_indices, sizes) * len(neighbours) + members
        weights = np.bincount(cells, np.repeat(1 / sizes, sizes), len(rows) * len(neighbours))
        return np.asarray(weights.reshape(len(rows), -1) @ self.costs[neighbours] / len(self.roots))
