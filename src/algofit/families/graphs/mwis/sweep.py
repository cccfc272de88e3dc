"""Incremental sweep over rho that enumerates all greedy independent sets.

A vertex is removed from the graph when it or one of its neighbours is selected. Its *removal
stamp* identifies that selection, and follows from the neighbours' removal stamps by a few score
comparisons. Each comparison also returns its *expiry*: the first moment (an encoded rho, see
:mod:`algofit.pieces.ratios`) at which its result may change. The vertex is then recomputed, and any
change propagates to its neighbours. Thus two distant selections that swap order cost nothing,
whereas an execution tree would branch.

Stamps order the selections of a greedy run without materializing the run. A selection can raise
other scores above its own, so selections are not sorted by score. The *stamp* of a selection lists
the earlier selections that scored less than all selections since, followed by the selection itself.
The lexicographic order of the stamps, with higher scores first, is the selection order. The stamp
of a vertex follows from its score and the stamp of the selection that last changed that score.

Stamps are stored as the nodes of a prefix tree: the path from the root to a node is its list.
"""

from typing import NamedTuple

import numpy as np

from algofit.families.graphs.mwis.greedy import (
    GreedyRule,
    get_neighbours,
    get_score_line,
    select_vertices,
)
from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.ratios import NEVER, compare_ratios, get_stop_moment

EMPTY_STAMP = 0
"""The root of the prefix tree, which precedes every selection."""

_UNKNOWN = -1


class Stamps(NamedTuple):
    """The prefix tree of stamps, as parallel arrays whose first ``size[0]`` entries are in use."""

    parent: Ints
    depth: Ints
    vertex: Ints
    degree: Ints
    size: Ints


@kernel
def allocate_stamps(capacity: int) -> Stamps:
    """Return a tree for up to `capacity` stamps that contains only the empty stamp."""
    fields = np.zeros((4, capacity), np.int64)
    return Stamps(fields[0], fields[1], fields[2], fields[3], np.ones(1, np.int64))


@inlined
def _compare_scores(
    rule: GreedyRule, stamps: Stamps, node: int, vertex: int, degree: int, now: int
) -> tuple[bool, int]:
    last = get_score_line(rule, stamps.vertex[node], stamps.degree[node])
    return compare_ratios(last, get_score_line(rule, vertex, degree), now)


@inlined
def derive_stamp(
    rule: GreedyRule, stamps: Stamps, cause: int, vertex: int, degree: int, now: int
) -> tuple[int, int]:
    """Return the stamp of `vertex` and its expiry, given that stamp `cause` set its `degree`.

    The next call overwrites the returned stamp unless :func:`store_stamp` is called first.
    """
    expiry = NEVER
    while cause != EMPTY_STAMP:
        is_higher, change = _compare_scores(rule, stamps, cause, vertex, degree, now)
        expiry = min(expiry, change)
        if not is_higher:
            break
        cause = stamps.parent[cause]
    node = stamps.size[0]
    stamps.parent[node], stamps.depth[node] = cause, stamps.depth[cause] + 1
    stamps.vertex[node], stamps.degree[node] = vertex, degree
    return node, expiry


@inlined
def store_stamp(stamps: Stamps) -> None:
    """Make the stamp that :func:`derive_stamp` last returned permanent."""
    stamps.size[0] += 1


@inlined
def is_full(stamps: Stamps, extra_count: int) -> bool:
    """Return whether storing `extra_count` more stamps would exhaust the capacity."""
    return bool(stamps.size[0] + extra_count >= len(stamps.parent))


