"""``algofit.tune``."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from algofit.core.durations import Clock, Duration
from algofit.core.errors import InputError
from algofit.core.family import Family, UsersCode
from algofit.core.instances import SplitRule
from algofit.core.metric import Aggregate
from algofit.core.progress import Progress
from algofit.core.registry import make_family
from algofit.core.space import Value
from algofit.jobs.arguments import resolve_family
from algofit.jobs.fit import Fit
from algofit.jobs.pipeline import JobOptions, fit_family
from algofit.jobs.sources import Sources
from algofit.privacy.pipeline import PrivacyOptions, tune_privately
from algofit.runs.capabilities import get_capabilities


def tune(
    family: str | Family = "command",
    instances: Sources = (),
    *,
    space: Any = None,
    scenario: str | os.PathLike[str] | None = None,
    test: Sources | None = None,
    split: SplitRule = "random",
    group: str | None = None,
    budget: Duration | None = None,
    max_runs: int | None = None,
    time_limit: Duration | None = None,
    baseline: str | os.PathLike[str] | None = None,
    set: Mapping[str, Value] | None = None,
    fix: Mapping[str, Value] | None = None,
    objective: Aggregate | None = None,
    portfolio: int | None = None,
    features: str | Callable[[Any], Any] | None = None,
    epsilon: float | None = None,
    grid: int | None = None,
    score_bounds: tuple[float, float] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Tune the parameters of `family` on `instances`, and return the fit with its certificate.

    Parameters
    ----------
    family
        A name from ``algofit list``, ``FILE.py:FUNCTION``, or a family object such as a decorated
        function. `options` are the fields of a named family.
    instances
        A file, a directory, ``"@list.txt"``, or an iterable of these and of instance objects.
    space
        For a command or a function: a PCS, irace or ConfigSpace file, or a dictionary of ranges.
    scenario
        An irace or SMAC scenario file. Explicit arguments override its values.
    test
        The held-out instances. By default they are split from `instances`.
    split
        Which groups to hold out: ``"random"``, or the ``"last"`` by name.
    group
        A regular expression. Instances whose names have the same match form one group.
    budget
        The wall time of the entire call.
    max_runs
        The maximum number of runs in the search.
    time_limit
        The time limit per run.
    baseline, set
        The configuration to compare with: a solver's settings file, and individual values.
    fix
        Values that are not tuned, and that also apply to the baseline.
    objective
        How scores are aggregated. By default, as the family's metric specifies.
    portfolio, features
        Tune up to `portfolio` complementary configurations, and select one per instance from the
        built-in features, or from those that a function or ``FILE.py:FUNCTION`` returns.
    epsilon, grid, score_bounds
        With `epsilon`, the configuration is sampled with differential privacy from the baseline and
        up to `grid` others, and the fit stores nothing else about the instances. Scores are clipped
        to `score_bounds`, by default the metric's range.
    jobs, cluster
        The number of parallel runs, and a Dask client or scheduler address to execute them on.
    out
        The output directory for the run log and the fit. Repeating the call resumes from it.

    Raises
    ------
    InputError
        If a file or an argument is invalid.
    Interrupted
        On Ctrl-C. Its ``fit`` has the incumbent.
    """
    clock = Clock()
    scenario_arguments: dict[str, Any] = {}
    notes: list[str] = []
    if epsilon is None and (grid, score_bounds) != (None, None):
        raise InputError("`grid` and `score_bounds` are for private tuning", "add `epsilon`")
    if epsilon is not None and scenario is not None:
        raise InputError(
            "`epsilon` cannot respect a scenario's budget", "use `command` and `space`"
        )
    if epsilon is not None and portfolio is not None:
        raise InputError("`epsilon` samples a single configuration", "omit `portfolio`")
    if portfolio is None and features is not None:
        raise InputError("`features` are for selecting among configurations", "add `portfolio`")
    if scenario is not None:
        family, scenario_arguments, notes = _load_scenario(family, scenario, options)
        options = {}
    family = resolve_family(family, options, space)
    if isinstance(instances, tuple) and not instances:
        instances = scenario_arguments.get("instances", ())
    else:  # the scenario's test set applies only with its training set
        scenario_arguments.pop("test", None)
    if get_capabilities(family).fit_command == "learn":
        raise InputError(f"{family.name} is a policy", f"use: algofit learn {family.name}")
    job_options = JobOptions(
        test=test,
        split=split,
        group=group,
        budget=budget,
        max_runs=max_runs,
        time_limit=time_limit,
        baseline=baseline,
        set=set,
        fix=fix,
        objective=objective,
        jobs=jobs,
        cluster=cluster,
        seed=seed,
        out=out,
        progress=progress or Progress(),
        clock=clock,
        notes=notes,
    )
    if epsilon is not None:
        privacy_options = PrivacyOptions(epsilon, grid, score_bounds)
        return tune_privately(family, instances, job_options, privacy_options, job_options.progress)
    defaults = {
        name: value
        for name, value in scenario_arguments.items()
        if getattr(job_options, name, 0) is None
    }
    defaults["set"] = {**(scenario_arguments.get("set") or {}), **(set or {})}
    defaults["seed"] = seed or scenario_arguments.get("seed") or 0
    job_options = replace(job_options, **defaults)
    if portfolio is None:
        return fit_family(family, instances, job_options)
    from algofit.selection.portfolio_job import tune_portfolio

    return tune_portfolio(family, instances, job_options, portfolio, features)


def _load_scenario(
    family: str | Family, scenario: str | os.PathLike[str], options: Mapping[str, Any]
) -> tuple[Family, dict[str, Any], list[str]]:
    """Return the family of `scenario`, its arguments for `tune`, and a note on ignored keys."""
    default_options = vars(make_family("command"))
    if family not in ("command", "scenario") or any(
        value != default_options.get(name, "") for name, value in options.items()
    ):
        raise InputError("a scenario names its own target; omit the family and its options")
    scenario_family = cast(UsersCode, make_family("scenario")).with_code(os.fspath(scenario))
    read_scenario = get_capabilities(scenario_family).read_scenario
    assert read_scenario
    arguments, ignored = read_scenario()
    return (
        scenario_family,
        arguments,
        [f"Ignored in the scenario: {', '.join(ignored)}."] if ignored else [],
    )
