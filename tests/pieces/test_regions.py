"""Regions and their overlay, for optimizers that choose the maximum of a list of planes."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algofit.pieces.overlay import Overlay, find_rounded_interior_point
from algofit.pieces.regions import find_regions

BOX = 0, 3, -1, 2
small_integers = st.integers(-3, 3)
instances = st.dictionaries(
    st.tuples(small_integers, small_integers, small_integers),
    st.integers(0, 5),
    min_size=1,
    max_size=5,
)


def compute_score(planes, x, y):
    return planes[max(planes, key=lambda p: p[0] * x + p[1] * y + p[2])]


def build_regions(planes):
    table, scores = np.array(list(planes)), np.array(list(planes.values()), float)

    def probe(points):
        best_indices = (points @ table.T).argmax(axis=1)
        return table[best_indices], scores[best_indices]

    return find_regions(probe, BOX, batch_size=3)


def iterate_cell_points(sample):
    """Yield a point in every cell: between the lines, in each slab between their crossings."""
    lines = {(0, 1, 1), (0, 1, -2)}
    for planes in sample:
        lines |= {tuple(np.subtract(p, q).tolist()) for p, q in itertools.combinations(planes, 2)}
    xs = {
        Fraction(b * f - c * e, a * e - b * d)
        for (a, b, c), (d, e, f) in itertools.combinations(lines, 2)
        if a * e != b * d
    }
    for left, right in itertools.pairwise(sorted({0, 3} | {x for x in xs if 0 < x < 3})):
        x = Fraction(left + right, 2)
        ys = sorted({y for a, b, c in lines if b and -1 <= (y := -(a * x + c) / b) <= 2})
        yield from ((x, (low + high) / 2) for low, high in itertools.pairwise(ys))


@given(st.lists(instances, min_size=1, max_size=3))
def test_find_best_cell_matches_cell_enumeration(sample):
    def compute_total(x, y):
        return sum((k + 1) * compute_score(planes, x, y) for k, planes in enumerate(sample))

    overlay = Overlay(list(map(build_regions, sample)), np.arange(1.0, len(sample) + 1), BOX)
    cell, value = overlay.find_best_cell(lambda: True)
    assert value == max(itertools.starmap(compute_total, iterate_cell_points(sample)))
    assert compute_total(*map(Fraction, find_rounded_interior_point(cell, 1))) == value
    xs, ys, sums = overlay.evaluate_grid(7, 5)
    assert sums == pytest.approx(np.array([[compute_total(x, y) for x in xs] for y in ys]))


def test_find_best_cell_finds_cell_narrower_than_grid():
    above = {(0, 0, 0): 0, (-100_000, 99_999, 0): 1}
    below = {(0, 0, 0): 0, (1, -1, 0): 1, (0, 0, -1): 0}
    steeper = {(0, 0, 0): 0, (100_001, -99_999, 0): 1}
    overlay = Overlay(
        [build_regions(above), build_regions(below), build_regions(steeper)],
        np.array([2.0, 1, 2]),
        BOX,
    )
    assert overlay.find_best_cell(lambda: True)[1] == 4
    assert overlay.find_best_cell(lambda: False) is None
