"""A primal heuristic that runs 32 approximate dives in parallel, one per SIMD lane.

Together they cost about as much as one simplex dive. The heuristic exists because a smaller tree
saves little time while SCIP's default heuristics take as long as the tree search.
"""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyscipopt import SCIP_HEURTIMING, SCIP_LPSOLSTAT, SCIP_RESULT, Heur

from algofit.families.mip.branching import library as c
from algofit.families.mip.branching.lanes import (
    LANE_COUNT,
    LaneState,
    advance_lanes,
    compute_lane_gains,
    initialize_lanes,
)
from algofit.families.mip.branching.reduced_lp import ReducedLp, read_reduced_lp
from algofit.pieces.kernel import kernel

_EXTRA_COLUMN_RATIO = 1.5
_STEPS_PER_ROUND = 6
_MAX_ROUNDS = 300
_MAX_WORK = 2e7  # rounds times nonzeros; takes under a second
# A value counts as integral within these distances above and below an integer.
_INTEGRALITY_TOLERANCES = np.float32(0.15), np.float32(0.02)
_FEASIBILITY_TOLERANCE = 1e-3
_MIN_LP_ITERATION_LIMIT = 1000


class DivingHeuristic(Heur):  # type: ignore[misc]
    """Dives at the root, and whenever the node count has tripled. SCIP validates each solution."""

    def include_in(self, model: Any) -> None:
        """Register the heuristic with `model`."""
        description, timing = "rough dives in 32 lanes", SCIP_HEURTIMING.AFTERLPNODE
        model.includeHeur(self, "lookahead", description, "A", priority=100_000, timingmask=timing)
        self._scip, self._model = c.get_scip_address(model), weakref.proxy(model)
        self.model = None  # a reference cycle would keep the user's model in memory

    def heurinit(self) -> None:
        self._next_node_count = 0
        self._rng = np.random.default_rng(self._model.getParam("randomization/randomseedshift"))

    def heurexec(self, timing: int, infeasible: bool) -> dict[str, int]:
        model = self._model
        if (
            model.getNTotalNodes() < self._next_node_count
            or infeasible
            or model.getLPSolstat() != SCIP_LPSOLSTAT.OPTIMAL
            or not model.getNLPBranchCands()
        ):
            return {"result": SCIP_RESULT.DIDNOTRUN}
        self._next_node_count = 3 * model.getNTotalNodes() + 8
        positions, values, objective_gain = _run_dives(self._scip, int(self._rng.integers(2**31)))
        is_found = (
            model.getLPObjVal() + objective_gain < model.getCutoffbound()
            and self._try_solution(positions, values)
        )
        return {"result": SCIP_RESULT.FOUNDSOL if is_found else SCIP_RESULT.DIDNOTFIND}

    def _try_solution(self, positions: NDArray[np.int64], values: NDArray[np.float64]) -> bool:
        """Submit the LP solution with the integer columns at `positions` set to `values`.

        Continuous columns are reoptimized in probing mode. Return whether SCIP stored the solution.
        """
        model, columns = self._model, self._model.getLPColsData()
        value_by_position = dict(zip(positions.tolist(), values.tolist(), strict=True))
        if all(column.isIntegral() for column in columns):
            solution = model.createSol(self, initlp=True)
            for position, value in value_by_position.items():
                model.setSolVal(solution, columns[position].getVar(), value)
            return bool(model.trySol(solution, printreason=False))

        fixings = [
            (column.getVar(), round(value_by_position.get(position, column.getPrimsol())))
            for position, column in enumerate(columns)
            if column.isIntegral()
        ]
        iteration_limit = max(_MIN_LP_ITERATION_LIMIT, model.getNLPIterations() // 2)
        model.startProbing()
        for variable, value in fixings:
            model.fixVarProbing(variable, value)
        is_found = (
            not model.propagateProbing(-1)[0]
            and not any(model.solveProbingLP(iteration_limit))
            and model.getLPSolstat() == SCIP_LPSOLSTAT.OPTIMAL
            and model.trySol(model.createSol(self, initlp=True), printreason=False)
        )
        model.endProbing()
        return bool(is_found)


@kernel
def _run_dives(scip: int, seed: int) -> tuple[NDArray[np.int64], NDArray[np.float64], float]:
    """Dive in every lane, and return the result of the best lane.

    The result is the LP positions of the integer columns, their values, and the increase of the
    objective, which is infinite if every lane is infeasible.
    """
    np.random.seed(seed)
    lp = read_reduced_lp(scip, _EXTRA_COLUMN_RATIO, np.inf)
    lanes, integer_columns = initialize_lanes(lp), np.flatnonzero(lp.is_integral)
    random_weights = (1 + np.random.random((len(integer_columns), LANE_COUNT))).astype(np.float32)
    affordable_rounds = int(_MAX_WORK / (len(lp.entries) + len(lp.costs)))
    round_count = min(max(affordable_rounds, _MAX_ROUNDS // 30), _MAX_ROUNDS)
    block_count = math.ceil(len(c.get_candidate_columns(scip)) / round_count)
    for _ in range(round_count):
        active_count = _round_up_columns(lp, lanes, integer_columns, random_weights, block_count)
        if active_count < LANE_COUNT // 4:
            break
        advance_lanes(lp, lanes, _STEPS_PER_ROUND)

    for j in integer_columns:
        for lane in range(LANE_COUNT):
            step = np.rint(lp.values[j] + lanes.x[j, lane]) - lp.values[j]
            lanes.x[j, lane] = lanes.low[j, lane] = lanes.high[j, lane] = step
    has_continuous = len(integer_columns) < len(lp.costs)
    if has_continuous:
        advance_lanes(lp, lanes, 5 * _STEPS_PER_ROUND)
    objective_gains = compute_lane_gains(lp, lanes)[int(has_continuous)]
    is_integer_row = np.ones(len(lp.duals), np.bool_)  # no continuous column can repair these rows
    for e in range(len(lp.entries)):
        is_integer_row[lp.row[e]] &= lp.is_integral[lp.column[e]]
    for i, lane in np.ndindex(lanes.activity.shape):
        violation = max(lp.lhs[i] - lanes.activity[i, lane], lanes.activity[i, lane] - lp.rhs[i])
        if violation > _FEASIBILITY_TOLERANCE and is_integer_row[i]:
            objective_gains[lane] = np.inf
    best_lane = objective_gains.argmin()
    values = np.array([np.rint(lp.values[j] + lanes.x[j, best_lane]) for j in integer_columns])
    return lp.positions[integer_columns], values, objective_gains[best_lane] * lp.objective_scale


@kernel
def _round_up_columns(
    lp: ReducedLp,
    lanes: LaneState,
    integer_columns: NDArray[np.int64],
    random_weights: NDArray[np.float32],
    block_count: int,
) -> int:
    """Round up one fractional column per lane in each of `block_count` blocks of columns.

    The column is the one with the largest fractional part times `random_weights`, which has shape
    (integer columns, lanes). Return the number of lanes that had a fractional column.
    """
    tolerance_above, tolerance_below = _INTEGRALITY_TOLERANCES
    x, is_active = lanes.x, np.zeros(LANE_COUNT, np.bool_)
    for block in range(block_count):
        best_priority = np.zeros(LANE_COUNT, np.float32)
        best_column = np.zeros(LANE_COUNT, np.int32)
        for k in range(block, len(integer_columns), block_count):
            j = int(integer_columns[k])
            base_fraction = np.float32(lp.values[j] % 1)
            for lane in range(LANE_COUNT):
                value = base_fraction + x[j, lane]
                fraction = value - np.floor(value + tolerance_below)
                if (
                    fraction > tolerance_above
                    and fraction * random_weights[k, lane] > best_priority[lane]
                ):
                    best_priority[lane], best_column[lane] = fraction * random_weights[k, lane], j
        for lane in range(LANE_COUNT):
            if best_priority[lane]:
                j, is_active[lane] = best_column[lane], True
                x[j, lane] = lanes.low[j, lane] = np.ceil(lp.values[j] + x[j, lane]) - lp.values[j]
    return int(is_active.sum())