@non_allocating
def compare_stamps(rule: GreedyRule, stamps: Stamps, a: int, b: int, now: int) -> tuple[int, int]:
    """Return the order of stamps `a` and `b` at moment `now`, and the expiry of that order.

    The order is negative if `a` is earlier, positive if it is later, and 0 if they are equal.
    """
    depth_difference = stamps.depth[a] - stamps.depth[b]
    for _ in range(depth_difference):
        a = stamps.parent[a]
    for _ in range(-depth_difference):
        b = stamps.parent[b]
    first, second = EMPTY_STAMP, EMPTY_STAMP
    while a != b:
        if stamps.vertex[a] != stamps.vertex[b] or stamps.degree[a] != stamps.degree[b]:
            first, second = a, b
        a, b = stamps.parent[a], stamps.parent[b]
    if first == EMPTY_STAMP:
        return depth_difference, NEVER
    is_higher, change = _compare_scores(
        rule, stamps, first, stamps.vertex[second], stamps.degree[second], now
    )
    return (-1 if is_higher else 1), change


class EventQueue(NamedTuple):
    """A binary heap of vertices, keyed by stamp. The first ``size[0]`` entries are in use."""

    stamp: Ints
    vertex: Ints
    size: Ints


@kernel
def allocate_queue(capacity: int) -> EventQueue:
    """Return an empty queue for up to `capacity` events."""
    return EventQueue(
        np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.zeros(1, np.int64)
    )


