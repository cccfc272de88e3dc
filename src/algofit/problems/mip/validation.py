"""Loading a program into SCIP, and checking solutions against the program as it was written."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import Any

from algofit.core.errors import AlgofitError, InputError
from algofit.core.space import Value
from algofit.problems.mip.diagnostics import make_alteration_error, make_read_error
from algofit.problems.mip.files import ProgramFile

TOLERANCE = 1e-5
"""The relative violation that a solution may have: ten times the solvers' default."""

LOSSLESS_READING: Mapping[str, Value] = {"numerics/epsilon": 1e-20, "numerics/infinity": 1e98}
"""The parameters under which SCIP's readers accept the widest range of numbers."""

_MAX_FEASTOL = 1e-3
_FULL_VERBOSITY = 5  # below it, the MPS reader does not report the entries that it ignores
_FREE_ROW = re.compile(r'row "(.*)" for objective function "N" ignored')
_IGNORED_ENTRY = re.compile(r'for row "(.*)" ignored')
_HARMLESS_WARNING = re.compile(
    r"declared as integral has a non-integral"  # rounding the bound keeps the feasible set
    r"|assuming that the vector name is the missing one"
    r"|Relaxing already defined \w+ bound \(?-?1e\+[2-9]\d"  # both bounds are infinite
    r"|non-binary bounds\[(?:[01]|-1e\+[2-9]\d), (?:[01]|1e\+[2-9]\d)\]"  # as under "x free"
    rf"|{_FREE_ROW.pattern}"
)

_STANDARD_DESCRIPTORS = (1, 2)


def load_model(program: ProgramFile, parameters: Mapping[str, Value] | None = None) -> Any:
    """Return a silent PySCIPOpt model of `program`, read under the native `parameters`.

    Raises
    ------
    InputError
        If SCIP cannot read the program, or alters it while reading.
    """
    model = _read_model(program, parameters or {})
    if program.has_tiny_numbers and parameters != LOSSLESS_READING:
        _check_tiny_coefficients(_read_model(program, LOSSLESS_READING), model)
    return model


def find_errors(lines: Sequence[str]) -> list[str]:
    """Return the error messages among SCIP's output `lines`, without their source locations."""
    return [line.partition("ERROR: ")[2] for line in lines if "ERROR: " in line]


def get_variables(model: Any) -> dict[str, Any]:
    """Return the variables of `model` by unique name.

    SCIP gives the slack variables of all unnamed indicator constraints one name. Repetitions of a
    name get the suffixes ``#2``, ``#3`` and so on.
    """
    variables: dict[str, Any] = {}
    counts = Counter[str]()
    for variable in model.getVars():
        name = unique_name = variable.name
        while unique_name in variables:
            counts[name] += 1
            unique_name = f"{name}#{counts[name] + 1}"
        variables[unique_name] = variable
    return variables


def compute_validated_objective(model: Any, solution: dict[str, float]) -> float:
    """Return the objective value of `solution` in `model`, or raise ValueError if infeasible.

    `solution` maps variable names to nonzero values.
    """
    tolerance = max(TOLERANCE, 10 * model.getParam("numerics/feastol"))
    model.setParam("numerics/feastol", min(tolerance, _MAX_FEASTOL))
    point = model.createOrigSol()
    for name, variable in get_variables(model).items():
        if name in solution:
            model.setSolVal(point, variable, solution[name])
    if not model.checkSol(point, printreason=False, original=True):
        raise ValueError("the solution is not feasible")
    return float(model.getSolObjVal(point))


def _read_model(program: ProgramFile, parameters: Mapping[str, Value]) -> Any:
    from pyscipopt import Model

    model = Model()
    with capture_output():  # SCIP prints a notice when numerics/infinity changes
        model.setParams({**parameters, "display/verblevel": _FULL_VERBOSITY})
    is_read = True
    with program.readable() as name, capture_output() as lines:
        try:
            model.readProblem(name)
        except MemoryError:
            raise
        except Exception:  # PySCIPOpt raises the base Exception class
            is_read = False
    model.setParam("display/verblevel", 0)
    model.hideOutput()
    if not is_read:
        raise make_read_error(program, "SCIP", find_errors(lines))
    if alterations := _find_alterations(lines):
        raise make_alteration_error("SCIP", alterations)
    if not model.getNVars():
        raise InputError("SCIP finds no variables in it; check that it is an MPS or LP file")
    return model


def _find_alterations(lines: Sequence[str]) -> list[str]:
    """Return the reader's warnings, except those known to leave the model's meaning unchanged."""
    warnings = [line for line in lines if line.startswith(("WARNING", "Warning"))]
    free_rows = {match[1] for line in warnings if (match := _FREE_ROW.search(line))}
    return [
        line
        for line in warnings
        if not _HARMLESS_WARNING.search(line)
        and not ((entry := _IGNORED_ENTRY.search(line)) and entry[1] in free_rows)
    ]


def _check_tiny_coefficients(lossless: Any, model: Any) -> None:
    """Reject a coefficient of `lossless` that `model` silently drops and that can matter.

    It can matter if its term can exceed the feasibility tolerance. An infinite bound counts as
    the reciprocal of epsilon, so that rounding noise such as 1e-17 is accepted.
    """
    epsilon, tolerance = model.getParam("numerics/epsilon"), model.getParam("numerics/feastol")
    for row in lossless.getConss():
        if not row.isLinearType():
            continue
        for variable, value in zip(
            lossless.getConsVars(row), lossless.getConsVals(row), strict=True
        ):
            if abs(value) > epsilon:
                continue
            bound = max(-variable.getLbOriginal(), variable.getUbOriginal())
            if abs(value) * (1 / epsilon if model.isInfinity(bound) else bound) > tolerance:
                raise InputError(
                    f"SCIP drops the coefficient {value:g} of {variable.name} in row {row.name}; "
                    f"rescale the row, or set numerics/epsilon below {abs(value):g}"
                )


@contextmanager
def capture_output() -> Iterator[list[str]]:
    """Yield a list that, after the block, holds the lines written to stdout and stderr in it.

    The file descriptors are redirected because PySCIPOpt's ``redirectOutput`` changes a global
    handler irreversibly, and that handler calls Python without the GIL.
    """
    lines: list[str] = []
    with ExitStack() as stack:
        try:
            file = stack.enter_context(TemporaryFile())
        except OSError as error:
            cause = f"cannot create a temporary file ({error.strerror})"
            raise AlgofitError(f"{cause}; free disk space, or set TMPDIR") from None
        for descriptor in _STANDARD_DESCRIPTORS:
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        try:
            yield lines
        finally:
            file.seek(0)
            lines += file.read().decode(errors="replace").splitlines()
