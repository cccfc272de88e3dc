"""The GCNN's input: the node's full LP, with the features of Gasse et al. (2019)."""

import numpy as np
from numpy.typing import NDArray

from algofit.families.mip.branching import library as c
from algofit.families.mip.branching.gcnn import BipartiteGraph
from algofit.families.mip.branching.reduced_lp import Floats, read_entries
from algofit.pieces.kernel import kernel

_COST_FEATURE_INDEX = 0


def observe_graph(scip: int) -> BipartiteGraph:
    """Return the current LP of `scip`, with one ``<=`` constraint for each finite side of a row."""
    variables, cost_norm = _compute_variable_features(scip)
    sides, side_indices, norms = _compute_side_features(scip, cost_norm)
    variable_count = len(variables)
    row, column, entries = read_entries(scip, np.arange(variable_count), np.ones(variable_count))
    nodes = side_indices[:, row].ravel()
    is_finite_side = nodes >= 0
    ends = np.stack([nodes[is_finite_side], np.tile(column, 2)[is_finite_side]])
    signs = np.array([[-1], [1]], np.float32)
    edges = (signs * entries / norms[row]).ravel()[is_finite_side]
    cosines = np.bincount(ends[0], edges * variables[ends[1], _COST_FEATURE_INDEX], len(sides))
    columns = _read_candidate_positions(scip)
    rows = np.column_stack([sides, cosines.astype(np.float32)])
    return BipartiteGraph(np.arange(len(columns)), columns, variables, rows, ends, edges[:, None])


@kernel
def _read_candidate_positions(scip: int) -> NDArray[np.int64]:
    return np.array(
        [np.int64(c.get_column_position(column)) for column in c.get_candidate_columns(scip)]
    )


@kernel
def _compute_variable_features(scip: int) -> tuple[Floats, float]:
    """Return the features of the LP columns, of shape (columns, 19), and the objective's norm."""
    columns, incumbent = c.get_columns(scip), c.get_incumbent(scip)
    features = np.zeros((np.int64(c.get_column_count(scip)), 19), np.float32)
    squared_norm = 0.0
    for j in range(len(features)):
        squared_norm += c.get_cost(c.read_pointer(columns, j)) ** 2
    norm = np.sqrt(squared_norm) or 1.0
    for j in range(len(features)):
        column = c.read_pointer(columns, j)
        variable, value = c.get_variable(column), c.get_lp_value(column)
        raw_features = (
            c.get_cost(column) / norm,
            c.get_reduced_cost(scip, column) / norm,
            value,
            (value + c.TOLERANCE) % 1 if c.is_integral(column) else 0.0,
            1.0 * (c.get_lower_bound(column) > -c.INFINITY),
            1.0 * (c.get_upper_bound(column) < c.INFINITY),
            1.0 * (value - c.get_lower_bound(column) < c.TOLERANCE),
            1.0 * (c.get_upper_bound(column) - value < c.TOLERANCE),
            c.get_column_age(column) / (c.get_lp_count(scip) + 5),
            c.get_solution_value(scip, incumbent, variable) if incumbent else 0.0,
            c.get_mean_solution_value(variable) if incumbent else 0.0,
        )
        for f, feature in enumerate(raw_features):
            features[j, f] = feature if abs(feature) < c.INFINITY / 1e5 else 0.0
        features[j, 11 + c.get_variable_type(variable) % 4] = 1
        features[j, 15 + c.get_basis_status(column) % 4] = 1
    return features, norm


@kernel
def _compute_side_features(scip: int, cost_norm: float) -> tuple[Floats, NDArray[np.int32], Floats]:
    """Return the features of the rows' finite sides, the sides' indices, and the rows' norms.

    The features have shape (finite sides, 4). The indices have shape (2, rows), for the left-hand
    and the right-hand side, and are -1 for an infinite side.
    """
    row_count, rows, side_count = np.int64(c.get_row_count(scip)), c.get_rows(scip), 0
    features, norms = np.empty((2 * row_count, 4), np.float32), np.empty(row_count, np.float32)
    side_indices = np.full((2, row_count), -1, np.int32)
    for i in range(row_count):
        row = c.read_pointer(rows, i)
        norms[i] = c.get_row_norm(row) or 1.0
        for side_kind, (sign, side) in enumerate(((-1, c.get_lhs(row)), (1, c.get_rhs(row)))):
            if abs(side) < c.INFINITY:
                features[side_count, 0] = sign * (side - c.get_row_constant(row)) / norms[i]
                features[side_count, 1] = abs(side - c.get_activity(scip, row)) < c.TOLERANCE
                features[side_count, 2] = sign * c.get_dual_value(row) / (norms[i] * cost_norm)
                features[side_count, 3] = c.get_row_age(row) / (c.get_lp_count(scip) + 5)
                side_indices[side_kind, i] = side_count
                side_count += 1
    return features[:side_count], side_indices, norms
