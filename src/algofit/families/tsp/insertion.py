"""Kernels that build a tour by inserting each city into its cheapest edge.

In a large instance the cities are sorted into spatial blocks, so that an insertion scans only a few
blocks. A tour edge is identified by its tail city.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.families.tsp.instance import Cities
from algofit.pieces.kernel import inlined, kernel

_NEAREST_COUNT = 5  # number of nearest tour cities stored for each unvisited city
_MAX_PRECOMPUTED_CITIES = 1000  # up to this size, the exact distances are stored in a matrix
_BLOCK_SIZE = 128

type _Array = NDArray[Any]


class DistanceIndex(NamedTuple):
    """Either a distance `matrix`, or `points` with the bounding `boxes` of their blocks.

    The arrays of the unused representation are empty.
    """

    matrix: _Array
    points: _Array
    boxes: _Array


class PartialTour(NamedTuple):
    """A closed tour through a subset of the cities.

    Attributes
    ----------
    successor, predecessor, lengths
        Each city's neighbours in the tour (-1 if it is unvisited), and its outgoing edge's length.
    nearest, gaps
        For each unvisited city, the nearest tour cities and their distances, in ascending order.
    max_length, max_gap
        For each block, upper bounds on the `lengths` and the `gaps` of its cities.
    """

    successor: _Array
    predecessor: _Array
    lengths: _Array
    nearest: _Array
    gaps: _Array
    max_length: _Array
    max_gap: _Array


def initialize_tour(cities: Cities) -> tuple[_Array, DistanceIndex, PartialTour]:
    """Return the order of `cities` in the kernels, their distance index, and a one-city tour."""
    count = len(cities.ids)
    order, block_count = np.arange(count), -(-count // _BLOCK_SIZE)
    distances = DistanceIndex(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((block_count, 2, 0)))
    if cities.matrix is not None:
        distances = distances._replace(matrix=cities.matrix)
    elif count <= _MAX_PRECOMPUTED_CITIES:
        distances = distances._replace(matrix=cities.compute_distances(order[:, None], order))
    else:
        from scipy.spatial import cKDTree

        order = cKDTree(cities.points).indices
        points = np.asarray(cities.points)[order]
        block_starts = np.arange(block_count) * _BLOCK_SIZE
        corners = [end.reduceat(points, block_starts) for end in (np.minimum, np.maximum)]
        distances = distances._replace(points=points, boxes=np.stack(corners, axis=1))
    tour = PartialTour(
        *(np.full(count, -1), np.full(count, -1), np.zeros(count)),
        *(np.full((count, _NEAREST_COUNT), -1), np.full((count, _NEAREST_COUNT), np.inf)),
        *(np.zeros(block_count), np.full(block_count, np.inf)),
    )
    _insert_first_city(distances, tour)
    return order, distances, tour


def find_nearest_cities(distances: DistanceIndex, neighbour_count: int) -> _Array:
    """Return each city's ``neighbour_count + 1`` nearest cities, sorted, possibly with itself."""
    if len(distances.matrix):
        rows = (
            distances.matrix[k : k + _BLOCK_SIZE]
            for k in range(0, len(distances.matrix), _BLOCK_SIZE)
        )
        return np.concatenate([block.argsort()[:, : neighbour_count + 1].copy() for block in rows])
    from scipy.spatial import cKDTree

    return np.asarray(cKDTree(distances.points).query(distances.points, neighbour_count + 1)[1])


@inlined
def compute_distance(distances: DistanceIndex, a: int, b: int) -> Any:
    """Return the distance between cities `a` and `b`."""
    if len(distances.matrix):
        return distances.matrix[a, b]
    square = 0.0
    for axis in range(distances.points.shape[1]):
        square += (distances.points[a, axis] - distances.points[b, axis]) ** 2
    return np.sqrt(square)


@inlined
def _compute_block_distance(distances: DistanceIndex, city: int, block: int) -> Any:
    """Return a lower bound on the distance from `city` to any city in `block`."""
    square = 0.0 if len(distances.points) else np.nan  # NaN disables pruning for a matrix
    for axis in range(distances.points.shape[1]):
        x = distances.points[city, axis]
        square += (
            max(distances.boxes[block, 0, axis] - x, x - distances.boxes[block, 1, axis], 0.0) ** 2
        )
    return np.sqrt(square)


