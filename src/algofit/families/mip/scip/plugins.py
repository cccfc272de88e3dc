"""The base class and the strong-branching routine of the branching rules written in Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyscipopt import SCIP_RESULT, Branchrule

_MIN_GAIN = 1e-6
_MAX_LP_ITERATIONS = 500  # per child in strong branching


class LpBranchingRule(Branchrule):  # type: ignore[misc]
    """A branching rule that defers to SCIP at nodes without a fractional LP solution."""

    def branchexecps(self, allow_constraints: bool) -> dict[str, int]:
        return {"result": SCIP_RESULT.DIDNOTRUN}

    branchexecext = branchexecps


class StrongBranchingResult(NamedTuple):
    """The objective gain of each child, and whether the child is provably cut off.

    Both arrays have shape (variables, 2), for the down and the up child.
    """

    gains: NDArray[np.float64]
    is_cut_off: NDArray[np.bool_]


def run_strong_branching(model: Any, variables: Sequence[Any]) -> StrongBranchingResult | None:
    """Strong-branch on `variables` without changing the state of `model`; None if an LP fails.

    The gain of a cut-off child is the gap to the cutoff bound or, without an incumbent, twice the
    largest finite gain.
    """
    objective = model.getLPObjVal()
    model.startStrongbranch()
    results = [
        model.getVarStrongbranch(variable, _MAX_LP_ITERATIONS, idempotent=True)
        for variable in variables
    ]
    model.endStrongbranch()
    if any(has_lp_error for *_, has_lp_error in results):
        return None
    bounds = np.minimum([result[:2] for result in results], model.getCutoffbound())
    gains, is_finite = np.maximum(bounds - objective, _MIN_GAIN), bounds < model.infinity()
    is_valid_bound = np.array([result[2:4] for result in results], bool) & model.allColsInLP()
    is_cut_off = is_valid_bound & (bounds >= model.getCutoffbound())
    return StrongBranchingResult(
        np.where(is_finite, gains, 2 * gains[is_finite].max(initial=1)), is_cut_off
    )
