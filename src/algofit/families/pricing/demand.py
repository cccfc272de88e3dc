"""The optimal two-part tariff, by branch and bound.

The unit price alone determines how many units a buyer would take. Some optimal fee equals one
buyer's entire surplus, so each price segment on which a buyer's quantity is constant defines a line
in the (fee, price) plane. Lines are searched in decreasing order of an upper bound, until the bound
falls below the best revenue. While many lines remain, the bounds are tightened by bisecting the
price intervals that may still contain the optimum.
"""

import math
from collections.abc import Callable, Mapping
from itertools import count, pairwise

import numpy as np

from algofit.families.pricing.problem import Valuations
from algofit.pieces.landscape import Floats

_INTERVAL_COUNT = 200  # price intervals, each with a revenue bound
_LINES_BEFORE_REFINING = 20  # lines searched before bisection is considered
_MAX_BISECTIONS = 12
_SIGNIFICANT_DIGITS = 12  # of a fee or price, relative to the maximum value


class Demand:
    """All buyers' demand segments: at prices in (`_low`, `_high`], a buyer takes `_units` units."""

    def __init__(self, buyers: Mapping[Valuations, float]) -> None:
        rows = []
        for buyer, weight in buyers.items():
            units, values = np.array(buyer)
            extra_units = units[:, None] - units
            rates = (values[:, None] - values) / np.where(extra_units, extra_units, 1)
            low = np.where(extra_units < 0, rates, -np.inf).max(axis=1)
            high = np.minimum(np.where(extra_units > 0, rates, np.inf).min(axis=1), values / units)
            segments = np.column_stack([units, values, low, high, np.full(len(units), weight)])
            rows.append(segments[(low < high) & (high >= 0)])
        self._units, self._values, self._low, self._high, self._weights = np.concatenate(rows).T
        self._decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(self._values.max() or 1))
        self._tolerance = 10.0 ** -(self._decimals + 2)

    def round_down(self, amount: float) -> float:
        """Round `amount` to few digits, so that every buyer who accepted it still does."""
        nearest = round(amount, self._decimals)
        lowered = round(nearest - 10.0**-self._decimals, self._decimals)
        return max(nearest if nearest <= amount + self._tolerance else lowered, 0.0)

    def find_best_tariff(
        self, fee: float | None, price: float | None, has_time: Callable[[], bool]
    ) -> tuple[float, float, float, bool]:
        """Return the maximum revenue, its fee and price, and whether the search completed.

        `fee` and `price` are fixed unless None. The search stops when `has_time` returns False.
        """
        if fee is not None:
            return *self._optimize_line(fee, 0, 0, self._high.max()), True
        lows = np.maximum(self._low, price or 0)
        highs = np.minimum(self._high, math.inf if price is None else price)
        ends = np.quantile(self._high, np.linspace(0, 1, _INTERVAL_COUNT))
        cells = np.unique([*ends, *np.linspace(0, ends[_INTERVAL_COUNT // 2], _INTERVAL_COUNT)])
        spans = list(pairwise([*cells, cells[-1]])) if price is None else [(price, price)]
        best, searched = (0.0, 0.0, price or 0.0), np.zeros(len(lows), bool)
        for bisection_count in count():
            bounds, span_bounds = self._compute_upper_bounds(spans)
            order = np.argsort(-bounds, kind="stable")
            order = order[~searched[order]]
            is_last = price is not None or bisection_count == _MAX_BISECTIONS
            for line_count, k in enumerate(order):
                if bounds[k] <= best[0]:
                    return *best, True
                if (
                    line_count == _LINES_BEFORE_REFINING
                    and not is_last
                    and (bounds > best[0]).sum() > 2 * len(spans)
                ):
                    break
                if lows[k] <= highs[k] + self._tolerance:
                    line = self._values[k], self._units[k], lows[k], highs[k]
                    best = max(best, self._optimize_line(*line))
                searched[k] = True
                if not has_time():
                    return *best, False
            else:
                break
            open_spans = (
                span
                for span, span_bound in zip(spans, span_bounds, strict=True)
                if span_bound > best[0]
            )
            spans = [half for a, b in open_spans for half in pairwise((a, (a + b) / 2, b))]
        return *best, True

    def _compute_upper_bounds(self, spans: list[tuple[float, float]]) -> tuple[Floats, list[float]]:
        """Return upper bounds on the revenue at prices in `spans`, per line and per span."""
        bounds, span_bounds = np.zeros(len(self._units)), []
        for min_price, max_price in spans:
            buying = (self._low + self._tolerance < min_price) & (
                min_price <= self._high + self._tolerance
            )
            surpluses = self._values - min_price * self._units
            order = np.flatnonzero(buying)[np.argsort(-surpluses[buying])]
            weights = self._weights[order]
            buyers, units = (
                np.append(0, a.cumsum()) for a in (weights, weights * self._units[order])
            )
            lines = np.flatnonzero(
                (self._low <= max_price) & (min_price <= self._high + self._tolerance)
            )
            min_fees = self._values[lines] - max_price * self._units[lines] - self._tolerance
            counts = np.searchsorted(-surpluses[order], -min_fees, side="right")
            revenues = buyers[counts] * surpluses[lines] + max_price * units[counts]
            bounds[lines] = np.maximum(bounds[lines], revenues)
            span_bounds.append(float(revenues.max(initial=0)))
        return bounds, span_bounds

    def _optimize_line(
        self, value: float, units: float, low: float, high: float
    ) -> tuple[float, float, float]:
        """Return the best revenue, fee and price on the line ``fee = value - units * price``."""
        extra_units, gain, tolerance = self._units - units, self._values - value, self._tolerance
        with np.errstate(divide="ignore", invalid="ignore"):
            break_even = gain / extra_units  # the price at which a buyer has no surplus
        entry_prices = np.where(
            extra_units < 0,
            break_even,
            np.where((extra_units > 0) | (gain >= -tolerance), -np.inf, np.inf),
        )
        starts = np.maximum(self._low + 2 * tolerance, entry_prices - tolerance)
        ends = np.minimum(self._high, np.where(extra_units > 0, break_even, np.inf))
        overlaps = (starts <= np.minimum(ends, high) + tolerance) & (ends + tolerance >= low)
        starts = starts[overlaps]
        ends = ends[overlaps]
        extra_units = extra_units[overlaps]
        weights = self._weights[overlaps]
        prices = np.unique(
            np.concatenate([entry_prices[overlaps], ends, [low, high]]).clip(low, high)
        )

        def sum_revenues(positions: Floats) -> Floats:
            order = np.argsort(positions)
            passed = np.searchsorted(positions[order], prices, side="right")
            buyers, slopes = (
                np.append(0, a[order].cumsum()) for a in (weights, weights * extra_units)
            )
            return np.asarray(value * buyers[passed] + prices * slopes[passed])

        revenues = sum_revenues(starts) - sum_revenues(ends + tolerance)
        price = float(prices[revenues.argmax()])
        return float(revenues.max()), float(value - units * price), price
