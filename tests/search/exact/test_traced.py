"""``tune`` on functions that can be traced, and on some that cannot."""

import math
import sys

import cloudpickle
import numpy as np
import pytest

import algofit

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import a test


def sample_items(count, seed=0):
    return np.random.default_rng(seed).integers(1, 20, (count, 7, 2)).tolist()


def pack_items(items, rho=1.0, order="ratio"):
    items.sort(key=lambda item: -item[0] / item[1] ** rho if order == "ratio" else item[1])
    capacity, total = 30, 0
    while items:  # mutates the instance
        value, size = items.pop(0)
        if size <= capacity:
            capacity, total = capacity - size, total + value
    return total


def test_traced_function_matches_compiled_optimum_and_has_counted_bound():
    family = algofit.family(rho=(0.0, 3.0), maximize=True, bounds=(0, 140))(pack_items)
    train, test = sample_items(30), sample_items(6, 1)
    fit = algofit.tune(family, train, test=test, jobs=1)
    knapsacks = [algofit.Knapsack(*zip(*items, strict=True), 30) for items in train]
    compiled = algofit.tune("knapsack", knapsacks, test=[algofit.Knapsack([1], [1], 1)])
    assert fit.search.exact
    assert fit.train.fitted == pytest.approx(compiled.train.fitted)
    bounds = fit.certificate.uniform
    assert (bounds.groups, bounds.structural) == (30, None)
    assert (
        3 * math.sqrt(math.log(80) / 60) < bounds.counted < algofit.counted_gap(bounds.vectors, 30)
    )


def test_exact_search_enumerates_choices_and_has_no_bound_without_range():
    @algofit.family(
        kind=["flat", "near", "far"], x=(0.0, 9.0), when={"x": {"kind": ["near", "far"]}}
    )
    def compute_cost(number, kind="flat", x=1.0):
        return {"flat": 4, "near": (x - 2) ** 2 + 1, "far": abs(x - 7) + 0.5}[kind] + number

    fit = algofit.tune(compute_cost, range(12), jobs=1)
    assert (fit.parameters, fit.search.exact) == ({"kind": "far", "x": 7}, True)
    assert "no proved bound" in str(fit)


def test_optimum_at_crossing_is_exact_and_limit_is_approached():
    @algofit.family(price=(0.0, 50.0), strict=[False, True], maximize=True)
    def compute_revenue(value, price=1.0, strict=False):
        return price * (price < value if strict else price <= value)

    values = [19.99, 20.49, 5.0, 21.0]
    assert (
        algofit.tune(compute_revenue, values, fix={"strict": False}, jobs=1).parameters["price"]
        == 19.99
    )
    fit = algofit.tune(compute_revenue, values, fix={"strict": True}, jobs=1)
    assert (fit.search.exact, 19.99 - 1e-8 < fit.parameters["price"] < 19.99) == (True, True)


def test_crossing_at_which_function_fails_is_not_returned():
    @algofit.family(x=(0.0, 1.0))
    def compute_cost(number, x=0.5):
        return x + (1 / x < 0)

    assert 0 < algofit.tune(compute_cost, range(3), jobs=1).parameters["x"] < 1e-9


def test_several_real_parameters_use_inexact_line_search():
    @algofit.family(x=(0.0, 1.0), y=(0.0, 1.0))
    def compute_cost(number, x=0.1, y=0.1):
        return 9 * abs(x - y) + abs(x + y - 1.5)  # no single parameter improves on the diagonal

    fit = algofit.tune(compute_cost, range(3), jobs=1)
    assert (fit.search.method, fit.search.exact) == ("lines", False)
    assert list(fit.parameters.values()) == pytest.approx([0.75, 0.75], abs=1e-3)


def call_math_exp(number, x=0.1):
    return math.exp((x - 0.6) ** 2)


def add_seeded_noise(number, seed, x=0.1):
    return (x - 0.6) ** 2 + np.random.default_rng(seed).normal(0, 0.01)


def hang_near_zero(number, x=0.1):
    while x < 0.02:
        pass
    return (x - 0.6) ** 2


def round_to_tiny_steps(number, x=0.1):
    return (math.floor(x * 1e12) / 1e12 - 0.6) ** 2


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (call_math_exp, f"test_traced.py, line {call_math_exp.__code__.co_firstlineno + 1} turns"),
        (add_seeded_noise, "not deterministic"),
        (hang_near_zero, "takes too long"),
        (round_to_tiny_steps, "too many pieces"),
    ],
)
def test_untraceable_function_is_raced_and_note_gives_cause(function, cause):
    family = algofit.family(x=(0.0, 1.0))(function)
    fit = algofit.tune(family, range(9), max_runs=80, time_limit=0.3, jobs=1)
    assert (fit.search.method, fit.search.exact) == ("racing", False)
    assert cause in fit.notes[0]
    assert fit.search.best["x"] == pytest.approx(0.6, abs=0.1)


def test_tie_decided_by_rounding_is_not_reported_as_exact():
    @algofit.family(x=(0.0, 1.0))
    def compute_cost(number, x=0.1):
        return abs(x - 0.5) + 0 * (x * 3 + x * 4 < x * 7)

    fit = algofit.tune(compute_cost, range(3), jobs=1)
    assert (fit.parameters, fit.search.exact) == ({"x": 0.5}, False)
    assert "only by rounding" in fit.notes[0]
