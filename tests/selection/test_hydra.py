import math

import numpy as np
import pytest

from algofit.pieces.landscape import Landscape
from algofit.search.exact.sweep import clip_landscape
from algofit.selection.isac import cluster_instances


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_clipped_landscape_equals_pointwise_best(sign, width):
    rng = np.random.default_rng(width)
    edges = np.sort(rng.uniform(-2, 2, 30))
    landscape = Landscape(edges, rng.normal(size=(29, width)), rng.normal(size=30))
    points = np.concatenate([edges, rng.uniform(edges[0], edges[-1], 2000)])
    expected = sign * np.maximum(sign * landscape(points), sign * 0.2)
    np.testing.assert_allclose(clip_landscape(landscape, 0.2, sign)(points), expected, atol=1e-12)


def test_cluster_instances_mixed_scales_and_nan_recovers_clusters():
    def create_features(k):
        return {"size": 10.0 ** (6 * (k % 3)) + k, "odd": [0, 1, math.nan][k % 3], "same": 1}

    clusters = cluster_instances({str(k): create_features(k) for k in range(30)}, 3, seed=0)
    assert sorted(sorted(map(int, cluster)) for cluster in clusters) == [
        list(range(kind, 30, 3)) for kind in range(3)
    ]


def test_cluster_instances_few_or_featureless_returns_no_clusters():
    assert cluster_instances({str(k): {"a": k} for k in range(7)}, 3, seed=0) == []
    assert cluster_instances({str(k): {} for k in range(30)}, 3, seed=0) == []
    assert len(cluster_instances({str(k): {"a": 1} for k in range(30)}, 3, seed=0)) == 1
