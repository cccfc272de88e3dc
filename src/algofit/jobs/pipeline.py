"""The pipeline of ``tune``, ``select`` and ``learn``. Start at :func:`fit_family`."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from algofit.certificate.held_out_test import HeldOutTest
from algofit.core.durations import Clock, Duration, format_duration
from algofit.core.errors import InputError, validate_integer
from algofit.core.family import Family
from algofit.core.instances import Instance, SplitRule
from algofit.core.metric import Aggregate
from algofit.core.process_settings import reduce_gc_frequency
from algofit.core.progress import CompilationNotice, Progress
from algofit.core.registry import get_family_options
from algofit.core.space import Configuration, Space, Value
from algofit.core.spill_file import get_instance_data
from algofit.jobs.arguments import parse_values, resolve_metric, resolve_space
from algofit.jobs.budget import Budget, open_budget
from algofit.jobs.context import (
    JobContext,
    JobKey,
    compute_code_identity,
    compute_sample_identity,
    open_job,
)
from algofit.jobs.fit import Fit, Interrupted
from algofit.jobs.fit_builder import build_fit, create_candidate
from algofit.jobs.plan import SearchContext, SearchPlan
from algofit.jobs.sources import (
    Sources,
    read_scorable_instances,
    reserve_instances,
    split_instances,
)
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, format_changes
from algofit.search.dispatch import create_search
from algofit.search.racing.run_history import compute_timeout_fraction, run_pilot
from algofit.search.task import Search, SearchDetails, SearchResult, SearchTask

_BUILT_IN_PLAN = SearchPlan(create_search=lambda task, _: create_search(task))


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """The user's arguments, as documented in :func:`algofit.tune` and :func:`algofit.learn`.

    Attributes
    ----------
    clock
        Started when the public function was called.
    notes
        Shown when the job starts, and stored in the fit.
    """

    test: Sources | None
    split: SplitRule
    group: str | None
    budget: Duration | None
    max_runs: int | None
    time_limit: Duration | None
    baseline: str | os.PathLike[str] | None = None
    set: Mapping[str, Value] | None
    fix: Mapping[str, Value] | None = None
    objective: Aggregate | None
    jobs: int | None
    cluster: object
    seed: int
    out: str | os.PathLike[str] | None
    progress: Progress
    clock: Clock
    start: Fit | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Split:
    """A job's instances. If `is_sampled`, `train` and `held_out` are tasks drawn from `inputs`."""

    inputs: list[Instance]
    train: list[Instance]
    held_out: list[Instance]
    is_sampled: bool


def fit_family(
    family: Family, sources: Sources, options: JobOptions, plan: SearchPlan = _BUILT_IN_PLAN
) -> Fit:
    """Read and split `sources`, run the search of `plan`, test its result and save the fit."""
    with _open_resources(family, options) as budget:
        options = _validate_options(family, options)  # before any slow step
        split = _read_split(family, sources, options, budget)
        family, space, fixed = _specialize_family(family, split.train, options)
        key = _compute_job_key(family, space, fixed, split, plan, options, budget)

        with open_job(family, key, budget, options.out, options.clock, options.progress) as job:
            job.watch_instances([*split.inputs, *split.train, *split.held_out])
            completed_fit = job.load_completed_fit(family)
            if completed_fit and not _can_continue(completed_fit, plan, budget):
                return _reuse_fit(completed_fit, job, family, space, plan, options)
            test = HeldOutTest(split.held_out, budget.budget_s, budget.jobs, key.seed)
            task = _create_search_task(job, family, space, split, test, plan, options)
            context, search = SearchContext(job.output_directory, fixed, split.held_out), None
            try:
                task = _select_metric(job, task, options.objective)  # may run the pilot
                search = plan.create_search(task, context)
                search.run_search()
                candidate = create_candidate(job, task, search.get_result(), options.start)
                test_result = candidate.run_test(test)
                fit = build_fit(candidate, test_result, continued_fit=completed_fit)
            except KeyboardInterrupt:
                fit = completed_fit or _save_partial_fit(job, task, search, options.start)
                raise Interrupted(fit) from None
            return job.save_fit(fit)


@contextmanager
def _open_resources(family: Family, options: JobOptions) -> Iterator[Budget]:
    with (
        reduce_gc_frequency(),
        CompilationNotice(options.progress),
        open_budget(
            options.budget,
            options.max_runs,
            options.time_limit,
            options.jobs,
            options.cluster,
            is_unlimited=get_capabilities(family).is_tabular,
        ) as budget,
    ):
        yield budget


def _validate_options(family: Family, options: JobOptions) -> JobOptions:
    """Validate the instance-independent `options`; return them with seed and group resolved."""
    seed, start = validate_integer(0, options.seed, "seed"), options.start
    resolve_metric(family, options.objective)
    if not get_capabilities(family).specialize_family:
        resolve_search_space(family, options)
    group = start.job.group if start and options.group is None else options.group
    return replace(options, seed=seed, group=group)


def _read_split(family: Family, sources: Sources, options: JobOptions, budget: Budget) -> _Split:
    problem, progress = family.problem, options.progress
    read = partial(
        read_scorable_instances,
        problem,
        progress=progress,
        check_budget=budget.create_reading_check(options.clock),
    )
    test_instances = [] if options.test is None else read(options.test, label="test instance")
    instances = read(sources)
    train, held_out, is_sampled = split_instances(
        problem,
        instances,
        test_instances,
        options.split,
        options.group,
        options.seed,
        progress,
        options.start,
    )
    return _Split([*instances, *test_instances], train, held_out, is_sampled)


