"""Creating a tuner from the arguments of ``algofit.online``, or resuming a stored one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, ClassVar, get_args

from algofit.core.durations import Duration, parse_duration
from algofit.core.errors import InputError, make_unknown_name_error, validate_integer
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.core.metric import Metric
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.progress import Progress
from algofit.core.registry import get_family_options
from algofit.core.space import Configuration, Space, Value
from algofit.core.spill_file import get_instance_data
from algofit.jobs.arguments import parse_values, resolve_family, resolve_space
from algofit.jobs.context import JobKey
from algofit.jobs.sources import Sources, read_scorable_instances
from algofit.online_tuning.axes import narrow_space
from algofit.online_tuning.checkpointer import Checkpointer, read_file_stamp
from algofit.online_tuning.feedback import select_feedback
from algofit.online_tuning.learner import Feedback
from algofit.online_tuning.record import TunerOptions
from algofit.online_tuning.replays import extend_chain
from algofit.online_tuning.resumption import (
    check_code,
    compute_code_version,
    find_option_changes,
    find_space_changes,
    redact_options,
    reject_changes,
)
from algofit.online_tuning.stream import Stream
from algofit.online_tuning.tuner import Tuner
from algofit.runs.answer_validator import ANSWER_CHECK_HINT
from algofit.runs.capabilities import get_capabilities
from algofit.runs.user_family import make_quality_metric
from algofit.storage.directory import lock_directory
from algofit.storage.record import StoredSpace

_INITIAL_TIME_LIMIT_S = 60.0  # the initial automatic limit of a run that is scored by its time


@dataclass(frozen=True, kw_only=True)
class TunerArguments:
    """The arguments of :func:`algofit.online`, other than the family and the instances."""

    feedback: Feedback | None
    forget: bool
    audit: bool | None
    space: Any
    range: Mapping[str, tuple[float, float]]
    baseline: str | None
    set: Mapping[str, Value]
    fix: Mapping[str, Value]
    time_limit: Duration | None
    cluster: Any
    seed: int
    out: str | os.PathLike[str] | None
    progress: Progress
    options: Mapping[str, Any]

    @property
    def time_limit_s(self) -> float | None:
        """`time_limit` in seconds."""
        return None if self.time_limit is None else parse_duration(self.time_limit, "time_limit")

    @property
    def space_arguments(self) -> dict[str, Any]:
        """The arguments that modify the family's space, in the order in which they are hashed."""
        return {"baseline": self.baseline, "set": self.set, "fix": self.fix, "range": self.range}


@dataclass(frozen=True)
class _ExternalAlgorithm:
    """The substitute for a family if only the caller runs the algorithm."""

    space: Space
    metric: Metric
    name: ClassVar = "your algorithm"


def create_tuner(
    user_family: str | Family | None, sources: Sources | None, arguments: TunerArguments
) -> Tuner:
    """Return a new tuner, or the one in ``arguments.out``, after it has replayed `sources`."""
    family: Any = (
        _create_external_algorithm(arguments)
        if user_family is None
        else resolve_family(user_family, arguments.options, arguments.space)
    )
    _validate_arguments(family, sources, arguments)
    identity_parts = _describe_identity(family, arguments)
    identity = JobKey(identity_parts, arguments.seed, None, {}).hashes
    instances = [] if sources is None else _read_stream(family, sources, arguments)
    chain = reduce(extend_chain, (instance.digest for instance in instances), "")
    directory_key = JobKey(identity_parts | {"instances": chain}, arguments.seed, None, {})
    directory = directory_key.resolve_output_directory(arguments.out)

    if directory and (checkpointer := _load_checkpointer(directory, identity)):
        family = _resume_stream(directory, checkpointer, identity, family, arguments)
    else:
        family, stream = _create_stream(family, instances, arguments)
        checkpointer = Checkpointer(stream, identity)

    stream, progress, probe = checkpointer.stream, arguments.progress, None
    if get_capabilities(family).traceable and stream.plan.feedback != "bandit":
        # Only an instance shows whether a function can be traced.
        probe = partial(select_feedback, family, stream.space, arguments.feedback, progress)
    runnable_family = None if user_family is None else family
    tuner = Tuner(checkpointer, runnable_family, arguments.cluster, progress, probe)
    tuner.folder, tuner.audit = directory, arguments.audit
    if instances:
        with tuner:
            tuner._replay_instances(instances)
    elif tuner.rounds:
        progress.note(f"Continuing after {tuner.rounds:,} rounds.")
    return tuner


