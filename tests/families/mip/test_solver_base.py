"""A back end that implements only the abstract members of Solver is a complete family."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar

import pytest

import algofit
from algofit.core.space import Choice, Space
from algofit.families.mip.metrics import GapIntegrator
from algofit.families.mip.solver import Solver, SolveResult, parse_assignment, parse_settings_file
from algofit.runs.capabilities import get_capabilities

DEFAULTS = {"value": 1, "seed": 0}


@dataclass(frozen=True)
class StubSolver(Solver):
    """Reports the option `value` as the optimal value of the variable x."""

    name: ClassVar = "stub"
    display_name: ClassVar = "Stub"
    space: ClassVar = Space(Choice("value", (1, 0)))
    seed_option: ClassVar = "seed"
    model_class_name: ClassVar = "types.SimpleNamespace"
    settings_file_name: ClassVar = "stub.txt"
    usage_templates: ClassVar = {"Stub": "stub {shell_path}"}

    def list_option_names(self):
        return DEFAULTS

    def get_default(self, name):
        return DEFAULTS.get(name)

    def is_valid_value(self, name, value):
        return value >= 0

    def apply_options(self, model, options):
        vars(model).update(options)

    def load_model(self, program, options):
        return SimpleNamespace(**DEFAULTS | options)

    def solve_model(self, model, time_limit_s):
        return 2.0, 0.5

    def get_result(self, model):
        return SolveResult("optimal", maximize=False, bound=3.0, solution={"x": model.value})

    def parse_settings(self, path):
        def parse_line(line, previous_line):
            name, text = parse_assignment(line)
            return {name: self.parse(name, text)}

        return parse_settings_file(path, parse_line)

    def format_settings(self, setting):
        return [f"{name} = {value}" for name, value in self.get_solver_options(setting).items()]


def test_run_validates_solution_with_common_checker(tmp_path):
    (tmp_path / "model.lp").write_text("min\n 3 x\nst\n x >= 1\nend\n")
    program = StubSolver().problem.read(tmp_path / "model.lp")[0].data
    outcome = StubSolver().run(program, {}, 0, 60)
    assert (outcome.status, outcome.score, outcome.answer.objective) == ("ok", 2.0, 3.0)
    assert StubSolver(measure="integral").run(program, {}, 0, 60).score == 0.5
    assert StubSolver().run(program, {"value": 0}, 0, 60).status == "wrong"


def test_exports_and_attach_apply_only_changed_options(tmp_path):
    family, model, configuration = StubSolver(), SimpleNamespace(), {"value": 0, "seed": 0}
    (tmp_path / "stub.txt").write_text(family.exports(configuration)["stub.txt"])
    get_capabilities(family).attach_solver(model, configuration)
    assert family.read_settings(tmp_path / "stub.txt") == vars(model) == {"value": 0}
    assert family.usage("my fit") == {"Stub": "stub 'my fit/stub.txt'"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("value", -1, "Stub rejects value=-1"), ("other", 1, "unknown Stub parameter 'other'")],
)
def test_parse_invalid_option_raises(name, value, expected):
    with pytest.raises(algofit.InputError, match=expected):
        StubSolver().parse(name, value)


def test_compute_integral_stops_at_time_limit():
    integrator = GapIntegrator(time_limit_s=4)
    integrator.record_bounds(1, objective=10, bound=5)
    assert integrator.compute_integral(9) == 1 * 1 + 3 * 0.5
