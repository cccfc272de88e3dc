"""Loading a program into HiGHS, and rejecting one that HiGHS alters or cannot solve."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from algofit.core.errors import InputError
from algofit.core.files import get_format_suffix
from algofit.core.space import Value
from algofit.problems.mip.binaries import find_lp_binaries
from algofit.problems.mip.diagnostics import make_alteration_error, make_read_error
from algofit.problems.mip.files import ProgramFile

LOSSLESS_READING: Mapping[str, Value] = {
    "small_matrix_value": 1e-12,
    "large_matrix_value": math.inf,
    "infinite_cost": math.inf,
}
"""The options under which HiGHS's readers accept the widest range of numbers."""

_LOG_OPTIONS = {"output_flag": True, "log_to_console": False, "log_dev_level": 0}
_CONVEXITY_TOLERANCE = 1e-9  # relative to the largest entry of the Hessian
# On reading, every warning but these reports an alteration.
_HARMLESS_WARNING = re.compile(
    r"appears more than once|duplicate entr\w+: summed"  # the terms are added
    r"|with spaces|switching to fixed format"
    r"|: not integer|ignored 0 duplicate values and"  # rounding a bound keeps the feasible set
    r"|has inconsistent bounds"  # the model is infeasible
)
# On solving, most warnings are advice on numerics. These messages report an alteration.
_ALTERATION = re.compile(
    r"\|cost\| values? .* treated as Infinity"
    r"|semi-continuous/integer variable\(s\) have upper bounds exceeding"
    r"|entries of Hessian in opposite triangle"
)
_UNSUPPORTED_CONSTRUCTS = (
    *("SOS constraints", "indicator constraints", "quadratic constraints"),
    *("lazy constraints", "user cuts"),
)
_HINTS = {
    "at/below tolerance": "rescale the model, or lower small_matrix_value (at least 1e-12)",
    "treated as Infinity": "rescale the objective, or raise infinite_cost",
    "semi-continuous": "lower those bounds, or use the scip family",
    "duplicate": "keep one definition, or use the scip family",
    "constant on the left-hand side": "move the constant to the right-hand side",
}


class SolverLog:
    """Captures the warnings and errors of one ``highspy.Highs``, and suppresses its output."""

    def __init__(self, solver: Any) -> None:
        self.warnings: list[str] = []
        self.errors: list[str] = []
        self._alterations: list[str] = []
        for name, value in _LOG_OPTIONS.items():
            solver.setOptionValue(name, value)
        solver.cbLogging.subscribe(self._record_message)

    def check_unaltered(self, *, is_reading: bool) -> None:
        """Raise :class:`InputError` if a captured message reports that the model was altered."""
        warnings = self.warnings if is_reading else []
        harmful_warnings = [w for w in warnings if not _HARMLESS_WARNING.search(w)]
        if messages := self._alterations or harmful_warnings:
            hints = (hint for cause, hint in _HINTS.items() if cause in messages[0])
            raise make_alteration_error("HiGHS", messages, next(hints, "correct the model"))

    def _record_message(self, event: Any) -> None:
        message = event.message
        if message.startswith(("WARNING:", "ERROR:")):
            # An error in an LP file continues with "--> path:line:column" and an excerpt.
            level, _, text = message.partition("\n")[0].partition(":")
            location = re.search(r"--> .*:(\d+):\d+$", message, re.MULTILINE)
            message = text.strip() + (f" (line {location[1]})" if location else "")
            (self.errors if level == "ERROR" else self.warnings).append(message)
        if _ALTERATION.search(message):
            self._alterations.append(message)


class HighsModel(NamedTuple):
    """A ``highspy.Highs`` that has read a program, and its log."""

    solver: Any
    log: SolverLog


def load_program(program: ProgramFile, options: Mapping[str, Value]) -> HighsModel:
    """Return a ``highspy.Highs`` that has read `program` under `options`, and its log.

    Options that would write the user's files or redirect the log are not applied.
    """
    from highspy import Highs

    solver = Highs()
    log = SolverLog(solver)
    for name, value in options.items():
        writes_file = name.endswith("_file") and not name.startswith("read_")
        if not (writes_file or name in _LOG_OPTIONS or name == "time_limit"):
            solver.setOptionValue(name, value)
    with program.readable() as file_name:
        status = solver.readModel(file_name)
    if status.name == "kError":
        raise make_read_error(program, "HiGHS", log.errors, _UNSUPPORTED_CONSTRUCTS)
    log.check_unaltered(is_reading=True)
    if not solver.getNumCol():
        raise InputError("HiGHS finds no variables in it; check that it is an MPS or LP file")
    if get_format_suffix(program.path) == ".lp":
        _clip_binary_bounds(solver, program)
    solver.setOptionValue("time_limit", options.get("time_limit", math.inf))  # excludes reading
    return HighsModel(solver, log)


def check_quadratic_objective(solver: Any) -> None:
    """Raise :class:`InputError` for a quadratic objective that HiGHS cannot optimize globally.

    HiGHS tests only the Hessian's diagonal, and reports a local optimum as optimal.
    """
    if not solver.getHessianNumNz():
        return
    model = solver.getModel()
    if any(map(int, model.lp_.integrality_)) and not solver.getOptionValue("solve_relaxation")[1]:
        construct = "a quadratic objective with integer variables"
    elif not _is_semidefinite(model.hessian_, int(model.lp_.sense_)):
        construct = "a nonconvex quadratic objective"
    else:
        return
    raise InputError(f"HiGHS does not support {construct}; use the scip family")


def _clip_binary_bounds(solver: Any, program: ProgramFile) -> None:
    """Restrict the binary variables of the LP file `program` to [0, 1].

    A finite bound outside that range raises :class:`InputError`, because solvers disagree on it.
    """
    model = solver.getLp()
    columns = zip(
        model.col_names_, model.integrality_, model.col_lower_, model.col_upper_, strict=False
    )
    wide_integers = [
        (index, name, lower, upper)
        for index, (name, kind, lower, upper) in enumerate(columns)
        if int(kind) and (lower < 0 or upper > 1)
    ]
    binaries = find_lp_binaries(program.read_content()) if wide_integers else set()
    for index, name, lower, upper in wide_integers:
        if name not in binaries:
            continue
        if -math.inf < lower < 0 or 1 < upper < math.inf:
            raise InputError(
                f"{name} is declared as binary, but has the bounds [{lower:g}, {upper:g}]; "
                "remove those bounds, or declare it under General"
            )
        solver.changeColBounds(index, max(lower, 0), min(upper, 1))


def _is_semidefinite(hessian: Any, sign: int) -> bool:
    """Return whether `sign` times `hessian`, a lower triangle, is positive semidefinite.

    A symmetric matrix is positive definite if and only if elimination on its diagonal finds only
    positive pivots.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    shape = (hessian.dim_, hessian.dim_)
    lower = sparse.csc_array((hessian.value_, hessian.index_, hessian.start_), shape)
    matrix = sign * (lower + sparse.tril(lower, -1).T)
    shifted = matrix + _CONVEXITY_TOLERANCE * abs(matrix).max() * sparse.eye_array(hessian.dim_)
    try:
        factors = splu(
            sparse.csc_array(shifted), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
        )
    except RuntimeError:  # the shifted matrix is singular
        return False
    return bool(np.array_equal(factors.perm_r, factors.perm_c) and factors.U.diagonal().min() > 0)
