"""Approximate parallel solves of 32 variants of a small LP, one per SIMD lane.

The method is the primal-dual hybrid gradient (PDHG), with the diagonal step sizes of Pock and
Chambolle (2011), which converge for any matrix. It starts at the optimum of the original LP.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from algofit.families.mip.branching.reduced_lp import Floats, ReducedLp
from algofit.pieces.kernel import kernel, non_allocating

LANE_COUNT = 32

_DUAL_STEP_RATIO = 4.0  # multiplies the dual step sizes, and divides the primal ones
_ZERO = np.float32(0)


class LaneState(NamedTuple):
    """The PDHG iterates and step sizes. Two-dimensional arrays have the lanes on axis 1.

    Attributes
    ----------
    x
        Each column's displacement from the LP optimum.
    low, high
        The bounds on `x`. The variants differ only in these.
    y
        Each row's dual value.
    activity
        Each row's change of activity, ``A x``. It is valid only after :func:`compute_lane_gains`.
    """

    x: Floats
    low: Floats
    high: Floats
    y: Floats
    activity: Floats
    primal_step_sizes: Floats
    dual_step_sizes: Floats


def _add_scaled(typing: Any, out: Any, i: Any, factor: Any, x: Any, j: Any) -> Any:
    """Compile ``out[i] += factor * x[j]`` on contiguous arrays to SIMD code; a loop is slower."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.IntType(32)

        def get_row_pointer(position: int) -> Any:
            array = context.make_array(signature.args[position])
            start = array(context, builder, arguments[position]).data
            rows = builder.bitcast(start, vector.as_pointer())
            return builder.gep(rows, [arguments[position + 1]])

        first = builder.insert_element(vector(None), arguments[2], index(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(index, LANE_COUNT)(None))
        product = builder.fmul(
            factors, builder.load(get_row_pointer(3), align=4), flags=["contract"]
        )
        total = builder.fadd(builder.load(get_row_pointer(0), align=4), product, flags=["contract"])
        builder.store(total, get_row_pointer(0), align=4)

    return types.void(out, types.intp, types.float32, x, types.intp), generate_code


add_scaled = intrinsic(_add_scaled)


@kernel
def initialize_lanes(lp: ReducedLp) -> LaneState:
    """Return a state in which every lane is at the optimum of `lp`."""
    column_count, row_count = len(lp.costs), len(lp.duals)
    x = np.zeros((column_count, LANE_COUNT), np.float32)
    y = np.empty((row_count, LANE_COUNT), np.float32)
    low, high, activity = np.empty_like(x), np.empty_like(x), np.empty_like(y)
    # Columns with a large reduced cost and rows with a large slack get small step sizes, which
    # allows larger ones for the others.
    primal_step_sizes = np.empty(column_count, np.float32)
    dual_step_sizes = np.empty(row_count, np.float32)
    for j in range(column_count):
        for lane in range(LANE_COUNT):
            low[j, lane], high[j, lane] = lp.low[j], lp.high[j]
        primal_step_sizes[j] = 1 / (1 + 3 * abs(lp.costs[j]))
    for i in range(row_count):
        for lane in range(LANE_COUNT):
            y[i, lane] = lp.duals[i]
        dual_step_sizes[i] = (1 + abs(lp.duals[i])) / (2 + 10 * compute_slack(lp, i))
    column_norms, row_norms = np.full(column_count, 1e-6), np.full(row_count, 1e-6)
    for e in range(len(lp.entries)):
        column_norms[lp.column[e]] += abs(lp.entries[e]) * dual_step_sizes[lp.row[e]]
        row_norms[lp.row[e]] += abs(lp.entries[e]) * primal_step_sizes[lp.column[e]]
    for j in range(column_count):
        primal_step_sizes[j] /= column_norms[j] * _DUAL_STEP_RATIO
    for i in range(row_count):
        dual_step_sizes[i] *= _DUAL_STEP_RATIO / row_norms[i]
    return LaneState(x, low, high, y, activity, primal_step_sizes, dual_step_sizes)


@kernel
def advance_lanes(lp: ReducedLp, lanes: LaneState, step_count: int) -> None:
    """Apply `step_count` PDHG iterations to `lanes`, in place."""
    x, low, high, y, activity, primal_step_sizes, dual_step_sizes = lanes
    dual_products = np.empty_like(x)
    for _ in range(step_count):
        _multiply_sparse(activity, lp.row, lp.entries, x, lp.column)
        for i in range(len(y)):
            step_size, lhs, rhs, dual = dual_step_sizes[i], lp.lhs[i], lp.rhs[i], lp.duals[i]
            for lane in range(LANE_COUNT):
                old = y[i, lane]
                unprojected = old - step_size * activity[i, lane]
                new = _select_max(unprojected + step_size * lhs, _ZERO)
                new += _select_min(unprojected + step_size * rhs, _ZERO)
                y[i, lane], activity[i, lane] = new, new + new - old - dual
        _multiply_sparse(dual_products, lp.column, lp.entries, activity, lp.row)
        for j in range(len(x)):
            step_size, cost = primal_step_sizes[j], lp.costs[j]
            for lane in range(LANE_COUNT):
                unprojected = x[j, lane] - step_size * (cost - dual_products[j, lane])
                x[j, lane] = _select_min(_select_max(unprojected, low[j, lane]), high[j, lane])


@kernel
def compute_lane_gains(lp: ReducedLp, lanes: LaneState) -> Floats:
    """Return each lane's increase of the objective and of the Lagrangian, with shape (2, lanes).

    The Lagrangian penalizes violated rows, so it is the better estimate of the optimum's increase.
    This also updates ``lanes.activity``.
    """
    x, y, activity = lanes.x, lanes.y, lanes.activity
    _multiply_sparse(activity, lp.row, lp.entries, x, lp.column)
    gains = np.zeros((2, LANE_COUNT), np.float32)
    for j in range(len(x)):
        add_scaled(gains, 0, lp.costs[j], x, j)
    for i in range(len(y)):
        add_scaled(gains, 0, lp.duals[i], activity, i)
        lhs, rhs = lp.lhs[i], lp.rhs[i]
        for lane in range(LANE_COUNT):
            dual = y[i, lane]
            gains[1, lane] += dual * ((lhs if dual > 0 else rhs) - activity[i, lane])
    add_scaled(gains, 1, 1.0, gains, 0)
    return gains


@non_allocating
def compute_slack(lp: ReducedLp, row: int) -> float:
    """Return the distance of the activity of `row` from its nearer side."""
    return float(max(min(-lp.lhs[row], lp.rhs[row]), 0))


@non_allocating
def _multiply_sparse(out: Floats, targets: Any, entries: Floats, x: Floats, sources: Any) -> None:
    """Set `out` to ``M @ x``, where ``M[targets[e], sources[e]] = entries[e]``."""
    out.fill(0)
    for e in range(len(entries)):
        add_scaled(out, targets[e], entries[e], x, sources[e])


@non_allocating
def _select_min(a: Any, b: Any) -> Any:
    return a if a < b else b  # one instruction, whereas min() also checks for NaN


@non_allocating
def _select_max(a: Any, b: Any) -> Any:
    return a if a > b else b
