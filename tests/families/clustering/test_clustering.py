"""Linkage and Lloyd's method against reference implementations, SciPy and scikit-learn."""

import math
from fractions import Fraction
from itertools import combinations, permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.utils.estimator_checks import parametrize_with_checks

from algofit.families.clustering.linkage import Linkage
from algofit.families.clustering.lloyd import Lloyd
from algofit.families.clustering.points import Points
from algofit.pieces.sweep import sweep_parameter

PARAMETER_NAMES = {"single-complete": "alpha", "mix": "beta", "size-weighted": "gamma"}


def make_points(table, labels=None):
    return Points.from_table(table, labels, "the table")


@st.composite
def draw_small_table(draw, max_size=9, spread=3):
    """Draw integer points with many ties and duplicates, and up to three labels."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.integers(4, max_size))
    return rng.integers(spread + 1, size=(size, 3)) + 1.0, rng.integers(3, size=size)


def to_partition(clusters):
    return {
        frozenset(np.flatnonzero(np.equal(clusters, cluster)).tolist()) for cluster in set(clusters)
    }


def compute_reference_merges(size, compute_distance):
    """Merge greedily in cubic time, breaking ties by the clusters' last points."""
    clusters, merges = [frozenset([point]) for point in range(size)], []
    while len(clusters) > 1:
        pairs = combinations(sorted(clusters, key=max), 2)
        a, b = min(pairs, key=lambda pair: (compute_distance(*pair), max(pair[1]), max(pair[0])))
        clusters = [*(c for c in clusters if c not in (a, b)), a | b]
        merges.append((a, b))
    return merges


def extract_merges(matrix):
    nodes = [frozenset([point]) for point in range(len(matrix) + 1)]
    for a, b in matrix[:, :2].astype(int):
        nodes.append(nodes[a] | nodes[b])
    return [tuple(sorted((nodes[a], nodes[b]), key=max)) for a, b in matrix[:, :2].astype(int)]


def compute_mean_distance(table, a, b):
    """Return the exact squared distance between the means of clusters `a` and `b`."""
    means = [[Fraction(int(sum(c)), len(c)) for c in table[list(cluster)].T] for cluster in (a, b)]
    return sum((x - y) ** 2 for x, y in zip(*means, strict=True))


def compute_reference_error(clusters, labels):
    sets = list(to_partition(clusters))
    matchings = permutations([*set(labels), *[None] * len(sets)], len(sets))
    correct_counts = (
        sum(labels[p] == label for c, label in zip(sets, m, strict=True) for p in c)
        for m in matchings
    )
    return 1 - max(correct_counts) / len(labels)


@settings(max_examples=40)
@given(draw_small_table(8, 5))
def test_blend_rule_matches_rational_reference_at_and_between_crossings(labelled_table):
    table, labels = labelled_table
    family, data = Linkage(distance="manhattan"), make_points(table, labels)
    distances = cdist(table, table, "cityblock").astype(int)
    configuration = {"rule": "single-complete", "pruning": "cut"}
    landscape = sweep_parameter(family, data, configuration, family.space["alpha"])
    crossings = {Fraction(p, q) for q in range(1, 7) for p in range(q + 1)}
    for alpha in {*crossings, *map(Fraction, landscape.edges)}:
        tick_midpoint = Fraction(math.floor(alpha * 2**32) * 2 + 1, 2**33)

        def compute_distance(a, b, alpha=tick_midpoint):
            cross = distances[np.ix_(list(a), list(b))]
            return (1 - alpha) * int(cross.min()) + alpha * int(cross.max())

        merges = compute_reference_merges(len(table), compute_distance)
        clusters, matrix = family.cluster_points(data, configuration | {"alpha": float(alpha)}, 0)
        assert extract_merges(matrix) == merges
        cut = hierarchy.cut_tree(
            np.c_[matrix[:, :2], range(len(matrix)), matrix[:, 3]], data.class_count
        )
        assert to_partition(clusters) == to_partition(cut[:, 0])
        assert landscape(float(alpha)) == pytest.approx(compute_reference_error(clusters, labels))


@settings(max_examples=60)
@given(draw_small_table(), st.sampled_from([0.13, 0.61, 0.97]))
def test_size_weighted_and_mixed_rules_equal_their_definitions(labelled_table, fraction):
    table, labels = labelled_table
    family, data = Linkage(second_columns="3"), make_points(table, labels)
    sides = table[:, :2], table[:, 2:]
    scales = [Fraction(cdist(side, side, "sqeuclidean").sum() or 1) for side in sides]

    def compute_weight(a, b):
        return Fraction(len(a) * len(b), len(a) + len(b))

    def compute_mixed(a, b):
        first, second = (
            compute_mean_distance(side, a, b) / s for side, s in zip(sides, scales, strict=True)
        )
        beta = Fraction(fraction) + Fraction(1, 2**40)
        return compute_weight(a, b) * ((1 - beta) * first + beta * second)

    def compute_size_weighted(a, b):
        return float(compute_weight(a, b)) ** (2 * fraction) * float(
            compute_mean_distance(table, a, b)
        )

    for rule, value, compute_distance in (
        ("mix", fraction, compute_mixed),
        ("size-weighted", 2 * fraction, compute_size_weighted),
    ):
        matrix = family.cluster_points(
            data, {"rule": rule, PARAMETER_NAMES[rule]: value, "pruning": "cut"}, 0
        )[1]
        assert extract_merges(matrix) == compute_reference_merges(len(table), compute_distance)


