"""Bindings to SCIP's public C functions, callable from numba kernels.

A node can take under a millisecond to solve, whereas reading its LP through Python objects takes
about ten. The shared library is the one that PySCIPOpt has loaded. Pointers are passed as integers,
so a parameter named `scip` is the address of a SCIP instance.
"""

import ctypes
from typing import Any

import llvmlite.binding
import numpy as np
import pyscipopt.scip
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from algofit.families.mip.scip.adapter import require_checked_scip
from algofit.pieces.kernel import kernel

require_checked_scip()
_LIBRARY = ctypes.CDLL(pyscipopt.scip.__file__)
_POINTER, _INT, _REAL = types.intp, types.int32, types.float64


def _declare_function(name: str, return_type: Any, *argument_types: Any) -> Any:
    """Declare the C function `name`, which takes a pointer followed by `argument_types`."""
    # Linked by name, because a kernel that holds an address cannot be cached.
    address = ctypes.cast(getattr(_LIBRARY, name), ctypes.c_void_p).value
    llvmlite.binding.add_symbol(name, address)
    return types.ExternalFunction(name, return_type(_POINTER, *argument_types))


def _make_array_reader(element_type: Any) -> Any:
    """Return an intrinsic ``(address, index)`` that reads from a C array of `element_type`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.inttoptr(arguments[0], context.get_value_type(element_type).as_pointer())
        return builder.load(builder.gep(start, [arguments[1]]))

    return intrinsic(
        lambda typing, array, index: (element_type(_POINTER, types.intp), generate_code)
    )


read_pointer, read_real = _make_array_reader(_POINTER), _make_array_reader(_REAL)

get_columns = _declare_function("SCIPgetLPCols", _POINTER)
get_column_count = _declare_function("SCIPgetNLPCols", _INT)
get_rows = _declare_function("SCIPgetLPRows", _POINTER)
get_row_count = _declare_function("SCIPgetNLPRows", _INT)
get_lp_count = _declare_function("SCIPgetNLPs", types.int64)
get_lp_objective = _declare_function("SCIPgetLPObjval", _REAL)
get_cutoff_bound = _declare_function("SCIPgetCutoffbound", _REAL)
get_incumbent = _declare_function("SCIPgetBestSol", _POINTER)
get_solution_value = _declare_function("SCIPgetSolVal", _REAL, _POINTER, _POINTER)

get_lp_value = _declare_function("SCIPcolGetPrimsol", _REAL)
get_lower_bound = _declare_function("SCIPcolGetLb", _REAL)
get_upper_bound = _declare_function("SCIPcolGetUb", _REAL)
get_cost = _declare_function("SCIPcolGetObj", _REAL)
get_reduced_cost = _declare_function("SCIPgetColRedcost", _REAL, _POINTER)
is_integral = _declare_function("SCIPcolIsIntegral", _INT)
get_basis_status = _declare_function("SCIPcolGetBasisStatus", _INT)
get_column_age = _declare_function("SCIPcolGetAge", _INT)
get_column_position = _declare_function("SCIPcolGetLPPos", _INT)
# A column lists the rows that are in the LP first, and this is their count.
get_column_length = _declare_function("SCIPcolGetNLPNonz", _INT)
get_column_rows = _declare_function("SCIPcolGetRows", _POINTER)
get_column_values = _declare_function("SCIPcolGetVals", _POINTER)
get_variable = _declare_function("SCIPcolGetVar", _POINTER)

get_column = _declare_function("SCIPvarGetCol", _POINTER)
get_variable_type = _declare_function("SCIPvarGetType", _INT)
get_mean_solution_value = _declare_function("SCIPvarGetAvgSol", _REAL)
get_pseudocost = _declare_function("SCIPgetVarPseudocostVal", _REAL, _POINTER, _REAL)

get_lhs = _declare_function("SCIProwGetLhs", _REAL)
get_rhs = _declare_function("SCIProwGetRhs", _REAL)
get_row_constant = _declare_function("SCIProwGetConstant", _REAL)
get_activity = _declare_function("SCIPgetRowLPActivity", _REAL, _POINTER)
get_dual_value = _declare_function("SCIProwGetDualsol", _REAL)
get_row_norm = _declare_function("SCIProwGetNorm", _REAL)
get_row_age = _declare_function("SCIProwGetAge", _INT)
get_row_position = _declare_function("SCIProwGetLPPos", _INT)

_get_branching_candidates = _declare_function("SCIPgetLPBranchCands", _INT, *[_POINTER] * 6)
_branch_on_variable = _declare_function("SCIPbranchVar", _INT, *[_POINTER] * 4)
_get_lp_status = _declare_function("SCIPgetLPSolstat", _INT)
_OKAY = _OPTIMAL = 1

INFINITY = 1e20
TOLERANCE = 1e-6


def get_scip_address(model: Any) -> int:
    """Return the address of the SCIP instance behind the PySCIPOpt `model`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    unwrap = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(unwrap(model.to_ptr(False), b"scip"))


@kernel
def get_candidate_columns(scip: int) -> NDArray[np.int64]:
    """Return the pointers to the fractional columns of the highest branching priority."""
    variables, count = np.zeros(1, np.intp), np.zeros(1, np.int32)
    _get_branching_candidates(scip, variables.ctypes.data, 0, 0, 0, count.ctypes.data, 0)
    return np.array([get_column(read_pointer(variables[0], k)) for k in np.arange(count[0])])


@kernel
def has_candidates(scip: int) -> bool:
    """Return whether the node's LP is solved and fractional, which reading the node requires."""
    return _get_lp_status(scip) == _OPTIMAL and len(get_candidate_columns(scip)) > 0


@kernel
def branch_on_candidate(scip: int, candidate: int) -> bool:
    """Branch on index `candidate` of :func:`get_candidate_columns`; return True on success."""
    return bool(
        _branch_on_variable(scip, get_variable(get_candidate_columns(scip)[candidate]), 0, 0, 0)
        == _OKAY
    )
