"""The MLP's input features, from approximate LP solves of the children of the best candidates."""

import numpy as np
from numpy.typing import NDArray

from algofit.families.mip.branching import library as c
from algofit.families.mip.branching.lanes import (
    LANE_COUNT,
    advance_lanes,
    compute_lane_gains,
    compute_slack,
    initialize_lanes,
)
from algofit.families.mip.branching.mlp import CandidateTable
from algofit.families.mip.branching.reduced_lp import ReducedLp, read_reduced_lp
from algofit.pieces.kernel import kernel

MAX_CANDIDATES = LANE_COUNT // 2

_EXTRA_COLUMN_RATIO, _MAX_SLACK = 1.0, 0.5
_STEP_COUNTS = (4, 4, 8)  # PDHG steps before each checkpoint of the children's gains
_LOG_OFFSET_FRACTION = 0.01  # this fraction of a feature's mean is added before the logarithm
_FEATURE_COUNT = 21


def observe_table(scip: int) -> CandidateTable:
    """Return the features of up to `MAX_CANDIDATES` candidates at the current node of `scip`."""
    return CandidateTable(*_compute_features(scip))


@kernel
def _compute_features(scip: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the indices of the shortlisted candidates, and one row of features for each.

    Column 0 is the prior score, a weighted sum of the normalized smaller and larger child gains.
    Column 1 is the node's proximity to the cutoff bound, in (0, 1]. The others are `raw_features`
    after :func:`_normalize_feature`.
    """
    lp = read_reduced_lp(scip, _EXTRA_COLUMN_RATIO, _MAX_SLACK)
    pointers = c.get_candidate_columns(scip)
    columns = np.searchsorted(lp.positions, np.array([c.get_column_position(p) for p in pointers]))
    curvature, fractions = _compute_curvature(lp)[columns], lp.values[columns] % 1
    shortlist = _select_top_indices(curvature * fractions * (1 - fractions), MAX_CANDIDATES)
    gains = estimate_child_gains(lp, columns[shortlist], _STEP_COUNTS)
    gap = max(c.get_cutoff_bound(scip) - c.get_lp_objective(scip), 0) / lp.objective_scale

    features = np.empty((len(shortlist), _FEATURE_COUNT))
    for k, candidate in enumerate(shortlist):
        column, fraction = pointers[candidate], fractions[candidate]
        variable, (down, up) = c.get_variable(column), gains[-1, 1, k]
        raw_features = (
            min(down, up, gap),
            min(max(down, up), gap),
            min(down, up),
            max(down, up),
            down,
            up,
            gains[0, 1, k, 0],
            gains[0, 1, k, 1],
            gains[1, 1, k, 0],
            gains[1, 1, k, 1],
            gains[-1, 0, k, 0],
            gains[-1, 0, k, 1],
            fraction,
            1 - fraction,
            c.get_pseudocost(scip, variable, -fraction) / lp.objective_scale,
            c.get_pseudocost(scip, variable, 1 - fraction) / lp.objective_scale,
            curvature[candidate],
            abs(c.get_cost(column)) / lp.objective_scale,
            float(c.get_column_length(column)),
        )
        for f, feature in enumerate(raw_features):
            features[k, f + 2] = feature
    cutoff_proximity = 1 / (1 + gap / (max(features[:, 5].mean(), 0) + 1e-9))
    for f in range(2, _FEATURE_COUNT):
        _normalize_feature(features[:, f])
    for k in range(len(shortlist)):
        features[k, 0], features[k, 1] = 3 * features[k, 4] + 2 * features[k, 5], cutoff_proximity
    return shortlist, features


@kernel
def estimate_child_gains(
    lp: ReducedLp, columns: NDArray[np.int64], step_counts: tuple[int, ...]
) -> NDArray[np.float64]:
    """Estimate the objective gains from branching on each of `columns` in `lp`.

    A checkpoint follows each entry of `step_counts`. The result has shape (checkpoints, 2,
    columns, 2). Axis 1 has the two estimators of :func:`compute_lane_gains`, and axis 3 has the
    down and the up child.
    """
    lanes = initialize_lanes(lp)
    for k, j in enumerate(columns):
        fraction = lp.values[j] % 1
        lanes.x[j, 2 * k] = lanes.high[j, 2 * k] = -fraction
        lanes.x[j, 2 * k + 1] = lanes.low[j, 2 * k + 1] = 1 - fraction
    gains = np.empty((len(step_counts), 2, len(columns), 2))
    for checkpoint, step_count in enumerate(step_counts):
        advance_lanes(lp, lanes, step_count)
        lane_gains = compute_lane_gains(lp, lanes)
        for estimator, k, child in np.ndindex(gains.shape[1:]):
            gains[checkpoint, estimator, k, child] = lane_gains[estimator, 2 * k + child]
    return gains


@kernel
def _compute_curvature(lp: ReducedLp) -> NDArray[np.float64]:
    """Return each column's sum of squared entries in `lp`, weighted by row.

    Tight rows with large duals weigh most, so the result estimates the cost of moving the column.
    """
    row_weights = np.empty(len(lp.duals))
    for i in range(len(row_weights)):
        row_weights[i] = (abs(lp.duals[i]) + 0.1) / (1 + 10 * compute_slack(lp, i))
    curvature = np.zeros(len(lp.costs))
    for e in range(len(lp.entries)):
        curvature[lp.column[e]] += lp.entries[e] ** 2 * row_weights[lp.row[e]]
    return curvature


@kernel
def _select_top_indices(values: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Return the indices of the `count` largest `values`, and overwrite those values."""
    indices = np.empty(min(count, len(values)), np.int64)
    for k in range(len(indices)):
        indices[k] = values.argmax()
        values[indices[k]] = -np.inf
    return indices


@kernel
def _normalize_feature(values: NDArray[np.float64]) -> None:
    """Replace `values` with centred logarithms, which are invariant to units and instance size."""
    for k in range(len(values)):
        values[k] = min(values[k], c.INFINITY) if values[k] > 0 else 0
    offset = _LOG_OFFSET_FRACTION * values.mean() + 1e-9
    for k in range(len(values)):
        values[k] = np.log(values[k] + offset)
    mean = values.mean()
    for k in range(len(values)):
        values[k] -= mean
