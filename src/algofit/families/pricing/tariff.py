"""Two-part tariffs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import median_low
from typing import ClassVar

import numpy as np

from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.core.space import Configuration, Space, Value
from algofit.families.pricing import revenue
from algofit.families.pricing.demand import Demand
from algofit.families.pricing.problem import ValuationProblem, Valuations
from algofit.pieces.optimum import Optimum, Sample


def generate_demands(size: int, rng: np.random.Generator) -> str:
    """Return a CSV of `size` buyers' values for one to five units, with diminishing returns."""
    gains = rng.lognormal(3, 0.4, (size, 1)) * rng.uniform(0.4, 0.9, (size, 1)) ** np.arange(5)
    rows = (f"{b + 1},{q + 1},{value:.2f}" for (b, q), value in np.ndenumerate(gains.cumsum(1)))
    return "\n".join(["buyer,units,value", *rows, ""])


_GENERATORS = {"demands": Generator(generate_demands, ".csv", 1000, "buyers", range(1, 10**6))}


@dataclass(frozen=True)
class TwoPartTariff:
    """Charge a fee plus a price per unit; a buyer takes the quantity with the highest surplus.

    Parameters
    ----------
    buyer
        The column that names the buyer.
    units
        The column of the quantity.
    value
        The column of the buyer's maximum willingness to pay for that quantity in total.
    highest
        A known upper bound on every value, which gives the proved bounds a range.
    """

    buyer: str | None = None
    units: str | None = None
    value: str | None = None
    highest: float | None = None

    name: ClassVar = "tariff"
    adjustable: ClassVar = ("buyer", "units", "value")
    space: ClassVar = Space(
        revenue.make_price_parameter("fee", "what it costs to buy at all"),
        revenue.make_price_parameter("price", "a unit's price"),
    )
    demo: ClassVar = Demo("demands", size=1000, count=1)

    @property
    def problem(self) -> ValuationProblem:
        """The problem that reads tables of buyers' values by quantity."""
        columns = {"buyer": self.buyer, "units": self.units, "value": self.value}
        return ValuationProblem(columns, _GENERATORS, self.highest)

    @property
    def metric(self) -> Metric:
        """The revenue per buyer."""
        return revenue.build_metric(self.highest)

    def shaped(
        self, datas: Sequence[Valuations], given: Mapping[str, Value]
    ) -> tuple[TwoPartTariff, Configuration]:
        median_price = median_low(
            value / units for data in datas for units, value in zip(*data, strict=True)
        )
        return self, {"price": float(f"{median_price:.3g}")}

    def run(
        self, data: Valuations, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        return revenue.build_outcome(_compute_sale(data, setting))

    def optimum(self, sample: Sample) -> Optimum:
        weights = Counter[Valuations]()
        for data, weight in zip(sample.datas, sample.weights.tolist(), strict=True):
            weights[data] += weight
        demand, configuration = Demand(weights), sample.space.build_configuration()
        fixed = {
            n: float(configuration[n])
            for n in configuration.keys() - {p.name for p in sample.space.free}
        }
        predicted, fee, price, is_exact = demand.find_best_tariff(
            fixed.get("fee"), fixed.get("price"), lambda: sample.left_s() > 0
        )
        best: Configuration = {
            "fee": demand.round_down(fee),
            "price": demand.round_down(price),
            **fixed,
        }
        result = revenue.compare_with_baseline(sample, _compute_sale, best, predicted)
        return result if is_exact else replace(result, doubt="the budget ended first")

    def ranges(self) -> dict[str, tuple[float, float]]:
        return revenue.get_price_ranges(self.space, self.highest)

    def structure(self, datas: Sequence[Valuations]) -> Structure | None:
        max_values = max(len(data.labels) for data in datas)
        return Structure(
            max_values * (max_values + 1) // 2, 3, 3, f"no buyer has over {max_values:,} values"
        )


def _compute_sale(data: Valuations, configuration: Configuration) -> revenue.Sale:
    """Return the sale to `data`, in decimal arithmetic so that 0.1 + 0.2 is affordable at 0.3."""
    fee, price = (Decimal(str(configuration[name])) for name in ("fee", "price"))
    bills = [fee + price * Decimal(str(units)) for units in data.labels]
    surplus, bill, units = max(
        (Decimal(str(value)) - bill, bill, units)
        for units, value, bill in zip(*data, bills, strict=True)
    )
    return (float(bill), (units,)) if surplus >= 0 else revenue.NO_SALE
