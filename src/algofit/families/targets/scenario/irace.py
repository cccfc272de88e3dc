"""irace's scenarios and target runners."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from algofit.core.errors import InputError
from algofit.core.files import find_files, read_text
from algofit.core.instances import Instance, hash_bytes
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Configuration, Space
from algofit.core.terms import to_number
from algofit.families.targets.command.template import (
    format_argument_value,
    format_arguments,
    split_command_line,
)
from algofit.families.targets.scenario.plan import (
    MISSING_RESULT,
    RESULT_LINE,
    ListedInstance,
    ScenarioOptions,
    ScenarioPlan,
    build_instances,
    get_kill_limit_s,
    parse_result,
    read_content_lines,
    retry_crashes,
)
from algofit.runs.programs import ExitStatus, run_program
from algofit.runs.user_family import make_quality_metric
from algofit.spaces.expressions import parse_expression
from algofit.spaces.irace import DEFAULT_DIGITS, read_irace, strip_comment

_DEFAULT_COMMAND_LINE = (
    "{configurationID} {instanceID} {seed} {instance} {bound} {targetRunnerArgs}"
)
_ACLIB_COMMAND_LINE = "--instance {instance} --seed {seed} --config {targetRunnerArgs}"
_ACLIB_DIGITS = 15
_CAPPED_TIME = Metric("time", "minimize", "mean", "time")
_UNSUPPORTED_OPTIONS = {
    "targetEvaluator": "let the runner print the cost",
    "batchmode": "let the runner wait for its job and print the cost, or use `cluster`",
    "mpi": "use `cluster`",
    "targetRunnerParallel": "use parallel or `cluster`",
    "repairConfiguration": "forbid the invalid configurations in the parameter file",
    "recoveryFile": "remove it, and resume with `out`",
    "instances": "use trainInstancesFile",
    "testInstances": "use testInstancesFile",
    "initConfigurations": "use configurationsFile",
    "parameters": "use parameterFile",
    "forbiddenExps": "use [forbidden] in the parameter file",
}
# These control only irace's search and logging. A name with a leading dot is a user variable.
_IGNORABLE_OPTIONS = re.compile(
    r"\..*|scenariofile|logfile|quiet|debuglevel|postselection|elitist(newinstances|limit)?"
    r"|sampleinstances|softrestart(threshold)?|nb(iterations|experimentsperiteration|configurations)"
    r"|minnbsurvival|mu|blocksize|budgetestimation|minmeasurabletime|testtype|firsttest|eachtest"
    r"|confidence|capping(type|afterfirsttest)|bound(type|astimeout)|loadbalancing"
    r"|targetrunnerdata|testnbelites|testiterationelites"
)


@dataclass(kw_only=True)
class IracePlan(ScenarioPlan):
    """The plan of an irace scenario.

    `command_line` is the template of the arguments of `runner`. The other fields are irace options.
    """

    runner: str
    command_line: list[str]
    bound_s: float | None
    bound_digits: int
    timeout_s: float
    retry_count: int
    is_aclib: bool
    is_deterministic: bool

    def get_code_words(self) -> list[str]:
        return list(dict.fromkeys([self.program[0], self.runner, *self.command_line]))

    def format_configuration(self, configuration: Configuration) -> list[str]:
        if not self.is_aclib:
            return format_arguments(configuration, self.space)
        pairs = (
            f"-{self.space[name].switch} {format_argument_value(value)}"
            for name, value in configuration.items()
        )
        return " ".join(pairs).split()

    def run(
        self, instance: ListedInstance, configuration: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        arguments = self._build_arguments(instance, configuration, seed, time_limit_s)
        kill_limit_s = get_kill_limit_s(time_limit_s) if self.metric.timed else time_limit_s

        def run_once() -> Outcome:
            exit_status = run_program(
                arguments,
                kill_limit_s,
                directory=str(self.working_directory),
                wall_limit_s=self.timeout_s,
                patterns=[RESULT_LINE] if self.is_aclib else [],
            )
            return exit_status.to_failure_outcome() or self._parse_outcome(
                exit_status, time_limit_s
            )

        return retry_crashes(run_once, self.retry_count)

    def _build_arguments(
        self, instance: ListedInstance, configuration: Configuration, seed: int, time_limit_s: float
    ) -> list[str]:
        bound_s = self.bound_s
        if bound_s and self.metric.timed and time_limit_s < math.inf:
            scale = 10**self.bound_digits
            bound_s = min(math.ceil(time_limit_s * scale) / scale, max(bound_s, time_limit_s))
        if self.is_deterministic:  # irace draws one seed for each instance
            seed = int(_hash_to_id(repr(instance)))
        placeholders = {
            "{configurationID}": [_hash_to_id(repr(configuration))],
            "{instanceID}": [_hash_to_id(repr((instance, seed)))],
            "{seed}": [str(seed)],
            "{instance}": [instance.name, *instance.extras],
            "{bound}": [format_argument_value(bound_s)] if bound_s else [],
            "{targetRunner}": [self.runner],
            "{targetRunnerArgs}": self.format_configuration(configuration),
        }

        def expand_word(word: str) -> list[str]:
            substituted = re.sub(
                r"\{\w+\}", lambda m: " ".join(placeholders.get(m[0], [m[0]])), word
            )
            return placeholders.get(word, [substituted])

        return [*self.program, *(part for word in self.command_line for part in expand_word(word))]

    def _parse_outcome(self, exit_status: ExitStatus, time_limit_s: float) -> Outcome:
        if self.is_aclib:
            if not (result := parse_result(exit_status)):
                return exit_status.to_crash_outcome(MISSING_RESULT)
            if result.status == "TIMEOUT" and self.metric.timed:
                return Outcome(None, "timeout", result.runtime_s or exit_status.cpu_s)
            if not result.has_finished:
                return exit_status.to_crash_outcome(f"reported the status {result.status}")
            numbers = [result.cost]
            if result.runtime_s is not None:
                numbers.append(result.runtime_s)
        else:
            numbers = [to_number(word) for word in exit_status.stdout.tail.split()]
        if len(numbers) not in (1, 2) or None in numbers:
            return exit_status.to_crash_outcome(
                "printed something other than a cost, or a cost and a time"
            )
        cost, seconds = numbers[0], numbers[-1]
        if cost is None or seconds is None or not math.isfinite(cost):
            return exit_status.to_crash_outcome("rejected the configuration")
        if not self.metric.timed:
            return Outcome(cost, "ok", exit_status.cpu_s)
        if cost < 0 or not 0 <= seconds < math.inf:
            return exit_status.to_crash_outcome("reported a time that is negative or not finite")
        return Outcome(cost, "timeout" if cost >= time_limit_s else "ok", max(seconds, 1e-6))


def read_irace_scenario(path: Path) -> IracePlan:
    """Return the plan for the scenario file `path`, whose paths are relative to its directory."""
    options, base_directory = ScenarioOptions(_parse_assignments(path)), path.absolute().parent

    def take_path(*names: str) -> Path | None:
        text = options.take_text(*names)
        try:
            return base_directory / Path(text).expanduser() if text else None
        except RuntimeError, ValueError:
            raise InputError(
                f"{names[0]} is {text!r}, whose home directory is unknown; correct the path"
            ) from None

    for name, hint in _UNSUPPORTED_OPTIONS.items():
        if (options.take_text(name) or "0").lower() not in ("0", "false"):
            raise InputError(f"{name} is not supported; {hint}")
    is_aclib = bool(options.take_boolean("aclib"))
    digits = options.take_count("digits") or (_ACLIB_DIGITS if is_aclib else DEFAULT_DIGITS)
    space = _read_parameters(
        take_path("parameterFile") or base_directory / "parameters.txt", digits
    )
    if forbidden := take_path("forbiddenFile"):
        terms = [parse_expression(strip_comment(line)) for line in read_content_lines(forbidden)]
        space = Space(*space, forbidden=[*space.forbidden, *terms])

    bound_s, max_time_s = options.take_number("boundMax"), options.take_number("maxTime")
    capping = options.take_boolean("capping")
    if capping and not bound_s:
        raise InputError("capping needs boundMax; give the time limit of one run")
    is_capped = bool(bound_s and (max_time_s if capping is None else capping))
    penalty_factor = options.take_number("boundPar") or 1
    if is_capped and penalty_factor not in (1, 10):
        raise InputError(f"boundPar is {penalty_factor:g}, which is not supported; use 1 or 10")

    runner = str(take_path("targetRunner") or base_directory / "target-runner")
    launcher = options.take_text("targetRunnerLauncher")
    command_line = options.take_text("targetCmdline") or _DEFAULT_COMMAND_LINE
    if is_aclib:
        command_line = ("--cutoff {bound} " if bound_s else "") + _ACLIB_COMMAND_LINE
    if (launcher_arguments := options.take_text("targetRunnerLauncherArgs")) and launcher:
        command_line = launcher_arguments.replace("{targetRunnerArgs}", command_line)
    program = [runner]
    if launcher:
        launcher = str(base_directory / launcher) if "/" in launcher else launcher
        program = [launcher] if "{targetRunner}" in command_line else [launcher, runner]

    directory = take_path("execDir") or base_directory
    configurations = (
        _read_configurations(file, space) if (file := take_path("configurationsFile")) else []
    )
    run_counts = (options.take_count(name) or 0 for name in ("maxExperiments", "minExperiments"))
    training_paths = take_path("trainInstancesDir"), take_path("trainInstancesFile")
    if not any(training_paths):
        training_paths = base_directory / "Instances", None
    training_instances = _read_instances(*training_paths, directory)
    test_paths = take_path("testInstancesDir"), take_path("testInstancesFile")
    arguments = {
        "instances": training_instances,
        "test": _read_instances(*test_paths, directory) or None,
        "max_runs": max(run_counts) or None,
        "budget": max_time_s,
        "time_limit": bound_s if is_capped else None,
        "objective": "par10" if is_capped and penalty_factor == 10 else None,
        "jobs": options.take_count("parallel"),
        "seed": options.take_count("seed"),
        "set": configurations[0] if configurations else None,
    }
    return IracePlan(
        program,
        directory,
        space,
        _CAPPED_TIME if is_capped else make_quality_metric(maximize=False),
        configurations[1:],
        arguments,
        runner=runner,
        command_line=split_command_line(command_line, "targetCmdline"),
        bound_s=bound_s,
        bound_digits=options.take_count("boundDigits") or 0,
        timeout_s=options.take_number("targetRunnerTimeout") or math.inf,
        retry_count=options.take_count("targetRunnerRetries") or 0,
        is_aclib=is_aclib,
        is_deterministic=bool(options.take_boolean("deterministic")),
        ignored_options=options.reject_unused(_IGNORABLE_OPTIONS),
    )


def _read_parameters(path: Path, digits: int) -> Space:
    text = read_text(path)
    try:
        return read_irace(text, digits)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_assignments(path: Path) -> dict[str, str]:
    """Return the assignments in the scenario `path`. R is not run, so all must be constants."""
    values = {}
    for line_number, line in enumerate(map(strip_comment, read_text(path).splitlines()), 1):
        match = re.fullmatch(
            r"""([\w.]+)\s*(?:=|<-)\s*(?:"([^"]*)"|'([^']*)'|([^;]+?))\s*;?""", line
        )
        if match and match[4] in (None, "NULL", "NA"):
            values[match[1]] = match[2] or match[3] or ""
        elif match and (constant := _evaluate_constant(match[4])):
            values[match[1]] = constant
        elif line:
            raise InputError(f"line {line_number} is R code, which is not run; write NAME = VALUE")
    return values


