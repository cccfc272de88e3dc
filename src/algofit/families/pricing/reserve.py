"""Reserve prices for second-price auctions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from algofit.core.errors import InputError
from algofit.core.family import Demo, Structure
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.problem import Generator
from algofit.core.space import Configuration, Space, Value
from algofit.families.pricing import revenue
from algofit.families.pricing.problem import ValuationProblem, Valuations
from algofit.pieces.landscape import Landscape
from algofit.pieces.optimum import Optimum, Sample
from algofit.readers.names import require_consistent_names

_MIN_BIDS = 10  # for a bidder to get a separate reserve
_MAX_BIDDERS = 1000


def generate_bids(size: int, rng: np.random.Generator) -> str:
    """Return a CSV of `size` auctions among five unequal bidders, each present half of the time."""
    bids = rng.lognormal(np.linspace(3, 4.5, 5), 0.5, (size, 5))
    present = rng.random((size, 5)) < 0.5
    present[np.arange(size), rng.integers(5, size=size)] = True
    rows = (f"{a + 1},{'ABCDE'[b]},{bids[a, b]:.2f}" for a, b in np.argwhere(present).tolist())
    return "\n".join(["auction,bidder,bid", *rows, ""])


_GENERATORS = {"bids": Generator(generate_bids, ".csv", 1000, "auctions", range(1, 10**7))}


@dataclass(frozen=True)
class Reserve:
    """Sell to the highest bidder, at the maximum of the second bid and the reserve.

    Parameters
    ----------
    auction
        The column that names the auction.
    bidder
        The column that names the bidder, or none if each row is a different bidder.
    bid
        The column of the bids.
    per_bidder
        Give each bidder with ten or more training bids a separate reserve.
    bidders
        Give this bidder a separate reserve instead. May be repeated.
    highest
        A known upper bound on every bid, which gives the proved bounds a range.
    """

    auction: str | None = None
    bidder: str | None = None
    bid: str | None = None
    per_bidder: bool = False
    bidders: tuple[str, ...] = ()
    highest: float | None = None

    name: ClassVar = "reserve"
    adjustable: ClassVar = ("auction", "bidder", "bid")
    demo: ClassVar = Demo("bids", size=1000, count=1)

    @property
    def problem(self) -> ValuationProblem:
        """The problem that reads tables of bids."""
        columns = {"auction": self.auction, "bidder": self.bidder, "bid": self.bid}
        return ValuationProblem(columns, _GENERATORS, self.highest)

    @property
    def metric(self) -> Metric:
        """The revenue per auction."""
        return revenue.build_metric(self.highest)

    @cached_property
    def space(self) -> Space:
        """A common reserve, and a separate reserve for each of `bidders`."""
        bidder_reserves = (
            revenue.make_price_parameter(name, "one bidder's reserve")
            for name in self._parameter_names.values()
        )
        about = "the reserve price of the others" if self.bidders else "the reserve price"
        return Space(revenue.make_price_parameter("reserve", about), *bidder_reserves)

    @cached_property
    def _parameter_names(self) -> revenue.ParameterNames:
        return revenue.ParameterNames("reserve", self.bidders)

    def shaped(
        self, datas: Sequence[Valuations], given: Mapping[str, Value]
    ) -> tuple[Reserve, Configuration]:
        family = self
        if self.per_bidder or self.bidders:
            bids = Counter(bidder for data in datas for bidder in data.labels if bidder)
            require_consistent_names(bids, "bidder", "the training auctions")
            frequent_bidders = (
                b for b, count in bids.most_common(_MAX_BIDDERS) if count >= _MIN_BIDS
            )
            family = replace(self, bidders=self.bidders or tuple(sorted(frequent_bidders)))
            if not bids.keys() & family.bidders:
                condition = "is in `bidders`" if self.bidders else f"has {_MIN_BIDS} bids"
                raise InputError(
                    f"no bidder in training {condition}", "check `bidder` and `bidders`"
                )
        common_reserve = self.space["reserve"].parse_value(given.get("reserve", 0))
        return family, dict.fromkeys(family._parameter_names.values(), common_reserve)

    def run(
        self, data: Valuations, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        return revenue.build_outcome(self._compute_sale(data, setting))

    def optimum(self, sample: Sample) -> Optimum:
        bids = [data.amounts for data in sample.datas]
        first_bids = np.array([amounts[0] for amounts in bids])
        second_bids = np.array([amounts[1] if len(amounts) > 1 else 0.0 for amounts in bids])
        auctions_won: dict[str, list[int] | slice] = {"reserve": slice(None)}
        if self.bidders:  # only the winner's reserve matters, so each is tuned independently
            indices = defaultdict(list)
            for index, data in enumerate(sample.datas):
                indices[self._parameter_names[data.labels[0]]].append(index)
            auctions_won = dict(indices)
        configuration = sample.space.build_configuration()
        free = {p.name for p in sample.space.free}
        total = 0.0
        for name, auctions in auctions_won.items():
            landscape = revenue.compute_price_landscape(
                first_bids[auctions], sample.weights[auctions], second_bids[auctions]
            )
            if name in free:
                configuration[name] = revenue.find_best_price(
                    landscape, float(configuration[name])
                )[0]
            total += float(landscape(float(configuration[name])))
        result = revenue.compare_with_baseline(sample, self._compute_sale, configuration, total)
        return result if self.bidders else replace(result, landscape=landscape)

    def landscape(
        self, data: Valuations, setting: Configuration, name: str, low: float, high: float
    ) -> Landscape:
        if name != self._parameter_names[data.labels[0]]:
            return Landscape.from_constant(low, high, self._compute_sale(data, setting)[0])
        first_bid, second_bid, *_ = *data.amounts, 0.0
        return revenue.restrict_landscape(
            revenue.compute_price_landscape([first_bid], 1.0, second_bid), low, high
        )

    def ranges(self) -> dict[str, tuple[float, float]]:
        if self.per_bidder and not self.bidders:
            raise InputError(
                "`per_bidder` cannot infer bidders from the data in this mode",
                "name them with `bidders`",
            )
        return revenue.get_price_ranges(self.space, self.highest)

    def structure(self, datas: Sequence[Valuations]) -> Structure | None:
        return None if self.bidders else Structure(2, piece_dimension=2)

    def _compute_sale(self, data: Valuations, configuration: Configuration) -> revenue.Sale:
        bidders, bids = data
        reserve: float = configuration[self._parameter_names[bidders[0]]]  # type: ignore[assignment]
        if bids[0] < reserve:
            return revenue.NO_SALE
        second = bids[1] if len(bids) > 1 else 0.0
        return second if second > reserve else reserve, bidders[:1]
