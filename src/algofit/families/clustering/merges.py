"""Find merges that are valid on a whole interval of ticks, and narrow the interval if none is.

Distances, or their logarithms, are linear in the parameter. So a link that is shorter than another
at both ends is shorter throughout.
"""

import math

from algofit.families.clustering.forest import (
    NO_NODE,
    ClusterForest,
    compute_key,
    compute_key_to_merged,
    find_crossing_tick,
    get_link,
    is_clearly_less,
    is_shorter,
    merge_nodes,
    move_end,
    update_nearest,
)
from algofit.pieces.kernel import non_allocating
from algofit.pieces.landscape import Ints

_MAX_BLOCK_LENGTH = 24

# In-order merging: the closest pair merges first. Each node stores its nearest older node. If that
# one has been merged, their link is still a lower bound, and is recomputed only when it is the
# minimum.


@non_allocating
def narrow_end(forest: ClusterForest, end: int, tick: int, count: int, in_order: bool) -> None:
    """Move `end` inwards to `tick`. A neighbour that was nearest at both ends remains valid."""
    move_end(forest, end, tick)
    for position, x in enumerate(forest.active_nodes[:count]):
        is_unchanged = forest.nearest[0, x] == forest.nearest[1, x] != NO_NODE
        if in_order and is_unchanged:
            forest.keys[end, x] = compute_key(forest, end, x, forest.nearest[end, x])
        elif in_order:
            update_nearest(forest, end, x, position)
        elif not is_unchanged:
            forest.nearest[end, x] = NO_NODE


@non_allocating
def _find_closest_pair(forest: ClusterForest, end: int, count: int) -> tuple[int, int]:
    nearest, keys = forest.nearest[end], forest.keys[end]
    while True:
        best, best_position, min_key = NO_NODE, 0, math.inf
        for position in range(1, count):
            x = forest.active_nodes[position]
            if not is_clearly_less(min_key, keys[x]) and (
                is_clearly_less(keys[x], min_key)
                or is_shorter(
                    forest.rule,
                    forest.parameters[end],
                    get_link(forest, x, nearest[x]),
                    get_link(forest, best, nearest[best]),
                )
            ):
                best, best_position, min_key = x, position, keys[x]
        if forest.is_active[nearest[best]]:
            return best, nearest[best]
        update_nearest(forest, end, best, best_position)


@non_allocating
def merge_in_order(forest: ClusterForest, count: int, reuse_rows: bool) -> int:
    """Merge while the closest pair is the same at both ends, and return the active node count.

    `reuse_rows` overwrites the rows of merged nodes, which saves memory but prevents backtracking.
    """
    point_count, row_count = len(forest.first), 0
    while count > 1:
        a, b = _find_closest_pair(forest, 0, count)
        if forest.end_count == 2 and (a, b) != _find_closest_pair(forest, 1, count):
            break
        row = point_count - count
        if reuse_rows:
            row, row_count = (
                (forest.row_index[a], row_count) if a >= point_count else (row_count, row_count + 1)
            )
        count = _merge_and_update(forest, a, b, count, row)
    return count


@non_allocating
def _merge_and_update(forest: ClusterForest, a: int, b: int, count: int, row: int) -> int:
    node = merge_nodes(forest, a, b, count, row)
    for end in range(forest.end_count):
        update_nearest(forest, end, node, count - 2)
    return count - 1


@non_allocating
def merge_block(forest: ClusterForest, count: int, min_count: int) -> tuple[int, bool]:
    """Try a block of merges whose order, but not whose set, varies over the interval.

    The block is valid if each merge is shorter than the other links of its two nodes, and than
    every link that remains after the block. At least `min_count` nodes stay active. Return the
    active node count and whether the block is valid; if it is not, the caller must restore.
    """
    point_count = len(forest.first)
    first_step, max_left_key, max_right_key = point_count - count, 0.0, 0.0
    a, b = _find_closest_pair(forest, 0, count)
    while a < point_count + first_step and count > max(
        min_count, point_count - first_step - _MAX_BLOCK_LENGTH
    ):
        update_nearest(forest, 1, a, count)
        update_nearest(forest, 1, b, count)
        if forest.nearest[1, a] != b or forest.nearest[1, b] != a:
            break
        max_left_key = max(max_left_key, compute_key(forest, 0, a, b))
        max_right_key = max(max_right_key, compute_key(forest, 1, a, b))
        step = point_count - count
        count = _merge_and_update(forest, a, b, count, step)
        if count == 1 or not _is_clear_of_steps(forest, step, first_step):
            break
        (a, b), (x, y) = _find_closest_pair(forest, 0, count), _find_closest_pair(forest, 1, count)
        if is_clearly_less(max_left_key, compute_key(forest, 0, a, b)) and is_clearly_less(
            max_right_key, compute_key(forest, 1, x, y)
        ):
            return count, True
    return count, False


