"""The base class of the tree-size families: SCIP under a node limit, scored by its node count."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from algofit.core.errors import InputError
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Space, Value
from algofit.families.mip.scip import Scip
from algofit.families.mip.scip.adapter import TARGET_STATUSES, get_default_parameters, solve_model
from algofit.families.mip.scip.settings import cap_priorities
from algofit.families.mip.solver import ProgramFamily
from algofit.problems.mip.files import ProgramFile
from algofit.problems.mip.validation import load_model

_SCIP = Scip()
_FINISHED_STATUSES = (
    "optimal",
    "gaplimit",
    "infeasible",
    "unbounded",
    "inforunbd",
    *TARGET_STATUSES,
)
_USER_BASELINE_KEY = "own settings"  # marks a baseline that comes from the user's file

MAX_COUNT = 10**9  # the largest node, round or cut count that is passed to SCIP

PURE_BRANCH_AND_BOUND: Configuration = {
    "presolving/maxrounds": 0,
    "presolving/maxrestarts": 0,
    "separating/maxrounds": 0,
    "separating/maxroundsroot": 0,
    "conflict/enable": False,
    "misc/usesymmetry": 0,
}
"""With the heuristics also disabled, these make even small models need nontrivial trees."""


@dataclass(frozen=True)
class TreeSolver(ProgramFamily, ABC):
    """SCIP with one tunable plug-in, scored by the number of nodes.

    Parameters
    ----------
    nodes
        The node limit of a solve, which is also the worst score.
    """

    nodes: int = 5000

    @property
    @abstractmethod
    def space(self) -> Space:
        """The parameters of the plug-in."""

    @abstractmethod
    def include_plugin(self, model: Any, configuration: Configuration) -> None:
        """Register the plug-in for `configuration` with `model`."""

    @property
    def base_parameters(self) -> Configuration:
        """The native parameters that apply unless the user gives a baseline file."""
        return PURE_BRANCH_AND_BOUND

    @property
    def metric(self) -> Metric:
        """The number of nodes, capped at `nodes`."""
        if not 2 <= self.nodes <= MAX_COUNT:
            raise InputError(f"`nodes={self.nodes}` is not allowed", f"use 2 to {MAX_COUNT:,}")
        bounds = (0.0, float(self.nodes))
        return Metric("nodes", "minimize", "geometric", worst=bounds[1], bounds=bounds, proxy=True)

    def inspect(self, data: ProgramFile) -> None:
        _SCIP.inspect(data)

    def run(
        self, data: ProgramFile, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        model = self._prepare_model(data, setting, seed)
        self.include_plugin(model, setting)
        outcome = _SCIP.evaluate_model(data, model, time_limit_s)
        if outcome.failed:
            return outcome
        is_timeout = model.getStatus() == "timelimit"
        return replace(
            outcome, score=self._get_tree_size(model), status="timeout" if is_timeout else "ok"
        )

    def attach(self, solver: Any, setting: Configuration) -> None:
        from pyscipopt import SCIP_STAGE

        _SCIP.attach(solver, {})
        if solver.getStage() > SCIP_STAGE.PROBLEM:
            raise InputError(
                "the model is already transformed; attach before solving, or call freeTransform()"
            )
        self.include_plugin(solver, setting)
        solver.setParams(self._get_parameters(setting))

    def get_solver_options(self, setting: Configuration) -> dict[str, Value]:
        """Return the native parameters that `setting` changes. They do not add the plug-in."""
        return _SCIP.get_solver_options(self._get_native_parameters(setting))

    def parse(self, name: str, value: Value) -> Value:
        return (
            self.space[name].parse_value(value) if name in self.space else _SCIP.parse(name, value)
        )

    def read_settings(self, path: Path) -> Configuration:
        return {_USER_BASELINE_KEY: True} | _SCIP.read_settings(path)

    def exports(self, setting: Configuration) -> dict[str, str]:
        return {}

    def usage(self, folder: str) -> dict[str, str]:
        return {"PySCIPOpt": f"algofit.load({folder!r}).attach(model)"}

    def _get_native_parameters(self, configuration: Configuration) -> Configuration:
        native = {name: value for name, value in configuration.items() if name not in self.space}
        if native.pop(_USER_BASELINE_KEY, False):
            return native
        frequency_names = (
            n
            for n in get_default_parameters()
            if n.startswith("heuristics/") and n.endswith("/freq")
        )
        return dict.fromkeys(frequency_names, -1) | self.base_parameters | native

    def _get_parameters(self, configuration: Configuration) -> Configuration:
        """Return the solver options for a model that includes the plug-in."""
        options = self.get_solver_options(configuration)
        return (
            options | cap_priorities(options, "branching") | cap_priorities(options, "cutselection")
        )

    def _prepare_model(self, program: ProgramFile, configuration: Configuration, seed: int) -> Any:
        parameters = self._get_parameters(configuration)
        node_limit = min(self.nodes, int(parameters.get("limits/totalnodes", self.nodes)))
        limits = {_SCIP.seed_option: seed, "limits/totalnodes": node_limit}
        return load_model(program, parameters | limits)

    def _solve_and_score(self, model: Any) -> float:
        """Solve `model` without a time limit, free it, and return its tree size."""
        solve_model(model, math.inf)
        tree_size = self._get_tree_size(model)
        model.free()
        return tree_size

    def _get_tree_size(self, model: Any) -> float:
        is_finished = model.getStatus() in _FINISHED_STATUSES
        return float(max(model.getNTotalNodes(), 1) if is_finished else self.nodes)
