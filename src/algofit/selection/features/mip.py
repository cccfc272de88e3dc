"""Features of integer programs, after the static ones of Hutter, Xu, Hoos and Leyton-Brown (2014).

HiGHS parses the file regardless of the target solver, because it returns the matrix as arrays.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from highspy import Highs
from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.problems.mip.files import ProgramFile, parse_program
from algofit.selection.features.statistics import (
    Features,
    compute_correlation,
    compute_fraction,
    compute_ratio,
    summarize_values,
)

_INTEGER_TYPES = (1, 3)  # HiGHS's integer and semi-integer variables


@dataclass(frozen=True)
class Program:
    """A minimization problem whose nonzero k is ``values[k]``, at ``rows[k]``, ``columns[k]``."""

    costs: NDArray[np.float64]
    is_integer: NDArray[np.bool_]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    row_lower: NDArray[np.float64]
    row_upper: NDArray[np.float64]
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    values: NDArray[np.float64]

    @property
    def is_binary(self) -> NDArray[np.bool_]:
        """A mask of the binary variables."""
        return self.is_integer & (self.lower >= 0) & (self.upper <= 1)

    @property
    def variable_degrees(self) -> NDArray[np.intp]:
        """The number of nonzeros in each column."""
        return np.bincount(self.columns, minlength=len(self.costs))

    def count_per_row(self, mask: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.intp]:
        """Return the number of nonzeros in each row that `mask` selects (by default, all)."""
        return np.bincount(self.rows[mask], minlength=len(self.row_lower))


def read_instance(data: ProgramFile | Path | str) -> Program:
    """Return the integer program in the file `data`."""
    file = data if isinstance(data, ProgramFile) else parse_program(Path(data))[0].data
    solver = Highs()
    solver.setOptionValue("output_flag", False)
    with file.readable() as name:
        if solver.readModel(name).name == "kError" or not solver.getNumCol():
            hint = "pass a function as `features`"
            raise InputError(f"{file.path}: HiGHS cannot read it for its features; {hint}")
    solver.ensureColwise()
    lp = solver.getLp()
    types = [int(kind) for kind in lp.integrality_] or [0] * lp.num_col_
    return Program(
        costs=np.array(lp.col_cost_) * int(lp.sense_),
        is_integer=np.isin(types, _INTEGER_TYPES),
        lower=np.array(lp.col_lower_),
        upper=np.array(lp.col_upper_),
        row_lower=np.array(lp.row_lower_),
        row_upper=np.array(lp.row_upper_),
        rows=np.array(lp.a_matrix_.index_, np.intp),
        columns=np.repeat(np.arange(lp.num_col_), np.diff(lp.a_matrix_.start_)),
        values=np.array(lp.a_matrix_.value_),
    )


def compute_size_features(program: Program) -> Features:
    """Return the dimensions of `program`, and the fraction of each variable and constraint type."""
    variables, constraints = len(program.costs), len(program.row_lower)
    has_lower, has_upper = np.isfinite(program.row_lower), np.isfinite(program.row_upper)
    return {
        "variables": variables,
        "constraints": constraints,
        "nonzeros": len(program.values),
        "discrete_variables": int(program.is_integer.sum()),
        "constraints_per_variable": constraints / variables,
        "density": compute_ratio(len(program.values), variables * constraints),
        "binary_share": compute_fraction(program.is_binary),
        "integer_share": compute_fraction(program.is_integer & ~program.is_binary),
        "continuous_share": compute_fraction(~program.is_integer),
        "unbounded_share": compute_fraction(np.isinf(program.lower) | np.isinf(program.upper)),
        "equation_share": compute_fraction(program.row_lower == program.row_upper),
        "at_least_share": compute_fraction(has_lower & ~has_upper),
        "at_most_share": compute_fraction(has_upper & ~has_lower),
        "objective_share": compute_fraction(program.costs != 0),
    }


def compute_degrees_features(program: Program) -> Features:
    """Return degree statistics of the variable-constraint graph, and constraint class fractions."""
    lengths, columns = program.count_per_row(), program.columns
    binaries = program.count_per_row(program.is_binary[columns])
    integers = program.count_per_row(program.is_integer[columns])
    all_binary = (binaries == lengths) & (lengths > 0)
    is_cardinality = all_binary & (program.count_per_row(program.values == 1) == lengths)
    is_lower_one, is_upper_one = program.row_lower == 1, program.row_upper == 1
    return {
        **summarize_values("variable_degree", program.variable_degrees),
        **summarize_values("discrete_degree", program.variable_degrees[program.is_integer]),
        **summarize_values("constraint_degree", lengths),
        "covering_share": compute_fraction(is_cardinality & is_lower_one & ~is_upper_one),
        "packing_share": compute_fraction(is_cardinality & is_upper_one & ~is_lower_one),
        "partitioning_share": compute_fraction(is_cardinality & is_lower_one & is_upper_one),
        "knapsack_share": compute_fraction(all_binary & ~is_cardinality),
        "variable_bound_share": compute_fraction((lengths == 2) & (integers == 1)),
        "mixed_share": compute_fraction((integers > 0) & (integers < lengths)),
    }


def compute_coefficients_features(program: Program) -> Features:
    """Return statistics of the objective, the matrix coefficients and the right-hand sides."""
    costs, counts = program.costs, program.variable_degrees
    sides = np.where(np.isfinite(program.row_upper), program.row_upper, program.row_lower)
    has_cost = (costs != 0) & np.isfinite(costs)
    used = has_cost & (counts > 0)
    return {
        **summarize_values("cost", costs[has_cost]),
        **summarize_values("cost_per_nonzero", costs[used] / counts[used]),
        **summarize_values("log_coefficient", np.log10(np.abs(program.values))),
        **summarize_values("side", sides[np.isfinite(sides)]),
        "cost_degree_correlation": compute_correlation(np.abs(costs[has_cost]), counts[has_cost]),
        "whole_cost_share": compute_fraction(costs[has_cost] == np.rint(costs[has_cost])),
        "negative_coefficient_share": compute_fraction(program.values < 0),
        "unit_coefficient_share": compute_fraction(np.abs(program.values) == 1),
    }
