"""Build the cluster tree at one parameter value, or all trees over an interval."""

import heapq

import numpy as np
from numpy.typing import NDArray

from algofit.families.clustering.forest import (
    MIXED,
    SIZED,
    ClusterForest,
    Link,
    create_forest,
    find_crossing_tick,
    is_shorter,
    move_end,
    update_nearest,
)
from algofit.families.clustering.merges import (
    merge_block,
    merge_in_order,
    merge_mutual,
    narrow_end,
    narrow_in_order,
    narrow_mutual,
)
from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.ticks import get_tick_midpoint

_MAX_NODES_PER_CALL = 2**22  # summed over the returned trees
_MAX_WORK_PER_CALL = 1e8  # approximate number of link visits

_BLOCK_SIZE = 512  # means whose distances stay in the cache


@kernel
def build_tree(
    rule: int, first: Floats, second: Floats, rows: Floats, tick: int
) -> tuple[Ints, Floats]:
    """Return the children and the link of each merge at `tick`, in merge order."""
    forest = create_forest(rule, first, second, rows, 1)
    move_end(forest, 0, tick)
    for point in range(len(first)):
        update_nearest(forest, 0, point, point)
    merge_in_order(forest, len(first), True)
    return forest.children, forest.links


@kernel
def build_linkage_matrix(rule: int, parameter: float, children: Ints, links: Floats) -> Floats:
    """Return the merges as SciPy's linkage matrix: two nodes, height and size per row."""
    point_count = len(children) + 1
    matrix, size = np.empty((point_count - 1, 4)), np.ones(2 * point_count)
    for step, (a, b) in enumerate(children):
        u, v = links[step, 0], links[step, 1]
        height = (
            u * (2 * v) ** parameter
            if rule == SIZED
            else max((1 - parameter) * u + parameter * v, 0.0)
        )
        size[point_count + step] = matrix[step, 3] = size[a] + size[b]
        matrix[step, 0], matrix[step, 1] = min(a, b), max(a, b)
        matrix[step, 2] = np.sqrt(height) if rule in (SIZED, MIXED) else height
    return matrix


@kernel
def sweep_trees(
    rule: int, first: Floats, second: Floats, rows: Floats, cluster_count: int, low: int, high: int
) -> tuple[Ints, Ints, Ints, int]:
    """Enumerate the trees from tick `low` to `high` depth first, until a per-call limit is reached.

    Returns
    -------
    starts, children, cut_steps
        For each tree: its first tick, its merges, and the merges that a cut by height undoes.
    last
        The last tick covered.
    """
    point_count, in_order = len(first), rule == SIZED
    forest = create_forest(rule, first, second, rows, 2)
    capacity = _MAX_NODES_PER_CALL // point_count + 1
    starts = np.empty(capacity, np.int64)
    children = np.empty((capacity, point_count - 1, 2), np.int64)
    cut_steps = np.empty((capacity, cluster_count - 1), np.int64)
    spans = np.empty((point_count, 3), np.int64)
    saved = np.empty((point_count, point_count, 3), np.int64)
    keys = np.empty((point_count, point_count, 2))
    scratch = np.empty((2, 2 * point_count), np.int64)
    hashes = np.arange(2 * point_count).astype(np.uint64)
    move_end(forest, 0, low)
    move_end(forest, 1, high)
    for point in range(point_count if in_order else 0):
        update_nearest(forest, 0, point, point)
        update_nearest(forest, 1, point, point)

    count, depth, tree_count, work, previous_hash = point_count, 0, 0, 0, np.uint64(0)
    while True:
        if in_order:
            count = merge_in_order(forest, count, False)
        else:
            count = merge_mutual(forest, count, scratch[0], scratch[1])
        if count > 1:
            _save_state(forest, count, saved[depth], keys[depth])
            if in_order:
                remaining_count, is_valid = merge_block(
                    forest, count, cluster_count if count > cluster_count else 1
                )
                if is_valid:
                    count = remaining_count
                    continue
                _restore_state(forest, remaining_count, count, saved[depth], keys[depth])
                narrowed_high = narrow_in_order(forest, count, low, high)
            else:
                narrowed_high = narrow_mutual(forest, count, low, high)
            if narrowed_high == high:
                raise ArithmeticError("rounding errors made the order of the links inconsistent")
            spans[depth, 0], spans[depth, 1], spans[depth, 2] = count, narrowed_high + 1, high
            depth, high, work = depth + 1, narrowed_high, work + count * count
            continue
        while low <= high and tree_count < capacity:
            last = _find_cut_steps(forest, cut_steps[tree_count], scratch[0], low, high)
            tree_hash = _hash_tree(forest.children, cut_steps[tree_count], hashes)
            if tree_hash != previous_hash:
                starts[tree_count], children[tree_count] = low, forest.children
                tree_count, previous_hash = tree_count + 1, tree_hash
            low = last + 1
        if not depth or tree_count == capacity or work > _MAX_WORK_PER_CALL:
            return starts[:tree_count], children[:tree_count], cut_steps[:tree_count], low - 1
        depth -= 1
        count, low, high = spans[depth]
        _restore_state(forest, 1, count, saved[depth], keys[depth])
        move_end(forest, 1, high)
        narrow_end(forest, 0, low, count, in_order)


