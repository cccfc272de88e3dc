"""Find the weight with the fewest expansions among those at which no training path is too long.

A grid of weights is evaluated first, to find the queries that make the most weights infeasible.
Those queries are swept first, so the others need a sweep only over the remaining weights. If the
sweeps would exceed the budget, the best grid point is returned.
"""

import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from algofit.core.errors import AlgofitError, InputError
from algofit.families.astar.kernels import TIE_TOLERANCE, sweep_weights
from algofit.families.astar.problem import Query
from algofit.pieces.landscape import Floats, Landscape, Resolution, sum_landscapes
from algofit.pieces.optimum import Optimum, Sample

MAX_WEIGHT = 3.0

_GRID = np.append(1, 1 + np.geomspace(0.01, MAX_WEIGHT - 1, 24)).round(3)
_GRID_TIME_FRACTION = 0.7  # of the remaining budget, at most
_MAX_EXPANSIONS_PER_CALL = 2_000_000
_TIMING_WINDOW = 12  # sweeps over which the mean sweep time is estimated
_RESOLUTION = Resolution(absolute=2 * TIE_TOLERANCE)
_INFEASIBLE_PENALTY = 1e15  # expansions


def search_path(query: Query, weight: float) -> tuple[float, float, list[list[int]]]:
    """Return the expansion count, the path length and the path's cells for `query` at `weight`."""
    rows, reversed_path = _sweep_query(query, weight, weight)
    y, x = np.divmod(reversed_path[::-1], query.grid.regions.shape[1])
    return float(rows[0, 1]), float(rows[0, 2]), (np.column_stack([x, y]) - 1).tolist()


def is_too_long(lengths: ArrayLike, shortest: ArrayLike, loss: float) -> NDArray[np.bool_]:
    """Return where `lengths` exceed `shortest` by more than the fraction `loss`."""
    return np.asarray(np.greater(lengths, np.multiply(shortest, 1 + loss + 1e-12)))


def find_best_weight(sample: Sample, loss: float) -> Optimum:
    """Return the exact optimum within `loss`, or the best grid point if the budget is too small."""
    default_weight, weights = float(sample.space["weight"].default), sample.weights
    grid = np.unique([*_GRID, default_weight, 1 + loss])
    table, is_feasible, violating_queries = _evaluate_grid(sample, grid, loss)
    if not is_feasible[grid == default_weight].all():
        raise InputError(
            f"the baseline, weight={default_weight:g}, exceeds `loss` in training", "raise `loss`"
        )
    evaluated = sorted(table)
    is_partial = len(evaluated) < len(weights)
    # Weights up to 1 + loss are feasible even on queries that were not evaluated.
    is_feasible &= (grid <= 1 + loss) | (not is_partial)
    means = (
        weights[evaluated]
        @ np.array([table[index] for index in evaluated])
        / weights[evaluated].sum()
    )
    best = int(np.where(is_feasible, means, np.inf).argmin())
    baseline = float(means[grid == default_weight][0])
    inexact_reason = "there are too many pieces for the budget, so it is the best of a grid"
    if is_partial:
        inexact_reason = (
            f"the budget allowed {len(evaluated):,} of the {len(weights):,} training queries, "
            "so it is the best of the weights at which no path can exceed --loss"
        )
    elif landscapes := _compute_landscapes(
        sample, list(dict.fromkeys([*violating_queries[::-1], *evaluated])), loss
    ):
        total, violations = landscapes
        preferred = default_weight if default_weight <= total.edges[-1] else None
        weight, predicted = sum_landscapes(
            [total, violations], [1, _INFEASIBLE_PENALTY], _RESOLUTION
        ).find_optimum(-1, preferred)
        fitted = float(weights @ [search_path(query, weight)[0] for query in sample.datas])
        return Optimum({"weight": weight}, predicted, baseline, fitted, landscape=total)
    configuration = {"weight": float(grid[best])}
    compared_count = len(evaluated) if is_partial else None
    return Optimum(
        {**configuration},
        means[best],
        baseline,
        means[best],
        inexact_reason,
        compared=compared_count,
    )


