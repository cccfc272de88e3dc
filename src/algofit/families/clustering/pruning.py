"""Prune a cluster tree to a given number of clusters, and compute clustering costs."""

import numpy as np

from algofit.pieces.kernel import kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints

K_MEANS, K_MEDIAN, K_CENTER, EVEN = 0, 1, 2, 3
COSTS = {"k-means": K_MEANS, "k-median": K_MEDIAN, "k-center": K_CENTER, "even": EVEN}
"""Under "even", a cluster costs the square of its size."""

# In the pruning kernels, `children` has shape (trees, points - 1, 2) and holds each tree's merges.
# The result has shape (trees, points).


@kernel
def cut_trees(children: Ints, cut_steps: Ints) -> Ints:
    """Return each tree's clustering after undoing the merges in its row of `cut_steps`."""
    tree_count, point_count = len(children), children.shape[1] + 1
    clusters = np.empty((tree_count, point_count), np.int64)
    parts = np.empty(2 * point_count, np.int64)
    for tree in range(tree_count):
        parts[:] = 1
        for step in cut_steps[tree]:
            parts[point_count + step] = 2
        _assign_clusters(children[tree], parts, clusters[tree])
    return clusters


@kernel
def prune_by_cost(children: Ints, count: int, cost: int, matrix: Floats, squared: bool) -> Ints:
    """Return each tree's pruning into `count` clusters of minimum `cost` (dynamic programming)."""
    tree_count, point_count = len(children), children.shape[1] + 1
    clusters = np.empty((tree_count, point_count), np.int64)
    parts = np.empty(2 * point_count, np.int64)
    min_cost = np.zeros((2 * point_count, count + 1))
    left_count = np.zeros((2 * point_count, count + 1), np.int64)
    size = np.ones(2 * point_count, np.int64)
    start = parts.copy()
    order = np.empty(point_count, np.int64)
    centre_costs = np.empty(point_count)
    for tree in range(tree_count):
        _order_leaves(children[tree], size, start, order)
        centre_costs[:] = 0
        for step, (a, b) in enumerate(children[tree]):
            node, low, high = point_count + step, start[a], start[b] + size[b]
            min_cost[node, 1], min_cost[node, 2:] = size[node] * (size[node] - 1), np.inf
            if cost != EVEN:
                _accumulate_centre_costs(
                    cost, matrix, squared, order[low:high], size[a], centre_costs[low:high]
                )
                min_cost[node, 1] = _compute_cluster_cost(cost, centre_costs[low:high])
            for i in range(1, min(size[a], count - 1) + 1):
                for j in range(1, min(size[b], count - i) + 1):
                    p, q = min_cost[a, i], min_cost[b, j]
                    combined = max(p, q) if cost == K_CENTER else p + q
                    if combined < min_cost[node, i + j]:
                        min_cost[node, i + j], left_count[node, i + j] = combined, i
        parts[2 * point_count - 2] = count
        for node in range(2 * point_count - 2, point_count - 1, -1):
            a, b = children[tree, node - point_count]
            parts[a] = left_count[node, parts[node]] if parts[node] > 1 else 1
            parts[b] = max(parts[node] - parts[a], 1)
        _assign_clusters(children[tree], parts, clusters[tree])
    return clusters