@non_allocating
def _save_state(forest: ClusterForest, count: int, saved: Ints, keys: Floats) -> None:
    for index, x in enumerate(forest.active_nodes[:count]):
        saved[index, 0] = x
        saved[index, 1] = forest.nearest[0, x]
        saved[index, 2] = forest.nearest[1, x]
        keys[index, 0], keys[index, 1] = forest.keys[0, x], forest.keys[1, x]


@non_allocating
def _restore_state(
    forest: ClusterForest, current_count: int, count: int, saved: Ints, keys: Floats
) -> None:
    for x in forest.active_nodes[:current_count]:
        forest.is_active[x] = False
    for index in range(count):
        x = forest.active_nodes[index] = saved[index, 0]
        forest.nearest[0, x], forest.nearest[1, x] = saved[index, 1], saved[index, 2]
        forest.keys[0, x], forest.keys[1, x] = keys[index]
        forest.is_active[x] = True


@non_allocating
def _find_cut_steps(
    forest: ClusterForest, cut_steps: Ints, open_steps: Ints, low: int, high: int
) -> int:
    """Fill `cut_steps` with the highest merges at tick `low`; return the last tick they hold."""
    point_count = len(forest.first)
    open_steps[0], count = point_count - 2, 1
    for cut_index in range(len(cut_steps)):
        if forest.rule == SIZED:
            cut_steps[cut_index] = point_count - 2 - cut_index
            continue
        latest = 0
        for index in range(1, count):
            link = _get_step_link(forest, open_steps[latest])
            other = _get_step_link(forest, open_steps[index])
            latest = (
                index if is_shorter(forest.rule, get_tick_midpoint(low), link, other) else latest
            )
        cut_steps[cut_index], count = open_steps[latest], count - 1
        open_steps[latest] = open_steps[count]
        for step in open_steps[:count]:
            link, other = _get_step_link(forest, cut_steps[cut_index]), _get_step_link(forest, step)
            if is_shorter(forest.rule, get_tick_midpoint(high), link, other):
                high = find_crossing_tick(forest.rule, other, link, low, high) - 1
        for child in forest.children[cut_steps[cut_index]]:
            open_steps[count], count = child - point_count, count + (child >= point_count)
    return high


@inlined
def _get_step_link(forest: ClusterForest, step: int) -> Link:
    links = forest.links
    return links[step, 0], links[step, 1], links[step, 2], links[step, 3]


@non_allocating
def _hash_tree(children: Ints, cut_steps: Ints, hashes: NDArray[np.uint64]) -> np.uint64:
    """Return a hash of a tree and its cut, which does not depend on the order of the merges."""
    point_count = len(children) + 1
    for step in range(point_count - 1):
        node_hash = (
            hashes[children[step, 0]] * np.uint64(0x9E3779B97F4A7C15) + hashes[children[step, 1]]
        )
        node_hash = (node_hash ^ (node_hash >> np.uint64(29)) ^ np.uint64(2**62)) * np.uint64(
            0xBF58476D1CE4E5B9
        )
        hashes[point_count + step] = node_hash ^ (node_hash >> np.uint64(32))
    tree_hash: np.uint64 = hashes[2 * point_count - 2]
    for step in cut_steps:
        tree_hash += hashes[point_count + step]
    return tree_hash


