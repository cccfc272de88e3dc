"""The family that runs an existing irace or SMAC scenario with its target unchanged."""

import shlex
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from algofit.core.errors import InputError
from algofit.core.family import NOT_AN_OPTION
from algofit.core.instances import hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.redaction import hash_secrets, redact_arguments, redact_text
from algofit.core.space import Configuration
from algofit.families.targets.scenario.irace import read_irace_scenario
from algofit.families.targets.scenario.plan import ListedInstance, ScenarioPlan
from algofit.families.targets.scenario.smac import read_smac_options, read_smac_scenario
from algofit.problems.anything import AnyFile
from algofit.runs.user_family import (
    PAR10_CPU_TIME,
    UserCodeFamily,
    compute_program_digest,
    find_named_paths,
)


@dataclass(frozen=True)
class Scenario(UserCodeFamily):
    """A scenario of irace or SMAC, named with --scenario.

    Parameters
    ----------
    code
        The path of the scenario file.
    """

    code: str = ""
    plan: ScenarioPlan | None = field(  # None in a stored fit, until with_code() reads the file
        default=None, kw_only=True, repr=False, compare=False, metadata=NOT_AN_OPTION
    )

    name: ClassVar = "scenario"
    problem: ClassVar = AnyFile()
    reports_runtime: ClassVar = True  # so the wrapper's overhead is neither limited nor scored

    @property
    def metric(self) -> Metric:
        """The time or the cost that the target reports."""
        return self.plan.metric if self.plan else PAR10_CPU_TIME

    @property
    def presets(self) -> list[Configuration]:
        """The scenario's initial configurations, except the first, which is the baseline."""
        return self.plan.presets if self.plan else []

    def with_code(self, code: object) -> Self:
        path = Path(str(code))
        options = read_smac_options(path)
        is_smac = any(name in options for name in ("algo", "algo_exec", "ta"))
        try:
            plan = read_smac_scenario(path) if is_smac else read_irace_scenario(path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        space = self.space if list(self.space) else plan.space
        return replace(self, code=str(code), space=space, plan=plan)

    def script(self) -> tuple[dict[str, Any], list[str]]:
        # Remove the instances from the plan, because the family is sent to a worker for every run.
        assert self.plan
        arguments, self.plan.tune_arguments = self.plan.tune_arguments, {}
        return arguments, self.plan.ignored_options

    def version(self, is_portable: bool = False) -> str:
        assert self.plan
        plan = self.plan
        words = plan.get_code_words()
        options = repr([plan.metric, plan.program[1:], plan.call_options])
        code = compute_program_digest(words, plan.working_directory, is_portable)
        return hash_bytes(redact_text(options, words).encode(), code.encode(), hash_secrets(words))

    def list_named_paths(self) -> list[Path]:
        """Return the paths that the target's command line or a parameter's choices may name."""
        assert self.plan
        words = redact_arguments(self.plan.get_code_words())
        return find_named_paths(words, self.space, self.plan.working_directory)

    def check(self) -> None:
        if not self.plan:
            raise InputError("the scenario family needs `scenario=FILE`")
        program, directory = self.plan.program[0], self.plan.working_directory
        if not directory.is_dir():
            raise InputError(f"{self.code}: the target runs in {directory}; create that directory")
        if not shutil.which(directory / program if "/" in program else program):
            raise InputError(
                f"{self.code}: {program} cannot be run; check it, and make it executable"
            )

    def call(self, setting: Configuration) -> str:
        return (
            shlex.join(self.plan.format_configuration(self.space.build_configuration(setting)))
            if self.plan
            else ""
        )

    def run(
        self, data: ListedInstance | Path, setting: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        assert self.plan
        instance = data if isinstance(data, ListedInstance) else ListedInstance(str(data))
        return self.plan.run(instance, self.space.build_configuration(setting), seed, time_limit_s)