@non_allocating
def _is_clear_of_steps(forest: ClusterForest, step: int, first_step: int) -> bool:
    """Return whether the node of `step` is too far to disturb the merges since `first_step`."""
    node = len(forest.first) + step
    for earlier in range(first_step, step):
        a, b = forest.children[earlier]
        for end in range(2):
            competing_key = min(
                compute_key_to_merged(forest, end, node, a),
                compute_key_to_merged(forest, end, node, b),
            )
            if not is_clearly_less(compute_key(forest, end, a, b), competing_key):
                return False
    return True


@non_allocating
def narrow_in_order(forest: ClusterForest, count: int, low: int, high: int) -> int:
    """Move the right end to the last tick at which the left end's closest pair is the closest."""
    a, b = _find_closest_pair(forest, 0, count)
    while low < high:
        x, y = _find_closest_pair(forest, 1, count)
        if (x, y) == (a, b):
            break
        high = (
            find_crossing_tick(
                forest.rule, get_link(forest, a, b), get_link(forest, x, y), low, high
            )
            - 1
        )
        narrow_end(forest, 1, high, count, True)
    return high


# Any-order merging: under a reducible rule, mutual nearest neighbours eventually merge. A sweep
# then branches on trees, which are far fewer than merge sequences. Each node stores its nearest
# among all active nodes.


@non_allocating
def _find_nearest(forest: ClusterForest, end: int, x: int, count: int) -> int:
    if forest.nearest[end, x] == NO_NODE or not forest.is_active[forest.nearest[end, x]]:
        update_nearest(forest, end, x, count)
    return forest.nearest[end, x]  # type: ignore[no-any-return]


@non_allocating
def merge_mutual(forest: ClusterForest, count: int, chain: Ints, is_blocked: Ints) -> int:
    """Merge all pairs that are mutually nearest at both ends, and return the active node count.

    This follows nearest-neighbour chains at the left end. If a chain ends in a pair that is not
    mutual at the right end, its nodes are marked in `is_blocked`.
    """
    previous_count = count + 1
    while 1 < count < previous_count:
        previous_count, position, length = count, 0, 0
        for x in forest.active_nodes[:count]:
            is_blocked[x] = False
        while count > 1 and position < count:
            if not length:
                chain[0], length = forest.active_nodes[position], 1
            x = chain[length - 1]
            y = x if is_blocked[x] else _find_nearest(forest, 0, x, count)
            if not is_blocked[y] and length < count and (length == 1 or y != chain[length - 2]):
                chain[length], length = y, length + 1
            elif (
                not is_blocked[y]
                and _find_nearest(forest, 1, x, count) == y
                and _find_nearest(forest, 1, y, count) == x
            ):
                is_blocked[merge_nodes(forest, x, y, count, len(forest.first) - count)] = False
                count, length = count - 1, length - 2
            else:
                for x in chain[:length]:
                    is_blocked[x] = True
                position, length = position + 1, 0
    return count


@non_allocating
def narrow_mutual(forest: ClusterForest, count: int, low: int, high: int) -> int:
    """Move the right end to the last tick at which the left end's closest pair is mutual."""
    a, b, min_key = NO_NODE, NO_NODE, math.inf
    for x in forest.active_nodes[:count]:
        y = _find_nearest(forest, 0, x, count)
        if (
            x < y
            and _find_nearest(forest, 0, y, count) == x
            and compute_key(forest, 0, x, y) < min_key
        ):
            a, b, min_key = x, y, compute_key(forest, 0, x, y)
    for x, y in ((a, b), (b, a)):
        while a != NO_NODE and low < high and _find_nearest(forest, 1, x, count) != y:
            competing_link = get_link(forest, x, forest.nearest[1, x])
            high = (
                find_crossing_tick(forest.rule, get_link(forest, x, y), competing_link, low, high)
                - 1
            )
            narrow_end(forest, 1, high, count, False)
    return high
