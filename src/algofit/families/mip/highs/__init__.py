"""The HiGHS solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from algofit.core.space import Configuration, Value
from algofit.families.mip.highs import adapter, loader
from algofit.families.mip.highs.loader import HighsModel
from algofit.families.mip.highs.space import NOT_PORTABLE, PRESETS, SPACE
from algofit.families.mip.solver import Solver, SolveResult, parse_assignment, parse_settings_file
from algofit.problems.mip.files import ProgramFile

_get_default_solver = cache(adapter.create_silent_solver)
# Earlier releases write these options, which HiGHS has removed, with these defaults.
_REMOVED_DEFAULTS = {
    "user_cost_scale": "0",
    "pdlp_native_termination": "false",
    "pdlp_scaling": "true",
    "pdlp_e_restart_method": "1",
    "pdlp_d_gap_tol": "0.0001",
}


@dataclass(frozen=True)
class Highs(Solver):
    """Settings for the HiGHS solver, exported as highs.opt."""

    name: ClassVar = "highs"
    display_name: ClassVar = "HiGHS"
    option_term: ClassVar = "option"
    space: ClassVar = SPACE
    presets: ClassVar = PRESETS
    seed_option: ClassVar = "random_seed"
    run_options: ClassVar = {"threads": 1}
    lossless_options: ClassVar = loader.LOSSLESS_READING
    model_class_name: ClassVar = "highspy.Highs"
    settings_file_name: ClassVar = "highs.opt"
    usage_templates: ClassVar = {
        "HiGHS": "highs --options_file {shell_path} model.mps",
        "highspy": "solver.readOptions({path!r})",
    }

    def list_option_names(self) -> Iterable[str]:
        return dir(_get_default_solver().getOptions())

    def get_default(self, name: str) -> Value | None:
        status, value = _get_default_solver().getOptionValue(name)
        if status.name != "kOk":
            return None
        # create_silent_solver() changes output_flag
        return True if name == "output_flag" else value

    def is_valid_value(self, name: str, value: Value) -> bool:
        if name == "log_file":  # setOptionValue() would create the file
            return True
        return bool(adapter.create_silent_solver().setOptionValue(name, value).name == "kOk")

    def apply_options(self, model: Any, options: Mapping[str, Value]) -> None:
        for name, value in options.items():
            model.setOptionValue(name, value)

    def load_model(self, program: ProgramFile, options: Mapping[str, Value]) -> HighsModel:
        return loader.load_program(program, options)

    def count_nonzeros(self, program: ProgramFile, model: HighsModel) -> int:
        return int(model.solver.getNumNz())

    def solve_model(self, model: HighsModel, time_limit_s: float) -> tuple[float, float]:
        loader.check_quadratic_objective(model.solver)
        model.solver.resetGlobalScheduler(True)  # otherwise `threads` cannot differ between runs
        seconds, integral = adapter.TimedSolve(model.solver, time_limit_s).run()
        model.log.check_unaltered(is_reading=False)
        return seconds, integral

    def get_result(self, model: HighsModel) -> SolveResult:
        return adapter.get_result(model.solver, model.log)

    def validate_solution(
        self, program: ProgramFile, model: HighsModel, solution: dict[str, float]
    ) -> float:
        return adapter.validate_best_solution(model.solver)

    def find_frozen_parameters(
        self, baseline: Configuration, programs: Sequence[ProgramFile]
    ) -> set[str]:
        is_relaxed = baseline.get("solve_relaxation")
        may_be_discrete = not programs or any(
            program.has_discrete_variables() for program in programs
        )
        if not is_relaxed and may_be_discrete:
            return set(NOT_PORTABLE)
        uses_simplex = baseline.get("solver", "choose") in ("choose", "simplex")
        prefixes = ("mip_",) if uses_simplex else ("mip_", "simplex_")
        return {p.name for p in SPACE if p.name.startswith(prefixes)} | NOT_PORTABLE

    def parse_settings(self, path: Path) -> Configuration:
        def parse_line(line: str, previous_line: str) -> Configuration:
            name, text = parse_assignment(line)
            return {} if _REMOVED_DEFAULTS.get(name) == text else {name: self.parse(name, text)}

        return parse_settings_file(path, parse_line)

    def format_settings(self, setting: Configuration) -> list[str]:
        lines = ["# HiGHS options fitted by algofit; all others are stock"]
        for name, value in self.get_solver_options(setting).items():
            lines.append(f"{name} = {str(value).lower() if isinstance(value, bool) else value}")
        return lines