def _specialize_family(
    family: Family, train: list[Instance], options: JobOptions
) -> tuple[Family, Space, Configuration]:
    """Return `family` as adapted to `train`, its search space, and the fixed values."""
    default_baseline = None
    if specialize_family := get_capabilities(family).specialize_family:
        family, default_baseline = specialize_family(get_instance_data(train), options.set or {})
    space, fixed = resolve_search_space(family, options, default_baseline)
    return family, get_capabilities(family).restrict_space(space, get_instance_data(train)), fixed


def resolve_search_space(
    family: Family, options: JobOptions, default_baseline: Configuration | None = None
) -> tuple[Space, Configuration]:
    """Return the space of `family` with the baseline as its defaults, and the fixed values."""
    start = options.start
    if start and default_baseline is None:
        default_baseline = start.baseline
    fixed = (start.job.fixed if start else {}) | parse_values(family, options.fix)
    space = resolve_space(family, options.baseline, options.set, fixed, default_baseline)
    if not space.free and (fixed or not get_capabilities(family).trainable):
        raise InputError(f"every parameter of {family.name} is fixed", "leave one free to tune")
    return space, fixed


def _compute_job_key(
    family: Family,
    space: Space,
    fixed: Configuration,
    split: _Split,
    plan: SearchPlan,
    options: JobOptions,
    budget: Budget,
) -> JobKey:
    identity = {  # the keys and their order are stored
        "family": [family.name, get_family_options(family)],
        "instances": [
            compute_sample_identity(split.train),
            compute_sample_identity(split.held_out),
        ],
        "baseline": [space.build_configuration(), fixed],
        "objective": resolve_metric(family, options.objective).aggregate,
        "time limit": budget.user_time_limit_s,
        "seed": options.seed,
        **compute_code_identity(family, split.train + split.held_out),
        **plan.identity,
    }
    return JobKey(identity, options.seed, options.group, fixed, split.is_sampled)


def _can_continue(fit: Fit, plan: SearchPlan, budget: Budget) -> bool:
    """Return whether `budget` allows more search than the budget of the completed `fit`."""
    has_more_time = budget.budget_s > (fit.job.budget_s or math.inf)
    has_more_runs = budget.max_runs > (fit.job.max_runs or math.inf)
    return plan.can_continue and not fit.search.exact and (has_more_time or has_more_runs)


def _reuse_fit(
    fit: Fit, job: JobContext, family: Family, space: Space, plan: SearchPlan, options: JobOptions
) -> Fit:
    """Return the completed `fit` with a warning, unless its runs are out of date."""
    if fit.metric.name != family.metric.name:
        family = get_capabilities(family).get_anytime_family() or family
    job.verify_logged_runs(
        family, space.build_configuration, resolve_metric(family, options.objective)
    )
    hint = "use another `out`"
    if plan.can_continue and not fit.search.exact:
        hint = f"raise the budget to continue it, or {hint}"
    job.progress.warn(
        f"Returning the stored fit in {fit.folder}, without a new search: this job is finished "
        f"already. For a new result, {hint}."
    )
    return fit


def _create_search_task(
    job: JobContext,
    family: Family,
    space: Space,
    split: _Split,
    test: HeldOutTest,
    plan: SearchPlan,
    options: JobOptions,
) -> SearchTask:
    """Start or resume `job`, and return a task whose deadline leaves time for `test`."""
    for note in [*options.notes, *plan.notes, *describe_guessed_baseline(space, options)]:
        job.add_note(note)
    job.start_or_resume(family, split.held_out + split.train)
    runner = job.create_runner(
        family, space.build_configuration, resolve_metric(family, options.objective)
    )
    seed, max_runs = options.seed, job.budget.max_runs
    train, reserved = (
        reserve_instances(split.train, seed) if plan.reserves_instances else (split.train, [])
    )
    return SearchTask(
        runner, space, train, seed, test.compute_search_deadline_s, max_runs, reserved
    )


def _select_metric(job: JobContext, task: SearchTask, objective: Aggregate | None) -> SearchTask:
    """Return `task`, with the family's anytime metric if the baseline mostly times out."""
    runner = task.runner
    family = get_capabilities(runner.family).get_anytime_family()
    if not family or objective == "par10" or compute_timeout_fraction(run_pilot(task)) <= 0.5:
        return task
    job.add_note(
        f"The baseline times out on most runs at {format_duration(runner.time_limit_s)}, so the "
        f"metric is the {family.metric.name}. To tune the time to finish, raise --time-limit "
        "and --budget."
    )
    metric = resolve_metric(family, objective)
    return replace(task, runner=job.create_runner(family, runner.build_configuration, metric))


def _save_partial_fit(
    job: JobContext, task: SearchTask, search: Search | None, start: Fit | None
) -> Fit:
    """Save the incumbent of an interrupted job. `search` is None during the pilot runs."""
    result = search.get_result() if search else SearchResult(BASELINE, SearchDetails("racing"))
    candidate = create_candidate(job, task, result, start)
    return job.save_fit(build_fit(candidate, None, is_interrupted=True))


def describe_guessed_baseline(space: Space, options: JobOptions) -> list[str]:
    """Return a note listing the baseline values guessed for an irace space, if there are any."""
    baseline, user_values = space.build_configuration(), options.set or {}
    names = [p.name for p in space.free if p.switch is not None and p.name not in user_values]
    if not (guess := tuple((name, baseline[name]) for name in names if name in baseline)):
        return []
    return [
        "An irace file has no defaults, so the baseline uses first values and range midpoints: "
        f"{format_changes(guess)}. Specify your baseline with --set NAME=VALUE."
    ]
