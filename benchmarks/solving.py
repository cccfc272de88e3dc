"""Timing of PySCIPOpt solves, and aggregation of the results.

An *arm* is one configuration under comparison. A *case* maps each arm to its solve of one instance.
"""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from pyscipopt import Model

JOBS = 2


def read_model(path: Path) -> Model:
    """Read the model at `path`, with solver output disabled."""
    model = Model()
    model.hideOutput()
    model.readProblem(str(path))
    return model


def time_solve(model: Model, seed: int, time_limit_s: float) -> dict:
    """Solve `model`, and return the CPU time, the node count, and the optimum or None."""
    model.setParams({"limits/time": time_limit_s, "randomization/randomseedshift": seed})
    start = time.process_time()
    model.optimize()
    seconds = time.process_time() - start
    optimum = model.getObjVal() if model.getStatus() == "optimal" else None
    return {"seconds": seconds, "nodes": model.getNTotalNodes(), "optimum": optimum}


def compute_geometric_mean(cases: Iterable[dict], arm: str, measure: str = "seconds") -> float:
    """Return the geometric mean of `measure` for `arm` over all `cases`."""
    return geometric_mean(case[arm][measure] for case in cases)


def format_unsolved_counts(cases: list[dict], arms: Iterable[str]) -> str:
    """Return the number of timeouts of each of the `arms`, separated by slashes."""
    return " / ".join(str(sum(case[arm]["optimum"] is None for case in cases)) for arm in arms)


def compare_optima(cases: list[dict], gap: float = 1e-6) -> str:
    """Return a table cell on whether each case's optima agree within the relative `gap`."""
    optima_by_case = [{solve["optimum"] for solve in case.values()} - {None} for case in cases]
    are_equal = all(
        math.isclose(min(optima), max(optima), rel_tol=gap) for optima in optima_by_case if optima
    )
    return "same" if are_equal else "DIFFERENT"
