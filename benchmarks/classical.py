"""Baselines for the learned heuristics: simple greedy rules, and simulated annealing."""

import time

import numba
import numpy as np

from algofit.problems.graph.sampling import find_induced_edges


def compute_matching_cover(graph):
    """Return the size of the greedy cover that adds both ends of the edge of maximum degree sum."""
    edges, _ = find_induced_edges(graph.starts, graph.neighbours, np.arange(len(graph.ids)))
    size = 0
    while len(edges):
        ends = edges[np.bincount(edges.ravel())[edges].sum(axis=1).argmax()]
        edges, size = edges[~((edges == ends[0]) | (edges == ends[1])).any(axis=1)], size + 2
    return size


def compute_nearest_neighbour_length(cities):
    """Return the length of the nearest-neighbour tour of `cities`."""
    order, unvisited = [0], np.arange(1, len(cities.ids))
    while len(unvisited):
        order.append(unvisited[cities.compute_distances(order[-1], unvisited).argmin()])
        unvisited = unvisited[unvisited != order[-1]]
    return cities.compute_tour_length(order)


def anneal_for_duration(seconds, anneal, *arguments):
    """Return the result of `anneal` with as many steps as fit in `seconds` of CPU time."""
    anneal(*arguments, 1)
    step_count = 10_000
    while True:  # calibration does not count towards `seconds`
        start = time.thread_time()
        anneal(*arguments, step_count)
        if (elapsed_s := time.thread_time() - start) > seconds / 4:
            return anneal(*arguments, int(step_count * seconds / elapsed_s))
        step_count *= 3


def anneal_cover(graph, seconds):
    """Return the size of a vertex cover, from annealing an independent set with swap moves."""
    return anneal_for_duration(seconds, _run_cover_annealing, graph.starts, graph.neighbours)


def anneal_cut(graph, seconds):
    """Return the weight of a cut, from annealing with single-vertex flips."""
    return graph.value(
        graph.cut(anneal_for_duration(seconds, _run_cut_annealing, *graph.adjacency))
    )


def anneal_tour(cities, seconds):
    """Return the length of a tour from annealing 2-opt moves between near cities."""
    indices = np.arange(len(cities.ids))
    matrix = cities.compute_distances(indices[:, None], indices)
    nearest = np.ascontiguousarray(matrix.argsort()[:, 1:11])
    return cities.compute_tour_length(
        anneal_for_duration(seconds, _run_tour_annealing, matrix, nearest)
    )


@numba.njit(cache=True)
def _run_cover_annealing(starts, neighbours, step_count):
    np.random.seed(0)
    count = len(starts) - 1
    is_independent = np.zeros(count, np.bool_)
    conflict_counts = np.zeros(count, np.int32)
    size = 0
    best = 0
    for step in range(step_count):
        v = step % count
        if is_independent[v] or conflict_counts[v] > 2:
            continue
        if conflict_counts[v] and np.random.random() > (
            0.5 if conflict_counts[v] == 1 else 0.03 * (1 - step / step_count) ** 2
        ):
            continue
        for u in neighbours[starts[v] : starts[v + 1]]:
            conflict_counts[u] += 1
            if is_independent[u]:
                is_independent[u], size = False, size - 1
                for w in neighbours[starts[u] : starts[u + 1]]:
                    conflict_counts[w] -= 1
        is_independent[v], size = True, size + 1
        best = max(best, size)
    return count - best


@numba.njit(cache=True)
def _run_cut_annealing(starts, neighbours, units, step_count):
    np.random.seed(0)
    count = len(starts) - 1
    sides, scale = np.ones(count), np.sqrt((units * units).sum() / count)
    gains = np.array([units[starts[v] : starts[v + 1]].sum() for v in range(count)])
    sweep_count = step_count // count + 1
    for sweep in range(sweep_count):
        temperature = scale * (0.5 - 0.47 * (sweep + 1) / sweep_count)
        for v in range(count):
            if gains[v] > -12 * temperature and np.random.random() < np.exp(gains[v] / temperature):
                sides[v], gains[v] = -sides[v], -gains[v]
                for entry in range(starts[v], starts[v + 1]):
                    u = neighbours[entry]
                    gains[u] += 2 * units[entry] * sides[u] * sides[v]
    return sides


@numba.njit(cache=True)
def _run_tour_annealing(matrix, nearest, step_count):
    np.random.seed(0)
    count = len(matrix)
    order, positions = np.arange(count), np.arange(count)
    scale = np.mean(np.array([matrix[a, nearest[a, 1]] for a in range(count)])) + 1e-9
    for step in range(step_count):
        a = step % count
        b, is_backward = nearest[a, np.random.randint(nearest.shape[1])], step // count % 2
        i, j = (positions[a] - is_backward) % count, (positions[b] - is_backward) % count
        i, j = min(i, j), max(i, j)
        p, q, r, s = order[i], order[(i + 1) % count], order[j], order[(j + 1) % count]
        loss = matrix[p, r] + matrix[q, s] - matrix[p, q] - matrix[r, s]
        if i < j and loss < -0.5 * scale * (1 - step / step_count) ** 2 * np.log(
            np.random.random()
        ):
            for k in range((j - i) // 2):
                x, y = order[i + 1 + k], order[j - k]
                order[i + 1 + k], order[j - k], positions[x], positions[y] = y, x, j - k, i + 1 + k
    return order
