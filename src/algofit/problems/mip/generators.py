"""Generators of integer programs in LP format: the four of Gasse et al. (2019), and others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import batched
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.problems.graph.generators import sample_preferential_edges

_TERMS_PER_LINE = 10  # readers limit the length of a line


@dataclass
class ProgramBuilder:
    """Builds a program over [0, 1] variables, of which the first `binary_count` are binary."""

    sense: Literal["minimize", "maximize"]
    costs: NDArray[np.float64]
    binary_count: int
    _rows: list[str] = field(default_factory=list)

    def add_constraint(
        self, columns: ArrayLike, weights: ArrayLike, relation: Literal["<=", ">="], bound: float
    ) -> None:
        """Add the row ``sum(weights * x[columns]) relation bound``."""
        expression = _format_linear_expression(columns, weights)
        self._rows.append(f" c{len(self._rows)}: {expression} {relation} {bound:.12g}")

    def to_lp_text(self) -> str:
        """Return the model as an LP file."""
        variable_count = len(self.costs)
        lines = [
            self.sense,
            f" obj: {_format_linear_expression(np.arange(variable_count), self.costs)}",
            "subject to",
            *self._rows,
            "bounds",
            *(f" 0 <= x{j} <= 1" for j in range(self.binary_count, variable_count)),
            "binary",
            " " + _wrap_terms(f"x{j}" for j in range(self.binary_count)),
            "end\n",
        ]
        return "\n".join(lines)


def _format_linear_expression(columns: ArrayLike, weights: ArrayLike) -> str:
    indices, factors = np.broadcast_arrays(columns, weights)
    return _wrap_terms(
        f"{w:+.12g} x{j}" for j, w in zip(indices.tolist(), factors.tolist(), strict=True)
    )


def _wrap_terms(terms: Iterable[str]) -> str:
    return "\n  ".join(map(" ".join, batched(terms, _TERMS_PER_LINE, strict=False)))


def generate_set_cover(
    size: int, rng: np.random.Generator, columns: int = 1000, density: float = 0.05
) -> str:
    """Return a set cover with `size` rows, `columns` columns and `density` (Balas and Ho)."""
    covers = np.zeros((size, columns), bool)
    for column in range(columns):
        covers[rng.choice(size, 2, replace=False), column] = True
    covers[np.arange(size), rng.integers(columns, size=size)] = True
    missing_count = max(0, round(covers.size * density) - int(covers.sum()))
    covers.flat[rng.choice(np.flatnonzero(~covers), missing_count, replace=False)] = True

    program = ProgramBuilder("minimize", rng.integers(1, 101, columns).astype(float), columns)
    for row in covers:
        program.add_constraint(np.flatnonzero(row), 1, ">=", 1)
    return program.to_lp_text()


def generate_wide_set_cover(size: int, rng: np.random.Generator) -> str:
    """Return an OR-Library-style set cover: `size` rows, ten columns per row, density 2% or 5%."""
    return generate_set_cover(size, rng, 10 * size, float(rng.choice([0.02, 0.05])))


def generate_multi_knapsack(size: int, rng: np.random.Generator) -> str:
    """Return five knapsack rows over `size` items, with tightness 0.5 (after Chu and Beasley)."""
    weights = rng.integers(1, 101, (5, size))
    program = ProgramBuilder(
        "maximize", (weights.mean(axis=0) + 50 * rng.random(size)).round(), size
    )
    for row in weights:
        program.add_constraint(np.arange(size), row, "<=", row.sum() // 2)
    return program.to_lp_text()


def generate_jeroslow(size: int, rng: np.random.Generator) -> str:
    """Return a Jeroslow knapsack: `size` items of weight 2 and similar value, and odd capacity."""
    program = ProgramBuilder("maximize", rng.integers(1000, 1010, size).astype(float), size)
    program.add_constraint(np.arange(size), 2, "<=", size | 1)
    return program.to_lp_text()


def generate_auction(size: int, rng: np.random.Generator) -> str:
    """Return a combinatorial auction: `size` items and ``5 * size`` bids (Leyton-Brown et al.)."""
    bid_count = 5 * size
    values = rng.uniform(1, 100, size)
    compatibility = np.triu(rng.random((size, size)), 1)
    compatibility += compatibility.T
    compatibility /= compatibility.sum(axis=1)

    prices: list[float] = []
    bids_by_item: list[list[int]] = [[] for _ in range(size)]
    while len(prices) < bid_count:
        bids = list(_sample_bids(values, compatibility, rng).items())[: bid_count - len(prices)]
        # A dummy item makes the bids mutually exclusive. Two bids already share a real item.
        if len(bids) > 2:
            bids_by_item.append(list(range(len(prices), len(prices) + len(bids))))
        for bundle, price in bids:
            for item in bundle:
                bids_by_item[item].append(len(prices))
            prices.append(price)

    program = ProgramBuilder("maximize", np.array(prices), bid_count)
    for competing_bids in filter(None, bids_by_item):
        program.add_constraint(competing_bids, 1, "<=", 1)
    return program.to_lp_text()


def _sample_bids(
    values: NDArray[np.float64], compatibility: NDArray[np.float64], rng: np.random.Generator
) -> dict[tuple[int, ...], float]:
    """Return one bidder's price for a main bundle and for up to five substitute bundles."""
    interest = rng.random(len(values))
    private_values = values + 50 * (2 * interest - 1)

    def sample_bundle(first: int, length: int) -> tuple[int, ...]:
        bundle = [first]
        while len(bundle) < length:
            weights = interest * compatibility[bundle].mean(axis=0)
            weights[bundle] = 0
            bundle.append(int(rng.choice(len(weights), p=weights / weights.sum())))
        return tuple(sorted(bundle))

    def compute_price(bundle: tuple[int, ...]) -> float:
        return float(private_values[list(bundle)].sum() + len(bundle) ** 1.2)

    length = min(int(rng.geometric(0.3)), len(values))
    main_bundle = sample_bundle(int(rng.choice(len(values), p=interest / interest.sum())), length)
    if compute_price(main_bundle) < 0:
        return {}
    bids = {main_bundle: compute_price(main_bundle)}
    min_resale_value = 0.5 * values[list(main_bundle)].sum()
    for bundle in sorted(
        (sample_bundle(item, length) for item in main_bundle), key=compute_price, reverse=True
    ):
        is_within_budget = 0 <= compute_price(bundle) <= 1.5 * compute_price(main_bundle)
        if len(bids) <= 5 and is_within_budget and values[list(bundle)].sum() >= min_resale_value:
            bids[bundle] = compute_price(bundle)
    return bids


