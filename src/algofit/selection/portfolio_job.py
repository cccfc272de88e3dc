"""``algofit.tune`` with ``portfolio``: tune complementary configurations, and learn a selector."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from algofit.core.errors import InputError, validate_integer
from algofit.core.family import Family
from algofit.core.instances import Instance
from algofit.jobs.fit import Fit
from algofit.jobs.pipeline import JobOptions, fit_family
from algofit.jobs.plan import SearchContext, SearchPlan
from algofit.jobs.sources import Sources
from algofit.search.task import Search, SearchTask
from algofit.selection.features import detect_instance_kind
from algofit.selection.members import FeatureFunction
from algofit.selection.portfolio_search import PortfolioSearch
from algofit.storage.directory import RECORD_FILE, read_record

_MIN_RUNS_PER_MEMBER = 20


def tune_portfolio(
    family: Family,
    instances: Sources,
    options: JobOptions,
    size: int,
    features: str | Callable[[Any], Any] | None,
) -> Fit:
    """Return the fit of a portfolio of up to `size` configurations of `family`."""
    min_runs = _MIN_RUNS_PER_MEMBER * validate_integer(2, size, "portfolio")
    if options.max_runs is not None and options.max_runs < min_runs:
        raise InputError(
            f"`max_runs={options.max_runs}` is too few for {size} configurations",
            f"give at least {min_runs}",
        )
    feature_function = None if features is None else FeatureFunction.from_code(features)

    def create_search(task: SearchTask, context: SearchContext) -> Search:
        if not feature_function:
            _require_features([*task.instances, *context.held_out])
        _remove_exports(context.output_directory, task.runner.family)
        return PortfolioSearch(task, size, feature_function, context.output_directory)

    identity = {"portfolio": [size, feature_function and feature_function.compute_version()]}
    plan = SearchPlan(create_search=create_search, identity=identity, can_continue=False)
    return fit_family(family, instances, options, plan)


def _require_features(instances: Sequence[Instance]) -> None:
    for instance in instances:
        if not detect_instance_kind(instance.data):
            raise InputError(
                f"{instance.name}: `portfolio` needs features, which are built in only for integer "
                "programs, CNF formulas and graphs",
                "give `features=FILE.py:FUNCTION`",
            )


def _remove_exports(directory: Path | None, family: Family) -> None:
    """Delete an interrupted job's exports of its first member, which look like the final result."""
    if directory and (directory / RECORD_FILE).exists():
        fit = Fit(**dict(read_record(directory)))
        for name in fit.bind_algorithm(family).exports() if fit.family == family.name else ():
            (directory / name).unlink(missing_ok=True)
