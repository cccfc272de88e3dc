"""Extraction of the columns and rows of a node's LP that matter near its optimum.

The LP is read again at each node and nothing is cached, so cuts, restarts and priced columns need
no special handling.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.families.mip.branching import library as c
from algofit.pieces.kernel import kernel

Floats = NDArray[np.float32]

_MAX_SCALING_RANGE = 1e6  # a continuous variable with wider bounds is scaled by its value


class ReducedLp(NamedTuple):
    """A sub-LP in the displacements from the LP optimum, scaled so that its numbers are near 1.

    Attributes
    ----------
    positions
        The position of each column in the node's LP, in ascending order.
    values
        The value of each column at the optimum. An integer column's displacement is not scaled.
    costs, duals
        The reduced costs and the dual values, divided by `objective_scale`.
    low, high
        The bounds on each column's displacement.
    lhs, rhs
        The bounds on each row's change of activity.
    row, column, entries
        The constraint matrix in coordinate (COO) format.
    """

    positions: NDArray[np.int64]
    values: NDArray[np.float64]
    is_integral: NDArray[np.bool_]
    costs: Floats
    low: Floats
    high: Floats
    duals: Floats
    lhs: Floats
    rhs: Floats
    row: NDArray[np.int32]
    column: NDArray[np.int32]
    entries: Floats
    objective_scale: float


@kernel
def read_reduced_lp(scip: int, extra_column_ratio: float, max_slack: float) -> ReducedLp:
    """Return the reduced LP of the current node of `scip`.

    It has every column that is strictly between its bounds and, for each of those,
    `extra_column_ratio` more columns of smallest reduced cost. Its rows are those that contain
    such a column and have a scaled slack below `max_slack`.
    """
    positions, scales = _select_columns(scip, extra_column_ratio)
    column_count, columns = len(positions), c.get_columns(scip)
    values, is_integral = np.empty(column_count), np.empty(column_count, np.bool_)
    costs = np.empty(column_count, np.float32)
    low, high = np.empty_like(costs), np.empty_like(costs)
    for j in range(column_count):
        column = c.read_pointer(columns, positions[j])
        values[j], is_integral[j] = c.get_lp_value(column), c.is_integral(column)
        costs[j] = c.get_reduced_cost(scip, column) * scales[j]
        low[j] = (c.get_lower_bound(column) - values[j]) / scales[j]
        high[j] = (c.get_upper_bound(column) - values[j]) / scales[j]

    entry_rows, entry_columns, entries = read_entries(scip, positions, scales)
    row_scales = np.zeros(np.int64(c.get_row_count(scip)), np.float32)
    for e in range(len(entry_rows)):
        row_scales[entry_rows[e]] = max(row_scales[entry_rows[e]], abs(entries[e]))
    row_indices, duals, lhs, rhs = _select_tight_rows(scip, row_scales, max_slack)
    entry_count = 0
    for e in range(len(entry_rows)):
        i = entry_rows[e]
        entry_rows[entry_count], entry_columns[entry_count] = row_indices[i], entry_columns[e]
        entries[entry_count] = entries[e] / row_scales[i]
        entry_count += row_indices[i] >= 0

    objective_scale = _compute_mean_magnitude(duals) or _compute_mean_magnitude(costs) or 1.0
    costs /= objective_scale
    duals /= objective_scale
    return ReducedLp(
        positions, values, is_integral, costs, low, high, duals, lhs, rhs,
        entry_rows[:entry_count], entry_columns[:entry_count], entries[:entry_count],
        objective_scale,
    )  # fmt: skip


@kernel
def read_entries(
    scip: int, positions: NDArray[np.int64], scales: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats]:
    """Return the nonzeros of the columns at `positions`, each column multiplied by its scale.

    The result is in COO format: the LP row, the index into `positions`, and the value.
    """
    columns, entry_count = c.get_columns(scip), 0
    for position in positions:
        entry_count += c.get_column_length(c.read_pointer(columns, position))
    entry_rows, entry_columns = np.empty(entry_count, np.int32), np.empty(entry_count, np.int32)
    entries, e = np.empty(entry_count, np.float32), 0
    for j in range(len(positions)):
        column = c.read_pointer(columns, positions[j])
        rows, values = c.get_column_rows(column), c.get_column_values(column)
        for k in range(c.get_column_length(column)):
            entry_rows[e], entry_columns[e] = c.get_row_position(c.read_pointer(rows, k)), j
            entries[e] = c.read_real(values, k) * scales[j]
            e += 1
    return entry_rows, entry_columns, entries


@kernel
def _select_columns(
    scip: int, extra_column_ratio: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the positions and scales of the columns that a bound change is likely to move."""
    column_count, columns = np.int64(c.get_column_count(scip)), c.get_columns(scip)
    distance, scales = np.empty(column_count), np.ones(column_count)
    interior_count = unfixed_count = 0
    for j in range(column_count):
        column = c.read_pointer(columns, j)
        low, high = c.get_lower_bound(column), c.get_upper_bound(column)
        value = c.get_lp_value(column)
        if not c.is_integral(column):
            scales[j] = high - low if high - low < _MAX_SCALING_RANGE else max(abs(value), 1.0)
        if low < value < high:
            distance[j] = -1 - min(value - low, high - value, 1.0)
        else:
            distance[j] = (
                abs(c.get_reduced_cost(scip, column)) * scales[j] if low < high else np.inf
            )
        interior_count += distance[j] < -1 - c.TOLERANCE
        unfixed_count += distance[j] < np.inf
    candidates = c.get_candidate_columns(scip)
    for column in candidates:  # always select these, regardless of the user's tolerances
        distance[c.get_column_position(column)] = -3
    target_count = max(
        min(int(interior_count * (1 + extra_column_ratio)), unfixed_count), len(candidates), 1
    )
    threshold = _find_nth_smallest(distance, target_count - 1)
    tie_count = target_count - (distance < threshold).sum()
    positions, selected_count = np.empty(target_count, np.int64), 0
    for j in range(column_count):
        if distance[j] < threshold or (distance[j] == threshold and tie_count > 0):
            tie_count -= distance[j] == threshold
            positions[selected_count] = j
            selected_count += 1
    return positions[:selected_count], scales[positions[:selected_count]]


