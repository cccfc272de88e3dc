"""Learned insertion heuristic for the TSP. Each move inserts a city into its cheapest tour edge."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from algofit.core.family import Demo
from algofit.core.metric import Metric
from algofit.families.tsp import insertion
from algofit.families.tsp.features import FEATURES, NEIGHBOUR_COUNT, compute_features
from algofit.families.tsp.instance import Cities
from algofit.families.tsp.problem import Tour, TourProblem
from algofit.learning.heuristic import Heuristic
from algofit.networks.embedding import Shape, View
from algofit.networks.episodes import Picture, Recipe, compute_moves_per_pass
from algofit.networks.layers import Links

# Instances up to this size get one forward pass of the network per move.
_MAX_SINGLE_MOVE_CITIES = 1000
_MAX_MOVE_FRACTION = 0.01  # maximum fraction of the cities inserted per pass, on distinct edges
_MATRIX_STARTS = 4
_MAX_REGION_FACTOR = 3  # maximum ratio of a region's city count to the size of its subinstance


@dataclass(frozen=True)
class TravellingSalesman(Heuristic):
    """Build a short tour by inserting the cities in the order that a network selects."""

    name: ClassVar = "tsp"
    problem: ClassVar = TourProblem()
    metric: ClassVar = Metric("length", "minimize", "geometric", worst=None)
    demo: ClassVar = Demo("cities", size=50, count=300)
    features: ClassVar = FEATURES
    baseline: ClassVar = "farthest"
    recipe: ClassVar = Recipe(Shape(width=32, rounds=1), range(30, 81), steps=10)

    def begin(self, data: Cities, rng: np.random.Generator) -> TourEpisode:
        return TourEpisode(data)

    def starts(self, data: Cities) -> int:
        """Return the number of starts.

        A distance matrix may violate the triangle inequality, so a single start can end very badly.
        """
        return 1 if data.matrix is None else _MATRIX_STARTS

    def simple(self, data: Cities) -> Tour:
        """Repeatedly insert the city that is farthest from the tour."""
        order, distances, tour = insertion.initialize_tour(data)
        insertion.run_farthest_insertion(distances, tour)
        return _build_tour(data, order, tour)

    def piece(self, data: Cities, size: int, rng: np.random.Generator) -> Cities:
        """Return `size` random cities from the neighbourhood of a random city."""
        count = len(data.ids)
        size = min(size, count)
        distances = data.compute_distances(rng.integers(count), np.arange(count))
        region = min(count, round(size * rng.uniform(1, _MAX_REGION_FACTOR)))
        return data.select_subset(
            rng.permutation(distances.argpartition(region - 1)[:region])[:size]
        )

    def picture(self, data: Cities, solution: list[Hashable]) -> Picture | None:
        if data.display_points is None:
            return None
        order = np.array([list(data.ids).index(name) for name in solution])
        edges = np.column_stack([order, np.roll(order, 1)])
        caption = "cities of a training instance. Each is inserted into its cheapest tour edge."
        return Picture(caption, len(data.ids), edges[:0], order, edges, data.display_points)


class TourEpisode:
    """Construction of one tour. Each view describes the unvisited cities."""

    def __init__(self, cities: Cities) -> None:
        self._cities = cities
        (self._order, self._distances, self._tour) = insertion.initialize_tour(cities)
        self._neighbours = insertion.find_nearest_cities(self._distances, NEIGHBOUR_COUNT)
        self._candidates = np.arange(len(cities.ids))

    def view(self) -> View | None:
        self._candidates, self._edges, unit, features, *links = compute_features(
            self._distances, self._tour, self._neighbours, self._candidates
        )
        if not len(features):
            return None
        count = len(self._order)
        move_count = compute_moves_per_pass(count, _MAX_SINGLE_MOVE_CITIES, _MAX_MOVE_FRACTION)
        return View(features, Links(*links), unit, move_count)

    def move(self, moves: NDArray[np.int64]) -> float:
        return -insertion.insert_independent_cities(
            self._distances, self._tour, self._candidates[moves], self._edges[moves]
        )

    def solution(self) -> Tour:
        return _build_tour(self._cities, self._order, self._tour)


def _build_tour(cities: Cities, order: NDArray[np.int64], tour: insertion.PartialTour) -> Tour:
    positions = order[insertion.traverse_tour(tour.successor)]
    return Tour.from_order(cities, np.roll(positions, -positions.argmin()))