def _evaluate_constant(text: str) -> str | None:
    try:
        value = parse_expression({"T": "1", "F": "0"}.get(text, text)).compute_value({})
    except InputError:
        return None
    return None if value is None else format_argument_value(value)


def _read_instances(
    directory: Path | None, list_file: Path | None, working_directory: Path
) -> list[Instance]:
    """Return the instances named in `list_file`, or else all files in `directory`."""
    if list_file:
        lines = (split_command_line(line, str(list_file)) for line in read_content_lines(list_file))
        instances = [
            ListedInstance(str(directory / name) if directory else name, tuple(extras))
            for name, *extras in lines
        ]
    else:
        files = find_files(directory, lambda _: True)[0] if directory else []
        instances = [ListedInstance(str(file)) for file in files]
    return build_instances(instances, working_directory)


def _read_configurations(path: Path, space: Space) -> list[Configuration]:
    """Return the configurations in the table `path`, whose rows may start with a row number."""
    names, *rows = [
        split_command_line(strip_comment(line), str(path)) for line in read_content_lines(path)
    ] or [[]]
    if unknown_names := [name for name in names if name not in space]:
        raise InputError(
            f"{path} has the column {unknown_names[0]}, which is not a parameter; remove it"
        )
    if any(len(row) - len(names) not in (0, 1) for row in rows):
        raise InputError(
            f"{path} has a row whose length differs from the header's; correct that row"
        )
    cells = (zip(names, row[-len(names) :], strict=True) for row in rows)
    return [
        {name: space[name].parse_value(v) for name, v in row if v not in ("NA", "<NA>")}
        for row in cells
    ]


def _hash_to_id(text: str) -> str:
    """Hash `text` to a positive integer ID, which runners use in their file names."""
    return str(int(hash_bytes(text.encode())[:7], 16) + 1)
