"""Reference implementations of the greedy algorithms, with 60-digit logarithms."""

from decimal import Decimal, localcontext
from functools import cache, cmp_to_key
from itertools import combinations, pairwise

TIE_TOLERANCE = Decimal("1e-45")


@cache
def compute_log(number):
    with localcontext(prec=60):
        return Decimal(number).ln()


def find_crossings(ratios, high):
    """Return 0, `high`, and each rho between them where two (value, size) pairs swap order."""
    crossings_by_float = {0.0: Decimal(0), high: Decimal(high)}
    with localcontext(prec=60):
        for (v, s), (w, t) in combinations({(v, s) for v, s in ratios if v and s}, 2):
            if (
                s != t
                and 0
                < (rho := (compute_log(v) - compute_log(w)) / (compute_log(s) - compute_log(t)))
                < high
            ):
                crossings_by_float[float(rho)] = rho
    return sorted(crossings_by_float.values())


def list_probe_points(ratios, high=3.0):
    """Return each crossing, and the midpoint between each two consecutive crossings."""
    points = find_crossings(ratios, high)
    return points + [(a + b) / 2 for a, b in pairwise(points)]


def sort_by_ratio(ratios, rho):
    """Return the keys of `ratios` by decreasing value / size**rho; ties go to the lowest key."""
    with localcontext(prec=60):
        score = {i: compute_log(v) - rho * compute_log(s) for i, (v, s) in ratios.items()}

    def compare_keys(i, j):
        return (
            i - j
            if abs(score[i] - score[j]) < TIE_TOLERANCE
            else (1 if score[i] < score[j] else -1)
        )

    return sorted(score, key=cmp_to_key(compare_keys))


def solve_greedy_knapsack(items, capacity, rho):
    total = sum(v for v, s in items if s == 0)
    for i in sort_by_ratio({i: (v, s) for i, (v, s) in enumerate(items) if v and s}, rho):
        if items[i][1] <= capacity:
            capacity -= items[i][1]
            total += items[i][0]
    return total


def solve_greedy_independent_set(weights, edges, adaptive, rho):
    neighbours = {v: set() for v in range(len(weights))}
    for u, v in edges:
        if u != v:
            neighbours[u].add(v)
            neighbours[v].add(u)
    remaining, total = set(neighbours), 0
    while any(weights[v] for v in remaining):
        degree = {
            v: len(neighbours[v] & remaining if adaptive else neighbours[v]) for v in remaining
        }
        best = sort_by_ratio(
            {v: (weights[v], 1 + degree[v]) for v in remaining if weights[v]}, rho
        )[0]
        total += weights[best]
        remaining -= neighbours[best] | {best}
    return total
