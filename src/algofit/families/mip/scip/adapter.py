"""The PySCIPOpt adapter: default parameters, solving under a CPU time limit, and the result."""

import time
from functools import cache
from pathlib import Path
from typing import Any

from algofit.core.errors import AlgofitError
from algofit.core.outcome import Verdict
from algofit.core.space import Configuration, Value
from algofit.families.mip.solver import SolveResult
from algofit.problems.mip.validation import capture_output, get_variables

TARGET_STATUSES = ("primallimit", "duallimit", "sollimit", "bestsollimit")
"""The statuses of a solve that reached the user's objective target or solution count."""

_MIN_EXTENSION_S = 0.01
# These override the baseline. Limits and the integral require the first two, and the others prevent
# a run from writing files.
_MEASUREMENT_PARAMETERS: Configuration = {
    "timing/enabled": True,
    "misc/calcintegral": True,
    "visual/vbcfilename": "-",
    "visual/bakfilename": "-",
}
_NO_OPTIMUM_VERDICTS: dict[str, Verdict] = {
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "inforunbd": "infeasible or unbounded",
}

_nonzero_counts: dict[tuple[Path, int], int] = {}

# Before adding a release, compare each signature and enum value in branching/library.py
# with its headers.
_CHECKED_VERSIONS = ((10, 0), (10, 1))


@cache
def _get_scratch_model() -> Any:
    from pyscipopt import Model

    return Model()


@cache
def get_default_parameters() -> Configuration:
    """Return every SCIP parameter with its default value."""
    return dict(_get_scratch_model().getParams())


def is_valid_value(name: str, value: Value) -> bool:
    """Return whether SCIP accepts `value` for its parameter `name`."""
    model = _get_scratch_model()
    try:
        with capture_output():
            model.setParam(name, value)
    except ValueError, TypeError, OverflowError:
        return False
    return True


def count_nonzeros(path: Path, model: Any) -> int:
    """Return the nonzero count of the linear constraints of `model`, cached by its file `path`."""
    try:
        key = path, path.stat().st_mtime_ns
    except OSError as error:
        raise AlgofitError(f"{path}: cannot be read ({error.strerror}); restore it") from None
    if key not in _nonzero_counts:
        rows = (row for row in model.getConss() if row.isLinearType())
        _nonzero_counts[key] = sum(map(model.getConsNVars, rows))
    return _nonzero_counts[key]


def solve_model(model: Any, time_limit_s: float) -> tuple[float, float]:
    """Solve `model` within `time_limit_s`; return the CPU seconds and the primal-dual integral.

    SCIP keeps its default wall clock, because its CPU clock noticeably slows fast configurations.
    On a loaded machine the solve is therefore resumed until it has used its CPU time.
    """
    model.setParams(_MEASUREMENT_PARAMETERS)
    user_limit_s, soft_limit_s = model.getParam("limits/time"), model.getParam("limits/softtime")
    start_s = time.process_time()
    remaining_s = time_limit_s
    while True:
        model.setParam("limits/time", min(model.getSolvingTime() + remaining_s, user_limit_s))
        model.optimizeNogil()  # releases the GIL, so the worker can detect its parent's exit
        seconds = time.process_time() - start_s
        remaining_s = time_limit_s - seconds
        # the soft limit applies once there is a solution
        if soft_limit_s >= 0 and model.getNSols():
            user_limit_s = min(user_limit_s, soft_limit_s)
        if (
            model.getStatus() != "timelimit"
            or model.getParam("limits/time") >= user_limit_s
            or remaining_s < _MIN_EXTENSION_S
        ):
            mean_gap = model.getPrimalDualIntegral() / 100 / max(model.getSolvingTime(), 1e-9)
            return seconds, mean_gap * seconds
        _invalidate_lp(model)


def _invalidate_lp(model: Any) -> None:
    """Make SCIP continue an interrupted LP, which it otherwise regards as solved.

    SCIP marks the LP as unsolved when its tolerance is tightened by any amount.
    """
    factor = model.getParam("numerics/lpfeastolfactor")
    if is_valid_value("numerics/lpfeastolfactor", tighter := factor * (1 - 1e-9)):
        model.setParam("numerics/lpfeastolfactor", tighter)


def get_result(model: Any) -> SolveResult:
    """Return the status, bound and best solution of the solved `model`."""
    status, maximize = model.getStatus(), model.getObjectiveSense() == "maximize"
    if status == "memlimit":
        raise MemoryError("SCIP reached its memory limit")
    if status in _NO_OPTIMUM_VERDICTS:
        return SolveResult(_NO_OPTIMUM_VERDICTS[status], maximize)

    bound, solution = model.getDualbound(), None
    if model.getNSols():
        best = model.getBestSol()
        values = (
            (name, model.getSolVal(best, variable))
            for name, variable in get_variables(model).items()
        )
        solution = {name: value for name, value in values if value}
    return SolveResult(
        "optimal" if status in ("optimal", "gaplimit") else "unknown",
        maximize,
        bound=None if model.isInfinity(abs(bound)) else bound,
        solution=solution,
        tolerance=model.getParam("numerics/feastol"),
        is_target_reached=status in TARGET_STATUSES,
    )


def require_checked_scip() -> None:
    """Raise :class:`AlgofitError` unless the C calls were checked for PySCIPOpt's SCIP."""
    from pyscipopt import Model

    model = Model(createscip=False)
    major, minor = model.getMajorVersion(), model.getMinorVersion()
    if (major, minor) not in _CHECKED_VERSIONS:
        checked = " and ".join(f"{major}.{minor}" for major, minor in _CHECKED_VERSIONS)
        raise AlgofitError(
            f"the branching rule's C calls were checked for SCIP {checked}, but PySCIPOpt has "
            f"SCIP {major}.{minor}; upgrade algofit, or run: pip install 'pyscipopt==6.4.*'"
        )