@pytest.mark.parametrize("rule", PARAMETER_NAMES)
@pytest.mark.parametrize("pruning", ["cut", "k-means", "k-center", "best"])
def test_landscapes_equal_runs_on_tied_and_on_generic_points(rule, pruning):
    family, rng = Linkage(pruning=pruning), np.random.default_rng(3)
    parameter = family.space[PARAMETER_NAMES[rule]]
    configuration = {"rule": rule, "pruning": pruning}
    for table in (rng.integers(4, size=(45, 3)), rng.normal(size=(45, 4)) * [1, 2, 3, 4]):
        data = make_points(table, rng.integers(5, size=45))
        landscape = sweep_parameter(family, data, configuration, parameter)
        edges = landscape.edges
        assert len(landscape) > 1 or rule == "mix"
        for value in [*edges, *np.nextafter(edges[1:], 0), *rng.uniform(0, parameter.high, 60)]:
            score = family.run(data, configuration | {parameter.name: value}, 0, math.inf).score
            assert score == landscape(value)


def test_landscape_matches_run_at_gamma_zero_with_near_tied_distances():
    table = [[6.9, 3.1, 4.9, 1.5], [6.7, 3.1, 4.7, 1.5], [6.8, 2.8, 4.8, 1.4], [6.6, 2.9, 4.6, 1.3]]
    family, data = Linkage(), make_points(table, [0, 0, 0, 1])
    configuration = {"rule": "size-weighted", "gamma": 0.0, "pruning": "cut"}
    landscape = sweep_parameter(family, data, configuration, family.space["gamma"])
    assert landscape(0.0) == family.run(data, configuration, 0, math.inf).score


@pytest.mark.parametrize(
    ("configuration", "method"),
    [
        ({"rule": "ward"}, "ward"),
        ({"rule": "single-complete", "alpha": 0.0}, "single"),
        ({"rule": "single-complete", "alpha": 1.0}, "complete"),
        ({"rule": "size-weighted", "gamma": 0.0}, "centroid"),
        ({"rule": "size-weighted", "gamma": 1.0}, "ward"),
    ],
)
def test_extreme_parameters_reproduce_scipy_trees(configuration, method):
    table = np.random.default_rng(0).normal(size=(300, 5))
    for representation in (table, cdist(table, table)):
        actual = Linkage(clusters=3).cluster_points(
            make_points(representation), configuration | {"pruning": "cut"}, 0
        )[1]
        assert actual == pytest.approx(hierarchy.linkage(table, method))


@pytest.mark.parametrize(
    ("distance", "scipy_metric"),
    [("standardized", "seuclidean"), ("cosine", "cosine"), ("correlation", "correlation")],
)
def test_distances_order_pairs_as_scipys_do(distance, scipy_metric):
    table = np.random.default_rng(1).normal(1, [1, 5, 20, 2], size=(300, 4))
    configuration = {"rule": "single-complete", "alpha": 1.0, "pruning": "cut"}
    actual = Linkage(clusters=2, distance=distance).cluster_points(
        make_points(table), configuration, 0
    )[1]
    assert extract_merges(actual) == extract_merges(
        hierarchy.linkage(pdist(table, scipy_metric), "complete")
    )


@pytest.mark.parametrize(
    ("rule", "value"), [("size-weighted", 0.3), ("size-weighted", 1.0), ("mix", 0.4)]
)
def test_tree_from_means_equals_tree_from_matrix(rule, value, monkeypatch):
    data = make_points(np.random.default_rng(4).normal(50, [1, 2, 3], size=(700, 3)))
    family = Linkage(clusters=4)
    configuration = {"rule": rule, PARAMETER_NAMES[rule]: value, "pruning": "even"}
    clusters, matrix = family.cluster_points(data, configuration, 0)
    monkeypatch.setattr("algofit.families.clustering.linkage._MAX_SWEEP_POINTS", 3)
    from_means = family.cluster_points(data, configuration, 0)
    assert to_partition(clusters) == to_partition(from_means[0])
    assert matrix == pytest.approx(from_means[1])
    duplicates_tree = family.cluster_points(make_points(np.ones((40, 2))), configuration, 0)[1]
    assert hierarchy.is_valid_linkage(duplicates_tree)


