"""The scenarios and wrappers of SMAC, ParamILS and AClib."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from algofit.core.errors import AlgofitError, InputError
from algofit.core.files import find_files
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Configuration, Space
from algofit.core.terms import to_number
from algofit.families.targets.command.template import (
    format_argument_value,
    format_arguments,
    split_command_line,
)
from algofit.families.targets.scenario.plan import (
    DEFAULT_KILL_FACTOR,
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
from algofit.runs.user_family import PAR10_CPU_TIME, make_quality_metric
from algofit.spaces import read_space

_UNLIMITED = 2**31 - 1
_NO_INSTANCE = "no_instance"
_SEED_COUNT = 30  # for a randomized target without instances
_INITIAL_DESIGNS = ("DEFAULT", "RANDOM", "LHD", "SOBOL", "FACTORIAL")
# These control only SMAC's search, model and logging, or a check that algofit always makes.
_IGNORABLE_OPTIONS = re.compile(
    r"feature(file|fn)|(skip|ignore)features|outdir|outputdir(ectory)?|rungroup.*|verbose(level)?"
    r"|(console)?loglevel|save(results)?instantly|(quick|intermediary)saves|savecontext"
    r"|validation|validate.*|numvalidationruns|sharedmodel.*|inputpsmacdirs|hydra.*"
    r"|minr|maxr|(max|initial)incumbentruns|alwaysracedefault|intens.*|randprob|transformy"
    r"|rf.*|sls.*|acq.*|num(trees|pca|challengers|eirandom)|adaptivecapping|ac(add|mult)slack"
    r"|exec(ution)?mode|init(ialization)?mode|deterministicinstanceordering|maxnorunchallengelimit"
    r"|usecputimeintunertime|usetatime|limitresources|abortonfirstruncrash|checkinstancesexist"
    r"|checksatconsistency(exception)?"
)


@dataclass(kw_only=True)
class SmacPlan(ScenarioPlan):
    """The plan of a SMAC scenario. `run_length` goes to the wrapper; the rest are SMAC options."""

    run_length: str
    kill_factor: float
    memory_limit_bytes: float
    retry_count: int
    is_deterministic: bool
    aborts_on_crash: bool
    verifies_sat: bool

    def format_configuration(self, configuration: Configuration) -> list[str]:
        return format_arguments(configuration, self.space, ["-{name}", "{value}"])

    def run(
        self, instance: ListedInstance, configuration: Configuration, seed: int, time_limit_s: float
    ) -> Outcome:
        cutoff_s = min(time_limit_s, _UNLIMITED)
        cutoff = format_argument_value(math.ceil(cutoff_s * 1000) / 1000)
        specifics = " ".join(instance.extras) or "0"
        if self.is_deterministic:
            seed = 0
        elif instance.seeds:
            seed = instance.seeds[seed % len(instance.seeds)]
        arguments = [*self.program, instance.name, specifics, cutoff, self.run_length, str(seed)]

        def run_once() -> Outcome:
            exit_status = run_program(
                [*arguments, *self.format_configuration(configuration)],
                get_kill_limit_s(time_limit_s, self.kill_factor),
                self.memory_limit_bytes,
                str(self.working_directory),
                patterns=[RESULT_LINE],
            )
            return self._parse_outcome(exit_status, cutoff_s, specifics)

        outcome = retry_crashes(run_once, self.retry_count)
        if outcome.status == "crashed" and self.aborts_on_crash:
            raise AlgofitError(f"{outcome.message}; fix that, or remove abort_on_crash")
        return outcome

    def _parse_outcome(self, exit_status: ExitStatus, cutoff_s: float, specifics: str) -> Outcome:
        if not (result := parse_result(exit_status)):
            return exit_status.to_failure_outcome() or exit_status.to_crash_outcome(MISSING_RESULT)
        is_timed = self.metric.timed
        if result.status == "TIMEOUT" and is_timed:
            return Outcome(None, "timeout", cutoff_s)
        if not result.has_finished:
            return exit_status.to_crash_outcome(f"reported the status {result.status}")
        score = result.runtime_s if is_timed else result.cost
        if score is None or not math.isfinite(score):
            return exit_status.to_crash_outcome(
                f"reported no finite {'time' if is_timed else 'cost'}"
            )
        if is_timed and score < 0:
            return exit_status.to_crash_outcome(f"reported the negative time {score:g}")
        seconds = max(score, 1e-6) if is_timed else exit_status.cpu_s
        expected = specifics.upper().removesuffix("ISFIABLE")
        if self.verifies_sat and {result.status, expected} == {"SAT", "UNSAT"}:
            message = f"the wrapper reports {result.status} where the instance file says {expected}"
            return Outcome(None, "wrong", seconds, message=message)
        has_answer = result.status in ("SAT", "UNSAT")
        answer = Answer("unknown", claim=result.status) if has_answer else None
        return Outcome(score, "ok", seconds, answer=answer)


def read_smac_options(path: Path) -> ScenarioOptions:
    """Return the options in the scenario file `path`, of the form NAME = VALUE or NAME VALUE."""
    pairs = (re.split(r"\s*[=:\s]\s*", line, maxsplit=1) for line in read_content_lines(path))
    return ScenarioOptions({pair[0]: pair[-1] for pair in pairs})


def read_smac_scenario(path: Path) -> SmacPlan:
    """Return the plan for the scenario file `path`.

    Its paths are relative to the first directory from which the parameter file is found: the
    working directory, then each parent of `path`.
    """
    options = read_smac_options(path)
    parameter_file = options.take_text("paramfile", "pcs_file", "pcs_fn")
    if not parameter_file:
        raise InputError("has no paramfile; name the PCS file")
    candidate_directories = [Path.cwd(), *path.absolute().parents]
    base_directory = next(
        (
            base_directory
            for base_directory in candidate_directories
            if (base_directory / parameter_file).exists()
        ),
        candidate_directories[0],
    )
    directory = base_directory / (options.take_text("execdir", "algo_exec_dir") or ".")

    def take_instances(*names: str) -> list[Instance]:
        list_path = options.take_text(*names)
        return (
            build_instances(_read_instance_list(base_directory / list_path), directory)
            if list_path
            else []
        )

    space, metric = read_space(base_directory / parameter_file), _take_metric(options)
    is_deterministic = bool(options.take_boolean("deterministic", "algo_deterministic"))
    training = take_instances(
        "instance_file", "instance_seed_file", "instances", "instance_dir", "train_inst_fn"
    )
    if not training and ("feature_file" in options or "feature_fn" in options):
        raise InputError("has a feature_file but no instance_file; list the instances")
    seed_count = 1 if is_deterministic else _SEED_COUNT
    repetitions = [ListedInstance(_NO_INSTANCE, (str(index),)) for index in range(seed_count)]
    budgets_s = (
        options.take_number("wallclock_limit", "runtime_limit"),
        options.take_number(
            "tuner_timeout", "cputime_limit", "tunertime_limit", "algo_runs_timelimit"
        ),
    )
    arguments = {
        "instances": training or build_instances(repetitions, directory),
        "test": take_instances(
            "test_instance_file",
            "test_instance_seed_file",
            "test_instances",
            "test_instance_dir",
            "test_inst_fn",
        )
        or None,
        "max_runs": options.take_count(
            "runcount_limit",
            "numberOfRunsLimit",
            "numRunsLimit",
            "totalNumRunsLimit",
            "ta_run_limit",
        ),
        "budget": min(filter(None, budgets_s), default=None),
        "time_limit": options.take_number(
            "cutoff_time", "cutoff", "target_run_cputime_limit", "algo_cutoff_time"
        ),
        "objective": _take_objective(options, metric.timed),
        "jobs": options.take_count("cores"),
        "seed": options.take_count("seed", "num_run"),
        "set": _take_initial_incumbent(options, space),
    }
    run_length = options.take_text("cutoff_length", "algo_cutoff_length")
    kill_factor = options.take_number("kill_run_exceeding_captime_factor") or DEFAULT_KILL_FACTOR
    never_kills = options.take_boolean("kill_run_exceeding_captime") is False
    return SmacPlan(
        split_command_line(options.take_text("algo", "algo_exec", "ta") or "", "algo"),
        directory,
        space,
        metric,
        [],
        arguments,
        run_length=run_length if run_length and run_length.isdigit() else str(_UNLIMITED),
        kill_factor=math.inf if never_kills else kill_factor,
        memory_limit_bytes=(options.take_number("memory_limit") or math.inf) * 2**20,
        retry_count=options.take_count("retry_crashed_count") or 0,
        is_deterministic=is_deterministic,
        aborts_on_crash=bool(options.take_boolean("abort_on_crash")),
        verifies_sat=options.take_boolean("verify_sat") is not False,
        ignored_options=options.reject_unused(_IGNORABLE_OPTIONS),
    )


def _take_metric(options: ScenarioOptions) -> Metric:
    if "," in (options.take_text("multi_objectives") or ""):
        raise InputError("multi_objectives is not supported; let the wrapper print one cost")
    measure = (options.take_text("run_obj", "run_objective") or "runtime").lower()
    if measure not in ("runtime", "quality"):
        raise InputError(f"run_obj is {measure}; use runtime or quality")
    text = options.take_text("cost_for_crash", "transform_crashed_quality_value")
    crash_cost = to_number(text)
    if text and (crash_cost is None or not math.isfinite(crash_cost)):
        raise InputError(f"cost_for_crash is {text!r}; give a finite number")
    if measure == "runtime":
        return PAR10_CPU_TIME
    return replace(make_quality_metric(maximize=False), worst=crash_cost)


def _take_objective(options: ScenarioOptions, is_timed: bool) -> str | None:
    """Return the aggregate that overrides the metric's default, if any."""
    if (options.take_text("inter_obj", "inter_instance_obj") or "mean").lower() != "mean":
        raise InputError("inter_obj is supported only as mean; penalize timeouts in overall_obj")
    default = f"par{options.take_number('par_factor') or 10:g}"
    aggregate = (
        options.take_text("overall_obj", "intra_obj", "intra_instance_obj") or default
    ).lower()
    if aggregate not in ("mean", "par1", "mean10", "par10"):
        raise InputError(f"overall_obj is {aggregate}; use mean or mean10")
    return "mean" if is_timed and not aggregate.endswith("10") else None


