"""Posted prices."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import ClassVar

import numpy as np

from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.core.space import Configuration, Space, Value
from algofit.families.pricing import revenue
from algofit.families.pricing.problem import ValuationProblem, Valuations
from algofit.pieces.landscape import Floats, Landscape
from algofit.pieces.optimum import Optimum, Sample
from algofit.readers.names import require_consistent_names

_MAX_PRICED_ITEMS = 1000
_DECIMALS = 9  # surpluses that agree to this many decimals are tied


def generate_values(size: int, rng: np.random.Generator) -> str:
    """Return a CSV of `size` buyers' correlated log-normal values for three items."""
    values = rng.lognormal([2, 3, 3.5], 0.5, (size, 3)) * rng.lognormal(0, 0.4, (size, 1))
    rows = (f"{b + 1},{'XYZ'[i]},{value:.2f}" for (b, i), value in np.ndenumerate(values))
    return "\n".join(["buyer,item,value", *rows, ""])


_GENERATORS = {"values": Generator(generate_values, ".csv", 1000, "buyers", range(1, 10**7))}


@dataclass(frozen=True)
class PostedPrices:
    """Post a price for each item; a buyer takes every item valued at or above its price.

    Parameters
    ----------
    buyer
        The column that names the buyer, or none. Without one, each row is a buyer.
    item
        The column that names the item, if there are several, or none.
    value
        The column of the buyer's maximum willingness to pay.
    unit_demand
        A buyer takes at most one item: the one with the highest surplus.
    items
        An item that gets a separate price. May be repeated. Default: all training items.
    highest
        A known upper bound on the sum of a buyer's values, for the proved bounds.
    """

    buyer: str | None = None
    item: str | None = None
    value: str | None = None
    unit_demand: bool = False
    items: tuple[str, ...] = ()
    highest: float | None = None

    name: ClassVar = "prices"
    adjustable: ClassVar = ("buyer", "item", "value")
    demo: ClassVar = Demo("values", size=1000, count=1)

    @property
    def problem(self) -> ValuationProblem:
        """The problem that reads tables of buyers' values."""
        columns = {"buyer": self.buyer, "item": self.item, "value": self.value}
        return ValuationProblem(columns, _GENERATORS, self.highest, is_additive=True)

    @property
    def metric(self) -> Metric:
        """The revenue per buyer."""
        return revenue.build_metric(self.highest)

    @cached_property
    def space(self) -> Space:
        """A common price, and a separate price for each of `items`."""
        item_prices = (
            revenue.make_price_parameter(name, "one item's price")
            for name in self._parameter_names.values()
        )
        about = "the price of other items" if self.items else "the price"
        return Space(revenue.make_price_parameter("price", about), *item_prices)

    @cached_property
    def _parameter_names(self) -> revenue.ParameterNames:
        return revenue.ParameterNames("price", self.items)

    def shaped(
        self, datas: Sequence[Valuations], given: Mapping[str, Value]
    ) -> tuple[PostedPrices, Configuration]:
        family, counts = self, Counter(item for data in datas for item in data.labels)
        if len(counts) > 1 and not self.items:
            require_consistent_names(counts, "item", "the training buyers")
            family = replace(self, items=tuple(sorted(dict(counts.most_common(_MAX_PRICED_ITEMS)))))
        if "price" in given:
            price = self.space["price"].parse_value(given["price"])
            return family, dict.fromkeys(family._parameter_names.values(), price)
        values = {"price": [value for data in datas for value in data.amounts]}
        values |= {
            name: [o[2] for o in entries] for name, entries in family._group_offers(datas).items()
        }
        return family, {name: median_low(entries) for name, entries in values.items()}

    def run(
        self, data: Valuations, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        return revenue.build_outcome(self._compute_sale(data, setting))

    def optimum(self, sample: Sample) -> Optimum:
        offers, configuration = self._group_offers(sample.datas), sample.space.build_configuration()
        free = [p.name for p in sample.space.free if p.name in offers]
        total = 0.0
        for name, item_offers in offers.items():  # exact if items sell independently
            weights = sample.weights[[buyer for buyer, _, _ in item_offers]]
            landscape = revenue.compute_price_landscape(
                [value for _, _, value in item_offers], weights
            )
            if name in free:
                configuration[name] = revenue.find_best_price(
                    landscape, float(configuration[name])
                )[0]
            total += float(landscape(float(configuration[name])))
        if not self.unit_demand or all(len(data.labels) == 1 for data in sample.datas):
            result = revenue.compare_with_baseline(sample, self._compute_sale, configuration, total)
            return result if self.items else replace(result, landscape=landscape)

        # Items compete, so use coordinate ascent over the prices.
        previous = None
        while previous != configuration and sample.left_s() > 0:
            previous = dict(configuration)
            for name in (name for name in free if sample.left_s() > 0):
                buyers = list(dict.fromkeys(buyer for buyer, _, _ in offers[name]))
                instance_data = [sample.datas[buyer] for buyer in buyers]
                landscape = self._compute_unit_demand_landscape(
                    name, instance_data, sample.weights[buyers], configuration
                )
                configuration[name] = revenue.find_best_price(
                    landscape, float(configuration[name])
                )[0]
        result = revenue.compare_with_baseline(sample, self._compute_sale, configuration, None)
        return replace(
            result, doubt="items compete, so the prices are only coordinate-wise optimal"
        )

    def landscape(
        self, data: Valuations, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        values = [value for _, _, value in self._group_offers([data])[name]]
        other_revenue = self._compute_sale(data, setting | {name: np.inf})[0]
        if self.unit_demand and values:
            surplus = max(
                [(0, 0, ""), *self._list_affordable_items(data, setting | {name: np.inf})]
            )[0]
            if round(values[0] - surplus, _DECIMALS) >= 0:
                return revenue.restrict_landscape(
                    self._compute_unit_demand_landscape(name, [data], np.ones(1), setting),
                    low,
                    high,
                )
            values = []
        return revenue.restrict_landscape(
            revenue.compute_price_landscape(values, 1.0), low, high, other_revenue
        )

    def ranges(self) -> dict[str, tuple[float, float]]:
        return revenue.get_price_ranges(self.space, self.highest)

    def structure(self, datas: Sequence[Valuations]) -> Structure | None:
        max_items, free_count = max(len(data.labels) for data in datas), len(self.items) + 1
        boundaries = max_items * (max_items + 1) // 2 if self.unit_demand else max_items
        assumes = f"no buyer has over {max_items:,} values, and these are all the items"
        return Structure(
            boundaries, 1 if free_count == 1 else free_count + 1, free_count + 1, assumes
        )

    def _group_offers(
        self, instance_data: Sequence[Valuations]
    ) -> dict[str, list[tuple[int, str, float]]]:
        """Return the (buyer index, item, value) entries of `instance_data`, by price parameter."""
        offers = defaultdict(list)
        for buyer, data in enumerate(instance_data):
            for item, value in zip(*data, strict=True):
                offers[self._parameter_names[item]].append((buyer, item, value))
        return offers

    def _list_affordable_items(
        self, data: Valuations, configuration: Configuration
    ) -> list[tuple[float, float, str]]:
        """Return (surplus, price, item) for each item that `data` values at or above its price."""
        prices = (float(configuration[self._parameter_names[item]]) for item in data.labels)
        return [
            (round(value - price, _DECIMALS), price, item)
            for item, value, price in zip(*data, prices, strict=True)
            if value >= price
        ]

    def _compute_sale(self, data: Valuations, configuration: Configuration) -> revenue.Sale:
        bought = self._list_affordable_items(data, configuration)
        bought = [max(bought)] if self.unit_demand and bought else bought
        return float(sum(price for _, price, _ in bought)), tuple(item for _, _, item in bought)

    def _compute_unit_demand_landscape(
        self,
        name: str,
        instance_data: Sequence[Valuations],
        weights: Floats,
        configuration: Configuration,
    ) -> Landscape:
        """Return the weighted revenue from unit-demand buyers as a function of the price `name`."""
        limits, fallback_revenues = [], []
        for data in instance_data:
            value = next(v for i, v in zip(*data, strict=True) if self._parameter_names[i] == name)
            surplus, price, _ = max(
                [(0, 0, ""), *self._list_affordable_items(data, configuration | {name: np.inf})]
            )
            limits.append(round(value - surplus, _DECIMALS) if surplus else value)
            fallback_revenues.append(price)
        can_sell = np.array(limits) >= 0
        return revenue.compute_price_landscape(
            np.array(limits)[can_sell],
            weights[can_sell],
            fallback_revenues=np.array(fallback_revenues)[can_sell],
        )
