"""Small random mixed-integer programs, with SciPy's HiGHS as the reference solver."""

from dataclasses import dataclass

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, SCIP_RESULT, Branchrule, Model, quicksum
from scipy.optimize import Bounds, LinearConstraint, milp


@dataclass
class Program:
    costs: np.ndarray
    matrix: np.ndarray
    left: np.ndarray
    right: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_integer: np.ndarray

    def compute_optimum(self, is_integer=None, low=None, high=None):
        result = milp(
            self.costs,
            constraints=LinearConstraint(self.matrix, self.left, self.right),
            integrality=self.is_integer if is_integer is None else is_integer,
            bounds=Bounds(self.low if low is None else low, self.high if high is None else high),
            options={"mip_rel_gap": 0, "presolve": False},
        )
        return np.inf if result.fun is None else result.fun

    def compute_child_optima(self, column, value):
        """Return the LP optima after branching down and up."""
        low, high = self.low.copy(), self.high.copy()
        low[column], high[column] = np.ceil(value), np.floor(value)
        return np.array(
            [
                self.compute_optimum(is_integer=0, high=high),
                self.compute_optimum(is_integer=0, low=low),
            ]
        )

    def build_model(self):
        model = Model()
        model.hideOutput()
        x = [
            model.addVar(
                f"x{j}", "I" if self.is_integer[j] else "C", self.low[j], self.high[j], cost
            )
            for j, cost in enumerate(self.costs)
        ]
        for row, left, right in zip(self.matrix, self.left, self.right, strict=True):
            total = quicksum(row[j] * x[j] for j in np.flatnonzero(row))
            model.addCons((max(left, -1e20) <= total) <= min(right, 1e20))
        return model


def generate_program(seed, columns=14, rows=9, continuous=0.25):
    """Return a feasible program with equalities, ranges, signs, general and continuous columns."""
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-6, 10, (rows, columns)) * (rng.random((rows, columns)) < 0.5)
    matrix[np.arange(rows), rng.integers(columns, size=rows)] = 7
    low = rng.choice([0.0, 0, -2], columns)
    high = low + rng.choice([1, 1, 5], columns)
    activity = matrix @ rng.integers(low, high + 1)
    shapes = np.array([(0, 0), (4, 5), (np.inf, 3), (3, np.inf)])
    below, above = shapes[rng.choice(4, rows, p=[0.1, 0.2, 0.35, 0.35])].T
    is_integer = rng.random(columns) >= continuous
    costs = rng.normal(size=columns).round(3)
    return Program(costs, matrix, activity - below, activity + above, low, high, is_integer)


def disable_reformulation(model):
    """Disable presolving, cuts, heuristics, propagation and symmetry handling; return `model`."""
    for switch in (model.setPresolve, model.setSeparating, model.setHeuristics):
        switch(SCIP_PARAMSETTING.OFF)
    model.disablePropagation()
    model.setParam("misc/usesymmetry", 0)
    return model


def inspect_root_lp(model, callback):
    """Return ``callback(model)`` at the first fractional LP, or None if there is none."""
    results = []

    class RootInspector(Branchrule):
        def branchexeclp(self, may_add):
            if not results:
                results.append(callback(self.model))
                self.model.interruptSolve()
            return {"result": SCIP_RESULT.DIDNOTRUN}

    model.includeBranchrule(RootInspector(), "root-inspector", "", 10**6, -1, 1.0)
    model.optimize()
    model.free()
    return results[0] if results else None


def get_branching_candidates(model):
    """Return the index in the program and the value of each branching candidate."""
    variables, values = model.getLPBranchCands()[:2]
    return [
        (int(v.name.partition("x")[2]), value) for v, value in zip(variables, values, strict=True)
    ]
