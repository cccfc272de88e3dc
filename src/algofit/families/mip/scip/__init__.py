"""The SCIP solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from algofit.core.space import Configuration, Value
from algofit.families.mip.scip import adapter
from algofit.families.mip.scip.settings import read_settings_file
from algofit.families.mip.scip.space import ANYTIME_PRESETS, LP_PARAMETERS, PRESETS, SPACE, SWITCHES
from algofit.families.mip.solver import Solver, SolveResult
from algofit.problems.mip import validation
from algofit.problems.mip.files import ProgramFile


@dataclass(frozen=True)
class Scip(Solver):
    """Settings for the SCIP solver, exported as scip.set."""

    name: ClassVar = "scip"
    display_name: ClassVar = "SCIP"
    space: ClassVar = SPACE
    seed_option: ClassVar = "randomization/randomseedshift"
    lossless_options: ClassVar = validation.LOSSLESS_READING
    model_class_name: ClassVar = "pyscipopt.Model"
    settings_file_name: ClassVar = "scip.set"
    usage_templates: ClassVar = {
        "SCIP": "scip -s {shell_path} -f model.mps",
        "PySCIPOpt": "model.readParams({path!r})",
    }

    @property
    def presets(self) -> tuple[Configuration, ...]:
        """The initial configurations of the search."""
        return ANYTIME_PRESETS if self.measure == "integral" else PRESETS

    def list_option_names(self) -> Iterable[str]:
        return {*adapter.get_default_parameters(), *(parameter.name for parameter in self.space)}

    def get_default(self, name: str) -> Value | None:
        return adapter.get_default_parameters().get(name)

    def is_valid_value(self, name: str, value: Value) -> bool:
        return self.is_default_value(name, value) or adapter.is_valid_value(name, value)

    def apply_options(self, model: Any, options: Mapping[str, Value]) -> None:
        model.setParams(options)

    def load_model(self, program: ProgramFile, options: Mapping[str, Value]) -> Any:
        return validation.load_model(program, options)

    def count_nonzeros(self, program: ProgramFile, model: Any) -> int:
        return adapter.count_nonzeros(program.path, model)

    def solve_model(self, model: Any, time_limit_s: float) -> tuple[float, float]:
        return adapter.solve_model(model, time_limit_s)

    def get_result(self, model: Any) -> SolveResult:
        return adapter.get_result(model)

    def validate_solution(
        self, program: ProgramFile, model: Any, solution: dict[str, float]
    ) -> float:
        return validation.compute_validated_objective(model, solution)

    def find_frozen_parameters(
        self, baseline: Configuration, programs: Sequence[ProgramFile]
    ) -> set[str]:
        if not programs or any(
            program.has_discrete_variables() or program.has_quadratic_terms()
            for program in programs
        ):
            return set()
        return {p.name for p in SPACE} - LP_PARAMETERS

    def parse(self, name: str, value: Value) -> Value:
        return SPACE[name].parse_value(value) if name in SWITCHES else super().parse(name, value)

    def expand_setting(self, setting: Configuration) -> Configuration:
        options = self._expand_switches(setting)
        return {name: v for name, v in options.items() if name in adapter.get_default_parameters()}

    def parse_settings(self, path: Path) -> Configuration:
        return read_settings_file(path, self.parse)

    def format_settings(self, setting: Configuration) -> list[str]:
        # Parameters of components that this build lacks keep their text from the baseline.
        options = self._expand_switches(setting)
        texts = {n: v for n, v in options.items() if self.get_default(n) is None}
        texts |= {n: self._format_value(n, v) for n, v in self.get_solver_options(setting).items()}
        lines = (f"{name} = {text}" for name, text in sorted(texts.items()))
        return ["# SCIP settings fitted by algofit; all others are stock", *lines]

    def _expand_switches(self, configuration: Configuration) -> Configuration:
        """Return `configuration` with each switch replaced by the native parameters it sets."""
        native: Configuration = {}
        for name, value in configuration.items():
            native |= SWITCHES[name].get(str(value), {}) if name in SWITCHES else {name: value}
        return native

    def _format_value(self, name: str, value: Value) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        default = self.get_default(name)
        is_text = isinstance(default, str) and not (len(default) == 1 and default.isalpha())
        return f'"{value}"' if is_text else str(value)
