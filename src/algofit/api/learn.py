"""``algofit.learn``."""

import os
from collections.abc import Mapping
from typing import Any

from algofit.core.durations import Clock, Duration
from algofit.core.errors import InputError, make_unknown_name_error, validate_integer
from algofit.core.family import Family
from algofit.core.instances import SplitRule
from algofit.core.metric import Aggregate
from algofit.core.progress import Progress
from algofit.core.registry import list_family_names, make_family
from algofit.core.space import Value
from algofit.jobs.arguments import resolve_family
from algofit.jobs.fit import Fit, load
from algofit.jobs.pipeline import JobOptions, fit_family
from algofit.jobs.plan import SearchPlan
from algofit.jobs.sources import Sources
from algofit.runs.capabilities import get_capabilities


def learn(
    policy: str | Family,
    instances: Sources = (),
    *,
    start: Fit | str | os.PathLike[str] | None = None,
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
    jobs: int | None = None,
    cluster: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Train `policy` on `instances`, and return the fit with its certificate.

    The other arguments, and the exceptions, are those of :func:`tune`.

    Parameters
    ----------
    policy
        A name from ``algofit list``, such as ``"branching"``. `options` are its fields.
    instances
        Optional for a policy that generates its own instances, such as ``"executor"``.
    start
        A fit or its directory, as a warm start: its configuration replaces the tuning stage, or its
        network is trained further. Its baseline, fixed values and groups apply unless overridden,
        and its training instances are never held out.
    """
    clock = Clock()
    if isinstance(policy, str) and policy not in list_family_names():
        policies = (name for name in list_family_names() if _is_learnable(make_family(name)))
        raise make_unknown_name_error("policy", policy, policies)
    family = resolve_family(policy, options)
    if not _is_learnable(family):
        raise InputError(f"{family.name} is not a policy", f"use: algofit tune {family.name}")
    start_fit = start if start is None or isinstance(start, Fit) else load(start)
    if start_fit and not isinstance(family, type(start_fit.get_unchecked_family())):
        cause = f"`start` names a fit of {start_fit.family}, not of {family.name}"
        raise InputError(cause, "pass a fit of the same solver or policy")
    plan = _create_search_plan(family, start_fit)
    generate_instances = get_capabilities(family).generate_instances
    if generate_instances and isinstance(instances, tuple | list) and not instances:
        instances, generated = generate_instances(validate_integer(0, seed, "seed"))
        test = generated if test is None else test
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
        start=start_fit,
    )
    return fit_family(family, instances, job_options, plan)


def _create_search_plan(family: Family, start: Fit | None) -> SearchPlan:
    capabilities = get_capabilities(family)
    if not capabilities.create_search_plan and capabilities.imitator:
        # The built-in imitator's plan trains whichever family the task has.
        built_in = make_family("branching", {"model": capabilities.imitator.model})
        capabilities = get_capabilities(built_in)
    if not capabilities.create_search_plan:
        raise InputError(f"{family.name} cannot be trained", "define its create_search_plan()")
    plan: SearchPlan = capabilities.create_search_plan(start)
    return plan


def _is_learnable(family: Family) -> bool:
    return get_capabilities(family).fit_command == "learn"
