"""The greedy independent-set algorithm at one value of rho.

A `moment` is the integer encoding of rho that :mod:`algofit.pieces.ratios` defines.
"""

from typing import NamedTuple

import numpy as np

from algofit.pieces.kernel import inlined, inlined_in_ir, kernel, non_allocating
from algofit.pieces.landscape import Floats, Ints
from algofit.pieces.ratios import (
    LogRatio,
    compare_ratios,
    compute_precise_logs,
    compute_sort_key,
    get_log_ratio,
    is_near_tie,
    rank_ratios,
)
from algofit.problems.graph import Graph


class GreedyRule(NamedTuple):
    """A graph in compressed sparse row form, with the logarithms that determine vertex scores."""

    starts: Ints
    neighbours: Ints
    log_weights: Floats
    log_degrees: Floats  # log(1 + degree), indexed by degree
    adaptive: bool


def build_greedy_rule(graph: Graph, adaptive: bool) -> GreedyRule:
    """Return the greedy rule for `graph`. If `adaptive`, it uses degrees in the residual graph."""
    log_degrees = compute_precise_logs(np.arange(1.0, np.diff(graph.starts).max(initial=0) + 2))
    return GreedyRule(graph.starts, graph.neighbours, graph.weights.logs, log_degrees, adaptive)


@inlined
def get_score_line(rule: GreedyRule, vertex: int, degree: int) -> LogRatio:
    """Return the log score of `vertex` at the given `degree`, as a linear function of rho."""
    return get_log_ratio(rule.log_weights, rule.log_degrees, vertex, degree)


@inlined_in_ir
def get_neighbours(rule: GreedyRule, vertex: int) -> Ints:
    """Return the neighbours of `vertex`."""
    return rule.neighbours[rule.starts[vertex] : rule.starts[vertex + 1]]


@kernel
def select_vertices(rule: GreedyRule, moment: int) -> Ints:
    """Return the vertices that `rule` selects at `moment`, in selection order."""
    degree = rule.starts[1:] - rule.starts[:-1]
    order = rank_ratios(rule.log_weights, rule.log_degrees[degree], moment)
    if rule.adaptive:
        return _select_adaptively(rule, order, degree, moment)
    is_removed = np.zeros(len(order), np.bool_)
    for vertex in order:
        if not is_removed[vertex]:
            for neighbour in get_neighbours(rule, vertex):
                is_removed[neighbour] = True
    return order[~is_removed[order]]


class _Heap(NamedTuple):
    """An indexed max-heap of vertices, keyed by score. Scores never decrease."""

    vertices: Ints
    position: Ints
    degree: Ints
    keys: Floats


@kernel
def _select_adaptively(rule: GreedyRule, order: Ints, degree: Ints, moment: int) -> Ints:
    count = len(order)
    heap = _Heap(order, np.empty(count, np.int64), degree, np.empty(count))
    for position, vertex in enumerate(order):
        heap.position[vertex] = position
        heap.keys[vertex] = compute_sort_key(get_score_line(rule, vertex, degree[vertex]), moment)
    is_removed = np.zeros(count, np.bool_)
    selected, removed = np.empty(count, np.int64), np.empty(count, np.int64)
    size, remaining_count, selected_count = count, count, 0
    while remaining_count:
        best = heap.vertices[0]
        size -= 1
        _sift_down(rule, heap, heap.vertices[size], size, moment)
        if is_removed[best]:
            continue
        selected[selected_count] = best
        selected_count += 1
        is_removed[best] = True
        removed_count = 0
        for neighbour in get_neighbours(rule, best):
            removed[removed_count] = neighbour
            removed_count += not is_removed[neighbour]
            is_removed[neighbour] = True
        remaining_count -= 1 + removed_count
        for neighbour in removed[:removed_count]:
            for vertex in get_neighbours(rule, neighbour):
                if not is_removed[vertex]:
                    degree[vertex] -= 1
                    heap.keys[vertex] = compute_sort_key(
                        get_score_line(rule, vertex, degree[vertex]), moment
                    )
                    _sift_up(rule, heap, vertex, moment)
    return selected[:selected_count]


@inlined
def _has_higher_score(rule: GreedyRule, heap: _Heap, a: int, b: int, moment: int) -> bool:
    if not is_near_tie(heap.keys[a] - heap.keys[b]):
        return bool(heap.keys[a] > heap.keys[b])
    first, second = get_score_line(rule, a, heap.degree[a]), get_score_line(rule, b, heap.degree[b])
    return compare_ratios(first, second, moment)[0]


@inlined
def _set_position(heap: _Heap, vertex: int, position: int) -> None:
    heap.vertices[position] = vertex
    heap.position[vertex] = position


@non_allocating
def _sift_up(rule: GreedyRule, heap: _Heap, vertex: int, moment: int) -> None:
    position = heap.position[vertex]
    while position and _has_higher_score(
        rule, heap, vertex, heap.vertices[(position - 1) // 2], moment
    ):
        _set_position(heap, heap.vertices[(position - 1) // 2], position)
        position = (position - 1) // 2
    _set_position(heap, vertex, position)


@non_allocating
def _sift_down(rule: GreedyRule, heap: _Heap, vertex: int, size: int, moment: int) -> None:
    """Put `vertex` at the root of the heap with `size` entries, and restore the heap order."""
    position = 0
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size:
            child += _has_higher_score(
                rule, heap, heap.vertices[child + 1], heap.vertices[child], moment
            )
        if not _has_higher_score(rule, heap, heap.vertices[child], vertex, moment):
            break
        _set_position(heap, heap.vertices[child], position)
        position = child
    _set_position(heap, vertex, position)
