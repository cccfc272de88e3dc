"""The travelling salesman problem: reading, generating and checking of instances and tours."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix, read_text
from algofit.core.formatting import format_truncated_list
from algofit.core.instances import Instance
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.families.tsp.instance import MAX_CITIES, Cities
from algofit.families.tsp.tables import convert_networkx_graph, convert_table, read_cities
from algofit.families.tsp.tsplib import format_tour, format_tsplib, is_tsplib, read_tsplib
from algofit.problems.graph.arcs import is_networkx_graph

_SQUARE_SIDE = 1_000_000

_SIZES = range(1, MAX_CITIES + 1)
# .atsp and .vrp are listed so that such files raise an error instead of being skipped.
_TSPLIB_SUFFIXES = (".tsp", ".atsp", ".vrp")


def generate_uniform_cities(size: int, rng: np.random.Generator) -> str:
    """Return the TSPLIB text of `size` cities that are uniformly distributed in a square."""
    return format_tsplib(rng.integers(_SQUARE_SIDE, size=(size, 2)))


def generate_clustered_cities(size: int, rng: np.random.Generator) -> str:
    """Return the TSPLIB text of `size` cities in ``max(5, size // 100)`` Gaussian clusters."""
    centres = rng.integers(_SQUARE_SIDE, size=(max(5, size // 100), 2))
    offsets = rng.normal(0, _SQUARE_SIDE / math.sqrt(max(size, 500)), (size, 2))
    return format_tsplib(rng.choice(centres, size) + np.rint(offsets).astype(int))


class Tour(list[Hashable]):
    """A tour, given as the city ids in visiting order."""

    @classmethod
    def from_order(cls, cities: Cities, order: ArrayLike) -> Tour:
        """Return the tour that visits the positions in `order`."""
        return cls(cities.ids[position] for position in np.asarray(order).tolist())

    def lines(self) -> list[str]:
        return [f"  tour of {len(self):,}: {format_truncated_list(self)}"]


@dataclass(frozen=True)
class TourProblem:
    """Find the shortest closed tour that visits every city once."""

    formats: ClassVar = "TSPLIB files or CSV tables of x and y"
    solution_suffix: ClassVar = ".tour"
    generators: ClassVar[Mapping[str, Generator]] = {
        "cities": Generator(generate_uniform_cities, ".tsp", 100, "cities", _SIZES),
        "clustered-cities": Generator(generate_clustered_cities, ".tsp", 100, "cities", _SIZES),
    }

    def recognises(self, path: Path) -> bool:
        return get_format_suffix(path) in (*_TSPLIB_SUFFIXES, ".csv", ".tsv", ".txt")

    def read(self, path: Path) -> list[Instance]:
        text = read_text(path)
        is_table = get_format_suffix(path) not in _TSPLIB_SUFFIXES and not is_tsplib(text)
        return [self.adopt(read_cities(path) if is_table else read_tsplib(path, text), str(path))]

    def is_one(self, source: object) -> bool:
        return getattr(source, "ndim", None) == 2

    def adopt(self, data: Any, name: str) -> Instance:
        if is_networkx_graph(data):
            data = convert_networkx_graph(data, name)
        elif isinstance(data, np.ndarray) or hasattr(data, "columns"):
            data = convert_table(data, name)
        if not isinstance(data, Cities):
            hint = "pass a path, a NumPy array of coordinates or distances, or a NetworkX graph"
            raise InputError(f"{name} is a {type(data).__name__}; {hint}")
        return Instance(name, data, data.digest)

    def check(self, data: Cities, solution: list[Hashable]) -> float:
        position = {name: index for index, name in enumerate(data.ids)}
        if len(solution) != len(position) or position.keys() != set(solution):
            raise ValueError("the tour does not visit every city once")
        return data.compute_tour_length([position[name] for name in solution])

    def solution_text(self, outcome: Outcome) -> str:
        return format_tour(outcome.solution or ())
