"""Weighted A* on a grid, which also finds the next weight at which its execution changes.

A length is stored as counts of straight and diagonal steps, so equal lengths are equal floats. Ties
go to the smaller heuristic, so a run at a breakpoint equals the run just above it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from algofit.pieces.kernel import inlined, kernel, non_allocating
from algofit.pieces.landscape import Floats

type Ints = NDArray[np.int32]
type Entry = tuple[float, float, float]
"""A heap entry: the path length g, the heuristic h, and the cell index."""

TIE_TOLERANCE = 1e-9
"""Breakpoints this close are treated as equal."""

_ROOT_2 = math.sqrt(2)


@inlined
def _get_entry(heap: Floats, index: int) -> Entry:
    return heap[index, 0], heap[index, 1], heap[index, 2]


@inlined
def _set_entry(heap: Floats, index: int, entry: Entry) -> None:
    heap[index, 0], heap[index, 1], heap[index, 2] = entry


@inlined
def _is_ahead(a: Entry, b: Entry, span: Floats) -> bool:
    """Return whether `a` precedes `b` at weight `span[0]`; lower `span[1]` to where that flips."""
    g_difference, h_difference = a[0] - b[0], a[1] - b[1]
    if h_difference == 0:
        return g_difference < 0 or (g_difference == 0 and a[2] < b[2])
    ahead: bool = g_difference + span[0] * h_difference < 0
    if ahead != (g_difference + span[1] * h_difference < 0):
        span[1] = -g_difference / h_difference
    return ahead


@inlined
def _sift_up(heap: Floats, index: int, entry: Entry, span: Floats) -> None:
    while index and _is_ahead(entry, _get_entry(heap, (index - 1) // 2), span):
        _set_entry(heap, index, _get_entry(heap, (index - 1) // 2))
        index = (index - 1) // 2
    _set_entry(heap, index, entry)


@inlined
def _sift_down(heap: Floats, size: int, entry: Entry, span: Floats) -> None:
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and _is_ahead(
            _get_entry(heap, child + 1), _get_entry(heap, child), span
        ):
            child += 1
        if not _is_ahead(_get_entry(heap, child), entry, span):
            break
        _set_entry(heap, index, _get_entry(heap, child))
        index = child
    _set_entry(heap, index, entry)


@non_allocating
def _run_search(
    regions: Ints, start: int, goal: int, span: Floats, heap: Floats, cells: Ints, mark: int
) -> int:
    """Search from `start` to `goal` at weight `span[0]`, and return the expansion count.

    A row of `cells` holds a visit mark, the straight and diagonal step counts, and the parent. The
    mark is `mark` once this search has reached the cell, and `mark + 1` once it has expanded it.
    """
    width = regions.shape[1]
    goal_y, goal_x = divmod(goal, width)
    cells[start, 0], cells[start, 1], cells[start, 2], cells[start, 3] = mark, 0, 0, -1
    _set_entry(heap, 0, (0.0, 0.0, float(start)))
    size, expansions = 1, 0
    while heap[0, 2] != goal:
        cell, size = int(heap[0, 2]), size - 1
        _sift_down(heap, size, _get_entry(heap, size), span)
        if cells[cell, 0] > mark:
            continue
        cells[cell, 0], expansions = mark + 1, expansions + 1
        y, x = divmod(cell, width)
        for v in range(y - 1, y + 2):
            for u in range(x - 1, x + 2):
                neighbour = v * width + u
                if cells[neighbour, 0] > mark or not (
                    regions[v, u] and regions[y, u] and regions[v, x]
                ):
                    continue
                is_diagonal = v != y and u != x
                straight = cells[cell, 1] + (not is_diagonal)
                diagonal = cells[cell, 2] + is_diagonal
                length = straight + _ROOT_2 * diagonal
                if (
                    cells[neighbour, 0] < mark
                    or length < cells[neighbour, 1] + _ROOT_2 * cells[neighbour, 2]
                ):
                    cells[neighbour, 0], cells[neighbour, 3] = mark, cell
                    cells[neighbour, 1], cells[neighbour, 2] = straight, diagonal
                    dx, dy = abs(u - goal_x), abs(v - goal_y)
                    heuristic = abs(dx - dy) + _ROOT_2 * min(dx, dy)
                    _sift_up(heap, size, (length, heuristic, float(neighbour)), span)
                    size += 1
    return expansions


@kernel
def sweep_weights(
    regions: Ints, start: int, goal: int, low: float, high: float, max_expansions: int
) -> tuple[Floats, Ints]:
    """Return a row for each breakpoint from `low` to `high`, and the last run's path reversed.

    A row holds the weight, the expansion count and the path length. The last row is at `high`,
    unless the total expansions exceed `max_expansions` first.
    """
    heap, cells = np.empty((8 * regions.size, 3)), np.zeros((regions.size, 4), np.int32)
    span, weight, work = np.empty(2), low, 0
    rows = [(0.0, 0.0, 0.0) for _ in range(0)]  # an empty list whose type Numba can infer
    while True:
        span[0], span[1] = weight + TIE_TOLERANCE, high + 2 * TIE_TOLERANCE
        expansions = _run_search(regions, start, goal, span, heap, cells, 2 * len(rows) + 1)
        rows.append((weight, float(expansions), cells[goal, 1] + _ROOT_2 * cells[goal, 2]))
        work += expansions + 1
        if weight == high or (work > max_expansions and len(rows) > 1):
            break
        weight = min(span[1], high)
    path = [np.int32(goal)]
    while path[-1] != start:
        path.append(cells[path[-1], 3])
    return np.array(rows), np.array(path)