@inlined
def push_event(
    rule: GreedyRule, stamps: Stamps, queue: EventQueue, event_stamp: int, vertex: int, now: int
) -> None:
    """Insert `vertex` into `queue` with the key `event_stamp`."""
    position = queue.size[0]
    queue.size[0] += 1
    while (
        position
        and compare_stamps(rule, stamps, event_stamp, queue.stamp[(position - 1) // 2], now)[0] < 0
    ):
        parent = (position - 1) // 2
        queue.stamp[position], queue.vertex[position] = queue.stamp[parent], queue.vertex[parent]
        position = parent
    queue.stamp[position], queue.vertex[position] = event_stamp, vertex


@inlined
def pop_event(rule: GreedyRule, stamps: Stamps, queue: EventQueue, now: int) -> tuple[int, int]:
    """Remove the event with the earliest stamp from `queue`, and return its stamp and vertex."""
    first = queue.stamp[0], queue.vertex[0]
    queue.size[0] -= 1
    last, position = queue.size[0], 0
    while 2 * position + 1 < last:
        child = 2 * position + 1
        if child + 1 < last:
            child += (
                compare_stamps(rule, stamps, queue.stamp[child + 1], queue.stamp[child], now)[0] < 0
            )
        if compare_stamps(rule, stamps, queue.stamp[last], queue.stamp[child], now)[0] <= 0:
            break
        queue.stamp[position], queue.vertex[position] = queue.stamp[child], queue.vertex[child]
        position = child
    queue.stamp[position], queue.vertex[position] = queue.stamp[last], queue.vertex[last]
    return first


class _SweepState(NamedTuple):
    rule: GreedyRule
    stamps: Stamps
    removal_stamp: Ints
    expiry: Ints  # segment tree of minima, with one leaf per vertex in its second half
    proposal: Ints  # the removal stamp implied by the neighbours' removal stamps
    queue: EventQueue  # vertices whose two stamps differ, keyed by the earlier one
    scratch: Ints


@kernel
def sweep_independent_sets(
    rule: GreedyRule, weights: Floats, start: int, end: int, max_visits: int
) -> tuple[Ints, Floats]:
    """Return the moments from `start` to `end` at which the set's weight changes, and the weights.

    The sweep stops early after about `max_visits` vertex updates; the last moment is where it ends.
    """
    count = len(weights)
    capacity = 8 * count + 64
    state = _SweepState(
        rule,
        allocate_stamps(capacity),
        np.empty(count, np.int64),
        np.full(2 * count + 2, NEVER),
        np.empty(count, np.int64),
        allocate_queue(capacity),
        np.empty(count, np.int64),
    )
    weight = _reset_state(state, weights, start)
    moments, scores = [start], [weight]
    while state.expiry[1] <= end:
        now = state.expiry[1]
        gain, visits, has_converged = _propagate_changes(state, weights, now)
        weight = weight + gain if has_converged else _reset_state(state, weights, now)
        max_visits -= visits if has_converged else visits + count
        if max_visits < 0:
            end = get_stop_moment(now, end)
        if weight != scores[-1]:
            moments.append(now)
            scores.append(weight)
    moments.append(end)
    scores.append(weight)
    return np.array(moments), np.array(scores)


@kernel
def _reset_state(state: _SweepState, weights: Floats, now: int) -> float:
    """Recompute all removal stamps by a full greedy run at `now`, and return the set's weight."""
    rule, stamps, removal_stamp = state.rule, state.stamps, state.removal_stamp
    stamps.size[0] = 1
    removal_stamp[:] = _UNKNOWN
    state.queue.size[0] = 0
    selected = select_vertices(rule, now)
    stamp = EMPTY_STAMP
    for vertex in selected:
        degree = 0
        for neighbour in get_neighbours(rule, vertex):
            degree += removal_stamp[neighbour] == _UNKNOWN or not rule.adaptive
        stamp = derive_stamp(rule, stamps, stamp, vertex, degree, now)[0]
        store_stamp(stamps)
        removal_stamp[vertex] = stamp
        for neighbour in get_neighbours(rule, vertex):
            if removal_stamp[neighbour] == _UNKNOWN:
                removal_stamp[neighbour] = stamp
    for vertex in range(len(removal_stamp)):
        state.proposal[vertex] = removal_stamp[vertex]
        _set_expiry(state, vertex, _compute_removal_stamp(state, vertex, now)[1])
    return float(weights[selected].sum())


@non_allocating
def _propagate_changes(state: _SweepState, weights: Floats, now: int) -> tuple[float, int, bool]:
    """Update the vertices that expire at `now`, and propagate the changes to their neighbours.

    Return the change of the set's weight, the number of vertex updates, and whether propagation
    converged. If it did not, :func:`_reset_state` is cheaper. Changes are applied in stamp order,
    because otherwise provisional values would propagate ahead of their corrections.
    """
    rule, stamps, removal_stamp, count = state.rule, state.stamps, state.removal_stamp, len(weights)
    gain, visits, visit_limit = 0.0, 0, 40 + count // 4
    while state.expiry[1] <= now:
        if is_full(stamps, 1):
            return gain, visits, False
        node = 1
        while node <= count:
            node = 2 * node + (state.expiry[2 * node] > now)
        _update_vertex(state, node - count - 1, now)
        visits += 1

    while state.queue.size[0]:
        event_stamp, vertex = pop_event(rule, stamps, state.queue, now)
        old, new = removal_stamp[vertex], state.proposal[vertex]
        if new == old or (event_stamp != old and event_stamp != new):  # stale event
            continue
        if visits > visit_limit or is_full(stamps, len(get_neighbours(rule, vertex))):
            return gain, visits, False
        removal_stamp[vertex] = new
        was_selected, is_selected = stamps.vertex[old] == vertex, stamps.vertex[new] == vertex
        gain += weights[vertex] * (int(is_selected) - int(was_selected))
        if not (rule.adaptive or was_selected or is_selected):
            continue
        for neighbour in get_neighbours(rule, vertex):
            if _is_affected(state, neighbour, event_stamp, new, now):
                _update_vertex(state, neighbour, now)
                visits += 1
    return gain, visits, True


@inlined
def _is_affected(state: _SweepState, vertex: int, event_stamp: int, new: int, now: int) -> bool:
    """Return whether `vertex` is still in the graph at `event_stamp`, when a neighbour changes.

    `new` is the neighbour's new removal stamp. The expiry of an unaffected `vertex` may be lowered.
    """
    sign, change = compare_stamps(
        state.rule, state.stamps, state.removal_stamp[vertex], event_stamp, now
    )
    if sign >= 0:
        return True
    if event_stamp != new:
        change = compare_stamps(state.rule, state.stamps, state.removal_stamp[vertex], new, now)[1]
    if change < state.expiry[len(state.removal_stamp) + 1 + vertex]:
        _set_expiry(state, vertex, change)
    return False


@non_allocating
def _update_vertex(state: _SweepState, vertex: int, now: int) -> None:
    """Recompute the removal stamp of `vertex`, and enqueue an event if it changed."""
    rule, stamps, old = state.rule, state.stamps, state.removal_stamp[vertex]
    new, expiry = _compute_removal_stamp(state, vertex, now)
    _set_expiry(state, vertex, expiry)
    sign = compare_stamps(rule, stamps, new, old, now)[0]
    state.proposal[vertex] = new if sign else old
    if sign:
        store_stamp(stamps)
        push_event(rule, stamps, state.queue, new if sign < 0 else old, vertex, now)


@non_allocating
def _compute_removal_stamp(state: _SweepState, vertex: int, now: int) -> tuple[int, int]:
    """Return the removal stamp of `vertex` implied by those of its neighbours, and its expiry."""
    rule = state.rule
    stamps = state.stamps
    removal_stamp = state.removal_stamp
    removals = state.scratch
    neighbours = get_neighbours(rule, vertex)
    expiry = NEVER

    blocker = _UNKNOWN  # stamp of the first selected neighbour
    for neighbour in neighbours:
        if stamps.vertex[removal_stamp[neighbour]] == neighbour:
            is_earlier = blocker == _UNKNOWN
            if not is_earlier:
                sign, change = compare_stamps(rule, stamps, removal_stamp[neighbour], blocker, now)
                is_earlier, expiry = sign < 0, min(expiry, change)
            if is_earlier:
                blocker = removal_stamp[neighbour]

    count = 0  # number of neighbours removed before the blocker, each of which lowers the degree
    for neighbour in neighbours if rule.adaptive else neighbours[:0]:
        removal = removal_stamp[neighbour]
        if stamps.vertex[removal] == neighbour or stamps.vertex[removal] == vertex:
            continue
        if blocker != _UNKNOWN:
            sign, change = compare_stamps(rule, stamps, removal, blocker, now)
            expiry = min(expiry, change)
            if sign >= 0:
                continue
        removals[count] = removal
        count += 1

    if blocker != _UNKNOWN:
        # Fast path: most vertices cannot precede the blocker even at their lowest degree.
        stamp = derive_stamp(rule, stamps, EMPTY_STAMP, vertex, len(neighbours) - count, now)[0]
        sign, change = compare_stamps(rule, stamps, stamp, blocker, now)
        if sign > 0:
            return blocker, min(expiry, change)

    expiry = min(expiry, _sort_stamps(rule, stamps, removals[:count], now))
    for removed_count in range(count + 1):
        cause = removals[removed_count - 1] if removed_count else EMPTY_STAMP
        next_removal = removals[removed_count] if removed_count < count else blocker
        if next_removal == cause:  # one selection removes several neighbours
            continue
        stamp, change = derive_stamp(
            rule, stamps, cause, vertex, len(neighbours) - removed_count, now
        )
        expiry = min(expiry, change)
        if next_removal == _UNKNOWN:
            return stamp, expiry
        sign, change = compare_stamps(rule, stamps, stamp, next_removal, now)
        expiry = min(expiry, change)
        if sign < 0:
            return stamp, expiry
    return blocker, expiry


@inlined
def _sort_stamps(rule: GreedyRule, stamps: Stamps, removals: Ints, now: int) -> int:
    """Sort the stamps `removals` in place by binary insertion, and return the order's expiry."""
    expiry = NEVER
    for end in range(1, len(removals)):
        removal, low, high = removals[end], 0, end
        while low < high:
            middle = (low + high) // 2
            sign, change = compare_stamps(rule, stamps, removal, removals[middle], now)
            expiry = min(expiry, change)
            low, high = (low, middle) if sign < 0 else (middle + 1, high)
        for index in range(end, low, -1):
            removals[index] = removals[index - 1]
        removals[low] = removal
    return expiry


@inlined
def _set_expiry(state: _SweepState, vertex: int, moment: int) -> None:
    """Set the expiry of `vertex` to `moment`, and update its ancestors in the segment tree."""
    expiry, node = state.expiry, len(state.removal_stamp) + 1 + vertex
    while node and expiry[node] != moment:
        expiry[node] = moment
        moment = min(moment, expiry[node ^ 1])
        node //= 2
