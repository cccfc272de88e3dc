"""A fit as a scikit-learn clusterer."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from algofit.core.space import Configuration
from algofit.families.clustering.points import encode_by_appearance
from algofit.families.clustering.readers import adopt_points
from algofit.pieces.landscape import Floats


class Clusterer(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster feature rows or a distance matrix with a tuned configuration.

    Attributes
    ----------
    labels_
        Each row's cluster.
    linkage_
        The tree as SciPy's linkage matrix, or None if the family builds none.
    """

    linkage_: Floats | None

    def __init__(
        self, family: Any, setting: Configuration, n_clusters: int = 2, random_state: Any = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.setting = setting
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:  # noqa: N803
        """Cluster the rows of X. Neither ``y`` nor a column of labels or ids is a feature."""
        table = validate_data(self, X, ensure_min_samples=2)
        family = replace(self.family, clusters=self.n_clusters)
        table = X if hasattr(X, "columns") else table
        points = adopt_points(table, "X", family.label, family.ignore, family.usual_width)
        points = replace(points, labels=None)
        seed = self.random_state
        seed = seed if isinstance(seed, int) else int(check_random_state(seed).randint(2**24))
        configuration = family.space.build_configuration(self.setting)
        clusters, self.linkage_ = family.cluster_points(points, configuration, seed)
        self.labels_ = encode_by_appearance(clusters)
        return self
