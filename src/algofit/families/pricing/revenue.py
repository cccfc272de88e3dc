"""The metric, parameters and revenue landscapes that all pricing families use."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import InputError
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Real, Space
from algofit.families.pricing.problem import MAX_AMOUNT
from algofit.pieces.landscape import Landscape
from algofit.pieces.optimum import Optimum, Sample
from algofit.readers.names import normalize_name

type Sale = tuple[float, tuple[Any, ...]]
"""The revenue, and the labels of what is sold."""

NO_SALE: Sale = 0.0, ()


class ParameterNames(dict[str, str]):
    """Maps a label to its parameter: ``common:LABEL`` if it is in `labels`, otherwise `common`.

    Labels are matched ignoring case, white space and Unicode form.
    """

    def __init__(self, common: str, labels: Iterable[str]) -> None:
        super().__init__({label: f"{common}:{label}" for label in labels})
        self._common = common
        self._by_key = {normalize_name(label): name for label, name in self.items()}

    def __missing__(self, label: str) -> str:
        return self._by_key.get(normalize_name(label), self._common) if self else self._common


def build_metric(highest: float | None) -> Metric:
    """Return the revenue metric, bounded by `highest` if the user gave that bound."""
    if highest is not None and not 0 < highest <= MAX_AMOUNT:
        raise InputError(f"`highest={highest:g}` is not allowed", "use an amount above 0")
    return Metric("revenue", "maximize", worst=None, bounds=(0.0, highest) if highest else None)


def make_price_parameter(name: str, about: str) -> Real:
    """Return a non-negative monetary parameter with default 0."""
    return Real(name, 0.0, MAX_AMOUNT, 0.0, about)


def get_price_ranges(space: Space, highest: float | None) -> dict[str, tuple[float, float]]:
    """Return the range 0 to `highest` for each parameter of `space`, or none without `highest`."""
    return {parameter.name: (0.0, highest) for parameter in space} if highest else {}


def build_outcome(sale: Sale) -> Outcome:
    """Return the outcome of `sale`, scored by its revenue."""
    return Outcome(sale[0], solution={"sold": list(sale[1]), "revenue": sale[0]})


def compare_with_baseline(
    sample: Sample,
    compute_sale: Callable[[Any, Configuration], Sale],
    configuration: Configuration,
    predicted: float | None,
) -> Optimum:
    """Measure the revenue of `configuration`; return it, or the baseline if that earns as much."""
    baseline, fitted = (
        float(
            sample.weights
            @ np.array([compute_sale(data, candidate)[0] for data in sample.datas], float)
        )
        for candidate in (sample.space.build_configuration(), configuration)
    )
    result = Optimum(configuration, fitted if predicted is None else predicted, baseline, fitted)
    if baseline < fitted * (1 - 1e-12):
        return result
    return replace(result, setting=sample.space.build_configuration(), fitted=baseline)


def compute_price_landscape(
    limits: ArrayLike,
    weights: ArrayLike,
    floors: ArrayLike = 0.0,
    fallback_revenues: ArrayLike = 0.0,
) -> Landscape:
    """Return the weighted revenue as a function of one price, from 0 to just past all `limits`.

    Below its entry of `limits`, a buyer pays the maximum of the price and its entry of `floors`.
    Above the limit the seller earns `fallback_revenues`, and at the limit the better of the two.
    """
    limits, weights, floors, fallback_revenues = np.broadcast_arrays(
        limits, weights, floors, fallback_revenues
    )
    ends = [0.0, 1.05 * limits.max(initial=0) or 1.0]
    edges, edge_indices = np.unique(np.concatenate([limits, floors, ends]), return_inverse=True)
    at_limit, at_floor = edge_indices[: len(limits)], edge_indices[len(limits) : -2]

    def sum_by_edge(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(indices, weights * values, len(edges))

    def compute_suffix_sums(sums: np.ndarray) -> np.ndarray:
        return sums[::-1].cumsum()[::-1]

    # Entry k is valid on the piece just below edge k, and at that edge.
    ones, fallback_sums = np.ones(len(limits)), sum_by_edge(at_limit, fallback_revenues)
    constants = (
        compute_suffix_sums(sum_by_edge(at_floor, floors)) + fallback_sums.cumsum() - fallback_sums
    )
    slopes = compute_suffix_sums(sum_by_edge(at_limit, ones) - sum_by_edge(at_floor, ones))
    at_edges = (
        constants
        + slopes * edges
        + sum_by_edge(at_limit, np.maximum(fallback_revenues - limits, 0))
    )
    return Landscape(edges, np.column_stack([constants, slopes])[1:], at_edges)


def restrict_landscape(
    prices: Landscape, low: float, high: float, other_revenue: float = 0.0
) -> Landscape:
    """Return the landscape `prices` from `low` to `high`, plus the constant `other_revenue`."""
    # Extend the last piece, on which nothing sells.
    edges = np.append(prices.edges[:-1], 2 * max(prices.edges[-1], high))
    pieces, at_edges = prices.pieces + np.array([other_revenue, 0]), prices.at_edges + other_revenue
    return Landscape(edges, pieces, at_edges).restrict_to(low, high).merge_equal_pieces()


def find_best_price(landscape: Landscape, current_price: float) -> tuple[float, float]:
    """Return the best edge of `landscape`, or `current_price` if as good, and its revenue."""
    best = int(landscape.at_edges.argmax())
    max_revenue, current_revenue = float(landscape.at_edges[best]), float(landscape(current_price))
    if current_revenue >= max_revenue * (1 - 1e-12):
        return current_price, current_revenue
    return float(landscape.edges[best]), max_revenue