def _evaluate_grid(
    sample: Sample, grid: Floats, loss: float
) -> tuple[dict[int, Floats], NDArray[np.bool_], list[int]]:
    """Return expansions on `grid` by query, the feasible mask, and the queries that reduced it."""
    is_feasible, reserved_s = np.ones(len(grid), bool), (1 - _GRID_TIME_FRACTION) * sample.left_s()
    is_required = (grid == 1) | (grid == sample.space["weight"].default)
    table, violating_queries = dict[int, Floats](), list[int]()

    def generate_tasks() -> Iterator[tuple[int, Query, Floats]]:
        for index in np.random.default_rng(0).permutation(len(sample.datas)).tolist():
            if table and sample.left_s() < reserved_s:
                return
            yield index, sample.datas[index], grid[is_feasible | is_required]

    for (index, _, tried_weights), rows in sample.each(_evaluate_weights, generate_tasks()):
        columns, table[index] = np.searchsorted(grid, tried_weights), np.zeros(len(grid))
        table[index][columns] = rows[:, 1]
        if is_feasible[infeasible := columns[is_too_long(rows[:, 2], rows[0, 2], loss)]].any():
            violating_queries.append(index)
        is_feasible[infeasible] = False
    if not table:
        raise AlgofitError("the budget ended before any query was searched", "raise `budget`")
    return table, is_feasible, violating_queries


def _compute_landscapes(
    sample: Sample, order: list[int], loss: float
) -> tuple[Landscape, Landscape] | None:
    """Return the landscapes of mean expansions and of the count of paths that exceed `loss`.

    Both end at the last feasible weight. Return None if the sweeps would exceed the budget.
    """
    violations = Landscape(np.array([1, MAX_WEIGHT]), np.zeros((1, 1)), np.zeros(2))
    landscapes, remaining_s = dict[int, Landscape](), [sample.left_s()]
    timeout_s = min(remaining_s[0] * min(50 / len(order), 0.2), 1e9)
    work = ((k, sample.datas[k], float(violations.edges[-1]), timeout_s) for k in order)
    for (index, *_), rows in sample.each(_sweep_up_to, work):
        remaining_s.append(sample.left_s())
        mean_sweep_s = (
            (remaining_s[-_TIMING_WINDOW] - remaining_s[-1]) / _TIMING_WINDOW
            if len(remaining_s) > 2 * _TIMING_WINDOW
            else 0
        )
        if rows is None or mean_sweep_s * (len(order) - len(remaining_s)) > remaining_s[-1]:
            return None
        landscapes[index] = _build_step_landscape(rows[:, 0], rows[:, 1])
        too_long = _build_step_landscape(
            rows[:, 0], is_too_long(rows[:, 2], rows[0, 2], loss).astype(float)
        )
        violations = sum_landscapes(
            [violations, too_long.truncate_at(violations.edges[-1])], [1, 1], _RESOLUTION
        )
        violations = violations.truncate_at(violations.edges[1:][violations.pieces[:, 0] == 0][-1])
    if len(landscapes) < len(order):
        return None
    parts = [landscapes[index].truncate_at(violations.edges[-1]) for index in range(len(order))]
    return sum_landscapes(parts, sample.weights, _RESOLUTION), violations


def _build_step_landscape(edges: Floats, values: Floats) -> Landscape:
    return Landscape(edges, values[:-1, None], values).merge_equal_pieces()


def _sweep_query(query: Query, low: float, high: float) -> tuple[Floats, NDArray[np.int32]]:
    regions = query.grid.regions
    start, goal = ((y + 1) * regions.shape[1] + x + 1 for x, y in (query.start, query.goal))
    return sweep_weights(regions, start, goal, float(low), float(high), _MAX_EXPANSIONS_PER_CALL)


def _evaluate_weights(_: int, query: Query, weights: Floats) -> Floats:
    return np.concatenate([_sweep_query(query, weight, weight)[0] for weight in weights])


def _sweep_up_to(_: int, query: Query, high: float, timeout_s: float) -> Floats | None:
    """Return the sweep rows of `query` for weights 1 to `high`, or None after `timeout_s`."""
    deadline_s, parts = time.monotonic() + timeout_s, [_sweep_query(query, 1, high)[0]]
    while parts[-1][-1, 0] < high:
        if time.monotonic() > deadline_s:
            return None
        parts.append(_sweep_query(query, parts[-1][-1, 0], high)[0][1:])
    return np.concatenate(parts)
