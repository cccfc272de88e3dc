"""Five one-parameter heuristics in plain Python, each with an instance generator."""

import heapq
import math

import numpy as np

import algofit


@algofit.family(rho=(0.0, 3.0), maximize=True)
def knapsack(items, rho=1.0):
    """Pack by value over a power of the size."""
    capacity, total = sum(size for _, size in items) / 4, 0
    for value, size in sorted(items, key=lambda item: item[0] / item[1] ** rho, reverse=True):
        if size <= capacity:
            capacity, total = capacity - size, total + value
    return total


@algofit.family(urgency=(0.0, 1.0))
def list_scheduling(jobs, urgency=0.0):
    """Schedule `jobs` on three machines by a mix of length and due date; return the tardiness."""
    machine_end_times, tardiness = [0, 0, 0], 0
    for length, due in sorted(jobs, key=lambda job: job[0] + urgency * (job[1] - job[0])):
        end = heapq.heappop(machine_end_times) + length
        heapq.heappush(machine_end_times, end)
        tardiness += max(end - due, 0)
    return tardiness


@algofit.family(target_residual=(0.0, 60.0))
def bin_packing(sizes, target_residual=0.0):
    """Pack so that each bin's residual is near zero or `target_residual`; return the bin count."""
    capacities = []
    for size in sizes:
        fitting = [k for k, capacity in enumerate(capacities) if capacity >= size]
        if fitting:
            residuals = [capacity - size for capacity in capacities]
            capacities[
                min(
                    fitting,
                    key=lambda k: min(3 * residuals[k], 6 + abs(residuals[k] - target_residual)),
                )
            ] -= size
        else:
            capacities.append(100 - size)
    return len(capacities)


@algofit.family(rho=(0.0, 3.0))
def set_cover(sets, rho=1.0):
    """Greedily minimize cost / (newly covered count)**rho; return the total cost."""
    missing, total = set().union(*(members for _, members in sets)), 0
    while missing:
        useful = ((cost, new) for cost, members in sets if (new := missing & members))
        cost, new = min(useful, key=lambda pair: pair[0] / len(pair[1]) ** rho)
        missing, total = missing - new, total + cost
    return total


@algofit.family(start_weight=(-1.0, 1.0))
def tour(cities, start_weight=0.0):
    """Build a nearest-neighbour tour biased toward cities far from the start; return its length."""
    start, *unvisited = cities
    current, total = start, 0
    while unvisited:
        successor = min(
            unvisited,
            key=lambda city: math.dist(current, city) - start_weight * math.dist(start, city),
        )
        unvisited.remove(successor)
        current, total = successor, total + math.dist(current, successor)
    return total + math.dist(current, start)


def _generate_sets(rng):
    members = (frozenset(rng.choice(40, rng.integers(2, 10)).tolist()) for _ in range(40))
    return [(int(rng.integers(5, 30)) + 3 * len(subset), subset) for subset in members]


def _generate_items(rng):
    sizes = rng.integers(10, 1000, 30)
    return np.c_[sizes + rng.integers(1, 200, 30), sizes].tolist()


HEURISTICS = {
    "knapsack": (knapsack, _generate_items),
    "list scheduling": (list_scheduling, lambda rng: rng.integers(1, [50, 220], (25, 2)).tolist()),
    "bin packing": (bin_packing, lambda rng: rng.integers(15, 60, 60).tolist()),
    "set cover": (set_cover, _generate_sets),
    "tour": (tour, lambda rng: rng.random((20, 2)).tolist()),
}
