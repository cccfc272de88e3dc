"""Reserves, prices and tariffs, against brute force in rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import algofit
from algofit.families.pricing import demand
from algofit.families.pricing.problem import Valuations

amounts = st.integers(0, 12).map(lambda k: Fraction(7 * k, 10))
few_examples = settings(max_examples=30)


def make_offers_strategy(labels, max_size=7):  # too few for a held-out split
    return st.lists(
        st.dictionaries(st.sampled_from(labels), amounts, min_size=1), min_size=1, max_size=max_size
    )


def tune_and_verify(family, instances, **options):
    floats = [
        {label: float(amount) for label, amount in valuations.items()} for valuations in instances
    ]
    fit = algofit.tune(family, floats, jobs=1, **options)
    assert fit.train.fitted == pytest.approx(
        sum(o.score for o in algofit.run(fit, floats).values()) / len(floats)
    )
    return fit


def compute_auction_revenue(bids, reserves):
    (winner, first), (_, second), *_ = [*sorted(bids.items(), key=lambda bid: -bid[1]), ("", 0)]
    return max(second, reserves[winner]) if first >= reserves[winner] else 0


@few_examples
@given(make_offers_strategy("ab"), st.booleans())
def test_reserves_match_brute_force_optimum(auctions, per_bidder):
    bids = {0, *(bid for bids in auctions for bid in bids.values())}
    pairs = itertools.product(bids, bids) if per_bidder else zip(bids, bids, strict=True)
    best = max(
        sum(compute_auction_revenue(one, {"a": a, "b": b}) for one in auctions) for a, b in pairs
    )
    fit = tune_and_verify("reserve", auctions, bidders=["a", "b"] if per_bidder else [])
    assert (fit.search.exact, fit.train.fitted) == (True, pytest.approx(best / len(auctions)))
    assert set(fit.parameters.values()) <= set(map(float, bids))


def compute_payment(values, prices, unit_demand):
    bought = [(v - prices[item], prices[item]) for item, v in values.items() if v >= prices[item]]
    return max(bought, default=(0, 0))[1] if unit_demand else sum(price for _, price in bought)


@few_examples
@given(make_offers_strategy("ab"))
def test_posted_prices_match_brute_force_optimum(buyers):
    values = {value for valuations in buyers for value in valuations.values()}
    candidates = ({"a": a, "b": b} for a, b in itertools.product(values, values))
    best = max(
        sum(compute_payment(valuations, prices, False) for valuations in buyers)
        for prices in candidates
    )
    fit = tune_and_verify("prices", buyers)
    assert (fit.search.exact, fit.train.fitted) == (True, pytest.approx(best / len(buyers)))


@few_examples
@given(make_offers_strategy("ab"))
def test_unit_demand_prices_are_coordinate_wise_optimal(buyers):
    fit = tune_and_verify("prices", buyers, unit_demand=True, items=["a", "b"])
    prices = {item: Fraction(str(fit.parameters[f"price:{item}"])) for item in "ab"}
    for item, tenths in itertools.product("ab", range(86)):
        other = sum(
            compute_payment(valuations, prices | {item: Fraction(tenths, 10)}, True)
            for valuations in buyers
        )
        assert other / len(buyers) <= fit.train.fitted + 1e-9


def compute_tariff_payment(values, fee, price):
    return max([(0, 0), *((v - fee - price * q, fee + price * q) for q, v in values.items())])[1]


@few_examples
@given(make_offers_strategy([1, 2, 5], max_size=5), st.sampled_from([{}, {"fee": 1}, {"price": 1}]))
def test_tariff_matches_best_vertex(buyers, fix):
    lines = {(1, 0, fix.get("fee", 0)), (0, 1, fix.get("price", 0))}  # a*fee + b*price = c
    for valuations in buyers:
        lines |= {(1, q, v) for q, v in valuations.items()}
        lines |= {
            (0, q - r, valuations[q] - valuations[r])
            for q, r in itertools.combinations(valuations, 2)
        }
    vertices = [
        {
            "fee": Fraction(c * e - b * f, a * e - b * d),
            "price": Fraction(a * f - c * d, a * e - b * d),
        }
        for (a, b, c), (d, e, f) in itertools.combinations(lines, 2)
        if a * e != b * d
    ]
    allowed = (v for v in vertices if min(v.values()) >= 0 and v.items() >= fix.items())
    best = max(
        sum(compute_tariff_payment(valuations, **vertex) for valuations in buyers)
        for vertex in allowed
    )
    fit = tune_and_verify("tariff", buyers, fix=fix)
    assert (fit.search.exact, fit.train.fitted) == (True, pytest.approx(best / len(buyers)))


def test_spreadsheet_bids_keep_highest_bid_per_bidder(tmp_path):
    rows = [
        "Bids;;",
        "",
        "Lot;Bidder ID;BID",
        "1;ann;3,50",
        "1;bob;€ 7",
        ";;",
        "1;ann;5",
        "2;;4",
        "2;;2",
    ]
    (tmp_path / "bids.csv").write_text("\r\n".join(rows))
    outcomes = algofit.run("reserve", tmp_path, auction="lot", set={"reserve": 3})
    assert [outcome.score for outcome in outcomes.values()] == [5, 3]
    assert next(iter(outcomes.values())).solution == {"sold": ["bob"], "revenue": 5}


@pytest.mark.parametrize(
    ("family", "text", "expected_message"),
    [
        ("reserve", "lot,bid\n1,2\n", "named auction; name one with `auction`"),
        ("reserve", "auction,bid\n1,2\n,3\n", "line 3: the auction is empty"),
        ("reserve", 'auction,bid,note\n1,2,"12 inch\n2,3,x\n', "line 2: .*quotes"),
        ("reserve", "auction;bid\n1;1.200\n1;9,50\n", "line 2: 1.200 is ambiguous"),
        ("reserve", "auction,bid\n1,-2\n", "line 2: the bid is '-2'"),
        ("reserve", "auction,bid\n1,2\nGrand Total,2\n", "line 3: looks like a row of totals"),
        ("prices", "value\n1\n200\n", "could pay 200, over 100; raise `highest`"),
        ("tariff", "buyer,units,value\n1,0,2\n", "line 2: the units is empty or 0"),
    ],
)
def test_invalid_table_raises_with_location(family, text, expected_message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.tune(family, tmp_path, highest=100)


def test_stored_fit_keeps_bidders_and_unseen_bidder_gets_common_reserve(tmp_path):
    algofit.generate("bids", tmp_path / "in", count=1)
    algofit.tune(
        "reserve", tmp_path / "in", per_bidder=True, set={"reserve": 9}, out=tmp_path / "fit"
    )
    fit = algofit.load(tmp_path / "fit")
    assert (fit.certificate.verdict, set(fit.baseline.values())) == ("better", {9})
    assert fit.run({"E": 1e4}).score == fit.parameters["reserve:E"] > 40
    assert fit.run({"stranger": 1e4}).score == 9


def test_ebay_auctions_sell_at_second_bid(data):
    outcomes = algofit.run("reserve", data / "auctions/ebay_bids.csv")
    assert len(outcomes) == 628
    assert next(iter(outcomes.values())).score == 175


def test_unnamed_rows_are_recognized_after_reordering(tmp_path):
    rows = [f"{k // 2},{k % 7}" for k in range(60)]
    for family, header in {"reserve": "auction,bid", "prices": "day,value"}.items():
        (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
        (tmp_path / "b.csv").write_text("\n".join(["# again", header, *rows[::-1]]))
        columns = {"buyer": "none", "item": "none"} if family == "prices" else {}
        fit = algofit.tune(family, tmp_path / "a.csv", **columns)
        assert (
            fit.test.groups
            == fit.test.instances
            == algofit.evaluate(fit, tmp_path / "b.csv").test.instances
        )


def test_bisecting_price_intervals_keeps_best_tariff(monkeypatch):
    rng = np.random.default_rng(0)
    buyers = [Valuations((3.0, 2.0, 1.0), tuple(rng.random(3).cumsum()[::-1])) for _ in range(60)]
    market = demand.Demand(dict.fromkeys(buyers, 1.0))
    expected = market.find_best_tariff(None, None, lambda: True)
    monkeypatch.setattr(demand, "_INTERVAL_COUNT", 2)
    monkeypatch.setattr(demand, "_LINES_BEFORE_REFINING", 1)
    assert market.find_best_tariff(None, None, lambda: True) == pytest.approx(expected)