@kernel
def _find_nth_smallest(values: NDArray[np.float64], n: int) -> float:
    return float(np.partition(values, n)[n])


@kernel
def _select_tight_rows(
    scip: int, scales: Floats, max_slack: float
) -> tuple[NDArray[np.int32], Floats, Floats, Floats]:
    """Select the rows with a positive scale whose scaled slack is below `max_slack`.

    Return each LP row's index among them (-1 if dropped), then their duals, lhs and rhs.
    """
    row_indices, rows, row_count = np.full(len(scales), -1, np.int32), c.get_rows(scip), 0
    duals, lhs, rhs = np.empty_like(scales), np.empty_like(scales), np.empty_like(scales)
    for i in range(len(scales)):
        if scales[i] > 0:
            row = c.read_pointer(rows, i)
            activity = c.get_activity(scip, row)
            lhs[row_count] = max((c.get_lhs(row) - activity) / scales[i], -c.INFINITY)
            rhs[row_count] = min((c.get_rhs(row) - activity) / scales[i], c.INFINITY)
            if min(-lhs[row_count], rhs[row_count]) < max_slack:
                row_indices[i], duals[row_count] = row_count, c.get_dual_value(row) * scales[i]
                row_count += 1
    return row_indices, duals[:row_count], lhs[:row_count], rhs[:row_count]


@kernel
def _compute_mean_magnitude(values: Floats) -> float:
    """Return the mean absolute value of the nonzero `values`, or 0 if there are none."""
    total, count = 0.0, 0
    for value in values:
        total += abs(value)
        count += abs(value) > 1e-9
    return total / count if count else 0.0
