"""``algofit.select``."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from algofit.core.durations import Clock, Duration
from algofit.core.errors import InputError
from algofit.core.instances import SplitRule
from algofit.core.metric import Aggregate
from algofit.core.progress import Progress
from algofit.core.space import Value
from algofit.jobs.fit import Fit
from algofit.jobs.pipeline import JobOptions, fit_family
from algofit.jobs.sources import Sources
from algofit.networks.selector import Selecting
from algofit.selection.select_job import (
    Algorithm,
    create_portfolio,
    create_selection_plan,
    create_table_selector,
    read_rows,
)
from algofit.selection.tables.spreadsheets import is_frame

type DataFrame = Any
"""A data frame of pandas or Polars."""


def select(
    instances: Sources = (),
    *,
    runs: str | os.PathLike[str] | DataFrame | None = None,
    features: str | os.PathLike[str] | DataFrame | Callable[[Any], Any] | None = None,
    algorithm: Sequence[Algorithm] | Mapping[str, Algorithm] = (),
    code: object = None,
    maximize: bool = False,
    minimize: bool = False,
    cv: bool = False,
    test: Sources | None = None,
    split: SplitRule = "random",
    group: str | None = None,
    budget: Duration | None = None,
    max_runs: int | None = None,
    time_limit: Duration | None = None,
    set: Mapping[str, Value] | None = None,
    objective: Aggregate | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Train a per-instance algorithm selector, and return the fit with its certificate.

    The other arguments, and the exceptions, are those of :func:`tune`.

    Parameters
    ----------
    instances
        An ASlib scenario directory, or the instances on which to run each `algorithm`.
    runs, features
        CSV files or data frames, instead of a scenario. With `algorithm`, `features` may be a
        function of an instance.
    algorithm
        Fits, fit directories, or families with their default configurations. A dict names them.
    code
        The user code that those fits run, as in :func:`load`; a list if there are several.
    maximize, minimize
        `runs` contains solution qualities. Otherwise it contains seconds, with cutoff `time_limit`.
    cv
        Also cross-validate the entire procedure, on the scenario's folds or on ten random folds.
    """
    clock, progress = Clock(), progress or Progress()
    family: Selecting
    if algorithm:
        is_table = not (features is None or callable(features) or ":" in str(features))
        if runs is not None or maximize or minimize or is_table or is_frame(features):
            raise InputError("`algorithm` makes its own runs and features", "omit the tables")
        family = create_portfolio(algorithm, code, features)
        objective = objective or ("par10" if family.metric.kind == "time" else None)
    else:
        if budget is not None or max_runs is not None or cluster is not None:
            raise InputError("tables need no runs", "omit `budget`, `max_runs` and `cluster`")
        instances = read_rows(instances, runs, features, time_limit, maximize, minimize, progress)
        family, test = create_table_selector(instances, test, progress)
        layout = instances[0].data.evidence.layout
        time_limit = layout.time_limit_s if layout.is_timed else None
    plan = create_selection_plan(family, cv=cv, pools_copies=not (algorithm or group))
    options = JobOptions(
        test=test,
        split=split,
        group=group,
        budget=budget,
        max_runs=max_runs,
        time_limit=time_limit,
        set=set,
        objective=objective,
        jobs=jobs,
        cluster=cluster,
        seed=seed,
        out=out,
        progress=progress,
        clock=clock,
    )
    return fit_family(family, instances, options, plan)