@kernel
def build_tree_from_means(table: Floats, gamma: float) -> tuple[Ints, Floats]:
    """Return the size-weighted tree of `table` from the clusters' means, in linear memory.

    It equals the result of :func:`build_tree`, except that rounding may break ties differently.

    A heap holds each node's link to its nearest older node. If that node has been merged, the link
    is still a lower bound, and is recomputed when popped. Merged nodes leave holes in the arrays,
    which are compacted in batches.
    """
    point_count = len(table)
    children, links = np.empty((point_count - 1, 2), np.int64), np.zeros((point_count - 1, 4))
    means, sizes = np.empty((table.shape[1], 2 * point_count)), np.ones(2 * point_count, np.int64)
    nodes, indices, used_count = np.arange(2 * point_count), np.arange(2 * point_count), point_count
    powers = np.arange(2 * point_count + 1, dtype=np.float64) ** gamma
    distances = np.empty(_BLOCK_SIZE)
    means[:, :point_count] = (table - table[0]).T
    inverses, last = 1 / powers, np.arange(2 * point_count)
    powers[0] = np.inf  # so that merged nodes, of size 0, are infinitely far

    def find_link(index: int) -> tuple[float, int, int]:
        key, other = _find_nearest_mean(means, sizes, powers, inverses, index, distances)
        return key, nodes[index], nodes[other]

    heap = [find_link(index) for index in range(1, point_count)]
    heapq.heapify(heap)
    step = 0
    while step < point_count - 1:
        _, x, y = heapq.heappop(heap)
        a, b = indices[x], indices[y]
        if a >= 0 and b < 0:
            heapq.heappush(heap, find_link(a))
        if a < 0 or b < 0 or a == b:
            continue
        p, q, difference = sizes[a], sizes[b], means[:, b] - means[:, a]
        children[step] = (x, y) if last[x] < last[y] else (y, x)
        last[point_count + step] = max(last[x], last[y])
        links[step, 0], links[step, 1] = (difference**2).sum(), p * q / (p + q)
        means[:, used_count], sizes[used_count] = means[:, a] + difference * (q / (p + q)), p + q
        nodes[used_count], indices[point_count + step] = point_count + step, used_count
        sizes[a], sizes[b], indices[x], indices[y] = 0, 0, -1, -1
        step, used_count = step + 1, used_count + 1
        if 8 * (point_count - step) < 7 * used_count:
            active = np.flatnonzero(sizes[:used_count])
            used_count = len(active)
            means[:, :used_count] = means[:, active]
            sizes[:used_count], nodes[:used_count] = sizes[active], nodes[active]
            indices[nodes[:used_count]] = np.arange(used_count)
        heapq.heappush(heap, find_link(used_count - 1))
    return children, links


@non_allocating
def _find_nearest_mean(
    means: Floats, sizes: Ints, powers: Floats, inverses: Floats, index: int, distances: Floats
) -> tuple[float, int]:
    """Return the minimum key from `index` to an earlier active mean, and that mean's index.

    Return infinity and `index` if there is none.
    """
    min_key, nearest, size = np.inf, index, sizes[index]
    min_weight = powers[size] * inverses[size + 1]  # the weight towards a single point
    for start in range(0, index, _BLOCK_SIZE):
        block = distances[: min(_BLOCK_SIZE, index - start)]
        for other in range(len(block)):
            block[other] = 0
        for column in range(len(means)):
            coordinate, others = means[column, index], means[column, start:]
            for other in range(len(block)):
                block[other] += (others[other] - coordinate) ** 2
        for other, distance in enumerate(block):
            if distance * min_weight < min_key:
                other_size = sizes[start + other]
                key = distance * powers[size] * powers[other_size] * inverses[size + other_size]
                if key < min_key:
                    min_key, nearest = key, start + other
    return min_key, nearest