@kernel
def prune_by_labels(children: Ints, labels: Ints) -> Ints:
    """Return each tree's pruning that agrees with `labels` on the most points."""
    tree_count, point_count, all_labels = len(children), len(labels), (2 << labels.max()) - 1
    clusters = np.empty((tree_count, point_count), np.int64)
    parts = np.empty(2 * point_count, np.int64)
    max_correct = np.full((2 * point_count, all_labels + 1), -np.inf)
    left_labels = np.empty((2 * point_count, all_labels + 1), "i8")
    for point in range(point_count):
        for label in range(labels.max() + 1):
            max_correct[point, 1 << label] = labels[point] == label
    label_sets = parts.copy()
    for tree in range(tree_count):
        for step, (a, b) in enumerate(children[tree]):
            node = point_count + step
            for label_set in range(1, all_labels + 1):  # a bitmask
                subset = (label_set - 1) & label_set
                max_correct[node, label_set] = (
                    -np.inf if subset else max_correct[a, label_set] + max_correct[b, label_set]
                )
                while subset:
                    if (
                        max_correct[a, subset] + max_correct[b, label_set - subset]
                        > max_correct[node, label_set]
                    ):
                        max_correct[node, label_set] = (
                            max_correct[a, subset] + max_correct[b, label_set - subset]
                        )
                        left_labels[node, label_set] = subset
                    subset = (subset - 1) & label_set
        label_sets[2 * point_count - 2] = all_labels
        for node in range(2 * point_count - 2, point_count - 1, -1):
            (a, b), label_set = children[tree, node - point_count], label_sets[node]
            parts[node] = 2 if label_set & (label_set - 1) else 1
            label_sets[a] = left_labels[node, label_set] if parts[node] > 1 else label_set
            label_sets[b] = label_set - label_sets[a] if parts[node] > 1 else label_set
        _assign_clusters(children[tree], parts, clusters[tree])
    return clusters


@kernel
def compute_total_cost(cost: int, matrix: Floats, clusters: Ints) -> float:
    """Return the `cost` of `clusters`, given the squared distances in `matrix`."""
    total = 0.0
    for cluster in range(clusters.max() + 1):
        members = np.flatnonzero(clusters == cluster)
        centre_costs = np.zeros(len(members))
        for last in range(1, len(members)):
            _accumulate_centre_costs(cost, matrix, True, members[: last + 1], last, centre_costs)
        cluster_cost = _compute_cluster_cost(cost, centre_costs) if len(members) else 0.0
        total = max(total, cluster_cost) if cost == K_CENTER else total + cluster_cost
    return total


@non_allocating
def _accumulate_centre_costs(
    cost: int, matrix: Floats, squared: bool, members: Ints, split: int, centre_costs: Floats
) -> None:
    """Add the pairs of `members` across index `split` to each member's cost as the centre."""
    for j in range(split, len(members)):
        row, member_cost = matrix[members[j]], centre_costs[j]
        for i in range(split):
            distance = row[members[i]]
            if squared != (cost == K_MEANS):
                distance = np.sqrt(distance) if squared else distance * distance
            if cost == K_CENTER:
                centre_costs[i] = max(centre_costs[i], distance)
                member_cost = max(member_cost, distance)
            else:
                centre_costs[i], member_cost = centre_costs[i] + distance, member_cost + distance
        centre_costs[j] = member_cost


@non_allocating
def _compute_cluster_cost(cost: int, centre_costs: Floats) -> float:
    min_cost, total = np.inf, 0.0
    for centre_cost in centre_costs:
        min_cost, total = min(min_cost, centre_cost), total + centre_cost
    return total / (2 * len(centre_costs)) if cost == K_MEANS else min_cost


@non_allocating
def _order_leaves(children: Ints, size: Ints, start: Ints, order: Ints) -> None:
    """Fill `order` so that each node's points are the `size[node]` entries from `start[node]`."""
    point_count = len(order)
    for step, (a, b) in enumerate(children):
        size[point_count + step] = size[a] + size[b]
    start[2 * point_count - 2] = 0
    for step in range(point_count - 2, -1, -1):
        a, b = children[step]
        start[a], start[b] = start[point_count + step], start[point_count + step] + size[a]
    for point in range(point_count):
        order[start[point]] = point


@non_allocating
def _assign_clusters(children: Ints, parts: Ints, clusters: Ints) -> None:
    """Fill `clusters`, splitting each node with `parts[node] > 1`. `parts` is overwritten."""
    point_count, cluster_count = len(clusters), 0
    root = 2 * point_count - 2
    # From here on, a value of 0 or less is a negated cluster index.
    parts[root] = 2 if parts[root] > 1 else 0
    for node in range(root, point_count - 1, -1):
        for child in children[node - point_count]:
            if parts[node] <= 0:
                parts[child] = parts[node]
            elif child < point_count or parts[child] == 1:
                parts[child], cluster_count = -cluster_count, cluster_count + 1
    for point in range(point_count):
        clusters[point] = -parts[point]
