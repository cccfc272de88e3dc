"""The highspy adapter: solving under a CPU time limit, and validating the result."""

import math
import threading
import time
from typing import Any

import numpy as np

from algofit.core.outcome import Verdict
from algofit.families.mip.highs.loader import SolverLog
from algofit.families.mip.metrics import GapIntegrator
from algofit.families.mip.solver import SolveResult
from algofit.problems.mip.diagnostics import quote_messages
from algofit.problems.mip.validation import TOLERANCE

_NO_OPTIMUM_VERDICTS: dict[str, Verdict] = {
    "kInfeasible": "infeasible",
    "kUnbounded": "unbounded",
    "kUnboundedOrInfeasible": "infeasible or unbounded",
}
_WALL_MARGIN_S = 0.2  # makes the callback's CPU check fire before HiGHS's wall-time check
_LONG_TIME_LIMIT_S = 1e9  # HiGHS skips some checks under an infinite limit
_MIN_WAIT_S = 0.002
_LP_TOLERANCES = (
    *("kkt_tolerance", "primal_feasibility_tolerance", "primal_residual_tolerance"),
    *("dual_feasibility_tolerance", "dual_residual_tolerance", "optimality_tolerance"),
    *("ipm_optimality_tolerance", "pdlp_optimality_tolerance"),
)
_MIP_TOLERANCES = ("mip_feasibility_tolerance", "primal_feasibility_tolerance", "kkt_tolerance")


def create_silent_solver() -> Any:
    """Return a solver with default options and its output disabled."""
    from highspy import Highs

    solver = Highs()
    solver.setOptionValue("output_flag", False)
    return solver


class TimedSolve:
    """A solve that stops at a limit in CPU time, and integrates its gap over that time.

    HiGHS's native limit and integral use wall time, and the integral does not grow while there
    is no solution. Presolve and simplex read the ``time_limit`` option continuously, so a thread
    lowers it at the CPU time limit. Branch and bound, the interior-point method and HiPDLP
    are stopped from their callbacks. The other algorithms run until their worker is killed.
    """

    def __init__(self, solver: Any, time_limit_s: float) -> None:
        self._solver, self._limit_s = solver, time_limit_s
        self._user_limit_s = solver.getOptionValue("time_limit")[1]
        self._integrator = GapIntegrator(time_limit_s)
        self._start_s = 0.0
        self._finished = threading.Event()

    def run(self) -> tuple[float, float]:
        """Solve, and return the CPU seconds and the integral up to the limit."""
        solver = self._solver
        solver.cbMipInterrupt.subscribe(self._on_mip_progress)
        watchdog = threading.Thread(target=self._enforce_limit, daemon=True)
        self._start_s = time.process_time()
        if self._limit_s < math.inf:
            solver.cbIpmInterrupt.subscribe(self._interrupt_if_due)
            solver.cbPdlpInterrupt.subscribe(self._interrupt_if_due)
            self._set_wall_limit(_LONG_TIME_LIMIT_S)
            watchdog.start()
        try:
            self._start_s = time.process_time()  # restart, to exclude the thread's start-up
            solver.run()
            seconds = time.process_time() - self._start_s
        finally:
            self._finished.set()
            if watchdog.is_alive():
                watchdog.join()
        return seconds, self._integrator.compute_integral(seconds)

    def _get_remaining_s(self) -> float:
        return self._limit_s - (time.process_time() - self._start_s)

    def _set_wall_limit(self, wall_s: float) -> None:
        self._solver.setOptionValue("time_limit", min(wall_s, self._user_limit_s))

    def _enforce_limit(self) -> None:
        while not self._finished.wait(max(self._get_remaining_s(), _MIN_WAIT_S)):
            if self._get_remaining_s() <= 0:
                self._set_wall_limit(0)
                return

    def _interrupt_if_due(self, event: Any) -> None:
        if self._get_remaining_s() <= 0:
            event.interrupt()

    def _on_mip_progress(self, event: Any) -> None:
        progress, seconds = event.data_out, time.process_time() - self._start_s
        self._integrator.record_bounds(seconds, progress.mip_primal_bound, progress.mip_dual_bound)
        self._interrupt_if_due(event)
        # Sub-MIPs and the LP relaxation invoke no callbacks, and copy the limit when they start.
        self._set_wall_limit(
            progress.running_time + max(self._get_remaining_s(), 0) + _WALL_MARGIN_S
        )


