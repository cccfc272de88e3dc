"""The pipeline of ``tune --epsilon``: fix all public inputs, then read, score and draw.

Only :func:`_draw_configuration` accesses the instances, and it returns only the draw.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real as Number

import numpy as np

from algofit.core.durations import Clock, format_duration
from algofit.core.errors import InputError, validate_integer
from algofit.core.family import Family
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.progress import Progress
from algofit.core.registry import get_family_options
from algofit.core.space import Space
from algofit.jobs.arguments import open_workers, resolve_metric, serialize_user_space
from algofit.jobs.budget import Budget
from algofit.jobs.context import JobKey, compute_space_identity
from algofit.jobs.fit import Fit
from algofit.jobs.pipeline import JobOptions, describe_guessed_baseline, resolve_search_space
from algofit.jobs.sources import Sources
from algofit.privacy.grid import ConfigurationGrid, restrict_ranges
from algofit.privacy.mechanism import (
    Totals,
    compute_shortfall,
    compute_utilities,
    create_mechanism,
    sum_utilities,
)
from algofit.privacy.private_input import (
    check_unchanged,
    describe_privacy_unit,
    read_groups,
    suppress_diagnostics,
)
from algofit.runs.answer_validator import ANSWER_CHECK_HINT
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import Dispatcher
from algofit.runs.run import Changes
from algofit.storage.directory import RECORD_FILE, check_writable, lock_directory
from algofit.storage.privacy import Privacy
from algofit.storage.search_record import SearchRecord, build_change_records

_MIN_EPSILON, _MAX_EPSILON = 1e-6, 1e6
_SMALL_GRID_SIZE, _LARGE_GRID_SIZE, _MAX_GRID_SIZE = 101, 1000, 100_000
_CONFIDENCE = 0.95

_NO_CERTIFICATE_REASON = "a private fit holds no scores"
_NO_INFERENCE_NOTE = "No option, parameter or baseline was inferred from the instances."
_EXISTING_DRAW_MESSAGE = (
    "{}: holds a private draw already, and cannot tell whether it is for these instances; to use "
    "that draw, give the directory to 'algofit run' or algofit.load, and for a new draw, which "
    "spends epsilon again, name another `out`"
)


@dataclass(frozen=True)
class PrivacyOptions:
    """The arguments of :func:`algofit.tune` that only a private job has."""

    epsilon: float
    grid: int | None
    score_bounds: tuple[float, float] | None


@dataclass(frozen=True)
class _PrivatePlan:
    """The public inputs of a private job, which are fixed before any instance is read."""

    family: Family
    epsilon: float
    draw_index: Callable[[Totals], int]
    group: str | None
    grid: ConfigurationGrid
    utility_metric: Metric
    budget: Budget

    @property
    def time_limit_s(self) -> float:
        return self.budget.user_time_limit_s or math.inf


def tune_privately(
    family: Family,
    instances: Sources,
    options: JobOptions,
    privacy_options: PrivacyOptions,
    progress: Progress,
) -> Fit:
    """Return a fit of `family` whose configuration is drawn with differential privacy."""
    privacy_options = replace(privacy_options, epsilon=_validate_epsilon(privacy_options.epsilon))
    _reject_unsupported_options(options)
    if get_capabilities(family).compares_output:
        cause = "`epsilon` cannot compare a run's output with the baseline's"
        raise InputError(cause, ANSWER_CHECK_HINT)
    with open_workers(options.jobs, options.cluster) as workers:
        budget = replace(
            Budget.from_arguments(None, None, options.time_limit, workers), budget_s=math.inf
        )
        return _run_private_job(family, instances, options, privacy_options, budget, progress)


def _run_private_job(
    family: Family,
    instances: Sources,
    options: JobOptions,
    privacy_options: PrivacyOptions,
    budget: Budget,
    progress: Progress,
) -> Fit:
    seed = validate_integer(0, options.seed, "seed")
    metric = resolve_metric(family, options.objective)
    utility_metric = _build_utility_metric(family, metric, privacy_options.score_bounds, budget)
    space, fixed = resolve_search_space(family, options)
    grid = _build_grid(family, space, privacy_options.grid, seed)
    plan = _PrivatePlan(
        family,
        privacy_options.epsilon,
        create_mechanism(privacy_options.epsilon),
        options.group,
        grid,
        utility_metric,
        budget,
    )
    identity = {
        "family": [family.name, get_family_options(family)],
        "epsilon": privacy_options.epsilon,
        "groups": options.group,
        "baseline": [space.build_configuration(), fixed],
        "grid": grid.points,
        "objective": [utility_metric.aggregate, utility_metric.bounds],
        "time limit": budget.user_time_limit_s,
    }
    # A hash of the instances, or of the globals of the code, would let anyone confirm a guess.
    job_key = JobKey(identity | compute_space_identity(family), seed, options.group, fixed)
    notes = [
        *describe_guessed_baseline(space, options),
        *([_NO_INFERENCE_NOTE] if get_capabilities(family).specialize_family else []),
    ]

    if (directory := job_key.resolve_output_directory(options.out)) is None:
        return _build_fit(
            plan, _draw_configuration(plan, instances, progress), job_key, metric, notes
        )
    with lock_directory(directory, job_key.hashes):
        if (directory / RECORD_FILE).exists():
            raise InputError(_EXISTING_DRAW_MESSAGE.format(directory))
        check_writable(directory)
        fit = _build_fit(
            plan, _draw_configuration(plan, instances, progress), job_key, metric, notes
        )
    with lock_directory(directory, fit.job.identity):  # the new identity includes the draw
        fit.write_artifacts(directory)
    return fit


def _draw_configuration(plan: _PrivatePlan, sources: Sources, progress: Progress) -> Changes:
    family, grid = plan.family, plan.grid
    progress.note(f"Scoring {len(grid):,} configurations privately, so no progress is shown.")
    # Whether anything is compiled may depend on the instances, so it is not reported.
    progress.stage("Scoring the grid (the first use may compile)")
    with suppress_diagnostics(), Dispatcher(family, plan.budget.workers, Clock()) as dispatcher:
        instances = read_groups(family.problem, sources, plan.group)
        rows = compute_utilities(
            family, plan.utility_metric, plan.time_limit_s, grid, instances, dispatcher
        )
        totals = sum_utilities(instances, rows)
        check_unchanged(instances)
        return grid.points[plan.draw_index(totals)]


def _reject_unsupported_options(options: JobOptions) -> None:
    """Raise :class:`InputError` for an option that would leak information or be ignored."""
    if options.test is not None or options.split != "random":
        hint = "leave out `test` and `split`, and later use 'algofit evaluate' on public instances"
        raise InputError("`epsilon` holds nothing out, as a certificate is not private", hint)
    if options.budget is not None or options.max_runs is not None:
        hint = "leave out `budget` and `max_runs`, and limit the work with `grid`"
        cause = "`epsilon` cannot stop early, because one group could use up the budget of others"
        raise InputError(cause, hint)
    if options.objective == "geometric":
        raise InputError("`epsilon` adds up utilities", "leave out `objective=geometric`")


def _validate_epsilon(epsilon: float) -> float:
    if not (isinstance(epsilon, Number) and _MIN_EPSILON <= epsilon <= _MAX_EPSILON):
        hint = f"use a number from {_MIN_EPSILON:g} to {_MAX_EPSILON:g}, such as 1"
        raise InputError(f"`epsilon={epsilon!r}` is not allowed", hint)
    return float(epsilon)


def _build_utility_metric(
    family: Family, metric: Metric, bounds: tuple[float, float] | None, budget: Budget
) -> Metric:
    """Return `metric` with public bounds, so that a utility depends on no other instance."""
    if metric.timed and budget.user_time_limit_s is None:
        raise InputError(
            f"`epsilon` needs a public bound on the {metric.name}", "give `time_limit`"
        )
    if budget.user_time_limit_s and not (metric.timed or get_capabilities(family).is_isolated):
        raise InputError(f"{family.name} cannot stop a run", "leave out `time_limit`")
    if bounds is not None:
        if len(bounds) != 2 or not -math.inf < bounds[0] < bounds[1] < math.inf:
            hint = "give two finite numbers, the lower first"
            raise InputError(f"`score_bounds={bounds!r}` is not allowed", hint)
        return replace(metric, bounds=(float(bounds[0]), float(bounds[1])))
    if not (metric.timed or metric.bounds or metric.ceiling):
        hint = "give `highest` for revenue, bounds= on a function, or `score_bounds=LOW HIGH`"
        raise InputError(f"`epsilon` needs public bounds on the {metric.name}", hint)
    return metric


def _build_grid(
    family: Family, space: Space, max_count: int | None, seed: int
) -> ConfigurationGrid:
    capabilities = get_capabilities(family)
    if max_count is None:
        is_small = len(space.free) == 1 or capabilities.is_isolated
        max_count = _SMALL_GRID_SIZE if is_small else _LARGE_GRID_SIZE
    if validate_integer(2, max_count, "grid") > _MAX_GRID_SIZE:
        raise InputError(f"`grid={max_count}` is not allowed", f"use {_MAX_GRID_SIZE:,} at most")
    if capabilities.get_ranges:
        if not (ranges := capabilities.get_ranges()):
            hint = "give the option that bounds them, such as `highest`"
            raise InputError("`epsilon` needs public ranges for the parameters", hint)
        space = restrict_ranges(space, ranges)
    presets = capabilities.get_presets()
    grid = ConfigurationGrid.from_space(space, max_count, presets, np.random.default_rng(seed))
    if len(grid) < 2:
        raise InputError(
            "the grid has fewer than two allowed configurations", "raise `grid`, or widen the space"
        )
    return grid


def _build_fit(
    plan: _PrivatePlan, drawn_changes: Changes, job_key: JobKey, metric: Metric, notes: list[str]
) -> Fit:
    family, space = plan.family, plan.grid.space
    best = space.build_configuration(drawn_changes)
    changes = build_change_records(space, space.build_configuration(), drawn_changes, {})
    # With the draw in its identity, no other draw can be saved over this one.
    job_key = replace(job_key, identity={**job_key.identity, "draw": drawn_changes})
    fit = Fit(
        family=family.name,
        options=get_family_options(family),
        parameters=best,
        baseline=space.build_configuration(),
        metric=metric,
        search=SearchRecord(
            method="private", exact=False, best=best, seconds=0, runs=0, changes=changes
        ),
        train=None,
        test=None,
        certificate=None,
        privacy=_build_privacy_section(plan),
        space=serialize_user_space(family),
        reason=_NO_CERTIFICATE_REASON,
        notes=notes + get_capabilities(family).get_remarks(best, []),
        job=job_key.create_record(plan.budget, plan.time_limit_s, elapsed_s=0),
        trained_on=[],
        looks={},
    )
    return fit.bind_algorithm(family)


def _build_privacy_section(plan: _PrivatePlan) -> Privacy:
    grid, utility_metric = plan.grid, plan.utility_metric
    span = f"0 to the instance's {utility_metric.ceiling}"
    if utility_metric.bounds:
        span = "{:g} to {:g}".format(*utility_metric.bounds)
    elif utility_metric.timed:
        span = f"0 to {format_duration(utility_metric.score(Outcome(None), plan.time_limit_s))}"
    return Privacy(
        epsilon=plan.epsilon,
        unit=describe_privacy_unit(plan.family.problem, plan.group),
        span=span,
        settings=len(grid),
        even=grid.is_lattice,
        parameters=dict.fromkeys(p.name for p in grid.space.free)
        | {name: (real.low, real.high) for name, real in grid.space.reals.items()},
        confidence=_CONFIDENCE,
        shortfall=compute_shortfall(plan.epsilon, len(grid), _CONFIDENCE),
    )
