"""The layers of all graph networks, in NumPy. ``TorchLayers`` overrides them for training."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Weights

WIDTH = 64


class Links(NamedTuple):
    """A square matrix in CSR format: row v has the entries ``starts[v]:starts[v + 1]``."""

    starts: NDArray[np.int64]
    columns: NDArray[np.uint32]
    values: NDArray[np.float32]


def list_outgoing_arcs(starts: NDArray[np.int64], vertices: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the indices of the arcs that leave `vertices`, given the CSR offsets `starts`."""
    ends = starts[vertices + 1]
    degrees = ends - starts[vertices]
    return np.asarray(np.arange(degrees.sum()) + np.repeat(ends - degrees.cumsum(), degrees))


class Layers:
    """Affine maps, and the sum, mean and maximum aggregation of messages.

    A forward pass that uses only these methods, arithmetic, slicing and ``clip`` also runs in
    PyTorch. A `name` argument is the prefix of a layer's keys in `weights`.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def array(self, values: NDArray[Any]) -> Any:
        """Convert the NumPy array `values` to the backend's array type."""
        return values

    def numbers(self, x: Any) -> NDArray[Any]:
        """Convert the backend array `x` to NumPy, detached from any gradient."""
        return np.asarray(x)

    def concatenate_columns(self, parts: Sequence[Any]) -> Any:
        """Return the matrices `parts`, concatenated horizontally."""
        return np.concatenate(parts, axis=1)

    def apply_matrix(self, name: str, x: Any, width: int) -> Any:
        """Return `x` times the weight matrix of layer `name`, which has `width` columns."""
        return x @ self.weights[f"{name}.matrix"]

    def linear(self, name: str, x: Any, width: int = WIDTH) -> Any:
        """Return `x` times the weight matrix of layer `name`, plus its bias."""
        return self.apply_matrix(name, x, width) + self.weights[f"{name}.bias"]

    def normalize_columns(self, name: str, x: Any) -> Any:
        """Return `x` with each column standardized by constants that are fixed before training."""
        return (x - self.weights[f"{name}.shift"]) * self.weights[f"{name}.scale"]

    def take_rows(self, x: Any, index: Any) -> Any:
        """Return the rows of `x` at `index`."""
        return x.take(index, axis=0)

    def sum_segments(self, x: Any, index: Any, count: int) -> Any:
        """Return `count` rows, of which row k is the sum of ``x[index == k]``."""
        from algofit.networks import messages

        return messages.sum_segments(
            np.ascontiguousarray(x), index.astype(np.int64, copy=False), count
        )

    def average_segments(self, x: Any, index: Any, count: int) -> Any:
        """Return `count` rows, of which row k is the mean of ``x[index == k]``, or 0 if empty."""
        ones = x[:, :1] * 0 + 1
        return self.sum_segments(x, index, count) / self.sum_segments(ones, index, count).clip(
            min=1
        )

    def compute_segment_max(self, x: Any, index: Any, count: int) -> Any:
        """Return `count` rows, of which row k is the maximum of ``x[index == k]``, or else 0."""
        from algofit.networks import messages

        return messages.compute_segment_max(
            np.ascontiguousarray(x), index.astype(np.int64, copy=False), count
        )

    def sum_neighbours(self, x: Any, links: Links) -> Any:
        """Return the sparse product of `links` and `x`, without allocating a row per message."""
        from algofit.networks import messages

        return messages.multiply_sparse(np.ascontiguousarray(x), *links)