def _create_external_algorithm(arguments: TunerArguments) -> _ExternalAlgorithm:
    from algofit.spaces import to_space

    if arguments.space is None:
        raise InputError("name a family, or pass `space` and run the algorithm yourself")
    for name in arguments.options.keys() - {"maximize"}:
        raise make_unknown_name_error("option", name, ["maximize"])
    space = to_space(arguments.space)
    return _ExternalAlgorithm(space, make_quality_metric(arguments.options.get("maximize", False)))


def _validate_arguments(family: Family, sources: Sources | None, arguments: TunerArguments) -> None:
    """Raise :class:`InputError` for an argument that is invalid or has no effect on `family`."""
    capabilities, is_external = get_capabilities(family), isinstance(family, _ExternalAlgorithm)
    if capabilities.fit_command == "learn":
        raise InputError(f"{family.name} is a policy", f"use: algofit learn {family.name}")
    if is_external and sources is not None:
        raise InputError("there is no algorithm to run the instances", "name a family")
    if arguments.feedback not in (None, *get_args(Feedback)):
        raise make_unknown_name_error("feedback", str(arguments.feedback), get_args(Feedback))
    time_limit_s = arguments.time_limit_s
    if is_external and (time_limit_s or arguments.cluster is not None):
        name = "time_limit" if time_limit_s else "cluster"
        raise InputError(f"{name} has no effect if you run the algorithm yourself", "omit it")
    if time_limit_s and not (family.metric.timed or capabilities.is_isolated):
        raise InputError(f"{family.name} cannot stop a run", "omit `time_limit`")


def _describe_identity(family: Family, arguments: TunerArguments) -> dict[str, str]:
    """Return the texts whose hashes name the default directory. They must stay as in 0.4.0."""
    options = (
        arguments.options if isinstance(family, _ExternalAlgorithm) else get_family_options(family)
    )
    parts = {
        "family": [family.name, options, str(list(family.space))],
        "feedback": [arguments.feedback, arguments.forget],
        "baseline": list(arguments.space_arguments.values()),
        "time limit": arguments.time_limit_s,
        "seed": validate_integer(0, arguments.seed, "seed"),
    }
    return {name: str(part) for name, part in parts.items()}


def _get_stored_name(family: Family) -> str | None:
    return None if isinstance(family, _ExternalAlgorithm) else family.name


def _get_stored_options(family: Family) -> dict[str, Any]:
    return {} if isinstance(family, _ExternalAlgorithm) else get_family_options(family)


def _read_stream(family: Family, sources: Sources, arguments: TunerArguments) -> list[Instance]:
    instances = read_scorable_instances(
        family.problem, sources, arguments.progress, allow_repeats=True
    )
    pooled = get_problem_capabilities(family.problem).pooled
    if pooled and (rows := pooled.rows(instances, [])):
        return pooled.tasks(rows[:1], arguments.seed)[0]
    return instances


def _load_checkpointer(directory: Path, identity: dict[str, str]) -> Checkpointer | None:
    """Return the checkpointer of the tuner in `directory`, or None if a new tuner can use it."""
    if read_file_stamp(directory):
        return Checkpointer.load(directory)
    with lock_directory(directory, identity):
        return None


def _create_stream(
    family: Family, instances: list[Instance], arguments: TunerArguments
) -> tuple[Family, Stream]:
    """Return `family`, specialized to `instances`, and a stream without rounds."""
    capabilities, given_options = get_capabilities(family), _get_stored_options(family)
    if capabilities.compares_output:
        cause = "online tuning cannot distinguish a speed-up from an early exit"
        raise InputError(cause, ANSWER_CHECK_HINT)
    defaults = None
    if capabilities.specialize_family and instances:
        family, defaults = capabilities.specialize_family(
            get_instance_data(instances), arguments.set
        )
    if defaults and not (arguments.baseline or arguments.set) and any(defaults.values()):
        note = "The baseline is derived from the instances; give yours with `set`."
        arguments.progress.note(note)
    space = _resolve_tuner_space(family, arguments, defaults)
    if isinstance(family, _ExternalAlgorithm):
        feedback = arguments.feedback or "bandit"
    else:
        feedback = select_feedback(family, space, arguments.feedback, arguments.progress)
    is_limit_automatic = arguments.time_limit is None and family.metric.timed
    plan = TunerOptions(
        family=_get_stored_name(family),
        options=_get_stored_options(family),
        metric=family.metric,
        space=StoredSpace.from_space(space),
        feedback=feedback,
        forget=arguments.forget,
        seed=arguments.seed,
        time_limit_s=_INITIAL_TIME_LIMIT_S if is_limit_automatic else arguments.time_limit_s,
        is_limit_automatic=is_limit_automatic,
        given_options=given_options,
        narrowed_names=list(arguments.range),
        code_version=compute_code_version(family),
    )
    return family, Stream(plan)


