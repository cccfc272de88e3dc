"""Lloyd's method with tunable seeding and centres (Balcan, Dick and White 2018).

In this module, `table` holds features if `uses_means` is set, and otherwise squared distances.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from algofit.core.family import Demo
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Configuration, Real, Space
from algofit.families.clustering.distances import compute_coordinates, select_columns
from algofit.families.clustering.options import ClusteringOptions
from algofit.families.clustering.points import Points
from algofit.pieces.kernel import kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints, Landscape
from algofit.pieces.ticks import build_tick_landscape, get_tick_midpoint, to_tick

_MAX_WORK_PER_CALL = 10**8  # table entries times clusters times pieces

FARTHEST = -1
"""The tick value that stands for an infinite power: farthest-first seeding."""

_MAX_ITERATIONS = 100


@dataclass(frozen=True)
class Lloyd(ClusteringOptions):
    """Sample seeds with probability proportional to distance**alpha, then run Lloyd iterations."""

    name: ClassVar = "lloyd"
    demo: ClassVar = Demo("blobs", size=90, count=150)
    space: ClassVar = Space(
        Choice("seeding", ("power", "farthest"), "how seeds are drawn"),
        Real("alpha", 0.0, 20.0, 2.0, "the power of the distance", when={"seeding": ("power",)}),
        Choice("centres", ("mean", "point"), "what a centre is"),
        Choice("beta", (2, 1, 3), "the power that a centre minimises", {"centres": ("point",)}),
    )

    def run(self, data: Points, setting: Configuration, seed: int, time_limit_s: float) -> Outcome:
        return self._build_outcome(data, self.cluster_points(data, setting, seed)[0])

    def cluster_points(
        self, data: Points, configuration: Configuration, seed: int
    ) -> tuple[Ints, None]:
        """Return each point's cluster, and None in place of a linkage matrix."""
        tick = to_tick(float(configuration["alpha"])) if "alpha" in configuration else FARTHEST
        return self._sweep_clusterings(data, configuration, seed, tick, tick)[1][0], None

    def landscape(
        self, data: Points, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        starts, clusterings, last = self._sweep_clusterings(
            data, setting, 0, to_tick(low), to_tick(high)
        )
        return build_tick_landscape(
            starts, self._score_clusterings(data, clusterings), last, low, high
        )

    def _sweep_clusterings(
        self, data: Points, configuration: Configuration, seed: int, low: int, high: int
    ) -> tuple[Ints, Ints, int]:
        """Return each piece's first tick and clustering, and the last tick covered."""
        draws = np.random.default_rng([int(data.digest, 16), seed]).random(
            self.get_cluster_count(data)
        )
        features = compute_coordinates(data, self.distance, select_columns(data, self.columns))
        uses_means = configuration["centres"] == "mean" and features is not None
        table = features if uses_means and features is not None else self._compute_matrix(data)
        max_pieces = min(
            _MAX_WORK_PER_CALL // (table.size * len(draws)) + 2, high - low + 1, 10_000
        )
        starts, seeds, last = sweep_seeds(table, uses_means, draws, low, high, max_pieces)
        if uses_means:
            return starts, run_k_means(table, seeds), last
        table **= float(configuration.get("beta", 2)) / 2
        return starts, run_k_medoids(table, seeds), last


@kernel
def sweep_seeds(
    table: Floats, uses_means: bool, draws: Floats, low: int, high: int, max_pieces: int
) -> tuple[Ints, Ints, int]:
    """Return the first tick and the seeds of up to `max_pieces` pieces, and the last tick covered.

    Each seed after the first is drawn by inverse transform sampling with its entry of `draws`,
    over the points sorted farthest first. As the power rises, the seed can only move to a farther
    point.
    """
    point_count, cluster_count = len(table), len(draws)
    starts = np.empty(max_pieces, np.int64)
    seed_sets = np.empty((max_pieces, cluster_count), np.int64)
    seeds, ends = np.empty(cluster_count, np.int64), np.empty(cluster_count, np.int64)
    nearest = np.full((cluster_count + 1, point_count), np.inf)
    logs = np.empty((cluster_count, point_count))
    orders, weights = np.empty((cluster_count, point_count), np.int64), np.empty(point_count)
    seeds[0], ends[0], piece_count, level, entering = int(draws[0] * point_count), high, 0, 1, True
    while level and piece_count < max_pieces:
        if level == cluster_count:
            starts[piece_count], seed_sets[piece_count] = low, seeds
            piece_count, low, entering = piece_count + 1, ends[level - 1] + 1, False
            while level and (level == cluster_count or low > ends[level - 1]):
                level -= 1
            continue
        if entering:
            for point in range(point_count):
                distance = _get_squared_distance(
                    table, uses_means, point, seeds[level - 1], table[seeds[level - 1]]
                )
                nearest[level, point] = min(nearest[level - 1, point], distance)
            orders[level] = np.argsort(-nearest[level], kind="mergesort")
            ranked = nearest[level][orders[level]]
            logs[level] = np.log(ranked / ranked[0]) / 2 if ranked[0] else ranked
        rank = _draw_rank(logs[level], draws[level], low, weights)[0]
        seeds[level] = orders[level, rank]
        ends[level] = _find_last_tick(
            logs[level], draws[level], rank, low, ends[level - 1], weights
        )
        level, entering = level + 1, True
    return starts[:piece_count], seed_sets[:piece_count], low - 1


@non_allocating
def _draw_rank(logs: Floats, draw: float, tick: int, sums: Floats) -> tuple[int, float]:
    """Return the rank that `draw` selects at `tick`, and the total weight.

    `logs` holds the sorted log distances. `sums` receives the cumulative weights.
    """
    if tick == FARTHEST:
        return 0, 1.0
    power, total = get_tick_midpoint(tick), 0.0
    for rank, log in enumerate(logs):
        sums[rank] = total = total + np.exp(power * log)
    rank = 0
    while sums[rank] <= draw * total and sums[rank] < total:
        rank += 1
    return rank, total


@non_allocating
def _find_last_tick(logs: Floats, draw: float, rank: int, low: int, high: int, sums: Floats) -> int:
    """Return the last tick up to `high` that draws `rank`, by regula falsi (Illinois variant)."""
    if not rank or low == high:
        return high
    below = sums[rank - 1] / sums[-1] - draw
    if _draw_rank(logs, draw, high, sums)[0] == rank:
        return high
    above, side = sums[rank - 1] / sums[-1] - draw, 0
    while high - low > 1:
        fraction = below / (below - above) if below < above else 0.5
        tick = min(max(low + int(fraction * (high - low)), low + 1), high - 1)
        drawn_rank, total = _draw_rank(logs, draw, tick, sums)
        excess = sums[rank - 1] / total - draw
        if drawn_rank == rank:
            low, below, above, side = tick, excess, above / (1 + (side < 0)), -1
        else:
            high, above, below, side = tick, excess, below / (1 + (side > 0)), 1
    return low


@non_allocating
def _get_squared_distance(
    table: Floats, uses_means: bool, point: int, seed: int, centre: Floats
) -> float:
    if not uses_means:
        return table[seed, point]  # type: ignore[no-any-return]
    total = 0.0
    for column, coordinate in enumerate(centre):
        total += (table[point, column] - coordinate) ** 2
    return total


@kernel
def run_k_means(table: Floats, seeds: Ints) -> Ints:
    """Return the clustering that k-means reaches from each row of `seeds`."""
    point_count, cluster_count = len(table), seeds.shape[1]
    clusterings, columns = np.full((len(seeds), point_count), -1), np.ascontiguousarray(table.T)
    distances, moved = np.empty((cluster_count, point_count)), np.empty(cluster_count, np.bool_)
    for row, clusters in enumerate(clusterings):
        centres, moved[:] = table[seeds[row]], True
        for _ in range(_MAX_ITERATIONS):
            for cluster in np.flatnonzero(moved):
                centre_distances = distances[cluster]
                centre_distances[:] = 0
                for column in range(len(columns)):
                    centre = centres[cluster, column]
                    for point in range(point_count):
                        centre_distances[point] += (columns[column, point] - centre) ** 2
            if not _assign_points(distances, clusters, moved):
                break
            sizes = np.zeros(cluster_count)
            for point, cluster in enumerate(clusters):
                sizes[cluster] += 1
                for column in range(len(columns) if moved[cluster] else 0):
                    partial_sum = centres[cluster, column] if sizes[cluster] > 1 else 0.0
                    centres[cluster, column] = partial_sum + table[point, column]
            for cluster in np.flatnonzero(moved):
                centres[cluster] /= max(sizes[cluster], 1)
    return clusterings


@kernel
def run_k_medoids(powers: Floats, seeds: Ints) -> Ints:
    """Return the clustering reached from each row of `seeds` when centres must be points.

    A centre moves to the point that minimizes the sum of `powers` to its cluster's members.
    """
    point_count, cluster_count = len(powers), seeds.shape[1]
    clusterings = np.full((len(seeds), point_count), -1)
    distances = np.empty((cluster_count, point_count))
    moved, sums = np.empty(cluster_count, np.bool_), np.empty((cluster_count, point_count))
    for row, clusters in enumerate(clusterings):
        distances[:] = powers[seeds[row]]
        for _ in range(_MAX_ITERATIONS):
            if not _assign_points(distances, clusters, moved):
                break
            sums[:] = 0
            for point, cluster in enumerate(clusters):
                for other in range(point_count if moved[cluster] else 0):
                    sums[cluster, other] += powers[point, other]
            for cluster in np.flatnonzero(moved):
                if sums[cluster].any():
                    distances[cluster] = powers[sums[cluster].argmin()]
    return clusterings


@non_allocating
def _assign_points(distances: Floats, clusters: Ints, moved: np.ndarray) -> bool:
    """Assign each point to its nearest centre, flag changed clusters in `moved`; return if any."""
    for cluster in range(len(moved)):
        moved[cluster] = False
    changed = False
    for point, old in enumerate(clusters):
        new, min_distance = 0, distances[0, point]
        for cluster in range(1, len(moved)):
            if distances[cluster, point] < min_distance:
                new, min_distance = cluster, distances[cluster, point]
        if new != old:
            clusters[point], moved[new], changed = new, True, True
            moved[old if old >= 0 else new] = True
    return changed
