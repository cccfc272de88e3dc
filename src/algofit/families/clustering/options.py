"""The input options and the scoring that all clustering families use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Any, ClassVar, Literal, Self

import numpy as np

from algofit.core.errors import InputError
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Value
from algofit.core.spill_file import LazySequence
from algofit.families.clustering.distances import (
    MAX_POINTS,
    Distance,
    compute_distance_matrix,
    select_columns,
)
from algofit.families.clustering.points import Points, encode_by_appearance
from algofit.families.clustering.problem import ClusteringProblem, Labels
from algofit.families.clustering.pruning import COSTS, compute_total_cost
from algofit.families.clustering.tasks import DEFAULT_TASK_COUNT, TaskSampler
from algofit.pieces.landscape import Floats, Ints
from algofit.readers.columns import find_column


@dataclass(frozen=True)
class ClusteringOptions:
    """The options of every clustering family.

    Parameters
    ----------
    label
        The column of the true classes. Default: one named label, class or target.
    ignore
        A column that is not a feature. May be repeated.
    columns
        The features to use, such as a,b or 'pixel*' or 1-8. Default: all.
    distance
        The distance metric. Standardized scales each column of a table to unit variance.
    clusters
        The number of clusters. Default: the number of distinct labels of each instance.
    usual_clusters
        The number of clusters for unlabelled tables. Default: --classes, or as in training.
    usual_width
        Column count with a numbered --label; one less means unlabelled. Default: as in training.
    cost
        Minimize this cost instead of the error. Default without labels: k-means.
    points
        The number of points per sampled task. Default, if there is only one table: 100.
    classes
        The number of classes per sampled task. Default: all, up to 10.
    tasks
        The number of tasks to sample, or 0 to use each table as one instance. Default: 200.
    """

    label: str | None = None
    ignore: tuple[str, ...] = ()
    columns: str | None = None
    distance: Distance = "euclidean"
    clusters: int | None = None
    usual_clusters: int | None = None
    usual_width: int | None = None
    cost: Literal["k-means", "k-median", "k-center"] | None = None
    points: int | None = None
    classes: int | None = None
    tasks: int | None = None

    adjustable: ClassVar[tuple[str, ...]] = ("clusters", "label", "ignore")

    @property
    def problem(self) -> ClusteringProblem:
        """The problem that reads tables and samples tasks from them."""
        sampler = TaskSampler(self.points, self.classes, self.tasks)
        needs_labels = None
        if self.cost:
            needs_labels = False
        elif self.label or self.usual_clusters:
            needs_labels = True
        layout = self.label, self.ignore, self.usual_width, bool(self.columns)
        return ClusteringProblem(*layout, needs_labels, sampler, self._score_clustering)

    @property
    def metric(self) -> Metric:
        """The fraction of mislabelled points, or `cost` relative to that of a single cluster."""
        # With points as centres, a split can cost more than a single cluster.
        max_score = 1.0 if self.cost in (None, "k-means") else 2.0
        name = f"relative {self.cost} cost" if self.cost else "error"
        return Metric(name, "minimize", worst=max_score, bounds=(0.0, max_score))

    def shaped(
        self, datas: Sequence[Points], given: Mapping[str, Value]
    ) -> tuple[Self, Configuration]:
        class_counts = [
            self.classes or d.all_classes or d.class_count for d in datas if d.class_count
        ]
        unused = [column for data in datas for column in data.unused]
        for name in (*self.ignore, *([self.label] if self.label and not class_counts else ())):
            if find_column(unused, [name]) is None:
                hint = "give `label` or `ignore` an existing column name"
                raise InputError(f"no table has a column {name!r}; {hint}")
        widths = (data.table.shape[1] + len(data.unused) for data in datas if data.columns)
        family = replace(
            self,
            usual_clusters=self.usual_clusters or (mode(class_counts) if class_counts else None),
            usual_width=self.usual_width or min(widths, default=None),
            cost=self.cost or (None if class_counts else "k-means"),
            # Stored so that ``evaluate`` samples tasks if and only if training did.
            tasks=(self.tasks or DEFAULT_TASK_COUNT) if datas[0].is_sample else 0,
        )
        for data in datas:
            family.get_cluster_count(data)
            select_columns(data, self.columns)
        return family, {}

    def get_cluster_count(self, data: Points) -> int:
        """Return the number of clusters to find in `data`."""
        count = (
            self.clusters if self.clusters is not None else data.class_count or self.usual_clusters
        )
        if count is None:
            raise InputError(
                "the points have no labels",
                "give `clusters`, or name the label column with `label`",
            )
        if not 1 <= count <= len(data):
            raise InputError(f"cannot find {count} clusters", f"use `clusters` 1 to {len(data):,}")
        return count

    def remarks(
        self, setting: Configuration, held_out: Sequence[tuple[Points, Outcome]]
    ) -> list[str]:
        instance_data, sentences = LazySequence(lambda pair: pair[0], held_out), []
        if instance_data and instance_data[0].is_sample:
            point_count = mode(map(len, instance_data))
            cluster_count = mode(map(self.get_cluster_count, instance_data))
            sentences.append(
                f"A task is to split {point_count:,} points into {cluster_count:,} clusters."
            )
        if unused := sorted({column for data in instance_data for column in data.unused if column}):
            sentences.append(f"Columns that are not features: {', '.join(unused)}.")
        return sentences

    def clusterer(self, setting: Configuration) -> Any:
        from algofit.families.clustering.estimator import Clusterer

        return Clusterer(self, setting, self.clusters or self.usual_clusters or 2)

    def _compute_matrix(self, data: Points, squared: bool = True) -> Floats:
        return compute_distance_matrix(
            data, self.distance, select_columns(data, self.columns), squared
        )

    def _build_outcome(self, data: Points, clusters: Ints) -> Outcome:
        return Outcome(
            self._score_clustering(data, clusters),
            solution=Labels(encode_by_appearance(clusters).tolist()),
        )

    def _score_clustering(self, data: Points, clusters: Ints) -> float | None:
        has_score = len(data) <= MAX_POINTS if self.cost else data.labels is not None
        return float(self._score_clusterings(data, clusters[None])[0]) if has_score else None

    def _score_clusterings(self, data: Points, clusterings: Ints) -> Floats:
        """Return the score of each row of `clusterings`, evaluating duplicate rows once."""
        keys = [row.tobytes() for row in clusterings]
        distinct = dict(zip(keys, clusterings, strict=True))
        if not self.cost:
            scores = dict(
                zip(distinct, data.compute_errors(np.array([*distinct.values()])), strict=True)
            )
        else:
            cost, matrix = COSTS[self.cost], self._compute_matrix(data)
            single_cluster_cost = (
                compute_total_cost(cost, matrix, np.zeros(len(data), np.int64)) or 1.0
            )
            scores = {
                k: compute_total_cost(cost, matrix, encode_by_appearance(r)) / single_cluster_cost
                for k, r in distinct.items()
            }
        return np.array([scores[key] for key in keys])
