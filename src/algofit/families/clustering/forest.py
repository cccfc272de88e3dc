"""The state of agglomerative clustering, and the ordering of links between clusters.

Nodes are numbered as in SciPy: the points, then one node per merge. A node is *active* until it is
merged. Each merge writes a row of links to the clusters that are active at that time. Rows never
change, so a sweep backtracks by restoring only the active nodes and their nearest neighbours.

The parameter ranges over an interval with two *ends*, 0 (left) and 1 (right). A node has a nearest
neighbour at each end.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import inlined, inlined_in_ir, non_allocating
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.ticks import get_tick_midpoint

type Link = tuple[float, float, float, float]
"""Two values that define a cluster pair's distance, then each cluster's last point, larger first.

Under ``BLEND`` and ``MIXED`` the values are the distances at parameter 0 and 1. Under ``SIZED``
they are the squared distance of the means, and the weight p * q / (p + q) for sizes p and q.
"""

BLEND, SIZED, MIXED = 0, 1, 2
NO_NODE = -1

_KEY_TOLERANCE = 1e-11  # relative; rounding may have misordered keys this close
_PREFETCH_THRESHOLD = 2000  # active nodes, above which the links exceed the cache
_SUM_TOLERANCE = 1e-13  # relative; sums this close differ only by summation order


class ClusterForest(NamedTuple):
    """The state of one run or sweep.

    Attributes
    ----------
    end_count
        1 for a run at a single parameter value, 2 for a sweep over an interval.
    first, second
        The two link values of each pair of points: distances under ``BLEND``, otherwise squares.
    rows, row_index
        The link values of merged nodes, as ``rows[row_index[node], last_point[other]]``.
    last_point
        The highest point index in each node's cluster.
    active_nodes, is_active
        The unmerged nodes in order of creation, and a mask of them. Functions take the number of
        active nodes as `count`.
    nearest, keys
        By end and node, the nearest neighbour and a key that is monotone in its distance.
    parameters, powers
        By end, the parameter value, and each cluster size to that power with its reciprocal.
    """

    rule: int
    end_count: int
    first: Floats
    second: Floats
    rows: Floats
    row_index: Ints
    size: Ints
    last_point: Ints
    children: Ints
    links: Floats
    active_nodes: Ints
    is_active: NDArray[np.bool_]
    nearest: Ints
    keys: Floats
    parameters: Floats
    powers: Floats


def allocate_rows(rule: int, point_count: int) -> Floats:
    """Allocate a forest's `rows`. Unlike an allocation in a kernel, NumPy's uses huge pages."""
    return np.empty((point_count, point_count, 1 if rule == SIZED else 2))


@inlined_in_ir
def create_forest(
    rule: int, first: Floats, second: Floats, rows: Floats, end_count: int
) -> ClusterForest:
    """Return a forest in which each point is its own cluster."""
    point_count, node_count = len(first), 2 * len(first)
    return ClusterForest(
        rule,
        end_count,
        first,
        second,
        rows,
        np.zeros(node_count, np.int64),
        np.ones(node_count, np.int64),
        np.arange(node_count),
        np.empty((point_count - 1, 2), np.int64),
        np.empty((point_count - 1, 4)),
        np.arange(point_count),
        np.arange(node_count) < point_count,
        np.full((2, node_count), NO_NODE),
        np.zeros((2, node_count)),
        np.zeros(2),
        np.ones((2, point_count + 1, 2)),
    )


@non_allocating
def move_end(forest: ClusterForest, end: int, tick: int) -> None:
    """Set the parameter at `end` to the midpoint of `tick`."""
    forest.parameters[end] = get_tick_midpoint(tick)
    for size in range(2, len(forest.first) + 1 if forest.rule == SIZED else 0):
        power = size ** get_tick_midpoint(tick)
        forest.powers[end, size, 0], forest.powers[end, size, 1] = power, 1 / power


@inlined
def _get_stored_values(forest: ClusterForest, x: int, y: int) -> tuple[float, float]:
    newer, older = max(x, y), min(x, y)
    if newer < len(forest.first):
        return forest.first[x, y], forest.second[x, y]
    row, column = forest.row_index[newer], forest.last_point[older]
    return forest.rows[row, column, 0], forest.rows[row, column, -1]


@inlined
def get_link(forest: ClusterForest, x: int, y: int) -> Link:
    """Return the link of nodes `x` and `y`."""
    u, v = _get_stored_values(forest, x, y)
    if forest.rule == SIZED:
        v = forest.size[x] * forest.size[y] / (forest.size[x] + forest.size[y])
    p, q = float(forest.last_point[x]), float(forest.last_point[y])
    return u, v, max(p, q), min(p, q)


@inlined
def compute_key(forest: ClusterForest, end: int, x: int, y: int) -> float:
    """Return the distance of nodes `x` and `y` at `end`, up to rounding error."""
    return _evaluate_key(forest, end, _get_stored_values(forest, x, y), x, y)


@inlined
def _evaluate_key(
    forest: ClusterForest, end: int, stored: tuple[float, float], x: int, y: int
) -> float:
    u, v = stored
    if forest.rule != SIZED:
        return max((1 - forest.parameters[end]) * u + forest.parameters[end] * v, 0.0)
    powers, p, q = forest.powers, forest.size[x], forest.size[y]
    return u * powers[end, p, 0] * powers[end, q, 0] * powers[end, p + q, 1]  # type: ignore[no-any-return]


@non_allocating
def is_shorter(rule: int, parameter: float, a: Link, b: Link) -> bool:
    """Return whether link `a` is shorter than `b` at `parameter`. Runs and sweeps both use this.

    Ties are broken by the clusters' last points, which a merge can only raise. So a merged cluster
    is never nearer than both of its parts, ties included, except under ``SIZED``.
    """
    du, dv = a[0] - b[0], a[1] - b[1]
    tolerance = _SUM_TOLERANCE * (
        0 if rule == BLEND else a[0] if rule == SIZED else abs(a[0]) + abs(a[1])
    )
    du, dv = du * (abs(du) > tolerance), dv * (abs(dv) > tolerance)
    if rule != SIZED:
        excess = (1 - parameter) * du + parameter * dv
    elif a[1] == b[1] or a[0] == 0 or b[0] == 0:
        excess = du
    else:
        excess = (math.log(a[0] / b[0]) if du else 0.0) + parameter * math.log(a[1] / b[1])
    return excess < 0 if excess else a[2:] < b[2:]


@non_allocating
def find_crossing_tick(rule: int, leader: Link, other: Link, low: int, high: int) -> int:
    """Bisect for the first tick at which `other` is shorter than `leader`.

    `leader` must be the shorter link at tick `low`, and `other` at tick `high`.
    """
    while high - low > 1:
        tick = (low + high) // 2
        low, high = (
            (low, tick)
            if is_shorter(rule, get_tick_midpoint(tick), other, leader)
            else (tick, high)
        )
    return high


@inlined
def is_clearly_less(key: float, other_key: float) -> bool:
    """Return whether `key` is below `other_key` by more than rounding error."""
    return key < other_key * (1 - _KEY_TOLERANCE)


@non_allocating
def update_nearest(forest: ClusterForest, end: int, x: int, count: int) -> None:
    """Store the nearest neighbour of `x` at `end`, among the first `count` active nodes."""
    nearest, min_key = NO_NODE, math.inf
    for y in forest.active_nodes[:count]:
        key = compute_key(forest, end, x, y) if y != x else math.nan
        if key * (1 - _KEY_TOLERANCE) <= min_key and (
            is_clearly_less(key, min_key)
            or is_shorter(
                forest.rule,
                forest.parameters[end],
                get_link(forest, x, y),
                get_link(forest, x, nearest),
            )
        ):
            nearest, min_key = y, key
    forest.nearest[end, x], forest.keys[end, x] = nearest, min_key


@inlined
def _compute_merged_values(
    forest: ClusterForest, a: int, b: int, merged_link: Link, c: int
) -> tuple[float, float]:
    """Return the link values between `c` and the union of `a` and `b` (Lance-Williams update)."""
    (ua, va), (ub, vb) = _get_stored_values(forest, a, c), _get_stored_values(forest, b, c)
    p, q, r = forest.size[a], forest.size[b], forest.size[c]
    if forest.rule == BLEND:
        return min(ua, ub), max(va, vb)
    if forest.rule == SIZED:
        s, t = p / (p + q), q / (p + q)
        u = max(s * ua + t * ub - s * t * merged_link[0], 0.0)
        return u, u
    u = ((p + r) * ua + (q + r) * ub - r * merged_link[0]) / (p + q + r)
    return u, ((p + r) * va + (q + r) * vb - r * merged_link[1]) / (p + q + r)


@non_allocating
def compute_key_to_merged(forest: ClusterForest, end: int, node: int, merged_node: int) -> float:
    """Return the key from `node` to `merged_node`, which became inactive before `node` existed."""
    a, b = forest.children[node - len(forest.first)]
    return _evaluate_key(
        forest,
        end,
        _compute_merged_values(forest, a, b, get_link(forest, a, b), merged_node),
        node,
        merged_node,
    )


@non_allocating
def _prefetch_links(forest: ClusterForest, a: int, b: int, count: int) -> None:
    """Read the links of newer nodes to `a` and `b` in a tight loop, so cache misses overlap."""
    total, rows, p, q = 0.0, forest.rows, forest.last_point[a], forest.last_point[b]
    for c in forest.active_nodes[:count]:
        if c >= len(rows):
            total += rows[forest.row_index[c], p, 0] * (c > a) + rows[forest.row_index[c], q, 0] * (
                c > b
            )
    # The store keeps the loop from being optimized away. This key is never read again.
    forest.keys[0, a] = total


@non_allocating
def merge_nodes(forest: ClusterForest, a: int, b: int, count: int, row: int) -> int:
    """Merge `a` and `b` of `count` active nodes. Return the new node, whose links go to `row`."""
    step = len(forest.first) - count
    node, merged_link = len(forest.first) + step, get_link(forest, a, b)
    a, b = (a, b) if forest.last_point[a] < forest.last_point[b] else (b, a)
    active_index = 0
    if count > _PREFETCH_THRESHOLD:
        _prefetch_links(forest, a, b, count)
    for c in forest.active_nodes[:count]:
        if c == a or c == b:  # noqa: SIM109 (a tuple is slower)
            continue
        u, v = _compute_merged_values(forest, a, b, merged_link, c)
        forest.rows[row, forest.last_point[c], 0], forest.rows[row, forest.last_point[c], -1] = u, v
        forest.active_nodes[active_index] = c
        active_index += 1
    forest.active_nodes[active_index], forest.row_index[node] = node, row
    forest.size[node], forest.last_point[node] = (
        forest.size[a] + forest.size[b],
        forest.last_point[b],
    )
    forest.is_active[a], forest.is_active[b], forest.is_active[node] = False, False, True
    forest.nearest[0, node] = forest.nearest[1, node] = NO_NODE
    forest.children[step, 0], forest.children[step, 1] = a, b
    for part in range(4):
        forest.links[step, part] = merged_link[part]
    return node