def _take_initial_incumbent(options: ScenarioOptions, space: Space) -> Configuration | None:
    """Return the configuration that SMAC 2 writes as ``-name 'value' ...``, if one is given."""
    text = options.take_text("initial_incumbent") or "DEFAULT"
    if text.upper() in _INITIAL_DESIGNS:
        return None
    words = split_command_line(text, "initial_incumbent")
    names = [word.removeprefix("-") for word in words[::2]]
    if len(words) % 2 or any(name not in space for name in names):
        raise InputError(f"initial_incumbent is {text!r}; write DEFAULT or -NAME 'VALUE' pairs")
    return {
        name: space[name].parse_value(value) for name, value in zip(names, words[1::2], strict=True)
    }


def _read_instance_list(list_path: Path) -> list[ListedInstance]:
    """Return the instances in `list_path`: a directory, or a file whose lines may have a seed."""
    if list_path.exists() and list_path.is_dir():
        rows = [[str(file)] for file in find_files(list_path, lambda _: True)[0]]
    else:
        rows = [
            split_command_line(line.replace('","', '" "'), str(list_path))
            for line in read_content_lines(list_path)
        ]
    if not rows:
        raise InputError(f"{list_path} has no instances; list some")
    has_seeds = all(len(row) > 1 and row[0].isdigit() for row in rows)
    seeds: dict[ListedInstance, list[int]] = {}
    for row in rows:
        name_index = 1 if has_seeds else 0
        item = ListedInstance(row[name_index], tuple(row[name_index + 1 :]))
        seeds.setdefault(item, []).extend(map(int, row[:name_index]))
    return [replace(item, seeds=tuple(item_seeds)) for item, item_seeds in seeds.items()]
