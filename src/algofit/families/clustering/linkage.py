"""Agglomerative clustering with a tunable rule (Balcan, Nagarajan, Vitercik and White 2017)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Demo
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Real, Space, Value
from algofit.families.clustering import pruning
from algofit.families.clustering.distances import (
    MAX_POINTS,
    Distance,
    compute_coordinates,
    compute_distance_matrix,
    select_columns,
)
from algofit.families.clustering.forest import BLEND, MIXED, SIZED, allocate_rows
from algofit.families.clustering.options import ClusteringOptions
from algofit.families.clustering.points import Points
from algofit.families.clustering.trees import (
    build_linkage_matrix,
    build_tree,
    build_tree_from_means,
    sweep_trees,
)
from algofit.pieces.landscape import Floats, Ints, Landscape
from algofit.pieces.ticks import build_tick_landscape, to_tick

_RULES = {  # ordered by sweep time, fastest first
    "ward": (SIZED, ""),
    "single-complete": (BLEND, "alpha"),
    "mix": (MIXED, "beta"),
    "size-weighted": (SIZED, "gamma"),
}
_MAX_SWEEP_POINTS = 3000
_MAX_POINTS_FROM_MEANS, _MAX_COLUMNS_FROM_MEANS = 300_000, 64
_MAX_LABELS = 8  # for the best pruning


@dataclass(frozen=True)
class Linkage(ClusteringOptions):
    """Merge the closest two clusters until one is left, and prune that tree.

    Parameters
    ----------
    rule
        Tune only this merge rule against Ward's. Default: all rules.
    pruning
        Use only this pruning. Default: the best of cut, k-means and even. 'best' reads the labels.
    second_columns
        The features that the rule 'mix' weighs against the others.
    second_distance
        The second distance of 'mix'. Default: standardized, or --distance with --second-columns.
    """

    rule: Literal["single-complete", "mix", "size-weighted"] | None = None
    pruning: Literal["cut", "k-means", "k-median", "k-center", "even", "best"] | None = None
    second_columns: str | None = None
    second_distance: Distance | None = None

    name: ClassVar = "linkage"
    demo: ClassVar = Demo("rings", size=200, count=100)

    @property
    def metric(self) -> Metric:
        """The clustering metric, renamed under `pruning=best` because that reads the labels."""
        if self.pruning != "best":
            return super().metric
        if self.cost:
            raise InputError("`pruning=best` reads labels", "give them, and leave out `cost`")
        return replace(super().metric, name="error of the best pruning, which reads the labels")

    @cached_property
    def space(self) -> Space:
        """The merge rule with its conditional parameter, and the pruning."""
        rules = ("ward", self.rule) if self.rule else tuple(_RULES)
        default_prunings = ("cut", self.cost) if self.cost else ("cut", "k-means", "even")
        reals = {
            "single-complete": Real("alpha", 0.0, 1.0, 0.5, "from single to complete linkage"),
            "mix": Real("beta", 0.0, 1.0, 0.5, "the weight of the second distance"),
            "size-weighted": Real("gamma", 0.0, 2.0, 1.0, "the exponent of the clusters' sizes"),
        }
        return Space(
            Choice("rule", rules, "which clusters merge"),
            *(replace(reals[rule], when={"rule": (rule,)}) for rule in rules[1:]),
            Choice(
                "pruning",
                (self.pruning,) if self.pruning else default_prunings,
                "how the tree is pruned",
            ),
        )

    def shaped(
        self, datas: Sequence[Points], given: Mapping[str, Value]
    ) -> tuple[Self, Configuration]:
        for data in datas:
            self._get_mixed_distances(data)
        return super().shaped(datas, given)

    def run(self, data: Points, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        return self._build_outcome(data, self.cluster_points(data, setting, seed)[0])

    def cluster_points(
        self, data: Points, configuration: Configuration, seed: int
    ) -> tuple[Ints, Floats]:
        """Return each point's cluster, and the tree as SciPy's linkage matrix."""
        cluster_count = self.get_cluster_count(data)
        rule, name = _RULES[str(configuration["rule"])]
        parameter, first = float(configuration.get(name, 1.0)), None
        if (table := self._get_table_for_means(data, rule, parameter)) is None:
            first, second = self._compute_point_links(data, rule)
            children, links = build_tree(
                rule, first, second, allocate_rows(rule, len(data)), to_tick(parameter)
            )
        else:
            rule, parameter = SIZED, parameter if rule == SIZED else 1.0
            children, links = build_tree_from_means(table, parameter)
        cut_steps = np.arange(len(data) - cluster_count, len(data) - 1)
        clusters = self._prune_trees(
            data, configuration, rule, first, children[None], cut_steps[None]
        )[0]
        return clusters, build_linkage_matrix(rule, parameter, children, links)

    def landscape(
        self, data: Points, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        if len(data) > _MAX_SWEEP_POINTS:
            hint = "sample smaller tasks with `points`"
            raise InputError(f"tuning takes up to {_MAX_SWEEP_POINTS:,} points per table; {hint}")
        rule = _RULES[str(setting["rule"])][0]
        first, second = self._compute_point_links(data, rule)
        starts, children, cut_steps, last = sweep_trees(
            rule,
            first,
            second,
            allocate_rows(rule, len(data)),
            self.get_cluster_count(data),
            to_tick(low),
            to_tick(high),
        )
        clusterings = self._prune_trees(data, setting, rule, first, children, cut_steps)
        return build_tick_landscape(
            starts, self._score_clusterings(data, clusterings), last, low, high
        )

    def _get_table_for_means(self, data: Points, rule: int, parameter: float) -> Floats | None:
        """Return coordinates for `build_tree_from_means`, or None to use a distance matrix."""
        is_wide = len(data.columns) > _MAX_COLUMNS_FROM_MEANS and len(data) <= MAX_POINTS
        if rule == BLEND or is_wide or not _MAX_SWEEP_POINTS < len(data) <= _MAX_POINTS_FROM_MEANS:
            return None
        if rule == SIZED:
            return compute_coordinates(data, self.distance, select_columns(data, self.columns))
        first, second = (
            compute_coordinates(data, *side) for side in self._get_mixed_distances(data)
        )
        if first is None or second is None:
            return None
        weighted_tables = zip((first, second), (1 - parameter, parameter), strict=True)
        return np.hstack(
            [t * np.sqrt(weight / (2 * t.var(0).sum() or 1)) for t, weight in weighted_tables]
        )

    def _compute_point_links(self, data: Points, rule: int) -> tuple[Floats, Floats]:
        if rule != MIXED:
            matrix = self._compute_matrix(data, rule == SIZED)
            return matrix, matrix
        first, second = (
            compute_distance_matrix(data, *side) for side in self._get_mixed_distances(data)
        )
        first /= first.mean() or 1.0
        second /= second.mean() or 1.0
        return first, second

    def _get_mixed_distances(self, data: Points) -> list[tuple[Distance, np.ndarray]]:
        """Return the distance name and column mask of both components of the rule 'mix'."""
        first = select_columns(data, self.columns)
        if not self.second_columns:
            default_distance: Distance = (
                "euclidean" if self.distance == "standardized" else "standardized"
            )
            return [(self.distance, first), (self.second_distance or default_distance, first)]
        second = select_columns(data, self.second_columns)
        if not (first & ~second).any():
            raise InputError("`second_columns` names every feature", "leave some for the first set")
        return [(self.distance, first & ~second), (self.second_distance or self.distance, second)]

    def _prune_trees(
        self,
        data: Points,
        configuration: Configuration,
        rule: int,
        first: Floats | None,
        children: Ints,
        cut_steps: Ints,
    ) -> Ints:
        """Return the clustering of each tree in `children` under the configured pruning."""
        if configuration["pruning"] == "cut":
            return pruning.cut_trees(children, cut_steps)
        if configuration["pruning"] != "best":
            cost = pruning.COSTS[str(configuration["pruning"])]
            if first is None or rule == MIXED:
                first = np.empty((0, 0)) if cost == pruning.EVEN else self._compute_matrix(data)
            return pruning.prune_by_cost(
                children, self.get_cluster_count(data), cost, first, rule != BLEND
            )
        if data.labels is None or data.labels.max() >= _MAX_LABELS:
            hint = "lower `classes`, or use another pruning"
            raise InputError(
                f"`pruning=best` needs labels of at most {_MAX_LABELS} classes; {hint}"
            )
        return pruning.prune_by_labels(children, data.labels)