def _resume_stream(
    directory: Path,
    checkpointer: Checkpointer,
    identity: dict[str, str],
    family: Family,
    arguments: TunerArguments,
) -> Family:
    """Check `arguments` against the stream in `directory`, and return the family to resume with."""
    plan = checkpointer.stream.plan
    redact_options(plan, family)
    reject_changes(directory, [] if plan.family == _get_stored_name(family) else ["family"])
    # A plan of 0.4.0 cannot be compared exactly, but equal hashes prove equal arguments.
    is_verified = (
        plan.given_options is None and checkpointer.identity == identity and not arguments.baseline
    )
    if not is_verified:
        option_changes = find_option_changes(plan, family, _get_stored_options(family))
        reject_changes(directory, list(option_changes))
    if plan.family and get_capabilities(family).specialize_family:
        family = resolve_family(plan.family, plan.options)
    if not is_verified:
        reject_changes(directory, _find_argument_changes(plan, family, arguments))
    check_code(directory, plan, family)
    plan.options = _get_stored_options(family)
    plan.is_limit_automatic = arguments.time_limit is None and family.metric.timed
    if arguments.audit and checkpointer.stream.stats.baseline_total is None:
        raise InputError(
            f"{directory}: contains rounds without an audit, so audit=True cannot give the regret",
            "omit it, or name another output directory",
        )
    return family


def _find_argument_changes(
    plan: TunerOptions, family: Family, arguments: TunerArguments
) -> list[str]:
    """Return the names of the `arguments`, other than options, that contradict `plan`."""
    capabilities, is_legacy = get_capabilities(family), plan.given_options is None
    defaults = None
    if capabilities.specialize_family:  # the first replay determined the defaults
        defaults = {p.name: p.default for p in plan.space.parameters if p.name in family.space}
    has_user_space = capabilities.user_code or isinstance(family, _ExternalAlgorithm)
    declared = family.space if has_user_space else None
    # 0.4.0 did not restrict the space.
    space = _resolve_tuner_space(family, arguments, defaults, is_restricted=not is_legacy)
    space = StoredSpace.from_space(space).to_space()
    allowed_limits_s = [None if plan.is_limit_automatic else plan.time_limit_s]
    if is_legacy and plan.time_limit_s == _INITIAL_TIME_LIMIT_S:
        allowed_limits_s.append(None)
    is_changed = {
        "maximize": family.metric.direction != plan.metric.direction,
        "feedback": arguments.feedback not in (None, plan.feedback),
        "forget": arguments.forget != plan.forget,
        "time_limit": arguments.time_limit_s not in allowed_limits_s,
        "seed": arguments.seed != plan.seed,
    }
    changes = [name for name, has_changed in is_changed.items() if has_changed]
    return [*changes, *find_space_changes(plan, space, declared, arguments.space_arguments)]


def _resolve_tuner_space(
    family: Family,
    arguments: TunerArguments,
    defaults: Configuration | None,
    is_restricted: bool = True,
) -> Space:
    """Return the space of `family` under `arguments`. `defaults` is the baseline if none is given.

    If `is_restricted`, it omits the parameters that `family` must not tune on any instances.
    """
    capabilities, fixed = get_capabilities(family), parse_values(family, arguments.fix)
    space = resolve_space(family, arguments.baseline, arguments.set, fixed, defaults)
    ranges = capabilities.get_ranges() if capabilities.get_ranges else {}
    real_ranges = {name: ends for name, ends in ranges.items() if space[name].is_numeric}
    space = narrow_space(space, real_ranges | dict(arguments.range))
    if not space.free:
        raise InputError(f"every parameter of {family.name} is fixed", "leave one free to tune")
    return capabilities.restrict_space(space, []) if is_restricted else space