def get_result(solver: Any, log: SolverLog) -> SolveResult:
    """Return the status, bound and best solution of `solver`, whose messages are in `log`."""
    status, info, program = solver.getModelStatus().name, solver.getInfo(), solver.getLp()
    if status == "kMemoryLimit":
        raise MemoryError("HiGHS ran out of memory")
    if status == "kNotset" or status.endswith("Error") or (status == "kUnknown" and log.errors):
        raise RuntimeError(f"HiGHS ended with status {status[1:]}: {quote_messages(log.errors)}")
    maximize = program.sense_.name == "kMaximize"
    has_cutoff = math.isfinite(solver.getOptionValue("objective_bound")[1])
    if status in _NO_OPTIMUM_VERDICTS and not (has_cutoff and status == "kInfeasible"):
        return SolveResult(_NO_OPTIMUM_VERDICTS[status], maximize)

    is_optimal, solution = status == "kOptimal", None
    if is_optimal or info.primal_solution_status == 2:
        values = zip(program.col_names_, solver.getSolution().col_value, strict=True)
        solution = {name: float(value) for name, value in values if value}
    if _is_mip(solver):  # under a cutoff, the bound holds only for the solutions that beat it
        is_valid = math.isfinite(info.mip_dual_bound) and not has_cutoff
        bound = info.mip_dual_bound if is_valid else None
    else:  # a linear program has no bound until it is solved
        bound = float(info.objective_function_value) if is_optimal else None
    tolerance = _get_tolerance(solver)
    return SolveResult(
        "optimal" if is_optimal else "unknown",
        maximize,
        bound=bound,
        solution=solution,
        tolerance=max(tolerance, TOLERANCE) if _is_interior(solver) else tolerance,
        is_target_reached=_is_target_reached(solver),
    )


def validate_best_solution(solver: Any) -> float:
    """Return the objective of the best solution of `solver`, or raise ValueError if infeasible."""
    program, values = solver.getLp(), np.array(solver.getSolution().col_value)
    scale = _compute_bound_norm(program) if _is_interior(solver) else 1.0
    check_solution(program, values, 10 * _get_tolerance(solver) * scale, is_mip=_is_mip(solver))
    return float(solver.getInfo().objective_function_value)


def _is_mip(solver: Any) -> bool:
    return bool(solver.getInfo().mip_node_count >= 0)


def _is_interior(solver: Any) -> bool:
    """Return whether `solver` solved a linear program without finding a basis."""
    return not (_is_mip(solver) or solver.getBasis().valid or solver.getHessianNumNz())


def _get_tolerance(solver: Any) -> float:
    names = _MIP_TOLERANCES if _is_mip(solver) else _LP_TOLERANCES
    return float(max(solver.getOptionValue(name)[1] for name in names))


def _is_target_reached(solver: Any) -> bool:
    """Return whether the solve ended at the user's objective target, cutoff or solution count."""
    status = solver.getModelStatus().name
    if status == "kSolutionLimit":  # HiGHS gives its node limits this status too
        limits = ("mip_max_nodes", "mip_max_leaves", "mip_max_stall_nodes")
        node_limit = min(solver.getOptionValue(name)[1] for name in limits)
        return bool(solver.getInfo().mip_node_count < node_limit)
    return status in ("kObjectiveTarget", "kObjectiveBound", "kInfeasible")


def check_solution(program: Any, values: Any, tolerance: float, *, is_mip: bool = True) -> None:
    """Raise ValueError unless `values` is feasible for `program` within `tolerance`.

    `program` is the model as HiGHS read it, which can differ from SCIP's reading. Unless `is_mip`,
    the continuous relaxation was solved, and integrality is not checked.
    """
    tolerance = max(tolerance, TOLERANCE)

    def is_within(points: Any, lower: Any, upper: Any) -> Any:
        slack = tolerance * np.maximum(1, np.abs(points))
        return (points + slack >= lower) & (points - slack <= upper)

    matrix = program.a_matrix_
    terms = np.repeat(values, np.diff(matrix.start_)) * matrix.value_
    activity = np.bincount(np.array(matrix.index_, int), terms, program.num_row_)
    kinds = np.array([int(kind) for kind in program.integrality_] or [0] * len(values))
    is_integer, may_be_zero = np.isin(kinds, (1, 3)) & is_mip, np.isin(kinds, (2, 3))
    is_in_bounds = is_within(values, program.col_lower_, program.col_upper_)
    is_below_threshold = is_within(values, 0, 0 if is_mip else program.col_upper_)
    if not (
        is_within(activity, program.row_lower_, program.row_upper_).all()
        and (is_in_bounds | (may_be_zero & is_below_threshold)).all()
        and (np.abs(values - np.rint(values))[is_integer] <= tolerance).all()
    ):
        raise ValueError("the solution is not feasible")


def _compute_bound_norm(program: Any) -> float:
    """Return 1 + |b|, by which PDLP and interior-point methods scale their residuals."""
    bounds = np.abs([program.row_lower_, program.row_upper_])
    return 1 + float(np.linalg.norm(np.where(np.isfinite(bounds), bounds, 0).max(axis=0)))
