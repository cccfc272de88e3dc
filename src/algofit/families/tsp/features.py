"""Features of the unvisited cities of a partial tour.

The *gap* of a city is its distance to the tour. Lengths are expressed in units of the mean gap.
A tour edge is identified by its tail city.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algofit.families.tsp.insertion import (
    DistanceIndex,
    PartialTour,
    compute_distance,
    compute_insertion_cost,
)
from algofit.pieces.kernel import inlined, kernel

FEATURES = {
    "gap": "its distance to the tour",
    "cost": "its cheapest insertion cost",
    "regret": "the extra cost of its second cheapest insertion",
    "doubt": "the extra cost of its cheapest insertion into a non-adjacent edge",
    "leg": "the length of the edge that it would split",
    "spacing": "its distance to the nearest other unvisited city",
    "relief": "the mean decrease of its nearest cities' insertion costs if it is inserted",
    "harm": "the mean increase of its nearest cities' insertion costs if it is inserted",
    "balance": "how evenly it splits the edge, from 0 to 1",
    "farthest": "its distance to the tour, relative to the maximum",
    "rivals": "the logarithm of the number of cities with its cheapest edge, relative to the mean",
    "foremost": "its insertion cost, relative to the maximum on the same edge",
}
NEIGHBOUR_COUNT = 8
"""The number of nearest cities that each city is linked to, as long as they are unvisited."""

_FEATURE_COUNT = len(FEATURES)
# Fraction of the mean edge length that is added to the unit, in case all gaps are zero.
_MIN_UNIT_FRACTION = 0.05
_TINY = 1e-300

type _Array = NDArray[Any]


@inlined
def _compress_length(length: float) -> Any:
    return np.sqrt(min(max(length, 0.0), 25.0))


@inlined
def _find_cheapest_edge(
    distances: DistanceIndex, tour: PartialTour, city: int, excluded: tuple[int, int, int]
) -> tuple[int, float]:
    """Return the cheapest edge for inserting `city`, and the insertion cost.

    Only edges at its nearest tour cities are considered, and those in `excluded` are skipped.
    """
    best, min_cost = -1, np.inf
    for k in range(tour.nearest.shape[1]):
        end = tour.nearest[city, k]
        for edge in (end, tour.predecessor[end]):
            if end >= 0 and edge != excluded[0] and edge != excluded[1] and edge != excluded[2]:
                cost = compute_insertion_cost(distances, tour, city, edge)
                if cost < min_cost:
                    best, min_cost = edge, cost
    return best, min_cost


@kernel
def compute_features(
    distances: DistanceIndex, tour: PartialTour, neighbours: _Array, previous_candidates: _Array
) -> tuple[_Array, _Array, float, _Array, _Array, _Array, _Array]:
    """Return the unvisited `previous_candidates` with their features.

    The result contains the cities, their cheapest edges, the length unit, the feature matrix, and
    the links to unvisited `neighbours` as a sparse matrix (row starts, columns, values).
    """
    cities = previous_candidates[tour.successor[previous_candidates] < 0]
    count, size = len(cities), len(tour.successor)
    edges, costs, indices = np.empty(count, np.int64), np.empty(count), np.full(size, -1)
    city_counts, max_costs, max_gap = np.zeros(size), np.full(size, _TINY), _TINY
    unit = _MIN_UNIT_FRACTION * tour.lengths.sum() / (size - count)
    for index, city in enumerate(cities):
        edge, cost = _find_cheapest_edge(distances, tour, city, (-1, -1, -1))
        indices[city], edges[index], costs[index] = index, edge, cost
        city_counts[edge], max_costs[edge] = city_counts[edge] + 1, max(max_costs[edge], cost)
        unit, max_gap = unit + tour.gaps[city, 0] / count, max(max_gap, tour.gaps[city, 0])

    unit = unit if unit > 0 else 1.0
    features, rows = np.empty((count, _FEATURE_COUNT), np.float32), np.zeros(count + 1, np.int64)
    columns, values = np.empty(neighbours.size, np.uint32), np.empty(neighbours.size, np.float32)
    link_count, mean_count = 0, 1 + count / (size - count)
    for index, city in enumerate(cities):
        tail, cost, gap = edges[index], costs[index], tour.gaps[city, 0]
        previous, head = tour.predecessor[tail], tour.successor[tail]
        to_tail = compute_distance(distances, city, tail)
        to_head = compute_distance(distances, city, head)
        distant_cost = _find_cheapest_edge(distances, tour, city, (previous, tail, head))[1]
        adjacent_cost = min(
            compute_insertion_cost(distances, tour, city, previous),
            compute_insertion_cost(distances, tour, city, head),
        )
        spacing, decrease, increase = 2 * gap, 0.0, 0.0
        for neighbour in neighbours[city]:
            other = indices[neighbour]
            if other < 0 or neighbour == city:
                continue
            separation = compute_distance(distances, city, neighbour)
            new_cost = separation + min(
                compute_distance(distances, neighbour, tail) - to_tail,
                compute_distance(distances, neighbour, head) - to_head,
            )
            spacing, decrease = min(spacing, separation), decrease + max(costs[other] - new_cost, 0)
            increase += max(new_cost - costs[other], 0) * (edges[other] == tail)
            sign = 1 if edges[other] == tail else -1
            columns[link_count], values[link_count] = other, sign * gap / (gap + separation + _TINY)
            link_count += 1
        rows[index + 1] = link_count
        lengths = (
            gap,
            cost,
            min(adjacent_cost, distant_cost) - cost,
            distant_cost - cost,
            tour.lengths[tail] / 2,
        )
        for column, length in enumerate((*lengths, spacing, decrease / 2, increase / 2)):
            features[index, column] = _compress_length(length / unit)
        features[index, 8] = 2 * min(to_tail, to_head) / (to_tail + to_head + _TINY)
        features[index, 9] = gap / max_gap
        features[index, 10] = np.log(np.float32(city_counts[tail] / mean_count))
        features[index, 11] = max(cost, 0) / max_costs[tail]
    return cities, edges, unit, features, rows, columns[:link_count], values[:link_count]
