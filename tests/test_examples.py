"""Each example runs as a script, and its result agrees with theory."""

import itertools
import math
import runpy
from pathlib import Path

import numpy as np
import pytest


def run_example(name):
    return runpy.run_path(
        str(Path(__file__).parents[1] / f"examples/{name}.py"), run_name="__main__"
    )


def test_affine_voting_gains_and_is_truthful():
    namespace = run_example("affine_voting")
    fit, decide = namespace["fit"], namespace["decide"]
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    rule = [1, 2, 0.5], [fit.parameters["boost"], 0, 0]
    misreports = np.random.default_rng(0).random((20, 3)).tolist()
    for values, misreport, agent in itertools.product(
        namespace["committees"](10, 1), misreports, range(3)
    ):
        outcomes = (
            decide(values, *rule),
            decide([*values[:agent], misreport, *values[agent + 1 :]], *rule),
        )
        truthful_utility, misreport_utility = (
            values[agent][winner] - paid[agent] for winner, paid in outcomes
        )
        assert misreport_utility <= truthful_utility + 1e-12


def test_relaxation_factor_is_near_young_optimum():
    fit = run_example("relaxation")["fit"]
    assert "relaxation.py, line" in fit.notes[0]
    assert fit.parameters["omega"] == pytest.approx(2 / (1 + math.sin(math.pi / 21)), abs=0.03)


def test_learned_sketch_halves_count_sketch_excess_error():
    fit = run_example("sketch")["fit"]
    assert 0 < fit.test.fitted < fit.test.baseline / 2


def test_ski_rental_gains_and_keeps_competitive_ratio():
    namespace = run_example("ski_rental")
    fit, distrust = namespace["fit"], namespace["fit"].parameters["doubt"]
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    seasons = itertools.product(range(1, 500), [0, 1000])
    assert max(namespace["ratio"](season, distrust) for season in seasons) <= namespace[
        "worst_ratio"
    ](distrust)


def test_caching_gains_and_keeps_competitive_ratio_against_belady():
    namespace = run_example("caching")
    fit, trust = namespace["fit"], namespace["fit"].parameters["trust"]
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    pages = list(range(9)) * 30
    cache, optimal_misses = set(), 0
    for now, page in enumerate(pages):
        if page not in cache and len(cache) == 8:
            cache.remove(max(cache, key=[*pages[now:], *range(9)].index))
        optimal_misses += page not in cache
        cache.add(page)
    adversarial_requests = [(page, -now) for now, page in enumerate(pages)]
    misses = len(pages) * namespace["miss_rate"](adversarial_requests, trust)
    assert optimal_misses <= misses <= namespace["worst_ratio"](trust) * optimal_misses


def test_jeroslow_cut_reduces_exponential_tree_to_one_node(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_example("jeroslow")
    assert (namespace["below"] > 2**8, namespace["at"], namespace["fit"].search.exact) == (
        True,
        1,
        True,
    )
    assert "The landscape" in (tmp_path / "jeroslow/report.html").read_text()


def test_adversaries_force_linear_regret_and_noise_restores_square_root():
    namespace = run_example("adversaries")
    assert (namespace["forced"] > 19, namespace["trapped"] > 10) == (True, True)
    assert namespace["smooth"][1600] < 4 * namespace["smooth"][100]
    assert all(
        rounds**0.5 / 64 < regret < rounds**0.5 for rounds, regret in namespace["flipped"].items()
    )