@inlined
def compute_insertion_cost(
    distances: DistanceIndex, tour: PartialTour, city: int, edge: int
) -> Any:
    """Return the increase in tour length from inserting `city` into `edge`."""
    return (
        compute_distance(distances, city, edge)
        + compute_distance(distances, city, tour.successor[edge])
        - tour.lengths[edge]
    )


@kernel
def _insert_first_city(distances: DistanceIndex, tour: PartialTour) -> None:
    """Start the tour at a peripheral city: the one that is farthest from city 0."""
    city = np.argmax(
        np.array([compute_distance(distances, 0, other) for other in range(len(tour.successor))])
    )
    tour.successor[city] = tour.predecessor[city] = city
    _update_nearest(distances, tour, int(city))


@kernel
def _insert_city(distances: DistanceIndex, tour: PartialTour, city: int) -> float:
    """Insert `city` into its cheapest edge, and return the increase in tour length."""
    edge = tour.nearest[city, 0]
    min_cost = compute_insertion_cost(distances, tour, city, edge)
    for block in range(len(tour.max_length)):
        if (
            2 * (_compute_block_distance(distances, city, block) - tour.max_length[block])
            >= min_cost
        ):
            continue  # by the triangle inequality, no edge of this block is cheaper
        max_length = 0.0
        for other in range(
            block * _BLOCK_SIZE, min((block + 1) * _BLOCK_SIZE, len(tour.successor))
        ):
            if tour.successor[other] >= 0:
                cost = compute_insertion_cost(distances, tour, city, other)
                max_length = max(max_length, tour.lengths[other])
                if cost < min_cost:
                    edge, min_cost = other, cost
        tour.max_length[block] = max_length
    for tail, head in ((city, tour.successor[edge]), (edge, city)):
        tour.successor[tail], tour.predecessor[head] = head, tail
        tour.lengths[tail] = compute_distance(distances, tail, head)
        tour.max_length[tail // _BLOCK_SIZE] = max(
            tour.max_length[tail // _BLOCK_SIZE], tour.lengths[tail]
        )
    _update_nearest(distances, tour, city)
    return float(min_cost)


@kernel
def _update_nearest(distances: DistanceIndex, tour: PartialTour, city: int) -> None:
    """Update `nearest` and `gaps` of the unvisited cities after `city` was inserted."""
    nearest, gaps = tour.nearest, tour.gaps
    for block in range(len(tour.max_gap)):
        if _compute_block_distance(distances, city, block) >= tour.max_gap[block]:
            continue
        max_gap = 0.0
        for other in range(
            block * _BLOCK_SIZE, min((block + 1) * _BLOCK_SIZE, len(tour.successor))
        ):
            if tour.successor[other] >= 0:
                continue
            gap, k = compute_distance(distances, city, other), _NEAREST_COUNT - 1
            if gap < gaps[other, k]:
                while k and gap < gaps[other, k - 1]:
                    nearest[other, k], gaps[other, k] = nearest[other, k - 1], gaps[other, k - 1]
                    k -= 1
                nearest[other, k], gaps[other, k] = city, gap
            max_gap = max(max_gap, gaps[other, _NEAREST_COUNT - 1])
        tour.max_gap[block] = max_gap


@kernel
def insert_independent_cities(
    distances: DistanceIndex, tour: PartialTour, cities: _Array, edges: _Array
) -> float:
    """Insert `cities` in order, and return the increase in tour length.

    A city is skipped if an earlier insertion in this call changed its gap or its entry in `edges`.
    """
    added_length, heads, gaps = 0.0, tour.successor[edges], tour.gaps[cities, 0]
    for k, city in enumerate(cities):
        if tour.successor[edges[k]] == heads[k] and tour.gaps[city, 0] == gaps[k]:
            added_length += _insert_city(distances, tour, city)
    return added_length


@kernel
def run_farthest_insertion(distances: DistanceIndex, tour: PartialTour) -> None:
    """Complete `tour` by repeatedly inserting the city that is farthest from it."""
    queue = [(-tour.gaps[city, 0], city) for city in range(len(tour.successor))]
    heapq.heapify(queue)
    while queue:
        key, city = heapq.heappop(queue)
        if -key > tour.gaps[city, 0]:
            heapq.heappush(queue, (-tour.gaps[city, 0], city))
        elif tour.successor[city] < 0:
            _insert_city(distances, tour, city)


@kernel
def traverse_tour(successor: _Array) -> _Array:
    """Return the visited cities in tour order, following `successor`."""
    cities = np.full((successor >= 0).sum(), successor.max())
    for k in range(1, len(cities)):
        cities[k] = successor[cities[k - 1]]
    return cities
