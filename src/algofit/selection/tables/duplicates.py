"""Finding the rows of a table that are copies of one instance under different names.

Copies have identical features, and scores that differ by no more than measurement noise.
Identical features mean little if they are coarse, such as a size class. Rows then count as copies
only if they form small clusters that are well separated from the other rows with those features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.landscape import Floats

# The maximum distance between copies, in standard deviations of the table's scores.
_TOLERANCE = 0.4
_NOISE_FACTOR = 8.0  # for noisy copies, that maximum as a multiple of their median distance
_MAX_NOISE_RATIO = 0.7  # of that median to the median distance between any rows
_TIME_SHIFT = 0.02  # of the median time, so that noise on very short runs does not count
_MIN_SPARSITY = 6.0  # possible combinations of values for each one that occurs
_MIN_GAP = 4.0  # distance between clusters, over the distance within them
_MIN_COPY_FRACTION = 0.2  # of the rows with equal coarse features; fewer are close by chance
_MAX_CLUSTER_FRACTION = 0.25  # of the number of clusters; a larger cluster is a kind of instance
_RANDOM_PAIR_COUNT = 2000
_MAX_LINKAGE_ROWS = 3000  # linkage takes quadratic memory


@dataclass(frozen=True)
class RowSummaries:
    """The data that identifies copies: shapes (n,), (n, features) and (n, algorithms).

    If the scores are times, a failed run's score is the cutoff.
    """

    digests: Sequence[str]
    features: Floats
    scores: Floats

    def pack_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the summaries as named arrays of numbers."""
        digests = np.frombuffer(" ".join(self.digests).encode(), np.uint8)
        return {"rows/digests": digests, "rows/features": self.features, "rows/scores": self.scores}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        """Undo :meth:`pack_arrays`, or return None if `arrays` has no summaries."""
        if "rows/digests" not in arrays:
            return None
        digests = arrays["rows/digests"].tobytes().decode().split()
        features, scores = (arrays[f"rows/{name}"] for name in ("features", "scores"))
        return cls(digests, features.reshape(len(digests), -1), scores.reshape(len(digests), -1))


def find_copies(features: Floats, scores: Floats, is_timed: bool) -> list[list[int]]:
    """Return the row indices of each set of two or more copies.

    `features` has NaN for missing values, and `scores` has a finite column for each algorithm.
    """
    rows_with_features = np.flatnonzero(~np.isnan(features).all(axis=1))
    values = np.nan_to_num(features[rows_with_features], nan=np.inf) + 0.0
    classes: dict[bytes, list[int]] = {}
    for index, row in zip(rows_with_features.tolist(), values, strict=True):
        classes.setdefault(row.tobytes(), []).append(index)
    if len(classes) == len(rows_with_features):
        return []
    points, is_fine = _standardize_scores(scores, is_timed), _is_fine_grained(values)
    tolerance = _estimate_tolerance(points, list(classes.values())) if is_fine else None
    clusters = [
        [rows[position] for position in cluster]
        for rows in classes.values()
        for cluster in _cluster_points(points[rows], tolerance)
    ]
    max_size = len(features) if is_fine else _MAX_CLUSTER_FRACTION * len(clusters)
    return [cluster for cluster in clusters if 1 < len(cluster) <= max_size]


def _standardize_scores(scores: Floats, is_timed: bool) -> Floats:
    """Return points whose Euclidean distance is a root mean square, in standard deviations."""
    if is_timed:
        scores = np.log(scores + (_TIME_SHIFT * np.median(scores) or 1e-3))
    std = float(np.sqrt(scores.var(axis=0).mean())) or 1.0
    scale = min(std, 1.0) if is_timed else std
    return np.asarray(scores / (scale * np.sqrt(scores.shape[1])))


def _is_fine_grained(values: Floats) -> bool:
    """Return whether the columns of `values` vary too much for rows to be equal by chance."""
    log_combinations = sum(np.log(len(np.unique(column))) for column in values.T)
    distinct_count = len(np.unique(values, axis=0))
    is_diverse = distinct_count >= _MIN_SPARSITY
    return bool(is_diverse and log_combinations >= np.log(_MIN_SPARSITY * distinct_count) - 1e-9)


def _estimate_tolerance(points: Floats, classes: Sequence[Sequence[int]]) -> float:
    """Return the maximum distance between copies, given the `classes` of identical features."""
    pairs = np.array([pair for rows in classes for pair in pairwise(rows)])
    random_pairs = np.random.default_rng(0).integers(len(points), size=(_RANDOM_PAIR_COUNT, 2))
    noise, spread = (
        float(np.median(np.linalg.norm(points[rows[:, 0]] - points[rows[:, 1]], axis=1)))
        for rows in (pairs, random_pairs)
    )
    return max(_TOLERANCE, _NOISE_FACTOR * noise if noise <= _MAX_NOISE_RATIO * spread else 0)


def _cluster_points(points: Floats, tolerance: float | None) -> list[list[int]]:
    """Return a partition of `points`, which belong to rows with identical features.

    `tolerance` is the maximum diameter of a cluster, or None if the features are coarse.
    """
    if len(points) == 1:
        return [[0]]
    if len(points) > _MAX_LINKAGE_ROWS:
        labels = np.unique(points, axis=0, return_inverse=True)[1]
        if tolerance is None and not _is_fine_grained(points):
            labels = np.arange(len(points))
    else:
        from scipy.cluster.hierarchy import fcluster, linkage
        from scipy.spatial.distance import pdist

        tree = linkage(pdist(points), "complete")
        height = tolerance or _find_cut_height(tree[:, 2], points)
        labels = np.arange(len(points)) if height is None else fcluster(tree, height, "distance")
    order = np.argsort(labels, kind="stable")
    return [part.tolist() for part in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)]


def _find_cut_height(heights: Floats, points: Floats) -> float | None:
    """Return the height of the last merge of copies in a dendrogram of `points`, if any."""
    if heights[-1] <= _TOLERANCE:
        return float(heights[-1])
    is_cut = (heights[:-1] <= _TOLERANCE) & (heights[1:] > _MIN_GAP * heights[:-1])
    is_cut &= np.arange(1, len(heights)) >= _MIN_COPY_FRACTION * len(points)
    # Rounded scores are equal by chance.
    is_cut &= (heights[:-1] > 0) | (len(points) < 2 * _MIN_SPARSITY) | _is_fine_grained(points)
    return float(heights[:-1][is_cut][-1]) if is_cut.any() else None
