"""ISAC (Kadioglu, Malitsky, Sellmann and Tierney 2010): cluster instances by their features.

k-means minimises the sum over instances i of |x(i) - centre(i)|^2. Of n instances, let L have a
smaller value of feature f than i, and E an equal one. Then x(i)[f] = (2 L + E) / n.

Deviations from the paper: features are ranked instead of scaled to [-1, 1], k is bounded by the
portfolio's size instead of chosen by g-means, and small clusters are dropped instead of merged.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq

_MIN_CLUSTER_SIZE = 4  # a configuration that is tuned on fewer instances overfits


def cluster_instances(
    features: Mapping[str, Mapping[str, float]], max_clusters: int, seed: int
) -> list[list[str]]:
    """Return up to `max_clusters` clusters of the keys of `features`, the largest first.

    k-means runs on the features' ranks, so that units and outliers have no effect. Clusters of
    fewer than ``_MIN_CLUSTER_SIZE`` instances are dropped.
    """
    keys = sorted(features)
    if not any(features.values()) or len(keys) < 2 * _MIN_CLUSTER_SIZE:
        return []
    points = rank_features([features[key] for key in keys])
    centres, _ = kmeans(points, min(max_clusters, len(keys) // _MIN_CLUSTER_SIZE), rng=[seed, 10])
    labels, _ = vq(points, centres)
    clusters = ([keys[k] for k in np.flatnonzero(labels == label)] for label in range(len(centres)))
    return sorted(
        (cluster for cluster in clusters if len(cluster) >= _MIN_CLUSTER_SIZE),
        key=len,
        reverse=True,
    )


def rank_features(rows: Sequence[Mapping[str, float]]) -> NDArray[np.float64]:
    """Return the normalized rank of each feature value in `rows`: shape (instances, features)."""
    names = sorted({name for row in rows for name in row})
    columns = np.array([[row.get(name, math.nan) for row in rows] for name in names])
    # Equal values share their mean rank, and NaN ranks last.
    ranks = [
        np.searchsorted(ordered, column) + np.searchsorted(ordered, column, side="right")
        for column, ordered in zip(columns, np.sort(columns), strict=True)
    ]
    return np.asarray(np.transpose(ranks) / len(rows))
