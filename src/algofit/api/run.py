"""``algofit.run``."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from algofit.core.durations import Duration
from algofit.core.errors import InputError
from algofit.core.family import Family
from algofit.core.outcome import Outcome
from algofit.core.progress import CompilationNotice, Progress
from algofit.core.registry import get_family_options, list_family_names, make_family
from algofit.core.spill_file import get_instance_data
from algofit.jobs.arguments import (
    is_fit_directory,
    open_workers,
    parse_values,
    resolve_family,
    resolve_metric,
    resolve_space,
    validate_defaults,
)
from algofit.jobs.budget import IGNORED_TIME_LIMIT_WARNING, supports_time_limit
from algofit.jobs.fit import Fit, load, resolve_fit
from algofit.jobs.monitors import InstanceMonitor
from algofit.jobs.solutions import SolutionFiles
from algofit.jobs.sources import Sources, read_instances
from algofit.runs.capabilities import get_capabilities
from algofit.runs.dispatch import run_on_instances
from algofit.storage.arrays import get_family_arrays, restore_family_arrays

type Runnable = Fit | Family | str | os.PathLike[str]


def run(
    fit: Runnable,
    instances: Sources,
    *,
    code: object = None,
    space: Any = None,
    baseline: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    time_limit: Duration | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    seed: int = 0,
    solutions: str | os.PathLike[str] | None = None,
    on_outcome: Callable[[str, Outcome], object] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Outcome]:
    """Run a fit or a family on `instances`, and return the outcomes by instance name.

    Parameters
    ----------
    fit
        A fit or its directory; or a family or its name, with `options` as its fields.
    code
        For a fit of user code, as in :func:`load`.
    space
        For a family, as in :func:`tune`.
    baseline
        For a family, a solver's settings file.
    set
        Parameter values that override all others.
    time_limit
        The time limit per run. By default there is none.
    solutions
        A directory in which to write one solution file per instance. A stored solution is never
        replaced by a worse one.
    on_outcome
        Called with each instance name and outcome as it finishes. The returned dict is then empty.
    """
    progress = progress or Progress()
    if is_fit_directory(fit):
        if not Path(fit).exists():
            names = ", ".join(list_family_names())
            raise InputError(
                f"{fit} is neither a fit's directory nor a family ({names}); check the name"
            )
        fit = load(fit)
    if isinstance(fit, Fit):
        fit = resolve_fit(fit, code)
        if baseline is not None:
            raise InputError("`baseline` does not apply to a fit", "omit it, or pass a family name")
        family = _adjust_options(fit, options, space)
        resolved_space = validate_defaults(
            family.space.with_baseline(fit.parameters, fit.job.fixed | parse_values(family, set))
        )
        loaded_instances = read_instances(family.problem, instances, progress)
    elif code is not None:
        raise InputError("`code` applies only to a fit of user code", "omit it, or pass that fit")
    else:
        family = resolve_family(cast(str | Family, fit), options, space)
        capabilities = get_capabilities(family)
        if capabilities.learned and not capabilities.learned.networks:
            hint = f"pass the directory that 'algofit learn {family.name}' writes"
            raise InputError(f"{family.name} has nothing to run until it is learned; {hint}")
        loaded_instances = read_instances(family.problem, instances, progress)
        default_baseline = None
        if capabilities.specialize_family:
            family, default_baseline = capabilities.specialize_family(
                get_instance_data(loaded_instances), set or {}
            )
        resolved_space = resolve_space(
            family, baseline, None, parse_values(family, set), default_baseline
        )
    if not supports_time_limit(family, resolve_metric(family, None)) and time_limit is not None:
        progress.warn(IGNORED_TIME_LIMIT_WARNING.format(family.name))
    files = (
        None
        if solutions is None
        else SolutionFiles(family, loaded_instances, Path(solutions), progress)
    )
    outcomes_by_name: dict[str, Outcome] = {}
    monitor = InstanceMonitor()
    monitor.watch_instances(loaded_instances)
    with (
        CompilationNotice(progress),
        open_workers(jobs, cluster) as workers,
        closing(
            run_on_instances(
                family,
                resolved_space.build_configuration(),
                loaded_instances,
                time_limit,
                workers,
                seed,
            )
        ) as outcomes,
    ):
        for instance, outcome in zip(loaded_instances, outcomes, strict=True):
            monitor.check_instance(instance.name)
            if files:
                files.write_solution(instance, outcome)
            if on_outcome is not None:
                on_outcome(instance.name, outcome)
            else:
                outcomes_by_name[instance.name] = outcome
    return outcomes_by_name


def _adjust_options(fit: Fit, options: Mapping[str, Any], space: Any) -> Family:
    """Return the family of `fit` with `options` applied. Only input-related options may change."""
    family = fit.algorithm
    adjustable = get_capabilities(family).adjustable_options
    if not (options and adjustable):
        return resolve_family(family, options, space)
    defaults = get_family_options(make_family(fit.family))
    overrides = {name: value for name, value in options.items() if value != defaults.get(name)}
    for name in overrides.keys() - set(adjustable):
        raise InputError(
            f"a fit's {name} cannot be changed", f"you may change only {', '.join(adjustable)}"
        )
    adjusted = resolve_family(fit.family, get_family_options(family) | overrides, space)
    return restore_family_arrays(adjusted, get_family_arrays(family))