def generate_facility_location(size: int, rng: np.random.Generator, sites: int = 100) -> str:
    """Return a capacitated facility location problem with `size` customers (Cornuéjols et al.)."""
    demand = rng.integers(5, 36, size)
    capacity = rng.integers(10, 161, sites)
    opening_costs = np.floor(
        rng.integers(100, 111, sites) * np.sqrt(capacity) + rng.integers(0, 91, sites)
    )
    capacity = np.floor(capacity * 5 * demand.sum() / capacity.sum())
    distance = np.linalg.norm(rng.random((size, 1, 2)) - rng.random((sites, 2)), axis=2)
    transport_costs = 10 * distance * demand[:, None]

    program = ProgramBuilder(
        "minimize", np.concatenate([opening_costs, transport_costs.ravel()]), sites
    )
    assignment_columns = sites + np.arange(size * sites).reshape(size, sites)
    for customer_columns in assignment_columns:
        program.add_constraint(customer_columns, 1, ">=", 1)
    for site in range(sites):
        program.add_constraint(
            [*assignment_columns[:, site], site], [*demand, -capacity[site]], "<=", 0
        )
    program.add_constraint(np.arange(sites), capacity, ">=", float(demand.sum()))
    for (_, site), column in np.ndenumerate(assignment_columns):
        program.add_constraint([column, site], [1, -1], "<=", 0)
    return program.to_lp_text()


def generate_independent_set(size: int, rng: np.random.Generator) -> str:
    """Return a clique formulation of independent set on a Barabási-Albert graph of order `size`."""
    edges = sample_preferential_edges(size, 4, rng).tolist()
    neighbours: list[set[int]] = [set() for _ in range(size)]
    for u, v in edges:
        neighbours[u].add(v)
        neighbours[v].add(u)

    def get_degree_key(vertex: int) -> tuple[int, int]:
        return -len(neighbours[vertex]), vertex

    program = ProgramBuilder("maximize", np.ones(size), size)
    centre_by_vertex: dict[int, int] = {}
    for centre in sorted(range(size), key=get_degree_key):
        if centre in centre_by_vertex:
            continue
        clique = [centre]
        for vertex in sorted(neighbours[centre], key=get_degree_key):
            if vertex not in centre_by_vertex and neighbours[vertex].issuperset(clique):
                clique.append(vertex)
        centre_by_vertex.update(dict.fromkeys(clique, centre))
        if len(clique) > 1:
            program.add_constraint(clique, 1, "<=", 1)
    for u, v in edges:
        if centre_by_vertex[u] != centre_by_vertex[v]:
            program.add_constraint([u, v], 1, "<=", 1)
    return program.to_lp_text()