def enumerate_prunings(node, count, parts):
    if count == 1:
        return [[node]]
    a, b = parts.get(node, (None, None))
    splits = (
        (enumerate_prunings(a, i, parts), enumerate_prunings(b, count - i, parts))
        for i in range(1, count)
        if a
    )
    return [left + right for lefts, rights in splits for left, right in product(lefts, rights)]


def compute_reference_cost(name, table, clusters):
    blocks = [table[list(cluster)] for cluster in clusters]
    if name == "k-means":
        return sum(((block - block.mean(axis=0)) ** 2).sum() for block in blocks)
    if name == "k-median":
        return sum(cdist(block, block).sum(axis=0).min() for block in blocks)
    return max(cdist(block, block).max(axis=0).min() for block in blocks)


@settings(max_examples=60)
@given(draw_small_table(11, 9), st.sampled_from(["ward", "single-complete", "mix"]))
def test_prunings_match_brute_force_optimum(labelled_table, rule):
    table, labels = labelled_table
    data, all_points = make_points(table, labels), frozenset(range(len(table)))
    for name in ("k-means", "k-median", "k-center", "even", "best"):
        family = Linkage(pruning=name, cost=name if "-" in name else None)
        configuration = family.space.build_configuration({"rule": rule})
        clusters, matrix = family.cluster_points(data, configuration, 0)
        all_prunings = enumerate_prunings(
            all_points, data.class_count, {a | b: (a, b) for a, b in extract_merges(matrix)}
        )
        assert to_partition(clusters) in map(set, all_prunings)
        if name == "even":
            squares = [
                sum(len(c) ** 2 for c in sets) for sets in [to_partition(clusters), *all_prunings]
            ]
            assert squares[0] == min(squares)
            continue
        if name == "best":
            assignments = (
                [[p in cluster for cluster in sets].index(True) for p in all_points]
                for sets in all_prunings
            )
            expected = min(compute_reference_error(row, labels) for row in assignments)
        else:
            expected = min(compute_reference_cost(name, table, sets) for sets in all_prunings)
            expected /= compute_reference_cost(name, table, [all_points])
        assert family.run(data, configuration, 0, math.inf).score == pytest.approx(expected)


def draw_reference_seeds(table, draws, alpha):
    seeds = [int(draws[0] * len(table))]
    for draw in draws[1:]:
        nearest = cdist(table, table[seeds]).min(axis=1)
        order = [point for point in np.argsort(-nearest, kind="stable") if nearest[point]]
        weights = (nearest[order] / nearest.max()) ** alpha
        seeds.append(order[np.argmax(weights.cumsum() / weights.sum() > draw)])
    return seeds


@pytest.mark.parametrize("alpha", [0.0, 2.0, 7.5, math.inf])
def test_lloyd_matches_k_means_from_reference_seeds(alpha):
    for seed in range(5):
        table = np.random.default_rng(seed).normal(size=(80, 3))
        data, family = make_points(table), Lloyd(clusters=5)
        draws = np.random.default_rng([int(data.digest, 16), seed]).random(5)
        seeds = draw_reference_seeds(table, draws, alpha)
        values = {"alpha": alpha} if alpha < math.inf else {"seeding": "farthest"}
        actual = family.cluster_points(data, family.space.build_configuration(values), seed)[0]
        assert to_partition(actual) == to_partition(
            KMeans(5, init=table[seeds], tol=0).fit_predict(table)
        )

        for beta in (1, 3):
            powers, centres = cdist(table, table) ** beta, seeds
            for _ in range(100):
                expected = powers[centres].argmin(axis=0)
                centres = [powers[expected == cluster].sum(axis=0).argmin() for cluster in range(5)]
            configuration = family.space.build_configuration(
                values | {"centres": "point", "beta": beta}
            )
            assert to_partition(
                family.cluster_points(data, configuration, seed)[0]
            ) == to_partition(expected)


@pytest.mark.parametrize("centres", ["mean", "point"])
def test_lloyds_landscape_equals_runs_on_both_sides_of_each_root(centres):
    rng, family = np.random.default_rng(2), Lloyd()
    configuration = family.space.build_configuration({"centres": centres})
    for table in (rng.integers(4, size=(40, 2)), rng.normal(size=(40, 3)), np.ones((9, 2))):
        data = make_points(table, rng.integers(4, size=len(table)))
        landscape = sweep_parameter(family, data, configuration, family.space["alpha"])
        edges = landscape.edges
        for value in [*edges, *np.nextafter(edges[1:], 0), *rng.uniform(0, 20, 100)]:
            assert family.run(
                data, configuration | {"alpha": value}, 0, math.inf
            ).score == landscape(value)


@parametrize_with_checks(
    [
        Linkage().clusterer({"rule": "single-complete", "alpha": 0.4, "pruning": "k-means"}),
        Lloyd().clusterer({"alpha": 5.0}),
    ]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_clusterers_pass_scikit_learns_checks(estimator, check):
    check(estimator)
